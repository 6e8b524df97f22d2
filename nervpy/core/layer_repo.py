"""Layers by id, built from plain descriptions."""

from collections.abc import Mapping, Sequence
from typing import Any

from nervpy.core.gconf import GConf
from nervpy.core.layer import Layer
from nervpy.core.param_repo import ParamRepo
from nervpy.core.registry import layer_type
from nervpy.errors import NervpyError, located, unknown

# A layer, or its `type` and the keywords of its constructor.
type LayerSpec = Layer | Mapping[str, Any]


class LayerRepo:
    """A description with no `dim_in` is built when a graph first supplies its input widths."""

    def __init__(self, layers: Mapping[str, LayerSpec], param_repo: ParamRepo, gconf: GConf) -> None:
        self.param_repo, self.gconf = param_repo, gconf
        self.layers: dict[str, LayerSpec] = {}
        self.add_layers(layers)

    def add_layers(self, layers: Mapping[str, LayerSpec]) -> None:
        for id, spec in layers.items():
            if id in self.layers:
                raise NervpyError(f"two layers have the id {id!r}")
            self.layers[id] = spec

    def get_layer(self, id: str, dim_in: Sequence[int] | None = None) -> Layer:
        if id not in self.layers:
            raise unknown("layer", id, self.layers)
        layer = self.layers[id]
        if not isinstance(layer, Layer):
            keywords = {"dim_in": dim_in, **layer}
            with located(f"layer {id}"):
                if keywords["dim_in"] is None:
                    raise NervpyError("has no dim_in, and no graph has given it one")
                layer_class = layer_type(keywords.pop("type", ""))
            layer = self.layers[id] = layer_class(id, self.gconf, self.param_repo, **keywords)
        if dim_in is not None and layer.dim_in != list(dim_in):
            raise NervpyError(f"layer {id}: takes widths {layer.dim_in}, but is given {list(dim_in)}")
        return layer
