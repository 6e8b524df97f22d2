"""Writes docs/reference/keys.md from the recipe's schema. A test keeps it current.

uv run python scripts/make_recipe_reference.py
"""

import dataclasses
import json
import re
import types
import typing
from pathlib import Path

from nervpy.data.inputs import FEATURES, SOURCES
from nervpy.recipe.schema import TABLES

DOCS = Path(__file__).parent.parent / "docs/reference"
PAGE = DOCS / "keys.md"
HEAD = """# Every key of a recipe

Each key links to the page that explains it. A key with no default is off or worked out unless given, and `false` turns
it off again. [Recipes](recipes.md) has the language, and [layers](layers.md) the layers' options.
`scripts/make_recipe_reference.py` makes this page from the schema.
"""
# Where to look for a table's keys, in order.
PAGES = {
    "gconf": ["training", "hardware", "inputs"],
    "model": ["../guides/recogniser", "recipes", "../guides/wake-word", "../guides/voice-and-noise"],
    "model.pad_ms": ["../guides/voice-and-noise"],
    "data.examples": ["../guides/improving"],
    "data.scenes": ["inputs"],
    "data.long_scenes": ["inputs"],
    "data.mix": ["inputs"],
    "data.keywords": ["../guides/wake-word"],
    "data": ["corpora", "inputs", "../guides/recogniser", "../guides/wake-word"],
    "": ["inputs", "corpora", "../guides/recogniser", "../guides/wake-word"],
}
WORDS = {int: "integer", float: "number", str: "text", bool: "true or false", Path: "path"}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def in_words(kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        limits = [(sign, getattr(k, name)) for k in arguments[1:] for name, sign in BOUNDS.items() if hasattr(k, name)]
        return f"{in_words(arguments[0])} {', '.join(f'{sign} {limit:,}' for sign, limit in limits)}".strip()
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(each)}`" for each in arguments)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(in_words(each) for each in arguments if each is not type(None))
    if origin is dict:
        return f"table of ({in_words(arguments[1])})"
    if origin in (list, tuple):
        return f"{'pair' if origin is tuple and ... not in arguments else 'list'} of ({in_words(arguments[0])})"
    return "table" if dataclasses.is_dataclass(kind) else WORDS[kind]


def link(section, key):
    for page in [*PAGES.get(f"{section}.{key}", ()), *PAGES.get(section, ()), *PAGES[""]]:
        if re.search(rf"[`.{{ ]{key}(`| =)", (DOCS / f"{page}.md").read_text(encoding="utf-8")):
            return f"[`{key}`]({page}.md)"
    raise SystemExit(f"no page explains the key {key} of {section}")


def table(heading, section, fields):
    rows = [f"## {heading}", "", "| key | takes | default |", "|---|---|---|"]
    for field in fields:
        default = "" if field.default is None else "required"
        if field.default not in (None, dataclasses.MISSING):
            default = f"`{json.dumps(field.default)}`"
        rows.append(f"| {link(section, field.name)} | {in_words(field.type)} | {default} |")
    return "\n".join(rows) + "\n"


def tables():
    for section, kind in TABLES.items():
        yield table(f"`[{section}]`", section, dataclasses.fields(kind))
        inner = {}
        for field in dataclasses.fields(kind):
            for each in (k for k in typing.get_args(field.type) if isinstance(k, type) and dataclasses.is_dataclass(k)):
                inner.setdefault(each, []).append(f"{section}.{field.name}")
        for each, names in inner.items():
            home = names[0] if names[0] in PAGES else section
            yield table(", ".join(f"`[{name}]`" for name in names), home, dataclasses.fields(each))
    inputs = {}
    for key, kinds in (("source", SOURCES), ("features", FEATURES)):
        for name, kind in kinds.items():
            inputs.setdefault(kind and kind.Settings, []).append(f'`{key} = "{name}"`')
    for settings, names in inputs.items():
        if settings:
            fields = [field for field in dataclasses.fields(settings) if field.name not in ("source", "features")]
            yield table(f"An input with {' or '.join(names)}", "inputs", fields)


def page():
    return "\n".join([HEAD, *tables()])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
