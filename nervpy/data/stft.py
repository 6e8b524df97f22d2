"""A short-time Fourier transform whose overlap-add gives back the signal exactly."""

from collections.abc import Sequence

import numpy as np

from nervpy.cumat import Matrix, Value, concat, split, sqrt
from nervpy.data.fourier import scaled_rfft
from nervpy.errors import NervpyError
from nervpy.program.description import Description
from nervpy.program.program import Framing


class STFT:
    """Sine windows for analysis and synthesis. Frame t ends at sample (t + 1) * shift, so none looks ahead."""

    def __init__(self, size: int, shift: int) -> None:
        if not 0 < shift <= size // 2:
            raise NervpyError(f"the shift ({shift} samples) must be at most half of the window ({size} samples)")
        self.size = size
        self.shift = shift
        self.bins = size // 2 + 1
        self.framing = Framing(size, shift, lead=size - shift, tail=size - 1)
        self.window = np.sin(np.pi * (np.arange(size) + 0.5) / size).astype(np.float32)
        phase = np.arange(size) % shift
        self.synthesis_window = (self.window / np.bincount(phase, self.window**2)[phase]).astype(np.float32)

    def count(self, samples: int) -> int:
        """Enough frames that the last sample is in as many as any other."""
        return (samples + self.size - 1) // self.shift

    def check(self, samples: Matrix) -> None:
        if not len(samples):
            raise NervpyError("has no samples")

    def forward(self, samples: Matrix) -> Matrix:
        """Complex frames x bins."""
        padded = np.pad(np.asarray(samples, np.float32), (self.framing.lead, self.framing.tail))
        frames = np.lib.stride_tricks.sliding_window_view(padded, self.size)[:: self.shift]
        return scaled_rfft(frames * (self.size * self.window), self.size)

    def inverse(self, spectra: Matrix, samples: int) -> Matrix:
        frames = np.fft.irfft(spectra, self.size) * self.synthesis_window
        overlaps = -(-self.size // self.shift)
        blocks = np.zeros((len(frames) + overlaps, self.shift), np.float32)
        for k in range(overlaps):
            part = frames[:, k * self.shift : (k + 1) * self.shift]
            blocks[k : k + len(frames), : part.shape[1]] += part
        return blocks.reshape(-1)[self.framing.lead :][:samples]

    def described_forward(self, d: Description, samples: Value) -> list[Value]:
        """The real and the imaginary parts."""
        return split(d.rfft(d.frames(samples, self.framing) * d.row(self.window[None])), 2)

    def described_inverse(self, d: Description, real: Value, imaginary: Value, like: Value) -> Value:
        frames = d.irfft(concat(real, imaginary), self.size) * d.row(self.synthesis_window[None])
        return d.overlap_add(frames, self.framing, like)

    def describe(self, d: Description, samples: Value) -> Value:
        real, imaginary = self.described_forward(d, samples)
        return sqrt(real * real + imaginary * imaginary)

    def __call__(self, signals: Sequence[Matrix], in_bulk: bool = False) -> list[Matrix]:
        """Each signal's magnitudes."""
        return [np.abs(self.forward(samples)) for samples in signals]


class ComplexSTFT(STFT):
    """It gives the real parts, and then the imaginary ones."""

    def describe(self, d: Description, samples: Value) -> Value:
        return concat(*self.described_forward(d, samples))

    def __call__(self, signals: Sequence[Matrix], in_bulk: bool = False) -> list[Matrix]:
        return [np.hstack([spectra.real, spectra.imag]) for spectra in map(self.forward, signals)]
