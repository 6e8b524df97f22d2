"""Prints one tick of a program: each stage, under the clock that says when it is due."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nervpy.errors import NervpyError
from nervpy.formats.c import text
from nervpy.formats.c.bounds import Bounds
from nervpy.formats.c.clocks import Clock, Clocks, queue_length
from nervpy.formats.c.loops import StagePrinter
from nervpy.formats.c.memory import Buffer, Memory
from nervpy.program.program import Framing, Program, State, Window
from nervpy.program.stages import Stage, stages
from nervpy.program.values import Value, placed

SPARE_SAMPLES = 15  # `take_samples` moves 16 at once


class Source(NamedTuple):
    buffer: Buffer
    clock: Clock


class Function(NamedTuple):
    name: str
    layers: list[str]
    operations: list[str]

    @property
    def parameters(self) -> list[str]:
        return ["state", "in"] if "in" in text.words("\n".join(self.operations)) else ["state"]


class Dataflow:
    """`settings` names the states that a program may change. `lines` and `functions` are the result."""

    def __init__(self, program: Program, memory: Memory, settings: Mapping[State, str]) -> None:
        self._program, self._memory, self._settings, self._bounds = program, memory, settings, Bounds(program)
        self.lines, self.functions = list[str](), dict[str, Function]()
        self.clocks = Clocks(memory, self.lines)
        self.sources: dict[Value, Source] = {}
        for value in (value for value in program.values if value.grid and value not in program.constants):
            self._bounds.of(value)
        frames = [value for value in program.values if value.op == "frames"]
        self.takes_samples, self.hop = bool(frames), self._frames(frames) if frames else self._arrays()
        for stage in stages(program, by_layer=False):
            if stage.apart is None:
                self._arithmetic(stage)
            elif stage.apart.op != "frames":
                self.sources[stage.apart] = ACROSS_TIME[stage.apart.op](self, stage.apart)

    def operations(self) -> list[str]:
        """In the order in which they run."""
        called = (self.functions.get(line) for line in self.lines)
        return [
            each for line, function in zip(self.lines, called) for each in (function.operations if function else [line])
        ]

    def _arrays(self) -> int:
        for value, columns in placed(self._program.inputs):
            name = f"(in + {columns.start})" if columns.start else "in"
            self.sources[value] = Source(Buffer(name, "float", value.width), self.clocks.input)
        return sum(value.width for value in self._program.inputs)

    def _frames(self, values: Sequence[Value]) -> int:
        """The state has the latest samples, and each frame is a part of those."""
        framings: list[Framing] = [value.detail for value in values]
        hop, *others = {framing.shift for framing in framings}
        if others:
            raise NervpyError("its inputs have different shifts")
        wait = max(-(-(size - lead) // hop) - 1 for size, _, lead, _ in framings)
        padding = wait + min((lead + tail - size) // hop + 1 for size, _, lead, tail in framings)
        longest_lead = max(framing.lead for framing in framings)
        held = (wait + 1) * hop + longest_lead
        samples = self._memory.field("samples", "float", held + SPARE_SAMPLES)
        clock = self.clocks.waiting(self.clocks.input, wait, 1, padding)
        self.lines.append(f"take_samples({samples.name}, {held}, in, {hop});")
        for value, (size, _, lead, _) in zip(values, framings):
            name = f"({samples.name} + {longest_lead - lead})" if lead < longest_lead else samples.name
            self.sources[value] = Source(Buffer(name, "float", size), clock)
        return int(hop)

    def _arithmetic(self, stage: Stage) -> None:
        clocks, pools = [self.sources[value].clock for value in stage.inputs], stage.timing.stride == float("inf")
        clock = self.clocks.common(clocks, takes_latest=pools)
        given = {value: self._brought_to(clock, value, clocks, pools) for value in stage.inputs}
        for old in stage.updates:
            name = self._settings.get(old.detail)
            hint, type = name or self._program.origins[old] or "state", self._bounds.type_of(old)
            given[old] = self._memory.field(hint, type, max(old.width, 1), old.detail.start, is_public=bool(name))
        printer = StagePrinter(self._program, stage, given, self._memory, self._bounds)
        layers = list(dict.fromkeys(filter(None, map(self._program.origins.__getitem__, stage.values))))
        function = Function(self._memory.name(f"run {layers[0] if layers else 'stage'}"), layers, printer.operations)
        self._when(clock, f"{function.name}({', '.join(function.parameters)});")
        self.functions[self.lines[-1]] = function
        self.sources |= {value: Source(printer.buffers[value], clock) for value in stage.outputs}

    def _brought_to(self, target: Clock, value: Value, clocks: Sequence[Clock], takes_latest: bool) -> Buffer:
        buffer, clock = self.sources[value]
        buffer = buffer._replace(size=max(value.width, 1))
        if clock is target:
            return buffer
        if takes_latest:
            latest = self._memory.field("latest", buffer.type, buffer.size)
            self._when(clock, f"memcpy({latest.name}, {buffer.name}, {buffer.bytes});")
            return latest
        ring, waiting = self._ring(value, buffer, queue_length(clock, target, clocks)), self._memory.counter("queued")
        out = self._memory.scratch(self._program.origins[value], buffer.type, buffer.size)
        self._when(clock, f"ring_add({ring}, {buffer.name});", f"{waiting}++;")
        self._when(target, f"ring_take({ring}, {out.name}, --{waiting}, 1, 1);")
        return out

    def _ring(self, value: Value, frame: Buffer, frames: int, window: Window | None = None) -> str:
        """The first arguments of the functions on it."""
        hint = self._program.origins[value]
        ring = self._memory.field(f"{hint} frames", frame.type, frames * frame.size, _zero(value))
        newest = self._memory.counter("newest", -1 if window and window.repeats_edges else 0)
        return f"{ring.name}, &{newest}, {frames}, {frame.bytes}"

    def _window(self, value: Value) -> Source:
        return self._windowed(value, value.args[0], value.detail)

    def _windowed(self, value: Value, x: Value, window: Window) -> Source:
        (buffer, source), offsets = self.sources[x], window.offsets
        frame, oldest = buffer._replace(size=x.width), window.ahead - offsets[0]
        clock = self.clocks.waiting(source, window.ahead, window.stride, window.ahead)
        ring = self._ring(value, frame, oldest + 1, window)
        self._when(source, f"ring_add({ring}, {frame.name});")
        if window.ahead:
            pad = f"ring_repeat({ring});" if window.repeats_edges else f"ring_pad({ring}, {_zero(value)});"
            self.lines.append(f"if ({clock.name}.is_padding) {pad}")
        out = self._memory.scratch(self._program.origins[value], frame.type, len(offsets) * x.width)
        self._when(clock, f"ring_take({ring}, {out.name}, {oldest}, {offsets.step}, {len(offsets)});")
        return Source(out, clock)

    def _samples(self, value: Value) -> Source:
        """A block for each call, from the first sample of the signal on."""
        blocks, (_, hop, lead, _) = value.args[0], value.detail
        buffer, clock = self.sources[blocks]
        if lead % hop:
            pair, clock = self._windowed(value, blocks, Window(range(-1, 1)))
            buffer = Buffer(f"{pair.name} + {lead % hop}", "float", hop)
        return Source(buffer._replace(size=hop), self.clocks.waiting(clock, -(-lead // hop), 1, 0))

    def _when(self, clock: Clock, *statements: str) -> None:
        head = f"if ({clock.name}.is_due)"
        self.lines.append(text.block(head, statements) if statements[1:] else f"{head} {statements[0]}")


def _zero(value: Value) -> int:
    """Only a grid of 8 bits has a zero point."""
    return value.grid.zero_point if value.grid else 0


ACROSS_TIME = {
    "window": Dataflow._window,
    "last": lambda self, value: self.sources[value.args[0]],  # a stream gives each result so far
    "samples": Dataflow._samples,
}
