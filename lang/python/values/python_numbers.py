"""Checks for arithmetic on Python's own numbers, where Python and the IR part ways.

Python raises where NumPy gives an infinity or a NaN, and its integers grow where ours would wrap.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from chad.lang import ir
from chad.lang.ir import F64, I64, Atom
from chad.lang.ir.builder import Builder
from chad.lang.ops.formulas import Term, call
from chad.lang.python.values.bounds import forbid

_SMALL_STEP = 1 << 20
_LARGEST = (1 << 63) - 1
_ZERO_BASE = "zero cannot be raised to a negative power"
_TOO_LARGE = "this integer does not fit 64 bits; compute with floats"


def check_floats(builder: Builder, name: str, operands: Sequence[Atom], result: Atom) -> None:
    """Raise where Python's operator on floats does."""
    if name not in ("divide", "floor_divide", "remainder", "power"):
        return
    a, b = (Term(builder, each) for each in operands)
    if name != "power":
        forbid("division by zero", ZeroDivisionError, call("equal", b, 0))
        return
    forbid(_ZERO_BASE, ZeroDivisionError, b < 0, call("equal", a, 0))
    message = "a negative number to a fractional power is complex; use `np.power` for a NaN"
    forbid(message, None, call("floor", b) < b, a < 0, a > -math.inf)
    if not (isinstance(b.atom, ir.Const) and 0 <= b.atom.value <= 1):
        are_finite = (call("abs", each) < math.inf for each in (a, b))
        overflows = call("equal", call("abs", Term(builder, result)), math.inf)
        forbid("this power is too large for a float", OverflowError, overflows, *are_finite)


def check_exponent(builder: Builder, base: Atom, exponent: Atom) -> None:
    """Fail where a power of integers is no integer. Python raises only if the base is zero."""
    is_negative = Term(builder, exponent) < 0
    forbid(_ZERO_BASE, ZeroDivisionError, is_negative, call("equal", Term(builder, base), 0))
    forbid("an integer to a negative power is a float; make the base a float", None, is_negative)


def check_integers(builder: Builder, name: str, operands: Sequence[Atom], result: Atom) -> None:
    """Fail where the result of an operator on integers has wrapped around."""
    if name == "floor_divide":  # only the smallest integer over -1 does not fit
        a, b = (Term(builder, each) for each in operands)
        forbid(_TOO_LARGE, None, call("equal", a, -_LARGEST - 1), call("equal", b, -1))
    if name not in ("add", "subtract", "multiply", "product", "power", "negative", "abs"):
        return
    if name != "power" and not isinstance(result, ir.Const) and _counts_things(builder, result):
        return
    steps = [each for each in operands if is_small_step(each)]
    if (
        name in ("add", "subtract")
        and steps
        and not (name == "subtract" and steps[0] is operands[0])
    ):
        step, other = steps[-1].value, operands[operands[1] is not steps[-1]]  # type: ignore[union-attr]
        step = step if name == "add" else -step
        if step > 0:
            fits = builder.apply("less_equal", other, ir.constant(_LARGEST - step))
        else:
            fits = builder.apply("less_equal", ir.constant(-_LARGEST - 1 - step), other)
        builder.require(fits, _TOO_LARGE)
    else:
        check_size(builder, builder.apply(name, *(builder.cast(each, F64) for each in operands)))


def check_size(builder: Builder, estimate: Atom) -> None:
    """Fail unless an integer that is about as large as this float fits 64 bits."""
    limit = ir.constant(2.0**63 - 2**11, F64)
    builder.require(builder.apply("less", builder.apply("abs", estimate), limit), _TOO_LARGE)


def is_small_step(atom: Atom) -> bool:
    """Tell whether it would take an integer far too long to overflow by adding this."""
    return atom.dtype is ir.BOOL or (isinstance(atom, ir.Const) and abs(atom.value) < _SMALL_STEP)


def _counts_things(builder: Builder, result: Atom) -> bool:
    """Tell whether an integer is a position, made of sizes and indices, and so far from 2**63.

    A product of different ones counts elements or steps, but a power of one can be much larger.
    """
    polynomial = builder.ranges.polynomial(result)
    return (
        result.dtype is I64
        and builder.ranges.is_small(polynomial)
        and all(
            factor.bit_length() + 30 * max(Counter(monomial).values(), default=0) < 64
            for monomial, factor in polynomial.terms.items()
        )
    )
