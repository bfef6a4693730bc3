"""Carry the rows of a history as states of its loop.

A loop such as `u[t + 1] = step(u[t])` touches only a few neighbouring rows of its array at each
step. Those rows become states, as they would be in a `scan`. The array is then only written, one
finished row at a time, and is dropped if nothing reads it after the loop.

Rows are numbered by their place: at step t, place p is row `direction * (t + p)`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from chad.interp.jax.passes.building import Builder, affine, steps_of
from chad.interp.jax.passes.rebuilding import add_state, new_state, redirect, users_in
from chad.interp.vector.graph import Node, Region, walk
from chad.interp.vector.lanes import Affine, Axis

_MOST_CARRIED = 4


@dataclass(frozen=True)
class _History:
    """A state of a loop whose rows along `axis` are read and written near the loop's counter."""

    loop: Node
    position: int  # among the states
    steps: Axis
    axis: int
    direction: int
    accesses: dict[Node, int]  # the place of each read and write, in the order of the versions


def carry_rows(top: Region) -> bool:
    builder = Builder()
    users, changed = users_in(top), False
    for loop in [node for node in walk(top) if node.op == "repeat"]:
        for position, state in enumerate(loop.attributes[1].parameters[1:]):
            accesses = _accesses(loop, position, users)
            found = (_history(loop, position, accesses, axis) for axis in range(len(state.shape)))
            if history := next(filter(None, found), None):
                _carry(history, builder, users)
                changed = True
    return changed


def _accesses(loop: Node, position: int, users: dict[Node, list[Node]]) -> list[Node]:
    """Return the reads and the writes of a state in order, or none if it has any other use."""
    body, accesses = loop.attributes[1], list[Node]()
    version = body.parameters[1 + position]
    while True:
        readers = [each for each in users[version] if each.op in ("row", "item")]
        others = [each for each in users[version] if each not in readers]
        accesses += readers
        if len(others) != 1 or any(each.depth != version.depth for each in readers):
            return []
        if version is body.results[position]:
            return accesses
        if others[0].op != "update" or others[0].arguments[0] is not version:
            return []
        accesses.append(version := others[0])


def _index(access: Node, axis: int) -> Affine | None:
    """Return the row of that axis that a read or a write is at, if it is one affine row."""
    if access.op != "update":
        indices = dict(zip(access.attributes[0], access.arguments[1:], strict=True))
        return affine(indices[axis]) if axis in indices else None
    parts, moving, _ = access.attributes
    if axis not in moving or parts[axis][1] != 1:
        return None
    offset = affine(access.arguments[2 + moving.index(axis)])
    return offset and offset.plus(Affine(parts[axis][0]))


def _history(loop: Node, position: int, accesses: list[Node], axis: int) -> _History | None:
    """Match a state as a history along this axis, if carrying its rows would cost little."""
    steps, start = steps_of(loop), loop.arguments[1 + position]
    writes = [each for each in accesses if each.op == "update"]
    if not (steps and writes and start.size) or 2 * steps.size < start.shape[axis]:
        return None
    if len(accesses) == 1 and not writes[0].attributes[2]:
        return None  # it is only written already
    written = max(math.prod(count for _, count, _ in each.attributes[0]) for each in writes)
    if 4 * written * start.shape[axis] < start.size:
        return None
    indices = {each: index for each in accesses if (index := _index(each, axis))}
    terms = [index.terms for index in indices.values()]
    if len(indices) < len(accesses) or not any(terms == [{steps: k}] * len(terms) for k in (1, -1)):
        return None
    direction = terms[0][steps]
    places = {each: direction * index.constant for each, index in indices.items()}
    if max(map(places.__getitem__, writes)) - min(places.values()) > _MOST_CARRIED:
        return None
    if not all(indices[each].is_below(start.shape[axis]) for each in writes):
        return None
    return _History(loop, position, steps, axis, direction, places)


def _carry(history: _History, builder: Builder, users: dict[Node, list[Node]]) -> None:
    loop, axis, steps = history.loop, history.axis, history.steps
    start = loop.arguments[1 + history.position]
    written = [place for each, place in history.accesses.items() if each.op == "update"]
    lowest, highest = min(history.accesses.values()), max(written)

    def at(step: Affine, place: int) -> Affine:
        return step.plus(Affine(place)).times(history.direction)

    def untouched(step: Affine, place: int) -> Node:
        return builder.row(start, {axis: builder.integer(at(step, place))})

    now = Affine(0, {steps: 1})
    firsts = {place: untouched(Affine(0), place) for place in range(lowest, highest)}
    states = {place: new_state(builder, loop, first) for place, first in firsts.items()}
    rows = states | {p: untouched(now, p) for p in history.accesses.values() if p >= highest}
    for access, place in history.accesses.items():
        if access.op == "update":
            rows[place] = _written(builder, access, axis, rows[place])
        else:
            indices = zip(access.attributes[0], access.arguments[1:], strict=True)
            others = {k - (k > axis): index for k, index in indices if k != axis}
            redirect(access, builder.row(rows[place], others))
    lasts = {
        place: add_state(builder, loop, state, firsts[place], rows[place + 1])
        for place, state in states.items()
    }

    # If the rows at all places make up the array, storing them all needs nothing of its start.
    ends = sorted(at(Affine(t), p).constant for t, p in ((0, lowest), (steps.size - 1, highest)))
    is_whole = ends == [0, start.shape[axis] - 1]
    leaving = lowest if is_whole else min(written)
    array = new_state(builder, loop, start)
    first = builder.blank(start.shape, start.dtype) if is_whole else start
    end = builder.with_row(array, axis, at(now, leaving), rows[leaving])
    final = add_state(builder, loop, array, first, end)
    for place in range(leaving, highest):
        final = builder.with_row(final, axis, at(Affine(steps.size), place), lasts[place])
    for result in users[loop]:
        if result.op == "result" and result.attributes[0] == history.position:
            redirect(result, final)


def _written(builder: Builder, write: Node, axis: int, row: Node) -> Node:
    """Return what a row is after a write to it, which was made to the whole array."""
    (_, value, *offsets), (parts, moving, adds) = write.arguments, write.attributes
    if value.shape:
        value = builder.reshaped(value, value.shape[:axis] + value.shape[axis + 1 :])
    others = {k - (k > axis): at for k, at in zip(moving, offsets, strict=True) if k != axis}
    attributes = (parts[:axis] + parts[axis + 1 :], tuple(others), adds)
    return builder.emit("update", [row, value, *others.values()], attributes, row.shape)
