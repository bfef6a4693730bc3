"""The whole-array IR: a graph of operations on arrays of known shapes.

The vectoriser makes it, and the numpy and jax back ends run it. It is never differentiated. These
are its operations:

    input, constant, iota, parameter
    map(primitive)                       on operands that `align` has made broadcastable
    align, reshape, broadcast, slice, row, window, diagonal   views
    copy, pad, stack, item, take, pick, along                 moves
    sum, sweep, contract                                      reductions
    factorise, call, padded_call, part   an operation on a batch, and one of its results
    update, scatter, put                 add into (or set) part of the first operand
    check                                stop if the first operand holds anywhere
    repeat, result                       run a sub-graph a number of times, or while a state holds

The passes of the jax back end add three:

    place                                an `update` of a fixed slice that computes a new array
    blank                                an array whose elements will all be set
    stored                               a view of its operand, which XLA must not fuse

Equal nodes are one node, small constants are computed at once, and nodes that no result needs
are never run. So a lowering may emit the plain form of a value, and then look for a better one.

Note [Optimism]
`scale(a, b)` differs from `a * b` only where the product is NaN. The same is true of a masked sum
and the contraction with its mask. So a function has two graphs. The quick graph uses the plain
products and marks them `risky`. `schedule` follows each NaN that they could make to wherever it
would be lost or returned, and tests for it there. If one turns up, the call runs again on the
careful graph, which uses the exact forms.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from chad.interp.numpy.kernels import CALLS, IN_PLACE, VIEWS, kernel
from chad.lang import limits
from chad.lang.frozen import frozen
from chad.lang.ir import BOOL, DType
from chad.lang.ops.primitives import PRIMITIVES

_LARGEST_FOLDED = 1 << 18


@dataclass(eq=False, slots=True)
class Node:
    """One operation on whole arrays. `serial` numbers the nodes in the order they were made."""

    op: str
    arguments: tuple[Node, ...]
    attributes: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: DType
    serial: int
    depth: int = 0  # the nesting depth of the innermost `repeat` whose state it depends on
    value: Any = None  # the array, if the node is a constant

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.numpy.itemsize


@dataclass(eq=False)
class Region:
    """A list of steps: the whole graph, or the body of a `repeat`.

    A body's first parameter counts the steps, and the others are the states.
    """

    parameters: list[Node]
    results: list[Node]
    checks: list[Node]
    steps: list[Node] = field(default_factory=list)  # in running order; filled in by `schedule`
    rounded: set[Node] = field(default_factory=set)  # at any depth; see `interp.rounding`


@frozen
class NotANumber:
    """What a check reports when it finds a NaN in the quick graph. See Note [Optimism]."""


@frozen
class Pattern:
    """What is known of a scatter's positions, which lets a device do without atomic adds."""

    rising: bool = False  # True if no position is less than the one before
    unique: bool = False


class Graph:
    """Builds the nodes of one graph. It merges equal nodes, and folds small constants."""

    def __init__(self) -> None:
        self.risky: set[Node] = set()
        self.rounded: set[Node] = set()  # see `interp.rounding`
        self.rising: set[Node] = set()  # nodes known to satisfy `rises`
        self.checks: dict[Node, Node] = {}  # the open region's checks, by what each tests
        self._nodes: dict[Hashable, Node] = {}
        self._serial = 0

    def fresh(
        self,
        op: str,
        arguments: Sequence[Node],
        attributes: tuple[Any, ...],
        shape: Sequence[int],
        dtype: DType,
    ) -> Node:
        """Return a new node, which is neither merged with an equal one nor folded."""
        self._serial += 1
        depth = max((each.depth for each in arguments), default=0)
        return Node(op, tuple(arguments), attributes, tuple(shape), dtype, self._serial, depth)

    def emit(
        self,
        op: str,
        arguments: Sequence[Node],
        attributes: tuple[Any, ...],
        shape: Sequence[int],
        dtype: DType | None = None,
    ) -> Node:
        """Return the node for an operation, merged or folded if possible.

        Its dtype is that of the first operand, unless one is given.
        """
        dtype = dtype or arguments[0].dtype
        key = (op, tuple(arguments), attributes, tuple(shape), dtype)
        if (node := self._nodes.get(key)) is None:
            node = self.fresh(op, arguments, attributes, shape, dtype)
            small = node.size <= _LARGEST_FOLDED and op not in CALLS
            # An empty array can have huge axes.
            small = small and not limits.has_too_many_elements(shape)
            if small and all(each.op == "constant" for each in arguments):
                with np.errstate(all="ignore"):
                    value = np.asarray(kernel(node)(*(each.value for each in arguments)))
                node = (
                    self.fresh("constant", (), (), shape, dtype)
                    if shape
                    else self.scalar(value, dtype)
                )
                node.value = value
            self._nodes[key] = node
        return node

    def adopt(self, nodes: Iterable[Node]) -> None:
        """Merge later nodes with these, which another graph has made."""
        for node in nodes:
            self._serial = max(self._serial, node.serial)
            if node.op == "constant" and not node.shape:
                self._nodes[node.value.tobytes(), node.dtype] = node
            elif node.arguments and node.op not in ("repeat", "check"):
                self._nodes[node.op, node.arguments, node.attributes, node.shape, node.dtype] = node

    def scalar(self, number: Any, dtype: DType) -> Node:
        value = np.asarray(number, dtype.numpy)
        key = (value.tobytes(), dtype)
        if key not in self._nodes:
            self._nodes[key] = self.fresh("constant", (), (), (), dtype)
            self._nodes[key].value = value
        return self._nodes[key]

    def rises(self, node: Node) -> bool:
        """Tell whether a node is known to be one integer, or a vector of them that never falls."""
        if len(node.shape) != 1 or node in self.rising:
            return len(node.shape) <= 1
        if node.op == "constant":
            return bool((node.value[1:] >= node.value[:-1]).all())
        keeps = node.op == "take" or (node.op == "map" and node.attributes[0] in ("min", "max"))
        return keeps and all(map(self.rises, node.arguments))

    def check(self, failed: Node, report: object, details: Sequence[Node] = ()) -> None:
        """Add a check that stops the run with `report` if any element of `failed` is true."""
        if failed not in self.checks:  # a second test of one condition cannot fail
            self.checks[failed] = self.fresh("check", (failed, *details), (report,), (), BOOL)

    def begin_region(self) -> dict[Node, Node]:
        """Start collecting the checks of a `repeat`'s body. Pass the result to `end_region`."""
        outer, self.checks = self.checks, {}
        return outer

    def end_region(self, outer: dict[Node, Node]) -> list[Node]:
        """Return the checks of the body, and go back to collecting those of the outer region."""
        own, self.checks = self.checks, outer
        return list(own.values())

    def ordered(self, results: Sequence[Node]) -> Region:
        """Put the nodes that the results need in running order, and return the top region.

        Each node runs outside every loop that it does not depend on.
        """
        top = Region([], list(results), list(self.checks.values()), rounded=self.rounded)
        self._order(top, 0)
        return top

    def schedule(self, results: Sequence[Node]) -> Region:
        """Do what `ordered` does, and add the tests of Note [Optimism]."""
        top, suspect = self.ordered(results), set[Node]()
        self._follow_nan(top, suspect)
        for region in regions(top):
            self._insert_nan_checks(region, suspect)
            if region is not top:
                self._detach_views(region)
        top.steps += [self._nan_check(each) for each in dict.fromkeys(results) if each in suspect]
        return top

    def _order(self, region: Region, depth: int) -> set[Node]:
        """Fill in a region's steps, and return the nodes of outer regions that it needs."""
        own, outer = set[Node](), set[Node]()
        pending = [*region.results, *region.checks]
        while pending:
            node = pending.pop()
            if node.depth < depth:
                outer.add(node)
            elif node not in own:
                own.add(node)
                if node.op == "repeat":
                    body = node.attributes[1]
                    pending += self._order(body, depth + 1)
                pending += node.arguments
        region.steps = sorted(own, key=lambda node: node.serial)
        return outer

    def _follow_nan(self, region: Region, suspect: set[Node]) -> None:
        """Add to `suspect` every node that a NaN from a risky product could reach."""
        for node in region.steps:
            if node.op == "repeat":
                body, count = node.attributes[1], -1
                while count < len(suspect):
                    count = len(suspect)
                    flows = zip(body.parameters[1:], node.arguments[1:], body.results, strict=True)
                    suspect.update([state for state, *ends in flows if suspect.intersection(ends)])
                    self._follow_nan(body, suspect)
            elif node.op == "result":
                state = node.arguments[0].attributes[1].parameters[1 + node.attributes[0]]
                suspect.update([node] * (state in suspect))
            elif node in self.risky or not (suspect.isdisjoint(node.arguments) or _loses_nan(node)):
                suspect.add(node)

    def _insert_nan_checks(self, region: Region, suspect: set[Node]) -> None:
        """Insert a test for NaN before each step that could lose a suspect one."""
        steps, tested = list[Node](), set[Node]()
        for node in region.steps:
            if node.op != "repeat" and _loses_nan(node):
                tainted = [
                    each for each in node.arguments if each in suspect and each not in tested
                ]
                steps += map(self._nan_check, tainted)
                tested.update(tainted)
            steps.append(node)
        region.steps = steps

    def _detach_views(self, region: Region) -> None:
        """Copy the small views that outlive a write to their array, so the write needs no copy."""
        written: dict[Node, Node] = {}  # maps an owner to the first node that overwrites it
        sources: dict[Node, Node] = {}
        depth = region.parameters[0].depth

        def use(view: Node) -> None:
            holder = owner(view)
            chain, writer = [], written.get(holder) if holder.depth == view.depth == depth else None
            while writer and view.op in VIEWS:
                chain += [view] * (view.serial < writer.serial)
                view = view.arguments[0]
            smallest = min(chain, key=lambda each: each.size, default=view)
            if smallest.size < view.size:
                sources[smallest] = replace(smallest)
                smallest.op, smallest.arguments = "copy", (sources[smallest],)
                smallest.attributes = ()

        for node in region.steps:
            for base in overwritten(node):
                written.setdefault(owner(base), node)
            for each in reads(node):
                use(each)
        for each in region.results:
            use(each)
        region.steps = [new for old in region.steps for new in (sources.get(old), old) if new]

    def _nan_check(self, node: Node) -> Node:
        return self.fresh("check", (node,), (NotANumber(),), (), BOOL)


def _loses_nan(node: Node) -> bool:
    """Tell whether a NaN in an operand might not show in the node's result."""
    if node.op == "map":
        return not PRIMITIVES[node.attributes[0]].keeps_nan
    if node.op in CALLS:
        return True
    return not node.dtype.is_float or (node.op == "sweep" and node.attributes[0] == "recurrence")


def owner(node: Node) -> Node:
    """Return the node whose memory this one is a view of, or the node itself if it is no view."""
    while node.op in VIEWS:
        node = node.arguments[0]
    return node


def is_window(node: Node) -> bool:
    """Tell whether a node is a view that has windows."""
    while node.op in VIEWS and node.op != "window":
        node = node.arguments[0]
    return node.op == "window"


def overwritten(node: Node) -> Sequence[Node]:
    """Return the operands that the node would overwrite with its results, if it may."""
    return node.arguments[1:] if node.op == "repeat" else node.arguments[: node.op in IN_PLACE]


def walk(region: Region) -> Iterable[Node]:
    """Yield the steps of a region and of every `repeat` inside it."""
    for node in region.steps:
        yield node
        if node.op == "repeat":
            yield from walk(node.attributes[1])


def regions(top: Region) -> list[Region]:
    """Return a region, and the body of every `repeat` inside it."""
    return [top, *(node.attributes[1] for node in walk(top) if node.op == "repeat")]


def reads(node: Node) -> list[Node]:
    """Return a node's operands and, for a `repeat`, all that its body reads from outside."""
    if node.op != "repeat":
        return list(node.arguments)
    body = node.attributes[1]
    inner = [each for step in body.steps for each in reads(step)]
    return [
        *node.arguments,
        *(each for each in (*inner, *body.results) if each.depth <= node.depth),
    ]
