"""The integers of a finished block as polynomials, for a pass that compares indices and sizes."""

from __future__ import annotations

from chad.lang import ir
from chad.lang.ir import ZERO, Atom, Block, Const
from chad.lang.ir.ranges import Polynomial, Ranges


class Integers:
    def __init__(self, body: Block) -> None:
        self._ranges = Ranges()
        self.applied: dict[Atom, ir.Apply] = {}  # what makes each integer and each bool
        for statement in body.walk():
            if isinstance(op := statement.op, ir.Apply) and not op.arguments[-1].dtype.is_float:
                self.applied[statement.results[0]] = op
                if found := self._ranges.combine(op):
                    self._ranges.declare_polynomial(statement.results[0], found)

    def polynomial(self, atom: Atom) -> Polynomial:
        return self._ranges.polynomial(atom)

    def gap(self, high: Atom, low: Atom) -> int | None:
        """Return `high - low` if that is a constant."""
        return (self.polynomial(high) - self.polynomial(low)).constant

    def before_wrapping(self, index: Atom, size: Atom) -> Atom:
        """Return `i` if the index is `i % size`, or Python's `i + size if i < 0 else i`."""
        match self.applied.get(index):
            case ir.Apply("remainder", (plain, length)) if length is size:
                return plain
            case ir.Apply("where", (test, ahead, plain)):
                lift = self.polynomial(ahead) - self.polynomial(plain) - self.polynomial(size)
                if lift.constant == 0 and self.applied.get(test) == ir.Apply("less", (plain, ZERO)):
                    return plain
        return index

    def start_of_slice(self, start: Atom, length: Atom) -> int | None:
        """Return `k` if a slice starts at 0, or at `where(length > 0, k, 0)` for a constant `k`."""
        if start is ZERO:
            return 0
        match self.applied.get(start):
            case ir.Apply("where", (test, Const() as offset, other)) if other is ZERO:
                if self.applied.get(test) == ir.Apply("greater", (length, ZERO)):
                    return int(offset.value)
        return None
