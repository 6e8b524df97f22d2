"""A traced step, and what it takes to run one over a range of steps."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from nervpy.devices.device import Matrix
from nervpy.program.values import Slot, Value

# The "hash" operation: a * HASH_SPREAD + b in 32 bits, the shifts and factors of MurmurHash3, then the top 24 bits.
HASH_SPREAD = 0x9E3779B1
HASH_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))
STATE_PREFIX = "state."  # of the matrices that one step writes and the next reads
SHARED_PREFIX = "shared."  # of those that are the same in every stream; a runner may use each step's first row alone


class Store(NamedTuple):
    slot: Slot
    value: Value
    accumulate: bool = False


# What one step writes. It may overwrite what it loads only if it is a single loop, with no product or reduction.
type Stores = tuple[Store, ...]


class Runner(Protocol):
    """Runs a program, step after step.

    A named matrix has steps x streams rows (time-major), or a row for each stream, or one row for all.
    Accumulating into a single row sums over the streams.
    """

    def set_weights(self, weights: Mapping[str, Matrix]) -> None:
        """Give the right side of each product. Call it again whenever their values change."""

    def run(self, buffers: Mapping[str, Matrix], steps: int, streams: int, reverse: bool = False) -> None:
        """Run `steps` steps, from the last to the first if `reverse`."""
