"""The wiring language: expands `feats >> 2 * lstm(128) >> ...` into Nerv's layers and connections."""

import ast
import itertools
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nervpy import expressions
from nervpy.core.connections import INPUT, OUTPUT, Port, sources_in_order
from nervpy.core.graph import Graph
from nervpy.core.options import checked_options, name_arguments, positional_options
from nervpy.core.registry import layer_type, layer_types
from nervpy.errors import NervpyError, located, unknown
from nervpy.recipe.definitions import Definition, Definitions
from nervpy.recipe.layer_ids import LayerIds, first_free
from nervpy.validation import checked

MAX_EXPANSIONS, MAX_DEPTH = 5000, 50

type Ports = list[Port]


@dataclass(frozen=True)
class Scope:
    definitions: Definitions
    names: Mapping[str, Any]  # what expressions may use
    owner: str  # the innermost bare name being expanded, and the function calls since
    places: Iterator[int] = field(default_factory=itertools.count)
    prefix: str = ""  # from a function call's id=
    calls: tuple[str, ...] = ()

    def next_place(self) -> str:
        """Stands for the next call. Every use of a bare name goes through the same places."""
        return f"{self.owner}/{next(self.places)}"

    def inside(self, owner: str, prefix: str) -> "Scope":
        return replace(self, owner=owner, places=itertools.count(), prefix=prefix)


class Wiring:
    """Expands the graphs of one recipe. A bare name has the same parameters in all of them."""

    def __init__(self, definitions: Definitions, variables: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
        self._definitions, self._inputs = definitions, inputs
        self._names = ChainMap({name: expressions.Attributes(known) for name, known in inputs.items()}, variables)  # type: ignore[arg-type]
        self._ids = LayerIds()

    def graph(self, name: str, text: str) -> Graph:
        self._graph = Graph([], {}, {})
        self._expansions = 0
        self._ids.start_graph()
        scope = Scope(self._definitions, self._names, f"model.{name}")
        try:
            self._connect(self._expand(expressions.parse(text), [], scope), OUTPUT)
        except RecursionError:
            raise NervpyError("is nested too deeply") from None
        return self._graph

    def _expand(self, node: ast.expr, given: Ports, scope: Scope) -> Ports:
        """Add the layers of `node`, fed by `given`. Returns its outputs."""
        self._expansions += 1
        if self._expansions > MAX_EXPANSIONS:
            raise NervpyError(f"expands to more than the limit of {MAX_EXPANSIONS} parts")
        match node:
            case ast.BinOp(op=ast.RShift()):
                first, *rest = _links(node)
                given = self._expand(first, given, scope)
                for link in rest:
                    if isinstance(link, ast.Name) and link.id in self._inputs:
                        raise NervpyError(f"{link.id} is an input, so nothing can feed it; write (a, {link.id}) >> b")
                    given = self._expand(link, given, scope)
                return given
            case ast.Tuple(elts=[_, *_]):
                return [port for item in node.elts for port in self._expand(item, given, scope)]
            case ast.BinOp(op=ast.Mult()):
                for _ in range(self._repeats(node, scope)):
                    given = self._expand(node.right, given, scope)
                return given
            case ast.Name():
                return self._name(node.id, given, scope)
            case ast.Call(func=ast.Name(id=name)):
                args = [expressions.evaluate(arg, scope.names) for arg in node.args]
                keywords = {str(k.arg): expressions.evaluate(k.value, scope.names) for k in node.keywords}
                if len(keywords) < len(node.keywords):
                    raise NervpyError(f"{ast.unparse(node)} repeats an option")
                return self._call(name, args, keywords, given, scope)
        raise NervpyError(f"{ast.unparse(node)} is not a layer, a name, a >> b, (a, b) or n * layer(...)")

    def _repeats(self, node: ast.BinOp, scope: Scope) -> int:
        if isinstance(node.left, ast.Call) and not isinstance(node.right, ast.Call | ast.BinOp | ast.Tuple):
            raise NervpyError(f"the count comes first: {ast.unparse(node.right)} * {ast.unparse(node.left)}")
        for link in _links(node.right):
            if isinstance(link, ast.Name) and link.id in scope.definitions:
                raise NervpyError(
                    f"{ast.unparse(node)} would repeat the same parameters; write {link.id}() for fresh copies, "
                    f"or {link.id} >> {link.id} to tie them"
                )
        count = expressions.evaluate(node.left, scope.names)
        if not isinstance(count, int) or count < 0:
            raise NervpyError(f"the count in {ast.unparse(node)} must be a whole number, not {count!r}")
        return count

    def _name(self, name: str, given: Ports, scope: Scope, id: str | None = None) -> Ports:
        if name == "_":
            if not given:
                raise NervpyError("_ is a chain's input, but nothing feeds this chain")
            return given
        if name in self._inputs:
            if name not in self._graph.inputs:
                self._graph.inputs.append(name)
            return [Port(INPUT, self._graph.inputs.index(name) + 1)]
        if name not in scope.definitions:
            if name in layer_types():
                raise NervpyError(f"{name} is a layer type, so call it: {name}()")
            raise unknown("name", name, [*scope.definitions, *self._inputs])
        definition = scope.definitions[name]
        if definition.parameters is not None:
            raise NervpyError(f"{name} is a function, so call it: {name}({', '.join(definition.parameters)})")
        # A member of a connections table belongs to that use of the table; any other name to the whole recipe.
        inner = scope.inside(f"{scope.owner}/{name}", scope.prefix) if definition.is_member else scope.inside(name, "")
        return self._enter(name, definition, {}, given, inner, id)

    def _call(self, name: str, args: Sequence[Any], keywords: dict[str, Any], given: Ports, scope: Scope) -> Ports:
        id = keywords.pop("id", None)
        if id is not None and not (isinstance(id, str) and f"_{id}".isidentifier() and id):
            raise NervpyError(f"an id is made of letters, digits and _, unlike {id!r}")
        # Inside its own definition a name means the layer type, so `lstm = "lstm(128)"` works.
        if name in scope.definitions and not (name in scope.calls and name in layer_types()):
            definition = scope.definitions[name]
            with located(name):
                values = definition.bind(args, keywords, self._names)
            inner = scope.inside(scope.next_place(), f"{scope.prefix}{id}_" if id else scope.prefix)
            return self._enter(name, definition, values, given, inner)
        return self._layer(name, args, keywords, given, scope, id)

    def _enter(
        self,
        name: str,
        definition: Definition,
        values: dict[str, Any],
        given: Ports,
        scope: Scope,
        id: str | None = None,
    ) -> Ports:
        if name in scope.calls or len(scope.calls) > MAX_DEPTH:
            raise NervpyError(f"the layers form a cycle, or nest too deeply: {' -> '.join([*scope.calls, name])}")
        outer = scope.definitions if definition.is_member else self._definitions
        names = ChainMap(values, scope.names if definition.is_member else self._names)  # type: ignore[arg-type]
        scope = replace(scope, definitions={**outer, **definition.members}, names=names, calls=(*scope.calls, name))
        with located(definition.place, once=True):
            body = definition.body
            if not isinstance(body, ast.expr):
                if spare := sorted(definition.members.keys() - set(re.findall(r"\w+", definition.text))):
                    raise NervpyError(f"{spare[0]} is defined, but nothing connects it")
                return self._wire(body, given, scope)
            if id and isinstance(body, ast.Call) and all(keyword.arg != "id" for keyword in body.keywords):
                body = ast.Call(body.func, body.args, [*body.keywords, ast.keyword("id", ast.Constant(id))])
            return self._expand(body, given, scope)

    def _wire(self, connections: Mapping[str, Any], given: Ports, scope: Scope) -> Ports:
        """Nerv's form. A name that stands for a single call becomes its id."""
        outputs = {INPUT: given}
        used = set()
        for name, sources in sources_in_order(connections, scope.definitions).items():
            for source in sources:
                if source.number > len(outputs[source.layer]):
                    raise NervpyError(f"there is no port {source}; it has {len(outputs[source.layer])}")
            used.update(sources)
            ports = [outputs[source.layer][source.number - 1] for source in sources]
            outputs[name] = ports if name == OUTPUT else self._name(name, ports, scope, id=name)
        for name, ports in outputs.items():
            for port in (Port(name, k + 1) for k in range(len(ports)) if name != OUTPUT):
                if port not in used:
                    raise NervpyError(f"{port} feeds nothing")
        return outputs[OUTPUT]

    def _layer(
        self, kind: str, args: Sequence[Any], keywords: dict[str, Any], given: Ports, scope: Scope, id: str | None
    ) -> Ports:
        layer_class = layer_type(kind, other_names=scope.definitions)
        params = keywords.pop("params", None)
        with located(kind):
            options = name_arguments(positional_options(layer_class), args, keywords)
            checked_options(layer_class, options)
            if not given:
                raise NervpyError(f"nothing feeds it; start the chain with an input ({', '.join(self._inputs)})")
            spec = {"type": kind, **options} | ({"params": checked(params, dict[str, str])} if params else {})
        shared = self._ids.of(scope.next_place(), kind, id, scope.prefix)
        node_id = first_free(f"{shared}_", 2, self._graph.layers) if shared in self._graph.layers else shared
        self._graph.layers[node_id] = spec | ({} if node_id == shared else {"shares": shared})
        self._connect(given, node_id)
        return [Port(node_id, k + 1) for k in range(layer_class.count_outputs(options))]

    def _connect(self, sources: Ports, target: str) -> None:
        for k, source in enumerate(sources):
            self._graph.connections.setdefault(str(source), []).append(str(Port(target, k + 1)))


def _links(chain: ast.expr) -> list[ast.expr]:
    """a >> b >> c as [a, b, c]."""
    links: list[ast.expr] = []
    while isinstance(chain, ast.BinOp) and isinstance(chain.op, ast.RShift):
        links.append(chain.right)
        chain = chain.left
    return [chain, *reversed(links)]
