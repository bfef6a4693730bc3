"""Read a branch whose condition is not known while compiling: both sides run, and are merged."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from chad.lang import ir, limits
from chad.lang.errors import CompileError
from chad.lang.ir import Atom
from chad.lang.ir.scopes import Scope
from chad.lang.python.values import refusals, trees
from chad.lang.python.values.decisions import Follow, OverBudgetError, Postpone
from chad.lang.python.values.objects import (
    UNBOUND,
    Cell,
    Conditional,
    DeadEndError,
    Object,
    Poison,
    UnsupportedError,
)
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Changes, Region


def branch(state: ReaderState, test: Atom, side: Callable[[bool], object]) -> None:
    """Call `side(True)` and `side(False)` in the two blocks of an `If`, and merge what they wrote.

    If Python would raise on one side, or no call that takes that side can be served, a check takes
    the place of the branch. If a side is refused for another reason, only the side that this call
    takes is read, and the prologue checks that a later call takes the same.
    """
    builder, test, regions = state.builder, state.builder.decide(test), state.store.regions
    if isinstance(test, ir.Const):
        side(test.value)
        return
    location, first = builder.location, Region()
    follow, is_outermost = Follow((location, state.call_chain)), not (regions and regions[-1].taken)
    if follow in state.decisions and _follows(state, test, side):
        return
    sides: list[tuple[Scope, Changes]] = []
    for holds in (True, False):
        scope, region = builder.begin_branch(test, holds), Region(taken=(test, holds))
        fault = None
        try:
            with (
                _budget(state, follow),
                builder.inside(scope),
                state.store.trying(region) as changes,
            ):
                side(holds)
        except OverBudgetError as error:
            if error.follow is not follow:
                raise
            builder.location = location
            state.decisions.add(follow)
            branch(state, test, side)
            return
        except limits.LimitError:
            raise
        except CompileError as error:
            fault = error
        if fault and not isinstance(fault, DeadEndError):
            builder.location = location
            state.host.prefer_whole()
            if not isinstance(fault, UnsupportedError) or _is_taken(state, [*regions, region]):
                if is_outermost and _follows(state, test, side):
                    return
                if Postpone(fault.location) not in state.decisions:
                    state.refused_in_branch = fault
                    raise fault
        if fault and state.host.is_at_top and state.host.checks.is_decided(fault.location):
            builder.location = location
            if _follows(state, test, side):  # so a handler gets the exception's own fields
                return
        if fault:
            _rule_out(state, builder.apply("logical_not", test) if holds else test, fault)
            side(not holds)
            return
        sides.append((scope, changes))
    builder.location = location
    may_follow = state.host.is_at_top and follow not in state.decisions
    _merge(state, test, sides, first.serial, follow if may_follow else None)


@contextmanager
def _budget(state: ReaderState, follow: Follow) -> Iterator[None]:
    """Limit the work of reading one side of a branch, if that is in an installed package.

    A package has branches for every use of it, and to compile them all could take minutes.
    """
    is_limited = refusals.is_installed(state.builder.location.source.name) and state.host.is_at_top
    if not is_limited or follow in state.decisions or state.host.stages.unknown:
        yield
        return
    state.budget = (state.expressions_read + limits.SIDE_OF_PACKAGE, follow)
    try:
        yield
    finally:
        state.budget = None


def _rule_out(state: ReaderState, avoided: Atom, error: CompileError) -> None:
    """Emit the check that reports an error, unless the call has `avoided` the side that has it."""
    state.builder.location = error.location or state.builder.location
    if isinstance(error, DeadEndError):
        state.builder.require(avoided, error.message, raises=error.raises)
    else:
        message = refusals.in_one_line(error, tuple(state.calls))
        state.builder.require(avoided, message, raises=UnsupportedError)


def _is_taken(state: ReaderState, regions: Sequence[Region]) -> bool:
    """Tell whether the present call is known to take these sides of branches, outside any loop."""
    sides = [each.taken for each in regions if each.taken]
    return not state.store.loops and all(
        state.host.checks.value_now(test) is holds for test, holds in sides
    )


def _follows(state: ReaderState, test: Atom, side: Callable[[bool], object]) -> bool:
    """Read the side that this call takes, if the prologue can tell which. Tell whether it can."""
    if (holds := state.host.decided(test)) is not None:
        side(holds)
    return holds is not None


def choose(state: ReaderState, test: Atom, side: Callable[[bool], Object]) -> Object:
    """Return the value that `side(test)` gives, as `a if test else b` does."""
    result = Cell(UNBOUND, "the value of this expression")
    branch(state, test, lambda holds: state.store.put(result, side(holds)))
    return state.store.readable(result.content)


def differs(cell: Cell, where: str, error: type[CompileError] = CompileError) -> Poison:
    """Return the poison for a cell whose contents on two paths cannot be merged."""
    name = f"`{cell.key}`" if isinstance(cell.key, str) and cell.key.isidentifier() else "this"
    problem = f"{name} is not the same kind of value {where}; give it one type and number of axes"
    return Poison(problem, error=error)


def _merge(
    state: ReaderState,
    test: Atom,
    sides: list[tuple[Scope, Changes]],
    older_than: int,
    follow: Follow | None,
) -> None:
    """Give each cell that either side has written a value that is right after both.

    If there is none, to read that cell takes the decision `follow`.
    """
    builder, store = state.builder, state.store
    cells = list(dict.fromkeys(cell for _, changes in sides for cell in changes))

    @contextmanager
    def at_end_of(scope: Scope, changes: Changes) -> Iterator[None]:
        with builder.inside(scope), store.trying(Region()):
            for cell, (content, defined_in) in changes.items():
                store.put(cell, content)
                cell.defined_in = defined_in
            yield

    frozen, stamps = [], []
    _even_out_appends(cells, [changes for _, changes in sides])
    for side in sides:
        with at_end_of(*side):
            frozen.append(
                {cell: trees.snapshot(state, cell.content, False, older_than) for cell in cells}
            )
            stamps.append({cell: cell.defined_in for cell in cells})
    forms: dict[Cell, trees.Tree] = {}
    for cell in cells:
        try:
            forms[cell] = trees.common(
                frozen[0][cell], frozen[1][cell], differs(cell, "on both sides of an `if`")
            )
        except trees.MismatchError as mismatch:
            ends = [changes[cell][0] for _, changes in sides if cell in changes]
            poison = _for_all(mismatch.poison, ends)
            poison = poison if poison.decision else replace(poison, decision=follow)
            forms[cell] = trees.Tree("poison", value=poison)

    atoms, shared = [], set()
    for (scope, _), own in zip(sides, frozen, strict=True):
        with builder.inside(scope):
            atoms.append(
                [atom for cell in cells for atom in trees.leaves(state, forms[cell], own[cell])]
            )
        shared |= trees.twins([(forms[cell], own[cell]) for cell in cells])
    joined = builder.end_branches(
        test, [scope for scope, _ in sides], list(zip(*atoms, strict=True))
    )
    unflattener = trees.Unflattener(state, iter(joined).__next__, older_than)
    for cell in cells:
        store.put(cell, unflattener.value(forms[cell]))
        if stamps[0][cell] is stamps[1][cell]:
            cell.defined_in = stamps[0][cell]
    unflattener.link(shared)


def _for_all(poison: Poison, ends: list[Object]) -> Poison:
    """Return a poison that blames one family of aliases only if no side has another writer."""
    is_alone = all(isinstance(each, Poison) and each.by is poison.by for each in ends)
    return poison if is_alone else replace(poison, by=None)


def _even_out_appends(cells: list[Cell], sides: list[Changes]) -> None:
    """Pad a list that only one side has appended to, so that its last items are conditional."""
    for cell in cells:
        ends = [changes.get(cell, (cell.content, cell.defined_in)) for changes in sides]
        lists = [items for items, _ in ends if isinstance(items, tuple)]
        if cell.last and len(lists) == len(ends):
            for changes, items, (_, stamp) in zip(sides, lists, ends, strict=True):
                changes[cell] = ((*items, *[UNBOUND] * (max(map(len, lists)) - len(items))), stamp)


def present(state: ReaderState, value: Object, name: str) -> Object:
    """Return a variable's value, and check that it is not unbound or None on this path."""
    if value is UNBOUND:
        state.dead_end(f"`{name}` is read before it is assigned", UnboundLocalError)
    if isinstance(value, Conditional):
        problem = "is read before it is assigned" if value.unbound else "is None here"
        state.builder.require(
            value.present,
            f"`{name}` {problem}",
            raises=UnboundLocalError if value.unbound else TypeError,
        )
        return value.value
    return value
