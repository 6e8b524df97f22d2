"""The Go LSTM's file, for one plain LSTM, an affine layer and a softmax. An embedding before them is folded in."""

from pathlib import Path

import numpy as np

from nervpy.core.operations import Lookup, Recurrence
from nervpy.cumat import Matrix
from nervpy.data.inputs.symbols import TextInput
from nervpy.errors import NervpyError
from nervpy.formats import from_gob, gob
from nervpy.formats.exporting import Exported, largest_difference
from nervpy.runtime.model import Model

HAS_NOTES = False


def export(model: Model) -> Exported:
    fields = _fields(model)
    first, *_ = model.frontend.inputs.values()
    content = _bare(fields, gob.FIRST_ID + 3 * isinstance(first, TextInput))
    if isinstance(first, TextInput):
        content = _backup(content, list(map(ord, first.classes)), gob.FIRST_ID)
    largest_difference(model, from_gob.decoded(content, Path("the file"), {}))
    return Exported(content)


def _fields(model: Model) -> dict[str, Matrix]:
    """Each is outputs x inputs."""
    layers = [layer for layer in model.network("decode").dag.leaves() if not layer.is_identity]
    table = found.table if isinstance(found := layers[0].operation(), Lookup) else None
    layers = layers[table is not None :]
    passes = found.passes if layers and isinstance(found := layers[0].operation(), Recurrence) else ()
    cell = passes[0].stock if len(passes) == 1 and not passes[0].reverse else None
    is_plain_lstm = cell and cell.kind == "lstm" and cell.params.keys() == {"w", "r", "b"}
    has_affine_head = len(layers) == 3 and layers[1].is_linear and not layers[1].has_memory
    if not (cell and is_plain_lstm and has_affine_head):
        found_layers = ", ".join(layer.id for layer in layers)
        raise NervpyError(
            f"the Go LSTM is one forward lstm with no options, an affine layer and a softmax, not {found_layers}"
        )
    w = cell.params["w"] if table is None else table @ cell.params["w"]
    gates = dict(zip(from_gob.GATES, zip(*(np.split(m.T, 4) for m in (w, cell.params["r"], cell.params["b"])))))
    head = {name: param.trans.T for name, param in layers[1].named_params().items()}
    fields = {name: part for k in "ifoc" for name, part in zip((f"W{k}", f"U{k}", f"Bias{k.upper()}"), gates[k])}
    return fields | {"Wy": head["ltp"], "BiasY": head.get("bp", np.zeros(len(head["ltp"])))}


def _bare(fields: dict[str, Matrix], id: int) -> bytes:
    listed = [gob.named(name, gob.INT) for name in from_gob.SIZES] + [gob.named(name, id + 1) for name in fields]
    sizes = map(gob.integer, (fields["Wi"].shape[1], *fields["Wy"].shape))
    return (
        gob.definition(id, "backends", gob.STRUCT, gob.sequence(listed))
        + gob.definition(id + 1, "[]float32", gob.SLICE, gob.integer(gob.FLOAT))
        + gob.sized(gob.integer(id) + gob.record(*sizes, *map(gob.floats, fields.values())))
    )


def _backup(bare: bytes, vocabulary: list[int], id: int) -> bytes:
    return (
        gob.definition(
            id, "backup", gob.STRUCT, gob.sequence([gob.named("Model", id + 1), gob.named("Vocabulary", id + 2)])
        )
        + gob.definition(id + 1, "Model", gob.MARSHALER)
        + gob.definition(id + 2, "vocabulary", gob.SLICE, gob.integer(gob.INT))
        + gob.sized(gob.integer(id) + gob.record(gob.sized(bare), gob.sequence(list(map(gob.integer, vocabulary)))))
    )
