from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import Value, split
from nervpy.errors import NervpyError
from nervpy.validation import Count, Whole


@register_layer("part")
class PartLayer(FormulaLayer):
    """One of `parts` equal blocks of the columns, counting from 0."""

    examples = (([6], {"index": 1, "parts": 3}), ([38], {"index": 0, "parts": 2}))

    def setup(self, index: Whole, parts: Count) -> None:
        width, left_over = divmod(self.dim_in[0], parts)
        if left_over or width < 2 or index >= parts:
            raise NervpyError(
                f"{self.dim_in[0]} columns have no part {index} of {parts} equal ones, each of two or more"
            )
        self.index, self.parts, self.dim_out = index, parts, [width]

    def formula(self, x: Value) -> Value:
        return split(x, self.parts)[self.index]
