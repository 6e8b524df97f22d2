"""The reference is held to a count of all paths, and both devices' kernels to the reference."""

import itertools

import numpy as np
import pytest
from helpers import close

from nervpy import cumat
from nervpy.cumat import Device, to_host

CLASSES = 3


def case(seed, frames):
    rng = np.random.default_rng(seed)
    lengths, counts = rng.integers(frames + 1, size=4), rng.integers(frames, size=4)
    scores = np.log(rng.dirichlet(np.ones(CLASSES), 4 * frames))
    return scores, lengths, rng.integers(1, CLASSES, (4 * frames, 1)), counts


def results(device, scores, lengths, labels, counts):
    loss, usable, occupancy = device.zeros(4, 1), device.zeros(4, 1), device.zeros(*scores.shape)
    given = device.from_host(scores), device.indices(lengths), device.from_host(labels), device.indices(counts)
    cumat.ctc(loss, usable, occupancy, *given)
    return list(map(to_host, (loss, usable, occupancy)))


@pytest.mark.parametrize("seed", range(8))
def test_the_reference_sums_over_every_path(seed):
    scores, lengths, labels, counts = given = case(seed, 5)
    loss, usable, occupancy = results(Device(dtype="float64"), *given)
    for stream, (frames, count) in enumerate(zip(lengths, counts)):
        total, shares = 0, np.zeros((frames, CLASSES))
        for path in itertools.product(range(CLASSES), repeat=frames):
            if [k for k, _ in itertools.groupby(path) if k] == labels[stream::4, 0][:count].tolist():
                places = np.arange(frames), np.array(path, int)
                total += (probability := np.exp(scores[stream::4][places].sum()))
                shares[places] += probability
        assert usable[stream, 0] == (total > 0)
        close(loss[stream, 0], -np.log(total or 1), 1e-10)
        close(occupancy[stream::4][:frames], shares / (total or 1), 1e-10)


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_the_kernels_agree_with_the_reference(name, request):
    if name == "cuda":
        request.getfixturevalue("simulated_gpu")
    for seed in range(8):
        given = case(seed, 3 + 2 * seed)
        for found, wanted in zip(results(Device(name), *given), results(Device(dtype="float64"), *given)):
            close(found, wanted)
