"""The commands that look at, convert or time a model."""

import json
from typing import Any

import click

import nervpy
from nervpy.cli import comparisons, reports
from nervpy.cli.base import command, device_option, emit, overwrite_option, set_option


@command
@click.argument("what", metavar="RECIPE|MODEL [MODEL]...", nargs=-1, required=True)
@click.option("--program", is_flag=True, help="Print the frame program, from samples to outputs.")
@click.option("--plot", metavar="FILE", help="Draw the learning curves and the errors of runs: .png, .svg or .pdf.")
@overwrite_option
@set_option
def show(
    what: tuple[str, ...], program: bool, plot: str | None, overwrite: bool, set: dict[str, Any], as_json: bool
) -> None:
    """List the layers, with their size, cost and look-ahead. For several runs, give one table of how they differ."""
    result = nervpy.show(*what, set=set, program=program)
    if plot:
        nervpy.plot_run([each["run"] for each in result.get("runs", ())] or what, plot, overwrite=overwrite)
    emit(result, as_json, comparisons.runs if "runs" in result else reports.program if program else reports.layers)


@command
@click.argument("model")
@click.option("--prompt", default="", help="The text to continue.")
@click.option("--length", type=click.IntRange(0), default=300, show_default=True, help="Characters to add.")
@click.option("--temperature", type=click.FloatRange(0), default=1.0, show_default=True, help="0 takes the likeliest.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def sample(model: str, prompt: str, as_json: bool, **options: Any) -> None:
    """Generate text from a language model."""
    emit({"text": nervpy.sample(model, prompt, **options)}, as_json, lambda result: str(result["text"]))


@command
@click.argument("model")
@click.option("-o", "--out", metavar="FILE", required=True, help="The int8 checkpoint, NAME.safetensors.")
@click.option("--data", metavar="PATH", help="Another corpus to calibrate and score on, split like the recipe's.")
@click.option(
    "--for",
    "target",
    type=click.Choice(["litert", "c"]),
    default="litert",
    show_default=True,
    help="With c, LSTMs get the general scheme, whose tables suit a small board.",
)
@overwrite_option
@set_option
def quantize(model: str, as_json: bool, **options: Any) -> None:
    """Make an int8 model, and compare it with the float one."""
    emit(nervpy.quantize(model, progress=True, **options), as_json, reports.quantizing)


@command
@click.argument("model")
@click.option(
    "-o",
    "--out",
    metavar="FILE",
    required=True,
    help="NAME.c, .onnx, .tflite, .nerv, .gob, or .safetensors for PyTorch.",
)
@click.option("--audio", is_flag=True, help="An ONNX graph that takes samples, and makes the features itself.")
@click.option("--measure", is_flag=True, help="Count the instructions of C on an emulated Cortex-M4 and M55.")
@overwrite_option
@set_option
def export(model: str, out: str, as_json: bool, **options: Any) -> None:
    """Write MODEL for another runtime, after checking it there."""
    emit(nervpy.export(model, out, **options), as_json, reports.exporting)


@command
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("-o", "--out", metavar="FILE", required=True, help="The checkpoint to make, NAME.safetensors.")
@overwrite_option
@set_option
def import_(files: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make a checkpoint from another tool's model.

    Give Darknet's .cfg and .weights, the Go LSTM's gob file, or a recipe with Nerv's chunk files or with a PyTorch
    state dict in safetensors.
    """
    emit(nervpy.import_model(*files, **options), as_json, reports.importing)


@command
@click.argument("workloads", metavar="[WORKLOAD]...", nargs=-1)
@click.option(
    "--precision", type=click.Choice(["auto", "float32", "bfloat16", "tf32", "float16"]), help="[default: auto]"
)
@device_option
def bench(workloads: tuple[str, ...], device: str, precision: Any, as_json: bool) -> None:
    """Time a training step, and print a JSON line for each workload.

    kws, gru, am, blstm, lstmp, ln_small, ln_large, dnn_small, dnn_swb; all by default. stream_kws, stream_256 and
    stream_am time one frame of a stream instead.
    """
    from nervpy.benchmark import timings

    for result in timings(workloads, device, precision):
        click.echo(json.dumps(result))
