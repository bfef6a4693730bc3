"""Arithmetic by NumPy's rules for types, on scalars and arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.arrays.values import Tensor
from chad.lang.ir import BOOL, F64, I32, I64, Atom, DType
from chad.lang.ops.formulas import Term
from chad.lang.ops.primitives import COMPARISONS, PRIMITIVES
from chad.lang.python.values import bounds, doubts, python_numbers
from chad.lang.python.values.objects import Number, Object
from chad.lang.python.values.state import DTYPES, ReaderState

_ON_BOOLS = {
    "add": "logical_or",
    "multiply": "logical_and",
    "product": "logical_and",
    "max": "logical_or",
    "min": "logical_and",
}


def promoted(numbers: Sequence[Number]) -> tuple[DType, bool]:
    """Return the dtype that NumPy promotes these numbers to, and whether the result is weak."""
    return _promoted(frozenset([(each.atom.dtype, each.weak) for each in numbers]))


@functools.cache
def _promoted(types: frozenset[tuple[DType, bool]]) -> tuple[DType, bool]:
    samples = [dtype.numpy.type(0).item() if weak else dtype.numpy for dtype, weak in types]
    return DTYPES[np.result_type(*samples)], all(weak for _, weak in types)


def merged(numbers: Sequence[Number], atom: Atom | None = None) -> Number:
    """Return a number that stands for any one of these. Without an `atom`, it has a new one."""
    dtype, weak = promoted(numbers)
    atom = atom or ir.Var(dtype, numbers[0].atom.shape)
    origins = frozenset().union(*(each.origins for each in numbers))
    kinds = {_is_numpys_bool(each) for each in numbers if not ir.equals(each.atom, 0)}
    mixed = len(kinds) > 1 or any(each.is_bool_on_some_paths for each in numbers)
    return Number(atom, weak, doubts.about(atom, doubts.values_of(numbers)), origins, mixed)


def _is_numpys_bool(number: Number) -> bool:
    return number.atom.dtype is BOOL and not number.weak


def _refuse_ambiguous_sum(state: ReaderState, operands: Sequence[Number]) -> None:
    """Check that a sum is not of two values that are NumPy's bools on some paths only.

    True plus True is True for NumPy's bools, and 2 for any other type.
    """
    if any(each.is_bool_on_some_paths for each in operands) and all(
        (it.is_bool_on_some_paths or it.atom.dtype is BOOL) and not it.atom.shape for it in operands
    ):
        builder = state.builder
        differ = (
            builder.apply("not_equal", it.atom, ir.constant(1, it.atom.dtype)) for it in operands
        )
        problem = "this may add two of NumPy's bools, which gives a bool; convert them with `int`"
        builder.require(builder.fold("logical_or", differ), problem)


def converted(state: ReaderState, number: Number, dtype: DType) -> Atom:
    """Cast a number. As in NumPy, a Python integer that does not fit is an error."""
    builder, atom = state.builder, state.builder.cast(number.atom, dtype)
    if number.weak and number.atom.dtype is I64 and dtype is I32:
        fits = builder.apply("equal", builder.cast(atom, I64), number.atom)
        builder.require(fits, "this Python integer does not fit an int32", raises=OverflowError)
    return atom


def applied(state: ReaderState, name: str, *atoms: Atom) -> Atom:
    """Apply a primitive with broadcasting. The operands must already have their final dtypes."""
    result = notation.elementwise(state.context, name, *map(Tensor, atoms))
    assert isinstance(result, Tensor)
    return result.atom


def _divided(state: ReaderState, name: str, a: Atom, b: Atom, weak: bool) -> Atom:
    """Apply `//` or `%` to integers. For a divisor of 0, Python raises and NumPy gives 0."""
    builder, zero, one = state.builder, ir.constant(0, b.dtype), ir.constant(1, b.dtype)
    vanishes = applied(state, "equal", b, zero)
    if not b.shape and bounds.is_impossible(builder, vanishes):
        return applied(state, name, a, b)
    if weak:
        bounds.forbid("integer division by zero", ZeroDivisionError, Term(builder, vanishes))
        return applied(state, name, a, b)
    found = applied(state, name, a, applied(state, "where", vanishes, one, b))
    return found if name == "remainder" else applied(state, "where", vanishes, zero, found)


def computed(
    state: ReaderState, name: str, operands: Sequence[Number], python: bool = False
) -> Number:
    """Apply a primitive by NumPy's rules for dtypes.

    With `python`, it acts as an operator does: Python's own numbers give a Python number.
    """
    dtype, weak = promoted(operands)
    primitive, weak = PRIMITIVES[name], weak and python
    if name == "add":
        _refuse_ambiguous_sum(state, operands)
    if dtype is BOOL and not weak and name in _ON_BOOLS:
        name = _ON_BOOLS[name]
    elif dtype is BOOL and primitive.takes in ("number", "float"):
        if not (weak or primitive.gives or name == "divide"):
            problem = "NumPy does not do this to bools; convert them with `.astype(float)`"
            state.fail(problem, TypeError)
        dtype = I64
    inverts = False
    if weak and name == "power" and dtype is I64:
        builder, base = state.builder, operands[0].atom
        exponent = builder.cast(operands[1].atom, I64)
        # Python gives a float for a negative exponent, and the 1 of an exponent 0 is as good.
        positive = builder.decide(builder.apply("greater", exponent, ir.ZERO))
        inverts = positive is ir.FALSE and exponent is not ir.ZERO
        if not inverts and isinstance(base, ir.Const) and base.value == -1:
            operands = [operands[0], Number(builder.apply("abs", exponent), True)]
        elif not inverts and positive is not ir.TRUE:
            python_numbers.check_exponent(builder, builder.cast(base, I64), exponent)
    if not dtype.is_float and (primitive.takes == "float" or inverts):
        dtype = F64
    if dtype is I32 and name in COMPARISONS and any(each.weak for each in operands):
        dtype = I64  # NumPy compares with a Python integer of any size
    atoms = [converted(state, each, dtype) for each in operands]
    if dtype.is_integer and name in ("floor_divide", "remainder"):
        result = _divided(state, name, atoms[0], atoms[1], weak)
    else:
        result = applied(state, name, *atoms)
    if not weak:
        state.host.contexts.check(name, atoms, result)
    if weak and dtype is I64:
        python_numbers.check_integers(state.builder, name, atoms, result)
    elif weak and dtype is F64 and state.floats_raise:
        python_numbers.check_floats(state.builder, name, atoms, result)
    if primitive.takes == "float" or inverts or not result.dtype.is_float:
        return Number(result, weak)
    if (found := doubts.inherited(operands)) and name in ("floor_divide", "remainder"):
        if not atoms[0].shape:  # a float of over 53 bits has lost the integer's last digits
            size = state.builder.apply("abs", atoms[0])
            doubts.rule_out(
                state, found, state.builder.apply("less", size, ir.constant(2.0**53, dtype))
            )
    return Number(result, weak, found)


def elementwise(state: ReaderState, name: str, *operands: Object) -> Object:
    """Apply a primitive to any values, as a NumPy function does."""
    return state.wrap(
        computed(state, name, [state.numeric(each, f"`{name}`") for each in operands]).atom
    )


def selected(state: ReaderState, test: Atom, a: Number, b: Number) -> Atom:
    """Return `np.where(test, a, b)`."""
    dtype, _ = promoted([a, b])
    return applied(state, "where", test, *(state.builder.cast(each.atom, dtype) for each in (a, b)))
