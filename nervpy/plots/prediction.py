"""What a model takes from one file and what it makes of it, over time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.files import PathLike
from nervpy.plots.picture import Picture, shortened
from nervpy.runtime.model import Model, as_model
from nervpy.terminal import printable

CURVES_DRAWN, MARKS_NAMED = 8, 60
MOST_COLUMNS = 4000  # of an image or a curve; the frames of a long file are pooled
WINDOW_SECONDS, RANGE_DB = 0.032, 80


def plot_prediction(model: PathLike | Model, file: PathLike, out: PathLike, *, overwrite: bool = False) -> None:
    """A file's features and the model's outputs, with its words, events or segments. For an enhancer, two spectra."""
    model = as_model(model)
    picture, item = Picture(out, [file, *model.files], overwrite), model.frontend.read(file)
    inputs = [each.unpad()[0] for each in model.frontend.batch([item]).inputs.values()]
    output = model.run(*inputs)
    result = model.task.interpret(output, item.samples)
    with picture.drawn(10, 6) as figure:
        above, below = figure.subplots(2, sharex=True)
        above.set_title(printable(Path(file).name))
        if "audio" in result and item.samples is not None:
            _spectra(figure, {"before": item.samples, "after": result["audio"]}, result["sample_rate"])
        else:
            _frames(above, below, model, inputs, output)
            _marks(below, result)


def _frames(above: Any, below: Any, model: Model, inputs: Sequence[Matrix], output: Matrix) -> None:
    first, title = next(iter(model.frontend.inputs.values())), "probability"
    if len(output) == 1 < len(inputs[0]) and np.isfinite(model.decoder.look_ahead):
        stream, title = model.stream(), "probability so far"
        output = np.concatenate([stream.push(*inputs), stream.finish()])
    shift_ms = getattr(first.settings, "shift_ms", None)
    end = len(inputs[0]) * (shift_ms / 1000 if shift_ms else 1)
    _image(above, inputs[0], end, f"{first.name}, as the model takes it")
    if curves := model.task.plotted_curves(output):
        _probabilities(below, curves, end, model.task.threshold)
        below.set(ylabel=title, ylim=(-0.02, 1.02))
    else:
        _image(below, output, end, "output")
    below.set_xlabel("seconds" if shift_ms else "frames")


def _pooled(frames: Matrix) -> Matrix:
    return np.maximum.reduceat(frames, np.arange(0, len(frames), -(-len(frames) // MOST_COLUMNS)))


def _image(axes: Any, frames: Matrix, end: float, title: str, top: float | None = None, **limits: float) -> Any:
    extent = (0, end, 0, top) if top else (0, end, -0.5, frames.shape[1] - 0.5)
    axes.set_ylabel(title)
    return axes.imshow(_pooled(frames).T, origin="lower", aspect="auto", extent=extent, cmap="magma", **limits)


def _probabilities(axes: Any, curves: Mapping[str, Matrix], end: float, threshold: float | None) -> None:
    """Those that peak highest."""
    names, lines = sorted(curves, key=lambda name: -curves[name].max())[:CURVES_DRAWN], []
    for curve in (_pooled(curves[name]) for name in names):
        lines.append(axes.stairs(curve, np.linspace(0, end, len(curve) + 1), baseline=None, linewidth=1.6))
    if threshold:
        lines.append(axes.axhline(threshold, color="grey", linestyle="--"))
        names.append(f"threshold {threshold:.3g}")
    axes.legend(lines, list(map(shortened, names)), loc="upper left", bbox_to_anchor=(1, 1))


def _marks(axes: Any, result: Mapping[str, Any]) -> None:
    marks = [(each["seconds"], each["seconds"], each["keyword"]) for each in result.get("events", ())]
    marks += [(each["start"], each["end"], each["label"]) for each in result.get("segments", ())]
    marks += [(each["start"], each["end"], each["word"]) for each in result.get("words", ())]
    for start, end, _ in marks:
        axes.axvspan(start, end, facecolor=("C2", 0.15), edgecolor=("C2", 0.8), linewidth=1.5 if start == end else 0.5)
    if 0 < len(marks) <= MARKS_NAMED:
        middles, names = [(start + end) / 2 for start, end, _ in marks], [shortened(name) for *_, name in marks]
        axes.secondary_xaxis("top").set_xticks(middles, names, fontsize=8, rotation=90 if len(marks) > 12 else 0)


def _spectra(figure: Any, signals: Mapping[str, Matrix], rate: int) -> None:
    """On one scale."""
    size, loudest = int(WINDOW_SECONDS * rate), None
    for axes, (title, samples) in zip(figure.axes, signals.items()):
        hop = max(size // 4, len(samples) // MOST_COLUMNS)
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, size // 2), size)[::hop]
        decibels = 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(size))) * 4 / size + 1e-10)
        loudest = float(decibels.max()) if loudest is None else loudest
        image = _image(
            axes, decibels, len(samples) / rate, f"{title}, kHz", rate / 2000, vmin=loudest - RANGE_DB, vmax=loudest
        )
    axes.set_xlabel("seconds")
    figure.colorbar(image, ax=figure.axes, label="dBFS")
