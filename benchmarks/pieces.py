"""Each layer's two passes, features and archives, small and large, beside a peer where there is one.

uv run python benchmarks/pieces.py PYTHON
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import kaldi_native_fbank as knf
import kaldi_native_io as kio
import numpy as np
from compare import HERE, run

from nervpy import DAGLayer, GConf, Layout, ParamRepo
from nervpy.core import layer_types
from nervpy.core.gradients import GradientSet
from nervpy.data.mel import MelAnalyzer, MelSettings
from nervpy.data.speech_files import ark, tables
from nervpy.parallel import threads

SIZES = [(5, 3, 36), (200, 32, 300)]  # steps, streams and width
rng = np.random.default_rng(0)


def median_ms(work):
    times = []
    while len(times) < 5 or sum(times[1:]) < 0.1:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return round(1e3 * statistics.median(times[1:]), 3)


def layer_ms(kind, steps, streams, width):
    """Its first example, widened."""
    (widths, options), gconf, repo = kind.examples[0], GConf(), ParamRepo()
    widths = [each if each == 1 else width for each in widths]
    layer = kind("k", gconf, repo, widths, **options | {"size": width} if "size" in options else options)
    wires = {f"<input>[{k + 1}]": f"k[{k + 1}]" for k in range(len(widths))}
    wires |= {f"k[{k + 1}]": f"<output>[{k + 1}]" for k in range(len(layer.dim_out))}
    dag = DAGLayer("dag", gconf, repo, widths, sub_layers={"k": layer}, connections=wires)
    criterion, layout = dag.nodes[0].criterion, Layout.of([steps] * streams)
    layouts, inputs = criterion.example_layouts(layout) if criterion else [layout] * len(widths), []
    for port, shape in enumerate((each.rows, size) for each, size in zip(layouts, widths)):
        classes = layer.traits.class_counts.get(port)
        usual = rng.integers(classes, size=shape) if classes else rng.standard_normal(shape)
        inputs.append(gconf.device.from_host(criterion.example_input(port, usual, rng) if criterion else usual))
    outputs = [gconf.device.zeros(k.rows, size) for k, size in zip(dag.set_layout(*layouts), dag.dim_out)]
    errors, input_errors = [y + 1 for y in outputs], [x.copy() for x in inputs]
    gradients = GradientSet(dag.get_params(), gconf.device)

    def both_passes():
        dag.propagate(inputs, outputs)
        dag.back_propagate(errors, input_errors, inputs, outputs)
        with gradients.collecting():
            dag.update(errors, inputs, outputs)

    return median_ms(both_passes)


def layers(peer):
    """On one thread, as a shard runs them."""
    theirs = {line["layer"]: line["ms"] for line in run(peer, HERE / "torch_layers.py", json.dumps(SIZES))[0]}
    for name, kind in layer_types().items():
        if kind.examples:
            yield {"layer": name, "ms": [layer_ms(kind, *size) for size in SIZES], "torch_ms": theirs.get(name)}


def features():
    options, analyzer = knf.FbankOptions(), MelAnalyzer(MelSettings(bins=40), 16000)
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 40

    def theirs(signals):
        for samples in signals:
            (online := knf.OnlineFbank(options)).accept_waveform(16000, samples)
            np.stack([online.get_frame(k) for k in range(online.num_frames_ready)])

    for seconds, count in ((0.5, 1), (0.5, 200), (100, 1)):
        signals = list(rng.standard_normal((count, int(16000 * seconds)), np.float32))
        ms, peer = median_ms(lambda s=signals: analyzer(s)), median_ms(lambda s=signals: theirs(s))
        yield {"fbank": f"{count} x {seconds} s", "ms": ms, "kaldi_native_fbank_ms": peer}


def archives(folder):
    archive, listing, matrices = folder / "a.ark", folder / "a.scp", kio.SequentialFloatMatrixReader

    def theirs(reader, source):
        with reader(source) as file:
            for _, value in file:
                np.array(value)

    for rows, count in ((40, 3000), (400, 1000)):
        x = rng.standard_normal((rows, 40), np.float32)
        for kind, writer, reader, value in (
            ("float", kio.FloatMatrixWriter, matrices, [x]),
            ("compressed", kio.CompressedMatrixWriter, matrices, [x, kio.CompressionMethod.kSpeechFeature]),
            ("alignment", kio.Int32VectorWriter, kio.SequentialInt32VectorReader, [list(range(rows))]),
        ):
            with writer(f"ark,scp:{archive},{listing}") as file:
                for k in range(count):
                    file.write(f"u{k}", *value)
            ours = [
                median_ms(lambda: sum(1 for _ in ark.read(archive))),
                median_ms(lambda: sum(len(k.read()) for k in tables.read_objects([listing], None).values())),
            ]
            peer = [median_ms(lambda k=k, r=reader: theirs(r, k)) for k in (f"ark:{archive}", f"scp:{listing}")]
            yield {"archive": f"{count} x {rows} rows, {kind}", "ark_and_scp_ms": ours, "kaldi_native_io_ms": peer}


if __name__ == "__main__":
    with threads.own_the_cores(1), tempfile.TemporaryDirectory() as scratch:
        for lines in (layers(sys.argv[1]), features(), archives(Path(scratch))):
            for line in lines:
                print(json.dumps(line), flush=True)
