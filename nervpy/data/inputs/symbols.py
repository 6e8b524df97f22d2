"""Inputs that are class numbers: labels and text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Gt, Le, Len

from nervpy.cumat import Matrix
from nervpy.data.augment import FeatureAugmenter
from nervpy.data.inputs.base import Input
from nervpy.data.scenes.labels import Timing, follow_takes
from nervpy.data.sequences import Sequences
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError

MAX_CLASSES = 1_000_000
Classes = Annotated[int, Gt(1), Le(MAX_CLASSES)] | list[str | int] | None  # by default, those seen in training
UNKNOWN = "\ufffd"


class SymbolInput(Input):
    """`classes` lists the symbols by number, and `counts` how often the training set has each: the priors."""

    classes: Sequence[str] = ()
    counts: Sequence[int] = ()

    def __init__(self, name: str, settings: Any) -> None:
        super().__init__(name, settings)
        self.carried: dict[str, Any] = {}  # what a decoder of these classes keeps in the checkpoint

    def symbols(self, utterance: Utterance) -> Sequence[str]:
        raise NotImplementedError

    def choose_classes(self, seen: Iterable[str]) -> list[str]:
        return sorted(seen, key=lambda text: [(len(p), p) if p.isdigit() else (0, p) for p in re.split(r"(\d+)", text)])

    def attributes(self) -> dict[str, int]:
        return super().attributes() | {"classes": len(self.classes)}

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        seen: Counter[str] = Counter()
        for utterance in splits["train"]:
            seen.update(self.symbols(utterance))
        classes = self.choose_classes(seen)
        self.restore({"classes": classes, "counts": [seen[name] for name in classes]})

    def declare(self) -> None:
        if not self.settings.classes:
            raise NervpyError("its classes must be stated")
        classes = self.choose_classes(())
        self.restore({"classes": classes, "counts": [0] * len(classes)})

    def encode(self, utterance: Utterance) -> Matrix:
        return self.numbers(self.symbols(utterance))

    def numbers(self, symbols: Sequence[str]) -> Matrix:
        """A column of class numbers."""
        other = self._numbers.get(UNKNOWN, -1)
        numbers = np.array([self._numbers.get(symbol, other) for symbol in symbols], np.float32)
        if (numbers < 0).any():
            raise NervpyError(
                f"its {self.source}, {symbols[int(numbers.argmin())]!r}, is not among the training set's classes"
            )
        return numbers[:, None]

    def as_frames(self, numbers: Matrix) -> Matrix:
        """A column of class numbers, as the graph takes it."""
        return numbers

    def state(self) -> dict[str, Any]:
        return {"classes": self.classes, "counts": self.counts} | ({"decoder": self.carried} if self.carried else {})

    def restore(self, state: Mapping[str, Any]) -> None:
        self.classes, self.counts = state["classes"], state["counts"]
        self.carried = state.get("decoder", self.carried)
        self._numbers = {name: number for number, name in enumerate(self.classes)}


@dataclass(frozen=True, kw_only=True)
class LabelSettings:
    source: str
    field: str = "label"
    classes: Classes = None
    pause: str | None = None  # a further class, for the frames in a scene's pauses


class LabelInput(SymbolInput):
    """One class for an utterance or, from an array, one for each frame."""

    Settings: ClassVar[Any] = LabelSettings
    per_frame = False

    def __init__(self, name: str, settings: Any) -> None:
        super().__init__(name, settings)
        self.pause: str | None = getattr(settings, "pause", None)
        if self.pause:
            self.follows_frames = True

    def frames_covered(self, rows: int, frames: int) -> int:
        return frames if self.pause and rows == 1 else rows

    def fitted(self, item: Matrix, frames: int) -> Matrix:
        return item.repeat(frames, 0) if self.pause and len(item) == 1 else item[:frames]

    def in_scene(self, items: Sequence[Matrix], timing: Timing) -> Matrix:
        return follow_takes(items, timing, self.numbers([self.pause])[0] if self.pause else None)

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        super().survey(splits)
        self.per_frame = sum(self.counts) > len(splits["train"])
        if self.pause and not self.per_frame and self.counts[self.classes.index(self.pause)]:
            cause = (
                f"inputs.{self.name}.pause is {self.pause!r}, which is also a label and could then never be the answer"
            )
            raise NervpyError(f"{cause}; give the pauses another name")

    def state(self) -> dict[str, Any]:
        return super().state() | {"per_frame": self.per_frame}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.per_frame = state.get("per_frame", False)

    def symbols(self, utterance: Utterance) -> Sequence[str]:
        if self.name in utterance.arrays:
            return symbols_in_array(utterance, self.name)
        if (field := self.settings.field) not in utterance.fields:
            advice = f"put each class in a folder, give data.name a pattern with {{{field}}}, or set data.columns"
            raise NervpyError(f"{utterance.key} has no {field}; {advice}")
        return [str(utterance.fields[field])]

    def choose_classes(self, seen: Iterable[str]) -> list[str]:
        stated = self.settings.classes or ()
        classes = [str(each) for each in (range(stated) if isinstance(stated, int) else stated)]
        classes = classes or super().choose_classes(seen)
        if len(set(classes)) < max(2, len(classes)):
            raise NervpyError(f"inputs.{self.name} needs two or more different classes, but has {classes}")
        return [*classes, self.pause] if self.pause and self.pause not in classes else classes


@dataclass(frozen=True, kw_only=True)
class TextSettings:
    source: str
    classes: list[Annotated[str, Len(1, 1)]] | None = None  # by default, the characters seen in training
    one_hot: bool = False


class TextInput(SymbolInput):
    """Characters: all but the last for the source `text`, and all but the first for `next_text`."""

    Settings = TextSettings

    def symbols(self, utterance: Utterance) -> Sequence[str]:
        return str(utterance.fields["text"])

    def choose_classes(self, seen: Iterable[str]) -> list[str]:
        return self.settings.classes or sorted({*seen, UNKNOWN})

    def encode(self, utterance: Utterance) -> Matrix:
        numbers = super().encode(utterance)
        return numbers[:-1] if self.source == "text" else numbers[1:]

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.width = len(self.classes) if self.settings.one_hot else 1

    def finish(self, batch: Sequences, augmenter: FeatureAugmenter | None = None) -> Sequences:
        return batch._replace(values=self.as_frames(batch.values))

    def as_frames(self, numbers: Matrix) -> Matrix:
        return (numbers == np.arange(self.width)).astype(np.float32) if self.settings.one_hot else numbers


def symbols_in_array(utterance: Utterance, name: str) -> list[str]:
    values = utterance.arrays[name]
    is_whole = values.dtype.kind in "biu" or (
        values.dtype.kind == "f" and bool((np.abs(values) < 2**53).all()) and not (values % 1).any()
    )
    if values.size != max(values.shape, default=1) * bool(values.size) or not (is_whole or values.dtype.kind in "US"):
        raise NervpyError(
            f"{utterance.key}: {name} must hold whole numbers or names, not {values.dtype} {values.shape}"
        )
    if is_whole and values.min(initial=0) < -1:  # -1 is a common class, and -100 a common filler
        raise NervpyError(f"{utterance.key}: {name} holds {values.min()}; trim padding with `lengths`")
    return list((values.astype(np.int64) if is_whole else values).astype(str).reshape(-1).tolist())
