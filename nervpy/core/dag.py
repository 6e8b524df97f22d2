"""A graph of layers, which is itself a layer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from nervpy import cumat
from nervpy.core.connections import INPUT, OUTPUT, Port, sources_in_order
from nervpy.core.criterion import Criterion
from nervpy.core.gradients import GradientSet, active_collector
from nervpy.core.layer import Layer, Matrices
from nervpy.core.layer_repo import LayerRepo
from nervpy.core.layout import Layout
from nervpy.core.optimizers import step_as_nerv
from nervpy.core.param_repo import ParamRepo
from nervpy.cumat import Matrix
from nervpy.devices import cuda_streams
from nervpy.errors import NervpyError


class Node(NamedTuple):
    layer: Layer
    sources: list[Port]
    inputs: list[Port]
    outputs: list[Port]  # none for a criterion whose output is left loose

    @property
    def criterion(self) -> Criterion | None:
        return _as_criterion(self.layer)


def _as_criterion(layer: Layer) -> Criterion | None:
    return layer if isinstance(layer, Criterion) else None


class DAGLayer(Layer):
    """Runs `sub_layers`, a LayerRepo or its description, as `connections` wires them.

    A source may feed a list of ports. Padding is zeroed on every edge, both ways, so a frame-wise layer needs no mask.
    """

    inputs = None

    def setup(self, sub_layers: Any, connections: Any) -> None:
        repo = sub_layers if isinstance(sub_layers, LayerRepo) else LayerRepo(sub_layers, self.param_repo, self.gconf)
        sources = sources_in_order(connections, repo.layers)
        self._input_ports = [Port(INPUT, k + 1) for k in range(len(self.dim_in))]
        self._widths = dict(zip(self._input_ports, self.dim_in))
        self.consumers: dict[Port, list[Port]] = {}
        for id, ports in sources.items():
            for k, port in enumerate(ports):
                self.consumers.setdefault(port, []).append(Port(id, k + 1))
        self.output_sources = sources.pop(OUTPUT)
        self.nodes: list[Node] = []
        for id, ports in sources.items():
            layer = repo.get_layer(id, self._widths_of(ports))
            outputs = [Port(id, k + 1) for k in range(len(layer.dim_out))]
            if _as_criterion(layer) and outputs[0] not in self.consumers:
                outputs = []
            self._widths |= zip(outputs, layer.dim_out)
            self.nodes.append(Node(layer, ports, [Port(id, k + 1) for k in range(len(ports))], outputs))
        self.dim_out = self._widths_of(self.output_sources)
        if loose := sorted(self._widths.keys() - self.consumers.keys()):
            raise NervpyError(f"{loose[0]} feeds nothing")
        self._capacity = 0
        self.errors: dict[Port, Matrix] = {}  # what the last `back_propagate` sent back from each layer's inputs
        self._gradients: GradientSet | None = None
        self._declare()

    def _widths_of(self, ports: list[Port]) -> list[int]:
        for port in ports:
            if port not in self._widths:
                raise NervpyError(f"there is no port {port}")
        return [self._widths[port] for port in ports]

    def _declare(self) -> None:
        """Derive the graph's own traits from its layers'."""
        layers = [node.layer for node in self.nodes]
        self.has_memory = any(layer.has_memory for layer in layers)
        self.carries_state = all(layer.carries_state for layer in layers if layer.has_memory)
        self.whole_batch = any(layer.whole_batch for layer in layers)
        last = self.node(self.output_sources[0]) if self.output_sources else None
        self.gives_probabilities = bool(last and last.layer.gives_probabilities)
        constant = {node.inputs[k] for node in self.nodes for k in node.layer.constant_inputs}
        self.constant_inputs = [k for k, port in enumerate(self._input_ports) if constant >= {*self.consumers[port]}]
        self._constant_ports = constant
        self.strides: dict[Port, float] = dict.fromkeys(self._input_ports, 1)
        waits: dict[Port, float] = dict.fromkeys(self._input_ports, 0)
        for layer, sources, _, outputs in self.nodes:
            stride, wait = self.strides[sources[0]], max(waits[port] for port in sources)
            if (criterion := _as_criterion(layer)) and 1 < (ratio := stride / self.strides[sources[1]]) < math.inf:
                criterion.target_stride = int(ratio)
            self.strides |= dict.fromkeys(outputs, stride * layer.stride)
            waits |= dict.fromkeys(outputs, wait + (layer.look_ahead and layer.look_ahead * stride))
        self.look_ahead = max((waits[port] for port in self.output_sources), default=0)
        self.stride = self.strides[self.output_sources[0]] if self.output_sources else 1

    def leaves(self) -> Iterator[Layer]:
        """Every layer that is not itself a graph, in running order."""
        for node in self.nodes:
            yield from node.layer._leaves()

    _leaves = leaves

    def init(self, batch_size: int) -> None:
        self._capacity = batch_size
        for node in self.nodes:
            node.layer.init(batch_size)

    def get_params(self) -> ParamRepo:
        return ParamRepo.merge(node.layer.get_params() for node in self.nodes)

    def multiply_adds(self) -> int:
        """For each input frame. What runs once an utterance is left out."""
        return round(
            sum(k.layer.traits.multiply_adds / (self.strides[k.sources[0]] * k.layer.stride) for k in self.nodes)
        )

    def carried_state(self) -> dict[str, Matrix]:
        """By layer/name."""
        return {f"{k.layer.id}/{name}": rows for k in self.nodes for name, rows in k.layer.carried_state().items()}

    def carry_on_from(self, state: Mapping[str, Matrix]) -> None:
        for layer, *_ in self.nodes:
            prefix = f"{layer.id}/"
            if own := {name.removeprefix(prefix): rows for name, rows in state.items() if name.startswith(prefix)}:
                layer.carry_on_from(own)

    def raise_deferred(self) -> None:
        for node in self.nodes:
            node.layer.raise_deferred()

    def set_training(self, training: bool) -> None:
        super().set_training(training)
        for node in self.nodes:
            node.layer.set_training(training)

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        found = self.port_layouts(layouts, self.nodes)
        return [found[port] for port in self.output_sources]

    def port_layouts(self, layouts: Sequence[Layout], nodes: Sequence[Node]) -> dict[Port, Layout]:
        """The layout at each input of the graph and each output of `nodes`."""
        found = dict(zip(self._input_ports, layouts, strict=True))
        for layer, sources, _, outputs in nodes:
            found.update(zip(outputs, layer.output_layouts(list(map(found.__getitem__, sources)))))
        return found

    def at(self, port: Port) -> tuple[Matrix, Layout]:
        """What the last `propagate` left at a port."""
        return self._values[port], self._layouts[port]

    def node(self, port: Port) -> Node | None:
        """The node that a port belongs to, or None for an input of the graph."""
        return next((node for node in self.nodes if node.layer.id == port.layer), None)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layouts = self._layouts = {port: self.layout_of(input, k) for k, port in enumerate(self._input_ports)}
        for layer, sources, _, outputs in self.nodes:
            layouts |= zip(outputs, layer.set_layout(*(layouts[port] for port in sources)))
        if (rows := max(layout.rows for layout in layouts.values())) > self._capacity:
            self.init(rows + (rows // 4 if self._capacity else 0))
        values = self._values = {
            port: self._admit(port, port, x) for port, x in zip(self._input_ports, input, strict=True)
        }
        for port, matrix in zip(self.output_sources, output, strict=True):
            values.setdefault(port, matrix)
        for layer, sources, _, outputs in self.nodes:
            for port in outputs:
                if port not in values:
                    values[port] = self._buffer(port, port)
            with cuda_streams.on(layer if layer.traits.only_kernels else None):
                # Tuples, so that `output[0] = y`, which would write nothing, is an error.
                layer.propagate(tuple(values[port] for port in sources), tuple(values[port] for port in outputs))
                for port in outputs:
                    self._zero_padding(values[port], port)
        cuda_streams.join()
        for port, matrix in zip(self.output_sources, output):
            if values[port] is not matrix:
                cumat.assign(matrix, values[port])

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """With an empty `next_bp_err`, the gradients at the graph's inputs are not computed."""
        if not self.training:
            raise NervpyError(f"layer {self.id} is not in training, so it has kept nothing to back-propagate")
        wanted = {port: matrix for port, matrix, need in zip(self._input_ports, next_bp_err, self.needs_error) if need}
        ends = [Port(OUTPUT, k + 1) for k in range(len(self.output_sources))]
        errors = self.errors = {
            end: self._admit(end, port, e) for end, port, e in zip(ends, self.output_sources, bp_err, strict=True)
        }
        self._updates = []
        for layer, sources, inputs, outputs in reversed(self._nodes_that_matter(set(wanted))):
            leaving = [self._buffer(("error", end), port) for end, port in zip(inputs, sources)]
            seen, made = [self._values[port] for port in sources], [self._values[port] for port in outputs]
            with cuda_streams.on(layer if layer.traits.only_kernels else None):
                arriving = [self._gather(port, errors) for port in outputs]
                layer.back_propagate(arriving, tuple(leaving), seen, made)
                for end, port, error, needed in zip(inputs, sources, leaving, layer.needs_error):
                    if needed:
                        errors[end] = self._zero_padding(error, port)
            if type(layer).update is not Layer.update or layer.get_params().size:
                self._updates.append((layer, arriving, seen, made))
        if wanted:  # or else `update` follows, whose work can begin beside this
            cuda_streams.join()
        for port, matrix in wanted.items():
            cumat.assign(matrix, self._gather(port, errors))

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """Collects every layer's gradients, then gives each parameter one step, unless something else collects them."""
        if active_collector() is None:
            trained = [param for params in self._params_by_node for param in params if not param.frozen]
            if self._gradients is None or self._gradients.of.keys() != set(trained):
                self._gradients = GradientSet(trained, self.device)
            with self._gradients.collecting():
                self.update(bp_err, input, output)
            step_as_nerv(self._gradients, self.gconf)
        else:
            for layer, arriving, seen, made in self._updates:
                with cuda_streams.on((layer, "update") if layer.traits.only_kernels else None):
                    layer.update(arriving, seen, made)
            cuda_streams.join()

    @cached_property
    def _params_by_node(self) -> list[ParamRepo]:
        return [node.layer.get_params() for node in self.nodes]

    def _nodes_that_matter(self, wanted: set[Port]) -> list[Node]:
        """Those with a parameter or a wanted input behind them. Each is told which of its gradients are needed."""
        nodes = []
        for node, params in zip(self.nodes, self._params_by_node):
            needs = [port in wanted and end not in self._constant_ports for port, end in zip(node.sources, node.inputs)]
            node.layer.needs_error = needs
            if any(needs) or not all(param.frozen for param in params):
                nodes.append(node)
                wanted.update(node.outputs)
        return nodes

    def _gather(self, port: Port, errors: dict[Port, Matrix]) -> Matrix:
        """The sum of the gradients from all that the port feeds."""
        terms = [errors[end] for end in self.consumers[port] if end in errors]
        if len(terms) == 1:
            return terms[0]
        total = self._buffer(("sum", port), port)
        if terms:
            cumat.add(total, terms)
        else:
            cumat.assign(total, 0)
        return total

    def _admit(self, name: Port, port: Port, matrix: Matrix) -> Matrix:
        """A caller's matrix in the form that layers count on. The caller's own is never changed."""
        shape = self._layouts[port].rows, self._widths[port]
        if matrix.shape != shape:
            raise NervpyError(f"layer {self.id}: {name} must be {shape[0]} x {shape[1]}, not {matrix.shape}")
        is_usable = self.device.holds(matrix) and matrix.flags.c_contiguous
        if is_usable and not self._layouts[port].is_padded:
            return matrix
        copy = self._buffer(name, port)
        if is_usable:
            cumat.assign(copy, matrix)
        else:
            copy[...] = matrix
        return self._zero_padding(copy, port)

    def _buffer(self, name: Any, port: Port) -> Matrix:
        return self.work.matrix(name, self._layouts[port].rows, self._widths[port])

    def _zero_padding(self, matrix: Matrix, port: Port) -> Matrix:
        return self._layouts[port].fill_padding(matrix, self.device)
