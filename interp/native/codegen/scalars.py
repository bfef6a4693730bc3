"""The primitives on scalars or lanes. The caller has checked divisors and exponents."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from chad.interp.native.assembly import BYTES, DOUBLE, FLOAT, I1, I32, I64, Value, matched
from chad.interp.native.codegen import maths
from chad.lang import ir

ELEMENTS = {ir.F64: DOUBLE, ir.REAL: DOUBLE, ir.F32: FLOAT, ir.I64: I64, ir.I32: I32, ir.BOOL: I1}
LARGEST_PRODUCT_POWER = 16


def _extreme(wins: Value, a: Value, b: Value) -> Value:
    """Return `a` where it wins and else `b`, but NaN if either is NaN."""
    return a.differs(a).pick(a, wins.pick(a, b)) if a.is_float else wins.pick(a, b)


def _sign(x: Value) -> Value:
    return (x > 0).pick(1, (x < 0).pick(-1, x.equals(0).pick(0, x)))


def cast(element: str, x: Value) -> Value:
    wider = BYTES[element] > BYTES[x.element]
    if element == x.element:
        return x
    if element in (DOUBLE, FLOAT):
        if x.is_float:
            return x.cast("fpext" if wider else "fptrunc", element)
        return x.cast("uitofp" if x.element == I1 else "sitofp", element)
    if x.is_float:
        model = x.code.number(0, element).spread(x.lanes)
        return x.code.call(f"llvm.fptosi.sat.{model.suffix}.{x.suffix}", model, x)
    return x.cast("zext" if x.element == I1 else "sext" if wider else "trunc", element)


def _divided(a: Value, b: Value) -> tuple[Value, Value]:
    """Return the quotient and the remainder as Python computes them."""
    if a.is_float:
        rest = a.combine("rem", b)
        behind = rest.differs(0) & ((rest < 0) ^ (b < 0))
        exact = behind.pick((a - rest) / b - 1, (a - rest) / b)
        whole = exact.intrinsic("floor")
        whole = (exact - whole > 0.5).pick(whole + 1, whole)
        whole = exact.equals(0).pick(a.like(0).intrinsic("copysign", a / b), whole)
        rest = rest.equals(0).pick(rest.intrinsic("copysign", b), behind.pick(rest + b, rest))
        return b.equals(0).pick(a / b, whole), rest
    if b.known is not None and b.known > 0 and int(b.known).bit_count() == 1:
        return a.combine("ashr", a.like(int(b.known).bit_length() - 1)), a & b.known - 1
    is_constant, (a, b) = b.known is not None, matched(a, b)
    quotient, remainder = a.code.cell(a.like(0).spread(a.lanes)), a.code.cell(a)

    def exactly() -> None:
        divide = _floored if is_constant or a.lanes == 1 else _floored_apart
        for cell, value in zip((quotient, remainder), divide(a, b), strict=True):
            cell.set(value)

    def in_floats() -> None:
        """Divide as floats, which has lanes and is exact for integers below 2^51."""
        shift = a.code.number(2.0**52, DOUBLE)
        bits = shift.cast("bitcast", I64)
        x, y = ((each | bits).cast("bitcast", DOUBLE) - shift for each in (a, b))
        whole = (x / y).intrinsic("floor")
        for cell, value in ((quotient, whole), (remainder, x - whole * y)):
            cell.set((value + shift).cast("bitcast", I64) ^ bits)

    # Division is slow, and an index that wraps around seldom needs it.
    with a.code.when(((a < 0) | (a >= b)).reduced("or")):
        if is_constant or a.element != I64 or a.lanes == 1:
            exactly()
        else:
            a.code.branch((~(a | b).below(a.like(1 << 51))).reduced("or"), exactly, in_floats)
    return quotient.value, remainder.value


def _floored(a: Value, b: Value) -> tuple[Value, Value]:
    safe = b.equals(-1).pick(1, b)  # the least integer over -1 would trap
    towards_zero = b.equals(-1).pick(-a, a.combine("sdiv", safe))
    left = a.combine("srem", safe)
    behind = left.differs(0) & ((left ^ b) < 0)
    return behind.pick(towards_zero - 1, towards_zero), behind.pick(left + b, left)


def _floored_apart(a: Value, b: Value) -> tuple[Value, Value]:
    """Divide in a loop over the lanes. LLVM would write out each lane, and take long over it."""
    code = a.code
    first, second = (code.reserve(a.element, a.lanes) for _ in range(2))
    first.store(a)
    second.store(b)
    with code.count(a.lanes) as lane:
        places = [each.at(lane, a.element) for each in (first, second)]
        found = _floored(*(each.load(a.element) for each in places))
        for place, value in zip(places, found, strict=True):
            place.store(value)
    return first.load(a.element, a.lanes), second.load(a.element, a.lanes)


def _by_products(base: Value, exponent: int) -> Value:
    if exponent < 2:
        return base if exponent else base.like(1)
    half = _by_products(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def is_product_power(exponent: float | None) -> bool:
    return exponent is not None and abs(exponent) <= LARGEST_PRODUCT_POWER and exponent % 1 == 0


def _power(base: Value, exponent: Value) -> Value:
    known, code = exponent.known, base.code
    if known is not None and is_product_power(known) and (base.is_float or known >= 0):
        return _by_products(base, int(known)) if known >= 0 else 1 / _by_products(base, -int(known))
    if known is not None and is_product_power(known - 0.5):
        root = abs(base).equals(math.inf).pick(math.inf, abs(base.intrinsic("sqrt")))
        whole = root * _by_products(abs(base), int(abs(known))) if abs(known) > 1 else root
        return whole if known > 0 else 1 / whole
    if base.is_float:
        return maths.from_c("pow", base, exponent)
    result, square, left = map(code.cell, matched(base.like(1), base, exponent.at_least(0)))
    with code.repeat() as go_on_if:
        go_on_if(left.value.differs(0).reduced("or"))
        result.set((left.value & 1).equals(1).pick(result.value * square.value, result.value))
        square.set(square.value * square.value)
        left.set(left.value >> 1)
    return result.value


def plus(a: Value, b: Value) -> Value:
    return a | b if a.element == I1 else a + b


OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": plus,
    "add_terms": plus,
    "subtract": Value.__sub__,
    "negative": Value.__neg__,
    "multiply": Value.__mul__,
    "product": Value.__mul__,
    "scale": Value.scale,
    "divide": Value.__truediv__,
    "floor_divide": lambda a, b: _divided(a, b)[0],
    "remainder": lambda a, b: _divided(a, b)[1],
    "power": _power,
    "less": Value.__lt__,
    "less_equal": Value.__le__,
    "greater": Value.__gt__,
    "greater_equal": Value.__ge__,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "logical_and": Value.__and__,
    "logical_or": operator.or_,
    "logical_not": Value.__invert__,
    "where": Value.pick,
    "max": lambda a, b: _extreme(a > b, a, b),
    "min": lambda a, b: _extreme(a < b, a, b),
    "abs": abs,
    "sign": _sign,
    "copysign": lambda a, b: a.intrinsic("copysign", b),
    "trunc": lambda x: x.intrinsic("trunc"),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "round": lambda x: x.intrinsic("rint"),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "isnan": lambda x: x.differs(x),
    "stop_gradient": lambda x: x,
    **{dtype.value: partial(cast, element) for dtype, element in ELEMENTS.items()},
}
