"""A recipe, checked as far as it can be without its data."""

import copy
import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nervpy.advice import setting
from nervpy.core.graph import Graph
from nervpy.data import readers
from nervpy.data.augment import AugmentSettings
from nervpy.data.inputs import Input, make_input
from nervpy.data.inputs.transcript import TranscriptInput
from nervpy.data.settings import DataSettings
from nervpy.errors import NervpyError, located
from nervpy.files import PathLike
from nervpy.recipe.definitions import read_definitions
from nervpy.recipe.document import Document, Key, Origin, as_changes, find_recipe, put, strings
from nervpy.recipe.schema import ModelSettings, RunSettings
from nervpy.recipe.variables import Variables, escaped
from nervpy.recipe.wiring import Wiring
from nervpy.validation import SettingError, from_table, to_table

GRAPHS = ("train", "decode")


class Recipe:
    def __init__(self, name: str, document: Document, overrides: Mapping[str, Any] | None = None) -> None:
        document.override(as_changes(overrides))
        self.name = name
        self.document = document
        self.variables = Variables(document)
        self._paths: dict[Key, Path] = {}
        self._tables = {section: self.variables.filled(table, (section,)) for section, table in document.table.items()}
        self.run = self._settings(RunSettings, "gconf")
        self.data = self._settings(DataSettings, "data")
        self.augment = self._settings(AugmentSettings, "augment")
        self.model = self._settings(ModelSettings, "model")
        with located(document.place(("data", "format"))):
            readers.check_format(self.data.format)

    @staticmethod
    def load(
        recipe: PathLike,
        overrides: Mapping[str, Any] | None = None,
        in_place_of_bundled: Mapping[str, Any] | None = None,
    ) -> "Recipe":
        path = find_recipe(recipe)
        # A run folder's recipe goes by the folder's name.
        name = path.resolve().parent.name if path.name.lower() == "recipe.toml" else path.stem
        return Recipe(name, Document.read(path, in_place_of_bundled), overrides)

    @staticmethod
    def restore(
        name: str, table: Mapping[str, Any], file: Path, overrides: Mapping[str, Any] | None = None
    ) -> "Recipe":
        """From `resolved`, as a checkpoint keeps it."""
        return Recipe(name, Document(table, Origin(str(file), file.parent)), overrides)

    def make_inputs(self) -> dict[str, Input]:
        inputs = {}
        for name, table in self._tables["inputs"].items():
            with self._blaming(("inputs", name)):
                if not isinstance(table, dict) or not name.isidentifier() or name in self._tables["layers"]:
                    raise NervpyError('an input has a name of its own and a table, as in label = { source = "label" }')
                each = inputs[name] = make_input(name, table)
                if isinstance(each, TranscriptInput):
                    each.lexicon_file = self.model.lexicon
        return inputs

    def graphs(self, attributes: Mapping[str, Mapping[str, int]]) -> dict[str, Graph]:
        """Both graphs in Nerv's form, given each input's attributes."""
        wiring = Wiring(read_definitions(self._tables["layers"], self.document.place), self.variables, attributes)
        graphs = {}
        for name in GRAPHS:
            with self.in_graph(name):
                graphs[name] = wiring.graph(name, getattr(self.model, name))
        return graphs

    @contextmanager
    def in_graph(self, name: str) -> Iterator[None]:
        with located(self.document.place(("model", name)), once=True):
            yield

    def path_advice(self) -> str:
        """How to point the recipe at other data."""
        key = self.variables.start_of(("data", "path"))
        return setting(".".join(key).removeprefix("vars."), "PATH")

    def resolved(self) -> dict[str, Any]:
        """One table that means the same from any folder: includes and overrides merged, and paths absolute.

        Variables stay variables, so that `--set` still works on it.
        """
        table = json.loads(json.dumps(self.document.table, default=str))
        table["gconf"] = to_table(self.run) | table["gconf"]
        for key, path in self.stated_paths().items():
            put(table, key, escaped(str(path)))
        used = self._variables_in_use()
        table["vars"] = {name: value for name, value in table["vars"].items() if name in used}
        return {section: content for section, content in table.items() if content}

    def paths(self) -> list[Path]:
        return list(self._paths.values())

    def stated_paths(self) -> dict[Key, Path]:
        """Each path, under the key or the variable that states it. Those in the installation follow it instead."""
        stated = {}
        for key, path in self._paths.items():
            start = self.variables.start_of(key)
            if str(self.document.get(start)).startswith("${bundled}"):
                continue
            if self._is_only_a_path(start):
                stated[start] = self.variables.path(start, Path(self.variables[start[1]]))
            else:
                stated[key] = path
        return stated

    def use_data_version(self, version: int) -> None:
        """That of the run which is resumed."""
        self.document.table["data"]["version"] = version
        self.data = dataclasses.replace(self.data, version=version)  # type: ignore[arg-type]

    def toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.resolved())

    def _variables_in_use(self) -> set[str]:
        """Once the paths are worked out. What only they were made from is then needed no more."""
        table = copy.deepcopy(self.document.table)
        for key in self.stated_paths():
            put(table, key, "")
        variables = table.pop("vars")
        used: set[str] = set()
        pending = [table]
        while pending:
            named = set(re.findall(r"\w+", " ".join(strings(pending)))) & variables.keys()
            pending = [variables[name] for name in named - used]
            used |= named
        return used

    def _is_only_a_path(self, key: Key) -> bool:
        if key[0] != "vars" or not isinstance(self.variables[key[1]], str):
            return False
        uses = [(user, text) for user, text in self.document.texts() if re.search(rf"\$\{{[^}}]*\b{key[1]}\b", text)]
        return all(user in self._paths and re.fullmatch(r"\$\{[^}]*\}(/[^$]*)?", text) for user, text in uses)

    def _settings[Settings](self, kind: type[Settings], section: str) -> Settings:
        with self._blaming((section,)):
            return self._with_paths(from_table(kind, self._tables[section]), (section,))  # type: ignore[no-any-return]

    def _with_paths(self, value: Any, key: Key) -> Any:
        if isinstance(value, Path):
            return self._paths.setdefault(key, self.variables.path(key, value))
        if isinstance(value, dict):
            return {name: self._with_paths(item, (*key, name)) for name, item in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.replace(value, **{k: self._with_paths(v, (*key, k)) for k, v in vars(value).items()})
        return value

    @contextmanager
    def _blaming(self, key: Key) -> Iterator[None]:
        try:
            yield
        except NervpyError as error:
            origin = self.document.origin((*key, error.key) if isinstance(error, SettingError) else key)
            raise NervpyError(f"{origin.name}: [{'.'.join(key)}] {error}") from None
