"""The whole-array IR: a graph of operations on arrays of known shapes. It is never differentiated.

    input, constant, iota, parameter
    map(primitive)                       on operands that `align` has made broadcastable
    align, reshape, broadcast, slice, window, diagonal        views
    copy, pad, stack, take                                    moves
    sum, sweep, contract                                      reductions
    update, scatter                      add into (or set) part of the first operand
    check                                stop if the first operand holds anywhere
    repeat, result                       run a sub-graph several times, carrying state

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
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chad.interp.numpy_kernels import VIEWS, kernel
from chad.lang.ir import BOOL, DType
from chad.lang.primitives import PRIMITIVES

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


@dataclass(frozen=True)
class NotANumber:
    """What a check reports when optimism has failed. See Note [Optimism]."""


class Graph:
    def __init__(self) -> None:
        self.risky: set[Node] = set()
        self.checks: list[Node] = []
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
            if node.size <= _LARGEST_FOLDED and all(each.op == "constant" for each in arguments):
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

    def check(self, failed: Node, report: object, details: Sequence[Node] = ()) -> None:
        if ("check", failed) not in self._nodes:  # a second test of one condition cannot fail
            self._nodes["check", failed] = self.fresh(
                "check", (failed, *details), (report,), (), BOOL
            )
            self.checks.append(self._nodes["check", failed])

    def schedule(self, results: Sequence[Node]) -> Region:
        """Put what is needed in running order, each step outside every loop that it can be."""
        top = Region([], list(results), self.checks)
        self._order(top, 0)
        suspect: set[Node] = set()
        self._watch(top, suspect)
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

    def _watch(self, region: Region, suspect: set[Node]) -> None:
        steps, tested = [], set[Node]()
        for node in region.steps:
            tainted = [each for each in node.arguments if each in suspect]
            if node.op == "repeat":
                body = node.attributes[1]
                carried = zip(body.parameters[1:], node.arguments, strict=True)
                suspect.update([state for state, start in carried if start in suspect])
                self._watch(body, suspect)
            elif node.op == "result":
                body = node.arguments[0].attributes[1]
                suspect.update([node] if body.results[node.attributes[0]] in suspect else [])
            elif tainted and _loses_nan(node):
                steps += [self._nan_check(each) for each in tainted if each not in tested]
                tested.update(tainted)
            elif tainted or node in self.risky:
                suspect.add(node)
            steps.append(node)
        region.steps = steps

    def _nan_check(self, node: Node) -> Node:
        return self.fresh("check", (node,), (NotANumber(),), (), BOOL)


def _loses_nan(node: Node) -> bool:
    if node.op == "map":
        return not PRIMITIVES[node.attributes[0]].keeps_nan
    return not node.dtype.is_float or (node.op == "sweep" and node.attributes[0] == "recurrence")


def owner(node: Node) -> Node:
    """The node whose memory this one is a view of."""
    while node.op in VIEWS:
        node = node.arguments[0]
    return node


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
