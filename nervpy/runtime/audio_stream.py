"""The way of audio through a stream: to the model's rate, into frames and, from an enhancer, back again."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio.conversion import AudioFormat, Converter, Restorer
from nervpy.program.program import Framing, Program

if TYPE_CHECKING:
    from nervpy.kernels.streaming.pipeline import Pipeline


class Piece(NamedTuple):
    frames: Matrix  # of the first channel, where each has its own
    audio: Matrix  # samples x channels, from an enhancer


class AudioPlan:
    """A program from samples, without the cutting into frames at its start or the joining at its end."""

    def __init__(self, program: Program, in_bulk: bool) -> None:
        from nervpy.kernels.streaming.pipeline import Plan  # it loads Numba

        frames = [value for value in program.values if value.op == "frames"]
        output, *audio = program.outputs
        self.framings: list[Framing] = [value.detail for value in frames]
        self.width = output.width
        self.lead: int | None = audio[0].detail.lead if audio else None  # samples that come out before the signal
        self.plan: Plan = Plan(program.part(frames, [output, *(samples.args[0] for samples in audio)]), in_bulk)


class AudioPath:
    """An enhancer takes each channel by itself."""

    def __init__(self, plan: AudioPlan, form: AudioFormat, rate: int, channels: int) -> None:
        self.rate, self.samples = rate, 0
        enhances = plan.lead is not None
        self._converter = Converter(form, rate, channels, keeps_channels=enhances)
        self._channels = [_Channel(plan) for _ in range(self._converter.columns)]
        self._restorer = Restorer(form.sample_rate, rate, len(self._channels)) if enhances else None

    def push(self, samples: Matrix, is_last: bool) -> Piece:
        converted = self._converter.push(samples, is_last)
        self.samples, self.latest = self.samples + len(samples), converted[:, 0]
        pieces = [each.push(column, is_last) for each, column in zip(self._channels, converted.T)]
        if not self._restorer:
            return pieces[0]
        enhanced = np.hstack([piece.audio for piece in pieces])
        return Piece(pieces[0].frames, self._restorer.push(enhanced, self.samples, is_last))


class _Channel:
    def __init__(self, plan: AudioPlan) -> None:
        self._pipeline: Pipeline = plan.plan.start()
        self._framers, self._width = list(map(_Framer, plan.framings)), plan.width
        self._taken, self._position = 0, -(plan.lead or 0)  # samples in, and the place of the next one out

    def push(self, samples: Matrix, is_last: bool) -> Piece:
        self._taken += len(samples)
        count = min([framer.add(samples, is_last and self._taken > 0) for framer in self._framers])
        output = self._pipeline.push([framer.take(count) for framer in self._framers], is_last)
        audio, first = output[:, self._width :].reshape(-1, 1), self._position
        self._position += len(audio)
        return Piece(output[:, : self._width], audio[max(0, -first) : max(0, self._taken - first)])


class _Framer:
    def __init__(self, framing: Framing) -> None:
        self._framing, self._kept = framing, np.zeros(framing.lead, np.float32)
        self._skipped = 0  # samples to come that lie between two windows

    def add(self, samples: Matrix, is_last: bool) -> int:
        """Returns how many windows are complete."""
        size, shift, _, tail = self._framing
        self._kept = np.concatenate(
            [self._kept, samples[self._skipped :], np.zeros(tail if is_last else 0, np.float32)]
        )
        self._skipped = max(0, self._skipped - len(samples))
        return max(0, 1 + (len(self._kept) - size) // shift)

    def take(self, count: int) -> Matrix:
        (size, shift, *_), kept = self._framing, self._kept
        self._kept, self._skipped = kept[count * shift :], max(self._skipped, count * shift - len(kept))
        return np.ndarray((count, size), kept.dtype, kept if count else None, strides=(shift * 4, 4) if count else None)
