"""Parameters, layers and graphs."""

from nervpy.core.criterion import Criterion
from nervpy.core.dag import DAGLayer
from nervpy.core.derived import derived_passes
from nervpy.core.formula_layer import FormulaLayer
from nervpy.core.gconf import GConf
from nervpy.core.layer import Examples, Layer, Matrices
from nervpy.core.layer_repo import LayerRepo
from nervpy.core.layout import Layout
from nervpy.core.param import Param
from nervpy.core.param_repo import ParamRepo
from nervpy.core.registry import layer_types, load_plugin, register_layer
from nervpy.program.description import Description

Layer._derive_passes = derived_passes

__all__ = [
    "Criterion", "DAGLayer", "Description", "Examples", "FormulaLayer", "GConf", "Layer", "LayerRepo", "Layout",
    "Matrices", "Param", "ParamRepo", "layer_types", "load_plugin", "register_layer",
]  # fmt: skip
