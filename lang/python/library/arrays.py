"""NumPy's arrays on the IR: making, copying and converting them."""

from __future__ import annotations

import ast
import math
from functools import partial

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.ir import BOOL, F64, I32, I64, ONE, ZERO, Atom, DType
from chad.lang.python.library import axes
from chad.lang.python.values import containers, indexing, lists, operators, result_types
from chad.lang.python.values.objects import Array, Object, Rows, number
from chad.lang.python.values.registry import PROPERTIES, builtin, define
from chad.lang.python.values.state import DTYPES, ReaderState


def atom_of(state: ReaderState, value: Object) -> Atom:
    return state.numeric(value, "NumPy").atom


def is_array(value: Object) -> bool:
    """Tell whether a value is a NumPy array, and not a list or a number."""
    return isinstance(value, Array) and not value.lists


def view_of(state: ReaderState, value: Object) -> Array:
    """Return an array itself, and a list or a number as a new array."""
    if isinstance(value, Array) and not value.lists:
        return value
    made = state.new_array(atom_of(state, value))
    # See Note [Arrays with no axes].
    state.viewed += [(site, made.cell) for site in result_types.origins(value)]
    return made


def linked(state: ReaderState, result: Object, a: Object) -> Object:
    """Mark a copy of ours where NumPy may give a view of `a`. See Note [Aliases]."""
    if isinstance(result, Array) and is_array(a):
        result.cell.links.update((each, each.content) for each in (a.cell, *a.cell.links))
    return result


# Converting


def _dtype(state: ReaderState, dtype: Object, default: DType) -> DType:
    try:
        return default if dtype is None else DTYPES[np.dtype(dtype)]
    except (KeyError, TypeError, ValueError):
        state.fail("this dtype is not supported; use float64, float32, int64, int32 or bool")


def _cast(state: ReaderState, atom: Atom, dtype: Object) -> Atom:
    wanted = _dtype(state, dtype, atom.dtype)
    return state.as_bool(atom) if wanted is BOOL else state.builder.cast(atom, wanted)


def _require_fit(state: ReaderState, value: Object, dtype: DType) -> None:
    """NumPy lets its own numbers wrap when they become integers, but raises for Python's."""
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
    """Return a new array with these elements, in that dtype if one is given."""
    atom = _cast(state, atom_of(state, a), dtype)
    if dtype is not None and atom.dtype.is_integer and not is_array(a):
        _require_fit(state, a, atom.dtype)
    return state.wrap(atom)


@builtin("numpy.copy array:copy")
def _copy(state: ReaderState, a: Object, /) -> Object:
    return copied(state, a)


@builtin("numpy.asarray numpy.asanyarray")
def _asarray(state: ReaderState, a: Object, /, dtype: Object = None) -> Object:
    keeps = is_array(a) and _dtype(state, dtype, state.dtype(a)) is state.dtype(a)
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
    found = copied(state, a, dtype) if copies else _asarray(state, a, dtype)
    if copy is not None and not copies and found is not a:
        if not atom_of(state, found).shape:
            state.fail("`copy=False` is not supported for a number; use `np.asarray`")
        state.dead_end("this array cannot be made without a copy; use `np.asarray`", ValueError)
    missing = state.known(ndmin, "`ndmin`") - len(view_of(state, found).shape) if ndmin else 0
    return containers.get(state, view_of(state, found), (None,) * missing) if missing > 0 else found


@builtin("array:astype")
def _astype(state: ReaderState, a: Object, /, dtype: Object, *, copy: Object = True) -> Object:
    convert = copied if copy is not None and state.known(copy, "`copy`") else _asarray
    return convert(state, a, float if dtype is None else dtype)


@builtin("numpy.ascontiguousarray")
def _contiguous(state: ReaderState, a: Object, /, dtype: Object = None) -> Object:
    """NumPy copies or not by the layout, which we do not know."""
    return linked(state, _array(state, a, dtype, ndmin=1), a)


def _as_scalar_type(dtype: str, state: ReaderState, value: Object, /) -> Object:
    return _asarray(state, value, dtype)


@builtin("array:item")
def _item(state: ReaderState, a: Object, /) -> Object:
    return _as_python(state, only_element(state, a))


def only_element(state: ReaderState, a: Object) -> Atom:
    atom = atom_of(state, a)
    state.same_size(state.builder.count(atom.shape), ONE, "this needs an array of one element")
    return state.builder.index(atom, [ZERO] * len(atom.shape))


@builtin("array:tolist")
def _tolist(state: ReaderState, a: Object, /) -> Object:
    return _as_python(state, atom_of(state, a))


def _as_python(state: ReaderState, atom: Atom) -> Object:
    atom = state.builder.cast(
        atom, F64 if atom.dtype.is_float else I64 if atom.dtype is I32 else atom.dtype
    )
    return (
        state.new_box(list, state.rows_of(state.new_array(atom, len(atom.shape), True)))
        if atom.shape
        else number(atom)
    )


# Making arrays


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
    return _full(state, shape, indexing.picked(state, state.new_array(value), [ZERO]))


@builtin("numpy.full_like")
def _full_like(state: ReaderState, a: Object, fill_value: Object, dtype: Object = None) -> Object:
    return _full(
        state, _shape(state, a), fill_value, _dtype_of(state, a) if dtype is None else dtype
    )


def _filled(value: float, state: ReaderState, shape: Object, dtype: Object = None) -> Object:
    return _full(state, shape, value, dtype)


def _filled_like(value: float, state: ReaderState, a: Object, dtype: Object = None) -> Object:
    return _full_like(state, a, value, dtype)


@builtin("numpy.arange")
def _arange(
    state: ReaderState, start: Object, stop: Object = None, step: Object = 1, dtype: Object = None
) -> Object:
    start, stop = (0, start) if stop is None else (start, stop)
    builder, apply = state.builder, state.builder.apply
    given = [state.scalar(each, "`arange`") for each in (start, stop, step)]
    has_floats = any(each.atom.dtype.is_float for each in given)
    if (wanted := _dtype(state, dtype, F64 if has_floats else I64)) is BOOL:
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
    # NumPy converts the first two numbers to the dtype, and goes on by their difference.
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


# Asking about an array


@builtin("numpy.finfo")
def _finfo(state: ReaderState, dtype: Object, /) -> Object:
    if dtype not in (float, np.float64, np.float32):
        state.fail("`finfo` takes float64 or float32")
    return np.finfo(dtype)


@builtin("numpy.shape")
def _shape(state: ReaderState, a: Object) -> Object:
    return tuple(number(state.builder.length(each)) for each in view_of(state, a).shape)


@builtin("numpy.ndim")
def _ndim(state: ReaderState, a: Object) -> Object:
    return len(view_of(state, a).shape)


@builtin("numpy.size")
def _size(state: ReaderState, a: Object, axis: Object = None) -> Object:
    shape = view_of(state, a).shape
    counted = shape if axis is None else (shape[axes.one_axis(state, axis, len(shape))],)
    return number(state.builder.count(counted))


def _dtype_of(state: ReaderState, a: Object) -> Object:
    return state.dtype(view_of(state, a)).numpy


for _name, _value in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    define(f"numpy.{_name}", partial(_filled, _value))
    define(f"numpy.{_name}_like", partial(_filled_like, _value))
for _name in ("float64", "float32", "int64", "int32"):
    define(f"numpy.{_name}", partial(_as_scalar_type, _name))
PROPERTIES.update(shape=_shape, dtype=_dtype_of, real=lambda state, a: a, ndim=_ndim, size=_size)
