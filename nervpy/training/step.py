"""One training step: the same code for `train` and for `bench`."""

from collections.abc import Mapping

from nervpy.core import GConf, ParamRepo
from nervpy.core.gradients import GradientSet
from nervpy.core.graph import Graph
from nervpy.core.optimizers import take_step
from nervpy.data.sequences import Batch
from nervpy.runtime.network import Network, Shard
from nervpy.runtime.targets import Targets


class Learner:
    def __init__(self, graph: Graph, widths: Mapping[str, int], params: ParamRepo, gconf: GConf) -> None:
        self.gconf, self.network = gconf, Network(graph, widths, params, gconf, training=True)
        self._targets = Targets(self.network.dag, graph.inputs)
        self._gradients: dict[Shard, GradientSet] = {}

    def step(self, batch: Batch) -> None:
        """Minimises the criteria's weighted sum, each a mean over the real frames of the whole batch."""
        lengths = {name: sequences.lengths for name, sequences in batch.inputs.items()}
        counts = self._targets.survey(lengths, lambda name: batch.inputs[name].unpad())
        weights = [k.weight / max(count, 1) for (k, _), (count, _) in zip(self._targets.criteria, counts)]
        total, *others = self.network.on_shards(batch, lambda shard: self._backward(shard, weights))
        total.absorb(others)
        take_step(total, self.gconf)

    def _backward(self, shard: Shard, weights: list[float]) -> GradientSet:
        dag = shard.dag
        if shard not in self._gradients:
            self._gradients[shard] = GradientSet(dag.get_params(), dag.device)
        errors = [dag.work.matrix(("weight", k), len(output), 1) for k, output in enumerate(shard.outputs)]
        for error, weight in zip(errors, weights):
            error.fill(weight)
        dag.back_propagate(errors, [], shard.inputs, shard.outputs)
        with self._gradients[shard].collecting():
            dag.update(errors, shard.inputs, shard.outputs)
        return self._gradients[shard]
