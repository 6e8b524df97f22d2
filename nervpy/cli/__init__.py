"""The command line: thin commands over the Python API. Each imports what it needs, so `--help` is instant."""

import atexit
import functools
import gc
import json
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import nervpy
from nervpy.cli import reports
from nervpy.errors import NervpyError
from nervpy.terminal import printable, showing_progress

Command = Callable[..., None]


class Mistake(click.ClickException):
    exit_code = 2


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nervpy", prog_name="nervpy")
def main() -> None:
    """Train small recurrent speech models from a recipe.

    Start with: nervpy train digits
    """
    # Importing Numba makes so many lasting objects that looking for cycles among them takes a noticeable time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def command(function: Command) -> click.Command:
    """Adds the options that every command has, and turns a user's mistake into a short message and exit code 2."""

    @functools.wraps(function)
    def run(plugins: tuple[str, ...], allow_pipes: bool, **arguments: Any) -> None:
        try:
            for plugin in plugins:
                nervpy.load_plugin(plugin)
            with nervpy.allow_pipes() if allow_pipes else nullcontext(), showing_progress(True):
                function(**arguments)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except NervpyError as error:
            raise Mistake(printable(error)) from None
        except MemoryError as error:
            where = "the GPU is out of memory" if type(error).__module__.startswith("cupy") else "out of memory"
            raise Mistake(f"{where}; use a smaller model, or lower gconf.batch_size or batch_frames") from None
        except Exception as error:
            from nervpy.core.registry import plugin_fault

            if fault := plugin_fault(error):
                raise Mistake(printable(fault)) from None
            raise

    click.option("--plugin", "plugins", metavar="FILE", multiple=True, help="A Python file with layers of your own.")(
        run
    )
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(run)
    click.option("--allow-pipes", is_flag=True, help="Run the commands in a corpus that you trust.")(run)
    return main.command(function.__name__.removesuffix("_"))(run)


def _overrides(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    from nervpy.recipe.document import Typed

    for pair in (pair for pair in pairs if "=" not in pair):
        raise click.BadParameter(f"write NAME=VALUE, not {pair!r}")
    return {name.strip(): Typed(value.strip()) for name, value in (pair.split("=", 1) for pair in pairs)}


set_option = click.option(
    "--set",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_overrides,
    help="Set a variable, or a key such as gconf.seed.",
)
device_option = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)


def emit(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    click.echo(json.dumps(result, default=lambda array: array.tolist()) if as_json else printable(as_text(result)))


@command
@click.argument("recipe")
@click.option("--out", metavar="DIR", help="The run's folder, new or empty.  [default: runs/NAME]")
@click.option("--resume", is_flag=True, help="Go on from the folder's latest checkpoint, if it has one.")
@set_option
@device_option
def train(recipe: str, as_json: bool, **options: Any) -> None:
    """Train RECIPE: a file, or a bundled name such as digits."""
    result = nervpy.train(recipe, **options)
    plugins = click.get_current_context().params["plugins"]
    if not result.get("rank"):
        emit(result, as_json, lambda result: reports.training(result, plugins))


@command
@click.argument("name")
@click.option("--from", "template", metavar="RECIPE|MODEL", help="A recipe to copy, or a model to fine-tune.")
@click.option("--data", metavar="PATH", help="The corpus to write the recipe for.")
def new(name: str, template: str | None, data: str | None, as_json: bool) -> None:
    """Write NAME.toml, a commented recipe to edit."""
    recipe, plugins = nervpy.new(name, template, data=data), click.get_current_context().params["plugins"]
    emit({"recipe": str(recipe)}, as_json, lambda result: reports.new_recipe(result, plugins))


@command
@click.argument("recipe")
@set_option
def check(recipe: str, set: dict[str, Any], as_json: bool) -> None:
    """Check RECIPE and all its data, and list every bad utterance."""
    result = nervpy.check(recipe, set=set, progress=True)
    emit(result, as_json, reports.checking)
    if not result["ok"]:
        raise Mistake(f"{len(result['problems'])} bad utterance(s); mend them, or set data.skip_bad = true")


@command
@click.argument("what", metavar="RECIPE|MODEL")
@click.option("--plot", metavar="FILE", help="Draw a run's learning curves and confusion matrix: .png, .svg or .pdf.")
@set_option
def show(what: str, plot: str | None, set: dict[str, Any], as_json: bool) -> None:
    """List the layers, with their size, cost and look-ahead."""
    if plot:
        nervpy.plot_run(what, plot)
    emit(nervpy.show(what, set=set), as_json, reports.layers)


@command
@click.argument("model")
@click.option("--split", type=click.Choice(["train", "valid", "test"]), default="test", show_default=True)
@click.option("--data", metavar="PATH", help="Score all of another corpus.")
@set_option
@device_option
def eval(model: str, as_json: bool, **options: Any) -> None:
    """Score MODEL, a checkpoint or a run folder, on the test set."""
    emit(nervpy.eval(model, progress=True, **options), as_json, reports.scores)


@command
@click.argument("model")
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option("--data", metavar="PATH", help="A folder or a corpus; the same as naming it as a FILE.")
@click.option(
    "-o",
    "--out",
    metavar="PATH",
    help="A file or folder for audio or frames; .ark, .npz or .txt for all results; - for an archive on stdout.",
)
@click.option(
    "--scores",
    type=click.Choice(["posteriors", "log-posteriors", "log-likelihoods"]),
    default="posteriors",
    help="What -o writes of each frame's classes.",
)
@click.option("--plot", metavar="FILE", help="Draw one file's features and outputs over time: .png, .svg or .pdf.")
@click.option("--overwrite", is_flag=True, help="Replace output files that exist.")
@click.option("--rate", type=click.IntRange(1), help="The sample rate of raw PCM.  [default: the model's]")
@click.option("--resample", is_flag=True, help="Convert audio to the model's sample rate.")
@click.option("--channel", type=click.IntRange(0), help="The channel to use, from 0.")
@set_option
@device_option
def predict(
    model: str, files: tuple[str, ...], data: str | None, out: str | None, as_json: bool, **options: Any
) -> None:
    """Label, transcribe or enhance each FILE, or all in a folder or a corpus.

    The FILE - is a stream on standard input: WAV, or raw 16-bit mono PCM. Results are printed as they change, and an
    enhancer writes raw 16-bit PCM.
    """
    from nervpy.runtime.predicting import predictions
    from nervpy.runtime.tasks import Enhancement
    from nervpy.runtime.writers import is_stdout

    if not (files := (*files, data) if data else files):
        raise click.UsageError("name at least one FILE")
    reading = {"data.resample": options["resample"] or None, "data.channel": options["channel"]}
    changes = options["set"] | {key: value for key, value in reading.items() if value is not None}
    loaded = nervpy.load(model, device=options["device"], set=changes)
    if "-" in files:
        if len(files) > 1 or out:
            raise click.UsageError("- goes alone, and writes to standard output")
        return _follow(loaded, options["rate"], as_json)
    if options["plot"]:
        if len(files) > 1 or Path(files[0]).is_dir():
            raise click.UsageError("--plot draws one file")
        nervpy.plot_prediction(loaded, files[0], options["plot"])
    failed, out = False, out or ("enhanced" if isinstance(loaded.task, Enhancement) else None)
    for result in predictions(
        loaded, files, out, overwrite=options["overwrite"], scores=options["scores"], only_job=True
    ):
        if "error" in result:
            Mistake(printable(result["error"])).show()
            failed = True
        elif not is_stdout(out):
            emit(result, as_json, reports.prediction)
    if failed:
        sys.exit(Mistake.exit_code)


def _follow(model: Any, rate: int | None, as_json: bool) -> None:
    from nervpy.runtime.streaming.pipe import follow_pipe

    if sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("pipe audio in, as in: arecord -f S16_LE | nervpy predict MODEL -")
    for result in follow_pipe(model, sys.stdin.buffer, rate):  # type: ignore[arg-type]
        if "audio" not in result or as_json:
            emit(result, as_json, lambda result: reports.prediction(result | {"file": f"{result['seconds']:.2f} s"}))
        elif sys.stdout.isatty():
            raise click.UsageError("an enhancer writes raw PCM; pipe it to a player, or redirect it to a file")
        else:
            click.echo((result["audio"] * 32768).round().clip(-32768, 32767).astype("<i2").tobytes(), nl=False)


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
@set_option
def quantize(model: str, as_json: bool, **options: Any) -> None:
    """Make an int8 model, and compare it with the float one."""
    emit(nervpy.quantize(model, progress=True, **options), as_json, reports.quantizing)


@command
@click.argument("model")
@click.option(
    "-o", "--out", metavar="FILE", required=True, help="NAME.onnx, .tflite, .nerv, .gob, or .safetensors for PyTorch."
)
@click.option("--overwrite", is_flag=True, help="Replace FILE, whatever it holds.")
def export(model: str, out: str, overwrite: bool, as_json: bool) -> None:
    """Write MODEL for another runtime, after checking it there."""
    emit(nervpy.export(model, out, overwrite=overwrite), as_json, reports.exporting)


@command
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("-o", "--out", metavar="FILE", required=True, help="The checkpoint to make, NAME.safetensors.")
@set_option
def import_(files: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make a checkpoint from another tool's model.

    Give Darknet's .cfg and .weights, the Go LSTM's gob file, or a recipe with Nerv's chunk files or with a PyTorch
    state dict in safetensors.
    """
    emit(nervpy.import_model(*files, **options), as_json, reports.importing)


@command
@click.argument("workloads", metavar="[WORKLOAD]...", nargs=-1)
@click.option("--precision", type=click.Choice(["tf32", "float32", "float16"]), help="On a GPU.  [default: tf32]")
@device_option
def bench(workloads: tuple[str, ...], device: str, precision: Any, as_json: bool) -> None:
    """Time a training step, and print a JSON line for each workload.

    kws, gru, am, blstm, lstmp, ln_small, ln_large, dnn_small, dnn_swb; all by default. stream_kws, stream_256 and
    stream_am time one frame of a stream instead.
    """
    from nervpy.benchmark import timings

    for result in timings(workloads, device, precision):
        click.echo(json.dumps(result))
