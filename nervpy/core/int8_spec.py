"""How a graph holds an integer program: as a layer of the type `int8`, whose tensors are parameters."""

from typing import Any

from nervpy.core.param import Param
from nervpy.core.param_repo import ParamRepo
from nervpy.program.program import Program
from nervpy.program.storage import stored


def int8_spec(id: str, program: Program, params: ParamRepo, gives_probabilities: bool) -> dict[str, Any]:
    """The layer's description. Its tensors are added to `params`."""
    table, arrays = stored(program)
    for name, array in arrays.items():
        params.add(Param(f"{id}_{name}", array))
    return {"type": "int8", "program": table, "probabilities": gives_probabilities}
