"""Darknet's recurrent networks: a .cfg and its .weights."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import ACTIVATIONS, Matrix
from nervpy.errors import NervpyError, abridge, located, unknown
from nervpy.formats.darknet_files import Block, Section, Weights, read_cfg
from nervpy.formats.importing import fill, made_recipe
from nervpy.runtime.model import Model

RENAMED = {"logistic": "sigmoid"}
NOT_READ = ("dontload", "dontloadscales", "tree", "spatial", "onlyforward", "stopbackward", "xnor")
STATISTICS = ("scale", "mean", "variance")


def takes(files: Sequence[Path]) -> bool:
    return any(file.suffix.lower() in (".cfg", ".weights") for file in files)


def load(files: Sequence[Path], overrides: Mapping[str, Any]) -> Model:
    if len(files) != 2 or [file.suffix.lower() for file in files].count(".cfg") != 1:
        raise NervpyError(f"{abridge(files)}: a Darknet model is one .cfg and one file of weights")
    cfg, weights = sorted(files, key=lambda file: file.suffix.lower() != ".cfg")
    net, *sections = read_cfg(cfg)
    inputs = net.whole("inputs", net.whole("height", 0) * net.whole("width", 0) * net.whole("channels", 0), least=1)
    network = _Network(Weights(weights), inputs)
    for number, section in enumerate(sections):
        network.add(section, f"{section.kind}{number}")
    network.file.require_end()
    if not network.values:
        raise NervpyError(f"{cfg}: has no layer with weights")
    with located(cfg):
        model = made_recipe(cfg, _recipe(net, inputs, network), overrides)
    fill(model.params, network.values, weights)
    return model


def _recipe(net: Section, inputs: int, network: "_Network") -> dict[str, Any]:
    is_classifier = network.chain[-1] == "softmax()" and network.width > 1
    target = (
        {"source": "label", "classes": network.width}
        if is_classifier
        else {"source": "array", "columns": network.width}
    )
    steps = {
        "lrate": net.real("learning_rate", 0.001),
        "momentum": net.real("momentum", 0.9),
        "wcost": net.real("decay", 0.0001),
    }
    return {
        "gconf": {"optimizer": "darknet", **steps},
        "data": {"format": "arrays"},
        "inputs": {"x": {"source": "array", "columns": inputs}, "y": target},
        "layers": {"main": " >> ".join(network.chain[:-1] if is_classifier else network.chain)},
        "model": {
            "train": f"(x >> main, y) >> {'softmax_ce' if is_classifier else 'mse'}()",
            "decode": "x >> main" + " >> softmax()" * is_classifier,
        },
    }


class _Network:
    """A chain in the wiring language, and its parameters by id."""

    def __init__(self, file: Weights, width: int) -> None:
        self.file = file
        self.width = width
        self.chain: list[str] = []
        self.values: dict[str, Matrix] = {}

    def add(self, section: Section, id: str) -> None:
        kinds: dict[str, Callable[[Section, str], None]] = {
            "connected": self._connected,
            "rnn": self._rnn,
            "gru": self._gru,
            "lstm": self._lstm,
            "softmax": self._softmax,
            "dropout": lambda *_: self.chain.append(f"dropout({section.real('probability', 0.2)})"),
            "cost": lambda *_: None,
        }
        if section.kind not in kinds:
            raise NervpyError(f"{section.place}: cannot be imported; only {', '.join(kinds)} can")
        for key in NOT_READ:
            if section.options.get(key, "0") != "0":
                raise NervpyError(f"{section.place}: the key {key} cannot be imported")
        kinds[section.kind](section, id)

    def _connected(self, section: Section, id: str) -> None:
        block = self.file.block(section, self.width, size := section.whole("output", 1, least=1))
        if block.scale is None:
            self._layer(f"affine({size}", id, size, ltp=block.weights, bp=block.bias)
        else:
            self._layer(f"affine({size}, bias=false", id, size, ltp=block.weights)
            statistics = {k: getattr(block, k) for k in STATISTICS}
            self._layer("batch_norm(momentum=0.95", f"{id}_norm", size, bp=block.bias, **statistics)
        if (name := _activation(section)) != "linear":
            self.chain.append(f"activation({name!r})")

    def _rnn(self, section: Section, id: str) -> None:
        size = section.whole("hidden", 1, least=1)
        name = _activation(section)
        fed, own = (self.file.block(section, width, size).folded() for width in (self.width, size))
        own_name = {1: "sigmoid", 2: "loggy"}.get(section.whole("logistic", 0), name)
        options = f"activation={name!r}, state_activation={own_name!r}, shortcut={bool(section.whole('shortcut', 0))}"
        self._layer(f"darknet_rnn({size}, {options}", id, size, w=fed.weights, b=fed.bias, r=own.weights, b_r=own.bias)
        self._connected(section, f"{id}_output")

    def _gru(self, section: Section, id: str) -> None:
        self.file.require_known_gate_order(section)
        size = section.whole("output", 1, least=1)
        fed, own = ({k: self.file.block(section, width, size).folded() for k in "zrn"} for width in (self.width, size))
        values = {"w": _joined(fed, "rzn", "weights"), "r": _joined(own, "rz", "weights"), "r_n": own["n"].weights}
        bias = _joined(fed, "rzn", "bias") + _joined(own, "rzn", "bias")
        self._layer(f"gru({size}, reset='before', activation='sigmoid'", id, size, b=bias, **values)

    def _lstm(self, section: Section, id: str) -> None:
        self.file.require_known_gate_order(section)
        size = section.whole("output", 1, least=1)
        sides = {
            side: {k: self.file.block(section, width, size) for k in "figo"}
            for side, width in (("r", size), ("w", self.width))
        }
        values = {side: _joined(gates, "ifgo", "weights") for side, gates in sides.items()}
        own_bias, bias = (_joined(gates, "ifgo", "bias") for gates in sides.values())
        if sides["w"]["f"].scale is None:
            self._layer(f"lstm({size}", id, size, b=bias + own_bias, **values)
        else:
            values |= {f"{side}_{k}": _joined(gates, "ifgo", k) for side, gates in sides.items() for k in STATISTICS}
            self._layer(f"bn_lstm({size}", id, size, b=bias, b_r=own_bias, **values)

    def _softmax(self, section: Section, id: str) -> None:
        groups, temperature = section.whole("groups", 1, least=1), section.real("temperature", 1)
        if not temperature > 0 or self.width % groups or groups > 1000:
            raise NervpyError(
                f"{section.place}: needs a positive temperature, and up to 1000 groups that divide {self.width}"
            )
        self.chain += [f"combiner([{1 / temperature}])"] * (temperature != 1)
        parts = ", ".join(f"part({k}, {groups}) >> softmax()" for k in range(groups))
        self.chain.append(f"({parts}) >> concat()" if groups > 1 else "softmax()")

    def _layer(self, call: str, id: str, width: int, **values: Matrix) -> None:
        self.chain.append(f"{call}, id={id!r})")
        self.values |= {f"{id}_{name}": matrix for name, matrix in values.items()}
        self.width = width


def _activation(section: Section) -> str:
    name = section.options.get("activation", "logistic")
    if (ours := RENAMED.get(name, name)) not in ACTIVATIONS or name in RENAMED.values():
        raise NervpyError(
            f"{section.place}: {unknown('activation', name, {*ACTIVATIONS, *RENAMED} - {*RENAMED.values()})}"
        )
    return ours


def _joined(gates: Mapping[str, Block], order: str, part: str) -> Matrix:
    return np.hstack([getattr(gates[gate], part) for gate in order])
