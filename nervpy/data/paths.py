"""Finds the files that a list or a manifest names."""

import fnmatch
import os
import re
from pathlib import Path

from nervpy.errors import NervpyError
from nervpy.files import accessing

PLACEHOLDER = re.compile(r"^(\$data_root|\$?\{data_root\})/*")  # SpeechBrain's


def files_like(folder: Path, pattern: str) -> list[Path]:
    """The folder's own entries that fit a lower-case glob in any letter case, sorted. Hidden ones are passed over."""
    with accessing(folder):
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208, since a path for each entry is slow
    return [folder / name for name in sorted(names) if name[0] != "." and fnmatch.fnmatchcase(name.lower(), pattern)]


class Resolver:
    """A relative path starts at `base` if that is given. Otherwise it starts at the list's folder, at one of the two
    above it (where Kaldi's scripts run), at the working directory, or at the folder `clips` beside the list (as in
    Common Voice), whichever first has the file.
    """

    def __init__(self, listing: Path, base: Path | None) -> None:
        self._listing = listing
        folder = listing.absolute().parent
        usual = [folder, folder.parent, folder.parent.parent, Path.cwd()]
        if (folder / "clips").is_dir():
            usual.append(folder / "clips")
        self._bases = [base] if base else list(dict.fromkeys(usual))
        self._found: dict[str, Path] = {}

    def __call__(self, text: str) -> Path:
        if text not in self._found:
            self._found[text] = self._search(text)
        return self._found[text]

    def _search(self, text: str) -> Path:
        name = PLACEHOLDER.sub("", text.strip('"').replace("\\", "/"))
        tried: dict[str, None] = {}
        if name.startswith(".../"):  # CNTK's mark for the list's own folder
            name = f"{self._listing.absolute().parent}{name[3:]}"
        for base in self._bases:
            if os.path.isfile(path := base / name):  # noqa: PTH113, since this form takes any text without raising
                return path
            tried[str(path)] = None
        advice = "" if Path(name).is_absolute() else "; set data.base to the folder where its paths start"
        raise NervpyError(f"{self._listing} names a file that does not exist; tried {', '.join(tried)}{advice}")
