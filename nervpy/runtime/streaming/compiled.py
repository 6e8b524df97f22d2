"""Layers that describe themselves, run together as one kernel."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nervpy.core.connections import Port
from nervpy.core.dag import Node
from nervpy.core.description import Description
from nervpy.cumat import Device, Matrix
from nervpy.cumat.cpu.driver import FusedRunner
from nervpy.cumat.program import Store
from nervpy.cumat.trace import Slot, in_order, load, spread

FRAMES_A_CALL = 256  # bounds the buffers, however much is pushed


class CompiledLayers:
    """The kernel and its packed weights, which all of a model's streams share."""

    def __init__(self, nodes: Sequence[Node], inputs: Mapping[Port, int], outputs: Sequence[Port]) -> None:
        self.description = description = Description()
        values = {port: load(Slot(f"in{k}"), width) for k, (port, width) in enumerate(inputs.items())}
        for layer, sources, _, ports in nodes:
            y = layer.describe(description, *(values[source] for source in sources))
            values |= dict.fromkeys(ports, spread(y, layer.dim_out[0]))
        stores = [Store(Slot(f"out{k}"), values[port]) for k, port in enumerate(outputs)]
        stores += [Store(Slot(f"{old.detail.buffer}.new"), new) for old, new in description.updates.items()]
        stored = {store.value for store in stores}
        operands = [value.args[0] for value in in_order(store.value for store in stores) if value.op == "product"]
        unstored = [x for x in dict.fromkeys(operands) if x not in stored and (x.op != "load" or x.detail.blocks > 1)]
        self.operands = {f"operand{k}": x.width for k, x in enumerate(unstored)}
        self.input_widths, self.output_widths = list(inputs.values()), [values[port].width for port in outputs]
        self.runner = FusedRunner((*stores, *(Store(Slot(name), x) for name, x in zip(self.operands, unstored))))
        self.runner.set_weights(description.matrices)


class CompiledStage:
    """One stream's state in the layers. Row t of `_history` is all of the state before frame t of a call."""

    def __init__(self, layers: CompiledLayers) -> None:
        self._layers, starts, zeros = layers, layers.description.starts, Device().zeros
        sizes = [max(state.width, 1) for state in starts]
        self._history = zeros(FRAMES_A_CALL + 1, sum(sizes))
        self._history[0] = np.repeat(list(starts.values()), sizes)
        self._inputs = [zeros(FRAMES_A_CALL, width) for width in layers.input_widths]
        self._outputs = [zeros(FRAMES_A_CALL, width) for width in layers.output_widths]
        buffers = layers.description.matrices | {name: zeros(1, width) for name, width in layers.operands.items()}
        buffers |= {f"in{k}": matrix for k, matrix in enumerate(self._inputs)}
        buffers |= {f"out{k}": matrix for k, matrix in enumerate(self._outputs)}
        for state, end, size in zip(starts, np.cumsum(sizes), sizes):
            columns = self._history[:, end - size : end]
            buffers |= {state.detail.buffer: columns[:-1], f"{state.detail.buffer}.new": columns[1:]}
        self._first_state = self._history[0]
        self._views: dict[int, tuple[list[Matrix], list[Matrix], Matrix]] = {}
        self._run: Callable[[int], None] = layers.runner.bind(buffers, FRAMES_A_CALL)

    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Sequence[Matrix]:
        frames = len(inputs[0])
        if frames > FRAMES_A_CALL:
            firsts = range(0, frames, FRAMES_A_CALL)
            parts = [self.push([x[first : first + FRAMES_A_CALL] for x in inputs], False) for first in firsts]
            return [np.concatenate(outputs) for outputs in zip(*parts)]
        if frames not in self._views:  # making views takes as long as copying a frame
            self._views = {
                frames: ([x[:frames] for x in self._inputs], [y[:frames] for y in self._outputs], self._history[frames])
            }
        buffers, outputs, state = self._views[frames]
        for k, buffer in enumerate(buffers):
            buffer[...] = inputs[k]
        self._run(frames)
        self._first_state[...] = state
        return list(map(np.ndarray.copy, outputs))
