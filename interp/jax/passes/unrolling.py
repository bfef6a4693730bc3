"""Write out the reductions over a few elements, such as three coordinates or the taps of a filter.

XLA fuses the terms with whatever makes and uses them. As a reduction they would be a pass of their
own, with an inner loop that is too short for vector instructions.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce

from chad.interp.jax.passes.building import Builder
from chad.interp.jax.passes.rebuilding import redirect, users_in
from chad.interp.vector.graph import Node, Region, is_window, owner, walk
from chad.lang.ir import I64

_MOST_TERMS = 4
_MOST_TAPS = 64
_MOST_COORDINATES = 32  # of the distances between all pairs of points, which then store no term
_FEWEST_DISTANCES = 1 << 12
_FEWEST_RESULTS = 64
_DEEPEST = 32  # the most operations that a row is followed through
_CHEAP = ("add", "subtract", "multiply", "negative", "where", "divide", "where", "round")


def unroll_reductions(top: Region) -> bool:
    builder = Builder()
    rows, changed = _Rows(top, builder), False
    for node in walk(top):
        if node.size < _FEWEST_RESULTS or not node.dtype.is_float:
            continue
        primitive, terms = "add", list[Node]()
        if node.op == "contract":
            terms = _products(node, rows)
        elif node.op == "sum":
            terms = _elements(node.arguments[0], node.attributes[0], rows)
        elif node.op == "sweep" and node.attributes[0] in ("max", "min"):
            primitive = node.attributes[0]
            terms = _elements(node.arguments[0], node.attributes[1:], rows)
        if terms:
            total = reduce(partial(builder.apply, primitive), terms)
            # Fused into a later reduction, a long sum would be computed one operation at a time.
            redirect(node, builder.stored(total) if len(terms) > _MOST_TERMS else total)
            changed = True
    return changed


def _elements(array: Node, axes: Sequence[int], rows: _Rows) -> list[Node]:
    """Return an array's rows at all positions of these axes, or none if there are too many."""
    counts = [array.shape[axis] for axis in axes]
    if math.prod(counts) > _MOST_TERMS:
        return []
    places = itertools.product(*map(range, counts))
    return [rows.at(array, dict(zip(axes, place, strict=True))) for place in places]


def _products(node: Node, rows: _Rows) -> list[Node]:
    """Return the terms of a contraction, or none if there are too many."""
    factors, rank = list(zip(node.arguments, node.attributes, strict=False)), len(node.shape)
    counts = {k: n for k, n in zip(factors[0][1], factors[0][0].shape, strict=True) if k >= rank}
    # A filter's taps are shifted slices, unless it also sums over channels.
    is_filter = any(is_window(a) and _taps(a, own) >= counts.keys() for a, own in factors)
    is_distance = node.size >= _FEWEST_DISTANCES and all(map(_is_inflated, node.arguments))
    most = _MOST_TAPS if is_filter else _MOST_COORDINATES if is_distance else _MOST_TERMS
    if math.prod(counts.values()) > most:
        return []
    terms = []
    for place in itertools.product(*map(range, counts.values())):
        fixed, pair = dict(zip(counts, place, strict=True)), []
        for factor, labels in factors:
            row = rows.at(
                factor, {k: fixed[each] for k, each in enumerate(labels) if each in fixed}
            )
            pair.append(rows.builder.aligned(row, [k for k in labels if k < rank], rank))
        terms.append(rows.builder.apply("multiply", *pair))
    return terms


def _taps(array: Node, labels: Sequence[int]) -> set[int]:
    """Return the labels of an array's axes that are windows or have one element."""
    found = {each for each, size in zip(labels, array.shape, strict=True) if size == 1}
    while array.op in ("window", "slice"):
        if array.op == "window":
            axis, _, steps = array.attributes
            found.update(labels[axis : axis + len(steps)])
            labels = [*labels[: axis + 1], *labels[axis + len(steps) :]]
        array = array.arguments[0]
    return found


class _Rows:
    """Reads arrays at fixed positions. A row of a cheap array is computed from its operands'."""

    def __init__(self, top: Region, builder: Builder) -> None:
        self.builder, self._rounded, self._users = builder, top.rounded, users_in(top)
        self._found: dict[tuple[Node, int, int], Node] = {}
        # The gradient of `max` must compare the very values that it was the greatest of.
        tests = (node for node in walk(top) if (node.op, node.attributes) == ("map", ("equal",)))
        self._compared = {owner(each) for test in tests for each in test.arguments}

    def at(self, array: Node, positions: Mapping[int, int]) -> Node:
        for axis in sorted(positions, reverse=True):
            array = self._row(array, axis, positions[axis])
        return array

    def _row(self, array: Node, axis: int, position: int, depth: int = 0) -> Node:
        if not array.shape:
            return array
        key = (array, axis, position if array.shape[axis] > 1 else 0)
        if key not in self._found:
            index = self.builder.scalar(key[2], I64)
            pushed = self._pushed(*key, depth + 1) if depth < _DEEPEST else None
            self._found[key] = pushed or self.builder.row(array, {axis: index})
        return self._found[key]

    def _pushed(self, array: Node, axis: int, position: int, depth: int) -> Node | None:
        """Return a row as a function of rows of the array's operands, if that is no more work."""
        builder, source = self.builder, next(iter(array.arguments), array)
        shape = array.shape[:axis] + array.shape[axis + 1 :]
        if array.op == "map" and self._is_cheap(array):
            operands = [self._row(each, axis, position, depth) for each in array.arguments]
            row = builder.spread(builder.apply(array.attributes[0], *operands), shape)
            self._rounded.update([row] * (array in self._rounded))
            return row
        if array.op == "align":
            order, present = array.attributes
            targets = dict(zip(order, (k for k, has in enumerate(present) if has), strict=True))
            places = [targets[k] for k in range(len(order))]
            if axis in places:
                source = self._row(source, places.index(axis), position, depth)
            rest = [k - (k > axis) for k in places if k != axis]
            return builder.spread(builder.aligned(source, rest, len(shape)), shape)
        if array.op == "window":
            return self._of_window(array, axis, position)
        if array.op == "slice" and len(array.arguments) == 1 and array.attributes[0] != axis:
            along, start, step = array.attributes
            part = (start, array.shape[along], step)
            return builder.sliced(
                self._row(source, axis, position, depth), along - (along > axis), part
            )
        return None

    def _of_window(self, array: Node, axis: int, position: int) -> Node | None:
        (source,), (first, start, steps) = array.arguments, array.attributes
        if (own := axis - first) not in range(len(steps)):
            inner = self._row(source, axis if own < 0 else axis - len(steps) + 1, position)
            shape = array.shape[:axis] + array.shape[axis + 1 :]
            return self.builder.emit("window", [inner], (first - (own < 0), start, steps), shape)
        if len(steps) != 2:
            return None
        part = (start + position * steps[own], array.shape[first + 1 - own], steps[1 - own])
        return self.builder.sliced(source, first, part)

    def _is_cheap(self, array: Node) -> bool:
        """Tell whether computing an array's rows again beats storing it, if it has other users."""
        if array in self._compared:
            return False
        is_test = array.attributes == ("equal",)
        return is_test or len(set(self._users[array])) == 1 or _is_inflated(array)


def _is_inflated(array: Node, depth: int = 6) -> bool:
    """Tell whether an array comes from smaller ones by a few cheap operations."""
    if array.op != "map" or array.attributes[0] not in _CHEAP or not depth:
        return False
    return all(each.size < array.size or _is_inflated(each, depth - 1) for each in array.arguments)
