"""Writes docs/reference/layers.md from the layers' signatures and docstrings. A test keeps it current.

uv run python scripts/make_layer_reference.py
"""

import inspect
import json
import re
from pathlib import Path

from nervpy.core import Criterion, layer_types
from nervpy.core.options import declared_options
from nervpy.layers import RecurrentLayer

PAGE = Path(__file__).parent.parent / "docs/reference/layers.md"
HEAD = """# Layers

Each entry shows the call as a recipe writes it, with defaults. Options after `*` must be named, and `_` marks one
that is off or worked out unless given. Any call also takes `id=` and `params=` (see [recipes](recipes.md#layers)).
In Python the classes are in `nervpy.layers`. `scripts/make_layer_reference.py` makes this page from the code.

| `init` | the weights start as | `init_scale` |
|---|---|---|
| `"uniform"` | uniform | the bound: 1 / sqrt(inputs), or 1 / sqrt(size) in a cell |
| `"gaussian"` | normal | the deviation: 0.08 |
| `"glorot"` | uniform within sqrt(6 / (inputs + outputs)) | a gain: 1 |
| `"orthogonal"` | a matrix with orthonormal rows or columns | a gain: 1 |
"""
GROUPS = {
    "Recurrent layers": (
        RecurrentLayer,
        "Every cell takes the options below; [recipes](recipes.md#recurrent-cells) explains them."
        ' An activation is `"sigmoid"`, `"tanh"`,\n'
        '`"relu"` or `"linear"`.',
    ),
    "Criteria": (Criterion, "A criterion takes a prediction and a target. `weight` is its share in a sum of several."),
    "Other layers": (object, ""),
}


def option_text(option):
    if option.default is option.empty:
        return option.name
    return f"{option.name}={'_' if option.default is None else json.dumps(option.default)}"


def signature(name, layer, inherited=()):
    options = [each for key, each in declared_options(layer).items() if key not in inherited or key == "size"]
    unnamed = [option_text(each) for each in options if each.kind != each.KEYWORD_ONLY]
    named = [option_text(each) for each in options if each.kind == each.KEYWORD_ONLY]
    words = ", ".join([*unnamed, *["*"] * bool(named), *named, *["..."] * bool(inherited)])
    return "```\n" + re.sub(r"(.{1,110})(?: |$)", r"\1\n    ", f"{name}({words})").rstrip() + "\n```"


def page():
    parts = [HEAD.strip()]
    left = {name: layer for name, layer in layer_types().items() if layer.__module__.startswith("nervpy.")}
    for heading, (base, introduction) in GROUPS.items():
        inherited = declared_options(base) if base is RecurrentLayer else ()
        parts += [f"## {heading}", introduction, signature("CELL", base) if inherited else ""]
        for name in [name for name, layer in left.items() if issubclass(layer, base)]:
            layer = left.pop(name)
            text = re.sub(
                r"(?m)^(?! {4}).+$",
                lambda line: re.sub(r"(`[^`]*`)|\*", lambda m: m[1] or r"\*", line[0]),
                inspect.getdoc(layer),
            )
            parts += [f"### {name}", signature(name, layer, inherited) if layer.examples else "", text]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
