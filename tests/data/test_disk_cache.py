import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE, tone

import nervpy
from nervpy.data.disk_cache import Computed, DiskCache


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NERVPY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_files_that_swap_names_do_not_swap_features(trained):
    for label, hertz in (("low", 300), ("mid", 900)):
        Path("c", label).mkdir(parents=True)
        soundfile.write(f"c/{label}/a_0.wav", tone(hertz), RATE)
        os.utime(f"c/{label}/a_0.wav", ns=(0, 0))
    assert nervpy.eval(trained / "run", data="c")["accuracy"] == 1
    for old, new in (("low", "other"), ("mid", "low"), ("other", "mid")):
        Path("c", old).rename(f"c/{new}")
    assert nervpy.eval(trained / "run", data="c")["accuracy"] == 0
    shutil.copy2("c/mid/a_0.wav", "c/low/a_0.wav")  # in place, with the same size and date
    assert nervpy.eval(trained / "run", data="c")["accuracy"] == 0.5


def test_what_was_used_longest_ago_makes_room(cache, monkeypatch):
    monkeypatch.setenv("NERVPY_CACHE_GB", "0.001")
    entry = Computed(np.ones((1000, 100), np.float32), 7)
    for age, name in enumerate("abc"):
        DiskCache(name).put([("file", "stamp", entry)])
        os.utime(DiskCache(name).path, (age, age))
    assert [bool(DiskCache(name).get("file", "stamp")) for name in "abc"] == [False, True, True]
    large = DiskCache("d")
    for k in range(9):
        large.put([(str(k), "stamp", entry)])
    assert large.get("0", "stamp") and sum(file.stat().st_size for file in cache.iterdir()) <= 1e6


@pytest.mark.parametrize("values", [np.float32([-1, 0.5, 1 - 2**-15]), np.float32([1, 0.1]), np.float32([[0.1, 2]])])
def test_an_entry_comes_back_exactly(cache, values):
    DiskCache("a").put([("file", "stamp", Computed(values, 7, RATE))])
    found = DiskCache("a").get("file", "stamp")
    assert np.array_equal(found.values, values) and found.values.dtype == np.float32 and found[1:] == (7, RATE)


def test_a_cache_that_cannot_be_used_stops_nothing(trained, cache):
    wanted = nervpy.eval(trained / "run")
    for file in cache.iterdir():
        file.write_text("damaged" * 999)
    with pytest.warns(nervpy.NervpyWarning, match="the cache cannot be used"):
        assert nervpy.eval(trained / "run") == wanted
    shutil.rmtree(cache)
    cache.write_text("no folder can be made here")
    with pytest.warns(nervpy.NervpyWarning, match="the cache cannot be used"):
        assert nervpy.eval(trained / "run") == wanted
