"""From a decode graph to the stages of a stream, which run in one compiled call."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from nervpy.core import DAGLayer, Layer
from nervpy.core.connections import INPUT, Port
from nervpy.cumat import Device, Matrix
from nervpy.devices.device import FLOAT32
from nervpy.errors import NervpyError
from nervpy.kernels.cpu.dataflow import NOT_FINITE, Dataflow, Stage, Tap
from nervpy.kernels.cpu.frame_routines import Lookup
from nervpy.runtime.streaming.steps import Propagated, native_step

RING_BYTES = 1 << 30


def why_not_streamable(layer: Layer, follows_pooling: bool = False) -> str | None:
    if math.isinf(layer.look_ahead):
        return "looks ahead to the end of the utterance"
    if follows_pooling and layer.has_memory:
        return "has memory and follows pooling, whose running results it would take for a sequence"
    is_bounded = layer.carries_state or layer.look_back is not None or not layer.has_memory
    if not (layer.is_described or layer.declares("operation") or (is_bounded and math.isfinite(layer.stride))):
        return "has memory, but neither carries it nor declares look_back"
    return None


class Plan:
    """What a model's streams share: its kernels and packed weights. `build` makes another instance of the graph."""

    def __init__(self, build: Callable[[], DAGLayer]) -> None:
        self.build = build
        self.dag = build()
        for layer, sources, _, _ in self.dag.nodes:
            if reason := why_not_streamable(layer, math.isinf(self.dag.strides[sources[0]])):
                raise NervpyError(f"cannot stream: layer {layer.id} {reason}")
            if len(set(filter(math.isfinite, map(self.dag.strides.__getitem__, sources)))) > 1:
                raise NervpyError(f"cannot stream: layer {layer.id} takes inputs at different frame rates")
        self.steps = [None if node.layer.is_identity else native_step(node.layer) for node in self.dag.nodes]
        self.is_native = all(step or node.layer.is_identity for step, node in zip(self.steps, self.dag.nodes))


class Pipeline:
    """One stream's way through a plan."""

    def __init__(self, plan: Plan) -> None:
        dag = plan.dag if plan.is_native else plan.build()  # `propagate` needs layers that are this stream's own
        self._stages: list[Stage] = []
        self._propagated: list[Propagated] = []
        self._lookups: dict[str, Lookup] = {}
        self.width = dag.dim_out[0]
        self._taps = dict(zip((Port(INPUT, k + 1) for k in range(len(dag.dim_in))), _side_by_side(0, dag.dim_in)))
        reach = 1
        for (layer, sources, _, outputs), native in zip(dag.nodes, plan.steps):
            if layer.is_identity:
                self._taps[outputs[0]] = self._taps[sources[0]]
                continue
            step = native or Propagated.step(layer)
            rate = dag.strides[sources[0]]
            reach += step.stride - step.offsets[0] + step.offsets[-1] * (int(rate) if math.isfinite(rate) else 0)
            taps = [
                self._taps[port]._replace(offset=offset, repeats_edges=step.repeats_edges)
                for port in sources
                for offset in step.offsets
            ]
            widths = layer.dim_out[:1] if native else layer.dim_out  # a description's result goes to every output
            x = Device().zeros(1, sum(tap.width for tap in taps))
            y = x if native and not native.start else Device().zeros(1, sum(widths))
            routine = native.start and native.start(x, y) if native else self._propagate(layer, x, y, taps)
            if isinstance(routine, Lookup):
                self._lookups[layer.id] = routine
            self._stages.append(Stage(taps, x, y, routine, step.stride, math.isinf(rate) and len(sources) > 1))
            self._taps |= zip(outputs, itertools.cycle(_side_by_side(len(self._stages), widths)))
        self._stages.append(Stage([self._taps[dag.output_sources[0]]], row := Device().zeros(1, self.width), row))
        if 8 * reach * sum(stage.y.size for stage in self._stages) > RING_BYTES:
            raise NervpyError(f"cannot stream: {reach:,} frames of context would need over {RING_BYTES >> 30} GiB")
        self._flow = Dataflow(sum(dag.dim_in), self._stages, reach)
        self.run = self._flow.push if plan.is_native and not self._lookups else self._run_and_raise

    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Matrix:
        """From equally many float32 frames at each input, the output frames that are ready."""
        x = inputs[0] if len(inputs) == 1 else np.hstack(inputs)
        y = np.empty((len(x) + is_last * self._flow.capacity, self.width), FLOAT32)
        return self.ready(y, self.run(x, y, is_last))

    @staticmethod
    def ready(y: Matrix, frames: int) -> Matrix:
        if frames == NOT_FINITE:
            raise NervpyError("the frames hold values that are NaN or infinite")
        return y[:frames]

    def _propagate(self, layer: Layer, x: Matrix, y: Matrix, taps: Sequence[Tap]) -> Propagated:
        self._propagated.append(Propagated(layer, x, y, lambda: min(self._flow.frames_made(k.stage) for k in taps)))
        return self._propagated[-1]

    def _run_and_raise(self, x: Matrix, y: Matrix, is_last: bool) -> int:
        frames = self._flow.push(x, y, is_last)
        for error in filter(None, (each.error for each in self._propagated)):
            raise error
        for id, lookup in self._lookups.items():
            if lookup.bad_numbers[0]:
                raise NervpyError(f"layer {id} is given a number that is none of its classes; call reset() to go on")
        return frames


def _side_by_side(stage: int, widths: Sequence[int]) -> list[Tap]:
    return [Tap(stage, end - width, width) for end, width in zip(itertools.accumulate(widths), widths)]
