"""Writes a commented recipe for a corpus that has been surveyed."""

import json
from pathlib import Path
from string import Template

from nervpy.tasks import Task
from nervpy.tasks.base import Effort
from nervpy.wizard.survey import Survey
from nervpy.wizard.toml_text import inline, under_root

FEWEST_EPOCHS, FEWEST_STEPS = 10, 600
RECIPE = Template("""\
# $purpose
include = $presets   # presets: see conf/ in nervpy

[vars]                              # change any of these with --set, as in --set hidden=64
root = $root
hidden = $hidden
$variables
[gconf]
seed = 0
epochs = $epochs
batch_size = $batch_size                     # utterances
lrate = $lrate
wcost = $wcost
$training
[data]
$data
# A split that is not named above takes a tenth of the utterances, in the voices of training. Held-out speakers show
# how new voices will fare:
#   test = { fraction = 0.1, by = "speaker" }
#   name = "{speaker}_{}.wav"       # in a folder of audio, the files' names must show the speaker
# skip_bad = true                   # leave out what `nervpy check` lists, rather than stop
$augment
[inputs]
$inputs

[layers]
$definitions
main = "$main"

[model]
task = "$task"
train = "($feed >> main, $target) >> $criterion"
decode = "$feed >> main >> softmax()"
$decoding""")
NOTES = {"sample_rate": "                 # enough for speech; without this key, the recordings' own is kept"}
FEATURES = {
    "audio": "# Whatever is quieter than hiss at floor_db counts as that, so digital silence is just a quiet room.\n"
    'feats = { source = "audio", features = "fbank", bins = $bins, deltas = 1, floor_db = -80$more }',
    "features": "# The corpus's own features. normalize = \"speaker\" removes each speaker's mean, and cannot stream.\n"
    'feats = { source = "features", deltas = 1, normalize = "running", prior_frames = 20$more }',
}


def _epochs(effort: Effort, utterances: int) -> int:
    """A tiny corpus gets more than the most, or its run would be over before the model had learnt anything."""
    usual = min(max(round(effort.utterances / utterances), FEWEST_EPOCHS), effort.most_epochs)
    return max(usual, min(FEWEST_STEPS * effort.batch_size // utterances, 4 * effort.most_epochs))


def draft(task: type[Task], found: Survey, root: Path, root_text: str) -> str:
    """`root_text` is the TOML for the variable `root`, below which the survey's paths lie."""
    source = "audio" if "audio" in found.sources else "features"
    parts = task.draft(found)
    effort = parts.effort
    inputs = [Template(FEATURES[source]).substitute(more=parts.feature_options, bins=parts.bins)]
    inputs += ['ivector = { source = "ivector" }'] * ("ivector" in found.sources)
    return RECIPE.substitute(
        parts._asdict(),
        task=task.name,
        augment=f"\n[augment]\n{parts.augment}" if parts.augment and source == "audio" else "",
        presets=json.dumps([effort.optimizer, *["microphone"] * (source == "audio")]),
        root=root_text,
        epochs=_epochs(effort, len(found.utterances)),
        batch_size=effort.batch_size,
        lrate=effort.lrate,
        wcost=effort.wcost,
        data="\n".join(
            f"{key} = {inline(under_root(value, root))}{NOTES.get(key, '')}" for key, value in found.data.items()
        ),
        inputs="\n".join([*inputs, parts.input]),
        feed="(feats, ivector) >> concat()" if "ivector" in found.sources else "feats",
    )
