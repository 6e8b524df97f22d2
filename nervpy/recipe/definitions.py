"""The entries of [layers]: chains, functions, and tables in Nerv's form."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nervpy import expressions
from nervpy.core.options import name_arguments
from nervpy.errors import NervpyError, located, unknown
from nervpy.recipe.document import Key


@dataclass(frozen=True)
class Definition:
    place: str
    body: ast.expr | Mapping[str, Any]  # a chain, or connections
    parameters: dict[str, ast.expr | None] | None = None  # a function's, with their defaults
    members: "Definitions" = field(default_factory=dict)  # the names that a table defines for its connections
    is_member: bool = False

    @property
    def text(self) -> str:
        """Its body and those of its members."""
        body = ast.unparse(self.body) if isinstance(self.body, ast.expr) else str(self.body)
        return " ".join([body, *(member.text for member in self.members.values())])

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
        parameters = self.parameters or {}
        values = name_arguments(list(parameters), args, keywords)
        if strangers := sorted(values.keys() - parameters.keys()):
            raise unknown("argument", strangers[0], parameters)
        for name, default in parameters.items():
            if name in values:
                continue
            if default is None:
                raise NervpyError(f"the argument {name!r} is missing")
            values[name] = expressions.evaluate(default, names)
        return values


type Definitions = Mapping[str, Definition]


def read_definitions(table: Mapping[str, Any], place: Callable[[Key], str], above: Key = ("layers",)) -> Definitions:
    definitions = {}
    for heading, value in table.items():
        key = (*above, heading)
        members = {}
        if isinstance(value, dict) and "type" not in value:
            members = {name: member for name, member in value.items() if name != "connections"}
        with located(place(key), once=True):
            name, parameters = _heading(heading)
            body = _body(value)
            if name in definitions:
                raise NervpyError(f"{name} is defined twice")
        definitions[name] = Definition(
            place(key), body, parameters, read_definitions(members, place, key), len(above) > 1
        )
    return definitions


def _heading(text: str) -> tuple[str, dict[str, ast.expr | None] | None]:
    match expressions.parse(text):
        case ast.Name(id=name) if name != "_":
            return name, None
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords) if all(
            isinstance(a, ast.Name) for a in args
        ):
            return name, {ast.unparse(arg): None for arg in args} | {str(k.arg): k.value for k in keywords}
    raise NervpyError('a key of [layers] is a name, or a function such as "block(size, rate=0.2)"')


def _body(value: Any) -> ast.expr | Mapping[str, Any]:
    if isinstance(value, str):
        return expressions.parse(value)
    if isinstance(value, dict) and "type" in value:
        options = [ast.keyword(name, ast.Constant(option)) for name, option in value.items() if name != "type"]
        return ast.Call(ast.Name(str(value["type"])), [], options)
    if isinstance(value, dict) and isinstance(value.get("connections"), dict):
        return dict(value["connections"])
    raise NervpyError('must be a chain such as "affine(10) >> relu()", a table with a type, or one with connections')
