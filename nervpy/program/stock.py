"""Recognises the cells that other runtimes have operators for, by their arithmetic alone."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from nervpy.program.arithmetic import constant
from nervpy.program.functions import standardize
from nervpy.program.grid import Array
from nervpy.program.program import Program
from nervpy.program.stages import Stage
from nervpy.program.values import Value

# A sum, as the weights or the factors of each term.
type Term = tuple[str, Value | None]  # "product" or "times", and its operand
type Terms = dict[Term, Array]
BIAS: Term = ("bias", None)


class StockCell(NamedTuple):
    """`params` have the names and the gate order of the built-in cells."""

    kind: Literal["rnn", "relu_rnn", "gru", "lstm"]
    x: Value
    states: tuple[Value, ...]
    params: dict[str, Array]
    cell_clip: float = 0
    projection_clip: float = 0
    hidden: Value | None = None  # an LSTM's output before any projection
    partial_sums: Mapping[str, list[Value]] = {}  # for each gate that is normalised

    @property
    def gates(self) -> str:
        """Of an LSTM."""
        return "ifgo" if self.params["w"].shape[1] == 4 * self.states[1].width else "fgo"

    @property
    def has_extras(self) -> bool:
        """Whether it has clips, layer norm or CIFG."""
        is_coupled = self.kind == "lstm" and "i" not in self.gates
        return bool(self.cell_clip or self.projection_clip or "ln" in self.params or is_coupled)


def stock_cell(program: Program, stage: Stage) -> StockCell | None:
    """The cell that the stage is, if any. The program must have been through `with_extremes`."""
    outputs = [old for old, new in stage.updates.items() if [new] == stage.outputs]
    starts_at_zero = not any(old.detail.start or old.grid for old in stage.updates)
    if not (len(stage.inputs) == len(outputs) == 1 and starts_at_zero):
        return None
    matcher = _Matcher(program, stage.inputs[0], outputs[0])
    others = [old for old in stage.updates if old is not outputs[0]]
    forms: dict[int, list[Callable[..., StockCell]]] = {0: [matcher.rnn, matcher.gru], 1: [matcher.lstm]}
    for form in forms.get(len(others), ()):
        with suppress(_Different):
            return form(*others)
    return None


class _Different(Exception):
    pass


class _Matcher:
    def __init__(self, program: Program, x: Value, h: Value) -> None:
        self._program, self._x, self._h, self._new = program, x, h, program.updates[h]
        self._summed: list[Value] = []
        self._new_state = set(program.updates.values())

    def rnn(self) -> StockCell:
        is_relu = self._new.op == "maximum" and _is_number(self._new.args[1], 0)
        gate = self._gate(self._terms(self._new.args[0] if is_relu else _argument(self._new, "tanh")))
        return StockCell("relu_rnn" if is_relu else "rnn", self._x, (self._h,), gate)

    def gru(self) -> StockCell:
        z, added = _scaled_plus(self._new, self._h)
        candidate = self._terms(_argument(_factor(added, 1 - z), "tanh"))
        kind, recalled = _only([key for key in candidate if key[1] not in (None, self._x)])
        weights = candidate.pop((kind, recalled))
        reset, other = _only([pair for pair in _both_ways(recalled, "mul") if pair[0].op == "sigmoid"])
        if kind == "product" and other is self._h:
            own = {"r_n": weights}
        elif kind == "times" and (weights == 1).all():
            inner = self._terms(other)
            candidate[("product", self._h)] = inner.pop(("product", self._h), np.zeros(0))
            own = {"b_n": inner.pop(BIAS, np.zeros((1, other.width), np.float32))}
            candidate |= {("times", other): weights} if inner else {}
        else:
            raise _Different
        gates = [self._gate(self._terms(_argument(each, "sigmoid"))) for each in (reset, z)]
        return StockCell("gru", self._x, (self._h,), _joined([*gates, self._gate(candidate, "b_n" in own)]) | own)

    def lstm(self, c: Value) -> StockCell:
        m, projection_clip = _unclipped(self._new)
        params = {}
        if (terms := self._terms(m)).keys() != {("times", m)}:
            params = {"b_p": terms.pop(BIAS)} if BIAS in terms else {}
            (kind, operand), params["w_p"] = _only(list(terms.items()))
            if kind != "product" or operand is None:
                raise _Different
            m = operand
        new_c = self._program.updates[c]
        o = _only([a for a, b in _both_ways(m, "mul") if (b.op, b.args) == ("tanh", (new_c,))])
        unclipped, cell_clip = _unclipped(new_c)
        f, added = _scaled_plus(unclipped, c)
        i, g = _only([pair for pair in _both_ways(added, "mul") if pair[1].op == "tanh"])
        gates, partial_sums = {}, {}
        for name, gate in zip("ifgo", (i, f, g, o)):
            if not (name == "i" and gate is 1 - f):
                sums = _argument(gate, "tanh" if name == "g" else "sigmoid")
                gates[name] = self._lstm_gate(sums, {"g": None, "o": new_c}.get(name, c))
                partial_sums[name] = self._summed
        peepholes = {f"p_{name}": gate.pop("p") for name, gate in gates.items() if "p" in gate}
        if len(peepholes) not in (0, len(gates) - 1) or len({"ln" in gate for gate in gates.values()}) > 1:
            raise _Different
        if projection_clip and "w_p" not in params:
            raise _Different
        params |= _joined(list(gates.values())) | peepholes
        return StockCell("lstm", self._x, (self._h, c), params, cell_clip, projection_clip, m, partial_sums)

    def _lstm_gate(self, sums: Value, c: Value | None) -> dict[str, Array]:
        terms, extras = self._terms(sums), {}
        for kind, value in list(terms):
            if kind == "times" and value is not None and (inner := _standardized(value)) is not None:
                extras["ln"] = terms.pop((kind, value))
                self._summed = []
                if BIAS in (inside := self._terms(inner)) or terms.keys() - {BIAS}:
                    raise _Different
                terms |= inside
        if ("times", c) in terms:
            extras["p"] = terms.pop(("times", c))
        return self._gate(terms) | extras

    def _gate(self, terms: Terms, has_h: bool = True) -> dict[str, Array]:
        products: dict[str, Term] = {"w": ("product", self._x)}
        if has_h:
            products["r"] = "product", self._h
        if terms.keys() - {BIAS} != set(products.values()) or not all(each.size for each in terms.values()):
            raise _Different
        params = {name: terms[key] for name, key in products.items()}
        return params | {"b": terms.get(BIAS, np.zeros_like(params["w"][:1]))}

    def _terms(self, value: Value, part: slice = slice(None)) -> Terms:
        """Some columns of a value, as a sum."""
        constants = self._program.constants
        if not value.width:
            raise _Different
        if value in constants:
            return {BIAS: constant(value)[None, part]}
        self._summed.append(value)
        if value.op == "slice":
            columns = range(value.detail, value.detail + value.width)[part]
            return self._terms(value.args[0], slice(columns.start, columns.stop))
        if value.op == "affine":
            weights, bias, _ = value.detail
            terms: Terms = {("product", value.args[0]): weights.values[:, part]}
            return terms | {BIAS: bias.values[:, part]} if bias else terms
        if value.op == "add" and value not in self._new_state:
            a, b = (self._terms(arg, part) for arg in value.args)
            return a | b | {key: a[key] + b[key] for key in a.keys() & b.keys()}
        for factor, other in _both_ways(value, "mul"):
            if factor in constants:
                row = np.broadcast_to(constant(factor), value.width)[part]
                return {key: each * row for key, each in self._terms(other, part).items()}
        if len(range(value.width)[part]) < value.width:
            raise _Different
        return {("times", value): np.ones((1, value.width), np.float32)}


def _both_ways(value: Value | None, op: str) -> Iterator[tuple[Value, Value]]:
    if value is not None and value.op == op:
        a, b = value.args
        yield from ((a, b), (b, a))


def _only[Found](found: list[Found]) -> Found:
    if len(found) != 1:
        raise _Different
    return found[0]


def _argument(value: Value, op: str) -> Value:
    return _only(list(value.args) if value.op == op else [])


def _factor(value: Value, other: Value) -> Value:
    return _only([a for a, b in _both_ways(value, "mul") if b is other])


def _scaled_plus(value: Value, state: Value) -> tuple[Value, Value]:
    """The gate and the rest, if the value is gate * state + rest."""
    return _only(
        [(a, rest) for kept, rest in _both_ways(value, "add") for a, b in _both_ways(kept, "mul") if b is state]
    )


def _is_number(value: Value, number: float) -> bool:
    return value.op == "constant" and value.detail == number


def _unclipped(value: Value) -> tuple[Value, float]:
    if value.op == "minimum" and value.args[0].op == "maximum" and value.args[1].op == "constant":
        (x, low), high = value.args[0].args, value.args[1].detail
        if high > 0 and _is_number(low, -high):
            return x, high
    return value, 0


def _standardized(value: Value) -> Value | None:
    """What `standardize` was given, if that made the value. Equal values are one object."""
    centred = value.args[0] if value.op == "mul" else value
    return centred.args[0] if centred.op == "sub" and standardize(centred.args[0]) is value else None


def _joined(gates: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.hstack([gate[name] for gate in gates if name in gate]) for name in gates[0]}
