"""What `Layer.describe` builds a frame program with, beyond arithmetic."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from nervpy.errors import NervpyError
from nervpy.program.functions import row_sum
from nervpy.program.grid import Grid
from nervpy.program.program import Framing, Linear, Program, State, Tensor, Window, converted, row_value
from nervpy.program.values import Value, as_value, concat, node, spread

SHARED_BY_CONTENT = 1 << 13  # values; so two features with one window share their Fourier transform


class Description:
    """Weights are a layer's parameters, or any other matrices, which are then constant."""

    def __init__(self, params: Iterable[Any] = ()) -> None:
        self._owners = {id(param.trans): param for param in params}
        self._tensors: dict[Hashable, Tensor] = {}
        self.updates: dict[Value, Value] = {}
        self.layers: dict[str, tuple[Value, ...]] = {}

    def row(self, values: Any) -> Value:
        """One value for each column, such as a gain."""
        return row_value(self._tensor(values))

    def product(self, x: Value, weights: Any, bias: Any = None) -> Value:
        """x @ weights + bias."""
        linear = self._linear(weights, bias)
        rows, width = linear.weights.values.shape
        if rows != x.width:
            raise NervpyError(f"cannot multiply {x.width} values by weights that have {rows} rows")
        return node("affine", (as_value(x),), width, linear)

    def window(self, x: Value, offsets: range, stride: int = 1, edges: Literal["zero", "repeat"] = "zero") -> Value:
        """The frames at t * stride + offsets, side by side. `edges` says what lies beyond the utterance."""
        if not (isinstance(offsets, range) and offsets and offsets.step > 0 and stride > 0):
            raise NervpyError(f"a window needs a rising range of offsets, as in range(-2, 1), not {offsets!r}")
        if edges not in ("zero", "repeat"):
            raise NervpyError(f'the edges of a window are "zero" or "repeat", not {edges!r}')
        if offsets == range(1) and stride == 1:
            return x
        x = concat(x)
        return node("window", (x,), x.width * len(offsets), Window(offsets, stride, edges == "repeat"), x.grid)

    def filter(self, frames: Value, weights: Any, bias: Any = None) -> Value:
        """The sum of a window's frames, each times its row of the weights, plus the bias."""
        linear = self._linear(weights, bias)
        if linear.weights.values.size != frames.width:
            raise NervpyError(f"a filter of {linear.weights.values.shape} does not fit {frames.width} values")
        return node("filter", (frames,), linear.weights.values.shape[1], linear)

    def lookup(self, number: Value, table: Any) -> Value:
        """A row of the table."""
        tensor = self._tensor(table)
        return node("lookup", (number,), tensor.values.shape[1], tensor)

    def state(self, width: int, start: float = 0, grid: Grid | None = None) -> Value:
        """A value that lasts from frame to frame; `carry` gives its next one. Width 0 is a single number."""
        old = node("state", (), width, State(start), grid)
        self.updates[old] = old
        return old

    def carry(self, old: Value, new: Value) -> Value:
        if new.width not in (0, old.width):
            raise NervpyError(f"a state of width {old.width} cannot take {new.width} values")
        self.updates[old] = spread(new, old.width)
        return new

    # Each of these gives one frame for the utterance. In a stream that is the result so far.

    def max_pool(self, x: Value) -> Value:
        return _across_time("max_pool", x)

    def mean_pool(self, x: Value) -> Value:
        return _across_time("mean_pool", x)

    def last(self, x: Value) -> Value:
        return _across_time("last", x)

    # These need the whole utterance.

    def reverse(self, x: Value) -> Value:
        return _across_time("reverse", x)

    def whole_mean(self, x: Value) -> Value:
        """The utterance's mean, at every frame."""
        return _across_time("whole_mean", x)

    # Audio. A spectrum is its real parts and then its imaginary ones.

    def frames(self, samples: Value, framing: Framing) -> Value:
        return node("frames", (samples,), framing.size, framing)

    def rfft(self, x: Value) -> Value:
        return node("rfft", (x,), 2 * (x.width // 2 + 1))

    def irfft(self, spectrum: Value, size: int) -> Value:
        return node("irfft", (spectrum,), size)

    def overlap_add(self, frames: Value, framing: Framing, like: Value) -> Value:
        """The reverse of `frames`, with as many samples as `like` has."""
        shift, overlaps = framing.shift, -(-framing.size // framing.shift)
        width = overlaps * shift
        if width > framing.size:
            frames = concat(frames, spread(0, width - framing.size))
        recent = self.window(frames, range(1 - overlaps, 1))
        # The frame of k steps ago has its k-th block here.
        first, *rest = (recent[(overlaps - 1 - k) * width + k * shift :][:shift] for k in range(overlaps))
        return node("samples", (sum(rest, first), like), 1, framing)

    def timed_by(self, x: Value, value: Value) -> Value:
        """The value, made to depend on x if it does not, since only an input can tell when a frame is due."""
        reached = self.program([], []).behind([value])
        return value if any(each.op == "input" for each in reached) else value + 0 * row_sum(x)

    def include(self, program: Program, inputs: Sequence[Value]) -> tuple[Value, ...]:
        """Another program's outputs, on these inputs."""
        given = {own: converted(x, own.grid) for own, x in zip(program.inputs, inputs, strict=True)}
        applied = program.applied(given)
        self.updates |= applied.updates
        self.layers |= applied.layers
        return applied.outputs

    def program(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Program:
        return Program(tuple(inputs), tuple(outputs), self.updates, self.layers)

    def _linear(self, weights: Any, bias: Any) -> Linear:
        linear = Linear(self._tensor(weights), None if bias is None else self._tensor(bias))
        if linear.bias and linear.bias.values.shape != (1, width := linear.weights.values.shape[1]):
            raise NervpyError(f"the bias must be 1 x {width}, not {linear.bias.values.shape}")
        return linear

    def _tensor(self, source: Any) -> Tensor:
        source = self._owners.get(id(source), source)
        is_small = isinstance(source, np.ndarray) and source.size <= SHARED_BY_CONTENT
        return self._tensors.setdefault((source.shape, source.tobytes()) if is_small else id(source), Tensor(source))


def _across_time(op: str, x: Value) -> Value:
    x = concat(x)
    return node(op, (x,), x.width, None, x.grid)
