"""From a cell's one-step function to the programs that run it forward and backward."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nervpy.errors import NervpyError
from nervpy.kernels.stores import SHARED_PREFIX, STATE_PREFIX, Store, Stores
from nervpy.program.derivatives import Gradients
from nervpy.program.functions import where
from nervpy.program.values import COMPARISONS, REDUCTIONS, SCALAR, Slot, Value, in_order, load, substitute

# Results that are worth keeping for the backward pass rather than computing again.
COSTLY = ("product", "stream_sum", "shared", *REDUCTIONS)

LIVE = load(Slot("live"), SCALAR)


class CellStep(NamedTuple):
    output: Value
    state: Sequence[Value]
    vectors: Sequence[str]  # the loads that are parameters
    records: Mapping[str, Value]  # further values to keep for every frame


type StepFunction = Callable[[Value, Sequence[Value]], CellStep]  # of the input and the old state


class WeightUse(NamedTuple):
    """A product of the step. Its weight gradient is operand.T @ error, taken over many steps at once."""

    weights: str
    operand: str
    error: str


def state_matrix(name: str, role: str) -> str:
    return f"{STATE_PREFIX}{name}.{role}"


class TracedCell:
    """The forward and backward programs of a cell, and the named matrices that they use.

    | name | rows | holds |
    |---|---|---|
    | `x`, `y`, `live` | frames | input, output, and 1 except on padding |
    | `state.S.old`, `.new` | frames | the state S before and after the step |
    | `x@W` | frames of a range | a product with the input, which is taken out of the time loop |
    | `kept...`, `shared.kept...` | frames | what the backward pass needs |
    | `dy` | frames | the gradient at the output |
    | `error...`, `dx` | frames of a range | gradients at products, and at any other use of the input |
    | `state.S.error.old`, `.new` | frames of a range | the gradients at those |
    | `dV` | one | the gradient of the vector parameter V |
    """

    def __init__(self, step: StepFunction, inputs: int, states: Mapping[str, int]) -> None:
        x = load(Slot("x"), inputs)
        old = [load(Slot(state_matrix(name, "old")), width) for name, width in states.items()]
        y, new, vectors, records = step(x, old)
        if [value.width for value in new] != list(states.values()):
            raise NervpyError(f"the step gives states of widths {[v.width for v in new]}, not {dict(states)}")
        live = LIVE > 0
        y, new = where(live, y, 0), [where(live, after, before) for after, before in zip(new, old)]
        self.states, self.outputs = states, y.width

        with_input = [v for v in in_order([y, *new]) if v.op == "product" and v.args == (x,)]
        hoisted = {v: load(Slot(f"x@{v.detail.buffer}"), v.width) for v in with_input}
        y, *new = substitute([y, *new], hoisted)
        recorded = substitute(list(records.values()), hoisted)
        self.input_weights = [str(value.detail.buffer) for value in hoisted]
        self._values = in_order([y, *new])
        self.sums_over_streams = any(value.op == "stream_sum" for value in self._values)
        self._forward = [
            Store(Slot("y"), y),
            *(Store(Slot(state_matrix(name, "new")), value) for name, value in zip(states, new)),
        ]
        self._kept: dict[Value, Value] = {}
        self.kept: dict[str, int] = {}
        self.records = {name: self._keep(value).detail.buffer for name, value in zip(records, recorded)}
        self.errors: dict[str, int] = {}
        self._backward: list[Store] = []
        self._error_names: dict[Value, str] = {}

        carried = [load(Slot(state_matrix(name, "error.new")), width) for name, width in states.items()]
        gradients = Gradients([(y, load(Slot("dy"), y.width)), *zip(new, carried)], live)
        for name, before, error in zip(states, old, carried):
            self._backward.append(
                Store(Slot(state_matrix(name, "error.old")), where(live, gradients.at[before], error))
            )
        if x in gradients.at:
            self.errors["dx"] = inputs
            self._backward.append(Store(Slot("dx"), gradients.of(x)))
        self.weight_uses = [
            WeightUse(product.detail.buffer, "x", self._error(gradients.of(loaded)))
            for product, loaded in hoisted.items()
        ]
        for product in (value for value in reversed(self._values) if value.op == "product" and value in gradients.at):
            operand = self._keep(product.args[0]).detail.buffer
            self.weight_uses.append(WeightUse(product.detail.buffer, operand, self._error(gradients.of(product))))
        for value in self._values:
            if value.op == "load" and value.detail.buffer in vectors and value in gradients.at:
                self._backward.append(Store(Slot(f"d{value.detail.buffer}"), gradients.of(value), accumulate=True))

        self._keep_what_is_costly()
        self.forward: Stores = tuple(self._forward)
        roots = substitute([store.value for store in self._backward], self._kept)
        self.backward: Stores = tuple(store._replace(value=root) for store, root in zip(self._backward, roots))
        # The gradient through a few streams' statistics is a difference of nearly equal terms.
        self.roundable = () if self.sums_over_streams else self._roundable()

    def _roundable(self) -> tuple[str, ...]:
        """The kept rows that only the backward step reads, and that it never tests for equality."""
        tests = (value for value in in_order(store.value for store in self.backward) if value.op == "equal")
        exact = {value.detail.buffer for value in in_order(tests) if value.op == "load"}
        exact |= {*self.records.values(), *(use.operand for use in self.weight_uses)}
        rows = (kept.detail.buffer for value, kept in self._kept.items() if value.width > 1)
        return tuple(name for name in rows if name not in exact)

    def _error(self, gradient: Value) -> str:
        """The matrix for the gradient at a product. Products that are simply added share one."""
        if gradient not in self._error_names:
            name = self._error_names[gradient] = f"error{len(self.errors)}"
            self.errors[name] = gradient.width
            self._backward.append(Store(Slot(name), gradient))
        return self._error_names[gradient]

    def _keep(self, value: Value) -> Value:
        """A load of `value` that still works after the forward pass."""
        if value.op == "load" and value.detail.buffer.endswith(".old"):
            return value
        if value not in self._kept:
            slot = Slot(f"{SHARED_PREFIX if value.op == 'shared' else ''}kept{len(self.kept)}")
            self.kept[slot.buffer] = max(value.width, 1)
            self._kept[value] = load(slot, value.width)
            self._forward.append(Store(slot, value))
        return self._kept[value]

    def _keep_what_is_costly(self) -> None:
        """Keep each forward value that the backward pass reads, unless it follows cheaply from others that last."""
        forward = set(self._values)
        wanted = set(in_order((store.value for store in self._backward), forward.__contains__))
        for value in reversed(self._values):
            if value in wanted and value.op in COMPARISONS:  # a mask cannot be stored, but its operands can
                wanted.update(value.args)
        at_hand: set[Value] = set()
        for value in self._values:
            fleeting = value.op in COSTLY or (value.op == "load" and value.detail.buffer.startswith("x@"))
            if value in self._kept or (not fleeting and at_hand.issuperset(value.args)):
                at_hand.add(value)
            elif value in wanted:
                self._keep(value)
                at_hand.add(value)
