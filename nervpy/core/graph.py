"""A graph as plain data, which is how recipes produce it and checkpoints keep it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nervpy.core.connections import Port, sources_in_order
from nervpy.core.dag import DAGLayer
from nervpy.core.gconf import GConf
from nervpy.core.param_repo import ParamRepo


@dataclass(frozen=True)
class Graph:
    inputs: list[str]  # the name at each <input> port
    layers: dict[str, dict[str, Any]]
    connections: dict[str, list[str]]

    def sources(self) -> dict[str, list[Port]]:
        return sources_in_order(self.connections)

    def build(self, widths: Mapping[str, int], param_repo: ParamRepo, gconf: GConf) -> DAGLayer:
        dim_in = [widths[name] for name in self.inputs]
        return DAGLayer("", gconf, param_repo, dim_in, sub_layers=self.layers, connections=self.connections)
