"""Values as a recipe writes them, and changes to a recipe that keep its comments."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nervpy.recipe.variables import escaped

type Changes = Mapping[tuple[str, str], Any]  # by section and key; None removes the key


def under_root(value: Any, root: Path) -> Any:
    """With each path written from the variable root, and nothing in a list of names taken for an expression."""
    if isinstance(value, Mapping):
        return {key: under_root(item, root) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(escaped, value))
    if not isinstance(value, Path):
        return value
    steps = Path(os.path.relpath(value, root)).parts
    return "/".join(["${root}", *map(escaped, steps)])


def inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{key} = {inline(item)}' for key, item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)


def changed_table(table: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    changed = dict(table)
    for (section, key), value in changes.items():
        content = changed.get(section, {}) | {key: value}
        changed[section] = {name: item for name, item in content.items() if item is not None}
    return changed


def changed_text(text: str, changes: Changes) -> str | None:
    """None where changing single lines does not do it, as for a value that takes several."""
    table = tomllib.loads(text)
    for (section, key), value in changes.items():
        if table.get(section, {}).get(key) != value:
            text = _with_line(text, section, key, "" if value is None else f"{key} = {inline(value)}\n")
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(text) == changed_table(table, changes):
            return text
    return None


def _with_line(text: str, section: str, key: str, line: str) -> str:
    """In place of the key's line and the indented comments that go on from it, or else as the section's last key."""
    body = re.search(rf"(?m)^\[{section}\].*\n((?:(?!\[).*\n)*)", text)
    if not body:
        return text
    old = re.compile(rf"(?m)^{key}\s*=.*\n(?:[ \t]+#.*\n)*").search(text, *body.span(1))
    if old:
        return text[: old.start()] + line + text[old.end() :]
    ends = [match.end() for match in re.compile(r"(?m)^\w.*\n").finditer(text, *body.span(1))]
    end = max(ends, default=body.start(1))
    return text[:end] + line + text[end:]
