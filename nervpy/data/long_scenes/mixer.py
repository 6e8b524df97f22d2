"""Makes the audio of long scenes."""

from collections.abc import Sequence

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.long_scenes import acoustics
from nervpy.data.long_scenes.marks import TICKS_A_SECOND
from nervpy.data.long_scenes.pool import FULL_SCALE, Pool, Sound
from nervpy.data.long_scenes.script import Script
from nervpy.data.long_scenes.settings import LongSceneSettings
from nervpy.data.noise import Noise
from nervpy.data.scenes.floors import make_floors
from nervpy.data.scenes.mixer import Scene
from nervpy.data.utterance import Placed

FADE_SECONDS = 0.004
VOICE_COLOUR, NOISE_COLOUR = 0.35, 0.45
NOISE_SPEED = (0.6, 1.6)
FLOOR_SNR, FLOOR_PEAK = (30, 70), 8  # the latter in RMS
SILENCE, GENERATED, SECOND_NOISE, CHANGE_OF_NOISE, BABBLE, AS_RECORDED = 0.3, 0.15, 0.35, 0.25, 0.15, 0.3  # chances
BABBLE_SNR = (8, 25)
MOST_MUTED = 0.6  # of a scene
CLIPPED_AT = (0.25, 0.8)  # of the peak


class LongMixer:
    """A scene depends on the `keys` and its number alone. Only for training are the recordings themselves varied."""

    def __init__(
        self,
        pool: Pool,
        settings: LongSceneSettings,
        keys: Sequence[int | str],
        is_varied: bool,
        mined: Matrix,
        mix: Noise | None = None,
    ) -> None:
        self._mix = mix
        self.pool, self._settings, self._keys, self._is_varied, self._mined = pool, settings, keys, is_varied, mined
        self.samples, rng = round(settings.seconds * pool.rate), randomness.generator("long scenes", *keys)
        self._rooms = acoustics.Rooms(self.samples, pool.rate, rng)
        floors = np.clip(make_floors(pool.rate, rng) / FLOOR_PEAK, -1, 1) * FULL_SCALE
        empty = np.zeros(0, np.int16)
        self._floors = [Sound(k, FLOOR_PEAK / FULL_SCALE, empty, range(0), 0) for k in floors.astype(np.int16)]

    def scene(self, number: int) -> Scene:
        settings, rng = self._settings, randomness.generator("long scene", *self._keys, number)
        script = Script(self.pool, settings, self._is_varied, self._mined, rng)
        clean = self._spoken(script, rng)
        if rng.random() < settings.rooms:
            clean = self._rooms.heard_in_one(clean, rng)
        audio = clean.copy()
        self._add_background(audio, rng)
        if self._mix:
            audio = self._mix.added_to(audio, rng, level=1)
        if settings.muted and rng.random() < settings.muted:
            ticks = int(rng.uniform(0, MOST_MUTED) * len(script.classes))
            end = ticks * self.pool.rate // TICKS_A_SECOND
            audio[:end] = clean[:end] = script.classes[:ticks] = 0
        peak = max(float(audio.max()), -float(audio.min()), 1e-9)
        gain = min(10 ** (rng.uniform(*settings.level) / 20), 1 / peak)
        audio *= gain
        clean *= gain
        if rng.random() < settings.clipping:
            limit = gain * peak * rng.uniform(*CLIPPED_AT)
            np.clip(audio, -limit, limit, out=audio)
        rate = self.pool.rate
        words = (np.reshape(script.words, (-1, 3)) * [rate, rate, 1]).astype(np.intp)
        spoken = [
            Placed(line.at, min(line.at + line.seconds, settings.seconds), line.cut.sound.utterance, line.cut.start)
            for line in script.lines
        ]
        return Scene(audio, clean, words[:, :2], script.classes, rate / TICKS_A_SECOND, words[:, 2], spoken)

    def _spoken(self, script: Script, rng: np.random.Generator) -> Matrix:
        """At an RMS of about 1 where it is loud."""
        from nervpy.kernels.cpu.playback import play

        out, rate = np.zeros(self.samples, np.float32), self.pool.rate
        colour = self._colour(VOICE_COLOUR, rng)
        for line in script.lines:
            (sound, start, end), first = line.cut, round(line.at * rate)
            part, speed = out[first : first + int(line.seconds * rate)], line.speed if end > start else -line.speed
            gain = line.gain / acoustics.gain_at_speech(colour)
            play(part, sound.samples, round(start * rate), speed, gain, colour, int(FADE_SECONDS * rate))
        return out

    def _add_background(self, audio: Matrix, rng: np.random.Generator) -> None:
        settings, pool = self._settings, self.pool
        is_noisy = rng.random() < settings.noisy
        if not is_noisy and rng.random() > SILENCE:
            self._add(audio, self._floors[rng.integers(len(self._floors))], rng.uniform(*FLOOR_SNR), rng)
        if pool.others and rng.random() < BABBLE:
            self._add(audio, pool.others.draw(rng), rng.uniform(*BABBLE_SNR), rng, is_noise=False)
        change = rng.integers(len(audio)) if rng.random() < CHANGE_OF_NOISE else 0
        for part in (audio[:change], audio[change:]) if is_noisy else ():
            snr = rng.uniform(*settings.snr)
            for quieter in (0, rng.uniform(0, 20))[: 1 + (rng.random() < SECOND_NOISE)] if len(part) else ():
                is_generated = not pool.noises or rng.random() < GENERATED
                noise = self._floors[rng.integers(len(self._floors))] if is_generated else pool.noises.draw(rng)
                self._add(part, noise, snr + quieter, rng)

    def _add(self, audio: Matrix, sound: Sound, snr: float, rng: np.random.Generator, is_noise: bool = True) -> None:
        """Few recordings make many noises: faster, slower, backwards, and in other colours."""
        from nervpy.kernels.cpu.playback import play

        speed, colour = 1.0, acoustics.PLAIN
        if self._is_varied and is_noise and rng.random() > AS_RECORDED:
            speed = np.exp(rng.uniform(*np.log(NOISE_SPEED))) * (-1 if rng.random() < 0.2 else 1)
            colour = self._colour(NOISE_COLOUR, rng)
        gain = sound.gain * 10 ** (-snr / 20) / acoustics.gain_at_speech(colour) ** 0.5
        play(audio, sound.samples, int(rng.integers(len(sound.samples))), speed, gain, colour, 0)

    def _colour(self, strength: float, rng: np.random.Generator) -> acoustics.Colour:
        return acoustics.colour(rng, strength) if self._is_varied else acoustics.PLAIN
