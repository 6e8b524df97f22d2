"""What must not change when a run is resumed, and wording what has."""

import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.dataset import Dataset
from nervpy.errors import abridge
from nervpy.runtime.model import Model
from nervpy.validation import to_table

# These may change. The data's place and splits are not compared either, but its content is.
FREE_KEYS = ("epochs", "threads", "checkpoint_minutes", "tensorboard", "precision", "start_from")
DATA_KEYS = ("length_tolerance", "mix", "scenes", "long_scenes")
LOSSY = re.compile(r"\.(mp3|og[ag]|opus)\b", re.IGNORECASE)


def settings_of(model: Model) -> dict[str, Any]:
    """By dotted key."""
    recipe = model.recipe
    graph = model.graphs["train"]
    tables = {
        "gconf": {key: value for key, value in to_table(recipe.run).items() if key not in FREE_KEYS},
        "data": {key: value for key, value in to_table(recipe.data).items() if key in DATA_KEYS},
        "augment": to_table(recipe.augment),
        "inputs": {name: each.table() | {"width": each.width} for name, each in model.inputs.items()},
        "layer": graph.layers,
        "connection": graph.connections,
    }
    # A folder of noise may move.
    return {key: Path(value).name if key.endswith(".path") else value for key, value in flattened(tables)}


def content_of(data: Dataset) -> Matrix:
    """A digest of each utterance's key, and one of its inputs."""
    rows = [
        (
            zlib.crc32(ascii(utterance.stable_key).encode()),
            zlib.crc32(str([data.digest(name, k) for name in data.inputs]).encode()),
        )
        for k, utterance in enumerate(data.utterances)
    ]
    return np.array(rows, np.uint32)


def changed_settings(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    keys = [key for key in {**before, **now} if before.get(key) != now.get(key)]
    return [f"{key} was {before.get(key, 'not set')} and is {now.get(key, 'not set')}" for key in keys]


def changed_content(before: Matrix, now: Matrix, data: Dataset) -> list[str]:
    if data.settings.version == 1 and len(before) == len(now):
        # Such a run may have begun with another decoder, and no two agree on the samples of a lossy file.
        is_lossy = [bool(u.audio and LOSSY.search(u.audio.name)) for u in data.utterances]
        before = before.copy()
        before[is_lossy, 1] = now[is_lossy, 1]
    if np.array_equal(before, now):
        return []
    old = dict(before.tolist())
    rows = list(zip(data.utterances, now.tolist()))
    new = [utterance.key for utterance, (key, _) in rows if key not in old]
    changed = [utterance.key for utterance, (key, digest) in rows if old.get(key, digest) != digest]
    parts = [f"{len(keys)} {word} ({abridge(keys, 3)})" for word, keys in (("new", new), ("changed", changed)) if keys]
    if gone := len(before) - len(now) + len(new):
        parts.append(f"{gone} gone")
    return [f"the {data.split} set's utterances differ: {', '.join(parts) or 'they are in another order'}"]


def flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
