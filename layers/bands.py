import numpy as np

from nervpy.core import Description, Layer, register_layer
from nervpy.cumat import Matrix, Value, concat
from nervpy.errors import NervpyError
from nervpy.validation import Count


@register_layer("bands")
class BandsLayer(Layer):
    """From the bins of a spectrum to `size` bands, or from bands back to `size` bins. It learns nothing.

    The lowest bands are single bins, so that harmonics stay apart. The rest are triangles whose width is in proportion
    to their frequency. A band is the mean of its bins, and a bin is interpolated between its two bands.
    """

    examples = (([33], {"size": 12}), ([12], {"size": 33}), ([9], {"size": 9}))

    def setup(self, size: Count) -> None:
        bands, bins = sorted((size, self.dim_in[0]))
        if bands < 4:
            raise NervpyError(f"needs four or more columns, not {bands}")
        self.single, shares = _shares(bands, bins)
        self.matrix = shares / shares.sum(0) if size < bins else shares.T.copy()

    def describe(self, d: Description, x: Value) -> Value:
        return concat(x[: self.single], d.product(x[self.single :], self.matrix))


def _shares(bands: int, bins: int) -> tuple[int, Matrix]:
    """The number of single bins, and each further bin's share in each further band."""
    for single in range(2, bands - 1):
        centres = np.geomspace(single, bins - 1, bands - single)
        if centres[1] - centres[0] >= 1:  # no band is narrower than a bin
            break
    places = np.interp(np.arange(single, bins), centres, np.arange(len(centres)))
    return single, np.maximum(1 - np.abs(places[:, None] - np.arange(len(centres))), 0).astype(np.float32)
