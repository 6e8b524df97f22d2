"""Scores that are not a criterion's."""

from collections.abc import Iterable, Sequence

import numpy as np

from nervpy.cumat import Matrix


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
