"""The commands that take a corpus: train, sweep, new, check and eval."""

import re
from typing import Any

import click

import nervpy
from nervpy.cli import comparisons, reports
from nervpy.cli.base import Mistake, command, device_option, emit, overwrite_option, set_option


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


def _tries(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    from nervpy.recipe.document import Typed

    tries: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, values = map(str.strip, pair.partition("="))
        if not all(listed := _cut_at_commas(values)):
            raise click.BadParameter(f"write NAME=A,B, not {pair!r}")
        tries.setdefault(name, []).extend(map(Typed, listed))
    return tries


def _cut_at_commas(text: str) -> list[str]:
    """But not at those within brackets or quotes."""
    values, depth = [""], 0
    for token in re.findall(r""""[^"]*"|'[^']*'|.""", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token
    return [value.strip() for value in values]


@command
@click.argument("recipe")
@click.option(
    "--try", "tries", metavar="NAME=A,B", multiple=True, callback=_tries, help="Values for a variable or a key."
)
@click.option("--seeds", type=click.IntRange(1), default=1, show_default=True, help="Runs for each combination.")
@click.option("--out", metavar="DIR", help="The folder for the runs.  [default: runs/NAME-sweep]")
@set_option
@device_option
def sweep(recipe: str, as_json: bool, **options: Any) -> None:
    """Train RECIPE with every combination of some settings, and rank them by their validation scores.

    After an interruption, the same command goes on where it stopped.
    """
    emit(nervpy.sweep(recipe, **options), as_json, comparisons.sweep)


@command
@click.argument("name")
@click.option("--from", "template", metavar="RECIPE|MODEL", help="A recipe to copy, or a model to fine-tune.")
@click.option(
    "--data", metavar="PATH", multiple=True, help="The corpus. For wake, vad and denoise it may be given again."
)
@click.option("--others", metavar="PATH", multiple=True, help="For wake: speech that does not hold the word.")
@click.option("--noise", metavar="PATH", multiple=True, help="For wake, vad and denoise: recordings of noise.")
@click.option(
    "--task", metavar="TASK", help="classify, transcribe, wake, vad or denoise.  [default: as the corpus shows]"
)
@overwrite_option
def new(name: str, as_json: bool, **options: Any) -> None:
    """Write NAME.toml, a commented recipe to edit."""
    recipe = nervpy.new(name, **options)
    plugins = click.get_current_context().params["plugins"]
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
@click.argument("model")
@click.option("--split", type=click.Choice(["train", "valid", "test"]), default="test", show_default=True)
@click.option("--data", metavar="PATH", help="Score all of another corpus.")
@click.option("--errors", metavar="FILE", help="Write a CSV row for each mistake, the worst first.")
@overwrite_option
@set_option
@device_option
def eval(model: str, as_json: bool, **options: Any) -> None:
    """Score MODEL, a checkpoint or a run folder, on the test set."""
    emit(nervpy.eval(model, progress=True, **options), as_json, reports.scores)
