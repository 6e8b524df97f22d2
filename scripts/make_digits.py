"""Makes recipes/synthetic-digits with espeak-ng: 80 voices say each digit twice.

    uv run python scripts/make_digits.py

The committed files came from espeak-ng 1.51. Other versions give slightly different audio.
"""

import io
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

CORPUS = Path(__file__).parent.parent / "recipes" / "synthetic-digits"
RATE = 8000
# Takes are numbered so that FSDD's rule (test below 5, validation from 45) holds out every eighth voice for each.
TAKES_BY_VOICE, TRAINING_TAKES = {0: (0, 1), 4: (45, 46)}, (10, 11)
WORDS = "zero one two three four five six seven eight nine".split()
ACCENTS = "en-us en-us en-us-nyc en-gb en-gb-x-rp en-gb-scotland en-gb-x-gbclan en-gb-x-gbcwmd en-029".split()
# espeak-ng's variants, less the robots and heavy effects. Each is one speaker.
VOICES = """
    Alex Alicia Andrea Andy Annie AnxiousAndy Denis Diogo Gene Gene2 Henrique Hugo Jacky Lee Marco Mario Michael
    Mike Nguyen Storm Tweaky adam anika announcer antonio aunty belinda benjamin boris caleb croak david ed edward
    edward2 f1 f2 f3 f4 f5 grandma grandpa gustave iven iven2 iven3 iven4 john kaukovalta klatt klatt2 klatt3 klatt4
    klatt5 linda m1 m2 m3 m4 m5 m6 m7 m8 marcelo max michel miguel norbert pablo paul pedro quincy rob robert sandro
    shelby steph steph2 travis victor
""".split()


def speak(word, voice, rng):
    text = word + rng.choice([".", ",", "?", "!", ""])
    speed, pitch = rng.integers(140, 220), rng.integers(30, 70)
    command = ["espeak-ng", "-v", f"{rng.choice(ACCENTS)}+{voice}", "-s", str(speed), "-p", str(pitch), "-a", "60"]
    wav = subprocess.run([*command, "--stdout", text], capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav))
    samples = soxr.resample(samples, rate, RATE)
    samples *= rng.uniform(0.45, 0.8) / np.abs(samples).max()
    audible = np.flatnonzero(np.abs(samples) > 0.012)
    return samples[audible[0] : audible[-1] + 1]


def main():
    rng = np.random.default_rng(0)
    for digit, word in enumerate(WORDS):
        (CORPUS / str(digit)).mkdir(parents=True, exist_ok=True)
        for number, voice in enumerate(VOICES):
            for take in TAKES_BY_VOICE.get(number % 8, TRAINING_TAKES):
                levels = np.round(speak(word, voice, rng) * 128).astype(np.int16) * 256
                soundfile.write(CORPUS / str(digit) / f"{digit}_voice{number:02}_{take}.flac", levels, RATE, "PCM_S8")


if __name__ == "__main__":
    main()
