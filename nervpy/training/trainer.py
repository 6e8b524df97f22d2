"""`nervpy train`."""

import math
import time
from collections.abc import Mapping
from typing import Any

from nervpy import terminal
from nervpy.core import ParamRepo
from nervpy.cumat import Device, array_module, threads
from nervpy.data import batching
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.symbols import LabelInput
from nervpy.errors import NervpyError, abridge
from nervpy.files import PathLike
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.corpus import Data, refuse_problems
from nervpy.runtime.model import Model, load
from nervpy.runtime.scoring import score
from nervpy.training.experiment import Experiment
from nervpy.training.run_folder import RunFolder, refuse_used
from nervpy.training.schedule import Schedule, Verdict
from nervpy.training.step import Learner

STEPS_BETWEEN_CHECKS = 32  # reading the loss waits for a GPU


def train(
    recipe: PathLike,
    *,
    out: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    data: Data | None = None,
    device: str = "auto",
    progress: bool = True,
) -> dict[str, Any]:
    """Train a recipe. Returns the best checkpoint's path as `model`, and its scores as `valid` and `test`.

    `set` overrides variables and dotted keys. `data` replaces the recipe's corpus with a path or with arrays.
    """
    started = time.perf_counter()
    loaded = Recipe.load(
        recipe, {**(set or {}), **({"data.format": "arrays", "data.path": False} if isinstance(data, Mapping) else {})}
    )
    refuse_used(out)
    with terminal.showing_progress(progress), threads.own_the_cores(loaded.run.threads):
        experiment = Experiment(loaded, Device.choose(device), data)
        datasets, model = experiment.open_data(), experiment.model
        refuse_problems(*datasets.values())
        experiment.fit_inputs(datasets["train"])
        trainer = Trainer(model, RunFolder(model, out))
        trainer.announce(datasets)
        with trainer.folder.guarded():
            trainer.run(datasets.pop("train"), datasets["valid"])
        scores = {"valid": score(model, datasets["valid"], in_detail=True)}
        if chosen := model.task.tune(scores["valid"]):
            model, scores = trainer.amend_best(chosen), {}
        scores |= {split: score(model, each, in_detail=True) for split, each in datasets.items() if split not in scores}
    progress_made = trainer.schedule.progress
    counts = {"epochs": progress_made.epoch, "best_epoch": progress_made.best_epoch}
    return {"model": str(trainer.folder.best), "seconds": round(time.perf_counter() - started, 2), **counts, **scores}


class Snapshot:
    """Weights and optimiser state, to go back to."""

    def __init__(self, params: ParamRepo, with_state: bool) -> None:
        self._saved = [
            (param, param.trans.copy(), {k: m.copy() for k, m in param.state.items() if with_state}, param.steps)
            for param in params
        ]

    def restore(self) -> None:
        for param, trans, state, steps in self._saved:
            param.trans[...], param.state, param.steps = trans, {k: m.copy() for k, m in state.items()}, steps


class Trainer:
    def __init__(self, model: Model, folder: RunFolder) -> None:
        self.model, self.folder, self.settings = model, folder, model.recipe.run
        self.schedule = Schedule(self.settings)
        self.learner = Learner(model.graphs["train"], model.widths, model.params, model.gconf)

    def announce(self, datasets: Mapping[str, Dataset]) -> None:
        sizes = ", ".join(f"{len(data):,} {split}" for split, data in datasets.items())
        weights = sum(param.trans.size for param in self.model.params)
        terminal.say(f"{self.model.recipe.name}: {weights:,} parameters; utterances: {sizes}")
        if isinstance(target := self.model.inputs[str(self.model.target)], LabelInput):
            terminal.say(f"classes: {abridge((f'{k} ({n:,})' for k, n in zip(target.classes, target.counts)), 20)}")
        for layer in self.learner.network.dag.leaves():
            if layer.plain_reason:
                terminal.say(f"layer {layer.id} leaves the fused path: {layer.plain_reason}")

    def run(self, train: Dataset, valid: Dataset) -> None:
        """Leaves the model with its best weights."""
        best = None
        for epoch in range(self.settings.epochs):
            started = time.perf_counter()
            scores = {"train": self._epoch(train, epoch), "valid": score(self.model, valid)}
            finite = all(array_module(p.trans).isfinite(p.trans).all() for p in self.model.params)
            self._require_finite(scores["train"]["loss"] + scores["valid"]["loss"] if finite else math.nan, epoch)
            verdict = self.schedule.judge(scores["valid"])
            if verdict.is_best:
                best = Snapshot(self.model.params, with_state=self.settings.schedule == "halving")
            elif verdict.go_back and best:
                best.restore()
            self.folder.save(self.schedule.progress, verdict.is_best)
            seconds, gconf = round(time.perf_counter() - started, 3), self.model.gconf
            record = {"epoch": epoch + 1, "step": gconf.step, "lrate": gconf.lrate, "seconds": seconds}
            self.folder.log(record | scores | {"best": verdict.is_best})
            self._report(record | scores, verdict)
            if verdict.stop:
                terminal.say(f"stopping: {verdict.stop}")
                break
        if best:
            best.restore()

    def amend_best(self, keys: Mapping[str, Any]) -> Model:
        model = load(self.folder.best, device=self.model.gconf.device.name, set=keys)
        model.save(self.folder.best, metadata={"training": {"epoch": self.schedule.progress.best_epoch}})
        return model

    def _epoch(self, data: Dataset, epoch: int) -> dict[str, float]:
        network, gconf, before = self.learner.network, self.model.gconf, 0.0
        network.reset_statistics()
        with terminal.progress_bar(f"epoch {epoch + 1}/{self.settings.epochs}") as advance:
            for batch, done in batching.training_batches(data, self.settings, epoch):
                gconf.lrate, before = self.schedule.lrate(epoch + (before + done) / 2), done
                self.learner.step(batch)
                advance(done)
                if gconf.step % STEPS_BETWEEN_CHECKS == 0:
                    self._require_finite(network.scores()["loss"], epoch)
        return network.scores()

    def _report(self, record: Mapping[str, Any], verdict: Verdict) -> None:
        count = f"{record['epoch']:{len(str(self.settings.epochs))}}/{self.settings.epochs}"
        scores = f"train loss {record['train']['loss']:.4f}  valid {terminal.summary(record['valid'])}"
        note = "  best" if verdict.is_best else "  back to the best" if verdict.go_back else ""
        terminal.say(f"epoch {count}  {scores}  {record['seconds']:.1f} s{note}")

    def _require_finite(self, loss: float, epoch: int) -> None:
        if not math.isfinite(loss):
            clipping = "" if self.settings.clip_norm else " or set clip_norm"
            advice = f"lower gconf.lrate (now {self.settings.lrate:g}){clipping}"
            raise NervpyError(f"the loss became NaN or infinite in epoch {epoch + 1}; {advice}; {self.folder.kept()}")
