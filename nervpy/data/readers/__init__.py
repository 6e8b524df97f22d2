"""One module for each `format` of [data].

Its `offers(path)` gives the sources of inputs that the corpus there has, or none if it is in another format. Its
`read(request)` lists the corpus as splits, and reads no audio.
"""

import importlib
import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from nervpy.data.settings import DataSettings
from nervpy.data.splits import SplitTable, divide
from nervpy.data.utterance import SPLITS, Utterance
from nervpy.errors import NervpyError, unknown

Splits = dict[str, list[Utterance]]
COMPANIONS = ("alignments", "ivectors", "mlf")  # keys that name files of one corpus
LOOSE_FILES = ("folder", "arrays", "text")  # a folder in another format may hold such files too, so these come last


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

    def wants(self, *sources: str) -> bool:
        return not set(sources).isdisjoint(self.sources.values())

    def divide(self, utterances: Sequence[Utterance]) -> Splits:
        if self.all_as_test:
            return {"test": list(utterances)}
        return divide(utterances, self.settings.train, self.settings.valid, self.settings.test)

    def offer(self, sources: Collection[str]) -> None:
        for name, source in self.sources.items():
            if source not in sources:
                offered = ", ".join(sources)
                raise NervpyError(f"inputs.{name}: the format {self.settings.format} has no {source}, only {offered}")


def reader(name: str) -> ModuleType:
    check_format(name)
    return importlib.import_module(f"{__name__}.{name}")


def check_format(name: str) -> None:
    if name not in _formats():
        raise unknown("format", name, _formats())


def detect(path: Path, loose_files: bool = True) -> str | None:
    listed = [name for name in _formats() if name not in LOOSE_FILES]
    return next((name for name in [*listed, *LOOSE_FILES * loose_files] if reader(name).offers(path)), None)


def read(request: Request) -> Splits:
    settings = request.settings
    module = reader(settings.format if request.arrays is None else "arrays")
    if module.__name__ != f"{__name__}.folder" and (settings.join or settings.keywords or settings.clean):
        raise NervpyError('data.join, data.keywords and data.clean need format = "folder"')
    apart = {k: rule for k in SPLITS if isinstance(rule := getattr(settings, k), SplitTable) and rule.path}
    if request.all_as_test or request.arrays is not None:
        apart = {}
    if "train" in apart:
        raise NervpyError("data.train takes no path; the training corpus is data.path")
    splits: Splits = module.read(replace(request, settings=replace(settings, **dict.fromkeys(apart, False))))  # type: ignore[arg-type]
    for name, rule in apart.items():
        places = {key: getattr(rule, key) for key in ("path", *COMPANIONS)}
        splits[name] = module.read(replace(request, settings=replace(settings, **places), all_as_test=True))["test"]
    return {name: splits[name] for name in SPLITS if name in splits}


def _formats() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]
