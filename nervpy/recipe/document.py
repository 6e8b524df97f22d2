"""A recipe's tables after includes and overrides, remembering where each value came from."""

import contextlib
import copy
import difflib
import importlib.resources
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nervpy.advice import either
from nervpy.data.paths import files_like
from nervpy.errors import NervpyError, located, unknown
from nervpy.files import PathLike, accessing, read_text
from nervpy.recipe.schema import dotted_keys
from nervpy.validation import as_json

SECTIONS = ("vars", "gconf", "data", "augment", "inputs", "layers", "model")
MAX_BYTES, MAX_FILES, MAX_DEPTH = 1 << 20, 100, 20

type Key = tuple[str, ...]


class Origin(NamedTuple):
    name: str  # for messages
    folder: Path  # where its relative paths start
    is_override: bool = False


class Typed(str):
    """A value from the command line. It is read as TOML, unless it replaces text or is no TOML."""


class Tried(str):
    """The name of a setting that a sweep varies, so that messages blame the right option."""


def bundled_folder(package: str = "recipes") -> Path:
    return Path(str(importlib.resources.files(f"nervpy.{package}"))).resolve()


def find_recipe(name: PathLike, folder: Path | None = None, packages: tuple[str, ...] = ("recipes",)) -> Path:
    """A file, with or without `.toml`, or else a bundled name."""
    bundled = {file.stem: file for package in reversed(packages) for file in bundled_folder(package).glob("*.toml")}
    path = (folder or Path()) / Path(name).expanduser()
    if path.is_file():
        return path
    if os.fspath(name) in bundled:
        return bundled[os.fspath(name)]
    for file in files_like(path.parent, "*.toml"):
        if file.stem == path.name and file.is_file():
            return file
    if path.suffix or len(Path(name).parts) > 1:
        raise NervpyError(f"{path}: no such recipe")
    raise unknown("recipe", os.fspath(name), bundled)


class Document:
    def __init__(self, table: Mapping[str, Any], origin: Origin) -> None:
        self.table: dict[str, Any] = {section: {} for section in SECTIONS}
        self._origins: dict[Key, Origin] = {(): origin}
        self._files_read = 0
        self._in_place_of_bundled: Mapping[str, Any] | None = None
        self._text_read = ""
        self._merge(self.table, table, (), origin)

    @staticmethod
    def read(path: Path, in_place_of_bundled: Mapping[str, Any] | None = None) -> "Document":
        """The table, if given, stands for any bundled recipe that the file is or includes."""
        document = Document({}, Origin(str(path), path.absolute().parent))
        document._in_place_of_bundled = in_place_of_bundled
        document._include(path, ())
        document._refuse_stray_variables()
        return document

    def origin(self, key: Key) -> Origin:
        return self._origins[key] if key in self._origins else self.origin(key[:-1])

    def is_overridden(self, key: Key) -> bool:
        return self.origin(key).is_override

    def place(self, key: Key) -> str:
        return f"{self.origin(key).name}: {'.'.join(key)}"

    def get(self, key: Key) -> Any:
        value: Any = self.table
        for part in key:
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def override(self, settings: Mapping[str, Any]) -> None:
        """`--set`: a bare name is a variable, and a dotted one any key."""
        for name, value in settings.items():
            key = tuple(re.split(r"\.(?![^(]*\))", name)) if "." in name else ("vars", name)
            flag, keyword = ("--try", "tries") if isinstance(name, Tried) else ("--set", "set")
            with located(either(f"{flag} {name}", f"{keyword}={{{name!r}: ...}}")):
                self._check_override(key)
            current = self.get(key)
            replaces_text = key[-1] == "path" or (
                key[0] == "vars" and isinstance(current, str) and not re.fullmatch(r"\$\{[^}]*\}", current)
            )
            if isinstance(value, Typed):
                value = _parse(value, replaces_text)
            value = json.loads(json.dumps(False if value is None else value, default=as_json))
            for part in reversed(key):
                value = {part: value}
            self._merge(self.table, value, (), Origin(either(flag, keyword), Path.cwd(), is_override=True))

    def _check_override(self, key: Key) -> None:
        if key[0] not in SECTIONS:
            raise unknown("section", key[0], SECTIONS)
        if key[0] in ("vars", "inputs", "layers") and _bare(key[1]) not in map(_bare, self.table[key[0]]):
            if key[0] != "vars":
                raise unknown(f"name in [{key[0]}]", key[1], self.table[key[0]])
            raise unknown("variable", key[1], _keys_named(key[1]) or self.table["vars"])

    def _refuse_stray_variables(self) -> None:
        """One that nothing uses is harmless, unless it was meant for a key or for another variable."""
        used = set(re.findall(r"\w+", self._text_read))
        for name in self.table["vars"].keys() - used:
            if meant := _keys_named(name) or difflib.get_close_matches(name, self.table["vars"].keys() & used, 1):
                raise NervpyError(f"{self.place(('vars', name))}: nothing uses it; did you mean {meant[0]!r}?")

    def _include(self, path: Path, chain: tuple[Path, ...]) -> None:
        self._files_read += 1
        with accessing(path):
            if path.stat().st_size > MAX_BYTES or self._files_read > MAX_FILES:
                raise NervpyError(f"{path}: a recipe may include {MAX_FILES} files of up to {MAX_BYTES} bytes")
        if path.resolve() in chain:
            raise NervpyError(f"{path}: includes itself")
        try:
            table = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise NervpyError(f"{path}: not valid TOML: {error}") from None
        if self._in_place_of_bundled and path.resolve().parent == bundled_folder():
            table = dict(self._in_place_of_bundled)
        if _depth(table) > MAX_DEPTH:
            raise NervpyError(f"{path}: tables and lists may nest {MAX_DEPTH} deep")
        included = table.pop("include", [])
        for name in included if isinstance(included, list) else [included]:
            with located(f"{path}: include"):
                found = find_recipe(str(name), path.parent, ("conf", "recipes"))
            self._include(found, (*chain, path.resolve()))
        for section, content in table.items():
            with located(path):
                if section not in SECTIONS:
                    raise unknown("section", section, [*SECTIONS, "include"])
                if not isinstance(content, dict):
                    raise NervpyError(f"{section} must be a table: [{section}]")
        self._merge(self.table, table, (), Origin(str(path), path.absolute().parent))
        self._text_read += " ".join(strings(table))

    def _merge(self, target: dict[str, Any], source: Mapping[str, Any], above: Key, origin: Origin) -> None:
        replaces_decode = above == ("model",) and source.get("decode", target.get("decode")) != target.get("decode")
        if replaces_decode and self.origin(("model", "task")) != origin:
            target.pop("task", None)  # it said what the other graph's output means
        for name, value in source.items():
            key = (*above, name)
            self._origins[key] = origin
            if above == ("layers",):  # a function replaces an earlier one of its name, whatever their parameters
                for old in [old for old in target if old not in source and _bare(old) == _bare(name)]:
                    del target[old]
            if isinstance(value, dict):
                if not isinstance(target.get(name), dict) or _starts_afresh(key, target[name], value):
                    target[name] = {}
                self._merge(target[name], value, key, origin)
            else:
                target[name] = copy.deepcopy(value)

    def texts(self, key: Key = ()) -> Iterator[tuple[Key, str]]:
        """Every string that is not in a list, with its key."""
        if isinstance(value := self.get(key), str):
            yield key, value
        for name in value if isinstance(value, dict) else ():
            yield from self.texts((*key, name))


def as_changes(given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if not isinstance(given or {}, Mapping):
        raise NervpyError(f'changes to a recipe are a dict, such as {{"hidden": 64}}, not {given!r}')
    return given or {}


def put(table: dict[str, Any], key: Key, value: Any) -> None:
    for part in key[:-1]:
        table = table.setdefault(part, {})
    table[key[-1]] = value


def _starts_afresh(key: Key, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """An input with another source has other keys, and a split of another kind replaces the old one."""
    if key in (("data", "train"), ("data", "valid"), ("data", "test")):
        return not (new.keys() - old.keys()).isdisjoint(("list", "speakers", "fraction", "path"))
    return key[:-1] == ("inputs",) and bool(new.get("source", old.get("source")) != old.get("source"))


def _depth(table: Mapping[str, Any]) -> int:
    level = list[Any]([table])
    depth = 0
    while level := [
        k for each in level for k in (each.values() if isinstance(each, dict) else each) if isinstance(k, dict | list)
    ]:
        depth += 1
    return depth


def _keys_named(name: str) -> list[str]:
    return [dotted for dotted in dotted_keys() if dotted.endswith(f".{name}")]


def strings(value: Any) -> Iterator[str]:
    """Every value that is text, and every heading of a function, whose defaults may use variables."""
    if isinstance(value, dict):
        value = [*value.values(), *(name for name in value if "(" in name)]
    if isinstance(value, list):
        for item in value:
            yield from strings(item)
    elif isinstance(value, str):
        yield f"{value} "


def _bare(name: str) -> str:
    return name.partition("(")[0].strip()


def _parse(text: str, prefer_text: bool) -> Any:
    with contextlib.suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        if isinstance(value, str) or (not prefer_text and isinstance(value, int | float | list | dict)):
            return value
    if not prefer_text and re.fullmatch(r"-?\.\d+", text):
        return float(text)
    return str(text)
