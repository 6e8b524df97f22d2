"""Runs a training step from a recording: a CUDA graph, or a tape of the CPU's kernels."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nervpy.core import DAGLayer, Layout
from nervpy.core.part_layout import PartLayout, Place
from nervpy.cumat import Matrix
from nervpy.cumat.matrix import kernels
from nervpy.data.sequences import Batch, Sequences
from nervpy.kernels.choice import gpu_obstacle, takes_kernels
from nervpy.parallel import ranks
from nervpy.runtime.network import Network
from nervpy.runtime.shard import Portion
from nervpy.runtime.sharing import WHOLE, Share
from nervpy.training.buckets import Buckets, Steps

GRAPHS_AN_OCTAVE = 8
# To record a layer's work on a shard takes as long as so many multiply-adds in each of the steps that share the cost.
RECORDING_COST = 100_000

# The rest of a step, given a function that takes the batch forward through the shard of some number.
type Step = Callable[[Callable[[int], None]], None]


def replay_obstacle(dag: DAGLayer) -> str | None:
    is_cpu = dag.device.name == "cpu"
    if not is_cpu and (reason := gpu_obstacle()):
        return f"the GPU runs plain CuPy operations, as the kernels cannot be used: {reason}"
    not_replayed = "steps are not replayed" if is_cpu else "steps are not replayed as CUDA graphs"
    for layer in dag.leaves():
        if is_cpu and not (layer.traits.is_taped and takes_kernels(*(param.trans for param in layer.get_params()))):
            return f"{not_replayed}, as layer {layer.id} uses NumPy"
        if not is_cpu and not layer.replayable:
            return f"{not_replayed}, as layer {layer.id} does not declare `replayable`"
        if layer.whole_batch and ranks.size() > 1:
            return f"{not_replayed}, as layer {layer.id} needs the other ranks within a step"
    return None


class GraphReplay:
    """The batch is padded on the host, and goes to the GPU whole."""

    def __init__(self, network: Network) -> None:
        self._network, self._buckets = network, Buckets(network.dag)
        self.recorder: Any = kernels("recorder", "cuda").Recorder()

    def run(self, batch: Batch, step: Step) -> None:
        names, (shard,) = self._network.graph.inputs, self._network.shards
        self._network.share_out(batch)
        portion = Portion(batch, names, WHOLE)
        if any(layout.is_padded for layout in portion.layouts):
            steps = self._buckets.steps(portion.layouts, GRAPHS_AN_OCTAVE)
            padded = map(_padded, map(batch.inputs.__getitem__, names), steps)
            portion = Portion(replace(batch, inputs=dict(zip(names, padded))), names, WHOLE)
        shard.portion = portion
        shape = tuple((layout.steps, *_kind(layout)) for layout in portion.layouts)
        self.recorder.run(shape, lambda: step(lambda _: shard.propagate_portion(portion)))


class TapeReplay:
    """Python handles only the whole batch. Each shard's kernels take its streams from that, and pad them."""

    def __init__(self, network: Network) -> None:
        self._network, self._buckets = network, Buckets(network.dag)
        self._layers = len(list(network.dag.leaves()))
        self.recorder: Any = kernels("recorder").Recorder()

    def run(self, batch: Batch, step: Step) -> None:
        names = self._network.graph.inputs
        self._batch, self._shares = batch, self._network.share_out(batch, is_taped=True)
        self._whole = Portion(batch, names, WHOLE)
        kinds = tuple(map(_kind, self._whole.layouts))
        self._is_padded = any(layout.is_padded for layout in self._whole.layouts)
        sizes: Hashable = len(self._shares), self._steps(self._whole.layouts)
        if self._shares[0].is_trimmed:
            portions = (Portion(batch, names, share) for share in self._shares)
            sizes = tuple((len(each.stream_ids), self._steps(each.layouts)) for each in portions)
        self.recorder.run((sizes, kinds), lambda: step(self._propagate))

    def _steps(self, layouts: Sequence[Layout]) -> Steps:
        """Finer buckets save padding and cost recordings. Their sum is least at this square root."""
        if not self._is_padded:
            return tuple(layout.steps for layout in layouts)
        work = max(layout.rows for layout in self._whole.layouts) * self._network.sharing.row_cost
        best = math.sqrt(work / (RECORDING_COST * self._layers)) / len(self._shares)
        return self._buckets.steps(layouts, 1 << round(math.log2(max(best, 2))))

    def _propagate(self, number: int) -> None:
        shard, share, inputs, layouts = self._network.shards[number], self._shares[number], [], []
        shard.portion = portion = Portion(self._batch, self._network.graph.inputs, share)
        streams = self._streams(number, share)
        for port, (own, steps) in enumerate(zip(portion.layouts, self._steps(portion.layouts))):
            place = Place(partial(self._layout, port), (port,), streams, shard.dag.work)
            layouts.append(PartLayout(own, steps, place, self._is_padded))
            inputs.append(place.taken("values", partial(self._values, port), layouts[-1].rows, shard.dag.dim_in[port]))
        shard.propagate(inputs, layouts)

    def _streams(self, number: int, share: Share) -> Matrix:
        if share.is_trimmed:
            return self._network.dag.device.from_step(lambda: self._shares[number].streams, as_indices=True)  # type: ignore[arg-type, return-value]
        return np.arange(self._batch.streams)[share.streams]

    def _layout(self, port: int) -> Layout:
        return self._whole.layouts[port]

    def _values(self, port: int) -> Matrix:
        return np.asarray(self._whole.rows(port), np.float32)


def _kind(layout: Layout) -> tuple[Hashable, ...]:
    """All but its steps that a recording depends on."""
    return layout.streams, layout.is_padded, layout.resets is None, layout.scored is None


def _padded(sequences: Sequences, steps: int) -> Sequences:
    missing = steps - len(sequences.values)
    return sequences._replace(values=np.pad(sequences.values, ((0, missing), (0, 0), (0, 0)))) if missing else sequences
