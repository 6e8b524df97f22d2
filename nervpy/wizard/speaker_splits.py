"""Chooses speakers to hold out, so that a score says how new voices will fare."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from nervpy.core.randomness import digest
from nervpy.data.splits import SplitTable, divide
from nervpy.data.utterance import Utterance

SHARE = 0.1  # of the utterances, for each set
LEAST_SHARE = 0.04
MOST_SHARE = 0.2  # unless even one speaker has more
MANY_SPEAKERS = 50  # from here on a share of them is about as large as it should be, and a list would be long


def speaker_splits(utterances: Sequence[Utterance], splits: Sequence[str], has_classes: bool) -> dict[str, Any]:
    """The rules of [data] for those of the `splits` that speakers can be spared for, in order.

    Training keeps at least half of the utterances, and a third of each class if they `has_classes`.
    """
    speakers = _Speakers(utterances, has_classes)
    if len(speakers.counts) >= MANY_SPEAKERS and _shares_serve(speakers, utterances, splits):
        return {split: {"fraction": SHARE, "by": "speaker"} for split in splits}
    rules = {}
    for k, split in enumerate(splits):
        if chosen := speakers.take(len(splits) - k):
            rules[split] = {"speakers": sorted(chosen)}
    return rules


class _Speakers:
    def __init__(self, utterances: Sequence[Utterance], has_classes: bool) -> None:
        self.counts: dict[str, Counter[str]] = {}  # of each speaker's utterances, by class
        self.totals = Counter[str]()
        for utterance in utterances:
            label = str(utterance.fields.get("label")) if has_classes else ""
            self.counts.setdefault(_speaker(utterance), Counter())[label] += 1
            self.totals[label] += 1
        self.counts.pop("", None)  # whoever they are, they stay in training
        self._taken = Counter[str]()

    def can_spare(self, counts: Counter[str]) -> bool:
        gone = self._taken + counts
        return 2 * gone.total() <= self.totals.total() and all(3 * gone[k] <= 2 * self.totals[k] for k in counts)

    def take(self, sets_left: int) -> list[str]:
        """One set's speakers, or none if it would be tiny. Each pass adds whoever helps, while the set has room."""
        size = self.totals.total()
        spare = sum(counts.total() for counts in self.counts.values() if self.can_spare(counts))
        least = LEAST_SHARE * size
        wanted = min(SHARE * size, max(least, spare / sets_left))
        shuffled = sorted(self.counts, key=digest)
        smallest_first = sorted(shuffled, key=lambda name: self.counts[name].total())
        chosen: list[str] = []
        held = Counter[str]()

        def add_if_possible(speaker: str, most_share: float) -> None:
            more = held + self.counts[speaker]
            if speaker not in chosen and more.total() <= most_share * size and self.can_spare(more):
                chosen.append(speaker)
                held.update(self.counts[speaker])

        def brings_a_class(speaker: str) -> bool:
            return not self.counts[speaker].keys() <= held.keys()

        for speaker in filter(brings_a_class, shuffled):
            add_if_possible(speaker, MOST_SHARE)
        for speaker in shuffled:
            if held.total() < wanted:
                add_if_possible(speaker, MOST_SHARE)
        for speaker in smallest_first:  # where speakers are few, the set has to be larger
            if held.total() < least:
                add_if_possible(speaker, 1 / 2)
            elif 2 * len(held) <= len(self.totals) and brings_a_class(speaker):
                add_if_possible(speaker, 1 / 3)
        if held.total() < least:
            return []
        self._taken += held
        for speaker in chosen:
            del self.counts[speaker]
        return chosen


def _shares_serve(speakers: _Speakers, utterances: Sequence[Utterance], splits: Sequence[str]) -> bool:
    if not all(map(_speaker, utterances)):
        return False
    share = SplitTable(fraction=SHARE, by="speaker")
    sets = divide(utterances, None, share if "valid" in splits else False, share if "test" in splits else False)
    held = Counter[str]()
    for name in {_speaker(utterance) for split in splits for utterance in sets[split]}:
        held.update(speakers.counts[name])
    sizes = [len(sets[split]) / len(utterances) for split in splits]
    return speakers.can_spare(held) and all(LEAST_SHARE <= size <= MOST_SHARE for size in sizes)


def _speaker(utterance: Utterance) -> str:
    return str(utterance.fields.get("speaker", ""))
