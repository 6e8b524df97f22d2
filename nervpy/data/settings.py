"""A recipe's [data] table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Gt, Le

from nervpy.data.join import JoinSettings
from nervpy.data.keywords import KeywordSettings
from nervpy.data.long_scenes.settings import LongSceneSettings
from nervpy.data.noise import NoiseSettings
from nervpy.data.scenes.settings import SceneSettings
from nervpy.data.splits import Split
from nervpy.validation import SettingError, Whole


@dataclass(frozen=True, kw_only=True)
class ColumnSettings:
    """A manifest's column for each role, where it has none of the usual names."""

    audio: str | None = None
    key: str | None = None
    label: str | None = None
    text: str | None = None
    speaker: str | None = None
    start: str | None = None  # in seconds, or in samples if there is a stop
    end: str | None = None
    duration: str | None = None
    stop: str | None = None


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    format: str = "folder"  # a module of nervpy.data.readers
    path: Path | None = None
    name: str = ""  # the pattern of file names; without it, a file's label is its top folder
    clean: Path | None = None  # a folder with the clean twin of each file
    examples: Path | None = None  # a further corpus for training alone; it may be a glob
    base: Path | None = None  # where the relative paths in a list or a manifest start
    alignments: Path | None = None  # this and the next two may be globs
    ivectors: Path | None = None
    mlf: Path | None = None
    columns: ColumnSettings | None = None
    version: Literal[1, 2] = 2  # of the rules for reading and splitting; a checkpoint keeps its own
    skip_bad: bool = False
    length_tolerance: Whole = 3  # frames by which features and an alignment may differ
    train: Split | None = None
    valid: Split = 0.1
    test: Split = 0.1
    sample_rate: Annotated[int, Gt(0), Le(768_000)] | None = None  # by default, that of the corpus
    resample: bool = True
    channel: Whole | None = None  # by default, all are mixed
    scenes: SceneSettings | None = None
    long_scenes: LongSceneSettings | None = None
    # Further folders for long scenes, each under a name: of what `path` holds, of other speech, and of noise.
    more: dict[str, Path] | None = None
    others: dict[str, Path] | None = None
    noise: dict[str, Path] | None = None
    join: JoinSettings | None = None
    keywords: KeywordSettings | None = None
    mix: NoiseSettings | None = None  # noise for every split; the file itself is then the clean signal

    def __post_init__(self) -> None:
        if self.clean:  # recorded pairs are heard as they are
            object.__setattr__(self, "long_scenes", None)
        for key in ("more", "others", "noise"):
            if getattr(self, key) and not self.long_scenes:
                raise SettingError(key, f"{key} needs long_scenes; without those, noise is mixed in by data.mix")
        for key in ("scenes", "join"):
            if getattr(self, key) and self.long_scenes:
                raise SettingError(key, f"{key} cannot be used with long_scenes, which make all their own audio")
        if self.keywords and self.long_scenes and not self.long_scenes.is_word:
            raise SettingError("keywords", "in long scenes, keywords need long_scenes.is_word = true")
