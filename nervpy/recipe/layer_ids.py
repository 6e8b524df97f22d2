"""Gives the layers of a recipe their ids, counting up as in Nerv: affine0, affine1..."""

import itertools
from collections.abc import Container, Hashable

from nervpy.errors import NervpyError


class LayerIds:
    """A `place` stands for one call in the recipe's text. Reaching it again gives the same id, hence parameters."""

    def __init__(self) -> None:
        self._by_place: dict[Hashable, str] = {}
        self._taken: set[str] = set()
        self._in_graph: dict[str, Hashable] = {}

    def start_graph(self) -> None:
        self._in_graph.clear()

    def of(self, place: Hashable, kind: str, chosen: str | None, prefix: str) -> str:
        if place not in self._by_place:
            # Chosen ids and prefixes mean the same parameters in every graph, so under a prefix the count restarts.
            taken = self._in_graph if prefix else self._taken
            self._by_place[place] = prefix + chosen if chosen else first_free(prefix + kind, 0, taken)
        id = self._by_place[place]
        self._taken.add(id)
        if self._in_graph.setdefault(id, place) != place:
            raise NervpyError(f"two layers have the id {id!r}; to tie them, give one a name and use the name twice")
        return id


def first_free(stem: str, start: int, taken: Container[str]) -> str:
    return next(id for number in itertools.count(start) if (id := f"{stem}{number}") not in taken)
