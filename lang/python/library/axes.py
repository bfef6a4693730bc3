"""Helpers that check `axis` and `shape` arguments, and raise what NumPy raises for bad ones."""

from __future__ import annotations

from numpy.exceptions import AxisError

from chad.lang.errors import counted
from chad.lang.ir import ONE, ZERO, Atom
from chad.lang.python.values import containers
from chad.lang.python.values.objects import Array, Box, Object, Rows
from chad.lang.python.values.state import ReaderState


def several(state: ReaderState, given: Object) -> tuple[Object, ...]:
    """Return the items of a sequence as a tuple. Any other value gives a tuple of one item."""
    if isinstance(given, tuple | range | Box | Array | Rows):
        return containers.unrolled(state, containers.iterated(state, given), "the number of axes")
    return (given,)


def one_axis(state: ReaderState, given: Object, rank: int) -> int:
    """Return an axis as a position from 0, so that -1 becomes `rank - 1`."""
    axis = state.known(given, "`axis`")
    if not -rank <= axis < rank:
        problem = f"there is no axis {axis} in an array with {counted(rank, 'axis', 'axes')}"
        state.dead_end(problem, AxisError)
    return axis % rank


def chosen_axes(state: ReaderState, given: Object, rank: int) -> tuple[int, ...]:
    """Return one axis or a sequence of axes as positions from 0. No axis may be repeated."""
    axes = tuple(one_axis(state, each, rank) for each in several(state, given))
    if len(set(axes)) < len(axes):
        state.dead_end(f"an axis is named twice in {axes}", ValueError)
    return axes


def reduced_axes(state: ReaderState, given: Object, rank: int) -> tuple[int, ...]:
    """Return the axes that a reduction runs over, given None (for all), one axis, or a tuple."""
    if given is None:
        return tuple(range(rank))
    if isinstance(given, tuple):
        return chosen_axes(state, given, rank)
    return (one_axis(state, given, rank),)


def size_of(state: ReaderState, given: Object, what: str = "a size") -> Atom:
    """Return a size, after checking that it is not negative. The IR would treat that as 0."""
    size = state.integer(given, what)
    allowed = state.builder.apply("greater_equal", size, ZERO)
    state.builder.require(
        allowed, f"{what} cannot be negative", "it is {}", (size,), raises=ValueError
    )
    return size


def shape_of(state: ReaderState, given: Object) -> list[Atom]:
    """Return the sizes in a `shape` argument, which is one size or a sequence of sizes."""
    return [size_of(state, each) for each in several(state, given)]


def is_one(state: ReaderState, size: Atom, advice: str) -> bool:
    """Tell whether a size is 1, for a function such as `squeeze` whose rank depends on that.

    The answer is needed while compiling. So a computed size counts as not 1, and the call fails
    with `advice` if it turns out to be 1.
    """
    if size is not ONE:
        message = f"this axis has a size of 1 that was not known while compiling; {advice}"
        state.builder.require(state.builder.apply("not_equal", size, ONE), message)
    return size is ONE
