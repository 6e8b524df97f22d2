"""LiteRT and TFLite Micro: a call takes one block of frames and the state, and gives one frame and the next state."""

from dataclasses import replace
from typing import Any

import numpy as np

from nervpy.cumat import Value, row_softmax, sigmoid
from nervpy.formats.base import Exported, register_format
from nervpy.formats.handover import random_frames
from nervpy.formats.litert import checking
from nervpy.formats.litert.checking import dtype_of, start_of
from nervpy.formats.litert.flatbuffer import record
from nervpy.formats.litert.writer import Writer, file_grid
from nervpy.program.blocks import in_blocks
from nervpy.program.grid import Grid
from nervpy.program.program import Program, input_value
from nervpy.program.simplifying import with_extremes
from nervpy.runtime.model import Model

CHECKED_FRAMES = (1, 7, 300)
PROBABILITIES = Grid(1 / 256, -128)  # as LiteRT fixes it
COUNT = "frame.count"
LAST_STEPS = {"softmax": row_softmax, "sigmoid": sigmoid}


@register_format(".tflite")
def export(model: Model) -> Exported:
    program, last_step = _with_integer_ends(model.program())
    program = with_extremes(program)
    blocked = in_blocks(program)
    call, writer = blocked.program, Writer(blocked.program)
    states = {f"state.{k}": old for k, old in enumerate(old for old in writer.tensors if old.op == "state")}
    given = dict(zip([*(x.detail for x in program.inputs), COUNT], call.inputs))
    inputs = {name: writer.tensors[value] for name, value in (given | states).items()}
    results = {"output": call.outputs[0]} | {f"{name}.next": call.updates[old] for name, old in states.items()}
    outputs = {name: writer.copy(value) for name, value in results.items()}

    check = checking.OperatorCheck(call, writer, inputs, {outputs[name]: value for name, value in results.items()})
    rng, largest = np.random.default_rng(0), 0.0
    for count in CHECKED_FRAMES:
        frames = [x.grid.integers(k) if x.grid else k for x, k in zip(program.inputs, random_frames(model, count, rng))]
        checking.check_blocks(program, blocked, frames)
        largest = max(largest, check.largest_error(checking.calls_for(blocked, frames)))

    listed = [_notes("output", call.outputs[0])]
    if last_step:
        outputs["probabilities"] = _probabilities(writer, outputs["output"], last_step, call.outputs[0].width)
        listed.append(
            listed[0] | {"name": "probabilities", "scale": PROBABILITIES.scale, "zero_point": PROBABILITIES.zero_point}
        )
    report = {"runs_in_micro": not writer.micro_obstacle, "micro_obstacle": writer.micro_obstacle}
    interface = {
        "frames_a_call": blocked.frames,
        "delay": blocked.delay,
        "inputs": [
            _notes(name, value) | {"index": list(inputs).index(name)} for name, value in given.items() if name != COUNT
        ],
        "count": {"name": COUNT, "index": list(inputs).index(COUNT)} if COUNT in inputs else None,
        "outputs": [each | {"index": list(outputs).index(each["name"])} for each in listed],
        "state": [_state_notes(name, old, list(inputs), list(outputs)) for name, old in states.items()],
        "state_bytes": sum(start_of(old).nbytes for old in states.values()),
        **report,
    }
    unit = {"error_unit": "int8 step(s)"} if model.params.is_int8 else {}
    return Exported(writer.file.content(inputs, outputs), largest, interface, report | unit)


def _with_integer_ends(program: Program) -> tuple[Program, str | None]:
    """An int8 model's file takes integers, and gives its logits. The second result names the step after those."""
    (output,), last_step = program.outputs, None
    for logits in (value for value in program.values if value.op == "convert" and not value.grid):
        for name, step in LAST_STEPS.items():
            if step(logits) is output and logits.args[0].grid and logits.args[0].grid.bits == 8:
                output, last_step = logits, name
    ends, inputs = {}, list(program.inputs)
    for k, x in enumerate(program.inputs):
        user, *others = program.users.get(x, [None])
        if user is not None and user.op == "convert" and not others:
            inputs[k] = ends[user] = input_value(x.detail, x.width, user.grid)
    output = output.args[0] if output.op == "convert" else output
    return replace(program, inputs=tuple(inputs), outputs=(output,)).applied(ends), last_step


def _probabilities(writer: Writer, logits: int, step: str, width: int) -> int:
    y = writer.file.tensor("int8", [1, width], PROBABILITIES)
    if step == "sigmoid":
        return writer.file.operator("LOGISTIC", [logits], y)
    return writer.file.operator("SOFTMAX", [logits], y, record("SoftmaxOptions", beta=1.0))


def _notes(name: str, value: Value) -> dict[str, Any]:
    scale, zero_point, _ = file_grid(value) or Grid(1.0, 0)
    return {"name": name, "type": dtype_of(value), "width": value.width, "scale": scale, "zero_point": zero_point}


def _state_notes(name: str, state: Value, inputs: list[str], outputs: list[str]) -> dict[str, Any]:
    start = start_of(state)
    places = {"input_index": inputs.index(name), "output_index": outputs.index(f"{name}.next")}
    return {
        "input": name,
        "output": f"{name}.next",
        "type": dtype_of(state),
        "width": start.size,
        "start": start[0, 0].item(),
        **places,
    }
