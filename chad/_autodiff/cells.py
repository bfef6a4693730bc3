"""Save the scalars of deeply nested branches in one array.

As results they would be handed up through every level, and the program would grow with the square
of its depth. An add reaches the array from any depth.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, DType, Statement, Var
from chad.lang.ir.builder import Builder
from chad.simplify.drafting import zeros

_SHALLOW = 3


@frozen
class Cell:
    """The place of one saved scalar in an array."""

    array: Var
    position: int

    def fetch(self, builder: Builder, array: Atom) -> Atom:
        return builder.index(array, [ir.constant(self.position)])


@dataclass
class Cells:
    """The arrays of saved scalars for one nest of branches with no loop between them."""

    depth: int = 0
    # By type: the accumulator, the array that it closes to, and the number of its cells.
    _arrays: dict[DType, tuple[Var, Var, int]] = field(default_factory=dict)

    def takes(self, value: Var) -> bool:
        return self.depth > _SHALLOW and not value.shape and value.dtype is not ir.BOOL

    def store(self, value: Var, like: Statement) -> tuple[Statement, Cell]:
        """Return the statement that saves a value, and the cell that it goes to."""
        fresh = (Var(value.dtype, name=ir.Name("saved")) for _ in range(2))
        accumulator, array, count = self._arrays.get(value.dtype) or (next(fresh), next(fresh), 0)
        accumulator.shape = array.shape = (ir.constant(count + 1),)
        self._arrays[value.dtype] = accumulator, array, count + 1
        add = ir.Add(accumulator, (ir.constant(count),), value)
        return Statement((), add, like.location), Cell(array, count)

    def around(self, nest: Statement) -> list[Statement]:
        """Return the nest between the statements that open its arrays and that close them."""
        statements = [nest]
        for accumulator, array, _ in self._arrays.values():
            blank = zeros(array.dtype, array.shape, nest)
            opening = Statement((accumulator,), ir.Open(blank.results[0]), nest.location)
            closing = Statement((array,), ir.Close(accumulator), nest.location)
            statements = [blank, opening, *statements, closing]
        return statements
