"""NumPy's reductions, running sums and sorts, on the IR."""

from __future__ import annotations

from functools import partial
from typing import Literal

from chad.lang import ir
from chad.lang.ir import BOOL, F64, I64, ZERO, Atom
from chad.lang.python.library.numpy import axes, ndarray, views
from chad.lang.python.values import lists
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import define
from chad.lang.python.values.state import Run

# Ours is stable. NumPy's others leave the order of ties open, so that serves for them too.
SortKind = Literal["quicksort", "mergesort", "heapsort", "stable", None]


def _terms(run: Run, name: str, a: Object, dtype: Object) -> Atom:
    """Return the elements in the type that NumPy sums or multiplies them in."""
    atom = ndarray.atom_of(run, a)
    if dtype is not None:
        atom = ndarray.atom_of(run, ndarray.copied(run, run.wrap(atom), dtype))
    if atom.dtype.is_float or dtype is not None:
        return atom
    return run.builder.cast(atom, F64 if name == "mean" else I64)


def _reduced(run: Run, name: str, atom: Atom, axis: Object, keepdims: Object) -> Atom:
    builder, rank = run.builder, len(atom.shape)
    keep = ir.constant(bool(run.known(keepdims, "`keepdims`")), BOOL)
    if not rank and name != "mean" and not isinstance(axis, tuple | None):
        axes.one_axis(run, axis, 1)  # a number counts as having one axis
        axis = None
    chosen = axes.reduced_axes(run, axis, rank)
    if name in ("max", "min", "argmax", "argmin"):
        for size in (atom.shape[k] for k in chosen):
            if size is ZERO or atom.dtype is BOOL:  # else the sweep checks as it runs
                some = builder.apply("greater", size, ZERO)
                builder.require(some, f"`{name}` of an empty array", raises=ValueError)
        name = {"max": "any", "min": "all"}.get(name, name) if atom.dtype is BOOL else name
    if axis is None:
        return lists.builtin(run, name, atom, keepdims=keep)
    for each in sorted(chosen, reverse=True):
        atom = lists.builtin(run, name, atom, axis=ir.constant(each), keepdims=keep)
    return atom


def _total(
    name: str,
    run: Run,
    a: Object,
    axis: Object = None,
    dtype: Object = None,
    *,
    keepdims: Object = False,
) -> Object:
    found = _reduced(run, name, _terms(run, name, a, dtype), axis, keepdims)
    return ndarray.copied(run, run.wrap(found), dtype)


def _extreme(
    name: str, run: Run, a: Object, axis: Object = None, *, keepdims: Object = False
) -> Object:
    if name.startswith("arg") and isinstance(axis, tuple):
        run.dead_end(f"`{name}` takes one axis, not a tuple", TypeError)
    atom = ndarray.atom_of(run, a)
    atom = run.as_bool(atom) if name in ("any", "all") else atom
    return run.wrap(_reduced(run, name, atom, axis, keepdims))


def _along(run: Run, name: str, atom: Atom, axis: Object) -> Object:
    if axis is None or not (atom.shape or name == "sort"):
        atom = ndarray.atom_of(run, views.flattened(run, run.wrap(atom)))
    along = axes.one_axis(run, -1 if axis is None else axis, len(atom.shape))
    return run.wrap(lists.builtin(run, name, atom, axis=ir.constant(along)))


def _running(name: str, run: Run, a: Object, axis: Object = None, dtype: Object = None) -> Object:
    return ndarray.copied(run, _along(run, name, _terms(run, name, a, dtype), axis), dtype)


def _sorting(name: str, run: Run, a: Object, axis: Object = -1, kind: SortKind = None) -> Object:
    return _along(run, name, ndarray.atom_of(run, a), axis)


for _name in ("sum", "mean", "prod"):
    define(f"numpy.{_name} array:{_name}", partial(_total, _name))
for _name in ("max", "min", "argmax", "argmin", "any", "all"):
    define(f"numpy.{_name} array:{_name}", partial(_extreme, _name))
for _name in ("max", "min"):
    define(f"numpy.a{_name}", partial(_extreme, _name))
for _name in ("cumsum", "cumprod"):
    define(f"numpy.{_name} array:{_name}", partial(_running, _name))
define("numpy.sort", partial(_sorting, "sort"))
define("numpy.argsort array:argsort", partial(_sorting, "argsort"))
