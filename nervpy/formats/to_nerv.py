"""The parameters alone, as Nerv's chunks."""

from nervpy.core import chunk_file
from nervpy.formats.exporting import Exported
from nervpy.runtime.model import Model

HAS_NOTES = False


def export(model: Model) -> Exported:
    return Exported(chunk_file.as_bytes(model.params))
