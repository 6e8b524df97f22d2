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
from nervpy.parallel import ranks
from nervpy.tasks.base import Outputs, Task, TaskModel, register_task
from nervpy.tasks.reading import metrics


@register_task("denoise")
class Denoising(Task):
    """The output is a mask for the noisy spectrum."""

    template: ClassVar[str | None] = "enhance"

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
        return output

    def interpret(self, output: Matrix, samples: Matrix | None) -> dict[str, Any]:
        if samples is None:
            return super().interpret(output, samples)
        noisy = self.target.analyzer.forward(samples)
        audio = self.target.analyzer.inverse(self.gains(output, np.abs(noisy)) * noisy, len(samples))
        return {"audio": audio, "sample_rate": self.target.sample_rate}

    def describe_audio(self, d: Description, output: Value, samples: Value) -> Value:
        stft: STFT = self.target.analyzer
        real, imaginary = stft.described_forward(d, samples)
        gains = self.gains(output, stft.describe(d, samples))
        return stft.described_inverse(d, gains * real, gains * imaginary, samples)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        before, after = [], []
        for index, mask in outputs:
            ((noisy, clean, _),) = data.scenes([index], with_clean=True)
            before.append(metrics.si_sdr(noisy, clean))
            after.append(metrics.si_sdr(self.interpret(mask, noisy)["audio"], clean))
        before, after = (list(itertools.chain(*ranks.gathered(each))) for each in (before, after))
        return {"si_sdr": float(np.mean(after)), "si_sdr_gain": float(np.mean(after) - np.mean(before))}


def lacks_clean_target(model: TaskModel) -> str | None:
    target = model.inputs.get(model.target or "")
    fits = isinstance(target, MagnitudeInput) and target.source == "clean" and model.decoder.dim_out == [target.columns]
    return None if fits else "the clean spectrum as the first criterion's target, and an output for each of its bins"


def _ends_by_joining_an_input(graph: Graph, end: str) -> bool:
    sources = graph.sources()
    last_layer = sources[end][0].layer
    return _joins_an_input(sources.get(last_layer, []))


def _joins_an_input(ports: Sequence[Port]) -> bool:
    return len(ports) > 1 and any(port.layer == INPUT for port in ports)
