"""Runs a graph on batches, with each thread taking its share of the streams through the whole graph."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nervpy.core import Criterion, GConf, ParamRepo
from nervpy.core.graph import Graph
from nervpy.cumat import Matrix, to_host
from nervpy.data.sequences import Batch
from nervpy.devices import context
from nervpy.parallel import ranks, threads
from nervpy.runtime.shard import Portion, Shard
from nervpy.runtime.sharing import WHOLE, Share, Sharing

type Totals = dict[str, dict[str, float]]  # each criterion's statistics

# With larger weights and few rows, a copy of the gradients for each shard costs more than threaded products do.
SHARDED_WEIGHTS = 1 << 22
ROWS_AT_ONCE = 1 << 15  # where the state can be carried, `run` holds the activations of no more
LOOPS_AT_ONCE = 4  # on a GPU: the directions of one layer, or else this many layers


class Network:
    def __init__(
        self, graph: Graph, widths: Mapping[str, int], params: ParamRepo, gconf: GConf, training: bool
    ) -> None:
        def make_shard() -> Shard:
            dag = graph.build(widths, params, gconf)
            dag.set_training(training)
            return Shard(dag)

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
        self.sharing = Sharing(self.dag)
        self._is_whole = gconf.device.name != "cpu" or (training and is_large)
        self._mixing = [layer for layer in self.dag.leaves() if layer.whole_batch and training]

    def on_shards[Result](self, batch: Batch, work: Callable[[Shard], Result], whole: bool = False) -> list[Result]:
        """Propagate the batch, and call `work` on each shard that took part, in its own thread."""
        return self.on_active(self.forward_pass(batch, whole), work)

    def forward_pass(self, batch: Batch, whole: bool = False) -> Callable[[int], None]:
        """Shares the batch out. The result takes its share through the shard of some number."""
        shares = self.share_out(batch, whole)
        return lambda k: self.shards[k].propagate_portion(Portion(batch, self.graph.inputs, shares[k]))

    def share_out(self, batch: Batch, whole: bool = False, is_taped: bool = False) -> Sequence[Share]:
        """Makes a shard active for each share. Only on a tape can shards meet within a step."""
        self.dag.device.use()
        is_whole = whole or self._is_whole or not all(is_taped and layer.traits.adds_up for layer in self._mixing)
        shares = [WHOLE] if is_whole else self.sharing.shares(batch, is_taped)
        while len(self.shards) < len(shares):
            self.shards.append(self._make_shard())
        self.active = self.shards[: len(shares)]
        if self._resumed_state:
            self._hand_out_state(batch)
        return shares

    def on_active[Result](self, forward: Callable[[int], None], work: Callable[[Shard], Result]) -> list[Result]:
        def run(k: int) -> Result:
            with np.errstate(all="ignore"):  # the trainer reports a loss that is not finite
                forward(k)
                return work(self.shards[k])

        with context.changed(**self._conditions):
            return threads.parallel_map(run, range(len(self.active)))

    def run(self, batch: Batch) -> list[Matrix]:
        """Each stream's output frames."""
        steps, *others = {len(k.values) for k in batch.inputs.values()}
        piece = max(1, ROWS_AT_ONCE // batch.streams)
        if steps <= piece or others or not self._runs_in_pieces:
            return self._run(batch)
        pieces = (self._run(batch.piece(first, piece)) for first in range(0, steps, piece))
        return [np.concatenate(parts) for parts in zip(*pieces)]

    def _run(self, batch: Batch) -> list[Matrix]:
        shares = self.on_shards(batch, lambda shard: zip(shard.portion.stream_ids.tolist(), shard.results()))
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
            (name, shard.portion.stream_ids, to_host(rows))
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
