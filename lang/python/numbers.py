"""Arithmetic by NumPy's rules for types, on scalars and arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from chad.lang import arrays, ir
from chad.lang.ir import BOOL, F64, I64, Atom, DType
from chad.lang.primitives import PRIMITIVES
from chad.lang.python.objects import Number, Object
from chad.lang.python.run import DTYPES, Run
from chad.lang.values import Tensor

_ON_BOOLS = {
    "add": "logical_or",
    "multiply": "logical_and",
    "product": "logical_and",
    "max": "logical_or",
    "min": "logical_and",
}
_MAY_OVERFLOW = ("add", "subtract", "multiply", "product", "power")
_SMALL_STEP = 1 << 20


def promoted(numbers: Sequence[Number]) -> tuple[DType, bool]:
    """The type in which they meet, and whether it is weak."""
    samples = [
        each.atom.dtype.numpy.type(0).item() if each.weak else each.atom.dtype.numpy
        for each in numbers
    ]
    return DTYPES[np.result_type(*samples)], all(each.weak for each in numbers)


def applied(run: Run, name: str, *atoms: Atom) -> Atom:
    """With broadcasting. The operands have their final types."""
    result = arrays.elementwise(run.context, name, *map(Tensor, atoms))
    assert isinstance(result, Tensor)
    return result.atom


def computed(run: Run, name: str, operands: Sequence[Number], python: bool = False) -> Number:
    """`python` is for an operator, which keeps Python's own numbers as such."""
    dtype, weak = promoted(operands)
    primitive, weak = PRIMITIVES[name], weak and python
    if dtype is BOOL and not weak and name in _ON_BOOLS:
        name = _ON_BOOLS[name]
    elif dtype is BOOL and primitive.takes in ("number", "float"):
        if not (weak or primitive.gives or name == "divide"):
            run.fail("NumPy does not do this to bools; convert them with `.astype(float)`")
        dtype = I64
    inverts = False
    if weak and name == "power" and dtype is I64:
        builder, base = run.builder, operands[0].atom
        exponent = builder.cast(operands[1].atom, I64)
        # Python gives a float for a negative exponent, and the 1 of an exponent 0 is as good.
        positive = builder.decide(builder.apply("greater", exponent, ir.ZERO))
        inverts = positive is ir.FALSE and exponent is not ir.ZERO
        if not inverts and isinstance(base, ir.Const) and base.value == -1:
            operands = [operands[0], Number(builder.apply("abs", exponent), True)]
    if not dtype.is_float and (primitive.takes == "float" or inverts):
        dtype = F64
    atoms = [run.builder.cast(each.atom, dtype) for each in operands]
    result = applied(run, name, *atoms)
    if weak and dtype is I64 and name in _MAY_OVERFLOW:
        _refuse_overflow(run, name, atoms, result)
    return Number(result, weak)


def _refuse_overflow(run: Run, name: str, operands: Sequence[Atom], result: Atom) -> None:
    """Python's integers grow where ours would wrap. Positions and counters cannot get that far."""
    builder = run.builder
    steps = any(isinstance(each, ir.Const) and abs(each.value) < _SMALL_STEP for each in operands)
    polynomial = builder.ranges.polynomial(result)
    counted = name != "power" and builder.ranges.is_small(polynomial) and polynomial.degree
    if not (counted or (steps and name in ("add", "subtract"))):
        size = builder.apply(
            "abs", builder.apply(name, *(builder.cast(each, F64) for each in operands))
        )
        fits = builder.apply("less", size, ir.constant(2.0**63 - 2**11, F64))
        builder.require(fits, "this integer does not fit 64 bits; compute with floats")


def elementwise(run: Run, name: str, *operands: Object) -> Object:
    """As a NumPy function does it."""
    return run.wrap(computed(run, name, [run.numeric(each, f"`{name}`") for each in operands]).atom)


def selected(run: Run, test: Atom, a: Number, b: Number) -> Atom:
    dtype, _ = promoted([a, b])
    return applied(run, "where", test, *(run.builder.cast(each.atom, dtype) for each in (a, b)))
