"""Utterances with a row of every input for each frame, so that they can be cut anywhere."""

from collections.abc import Iterator

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.batching.whole import SCORING_ROWS, grouped, load
from nervpy.data.dataset import Dataset, Keys
from nervpy.errors import NervpyError


def aligned(data: Dataset, indices: Matrix, keys: Keys | None) -> Iterator[dict[str, Matrix]]:
    """In order. An utterance's augmentation does not depend on which others are loaded with it."""
    is_random = keys and (data.augment or data.sounds.has_effects)
    groups = grouped(indices, data.frames, 1 if is_random else 32, SCORING_ROWS)
    group_keys = [(*keys, group[0]) for group in groups] if keys and is_random else None
    for group, batch in zip(groups, load(data, groups, group_keys)):
        for index, *items in zip(group, *(each.unpad() for each in batch.inputs.values())):
            frames = max(map(len, items))
            if any(len(item) not in (1, frames) for item in items):
                cause = f"its inputs differ in length: {dict(zip(batch.inputs, map(len, items)))}"
                raise NervpyError(f"{data.utterances[index].key}: cannot be cut into frames or chunks, as {cause}")
            yield {
                name: item if len(item) == frames else np.broadcast_to(item, (frames, item.shape[1]))
                for name, item in zip(batch.inputs, items)
            }
