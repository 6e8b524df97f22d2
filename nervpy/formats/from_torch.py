"""A PyTorch state dict in safetensors, with a recipe that has the same layers."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nervpy.core import Layer, tensor_file
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, abridge, located
from nervpy.formats.importing import fill, recipe_and_rest, untrained
from nervpy.formats.torch_modules import Module, fits, from_module, to_module
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.model import Model


def takes(files: Sequence[Path]) -> bool:
    return any(file.suffix.lower() in (".safetensors", ".pt", ".pth") for file in files)


def load(files: Sequence[Path], overrides: Mapping[str, Any]) -> Model:
    recipe, (path, *others) = recipe_and_rest(files)
    if path.suffix.lower() != ".safetensors":
        raise NervpyError(
            f"{path}: a pickle can run code; save with safetensors.torch.save_file(model.state_dict(), ...)"
        )
    if not recipe or others:
        raise NervpyError(f"{path}: a state dict holds no network, so name it alone with one recipe")
    tensors, metadata = tensor_file.read(path)
    if metadata:
        raise NervpyError(f"{path}: is a nervpy checkpoint already")
    model = untrained(Recipe.load(recipe, overrides))
    modules = _modules(tensors)
    values: dict[str, Matrix] = {}
    layers = [layer for layer in model.network("train").dag.leaves() if layer.named_params()]
    with located(path):
        for layer in sorted(layers, key=lambda layer: layer.id not in modules):  # those that are named choose first
            params = layer.named_params()
            if not all(param.id in values for param in params.values()):
                module = modules.pop(_match(layer, modules))
                values |= {params[name].id: matrix for name, matrix in from_module(layer, module).items()}
        if modules:
            raise NervpyError(f"no layer of the recipe takes its {abridge(modules, 10)}")
    fill(model.params, values, path)
    return model


def _modules(tensors: Mapping[str, Matrix]) -> dict[str, Module]:
    """By name, with _ for each dot. Each layer of a stacked cell is a module: lstm_l0, lstm_l1..."""
    modules: dict[str, Module] = {}
    for name in sorted(tensors, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)):
        owner, _, own = name.rpartition(".")
        number = re.search(r"_l\d+", own)
        is_stacked = number and f"{owner}.weight_ih_l1".lstrip(".") in tensors
        key = owner.replace(".", "_") + (number[0] if number and is_stacked else "")
        modules.setdefault(key, {})[re.sub(r"_l\d+", "", own)] = tensors[name]
    return modules


def _match(layer: Layer, modules: Mapping[str, Module]) -> str:
    """The module of the layer's id or, failing that, of its shape. Of several, only numbers may decide the order."""
    names = [name for name in ([layer.id] if layer.id in modules else modules) if fits(layer, modules[name])]
    if not names:
        wanted = _shapes(to_module(layer))
        left = abridge(f"{name} ({_shapes(each)})" for name, each in modules.items())
        raise NervpyError(
            f"layer {layer.id} needs a module with {wanted}, and there is {f'only {left}' if left else 'none left'}"
        )
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        raise NervpyError(f"layer {layer.id} could be {' or '.join(names)}; say which, as in id='{names[0]}'")
    return names[0]


def _shapes(module: Module) -> str:
    return ", ".join(f"{name} {'x'.join(map(str, tensor.shape))}" for name, tensor in module.items())
