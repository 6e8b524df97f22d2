"""Passes that leave a program's results as they are."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nervpy.program.arithmetic import constant
from nervpy.program.description import Description
from nervpy.program.program import Linear, Program, Tensor, converted
from nervpy.program.values import Value, node, spread


def with_extremes(program: Program) -> Program:
    """A choice of the larger or smaller of two values becomes `maximum` or `minimum`, as in a ReLU or a clip."""

    def rule(_: Value, value: Value) -> Value:
        if value.op != "where" or value.args[0].op != "less":
            return value
        (low, high), (chosen, other) = value.args[0].args, value.args[1:]
        if (chosen, other) == (high, low):
            return node("maximum", (low, high), value.width, None, value.grid)
        if (chosen, other) == (low, high) or (chosen is low and _is_raised_to_less(other, high, low)):
            return node("minimum", (other, low), value.width, None, value.grid)
        return value

    return program.rewritten(rule)


def _is_raised_to_less(raised: Value, x: Value, limit: Value) -> bool:
    if raised.op != "maximum" or raised.args[0] is not x:
        return False
    floor = raised.args[1]
    return floor.op == limit.op == "constant" and floor.detail < limit.detail


def folded_into_products(program: Program) -> Program:
    """A constant scale or shift of a product, such as a batch norm, goes into its weights and bias.

    The product's layer then gives the result, and the layer that scaled it passes that on.
    """
    successors: dict[Value, Value] = {}

    def rule(old: Value, value: Value) -> Value:
        if value.op not in ("add", "mul"):
            return value
        for (product, other), before in zip((value.args, value.args[::-1]), (old.args, old.args[::-1])):
            is_only_use = len(program.users[before[0]]) == 1
            if product.op in ("affine", "filter") and before[1] in program.constants and is_only_use:
                successors[product] = _folded(product, value.op, other)
                return successors[product]
        return value

    def final(value: Value) -> Value:
        return final(successors[value]) if value in successors else value

    folded = program.rewritten(rule)
    return replace(folded, layers={name: tuple(map(final, outputs)) for name, outputs in folded.layers.items()})


def _folded(product: Value, op: str, other: Value) -> Value:
    weights, bias, _ = product.detail
    row, before = constant(other), bias.values if bias else np.zeros((1, product.width), np.float32)
    if op == "mul":
        return node(product.op, product.args, product.width, Linear(Tensor(weights.values * row), Tensor(before * row)))
    return node(product.op, product.args, product.width, Linear(weights, Tensor(before + row)))


def with_running_pools(program: Program, exact_mean: Callable[[Description, Value], Value] | None = None) -> Program:
    """Each pooling becomes a state, and the last frame of that. Without `exact_mean`, every mean is taken in floats."""
    d = Description()

    def rule(_: Value, value: Value) -> Value:
        if value.op == "max_pool":
            (x,) = value.args
            largest = d.state(x.width, x.grid.limits[0] if x.grid else -math.inf, x.grid)
            return d.last(d.carry(largest, node("maximum", (largest, x), x.width, None, x.grid)))
        if value.op == "mean_pool" and value.grid and exact_mean:
            return d.last(exact_mean(d, value.args[0]))
        if value.op == "mean_pool":
            x, frames, mean = converted(value.args[0], None), d.state(0), d.state(value.width)
            so_far = d.carry(mean, mean + (x - mean) / d.carry(frames, frames + 1))
            return converted(d.last(spread(so_far, value.width)), value.grid)
        return value

    return program.rewritten(rule, d.updates)
