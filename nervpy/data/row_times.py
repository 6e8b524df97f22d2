"""The part of its recording that a manifest's row stands for."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from nervpy.cumat import Matrix
from nervpy.data.audio import Span
from nervpy.data.audio.reading import blocks_until, joined, open_audio
from nervpy.data.recordings import AudioFile
from nervpy.data.rows import Row, cell_text
from nervpy.errors import NervpyError

ENDS = ("stop", "end", "duration")
NEMO_COLUMN = "audio_filepath"
LEAST_ROUNDING = 0.01  # seconds


@dataclass(frozen=True, eq=False)
class Beginning(AudioFile):
    """A file's first `seconds`, or all of it if that is only its length, rounded."""

    seconds: float = 0
    rounding: float = 0

    @property
    def name(self) -> str:
        return f"{super().name} up to {self.seconds:.10g} s"

    @cached_property
    def seconds_in_file(self) -> Span:
        return Span(0, self.seconds)

    def _samples(self) -> tuple[Matrix, int]:
        with open_audio(self._encoded()) as sound:
            longest_whole = (self.seconds + self.rounding) * sound.rate
            samples = joined(blocks_until(sound.blocks, longest_whole))
        return samples if len(samples) <= longest_whole else samples[: round(self.seconds * sound.rate)], sound.rate


class RowTimes:
    """`roles` has the column for each role. In version 1, blanks are zeros and a duration alone cuts nothing."""

    def __init__(self, row: Row, roles: Mapping[str, str], version: int) -> None:
        self._row = row
        self._roles = roles
        self._version = version
        self._given = {role: cell_text(row.get(roles[role])) for role in ("start", *ENDS) if role in roles}
        self._is_nemos = roles["audio"] == NEMO_COLUMN
        self._span = self._read_span()
        self._length = self._number("duration") if self._is_nemos and version > 1 else 0

    @property
    def start_mark(self) -> str:
        """For a key, to tell the parts of one file apart."""
        return f"@{self._span.start:.10g}" if self._span else ""

    @property
    def end_mark(self) -> str:
        """For parts that start together."""
        return "+" + next(filter(None, map(self._given.get, ENDS)), "")

    def differ_from(self, given: Mapping[str, str]) -> bool:
        return any(self._given.get(role) != given.get(role) for role in ENDS)

    def refuse_blanks(self, place: str) -> None:
        """Where other rows have a time. NeMo's may leave out the offset or the duration altogether."""
        if self._version == 1:
            return
        roles = self._roles
        omits_offset = self._is_nemos and roles.get("start") == "offset" and "offset" not in self._row
        if "start" in roles and not (self._given["start"] or omits_offset):
            raise NervpyError(f"{place} has no {roles['start']}, as other rows do; for the beginning, write 0")
        duration_cuts = self._is_nemos or self._given.get("start")
        ends = [role for role in ENDS if role in roles and (role != "duration" or duration_cuts)]
        omits_duration = self._is_nemos and ends == ["duration"] and self._row.get(roles["duration"]) is None
        if ends and not (any(map(self._given.get, ends)) or omits_duration):
            raise NervpyError(f"{place} has no {roles[ends[0]]}, as other rows do")

    def part_of(self, file: Path) -> AudioFile:
        is_from_the_start = not self._span or (self._span.start == 0 and not {"stop", "end"} & self._given.keys())
        if self._length <= 0 or not is_from_the_start:
            return AudioFile(file, self._span)
        last_place = 10.0 ** int(Decimal(self._given["duration"].replace(",", ".")).as_tuple().exponent)
        return Beginning(file, seconds=self._length, rounding=max(last_place / 2, LEAST_ROUNDING))

    def _read_span(self) -> Span | None:
        """With a `stop`, it is in samples. An end of -1 and a duration of 0 both mean the rest of the file."""
        start = self._number("start")
        if self._given.get("stop"):
            return Span(start, self._number("stop"), in_samples=True)
        if self._given.get("end"):
            return Span(start, None if self._number("end") == -1 else self._number("end"))
        if self._given.get("start"):
            duration = self._number("duration")
            return Span(start, start + duration if duration else None)
        return None

    def _number(self, role: str) -> float:
        text = self._given.get(role) or "0"
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise NervpyError(
                f"its {role}, {text}, could have a decimal comma or a thousands separator; write it with a point"
            )
        try:
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
        except ValueError:
            pass
        raise NervpyError(f"its {role} must be a number, not {text!r}")
