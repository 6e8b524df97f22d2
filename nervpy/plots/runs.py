"""Learning curves, and the errors that runs ended with."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.plots.picture import Picture, shortened
from nervpy.terminal import printable
from nervpy.training.run_folder import METRICS, SCORES, read_history, read_scores

SCORE_NAMES = {"wer": "word errors", "accuracy": "accuracy", "si_sdr": "SI-SDR, dB"}
SHARES = ("wer", "accuracy")
SETTLING = 0.15  # of the epochs, at the start, may lie outside the axes
NUMBERED_CLASSES, SPEAKERS_DRAWN, NAME_CHARACTERS = 15, 30, 40


class Run(NamedTuple):
    name: str
    history: list[dict[str, Any]]
    scores: dict[str, Any]


def plot_run(run: PathLike | Sequence[PathLike], out: PathLike, *, overwrite: bool = False) -> None:
    """The learning curves of one run or of several and, once they have ended, what suits their task's errors."""
    named = [run] if isinstance(run, str) or not isinstance(run, Iterable) else list(run)
    if not named or not all(isinstance(each, str | os.PathLike) for each in named):
        raise NervpyError(f"plot_run takes the path of a run's folder, or a list of such paths, not {run!r}")
    paths = list(map(Path, named))
    folders = [path if path.is_dir() else path.parent for path in paths]
    runs = list(map(_opened, paths, folders, _names(folders)))
    picture = Picture(out, [*paths, *(each / name for each in folders for name in (METRICS, SCORES))], overwrite)
    shared = [name for name in SCORE_NAMES if all(name in each.history[0]["valid"] for each in runs)]
    curves = {"loss": "loss"} | {name: SCORE_NAMES[name] for name in shared[:1]}
    endings = [(split, draw) for split in ("test", "valid") for draw in _error_panels(runs, split)][:1]
    with picture.drawn(4.8 * (len(curves) + len(endings)), 4.4 + 0.2 * (len(runs) // 3)) as figure:
        axes = figure.subplots(1, len(curves) + len(endings), squeeze=False)[0]
        for panel, (name, title) in zip(axes, curves.items()):
            lines = _curves(panel, runs, name, title)
        for split, draw in endings:
            draw(axes[-1], [each.scores[split] for each in runs])
            axes[-1].set_title(f"{split} set{axes[-1].get_title()}")
        if runs[1:]:
            figure.legend(lines, [each.name for each in runs], loc="outside lower center", ncols=3)
        else:
            figure.suptitle(runs[0].name)


def _names(folders: Sequence[Path]) -> list[str]:
    resolved = [folder.resolve() for folder in folders]
    common = os.path.commonpath([folder.parent for folder in resolved])
    return [printable(folder.relative_to(common))[-NAME_CHARACTERS:] for folder in resolved]


def _opened(path: Path, folder: Path, name: str) -> Run:
    if not (path.exists() and (history := read_history(folder))):
        raise NervpyError(f"{path}: a plot needs a run folder with a finished epoch in its {METRICS}")
    return Run(name, history, read_scores(folder))


def _curves(axes: Any, runs: Sequence[Run], name: str, title: str) -> list[Any]:
    """Gives each run's line. Of several runs, only validation is drawn."""
    lines, settled = [], []
    for k, (_, history, _) in enumerate(runs):
        epochs = [record["epoch"] for record in history]
        for split in ("valid",) if runs[1:] or name not in history[0]["train"] else ("valid", "train"):
            values = [record[split][name] for record in history]
            lines += axes.plot(epochs, values, ".-", color=f"C{k + (split == 'train')}", label=split)
            settled += values[round(SETTLING * len(values) + 0.5) :] if len(values) > 3 else values
        best = max(record["epoch"] for record in history if record["best"])
        axes.axvline(best, color=f"C{k}", linestyle=":", label="best epoch")
    if margin := 0.08 * (max(settled) - min(settled)):
        axes.set_ylim(min(settled) - margin, max(settled) + margin)
    axes.set(xlabel="epoch", title=f"valid {title}" if runs[1:] else title)
    axes.xaxis.get_major_locator().set_params(integer=True)
    if name in SHARES:
        axes.yaxis.set_major_formatter(_as_percent)
    axes.grid(alpha=0.3)
    if not runs[1:]:
        axes.legend()
    return lines


def _as_percent(share: float, _: object = None) -> str:
    return f"{100 * share:.4g}%"


def _error_panels(runs: Sequence[Run], split: str) -> list[Callable[[Any, Sequence[Mapping[str, Any]]], None]]:
    """Those for which every run has the scores."""
    panels = {"curve": _misses_and_alarms, "frame_curve": _frame_errors}
    if not runs[1:]:
        panels |= {"confusion_matrix": _confusions, "wer_by_speaker": _speakers}
    return [draw for key, draw in panels.items() if all(each.scores.get(split, {}).get(key) for each in runs)]


def _misses_and_alarms(axes: Any, scores: Sequence[Mapping[str, Any]]) -> None:
    for k, own in enumerate(scores):
        points = [
            (each["false_alarms_per_hour"], each["misses"] / max(own["keywords"], 1)) for each in (own, *own["curve"])
        ]
        axes.plot(*zip(*points[1:]), ".-", color=f"C{k}")
        axes.plot(*points[0], "o", color=f"C{k}", markersize=10, fillstyle="none")
        axes.annotate(f"threshold {own['threshold']:.3g}", points[0], (8, 6), textcoords="offset points", color=f"C{k}")
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter(_as_percent)
    axes.set(xlabel="false alarms an hour", ylabel="keywords missed", xlim=(-0.1, None))
    axes.set_ylim(-0.005, min(1, 0.1 + 3 * max(1 - own.get("found", 1) for own in scores)))
    axes.grid(alpha=0.3)


def _frame_errors(axes: Any, scores: Sequence[Mapping[str, Any]]) -> None:
    for k, own in enumerate(scores):
        axes.plot(own["frame_curve"]["false_alarms"], own["frame_curve"]["missed"], color=f"C{k}")
        axes.plot(own["false_alarm_frames"], own["missed_frames"], "o", color=f"C{k}")
    axes.set(xscale="log", yscale="log", xlim=(1e-4, 1), ylim=(1e-4, 1))
    axes.set(xlabel="other frames that raise a false alarm", ylabel="marked frames missed")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_as_percent)
    axes.grid(alpha=0.3)


def _speakers(axes: Any, scores: Sequence[Mapping[str, Any]]) -> None:
    (own,) = scores
    worst = sorted(own["wer_by_speaker"].items(), key=lambda item: item[1])[-SPEAKERS_DRAWN:]
    axes.barh(range(len(worst)), [rate for _, rate in worst], tick_label=[shortened(name) for name, _ in worst])
    axes.axvline(own["wer"], color="grey", linestyle=":")
    axes.xaxis.set_major_formatter(_as_percent)
    axes.set(xlabel="word errors", title=", by speaker")


def _confusions(axes: Any, scores: Sequence[Mapping[str, Any]]) -> None:
    matrix = scores[0]["confusion_matrix"]
    table, names = np.array(matrix["counts"]), list(map(shortened, matrix["labels"]))
    shares = table / np.maximum(table.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    size = 9 if len(names) <= NUMBERED_CLASSES else 6
    axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    axes.set(xlabel="predicted", ylabel="label")
    if matrix["classes"] > len(names):
        axes.set_title(f", commonest {len(names)} of {matrix['classes']} classes")
    for row, column in np.argwhere(table) if len(names) <= NUMBERED_CLASSES else ():
        color = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, table[row, column], ha="center", va="center", color=color, fontsize=8)
