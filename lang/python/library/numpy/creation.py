"""Models of NumPy's functions that create arrays: from data, shapes, ranges and diagonals."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any, Literal

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.ir import BOOL, F64, I64, ONE, ZERO
from chad.lang.python.library import axes, intrinsics
from chad.lang.python.library.arrays import atom_of, copied, dtype_from, is_array, linked, view_of
from chad.lang.python.library.numpy.ndarray import dtype_of, shape_tuple
from chad.lang.python.values import containers, operators, views
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState

# From existing data


@builtin("numpy.copy array:copy")
def _copy(state: ReaderState, a: Object, /) -> Object:
    return copied(state, a)


@builtin("numpy.asarray numpy.asanyarray")
def asarray(state: ReaderState, a: Object, /, dtype: Object = None) -> Object:
    """Return `a` itself if it is an array of this dtype, and else a new array."""
    keeps = is_array(a) and dtype_from(state, dtype, state.dtype(a)) is state.dtype(a)
    return a if keeps else copied(state, a, dtype)


@builtin("numpy.array")
def _array(
    state: ReaderState,
    a: Object,
    /,
    dtype: Object = None,
    *,
    copy: Object = True,
    ndmin: Object = 0,
) -> Object:
    copies = copy is not None and state.known(copy, "`copy`")
    found = copied(state, a, dtype) if copies else asarray(state, a, dtype)
    if copy is not None and not copies and found is not a:
        if not atom_of(state, found).shape:
            state.fail("`copy=False` is not supported for a number; use `np.asarray`")
        state.dead_end("this array cannot be made without a copy; use `np.asarray`", ValueError)
    missing = state.known(ndmin, "`ndmin`") - len(view_of(state, found).shape) if ndmin else 0
    return containers.get(state, view_of(state, found), (None,) * missing) if missing > 0 else found


@builtin("numpy.ascontiguousarray")
def _contiguous(state: ReaderState, a: Object, /, dtype: Object = None) -> Object:
    """Return a copy that may be an alias: NumPy decides by the memory layout, which is unknown."""
    return linked(state, _array(state, a, dtype, ndmin=1), a)


@written("numpy.fromiter")
def _fromiter(items: Any, /, dtype: Any) -> Any:
    found = np.array(list(items), float if dtype is None else dtype)
    if found.ndim != 1:  # NumPy raises too, except that for bools it takes each item's truth
        raise NotImplementedError("the items for `fromiter` must be numbers")
    return found


# From a shape and a value


@builtin("numpy.full")
def _full(state: ReaderState, shape: Object, fill_value: Object, dtype: Object = None) -> Object:
    builder, sizes = state.builder, axes.shape_of(state, shape)
    value = atom_of(state, copied(state, fill_value, dtype))
    if not value.shape:
        return state.wrap(builder.fill(sizes, value))
    if len(value.shape) <= len(sizes):
        notation.require_stretches(state.context, value.shape, tuple(sizes))
        return state.wrap(
            builder.array(
                sizes, lambda at: builder.index(value, notation.stretched(value.shape, at))
            )
        )
    state.same_size(value.shape[0], ONE, "the value to fill with has more axes than the array")
    return _full(state, shape, views.picked(state, state.new_array(value), [ZERO]))


@builtin("numpy.full_like")
def _full_like(state: ReaderState, a: Object, fill_value: Object, dtype: Object = None) -> Object:
    return _full(
        state, shape_tuple(state, a), fill_value, dtype_of(state, a) if dtype is None else dtype
    )


def _filled(value: float, state: ReaderState, shape: Object, dtype: Object = None) -> Object:
    return _full(state, shape, value, dtype)


def _filled_like(value: float, state: ReaderState, a: Object, dtype: Object = None) -> Object:
    return _full_like(state, a, value, dtype)


for _name, _value in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    define(f"numpy.{_name}", partial(_filled, _value))
    define(f"numpy.{_name}_like", partial(_filled_like, _value))


# Matrices


@written("numpy.eye")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows = np.arange(intrinsics.size(N, "a size"))
    columns = rows if M is None else np.arange(intrinsics.size(M, "a size"))
    return (rows[:, None] + intrinsics.integer(k, "`k`") == columns).astype(dtype)


@written("numpy.identity")
def _identity(n: Any, dtype: Any = None) -> Any:
    return np.eye(n, dtype=dtype)


@written("numpy.diag")
def _diag(v: Any, k: Any = 0) -> Any:
    v, k = np.asarray(v), intrinsics.integer(k, "`k`")
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("`diag` takes a vector or a matrix")
    if k:
        v = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(np.eye(len(v), k=k, dtype=bool), v, False)


def on_or_below(rows: Any, columns: Any, k: Any) -> Any:
    """Return a matrix of bools that is true on and below its `k`th diagonal."""
    rows, columns = intrinsics.integer(rows, "a size"), intrinsics.integer(columns, "a size")
    return np.arange(rows)[:, None] + intrinsics.integer(k, "`k`") >= np.arange(columns)


def _lower_mask(m: Any, k: Any) -> Any:
    """Return the mask of `np.tril(m, k)`. A vector is repeated in each row of a square."""
    if np.ndim(m) == 0:
        raise TypeError("`tril` and `triu` need a matrix or a vector")
    return on_or_below(np.shape(m)[-2:][0], np.shape(m)[-1], k)


@written("numpy.tril")
def _tril(m: Any, k: Any = 0) -> Any:
    return np.where(_lower_mask(m, k), m, False)


@written("numpy.triu")
def _triu(m: Any, k: Any = 0) -> Any:
    return np.where(_lower_mask(m, k - 1), False, m)


@written("numpy.vander")
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    if np.ndim(x) != 1:
        raise ValueError("`vander` needs a vector")
    powers = np.arange(len(x) if N is None else intrinsics.size(N, "`N`"))
    return np.asarray(x)[:, None] ** (powers if increasing else powers[::-1])


# Ranges and grids


@builtin("numpy.arange")
def _arange(
    state: ReaderState, start: Object, stop: Object = None, step: Object = 1, dtype: Object = None
) -> Object:
    start, stop = (0, start) if stop is None else (start, stop)
    builder, apply = state.builder, state.builder.apply
    given = [state.scalar(each, "`arange`") for each in (start, stop, step)]
    has_floats = any(each.atom.dtype.is_float for each in given)
    if (wanted := dtype_from(state, dtype, F64 if has_floats else I64)) is BOOL:
        state.fail("`arange` of bools is not supported; use `.astype(bool)`")
    moves = apply("not_equal", builder.cast(given[2].atom, F64), ir.constant(0, F64))
    raises = ZeroDivisionError if all(each.weak for each in given) else ValueError
    builder.require(moves, "the step of `arange` cannot be zero", raises=raises)
    if not has_floats:
        rows = containers.counted(state, *(builder.cast(each.atom, I64) for each in given))
        return state.wrap(builder.cast(atom_of(state, rows), wanted))

    def computed(op: ast.operator, a: Object, b: Object) -> Object:
        return operators.binary(state, op, a, b)

    steps = atom_of(state, computed(ast.Div(), computed(ast.Sub(), stop, start), step))
    fits = apply("less", apply("abs", steps), ir.constant(2.0**63, steps.dtype))
    builder.require(fits, "`arange` cannot give this many numbers", raises=ValueError)
    # NumPy converts the first two numbers to the dtype, and uses their difference as the step.
    first, second = (
        builder.cast(atom_of(state, each), wanted)
        for each in (start, computed(ast.Add(), start, step))
    )
    stride = apply("subtract", second, first)
    values = state.build(
        [builder.cast(apply("ceil", steps), I64)],
        lambda at: apply("add", first, apply("multiply", builder.cast(at[0], wanted), stride)),
    )
    return state.wrap(values)


@written("numpy.linspace")
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    num, kind = intrinsics.size(num, "`num`"), intrinsics.common_dtype(start, stop, 1.0)
    start, stop = np.asarray(start, kind), np.asarray(stop, kind)
    span = stop - start
    steps = np.arange(num)[(slice(None),) + (None,) * span.ndim]
    spaced = start + steps.astype(kind) * (span / max(num - 1 if endpoint else num, 1))
    if endpoint:
        spaced = np.where((steps == num - 1) & (steps > 0), stop, spaced)
    if dtype is None:
        return spaced
    return (np.floor(spaced) if np.zeros((), dtype).dtype.kind == "i" else spaced).astype(dtype)


@written("numpy.logspace")
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):
        raise NotImplementedError("`logspace` takes one base; use `base ** np.linspace(...)`")
    return np.power(base, np.linspace(start, stop, num, endpoint))


def on_axis(vector: Any, axis: Any, rank: Any) -> Any:
    """Return a view of a vector that has `rank` axes, all of length 1 except `axis`."""
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - 1 - axis)]


@written("numpy.meshgrid")
def _meshgrid(*xi: Any, indexing: Literal["xy", "ij"] = "xy") -> Any:
    shape = tuple([np.size(each) for each in xi])
    grids = [
        np.broadcast_to(on_axis(np.ravel(each), k, len(xi)), shape).copy()
        for k, each in enumerate(xi)
    ]
    swapped = indexing == "xy" and len(xi) > 1
    return tuple([np.swapaxes(each, 0, 1) if swapped else each for each in grids])
