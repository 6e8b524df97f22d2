import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import FIXTURES
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from nervpy import NervpyError, Param, ParamRepo
from nervpy.core import lua_table

CHUNKS = (FIXTURES / "nerv" / "info.nerv").read_bytes()
scalars = st.booleans() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False) | st.text()
tables = st.recursive(
    scalars, lambda k: st.lists(k, min_size=1) | st.dictionaries(st.text() | st.integers(0, 9), k), max_leaves=8
)


@given(tables)
def test_lua_tables_round_trip(table):
    assert lua_table.loads(lua_table.dumps(table)) == table


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(width=32, allow_nan=False)))
def test_chunk_files_lose_no_bit(values):
    ParamRepo([Param("a", values)]).save("a.nerv")
    assert ParamRepo.load("a.nerv")["a"].trans.tobytes() == values.tobytes()


@given(st.integers(1, len(CHUNKS) - 2).filter(lambda size: size not in (162, 163, 356, 357)))
def test_a_cut_off_chunk_file_is_refused(size):
    Path("cut.nerv").write_bytes(CHUNKS[:size])
    with pytest.raises(NervpyError, match=r"cut\.nerv"):
        ParamRepo.load("cut.nerv")


@given(st.integers(0, len(CHUNKS) - 1), st.integers(1, 255))
def test_a_flipped_byte_in_a_chunk_file_is_an_error_or_keeps_the_shapes(place, flip):
    Path("bad.nerv").write_bytes(CHUNKS[:place] + bytes([CHUNKS[place] ^ flip]) + CHUNKS[place + 1 :])
    try:
        assert [param.trans.shape for param in ParamRepo.load("bad.nerv")] == [(2, 4), (3, 1), (1, 2)]
    except NervpyError as error:
        assert "bad.nerv" in str(error)


@pytest.mark.parametrize(
    "content", [b"[0000000000000]\n", b'[0000000000054]\n{id=os.execute("touch x"),type=""}\n1 1\n0 \n']
)
def test_zero_lengths_and_code_are_refused(content):
    Path("bad.nerv").write_bytes(content)
    with pytest.raises(NervpyError, match="chunk at byte 0"):
        ParamRepo.load("bad.nerv")


def test_a_chunk_file_saved_on_windows_reads_the_same():
    Path("crlf.nerv").write_bytes(b"\xef\xbb\xbf" + CHUNKS.replace(b"\n", b"\r\n") + b"\r\n")
    assert ParamRepo.load("crlf.nerv")["plain"].trans[1, 0] == -2.5


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_damage_to_a_safetensors_file_is_noticed(where, cut):
    ParamRepo([Param("a", np.arange(300, dtype=np.float32).reshape(3, 100))]).save("a.safetensors", overwrite=True)
    content = bytearray(Path("a.safetensors").read_bytes())
    content[int(where * len(content))] ^= 0x55
    Path("a.safetensors").write_bytes(content[: int(where * len(content))] if cut else content)
    with pytest.raises(NervpyError, match=r"a\.safetensors"):
        ParamRepo.load("a.safetensors")


def test_a_newer_format_is_refused_by_its_number():
    safetensors.numpy.save_file({}, "new.safetensors", {"nervpy": json.dumps({"format": 99, "checksum": 0})})
    with pytest.raises(NervpyError, match="format version 99"):
        ParamRepo.load("new.safetensors")


def test_a_failed_save_keeps_the_old_file(monkeypatch, tmp_path):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    ParamRepo([Param("a", np.ones((1, 1), np.float32))]).save("a.safetensors")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(NervpyError, match="No space left"):
        ParamRepo([Param("a", np.zeros((1, 1), np.float32))]).save("a.safetensors")
    assert ParamRepo.load("a.safetensors")["a"].trans == 1 and len(list(tmp_path.iterdir())) == 1


def test_repos_merge_tied_parameters_and_refuse_clashes():
    tied = Param("a", np.ones((1, 1)))
    merged = ParamRepo.merge([ParamRepo([tied]), ParamRepo([tied])])
    with pytest.raises(NervpyError, match="two different"):
        merged.add(Param("a", np.ones((1, 1))))
    merged.remove("a")
    assert not merged.params
