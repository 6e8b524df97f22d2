"""The Go LSTM's files: the bare model, or the trainer's backup with its vocabulary."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, abridge, located
from nervpy.files import accessing
from nervpy.formats.gob import Decoder
from nervpy.formats.importing import fill, made_recipe
from nervpy.runtime.model import Model

SIZES = ("InputSize", "OutputSize", "HiddenSize")
GATES = "ifco"  # in our order


def takes(files: Sequence[Path]) -> bool:
    if len(files) != 1:
        return False
    with accessing(files[0]), files[0].open("rb") as file:
        return files[0].suffix.lower() == ".gob" or b"\x03\x01\x01" in file.read(8)  # it opens by defining a struct


def load(files: Sequence[Path], overrides: Mapping[str, Any]) -> Model:
    with accessing(files[0]):
        return decoded(files[0].read_bytes(), files[0], overrides)


def decoded(content: bytes, path: Path, overrides: Mapping[str, Any]) -> Model:
    with located(path):
        fields = Decoder(content).first_value()
        vocabulary = None
        if isinstance(fields, dict) and isinstance(fields.get("Model"), Decoder):
            fields, vocabulary = fields["Model"].first_value(), fields.get("Vocabulary", [])
        if not isinstance(fields, dict):
            raise NervpyError("is not the Go LSTM's: it has no fields")
        if not all(isinstance(fields.get(name), int) and fields[name] > 0 for name in SIZES):
            raise NervpyError(f"is not the Go LSTM's: it has {abridge(fields)}")
        inputs, outputs, hidden = (fields[name] for name in SIZES)
        values = {
            "lstm0_w": np.hstack([_matrix(fields, f"W{k}", hidden, inputs) for k in GATES]),
            "lstm0_r": np.hstack([_matrix(fields, f"U{k}", hidden, hidden) for k in GATES]),
            "lstm0_b": np.hstack([_matrix(fields, f"Bias{k.upper()}", hidden, 1) for k in GATES]),
            "affine0_ltp": _matrix(fields, "Wy", outputs, hidden),
            "affine0_bp": _matrix(fields, "BiasY", outputs, 1),
        }
        table = _for_arrays(inputs, outputs) if vocabulary is None else _for_text(vocabulary, inputs, outputs)
        graphs = {"train": "(x >> main, y) >> softmax_ce()", "decode": "x >> main >> softmax()"}
        table |= {"layers": {"main": f"lstm({hidden}) >> affine({outputs})"}, "model": graphs}
        model = made_recipe(path, table, overrides)
    fill(model.params, values, path)
    return model


def _matrix(fields: Mapping[str, Any], name: str, outputs: int, inputs: int) -> Matrix:
    values = fields.get(name)
    if not isinstance(values, np.ndarray) or len(values) != outputs * inputs:
        raise NervpyError(
            f"its {name} should have {outputs} x {inputs} numbers, but has {np.size(fields.get(name, ()))}"
        )
    return values.reshape(outputs, inputs).T


def _for_arrays(inputs: int, outputs: int) -> dict[str, Any]:
    ports = {"x": {"source": "array", "columns": inputs}, "y": {"source": "label", "classes": outputs}}
    return {"data": {"format": "arrays"}, "inputs": ports}


def _for_text(vocabulary: Any, inputs: int, outputs: int) -> dict[str, Any]:
    is_text = isinstance(vocabulary, list) and all(
        isinstance(k, int) and 0 <= k <= sys.maxunicode and not 0xD800 <= k <= 0xDFFF for k in vocabulary
    )
    if not is_text or not len(set(vocabulary)) == len(vocabulary) == inputs == outputs:
        raise NervpyError(
            f"its vocabulary must be different characters, one for each of {inputs} inputs and {outputs} outputs"
        )
    classes = list(map(chr, vocabulary))
    return {
        "gconf": {"optimizer": "rmsprop", "lrate": 0.001, "clip_value": 5, "chunk_steps": 30},
        "data": {"format": "text", "valid": 0.05, "test": False},
        "inputs": {
            "x": {"source": "text", "classes": classes, "one_hot": True},
            "y": {"source": "next_text", "classes": classes},
        },
    }
