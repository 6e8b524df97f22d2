"""A short-time Fourier transform whose overlap-add gives back the signal exactly."""

from collections.abc import Sequence

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.fourier import scaled_rfft
from nervpy.errors import NervpyError


class STFT:
    """Sine windows for analysis and synthesis. Frame t ends at sample (t + 1) * shift, so none looks ahead."""

    def __init__(self, size: int, shift: int) -> None:
        if not 0 < shift <= size // 2:
            raise NervpyError(f"the shift ({shift} samples) must be at most half of the window ({size} samples)")
        self.size = size
        self.shift = shift
        self.bins = size // 2 + 1
        self.lead = size - shift
        self.window = np.sin(np.pi * (np.arange(size) + 0.5) / size).astype(np.float32)
        phase = np.arange(size) % shift
        self.synthesis_window = (self.window / np.bincount(phase, self.window**2)[phase]).astype(np.float32)

    def count(self, samples: int) -> int:
        """Enough frames that the last sample is in as many as any other."""
        return (samples + self.size - 1) // self.shift

    def check(self, samples: Matrix) -> None:
        if not len(samples):
            raise NervpyError("has no samples")

    def tail(self, samples: int) -> int:
        return self.count(samples) * self.shift - samples

    def forward(self, samples: Matrix) -> Matrix:
        """Complex frames x bins."""
        padded = np.zeros(self.lead + len(samples) + self.tail(len(samples)), np.float32)
        padded[self.lead : self.lead + len(samples)] = samples
        return self.spectra(padded)

    def inverse(self, spectrum: Matrix, samples: int) -> Matrix:
        return self.overlap_add(spectrum)[self.lead :][:samples]

    def spectra(self, samples: Matrix) -> Matrix:
        """Of each window that fits."""
        if len(samples) < self.size:
            return np.empty((0, self.bins), np.complex64)
        frames = np.lib.stride_tricks.sliding_window_view(samples, self.size)[:: self.shift]
        return scaled_rfft(frames * (self.size * self.window), self.size)

    def overlap_add(self, spectra: Matrix) -> Matrix:
        """The last `lead` samples lack the windows that would follow."""
        frames = np.fft.irfft(spectra, self.size) * self.synthesis_window
        overlaps = -(-self.size // self.shift)
        blocks = np.zeros((len(frames) + overlaps, self.shift), np.float32)
        for k in range(overlaps):
            part = frames[:, k * self.shift : (k + 1) * self.shift]
            blocks[k : k + len(frames), : part.shape[1]] += part
        return blocks.reshape(-1)[: len(frames) * self.shift + self.lead]

    def unpadded(self, samples: Matrix) -> Matrix:
        return np.asarray(np.abs(self.spectra(samples)))

    def __call__(self, signals: Sequence[Matrix], in_bulk: bool = False) -> list[Matrix]:
        """Each signal's magnitudes."""
        return [np.abs(self.forward(samples)) for samples in signals]
