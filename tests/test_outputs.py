"""The one rule for files that nervpy writes."""

import errno
import os
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from nervpy import NervpyError
from nervpy.outputs import OutputError, Outputs, write_file


def tree():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("name", ["in/a", "in/../in/a", "linked/a", "soft", "hard"])
def test_an_input_is_never_an_output(name):
    Path("in").mkdir()
    Path("in/a").write_bytes(b"input")
    Path("linked").symlink_to("in")
    Path("soft").symlink_to("in/a")
    Path("hard").hardlink_to("in/a")
    for source in (Path("in/a").absolute(), "soft"):
        with pytest.raises(OutputError, match="is one of the input files"):
            Outputs([name], inputs=["missing", source], overwrite=True, is_own=lambda path: True)


def test_only_ones_own_file_is_replaced_without_overwrite():
    def is_own(path):
        return path.read_bytes().startswith(b"ours")

    Path("a").write_bytes(b"theirs")
    Path("a").chmod(0o600)
    Path("dangling").symlink_to("nowhere")
    for name in ("a", "dangling"):
        with pytest.raises(OutputError, match=f"{name}: exists already.*overwrite=True"):
            Outputs([name], is_own=is_own)
    write_file("a", b"ours 1", overwrite=True)
    write_file("a", b"ours 2", is_own=is_own)
    assert (Path("a").read_bytes(), Path("a").stat().st_mode & 0o777) == (b"ours 2", 0o600)


def test_a_file_that_appears_during_the_work_is_kept():
    with pytest.raises(OutputError, match="b: exists already"), Outputs(["a", "b"]) as outputs:
        outputs.write("a", b"new")
        outputs.write("b", b"new")
        Path("b").write_bytes(b"theirs")
    assert tree() == {"b": b"theirs"}


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["folder"], "is a folder"),
        (["none/a"], "none: no such folder"),
        (["file/a"], "is not a folder"),
        (["a", "folder/../a"], "two results"),
        (["a" * 300], "too long"),
    ],
)
def test_a_hopeless_path_is_refused_before_the_work(paths, message):
    Path("folder").mkdir()
    Path("file").touch()
    with pytest.raises(OutputError, match=message):
        Outputs(paths, overwrite=True)


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_fault_at_any_step_leaves_all_old_or_all_new(fault, has_links, monkeypatch):
    def failing_in_turn(function):
        def call(*arguments, **options):
            steps.append(function)
            if len(steps) == failing_step:
                raise fault
            return function(*arguments, **options)

        return call

    def no_link(*arguments, **options):
        raise PermissionError

    names = ["a", "new/deep/b", "c"]
    for name in ("a", "c"):
        Path(name).write_bytes(b"old")
    old = tree()
    monkeypatch.setattr(os, "fsync", failing_in_turn(os.fsync))
    monkeypatch.setattr(os, "replace", failing_in_turn(os.replace))
    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    for failing_step in range(1, 20):  # noqa: B007
        steps = []
        with suppress(KeyboardInterrupt, OutputError):
            with Outputs(names, overwrite=True, make_folders=True) as outputs:
                for name in names:
                    outputs.write(name, b"new")
            break
        assert tree() == old
    assert failing_step > 2 * len(names)
    assert tree() == dict.fromkeys(names, b"new") | {"new": False, "new/deep": False}


def test_one_bad_input_drops_its_own_output_alone():
    with Outputs(["out/good", "out/sub/bad", "out/unused"], make_folders=True) as outputs:
        with suppress(NervpyError), outputs.open("out/sub/bad") as file:
            file.write(b"half")
            raise NervpyError("cut off")
        with outputs.open("out/good") as file:
            file.write(b"????body")
            file.seek(0)
            file.write(b"head")
    assert tree() == {"out": False, "out/good": b"headbody"}


def test_a_named_pipe_is_written_to_and_stays_a_pipe():
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    write_file("pipe", b"content")
    reader.join()
    assert received == [b"content"] and Path("pipe").is_fifo()
