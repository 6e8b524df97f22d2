"""A recipe's [inputs]: each turns utterances into one of a graph's input matrices."""

from collections.abc import Mapping
from typing import Any

from nervpy.data.inputs.activity import ActivityInput
from nervpy.data.inputs.array import ArrayInput
from nervpy.data.inputs.audio import ComplexInput, MagnitudeInput, MelInput, MFCCInput, SpectrumInput
from nervpy.data.inputs.base import Input
from nervpy.data.inputs.stored import AlignmentInput, FeaturesInput, IVectorInput
from nervpy.data.inputs.symbols import LabelInput, TextInput
from nervpy.data.inputs.transcript import TranscriptInput
from nervpy.errors import unknown
from nervpy.validation import SettingError, from_table

__all__ = ["Input", "make_input"]

FEATURES: dict[str, type[Input]] = {
    "fbank": MelInput,
    "mfcc": MFCCInput,
    "spectrum": SpectrumInput,
    "magnitude": MagnitudeInput,
    "complex": ComplexInput,
}
SOURCES: dict[str, type[Input] | None] = {
    "audio": None,  # chosen by `features`
    "clean": None,
    "array": ArrayInput,
    "features": FeaturesInput,
    "ivector": IVectorInput,
    "alignment": AlignmentInput,
    "label": LabelInput,
    "activity": ActivityInput,
    "transcript": TranscriptInput,
    "text": TextInput,
    "next_text": TextInput,
}


def make_input(name: str, table: Mapping[str, Any]) -> Input:
    source, features = str(table.get("source")), str(table.get("features", "fbank"))
    if source not in SOURCES:
        raise SettingError("source", unknown("source", source, SOURCES) if "source" in table else "needs a source")
    if (kind := SOURCES[source] or FEATURES.get(features)) is None:
        raise SettingError("features", unknown("kind of features", features, FEATURES))
    return kind(name, from_table(kind.Settings, table))
