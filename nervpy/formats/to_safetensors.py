"""A PyTorch state dict. Each layer with parameters is a module, named by its id."""

import re

import numpy as np
import safetensors.numpy

from nervpy.formats.base import Exported, register_format
from nervpy.formats.torch_modules import to_module
from nervpy.runtime.model import Model


@register_format(".safetensors")
def export(model: Model) -> Exported:
    tensors = {
        f"{layer.id}.{re.sub(r'_(ih|hh|hr)', lambda found: f'{found[0]}_l0', name)}": np.ascontiguousarray(tensor)
        for layer in model.network("decode").dag.leaves()
        if layer.named_params()
        for name, tensor in to_module(layer).items()
    }
    return Exported(safetensors.numpy.save(tensors, {"format": "pt"}))
