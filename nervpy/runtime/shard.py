"""One thread's instance of a graph, and how its share of a batch reaches it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nervpy.core import DAGLayer, Layout
from nervpy.cumat import Matrix, to_host
from nervpy.data.sequences import Batch
from nervpy.runtime.sharing import Share


class Portion:
    """A share of a batch, on the host: a layout and values for each of the named inputs."""

    def __init__(self, batch: Batch, names: Sequence[str], share: Share) -> None:
        streams = share.streams
        self.stream_ids = batch.first_stream + np.arange(batch.streams)[streams]
        resets = None if batch.resets is None or batch.resets.all() else batch.resets[streams]
        scored = None if batch.scored is None else batch.scored[streams]
        self.layouts, self._streams, self._values = [], streams, [batch.inputs[name].values for name in names]
        for values, lengths in (batch.inputs[name] for name in names):
            steps = max(1, int(lengths[streams].max())) if share.is_trimmed else len(values)
            self.layouts.append(Layout(steps, lengths[streams], resets, self.stream_ids, scored))

    def rows(self, port: int) -> Matrix:
        values = self._values[port]
        return values[: self.layouts[port].steps, self._streams].reshape(-1, values.shape[2])


class Shard:
    portion: Portion

    def __init__(self, dag: DAGLayer) -> None:
        self.dag = dag

    def propagate_portion(self, portion: Portion) -> None:
        """A step that a GPU has recorded looks for its batch in `self.portion`."""
        self.portion, device, layouts = portion, self.dag.device, portion.layouts
        inputs = [device.from_step(partial(self._rows, k)) for k in range(len(layouts))]
        if device.name != "cpu":
            layouts = [layout.for_replay(partial(self._layout, k)) for k, layout in enumerate(layouts)]
        self.propagate(inputs, layouts)

    def propagate(self, inputs: Sequence[Matrix], layouts: Sequence[Layout]) -> None:
        dag = self.dag
        self.inputs, self.layouts = inputs, dag.set_layout(*layouts)
        shapes = [(layout.rows, width) for layout, width in zip(self.layouts, dag.dim_out)]
        self.outputs = [dag.work.matrix(("result", k), *shape) for k, shape in enumerate(shapes)]
        dag.propagate(self.inputs, self.outputs)

    def results(self) -> list[Matrix]:
        """Each stream's frames at the first output."""
        steps = self.layouts[0].by_step(to_host(self.outputs[0]))
        return [steps[:length, stream].copy() for stream, length in enumerate(self.layouts[0].lengths)]

    def _rows(self, port: int) -> Matrix:
        return self.portion.rows(port)

    def _layout(self, port: int) -> Layout:
        return self.portion.layouts[port]
