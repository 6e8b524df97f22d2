"""Several runs, or the settings of a sweep, as one table."""

import json
import shlex
from typing import Any

from nervpy.cli.reports import Result, table
from nervpy.terminal import SCORE_FORMS

LONGEST_CELL = 60


def runs(result: Result) -> str:
    def cells(run: Result) -> dict[str, str]:
        scores = {f"{split} {_title(run['score'])}": _figure(run["score"], run[split]) for split in ("valid", "test")}
        own = {"run": run["run"]} | {key: _value(value) for key, value in run["settings"].items()}
        return own | (scores if run["score"] else {}) | _costs(run)

    rows = list(map(cells, result["runs"]))
    costs = list(_costs(result["runs"][0]))
    names = [*dict.fromkeys(name for row in rows for name in row if name not in costs), *costs]
    lines = [[row.get(name, "") for name in names] for row in rows]
    heading, *turned = zip(names, *lines)
    # Many settings fit better with a column for each run.
    forms = table(names, lines, 1 + len(result["runs"][0]["settings"])), table(heading, turned, len(heading))
    return min(forms, key=lambda text: max(map(len, text.splitlines())))


def sweep(result: Result) -> str:
    best, *_ = settings = result["settings"]
    name, keys = best["score"], list(best["set"])

    def cells(each: Result) -> list[str]:
        own, count = [_value(value) for value in each["set"].values()], len(each["runs"])
        seeds = f"{count} of {count + len(each['failures'])}" if each["failures"] else str(count)
        if not count:
            return [*own, seeds, "failed", *[""] * 5]
        spread = [_figure(name, each["valid"][key]) for key in ("mean", "deviation", "least", "most")]
        return [*own, seeds, *spread, f"{each['parameters']:,}", f"{each['seconds']:.1f}"]

    heading = [*keys, "seeds", f"valid {_title(name)}", "deviation", "least", "most", "parameters", "seconds"]
    lines = ["", table(heading, list(map(cells, settings)), len(keys)), ""]
    lines += [f"Failed: {cause}" for cause in dict.fromkeys(cause for each in settings for cause in each["failures"])]
    if "test" in best:
        lines.append(f"The first has a mean test {_title(name)} of {_figure(name, best['test']['mean'])}.")
    return "\n".join([*lines, f"Its runs: {shlex.join(best['runs'])}"])


def _costs(run: Result) -> dict[str, str]:
    names = {"parameters": "parameters", "bytes": "bytes", "multiply_adds_per_frame": "multiply-adds a frame"}
    names |= {"epochs": "epochs", "seconds": "seconds"}
    return {title: "" if run[key] is None else f"{run[key]:,}" for key, title in names.items()}


def _title(score: str | None) -> str:
    return SCORE_FORMS.get(score or "", f"{score} {{").partition(" {")[0].replace("by utterance", "accuracy")


def _figure(score: str, value: float | None) -> str:
    if value is None:
        return ""
    return ("{" + SCORE_FORMS.get(score, "{:.4g}").partition("{")[2]).format(value)


def _value(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    half, text = LONGEST_CELL // 2, " ".join(text.split())
    return text if len(text) <= LONGEST_CELL else f"{text[:half]}...{text[3 - half :]}"
