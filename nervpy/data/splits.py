"""Divides a corpus into training, validation and test sets."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from nervpy import expressions
from nervpy.core.randomness import digest
from nervpy.data.audio import SUFFIXES
from nervpy.data.utterance import SPLITS, Utterance
from nervpy.errors import NervpyError, located, unknown
from nervpy.files import read_text
from nervpy.validation import Fraction

Names = list[str | int]


@dataclass(frozen=True, kw_only=True)
class SplitTable:
    speakers: Names | None = None
    list: Path | None = None
    fraction: Fraction | None = None
    by: str = "key"  # with `fraction`: the field whose values are drawn
    path: Path | None = None  # a corpus of its own, with these in place of the keys of [data]
    alignments: Path | None = None
    ivectors: Path | None = None
    mlf: Path | None = None

    def __post_init__(self) -> None:
        if [self.list, self.speakers, self.fraction, self.path].count(None) != 3:
            raise NervpyError("needs exactly one of list, speakers, fraction and path")
        if not self.path and (self.alignments or self.ivectors or self.mlf):
            raise NervpyError("alignments, ivectors and mlf go with a path here; without one, set them under [data]")


# A rule such as "take < 5", a share of the corpus, a table, or false for none.
Split = str | Fraction | SplitTable | Literal[False]


def divide(
    utterances: Sequence[Utterance], train: Split | None, valid: Split, test: Split
) -> dict[str, list[Utterance]]:
    """Test comes before validation, and rules before shares. Without a rule of its own, training takes the rest."""
    rules = {"test": test, "valid": valid} | ({} if train is None else {"train": train})
    tables = {k: SplitTable(fraction=rule) if isinstance(rule, float) else rule for k, rule in rules.items() if rule}
    owners: dict[Utterance, str] = {}
    for name, rule in sorted(tables.items(), key=lambda item: (item[0] == "train", _is_share(item[1]))):
        with located(f"data.{name}"):
            free = [utterance for utterance in utterances if utterance not in owners]
            for utterance in _select(free if _is_share(rule) else utterances, rule, name):
                owners.setdefault(utterance, name)
    rest = "train" if train is None else None
    return {
        name: [u for u in utterances if owners.get(u, rest) == name] for name in SPLITS if name in ("train", *tables)
    }


def with_short_keys(utterances: Sequence[Utterance]) -> list[Utterance]:
    """For keys that are paths. The shortest end that no other key has stays the same when the corpus moves."""
    short_keys: dict[str, str] = {}
    pending = [utterance.key for utterance in utterances]
    depth = 0
    while pending:
        depth += 1
        ends = {key: "/".join(key.split("/")[-depth:]) for key in pending}
        uses = Counter(ends.values())
        short_keys |= ends
        pending = [key for key, end in ends.items() if uses[end] > 1]
    return [replace(utterance, short_key=short_keys[utterance.key]) for utterance in utterances]


def _is_share(rule: str | SplitTable) -> bool:
    return isinstance(rule, SplitTable) and rule.fraction is not None


def _select(utterances: Sequence[Utterance], rule: str | SplitTable, name: str) -> list[Utterance]:
    if isinstance(rule, str):
        return [u for u in utterances if _holds(rule, u)]
    if rule.list is not None:
        return _listed(utterances, rule.list)
    if rule.speakers is not None:
        wanted = set(map(str, rule.speakers))
        present = {field_of(u, "speaker") for u in utterances}
        if missing := sorted(wanted - present):
            raise unknown("speaker", missing[0], present)
        return [u for u in utterances if field_of(u, "speaker") in wanted]
    return _share(utterances, rule.fraction or 0, rule.by, name)


def field_of(utterance: Utterance, name: str) -> str:
    """The empty name stands for no field, in which all utterances agree."""
    if not name:
        return ""
    if name == "key":
        return stem(utterance.stable_key)
    if name not in utterance.fields:
        raise NervpyError(
            f"{utterance.key} has no {name}; add {{{name}}} to the pattern data.name, or a table or column for it"
        )
    return str(utterance.fields[name])


def _holds(rule: str, utterance: Utterance) -> bool:
    result = expressions.evaluate(rule, {"key": utterance.key, **utterance.fields})
    if not isinstance(result, bool):
        raise NervpyError(f"a rule is a comparison, such as 'take < 5', but {rule!r} gives {result!r}")
    return result


def _share(utterances: Sequence[Utterance], fraction: float, by: str, name: str) -> list[Utterance]:
    """Chosen by a hash, so adding files never moves an old training file into the share.

    So that a small corpus fills every set, each class's lowest hash is always taken and its highest never is. Only in a
    class of a few files can that move one.
    """
    draws = {u: digest(name, field_of(u, by)) / 2**128 for u in utterances}
    classes: dict[object, set[float]] = {}
    for utterance, draw in draws.items():
        classes.setdefault(utterance.fields.get("label") if by == "key" else None, set()).add(draw)
    if 2 * len(classes) > len(draws):  # these are transcripts rather than classes
        classes = {None: set(draws.values())} if draws else {}
    lowest, highest = {min(each) for each in classes.values()}, {max(each) for each in classes.values()}
    return [u for u, draw in draws.items() if (draw < fraction or draw in lowest) and draw not in highest]


def _listed(utterances: Sequence[Utterance], path: Path) -> list[Utterance]:
    """A line is a key, with or without its suffix, or a base name that only one file has."""
    by_stem: dict[str, list[Utterance]] = {}
    by_base: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        by_stem.setdefault(stem(utterance.key), []).append(utterance)
        by_base.setdefault(stem(utterance.key).rpartition("/")[2], []).append(utterance)
    chosen = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (entry := stem(line.strip().strip('"').replace("\\", "/").removeprefix("./"))) or entry[0] == "#":
            continue
        with located(f"{path}, line {number}"):
            if entry not in by_stem and entry not in by_base:
                raise unknown("utterance", entry, by_stem)
            if entry not in by_stem and len(by_base[entry]) > 1:
                raise NervpyError(f"{entry} could be {by_base[entry][0].key} or {by_base[entry][1].key}")
        chosen += by_stem.get(entry) or by_base[entry]
    return chosen


def stem(key: str) -> str:
    return unicodedata.normalize("NFC", key.rpartition(".")[0] if key.lower().endswith(SUFFIXES) else key)
