"""The layout of a shard on a tape. What it needs from the host is made once for the whole batch, for all the shards."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from nervpy.core.layout import Layout
from nervpy.cumat import Device, Matrix, Workspace
from nervpy.devices import context


class Place(NamedTuple):
    """Where a shard's streams are in the batch."""

    whole: Callable[[], Layout]  # of the batch that is replayed
    name: tuple[Hashable, ...]  # of that layout
    streams: Matrix
    work: Workspace

    def taken(self, name: Hashable, feed: Callable[[], Matrix], rows: int, columns: int) -> Matrix:
        """The shard's rows of what `feed` gives for the batch."""
        own = self.work.matrix(("fed", self.name, name), rows, columns)
        context.current().tape.take_streams(own, feed, (self.name, name), self.streams, self.whole().streams)
        return own


class PartLayout(Layout):
    def __init__(self, own: Layout, steps: int, place: Place, may_be_padded: bool) -> None:
        super().__init__(steps, own.lengths, own.resets, own.ids, own.scored)
        self._place, self._may_be_padded = place, may_be_padded

    def on_device(
        self, device: Device, function: Callable[..., Any], *args: Hashable, as_indices: bool = False
    ) -> Matrix:
        """`function` must give a row for each frame or for each stream, which the other streams do not affect."""
        if (key := (function, device, *args)) not in self._memo:
            whole, like = self._place.whole, np.asarray(function(self, *args), np.intp if as_indices else np.float32)
            shape = like.reshape(len(like), -1).view(np.float32).shape
            own = self._place.taken(key, lambda: np.asarray(function(whole(), *args), like.dtype), *shape)
            self._memo[key] = own.view(like.dtype).reshape(like.shape)
        found: Matrix = self._memo[key]
        return found

    def _derived(self, made: Layout, derive: Callable[..., Layout], *args: int) -> Layout:
        whole, name, *_ = self._place
        place = self._place._replace(whole=lambda: derive(whole(), *args), name=(*name, derive, *args))
        return PartLayout(made, made.steps, place, self._may_be_padded)
