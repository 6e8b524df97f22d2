"""What a corpus is like: its size, lengths, class balance, and what its splits have in common."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nervpy.data.dataset import Dataset
from nervpy.data.inputs.base import FrameInput
from nervpy.data.inputs.symbols import LabelInput
from nervpy.errors import abridge

SPREAD = {"shortest": 0, "median": 50, "95th": 95, "longest": 100}
CLASSES_LISTED = 20


def describe(datasets: Mapping[str, Dataset]) -> dict[str, Any]:
    train = datasets["train"]
    labels = next((each for each in train.inputs.values() if isinstance(each, LabelInput)), None)
    return {
        "splits": {name: _split(data) for name, data in datasets.items()},
        "class_counts": dict(zip(labels.classes, labels.counts)) if labels else {},
        "overlap": {name: _overlap(train, data) for name, data in datasets.items() if name != "train"},
    }


def as_lines(report: Mapping[str, Any]) -> list[str]:
    lines = []
    for name, split in report["splits"].items():
        size = f"{split['hours']:.3g} hours" if "hours" in split else f"{split['frames']:,} frames"
        spread = ", ".join(f"{word} {value:g}" for word, value in split["lengths"].items())
        notes = "".join(f"; {split[k]:,} {k}" for k in ("trimmed", "bad") if split[k])
        lines.append(
            f"{name:5}  {split['utterances']:,} utterances, {size}; in {split['unit']}: {spread or 'none'}{notes}"
        )
    if len(counts := report["class_counts"]) > CLASSES_LISTED:
        order = sorted(counts, key=counts.get)
        unseen = sum(not count for count in counts.values())
        ends = (
            f"{word} {order[k]} ({counts[order[k]]:,})"
            for word, k in (("rarest", unseen), ("commonest", -1))
            if k < len(order)
        )
        lines.append(
            f"{len(counts):,} classes: {', '.join(ends)}" + f"; training has none of {unseen:,}" * bool(unseen)
        )
    elif counts:
        lines.append(f"{len(counts)} classes: {', '.join(f'{name} ({count:,})' for name, count in counts.items())}")
    for name, shared in report["overlap"].items():
        parts = [f"{len(keys):,} {kind} ({abridge(keys, 3)})" for kind, keys in shared.items() if keys]
        lines.append(f"{name} shares {' and '.join(parts) or 'no utterance'} with train")
    return lines


def _split(data: Dataset) -> dict[str, Any]:
    timed = {name: ms for name, each in data.inputs.items() if (ms := getattr(each.settings, "shift_ms", None))}
    lengths = next((data.lengths[name] * ms / 1000 for name, ms in timed.items()), data.frames)
    spread = np.percentile(lengths, list(SPREAD.values()), method="nearest").round(2).tolist() if len(data) else []
    return {
        "utterances": len(data),
        "frames": int(data.frames.sum()),
        **({"hours": float(lengths.sum()) / 3600} if timed else {}),
        "unit": "seconds" if timed else "frames",
        "lengths": dict(zip(SPREAD, spread)),
        "trimmed": data.trimmed,
        "bad": len(data.problems),
    }


def _overlap(train: Dataset, other: Dataset) -> dict[str, list[str]]:
    """The other split's utterances that training has too, under any key, and its speakers that training has."""
    names = [name for name, each in train.inputs.items() if isinstance(each, FrameInput)] or list(train.inputs)

    def content(data: Dataset, index: int) -> tuple[int, ...]:
        return data.frames[index], *(data.digest(name, index) for name in names)

    seen = {content(train, k) for k in range(len(train))}
    voices = [{str(u.fields.get("speaker", "")) for u in data.utterances} - {""} for data in (train, other)]
    return {
        "utterances": [u.key for k, u in enumerate(other.utterances) if content(other, k) in seen],
        "speakers": sorted(voices[0] & voices[1]),
    }
