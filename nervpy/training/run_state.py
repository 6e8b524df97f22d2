"""All that a run has come to. latest.safetensors holds the whole of it, so the other files can be made again."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nervpy.advice import option
from nervpy.core import ParamRepo, tensor_file
from nervpy.cumat import Matrix, to_host
from nervpy.data.dataset import Dataset
from nervpy.errors import NervpyError, abridge
from nervpy.parallel import ranks
from nervpy.runtime.model import Model
from nervpy.training import identity
from nervpy.training.schedule import Progress
from nervpy.training.step import Learner

DIFFERENCES_LISTED = 10


@dataclasses.dataclass
class Snapshot:
    """Weights by id, and optimiser state by id/name, on the host."""

    tensors: Mapping[str, Matrix]
    steps: Mapping[str, int]

    @staticmethod
    def of(params: ParamRepo, with_state: bool = True) -> "Snapshot":
        state = {f"{p.id}/{name}": matrix for p in params for name, matrix in p.state.items() if with_state}
        tensors = {name: to_host(matrix).copy() for name, matrix in (params.to_tensors()[0] | state).items()}
        return Snapshot(tensors, {param.id: param.steps for param in params})

    def restore(self, params: ParamRepo) -> None:
        """In place, since a GPU's recorded steps hold the addresses."""
        for param in params:
            device = param.gconf.device
            param.steps = self.steps[param.id]
            param.trans[...] = device.from_host(self.tensors[param.id])
            for name, matrix in _under(self.tensors, param.id).items():
                param.state.setdefault(name, device.zeros(*matrix.shape))[...] = device.from_host(matrix)


class RunState:
    def __init__(self, model: Model, learner: Learner, datasets: Mapping[str, Dataset]) -> None:
        self.model = model
        self.learner = learner
        self._datasets = {k: datasets[k] for k in ("train", "valid")}
        self.progress = Progress()
        self.history: list[dict[str, Any]] = []
        self.batch, self.seconds = 0, 0.0  # done within the current epoch
        self.best: Snapshot | None = None
        self.settings = identity.settings_of(model)
        self._content = {split: identity.content_of(data) for split, data in self._datasets.items()}

    def save(self, path: Path) -> None:
        """Every rank takes part, and the first writes."""
        network, params = self.learner.network, self.model.params
        goes_on = self.model.recipe.run.carries_state or self.model.recipe.run.carry_state
        carried = network.carried_state() if self.batch and goes_on else {}
        totals = network.totals() if self.batch else {}
        if ranks.rank():
            return
        is_at_best = not self.batch and self.progress.best_epoch == self.progress.epoch
        best = self.best if self.best and not is_at_best else Snapshot({}, {})
        tensors = {f"{param.id}/{name}": matrix for param in params for name, matrix in param.state.items()}
        for kind, named in {"best": best.tensors, "carried": carried, "data": self._content}.items():
            tensors |= {f"run.{kind}/{name}": matrix for name, matrix in named.items()}
        if len(self._datasets["train"].mined):
            tensors["run.mined"] = self._datasets["train"].mined
        training = dataclasses.asdict(self.progress) | {
            "step": self.model.gconf.step,
            "param_steps": {p.id: p.steps for p in params},
        }
        run = {name: getattr(self, name) for name in ("batch", "seconds", "history")}
        run |= {
            "totals": totals,
            "best_steps": best.steps,
            "settings": self.settings,
            "guard": self.learner.guard.state(),
        }
        self.model.save(path, tensors, {"training": training, "run": run}, overwrite=True)

    def restore(self, path: Path) -> None:
        tensors, metadata = tensor_file.read(path)
        if "run" not in metadata:
            raise NervpyError(f"{path}: holds no state to resume from; name it as gconf.start_from in a new run")
        training = metadata["training"]
        run = metadata["run"]
        model = self.model
        differences = identity.changed_settings(run["settings"], self.settings)
        for split, data in self._datasets.items():
            differences += identity.changed_content(tensors[f"run.data/{split}"], self._content[split], data)
        if (begun := training["epoch"] + bool(run["batch"])) > model.recipe.run.epochs:
            differences.append(f"gconf.epochs is {model.recipe.run.epochs}, and the run has reached epoch {begun}")
        if differences:
            advice = f"undo that, name another run with {option('out')}, or start a new run with gconf.start_from"
            raise NervpyError(f"{path}: cannot be resumed: {abridge(differences, DIFFERENCES_LISTED)}; {advice}")
        for name, each in model.inputs.items():
            each.restore(metadata["model"]["inputs"][name])
        Snapshot(tensors, training["param_steps"]).restore(model.params)
        self.progress = Progress.restored(training)
        self.batch = run["batch"]
        self.seconds = run["seconds"]
        self.history = run["history"]
        model.gconf.step = training["step"]
        if self.progress.best_epoch:
            self.best = (
                Snapshot(_under(tensors, "run.best"), run["best_steps"]) if run["best_steps"] else self.snapshot()
            )
        self._datasets["train"].mined = tensors.get("run.mined", self._datasets["train"].mined)
        self.learner.guard.restore(run["guard"])
        self.learner.network.resume(run["totals"], _under(tensors, "run.carried"))

    def snapshot(self) -> Snapshot:
        return Snapshot.of(self.model.params, with_state=self.model.recipe.run.schedule == "halving")

    def is_saved_as_best(self, path: Path) -> bool:
        try:
            return bool(tensor_file.read(path)[1].get("training") == {"epoch": self.progress.best_epoch})
        except NervpyError:
            return False

    def save_best(self, path: Path) -> None:
        if self.best and not ranks.rank():
            weights = {id: self.best.tensors[id] for id in self.model.params.params}
            self.model.save(path, weights, {"training": {"epoch": self.progress.best_epoch}}, overwrite=True)


def _under(tensors: Mapping[str, Matrix], prefix: str) -> dict[str, Matrix]:
    return {name[len(prefix) + 1 :]: matrix for name, matrix in tensors.items() if name.startswith(f"{prefix}/")}
