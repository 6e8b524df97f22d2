"""Rounds the steps of batches up, so that few recordings serve them all."""

from collections.abc import Sequence

from nervpy.core import DAGLayer, Layout
from nervpy.errors import NervpyError

Steps = tuple[int, ...]  # at each input


class Buckets:
    def __init__(self, dag: DAGLayer, per_octave: int) -> None:
        self._dag, self._per_octave = dag, per_octave
        self._known: dict[Steps, Steps] = {}

    def steps(self, layouts: Sequence[Layout]) -> Steps:
        """Transcripts go to a power of two, as their rows cost little."""
        if (own := tuple(layout.steps for layout in layouts)) not in self._known:
            fine = tuple(map(self._rounded, own))
            coarse = tuple(k if steps == max(own) else max(16, 1 << steps.bit_length()) for k, steps in zip(fine, own))
            self._known[own] = next((steps for steps in (coarse, fine) if self._fits(steps, layouts)), own)
        return self._known[own]

    def _rounded(self, steps: int) -> int:
        unit: int = max(1, 2 ** steps.bit_length() // (2 * self._per_octave))
        return -(-steps // unit) * unit

    def _fits(self, steps: Steps, layouts: Sequence[Layout]) -> bool:
        try:
            self._dag.output_layouts([Layout.of([own.steps], padded) for own, padded in zip(layouts, steps)])
        except NervpyError:  # a label for each utterance, or inputs at different rates, must keep their ratio
            return False
        return True
