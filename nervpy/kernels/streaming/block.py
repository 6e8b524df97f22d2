"""Runs a stage on many frames in one call, so that its weights are read from memory once for all of them."""

from collections.abc import Sequence

from nervpy.devices.device import Device, Matrix
from nervpy.kernels.cpu import bytecode
from nervpy.kernels.cpu.bytecode import CODES, Instruction
from nervpy.kernels.cpu.simd import FLOAT_BYTES, LANES
from nervpy.kernels.streaming.assembler import Assembler


class Block:
    """Of one stage, assembled once for each frame. It gives what the first would, frame by frame, and uses its state.

    `x` and `y` have a row for each frame.
    """

    def __init__(self, frames: Sequence[Assembler]) -> None:
        self._frames, self._kept, first = frames, list[Matrix](), frames[0]
        self.x, self.y = self._rows(first.x.size), self._rows(first.y.size)
        code = [_copy(frame.x.ctypes.data, x.ctypes.data, x.size) for frame, x in zip(frames, self.x)]
        for alike in zip(*(frame.instructions[: first.stateless] for frame in frames)):
            code += self._one_product(alike) if alike[0].code == CODES["product"] else alike
        for frame, following, y in zip(frames, [*frames[1:], first], self.y):
            code += frame.instructions[first.stateless :]
            code.append(_copy(y.ctypes.data, frame.y.ctypes.data, y.size))
            code.append(_copy(following.state.ctypes.data, frame.state.ctypes.data, frame.state.size))
        self.routine = bytecode.routine(code)

    def _rows(self, width: int) -> Matrix:
        self._kept.append(Device().zeros(len(self._frames), width + LANES))
        return self._kept[-1][:, :width]

    def _one_product(self, products: Sequence[Instruction]) -> list[Instruction]:
        first = products[0]
        depth, width = first.a_step, first.width
        both = self._rows(depth + width)
        operands, results = both[:, :depth], both[:, depth:]
        places = {"a": operands.ctypes.data, "out": results.ctypes.data}
        return [
            *(_copy(row.ctypes.data, each.a, depth) for each, row in zip(products, operands)),
            first._replace(**places, b_step=both.strides[0], c_step=len(both)),
            *(_copy(each.out, row.ctypes.data, width) for each, row in zip(products, results)),
        ]


def _copy(target: int, source: int, width: int) -> Instruction:
    return Instruction(CODES["copy"], width, target, source, FLOAT_BYTES)
