"""What the engine needs to know of a layer's passes. A layer of your own can leave all of it out."""

from collections.abc import Mapping
from typing import NamedTuple


class Traits(NamedTuple):
    path: str = "plain"  # "fused" where the work is in traced formulas and products; `nervpy show` prints it
    plain_reason: str = ""  # why a layer that has a kernel cannot train on it on a GPU; the trainer reports this
    only_kernels: bool = False  # whether its step uses nothing else, so that on a GPU it can overlap others'
    is_taped: bool = False  # whether they call no NumPy on a CPU, so that it can record them; `only_kernels` implies it
    adds_up: bool = False  # whether `cumat.add_up` is all that makes it `whole_batch`, so that shards can meet there
    time_loops: int = 0
    kept_width: int = 0  # values that training holds for each output frame, beside those at the ports
    # These are worked out, unless `setup` gives them.
    multiply_adds: int = -1  # for each output frame
    class_counts: Mapping[int, int] = {}  # for each input that holds class numbers, how many classes there are
    is_described: bool = False  # whether `describe` says what `propagate` does
