"""Build a graph again, after a pass has edited it in place.

Note [Edited graphs]
A pass makes new nodes with a `Builder` of its own, and lists them nowhere. It puts them to use with
`redirect` and `add_state`. Depths and the order of steps are then stale. `rebuilt` makes a valid
graph of that: it merges equal nodes, lifts invariants out of loops, and drops the nodes and the
states of loops that nothing needs.
"""

from __future__ import annotations

from collections import defaultdict

from chad.interp.jax.passes.building import Builder, steps_of
from chad.interp.vector.graph import Node, Region, regions, walk
from chad.interp.vector.lanes import Affine, Axis

_NEVER_MERGED = ("input", "blank")


def redirect(node: Node, target: Node) -> None:
    """Make all users of a node use another, which must not depend on it."""
    assert (node.shape, node.dtype) == (target.shape, target.dtype)
    node.op, node.arguments, node.attributes = "copy", (target,), ()


def new_state(builder: Builder, loop: Node, like: Node) -> Node:
    """Return a parameter for `add_state`."""
    parameter = builder.fresh("parameter", (), (), like.shape, like.dtype)
    parameter.depth = loop.depth + 1
    return parameter


def add_state(builder: Builder, loop: Node, parameter: Node, start: Node, end: Node) -> Node:
    """Give a loop one more state, and return its value after the loop."""
    body = loop.attributes[1]
    body.parameters.append(parameter)
    body.results.append(end)
    loop.arguments = (*loop.arguments, start)
    return builder.fresh("result", [loop], (len(body.results) - 1,), start.shape, start.dtype)


def add_tape(builder: Builder, loop: Node, value: Node) -> Node:
    """Have a loop of known length save a value at each step, and return the array of those."""
    steps = steps_of(loop)
    assert steps
    start = builder.blank((steps.size, *value.shape), value.dtype)
    state = new_state(builder, loop, start)
    end = builder.with_row(state, 0, Affine(0, {steps: 1}), value)
    return add_state(builder, loop, state, start, end)


def users_in(top: Region) -> dict[Node, list[Node]]:
    """Map each node to those that have it as an operand. A loop also uses its body's results.

    A result of the whole graph counts as its own user.
    """
    users = defaultdict[Node, list[Node]](list)
    for node in walk(top):
        for each in (*node.arguments, *(node.attributes[1].results if node.op == "repeat" else ())):
            users[each].append(node)
    for each in top.results:
        users[each].append(each)
    return users


def rebuilt(top: Region) -> Region:
    """Return a valid graph that computes what `top` does."""
    rebuilder = _Rebuilder(top, builder := Builder())
    rebuilder.steps(top)
    return builder.ordered([rebuilder.node(each) for each in top.results])


def _live(top: Region) -> set[Node]:
    """Find the nodes that the results and the checks need. A state is live if its parameter is."""
    loops = [node for node in walk(top) if node.op == "repeat"]
    feeds = {
        state: [start, end]
        for loop in loops
        for state, start, end in zip(
            loop.attributes[1].parameters[1:],
            loop.arguments[1:],
            loop.attributes[1].results,
            strict=True,
        )
    }
    live = set[Node]()
    pending = [
        *top.results,
        *(each for region in regions(top) for each in region.steps if each.op == "check"),
    ]
    pending += [loop for loop in loops if any(n.op == "check" for n in walk(loop.attributes[1]))]
    while pending:
        if (node := pending.pop()) in live:
            continue
        live.add(node)
        if node.op == "repeat":
            conditional, body = node.attributes
            pending += [node.arguments[0], *body.parameters[1 : 1 + conditional]]
        else:
            pending += feeds.get(node, node.arguments)
        if node.op == "result":
            pending.append(node.arguments[0].attributes[1].parameters[1 + node.attributes[0]])
    return live


class _Rebuilder:
    def __init__(self, top: Region, builder: Builder) -> None:
        self._builder, self._live, self._rounded = builder, _live(top), top.rounded
        self._new: dict[Node, Node] = {}
        self._results: dict[tuple[Node, int], Node] = {}

    def steps(self, region: Region) -> None:
        for old in region.steps:
            if old in self._live:
                self.node(old)

    def node(self, old: Node) -> Node:
        if old not in self._new:
            new = self._new[old] = self._loop(old) if old.op == "repeat" else self._made(old)
            if old in self._rounded and new.op == "map":
                self._builder.rounded.add(new)
        return self._new[old]

    def _made(self, old: Node) -> Node:
        builder, arguments = self._builder, [self.node(each) for each in old.arguments]
        if old.op == "result":
            return self._results[old.arguments[0], old.attributes[0]]
        if old.op == "constant" and not old.shape:
            return builder.scalar(old.value, old.dtype)
        if old.op == "check":
            builder.check(arguments[0], old.attributes[0], arguments[1:])
            return builder.checks[arguments[0]]
        if old.op == "constant" or old.op in _NEVER_MERGED:
            new = builder.fresh(old.op, (), old.attributes, old.shape, old.dtype)
            new.value = old.value
            return new
        return builder.emit(old.op, arguments, old.attributes, old.shape, old.dtype)

    def _loop(self, old: Node) -> Node:
        builder, (conditional, body) = self._builder, old.attributes
        kept = [k for k, state in enumerate(body.parameters[1:]) if state in self._live]
        count, *starts = (self.node(old.arguments[k + 1]) for k in (-1, *kept))
        earlier = [body.parameters[k + 1] for k in (-1, *kept)]
        parameters = [new_state(builder, old, each) for each in earlier]
        self._new.update(zip(earlier, parameters, strict=True))
        if count.op == "constant" and not conditional:
            parameters[0].attributes = (Axis(int(count.value), counter=parameters[0]),)
        outer = builder.begin_region()
        self.steps(body)
        ends = [self.node(body.results[k]) for k in kept]
        region = Region(parameters, ends, builder.end_region(outer))
        loop = builder.fresh("repeat", [count, *starts], (conditional, region), (), old.dtype)
        loop.depth = old.depth
        if region.checks:
            builder.checks[loop] = loop
        for position, (k, start) in enumerate(zip(kept, starts, strict=True)):
            self._results[old, k] = builder.fresh(
                "result", [loop], (position,), start.shape, start.dtype
            )
        return loop
