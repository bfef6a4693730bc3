"""Models of NumPy's reductions, such as `np.sum` and `np.argmax`, and of its running totals."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import BOOL, F64, I64, ZERO, Atom
from chad.lang.python.library import arrays, axes, intrinsics
from chad.lang.python.library.numpy import reshaping
from chad.lang.python.library.ufuncs import masked_by
from chad.lang.python.values import lists
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import define, written
from chad.lang.python.values.state import ReaderState


def _terms(state: ReaderState, name: str, a: Object, dtype: Object) -> Atom:
    """Return the elements in the type that NumPy sums or multiplies them in."""
    atom = arrays.atom_of(state, a)
    if dtype is not None:
        atom = arrays.atom_of(state, arrays.copied(state, state.wrap(atom), dtype))
    if atom.dtype.is_float or dtype is not None:
        return atom
    return state.builder.cast(atom, F64 if name == "mean" else I64)


def _reduced(state: ReaderState, name: str, atom: Atom, axis: Object, keepdims: Object) -> Atom:
    """Apply the .ad reduction `name`, with NumPy's rules for `axis` and for empty arrays."""
    builder, rank = state.builder, len(atom.shape)
    keep = ir.constant(bool(state.known(keepdims, "`keepdims`")), BOOL)
    if not rank and name != "mean" and not isinstance(axis, tuple | None):
        axes.one_axis(state, axis, 1)  # a number counts as having one axis
        axis = None
    chosen = axes.reduced_axes(state, axis, rank)
    if name in ("max", "min", "argmax", "argmin"):
        for size in (atom.shape[k] for k in chosen):
            # The IR checks this itself, but not where a handler could see it.
            if size is ZERO or atom.dtype is BOOL or state.handled:
                some = builder.apply("greater", size, ZERO)
                builder.require(some, f"`{name}` of an empty array", raises=ValueError)
        name = {"max": "any", "min": "all"}.get(name, name) if atom.dtype is BOOL else name
    if axis is None:
        return lists.builtin(state, name, atom, keepdims=keep)
    for each in sorted(chosen, reverse=True):
        atom = lists.builtin(state, name, atom, axis=ir.constant(each), keepdims=keep)
    return atom


def _total(
    name: str,
    state: ReaderState,
    a: Object,
    axis: Object = None,
    dtype: Object = None,
    *,
    keepdims: Object = False,
    initial: Object = ...,
    where: Object = True,
) -> Object:
    """Model `sum`, `mean` or `prod`, which take a `dtype`."""
    terms = _terms(state, name, a, dtype)
    if initial is ... and where is True:
        found = state.wrap(_reduced(state, name, terms, axis, keepdims))
    elif name == "mean":
        found = state.call(_mean_of_some, state.wrap(terms), axis, keepdims, where)
    else:
        found = state.call(_total_of_some, name, state.wrap(terms), axis, keepdims, initial, where)
    return arrays.copied(state, found, dtype)


def _mean(
    state: ReaderState,
    a: Object,
    axis: Object = None,
    dtype: Object = None,
    *,
    keepdims: Object = False,
    where: Object = True,
) -> Object:
    return _total("mean", state, a, axis, dtype, keepdims=keepdims, where=where)


def kept(a: Any, where: Any) -> Any:
    """Return a `where` argument as bools in the shape of `a`."""
    return np.broadcast_to(masked_by(where), np.shape(a))


def axes_of(a: Any, axis: Any) -> Any:
    """Return the axes that a reduction runs over. A number counts as having one axis."""
    if np.ndim(a) == 0 and axis is not None and not isinstance(axis, tuple):
        return intrinsics.axes_to_reduce(axis, 1)[:0]
    return intrinsics.axes_to_reduce(axis, np.ndim(a))


def start_of(initial: Any, dtype: Any) -> Any:
    """Return an `initial` argument as a number of this dtype."""
    if np.ndim(initial):
        raise NotImplementedError("`initial` must be one number")
    return np.array(np.asarray(initial).item(), dtype)


def _mean_of_some(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    chosen = intrinsics.axes_to_reduce(axis, a.ndim)
    total = np.sum(a, chosen, a.dtype, keepdims=keepdims, where=where)
    return (total / np.sum(kept(a, where), chosen, keepdims=keepdims)).astype(a.dtype)


def _total_of_some(name: str, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Any:
    if initial is None and (intrinsics.is_masked(where) or _count(a, axis) == 0):
        raise ValueError("with `initial=None`, a reduction needs elements and takes no `where`")
    if intrinsics.is_masked(where):
        a = np.where(kept(a, where), a, name == "prod")
    found = (np.sum if name == "sum" else np.prod)(a, axis, a.dtype, keepdims=keepdims)
    if initial is ... or initial is None:
        return found
    return (np.add if name == "sum" else np.multiply)(start_of(initial, a.dtype), found)


def _count(a: Any, axis: Any) -> Any:
    return math.prod([a.shape[k] for k in axes_of(a, axis)])


def _extreme(
    name: str, state: ReaderState, a: Object, axis: Object = None, *, keepdims: Object = False
) -> Object:
    """Model `max`, `min`, `argmax`, `argmin`, `any` or `all`."""
    if name.startswith("arg") and isinstance(axis, tuple):
        state.dead_end(f"`{name}` takes one axis, not a tuple", TypeError)
    atom = arrays.atom_of(state, a)
    atom = state.as_bool(atom) if name in ("any", "all") else atom
    return state.wrap(_reduced(state, name, atom, axis, keepdims))


def _limit(
    name: str,
    state: ReaderState,
    a: Object,
    axis: Object = None,
    *,
    keepdims: Object = False,
    initial: Object = None,
    where: Object = True,
) -> Object:
    """Model `max` or `min`."""
    if initial is not None and initial is not ...:
        return state.call(_limit_from, name, a, axis, keepdims, initial, where)
    if where is not True:
        state.dead_end(f"`{name}` with `where` needs `initial`", ValueError)
    return _extreme(name, state, a, axis, keepdims=keepdims)


def _limit_from(name: str, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Any:
    chosen = axes_of(a, axis)
    rows = after_start(np.asarray(a), chosen, initial, where, initial)
    found = np.max(rows, 0) if name == "max" else np.min(rows, 0)
    return np.expand_dims(found, chosen) if keepdims else found


def after_start(a: Any, chosen: Any, initial: Any, where: Any, filler: Any) -> Any:
    """Return the rows to reduce: `initial`, and then `a` with `filler` where it is left out."""
    if intrinsics.is_masked(where):
        a = np.where(kept(a, where), a, start_of(filler, a.dtype))
    rows = intrinsics.gathered(a, chosen)
    return np.concatenate((np.full((1, *rows.shape[1:]), start_of(initial, a.dtype)), rows))


def extreme_of_numbers(is_largest: bool, rows: Any) -> Any:
    """Return the largest or the smallest along the first axis. It is NaN only if all are."""
    pick: Any = np.max if is_largest else np.min
    if rows.dtype.kind != "f":
        return pick(rows, 0)
    found = pick(np.where(np.isnan(rows), -math.inf if is_largest else math.inf, rows), 0)
    return np.where(np.all(np.isnan(rows), 0), math.nan, found)


def _test(
    name: str,
    state: ReaderState,
    a: Object,
    axis: Object = None,
    *,
    keepdims: Object = False,
    where: Object = True,
) -> Object:
    """Model `any` or `all`."""
    if where is not True:
        a = state.call(np.where, state.call(kept, a, where), a, name == "all")
    return _extreme(name, state, a, axis, keepdims=keepdims)


def along_axis(state: ReaderState, name: str, atom: Atom, axis: Object) -> Object:
    """Apply an .ad function such as `cumsum` or `sort` along an axis. None flattens the array."""
    if axis is None or not (atom.shape or name == "sort"):
        atom = arrays.atom_of(state, reshaping.flattened(state, state.wrap(atom)))
    along = axes.one_axis(state, -1 if axis is None else axis, len(atom.shape))
    return state.wrap(lists.builtin(state, name, atom, axis=ir.constant(along)))


def _running(
    name: str, state: ReaderState, a: Object, axis: Object = None, dtype: Object = None
) -> Object:
    """Model `cumsum` or `cumprod`."""
    return arrays.copied(state, along_axis(state, name, _terms(state, name, a, dtype), axis), dtype)


for _names, _model in (
    ("sum prod", _total),
    ("max min", _limit),
    ("argmax argmin", _extreme),
    ("any all", _test),
    ("cumsum cumprod", _running),
):
    for _name in _names.split():
        define(f"numpy.{_name} array:{_name}", partial(_model, _name))
for _name in ("max", "min"):
    define(f"numpy.a{_name}", partial(_limit, _name))
define("numpy.mean array:mean", _mean)


@written("numpy.cumulative_sum")
def _cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(np.cumsum, 0, x, axis, dtype, include_initial)


@written("numpy.cumulative_prod")
def _cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(np.cumprod, 1, x, axis, dtype, include_initial)


def _cumulative(running: Any, start: Any, x: Any, axis: Any, dtype: Any, has_start: bool) -> Any:
    x = np.atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError("a running total of an array with several axes needs `axis`")
    axis = intrinsics.axis(0 if axis is None else axis, x.ndim)
    found = running(x, axis, dtype)
    if not has_start:
        return found
    first = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), start, found.dtype)
    return np.concatenate((first, found), axis)
