"""Local identities that the builder applies to each primitive before it emits one.

Each makes the program smaller or moves a negation outwards, so they stop. On floats each is
exact for NaN, infinities and signed zeros, apart from the freedoms of `add_terms` and `product`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from chad.lang.ir import (
    BOOL,
    FALSE,
    I64,
    TRUE,
    Apply,
    Atom,
    Const,
    Var,
    constant,
    equals,
    is_partial,
)
from chad.lang.ops.primitives import CASTS, COMPARISONS, PRIMITIVES

if TYPE_CHECKING:
    from chad.lang.ir.builder import Builder


def fold(builder: Builder, op: Apply) -> Atom | None:
    """Return an atom that has the value of `op`, or None if `op` must be emitted as it is."""
    if Var not in map(type, op.arguments) and not is_partial(op):
        return _evaluated(op.primitive, *op.arguments)
    rule = _RULES.get(op.primitive)
    return rule(builder, op.primitive, *op.arguments) if rule else None


@functools.lru_cache(1024)
def _evaluated(name: str, *operands: Const) -> Const:
    primitive = PRIMITIVES[name]
    with np.errstate(all="ignore"):
        value = primitive.evaluate(*(each.dtype.numpy.type(each.value) for each in operands))
    return constant(value, primitive.gives or operands[-1].dtype)


def _negated(builder: Builder, atom: Atom) -> Atom | None:
    found = builder.applied(atom, "negative")
    return found[0] if found else None


def _is_zero(atom: Atom, sign: float) -> bool:
    return isinstance(atom, Const) and atom.value == 0 and math.copysign(1, atom.value) == sign


def _add(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    for kept, other in ((a, b), (b, a)):
        # 0.0 + -0.0 is 0.0, so only -0.0 leaves every float as it was.
        if _is_zero(other, -1) or (equals(other, 0) and (name != "add" or not a.dtype.is_float)):
            return kept
    for kept, other in ((a, b), (b, a)):
        if negated := _negated(builder, other):
            return builder.apply("subtract", kept, negated)
    return None


def _subtract(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    if _is_zero(b, 1):
        return a
    negated = _negated(builder, b)
    return builder.apply("add", a, negated) if negated else None


def _negative(builder: Builder, name: str, a: Atom) -> Atom | None:
    return _negated(builder, a)


def _multiply(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    for factor, other in ((a, b), (b, a)):
        if equals(factor, 1):
            return other
        if equals(factor, -1):
            return builder.apply("negative", other)
    if negated := _negated(builder, a):
        return builder.apply("negative", builder.apply(name, negated, b))
    if negated := _negated(builder, b):
        return builder.apply("negative", builder.apply(name, a, negated))
    return None


def _product(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    if isinstance(b, Const):
        return builder.apply(name, b, a)
    inner = builder.applied(b, name)
    if isinstance(a, Const) and inner and isinstance(inner[0], Const):
        # A power of two rounds nothing, so 2 * (0.5 * x) is x.
        merged = builder.apply(name, a, inner[0])
        exact = any(abs(math.frexp(each.value)[0]) == 0.5 for each in (a, inner[0]))
        if exact and isinstance(merged, Const) and 1e-30 < abs(merged.value) < 1e30:
            return builder.apply(name, merged, inner[1])
    return _multiply(builder, name, a, b)


def _scale(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    for factor, other in ((a, b), (b, a)):
        if equals(factor, 0):
            return constant(0, a.dtype)
        if isinstance(factor, Const) and math.isfinite(factor.value):
            return builder.apply("product", factor, other)
    for factor, other in ((a, b), (b, a)):
        choice = builder.applied(factor, "where")
        if choice and all(equals(side, 0) or equals(side, 1) for side in choice[1:]):
            sides = (builder.apply(name, side, other) for side in choice[1:])
            return builder.apply("where", choice[0], *sides)
    return _multiply(builder, name, a, b)


def _by_one(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    if name == "power" and equals(b, 0):
        return constant(1, a.dtype)
    return a if equals(b, 1) and (name != "floor_divide" or a.dtype.is_integer) else None


def _divided(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    """An index that wraps around needs no division if it is known which turn it is in."""
    if a.dtype is I64 and isinstance(a, Var) and isinstance(b, Const) and b.value > 1:
        ranges = builder.ranges
        for turn in (0, -1, 1) if ranges.cannot_wrap(a) else ():
            rest = ranges.polynomial(a) - turn * b.value
            if ranges.proves(rest, here=True) and ranges.proves(-rest + (b.value - 1), here=True):
                wrapped = name == "remainder" and builder.apply("add", a, constant(-turn * b.value))
                return wrapped or constant(turn)
    return _by_one(builder, name, a, b) if name == "floor_divide" else None


def _power(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    """The square of a complex number's size needs no root, and so is smooth at 0."""
    if equals(b, 2) and (sides := builder.applied(a, "hypot")):
        return builder.apply("add", *(builder.apply(name, each, b) for each in sides))
    return _by_one(builder, name, a, b)


def _vanishes(builder: Builder, atom: Atom, depth: int = 12) -> bool:
    """Tell whether a float can only be 0 or NaN, as the real part of `1j * x` is."""
    op = builder.operation(atom)
    if not (isinstance(op, Apply) and depth):
        return equals(atom, 0)
    found = (_vanishes(builder, each, depth - 1) for each in op.arguments)
    if op.primitive in ("multiply", "product"):
        return any(found)
    return op.primitive in ("add", "subtract", "negative") and all(found)


def _exp(builder: Builder, name: str, a: Atom) -> Atom | None:
    return builder.apply("add", a, constant(1, a.dtype)) if _vanishes(builder, a) else None


def _compare(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    if a.dtype is not I64:
        return None
    if a is b:
        return constant(name in ("equal", "less_equal", "greater_equal"), BOOL)
    ranges = builder.ranges
    if not (ranges.cannot_wrap(a) and ranges.cannot_wrap(b)):
        return None
    if name in ("greater", "greater_equal"):
        a, b = b, a
    gap = ranges.polynomial(b) - ranges.polynomial(a)
    if name in ("equal", "not_equal"):
        if ranges.proves(gap - 1, here=True) or ranges.proves(-gap - 1, here=True):
            return constant(name != "equal", BOOL)
        same = ranges.proves(gap, here=True) and ranges.proves(-gap, here=True)
        return constant(name == "equal", BOOL) if same else None
    gap -= name in ("less", "greater")
    if ranges.proves(gap, here=True):
        return TRUE
    return FALSE if ranges.proves(-gap - 1, here=True) else None


def _extreme(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    for low, high in ((a, b), (b, a)):
        if a is b or _compare(builder, "less_equal", low, high) is TRUE:
            return high if name == "max" else low
    return None


def _connective(builder: Builder, name: str, a: Atom, b: Atom) -> Atom | None:
    neutral = TRUE if name == "logical_and" else FALSE
    for known, other in ((a, b), (b, a)):
        if isinstance(known, Const):
            return other if known is neutral else known
    return a if a is b else None


def _not(builder: Builder, name: str, a: Atom) -> Atom | None:
    inner = builder.applied(a, name)
    return inner[0] if inner else None


def _where(builder: Builder, name: str, condition: Atom, a: Atom, b: Atom) -> Atom | None:
    if isinstance(condition, Const) or a is b:
        return b if condition is FALSE else a
    if inner := builder.applied(condition, "logical_not"):
        return builder.apply(name, inner[0], b, a)
    if b is FALSE:
        return builder.apply("logical_and", condition, a)
    return builder.apply("logical_or", condition, b) if a is TRUE else None


def _cast(builder: Builder, name: str, a: Atom) -> Atom | None:
    return a if a.dtype.value == name else None


def _stop_gradient(builder: Builder, name: str, a: Atom) -> Atom | None:
    return a if not a.dtype.is_float or builder.applied(a, name) else None


_RULES: dict[str, Callable[..., Atom | None]] = {
    "add": _add,
    "add_terms": _add,
    "subtract": _subtract,
    "negative": _negative,
    "multiply": _multiply,
    "product": _product,
    "scale": _scale,
    "divide": _by_one,
    "floor_divide": _divided,
    "remainder": _divided,
    "power": _power,
    "exp": _exp,
    "max": _extreme,
    "min": _extreme,
    "logical_and": _connective,
    "logical_or": _connective,
    "logical_not": _not,
    "where": _where,
    "stop_gradient": _stop_gradient,
    **dict.fromkeys(COMPARISONS, _compare),
    **dict.fromkeys(CASTS, _cast),
}
