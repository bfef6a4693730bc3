"""Models of NumPy's functions that change an array's shape or axes. Most return a view."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.arrays import notation
from chad.lang.ir import ONE, ZERO
from chad.lang.python.library import intrinsics, layouts
from chad.lang.python.library.arrays import copied, is_array, linked, only_element, view_of
from chad.lang.python.library.axes import chosen_axes, is_one, one_axis, several, shape_of
from chad.lang.python.values import containers, lists, result_types, views
from chad.lang.python.values.objects import Axis, Object
from chad.lang.python.values.registry import PROPERTIES, builtin, written
from chad.lang.python.values.state import ReaderState

_LEFT_OVER = ir.constant(-1)  # the size that `reshape` works out from the others


@builtin("numpy.transpose")
def _transpose(state: ReaderState, a: Object, axes: Object = None) -> Object:
    view = view_of(state, a)
    rank = len(view.shape)
    order = range(rank)[::-1] if axes is None else chosen_axes(state, axes, rank)
    if len(order) != rank:
        state.dead_end("`transpose` must name each axis once", ValueError)
    return views.value_of(state, views.transposed(state, view, order))


@builtin("array:transpose")
def _transpose_method(state: ReaderState, a: Object, /, *axes: Object) -> Object:
    return _transpose(state, a, axes[0] if len(axes) == 1 else axes or None)


@builtin("numpy.moveaxis")
def _moveaxis(state: ReaderState, a: Object, source: Object, destination: Object) -> Object:
    rank = len(view_of(state, a).shape)
    sources, places = (chosen_axes(state, each, rank) for each in (source, destination))
    if len(sources) != len(places):
        state.dead_end("`moveaxis` needs as many destinations as sources", ValueError)
    moved = dict(zip(places, sources, strict=True))
    others = (each for each in range(rank) if each not in sources)
    return _transpose(
        state, a, tuple(moved[each] if each in moved else next(others) for each in range(rank))
    )


@builtin("numpy.swapaxes array:swapaxes")
def _swapaxes(state: ReaderState, a: Object, axis1: Object, axis2: Object) -> Object:
    order = list(range(len(view_of(state, a).shape)))
    first, second = (one_axis(state, each, len(order)) for each in (axis1, axis2))
    order[first], order[second] = second, first
    return _transpose(state, a, tuple(order))


@builtin("numpy.expand_dims")
def _expand_dims(state: ReaderState, a: Object, axis: Object) -> Object:
    view = view_of(state, a)
    rank = len(view.shape) + len(several(state, axis))
    new = chosen_axes(state, axis, rank)
    return containers.get(
        state, view, tuple(None if each in new else slice(None) for each in range(rank))
    )


@builtin("numpy.squeeze array:squeeze")
def _squeeze(state: ReaderState, a: Object, axis: Object = None) -> Object:
    view = view_of(state, a)
    rank = len(view.shape)
    if axis is None:
        gone = tuple(k for k in range(rank) if is_one(state, view.shape[k], "give `axis=`"))
    elif isinstance(axis, tuple):
        gone = chosen_axes(state, axis, rank)
    else:
        gone = (one_axis(state, axis, rank or 1),)[:rank]  # a number counts as having one axis
    for k in gone:
        state.same_size(view.shape[k], ONE, "only an axis of size 1 can be squeezed")
    return containers.get(state, view, tuple(0 if k in gone else slice(None) for k in range(rank)))


@builtin("numpy.reshape")
def _reshape_in_order(
    state: ReaderState, a: Object, shape: Object, order: Object = "C", *, copy: Object = None
) -> Object:
    given = layouts.checked(state, order, "C", "CFA")
    if (order := layouts.followed(state, a, given)) == "F" and given == "A":
        state.fail("the order 'A' is not supported for this array; use 'C' or 'F'")
    must_copy = copy is not None and state.known(copy, "`copy`")
    if copy is not None and not must_copy and order not in layouts.orders_of(state, a):
        layouts.refuse_without_copy(state)
    if order == "C":
        found = _reshape(state, a, shape)
    else:
        found = _transpose(
            state, _reshape(state, _transpose(state, a), several(state, shape)[::-1])
        )
    return copied(state, found) if must_copy else found


def _reshape(state: ReaderState, a: Object, shape: Object) -> Object:
    """Return a copy that may be an alias, as NumPy gives a view if it can. See Note [Aliases]."""
    builder, view = state.builder, view_of(state, a)
    sizes = [state.integer(each, "a size") for each in several(state, shape)]
    if not sizes:
        return state.wrap(only_element(state, a))
    sizes = [
        _LEFT_OVER if isinstance(each, ir.Const) and each.value < 0 else each for each in sizes
    ]
    for size in ir.variables(sizes):
        advice = "a computed size of `reshape` is negative; write its -1 as a constant"
        builder.require(builder.apply("greater_equal", size, ZERO), advice)
    if sizes.count(_LEFT_OVER) > (ZERO not in sizes):
        state.dead_end("`reshape` cannot tell which size -1 stands for", ValueError)
    atom = state.elements(view) if view.shape else builder.stack([state.elements(view)])
    named = Counter(each for each in sizes if each not in (ONE, _LEFT_OVER))
    if _LEFT_OVER in sizes and named <= Counter(atom.shape):
        # Cancel sizes instead of dividing, so the rest is still known to equal an input size, or 1.
        sizes[sizes.index(_LEFT_OVER)] = builder.count(
            tuple((Counter(atom.shape) - named).elements())
        )
    if state.handled:  # the IR checks this itself, but not where a handler could see it
        count = builder.count(atom.shape)
        given = builder.count(tuple(each for each in sizes if each is not _LEFT_OVER))
        if _LEFT_OVER in sizes:
            rest = builder.apply("floor_divide", count, builder.apply("max", given, ONE))
            given = builder.apply("multiply", given, rest)
        state.same_size(count, given, "`reshape` cannot change an array's size")
    return linked(
        state,
        state.new_array(lists.builtin(state, "reshape", atom, *sizes)),
        a if view.shape else view,
    )


@builtin("array:reshape")
def _reshape_method(
    state: ReaderState,
    a: Object,
    size: Object,
    /,
    *sizes: Object,
    order: Object = "C",
    copy: Object = None,
) -> Object:
    return _reshape_in_order(state, a, (size, *sizes) if sizes else size, order, copy=copy)


@builtin("numpy.ravel array:ravel")
def flattened(state: ReaderState, a: Object, /, order: Object = "C") -> Object:
    """Return the elements of `a` as a vector, as `np.ravel` does."""
    if layouts.followed(state, a, layouts.checked(state, order, "C")) == "F":
        a = _transpose(state, a)
    if is_array(a) and len(a.shape) == 1 and a.axes:
        *fixed, last = a.axes
        if last.own == 0 and last.step is ONE and all(each.own is None for each in fixed):
            return a
    return _reshape(state, a, -1)  # NumPy copies a strided vector


@builtin("array:flatten")
def _flatten(state: ReaderState, a: Object, /, order: Object = "C") -> Object:
    return copied(state, flattened(state, a, order))


@builtin("numpy.broadcast_to")
def _broadcast_to(state: ReaderState, a: Object, shape: Object) -> Object:
    view, sizes = view_of(state, a), shape_of(state, shape)
    if (extra := len(sizes) - len(view.shape)) < 0:
        state.dead_end("`broadcast_to` cannot drop an axis", ValueError)
    may_stretch = state.context.may_stretch
    if may_stretch and any(
        own is not size and ONE not in (own, size) and may_stretch(own, size)
        for own, size in zip(view.shape, sizes[extra:], strict=True)
    ):
        atom = notation.stretch_computed_ones(state.context, state.elements(view), tuple(sizes))
        view = view_of(state, linked(state, state.new_array(atom), view))
    notation.require_stretches(state.context, view.shape, tuple(sizes))
    moves = [Axis(ZERO, None if size is ONE else extra + k) for k, size in enumerate(view.shape)]
    found = views.viewed(state, replace(view, read_only=True), moves, sizes)
    # If it has no axes and is written to, it must stay read-only. See Note [Arrays with no axes].
    return found if result_types.is_real(state, state.call_chain) else views.value_of(state, found)


PROPERTIES.update(T=_transpose, mT=lambda state, a: _moveaxis(state, a, -1, -2))


@written("numpy.matrix_transpose numpy.linalg.matrix_transpose")
def _matrix_transpose(x: Any, /) -> Any:
    if np.ndim(x) < 2:
        raise ValueError("`matrix_transpose` needs at least two axes")
    return np.swapaxes(x, -1, -2)


@written("numpy.rollaxis")
def _rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    if not isinstance(a, np.ndarray):
        raise NotImplementedError("`rollaxis` takes an array; use `np.moveaxis`")
    axis, start = intrinsics.axis(axis, a.ndim), intrinsics.known(start, "`start`")
    before = start if start == a.ndim else intrinsics.axis(start, a.ndim)
    return np.moveaxis(a, axis, before - (axis < before))


@written("numpy.atleast_1d")
def _atleast_1d(*arys: Any) -> Any:
    return _one_or_all([np.asarray(a) if np.ndim(a) else np.expand_dims(a, 0) for a in arys])


@written("numpy.atleast_2d")
def _atleast_2d(*arys: Any) -> Any:
    return _one_or_all([np.asarray(a) if np.ndim(a) > 1 else np.atleast_1d(a)[None] for a in arys])


@written("numpy.atleast_3d")
def _atleast_3d(*arys: Any) -> Any:
    return _one_or_all(
        [np.asarray(a) if np.ndim(a) > 2 else np.atleast_2d(a)[..., None] for a in arys]
    )


def _one_or_all(found: Any) -> Any:
    return found[0] if len(found) == 1 else tuple(found)
