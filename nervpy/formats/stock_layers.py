"""What a layer is, for the formats that have only a few kinds. It goes by the layer's program."""

from nervpy.core import Layer
from nervpy.core.layer import program_of
from nervpy.cumat import Matrix, Value
from nervpy.program.simplifying import with_extremes
from nervpy.program.stages import stages
from nervpy.program.stock import StockCell, stock_cell


def only_operation(layer: Layer) -> Value | None:
    """Its output, if that is its input or one operation on it."""
    if not layer.traits.is_described:
        return None
    program = program_of(layer)
    output = program.outputs[0]
    return output if {output, *output.args} <= {output, *program.inputs} and not output.grid else None


def as_linear(layer: Layer) -> tuple[Matrix, Matrix | None] | None:
    """The weights and any bias."""
    if (value := only_operation(layer)) is None or value.op != "affine":
        return None
    return value.detail.weights.values, value.detail.bias and value.detail.bias.values


def as_cells(layer: Layer) -> list[StockCell]:
    """A forward cell and any backward one, if they are all that the layer does and have no extras."""
    if not layer.traits.is_described:
        return []
    program = with_extremes(program_of(layer))
    arithmetic = [stage for stage in stages(program) if stage.apart is None]
    cells = [stock_cell(program, stage) for stage in arithmetic if [k.op for k in stage.values] != ["concat"]]
    plain = [cell for cell in cells if cell and not cell.has_extras]
    ways = [(cell.x.op, *(arg.op for arg in cell.x.args)) for cell in plain]
    return plain if len(plain) == len(cells) and ways in ([("input",)], [("input",), ("reverse", "input")]) else []
