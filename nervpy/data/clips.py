"""Folders of audio: finding the files, and drawing from a collection of noises or room responses."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import SUFFIXES, AudioFormat
from nervpy.data.cache import RecordingStore
from nervpy.data.utterance import AudioFile, Recording
from nervpy.errors import NervpyError
from nervpy.files import accessing


def find_files(folder: Path, suffixes: Sequence[str] = SUFFIXES) -> list[str]:
    """Relative paths, sorted. Hidden files, and folders that begin with `.` or `_`, are passed over."""
    if not folder.is_dir():
        raise NervpyError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    found = []

    def visit(place: Path, prefix: str, above: tuple[Path, ...]) -> None:
        with accessing(place), os.scandir(place) as entries:
            for entry in entries:
                if not entry.is_dir():
                    if entry.name[0] != "." and entry.name.lower().endswith(tuple(suffixes)):
                        found.append(prefix + entry.name)
                elif entry.name[0] not in "._" and (real := Path(entry.path).resolve()) not in above:
                    visit(Path(entry.path), f"{prefix}{entry.name}/", (*above, real))

    visit(folder, "", (folder.resolve(),))
    if not found:
        raise NervpyError(f"{folder}: holds no files that end in {', '.join(suffixes)}")
    return sorted(found)


def read_all(recordings: Sequence[Recording], form: AudioFormat) -> list[Matrix | NervpyError]:
    results: list[Matrix | NervpyError] = []
    for recording in recordings:
        try:
            samples = recording.read(form)
            results.append(samples if len(samples) else NervpyError(f"{recording.name}: has no samples"))
        except NervpyError as error:
            results.append(error)
    return results


class Clips:
    """Such collections come at any rate and in any number of channels, so they are resampled and the first is used."""

    def __init__(self, folder: Path, form: AudioFormat) -> None:
        form = replace(form, resample=True, channel=0)
        self.files = [AudioFile(folder / name) for name in find_files(folder)]
        self.store = RecordingStore(lambda recordings: read_all(recordings, form))
        for error in self.store.prepare(self.files).values():
            raise error

    def draw(self, rng: np.random.Generator) -> Matrix:
        return self.store[self.files[rng.integers(len(self.files))]]
