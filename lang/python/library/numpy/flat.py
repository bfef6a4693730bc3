"""The model of an array's `.flat`, which can be subscripted, assigned to and looped over."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library import arrays, intrinsics
from chad.lang.python.values.objects import Instance, Object, Poison
from chad.lang.python.values.registry import PROPERTIES, special
from chad.lang.python.values.state import ReaderState

PROPERTIES.update(flat=lambda state, a: state.new_box(np.flatiter, {"array": a}))


def _array_of(state: ReaderState, flat: Object) -> Object:
    if not isinstance(flat, Instance):
        state.fail("this `.flat` was made outside the function; pass its array instead")
    return state.store.entries(flat)["array"]


@special("__len__", np.flatiter)
def _length(state: ReaderState, flat: Object) -> Object:
    return state.call(np.size, _array_of(state, flat))


@special("__iter__", np.flatiter)
def _items(state: ReaderState, flat: Instance) -> Object:
    elements = state.call(np.reshape, _array_of(state, flat), -1)
    state.store.write(flat.cell, Poison("this iterator has been used up; take `.flat` again"))
    return elements


@special("__getitem__", np.flatiter)
def _get(state: ReaderState, flat: Object, key: Object) -> Object:
    elements = state.call(np.ravel, _array_of(state, flat))
    return arrays.copied(state, state.call(_selected, elements, key))


@special("__setitem__", np.flatiter)
def _put(state: ReaderState, flat: Object, key: Object, values: Object) -> None:
    state.call(_assign, _array_of(state, flat), key, values)


def _selected(elements: Any, key: Any) -> Any:
    if key is ... or isinstance(key, slice):
        return elements[key]
    if key is None or isinstance(key, tuple):
        raise NotImplementedError("`.flat` takes one index, slice or array")
    picks = intrinsics.indices(key)
    if picks.dtype.kind != "i":
        if not isinstance(key, np.ndarray) or picks.shape != elements.shape:
            raise NotImplementedError("`.flat` takes integers, or a mask that is a vector")
    return elements[picks]


def _assign(a: Any, key: Any, values: Any) -> None:
    at = _selected(np.arange(np.size(a)), key)
    if np.ndim(at) == 0 and np.ndim(values):
        raise NotImplementedError("one element of `.flat` takes a number")
    if np.size(a) == 0:
        raise NotImplementedError("`.flat` of an empty array cannot be assigned to")
    np.put(a, at, values)
