"""The constants of the built-in library, and the built-in functions that take a function.

The rest of the library is in `array_library`, or in prelude.ad if it can be written in .ad.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from chad.lang import ir
from chad.lang.arrays import array_library, derivatives, notation, sequences
from chad.lang.arrays.driver import Differentiation
from chad.lang.arrays.registry import BUILTINS, HELPERS, builtin, define
from chad.lang.arrays.values import (
    Absent,
    Compound,
    Context,
    Function,
    Tensor,
    Value,
    describe,
    shape_of,
)

__all__ = ["BUILTINS", "HELPERS", "NONE", "NUMBERS"]

NUMBERS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
NONE = Compound("Maybe", (Tensor(ir.FALSE), Absent()))

BUILTINS.update({"true": Tensor(ir.TRUE), "false": Tensor(ir.FALSE), "None": NONE})
array_library.register()


def _callable(context: Context, f: Value) -> Callable[..., Value]:
    """Wrap a function of the language as a Python callable, or fail if `f` is not a function."""
    if not isinstance(f, Function):
        context.fail(f"the first argument must be a function, not {describe(f)}")
    return lambda *arguments: f.call(context, list(arguments), {})


@builtin
def _reduce(context: Context, f: Value, init: Value, a: Value) -> Value:
    combine = _callable(context, f)
    if not shape_of(a):
        context.fail(f"`reduce` needs an array, not {describe(a)}")

    def step(state: Value, index: ir.Atom) -> tuple[Value, None]:
        return combine(state, notation.element_at(context, a, [index])), None

    return sequences.fold(context, init, shape_of(a)[0], step)[0]


def _derivative(kind: str, context: Context, f: Value, x: Value) -> Value:
    return Differentiation(context, kind, _callable(context, f), x).answer_as_value()


for _kind in ("grad", "value_and_grad", "jacobian", "hessian"):
    define(_kind, partial(_derivative, _kind))


@builtin
def _vjp(context: Context, f: Value, x: Value, ct: Value) -> Value:
    return Differentiation(context, "vjp", _callable(context, f), x, cotangent=ct).answer_as_value()


@builtin
def _jvp(context: Context, f: Value, x: Value, dx: Value) -> Value:
    return Differentiation(context, "jvp", _callable(context, f), x, tangent=dx).answer_as_value()


def _magnitude(context: Context, x: Value) -> Value:
    """Return the largest absolute value among the floats of `x` as an f64, or 0 if it has none."""
    builder, largest = context.builder, list[ir.Atom]()
    zero = ir.constant(0, ir.F64)

    def of_array(array: ir.Atom) -> ir.Atom:
        flat = builder.reshape(builder.map("abs", array), [builder.count(array.shape)])
        return builder.choose(
            builder.apply("greater", flat.shape[0], ir.ZERO),
            lambda: builder.cast(builder.sweep("max", flat), ir.F64),
            lambda: zero,
        )

    for leaf in derivatives.float_atoms(x):
        largest.append(
            of_array(leaf) if leaf.shape else builder.cast(builder.apply("abs", leaf), ir.F64)
        )
    return Tensor(builder.fold("max", largest or [zero]))


def _precision(context: Context, x: Value) -> Value:
    """Return the machine epsilon of the least precise type of float in `x`."""
    kinds = [ir.F64, *(leaf.dtype for leaf in derivatives.float_atoms(x))]
    # A printed program serves both meanings of `real`, so it has to allow for the coarser.
    coarse = ir.F32 in kinds or ir.REAL in kinds
    return Tensor(ir.constant(np.finfo(np.float32 if coarse else np.float64).eps, ir.F64))


define("magnitude", _magnitude, HELPERS)
define("precision", _precision, HELPERS)
