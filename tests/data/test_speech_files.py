import gzip
import struct
import tempfile
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path

import kaldi_native_io as kio
import numpy as np
import pytest
from corpora import htk_bytes, write_alignments
from helpers import close, flipped, shared
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from nervpy import NervpyError, files
from nervpy.data.rows import read_rows
from nervpy.data.speech_files import ark, htk, mlf

matrices = arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.floats(-64, 64, width=32))
METHODS = [kio.CompressionMethod.kSpeechFeature, kio.CompressionMethod.kTwoByteAuto, kio.CompressionMethod.kOneByteAuto]


@contextmanager
def holding(content):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "file")).write_bytes(content)
        yield path


def read_archive(content):
    with holding(content) as path:
        return dict(ark.read(path))


def kaldi_writes(kind, form, *values):
    with holding(b"") as path:
        with kind(f"{form}:{path}") as writer:
            writer.write("é", *values)
        return path.read_bytes()


def all_kinds(x):
    """Each record, as kaldi-native-io writes it."""
    records = [kaldi_writes(kio.CompressedMatrixWriter, "ark", x, method) for method in METHODS]
    given_as = [(kio.FloatMatrixWriter, x), (kio.DoubleMatrixWriter, np.float64(x)), (kio.FloatVectorWriter, x[0])]
    given_as += [(kio.Int32VectorWriter, x[0].astype(int).tolist())]
    return records + [kaldi_writes(kind, form, value) for kind, value in given_as for form in ("ark", "ark,t")]


def test_the_real_archives():
    folder = shared("speech-files/kaldi-ark")
    plain, packed, text, ali, ali_text = (
        dict(ark.read(folder / f"{k}.ark")) for k in ("feats", "feats_compressed", "feats_ascii", "ali", "ali_ascii")
    )
    assert list(map(len, plain.values())) == [285, 199, 415, 105, 118, 255, 111, 418, 130, 359] and len(text) == 2
    close(plain["AMI_ES2011a_H00_FEE041_0003427_0003714"][0, :3], [42.32011, -12.48208, 1.90051])
    assert sum(each.sum(dtype=float) for each in plain.values()) == pytest.approx(118851.245, abs=0.1)
    for key, frames in [*packed.items(), *text.items()]:
        close(frames, plain[key], 3e-5)
    assert sum(int(each.sum()) for each in ali.values()) == 17532751 and len(ali) == 10
    assert all(np.array_equal(ali[key], ali_text[key]) for key in ali)


def test_ranges_include_both_ends():
    path = shared("speech-files/kaldi-ark/feats_ascii.ark")

    def read(ranges):
        return ark.Entry(ark.Archive(path), *ark.parse_target(f"C:/a.ark:35877{ranges}")[1:]).read()

    assert [read(k).shape for k in ("", "[:]", "[0:5]", "[20:30,7:12]", "[190:201]")] == [
        (199, 13),
        (199, 13),
        (6, 13),
        (11, 6),
        (9, 13),
    ]
    close(read("[20:30,7:12]")[0, 0], -9.44839)
    for ranges in ("[:,7:13]", "[20:30,7:13]", "[190:202]", "[5:4]"):
        with pytest.raises(NervpyError, match="outside its 199 x 13"):
            read(ranges)


@given(matrices)
def test_every_kind_of_record_reads_as_kaldi_reads_it(x):
    records = all_kinds(x)
    for content in records[:3]:
        with holding(content) as path, kio.SequentialFloatMatrixReader(f"ark:{path}") as reader:
            close(read_archive(content)["é"], next(np.array(value) for _, value in reader), 3e-5)
    for content, wanted in zip(records[3:], [x] * 4 + [x[0]] * 2 + [x[0].astype(int)] * 2, strict=True):
        assert read_archive(content)["é"].shape == wanted.shape
        close(read_archive(gzip.compress(content))["é"], wanted)
    with holding(ark.record("k", x)) as path, kio.SequentialFloatMatrixReader(f"ark:{path}") as reader:
        assert [(key, value.tolist()) for key, value in reader] == [("k", x.tolist())]


def test_many_archives_are_read_in_any_order_with_few_open(monkeypatch):
    monkeypatch.setattr(ark, "OPEN_FILES", 2)
    xs, rng = [np.full((rows, 9), rows) for rows in (1, 7000, 40, 3, 20_000, 500) * 3], np.random.default_rng(0)
    Path("a.ark").write_bytes(b"".join(ark.record(str(k), x) for k, x in enumerate(xs)))
    archives = [ark.Archive(Path("a.ark")) for _ in range(5)]
    offsets = [offset for _, offset, _ in archives[0].records(with_values=False)]
    for k in [*range(len(xs)), *rng.integers(len(xs), size=200)]:
        assert np.array_equal(archives[rng.integers(5)].at(offsets[k]), xs[k])


def test_one_archive_mixes_kinds_of_compression():
    xs = {str(rows): np.random.default_rng(rows).random((rows, 4), np.float32) for rows in (5, 200)}
    with kio.CompressedMatrixWriter("ark:a.ark") as writer:
        for key, x in xs.items():
            writer.write(key, x, kio.CompressionMethod.kAutomaticMethod)
    assert b"CM2 " in Path("a.ark").read_bytes() and b"CM " in Path("a.ark").read_bytes()
    for key, x in ark.read(Path("a.ark")):
        close(x, xs[key], 0.01)


def test_text_archives_as_people_save_them():
    found = read_archive(b"\xef\xbb\xbfv  [ 1 2.5 ]\r\n\r\nm\t[\r\n 1 2\r\n 3 4 ]\r\ne [ ]\r\na 1  2")
    assert {k: v.tolist() for k, v in found.items()} == {"v": [1, 2.5], "m": [[1, 2], [3, 4]], "e": [], "a": [1, 2]}


@given(matrices, st.integers(0, 10**6), st.integers(1, 255))
def test_a_damaged_archive_is_an_error_with_its_offset_or_else_reads(x, place, bits):
    for content in all_kinds(x)[:-1]:  # a line of bare numbers has no end to miss
        with pytest.raises(NervpyError, match=r"file, byte \d+"):
            read_archive(content[: 1 + place % (len(content.rstrip(b"\n") if b"\0" not in content else content) - 1)])
        with pytest.raises(NervpyError, match=r"file, byte \d+"):
            read_archive((packed := gzip.compress(content))[: 2 + place % (len(packed) - 2)])
        with suppress(NervpyError):
            read_archive(flipped(content, place, bits))


@pytest.mark.parametrize(
    "header",
    [
        b"FM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f",
        b"\4\xff\xff\xff\x7f",
        b"CM " + struct.pack("<ffii", 0, 1, 2**30, 2**30),
        b"CM3 " + struct.pack("<ffii", 0, 1, 2**31 - 1, 0),
    ],
)
def test_an_absurd_size_is_refused_before_anything_is_allocated(header):
    tracemalloc.start()
    with pytest.raises(NervpyError, match=r"byte 2 \(k\)"):
        read_archive(b"k \0B" + header + bytes(99))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_a_pickle_is_not_an_object_and_gzip_has_a_limit(monkeypatch):
    with pytest.raises(NervpyError, match="not a text matrix"):
        read_archive(b"k PKL\x80\x04cos\nsystem\n")
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 100)
    write_alignments("a.ark", {"k": range(99)})
    with pytest.raises(NervpyError, match="unpack it"):
        read_archive(gzip.compress(Path("a.ark").read_bytes()))


@pytest.mark.parametrize(
    ("name", "width", "first", "total"),
    [("fbank", 23, 20.61259, 58201.336), ("fea", 39, 3.04553, 22979.187), ("plp", 39, -0.86345, 210.341)],
)
def test_the_real_htk_files_in_either_byte_order(name, width, first, total):
    frames = htk.Entry(path := shared(f"speech-files/htk/test.wav.{name}_htk.1")).read()
    assert frames.shape == (142, width) and frames.sum(dtype=float) == pytest.approx(total, abs=0.1)
    close(frames[0, 0], first)
    with holding(htk_bytes(frames, "<", struct.unpack(">H", path.read_bytes()[10:12])[0])) as swapped:
        assert np.array_equal(htk.Entry(swapped).read(), frames) and len(htk.Entry(swapped, 0, 5).read()) == 6


@given(
    matrices,
    st.sampled_from("<>"),
    st.sampled_from([6, 0o2006, 0o12007, 0o10011]),
    st.integers(0, 10**6),
    st.integers(1, 255),
)
def test_htk_round_trip_truncation_and_flipped_bytes(x, order, kind, place, bits):
    with holding(content := htk_bytes(x, order, kind)) as path:
        close(htk.Entry(path).read(), x, 2e-3)
        close(htk.Entry(path, first := place % len(x), len(x) - 1).read(), x[first:], 2e-3)
    with holding(content[: place % len(content)]) as path, pytest.raises(NervpyError, match=r"file: .*byte \d+"):
        htk.Entry(path).read()
    with holding(flipped(content, place, bits)) as path, suppress(NervpyError):
        htk.Entry(path).read()


def test_htk_waveforms_are_refused_by_name():
    with holding(htk_bytes(np.ones((3, 1)), kind=0)) as path, pytest.raises(NervpyError, match="WAVEFORM"):
        htk.Entry(path).read()


def test_the_real_mlf():
    labels = [each for _, each in mlf.read(shared("speech-files/htk/an4-excerpt.mlf"))]
    assert [(len(k.names), k.repeats(100_000).sum(), k.words) for k in labels] == [
        (37, 198, ["ONE", "TWO", "ZERO"]),
        (17, 78, ["STOP"]),
    ]


@given(
    st.lists(st.tuples(st.sampled_from(["sil[2]", "é", "7", "a-b+c"]), st.integers(1, 9)), min_size=1),
    st.integers(0, 10**6),
    st.integers(1, 255),
)
def test_mlf_round_trip_truncation_and_flipped_bytes(segments, place, bits):
    (names, repeats), ends = zip(*segments), np.cumsum([k for _, k in segments]) * 100_000
    lines = [f"{end - k * 100_000} {end}\t{name} -1.5" for (name, k), end in zip(segments, ends)]
    content = "\r\n".join(["\ufeff#!MLF!#", '"*/u.lab"', *lines, "."]).encode()
    with holding(content) as path:
        ((name, labels),) = mlf.read(path)
        assert (name, tuple(labels.words), tuple(labels.repeats(100_000))) == ("*/u.lab", names, repeats)
    with holding(content[: 13 + place % (len(content) - 13)]) as path, pytest.raises(NervpyError, match="file"):
        list(mlf.read(path))
    with holding(flipped(content, place, bits)) as path, suppress(NervpyError):
        [labels.repeats(100_000) for _, labels in mlf.read(path)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"a"\n0 100000 x\n200000 300000 y\n.', "y at 200000 leaves a gap"),
        ('"a"\n0 200000 x\n100000 300000 y\n.', "overlaps"),
        ('"a"\nx\n///\ny\n.', "line 4: alternatives"),
        ('"*" -> "labels"', "redirects"),
        ('"a"\nx\n.', "no times"),
        ('"a"\n0 900000000000000000 x\n.', "the limit"),
    ],
)
def test_what_an_mlf_cannot_hold(text, message):
    with holding(f"#!MLF!#\n{text}".encode()) as path, pytest.raises(NervpyError, match=message):
        [labels.repeats(100_000) for _, labels in mlf.read(path)]


@given(
    st.lists(st.text('ab é,;"\t', max_size=6).map(str.strip), min_size=1),
    st.sampled_from(",;|"),
    st.integers(0, 10**6),
    st.integers(1, 255),
)
def test_csv_round_trip_truncation_and_flipped_bytes(texts, delimiter, place, bits):
    quoted = [text.replace('"', '""') for text in texts]
    content = "\n".join(
        [f"wav{delimiter}text", *(f'{k}.wav{delimiter}"{text}"' for k, text in enumerate(quoted))]
    ).encode()
    with holding(content) as path:
        assert [row["text"] for _, row in read_rows(path, ["wav"])] == texts
    with holding(content[:-1]) as path, pytest.raises(NervpyError, match=r"line \d+: is cut off"):
        read_rows(path, ["wav"])
    with holding(flipped(content, place, bits)) as path, suppress(NervpyError):
        read_rows(path, ["wav"])
