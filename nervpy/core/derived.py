"""Both training passes of a layer that only describes itself: a graph with a layer for each stage of its program."""

from collections.abc import Sequence
from typing import Any

from nervpy.core.connections import INPUT, OUTPUT
from nervpy.core.dag import DAGLayer
from nervpy.core.layer import Layer
from nervpy.core.param import Param
from nervpy.core.registry import layer_type
from nervpy.core.stage_layers import FormulaStage, LastFrameStage, StatefulStage, tensors_of
from nervpy.core.time_window import TimeWindowLayer
from nervpy.core.traits import Traits
from nervpy.cumat import Value
from nervpy.errors import NervpyError
from nervpy.program.program import Program, Tensor
from nervpy.program.stages import Stage, stages
from nervpy.program.timing import is_across_time


def derived_passes(layer: Layer, program: Program) -> DAGLayer:
    return _Builder(layer, program).graph()


class _Builder:
    def __init__(self, layer: Layer, program: Program) -> None:
        self._layer, self._program, self._repo = layer, program, layer.get_params()
        self._layers: dict[str, Layer] = {}
        self._wires: dict[str, list[str]] = {}
        self._ports = {value: f"{INPUT}[{k + 1}]" for k, value in enumerate(program.inputs)}
        tables = [value.detail for value in program.values if value.op == "lookup"]
        self._ids = {tensor: self._param_of(tensor).id for tensor in (*tensors_of(program), *tables)}
        for param in layer.get_params():
            if not param.frozen and param.id not in self._ids.values():
                raise NervpyError(f"describe does not use {param.id}; pass the parameter itself to d.product or d.row")
        self._after_state: set[Value] = set()
        for value in program.values:
            if value.op == "state" or not self._after_state.isdisjoint(value.args):
                self._after_state.add(value)

    def graph(self) -> DAGLayer:
        for stage in stages(self._program, stands_apart=self._stands_apart):
            if stage.apart is None:
                self._arithmetic(stage)
            else:
                self._ports[stage.apart] = self._operation(stage.apart)
        for k, value in enumerate(self._program.outputs):
            self._wires.setdefault(self._ports[value], []).append(f"{OUTPUT}[{k + 1}]")
        layer, inner = self._layer, self._layers.values()
        graph = DAGLayer(
            layer.id, layer.gconf, self._repo, layer.dim_in, sub_layers=self._layers, connections=self._wires
        )
        kept_width = sum(each.traits.kept_width + sum(each.dim_out) for each in inner) - sum(graph.dim_out)
        time_loops, is_taped = sum(each.traits.time_loops for each in inner), all(k.traits.is_taped for k in inner)
        graph.traits = Traits("fused", is_taped=is_taped, time_loops=time_loops, kept_width=kept_width)
        return graph

    def _stands_apart(self, value: Value) -> bool:
        """A product takes all the steps at once, unless it must wait for a state."""
        return (
            is_across_time(value) or value.op == "lookup" or (value.op == "affine" and value not in self._after_state)
        )

    def _param_of(self, tensor: Tensor) -> Param:
        if isinstance(tensor.source, Param):
            self._repo.add(tensor.source)
            return tensor.source
        constant = Param(f"constant{len(self._repo)}", self._layer.device.from_host(tensor.values))
        constant.frozen = True
        self._repo.add(constant)
        return constant

    def _arithmetic(self, stage: Stage) -> None:
        for value in stage.outputs:
            reached = set(self._program.behind([value], stage.inputs.__contains__))
            inputs = [each for each in stage.inputs if each in reached]
            part, given = self._program.part(inputs, [value]), self._sources(inputs)
            if part.updates and given[1:]:
                given = [(self._add(layer_type("concat"), given), sum(width for _, width in given))]
            self._ports[value] = self._add(
                StatefulStage if part.updates else FormulaStage, given, program=part, ids=self._ids
            )

    def _operation(self, value: Value) -> str:
        given = self._sources(value.args)
        match value.op:
            case "affine":
                params = {name: self._ids[tensor] for name, tensor in zip(("ltp", "bp"), value.detail) if tensor}
                return self._add(layer_type("affine"), given, size=value.width, bias="bp" in params, params=params)
            case "lookup":
                shape = dict(zip(("classes", "size"), value.detail.values.shape))
                return self._add(layer_type("embedding"), given, params={"ltp": self._ids[value.detail]}, **shape)
            case "window":
                return self._add(TimeWindowLayer, given, window=value.detail)
            case "max_pool" | "mean_pool":
                return self._add(layer_type(value.op), given)
            case "last":
                return self._add(LastFrameStage, given)
        raise NervpyError(f"the operation {value.op} has no derived gradient; write propagate and back_propagate")

    def _sources(self, values: Sequence[Value]) -> list[tuple[str, int]]:
        return [(self._ports[value], max(value.width, 1)) for value in values]

    def _add(self, kind: type[Layer], sources: Sequence[tuple[str, int]], **options: Any) -> str:
        id = f"stage{len(self._layers)}"
        self._layers[id] = kind(id, self._layer.gconf, self._repo, [width for _, width in sources], **options)
        for k, (port, _) in enumerate(sources):
            self._wires.setdefault(port, []).append(f"{id}[{k + 1}]")
        return f"{id}[1]"
