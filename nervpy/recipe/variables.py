"""[vars] and `${...}`, and where a recipe's relative paths start."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nervpy import expressions
from nervpy.errors import NervpyError, located
from nervpy.recipe.document import Document, Key, bundled_folder

PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}]*)(\}?)")  # $${ is a plain ${
LEADING_VARIABLE = re.compile(r"\$\{\s*(\w+)\s*\}")
MAX_CHARACTERS, MAX_DEPTH = 100_000, 30
BUNDLED = "bundled"


class Variables(Mapping[str, Any]):
    """A variable may use others, in any order. `bundled` is the folder of nervpy's own recipes and data."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._table = document.table["vars"]
        self._values: dict[str, Any] = {} if BUNDLED in self._table else {BUNDLED: str(bundled_folder())}
        self._pending: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter({**self._values, **self._table})

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            if name in self._pending:
                raise NervpyError(f"the variables form a cycle: {' -> '.join([*self._pending, name])}")
            if len(self._pending) > MAX_DEPTH:
                raise NervpyError(f"variables may use each other {MAX_DEPTH} deep")
            template = self._table[name]
            self._pending.append(name)
            self._values[name] = self.filled(template, ("vars", name))
            self._pending.pop()
        return self._values[name]

    def filled(self, value: Any, key: Key) -> Any:
        """`value` with its placeholders worked out. A string that is one placeholder takes the result's type."""
        if isinstance(value, dict):
            return {name: self.filled(item, (*key, name)) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.filled(item, key) for item in value]
        if not isinstance(value, str):
            return value
        with located(self._document.place(key)):
            if (whole := PLACEHOLDER.fullmatch(value)) and whole[1] is not None:
                return self._work_out(whole)
            text = PLACEHOLDER.sub(lambda match: "${" if match[1] is None else _as_text(self._work_out(match)), value)
            if len(text) > MAX_CHARACTERS:
                raise NervpyError(f"grows past the limit of {MAX_CHARACTERS} characters")
            return text

    def path(self, key: Key, path: Path) -> Path:
        return Path(os.path.normpath(self._document.origin(self.start_of(key)).folder.resolve() / path.expanduser()))

    def start_of(self, key: Key) -> Key:
        """The key that holds the first characters of this one's text."""
        match = LEADING_VARIABLE.match(str(self._document.get(key)))
        return self.start_of(("vars", match[1])) if match and match[1] in self._table else key

    def _work_out(self, match: re.Match[str]) -> Any:
        if not match[2]:
            raise NervpyError(f"{match[0]!r} has no closing brace")
        result = expressions.evaluate(match[1], self)
        return int(result) if isinstance(result, float) and result.is_integer() else result


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def escaped(text: str) -> str:
    """So that nothing in it is taken for an expression."""
    return text.replace("${", "$${")
