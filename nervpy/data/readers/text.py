"""Plain text, from a file or a folder of .txt files. Validation and then test take their shares from its end."""

import unicodedata
from pathlib import Path

from nervpy.data.clips import find_files, holds_files
from nervpy.data.readers import Request, Splits
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError
from nervpy.files import read_text
from nervpy.parallel import threads

SCORED_PIECE = 4096  # characters of held-out text that are scored from one zero state


def offers(path: Path) -> set[str]:
    return {"text", "next_text"} if path.suffix.lower() == ".txt" or holds_files(path, (".txt",)) else set()


def read(request: Request) -> Splits:
    request.offer(("text", "next_text"))
    path, settings = request.path, request.settings
    files = [path / name for name in find_files(path, (".txt",))] if path.is_dir() else [path]
    text = unicodedata.normalize("NFC", "".join(map(read_text, files)))
    valid, test = (0.0, 1.0) if request.all_as_test else (settings.valid, settings.test)
    if not isinstance(valid, int | float) or not isinstance(test, int | float) or settings.train is not None:
        raise NervpyError("text is split by shares alone: give data.valid and data.test as numbers, or false")
    edges = 0, max(0, round(len(text) * (1 - valid - test))), round(len(text) * (1 - test)), len(text)
    shares = {"train": not request.all_as_test, "valid": valid, "test": test}
    splits = {}
    for (name, share), first, last in zip(shares.items(), edges, edges[1:]):
        if share:
            # Each piece begins with the last character of the one before, so every character is predicted once.
            first = max(first - 1, 0)
            count = request.streams if name == "train" else (last - first) // SCORED_PIECE
            pieces = threads.cut(last - first - 1, count) if last - first > 1 else []
            splits[name] = [
                Utterance(f"{path.name}[{first + p.start}:]", {"text": text[first + p.start : first + p.stop + 1]})
                for p in pieces
            ]
    return splits
