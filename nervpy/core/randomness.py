"""Random numbers that depend on a seed and a name, and never on what was drawn before."""

import hashlib
from typing import Literal

import numpy as np

from nervpy.core.gconf import GConf
from nervpy.cumat import Matrix
from nervpy.program.functions import HASH_RANGE

Initializer = Literal["uniform", "gaussian", "glorot", "orthogonal"]


def digest(*keys: int | str) -> int:
    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=16).digest())


def generator(*keys: int | str) -> np.random.Generator:
    return np.random.default_rng(digest(*keys))


def step_key(gconf: GConf, layer: str, name: str = "") -> Matrix | float:
    """A first key for `cumat.uniform`, which belongs to this seed, step and layer."""
    return gconf.device.number(lambda: float(digest(gconf.seed, gconf.step, layer, name) % HASH_RANGE), (layer, name))


def initial_weights(rng: np.random.Generator, shape: tuple[int, int], kind: Initializer, scale: float | None) -> Matrix:
    """`scale` is the bound of "uniform" (1 / sqrt(rows)), the deviation of "gaussian" (0.08), or else a gain (1)."""
    rows, columns = shape
    if kind == "gaussian":
        return rng.standard_normal(shape, np.float32) * np.float32(scale or 0.08)
    if kind == "orthogonal":
        q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
        q *= np.sign(np.diag(r)) * (scale or 1)
        return q if rows >= columns else q.T
    bound = (scale or rows**-0.5) if kind == "uniform" else (scale or 1) * (6 / (rows + columns)) ** 0.5
    return (2 * rng.random(shape, np.float32) - 1) * np.float32(bound)
