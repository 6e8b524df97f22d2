"""Cells of a CSV file that a spreadsheet leaves as text."""

import re

MARK = "'"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Formulas, and whatever would become a number, a date or a truth value. A plain whole number comes back as it was.
_CHANGED = re.compile(
    rf"{MARK}*(?!(0|[1-9]\d{{0,10}})\Z)(\s*[-=+@].*|true|false|(?=\D*\d)([-\d\s.,:/()e%$]|[ap]m|{_MONTH})+)",
    re.IGNORECASE | re.DOTALL,
)


def as_cell(text: str) -> str:
    return MARK + text if _CHANGED.fullmatch(text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith(MARK) and _CHANGED.fullmatch(cell) else cell
