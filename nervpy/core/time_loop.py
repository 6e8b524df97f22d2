"""Runs a traced cell over the steps of a batch, in one direction, and keeps what its backward pass needs."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property

from nervpy.core.layout import Layout
from nervpy.cumat.matrix import add, mul
from nervpy.devices import context, cuda_streams
from nervpy.devices.device import Device, Matrix, Workspace
from nervpy.errors import NervpyError
from nervpy.kernels.cell import TracedCell, state_matrix
from nervpy.kernels.choice import kernels_for
from nervpy.kernels.rowwise import assign, rowwise
from nervpy.kernels.runners import make_runner
from nervpy.kernels.stores import Runner
from nervpy.parallel import threads
from nervpy.program.derivatives import transposed
from nervpy.program.functions import finite_or_zero, where
from nervpy.program.values import Value

# The products outside the time loop take this many rows at once: enough to run at full speed, and few enough
# that their results are still in the cache when the loop reads them.
RANGE_ROWS = 512
# On a GPU, the next layer starts on a range while this one goes on. Each range costs a launch and a load of weights.
GPU_RANGE_STEPS, GPU_RANGES = 20, 6


@rowwise
def _kept(state: Value, keep: Value) -> Value:
    return where(keep > 0, finite_or_zero(state), 0)


class TimeLoop:
    """`state` is carried from call to call. After `backward`, `state_error` is the gradient at the first state."""

    def __init__(
        self, cell: TracedCell, shapes: Mapping[str, tuple[int, int]], device: Device, reverse: bool = False
    ) -> None:
        self.cell, self.device, self.reverse = cell, device, reverse
        self.range_rows, self.most_ranges = RANGE_ROWS, GPU_RANGES
        self.state: dict[str, Matrix] = {}
        self.state_error: dict[str, Matrix] = {}
        self._shapes, self._has_kept = shapes, False
        self._work = Workspace(device)
        self._runners: dict[Hashable, Runner] = {}
        self._rounded: tuple[str, ...] = ()  # what the last `forward` kept in bfloat16
        self._frames: dict[str, Matrix] = {}
        self._constants: Mapping[str, Matrix] = {}

    @cached_property
    def gradients(self) -> dict[str, Matrix]:
        """Each parameter's gradient from the last `backward`."""
        return {name: self.device.zeros(*shape) for name, shape in self._shapes.items()}

    def twin(self) -> "TimeLoop":
        """The same cell, with a state and buffers of its own."""
        return TimeLoop(self.cell, self._shapes, self.device, self.reverse)

    def start(self, streams: int, keep: Matrix | None = None) -> None:
        """Zero the state, except for what is finite in the streams that have a 1 in the column `keep`."""
        with cuda_streams.on(self):
            for name, width in self.cell.states.items():
                state = self.state[name] = self._work.matrix(state_matrix(name, "carried"), streams, width)
                if keep is None:
                    assign(state, 0)
                else:
                    _kept(state, keep, out=state)

    def begin(self, layout: Layout, is_training: bool, layer: str) -> None:
        """Zero the state of the streams that begin a sequence."""
        if layout.resets is None:
            self.start(layout.streams)
        elif self.state and layout.streams != self.streams:
            raise NervpyError(f"layer {layer} has the state of {self.streams} streams, not {layout.streams}")
        elif layout.resets.any() or is_training or not self.state:
            self.start(layout.streams, keep=layout.on_device(self.device, Layout.going_on))

    def carry_on_from(self, state: Mapping[str, Matrix]) -> None:
        self.start(len(next(iter(state.values()))))
        for name, matrix in state.items():
            self.state[name][...] = matrix

    def forward(self, x: Matrix, y: Matrix, live: Matrix, constants: Mapping[str, Matrix], keep: bool) -> None:
        """`constants` are the parameters and whatever else the step loads. Only with `keep` can `backward` follow."""
        streams, rows = self.streams, len(x)
        self._constants, self._frames, self._has_kept = constants, {"x": x, "live": live}, keep
        saves_memory = keep and context.current().saves_memory and kernels_for(x, y) == "cpu"
        self._rounded = self.cell.roundable if saves_memory else ()
        for name, width in self.cell.kept.items():
            self._frames[name] = self._room_to_keep(name, rows if keep else streams, width)
        histories = {name: self._history(name, "", rows, self._frames) for name in self.cell.states}
        runner = self._runner("forward", x, y)
        runner.set_weights(constants)
        with cuda_streams.on(self):
            for name, (first, _) in histories.items():
                assign(first, self.state[name])
            for part in self._ranges(self.reverse):
                buffers = self._buffers(part, y=y)
                with cuda_streams.on((self, "input")):
                    for name in self.cell.input_weights:
                        buffers[f"x@{name}"] = self._for_range(f"x@{name}", part, self._shapes[name][1])
                        mul(buffers[f"x@{name}"], x[part], constants[name])
                runner.run(buffers, (part.stop - part.start) // streams, streams, self.reverse)
            for name, (_, last) in histories.items():
                assign(self.state[name], last)

    def backward(
        self, dy: Matrix, dx: Matrix | None, add_to_dx: bool = False, final_error: Mapping[str, Matrix] | None = None
    ) -> None:
        """`final_error` is the gradient at the final state, if later steps have sent one back."""
        if not self._has_kept:
            raise NervpyError("back_propagate needs a propagate in training before it")
        runner = self._runner("backward", dy, self._frames["x"])
        runner.set_weights({transposed(name): self._constants[name].T for name in self._shapes})
        with cuda_streams.on(self):
            unwritten = {use.weights for use in self.cell.weight_uses if len(self._frames["x"])}
            for name in (name for name in self.gradients if name not in unwritten):
                assign(self.gradients[name], 0)
            for name, width in self.cell.states.items():
                self.state_error[name] = self._work.matrix(state_matrix(name, "error"), self.streams, width)
                assign(self.state_error[name], (final_error or {}).get(name, 0))
            for buffers, part in self._backward_ranges(runner, dy):
                if dx is not None:
                    with cuda_streams.on((self, "input")):
                        self._input_error(dx[part], buffers, add_to_dx)
                with cuda_streams.on((self, "weights")):
                    for weights, operand, error in self.cell.weight_uses:
                        total = self.gradients[weights]
                        mul(total, buffers[operand].T, buffers[error], plus=None if weights in unwritten else total)
                        unwritten.discard(weights)

    def _input_error(self, dx: Matrix, buffers: Mapping[str, Matrix], started: bool) -> None:
        for weights, _, error in (use for use in self.cell.weight_uses if use.operand == "x"):
            mul(dx, buffers[error], self._constants[weights].T, plus=dx if started else None)
            started = True
        if not started:
            assign(dx, buffers.get("dx", 0))
        elif "dx" in buffers:
            add(dx, [dx, buffers["dx"]])

    def _backward_ranges(self, runner: Runner, dy: Matrix) -> Iterator[tuple[dict[str, Matrix], slice]]:
        """Runs each range in turn. On a GPU the states' errors have one history, to save copies between the ranges."""
        ranges, whole = self._ranges(not self.reverse), slice(0, len(self._frames["x"]))
        for span, parts in [(k, [k]) for k in ranges] if self.device.name == "cpu" else [(whole, ranges)]:
            errors: dict[str, Matrix] = {}
            ends = {name: self._history(name, "error.", span.stop - span.start, errors) for name in self.cell.states}
            for name, (_, last) in ends.items():
                assign(last, self.state_error[name])
            for part in parts:
                buffers = self._buffers(part, dy=dy, **errors) | {f"d{k}": m for k, m in self.gradients.items()}
                buffers |= {name: self._for_range(name, part, width) for name, width in self.cell.errors.items()}
                runner.run(buffers, (part.stop - part.start) // self.streams, self.streams, not self.reverse)
                yield buffers, part
            for name, (first, _) in ends.items():
                assign(self.state_error[name], first)

    def _room_to_keep(self, name: str, rows: int, width: int) -> Matrix:
        if name in self._rounded:
            return self._work.matrix(name, rows, -(-width // 2)).view("uint16")[:, :width]
        return self._work.matrix(name, rows, width)

    def _for_range(self, name: str, part: slice, width: int) -> Matrix:
        """The CPU reuses one range's memory, which stays in the cache. A GPU's ranges overlap in time."""
        if self.device.name == "cpu":
            return self._work.matrix(name, part.stop - part.start, width)
        return self._work.matrix(name, len(self._frames["x"]), width)[part]

    def _history(self, name: str, role: str, rows: int, buffers: dict[str, Matrix]) -> tuple[Matrix, Matrix]:
        """Add a state's `old` and `new` to `buffers`, as views a step apart. Returns the first old and the last new."""
        streams, order = self.streams, -1 if self.reverse else 1
        history = self._work.matrix(state_matrix(name, f"{role}history"), rows + streams, self.cell.states[name])
        old, new = (history[:rows], history[streams:])[::order]
        buffers |= {state_matrix(name, f"{role}old"): old, state_matrix(name, f"{role}new"): new}
        first, last = (history[:streams], history[rows:])[::order]
        return first, last

    def recorded(self) -> dict[str, Matrix]:
        """The values that the step asked to have recorded, with a row for each frame of the last `forward`.

        Of a `shared` value, only each step's first row is sure to be there.
        """
        return {name: self._frames[buffer] for name, buffer in self.cell.records.items()}

    @property
    def streams(self) -> int:
        return len(next(iter(self.state.values())))

    @property
    def kept_width(self) -> int:
        return sum(self.cell.kept.values()) + sum(self.cell.states.values())

    def _runner(self, program: str, *given: Matrix) -> Runner:
        kernels = kernels_for(*given)
        if kernels == "cuda" and self.cell.sums_over_streams:
            kernels = None
        if (key := (program, kernels, self._rounded)) not in self._runners:
            self._runners[key] = make_runner(getattr(self.cell, program), kernels, self._rounded)
        return self._runners[key]

    def _ranges(self, reverse: bool) -> list[slice]:
        rows = len(self._frames["x"])
        count = (
            rows // self.range_rows
            if self.device.name == "cpu"
            else min(rows // self.streams // GPU_RANGE_STEPS, self.most_ranges)
        )
        return threads.cut(rows, count, self.streams)[:: -1 if reverse else 1] if rows else []

    def _buffers(self, part: slice, **frames: Matrix) -> dict[str, Matrix]:
        rows = len(self._frames["x"])
        return {**self._constants, **{k: m[part] if len(m) == rows else m for k, m in (self._frames | frames).items()}}
