"""A layer's options are the parameters of its `setup`, and of its base classes' where it takes `**options`."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from nervpy.errors import NervpyError, located, unknown
from nervpy.validation import checked


@cache
def declared_options(layer_class: type) -> dict[str, inspect.Parameter]:
    found: dict[str, inspect.Parameter] = {}
    for setup in (vars(base)["setup"] for base in layer_class.__mro__ if "setup" in vars(base)):
        parameters = list(inspect.signature(setup, eval_str=True).parameters.values())[1:]
        found |= {
            p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and p.name not in found
        }
        if not any(p.kind == p.VAR_KEYWORD for p in parameters):
            break
    return found


def positional_options(layer_class: type) -> list[str]:
    return [name for name, option in declared_options(layer_class).items() if option.kind != option.KEYWORD_ONLY]


def name_arguments(names: Sequence[str], args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    if len(args) > len(names):
        raise NervpyError(f"takes at most {len(names)} unnamed arguments ({', '.join(names)}), not {len(args)}")
    if twice := keywords.keys() & names[: len(args)]:
        raise NervpyError(f"{twice.pop()} is given twice")
    return dict(zip(names, args)) | dict(keywords)


def checked_options(layer_class: type, options: Mapping[str, Any]) -> dict[str, Any]:
    declared, values = declared_options(layer_class), dict(options)
    for name, value in options.items():
        if name not in declared:
            raise unknown("option", name, declared)
        if declared[name].annotation not in (inspect.Parameter.empty, Any):
            with located(name):
                values[name] = checked(value, declared[name].annotation)
    for name, parameter in declared.items():
        if name not in values and parameter.default is parameter.empty:
            raise NervpyError(f"the option {name!r} is missing")
    return values
