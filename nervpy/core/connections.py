"""Nerv's wiring, `"affine0[1]": "sigmoid0[1]"`, checked and put in order."""

import graphlib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from nervpy.errors import NervpyError, unknown

INPUT, OUTPUT = "<input>", "<output>"

type Connections = Mapping[str, str | Sequence[str]]


class Port(NamedTuple):
    layer: str
    number: int  # from 1, as in Nerv

    def __str__(self) -> str:
        return f"{self.layer}[{self.number}]"

    @staticmethod
    def parse(text: object) -> "Port":
        match = re.fullmatch(r"\s*(\w+|<input>|<output>)\[([1-9]\d{0,5})\]\s*", text) if isinstance(text, str) else None
        if not match:
            raise NervpyError(f"{text!r} is not a port; write layer[1], <input>[1] or <output>[1], counting from 1")
        return Port(match[1], int(match[2]))


def sources_in_order(connections: Connections, layers: Collection[str] | None = None) -> dict[str, list[Port]]:
    """For each layer, the source of each of its inputs. Layers follow their sources, and OUTPUT comes last."""
    feeds: dict[str, dict[int, Port]] = {OUTPUT: {}}
    for text, targets in connections.items():
        source = Port.parse(text)
        for target in map(Port.parse, targets if isinstance(targets, list | tuple) else [targets]):
            if source.layer == OUTPUT or target.layer == INPUT:
                raise NervpyError(f"{source} cannot feed {target}: connections run from <input> towards <output>")
            if feeds.setdefault(target.layer, {}).setdefault(target.number, source) is not source:
                raise NervpyError(f"{target} is fed twice, by {feeds[target.layer][target.number]} and by {source}")
        if source.layer != INPUT:
            feeds.setdefault(source.layer, {})
    if strangers := sorted(feeds.keys() - {OUTPUT} - set(feeds if layers is None else layers)):
        raise unknown("layer", strangers[0], layers or ())
    for layer, ports in feeds.items():
        for number in range(1, max(ports, default=layer != OUTPUT) + 1):
            if number not in ports:
                raise NervpyError(f"nothing feeds {Port(layer, number)}")
    sources = {layer: [ports[number] for number in sorted(ports)] for layer, ports in feeds.items()}
    try:
        order = list(graphlib.TopologicalSorter({k: [p.layer for p in v] for k, v in sources.items()}).static_order())
    except graphlib.CycleError as error:
        raise NervpyError(f"the connections form a cycle: {' -> '.join(error.args[1])}") from None
    return {layer: sources[layer] for layer in order if layer not in (INPUT, OUTPUT)} | {OUTPUT: sources[OUTPUT]}
