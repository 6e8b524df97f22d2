"""The criteria of a train graph, and which utterances they cannot score."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nervpy.core import Criterion, DAGLayer, Layout
from nervpy.core.connections import Port
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError


class Targets:
    def __init__(self, dag: DAGLayer, names: Sequence[str]) -> None:
        self._dag, self._names = dag, names
        self._body = [node for node in dag.nodes if not node.criterion]
        self.criteria: list[tuple[Criterion, list[Port]]] = []
        for port in dag.output_sources:
            node = dag.node(port)
            if node is None or not node.criterion:
                raise NervpyError("must end in a criterion, as in (feats >> main, label) >> softmax_ce()")
            if (
                node.criterion.takes_logits
                and (before := dag.node(node.sources[0]))
                and before.layer.gives_probabilities
            ):
                raise NervpyError(
                    f"{node.layer.id} makes probabilities itself, so put {before.layer.id} in decode only"
                )
            self.criteria.append((node.criterion, node.sources))
        for node in dag.nodes:
            if node.criterion and (not node.outputs or node.outputs[0] not in dag.output_sources):
                raise NervpyError(f"{node.layer.id} must be an output; weigh criteria with weight=, as in (a, b)")

    def name_at(self, port: Port) -> str | None:
        """The input at this port of the graph, if it is one."""
        return None if self._dag.node(port) else self._names[port.number - 1]

    def first_target(self) -> str:
        port = self.criteria[0][1][1]
        while node := self._dag.node(port):
            port = node.sources[0]
        return self._names[port.number - 1]

    def survey(
        self, lengths: Mapping[str, Matrix], frames: Callable[[str], Sequence[Matrix]], scored: Matrix | None = None
    ) -> list[tuple[int, dict[int, str]]]:
        """For each criterion, how many frames it will score, and why it cannot score some streams.

        `frames` gives each stream's values of an input, where a criterion needs to look at them.
        """
        given = [
            Layout(int(k.max(initial=0)), k, None, np.arange(len(k)), scored)
            for k in map(lengths.__getitem__, self._names)
        ]
        layouts = self._dag.port_layouts(given, self._body)
        found = []
        for criterion, ports in self.criteria:
            seen = [layouts[port] for port in ports]
            name = self.name_at(ports[1])
            unusable = criterion.unusable(seen, lambda name=name: frames(name) if name else ())  # type: ignore[misc]
            counts = criterion.scored_layout(seen[0]).counted_lengths.tolist()
            found.append((sum(counts) - sum(counts[k] for k in unusable), unusable))
        return found
