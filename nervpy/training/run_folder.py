"""A run's folder. One run at a time holds it, and of its ranks only the first writes."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.advice import flag, option
from nervpy.core.param_repo import BEST_CHECKPOINT
from nervpy.errors import NervpyError, needs_extra
from nervpy.files import PathLike, accessing, read_text
from nervpy.outputs import PARTIAL, Outputs, write_file
from nervpy.parallel import ranks
from nervpy.recipe.recipe import Recipe

LATEST = "latest.safetensors"
RECIPE = "recipe.toml"
METRICS = "metrics.jsonl"
SCORES = "scores.json"
LOCK = ".lock"
BOARD = "tensorboard"


def read_history(folder: Path) -> list[dict[str, Any]]:
    """A record for each finished epoch."""
    return _json_lines(folder / METRICS)


def read_scores(folder: Path) -> dict[str, Any]:
    """Empty until the run has ended."""
    return next(iter(_json_lines(folder / SCORES)), {})


def _json_lines(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in read_text(path).splitlines() if line.strip()] if path.is_file() else []
    except ValueError as error:
        raise NervpyError(f"{path}: is damaged ({error}); resuming the run writes it anew") from None


class RunFolder:
    """Without `out`, it is the first free one of runs/NAME, runs/NAME-2... or, to resume, the last taken."""

    def __init__(self, recipe: Recipe, out: PathLike | None, resume: bool) -> None:
        self.recipe = recipe
        self._is_chosen = out is not None or resume
        self.resumes = resume
        self._board: Any = None
        self.path = ranks.from_first(lambda: self._choose(out))
        if recipe.run.tensorboard:
            with needs_extra("plot", "gconf.tensorboard"):
                import tensorboardX  # noqa: F401

    @property
    def best(self) -> Path:
        return self.path / BEST_CHECKPOINT

    @property
    def latest(self) -> Path:
        return self.path / LATEST

    def kept(self) -> str:
        return f"the last good checkpoint is {self.best}" if self.best.exists() else "no checkpoint was saved yet"

    @contextmanager
    def held(self) -> Iterator[None]:
        """If the run ends before its first checkpoint, the folder is freed for another try."""
        with ExitStack() as stack:
            self.path = ranks.from_first(lambda: self._claim(stack))
            yield

    def begin(self, history: Sequence[Mapping[str, Any]]) -> None:
        """Make the files agree with the checkpoint that the run starts from."""
        if ranks.rank():
            return
        with Outputs([self.path / RECIPE, self.path / METRICS], overwrite=True) as outputs:
            outputs.write(self.path / RECIPE, self.recipe.toml().encode(errors="backslashreplace"))
            outputs.write(self.path / METRICS, "".join(f"{json.dumps(record)}\n" for record in history).encode())
        with accessing(self.path):
            (self.path / SCORES).unlink(missing_ok=True)
            if self.recipe.run.tensorboard:
                from tensorboardX import SummaryWriter

                self._board = SummaryWriter(str(self.path / BOARD), purge_step=len(history) + 1 if history else None)

    def log(self, record: Mapping[str, Any]) -> None:
        if ranks.rank():
            return
        with accessing(self.path / METRICS), (self.path / METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        if self._board:
            scores = {f"{name}/{split}": value for split in ("train", "valid") for name, value in record[split].items()}
            for tag, value in (scores | {"lrate": record["lrate"]}).items():
                self._board.add_scalar(tag, value, record["epoch"])
            self._board.flush()

    def finish(self, scores: Mapping[str, Any]) -> None:
        ranks.from_first(lambda: write_file(self.path / SCORES, json.dumps(scores).encode(), overwrite=True))

    def _choose(self, out: PathLike | None) -> Path:
        if out is None:
            out = (self.resumes and self._last_taken()) or next(k for k in self._numbered() if not k.exists())
        self._refuse_used(Path(out))
        return Path(out)

    def _last_taken(self) -> Path | None:
        name = re.compile(rf"{re.escape(self.recipe.name)}(?:-([1-9]\d{{0,3}}))?")
        found = {int(match[1] or 1): path for path in Path("runs").glob("*") if (match := name.fullmatch(path.name))}
        return found[max(found)] if found else None

    def _numbered(self) -> Iterator[Path]:
        return (Path("runs", self.recipe.name + f"-{k}" * (k > 1)) for k in itertools.count(1))

    def _refuse_used(self, path: Path) -> None:
        with accessing(path):
            files = path.iterdir() if path.exists() else ()
            names = {file.name for file in files if not file.match(PARTIAL)} - {LOCK}
            has_only_begun = {METRICS} <= names <= {RECIPE, METRICS, BOARD} and not (path / METRICS).stat().st_size
        if names and not (self.resumes and (LATEST in names or has_only_begun)):
            advice = f"choose another {option('out')}" + f", or pass {flag('resume')} to go on with it" * (
                LATEST in names
            )
            raise NervpyError(f"{path}: is not an empty folder, and a run is never overwritten; {advice}")

    def _claim(self, stack: ExitStack) -> Path:
        import filelock

        for path in [self.path] if self._is_chosen else self._numbered():
            with accessing(path), suppress(*() if self._is_chosen else (FileExistsError,)):
                path.mkdir(parents=True, exist_ok=self._is_chosen)  # atomic, so two runs never get the same number
                break
        if not self._is_chosen and path != next(self._numbered()):
            terminal.say(f"{next(self._numbered())} is taken, so this run goes to {path}")
        with accessing(path):
            try:
                stack.enter_context(filelock.FileLock(path / LOCK, timeout=0))
            except filelock.Timeout:
                raise NervpyError(
                    f"{path}: another run is using this folder; stop it, or choose another {option('out')}"
                ) from None
            self._refuse_used(path)
            stack.callback(self._tidy, path, is_new=not (path / METRICS).exists())
            (path / METRICS).touch()
            for leftover in path.glob(PARTIAL):  # of a save that was killed
                leftover.unlink()
        return path

    def _tidy(self, path: Path, is_new: bool) -> None:
        """While the lock is still held."""
        if self._board:
            self._board.close()
        with suppress(OSError):
            if is_new and not (path / LATEST).exists():
                shutil.rmtree(path / BOARD, ignore_errors=True)
                for name in (RECIPE, METRICS, LOCK):
                    (path / name).unlink(missing_ok=True)
                path.rmdir()
