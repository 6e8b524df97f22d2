"""Pictures of a run and of a prediction."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, needs_extra, unknown
from nervpy.files import PathLike, read_text
from nervpy.outputs import Outputs
from nervpy.runtime.model import Model, load
from nervpy.terminal import printable
from nervpy.training.run_folder import METRICS, SCORES

SUFFIXES = (".png", ".svg", ".pdf")
SCORE_NAMES = {"wer": "word errors", "accuracy": "accuracy", "si_sdr": "SI-SDR, dB"}
CREATOR = "nervpy --plot"  # in each picture's metadata, so that the next may replace it
CURVES_DRAWN, NUMBERED_CLASSES, LABEL_CHARACTERS = 8, 15, 24


def plot_run(run: PathLike, out: PathLike, *, overwrite: bool = False) -> None:
    """The learning curves and, once a classifier's run has ended, its confusion matrix."""
    folder = Path(run) if Path(run).is_dir() else Path(run).parent
    records = _json_lines(folder / METRICS) if (folder / METRICS).is_file() and Path(run).exists() else []
    if not records:
        raise NervpyError(f"{run}: --plot needs a run folder with a finished epoch in its {METRICS}")
    outputs = _picture(out, [run, folder / METRICS, folder / SCORES], overwrite)
    scores = _json_lines(folder / SCORES)[0] if (folder / SCORES).is_file() else {}
    matrices = [
        (k, scores[k]["confusion_matrix"]) for k in ("test", "valid") if "confusion_matrix" in scores.get(k, ())
    ]
    names = {"loss": "loss"} | dict([(k, title) for k, title in SCORE_NAMES.items() if k in records[0]["valid"]][:1])
    panels = len(names) + bool(matrices)
    with _figure(outputs, out, 4.8 * panels, 4.4) as figure:
        figure.suptitle(printable(folder.resolve().name))
        axes = figure.subplots(1, panels, squeeze=False)[0]
        for panel, (name, title) in zip(axes, names.items()):
            _curves(panel, records, name, title)
        for split, matrix in matrices[:1]:
            _confusions(axes[-1], split, **matrix)


def plot_prediction(model: PathLike | Model, file: PathLike, out: PathLike, *, overwrite: bool = False) -> None:
    """A file's features, and the model's posteriors or other outputs over time."""
    model = model if isinstance(model, Model) else load(model)
    outputs = _picture(out, [file, *model.files], overwrite)
    inputs = [each.unpad()[0] for each in model.frontend.batch([model.frontend.read(file)]).inputs.values()]
    first, output, is_running = next(iter(model.frontend.inputs.values())), model.run(*inputs), False
    if len(output) == 1 < len(inputs[0]) and np.isfinite(model.network("decode").dag.look_ahead):
        stream, is_running = model.stream(), True
        output = np.concatenate([stream.push(*inputs), stream.finish()])
    shift_ms = getattr(first.settings, "shift_ms", None)
    end = len(inputs[0]) * (shift_ms / 1000 if shift_ms else 1)
    with _figure(outputs, out, 10, 6) as figure:
        above, below = figure.subplots(2, sharex=True)
        above.set_title(printable(Path(file).name))
        _image(above, inputs[0], end, f"{first.name}, as the model takes it")
        if (probabilities := model.task.plotted_probabilities(output)) is not None:
            _posteriors(below, probabilities, model.labels, end, "probability" + " so far" * is_running)
        else:
            _image(below, output, end, "output")
        below.set_xlabel("seconds" if shift_ms else "frames")


def _picture(out: PathLike, inputs: Sequence[PathLike], overwrite: bool) -> Outputs:
    if (suffix := Path(out).suffix.lower()) not in SUFFIXES:
        raise unknown("suffix for a plot", suffix, SUFFIXES)
    return Outputs([out], inputs=inputs, overwrite=overwrite, is_own=lambda path: CREATOR.encode() in path.read_bytes())


@contextmanager
def _figure(outputs: Outputs, out: PathLike, width: float, height: float) -> Iterator[Any]:
    with needs_extra("plot", "--plot"):
        import matplotlib
        from matplotlib.figure import Figure
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):  # users' text stays text
        yield (figure := Figure((width, height), 110, layout="constrained"))
        with outputs, outputs.open(out) as file:
            figure.savefig(file, format=Path(out).suffix.lower()[1:], metadata={"Creator": CREATOR})


def _json_lines(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in read_text(path).splitlines() if line.strip()]
    except ValueError as error:
        raise NervpyError(f"{path}: is damaged ({error}); resuming the run writes it anew") from None


def _curves(axes: Any, records: Sequence[Mapping[str, Any]], name: str, title: str) -> None:
    epochs = [record["epoch"] for record in records]
    for split, color in (("train", "C0"), ("valid", "C1")):
        if name in records[0][split]:
            axes.plot(epochs, [record[split][name] for record in records], ".-", color=color, label=split)
    axes.axvline(
        max(record["epoch"] for record in records if record["best"]), color="grey", linestyle=":", label="best epoch"
    )
    axes.set(xlabel="epoch", title=title)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid(alpha=0.3)
    axes.legend()


def _confusions(axes: Any, split: str, labels: Sequence[str], counts: Sequence[Sequence[int]], classes: int) -> None:
    table, names = np.array(counts), _shortened(labels)
    shares = table / np.maximum(table.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    size = 9 if len(labels) <= NUMBERED_CLASSES else 6
    axes.set_xticks(range(len(labels)), names, rotation=90 * (max(map(len, names)) > 2), fontsize=size)
    axes.set_yticks(range(len(labels)), names, fontsize=size)
    axes.set(
        xlabel="predicted",
        ylabel="label",
        title=f"{split} set" + f", commonest {len(labels)} of {classes} classes" * (classes > len(labels)),
    )
    for row, column in np.argwhere(table) if len(labels) <= NUMBERED_CLASSES else ():
        color = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, table[row, column], ha="center", va="center", color=color, fontsize=8)


def _image(axes: Any, frames: Matrix, end: float, title: str) -> None:
    extent = 0, end, -0.5, frames.shape[1] - 0.5
    axes.imshow(frames.T, origin="lower", aspect="auto", extent=extent, cmap="magma")
    axes.set_ylabel(title)


def _posteriors(axes: Any, probabilities: Matrix, labels: Sequence[str], end: float, title: str) -> None:
    """The classes that peak highest."""
    chosen, edges = np.argsort(-probabilities.max(0))[:CURVES_DRAWN], np.linspace(0, end, len(probabilities) + 1)
    lines = [axes.stairs(probabilities[:, k], edges, baseline=None, linewidth=1.6) for k in chosen]
    axes.legend(lines, _shortened([labels[k] for k in chosen]), loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(ylabel=title, ylim=(-0.02, 1.02))


def _shortened(labels: Sequence[str]) -> list[str]:
    return [printable(label if label.strip() else repr(label))[:LABEL_CHARACTERS] for label in labels]
