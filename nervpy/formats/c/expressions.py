"""Each operation on single numbers, as a C expression. The functions that these call are in `support.c`."""

from collections.abc import Sequence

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
    return f"{'lanes_' if in_lanes else 'long_' if is_long(value) else ''}{op}({', '.join(args)})"


def _converted(value: Value, x: str) -> str:
    """Between a float and an integer."""
    grid = value.grid or value.args[0].grid
    assert grid
    scale, (low, high) = text.number(grid.scale, True), grid.limits
    if not value.grid:
        return f"((float)({text.plus(x, -grid.zero_point)}) * {scale})"
    nearest = f"{'nearest' if grid.bits < 32 else 'nearest_of_any_size'}({x} / {scale})"
    return f"clamp({text.plus(nearest, grid.zero_point)}, {low}, {high})"
