"""All-integer inference."""

from nervpy.kernels.integer.qlstm import QLSTM
from nervpy.kernels.integer.validation import validate

__all__ = ["QLSTM", "validate"]
