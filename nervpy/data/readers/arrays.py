"""NumPy arrays: one for each input, under the input's name, with the utterances along the first axis.

They come from an .npz file, a folder of .npy files, or Python. A folder of .npz files holds one utterance in each.
"""

import operator
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.clips import find_files, holds_files
from nervpy.data.readers import Request, Splits
from nervpy.data.splits import divide
from nervpy.data.utterance import SPLITS, Utterance
from nervpy.errors import NervpyError, abridge, located, unknown
from nervpy.files import accessing

SUFFIXES = ".npy", ".npz"


def offers(path: Path) -> set[str]:
    return {"array", "label", "transcript"} if path.suffix.lower() in SUFFIXES or holds_files(path, SUFFIXES) else set()


def read(request: Request) -> Splits:
    request.offer(("array", "features", "label", "transcript"))
    if request.arrays is not None:
        if request.arrays.keys() <= set(SPLITS):
            given = {name: _utterances(arrays, request, f"{name}/") for name, arrays in request.arrays.items()}
            if "train" in given and "valid" not in given:
                given |= divide(given["train"], None, request.settings.valid, False)
            return given
        return request.divide(_utterances(request.arrays, request))
    path = request.path
    names = find_files(path, SUFFIXES) if path.is_dir() else []
    if singles := [name for name in names if name.lower().endswith(".npz")]:
        return request.divide([_single(path / name, name, request) for name in singles])
    arrays = {name: array for file in [path / name for name in names] or [path] for name, array in load(file).items()}
    with located(path):
        utterances = _utterances(arrays, request)
    return request.divide(utterances)


def load(path: Path) -> dict[str, Matrix]:
    """An .npz file's arrays, or an .npy file's one under the file's name. Nothing is unpickled."""
    try:
        with accessing(path):
            content = np.load(path, mmap_mode="r", allow_pickle=False)
            if isinstance(content, np.ndarray):
                return {path.stem: content}
            with content:
                return dict(content)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it is no plain array; pad ragged arrays and add `lengths`" if "pickle" in str(error).lower() else error
        raise NervpyError(f"{path}: cannot be read as NumPy data: {cause}") from None


def _require(arrays: Mapping[str, Any], request: Request) -> None:
    if missing := [name for name in request.sources if name not in arrays]:
        raise NervpyError(f"no array is named {missing[0]!r}, like the recipe's input; there are {abridge(arrays)}")


def _single(path: Path, key: str, request: Request) -> Utterance:
    arrays = load(path)
    with located(path):
        _require(arrays, request)
    return _utterance(key, {}, arrays)


def _utterance(key: str, fields: dict[str, Any], arrays: Mapping[str, Matrix]) -> Utterance:
    """Single values, such as a speaker, are also fields that split rules can use."""
    return Utterance(key, fields | {name: a.item() for name, a in arrays.items() if a.ndim == 0}, arrays=arrays)


def _utterances(arrays: Mapping[str, Any], request: Request, prefix: str = "") -> list[Utterance]:
    """`NAME_lengths` trims the array NAME. `lengths` trims every other input that has frames."""
    _require(arrays, request)
    for name in arrays.keys() - request.sources.keys() - {"lengths", *(f"{k}_lengths" for k in request.sources)}:
        if name.lower().endswith(("len", "lens", "length", "lengths")):  # else padding would be trained on
            raise unknown("array", name, ["lengths", *(f"{k}_lengths" for k in request.sources)])
    counts = {name: operator.length_hint(array) for name, array in arrays.items()}
    if len(set(counts.values())) > 1:
        raise NervpyError(f"the arrays must hold equally many utterances, but they hold {counts}")
    utterances = []
    for index in range(max(counts.values())):
        items = {name: np.asarray(array[index]) for name, array in arrays.items()}
        for name, source in request.sources.items():
            has_frames = items[name].ndim == {"array": 2, "features": 2, "label": 1}.get(source)
            if (length := items.get(f"{name}_lengths", items.get("lengths") if has_frames else None)) is None:
                continue
            is_integer = not length.ndim and length.dtype.kind in "iu"
            if not (is_integer and items[name].ndim and 0 <= length <= len(items[name])):
                raise NervpyError(f"utterance {index} has the length {length}, but its {name} is {items[name].shape}")
            items[name] = items[name][:length]
        utterances.append(_utterance(f"{prefix}{index}", {"index": index}, items))
    return utterances
