"""Read the axes and the shapes that NumPy's functions are given, and reject what NumPy rejects."""

from __future__ import annotations

from numpy.exceptions import AxisError

from chad.lang.errors import counted
from chad.lang.ir import ONE, ZERO, Atom
from chad.lang.python.values import containers
from chad.lang.python.values.objects import Array, Box, Object, Rows
from chad.lang.python.values.state import Run


def several(run: Run, given: Object) -> tuple[Object, ...]:
    """Return the items of a sequence, or one value as a tuple of itself."""
    if isinstance(given, tuple | range | Box | Array | Rows):
        return containers.unrolled(run, containers.iterated(run, given), "the number of axes")
    return (given,)


def one_axis(run: Run, given: Object, rank: int) -> int:
    """Return an axis as a position that is not negative."""
    axis = run.known(given, "`axis`")
    if not -rank <= axis < rank:
        problem = f"there is no axis {axis} in an array with {counted(rank, 'axis', 'axes')}"
        run.dead_end(problem, AxisError)
    return axis % rank


def chosen_axes(run: Run, given: Object, rank: int) -> tuple[int, ...]:
    """Return one axis or several as distinct positions."""
    axes = tuple(one_axis(run, each, rank) for each in several(run, given))
    if len(set(axes)) < len(axes):
        run.dead_end(f"an axis is named twice in {axes}", ValueError)
    return axes


def reduced_axes(run: Run, given: Object, rank: int) -> tuple[int, ...]:
    """Return the axes of a reduction, which takes None for all, one axis, or a tuple."""
    if given is None:
        return tuple(range(rank))
    if isinstance(given, tuple):
        return chosen_axes(run, given, rank)
    return (one_axis(run, given, rank),)


def size_of(run: Run, given: Object, what: str = "a size") -> Atom:
    """Return an integer that may not be negative. The IR would take a size below 0 for 0."""
    size = run.integer(given, what)
    allowed = run.builder.apply("greater_equal", size, ZERO)
    run.builder.require(
        allowed, f"{what} cannot be negative", "it is {}", (size,), raises=ValueError
    )
    return size


def shape_of(run: Run, given: Object) -> list[Atom]:
    return [size_of(run, each) for each in several(run, given)]


def is_one(run: Run, size: Atom, advice: str) -> bool:
    """Tell whether a size is 1, where that decides the number of axes of a result."""
    if size is not ONE:
        message = f"this axis has a size of 1 that was not known while compiling; {advice}"
        run.builder.require(run.builder.apply("not_equal", size, ONE), message)
    return size is ONE
