"""Translate accumulators. One stays a plain sum for as long as it is added to as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from chad._export.code import Variable
from chad._export.places import assigned, current, place_in, positions_of, read
from chad._export.scalars import apply, negated
from chad._export.space import Axis, Space, Value, in_order, zero
from chad._export.sums import total
from chad.lang.ir import Var
from chad.lang.ir.ranges import Polynomial


def begin(space: Space, accumulator: Var, start: Value) -> None:
    space.total_lanes[accumulator] = tuple(space.lanes)
    space.totals[accumulator] = replace(start, recipe=None)


def _axes_of(space: Space, accumulator: Var) -> tuple[Axis, ...]:
    held = space.totals[accumulator]
    axes = in_order([*space.total_lanes[accumulator], *range(len(accumulator.shape))])
    return held.axes if len(held.axes) == len(axes) else axes


def in_full(space: Space, accumulator: Var) -> Value:
    """Return what an accumulator holds, with all its axes."""
    return space.full(space.totals[accumulator], _axes_of(space, accumulator), accumulator.shape)


def store(space: Space, accumulator: Var, value: Value) -> None:
    space.totals[accumulator] = replace(value, recipe=None)
    if isinstance(held := value.code, Variable) and accumulator.name and not held.is_given:
        if held.is_placeholder or (not held.name.is_users and accumulator.name.is_users):
            held.name, held.is_placeholder = accumulator.name, False


def add(
    space: Space,
    accumulator: Var,
    positions: Sequence[Polynomial],
    term: Value,
    is_checked: bool = False,
) -> None:
    """Add a term in each lane that is running, at these positions."""
    shape, held = accumulator.shape, space.totals[accumulator]
    if inner := positions_of(space.lanes_over(shape[len(positions) :])):
        term = read(space, term, shape[len(positions) :], inner)
    if space.mask:
        term = apply(space, "where", current(space, space.mask), term, zero(term.dtype))
    axes = _axes_of(space, accumulator)
    place = place_in(space, axes, shape, [*positions, *inner], is_checked)
    space.wanted_order = place.axes
    term = total(space, term, [each for each in space.lanes if each not in place.axes])
    is_negative = bool(term.made_by("negative"))
    term = negated(space, term) if is_negative else term
    if place.is_whole and not (axes and held.axes == axes):
        term = place.turned(space, term, is_read=False)
        term = replace(
            term, axes=tuple(axes[place.axes.index(it)] for it in term.axes), recipe=None
        )
        if held.constant == 0:
            found = negated(space, term) if is_negative else term
        else:
            found = apply(space, "subtract" if is_negative else "add", held, term)
    else:
        symbol = "-=" if is_negative else "+="
        found = assigned(space, in_full(space, accumulator), place, term, symbol)
    store(space, accumulator, found)
