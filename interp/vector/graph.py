"""The whole-array IR: a graph of operations on arrays of known shapes. It is never differentiated.

    input, constant, iota, parameter
    map(primitive)                       on operands that `align` has made broadcastable
    align, reshape, broadcast, slice, row, window, diagonal   views
    copy, pad, stack, item, take, pick, along                 moves
    sum, sweep, contract                                      reductions
    cholesky, lu, lu_logdet, lu_det_sign, lu_solve, triangular   on batches of matrices
    update, scatter, put                 add into (or set) part of the first operand
    check                                stop if the first operand holds anywhere
    repeat, result                       run a sub-graph a number of times, or while a state holds

Equal nodes are one node, small constants are computed at once, and nodes that no result needs
are never run. So a lowering may emit the plain form of a value, and then look for a better one.

Note [Optimism]
`scale(a, b)` differs from `a * b` only where the product is NaN, and so does a masked sum from
the contraction with its mask. The quick graph uses the plain products and marks them `risky`.
`schedule` follows each NaN that they could make to wherever it would be lost or returned, and
tests for it there. If one turns up, the call runs again on a careful graph.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from chad.interp.numpy.kernels import FACTORISING, IN_PLACE, VIEWS, kernel
from chad.lang import limits
from chad.lang.ir import BOOL, DType
from chad.lang.ops.primitives import PRIMITIVES

_LARGEST_FOLDED = 1 << 18


@dataclass(eq=False, slots=True)
class Node:
    op: str
    arguments: tuple[Node, ...]
    attributes: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: DType
    serial: int
    depth: int = 0  # of the innermost `repeat` whose state it depends on
    value: Any = None  # of a constant

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Region:
    """The whole graph, or the body of a `repeat`, whose first parameter counts the steps."""

    parameters: list[Node]
    results: list[Node]
    checks: list[Node]
    steps: list[Node] = field(default_factory=list)  # in running order; filled in by `schedule`
    rounded: set[Node] = field(default_factory=set)  # at any depth; see `rounding`


@dataclass(frozen=True)
class NotANumber:
    """What a check reports when optimism has failed. See Note [Optimism]."""


@dataclass(frozen=True)
class Pattern:
    """What is known of a scatter's positions, which lets a device do without atomic adds."""

    rising: bool = False  # or staying the same
    unique: bool = False


class Graph:
    def __init__(self) -> None:
        self.risky: set[Node] = set()
        self.rounded: set[Node] = set()  # see `rounding`
        self.rising: set[Node] = set()  # see `rises`
        self.checks: dict[Node, Node] = {}  # of the open region, by what they test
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
        """The type is the first operand's, unless it is given."""
        dtype = dtype or arguments[0].dtype
        key = (op, tuple(arguments), attributes, tuple(shape), dtype)
        if (node := self._nodes.get(key)) is None:
            node = self.fresh(op, arguments, attributes, shape, dtype)
            small = node.size <= _LARGEST_FOLDED and op not in FACTORISING
            small = small and not limits.has_too_many_elements(shape)  # though it is empty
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

    def scalar(self, number: Any, dtype: DType) -> Node:
        value = np.asarray(number, dtype.numpy)
        key = (value.tobytes(), dtype)
        if key not in self._nodes:
            self._nodes[key] = self.fresh("constant", (), (), (), dtype)
            self._nodes[key].value = value
        return self._nodes[key]

    def rises(self, node: Node) -> bool:
        """Whether it is a vector of integers that never fall, or one integer."""
        if len(node.shape) != 1 or node in self.rising:
            return len(node.shape) <= 1
        if node.op == "constant":
            return bool((node.value[1:] >= node.value[:-1]).all())
        keeps = node.op == "take" or (node.op == "map" and node.attributes[0] in ("min", "max"))
        return keeps and all(map(self.rises, node.arguments))

    def check(self, failed: Node, report: object, details: Sequence[Node] = ()) -> None:
        if failed not in self.checks:  # a second test of one condition cannot fail
            self.checks[failed] = self.fresh("check", (failed, *details), (report,), (), BOOL)

    def begin_region(self) -> dict[Node, Node]:
        outer, self.checks = self.checks, {}
        return outer

    def end_region(self, outer: dict[Node, Node]) -> list[Node]:
        own, self.checks = self.checks, outer
        return list(own.values())

    def schedule(self, results: Sequence[Node]) -> Region:
        """Put what is needed in running order, each step outside every loop that it can be."""
        top = Region([], list(results), list(self.checks.values()), rounded=self.rounded)
        self._order(top, 0)
        suspect: set[Node] = set()
        self._follow_nan(top, suspect)
        for region in [top, *(node.attributes[1] for node in walk(top) if node.op == "repeat")]:
            self._watch(region, suspect)
            if region is not top:
                self._detach_views(region)
        top.steps += [self._nan_check(each) for each in dict.fromkeys(results) if each in suspect]
        return top

    def _order(self, region: Region, depth: int) -> set[Node]:
        """Gives the nodes of outer regions that this one needs."""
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

    def _watch(self, region: Region, suspect: set[Node]) -> None:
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
        written: dict[Node, Node] = {}  # by owner, the first node that would overwrite it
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
    if node.op == "map":
        return not PRIMITIVES[node.attributes[0]].keeps_nan
    if node.op in FACTORISING:
        return True
    return not node.dtype.is_float or (node.op == "sweep" and node.attributes[0] == "recurrence")


def owner(node: Node) -> Node:
    """The node whose memory this one is a view of."""
    while node.op in VIEWS:
        node = node.arguments[0]
    return node


def overwritten(node: Node) -> Sequence[Node]:
    """The operands in whose place the node would put its results."""
    return node.arguments[1:] if node.op == "repeat" else node.arguments[: node.op in IN_PLACE]


def walk(region: Region) -> Iterable[Node]:
    for node in region.steps:
        yield node
        if node.op == "repeat":
            yield from walk(node.attributes[1])


def reads(node: Node) -> list[Node]:
    """A node's operands, and for a `repeat` everything that its body reads."""
    if node.op != "repeat":
        return list(node.arguments)
    body = node.attributes[1]
    inner = [each for step in body.steps for each in reads(step)]
    return [
        *node.arguments,
        *(each for each in (*inner, *body.results) if each.depth <= node.depth),
    ]
