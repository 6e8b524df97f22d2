"""Checks users' settings against type annotations, and words what is wrong."""

import dataclasses
import json
import typing
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, Lt
from pydantic import ConfigDict, TypeAdapter, ValidationError

from nervpy.errors import NervpyError, located, unknown

Count = Annotated[int, Gt(0)]
Whole = Annotated[int, Ge(0)]
Reach = Annotated[int, Ge(0), Le(10_000)]  # in frames
Stride = Annotated[int, Gt(0), Le(10_000)]
Milliseconds = Annotated[float, Ge(0), Le(60_000)]
Window = Annotated[float, Ge(0.1), Le(1000)]  # in milliseconds
Positive = Annotated[float, Gt(0)]
NotNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Lt(1)]


class SettingError(NervpyError):
    """A fault in one key of a table, so that the caller can say which file set it."""

    def __init__(self, key: str, problem: object) -> None:
        super().__init__(str(problem))
        self.key = key


def checked(value: Any, annotation: Any) -> Any:
    """`value` as the annotated type. Nothing is coerced but an integer to a float and a list to a tuple."""
    tables = [kind for kind in (annotation, *typing.get_args(annotation)) if _is_settings(kind)]
    if tables and isinstance(value, Mapping):
        return from_table(tables[0], value)
    try:
        return _adapter(annotation).validate_json(json.dumps(value, default=as_json), strict=True)
    except ValidationError as error:
        reasons = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in error.errors())
        raise NervpyError(f"expected {' or '.join(reasons)}, but found {value!r}") from None


def from_table[Settings](kind: type[Settings], table: Mapping[str, Any]) -> Settings:
    """A dataclass of settings from a table of a recipe."""
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}  # type: ignore[arg-type]
    values = {}
    for key, value in table.items():
        if key not in fields:
            raise SettingError(key, unknown("key", key, fields))
        if value is False and fields[key].default is None:  # TOML has no null, so false turns a key off
            continue
        try:
            with located(key):
                values[key] = checked(value, fields[key].type)
        except NervpyError as error:
            raise SettingError(key, error) from None
    for key, field in fields.items():
        if key not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise SettingError(key, f"the key {key!r} is missing")
    return kind(**values)


def to_table(settings: Any) -> dict[str, Any]:
    """The reverse of `from_table`, in the types that JSON and TOML share."""
    table = dataclasses.asdict(settings, dict_factory=lambda items: {k: v for k, v in items if v is not None})
    return dict(json.loads(json.dumps(table, default=as_json)))


def _is_settings(kind: Any) -> bool:
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))


def check_range(key: str, bounds: tuple[float, float] | None) -> None:
    if bounds and bounds[0] > bounds[1]:
        raise SettingError(key, f"{key}: a range is [lowest, highest], not {list(bounds)}")
