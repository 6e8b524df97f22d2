"""Finds where values first became NaN or infinite."""

from collections.abc import Iterator

from nervpy.core.connections import INPUT, Port
from nervpy.cumat import Matrix, array_module
from nervpy.runtime.network import Network
from nervpy.training.step import Learner


def first_fault(learner: Learner, *others: Network) -> str | None:
    """In the order of the last step's work, and then in what the other networks last ran."""
    for place, values in _trail(learner, others):
        if not array_module(values).isfinite(values).all():
            return place
    return None


def _trail(learner: Learner, others: tuple[Network, ...]) -> Iterator[tuple[str, Matrix]]:
    nodes = learner.network.dag.nodes
    for layer, *_ in nodes:
        yield from ((f"layer {layer.id}, in its parameter {param.id}", param.trans) for param in layer.get_params())
    yield from _forward(learner.network)
    for layer, _, inputs, _ in reversed(nodes):
        for shard, gradients in learner.gradients.items():
            yield from (
                (f"the gradient that layer {layer.id} sends back", shard.dag.errors[k])
                for k in inputs
                if k in shard.dag.errors
            )
            params = (param for param in layer.get_params() if param in gradients.of)
            yield from ((f"layer {layer.id}, in the gradient of {param.id}", gradients.of[param]) for param in params)
    for network in others:
        yield from _forward(network)


def _forward(network: Network) -> Iterator[tuple[str, Matrix]]:
    places = {Port(INPUT, k + 1): f"the input {name}" for k, name in enumerate(network.graph.inputs)}
    places |= {port: f"the output of layer {node.layer.id}" for node in network.dag.nodes for port in node.outputs}
    for port, place in places.items():
        yield from ((place, shard.dag.at(port)[0]) for shard in network.active)
