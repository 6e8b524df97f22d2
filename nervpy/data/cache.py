"""What is computed from each recording or utterance: in memory while there is room, and on disk from run to run."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from nervpy import terminal
from nervpy.cumat import Matrix
from nervpy.data.disk_cache import Computed, DiskCache
from nervpy.errors import NervpyError
from nervpy.parallel import ranks, threads

__all__ = ["Computed", "Store", "attempt"]

MEMORY_BYTES = 256 << 20
GROUP = 64  # recordings that a thread computes at once
BYTES_AT_ONCE = 32 << 20


def attempt(make: Callable[[], Computed]) -> Computed | str:
    try:
        return make()
    except NervpyError as error:
        return str(error)


class Store[Item]:
    """A matrix for each item, computed again when it is needed if there was no room to keep it."""

    def __init__(
        self,
        compute: Callable[[Sequence[Item]], Sequence[Computed | str]],
        disk: DiskCache | None = None,
        is_cheap: bool = False,
    ) -> None:
        """`compute` gives each item's result, or the reason why there is none. Only recordings go on a `disk`.

        What `is_cheap` is kept only if all of it fits: the system's own cache serves a part as well.
        """
        self._compute, self._disk, self._is_cheap = compute, disk, is_cheap
        self._memory: dict[Item, Matrix] = {}
        self._room = MEMORY_BYTES
        self.lengths: dict[Item, int] = {}
        self.digests: dict[Item, int] = {}
        self.own_rates: dict[Item, int] = {}

    @property
    def is_in_memory(self) -> bool:
        return self._room >= 0

    def prepare(self, items: Sequence[Item]) -> dict[Item, str]:
        """Compute whatever is not cached, shared among ranks and threads. Returns what went wrong."""
        pending = [item for item in dict.fromkeys(items) if item not in self.lengths]
        if self._disk:
            pending.sort(key=_name)  # a file's segments are then read together
        failures = {}
        for item, found in zip(pending, ranks.shared_map(self._prepare, pending)):
            if isinstance(found, str):
                failures[item] = found
            else:
                self.lengths[item], self.digests[item], self.own_rates[item] = found
        return {item: failures[item] for item in items if item in failures}

    def __getitem__(self, item: Item) -> Matrix:
        if (held := self._memory.get(item)) is not None:
            return held
        found = self._cached(item)[1] or self._compute([item])[0]
        if isinstance(found, str):
            raise NervpyError(f"{_name(item)}: {found}")
        if found.digest != self.digests.get(item, found.digest):
            raise NervpyError(f"{_name(item)}: has changed since the run began")
        return self._hold(item, found.values)

    def _prepare(self, items: Sequence[Item]) -> list[tuple[int, int, int] | str]:
        results: list[tuple[int, int, int] | str] = []
        size = 1
        with terminal.progress_bar("reading the data") as advance:
            while part := items[len(results) : len(results) + size]:
                fetched = self._fetch(part)
                for item, found in zip(part, fetched):
                    if isinstance(found, str):
                        results.append(found)
                    else:
                        results.append((len(self._hold(item, found.values)), found.digest, found.own_rate))
                largest = max((found.values.nbytes for found in fetched if not isinstance(found, str)), default=0)
                size = max(1, min(8 * size, 8 * GROUP * threads.available(), BYTES_AT_ONCE // (1 + largest)))
                advance(len(results) / len(items))
        return results

    def _fetch(self, items: Sequence[Item]) -> list[Computed | str]:
        stamps, found = zip(*map(self._cached, items))
        missing = [item for item, each in zip(items, found) if each is None]
        count = max(threads.available(), len(missing) // GROUP)
        groups = [missing[part] for part in threads.cut(len(missing), count)] if missing else []
        made = dict(zip(missing, itertools.chain(*threads.parallel_map(self._compute, groups))))
        if self._disk and (
            new := [
                (_name(k), stamp, each) for k, stamp in zip(items, stamps) if isinstance(each := made.get(k), Computed)
            ]
        ):
            self._disk.put(new)
        return [made[item] if each is None else each for item, each in zip(items, found)]

    def _cached(self, item: Any) -> tuple[str, Computed | str | None]:
        """The item's stamp, and what the disk has for it or why it cannot be had."""
        if not self._disk:
            return "", None
        try:
            stamp = item.stamp()
        except NervpyError as error:
            return "", str(error)
        return stamp, self._disk.get(item.name, stamp)

    def _hold(self, item: Item, values: Matrix) -> Matrix:
        self._room -= values.nbytes * (self._room >= 0)
        if self._room >= 0:
            self._memory[item] = values
        elif self._is_cheap:
            self._memory.clear()
        return values


def _name(item: Any) -> str:
    return str(getattr(item, "name", None) or item.key)
