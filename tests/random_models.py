"""Small untrained models of arrays, in float and int8."""

from pathlib import Path

import numpy as np

import nervpy
from nervpy import GConf, ParamRepo
from nervpy.data.sequences import Batch, Sequences
from nervpy.quant.conversion import convert
from nervpy.recipe.recipe import Recipe


def random_model(chain, widths=(5,), classes=None, seed=0):
    rng = np.random.default_rng(seed)
    kind = {"source": "label", "classes": classes} if classes else {"source": "array"}
    names = [f"x{k}" for k in range(len(widths))]
    graphs = dict.fromkeys(("train", "decode"), f"({', '.join(names)},) >> main")
    recipe = Recipe.restore(
        "random", {"inputs": dict.fromkeys(names, kind), "layers": {"main": chain}, "model": graphs}, Path("r")
    )
    inputs = recipe.make_inputs()
    for each, width in zip(inputs.values(), widths):
        each.restore({"columns": width, "classes": list(map(str, range(classes or 0))), "counts": []})
    model = nervpy.Model(recipe, inputs, recipe.graphs(dict.fromkeys(names, ())), ParamRepo(), GConf())
    for param in model.network("decode").dag.get_params():
        param.trans += rng.uniform(-0.1, 0.1, param.trans.shape)
    return model


def in_int8(model, target="litert"):
    rng, batch = np.random.default_rng(0), {}
    for name, each in model.inputs.items():
        frames = (
            rng.integers(len(each.classes), size=(32, 40, 1))
            if each.source == "label"
            else rng.standard_normal((32, 40, each.width))
        )
        batch[name] = Sequences.pad([x[:length] for x, length in zip(frames, (40, 40, 40, 30, 20, 5, 2, 1) * 4)])
    return convert(model, Batch(batch), target)
