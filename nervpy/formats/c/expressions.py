"""Each operation on single numbers, as a C expression. The functions that these call are in `support.c`."""

from collections.abc import Sequence
from itertools import accumulate

from nervpy.errors import NervpyError
from nervpy.formats.c import text
from nervpy.formats.c.bounds import Bounds
from nervpy.program.values import Value

OPERATORS = {"add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})"}
CHOICES = {"less": "({} < {})", "equal": "({} == {})", "where": "({} ? {} : {})"}
FLOATS = {
    **OPERATORS,
    **CHOICES,
    "div": "({} / {})",
    "maximum": "float_maximum({}, {})",
    "minimum": "float_minimum({}, {})",
    "sigmoid": "sigmoid({})",
    "tanh": "tanhf({})",
    "exp": "expf({})",
    "log": "logarithm({})",
    "sqrt": "sqrtf({})",
}
BITS = {"shift_right": "({} >> {})", "bit_and": "({} & {})"}
# A function of the operation's name does each of these: `clamp` on 32 bits, `long_clamp` on 64, and `lanes_clamp`.
CALLED = ("maximum", "minimum", "clamp", "shift_left", "round_right", "high_multiply", "scale_down")
IN_LANES = (*OPERATORS, *CHOICES, *BITS, *CALLED, "gather")


def is_long(value: Value) -> bool:
    return any(each.grid and each.grid.bits == 64 for each in (value, *value.args))


def working_type(value: Value, in_lanes: bool = False) -> str:
    if value.op in ("less", "equal"):
        return "lane_flags" if in_lanes else "int"
    return "float" if not value.grid else "lanes" if in_lanes else "int64_t" if is_long(value) else "int32_t"


def expression(value: Value, args: Sequence[str], bounds: Bounds, in_lanes: bool = False) -> str:
    op = value.op
    if op == "convert":
        return _converted(value, args[0])
    if value.grid and not is_long(value) and (short := _with_a_constant(value, args[0], "lanes_" * in_lanes)):
        return short
    if op == "where" and in_lanes:
        return f"lanes_where({', '.join(args)})"
    if not value.grid and op in FLOATS:
        return FLOATS[op].format(*args)
    if op in CHOICES and in_lanes:
        return f"lanes_{op}({', '.join(args)})"
    if is_long(value) and op in OPERATORS:
        return OPERATORS[op].format(f"(int64_t){args[0]}", args[1])
    if value.grid and (form := (OPERATORS | CHOICES | BITS).get(op)):
        return form.format(*args)
    if not value.grid or op not in (*CALLED, "floor_divide"):
        raise NervpyError(f"the operation {op} is for training alone")
    if op == "scale_down" and not is_long(value) and bounds.of(value.args[2])[0] > 0:
        op = "scale_down_by_some"
    return f"{'lanes_' if in_lanes else 'long_' if is_long(value) else ''}{op}({', '.join(map(bare, args))})"


def _with_a_constant(value: Value, x: str, prefix: str) -> str | None:
    """These have instructions of their own, or need none."""
    if not value.args[1:] or any(arg.op != "constant" for arg in value.args[1:]):
        return None
    first, *_ = numbers = [arg.detail for arg in value.args[1:]]
    if value.op in ("add", "sub", "shift_left", "shift_right", "round_right") and not first:
        return x
    if value.op == "shift_right":
        return f"({x} >> {first})"
    if value.op in ("shift_left", "round_right") and prefix:
        return f"lanes_{value.op}_by({x}, {first})"
    return _clamped(x, first, numbers[-1], prefix) if value.op == "clamp" else None


def _clamped(x: str, low: int, high: int, prefix: str = "") -> str | None:
    if 0 < high == -low - 1 < 2**30 and not high & high + 1:
        return f"{prefix}saturate({bare(x)}, {high.bit_length() + 1})"
    return None


def bare(code: str) -> str:
    """Without the brackets around the whole."""
    depths = list(accumulate((k == "(") - (k == ")") for k in code))
    return code[1:-1] if code.startswith("(") and all(depths[:-1]) else code


def _converted(value: Value, x: str) -> str:
    """Between a float and an integer."""
    grid = value.grid or value.args[0].grid
    assert grid
    scale, (low, high) = text.number(grid.scale, True), grid.limits
    if not value.grid:
        return f"((float)({text.plus(x, -grid.zero_point)}) * {scale})"
    nearest = f"{'nearest' if grid.bits < 32 else 'nearest_of_any_size'}({x} / {scale})"
    steps = text.plus(nearest, grid.zero_point)
    return _clamped(steps, low, high) or f"clamp({steps}, {low}, {high})"
