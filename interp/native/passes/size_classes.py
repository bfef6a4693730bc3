"""Group sizes into classes, each of which shares one kernel.

A small size is a class of its own, and is a constant in its kernel. For a large one, the class only
guides the choices of the passes.

Note [Tangled sizes]
Slices, splits and joins compute sizes from others, and compare those. Bounds checks then stay in
the inner loops, where they keep out lanes, fusion and matrix products. So such a *tangled* size is
a constant too, however large. Once a call has another value for it in the same class, it is taken
to vary, and later kernels only know its class.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Collection, Mapping

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom
from chad.lang.ops.primitives import COMPARISONS

_LARGEST_EXACT = 16
_LARGEST_TANGLED = 2**31
_TANGLING = ("min", "where", "floor_divide", "remainder", "equal", "not_equal")
_STARTS = (-(2**63), 0, _LARGEST_EXACT + 1, 2**6, 2**8, 2**10, 2**12, 2**15, 2**20, 2**31, 2**63)


@frozen
class SizeClass:
    """The sizes from `low` to `high`, inclusive."""

    low: int
    high: int

    @classmethod
    def of(cls, size: int) -> SizeClass:
        if 0 <= size <= _LARGEST_EXACT:
            return cls(size, size)
        at = bisect.bisect(_STARTS, size)
        return cls(_STARTS[at - 1], _STARTS[at] - 1)

    @property
    def is_exact(self) -> bool:
        return self.low == self.high

    @property
    def typical(self) -> float:
        """The size that the cost model assumes for this class."""
        return round(math.sqrt(self.low * min(self.high, 8 * self.low))) if self.low > 0 else 0

    @property
    def bits(self) -> int:
        """The number of bits that the magnitude of any size in the class fits in."""
        return max(-self.low, self.high).bit_length()


class Classifier:
    """Gives the sizes of each call of one function their classes. See Note [Tangled sizes]."""

    def __init__(self, function: ir.Function, sizes: Collection[Atom]) -> None:
        self.class_of, self.tangled = SizeClass.of, _tangled(function.body, sizes)
        # For each set of classes, the tangled sizes that each of its kernels takes as constants.
        self._constants: dict[tuple[SizeClass, ...], list[dict[Atom, int]]] = {}

    def __call__(self, sizes: Mapping[Atom, int]) -> dict[Atom, SizeClass]:
        classes = {size: self.class_of(value) for size, value in sizes.items()}
        own = {k: v for k, v in sizes.items() if k in self.tangled and 0 < v < _LARGEST_TANGLED}
        kernels = self._constants.setdefault(tuple(classes.values()), [own])
        known = next((each for each in kernels if each.items() <= own.items()), None)
        if known is None:
            kernels.append(known := dict(kernels[-1].items() & own.items()))
        return classes | {size: SizeClass(value, value) for size, value in known.items()}


def _tangled(body: ir.Block, sizes: Collection[Atom]) -> set[Atom]:
    # The sizes and loop indices that each integer is computed from, if it needs nothing else.
    made_of: dict[Atom, frozenset[Atom]] = {each: frozenset([each]) for each in sizes}
    found, shortened = set[Atom](), set[Atom]()
    for statement in body.walk():
        op = statement.op
        if isinstance(op, ir.For | ir.Loop):
            made_of[op.index] = frozenset([op.index])
            if isinstance(op, ir.For) and op.bound in shortened:
                found |= made_of[op.bound]
        elif isinstance(op, ir.Apply) and not statement.results[0].dtype.is_float:
            if (operands := ir.variables(op.arguments)) <= made_of.keys():
                parts = frozenset[Atom]().union(*map(made_of.__getitem__, operands))
                made_of[statement.results[0]] = parts
                if op.primitive in ("add", "subtract") and parts.issubset(sizes):
                    shortened.add(statement.results[0])
                is_emptiness = op.primitive in COMPARISONS and ir.ZERO in op.arguments
                cuts_a_loop = op.primitive in COMPARISONS and not parts.issubset(sizes)
                if cuts_a_loop or (op.primitive in _TANGLING and not is_emptiness):
                    found |= parts
    return found.intersection(sizes)
