"""One training step: the same code for `train` and for `bench`."""

from collections.abc import Mapping

import numpy as np

from nervpy.core import GConf, ParamRepo
from nervpy.core.gradients import GradientSet
from nervpy.core.graph import Graph
from nervpy.core.optimizers import Guard, take_step
from nervpy.cumat import ranks
from nervpy.data.sequences import Batch
from nervpy.runtime.network import Network, Shard
from nervpy.runtime.targets import Targets


class Learner:
    def __init__(self, graph: Graph, widths: Mapping[str, int], params: ParamRepo, gconf: GConf) -> None:
        self.gconf, self.network = gconf, Network(graph, widths, params, gconf, training=True)
        self._targets = Targets(self.network.dag, graph.inputs)
        self.gradients: dict[Shard, GradientSet] = {}
        self.guard = Guard(gconf.device)

    def step(self, batch: Batch) -> None:
        """Minimises the criteria's weighted sum, each a mean over the real frames of the whole batch."""
        lengths = {name: sequences.lengths for name, sequences in batch.inputs.items()}
        counts = self._targets.survey(lengths, lambda name: batch.inputs[name].unpad(), batch.scored)
        weights = [
            k.weight / max(count, 1)
            for (k, _), count in zip(self._targets.criteria, ranks.summed([count for count, _ in counts]))
        ]
        total, *others = self.network.on_shards(batch, lambda shard: self._backward(shard, weights))
        total.absorb(others)
        with np.errstate(all="ignore"):
            take_step(total, self.gconf, guard=self.guard)

    def _backward(self, shard: Shard, weights: list[float]) -> GradientSet:
        dag = shard.dag
        if shard not in self.gradients:
            self.gradients[shard] = GradientSet(dag.get_params(), dag.device)
        errors = [dag.work.matrix(("weight", k), len(output), 1) for k, output in enumerate(shard.outputs)]
        for error, weight, layout in zip(errors, weights, shard.layouts):
            dag.device.xp.multiply(layout.counted(dag.device), weight, out=error)
        dag.back_propagate(errors, [], shard.inputs, shard.outputs)
        with self.gradients[shard].collecting():
            dag.update(errors, shard.inputs, shard.outputs)
        return self.gradients[shard]
