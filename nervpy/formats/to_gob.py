"""The Go LSTM's file, for one plain LSTM, an affine layer and a softmax. An embedding before them is folded in."""

from pathlib import Path

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.inputs.symbols import TextInput
from nervpy.errors import NervpyError
from nervpy.formats import from_gob, gob
from nervpy.formats.base import Exported, largest_difference, register_format
from nervpy.formats.stock_layers import as_cells, as_linear, only_operation
from nervpy.runtime.model import Model


@register_format(".gob", has_notes=False)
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
    singles = {layer: only_operation(layer) for layer in model.decoder.leaves()}
    kinds = {layer: None if value is None else value.op for layer, value in singles.items()}
    table = next(
        (value.detail.values for value in list(singles.values())[:1] if value is not None and value.op == "lookup"),
        None,
    )
    layers = [layer for layer, kind in kinds.items() if kind != "input"][table is not None :]
    cells, head = (as_cells(layers[0]), as_linear(layers[1])) if len(layers) == 3 else ([], None)
    if not (head and [(cell.kind, set(cell.params)) for cell in cells] == [("lstm", {"w", "r", "b"})]):
        found_layers = ", ".join(layer.id for layer in layers)
        raise NervpyError(
            f"the Go LSTM is one forward lstm with no options, an affine layer and a softmax, not {found_layers}"
        )
    (cell,) = cells
    w = cell.params["w"] if table is None else table @ cell.params["w"]
    gates = dict(zip(from_gob.GATES, zip(*(np.split(m.T, 4) for m in (w, cell.params["r"], cell.params["b"])))))
    fields = {name: part for k in "ifoc" for name, part in zip((f"W{k}", f"U{k}", f"Bias{k.upper()}"), gates[k])}
    return fields | {"Wy": head[0].T, "BiasY": np.zeros(head[0].shape[1]) if head[1] is None else head[1].T}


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
