"""Refuses a model or a batch that cannot fit in memory, before training would run out."""

from nervpy.core import DAGLayer
from nervpy.core.optimizers import RULES
from nervpy.data.dataset import Dataset
from nervpy.devices import memory
from nervpy.errors import NervpyError
from nervpy.parallel import ranks
from nervpy.recipe.schema import RunSettings


def require_room(dag: DAGLayer, run: RunSettings, data: Dataset) -> None:
    """The estimate leaves out what is small, so that it refuses nothing that would have fitted."""
    weights = sum(param.trans.nbytes for param in dag.get_params() if not param.frozen)
    copies = 2 + len(RULES[run.optimizer][1])  # the gradient, the best epoch's weights, and the optimiser's state
    rows = largest_batch(run, data)
    free = memory.available(dag.device)
    free //= ranks.local_size() if dag.device.name == "cpu" else 1
    for_weights, for_batch = copies * weights, rows * bytes_a_row(dag)
    if for_weights + for_batch <= free:
        return
    needs = f"{memory.in_words(for_weights)} for gradients and the optimiser"
    needs += f" and {memory.in_words(for_batch)} for a batch of {rows:,} frames"
    if (fitting := (free - for_weights) // (2 * bytes_a_row(dag))) <= 0:
        advice = "make the layers narrower or fewer"
    elif fitting >= data.frames.max() or run.chunk_steps or run.buffer_size:
        advice = f"set gconf.batch_frames = {fitting}"
    else:
        advice = f"cut the utterances with gconf.chunk_steps, and keep a batch under {fitting:,} frames"
    raise NervpyError(f"training needs about {needs}, but {memory.in_words(free)} is free; {advice}")


def bytes_a_row(dag: DAGLayer) -> int:
    """For each input frame: every port's values and gradients, and what the layers keep."""
    widths = []
    for layer, sources, _, _ in dag.nodes:
        stride = 1 if layer.stride == float("inf") else layer.stride
        width = sum(layer.dim_in) + (sum(layer.dim_out) + layer.traits.kept_width) / stride
        widths.append(width / dag.strides[sources[0]])
    return round(4 * (sum(dag.dim_in) + sum(widths)))


def largest_batch(run: RunSettings, data: Dataset) -> int:
    """This rank's rows, padding included."""
    longest = int(data.frames.max())
    steps = 1 if run.buffer_size else longest
    if run.chunk_steps:
        steps = min(longest, run.chunk_steps + sum(run.chunk_context or ()))
    streams = min(run.streams(), int(data.frames.sum()) // steps if run.buffer_size or run.chunk_context else len(data))
    if run.batch_frames:
        streams = min(streams, run.batch_frames // steps)
    return steps * -(-max(1, streams) // ranks.size())
