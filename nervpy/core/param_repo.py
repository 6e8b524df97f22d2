"""Parameters by id, shared between layers and graphs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from nervpy.core import chunk_file, lua_table, tensor_file
from nervpy.core.param import MATRIX, Param
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, located, unknown
from nervpy.files import PathLike

BEST_CHECKPOINT = "best.safetensors"


def checkpoint_file(path: PathLike) -> Path:
    """The file itself, or a run folder's best checkpoint."""
    file = Path(path) / BEST_CHECKPOINT if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise NervpyError(f"{file}: no such checkpoint")
    if file.suffix.lower() == ".toml":
        raise NervpyError(f"{file}: is a recipe; train it, and name its run folder here")
    return file


def check_checkpoint_name(path: PathLike) -> None:
    if Path(path).suffix.lower() != ".safetensors":
        raise NervpyError(f"{path}: give the checkpoint a name that ends in .safetensors")


def read_checkpoint(file: Path) -> tuple[ParamRepo, dict[str, Any]]:
    """The parameters and metadata of either form of file, told apart by content."""
    if chunk_file.is_chunk_file(file):
        params = chunk_file.read(file)
        with located(file):
            return ParamRepo(params), {}
    tensors, metadata = tensor_file.read(file)
    return ParamRepo.from_tensors(tensors, metadata), metadata


class ParamRepo:
    def __init__(self, params: Iterable[Param] = ()) -> None:
        self.params: dict[str, Param] = {}
        for param in params:
            self.add(param)

    def __getitem__(self, id: str) -> Param:
        if id not in self.params:
            raise unknown("parameter", id, self.params)
        return self.params[id]

    get_param = __getitem__

    def __contains__(self, id: str) -> bool:
        return id in self.params

    def __iter__(self) -> Iterator[Param]:
        return iter(self.params.values())

    def __len__(self) -> int:
        return len(self.params)

    @property
    def size(self) -> int:
        """The number of values in all the parameters."""
        return sum(param.trans.size for param in self)

    @property
    def is_int8(self) -> bool:
        return any(param.trans.dtype.kind == "i" for param in self)

    def add(self, param: Param) -> None:
        """Adding the same parameter again does nothing, so tied layers merge."""
        if self.params.setdefault(param.id, param) is not param:
            raise NervpyError(f"two different parameters have the id {param.id!r}")

    def remove(self, id: str) -> None:
        del self.params[self[id].id]

    @staticmethod
    def merge(repos: Iterable[ParamRepo]) -> ParamRepo:
        return ParamRepo(param for repo in repos for param in repo)

    @staticmethod
    def load(*paths: PathLike) -> ParamRepo:
        """The parameters of checkpoints or Nerv chunk files."""
        repo = ParamRepo()
        for path in map(checkpoint_file, paths):
            params, _ = read_checkpoint(path)
            with located(path):
                repo = ParamRepo([*repo, *params])
        return repo

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a Nerv chunk file if the name ends in `.nerv`, and safetensors otherwise.

        Without `overwrite`, it replaces only a chunk file or a checkpoint, whichever it writes.
        """
        if Path(path).suffix.lower() == ".nerv":
            chunk_file.write(Path(path), self, overwrite)
        else:
            tensor_file.write(Path(path), *self.to_tensors(), overwrite)

    def to_tensors(self) -> tuple[dict[str, Matrix], dict[str, Any]]:
        # Info stays in Lua's notation, because JSON has no numeric keys.
        listed = {p.id: {"type": p.kind, "info": None if p.info is None else lua_table.dumps(p.info)} for p in self}
        return {param.id: param.trans for param in self}, {"params": listed}

    @staticmethod
    def from_tensors(tensors: Mapping[str, Matrix], metadata: Mapping[str, Any]) -> ParamRepo:
        listed = metadata.get("params", {id: {"type": MATRIX, "info": None} for id in tensors})
        return ParamRepo(
            Param(id, tensors[id], entry["type"], entry["info"] and lua_table.loads(entry["info"]))
            for id, entry in listed.items()
        )
