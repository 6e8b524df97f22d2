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

from nervpy.advice import either
from nervpy.data import keywords, single_words
from nervpy.data.join import JoinSettings
from nervpy.data.long_scenes import sources
from nervpy.data.settings import DataSettings
from nervpy.data.splits import SplitTable, divide, with_short_keys
from nervpy.data.utterance import SPLITS, Utterance
from nervpy.errors import NervpyError, unknown

type Splits = dict[str, list[Utterance]]
COMPANIONS = ("alignments", "ivectors", "mlf")  # keys that name files of one corpus
LOOSE_FILES = ("folder", "arrays", "text")  # a folder in another format may hold such files too, so these come last


@dataclass(frozen=True)
class Request:
    settings: DataSettings
    sources: Mapping[str, str]  # each input's name and source
    streams: int  # the batch size
    all_as_test: bool = False
    arrays: Mapping[str, Any] | None = None  # passed in from Python
    is_another: bool = False  # than the corpus that the settings were written for

    @property
    def version(self) -> int:
        """Of the rules for reading. Older ones serve only to give a model the very sets that it had."""
        return DataSettings.version if self.is_another else self.settings.version

    @property
    def path(self) -> Path:
        if self.settings.path is None:
            raise NervpyError("the recipe has no data.path; set one" + either("", ", or pass the data as data="))
        return self.settings.path

    def wants(self, *sources: str) -> bool:
        return not set(sources).isdisjoint(self.sources.values())

    def divide(self, utterances: Sequence[Utterance], keys_are_paths: bool = False) -> Splits:
        if keys_are_paths and self.version > 1:
            utterances = with_short_keys(utterances)
        if self.all_as_test:
            return {"test": list(utterances)}
        return divide(utterances, self.settings.train, self.settings.valid, self.settings.test)

    def offer(self, sources: Collection[str]) -> None:
        if "audio" in sources and self.settings.mix:
            sources = dict.fromkeys([*sources, "clean"])  # the audio before the noise is mixed in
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
    if settings.clean and module is not reader("folder"):
        raise NervpyError('data.clean needs format = "folder"')
    if settings.keywords and (settings.join or settings.clean):
        raise NervpyError("data.keywords cannot be used with data.join or data.clean")
    if settings.clean and settings.join:
        raise NervpyError("data.join cannot be used with data.clean; mix noise in with [data.mix] instead")
    apart = {k: rule for k in SPLITS if isinstance(rule := getattr(settings, k), SplitTable) and rule.path}
    if request.all_as_test or request.arrays is not None:
        apart = {}
    if "train" in apart:
        raise NervpyError("data.train takes no path; the training corpus is data.path")
    splits = _arranged(module, replace(request, settings=replace(settings, **dict.fromkeys(apart, False))))  # type: ignore[arg-type]
    for name, rule in apart.items():
        places = {key: getattr(rule, key) for key in ("path", *COMPANIONS)}
        splits[name] = _arranged(module, replace(request, settings=replace(settings, **places), all_as_test=True))[
            "test"
        ]
    return {name: splits[name] for name in SPLITS if name in splits}


def _for_long_scenes(module: ModuleType, request: Request) -> Splits:
    for name, source in request.sources.items():
        if source not in ("audio", "clean", "activity"):
            raise NervpyError(f"inputs.{name}: long scenes have no {source}, only audio, clean and activity")
    whole = replace(request, sources={"audio": "audio"}, all_as_test=True)
    if not request.wants("activity", "clean"):  # a prediction is for each recording as it is
        return module.read(whole)  # type: ignore[no-any-return]
    if request.settings.keywords:
        whole = replace(whole, sources={"audio": "audio", "label": "label"})
    return sources.gather(request.settings, request.path, lambda: module.read(whole)["test"], request.all_as_test)


def _arranged(module: ModuleType, request: Request) -> Splits:
    """What the reader lists, made into strings, clips or the material of long scenes if the recipe asks for that."""
    settings = request.settings
    if settings.long_scenes:
        return _for_long_scenes(module, request)
    if (settings.join or settings.keywords) and not request.wants("audio"):
        raise NervpyError("data.join and data.keywords work on audio, and the model takes none")
    if settings.join:
        return _strings(module, request, settings.join)
    if settings.mlf and request.wants("alignment") and settings.format not in ("htk", "kaldi"):
        has_text = "transcript" in module.offers(request.path)
        others = {name: source for name, source in request.sources.items() if source != "alignment"}
        listed = module.read(replace(request, sources=others | ({"": "transcript"} if has_text else {})))
        return reader("htk").with_frame_labels(listed, settings.mlf, request.path)  # type: ignore[no-any-return]
    splits: Splits = module.read(request)
    if settings.keywords:
        return {name: keywords.as_clips(words, settings.keywords, name) for name, words in splits.items()}
    return splits


def _strings(module: ModuleType, request: Request, joining: JoinSettings) -> Splits:
    """Another corpus is scored as it was recorded, unless it too is a folder of labelled words."""
    is_folder = request.settings.format == "folder"
    has_text = "transcript" in module.offers(request.path) and not (is_folder and request.version == 1)
    if not has_text:
        wanted = {name: "label" if source == "transcript" else source for name, source in request.sources.items()}
        request = replace(request, sources=wanted)
    splits: Splits = module.read(request)
    if request.is_another:
        can_be_grouped = all(not joining.by or joining.by in word.fields for word in splits["test"])
        if has_text or not (is_folder and can_be_grouped):
            return {"test": list(map(single_words.with_text, splits["test"]))}
    return {name: single_words.as_strings(words, joining, name) for name, words in splits.items()}


def _formats() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]
