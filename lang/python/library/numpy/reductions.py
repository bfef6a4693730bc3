"""Models of NumPy's reductions, such as `np.sum` and `np.argmax`, and of its running totals."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import BOOL, F64, I64, ZERO, Atom
from chad.lang.python.library import arrays, axes
from chad.lang.python.library.numpy import reshaping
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
            if size is ZERO or atom.dtype is BOOL:  # otherwise the IR checks this itself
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
) -> Object:
    """Model `sum`, `mean` or `prod`, which take a `dtype`."""
    found = _reduced(state, name, _terms(state, name, a, dtype), axis, keepdims)
    return arrays.copied(state, state.wrap(found), dtype)


def _extreme(
    name: str, state: ReaderState, a: Object, axis: Object = None, *, keepdims: Object = False
) -> Object:
    """Model `max`, `min`, `argmax`, `argmin`, `any` or `all`."""
    if name.startswith("arg") and isinstance(axis, tuple):
        state.dead_end(f"`{name}` takes one axis, not a tuple", TypeError)
    atom = arrays.atom_of(state, a)
    atom = state.as_bool(atom) if name in ("any", "all") else atom
    return state.wrap(_reduced(state, name, atom, axis, keepdims))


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


for _name in ("sum", "mean", "prod"):
    define(f"numpy.{_name} array:{_name}", partial(_total, _name))
for _name in ("max", "min", "argmax", "argmin", "any", "all"):
    define(f"numpy.{_name} array:{_name}", partial(_extreme, _name))
for _name in ("max", "min"):
    define(f"numpy.a{_name}", partial(_extreme, _name))
for _name in ("cumsum", "cumprod"):
    define(f"numpy.{_name} array:{_name}", partial(_running, _name))


@written("numpy.nansum")
def _nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0, np.asarray(a)), axis, keepdims=keepdims)
