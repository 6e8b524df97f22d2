"""Streams any function whose output frames each depend on a bounded window of its input."""

from collections.abc import Callable, Sequence

import numpy as np

from nervpy.cumat import Matrix


class WindowStage:
    """`function` takes whole sequences. Its frame t may see inputs t * stride - back to t * stride + ahead.

    It is run on enough kept frames that its treatment of edges shows only at the true start and end.
    """

    def __init__(
        self,
        function: Callable[[Sequence[Matrix]], Sequence[Matrix]],
        widths: Sequence[int],
        back: int = 0,
        ahead: int = 0,
        stride: int = 1,
    ) -> None:
        self._function = function
        self._back = back
        self._ahead = ahead
        self._stride = stride
        self._nothing = [np.empty((0, width), np.float32) for width in widths]
        self._kept: Sequence[Matrix] = ()
        self._given = 0  # output frames of `_kept` that have gone out already

    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Sequence[Matrix]:
        self._kept = [np.concatenate(parts) for parts in zip(self._kept or [x[:0] for x in inputs], inputs)]
        frames = len(self._kept[0])
        stride = self._stride
        ready = -(-(frames - (0 if is_last else self._ahead)) // stride)
        if ready <= self._given:
            return self._nothing
        outputs = [y[self._given : ready] for y in self._function(self._kept)]
        dropped = max(0, min(ready * stride - self._back, frames) // stride)
        self._kept = [x[dropped * stride :] for x in self._kept]
        self._given = ready - dropped
        return outputs
