"""Floats that stand for what may be an integer in Python.

Note [Doubts]
`max(0, x)` is an `int` or a `float`, as the data decide. We compute it as a float, which gives the
same numbers until the type itself matters: `np.full(3, max(0, x))` may hold integers, and then a
fraction that is stored in it is cut off. So such a float carries *doubts*: conditions that all hold
if it is an integer, such as "it is 0". Results inherit them. Where the type would change a number,
a check fails if they all hold. Nothing is emitted for them anywhere else.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar, cast

from chad.lang import ir
from chad.lang.ir import I64, Atom
from chad.lang.ir.builder import Builder
from chad.lang.python.values.objects import Array, Doubt, Doubts, Number, Object

if TYPE_CHECKING:
    from chad.lang.python.values.state import ReaderState

_Value = TypeVar("_Value")

NONE: Doubts = frozenset()
Values = frozenset[int] | None  # the integers that something can be. None stands for any.
NEVER: Values = frozenset()


def values_of(numbers: Iterable[Number]) -> Values:
    """Return the integers that any of these numbers can be in Python."""
    found: set[int] = set()
    for each in numbers:
        if isinstance(each.atom, ir.Const) and not each.atom.dtype.is_float:
            found.add(int(each.atom.value))
        elif may_be_integer(each):
            own = [doubt.values for doubt in each.doubts if doubt.atom is each.atom]
            if not own or own[0] is None:
                return None
            found |= own[0]
    return frozenset(found)


def may_be_integer(number: Number) -> bool:
    return bool(number.doubts) or not number.atom.dtype.is_float


def about(atom: Atom, values: Values) -> Doubts:
    """Return the doubts of a float that is an integer in Python only if it has such a value."""
    is_certain = values == NEVER or not atom.dtype.is_float
    return NONE if is_certain else frozenset([Doubt(atom, values)])


def inherited(operands: Sequence[Number]) -> Doubts:
    """Return the doubts of an operation that gives an integer if all its operands are integers."""
    return (
        NONE.union(*(each.doubts for each in operands))
        if all(map(may_be_integer, operands))
        else NONE
    )


def of(value: Object) -> Doubts:
    return value.cell.doubts if isinstance(value, Array) else getattr(value, "doubts", NONE)


def given(state: ReaderState, value: _Value, doubts: Doubts) -> _Value:
    """Return a number or a new array with these doubts, if it holds floats."""
    if doubts and isinstance(value, Number) and value.atom.dtype.is_float:
        return cast(_Value, replace(value, doubts=doubts))
    if doubts and isinstance(value, Array) and state.dtype(value).is_float:
        value.cell.doubts = value.cell.doubts or doubts
    return value


def for_item(array: Array, item: Object) -> Doubts:
    """Return the doubts of part of an array. In a list, each item has a type of its own."""
    doubts = array.cell.doubts
    if doubts and array.lists == len(array.shape) and isinstance(item, Number):
        return about(item.atom, next(iter(doubts)).values if len(doubts) == 1 else None)
    return doubts


def rule_out(state: ReaderState, doubts: Doubts, unless: Atom = ir.FALSE) -> None:
    """Check at run time that a value is a float in Python too, where its type matters."""
    if doubts:
        builder = state.builder
        in_order = sorted(doubts, key=lambda each: getattr(each.atom, "serial", 0))
        all_hold = builder.fold("logical_and", [holds(builder, each) for each in in_order])
        builder.require(
            builder.apply("logical_or", builder.apply("logical_not", all_hold), unless),
            "this may be an integer in Python, as after `max(0, x)`, and here that matters;"
            " write `0.0` for `0`, or use `float(...)`",
        )


def holds(builder: Builder, doubt: Doubt) -> Atom:
    """Emit the test of whether every element has one of the doubt's values."""

    def differs(at: Sequence[Atom]) -> Atom:
        element = builder.index(doubt.atom, at)
        allowed: list[Atom] = [builder.apply("floor", element)]
        if doubt.values is not None:
            allowed = [ir.constant(each, element.dtype) for each in sorted(doubt.values)]
        tests = [builder.apply("not_equal", element, each) for each in allowed]
        return builder.cast(builder.fold("logical_and", tests), I64)

    return builder.apply("equal", builder.total(doubt.atom.shape, differs), ir.ZERO)
