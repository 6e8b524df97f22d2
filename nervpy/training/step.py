"""One training step: the same code for `train` and for `bench`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nervpy import cumat, terminal
from nervpy.core import GConf, ParamRepo
from nervpy.core.gradients import GradientSet
from nervpy.core.graph import Graph
from nervpy.core.guard import Guard
from nervpy.core.optimizers import apply_gradients, count_step
from nervpy.cumat import Value
from nervpy.data.sequences import Batch
from nervpy.devices import context
from nervpy.errors import NervpyError
from nervpy.kernels.choice import gpu_obstacle
from nervpy.kernels.cuda import probe
from nervpy.parallel import ranks
from nervpy.runtime.network import Network
from nervpy.runtime.shard import Shard
from nervpy.scoring.targets import Targets
from nervpy.training.replay import GraphReplay, TapeReplay, replay_obstacle


class Learner:
    def __init__(
        self, graph: Graph, widths: Mapping[str, int], params: ParamRepo, gconf: GConf, saves_memory: bool = False
    ) -> None:
        gconf.device.use()
        self._saves_memory = saves_memory
        self.gconf, self.network = gconf, Network(graph, widths, params, gconf, training=True)
        self._targets = Targets(self.network.dag, graph.inputs)
        self.gradients: dict[Shard, GradientSet] = {}
        self.guard = Guard(gconf.device, scales_loss=gconf.working_precision == "float16")
        measuring = (layer for layer in self.network.dag.leaves() if layer.whole_batch)
        self._rolling = [param for layer in measuring for param in layer.get_params() if param.frozen]
        self._obstacle = replay_obstacle(self.network.dag)
        self._replay: GraphReplay | TapeReplay | None = None
        self._has_told = False
        self._tell_slowness()
        if gconf.working_precision == "float16" and not gpu_obstacle() and (reason := probe.trial("float16")):
            raise NervpyError(f"gconf.precision: this GPU cannot use float16, as {reason}; leave it at tf32")
        if not self._obstacle:
            self._replay = (TapeReplay if gconf.device.name == "cpu" else GraphReplay)(self.network)

    @property
    def recorder(self) -> Any:
        return self._replay and self._replay.recorder

    @property
    def slowness(self) -> str | None:
        """Why the device is not used as well as it could be."""
        failure = self.recorder and self.recorder.failure
        return (
            f"steps are not replayed as CUDA graphs, as recording one failed: {failure}" if failure else self._obstacle
        )

    def step(self, batch: Batch) -> None:
        """Minimises the criteria's weighted sum, each a mean over the real frames of the whole batch."""
        lengths = {name: sequences.lengths for name, sequences in batch.inputs.items()}
        found = self._targets.survey(lengths, lambda name: batch.inputs[name].unpad(), batch.scored)
        counts = ranks.summed([count for count, _ in found])
        self._weights = [
            criterion.weight / max(count, 1) for (criterion, _), count in zip(self._targets.criteria, counts)
        ]
        if self._replay:
            self._replay.run(batch, self._compute)
            self._tell_slowness()
        else:
            self._compute(self.network.forward_pass(batch))
        if ranks.size() > 1:
            ranks.add_up(self._total.flat)
            self._apply()
        count_step(self._total, self.gconf)

    def _tell_slowness(self) -> None:
        if not self._has_told and self.gconf.device.name != "cpu" and (reason := self.slowness):
            terminal.say(reason)
            self._has_told = True

    def _compute(self, forward: Callable[[int], None]) -> None:
        """All that can be done without the other ranks."""
        self.guard.protect(param.trans for param in self._rolling)
        with context.changed(saves_memory=self._saves_memory):
            self._total, *others = self.network.on_active(forward, self._backward)
        self._total.absorb(others)
        if ranks.size() == 1:
            self._apply()

    def _apply(self) -> None:
        with np.errstate(all="ignore"):
            apply_gradients(self._total, self.gconf, guard=self.guard)

    def _weight(self, criterion: int) -> float:
        return self._weights[criterion]

    def _backward(self, shard: Shard) -> GradientSet:
        dag, device = shard.dag, shard.dag.device
        if shard not in self.gradients:
            self.gradients[shard] = GradientSet(dag.get_params(), device, lends=True)
        errors = [dag.work.matrix(("weight", k), len(output), 1) for k, output in enumerate(shard.outputs)]
        for k, (error, layout) in enumerate(zip(errors, shard.layouts)):
            weight = device.number(partial(self._weight, k), ("weight", k))
            _weighed(layout.counted(device), weight, self.guard.loss_scale, out=error)
        dag.back_propagate(errors, [], shard.inputs, shard.outputs)
        with self.gradients[shard].collecting():
            dag.update(errors, shard.inputs, shard.outputs)
        return self.gradients[shard]


@cumat.rowwise
def _weighed(counted: Value, weight: Value, loss_scale: Value) -> Value:
    return counted * weight * loss_scale
