"""Models of an array's attributes, such as `.shape`, and of methods such as `.tolist()`."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.ir import F64, I32, I64, Atom
from chad.lang.python.library import axes
from chad.lang.python.library.arrays import atom_of, only_element, view_of
from chad.lang.python.values import views
from chad.lang.python.values.objects import Object, number
from chad.lang.python.values.registry import PROPERTIES, builtin, written
from chad.lang.python.values.state import ReaderState


@builtin("array:item")
def _item(state: ReaderState, a: Object, /) -> Object:
    return _as_python(state, only_element(state, a))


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


PROPERTIES.update(
    shape=shape_tuple, dtype=dtype_of, real=lambda state, a: a, ndim=_ndim, size=_size
)


@written("array:fill")
def _fill(a: Any, value: Any, /) -> None:
    if np.size(value) != 1 and a.dtype != np.bool_:  # for bools NumPy takes a list's truth
        raise ValueError("`fill` takes one number")
    if np.ndim(value):
        raise NotImplementedError("`fill` takes a number, not an array; use `.item()`")
    a[...] = np.array(value.item() if isinstance(value, np.generic) else value, a.dtype)
