"""One module for each `format` of [data]. It lists a corpus with `read(request) -> splits`, and reads no audio."""

import importlib
import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nervpy.data.settings import DataSettings
from nervpy.data.splits import divide
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, unknown

Splits = dict[str, list[Utterance]]


@dataclass(frozen=True)
class Request:
    settings: DataSettings
    sources: Mapping[str, str]  # each input's name and source
    streams: int  # the batch size
    all_as_test: bool = False
    arrays: Mapping[str, Any] | None = None  # passed in from Python

    @property
    def path(self) -> Path:
        if self.settings.path is None:
            raise NervpyError("the recipe has no data.path; set one, or pass the data with --data or data=")
        return self.settings.path

    def divide(self, utterances: Sequence[Utterance]) -> Splits:
        if self.all_as_test:
            return {"test": list(utterances)}
        return divide(utterances, self.settings.train, self.settings.valid, self.settings.test)

    def offer(self, sources: Collection[str]) -> None:
        for name, source in self.sources.items():
            if source not in sources:
                offered = ", ".join(sources)
                raise NervpyError(f"inputs.{name}: the format {self.settings.format} has no {source}, only {offered}")


def check_format(name: str) -> None:
    if name not in (known := [module.name for module in pkgutil.iter_modules(__path__)]):
        raise unknown("format", name, known)


def read(request: Request) -> Splits:
    name = request.settings.format if request.arrays is None else "arrays"
    check_format(name)
    splits: Splits = importlib.import_module(f"{__name__}.{name}").read(request)
    return splits
