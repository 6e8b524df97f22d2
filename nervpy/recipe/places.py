"""Paths that a checkpoint can find again on the machine that made it, and that show no name anywhere else."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nervpy.core.randomness import digest

WILDCARD = re.compile(r"[*?[]")


def hide(path: Path, checkpoint: Path) -> dict[str, Any]:
    """A digest of each name on the way. From a glob's first wildcard on, names stay, as no folder lists them."""
    names = list(path.parts[1:])
    pattern = []
    if not os.path.lexists(path):
        first = next((k for k, name in enumerate(names) if WILDCARD.search(name)), len(names))
        names, pattern = names[:first], names[first:]
    folder = checkpoint.resolve().parent
    shared = next(
        (above for above in (folder, *folder.parents) if Path(path.anchor, *names).is_relative_to(above)), None
    )
    place: dict[str, Any] = {"drive": path.drive if len(path.drive) == 2 else "", "names": list(map(_digest, names))}
    if shared:
        place |= {"up": len(folder.parts) - len(shared.parts), "shared": len(shared.parts) - 1}
    return place | {"pattern": pattern}


def find(place: Mapping[str, Any], checkpoint: Path) -> Path | None:
    """Where it was or, failing that, where it is if it has moved along with the checkpoint."""
    folder = checkpoint.resolve().parent
    starts = [(Path(place["drive"] + os.sep), place["names"])]
    above = (folder, *folder.parents)
    if place.get("up", len(above)) < len(above):
        starts.append((above[place["up"]], place["names"][place["shared"] :]))
    known = list(folder.parts)
    with suppress(OSError, RuntimeError):  # there may be no home, and the working directory may be gone
        known += Path.home().parts
        known += Path.cwd().parts
    for start, digests in starts:
        if found := _follow(start, digests, known):
            return found.joinpath(*place["pattern"])
    return None


def _follow(path: Path, digests: Sequence[str], known: Iterable[str]) -> Path | None:
    for wanted in digests:
        name = next((name for name in _names_in(path, known) if _digest(name) == wanted), None)
        if name is None:
            return None
        path /= name
    return path


def _names_in(folder: Path, known: Iterable[str]) -> Iterator[str]:
    """Known ones first, since a folder such as /home may be entered but not listed."""
    yield from (name for name in known if os.path.lexists(folder / name))
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry.name for entry in entries)


def _digest(name: str) -> str:
    return f"{digest(name) % 2**32:08x}"
