"""The file of a plot, and users' text in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nervpy.errors import needs_extra, unknown
from nervpy.files import PathLike
from nervpy.outputs import Outputs
from nervpy.terminal import printable

SUFFIXES = (".png", ".svg", ".pdf")
CREATOR = "nervpy --plot"  # in each picture's metadata, so that the next may replace it
LABEL_CHARACTERS = 24


class Picture:
    """Make it before the work, so that a name that cannot be used is refused at once."""

    def __init__(self, out: PathLike, inputs: Sequence[PathLike], overwrite: bool) -> None:
        self._out, self._suffix = out, Path(out).suffix.lower()
        if self._suffix not in SUFFIXES:
            raise unknown("suffix for a plot", self._suffix, SUFFIXES)
        self._outputs = Outputs([out], inputs=inputs, overwrite=overwrite, is_own=_is_a_plot)

    @contextmanager
    def drawn(self, width: float, height: float) -> Iterator[Any]:
        with needs_extra("plot", "a plot"):
            import matplotlib
            from matplotlib.figure import Figure
        with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):  # users' text stays text
            yield (figure := Figure((width, height), 110, layout="constrained"))
            with self._outputs, self._outputs.open(self._out) as file:
                figure.savefig(file, format=self._suffix[1:], metadata={"Creator": CREATOR})


def shortened(label: str) -> str:
    return printable(label if label.strip() else repr(label))[:LABEL_CHARACTERS]


def _is_a_plot(path: Path) -> bool:
    return CREATOR.encode() in path.read_bytes()
