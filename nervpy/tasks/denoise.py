"""Noisy speech to clean speech. The noisy phase is kept."""

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from nervpy.core import Description
from nervpy.core.connections import INPUT, OUTPUT, Port
from nervpy.core.graph import Graph
from nervpy.cumat import Matrix, Value
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.audio import MagnitudeInput
from nervpy.data.stft import STFT
from nervpy.data.utterance import Placed, Utterance
from nervpy.parallel import ranks
from nervpy.tasks.base import Outputs, Task, TaskModel, register_task
from nervpy.tasks.reading import metrics
from nervpy.tasks.reading.mistakes import Mistake

NOISY_UNDER_DB = 30  # a long scene with less noise, or with no speech, would swamp the mean


@register_task("denoise")
class Denoising(Task):
    """The output is a mask for the noisy spectrum."""

    long_template: ClassVar[str | None] = "denoise"
    ranked_by = ("si_sdr",)

    def __init__(self, model: TaskModel) -> None:
        super().__init__(model)
        self.target: Any = model.inputs[model.target or ""]
        self.gives_audio = bool(model.frontend.audio)

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        decode = model.graphs["decode"]
        last_layer = decode.layers.get(decode.sources()[OUTPUT][0].layer, {})
        if last_layer.get("type") == "multiply" and _ends_by_joining_an_input(decode, OUTPUT):
            return 'a mask as its output; if decode applies the mask itself, set model.task = "magnitudes"'
        return lacks_clean_target(model)

    @classmethod
    def is_implied(cls, model: TaskModel) -> bool:
        """If training goes on to join the output, or something like it, to an input: the noisy magnitudes."""
        train = model.graphs["train"]
        sources, (output,) = train.sources(), model.graphs["decode"].sources()[OUTPUT]
        criterion = sources[OUTPUT][0].layer
        users = [layer for layer, ports in sources.items() if output in ports and layer != criterion]
        is_applied = _ends_by_joining_an_input(train, criterion) or any(_joins_an_input(sources[k]) for k in users)
        return is_applied and not _ends_by_joining_an_input(model.graphs["decode"], OUTPUT) and not cls.needs(model)

    def gains(self, output: Any, magnitudes: Any) -> Any:
        """For the noisy spectrum. The arguments are both arrays, or both traced values."""
        if not (limit := self.model.recipe.model.attenuation_db):
            return output
        return output + (1 - output) * 10 ** (-limit / 20)

    def interpret(self, output: Matrix, samples: Matrix | None) -> dict[str, Any]:
        if samples is None:
            return super().interpret(output, samples)
        noisy = self.target.analyzer.forward(samples)
        audio = self.target.analyzer.inverse(self.gains(output, np.abs(noisy)) * noisy, len(samples))
        return {"audio": audio, "sample_rate": self.target.sample_rate}

    def describe_audio(self, d: Description, output: Value, samples: Value) -> Value:
        stft: STFT = self.target.analyzer
        real, imaginary = stft.described_forward(d, samples)
        gains = self.gains(output, STFT.describe(stft, d, samples))
        return stft.described_inverse(d, gains * real, gains * imaginary, samples)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        rows, mistakes = [], []
        for index, mask in outputs:
            (scene,) = data.scenes([index], with_clean=True)
            noisy, clean = scene.audio, scene.clean
            before = metrics.si_sdr(noisy, clean)
            if data.settings.long_scenes and not (clean.any() and before < NOISY_UNDER_DB):
                continue
            enhanced = self.interpret(mask, noisy)["audio"]
            after = metrics.si_sdr(enhanced, clean)
            heard = metrics.as_heard(enhanced, clean, self.target.sample_rate) if in_detail else {}
            rows.append({"si_sdr": after, "si_sdr_gain": after - before} | heard)
            if in_detail:
                mistakes.append(_enhanced(scene.spoken, data.utterances, index, before, after))
        rows = list(itertools.chain(*ranks.gathered(rows)))
        names = dict.fromkeys(name for row in rows for name in row)
        means = {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
        return means | ({"enhanced": len(rows), "mistakes": mistakes} if in_detail else {})


def _enhanced(
    spoken: Sequence[Placed], utterances: Sequence[Utterance], index: int, before: float, after: float
) -> Mistake:
    """A long scene goes by the recording that is heard for longest in it."""
    if not spoken:
        return Mistake(utterances[index], before, after, (-after,), errors=None)
    start, end, utterance, own_start = max(spoken, key=lambda each: each.end - each.start)
    return Mistake(utterance, before, after, (-after,), own_start, None, part=(own_start, own_start + end - start))


def lacks_clean_target(model: TaskModel) -> str | None:
    target = model.inputs.get(model.target or "")
    is_spectrum = isinstance(target, MagnitudeInput) and target.source == "clean"
    fits = is_spectrum and model.decoder.dim_out == [target.analyzer.bins]  # type: ignore[union-attr]
    return None if fits else "the clean spectrum as the first criterion's target, and an output for each of its bins"


def _ends_by_joining_an_input(graph: Graph, end: str) -> bool:
    sources = graph.sources()
    last_layer = sources[end][0].layer
    return _joins_an_input(sources.get(last_layer, []))


def _joins_an_input(ports: Sequence[Port]) -> bool:
    return len(ports) > 1 and any(port.layer == INPUT for port in ports)
