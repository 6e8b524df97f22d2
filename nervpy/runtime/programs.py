"""A model's frame programs: from the decode graph's inputs, and from samples."""

from collections.abc import Mapping

from nervpy.core import DAGLayer, Description, GConf, ParamRepo
from nervpy.core.graph import Graph
from nervpy.core.lowering import lowered
from nervpy.cumat import to_host
from nervpy.data.frontend import Frontend
from nervpy.errors import NervpyError
from nervpy.program.program import Program, input_value
from nervpy.tasks import Task


def of_graph(graph: Graph, widths: Mapping[str, int], params: ParamRepo) -> Program:
    """It has a copy of the weights, on the host."""
    tensors, listing = params.to_tensors()
    copies = ParamRepo.from_tensors({id: to_host(matrix).copy() for id, matrix in tensors.items()}, listing)

    def build() -> DAGLayer:
        dag = graph.build(widths, copies, GConf())
        dag.set_training(False)
        return dag

    return lowered(build, graph.inputs)


def from_samples(program: Program, frontend: Frontend, task: Task) -> Program:
    """With the features before it. Where the task gives audio, that is a second output."""
    if not frontend.needs_only_audio:
        raise NervpyError(f"the model takes {', '.join(frontend.inputs)}, which audio alone does not give")
    d, samples = Description(), input_value("samples", 1)
    d.layers = {name: (each.describe(d, samples),) for name, each in frontend.audio.items()}
    (output,) = d.include(program, [features for (features,) in d.layers.values()])
    return d.program([samples], [output, task.describe_audio(d, output, samples)] if task.gives_audio else [output])
