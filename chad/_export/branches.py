"""Translate branches. Note [Lanes in exported code] lists their four forms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

from chad._export import places, totals
from chad._export.code import Block, Branch, Code, Let, call, form, list_of
from chad._export.context import Context
from chad._export.facts import unknown
from chad._export.scalars import apply
from chad._export.space import (
    Lane,
    NoArrayFormError,
    Recipe,
    Scope,
    Space,
    UnmaskableError,
    Value,
    in_order,
    zero,
)
from chad.lang import ir
from chad.lang.ir import I64, Atom, Var
from chad.lang.ir.ranges import Polynomial

Shape = Sequence[Atom]
Side = Callable[[bool], list[Value]]  # translates the side for this outcome of the condition


def branch(context: Context, statement: ir.Statement, op: ir.If) -> list[Value]:
    space, test, results = context.space, context.value(op.condition), statement.results

    def side(holds: bool) -> list[Value]:
        if not test.axes:
            context.facts.assume_condition(op.condition, holds)
        found = context.block(op.then if holds else op.otherwise)
        space.location = statement.location
        return found

    if test.constant is not None:
        return side(bool(test.constant))
    if not test.axes:
        shapes = [[each.shape for each in block.results] for block in (op.otherwise, op.then)]
        return in_python(space, test.code, side, shapes.__getitem__)
    if any(size in results for each in results for size in each.shape):
        raise NoArrayFormError(test.lanes)
    is_heavy = statement.asserts or statement.loops
    by_value = partial(by_lanes, context, statement, results, is_heavy)
    return _by_position(context, op, op.condition, side, results, by_value)


def in_python(
    space: Space, test: Code, side: Side, shapes: Callable[[bool], Sequence[Shape]]
) -> list[Value]:
    """Emit Python's `if`. The accumulators that it adds to are more results of it."""
    before, location = dict(space.totals), space.location
    scopes, given, afterwards = [Scope(), Scope()], [], []
    for holds, scope in zip((True, False), scopes, strict=True):
        space.totals = dict(before)
        with space.inside(scope):
            given.append(side(holds))
        afterwards.append(space.totals)
    changed = [it for it in before if any(each[it] is not before[it] for each in afterwards)]
    lanes = [{*a.lanes, *b.lanes} for a, b in zip(*given, strict=True)]
    space.location, sides = location, []
    for holds, scope, values, held in zip((True, False), scopes, given, afterwards, strict=True):
        with space.inside(scope):
            own = [space.whole(*each) for each in zip(values, shapes(holds), lanes, strict=True)]
            own += [space.whole(held[it], it.shape, space.total_lanes[it]) for it in changed]
            sides.append([*map(space.typed, own)])
    found = [
        Value(space.variable("chosen", bool(a.axes)), a.axes, a.dtype, a.is_weak or b.is_weak)
        for a, b in zip(*sides, strict=True)
    ]
    blocks = [
        Block(scope.statements, [each.code for each in own])
        for scope, own in zip(scopes, sides, strict=True)
    ]
    space.emit(Branch([space.bound(each.code) for each in found], [test], location, blocks))
    space.totals = before
    for accumulator, value in zip(changed, found[len(lanes) :], strict=True):
        totals.store(space, accumulator, value)
    return found[: len(lanes)]


# Two shorter lanes


def _by_position(
    context: Context,
    op: ir.If,
    condition: Atom,
    side: Side,
    results: Sequence[Var],
    otherwise: Callable[[Value, Side], list[Value]],
) -> list[Value]:
    """Split a lane where a condition on its index changes, or else go on with `otherwise`."""
    space, facts = context.space, context.facts
    both = facts.applied(condition, "logical_and")
    if both and not op.otherwise.statements and _cut(space, both[0]):

        def nested(holds: bool) -> list[Value]:
            return (
                _by_position(context, op, both[1], side, results, otherwise)
                if holds
                else side(False)
            )

        return _by_position(context, op, both[0], nested, results, otherwise)
    if not (found := _cut(space, condition)):
        return otherwise(context.value(condition), side)
    lane, position, holds_first = found
    cut = facts.clamped(position)
    rest = replace(lane, length=lane.length - cut, start=lane.start + cut)
    parts = [replace(lane, length=facts.extreme("min", cut, lane.length)), rest]
    given = []
    for part, holds in zip(parts, (holds_first, not holds_first), strict=True):
        with space.running(part, [lane]):
            given.append(side(holds))
    return [
        _concatenated(space, lane, parts, pair, result.shape)
        for pair, result in zip(zip(*given, strict=True), results, strict=True)
    ]


def _cut(space: Space, condition: Atom) -> tuple[Lane, Polynomial, bool] | None:
    """Return a lane, the position on it where a condition changes, and if it holds before that."""
    gap = space.facts.gap(condition)
    if not (gap and (run := places.run_of(space, gap)) and abs(run.step) == 1):
        return None
    return (run.lane, run.first + 1, True) if run.step < 0 else (run.lane, -run.first, False)


def _concatenated(
    space: Space, lane: Lane, parts: Sequence[Lane], values: Sequence[Value], shape: Shape
) -> Value:
    others = {each for value in values for each in value.lanes}.difference(parts)
    axes, pieces = in_order({lane, *others, *range(len(shape))}), list[Value]()
    for part, value in zip(parts, values, strict=True):
        piece = space.whole(value, shape, [*others, part])
        is_joined = piece.recipe and piece.recipe.lanes == (part,)
        pieces += (is_joined and piece.made_by("concatenate")) or [piece]
    along = f", axis={axes.index(lane)}" * (axes[0] is not lane)
    code = form(f"np.concatenate({{}}{along})", list_of([each.code for each in pieces]))
    recipe = Recipe("concatenate", tuple(pieces), (lane,))
    return space.let(code, axes, values[0].dtype, "joined", recipe=recipe)


# Masks and selections


def by_lanes(
    context: Context, key: Hashable, results: Sequence[Var], is_heavy: bool, test: Value, side: Side
) -> list[Value]:
    """Translate a branch whose condition is any array. `key` is the same in each attempt."""
    space, masks, given = context.space, {}, {}
    if not test.axes:
        return in_python(space, test.code, side, lambda _: [each.shape for each in results])
    for holds in (True, False):
        masks[holds] = test if holds else apply(space, "logical_not", test)
        if space.mask:
            outer = places.current(space, space.mask)
            masks[holds] = apply(space, "logical_and", outer, masks[holds])
        if (key, holds) not in context.selected:
            try:
                with space.attempt(), space.masked(masks[holds]):
                    given[holds] = side(holds)
            except UnmaskableError:
                context.selected.add((key, holds))
    if len(given) == 2:
        pairs = zip(given[True], given[False], strict=True)
        return [a if a is b else apply(space, "where", test, a, b) for a, b in pairs]
    found = next(iter(given.values()), [zero(each.dtype) for each in results])
    for holds in (each for each in (True, False) if each not in given):
        found = _selected(space, masks[holds], partial(side, holds), found, results, is_heavy)
    return found


def selection(
    space: Space, finder: Code, lanes: Sequence[Lane], loops: Sequence[Var] = ()
) -> tuple[Lane, list[Value]]:
    """Make a lane from the positions that `finder` gives on some others, and on new `loops`.

    Return it, and the indices of all those.
    """
    names = [each.name for each in (*(lane.variable for lane in lanes), *loops)]
    arrays = [space.variable(f"chosen_{each.text}" if each else "chosen") for each in names]
    space.emit(Let(arrays, [finder], space.location))
    space.values[count := Var(I64)] = Value(call("len", arrays[0]), (), I64, is_weak=True)
    space.facts.ranges.declare_size(count)
    roots = frozenset(loops).union(*(each.loops for each in lanes))
    lane = Lane(Var(I64), unknown(count), loops=roots)
    indices = [Value(each, (lane,), I64) for each in arrays]
    for at, each in enumerate(lanes):
        if each.start.constant != 0:
            indices[at] = apply(space, "add", indices[at], places.integer(space, each.start))
    return lane, indices


def _selected(
    space: Space,
    mask: Value,
    side: Callable[[], list[Value]],
    elsewhere: Sequence[Value],
    results: Sequence[Var],
    is_heavy: bool,
) -> list[Value]:
    """Run a side in just the lanes of the mask. The other lanes keep the values `elsewhere`."""
    finder = call("np.nonzero" if mask.axes[1:] else "np.flatnonzero", mask.code)
    lane, indices = selection(space, finder, mask.lanes)

    def run(has_lanes: bool) -> list[Value]:
        if not has_lanes:
            return list(elsewhere)
        with space.running(lane, mask.lanes, indices), space.masked(None):
            if is_heavy:
                space.facts.assume(lane.length - 1)
            found = []
            for value, old, result in zip(side(), elsewhere, results, strict=True):
                array = space.whole(old, result.shape, {*mask.lanes, *value.lanes} - {lane})
                place = places.place_in(space, array.axes, result.shape, (), is_checked=False)
                found.append(places.assigned(space, array, place, value))
            return found

    if not is_heavy:
        return run(True)
    return in_python(space, space.is_running(lane), run, lambda _: [it.shape for it in results])
