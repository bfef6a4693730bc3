"""Models of an array's attributes, such as `.shape`, and of methods such as `.tolist()`."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import F64, I32, I64, Atom
from chad.lang.python.library import axes
from chad.lang.python.library.arrays import atom_of, dtype_from, is_array, only_element, view_of
from chad.lang.python.values import containers, doubts, views
from chad.lang.python.values.objects import Object, number
from chad.lang.python.values.registry import PROPERTIES, builtin, written
from chad.lang.python.values.state import ReaderState


@builtin("array:item")
def _item(state: ReaderState, a: Object, /, *args: Object) -> Object:
    at = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
    if not at:
        return _as_python(state, only_element(state, a))
    if any(state.type_of(each) is bool for each in at):
        state.fail("the indices of `item` must be integers")
    key = tuple(number(state.integer(each, "an index")) for each in at)
    view = view_of(state, state.call(np.ravel, a) if len(key) == 1 else a)
    if len(key) != len(view.shape):
        state.dead_end("`item` takes one flat index, or an index for each axis", ValueError)
    return _as_python(state, atom_of(state, containers.get(state, view, key)))


@builtin("array:tolist")
def _tolist(state: ReaderState, a: Object, /) -> Object:
    return _as_python(state, atom_of(state, a))


def _as_python(state: ReaderState, atom: Atom) -> Object:
    """Return an IR value as a Python number, or as nested lists of Python numbers."""
    atom = state.builder.cast(
        atom, F64 if atom.dtype.is_float else I64 if atom.dtype is I32 else atom.dtype
    )
    return (
        state.new_list(views.rows_of(state, state.new_array(atom, len(atom.shape), True)))
        if atom.shape
        else number(atom)
    )


@builtin("numpy.shape")
def shape_tuple(state: ReaderState, a: Object) -> Object:
    """Return the shape of an array as a tuple of Python integers."""
    return tuple(number(state.builder.length(each)) for each in view_of(state, a).shape)


@builtin("numpy.ndim")
def _ndim(state: ReaderState, a: Object) -> Object:
    return len(view_of(state, a).shape)


@builtin("numpy.size")
def _size(state: ReaderState, a: Object, axis: Object = None) -> Object:
    shape = view_of(state, a).shape
    counted = shape if axis is None else (shape[axes.one_axis(state, axis, len(shape))],)
    return number(state.builder.count(counted))


def dtype_of(state: ReaderState, a: Object) -> Object:
    """Return the NumPy dtype of an array, a list or a number."""
    return state.dtype(view_of(state, a)).numpy


def _itemsize(state: ReaderState, a: Object) -> int:
    doubts.rule_out(state, doubts.of(a))
    return state.dtype(view_of(state, a)).numpy.itemsize


def _nbytes(state: ReaderState, a: Object) -> Object:
    count, each = state.builder.count(view_of(state, a).shape), ir.constant(_itemsize(state, a))
    return number(state.builder.apply("multiply", count, each))


PROPERTIES.update(
    shape=shape_tuple,
    dtype=dtype_of,
    ndim=_ndim,
    size=_size,
    itemsize=_itemsize,
    nbytes=_nbytes,
    device=lambda state, a: "cpu",
)


@builtin("array:view")
def _view(state: ReaderState, a: Object, /, dtype: Object = ..., type: Object = ...) -> Object:
    if dtype is np.ndarray and type is ...:
        dtype, type = type, dtype
    own = state.dtype(view_of(state, a))
    if type not in (..., np.ndarray) or (dtype is not ... and dtype_from(state, dtype, F64) != own):
        state.fail("a view with another dtype or class is not supported; use `.astype`")
    if dtype is not ...:
        doubts.rule_out(state, doubts.of(a))
    return a


@builtin("array:setflags")
def _setflags(state: ReaderState, a: Object, /, write: Object = None) -> None:
    """Refuse every later write to the memory, since its views have no flags of their own here."""
    if write is None:
        return
    if not is_array(a) or state.store.loops:
        state.fail("`setflags` is supported only on an array with axes, and outside loops")
    if not state.known(write, "`write`"):
        a.cell.locked = a.cell.locked or "this memory has been made read-only; take a `.copy()`"
    elif a.read_only or a.cell.locked:
        state.fail("this array cannot be made writable; take a `.copy()`")


@builtin("array:__array_namespace__")
def _namespace(state: ReaderState, a: Object, /) -> Object:
    return np


@written("array:fill")
def _fill(a: Any, value: Any, /) -> None:
    if np.size(value) != 1 and a.dtype != np.bool_:  # for bools NumPy takes a list's truth
        raise ValueError("`fill` takes one number")
    if np.ndim(value):
        raise NotImplementedError("`fill` takes a number, not an array; use `.item()`")
    a[...] = np.array(value.item() if isinstance(value, np.generic) else value, a.dtype)
