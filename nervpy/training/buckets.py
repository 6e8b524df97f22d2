"""Rounds the steps of batches up, so that few recordings serve them all."""

from collections.abc import Sequence

from nervpy.core import DAGLayer, Layout
from nervpy.errors import NervpyError

type Steps = tuple[int, ...]  # at each input


class Buckets:
    def __init__(self, dag: DAGLayer) -> None:
        self._dag = dag
        self._known: dict[tuple[Steps, int], Steps] = {}

    def steps(self, layouts: Sequence[Layout], per_octave: int) -> Steps:
        """Transcripts go to a power of two, as their rows cost little."""
        own = tuple(layout.steps for layout in layouts)
        if (own, per_octave) not in self._known:
            fine = tuple(_rounded(steps, per_octave) for steps in own)
            coarse = tuple(k if steps == max(own) else max(16, 1 << steps.bit_length()) for k, steps in zip(fine, own))
            self._known[own, per_octave] = next((k for k in (coarse, fine) if self._fits(k, layouts)), own)
        return self._known[own, per_octave]

    def _fits(self, steps: Steps, layouts: Sequence[Layout]) -> bool:
        try:
            self._dag.output_layouts([Layout.of([own.steps], padded) for own, padded in zip(layouts, steps)])
        except NervpyError:  # a label for each utterance, or inputs at different rates, must keep their ratio
            return False
        return True


def _rounded(steps: int, per_octave: int) -> int:
    unit = max(1, (1 << steps.bit_length()) // (2 * per_octave))
    return -(-steps // unit) * unit
