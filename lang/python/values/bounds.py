"""Bounds on floats, which show that a check is needless, as that of `math.sqrt(x * x + 1)` is.

A bound holds for each value but NaN, and for each element of an array. Rounding never changes the
order of two numbers, so an operation on the bounds of its operands gives a bound on its result.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from chad.lang import ir
from chad.lang.errors import Raises
from chad.lang.ir import Atom
from chad.lang.ir.builder import Builder
from chad.lang.ops.formulas import Term
from chad.lang.ops.primitives import CASTS, PRIMITIVES

Bounds = tuple[float, float]

_ANY = (-math.inf, math.inf)
_DEEPEST = 8  # operations to look back through; each may double the work
# These have their extremes where each operand is at one of its bounds.
_MONOTONE = CASTS | {"add", "subtract", "negative", "multiply", "product", "max", "min", "exp"}


def forbid(message: str, raises: Raises, *conditions: Term) -> None:
    """Emit a check that fails if all the conditions hold, unless they are known never to."""
    builder = conditions[0].builder
    fault = builder.fold("logical_and", [each.atom for each in conditions])
    if not is_impossible(builder, fault):
        builder.require(builder.apply("logical_not", fault), message, raises=raises)


def is_impossible(builder: Builder, condition: Atom) -> bool:
    """Return whether the condition surely fails. It may join comparisons with `and` and `or`."""
    op = builder.operation(condition)
    if not isinstance(op, ir.Apply):
        return condition is ir.FALSE
    if op.primitive in ("logical_and", "logical_or"):
        parts = (is_impossible(builder, each) for each in op.arguments)
        return any(parts) if op.primitive == "logical_and" else all(parts)
    if op.primitive not in ("less", "less_equal", "greater", "greater_equal", "equal"):
        return False
    a, b = (_bounds(builder, each, _DEEPEST) for each in op.arguments)
    if op.primitive == "equal":
        return a[1] < b[0] or b[1] < a[0]
    return not any(PRIMITIVES[op.primitive].evaluate(*pair) for pair in itertools.product(a, b))


def _bounds(builder: Builder, atom: Atom, depth: int) -> Bounds:
    if isinstance(atom, ir.Const):
        return _ANY if math.isnan(atom.value) else (atom.value, atom.value)
    if not atom.dtype.is_float:
        return _integer_bounds(builder, atom)
    match op := builder.operation(atom) if depth else None:
        case ir.Apply():
            return _applied(builder, op, atom.dtype, depth - 1)
        case ir.Index():
            return _bounds(builder, op.array, depth - 1)
        case ir.For():
            position = builder.definitions[atom].results.index(atom)
            low, high = _bounds(builder, op.body.results[position], depth - 1)
            if op.summed[position]:
                return 0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf
            return low, high
    return _ANY


def _integer_bounds(builder: Builder, atom: Atom) -> Bounds:
    ranges = builder.ranges
    if atom.dtype is ir.I64 and not atom.shape and ranges.cannot_wrap(atom):
        for low in (1, 0):
            if ranges.proves(ranges.polynomial(atom) - low, here=True):
                return low, 2.0**63
    return -(2.0**63), 2.0**63


def _applied(builder: Builder, op: ir.Apply, dtype: ir.DType, depth: int) -> Bounds:
    name, (first, *_), last = op.primitive, op.arguments, op.arguments[-1]
    if fixed := PRIMITIVES[name].bounds:
        return fixed
    given = [_bounds(builder, each, depth) for each in op.arguments[-2:]]
    (low, high), (last_low, last_high) = given[0], given[-1]
    size = (max(low, -high, 0), max(-low, high))
    if name == "abs":
        return size
    if name == "where":
        return min(low, last_low), max(high, last_high)
    if name in ("multiply", "product") and first is last:
        given = [size, size]
    elif name == "power" and isinstance(last, ir.Const) and last.value % 2 == 0:
        given[0] = size
    elif name not in _MONOTONE and not (name == "divide" and (last_low > 0 or last_high < 0)):
        return _ANY
    with np.errstate(all="ignore"):
        corners = [
            float(PRIMITIVES[name].evaluate(*map(dtype.numpy.type, corner)))
            for corner in itertools.product(*given)
        ]
    # A corner such as 0 * inf says nothing, but the values beside it can be 0.
    corners = [0.0 if math.isnan(each) else each for each in corners]
    return min(corners), max(corners)
