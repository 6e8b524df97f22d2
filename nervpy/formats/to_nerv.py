"""The parameters alone, as Nerv's chunks."""

from nervpy.core import chunk_file
from nervpy.formats.base import Exported, register_format
from nervpy.runtime.model import Model


@register_format(".nerv", has_notes=False)
def export(model: Model) -> Exported:
    return Exported(chunk_file.as_bytes(model.params))
