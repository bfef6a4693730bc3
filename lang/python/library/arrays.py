"""Helpers that turn the arguments of NumPy's functions into arrays, and copy or convert them."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, TypeGuard, cast

import numpy as np

from chad.lang import ir
from chad.lang.ir import BOOL, F64, I64, ONE, ZERO, Atom, DType
from chad.lang.python.values import lists, result_types
from chad.lang.python.values.objects import Array, Object, Rows
from chad.lang.python.values.state import DTYPES, ReaderState


def atom_of(state: ReaderState, value: Object) -> Atom:
    """Return the IR value of a number, an array or nested lists of numbers."""
    return state.numeric(value, "NumPy").atom


def is_array(value: Object) -> TypeGuard[Array]:
    """Tell whether a value is a NumPy array, and not a list or a number."""
    return isinstance(value, Array) and not value.lists


def view_of(state: ReaderState, value: Object) -> Array:
    """Return the value if it is an array, and else a new array made of the list or the number."""
    if isinstance(value, Array) and not value.lists:
        return value
    made = state.new_array(atom_of(state, value))
    # See Note [Arrays with no axes].
    state.viewed += [(site, made.cell) for site in result_types.origins(value)]
    return made


def target_of(state: ReaderState, value: Object, what: str) -> Array:
    """Return the array that a function writes to, or reject any other value."""
    result_types.need_array(state, value)
    if not is_array(value):
        state.wrong(f"{what} must be an array", value)
    return value


def linked(state: ReaderState, result: Object, a: Object) -> Object:
    """Return `result`, marked as possibly sharing memory with `a`. See Note [Aliases].

    Use this where chad makes a copy, but NumPy may give a view of `a`.
    """
    if isinstance(result, Array) and is_array(a):
        result.cell.links.update((each, each.content) for each in (a.cell, *a.cell.links))
    return result


def dtype_from(state: ReaderState, dtype: Object, default: DType) -> DType:
    """Return the IR's type for a `dtype` argument, or `default` if the argument is None."""
    try:
        return default if dtype is None else DTYPES[np.dtype(cast(Any, dtype))]
    except (KeyError, TypeError, ValueError) as error:
        if isinstance(error, KeyError) and error.args[0].kind == "c":
            state.needs_real("this `dtype`")
        state.fail("this dtype is not supported; use float64, float32, int64, int32 or bool")


def _cast(state: ReaderState, atom: Atom, dtype: Object) -> Atom:
    wanted = dtype_from(state, dtype, atom.dtype)
    return state.as_bool(atom) if wanted is BOOL else state.builder.cast(atom, wanted)


def _require_fit(state: ReaderState, value: Object, dtype: DType) -> None:
    """Check that the Python numbers in a value fit an integer dtype.

    NumPy raises for a Python number that does not fit, but lets its own numbers wrap around.
    """
    content = lists.items(state, value) if lists.is_list(value) else value
    if isinstance(content, tuple):
        for each in content:
            _require_fit(state, each, dtype)
        return
    builder, found = state.builder, state.numeric(value, "NumPy")
    is_weak = found.weak or (isinstance(content, Rows) and content.array and content.array.weak)
    if not is_weak or found.atom.dtype in (dtype, BOOL):
        return
    floats, limit = builder.cast(found.atom, F64), 2.0 ** (8 * dtype.numpy.itemsize - 1)

    def is_outside(x: Atom) -> Atom:
        above = builder.apply("greater_equal", x, ir.constant(limit, F64))
        lowest = min(-limit - 1, math.nextafter(-limit, -math.inf))
        return builder.apply(
            "logical_or", above, builder.apply("less_equal", x, ir.constant(lowest, F64))
        )

    for is_bad, message, raises in (
        (partial(builder.apply, "isnan"), "NaN cannot be converted to an integer", ValueError),
        (is_outside, f"this number does not fit {dtype.numpy}", OverflowError),
    ):
        count = builder.total(
            floats.shape,
            lambda at, is_bad=is_bad: builder.cast(is_bad(builder.index(floats, at)), I64),  # type: ignore[misc]
        )
        builder.require(builder.apply("equal", count, ZERO), message, raises=raises)


def copied(state: ReaderState, a: Object, /, dtype: Object = None) -> Object:
    """Return a new array with the elements of `a`, converted to `dtype` if one is given."""
    atom = _cast(state, atom_of(state, a), dtype)
    if dtype is not None and atom.dtype.is_integer and not is_array(a):
        _require_fit(state, a, atom.dtype)
    return state.wrap(atom)


def only_element(state: ReaderState, a: Object) -> Atom:
    """Return the element of an array, after checking that it has exactly one."""
    atom = atom_of(state, a)
    state.same_size(state.builder.count(atom.shape), ONE, "the array must have exactly one element")
    return state.builder.index(atom, [ZERO] * len(atom.shape))
