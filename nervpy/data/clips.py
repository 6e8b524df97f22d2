"""Folders of audio: finding the files, and drawing from a collection of noises or room responses."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nervpy.core.randomness import digest
from nervpy.cumat import Matrix
from nervpy.data.audio import SUFFIXES, AudioFormat
from nervpy.data.cache import Computed, Store, attempt
from nervpy.data.disk_cache import DiskCache
from nervpy.data.recordings import AudioFile, Recording
from nervpy.errors import NervpyError, abridge
from nervpy.files import accessing

NOT_CLASSES = ("_background_noise_", "__MACOSX")
HELD_OUT = {"train": (0.0, 0.8), "valid": (0.8, 0.9), "test": (0.9, 1.0)}


def find_files(folder: Path, suffixes: Sequence[str] = SUFFIXES) -> list[str]:
    """Relative paths, sorted. Hidden files and folders are passed over."""
    if not folder.is_dir():
        raise NervpyError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    found = []

    def visit(place: Path, prefix: str, above: tuple[Path, ...]) -> None:
        with accessing(place), os.scandir(place) as entries:
            for entry in entries:
                if entry.name[0] == ".":
                    continue
                if not entry.is_dir():
                    if entry.name.lower().endswith(tuple(suffixes)):
                        found.append(prefix + entry.name)
                elif entry.name not in NOT_CLASSES and (real := Path(entry.path).resolve()) not in above:
                    visit(Path(entry.path), f"{prefix}{entry.name}/", (*above, real))

    visit(folder, "", (folder.resolve(),))
    if not found:
        raise NervpyError(f"{folder}: holds no files such as {abridge(suffixes, 3)}")
    return sorted(found)


def holds_files(folder: Path, suffixes: Sequence[str] = SUFFIXES) -> bool:
    try:
        return bool(find_files(folder, suffixes))
    except NervpyError:
        return False


def read_all(recordings: Sequence[Recording], form: AudioFormat) -> list[Computed | str]:
    def read(recording: Recording) -> Computed:
        samples, own_rate = recording.load(form)
        if not len(samples):
            raise NervpyError(f"{recording.name}: has no samples")
        return Computed.of(samples)._replace(own_rate=own_rate)

    return [attempt(partial(read, recording)) for recording in recordings]


def waveform_store(form: AudioFormat, corpus: Path | None) -> Store[Recording]:
    return Store(partial(read_all, form=form), DiskCache(f"samples {form} {corpus}"))


class Clips:
    """Such collections come at any rate and in any number of channels, so they are always converted.

    With `split`, only that split's share is drawn from: of the files, or of each file if there are under ten.
    """

    def __init__(self, folder: Path, form: AudioFormat, split: str | None = None) -> None:
        form = AudioFormat(form.sample_rate)
        names = sorted(find_files(folder), key=digest)
        self.share = HELD_OUT.get(split or "", (0.0, 1.0))
        if len(names) >= 10:
            names = names[self._part(len(names))]
            self.share = (0.0, 1.0)
        self.files = [AudioFile(folder / name) for name in names]
        self.store = waveform_store(form, folder)
        if errors := list(self.store.prepare(self.files).values()):
            raise NervpyError(errors[0])

    def draw(self, rng: np.random.Generator) -> Matrix:
        samples = self.store[self.files[rng.integers(len(self.files))]]
        return samples[self._part(len(samples))]

    def _part(self, size: int) -> slice:
        first = int(size * self.share[0])
        return slice(first, max(first + 1, int(size * self.share[1])))
