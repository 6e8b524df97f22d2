import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner
from helpers import ROOT, tone

import nervpy
from nervpy.cli import main


def run(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def test_train_prints_a_report_or_one_json_object(tones):
    report = run("train", tones)
    assert "accuracy 100.00%" in report.stdout and "nervpy predict runs/tones FILE.wav" in report.stdout
    assert "epoch 6/6" in report.stderr
    result = json.loads(run("train", tones, "--json", "--set", "gconf.epochs=2", "--out", "short").stdout)
    assert result["epochs"] == 2 and json.loads(run("eval", "short", "--json").stdout) == result["test"]


def test_new_check_and_show(tones):
    assert run("new", "copy", "--from", tones).exit_code == 0
    assert "No problems" in run("check", "copy.toml").stdout
    shown = json.loads(
        run(
            "show", "copy", "--json", "--set", "layers.main=splice(1, 2) >> subsample(2) >> splice(3) >> lstm(3)"
        ).stdout
    )
    assert (
        shown["look_ahead_frames"] == 8
        and shown["parameters"] == (336 + 3 + 1) * 12 == 2 * shown["multiply_adds_per_frame"]
    )
    assert "fused" in run("show", "copy").stdout
    Path("tones/low/a_0.wav").write_text("")
    checked = run("check", tones)
    assert checked.exit_code == 2 and "a_0.wav: cannot be read as audio: it is empty" in checked.stdout


def test_predict_goes_on_after_a_bad_file(trained):
    soundfile.write("fast.wav", tone(900, rate=16000), 16000)
    result = run("predict", trained / "run", "fast.wav", trained / "tones/low/a_0.wav", "--json", "--no-resample")
    assert result.exit_code == 2 and "fast.wav: its sample rate is 16000 Hz" in result.stderr
    assert json.loads(result.stdout) == pytest.approx(
        nervpy.load(trained / "run").predict(trained / "tones/low/a_0.wav"), abs=2e-4
    )
    assert run("predict", trained / "run", "fast.wav", "--resample").stdout.startswith("fast.wav\tmid\t")


def test_users_text_stays_text(trained):
    result = run("predict", trained / "run", shutil.copy(trained / "tones/low/a_0.wav", "[bold]\x1b[2J.wav"))
    assert result.stdout.startswith("[bold]\\x1b[2J.wav\tlow")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train digit", "did you mean 'digits'"),
        ("train fsdd", "--set root=PATH"),
        ("train digits --set hidden", "NAME=VALUE"),
        ("train digits --plugin none.py", "no such Python file"),
        ("eval nowhere", "nowhere: no such checkpoint"),
        ("show damaged.safetensors", "damaged.safetensors: damaged"),
        ("predict damaged.safetensors a.wav", "damaged.safetensors: damaged"),
        ("bench kwz", "did you mean 'kws'"),
    ],
)
def test_a_mistake_exits_with_2_and_says_what_to_do(words, message, trained):
    Path("damaged.safetensors").write_bytes((trained / "run/best.safetensors").read_bytes()[:-1] + b"!")
    result = run(*words.split())
    assert result.exit_code == 2 and message in result.stderr and not result.stdout


def test_cuda_without_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "[cuda]" in run("train", "digits", "--device", "cuda").stderr


def test_bench_prints_json_lines():
    assert json.loads(run("bench", "dnn_small").stdout).keys() == {"workload", "mode", "ms"}


def test_quick_commands_leave_heavy_modules_alone(trained):
    def imports(*words):
        command = [sys.executable, "-X", "importtime", "-m", "nervpy", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "numpy" not in imports("--help")
    assert "numba" not in imports("predict", trained / "run", trained / "tones/low/a_0.wav")


def test_a_fault_in_a_plug_in_is_shown_at_its_line(tones):
    source = (ROOT / "examples/prelu.py").read_text().replace("prelu", "rebinding")
    Path("bad.py").write_text(source.replace("output[0][...] =", "output[0] ="))
    command = [
        sys.executable,
        "-m",
        "nervpy",
        "train",
        tones,
        "--plugin",
        "bad.py",
        "--set",
        "layers.main=rebinding() >> affine(3)",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "bad.py, line 16: TypeError" in result.stderr and "Traceback" not in result.stderr


def test_predict_takes_a_split_of_the_models_own_corpus(trained):
    lines = run("predict", trained / "run", "--split", "valid").stdout.splitlines()
    assert [line.split("\t")[:2] for line in lines[:2]] == [["high/a_1.wav", "high"], ["high/b_1.wav", "high"]]
    assert len(lines) == 6 and len(nervpy.predict(trained / "run", split="train", out="labels.txt")) == 24
    assert "without files" in run("predict", trained / "run", "--split", "test", trained / "tones").stderr
