"""What the battery cannot know: that a layer computes the right function."""

import itertools

import numpy as np
import pytest
from helpers import both_passes, chain, close, forward, make_layer

from nervpy import FormulaLayer, Layout, NervpyError, cumat
from nervpy.core.randomness import generator, initial_weights
from nervpy.testing import check_layer

rng = np.random.default_rng(0)
TWO = Layout.of([4, 2])
RAMP = np.float32([[1], [10], [2], [20], [3], [0], [4], [0]])  # 1, 2, 3, 4 beside 10, 20


def through(kind, **options):
    return forward(chain(("k", {"type": kind, **options}), dim_in=1), RAMP, layouts=[TWO])[0]


def test_splice_repeats_each_streams_own_edges():
    assert through("splice", left=1).tolist()[:4] == [[1, 1, 2], [10, 10, 20], [1, 2, 3], [10, 20, 20]]
    assert through("splice", left=0, right=2, stride=3).tolist() == [[1, 2, 3], [10, 20, 20], [4, 4, 4], [0, 0, 0]]


def test_subsampling_and_pooling():
    assert through("subsample", factor=2)[:, 0].tolist() == [1, 10, 3, 0]
    assert through("mean_pool")[:, 0].tolist() == [2.5, 15]
    assert forward(make_layer("max_pool", [1]), -RAMP, layouts=[TWO])[0][:, 0].tolist() == [-1, -10]


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("tanh", np.tanh),
        ("relu", lambda x: np.maximum(x, 0)),
        ("layer_norm", lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)),
        ("batch_norm", lambda x: (x - x.mean(0)) / np.sqrt(x.var(0, ddof=1) + 1e-5)),
        ("concat", lambda a, b: np.hstack([a, b])),
        ("add", lambda a, b: a + b),
        ("multiply", lambda a, b: a * b),
    ],
)
def test_formulas(kind, formula):
    inputs = rng.standard_normal((2 if kind in ("concat", "add", "multiply") else 1, 6, 20))
    close(forward(make_layer(kind, [20] * len(inputs)), *inputs)[0], formula(*inputs))


def test_dropout_depends_on_the_step_and_not_on_the_shard():
    layer, ones = make_layer("dropout", [500], rate=0.25), np.ones((12, 500))
    (whole,) = forward(layer, ones, layouts=[Layout.of([3] * 4)])
    (odd,) = forward(layer, ones[:6], layouts=[Layout.of([3] * 2, ids=[1, 3])])
    assert np.array_equal(odd, whole[1::2]) and len(np.unique(whole, axis=0)) == 12
    close([(whole == 0).mean(), whole.mean()], [0.25, 1], 0.02)
    layer.gconf.step += 1
    assert not np.array_equal(forward(layer, ones, layouts=[Layout.of([3] * 4)])[0], whole)
    layer.set_training(False)
    assert np.array_equal(forward(layer, ones)[0], ones)


def test_smoothing_applies_in_training_only_and_a_missing_class_is_no_success():
    layer, scores = make_layer("softmax_ce", [2, 1], smoothing=0.2), np.log([[0.8, 0.2]])
    close(forward(layer, scores, [[0]])[0], [[0.9 * np.log(0.8) + 0.1 * np.log(0.2)]])
    layer.set_training(False)
    close(forward(layer, scores, [[0]])[0], [[np.log(0.8)]])
    assert np.isnan(forward(layer, scores, [[2]])[0])


def test_one_label_serves_every_frame_of_its_stream():
    layer, scores = make_layer("softmax_ce", [2, 1]), np.tile([[0, 1.0]], (8, 1))
    forward(layer, scores, [[1], [0]], layouts=[TWO, TWO.pooled()])
    assert (layer.total_frames, layer.total_correct) == (6, 4)


def test_mse_on_compressed_magnitudes():
    close(forward(make_layer("mse", [2, 2], power=0.5), [[4, 9]], [[1, 1]])[0], [[2.5]])


def test_sigmoid_ce_survives_extreme_scores():
    close(forward(make_layer("sigmoid_ce", [3, 3]), [[1e4, -1e4, 0]], [[0, 0, 1]])[0], [[(1e4 + np.log(2)) / 3]])


def test_initialisers():
    def draw(kind):
        return initial_weights(generator(0), (100, 300), kind, None)

    close([np.abs(draw("uniform")).max(), draw("gaussian").std()], [0.1, 0.08], 1e-3)
    close(np.abs(draw("glorot")).max(), np.sqrt(6 / 400), 1e-3)
    close(draw("orthogonal") @ draw("orthogonal").T, np.eye(100))
    assert make_layer("lstm", [1], size=2, forget_bias=3.0).get_params()["k_b"].trans.tolist() == [
        [0, 0, 3, 3, 0, 0, 0, 0]
    ]


def ctc(frames, target):
    layer, scores = make_layer("ctc", [3, 1]), np.log(rng.dirichlet([1, 1, 1], frames))
    layouts = [Layout.of([frames]), Layout.of([len(target)])]
    loss, (gradient, _), _ = both_passes(layer, [scores, np.reshape(target, (-1, 1))], [[1]], layouts)
    return scores, loss.item(), gradient, layer.statistics()


@pytest.mark.parametrize("target", [[], [1], [1, 1, 1], [2, 1, 2]])
def test_ctc_sums_every_alignment(target):
    scores, loss, *_ = ctc(5, target)
    paths = [p for p in itertools.product(range(3), repeat=5) if [k for k, _ in itertools.groupby(p) if k] == target]
    close(loss, -np.log(sum(np.exp(scores[range(5), path].sum()) for path in paths)))


@pytest.mark.parametrize(("frames", "target"), [(2, [1, 1]), (4, [1, 1, 1])])
def test_ctc_skips_what_cannot_be_aligned(frames, target):
    _, loss, gradient, statistics = ctc(frames, target)
    assert loss == 0 and not gradient.any() and statistics == {"loss": 0, "frames": 0, "skipped": 1}


def test_ctc_does_not_underflow_on_a_long_utterance():
    _, loss, gradient, _ = ctc(4000, rng.integers(1, 3, 300))
    assert np.isfinite(loss) and np.abs(gradient.sum(1)).max() < 1e-4


def test_ctc_refuses_the_blank_as_a_target():
    with pytest.raises(NervpyError, match="blank"):
        ctc(3, [0])


class Gated(FormulaLayer):
    def setup(self):
        self.dim_out = [self.dim_in[0] // 2]
        self.param("gain", (1, self.dim_in[0]), 1.0)

    def formula(self, x, gain):
        a, b = cumat.split(gain * cumat.log(x * x), 2)  # infinite on padding
        return a * cumat.sigmoid(b)


class Level(FormulaLayer):
    def formula(self, x):
        return cumat.row_mean(x)


@pytest.mark.parametrize("layer", [Gated, Level])
def test_unusual_formulas(layer):
    check_layer(layer, [6])


def test_a_class_ruled_out_by_minus_infinity():
    close(forward(make_layer("softmax_ce", [3, 1]), [[0, 0, -np.inf]], [[1]])[0], np.log([[0.5]]))


def test_kernels_never_run_on_matrices_that_do_not_fit():
    with pytest.raises(NervpyError, match="whole numbers"):
        forward(make_layer("embedding", [1], classes=3, size=2), [[-1]])
    with pytest.raises(ValueError, match="do not fit"):
        forward(
            make_layer("ctc", [3, 1]),
            np.ones((12, 3)),
            np.ones((4, 1)),
            layouts=[Layout.of([4] * 3), Layout.of([2] * 2)],
        )
    fixed = np.ones((4, 4), np.float32)
    fixed.flags.writeable = False
    for layer in (make_layer("tanh", [4]), make_layer("affine", [4], size=4)):
        with pytest.raises(ValueError, match="read-only"):
            layer.propagate([fixed], [fixed])
    x, y = rng.standard_normal((3, 4), np.float32).T, np.empty((4, 3))
    make_layer("tanh", [3]).propagate([x], [y])
    close(y, np.tanh(x))


def test_class_weights_scale_each_frame_by_its_target():
    x, labels = np.log([[0.5, 0.25, 0.25]] * 3), np.array([[0], [1], [2]])
    (scores,) = forward(make_layer("softmax_ce", [3, 1], class_weights=[0.5, 2]), x, labels)
    close(scores[:, 0], [0.5 * np.log(0.5), 2 * np.log(0.25), 2 * np.log(0.25)])


@pytest.mark.parametrize("spread", [1, 100, 10_000])
def test_ctc_equals_the_recursion_on_logarithms_however_sure_the_scores(spread):
    layer = make_layer("ctc", [4, 1], "float64")
    scores = spread * rng.standard_normal((60, 4))
    target = [1, 3, 3, 2] * 4
    layouts, column = [Layout.of([60]), Layout.of([16])], np.array(target)[:, None]
    loss, (gradient, _), _ = both_passes(layer, [scores, column], [[1.0]], layouts)
    states, paths = np.insert(np.zeros(17, int), range(1, 17), target), np.r_[0, np.full(32, -np.inf)]
    for row in scores - np.logaddexp.reduce(scores, 1, keepdims=True):
        near = np.r_[-np.inf, paths[:-1]]
        far = np.r_[-np.inf, -np.inf, np.where(states[2:] != states[:-2], paths[:-2], -np.inf)]
        paths = np.logaddexp.reduce([paths, near, far]) + row[states]
    close(loss[0, 0], -np.logaddexp(*paths[-2:]), 1e-10)
    close(gradient.sum(1), 0, 1e-8)


def test_bands_keep_the_low_bins_and_follow_a_smooth_spectrum_there_and_back():
    rough, smooth = np.random.default_rng(0).standard_normal(257), np.cos(np.arange(257) / 80)
    (bands,) = forward(make_layer("bands", [257], size=128), [rough, smooth])
    (bins,) = forward(make_layer("bands", [128], size=257), bands)
    close(bins[0, :40], rough[:40])
    assert bins[0, 200:].std() < 0.7 * rough[200:].std() and np.abs(bins[1] - smooth).max() < 0.01


@pytest.mark.parametrize(("phase", "error"), [(1, 4), (0.25, 1), (0, 0)])
def test_sdr_counts_only_its_share_of_an_error_in_phase(phase, error):
    spectrum = np.float32([[1, -2, 3, 0.5]])
    (loss,) = forward(make_layer("sdr", [4, 4], phase=phase), -spectrum, spectrum)
    close(loss[0, 0], 10 * np.log10(error + 0.01), 1e-4)
