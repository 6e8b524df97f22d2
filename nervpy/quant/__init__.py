"""All-integer inference."""

from nervpy.cumat.integer.qlstm import QLSTM
from nervpy.cumat.integer.validation import validate

__all__ = ["QLSTM", "validate"]
