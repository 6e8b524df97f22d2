"""Word and character errors."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.utterance import Utterance
from nervpy.parallel import ranks
from nervpy.tasks.reading.metrics import error_rate
from nervpy.tasks.reading.mistakes import Mistake

KINDS = {"substitutions": "sub", "insertions": "ins", "deletions": "del"}
RESAMPLINGS = 1000
MANY_SPEAKERS = 8


class Attempt(NamedTuple):
    number: int  # of the utterance
    speaker: str | None
    reference: str
    result: str
    starts: tuple[float, ...] = ()  # of the result's words


def scores(own: Sequence[Attempt], in_detail: bool) -> dict[str, Any]:
    """Over all the ranks' attempts."""
    import kaldialign

    attempts = sorted(itertools.chain(*ranks.gathered(own)))
    edits = [kaldialign.edit_distance(each.reference.split(), each.result.split()) for each in attempts]
    counts = np.array([(k["total"], len(each.reference.split())) for k, each in zip(edits, attempts)]).reshape(-1, 2)
    characters = error_rate((each.reference, each.result) for each in attempts)
    found = {"wer": float(_rate(counts.sum(0))), "cer": characters, "errors": int(counts[:, 0].sum())}
    if not in_detail:
        return found
    speakers: dict[str, Matrix] = {}
    for attempt, row in zip(attempts, counts):
        if attempt.speaker:
            speakers[str(attempt.speaker)] = speakers.get(str(attempt.speaker), 0) + row
    # One speaker's errors go together, so speakers are drawn where all utterances have one and there are enough.
    draws_speakers = len(speakers) >= MANY_SPEAKERS and all(each.speaker for each in attempts)
    return found | {
        "wrong_utterances": int(np.count_nonzero(counts[:, 0])),
        "words": int(counts[:, 1].sum()),
        **{name: sum(k[key] for k in edits) for name, key in KINDS.items()},
        "wer_interval": _interval(np.array(list(speakers.values())) if draws_speakers else counts),
        "wer_by_speaker": {name: float(_rate(row)) for name, row in sorted(speakers.items())},
    }


def mistakes(attempts: Sequence[Attempt], utterances: Sequence[Utterance]) -> Iterator[Mistake]:
    """One for each wrong utterance. Its two texts are aligned, with brackets where they differ."""
    import kaldialign

    for attempt in attempts:
        said, heard = attempt.reference.split(), attempt.result.split()
        if said == heard:
            continue
        pairs = kaldialign.align(said, heard, "")
        wrong = [k for k, (reference, result) in enumerate(pairs) if reference != result]
        reference, result = (" ".join(k[side] if k[0] == k[1] else f"[{k[side]}]" for k in pairs) for side in (0, 1))
        time = attempt.starts[min(wrong[0], len(heard) - 1)] if 0 < len(heard) == len(attempt.starts) else None
        rank, utterance = (len(wrong), -len(said)), utterances[attempt.number]
        text = " ".join(str(utterance.fields.get("text", attempt.reference)).split())
        yield Mistake(utterance, reference, result, rank, time, len(wrong), text=text)


def _rate(counts: Matrix) -> Matrix:
    return counts[..., 0] / np.maximum(counts[..., 1], 1)


def _interval(counts: Matrix) -> list[float]:
    """The middle 95% of the rates of sets drawn with replacement."""
    rng = np.random.default_rng(0)
    totals = np.array([counts[rng.integers(len(counts), size=len(counts))].sum(0) for _ in range(RESAMPLINGS)])
    return np.percentile(_rate(totals), [2.5, 97.5]).tolist()  # type: ignore[no-any-return]
