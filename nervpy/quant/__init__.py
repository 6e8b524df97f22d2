"""All-integer inference."""

from nervpy.kernels.cpu.qlstm import QLSTM
from nervpy.program.integer.lstm_validation import validate

__all__ = ["QLSTM", "validate"]
