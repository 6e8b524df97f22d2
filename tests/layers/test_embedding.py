"""A number that names no row of an embedding is an error on every device."""

import numpy as np
import pytest
from helpers import chain, close, forward
from random_models import random_model

from nervpy import GConf, NervpyError, ParamRepo
from nervpy.cumat import Device
from nervpy.data.sequences import Batch, Sequences
from nervpy.recipe.wiring import Wiring
from nervpy.training.step import Learner

MESSAGE = "layer embedding0 takes whole numbers from 0 to 3, but is given 1 other"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("number", [4, -1, 1.5, np.nan])
def test_a_bad_number_is_refused_at_once(cupy, device, number):
    spec = {"type": "embedding", "classes": 4, "size": 2}
    layer = chain(("embedding0", spec), dim_in=1, gconf=GConf(device=Device(device)))
    with pytest.raises(NervpyError, match=MESSAGE):
        forward(layer, [[0], [number], [3]])
    forward(layer, [[0], [3]])


@pytest.mark.parametrize("number", [4, 1.5])
def test_a_stream_refuses_one_too(number):
    model = random_model("embedding(4, 2) >> max_pool()", widths=(1,))
    stream = model.stream()
    close(stream.push(np.float32([[3]])), model.run([[3]]))
    with pytest.raises(NervpyError, match="layer embedding0 is given a number that is none of its classes"):
        stream.push(np.float32([[number]]))


def test_one_in_a_replayed_step_is_refused_before_any_result(simulated_gpu, cupy):
    graph = Wiring({}, {}, {"x": {}, "y": {}}).graph("train", "(x >> embedding(4, 2), y) >> softmax_ce()")
    learner, before = Learner(graph, {"x": 1, "y": 1}, ParamRepo(), GConf(device=Device("cuda"))), cupy.transfers
    for number in (1, 2, 4, 3):
        learner.step(Batch({"x": Sequences.pad([np.array([[0], [number]])]), "y": Sequences.pad([np.ones((2, 1))])}))
    assert learner.recorder.replays == 3 and cupy.transfers == before
    with pytest.raises(NervpyError, match=MESSAGE):
        learner.network.scores()
