"""Models of the methods of NumPy's ufuncs, such as `np.add.at` and `np.multiply.outer`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library import arrays
from chad.lang.python.library.numpy.indexing import unravelled
from chad.lang.python.values import indexing
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import builtin, define
from chad.lang.python.values.state import ReaderState


@builtin("numpy.add.at")
def _add_at(state: ReaderState, a: Object, indices: Object, b: Object, /) -> None:
    if not arrays.is_array(a):
        state.wrong("`add.at` needs an array to add into", a)
    part, term = indexing.place(state, a, indices), state.numeric(b, "`add.at`")
    if len(term.atom.shape) > len(part.shape):
        state.dead_end(
            "the terms of `add.at` have more axes than the elements it indexes", ValueError
        )
    if state.dtype(a).is_float or (state.dtype(a).is_integer and not term.atom.dtype.is_float):
        indexing.add(state, part, term)
    else:
        state.call(_add_one_by_one, a, indices, state.wrap(term.atom))


def _add_one_by_one(a: Any, indices: Any, b: Any) -> None:
    """Add the terms in order, converting each sum to the array's dtype as NumPy does."""
    places = np.arange(a.size).reshape(a.shape)[indices]
    terms = np.ravel(np.broadcast_to(b, places.shape))
    for place, term in zip(np.ravel(places), terms, strict=True):
        at = unravelled(place, a.shape)
        a[at] = a[at] + term


def _outer(name: str, state: ReaderState, a: Object, b: Object, /) -> Object:
    return state.call(_all_pairs, getattr(np, name), a, b)


# In newer versions of NumPy, `outer` lets a Python number adapt to the other operand's dtype.
_NUMBERS_ADAPT = np.add.outer(np.ones(1, np.float32), 1.0).dtype == np.float32


def _all_pairs(function: Any, a: Any, b: Any) -> Any:
    if _NUMBERS_ADAPT and (np.ndim(a) == 0 or np.ndim(b) == 0):
        return function(a, b)
    return function(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), np.asarray(b))


for _name in ("add", "subtract", "multiply", "maximum", "minimum"):
    define(f"numpy.{_name}.outer", partial(_outer, _name))
