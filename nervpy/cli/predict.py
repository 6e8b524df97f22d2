"""`nervpy predict` and `nervpy align`."""

import sys
from pathlib import Path
from typing import Any

import click

import nervpy
from nervpy.cli import reports
from nervpy.cli.base import Mistake, command, device_option, emit, overwrite_option, set_option
from nervpy.terminal import printable


@command
@click.argument("model")
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option("--data", metavar="PATH", help="A folder or a corpus; the same as naming it as a FILE.")
@click.option("--split", type=click.Choice(["train", "valid", "test"]), help="That part of the model's own corpus.")
@click.option(
    "-o",
    "--out",
    metavar="PATH",
    help="A file or folder for audio or frames; .srt or .vtt for captions; .ark, .npz, .txt or .ctm for all results; "
    "- for an archive on stdout.",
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
@click.option("--resample/--no-resample", default=None, help="Convert other rates (the default), or refuse them.")
@click.option("--channel", type=click.IntRange(0), help="The channel to use, from 0.  [default: all, mixed]")
@set_option
@device_option
def predict(
    model: str, files: tuple[str, ...], data: str | None, out: str | None, as_json: bool, **options: Any
) -> None:
    """Label, transcribe or enhance each FILE, or all in a folder or a corpus.

    The FILE - is a stream on standard input: a file in any format, or raw 16-bit mono PCM. Results are printed as they
    change, and an enhancer writes raw 16-bit PCM at the input's rate and in its channels.
    """
    from nervpy.predicting.files import predictions
    from nervpy.predicting.writers import is_stdout

    if not (files := (*files, data) if data else files) and not options["split"]:
        raise click.UsageError("name at least one FILE, or a --split")
    reading = {"data.resample": options["resample"], "data.channel": options["channel"]}
    changes = options["set"] | {key: value for key, value in reading.items() if value is not None}
    loaded = nervpy.load(model, device=options["device"], set=changes)
    if "-" in files:
        if len(files) > 1 or out or options["split"]:
            raise click.UsageError("- goes alone, and writes to standard output")
        return _follow(loaded, options["rate"], as_json)
    if options["plot"]:
        if len(files) != 1 or options["split"] or (Path(files[0]).exists() and not Path(files[0]).is_file()):
            raise click.UsageError("--plot draws one file, not a split, a folder or a pipe")
        nervpy.plot_prediction(loaded, files[0], options["plot"], overwrite=options["overwrite"])
    failed, out = False, out or ("enhanced" if loaded.task.gives_audio else None)
    chosen = {name: options[name] for name in ("split", "overwrite", "scores")}
    for result in predictions(loaded, files, out, only_job=True, **chosen):
        if "error" in result:
            Mistake(printable(result["error"])).show()
            failed = True
        elif not is_stdout(out):
            emit(result, as_json, reports.prediction)
    if failed:
        sys.exit(Mistake.exit_code)


@command
@click.argument("model")
@click.argument("corpus")
@click.option("-o", "--out", metavar="FILE", required=True, help="NAME.ctm for word times, NAME.mlf for frame labels.")
@overwrite_option
@set_option
def align(model: str, corpus: str, out: str, as_json: bool, **options: Any) -> None:
    """Find when each word of a CORPUS's transcripts is said."""
    result = {"utterances": len(nervpy.align(model, corpus, out, **options)), "output": out}
    emit(result, as_json, "Wrote {output}, with {utterances:,} utterances.".format_map)


def _follow(model: Any, rate: int | None, as_json: bool) -> None:
    from nervpy.data.audio.writing import as_pcm
    from nervpy.predicting.pipe import follow_pipe

    if sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("pipe audio in, as in: arecord -f S16_LE | nervpy predict MODEL -")
    for result in follow_pipe(model, sys.stdin.buffer, rate):
        if "audio" not in result or as_json:
            emit(result, as_json, lambda result: reports.prediction(result | {"file": f"{result['seconds']:.2f} s"}))
        elif sys.stdout.isatty():
            raise click.UsageError("an enhancer writes raw PCM; pipe it to a player, or redirect it to a file")
        else:
            click.echo(as_pcm(result["audio"]), nl=False)
