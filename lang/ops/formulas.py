"""Arithmetic on IR values with Python's operators, so that derivative rules read as formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from chad.lang.ir import Atom, Const, Name, adopt_name, constant

if TYPE_CHECKING:
    from chad.lang.ir.builder import Builder


def _operator(primitive: str, swapped: bool = False) -> Callable[[Term, Term | float], Term]:
    if swapped:
        return lambda self, other: call(primitive, other, self)
    return lambda self, other: call(primitive, self, other)


@dataclass(frozen=True, slots=True)
class Term:
    """An atom with its builder, on which Python's operators emit IR."""

    builder: Builder
    atom: Atom

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __pow__, __lt__, __gt__ = _operator("power"), _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")

    def __abs__(self) -> Term:
        return call("abs", self)

    def __neg__(self) -> Term:
        return call("negative", self)

    def __getitem__(self, at: Term | tuple[Term, ...]) -> Term:
        indices = [each.atom for each in (at if isinstance(at, tuple) else (at,))]
        return Term(self.builder, self.builder.index(self.atom, indices))

    @property
    def known(self) -> bool:
        return isinstance(self.atom, Const)

    @property
    def is_finite_constant(self) -> bool:
        return isinstance(self.atom, Const) and math.isfinite(self.atom.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.atom.dtype.numpy

    @property
    def length(self) -> Term:
        return Term(self.builder, self.atom.shape[0])

    def over(self, divisor: Term) -> Term:
        """Divide under the rule of `scale`, so that 0 over anything is 0."""
        if isinstance(self.atom, Const) and 0 < abs(self.atom.value) < float("inf"):
            return self / divisor
        return scale(self, 1 / divisor)

    def named(self, text: str) -> Term:
        adopt_name(self.atom, Name(text))
        return self

    def shaped(self, element: Callable[..., Term]) -> Term:
        """Return the array of `element(i, j, ...)`, with the shape of this one."""
        builder = self.builder
        built = builder.array(
            self.atom.shape, lambda at: element(*(Term(builder, each) for each in at)).atom
        )
        return Term(builder, built)

    def total(self, element: Callable[[Term], Term]) -> Term:
        """Return the sum of `element(i)` over the positions of this vector."""
        builder = self.builder
        built = builder.total(self.atom.shape[:1], lambda at: element(Term(builder, at[0])).atom)
        return Term(builder, built)


def call(primitive: str, *operands: Term | float) -> Term:
    """Apply a primitive. A plain number takes the type of the last operand that is a term."""
    model = next(each for each in reversed(operands) if isinstance(each, Term))
    atoms = [
        each.atom if isinstance(each, Term) else constant(each, model.atom.dtype)
        for each in operands
    ]
    return Term(model.builder, model.builder.apply(primitive, *atoms))


def results_of(operation: str, *operands: Term) -> list[Term]:
    """Apply an operation on whole arrays, such as "solve", and return all its results."""
    builder = operands[0].builder
    return [Term(builder, v) for v in builder.call(operation, *(each.atom for each in operands))]


def scale(a: Term | float, b: Term | float) -> Term:
    """Multiply, but give 0 if either factor is 0, even if the other is infinite or NaN."""
    return call("scale", a, b)


def where(condition: Term, a: Term | float, b: Term | float) -> Term:
    return call("where", condition, a, b)
