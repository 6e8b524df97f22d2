"""`nervpy train`."""

import math
import signal
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

from nervpy import terminal
from nervpy.advice import flag
from nervpy.data import batching, report
from nervpy.data.dataset import Dataset
from nervpy.errors import NervpyError, abridge
from nervpy.files import PathLike
from nervpy.kernels.choice import choose_device
from nervpy.parallel import ranks, threads
from nervpy.recipe.document import as_changes
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.model import Model, load
from nervpy.scoring.corpus import Data, settle_problems
from nervpy.scoring.scores import report as report_scores
from nervpy.scoring.scores import score
from nervpy.training import identity, signals
from nervpy.training.capacity import require_room, should_save_memory
from nervpy.training.diagnosis import first_fault
from nervpy.training.experiment import Experiment, recipe_to_resume
from nervpy.training.run_folder import RunFolder
from nervpy.training.run_state import RunState
from nervpy.training.schedule import Schedule, Verdict
from nervpy.training.step import Learner

STEPS_BETWEEN_CHECKS = 32  # reading the count of skipped steps waits for a GPU
SKIPS_IN_A_ROW = 32


def train(
    recipe: PathLike,
    *,
    out: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    data: Data | None = None,
    device: str = "auto",
    resume: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Train a recipe. Returns the best checkpoint's path as `model`, and its scores as `valid` and `test`.

    `set` overrides variables and dotted keys. `data` replaces the recipe's corpus with a path or with arrays.
    `resume` goes on from the run folder's latest checkpoint, if it has one.
    """
    started = time.perf_counter()
    in_memory = {"data.format": "arrays", "data.path": False} if isinstance(data, Mapping) else {}
    with ranks.joined(), terminal.showing_progress(progress and not ranks.rank()):
        overrides = {**as_changes(set), **in_memory}
        loaded = Recipe.load(recipe, overrides)
        folder = RunFolder(loaded, out, resume)
        goes_on = resume and folder.latest.exists()
        if goes_on:
            folder.recipe = loaded = recipe_to_resume(recipe, overrides, folder.latest)
        with threads.own_the_cores(loaded.run.threads):
            experiment = Experiment(loaded, choose_device(device, ranks.local_rank()), data, has_weights=goes_on)
            if goes_on:
                experiment.keep_sample_rate(folder.latest)
            datasets = experiment.open_data()
            for line in report.as_lines(report.describe(datasets)):
                terminal.say(line)
            settle_problems(*datasets.values())
            experiment.record_training(datasets, folder.latest if goes_on else None)
            trainer = Trainer(experiment.model, folder, datasets)
            with folder.held():
                if folder.latest.exists():
                    trainer.resume()
                else:
                    experiment.fit_inputs(datasets["train"])
                trainer.run()
                result = trainer.conclude()
        shared = {"rank": ranks.rank(), "ranks": ranks.size()} if ranks.size() > 1 else {}
    return {"model": str(folder.best), "seconds": round(time.perf_counter() - started, 2), **result, **shared}


class Trainer:
    def __init__(self, model: Model, folder: RunFolder, datasets: Mapping[str, Dataset]) -> None:
        self.model = model
        self.folder = folder
        self.datasets = datasets
        self.settings = model.recipe.run
        job = model.network("train").dag, self.settings, datasets["train"].in_scenes()
        saves_memory = should_save_memory(*job)
        require_room(*job, saves_memory)
        self.learner = Learner(model.graphs["train"], model.widths, model.params, model.gconf, saves_memory)
        self.state = RunState(model, self.learner, datasets)
        if differences := identity.changed_settings(ranks.gathered(self.state.settings)[0], self.state.settings):
            raise NervpyError(f"the ranks must run the same recipe, but against the first, {abridge(differences)}")
        weights = model.params.size
        shared = f" on {ranks.size()} ranks" * (ranks.size() > 1)
        terminal.say(f"{model.recipe.name}: {weights:,} parameters{shared}")
        for layer in self.learner.network.dag.leaves():
            if layer.traits.plain_reason and model.gconf.device.name != "cpu":
                terminal.say(f"layer {layer.id} leaves the fused path: {layer.traits.plain_reason}")

    def resume(self) -> None:
        self.state.restore(self.folder.latest)
        if not ranks.rank() and not self.state.is_saved_as_best(self.folder.best):  # or it may hold tuned settings
            self.state.save_best(self.folder.best)
        terminal.say(f"resuming after {self.state.progress.epoch} epoch(s) and {self.state.batch} batch(es)")

    def run(self) -> None:
        """Leaves the model with its best weights."""
        state = self.state
        self.folder.begin(state.history)
        self._schedule = Schedule(self.settings, state.progress)
        self._saved_at = time.monotonic()
        valid = self.datasets["valid"].in_scenes()
        batches = batching.Remembered(partial(batching.scoring_batches, valid, self.settings))
        with signals.deferred() as self._signals:
            while state.progress.epoch < self.settings.epochs and not state.progress.stopped:
                self._started = time.perf_counter() - state.seconds
                self._close_epoch({"train": self._epoch(), "valid": score(self.model, valid, batches=batches)})
                self._attend(is_saved=True)
        if state.progress.stopped:
            terminal.say(f"stopping: {state.progress.stopped}")
        if state.best:
            state.best.restore(self.model.params)

    def conclude(self) -> dict[str, Any]:
        """The best epoch's scores, after choosing whatever the task chooses on the validation set."""
        model = self.model
        progress = self.state.progress
        splits = [k for k in self.datasets if k != "train"]
        scores = {"valid": report_scores(model, self.datasets["valid"])}
        if chosen := model.task.tune(scores["valid"]):
            model = load(self.folder.best, device=model.gconf.device.name, set=chosen)
            scores = {}
            ranks.from_first(
                lambda: model.save(
                    self.folder.best, metadata={"training": {"epoch": progress.best_epoch}}, overwrite=True
                )
            )
        scores |= {split: report_scores(model, self.datasets[split]) for split in splits if split not in scores}
        counts = {
            "epochs": progress.epoch,
            "best_epoch": progress.best_epoch,
            "skipped_steps": self.learner.guard.skipped()[0],
        }
        result = counts | {"skipped_utterances": sum(len(data.problems) for data in self.datasets.values())} | scores
        self.folder.finish(result)
        return result

    def _epoch(self) -> dict[str, float]:
        state = self.state
        gconf = self.model.gconf
        data = self.datasets["train"]
        epoch = self.state.progress.epoch
        if not state.batch:
            self.model.task.prepare_epoch(data, epoch)
        plan = batching.plan_epoch(data, self.settings, epoch, bool(self.settings.carry_state))
        batches = plan.batches(state.batch)
        is_idle = (
            data.is_in_memory and gconf.device.name == "cpu" and (threads.available() == 1 or not self.learner.recorder)
        )
        with terminal.progress_bar(f"epoch {epoch + 1}/{self.settings.epochs}") as advance:
            for batch in batches if is_idle else threads.read_ahead(batches):
                gconf.lrate = self._schedule.lrate(epoch + (state.batch + 0.5) / len(plan))
                self.learner.step(batch)
                state.batch += 1
                advance(state.batch / len(plan))
                is_due = gconf.step % STEPS_BETWEEN_CHECKS == 0
                if is_due and (run := self.learner.guard.skipped()[1]) >= SKIPS_IN_A_ROW:
                    self._give_up(f"the gradient was NaN or infinite for {run} steps in a row")
                if state.batch < len(plan):
                    self._attend()
        skipped, run = self.learner.guard.skipped()
        if run >= len(plan):
            self._give_up("every gradient was NaN or infinite")
        before = sum(record["train"].get("skipped_steps", 0) for record in state.history)
        return self.learner.network.scores() | ({"skipped_steps": skipped - before} if skipped > before else {})

    def _close_epoch(self, scores: dict[str, dict[str, float]]) -> None:
        state, gconf = self.state, self.model.gconf
        if not math.isfinite(scores["valid"]["loss"]):
            self._give_up("the validation loss became NaN or infinite")
        verdict = self._schedule.judge(scores["valid"])
        if verdict.is_best:
            state.best = state.snapshot()
        elif verdict.go_back and state.best:
            state.best.restore(self.model.params)
        seconds = round(time.perf_counter() - self._started, 3)
        record = {"epoch": state.progress.epoch, "step": gconf.step, "lrate": gconf.lrate, "seconds": seconds}
        state.history.append(record | scores | {"best": verdict.is_best})
        state.batch, state.seconds = 0, 0.0
        self.learner.network.reset_statistics()
        self._save()
        if verdict.is_best:
            state.save_best(self.folder.best)
        self.folder.log(state.history[-1])
        self._report(state.history[-1], verdict)

    def _attend(self, is_saved: bool = False) -> None:
        """Save if it is time or a signal has come to any rank, and then leave if one has."""
        is_due = time.monotonic() - self._saved_at >= 60 * self.settings.checkpoint_minutes
        due, interrupts, signalled = ranks.summed([is_due, signal.SIGINT in self._signals, len(self._signals)])
        if (due or signalled) and not is_saved:
            self.state.seconds = time.perf_counter() - self._started
            self._save()
        if signalled:
            ranks.agree_to_leave()  # no rank leaves before the first has saved
            advice = "run the same again" if self.folder.resumes else f"add {flag('resume')}"
            terminal.say(f"stopped, and saved in {self.folder.latest}; {advice} to go on")
            signals.leave(bool(interrupts))

    def _save(self) -> None:
        self.state.save(self.folder.latest)
        self._saved_at = time.monotonic()

    def _report(self, record: Mapping[str, Any], verdict: Verdict) -> None:
        count = f"{record['epoch']:{len(str(self.settings.epochs))}}/{self.settings.epochs}"
        scores = f"train loss {record['train']['loss']:.4f}  valid {terminal.summary(record['valid'])}"
        note = "  best" if verdict.is_best else "  back to the best" if verdict.go_back else ""
        if skipped := record["train"].get("skipped_steps"):
            note += f"  ({skipped} steps skipped as NaN or infinite)"
        terminal.say(f"epoch {count}  {scores}  {record['seconds']:.1f} s{note}")

    def _give_up(self, what: str) -> NoReturn:
        places = list(filter(None, ranks.gathered(first_fault(self.learner, self.model.network("train")))))
        what += f" in epoch {self.state.progress.epoch + 1}"
        if places:
            what += f", first in {places[0]}"
        advice = f"lower gconf.lrate (now {self.settings.lrate:g})"
        if not self.settings.clip_norm:
            advice += " or set clip_norm"
        if self.settings.start_from:
            advice += ", or check the weights of gconf.start_from"
        raise NervpyError(f"{what}; {advice}; {self.folder.kept()}")
