"""The way of audio through a stream: into the model's rate and its features and, from an enhancer, back again."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio.conversion import Converter, Restorer
from nervpy.runtime.frontend import Frontend
from nervpy.runtime.streaming.features import FeatureStream, Resynthesis
from nervpy.runtime.tasks import Enhancement, Task

Network = Callable[[Sequence[Matrix], bool], Matrix]  # the frames at each input, and whether they are the last


class Piece(NamedTuple):
    frames: Matrix  # of the first channel, where each has its own
    audio: Matrix  # samples x channels, from an enhancer


class AudioPath:
    """An enhancer takes each channel by itself, the first through `network` and each other through `another()`."""

    def __init__(
        self, frontend: Frontend, task: Task, rate: int, channels: int, network: Network, another: Callable[[], Network]
    ) -> None:
        self.rate = rate
        self.samples = 0
        enhancer = task if isinstance(task, Enhancement) else None
        self._converter = Converter(frontend.form, rate, channels, keeps_channels=bool(enhancer))
        networks = [network, *(another() for _ in range(self._converter.columns - 1))]
        self._channels = [_Channel(frontend, enhancer, each) for each in networks]
        self._restorer = Restorer(frontend.form.sample_rate, rate, len(networks)) if enhancer else None

    def push(self, samples: Matrix, is_last: bool) -> Piece:
        converted = self._converter.push(samples, is_last)
        self.samples += len(samples)
        pieces = [each.push(column, is_last) for each, column in zip(self._channels, converted.T)]
        if not self._restorer:
            return pieces[0]
        enhanced = np.hstack([piece.audio for piece in pieces])
        return Piece(pieces[0].frames, self._restorer.push(enhanced, self.samples, is_last))


class _Channel:
    def __init__(self, frontend: Frontend, enhancer: Enhancement | None, network: Network) -> None:
        self._network = network
        self._features = [FeatureStream(each) for each in frontend.audio.values()]
        self._waiting = [np.empty((0, each.width), np.float32) for each in frontend.audio.values()]
        self._resynthesis = enhancer and Resynthesis(enhancer.target, enhancer.target.analyzer, enhancer.cleaned)

    def push(self, samples: Matrix, is_last: bool) -> Piece:
        frames = [each.push(samples, is_last) for each in self._features]
        if len(frames) > 1:  # one may look further ahead than another
            frames = [np.concatenate(pair) for pair in zip(self._waiting, frames)]
            ready = max(map(len, frames)) if is_last else min(map(len, frames))
            frames, self._waiting = [each[:ready] for each in frames], [each[ready:] for each in frames]
        output = self._network(frames, is_last)
        audio = self._resynthesis.push(samples, output, is_last) if self._resynthesis else samples[:0]
        return Piece(output, audio[:, None])
