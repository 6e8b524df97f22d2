"""The battery that every layer passes, built in or your own."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.core import DAGLayer, GConf, Layer, Layout, ParamRepo
from nervpy.core.gradients import GradientSet
from nervpy.core.lowering import lowered
from nervpy.core.registry import layer_type
from nervpy.cumat import Device, Matrix, to_host
from nervpy.errors import NervpyError
from nervpy.kernels.choice import choose_device
from nervpy.kernels.streaming.pipeline import Plan
from nervpy.program import interpreter

LENGTHS = (5, 11, 1, 11, 8, 2, 3)  # more streams than a tile of the product has rows
STEPS = 12
REFERENCE = Device("cpu", "float64")
NUDGE = 1e-6
REORDERED = 1e-5  # a GPU sums with atomic additions, whose order changes from one pass to the next

type Results = dict[str, Matrix]


def check_layer(
    layer: str | type[Layer], dim_in: Sequence[int] | None = None, *, device: str = "cpu", **options: Any
) -> None:
    """Raise AssertionError unless the layer passes, with the given widths and options or else all of its `examples`.

    It checks gradients against central differences in float64; float32 on `device` against that; that padding and
    stale buffers change nothing; that a stream gives the same alone, in chunks and streamed;
    and saving and reloading.
    """
    layer_class = layer_type(layer) if isinstance(layer, str) else layer
    given = [(dim_in or layer_class.examples[0][0], options)] if dim_in or options else layer_class.examples
    for widths, settings in given:
        try:
            _Battery(layer_class, widths, settings, choose_device(device)).run()
        except AssertionError as error:
            raise AssertionError(f"{layer_class.__name__} on widths {widths} with {dict(settings)}: {error}") from None


@dataclass
class _Battery:
    layer_class: type[Layer]
    dim_in: Sequence[int]
    options: Mapping[str, Any]
    device: Device

    def prepare(self) -> DAGLayer:
        self.rng, self.repo = np.random.default_rng(0), ParamRepo()
        graph = self.build(REFERENCE, self.repo)
        self.layer, self.criterion = graph.nodes[0].layer, graph.nodes[0].criterion
        self.repo = ParamRepo.merge([self.repo, graph.get_params()])
        for param in self.repo:  # zero biases and unit gains would hide mistakes
            param.trans[...] = np.float32(param.trans + self.rng.uniform(-0.3, 0.3, param.trans.shape))
        layout = Layout.of(LENGTHS, STEPS)
        self.layouts = self.criterion.example_layouts(layout) if self.criterion else [layout] * len(self.dim_in)
        self.inputs = [self.example_input(port).astype(np.float32) for port in range(len(self.dim_in))]
        self.output_layouts = graph.output_layouts(self.layouts)
        self.errors = [self.rng.standard_normal((k.rows, w)) for k, w in zip(self.output_layouts, graph.dim_out)]
        return graph

    def example_input(self, port: int) -> Matrix:
        shape, classes = (self.layouts[port].rows, self.dim_in[port]), self.layer.traits.class_counts.get(port)
        usual = self.rng.integers(classes, size=shape) if classes else self.rng.standard_normal(shape)
        return self.criterion.example_input(port, usual, self.rng) if self.criterion else usual

    def run(self) -> None:
        graph = self.prepare()
        reference = self.both_passes(self.copy(REFERENCE))
        self.check_gradients(graph, reference)
        _compare("float32 against float64", self.both_passes(self.copy(self.device)), reference, 2e-4)
        for device in (REFERENCE, self.device):
            self.check_padding(device)
            self.check_streams_alone(device)
            self.check_chunks(device)
        self.check_reload()
        self.check_stream()

    def build(self, device: Device, repo: ParamRepo) -> DAGLayer:
        gconf = GConf(device=device, precision="float32")
        layer = self.layer_class("tested", gconf, repo, self.dim_in, **self.options)
        wires = {f"<input>[{k + 1}]": f"tested[{k + 1}]" for k in range(len(layer.dim_in))}
        wires |= {f"tested[{k + 1}]": f"<output>[{k + 1}]" for k in range(len(layer.dim_out))}
        graph = DAGLayer("graph", gconf, repo, self.dim_in, sub_layers={"tested": layer}, connections=wires)
        graph.init(1)  # the graph calls it again when more rows come
        return graph

    def copy(self, device: Device, training: bool = True) -> DAGLayer:
        tensors, metadata = self.repo.to_tensors()
        graph = self.build(device, ParamRepo.from_tensors({id: m.copy() for id, m in tensors.items()}, metadata))
        graph.set_training(training)
        return graph

    def forward(self, graph: DAGLayer, inputs: Sequence[Matrix], layouts: Sequence[Layout]) -> list[Matrix]:
        shapes = [(layout.rows, width) for layout, width in zip(graph.set_layout(*layouts), graph.dim_out)]
        self.seen = [graph.device.from_host(x) for x in inputs]
        self.made = [graph.device.from_host(np.full(shape, np.nan)) for shape in shapes]
        graph.propagate(self.seen, self.made)
        return [to_host(y) for y in self.made]

    def both_passes(self, graph: DAGLayer, padding: float | None = None) -> Results:
        inputs = [_padded(x, layout, padding) for x, layout in zip(self.inputs, self.layouts)]
        errors = [graph.device.from_host(_padded(e, k, padding)) for e, k in zip(self.errors, self.output_layouts)]
        results = {f"output {k + 1}": y for k, y in enumerate(self.forward(graph, inputs, self.layouts))}
        input_errors = [graph.device.from_host(np.full(x.shape, np.nan)) for x in inputs]
        graph.back_propagate(errors, input_errors, self.seen, self.made)
        gradients = GradientSet(graph.get_params(), graph.device)
        with gradients.collecting():
            graph.update(errors, self.seen, self.made)
        results |= {f"input {k + 1}": to_host(e) for k, e in enumerate(input_errors) if k not in graph.constant_inputs}
        results |= {f"parameter {param.id}": to_host(gradient) for param, gradient in gradients.of.items()}
        results |= {f"frozen {param.id}": to_host(param.trans).copy() for param in graph.get_params() if param.frozen}
        if layer := graph.nodes[0].criterion:
            results |= {f"statistic {name}": np.array(total) for name, total in layer.statistics().items()}
            layer.reset_statistics()
        return results

    def check_gradients(self, graph: DAGLayer, found: Results) -> None:
        inputs = [x.astype(np.float64) for x in self.inputs]
        sign = self.criterion.loss_sign if self.criterion else 1
        varied = {f"input {k + 1}": x for k, x in enumerate(inputs)} | {f"parameter {p.id}": p.trans for p in self.repo}

        def loss_at(matrix: Matrix, values: Matrix) -> float:
            before, matrix[...] = matrix.copy(), values
            outputs = self.forward(graph, inputs, self.layouts)
            matrix[...] = before
            return sign * sum(float((y * error).sum()) for y, error in zip(outputs, self.errors))

        for name in (name for name in varied if name in found):
            for _ in range(2):
                matrix, way = varied[name], self.rng.standard_normal(varied[name].shape)
                slope = (loss_at(matrix, matrix + NUDGE * way) - loss_at(matrix, matrix - NUDGE * way)) / (2 * NUDGE)
                claimed, scale = (found[name] * way).sum(), max(1.0, float(np.linalg.norm(found[name])))
                if not abs(slope - claimed) <= 1e-6 * scale:
                    raise AssertionError(f"the gradient of {name} gives {claimed:.8g}, and differences {slope:.8g}")

    def check_padding(self, device: Device) -> None:
        graph = self.copy(device)
        clean = self.both_passes(graph, padding=0)
        tolerance = 0 if device.name == "cpu" else REORDERED
        for junk in (1e6, np.nan):
            for param in graph.get_params():  # `update` may move rolling statistics
                param.trans[...] = device.from_host(self.repo[param.id].trans)
            _compare(f"a further pass, with {junk} as padding", self.both_passes(graph, junk), clean, tolerance)

    def check_streams_alone(self, device: Device) -> None:
        graph = self.copy(device, training=False)
        together = self.forward(graph, self.inputs, self.layouts)
        for stream in range(len(LENGTHS)):
            inputs = [_stream(x, layout, stream) for x, layout in zip(self.inputs, self.layouts)]
            alone = self.forward(graph, inputs, [Layout.of([len(x)]) for x in inputs])
            wanted = [_stream(y, layout, stream) for y, layout in zip(together, self.output_layouts)]
            _compare(f"stream {stream} alone", _numbered(alone), _numbered(wanted), 1e-5)

    def check_chunks(self, device: Device) -> None:
        """A layer that declares no memory, or that it carries its state, gives the same in chunks."""
        if (self.layer.has_memory and not self.layer.carries_state) or self.layer.stride != 1:
            return
        graph = self.copy(device, training=False)
        whole, pieces = self.forward(graph, self.inputs, self.layouts), []
        for first, last in ((0, 1), (1, 7), (7, STEPS)):
            layout = Layout.of(np.clip(np.array(LENGTHS) - first, 0, last - first), last - first, resets=first == 0)
            rows = slice(first * len(LENGTHS), last * len(LENGTHS))
            pieces.append(self.forward(graph, [x[rows] for x in self.inputs], [layout]))
        _compare("in chunks", _numbered([np.concatenate(ys) for ys in zip(*pieces)]), _numbered(whole), 1e-5)

    def check_stream(self) -> None:
        """Its `describe`, and the state or `look_back` by which it streams, agree with `propagate`."""
        if self.criterion:
            return
        inputs = [_stream(x, layout, 1) for x, layout in zip(self.inputs, self.layouts)]
        whole = self.forward(self.copy(Device(), training=False), inputs, [Layout.of([len(x)]) for x in inputs])
        program = lowered(lambda: self.copy(Device(), training=False))
        if self.layer.traits.is_described:
            _compare("as it describes itself", _numbered(interpreter.run(program, *inputs)), _numbered(whole), 1e-5)
        try:
            pipeline = Plan(program).start()
        except NervpyError:  # it cannot stream
            return
        parts = slice(0, 1), slice(1, 1), slice(1, 7), slice(7, None)
        streamed = np.concatenate([pipeline.push([x[part] for x in inputs], part.stop is None) for part in parts])
        pools = self.layer.stride == np.inf
        _compare("as a stream", _numbered([streamed[-1:] if pools else streamed]), _numbered([np.hstack(whole)]), 1e-5)

    def check_reload(self) -> None:
        saved = self.copy(self.device, training=False)
        wanted = _numbered(self.forward(saved, self.inputs, self.layouts))
        with tempfile.TemporaryDirectory() as folder:
            for file in (Path(folder, f"saved.{suffix}") for suffix in ("safetensors", "nerv") if len(self.repo)):
                saved.get_params().save(file)
                graph = self.build(self.device, ParamRepo.load(file))
                graph.set_training(False)
                _compare(
                    f"after reloading {file.name}", _numbered(self.forward(graph, self.inputs, self.layouts)), wanted, 0
                )


def _padded(matrix: Matrix, layout: Layout, padding: float | None) -> Matrix:
    return matrix if padding is None else np.where(layout.live(REFERENCE) > 0, matrix, padding)


def _stream(matrix: Matrix, layout: Layout, stream: int) -> Matrix:
    return layout.by_step(matrix)[: layout.lengths[stream], stream]


def _numbered(outputs: Sequence[Matrix]) -> Results:
    return {f"output {k + 1}": y for k, y in enumerate(outputs)}


def _compare(what: str, found: Results, wanted: Results, tolerance: float) -> None:
    for name, expected in wanted.items():
        if found[name].shape != expected.shape:
            raise AssertionError(f"{what}: {name} has shape {found[name].shape}, not {expected.shape}")
        error = np.abs(found[name] - expected).max(initial=0)
        if not error <= tolerance * max(1.0, np.abs(expected).max(initial=0)):
            raise AssertionError(f"{what}: {name} is off by {error:.3g}")
