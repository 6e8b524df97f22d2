"""Long scenes: what is found in recordings, where it is put, and how folders are split."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE, close, tone

import nervpy
from nervpy import NervpyError
from nervpy.cumat import Device
from nervpy.data.long_scenes import acoustics, marks
from nervpy.data.long_scenes.script import Script
from nervpy.kernels.cpu.playback import play
from nervpy.recipe.recipe import Recipe
from nervpy.training.experiment import Experiment

QUIET = {"noisy": 0, "rooms": 0, "clipping": 0}


def write(folder, clips):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for k, samples in enumerate(clips):
        soundfile.write(f"{folder}/{k:03}.wav", samples, RATE)
    return folder


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def opened(recipe, split="train", **settings):
    changes = {f"data.long_scenes.{key}": value for key, value in settings.items()}
    return Experiment(Recipe.load(recipe, changes | {"minutes": 4}), Device()).open_split(split)


@pytest.mark.parametrize("hiss", [0, 0.01])
def test_speech_is_found_by_level_and_only_pauses_of_a_fifth_of_a_second_are_marked(hiss):
    parts = [silence(1), tone(300, 0.5), silence(0.15), 0.2 * tone(300, 0.5), silence(0.25), tone(300, 0.5), silence(1)]
    audio = np.concatenate(parts) + 0.1  # with an offset
    is_speech = marks.speech(marks.powers(audio + hiss * np.random.default_rng(0).standard_normal(len(audio)), RATE))
    assert np.flatnonzero(np.diff(is_speech)).tolist() == [98, 218, 238, 293]


def test_the_word_is_the_loudest_stretch_and_not_a_click_or_a_long_noise():
    audio = np.concatenate([tone(900, 0.02), silence(0.6), tone(300, 0.3), silence(0.1), tone(300, 0.3), silence(1)])
    assert marks.word(marks.powers(audio, RATE)) == range(62, 132)
    audio[-RATE:] = 0.08 * tone(2000, 1)
    assert marks.word(marks.powers(audio, RATE), longest=100) == range(62, 132)


@pytest.mark.parametrize("speed", [1, 0.7, 1.6, -1.2])
def test_playback_at_any_speed_goes_round_the_source(speed):
    def wave(places):
        return 10000 * np.sin(2 * np.pi * places / 50)

    out = np.ones(3000, np.float32)
    play(out, np.int16(np.rint(wave(np.arange(500)))), 490, speed, 0.5, acoustics.PLAIN, 0)
    assert np.abs(out - 1 - 0.5 * wave(490 + speed * np.arange(3000))).max() < 1


def test_playback_filters_and_fades():
    source, colour = np.random.default_rng(0).integers(-9000, 9000, 2500).astype(np.int16), (0.3, -0.2, 0.4, 0.1)
    play(out := np.zeros(2500, np.float32), source, 0, 1, 1e-4, colour, 10)
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(8192))
    response = (1 + 0.3 * delay - 0.2 * delay**2) / (1 + 0.4 * delay + 0.1 * delay**2)
    fade = np.minimum(np.minimum(np.arange(1, 2501), np.arange(2500, 0, -1)) / 10, 1)
    close(out, 1e-4 * np.fft.irfft(np.fft.rfft(source, 8192) * response)[:2500] * fade)


def test_a_room_keeps_the_direct_sound_in_place_and_its_tail_does_not_wrap_round():
    rng = np.random.default_rng(0)
    rooms, click = acoustics.Rooms(2 * RATE, RATE, rng), silence(2)
    click[-RATE // 10] = 1
    for heard in (rooms.heard_in_one(click, rng) for _ in range(10)):
        assert np.abs(heard[: -RATE // 10]).max() < 1e-6 and heard[-RATE // 10] > 0.5 and heard[-100:].any()


def test_labels_lie_where_the_speech_is_and_scenes_depend_only_on_their_keys():
    write("speech", [np.concatenate([silence(0.4), tone(300 + k, 0.6), silence(0.4)]) for k in range(20)])
    data = opened(nervpy.new("r", data="speech", task="vad"), **QUIET)
    scenes = data.in_scenes(0, 1)
    assert len(scenes) == 30 and (labels := np.concatenate([k.classes for k in scenes.scenes(range(30))])).mean() > 0.1
    powers = [marks.powers(scene.clean, RATE) for scene in scenes.scenes(range(30))]
    is_loud = np.concatenate([power > power.max() / 100 for power in powers])
    assert (labels[is_loud] == 1).mean() > 0.99 and is_loud[labels == 1].mean() > 0.85
    again, other = (data.in_scenes(0, epoch).batch([7], (0,)).inputs["feats"].values for epoch in (1, 2))
    assert np.array_equal(again, scenes.batch([7], (0,)).inputs["feats"].values) and not np.allclose(again, other)


def test_noise_is_at_the_ratio_that_is_asked_for():
    write("speech", [np.concatenate([silence(0.4), tone(300, 0.6)]) for _ in range(20)])
    write("noises", [np.random.default_rng(k).uniform(-0.01, 0.01, RATE) for k in range(20)])
    recipe = nervpy.new("r", data="speech", noise="noises", task="vad")
    scenes = opened(recipe, "valid", **QUIET | {"noisy": 1, "snr": [10, 10]}).in_scenes()
    ratios = [
        20 * np.log10(marks.loud_level(marks.powers(k.clean, RATE)) / (k.audio - k.clean).std())
        for k in scenes.scenes(range(len(scenes)))
        if k.classes.any()
    ]
    assert abs(np.median(ratios) - 10) < 1.5


def test_each_folder_is_held_out_in_runs_and_a_few_long_files_by_their_ends():
    write("all/word", [np.concatenate([silence(0.3), tone(300 + k, 0.4), silence(0.3)]) for k in range(80)])
    write("all/talk", [tone(900 + k, 0.5) for k in range(40)])
    soundfile.write("long.wav", np.concatenate([tone(200, 8), tone(1000, 1), tone(3000, 1)]), RATE)
    recipe = nervpy.new("r", data="all/word", others="all", noise="long.wav")
    valid, test = opened(recipe, "valid"), opened(recipe, "test")
    assert [u.key for u in valid.utterances if u.fields["role"] == "voice"][:4] == [
        f"{k:03}.wav" for k in (8, 9, 28, 29)
    ]
    assert (len(valid.pool.others), len(opened(recipe).pool.others)) == (4, 34)
    for data, hertz in ((valid, 1000), (test, 3000)):
        (noise,) = data.pool.noises.sounds
        assert np.abs(np.fft.rfft(noise.samples)).argmax() == hertz
    assert valid.inputs["activity"].classes == ["none", "word"]
    scenes = [scene for scene in valid.in_scenes().scenes(range(20)) if len(scene.spans)]
    assert all(scene.classes[end * 100 // RATE + 5] == 1 for scene in scenes for _, end in scene.spans) and scenes


def with_labels(form):
    write("c", [np.concatenate([tone(300, 1), tone(2000 + k, 1), silence(1)]) for k in range(12)])
    for k in range(12):
        if form == "audacity":
            Path(f"c/{k:03}.txt").write_text("\ufeff0,000000\t1,000000\t\r\n1.0\t2.0\tdog bark\r\n", encoding="utf-8")
    if form == "rttm":
        Path("c/all.rttm").write_text(
            "".join(f"SPEAKER {k:03} 1 0.0 1.0 <NA> <NA> anna <NA> <NA>\n" for k in range(12))
        )
    rows = "".join(f"c/{k:03}.wav,0,1,speech\nc/{k:03}.wav,1,2,dog bark\n" for k in range(12))
    Path("m.csv").write_text(f"path,start,end,label\n{rows}")
    return "m.csv" if form == "manifest" else "c"


@pytest.mark.parametrize("form", ["audacity", "rttm", "manifest"])
def test_timed_labels_name_the_classes(form):
    data = opened(nervpy.new("r", data=with_labels(form), task="vad"))
    assert data.inputs["activity"].classes == ["none", *["dog bark"] * (form != "rttm"), "speech"]
    wanted = [1, 0, 0] if form == "rttm" else [2, 1, 0]
    assert data.pool.voices.sounds[0].classes.tolist() == np.repeat(wanted, 100).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "none for 003.wav"),
        ("2.0\t1.0\tx", r"003.txt, line 1: expected"),
        ("0.0\t900.0\t", "003.wav: a label ends"),
    ],
)
def test_bad_labels_are_named(text, message):
    recipe = nervpy.new("r", data=with_labels("audacity"), task="vad")
    Path("c/003.txt").write_text(text) if text else Path("c/003.txt").unlink()
    with pytest.raises(NervpyError, match=message):
        opened(recipe).in_scenes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "wake"}, "needs others="),
        ({"task": "vad", "others": "c"}, "others= is for a wake word"),
        ({"task": "classify", "noise": "c"}, "are for the tasks wake"),
        ({"task": "vad", "noise": "empty"}, "holds no files"),
    ],
)
def test_new_says_what_is_lacking(options, message):
    Path("empty").mkdir()
    with pytest.raises(NervpyError, match=message):
        nervpy.new("r", data=write("c", [tone(300)] * 12), **options)


def test_each_keyword_has_its_class_just_after_it_and_the_other_words_have_none():
    pitches = {"low": 300, "mid": 900, "high": 2400}
    for word, pitch in pitches.items():
        write(f"words/{word}", [np.concatenate([silence(0.1), tone(pitch + k, 0.4), silence(0.1)]) for k in range(8)])
    changes = {"root": "words", "keywords": ["mid", "low"], "data.name": "", "data.valid": 0.1, "data.test": 0.1}
    data = Experiment(Recipe.load("kws", changes | {"minutes": 2}), Device()).open_split("train")
    assert data.inputs["activity"].classes == ["none", "mid", "low"] and len(data.pool.others) < len(data.pool.voices)
    seen = set()
    for scene in data.in_scenes().scenes(range(15)):
        for (start, end), keyword in zip(scene.spans, scene.keywords):
            hertz = np.abs(np.fft.rfft(scene.clean[start:end], RATE)).argmax()
            assert hertz == pytest.approx(pitches[["none", "mid", "low"][keyword]], abs=20)
            assert scene.classes[int(end / scene.tick) + 2] == keyword
            seen.add(keyword)
        assert set(scene.classes[scene.classes > 0]) == set(scene.keywords)
        assert (scene.spans[1:, 0] - scene.spans[:-1, 1] >= RATE).all()
    assert seen == {1, 2}
    settings, spliced = data.settings.long_scenes, 0
    for script in (Script(data.pool, settings, True, data.mined, np.random.default_rng(k)) for k in range(30)):
        for (first, *_), (second, *_) in itertools.pairwise(script.lines):
            shares = [
                (100 * time - k.sound.word.start) / 40 for k, time in ((first, first.end), (second, second.start))
            ]
            if first.sound.word and second.sound.word and 0.2 < shares[0] == pytest.approx(shares[1]):
                assert first.sound.keyword == second.sound.keyword
                spliced += 1
    assert spliced > 5
    with pytest.raises(NervpyError, match="no sound of other words than the keywords"):
        nervpy.train("kws", set=changes | {"keywords": list(pitches)})


def test_mixed_in_noise_is_at_its_ratio_to_the_speech():
    write("speech", [tone(300 + k, 3) for k in range(20)])
    mix = {"colors": ["white"], "snr": [10, 10]}
    recipe = Recipe.load(nervpy.new("r", data="speech", task="denoise"), {"data.mix": mix, "data.long_scenes": QUIET})
    scenes = Experiment(recipe, Device()).open_split("train").in_scenes().scenes(range(12))
    levels = [
        (marks.loud_level(marks.powers(k.clean, RATE)), (k.audio - k.clean).std()) for k in scenes if k.clean.any()
    ]
    assert np.median([20 * np.log10(speech / noise) for speech, noise in levels]) == pytest.approx(10, abs=2)


def test_a_muted_scene_begins_with_no_sound_and_no_label():
    write("speech", [tone(300 + k, 3) for k in range(20)])
    recipe = nervpy.new("r", data="speech", task="vad")
    scenes = opened(recipe, muted=1, noisy=1).in_scenes().scenes(range(10))
    silent = [np.flatnonzero(scene.audio)[0] for scene in scenes]
    assert max(silent) > RATE and all(scene.audio[-100:].any() for scene in scenes)
    for scene, end in zip(scenes, silent):
        assert not scene.clean[:end].any() and not scene.classes[: int(end / scene.tick)].any()
    with pytest.raises(NervpyError, match="cannot be used with is_word"):
        Recipe.load("wake", {"data.long_scenes.muted": 0.5})
