import math
from collections.abc import Sequence
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le

from nervpy import cumat
from nervpy.core import Criterion, Layout, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Value, row_sum, split
from nervpy.errors import NervpyError

SILENCE = 1e-9  # added to a bin's power: about that of 16-bit rounding
DECIBELS = 10 / math.log(10)


@register_layer("sdr")
class SDRLayer(Criterion):
    """y = 10 * log10(sum(|x - target|**2) / sum(|target|**2) + 10**(-enough_db / 10)), one row for each utterance.

    Both are complex spectra, with the real parts first. A spectrum has its waveform's energy, so y is the waveform's
    error in decibels, and phase counts. With `power`, each bin's magnitude is first raised to it, which gives quiet
    bins more weight. With `phase` under 1, the rest of the error is that of the magnitudes alone, so that speech whose
    phase is lost in the noise is still kept. `enough_db` keeps utterances that are all but clean from ruling the
    gradient. One with a silent target scores 0, since no output could be near enough to it.
    """

    has_memory = replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([6, 6], {}), ([38, 38], {"power": 0.4, "phase": 0.3, "enough_db": 10}))

    def setup(
        self,
        *,
        power: Annotated[float, Gt(0), Le(1)] = 1.0,
        phase: Annotated[float, Ge(0), Le(1)] = 1.0,
        enough_db: Annotated[float, Gt(0), Le(60)] = 20.0,
        **options: Any,
    ) -> None:
        super().setup(**options)
        self.require_equal_widths()
        if self.dim_in[0] % 2 or self.dim_in[0] < 4:
            raise NervpyError(f'needs spectra as features = "complex" gives them, not a width of {self.dim_in[0]}')
        self.power, self.phase, self._least = power, phase, 10 ** (-enough_db / 10)

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [self.scored_layout(super().output_layouts(layouts)[0])]

    def scored_layout(self, prediction: Layout) -> Layout:
        return prediction.pooled()

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout, live = self.layout_of(input), self.layout_of(input).live(self.device)
        errors, energies = (self.work.matrix(name, layout.rows, 1) for name in ("errors", "energies"))
        _error(input[0], input[1], live, out=errors, power=self.power, phase=self.phase)
        _energy(input[1], live, out=energies, power=self.power)
        self._sums = [self.work.matrix(("sum", k), layout.streams, 1) for k in range(2)]
        for total, column in zip(self._sums, (errors, energies)):
            cumat.sum_steps(total, column)
        scores = output[0] if output else self.work.matrix("scores", layout.streams, 1)
        _decibels(*self._sums, out=scores, least=self._least)
        self.count(layout.pooled(), scores)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        slopes, weights = self.work.matrix("slopes", layout.streams, 1), self.work.matrix("weights", layout.rows, 1)
        _slope(bp_err[0] if bp_err else layout.pooled().live(self.device), *self._sums, out=slopes, least=self._least)
        cumat.assign(layout.by_step(weights), slopes)
        live = layout.live(self.device)
        _gradient(weights, input[0], input[1], live, out=next_bp_err[0], power=self.power, phase=self.phase)


def _compressed(spectrum: Value, power: float) -> tuple[Value, Value, Value]:
    """The real parts, the imaginary ones and the magnitudes."""
    real, imaginary = split(spectrum, 2)
    squares = real * real + imaginary * imaginary + SILENCE
    if power == 1:
        return real, imaginary, cumat.sqrt(squares)
    factor = cumat.exp((power - 1) / 2 * cumat.log(squares))
    return factor * real, factor * imaginary, factor * cumat.sqrt(squares)


@cumat.rowwise
def _error(x: Value, target: Value, live: Value, *, power: float, phase: float) -> Value:
    real, imaginary, magnitude = (a - b for a, b in zip(_compressed(x, power), _compressed(target, power)))
    error = real * real + imaginary * imaginary
    if phase < 1:
        error = phase * error + (1 - phase) * magnitude * magnitude
    return cumat.where(live > 0, row_sum(error), 0)


@cumat.rowwise
def _energy(target: Value, live: Value, *, power: float) -> Value:
    real, imaginary, _ = _compressed(target, power)
    return cumat.where(live > 0, row_sum(real * real + imaginary * imaginary), 0)


@cumat.rowwise
def _decibels(error: Value, energy: Value, *, least: float) -> Value:
    return cumat.where(energy > 0, DECIBELS * cumat.log(error / cumat.where(energy > 0, energy, 1) + least), 0)


_gradient, _slope = _error.gradient(0), _decibels.gradient(0)
