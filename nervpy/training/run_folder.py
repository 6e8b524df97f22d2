"""A run's folder: best.safetensors, latest.safetensors, recipe.toml and metrics.jsonl."""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.core.param_repo import BEST_CHECKPOINT
from nervpy.errors import NervpyError
from nervpy.files import PathLike, accessing, write_atomically
from nervpy.runtime.model import Model
from nervpy.training.schedule import Progress


def refuse_used(out: PathLike | None) -> None:
    with accessing(out or ""):
        if out is not None and Path(out).exists() and (not Path(out).is_dir() or any(Path(out).iterdir())):
            raise NervpyError(f"{out}: is not an empty folder, and a run is never overwritten; choose another --out")


class RunFolder:
    def __init__(self, model: Model, out: PathLike | None) -> None:
        """Without `out`, it is runs/NAME, or the first of runs/NAME-2, runs/NAME-3... that is free."""
        self.model, name = model, model.recipe.name
        numbered = (Path("runs", name if k == 1 else f"{name}-{k}") for k in itertools.count(1))
        self.path = next(
            path for path in ([Path(out)] if out is not None else numbered) if _claim(path, out is not None)
        )
        if out is None and self.path.name != name:
            terminal.say(f"{Path('runs', name)} is taken, so this run goes to {self.path}")
        self.best = self.path / BEST_CHECKPOINT
        write_atomically(self.path / "recipe.toml", model.recipe.toml().encode(errors="backslashreplace"))

    def kept(self) -> str:
        return f"the last good checkpoint is {self.best}" if self.best.exists() else "no checkpoint was saved yet"

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """If the run fails before its first checkpoint, free the folder for another try."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                terminal.say(f"interrupted; {self.kept()}")
            if not self.best.exists():
                with suppress(OSError):
                    (self.path / "recipe.toml").unlink()
                    (self.path / "metrics.jsonl").unlink()
                    self.path.rmdir()
            raise

    def save(self, progress: Progress, is_best: bool) -> None:
        if is_best:
            self.model.save(self.best, metadata={"training": {"epoch": progress.epoch}})
        params = self.model.params
        state = {f"{param.id}/{name}": matrix for param in params for name, matrix in param.state.items()}
        counts = {"step": self.model.gconf.step, "param_steps": {param.id: param.steps for param in params}}
        self.model.save(self.path / "latest.safetensors", state, {"training": dataclasses.asdict(progress) | counts})

    def log(self, record: Mapping[str, Any]) -> None:
        with accessing(self.path / "metrics.jsonl"), (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


def _claim(path: Path, is_chosen: bool) -> bool:
    """Creating the log is atomic, so two runs that start together never get the same folder."""
    with accessing(path):
        try:
            path.mkdir(parents=True, exist_ok=is_chosen)
            (path / "metrics.jsonl").touch(exist_ok=False)
        except FileExistsError:
            if is_chosen:
                raise
            return False
    return True
