"""Whether a training step can be replayed as a CUDA graph, and the padding that lets batches share a graph."""

from dataclasses import replace

import numpy as np

from nervpy.core import DAGLayer, Layout
from nervpy.data.sequences import Batch, Sequences
from nervpy.errors import NervpyError
from nervpy.kernels.choice import gpu_obstacle
from nervpy.parallel import ranks

BUCKETS_AN_OCTAVE = 8


def replay_obstacle(dag: DAGLayer) -> str | None:
    if reason := gpu_obstacle():
        return f"the GPU runs plain CuPy operations, as the kernels cannot be used: {reason}"
    for layer in dag.leaves():
        if not layer.replayable:
            return f"steps are not replayed as CUDA graphs, as layer {layer.id} does not declare `replayable`"
        if layer.whole_batch and ranks.size() > 1:
            return f"steps are not replayed as CUDA graphs, as layer {layer.id} needs the other ranks within a step"
    return None


def bucketed(batch: Batch, dag: DAGLayer, names: list[str]) -> Batch:
    """With the steps rounded up by at most an eighth, and transcripts to a power of two, as their rows cost little."""
    if all((lengths == len(values)).all() for values, lengths in batch.inputs.values()):
        return batch
    own = {name: len(batch.inputs[name].values) for name in names}
    longest = max(own.values())
    fine = {name: _bucket(steps) for name, steps in own.items()}
    coarse = {name: fine[name] if steps == longest else max(16, 1 << steps.bit_length()) for name, steps in own.items()}
    for steps in (coarse, fine):
        try:
            dag.output_layouts([Layout.of(batch.inputs[name].lengths, steps[name]) for name in names])
        except NervpyError:  # a label for each utterance, or inputs at different rates, must keep their ratio
            continue
        return replace(batch, inputs={name: _padded(batch.inputs[name], steps[name]) for name in names})
    return batch


def _bucket(steps: int) -> int:
    unit = max(1, 2 ** steps.bit_length() // (2 * BUCKETS_AN_OCTAVE))
    return -(-steps // unit) * unit


def _padded(sequences: Sequences, steps: int) -> Sequences:
    missing = steps - len(sequences.values)
    return sequences._replace(values=np.pad(sequences.values, ((0, missing), (0, 0), (0, 0)))) if missing else sequences
