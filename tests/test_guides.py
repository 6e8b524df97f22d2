"""Each guide's commands as it gives them, on the bundled digits, with shorter training."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from helpers import RATE, ROOT, encode
from in_c import require

import nervpy
from nervpy.cli import main
from nervpy.data.audio import resample
from nervpy.formats.c import running
from nervpy.tasks.reading.metrics import si_sdr

pytestmark = pytest.mark.slow
DIGITS = ROOT / "recipes/synthetic-digits"
NERVPY = sys.executable, "-m", "nervpy"
WORDS = "zero one two three four five six seven eight nine".split()


def blocks(guide, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/guides/{guide}.md").read_text(), re.DOTALL)


def follow(commands, *quick):
    """What each prints. `quick` are changes for whatever trains."""
    printed = []
    for words in (shlex.split(line, comments=True) for line in "".join(commands).splitlines()):
        if words[0] != "nervpy":
            printed.append(subprocess.check_output(words, text=True))
            continue
        changes = [f"--set={each}" for each in quick] if words[1] in ("train", "sweep") else []
        result = CliRunner().invoke(main, [*words[1:2], *changes, *words[2:]], catch_exceptions=False)
        assert not result.exit_code, (words, result.stderr)
        printed.append(result.stdout)
    return printed


def said(digits, voice="voice01_10", pause=6000):
    takes = [soundfile.read(DIGITS / k / f"{k}_{voice}.flac", dtype="float32")[0] for k in digits]
    return np.concatenate([np.pad(take, pause) for take in takes])


def hiss(samples, seed=0):
    return 0.03 * np.random.default_rng(seed).standard_normal(samples, np.float32)


@pytest.fixture
def noises():
    Path("noises").mkdir()
    soundfile.write("noises/hiss.wav", hiss(20 * RATE), RATE)


def test_a_wake_word_becomes_a_c_program(noises):
    require("cc", running.ARM_GCC)
    shutil.copytree(DIGITS / "7", "computer")
    shutil.copytree(DIGITS, "speech", ignore=shutil.ignore_patterns("7"))
    soundfile.write("meeting.wav", said("37127"), RATE)
    listen, board = blocks("wake-word", "c")
    assert listen == (ROOT / "examples/listen.c").read_text()
    Path("listen.c").write_text(listen)
    Path("board.c").write_text(board)
    printed = follow(blocks("wake-word", "sh"), "minutes=60", "data.long_scenes.held_out_minutes=15")
    assert printed[2].count("computer at") == 2
    subprocess.run([running.ARM_GCC, "-Wall", "-Werror", "-c", "board.c"], check=True)
    heard = subprocess.check_output("./listen", input=soundfile.read("meeting.wav", dtype="int16")[0].tobytes())
    events = nervpy.load("computer.safetensors").predict("meeting.wav")["events"]
    assert [float(line.split()[0]) for line in heard.decode().splitlines()] == pytest.approx(
        [event["seconds"] for event in events], abs=0.05
    )
    assert len(events) == 2


def test_a_recogniser_takes_a_phrase_list():
    Path("corpus").mkdir()
    rng, voices = np.random.default_rng(0), sorted(file.stem[2:] for file in (DIGITS / "0").iterdir())
    for k in range(320):
        digits = list(map(str, rng.integers(1, 5, rng.integers(1, 4))))
        soundfile.write(f"corpus/{k}.wav", said(digits, voices[k % len(voices)], 400), RATE)
        Path(f"corpus/{k}.txt").write_text(" ".join(WORDS[int(digit)] for digit in digits))
    soundfile.write("talk.wav", said("13", pause=400), RATE)
    Path("orders.txt").write_text("One, three!\ntwo two\n")
    assert follow(blocks("recogniser", "sh")[:3], "gconf.epochs=25", "hidden=64")[3].split("\t")[1] == "one three\n"
    assert "one three" in Path("talk.srt").read_text() and len(Path("words.ctm").read_text().splitlines()) > 320
    limited = nervpy.load("runs/mine", set={"model.phrases": "orders.txt"})
    assert limited.predict(said("414", pause=400))["rejected"] == 1


def test_a_denoiser_and_a_voice_detector_take_a_phone_recording(noises):
    shutil.copytree(DIGITS, "speech")
    clean = resample(said("3712", pause=2000), RATE, 48_000)
    noise, (denoising, detecting) = (
        resample(hiss(len(clean) // 6, seed=1), RATE, 48_000),
        blocks("voice-and-noise", "sh"),
    )
    quick = "minutes=20", "data.long_scenes.held_out_minutes=2"
    encode("phone.m4a", "aac", np.stack([noisy := clean + 3 * noise] * 2, 1), 48_000)
    follow([denoising], *quick, "gconf.epochs=5")
    enhanced, rate = soundfile.read("clean.wav")
    assert rate == 48_000 and enhanced.shape[1] == 2 and abs(len(enhanced) - len(clean)) < 2048
    assert si_sdr(enhanced[: len(clean), 0], clean) > si_sdr(noisy, clean) + 2
    encode("phone.m4a", "aac", np.stack([clean + noise / 3] * 2, 1), 48_000)
    assert follow([detecting], *quick, "gconf.epochs=15")[-1].count("speech from") == 4


def test_a_cell_of_ones_own_goes_to_int8():
    Path("light_gru.py").write_text(blocks("extending", "python")[0])
    follow(blocks("extending", "sh")[:1], "gconf.epochs=5")
    # In a process that has never seen the plug-in.
    scores = subprocess.check_output([*NERVPY, "eval", "light.safetensors", "--json"])
    assert json.loads(scores)["accuracy"] == pytest.approx(nervpy.eval("runs/digits")["accuracy"], abs=0.05)


def test_a_classifier_is_trained_deployed_and_improved(capsys):
    shutil.copytree(DIGITS, "recordings")
    follow([block.replace("epochs=45", "epochs=4") for block in blocks("classifier", "sh")], "gconf.epochs=3")
    exec(*blocks("classifier", "python"), {})
    assert capsys.readouterr().out == "7\n"
    Path("new/7").mkdir(parents=True)
    soundfile.write("new/7/a.flac", said("3"), RATE)
    printed = follow(blocks("improving", "sh"), "gconf.epochs=1")
    assert "with 1 row(s)" in printed[3] and "data.examples" in printed[5] and "deviation" in printed[6]
