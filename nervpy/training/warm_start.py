"""Starting from another checkpoint's parameters, and keeping some of them fixed."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

from nervpy import terminal
from nervpy.core.connections import INPUT, Port
from nervpy.core.dag import Node
from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.data.inputs.base import FrameInput
from nervpy.errors import NervpyError, abridge, unknown
from nervpy.runtime.model import Model, trained_on


def start_from(model: Model, path: Path) -> tuple[set[str], set[str]]:
    """Take the parameters that fit by id and shape, and the normalisation of like inputs. Returns both, by name."""
    source, metadata = read_checkpoint(checkpoint_file(path))
    params = model.params
    loaded = {p.id for p in source if p.id in params and params[p.id].trans.shape == p.trans.shape}
    saved_inputs = metadata.get("model", {}).get("inputs", {})
    relabelled = [
        name
        for name, state in saved_inputs.items()
        if name in model.inputs and state.get("classes") != model.inputs[name].state().get("classes")
    ]
    loaded -= _numbered_by(model, relabelled)
    if not loaded:
        theirs, ours = abridge(source.params), abridge(params.params)
        raise NervpyError(f"{path}: none of its parameters ({theirs}) fits this model's ({ours})")
    for id in loaded:
        params[id].trans[...] = model.gconf.device.from_host(source[id].trans)
    model.trained_on = trained_on(metadata)
    terminal.say(f"starting from {path}" + (f", whose classes of {abridge(relabelled)} differ" if relabelled else ""))
    lists = {"loaded": loaded, "left out": source.params.keys() - loaded, "newly made": params.params.keys() - loaded}
    for heading, ids in lists.items():
        terminal.say(f"  {heading}: {', '.join(sorted(ids)) or 'none'}")
    restored = set()
    for name, state in saved_inputs.items():
        each = model.inputs.get(name)
        if not isinstance(each, FrameInput):
            continue
        is_alike = each.table() == state["settings"] and each.columns == state.get("columns")
        if is_alike and model.recipe.data.sample_rate in (None, state.get("sample_rate")):
            each.restore(state)
            restored.add(name)
    return loaded, restored


def _numbered_by(model: Model, inputs: Sequence[str]) -> set[str]:
    """The parameters whose rows or columns stand for these inputs' classes: embeddings and output layers."""
    dag = model.network("train").dag
    names = model.graphs["train"].inputs
    ports = [Port(INPUT, names.index(name) + 1) for name in inputs if name in names]
    ids: set[str] = set()
    for node in (node for node in dag.nodes if any(port in node.sources for port in ports)):
        nearest: Node | None = node
        while nearest and not nearest.layer.get_params():
            nearest = dag.node(nearest.sources[0])
        ids.update(nearest.layer.get_params().params if nearest else ())
    return ids


def freeze(model: Model, patterns: Sequence[str], loaded: set[str] | None) -> None:
    """A pattern is a parameter's id or a layer's, and may have wildcards."""
    params = model.params
    layers = list(model.network("train").dag.leaves())
    for pattern in patterns:
        ids = {param.id for layer in layers if fnmatch.fnmatchcase(layer.id, pattern) for param in layer.get_params()}
        if not (ids := ids | {id for id in params.params if fnmatch.fnmatchcase(id, pattern)}):
            raise unknown("parameter", pattern, [*params.params, *(layer.id for layer in layers)])
        if loaded is not None and ids - loaded:
            raise NervpyError(f"would keep {abridge(sorted(ids - loaded))} random, as start_from has nothing that fits")
        for id in ids:
            params[id].frozen = True
    if all(param.frozen for param in params):
        raise NervpyError("the model has no parameter left to train")
