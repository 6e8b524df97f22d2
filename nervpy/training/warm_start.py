"""Starting from another checkpoint's parameters, and keeping some of them fixed."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

from nervpy import terminal
from nervpy.core import ParamRepo
from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.data.inputs.base import FrameInput
from nervpy.errors import NervpyError, abridge, unknown
from nervpy.runtime.model import Model


def start_from(model: Model, path: Path) -> set[str]:
    """Take the parameters that fit by id and shape, and the normalisation of like inputs. Returns those inputs."""
    (source, metadata), params = read_checkpoint(checkpoint_file(path)), model.params
    loaded = {p.id for p in source if p.id in params and params[p.id].trans.shape == p.trans.shape}
    if not loaded:
        theirs, ours = abridge(source.params), abridge(params.params)
        raise NervpyError(f"{path}: none of its parameters ({theirs}) fits this model's ({ours})")
    for id in loaded:
        params[id].trans[...] = model.gconf.device.from_host(source[id].trans)
    terminal.say(f"starting from {path}")
    lists = {"loaded": loaded, "left out": source.params.keys() - loaded, "newly made": params.params.keys() - loaded}
    for heading, ids in lists.items():
        terminal.say(f"  {heading}: {', '.join(sorted(ids)) or 'none'}")
    restored = set()
    for name, state in metadata.get("model", {}).get("inputs", {}).items():
        each = model.inputs.get(name)
        if not isinstance(each, FrameInput) or (each.table(), each.columns) != (
            state["settings"],
            state.get("columns"),
        ):
            continue
        if model.recipe.data.sample_rate in (None, state.get("sample_rate")):
            each.restore(state)
            restored.add(name)
    return restored


def freeze(params: ParamRepo, patterns: Sequence[str]) -> None:
    """A pattern is a parameter's id or a layer's, and may have wildcards."""
    for pattern in patterns:
        ids = fnmatch.filter(params.params, pattern) + fnmatch.filter(params.params, f"{pattern}_*")
        if not ids:
            raise unknown("parameter", pattern, params.params)
        for id in ids:
            params[id].frozen = True
    if all(param.frozen for param in params):
        raise NervpyError("the model has no parameter left to train")
