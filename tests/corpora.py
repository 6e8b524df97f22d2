"""Writers of other tools' files, made from their descriptions, and small corpora in those forms."""

import struct
from pathlib import Path

import kaldi_native_io as kio
import numpy as np

HYBRID = """
include = ["adamw"]
[gconf]
epochs = 8
batch_size = 8
lrate = 0.02
[data]
format = "kaldi"
path = "kaldi"
[inputs]
feats = { source = "features" }
pdf = { source = "alignment", classes = 5 }
[layers]
main = "lstm(16) >> affine(pdf.classes)"
[model]
train = "(feats >> main, pdf) >> softmax_ce()"
decode = "feats >> main >> softmax()"
"""


def htk_bytes(frames, order=">", kind=9, period=100_000):
    body, count = frames.astype(f"{order}f4").tobytes(), len(frames)
    if kind & 0o2000:
        high, low = frames.max(0) + 1, frames.min(0)
        a, b = 2 * 32767 / (high - low), (high + low) * 32767 / (high - low)
        body, count = (
            np.array([a, b], f"{order}f4").tobytes() + np.rint(a * frames - b).astype(f"{order}i2").tobytes(),
            count + 4,
        )
    return struct.pack(f"{order}iihH", count, period, len(body) // count, kind) + body + b"??" * bool(kind & 0o10000)


def write_table(path, table):
    Path(path).write_text("".join(f"{key} {value}\n" for key, value in table.items()), encoding="utf-8")


def write_alignments(path, alignments):
    with kio.Int32VectorWriter(f"ark:{path}") as writer:
        for key, labels in alignments.items():
            writer.write(key, list(map(int, labels)))


def labelled_frames(count=60):
    """Runs of the states 0 to 3, each with features of its own, which every speaker shifts."""
    rng, features, alignments = np.random.default_rng(0), {}, {}
    for k in range(count):
        labels = alignments[key := f"s{k % 4}-{k:03}"] = rng.integers(4, size=6).repeat(rng.integers(4, 9, 6))
        features[key] = np.float32(2 * np.eye(6)[labels] + 0.3 * rng.standard_normal((len(labels), 6)) + 0.2 * (k % 4))
    return features, alignments


def make_kaldi(folder="kaldi"):
    (features, alignments), folder = labelled_frames(), Path(folder)
    folder.mkdir(parents=True)
    with kio.FloatMatrixWriter(f"ark,scp:{folder}/raw.ark,{folder}/feats.scp") as writer:
        for key, frames in features.items():
            writer.write(key, frames)
    write_alignments(folder / "ali.ark", alignments)
    write_table(folder / "utt2spk", {key: key[:2] for key in features})
    Path("hybrid.toml").write_text(HYBRID)
    return features, alignments
