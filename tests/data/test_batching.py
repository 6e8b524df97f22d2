import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nervpy.data.batching import BatchSettings, plan_epoch
from nervpy.data.dataset import Dataset
from nervpy.data.inputs import make_input
from nervpy.data.settings import DataSettings
from nervpy.data.utterance import Utterance

lengths = st.lists(st.integers(1, 60), min_size=2, max_size=25)


def scored(batch):
    items = batch.inputs["x"].unpad()
    return items if batch.scored is None else [item[first:end] for item, (first, end) in zip(items, batch.scored)]


def epoch(sizes, number=0, **settings):
    """A frame of x is (utterance, position), and the label is the utterance."""
    arrays = [{"x": np.array([(k, t) for t in range(size)]), "y": np.array(k)} for k, size in enumerate(sizes)]
    utterances = [Utterance(str(k), arrays=each) for k, each in enumerate(arrays)]
    inputs = {"x": make_input("x", {"source": "array"}), "y": make_input("y", {"source": "label"})}
    for each in inputs.values():
        each.survey({"train": utterances})
    data = Dataset("train", utterances, inputs, DataSettings())
    plan = plan_epoch(data, BatchSettings(**settings), number)
    batches = list(plan.batches())
    for batch, later in zip(batches[len(plan) // 2 :], plan.batches(len(plan) // 2), strict=True):
        assert np.array_equal(batch.inputs["x"].values, later.inputs["x"].values)
    frames = [tuple(frame) for batch in batches for item in scored(batch) for frame in item]
    assert sorted(frames) == [(k, t) for k, size in enumerate(sizes) for t in range(size)]
    assert len(batches) == len(plan)
    for x, y in (batch.inputs.values() for batch in batches):
        assert (x.values[..., :1] == y.values)[x.live()].all()
    return batches


@given(lengths, st.integers(1, 8), st.integers(20, 200))
def test_batches_by_length_keep_to_their_caps(sizes, streams, rows):
    for batch in epoch(sizes, batch_size=streams, batch_frames=rows):
        assert batch.streams <= streams
        assert batch.streams == 1 or batch.inputs["x"].values[..., 0].size <= rows


@given(lengths, st.integers(1, 16), st.integers(1, 100))
def test_the_frame_buffer_drops_no_frame(sizes, streams, buffer_size):
    assert all(batch.streams == streams for batch in epoch(sizes, batch_size=streams, buffer_size=buffer_size)[:-1])


@given(lengths, st.integers(1, 6), st.integers(1, 20))
def test_chunks_go_on_where_they_stopped_or_reset(sizes, streams, steps):
    last = {}
    for batch in epoch(sizes, batch_size=streams, chunk_steps=steps):
        for stream, item in enumerate(batch.inputs["x"].unpad()):
            assert len(item) <= steps
            if len(item):
                assert item[0, 1] == 0 if batch.resets[stream] else (item[0] == last[stream] + [0, 1]).all()
                last[stream] = item[-1]


def test_order_depends_on_seed_and_epoch_alone_and_wastes_little():
    sizes = np.random.default_rng(0).integers(10, 100, 300).tolist()

    def order(number, **settings):
        return [batch.inputs["y"].values.tolist() for batch in epoch(sizes, number, batch_size=10, **settings)]

    assert order(3) == order(3) != order(4) and order(3) != order(3, seed=1)
    assert order(3, buffer_size=500) == order(3, buffer_size=500) != order(4, buffer_size=500)
    assert sum(batch.inputs["x"].values[..., 0].size for batch in epoch(sizes, batch_size=10)) < 1.15 * sum(sizes)


@given(lengths, st.integers(1, 6), st.integers(1, 9), st.integers(0, 9), st.integers(0, 9), st.integers(1, 300))
def test_fixed_chunks_score_each_frame_once_with_all_the_context_there_is(sizes, streams, steps, left, right, frames):
    for batch in epoch(sizes, batch_size=streams, chunk_steps=steps, chunk_context=(left, right), buffer_size=frames):
        for item, core in zip(batch.inputs["x"].unpad(), scored(batch)):
            k, first = core[0].astype(int)
            assert first % steps == 0
            assert item[:, 1].tolist() == list(range(max(0, first - left), min(sizes[k], first + steps + right)))
