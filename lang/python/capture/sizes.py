"""Find which sizes of a call's inputs are the same size.

Note [Sizes that are one]
Each axis of an input has a size of its own, unless it is 0 or 1. But `y[i]` for `i < len(x)` is
only proved in bounds, and its loop only fuses, if the two are one size. So sizes that the function
brings together, and that are equal in this call, become one. A call in which they differ reads it
again.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.ops.primitives import PRIMITIVES

Place = tuple[int, int | None]  # a leaf and one of its axes, or None for the integer itself
FIXED = -1  # in place of a leaf: the place has no axis, but the size itself


def size_at(leaves: Sequence[Any], place: Place) -> int:
    """Return the size at a place, for the leaves of one call."""
    if place[0] == FIXED:
        return place[1] or 0
    leaf, axis = leaves[place[0]], place[1]
    return int(leaf if axis is None else leaf.shape[axis])


class Same(dict[Place, Place]):
    """A map from each place to an earlier one that has the same size."""

    def first(self, place: Place) -> Place:
        """Return the earliest place that has the size of this one."""
        while place in self:
            place = self[place]
        return place

    def join(self, group: frozenset[Place], leaves: Sequence[Any]) -> None:
        """Record that the places of a group have one size, where they are equal in this call."""
        for pair in itertools.combinations(sorted(group, key=_integers_first), 2):
            first, second = sorted(map(self.first, pair), key=_integers_first)
            is_axis = second[1] is not None
            if first != second and is_axis and size_at(leaves, first) == size_at(leaves, second):
                self[second] = first


def _integers_first(place: Place) -> tuple[bool, Place]:
    return place[1] is not None, place


def brought_together(
    builder: Builder, body: ir.Block, sizes: Mapping[Place, Var]
) -> Iterator[frozenset[Place]]:
    """Yield the groups of places that meet in a `zip`, an assert, or an index and its axis."""
    sources: dict[Atom, frozenset[Place]] = {
        size: frozenset([place]) for place, size in sizes.items()
    }

    def behind(*atoms: Atom) -> frozenset[Place]:
        return frozenset().union(*(sources.get(each, ()) for each in atoms))

    for statement in body.walk():
        op = statement.op
        if isinstance(op, ir.Apply) and not statement.results[0].dtype.is_float:
            sources[statement.results[0]] = behind(*op.arguments)
        elif isinstance(op, ir.For | ir.Loop) and op.bound:
            sources[op.index] = behind(op.bound)
            if builder.applied(op.bound, "min"):
                yield sources[op.index]
        elif isinstance(op, ir.Assert):
            yield behind(op.condition)
        elif isinstance(op, ir.Index | ir.Add | ir.Update) and op.checked:
            for pair in zip(op.indices, ir.operands(op)[0].shape, strict=False):
                yield behind(*pair)


class SizesOfCall:
    """Evaluates the sizes that a function computes from those of the call that it is read for."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._values: dict[Atom, Any] = {}

    def give(self, size: Var, value: int) -> None:
        self._values[size] = np.int64(value)

    def may_stretch(self, size: Atom, other: Atom) -> bool:
        """Tell whether broadcasting `size` against `other` should test whether it is 1.

        The test keeps loops from fusing. So it is made only for a size that is 1 in this call, or
        that can never be more than 1, as that of `x[i : i + 1]`.
        """
        own, needed = self.value(size), self.value(other)
        if own is not None:
            return bool(own == 1 and needed != 1)
        return self._builder.is_at_most_one(size)

    def value(self, atom: Atom) -> Any:
        """Return the atom's value, or None if it depends on data or on a loop's index."""
        if isinstance(atom, ir.Const):
            return atom.dtype.numpy.type(atom.value)
        if atom not in self._values:
            self._values[atom], op = None, self._builder.operation(atom)
            if isinstance(op, ir.Apply):
                operands = [self.value(each) for each in op.arguments]
                if all(each is not None for each in operands):
                    with np.errstate(all="ignore"):
                        self._values[atom] = PRIMITIVES[op.primitive].evaluate(*operands)
        return self._values[atom]
