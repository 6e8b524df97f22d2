"""The commands' results as plain text."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nervpy.errors import abridge
from nervpy.terminal import summary

type Result = Mapping[str, Any]


def scores(result: Result) -> str:
    lines = [
        f"{summary(result)}  ({result['utterances']:,} utterances)",
        *_in_scenes(result),
        *_training_overlap(result),
    ]
    lines += [*_confusions(result), *_word_errors(result)]
    if points := result.get("curve"):
        rows = [(f"{k['threshold']:.3g}", str(k["misses"]), f"{k['false_alarms_per_hour']:.1f}") for k in points]
        lines += ["", table(("threshold", f"misses of {result['keywords']}", "false alarms an hour"), rows, 0)]
    if "errors_file" in result:
        lines.append(f"Wrote {result['errors_file']}, with {result['mistakes']:,} row(s).")
    return "\n".join(lines)


def training(result: Result, plugins: Sequence[str]) -> str:
    import nervpy

    lines = [
        "",
        f"Trained in {result['seconds']:.1f} s. The best epoch was {result['best_epoch']} of {result['epochs']}.",
    ]
    lines += [f"  {split:5}  {summary(result[split])}" for split in ("valid", "test") if split in result]
    lines += [f"  {result[k]:,} {k.replace('_', ' ')}" for k in ("skipped_utterances", "skipped_steps") if result[k]]
    lines += _in_scenes(result.get("test", result["valid"]))
    lines += _confusions(result.get("test", result["valid"]))
    run = _with_plugins(Path(result["model"]).parent, plugins)
    model = nervpy.load(result["model"])
    sources = {each.source for each in model.frontend.inputs.values()}
    file = "FILE.wav" if model.frontend.audio else "FILE.npy"
    use = f"predict {run} {'CORPUS' if sources & {'features', 'ivector'} else file}"
    commands = [f"sample {run}" if model.task.generates_text else use, f"show {run}"]
    commands += [f"eval {run}"] if "test" in result else []
    return "\n".join([*lines, f"The model is {result['model']}. Next:", *(f"  nervpy {text}" for text in commands)])


def _with_plugins(path: object, plugins: Sequence[str]) -> str:
    return shlex.join([str(path), *(word for file in plugins for word in ("--plugin", file))])


def new_recipe(result: Result, plugins: Sequence[str]) -> str:
    words = _with_plugins(result["recipe"], plugins)
    return f"Wrote {shlex.quote(result['recipe'])}. Edit it, then:\n  nervpy check {words}\n  nervpy train {words}"


def checking(result: Result) -> str:
    from nervpy.data.report import as_lines

    return "\n".join(
        as_lines(result) + ([problem["cause"] for problem in result["problems"]] or ["No problems found."])
    )


def program(result: Result) -> str:
    return "\n".join(result["program"])


def layers(result: Result) -> str:
    def widths(numbers: Sequence[int]) -> str:
        return ",".join(map(str, numbers))

    def ahead(frames: int | None) -> str:
        return "all" if frames is None else str(frames)

    rows = [
        (
            k["id"],
            k["type"],
            k["path"],
            widths(k["inputs"]),
            widths(k["outputs"]),
            f"{k['parameters']:,}",
            f"{k['multiply_adds']:,}",
            ahead(k["look_ahead"]),
        )
        for k in result["layers"]
    ]
    lines = [result["name"] + (f", for {result['sample_rate']} Hz audio" if result["sample_rate"] else "")]
    for name, each in result["inputs"].items():
        size = f"{each['classes']} classes" if "classes" in each else f"width {each['width']}"
        details = [
            each.get("features", each["source"]),
            size,
            *([f"normalize {each['normalize']}"] if "normalize" in each else []),
        ]
        lines.append(f"input {name}: {', '.join(details)}")
    lines += [
        "",
        table(("layer", "type", "path", "in", "out", "parameters", "multiply-adds", "look-ahead"), rows, 3),
        "",
    ]
    frames = result["look_ahead_frames"]
    reach = "the whole utterance" if frames is None else f"{frames} frame(s)"
    reach += ", then pooling over the utterance" * (result["pools"] and frames is not None)
    reach += f"; latency: {result['latency_ms']:g} ms" if result["latency_ms"] else ""
    cost = f"{result['multiply_adds_per_frame']:,} multiply-adds an input frame"
    lines.append(f"{result['parameters']:,} parameters; {cost}; look-ahead: {reach}")
    return "\n".join([*lines, *([f"As C: about {_board_costs(result['in_c'])}"] if result["in_c"] else [])])


def quantizing(result: Result) -> str:
    layers = [(k["id"], k["type"], k["form"], f"{k['error']:.1%}") for k in result["layers"]]
    sides = [
        (k, summary(result[k]), f"{result[k]['bytes']:,}", f"{result[k]['us_per_frame']:.1f}")
        for k in ("float", "int8")
    ]
    tables = (
        table(("layer", "type", "form", "error"), layers, 3),
        table(("", f"{result['split']} set", "bytes", "us a frame"), sides, 2),
    )
    return "\n\n".join([*tables, f"Wrote {result['model']}."])


def exporting(result: Result) -> str:
    notes = "".join(f" and {result[key]}" for key in ("notes", "companion") if key in result)
    lines = [f"Wrote {result['file']} ({result['bytes']:,} bytes){notes}."]
    if "largest_error" in result:
        error = f"{result['largest_error']:.2g} {result.get('error_unit', '')}".strip()
        lines.append(f"Run in its own runtime, its largest difference from nervpy was {error}.")
    if result.get("is_checked") is False:
        lines.append("It was not checked, as there is no C compiler here; install cc, or name one in CC.")
    if "flash_bytes" in result:
        lines.append(f"Its names begin with {result['prefix']}_. It takes about {_board_costs(result)}.")
    for board, figures in result.get("boards", {}).items():
        lines.append(f"On an emulated Cortex-{board.upper()}: {_board_costs(figures)}.")
    if "runs_in_micro" in result:
        verdict = f"does not run in TFLite Micro: {result['micro_obstacle']}"
        lines.append(f"It {'also runs in TFLite Micro' if result['runs_in_micro'] else verdict}.")
    return "\n".join(lines)


def _board_costs(figures: Result) -> str:
    rate = next(key for key in figures if key.endswith(("_a_second", "_a_step")))
    work = rate.replace("multiply_adds", "multiply-adds").replace("_", " ")
    sizes = f"{figures['flash_bytes'] / 1024:,.1f} KB of flash, {figures['ram_bytes'] / 1024:,.1f} KB of RAM"
    return f"{sizes} and {figures[rate]:,} {work}"


def importing(result: Result) -> str:
    model = shlex.quote(result["model"])
    commands = f"  nervpy show {model}\n  nervpy new tuned --from {model} --data CORPUS"
    return f"Wrote {model}, with {result['parameters']:,} parameters. Next:\n{commands}"


def prediction(result: Result) -> str:
    if "events" in result:
        found = (
            ", ".join(f"{event['keyword']} at {event['seconds']:.2f} s" for event in result["events"]) or "no keyword"
        )
    elif "segments" in result:
        found = ", ".join(map(_segment, result["segments"])) or "no segment"
    elif "start" in result:
        found = _segment(result)
    elif "keyword" in result:
        found = result["keyword"]
    elif "labels" in result:
        found = " ".join(result["labels"])
    elif result.get("rejected") and not result["text"]:
        found = "(none of the phrases)"
    elif result.get("from"):
        found = f"... {result['text']}"
    elif "label" in result:
        found = f"{result['label']}\t{result['probability']:.3f}"
    elif "frames" in result:
        found = "\n".join(["", *(" ".join(f"{value:.6g}" for value in row) for row in result["frames"])])
    else:
        found = result.get("text", result.get("output"))
    return f"{result['file']}\t{found}"


def _segment(segment: Result) -> str:
    return f"{segment['label']} from {segment['start']:.2f} to {segment['end']:.2f} s"


def _in_scenes(result: Result) -> list[str]:
    return [f"  among pauses and noise floors: {summary(result['in_scenes'])}"] if "in_scenes" in result else []


def _training_overlap(result: Result) -> list[str]:
    if "trained_on" not in result:
        return []
    if result["trained_on"] is None:
        return ["  This checkpoint does not say what it was trained on, so these utterances may be among that."]
    lines = [f"  The model was trained on {result['trained_on']:,} of these, which flatters the score."]
    if unseen := result.get("unseen"):
        lines.append(f"  The other {unseen['utterances']:,}: {summary(unseen)}")
    return lines


def _word_errors(result: Result) -> list[str]:
    if "wer_interval" not in result:
        return []
    kinds = ", ".join(f"{result[kind]:,} {kind}" for kind in ("substitutions", "insertions", "deletions"))
    kinds += f", in {result['wrong_utterances']:,} utterance(s)"
    lines = ["  {:,} words: {}; 95% interval {:.2%} to {:.2%}".format(result["words"], kinds, *result["wer_interval"])]
    if worst_first := sorted(result["wer_by_speaker"].items(), key=lambda item: -item[1]):
        lines.append(f"  by speaker: {abridge((f'{name} {rate:.1%}' for name, rate in worst_first), 12)}")
    if best := result.get("best_weights"):
        lines.append(f"  the best decoder here has {' '.join(f'model.{key}={value}' for key, value in best.items())}")
    return lines


def _confusions(result: Result) -> list[str]:
    pairs = [f"{each['label']} as {each['predicted']} ({each['count']})" for each in result.get("confusions", ())]
    return [f"  commonest confusions: {', '.join(pairs)}"] if pairs else []


def table(heading: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> str:
    """The first `left` columns are aligned to the left, and the rest to the right."""
    sizes = [max(map(len, column)) for column in zip(heading, *rows)]
    return "\n".join(
        "  ".join(
            cell.ljust(size) if k < left else cell.rjust(size) for k, (cell, size) in enumerate(zip(row, sizes))
        ).rstrip()
        for row in (heading, *rows)
    )
