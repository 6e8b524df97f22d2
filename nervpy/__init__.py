"""Train small recurrent speech models from a recipe."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if not Path(__path__[0], "layers").is_dir():  # a checkout without symlinks keeps layers, conf and recipes one level up
    __path__.append(str(Path(__path__[0]).parent))

# Names are imported when first used, so that `nervpy --help` does not wait for NumPy.
_HOMES = {
    "nervpy.core": (
        *("Criterion", "DAGLayer", "FormulaLayer", "GConf", "Layer", "LayerRepo", "Layout", "Param", "ParamRepo"),
        *("Description", "load_plugin", "register_layer"),
    ),
    "nervpy.data.recordings": ("allow_pipes",),
    "nervpy.formats.importing": ("import_model",),
    "nervpy.plots": ("plot_prediction", "plot_run"),
    "nervpy.errors": ("NervpyError", "NervpyWarning"),
    "nervpy.formats.exporting": ("export",),
    "nervpy.quant.quantizer": ("quantize",),
    "nervpy.wizard.starter": ("new",),
    "nervpy.runtime.model": ("Model", "load"),
    "nervpy.predicting.aligning": ("align",),
    "nervpy.predicting.files": ("predict",),
    "nervpy.predicting.sampling": ("sample",),
    "nervpy.scoring.evaluation": ("eval",),
    "nervpy.tasks": ("Task", "register_task"),
    "nervpy.formats.base": ("Exported", "register_format"),
    "nervpy.benchmark": ("bench",),
    "nervpy.inspection": ("check", "show"),
    "nervpy.training.trainer": ("train",),
    "nervpy.sweeping": ("sweep",),
}
_SUBMODULES = ("cumat", "layers", "quant", "tasks", "testing")

if TYPE_CHECKING:
    from nervpy.benchmark import bench as bench
    from nervpy.core import *  # noqa: F403
    from nervpy.data.recordings import allow_pipes as allow_pipes
    from nervpy.errors import NervpyError as NervpyError
    from nervpy.errors import NervpyWarning as NervpyWarning
    from nervpy.formats.base import Exported as Exported
    from nervpy.formats.base import register_format as register_format
    from nervpy.formats.exporting import export as export
    from nervpy.formats.importing import import_model as import_model
    from nervpy.inspection import check as check
    from nervpy.inspection import show as show
    from nervpy.plots import plot_prediction as plot_prediction
    from nervpy.plots import plot_run as plot_run
    from nervpy.predicting.aligning import align as align
    from nervpy.predicting.files import predict as predict
    from nervpy.predicting.sampling import sample as sample
    from nervpy.quant.quantizer import quantize as quantize
    from nervpy.runtime.model import Model as Model
    from nervpy.runtime.model import load as load
    from nervpy.scoring.evaluation import eval as eval
    from nervpy.sweeping import sweep as sweep
    from nervpy.tasks import Task as Task
    from nervpy.tasks import register_task as register_task
    from nervpy.training.trainer import train as train
    from nervpy.wizard.starter import new as new


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"nervpy.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'nervpy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_SUBMODULES, *(name for names in _HOMES.values() for name in names)])
