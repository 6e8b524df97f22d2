"""Runs a graph on batches, with each thread taking its share of the streams through the whole graph."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from nervpy.core import Criterion, DAGLayer, GConf, Layout, ParamRepo
from nervpy.core.graph import Graph
from nervpy.cumat import Matrix, threads, to_host
from nervpy.data.sequences import Batch

Result = TypeVar("Result")

# With larger weights and few rows, a copy of the gradients for each shard costs more than threaded products do.
SHARDED_WEIGHTS = 1 << 22
STREAMS_A_SHARD = 4  # beyond two shards, fewer streams would leave the product's tiles empty


class Shard:
    """One thread's instance of the graph."""

    def __init__(self, dag: DAGLayer, names: list[str]) -> None:
        self.dag, self.names = dag, names

    def propagate(self, batch: Batch, streams: slice) -> None:
        dag, ids = self.dag, np.arange(batch.streams)[streams]
        resets = None if batch.resets is None or batch.resets.all() else batch.resets[streams]
        layouts, self.inputs = [], []
        for name in self.names:
            values, lengths = batch.inputs[name]
            layouts.append(Layout(len(values), lengths[streams], resets, ids))
            self.inputs.append(dag.device.from_host(values[:, streams]).reshape(-1, values.shape[2]))
        self.layouts = dag.set_layout(*layouts)
        shapes = [(layout.rows, width) for layout, width in zip(self.layouts, dag.dim_out)]
        self.outputs = [dag.work.matrix(("result", k), *shape) for k, shape in enumerate(shapes)]
        dag.propagate(self.inputs, self.outputs)

    def results(self) -> list[Matrix]:
        """Each stream's frames at the first output."""
        steps = self.layouts[0].by_step(to_host(self.outputs[0]))
        return [steps[:length, stream].copy() for stream, length in enumerate(self.layouts[0].lengths)]


class Network:
    def __init__(
        self, graph: Graph, widths: Mapping[str, int], params: ParamRepo, gconf: GConf, training: bool
    ) -> None:
        def make_shard() -> Shard:
            dag = graph.build(widths, params, gconf)
            dag.set_training(training)
            return Shard(dag, graph.inputs)

        self._make_shard, self.shards = make_shard, [make_shard()]
        self.graph, self.dag = graph, self.shards[0].dag
        is_large = not self.dag.has_memory and sum(param.trans.size for param in params) > SHARDED_WEIGHTS
        self._is_whole = gconf.device.name != "cpu" or (training and (self.dag.whole_batch or is_large))

    def on_shards(self, batch: Batch, work: Callable[[Shard], Result]) -> list[Result]:
        """Propagate the batch, and call `work` on each shard that took part, in its own thread."""
        count = (
            1 if self._is_whole else min(threads.available(), batch.streams, max(2, batch.streams // STREAMS_A_SHARD))
        )
        while len(self.shards) < count:
            self.shards.append(self._make_shard())

        def run(k: int) -> Result:
            with np.errstate(all="ignore"):  # the trainer reports a loss that is not finite
                self.shards[k].propagate(batch, slice(k, None, count))
                return work(self.shards[k])

        return threads.parallel_map(run, range(count))

    def run(self, batch: Batch) -> list[Matrix]:
        """Each stream's output frames."""
        shares = self.on_shards(batch, Shard.results)
        return [shares[stream % len(shares)][stream // len(shares)] for stream in range(batch.streams)]

    def totals(self) -> dict[str, dict[str, float]]:
        """Each criterion's statistics since `reset_statistics`, summed over the shards in a fixed order."""
        totals: dict[str, dict[str, float]] = {}
        for criterion in self._criteria():
            total = totals.setdefault(criterion.id, {})
            total |= {name: total.get(name, 0) + value for name, value in criterion.statistics().items()}
        return totals

    def scores(self) -> dict[str, float]:
        """The weighted mean loss, with each criterion's if there are several, and the first one's accuracy."""
        totals, weights = self.totals(), {criterion.id: criterion.weight for criterion in self._criteria()}
        losses = {id: total["loss"] / max(total["frames"], 1) for id, total in totals.items()}
        scores = {"loss": sum(weights[id] * loss for id, loss in losses.items())}
        if "correct" in (first := next(iter(totals.values()))):
            scores["accuracy"] = first["correct"] / max(first["frames"], 1)
        if skipped := sum(total.get("skipped", 0) for total in totals.values()):
            scores["skipped"] = round(skipped)
        return scores | ({f"{id}_loss": loss for id, loss in losses.items()} if len(losses) > 1 else {})

    def reset_statistics(self) -> None:
        for criterion in self._criteria():
            criterion.reset_statistics()

    def _criteria(self) -> list[Criterion]:
        """Those of each shard, in the order that the recipe gives them."""
        nodes = [shard.dag.node(port) for shard in self.shards for port in shard.dag.output_sources]
        return [node.layer for node in nodes if node and isinstance(node.layer, Criterion)]
