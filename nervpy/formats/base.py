"""What an export format gives, and the registry of formats."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.errors import NervpyError
from nervpy.formats.handover import random_frames
from nervpy.runtime.model import Model


class Exported(NamedTuple):
    content: bytes
    largest_error: float | None = None  # if it has been run in its runtime and compared with nervpy
    interface: Mapping[str, Any] = {}  # its inputs, outputs and state, for the notes
    report: Mapping[str, Any] = {}  # for the result of `export`
    companion: bytes = b""  # the content of the format's second file


class Format(NamedTuple):
    write: Callable[..., Exported]  # takes the model, and `audio=True` or `measure=True` if that is asked for
    has_notes: bool = True
    takes_audio: bool = False
    can_measure: bool = False
    companion: str = ""  # the suffix of a second file. The two name each other, so `write` also gets `path`
    is_own: Callable[[Path], bool] | None = None  # without notes: whether a file is an earlier export, unchanged


FORMATS: dict[str, Format] = {}


def register_format[Writer: Callable[..., Exported]](suffix: str, **traits: Any) -> Callable[[Writer], Writer]:
    """Decorates a function from a Model to an Exported, which `export` then uses for files with that suffix.

    The keywords are the fields of `Format`.
    """

    def register(write: Writer) -> Writer:
        FORMATS["." + suffix.lower().removeprefix(".")] = Format(write, **traits)
        return write

    return register


def largest_difference(model: Model, reimported: Model) -> float:
    frames = random_frames(model, 50, np.random.default_rng(0))
    wanted, found = model.run(*frames), reimported.run(*frames)
    if found.shape != wanted.shape or not (error := float(np.abs(found - wanted).max())) <= 1e-4:
        raise NervpyError("read back, it gives other outputs than the model does")
    return error
