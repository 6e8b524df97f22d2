"""Scores that are not a criterion's."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import resample

PESQ_RATE = 16_000


def error_rate(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> float:
    """Substitutions, insertions and deletions over all (reference, hypothesis) pairs, for each reference token."""
    import kaldialign

    errors = tokens = 0
    for reference, hypothesis in pairs:
        errors += kaldialign.edit_distance(list(reference), list(hypothesis))["total"]
        tokens += len(reference)
    return errors / max(tokens, 1)


def si_sdr(estimate: Matrix, reference: Matrix) -> float:
    """The scale-invariant signal-to-distortion ratio in dB, after removing each signal's mean."""
    estimate, reference = (signal - signal.mean(dtype=np.float64) for signal in (estimate, reference))
    tiny = np.finfo(np.float64).eps
    target = reference * (estimate @ reference) / (reference @ reference + tiny)
    distortion = estimate - target
    return float(10 * np.log10((target @ target + tiny) / (distortion @ distortion + tiny)))


def as_heard(found: Matrix, clean: Matrix, rate: int) -> dict[str, float]:
    """STOI and PESQ, where the extra `quality` is installed and the clip has enough speech for them."""
    if not (find_spec("pystoi") and find_spec("pesq")):
        return {}
    import pesq
    import pystoi

    scores, narrow = {}, rate < PESQ_RATE
    with warnings.catch_warnings(), suppress(RuntimeWarning):
        warnings.simplefilter("error", RuntimeWarning)  # that there is too little speech
        scores["stoi"] = float(pystoi.stoi(clean, found, rate))
    pair = (resample(each, rate, PESQ_RATE >> narrow) for each in (clean, found))
    with suppress(pesq.PesqError, ValueError):
        scores["pesq"] = float(pesq.pesq(PESQ_RATE >> narrow, *pair, "nb" if narrow else "wb"))
    return scores
