"""Nerv's text chunk files."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nervpy.core import lua_table
from nervpy.core.param import Param
from nervpy.cumat import Matrix, to_host
from nervpy.errors import NervpyError, located
from nervpy.files import BOM, accessing
from nervpy.outputs import write_file

HEADER, HEADER_BYTES = re.compile(rb"\[(\d{13})\]\n"), 16
METADATA_BYTES = 1023  # Nerv reads no more of the line


def is_chunk_file(path: Path) -> bool:
    with accessing(path), path.open("rb") as file:
        return re.search(rb"\[\d{13}\]", file.read(HEADER_BYTES + 3)) is not None


def read(path: Path) -> list[Param]:
    with accessing(path):
        # Lengths count LF line ends, so undoing a checkout's CRLF restores them.
        content = path.read_bytes().removeprefix(BOM).replace(b"\r\n", b"\n")
    params, offset, last = [], 0, len(content.rstrip())
    while offset < last:
        with located(f"{path}: the chunk at byte {offset}"):
            if not (header := HEADER.match(content, offset)):
                raise NervpyError("the header is damaged or cut off")
            end = offset + int(header[1])
            if end <= header.end():
                raise NervpyError(f"its length, {int(header[1])}, leaves no room for content")
            if end > len(content) + 1:  # a last line end may be missing
                raise NervpyError(f"the file is cut off {end - len(content)} bytes before the chunk's end")
            params.append(_parse(content[header.end() : end]))
        offset = end
    return params


def write(path: Path, params: Iterable[Param], overwrite: bool = False) -> None:
    with located(path):
        content = as_bytes(params)
    write_file(path, content, overwrite=overwrite, is_own=_is_own)


def _is_own(path: Path) -> bool:
    """An earlier chunk file, or the empty file that `tempfile` makes for one."""
    return is_chunk_file(path) or not path.stat().st_size


def as_bytes(params: Iterable[Param]) -> bytes:
    return b"".join(map(_format, params))


def _parse(chunk: bytes) -> Param:
    line, _, body = chunk.partition(b"\n")
    metadata = lua_table.loads(line.decode(errors="surrogateescape"))
    if not isinstance(metadata, dict) or not all(isinstance(metadata.get(key), str) for key in ("id", "type")):
        raise NervpyError("the metadata has no id or no type")
    words = body.decode(errors="replace").split()
    try:
        rows, columns = int(words[0]), int(words[1])
        values = np.fromiter(map(_number, words[2:]), np.float32, len(words) - 2)
    except (ValueError, IndexError) as error:
        raise NervpyError(f"{metadata['id']} is not a matrix of numbers: {error}") from None
    if min(rows, columns) < 1 or len(values) != rows * columns:
        raise NervpyError(f"{metadata['id']} should have {rows} x {columns} values, but has {len(values)}")
    return Param(metadata["id"], values.reshape(rows, columns), metadata["type"], metadata.get("info"))


def _number(word: str) -> float:
    return float.fromhex(word) if "x" in word or "X" in word else float(word)


def _format(param: Param) -> bytes:
    metadata = {"type": param.kind} | ({} if param.info is None else {"info": param.info}) | {"id": param.id}
    line = (lua_table.dumps(metadata) + "\n").encode(errors="surrogateescape")
    if len(line) > METADATA_BYTES:
        raise NervpyError(f"the id and info of {param.id} take {len(line)} bytes, and Nerv reads {METADATA_BYTES}")
    if (matrix := to_host(param.trans)).dtype.kind != "f":
        raise NervpyError(f"{param.id} holds integers, and chunk files are for floats")
    body = line + f"{len(matrix)} {matrix.shape[1]}\n".encode() + "".join(map(_format_row, matrix)).encode()
    return b"[%013d]\n" % (HEADER_BYTES + len(body)) + body


def _format_row(row: Matrix) -> str:
    """Nerv's eight decimals wherever they lose nothing, and nine significant digits elsewhere."""
    exact = np.round(row.astype(np.float64), 8).astype(row.dtype) == row
    return "".join(np.where(exact, "%.8f ", "%.9g ").tolist()) % tuple(row.tolist()) + "\n"
