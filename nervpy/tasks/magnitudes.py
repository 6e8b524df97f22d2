"""Denoising by a model that gives the clean spectrum's magnitudes, not a mask."""

from typing import Any

from nervpy.tasks.base import TaskModel, register_task
from nervpy.tasks.denoise import Denoising, lacks_clean_target

SILENT = 1e-20  # a bin with less has no phase to keep


@register_task("magnitudes")
class CleanMagnitudes(Denoising):
    long_template = None

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        if needed := lacks_clean_target(model):
            return needed
        settings = model.inputs[model.target or ""].settings
        in_own_units = (settings.features, settings.normalize) == ("magnitude", "none")
        return None if in_own_units else 'a target with features = "magnitude" and normalize = "none"'

    @classmethod
    def is_implied(cls, model: TaskModel) -> bool:
        return not cls.needs(model)

    def gains(self, output: Any, magnitudes: Any) -> Any:
        return output * (output > 0) / (magnitudes + SILENT)
