"""Models of NumPy's functions that show one element many times: broadcasts and windows."""

from __future__ import annotations

import itertools
from functools import partial, reduce
from typing import Any

import numpy as np

from chad.lang.arrays.values import Shape
from chad.lang.frozen import frozen
from chad.lang.ir import ONE, ZERO, Atom, Const
from chad.lang.python.library import arrays, axes, intrinsics
from chad.lang.python.values.objects import Array, Object, number
from chad.lang.python.values.registry import builtin, special, written
from chad.lang.python.values.state import ReaderState


@builtin("numpy.broadcast_shapes")
def _broadcast_shapes(state: ReaderState, *args: Object) -> Object:
    shapes = [axes.shape_of(state, each)[::-1] for each in args]
    columns = itertools.zip_longest(*shapes, fillvalue=ONE)
    return tuple(number(reduce(partial(_common_size, state), each)) for each in columns)[::-1]


def _common_size(state: ReaderState, a: Atom, b: Atom) -> Atom:
    """Broadcast two sizes. If one of them cannot be 1, the result is known to be that one."""
    if a is b or ONE in (a, b):
        return b if a is ONE else a
    apply = state.builder.apply
    tests = [apply("equal", *pair) for pair in ((a, b), (a, ONE), (b, ONE))]
    fits = state.builder.fold("logical_or", tests)
    state.builder.require(fits, "these shapes do not broadcast", raises=ValueError)
    settled = (each for each in (a, b) if isinstance(each, Const) or each in state.long_axes)
    return next(settled, None) or apply("where", tests[1], b, a)


@builtin("numpy.broadcast_arrays")
def _broadcast_arrays(state: ReaderState, *args: Object) -> Object:
    views = [arrays.view_of(state, each) for each in args]
    if len({each.shape for each in views}) <= 1:
        return tuple(state.call(np.asarray, each) for each in args)
    shape = _broadcast_shapes(state, *(state.call(np.shape, each) for each in views))
    # NumPy lets these be written to, though it warns if their elements are shared.
    return tuple(
        _unwritable(state, state.call(np.broadcast_to, each, shape), each) for each in views
    )


def _unwritable(state: ReaderState, value: Object, original: Object) -> Object:
    """Return a copy that may be an alias of `original`, and refuse any write to it."""
    made = arrays.linked(state, arrays.copied(state, value), original)
    if isinstance(made, Array):
        made.cell.locked = "writing to this view is not supported; take a `.copy()`"
    return made


@frozen
class Broadcast:
    """The sizes that a `np.broadcast` object tells."""

    shape: Any
    size: Any
    ndim: Any
    nd: Any
    numiter: Any


@special("__getattr__", Broadcast)
def _other_attribute(state: ReaderState, owner: Object, name: str) -> Object:
    state.fail(f"`.{name}` of `np.broadcast` is not supported; use `np.broadcast_arrays`")


@written("numpy.broadcast")
def _broadcast(*arrays: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(each) for each in arrays])
    size = np.broadcast_to(False, shape).size
    return Broadcast(shape, size, len(shape), len(shape), len(arrays))


@builtin("numpy.lib.stride_tricks.sliding_window_view")
def _sliding_window_view(
    state: ReaderState,
    x: Object,
    window_shape: Object,
    axis: Object = None,
    *,
    writeable: Object = False,
) -> Object:
    """Read each element at the sum of two indices, so the back ends need not store the windows."""
    builder, atom = state.builder, arrays.atom_of(state, x)
    rank, widths = len(atom.shape), axes.shape_of(state, window_shape)
    given = range(rank) if axis is None else axes.several(state, axis)
    along = [axes.one_axis(state, each, rank) for each in given]
    if len(along) != len(widths):
        state.dead_end("`sliding_window_view` needs one width for each of its axes", ValueError)
    sizes = list(atom.shape)
    for k, width in zip(along, widths, strict=True):
        spare = builder.apply("subtract", builder.length(sizes[k]), width)
        fits = builder.apply("greater_equal", spare, ZERO)
        builder.require(fits, "this window is wider than its array", raises=ValueError)
        sizes[k] = builder.apply("add", spare, ONE)

    def element(at: Shape) -> Atom:
        place = list(at[:rank])
        for k, offset in zip(along, at[rank:], strict=True):
            place[k] = builder.apply("add", place[k], offset)
        return builder.index(atom, place)

    found = state.wrap(builder.array([*sizes, *widths], element))
    if state.known(writeable, "`writeable`"):
        return _unwritable(state, found, x)
    if not isinstance(found, Array):
        return found
    return state.call(intrinsics.read_only, arrays.linked(state, found, x))
