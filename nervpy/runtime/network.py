"""Runs a graph on batches, with each thread taking its share of the streams through the whole graph."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from nervpy.core import Criterion, DAGLayer, GConf, Layout, ParamRepo
from nervpy.core.graph import Graph
from nervpy.cumat import Matrix, to_host
from nervpy.data.sequences import Batch
from nervpy.devices import context
from nervpy.parallel import ranks, threads
from nervpy.runtime.sharing import WHOLE, Share, Sharing

Result = TypeVar("Result")
Totals = dict[str, dict[str, float]]  # each criterion's statistics

# With larger weights and few rows, a copy of the gradients for each shard costs more than threaded products do.
SHARDED_WEIGHTS = 1 << 22
ROWS_AT_ONCE = 1 << 15  # where the state can be carried, `run` holds the activations of no more
LOOPS_AT_ONCE = 4  # on a GPU: the directions of one layer, or else this many layers


class Shard:
    """One thread's instance of the graph."""

    def __init__(self, dag: DAGLayer, names: list[str]) -> None:
        self.dag, self.names = dag, names

    def load(self, batch: Batch, share: Share) -> None:
        """Take this shard's share of the batch, on the host."""
        streams = share.streams
        self.stream_ids = batch.first_stream + np.arange(batch.streams)[streams]
        resets = None if batch.resets is None or batch.resets.all() else batch.resets[streams]
        scored = None if batch.scored is None else batch.scored[streams]
        self.given, self._values = [], []
        for values, lengths in (batch.inputs[name] for name in self.names):
            own = values[: max(1, lengths[streams].max()) if share.is_trimmed else None, streams]
            self.given.append(Layout(len(own), lengths[streams], resets, self.stream_ids, scored))
            self._values.append(own)

    def propagate(self, batch: Batch, share: Share) -> None:
        self.load(batch, share)
        dag, layouts = self.dag, self.given
        self.inputs = [dag.device.from_step(partial(self._rows, k)) for k in range(len(layouts))]
        if dag.device.name != "cpu":
            layouts = [layout.for_replay(partial(self._layout, k)) for k, layout in enumerate(layouts)]
        self.layouts = dag.set_layout(*layouts)
        shapes = [(layout.rows, width) for layout, width in zip(self.layouts, dag.dim_out)]
        self.outputs = [dag.work.matrix(("result", k), *shape) for k, shape in enumerate(shapes)]
        dag.propagate(self.inputs, self.outputs)

    def results(self) -> list[Matrix]:
        """Each stream's frames at the first output."""
        steps = self.layouts[0].by_step(to_host(self.outputs[0]))
        return [steps[:length, stream].copy() for stream, length in enumerate(self.layouts[0].lengths)]

    def _rows(self, port: int) -> Matrix:
        return self._values[port].reshape(-1, self._values[port].shape[2])

    def _layout(self, port: int) -> Layout:
        return self.given[port]


class Network:
    def __init__(
        self, graph: Graph, widths: Mapping[str, int], params: ParamRepo, gconf: GConf, training: bool
    ) -> None:
        def make_shard() -> Shard:
            dag = graph.build(widths, params, gconf)
            dag.set_training(training)
            return Shard(dag, graph.inputs)

        gconf.device.use()
        self._make_shard = make_shard
        self.shards = [make_shard()]
        self.active: list[Shard] = []  # those that took part in the last batch
        self._earlier_totals: Totals = {}
        self._resumed_state: Mapping[str, Matrix] = {}
        self.graph = graph
        self.dag = self.shards[0].dag
        is_large = not self.dag.has_memory and params.size > SHARDED_WEIGHTS
        loops = [layer.traits.time_loops for layer in self.dag.leaves()]
        most = max(loops, default=0)
        loops_at_once = most if most > 1 else min(max(sum(loops), 1), LOOPS_AT_ONCE)
        precision = gconf.working_precision if training or gconf.device.name != "cpu" else "float32"
        self._conditions = {"precision": precision, "loops_at_once": loops_at_once}
        self._runs_in_pieces = self.dag.carries_state and all(layer.stride == 1 for layer in self.dag.leaves())
        self._sharing = Sharing(self.dag)
        self._is_whole = gconf.device.name != "cpu" or (training and (self.dag.whole_batch or is_large))

    def on_shards(self, batch: Batch, work: Callable[[Shard], Result], whole: bool = False) -> list[Result]:
        """Propagate the batch, and call `work` on each shard that took part, in its own thread."""
        self.dag.device.use()
        shares = [WHOLE] if whole or self._is_whole else self._sharing.shares(batch)
        count = len(shares)
        while len(self.shards) < count:
            self.shards.append(self._make_shard())
        self.active = self.shards[:count]
        if self._resumed_state:
            self._hand_out_state(batch)

        def run(k: int) -> Result:
            with np.errstate(all="ignore"):  # the trainer reports a loss that is not finite
                self.shards[k].propagate(batch, shares[k])
                return work(self.shards[k])

        with context.changed(**self._conditions):
            return threads.parallel_map(run, range(count))

    def run(self, batch: Batch) -> list[Matrix]:
        """Each stream's output frames."""
        steps, *others = {len(k.values) for k in batch.inputs.values()}
        piece = max(1, ROWS_AT_ONCE // batch.streams)
        if steps <= piece or others or not self._runs_in_pieces:
            return self._run(batch)
        pieces = (self._run(batch.piece(first, piece)) for first in range(0, steps, piece))
        return [np.concatenate(parts) for parts in zip(*pieces)]

    def _run(self, batch: Batch) -> list[Matrix]:
        shares = self.on_shards(batch, lambda shard: zip(shard.stream_ids.tolist(), shard.results()))
        return [frames for _, frames in sorted(itertools.chain(*shares), key=lambda pair: pair[0])]

    def totals(self) -> Totals:
        """Since `reset_statistics`, summed over the shards and ranks in a fixed order."""
        for shard in self.active:
            shard.dag.raise_deferred()
        own = [(criterion.id, criterion.statistics()) for criterion in self._criteria()]
        totals: Totals = {}
        for id, statistics in itertools.chain(*ranks.gathered(own), self._earlier_totals.items()):
            total = totals.setdefault(id, {})
            total |= {name: total.get(name, 0) + value for name, value in statistics.items()}
        return totals

    def carried_state(self) -> dict[str, Matrix]:
        """What the layers carry into the next batch, by layer/name, with a row for each stream of the whole batch."""
        own = [
            (name, shard.stream_ids, to_host(rows))
            for shard in self.active
            for name, rows in shard.dag.carried_state().items()
        ]
        parts = list(itertools.chain(*ranks.gathered(own)))
        state = {
            name: np.zeros((1 + max(k.max() for _, k, _ in parts), rows.shape[1]), rows.dtype)
            for name, _, rows in parts
        }
        for name, streams, rows in parts:
            state[name][streams] = rows
        return state

    def resume(self, totals: Totals, carried: Mapping[str, Matrix]) -> None:
        """Go on from what `totals` and `carried_state` gave, on any number of threads and ranks."""
        self._earlier_totals, self._resumed_state = totals, carried

    def _hand_out_state(self, batch: Batch) -> None:
        for k, shard in enumerate(self.active):
            streams = batch.first_stream + np.arange(k, batch.streams, len(self.active))
            own = {name: rows.take(streams, 0, mode="clip") for name, rows in self._resumed_state.items()}
            shard.dag.carry_on_from({name: shard.dag.device.from_host(rows) for name, rows in own.items()})
        self._resumed_state = {}

    def scores(self) -> dict[str, float]:
        """The weighted mean loss, with each criterion's if there are several, and the first one's accuracy."""
        totals = self.totals()
        weights = {criterion.id: criterion.weight for criterion in self._criteria()}
        losses = {id: total["loss"] / max(total["frames"], 1) for id, total in totals.items()}
        scores = {"loss": sum(weights[id] * loss for id, loss in losses.items())}
        if "correct" in (first := next(iter(totals.values()))):
            scores["accuracy"] = first["correct"] / max(first["frames"], 1)
            scores["errors"] = round(first["frames"] - first["correct"])
        if skipped := sum(total.get("skipped", 0) for total in totals.values()):
            scores["skipped"] = round(skipped)
        return scores | ({f"{id}_loss": loss for id, loss in losses.items()} if len(losses) > 1 else {})

    def reset_statistics(self) -> None:
        self._earlier_totals = {}
        for criterion in self._criteria():
            criterion.reset_statistics()

    def _criteria(self) -> list[Criterion]:
        """Those of each shard, in the order that the recipe gives them."""
        nodes = [shard.dag.node(port) for shard in self.shards for port in shard.dag.output_sources]
        return [node.criterion for node in nodes if node and node.criterion]
