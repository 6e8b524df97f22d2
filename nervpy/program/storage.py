"""A program as a checkpoint keeps it: a list of its values for JSON, and named arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nervpy.program.grid import Array, Grid
from nervpy.program.integer.lstm_tensors import Tensors
from nervpy.program.program import Linear, Program, State, Tensor, Window
from nervpy.program.values import Value, node


def stored(program: Program) -> tuple[dict[str, Any], dict[str, Array]]:
    """Each value is [operation, arguments, width, grid, detail], and others refer to it by its place in the list."""
    values = list(dict.fromkeys([*program.inputs, *program.values]))
    places = {value: place for place, value in enumerate(values)}
    arrays: dict[str, Array] = {}

    def kept(array: Array) -> str:
        arrays[name := f"t{len(arrays)}"] = array
        return name

    def detail(given: Any) -> Any:
        match given:
            case Tensor():
                return {"tensor": kept(given.values)}
            case Linear():
                return {"linear": [each and kept(each.values) for each in given]}
            case Window(offsets, stride, repeats_edges):
                return {"window": [offsets.start, offsets.stop, offsets.step, stride, repeats_edges]}
            case State(start):
                return {"state": start}
            case Tensors():
                return {"lstm": {name: kept(k) if k.ndim else k.item() for name, k in given.named.items()}}
        return given

    table = {
        "values": [[k.op, [places[arg] for arg in k.args], k.width, k.grid, detail(k.detail)] for k in values],
        "updates": [[places[old], places[new]] for old, new in program.updates.items() if old in places],
        "inputs": len(program.inputs),
        "outputs": [places[value] for value in program.outputs],
    }
    return table, arrays


def restored(table: Mapping[str, Any], array: Callable[[str], Array]) -> Program:
    def tensor(name: str | None) -> Any:
        return name and Tensor(array(name))

    readers: dict[str, Callable[[Any], Any]] = {
        "tensor": tensor,
        "linear": lambda names: Linear(*map(tensor, names)),
        "window": lambda numbers: Window(range(*numbers[:3]), *numbers[3:]),
        "state": State,
        "lstm": lambda named: Tensors({k: array(v) if isinstance(v, str) else np.asarray(v) for k, v in named.items()}),
    }
    values: list[Value] = []
    for op, args, width, grid, detail in table["values"]:
        if isinstance(detail, dict):
            ((kind, content),) = detail.items()
            detail = readers[kind](content)
        values.append(node(op, tuple(values[k] for k in args), width, detail, grid and Grid(*grid)))
    updates = {values[old]: values[new] for old, new in table["updates"]}
    return Program(tuple(values[: table["inputs"]]), tuple(values[k] for k in table["outputs"]), updates)
