"""Models of NumPy's functions that create arrays: from data, shapes, ranges and diagonals."""

from __future__ import annotations

import ast
import enum
from functools import partial
from typing import Any, Literal

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.ir import BOOL, F64, I64, ONE, ZERO
from chad.lang.python.library import axes, intrinsics, layouts
from chad.lang.python.library.arrays import atom_of, copied, dtype_from, is_array, linked, view_of
from chad.lang.python.library.numpy.ndarray import dtype_of, shape_tuple
from chad.lang.python.values import containers, lists, operators, views
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, define, written
from chad.lang.python.values.state import ReaderState

# From existing data


@builtin("numpy.copy")
def _copy(state: ReaderState, a: Object, /, order: Object = "K") -> Object:
    return layouts.laid_out(state, copied(state, a), layouts.checked(state, order), a)


@builtin("array:copy")
def _copy_method(state: ReaderState, a: Object, /, order: Object = "C") -> Object:
    return _copy(state, a, layouts.checked(state, order, "C"))


@builtin("numpy.asarray numpy.asanyarray")
def asarray(
    state: ReaderState,
    a: Object,
    /,
    dtype: Object = None,
    order: Object = None,
    *,
    copy: Object = None,
) -> Object:
    """Return `a` itself if it is an array of this dtype and order, and else a new array."""
    order = layouts.checked(state, order)
    if isinstance(copy, enum.Enum):  # NumPy's own, whose values are True, False and 2
        copy = {1: True, 0: False, 2: None}[copy.value]
    must_copy = copy is not None and state.known(copy, "`copy`")
    must_share = copy is not None and not must_copy
    if must_copy or not is_array(a) or dtype_from(state, dtype, state.dtype(a)) != state.dtype(a):
        found = layouts.laid_out(state, copied(state, a, dtype), order, a)
        if must_share and not atom_of(state, found).shape:
            state.fail("`copy=False` is not supported for a number; use `np.asarray`")
        if must_share:
            state.dead_end("this array cannot be made without a copy; use `np.asarray`", ValueError)
        return found
    if order in "AK" or order in layouts.orders_of(state, a):
        return a
    if must_share:
        layouts.refuse_without_copy(state)
    # NumPy copies the array unless it has this layout already, and we cannot tell which.
    return linked(state, layouts.laid_out(state, copied(state, a), order), a)


@builtin("numpy.array")
def _array(
    state: ReaderState,
    a: Object,
    /,
    dtype: Object = None,
    *,
    copy: Object = True,
    order: Object = "K",
    ndmin: Object = 0,
) -> Object:
    found = asarray(state, a, dtype, order, copy=copy)
    missing = state.known(ndmin, "`ndmin`") - len(view_of(state, found).shape) if ndmin else 0
    return containers.get(state, view_of(state, found), (None,) * missing) if missing > 0 else found


def _contiguous(order: str, state: ReaderState, a: Object, /, dtype: Object = None) -> Object:
    """Return a copy that may be an alias: NumPy decides by the memory layout, which is unknown."""
    view = view_of(state, a) if lists.is_number(a) else a
    return linked(state, _array(state, a, dtype, order=order, ndmin=1), view)


define("numpy.ascontiguousarray", partial(_contiguous, "C"))
define("numpy.asfortranarray", partial(_contiguous, "F"))


@written("numpy.asarray_chkfinite")
def _asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    a = np.asarray(a, dtype, order)
    if intrinsics.holds_anywhere(~np.isfinite(a)):
        raise ValueError("this array must not contain infinities or NaN")
    return a


_REQUIREMENTS = {
    **dict.fromkeys(("C", "C_CONTIGUOUS", "CONTIGUOUS"), "C"),
    **dict.fromkeys(("F", "F_CONTIGUOUS", "FORTRAN"), "F"),
    **{each: each[0] for each in ("A", "ALIGNED", "W", "WRITEABLE", "O", "OWNDATA")},
    **dict.fromkeys(("E", "ENSUREARRAY"), "E"),
}


@builtin("numpy.require")
def _require(
    state: ReaderState, a: Object, dtype: Object = None, requirements: Object = None
) -> Object:
    given = () if requirements is None else containers.iterated(state, requirements)
    wanted = set()
    for each in containers.unrolled(state, given, "the number of requirements"):
        if not isinstance(each, str) or each.upper() not in _REQUIREMENTS:
            state.fail("a requirement must be one of NumPy's flags, such as 'C' or 'W'", KeyError)
        wanted.add(_REQUIREMENTS[each.upper()])
    if {"C", "F"} <= wanted:
        state.dead_end("an array cannot be required in both orders", ValueError)
    found = asarray(state, a, dtype, next((each for each in "CF" if each in wanted), "K"))
    # NumPy copies an array that lacks one of these flags, and we do not know them.
    return linked(state, copied(state, found), found) if wanted & {"W", "O"} else found


@written("numpy.fromiter")
def _fromiter(items: Any, /, dtype: Any, count: Any = -1) -> Any:
    if count < -1:
        raise NotImplementedError("the `count` of `fromiter` must be -1, or not negative")
    found = np.array(list(items), float if dtype is None else dtype)
    if 0 <= count < len(found):
        raise NotImplementedError("`fromiter` must take all of its items; slice them first")
    if found.ndim != 1:  # NumPy raises too, except that for bools it takes each item's truth
        raise NotImplementedError("the items for `fromiter` must be numbers")
    if len(found) < count:
        raise ValueError("`fromiter` has fewer items than its `count`")
    return found


# From a shape and a value


@builtin("numpy.full")
def _full(
    state: ReaderState, shape: Object, fill_value: Object, dtype: Object = None, order: Object = "C"
) -> Object:
    order = layouts.checked(state, order, "C", "CF")
    return layouts.laid_out(state, _repeated(state, shape, fill_value, dtype), order)


def _repeated(
    state: ReaderState, shape: Object, fill_value: Object, dtype: Object = None
) -> Object:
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
    return _repeated(state, shape, views.picked(state, state.new_array(value), [ZERO]))


@builtin("numpy.full_like")
def _full_like(
    state: ReaderState,
    a: Object,
    fill_value: Object,
    dtype: Object = None,
    order: Object = "K",
    *,
    shape: Object = None,
) -> Object:
    sizes, order = shape_tuple(state, a) if shape is None else shape, layouts.checked(state, order)
    made = _repeated(state, sizes, fill_value, dtype_of(state, a) if dtype is None else dtype)
    return layouts.laid_out(state, made, order, a) if shape is None or order in "CF" else made


def _filled(
    value: float, state: ReaderState, shape: Object, dtype: Object = None, order: Object = "C"
) -> Object:
    return _full(state, shape, value, dtype, order)


def _filled_like(
    value: float,
    state: ReaderState,
    a: Object,
    dtype: Object = None,
    order: Object = "K",
    *,
    shape: Object = None,
) -> Object:
    return _full_like(state, a, value, dtype, order, shape=shape)


@builtin("numpy.ndarray")
def _ndarray(
    state: ReaderState, shape: Object, dtype: Object = None, *, order: Object = None
) -> Object:
    return _full(state, shape, 0.0, dtype, "F" if layouts.checked(state, order) == "F" else "C")


for _name, _value in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    define(f"numpy.{_name}", partial(_filled, _value))
    define(f"numpy.{_name}_like", partial(_filled_like, _value))


# Matrices


@written("numpy.eye")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Any:
    rows = np.arange(intrinsics.size(N, "a size"))
    columns = rows if M is None else np.arange(intrinsics.size(M, "a size"))
    ones = rows[:, None] + intrinsics.integer(k, "`k`") == columns
    return np.full(ones.shape, ones, float if dtype is None else dtype, order)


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


@written("numpy.tri")
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return on_or_below(N, N if M is None else M, k).astype(dtype)


@written("numpy.diagflat")
def _diagflat(v: Any, k: Any = 0) -> Any:
    return np.diag(np.ravel(v), k)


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
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    num, kind = intrinsics.size(num, "`num`"), intrinsics.common_dtype(start, stop, 1.0)
    start, stop = np.asarray(start, kind), np.asarray(stop, kind)
    span, gaps = stop - start, num - 1 if endpoint else num
    steps = np.arange(num)[(slice(None),) + (None,) * span.ndim]
    spaced = start + steps.astype(kind) * (span / max(gaps, 1))
    if endpoint:
        spaced = np.where((steps == num - 1) & (steps > 0), stop, spaced)
    if dtype is not None:
        is_whole = np.zeros((), dtype).dtype.kind == "i"
        spaced = (np.floor(spaced) if is_whole else spaced).astype(dtype)
    spaced = np.moveaxis(spaced, 0, axis)
    if retstep and gaps < 1:
        raise NotImplementedError("`retstep` needs enough points to have a step")
    return (spaced, span / gaps) if retstep else spaced


@written("numpy.logspace")
def _logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if np.ndim(base):
        raise NotImplementedError("`logspace` takes one base; use `base ** np.linspace(...)`")
    return np.asarray(np.power(base, np.linspace(start, stop, num, endpoint, axis=axis)), dtype)


@written("numpy.geomspace")
def _geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: Any = 0
) -> Any:
    start, stop = np.asarray(start, float), np.asarray(stop, float)
    if intrinsics.holds_anywhere(start == 0) or intrinsics.holds_anywhere(stop == 0):
        raise ValueError("`geomspace` cannot start or stop at zero")
    if dtype is not None and np.zeros((), dtype).dtype.kind != "f":
        raise NotImplementedError("whole numbers from `geomspace` depend on rounding; use floats")
    sign = np.sign(start)
    found = sign * np.logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    steps = on_axis(np.arange(len(found)), 0, found.ndim)
    if endpoint:
        found = np.where(steps == len(found) - 1, stop / sign * sign, found)
    return np.asarray(np.moveaxis(np.where(steps == 0, start, found), 0, axis), dtype)


def on_axis(vector: Any, axis: Any, rank: Any) -> Any:
    """Return a view of a vector that has `rank` axes, all of length 1 except `axis`."""
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - 1 - axis)]


@written("numpy.meshgrid")
def _meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> Any:
    grids = [on_axis(np.reshape(each, -1), k, len(xi)) for k, each in enumerate(xi)]
    if indexing == "xy" and len(xi) > 1:
        grids = [np.swapaxes(each, 0, 1) for each in grids]
    if not copy:
        if sparse:  # the versions of NumPy differ in whether they give a list
            raise NotImplementedError("`sparse=True` is not supported with `copy=False`")
        return np.broadcast_arrays(*grids)
    shape = np.broadcast_shapes(*[each.shape for each in grids])
    return tuple([(each if sparse else np.broadcast_to(each, shape)).copy() for each in grids])
