"""Per-speaker normalisation, with statistics in Kaldi's form: sums and the count in one row, squares in a second."""

import numpy as np

from nervpy.cumat import Matrix, Value, maximum, sqrt
from nervpy.errors import NervpyError
from nervpy.program.description import Description

VARIANCE_FLOOR = 1e-20


def statistics(frames: Matrix) -> Matrix:
    wide = frames.astype(np.float64)
    return np.array([[*wide.sum(0), len(wide)], [*np.einsum("ij,ij->j", wide, wide), 0]])


def mean_and_scale(totals: Matrix, width: int, with_variance: bool) -> tuple[Matrix, Matrix]:
    if totals.shape != (2, width + 1) or not np.isfinite(totals).all() or totals[0, -1] <= 0:
        raise NervpyError(
            f"its CMVN statistics must be 2 x {width + 1} finite numbers with a count, not {totals.shape}"
        )
    mean, squares = totals[:, :-1] / totals[0, -1]
    scale = np.maximum(squares - mean * mean, VARIANCE_FLOOR) ** -0.5 if with_variance else np.ones(width)
    return mean.astype(np.float32), scale.astype(np.float32)


def described_as_own(d: Description, x: Value, with_variance: bool) -> Value:
    """The same for an utterance whose speaker is not known, as a part of a frame program."""
    centred = x - d.whole_mean(x)
    return centred / sqrt(maximum(d.whole_mean(centred * centred), VARIANCE_FLOOR)) if with_variance else centred
