"""Runs a traced cell over the steps of a batch, in one direction, and keeps what its backward pass needs."""

from collections.abc import Mapping
from functools import cached_property

from nervpy.cumat import threads
from nervpy.cumat.cell import TracedCell
from nervpy.cumat.derive import transposed
from nervpy.cumat.device import Device, Matrix, Workspace, takes_kernels
from nervpy.cumat.matrix import mul
from nervpy.cumat.program import Runner
from nervpy.cumat.runners import make_runner

# The products outside the time loop take this many rows at once: enough to run at full speed, and few enough
# that their results are still in the cache when the loop reads them.
RANGE_ROWS = 512


class Recurrence:
    """`state` is carried from call to call. After `backward`, `state_error` is the gradient at the first state."""

    def __init__(
        self, cell: TracedCell, shapes: Mapping[str, tuple[int, int]], device: Device, reverse: bool = False
    ) -> None:
        self.cell, self.device, self.reverse = cell, device, reverse
        self.range_rows = RANGE_ROWS
        self.state: dict[str, Matrix] = {}
        self.state_error: dict[str, Matrix] = {}
        self._shapes = shapes
        self._work = Workspace(device)
        self._runners: dict[tuple[str, bool], Runner] = {}
        self._frames: dict[str, Matrix] = {}
        self._constants: Mapping[str, Matrix] = {}

    @cached_property
    def gradients(self) -> dict[str, Matrix]:
        """Each parameter's gradient from the last `backward`."""
        return {name: self.device.zeros(*shape) for name, shape in self._shapes.items()}

    def start(self, streams: int, keep: Matrix | None = None) -> None:
        """Zero the state, except for the streams that have a 1 in the column `keep`."""
        for name, width in self.cell.states.items():
            if keep is None:
                self.state[name] = self._work.zeros(f"{name}.state", streams, width)
            else:
                self.state[name][...] = self.device.xp.where(keep > 0, self.state[name], 0)

    def forward(self, x: Matrix, y: Matrix, live: Matrix, constants: Mapping[str, Matrix], keep: bool) -> None:
        """`constants` are the parameters and whatever else the step loads. Only with `keep` can `backward` follow."""
        streams, rows = self.streams, len(x)
        self._constants, self._frames = constants, {"x": x, "live": live}
        for name, width in self.cell.kept.items():
            self._frames[name] = self._work.matrix(name, rows if keep else streams, width)
        before, after = (slice(0, rows), slice(streams, rows + streams))[:: -1 if self.reverse else 1]
        first, last = (slice(0, streams), slice(rows, rows + streams))[:: -1 if self.reverse else 1]
        histories = {name: self._work.matrix(name, rows + streams, width) for name, width in self.cell.states.items()}
        for name, history in histories.items():
            history[first] = self.state[name]
            self._frames |= {f"{name}.old": history[before], f"{name}.new": history[after]}
        runner = self._runner("forward", x)
        runner.set_weights(constants)
        for part in self._ranges(self.reverse):
            buffers = self._buffers(part, y=y)
            for name in self.cell.input_weights:
                product = buffers[f"x@{name}"] = self._work.matrix(f"x@{name}", len(x[part]), self._shapes[name][1])
                mul(product, x[part], constants[name])
            runner.run(buffers, len(x[part]) // streams, streams, self.reverse)
        for name, history in histories.items():
            self.state[name][...] = history[last]

    def backward(
        self, dy: Matrix, dx: Matrix | None, add_to_dx: bool = False, final_error: Mapping[str, Matrix] | None = None
    ) -> None:
        """`final_error` is the gradient at the final state, if later steps have sent one back."""
        streams, cell = self.streams, self.cell
        for gradient in self.gradients.values():
            gradient.fill(0)
        self.state_error = {name: self._work.matrix(f"d{name}", streams, width) for name, width in cell.states.items()}
        for name, carried in self.state_error.items():
            carried[...] = (final_error or {}).get(name, 0)
        runner = self._runner("backward", dy)
        runner.set_weights({transposed(name): self._constants[name].T for name in self._shapes})
        for part in self._ranges(not self.reverse):
            buffers, rows = self._buffers(part, dy=dy), part.stop - part.start
            buffers |= {f"d{name}": matrix for name, matrix in (self.gradients | self.state_error).items()}
            buffers |= {name: self._work.matrix(name, rows, width) for name, width in cell.errors.items()}
            runner.run(buffers, rows // streams, streams, not self.reverse)
            started = add_to_dx
            for weights, operand, error in cell.weight_uses:
                mul(self.gradients[weights], buffers[operand].T, buffers[error], plus=self.gradients[weights])
                if operand == "x" and dx is not None:
                    mul(dx[part], buffers[error], self._constants[weights].T, plus=dx[part] if started else None)
                    started = True
            if dx is not None and "dx" in buffers:
                dx[part] = dx[part] + buffers["dx"] if started else buffers["dx"]

    def recorded(self) -> dict[str, Matrix]:
        """The values that the step asked to have recorded, with a row for each frame of the last `forward`."""
        return {name: self._frames[buffer] for name, buffer in self.cell.records.items()}

    @property
    def streams(self) -> int:
        return len(next(iter(self.state.values())))

    def _runner(self, program: str, like: Matrix) -> Runner:
        key = program, self.cell.is_fusable and takes_kernels(like)
        if key not in self._runners:
            self._runners[key] = make_runner(getattr(self.cell, program), fused=key[1])
        return self._runners[key]

    def _ranges(self, reverse: bool) -> list[slice]:
        rows = len(self._frames["x"])
        return threads.cut(rows, rows // self.range_rows, self.streams)[:: -1 if reverse else 1] if rows else []

    def _buffers(self, part: slice, **frames: Matrix) -> dict[str, Matrix]:
        rows = len(self._frames["x"])
        return {**self._constants, **{k: m[part] if len(m) == rows else m for k, m in (self._frames | frames).items()}}
