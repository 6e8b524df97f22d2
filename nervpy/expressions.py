"""Arithmetic and comparisons in recipes. They are parsed and walked, and never reach `eval`."""

import ast
import math
import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import simpleeval

from nervpy.errors import NervpyError, unknown

MAX_CHARACTERS = 20_000
MAX_MAGNITUDE = 2**63
MAX_ITEMS = 100_000
CONSTANTS = {"true": True, "false": False}
FUNCTIONS = {
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
    "int": int,
    "len": len,
    "log": math.log,
    "max": max,
    "min": min,
    "round": lambda x: round(x),
    "sqrt": math.sqrt,
}


class Attributes(dict[str, Any]):
    """What `name.attribute` may read. No other value has attributes."""


@lru_cache(256)
def parse(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise NervpyError(f"an expression may have {MAX_CHARACTERS} characters, and this one has {len(text)}")
    try:
        return ast.parse(f"(\n{text}\n)", mode="eval").body  # the brackets let it span lines
    except (SyntaxError, ValueError) as error:
        raise NervpyError(f"cannot read {text!r}: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise NervpyError("the expression is nested too deeply") from None


def evaluate(expression: str | ast.expr, names: Mapping[str, Any]) -> Any:
    tree = parse(expression) if isinstance(expression, str) else expression
    try:
        return _within_limits(_Evaluator(names).eval("", previously_parsed=tree))
    except (simpleeval.InvalidExpression, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise NervpyError(f"cannot work out {ast.unparse(tree)}: {error}") from None
    except RecursionError:
        raise NervpyError("the expression is nested too deeply") from None


def _within_limits(result: Any) -> Any:
    """Lists that hold each other can stand for more values than there is room to write out."""
    pending, count = [result], 0
    while pending:
        value = pending.pop()
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if (count := count + 1 + (len(value) // 100 if isinstance(value, str) else 0)) + len(pending) > MAX_ITEMS:
            raise OverflowError(f"the result has more than the limit of {MAX_ITEMS} items")
    return result


def _power(base: float, exponent: float) -> float:
    if abs(math.pow(base, exponent)) > MAX_MAGNITUDE:
        raise OverflowError("the result is too large")
    return base**exponent  # type: ignore[no-any-return]


def _numeric(function: Any) -> Any:
    """Without this, `*` and `%` could build huge strings and numbers."""

    def apply(a: Any, b: Any) -> Any:
        if not isinstance(a, int | float) or not isinstance(b, int | float):
            raise TypeError(f"needs two numbers, not {a!r} and {b!r}")
        if abs(result := function(a, b)) > MAX_MAGNITUDE:
            raise OverflowError("the result is too large")
        return result

    return apply


def _comparable(function: Any) -> Any:
    """`take == "3"` on a number, or `label in [1, 2]` on text, would otherwise match nothing in silence."""

    def apply(a: Any, b: Any) -> Any:
        for other in b if isinstance(b, list | tuple) else [b]:
            if isinstance(a, str) != isinstance(other, str):
                raise TypeError(f"{a!r} and {other!r} are not both text or both numbers")
        return function(a, b)

    return apply


OPERATORS = {k: v for k, v in simpleeval.DEFAULT_OPERATORS.items() if k not in (ast.LShift, ast.RShift)}
OPERATORS |= {ast.Pow: _numeric(_power), ast.Mult: _numeric(operator.mul), ast.Mod: _numeric(operator.mod)}
OPERATORS |= {k: _comparable(OPERATORS[k]) for k in (ast.Eq, ast.NotEq, ast.In, ast.NotIn)}


class _Evaluator(simpleeval.SimpleEval):  # type: ignore[misc]
    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(OPERATORS, FUNCTIONS)
        self._names = names
        for unwanted in (ast.JoinedStr, ast.FormattedValue):
            self.nodes.pop(unwanted)
        self.nodes |= {
            ast.Name: self._name,
            ast.Attribute: self._attribute,
            ast.List: self._list,
            ast.Tuple: self._list,
            ast.Dict: lambda node: {self._eval(k): self._eval(v) for k, v in zip(node.keys, node.values)},
        }

    def _list(self, node: ast.List | ast.Tuple) -> list[Any]:
        return [self._eval(item) for item in node.elts]

    def _name(self, node: ast.Name) -> Any:
        for known in (self._names, CONSTANTS):
            if node.id in known:
                return known[node.id]
        raise unknown("variable", node.id, [*self._names, *CONSTANTS])

    def _attribute(self, node: ast.Attribute) -> Any:
        owner = self._eval(node.value)
        if not isinstance(owner, Attributes) or node.attr not in owner:
            raise unknown("attribute", node.attr, owner if isinstance(owner, Attributes) else ())
        return owner[node.attr]
