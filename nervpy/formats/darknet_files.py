"""Darknet's .cfg and .weights, as the AlexeyAB fork reads them, but refusing what it would misread in silence."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.files import accessing, numbered_lines

ALIASES = {"network": "net", "conn": "connected", "soft": "softmax"}
LEADING = {int: r"[-+]?\d{1,18}(?!\d)", float: r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"}
EPSILON = 1e-5


class Section(NamedTuple):
    kind: str
    place: str
    options: dict[str, str]

    def whole(self, key: str, default: int, least: int = 0) -> int:
        if (number := int(self._leading(key, default, int))) < least:
            raise NervpyError(f"{self.place}: {key} must be at least {least}, not {number}")
        return number

    def real(self, key: str, default: float) -> float:
        return float(self._leading(key, default, float))

    def _leading(self, key: str, default: float, kind: type) -> str:
        """A number ends at the first character that cannot be a part of it."""
        if not (found := re.match(LEADING[kind], self.options.get(key, str(default)))):
            raise NervpyError(f"{self.place}: {key} must be a number, not {self.options[key]!r}")
        return found[0]


def read_cfg(path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, text in numbered_lines(path):
        if (line := re.sub(r"\s", "", text))[0] in "#;":
            continue
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            sections.append(Section(ALIASES.get(heading[1], heading[1]), f"{path}, line {number}: {line}", {}))
        elif "=" in line and sections:
            sections[-1].options.setdefault(*line.split("=", 1))  # the first of two wins
        else:
            raise NervpyError(f"{path}, line {number}: expected [section] or key=value, not {text[:60]!r}")
    if len(sections) < 2 or sections[0].kind != "net":
        raise NervpyError(f"{path}: must begin with [net], and have a layer after it")
    return sections


class Block(NamedTuple):
    """A connected layer or sub-layer, with weights of inputs x outputs."""

    bias: Matrix
    weights: Matrix
    scale: Matrix | None = None
    mean: Matrix | None = None
    variance: Matrix | None = None

    def folded(self) -> "Block":
        if self.scale is None or self.mean is None or self.variance is None:
            return self
        gain = self.scale / np.sqrt(self.variance.astype(np.float64) + EPSILON)
        return Block(self.bias - gain * self.mean, self.weights * gain)


class Weights:
    """The file has no shapes, so its blocks are read as the .cfg asks for them."""

    def __init__(self, path: Path) -> None:
        with accessing(path):
            self._path = path
            self._content = path.read_bytes()
        major, minor, revision = struct.unpack("<3i", self._content[:12].ljust(12))
        self._offset = 20 if major * 10 + minor >= 2 else 16
        self._is_transposed = max(major, minor) > 1000
        self._is_of_the_original = (major, minor, revision) == (0, 2, 0)

    def require_known_gate_order(self, section: Section) -> None:
        """A file in the other order has the same size, so only its header gives it away."""
        if self._is_of_the_original:
            raise NervpyError(
                f"{self._path}: its version, 0.2.0, is the original Darknet's, which orders the gates of "
                f"{section.place} differently; only the AlexeyAB fork's lstm and gru can be imported"
            )

    def block(self, section: Section, inputs: int, outputs: int) -> Block:
        bias, weights = self._take(section, outputs), self._take(section, inputs * outputs)
        statistics = [self._take(section, outputs) for _ in range(3 * bool(section.whole("batch_normalize", 0)))]
        if statistics and statistics[-1].min() < 0:
            raise NervpyError(
                f"{self._path}, before byte {self._offset}: a variance is negative; the .cfg may be another's"
            )
        shaped = weights.reshape(inputs, outputs) if self._is_transposed else weights.reshape(outputs, inputs).T
        return Block(bias, shaped, *statistics)

    def require_end(self) -> None:
        if left := len(self._content) - self._offset:
            raise NervpyError(
                f"{self._path}, byte {self._offset}: the .cfg's layers end here, and the file has {left} bytes more"
            )

    def _take(self, section: Section, count: int) -> Matrix:
        start = self._offset
        self._offset = self._offset + 4 * count
        if self._offset > len(self._content):
            needs = f"{section.place} needs the bytes from {start} to {self._offset}"
            raise NervpyError(
                f"{self._path}: is cut off, or is for another .cfg: it ends at byte {len(self._content)}, and {needs}"
            )
        values = np.frombuffer(self._content, "<f4", count, start)[None]
        if not (is_finite := np.isfinite(values)).all():
            raise NervpyError(f"{self._path}, byte {start + 4 * is_finite.argmin()}: a value is NaN or infinite")
        return values
