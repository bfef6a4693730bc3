"""Read a loop that stays a loop. It is parallel unless an iteration needs what another left.

The body is run once to see how it uses the cells from outside, and then again with a mode for each:

    sum       only added to: an accumulator
    append    a list that is only appended to: the items are stacked
    private   overwritten before it is read: nothing is carried, unless it is read afterwards
    rows      an array of which each iteration uses its own row: the rows are stacked
    state     any other: the loop is sequential

If the body then uses a cell in some other way, or a state's type grows, it is run once more.
All but the last of these runs can be surveys (Note [Surveys]).
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from chad.lang import ir, limits
from chad.lang.arrays import coercion
from chad.lang.ir import ZERO, Atom
from chad.lang.ir.builder import RaggedError
from chad.lang.ir.regions import Steps
from chad.lang.ir.replay import Replay
from chad.lang.python.values import doubts, lists, numbers, python_numbers, surveys, trees
from chad.lang.python.values.branches import branch, differs
from chad.lang.python.values.decisions import Carry, PeelForSize
from chad.lang.python.values.growing import Buffer, Growth
from chad.lang.python.values.numbers import promoted
from chad.lang.python.values.objects import Cell, ChangesKindError, Number, Object, Poison, as_atom
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Pattern, Redirected, Region, Summing, Use, WrongModeError
from chad.lang.python.values.surveys import Survey, surveying


@dataclass
class _Mode:
    """How a loop treats one cell from outside it. The names are listed at the top of this file."""

    name: Literal["sum", "append", "private", "rows", "state"]
    form: trees.Tree | None = None  # of a state, once it is known
    poison: Poison | None = None  # of a private cell
    # For rows: the axis that follows the index, how far ahead it is, and the axes that stay.
    axis: int = 0
    offset: Atom = ZERO
    fixed: Pattern = field(default_factory=dict)


_CHANGES_SIZE = "an array changes size from one step of this loop to the next"
_Leaf = tuple[Cell, int]  # one of the atoms of a state, by its position in the cell's form


def repeat(
    state: ReaderState,
    key: Hashable,
    until: Atom | Cell,
    body: Callable[[Atom], object],
    name: str = "",
) -> None:
    """Emit a loop that calls `body(index)` at each step.

    `until` is the number of steps, or a cell that says whether to go on and that the body sets.
    """
    if PeelForSize(key) in state.decisions:
        until, body = _after_first_step(state, until, body)
    earlier, count = len(state.builder.scope.statements), state.sizes_in_doubt
    _Loop(state, key, until, body, name).write()
    if state.sizes_in_doubt > count and not state.store.loops:
        if state.host.checks.fails_now(state.builder.scope.statements[earlier:], _CHANGES_SIZE):
            state.fail(_CHANGES_SIZE)


def _after_first_step(
    state: ReaderState, until: Atom | Cell, body: Callable[[Atom], object]
) -> tuple[Atom | Cell, Callable[[Atom], object]]:
    """Write out a loop's first step, if it has one, and return the bound and body of the rest.

    A state has one size for the whole loop. If an array is first assigned in the loop, and its
    size is computed there, this first step is what finds that size.
    """
    apply = state.builder.apply
    runs = (
        as_atom(state.store.read(until))
        if isinstance(until, Cell)
        else apply("greater", until, ZERO)
    )
    branch(state, runs, lambda holds: holds and body(ZERO))
    if isinstance(until, Cell):
        return until, body
    return apply("subtract", until, ir.ONE), lambda index: body(apply("add", index, ir.ONE))


class _Loop:
    """One loop, and the modes that the attempts to read it have found for its cells so far."""

    def __init__(
        self,
        state: ReaderState,
        key: Hashable,
        until: Atom | Cell,
        body: Callable[[Atom], object],
        name: str,
    ) -> None:
        self.state, self.builder, self.store = state, state.builder, state.store
        self.key, self.until, self.body, self.name = key, until, body, name
        self.location, self.older_than = state.builder.location, Region().serial
        self.modes: dict[Cell, _Mode] = {}
        self.uses: dict[Cell, Use] = {}  # over all the tries
        self.shared: set[tuple[int, int]] = set()
        self.growths: dict[_Leaf, Growth] | None = None  # None until they have been looked for

    def write(self) -> None:
        earlier, may_survey = len(self.store.subscripts), not self.store.is_surveying
        for count in itertools.count():
            attempt, settled, is_kept = _Attempt(self), False, False
            try:
                with surveying(self.state) if may_survey else nullcontext(Survey()) as survey:
                    settled = attempt.settles()
                is_kept = settled and survey.is_exact and attempt.finish()
                if is_kept or (not count and self.store.is_surveying and attempt.sketch()):
                    return
                has_states = any(each.name == "state" for each in self.modes.values())
                may_survey &= has_states and not (settled or survey.has_failed)
            except WrongModeError as error:
                if error.loop is not attempt.region:
                    raise
                self.modes[error.cell] = _Mode("state")
                self.uses[error.cell] = Use(read=True, patched=True, pattern={})
                self.shared = set()
            finally:
                if not is_kept:
                    del self.store.subscripts[earlier:]

    def mode_for(self, cell: Cell, use: Use, index: Atom, invariant: Pattern) -> _Mode | None:
        """Choose the mode for a cell from how the body used it. Return None if it only read it."""
        others = use.read or use.written or use.patched
        if not (use.written or use.patched or use.added or use.appended):
            return None
        if not others:
            return _Mode("sum" if use.added else "append")
        carry = Carry(self.key, cell.key)
        if not (
            use.read or use.patched or use.added or use.appended or carry in self.state.decisions
        ):
            return _Mode("private", poison=Poison(decision=carry))
        if not (use.written or isinstance(self.until, Cell)) and isinstance(cell.content, ir.Var):
            ranges, shape = self.builder.ranges, cell.content.shape
            pattern = use.pattern or {}
            for axis, position in pattern.items():
                slope, rest = ranges.polynomial(position).split(index)  # type: ignore[arg-type]
                used = {axis: position, **invariant}
                inside = all(ranges.proves_within(at, shape[k]) for k, at in used.items())
                if slope.constant == 1 and inside and self.is_outside(*rest.unknowns):
                    offset = self.builder.apply("subtract", position, index)
                    return _Mode("rows", axis=axis, offset=offset, fixed=invariant)
        return _Mode("state")

    def is_outside(self, *atoms: Atom) -> bool:
        return all(map(self.builder.visible, atoms))


class _Attempt:
    """One reading of a loop's body, with the modes as they stand."""

    def __init__(self, loop: _Loop) -> None:
        self.loop, self.state, self.builder, self.store = loop, loop.state, loop.builder, loop.store
        self.builder.location = loop.location
        self.starts = {
            cell: self._start(cell) for cell, mode in loop.modes.items() if mode.name == "state"
        }
        self.magnitudes: dict[Cell, ir.Var] = {}
        self.totals = {
            cell: self._open(cell)
            for cell in self._cells("sum")
            if not isinstance(cell.content, Summing)
        }
        self.rows = {cell: Cell(None, cell.key) for cell in self._cells("rows")}
        bound = None if isinstance(loop.until, Cell) else loop.until
        self.region = Region(runs=bound is not None and self.state.is_positive(bound))
        self.ends: dict[Cell, trees.Tree] = {}
        self.steps = Steps(self.builder, bound, ir.Name(loop.name, True) if loop.name else None)
        self.following: list[Atom] = []
        self.outputs: list[Atom] = []
        self.carried_cells: set[Cell] = set()
        self.end_cells: set[Cell] = set()
        self.overwritten: set[Cell] = set()
        self.appended: dict[Cell, lists.Appended] = {}
        self.repeats_items = False
        self.changed: dict[Cell, Object] = {}  # what the body has left in the cells that it used
        self.leaves: list[_Leaf] = []  # of the states, after the condition of a `while`
        self.buffers: dict[int, Buffer] = {}  # by the position of their state

    def _cells(self, name: str) -> list[Cell]:
        return [cell for cell, mode in self.loop.modes.items() if mode.name == name]

    def _start(self, cell: Cell) -> trees.Tree:
        return trees.snapshot(self.state, self.store.look(cell, self._invariant(cell)))

    def _invariant(self, cell: Cell) -> Pattern:
        """Return the indices into a cell that are the same in every iteration."""
        pattern = self.loop.uses[cell].pattern or {}
        return {axis: at for axis, at in pattern.items() if self.loop.is_outside(at)}

    def _open(self, cell: Cell) -> Number:
        """Open the accumulator for a cell that the loop only adds to."""
        start = self.store.readable(self.store.peek(cell))
        if isinstance(start, ir.Var | ir.Const):
            self.state.name(whole := self.builder.open(start), cell)
            return Number(whole)
        total = self.state.numeric(start)
        builder, terms = self.builder, self.loop.uses[cell].added
        dtype, weak = promoted([total, *terms])
        if weak and dtype is ir.I64:
            if not all(python_numbers.is_small_step(each.atom) for each in (total, *terms)):
                size = builder.apply("abs", builder.cast(total.atom, ir.F64))
                self.magnitudes[cell] = builder.open(size)
        accumulator = builder.open(numbers.converted(self.state, total, dtype))
        self.state.name(Number(accumulator), cell)
        values = doubts.values_of([total])
        if values != doubts.NEVER and any(map(doubts.may_be_integer, terms)):
            values = None
        return Number(accumulator, weak, doubts.about(accumulator, values))

    def settles(self) -> bool:
        """Run the body. Tell whether the modes were right, and correct them if they were not."""
        loop, builder, store = self.loop, self.builder, self.store
        if isinstance(loop.until, Cell):
            self.steps.carry(as_atom(loop.until.content), ir.Name("running"))
        carried = [
            self._carry((cell, position), atom)
            for cell, start in self.starts.items()
            for position, atom in enumerate(
                trees.leaves(self.state, loop.modes[cell].form or start, start)
            )
        ]
        with builder.inside(self.steps.scope), store.trying(self.region, is_loop=True):
            for position, buffer in self.buffers.items():
                carried[position] = buffer.filled(carried[position], self.steps.index)
            self._enter(carried)
            loop.body(self.steps.index)
            builder.location = loop.location
            if isinstance(loop.until, Cell):
                self.following.append(as_atom(loop.until.content))
            self.changed = {cell: cell.content for cell in self.region.uses}
            ends = {cell: trees.snapshot(self.state, cell.content) for cell in self.starts}
            self.ends = ends
            self.end_cells = {each for end in ends.values() for each in end.all_cells()}
            self.overwritten = {
                cell for cell, row in self.rows.items() if self._is_overwritten(row)
            }
            self.outputs += [as_atom(store.readable(row.content)) for row in self.rows.values()]
            self.repeats_items = self._appends_twice()
            for cell in self._cells("append"):
                self.appended[cell] = lists.Appended(self.state, cell.content)
                self.outputs += self.appended[cell].atoms
        settled = self._note_uses() & self._widen(ends)
        if settled:
            with builder.inside(self.steps.scope):
                for cell, end in ends.items():
                    self.following += trees.leaves(self.state, loop.modes[cell].form or end, end)
        return settled

    def _carry(self, leaf: _Leaf, start: Atom) -> Atom:
        if (growth := (self.loop.growths or {}).get(leaf)) and self.steps.range:
            buffer = Buffer(self.state, growth, start, self.steps.range.bound)
            self.buffers[len(self.leaves)], start = buffer, buffer.start
        self.leaves.append(leaf)
        return self.steps.carry(start)

    def _enter(self, carried: list[Atom]) -> None:
        """Give each cell the content that it has at the start of an iteration."""
        loop, builder, store = self.loop, self.builder, self.store
        unflattener = trees.Unflattener(self.state, iter(carried).__next__, loop.older_than)
        for cell, mode in loop.modes.items():
            if mode.name == "state":
                store.put(cell, unflattener.value(mode.form or self.starts[cell]))
                self.state.name(cell.content, cell)
            elif mode.name == "private":
                store.put(cell, mode.poison)
            elif mode.name == "append":
                self.region.appending.add(cell)
                store.put(cell, ())
            elif mode.name == "rows":
                array, own = (
                    as_atom(cell.content),
                    builder.apply("add", mode.offset, self.steps.index),
                )
                pattern = {**mode.fixed, mode.axis: own}
                self.rows[cell].content = _section(self.state, array, pattern)
                store.put(cell, Redirected(array, self.rows[cell], pattern, self.region))
            elif cell in self.totals:
                total = self.totals[cell]
                assert isinstance(total.atom, ir.Var)
                store.put(
                    cell, Summing(total.atom, self.region, total.weak, self.magnitudes.get(cell))
                )
        unflattener.link(loop.shared)
        self.carried_cells = unflattener.cells

    def _appends_twice(self) -> bool:
        """Tell whether two items that a step appends, to any lists, may be the same memory."""
        contents = [cell.content for cell in self._cells("append")]
        items = [item for each in contents if isinstance(each, tuple) for item in each]
        if len(items) < 2:
            return False
        memories = [trees.snapshot(self.state, item).all_cells() for item in items]
        return sum(map(len, memories)) > len(frozenset[Cell]().union(*memories))

    def _is_overwritten(self, row: Cell) -> bool:
        use = self.region.uses.get(row, Use())
        return row.defined_in is self.region and not (use.read or use.patched or use.added)

    def _note_uses(self) -> bool:
        loop, settled = self.loop, True
        for cell, use in self.region.uses.items():
            if cell.serial > loop.older_than or cell in loop.modes:
                continue
            loop.uses[cell] = use
            mode = loop.mode_for(cell, use, self.steps.index, self._invariant(cell))
            if (
                isinstance(poison := self.changed.get(cell), Poison)
                and mode
                and not poison.decision
            ):
                mode = _Mode("private", poison=poison)
            if mode:
                loop.modes[cell], settled = mode, False
                if mode.name == "state":
                    start = self._start(cell)
                    mode.form = trees.opened(start) if start.leaf else None
        for cell in (*self._cells("state"), *self._cells("sum")):  # later tries may see more
            if (use := self.region.uses.get(cell, loop.uses[cell])) is not loop.uses[cell]:
                kept = (loop.uses[cell].pattern or {}).items() & (use.pattern or {}).items()
                loop.uses[cell].pattern = dict(kept)
        return settled

    def _widen(self, ends: dict[Cell, trees.Tree]) -> bool:
        """Give each state a form that its start and its end both fit."""
        loop, settled = self.loop, True
        for cell, end in ends.items():
            mode = loop.modes[cell]
            before = mode.form or self.starts[cell]
            try:
                after = _only_older(
                    trees.common(
                        before, end, differs(cell, "at each step of a loop", ChangesKindError)
                    ),
                    loop.older_than,
                )
            except trees.MismatchError as mismatch:
                loop.modes[cell], settled = _Mode("private", poison=mismatch.poison), False
                continue
            mode.form, settled = after, settled and after.signature == before.signature
        if not settled:
            loop.shared = set()
            return False
        forms = [loop.modes[cell].form or end for cell, end in ends.items()]
        shared = set(loop.shared)
        for found in (self.starts, ends):
            shared |= trees.twins(list(zip(forms, found.values(), strict=True)))
        settled, loop.shared = shared == loop.shared, shared
        return settled

    def finish(self) -> bool:
        """Emit the loop and update the cells. Return False if it must be read once more."""
        loop, store, steps = self.loop, self.store, self.steps
        if self._finds_a_size() and PeelForSize(loop.key) not in self.state.decisions:
            self.state.decisions.take(PeelForSize(loop.key))
        if not self._fills_buffers():
            return False
        self._require_same_sizes()
        if isinstance(loop.until, Cell) and self.outputs:
            self._count_steps()
            return False
        try:
            results = iter(steps.finish(self.following, self.outputs)[steps.range is None :])
        except RaggedError:
            self.state.fail(
                "the items of this list differ in size; use an array, or sum them as you go"
            )
        unflattener = trees.Unflattener(self.state, results.__next__, loop.older_than)
        for cell, start in self.starts.items():
            store.use(cell, self._invariant(cell)).patched = True
            form, end = loop.modes[cell].form or start, self.ends[cell].leaf
            if self.region.runs and form.leaf and end and not doubts.may_be_integer(end):
                form = replace(form, leaf=replace(form.leaf, doubts=doubts.NONE))
            store.put(cell, unflattener.value(form))
        for cell in self.rows:
            self._put_rows(cell, next(results))
        for cell, use in loop.uses.items():
            self._leave(cell, use, loop.modes.get(cell))
        unflattener.link(loop.shared)
        for cell, items in self.appended.items():
            table = items.stacked([next(results) for _ in items.atoms])
            lists.extend(
                self.state, cell, replace(table, cells=self._shared_by(table, unflattener.cells))
            )
        return True

    def sketch(self) -> bool:
        """End a survey's first attempt with stand-ins for what it changed, if all can have one."""
        loop, store, contents = self.loop, self.store, dict[Cell, Object]()
        for cell, mode in loop.modes.items():
            end = self.changed[cell]
            if mode.name == "private" and mode.poison:
                stand_in = partial(surveys.stand_in, self.state, end, end)
                contents[cell] = replace(mode.poison, stand_in=stand_in)
            elif not isinstance(cell.content, Summing):
                contents[cell] = surveys.stand_in(self.state, cell.content, end)
                if contents[cell] is None:
                    return False
        store.has_stand_ins = True
        # The sizes that the body brings together are looked for in the IR.
        bound = self.steps.range.bound if self.steps.range else ir.Var(ir.I64)
        op = ir.Loop(bound, self.steps.index, (), (), self.steps.scope.block([]))
        self.builder.scope.statements.append(ir.Statement((), op, loop.location))
        for cell, use in loop.uses.items():
            self._leave(cell, use, found := loop.modes.get(cell))
            if found and found.name in ("state", "rows"):
                outer = store.use(cell, self._invariant(cell))
                outer.patched, outer.read = True, outer.read or use.read or found.name == "state"
            if cell in contents:
                store.put(cell, contents[cell])
        return True

    def _fills_buffers(self) -> bool:
        """Write the growing arrays to their buffers. Return False if those must change first."""
        loop, steps = self.loop, self.steps
        if loop.growths is None and steps.range:
            ends = zip(self.leaves, steps.states, self.following, strict=True)
            found = {leaf: Growth.between(self.state, *arrays) for leaf, *arrays in ends}
            loop.growths = {leaf: growth for leaf, growth in found.items() if growth}
            return not loop.growths
        with self.builder.inside(steps.scope):
            for position, buffer in self.buffers.items():
                if (following := buffer.following(self.following[position])) is None:
                    loop.growths = {}
                    return False
                self.following[position] = following
        return True

    def _require_same_sizes(self) -> None:
        """Check that the states keep their sizes. A failure here makes the reader unroll."""
        state, may_unroll = self.state, self._may_unroll()
        what = _CHANGES_SIZE
        with self.builder.inside(self.steps.scope):
            for carried, following in zip(self.steps.states, self.following, strict=True):
                for sizes in zip(carried.shape, following.shape, strict=True):
                    coercion.require_same_size(state.context, *sizes, what)
                    before, after = map(state.value_now, sizes)
                    state.sizes_in_doubt += sizes[0] is not sizes[1] and None in (before, after)
                    if may_unroll and None not in (before, after):
                        if max(before, 0) != max(after, 0):
                            state.fail(f"{what}: {before} against {after}")

    def _may_unroll(self) -> bool:
        """Tell whether a change of size should be met by unrolling, and not by a check as it runs.

        A loop that cannot be unrolled would be refused, even if this call never reaches it.
        """
        if isinstance(self.loop.until, Cell):
            return bool(self.state.value_now(self.steps.starts[0])) and not self.builder.scope.floor
        return bool(0 < (self.state.value_now(self.loop.until) or 0) <= limits.FIXED_LENGTH)

    def _finds_a_size(self) -> bool:
        """Tell whether an array starts absent or empty, and gets a size that the body computes."""
        return any(
            before is ZERO and not self.loop.is_outside(after)
            for carried, following in zip(self.steps.states, self.following, strict=True)
            for before, after in zip(carried.shape, following.shape, strict=True)
        )

    def _shared_by(self, table: lists.Table, last_cells: set[Cell]) -> frozenset[Cell]:
        """Return the cells that outlive the loop and may share memory with a list's items."""
        older = {each for each in table.cells if each.serial < self.loop.older_than}
        is_state = not table.cells.isdisjoint(self.carried_cells | self.end_cells)
        if older & self.loop.modes.keys() or (is_state and self.carried_cells & self.store.touched):
            self.state.fail(
                "this loop changes an array that it has put in a list; append a `.copy()`"
            )
        if self.repeats_items and table.cells:
            older.add(Cell(None))  # stands for the other item, and so forbids writes to this one
        return frozenset(older | (last_cells if is_state else set()))

    def _leave(self, cell: Cell, use: Use, mode: _Mode | None) -> None:
        """Tell the loop around this one how the cell was used."""
        store = self.store
        if mode is None:
            store.use(cell, self._invariant(cell)).read |= use.read
        elif mode.name == "private":
            store.overwrite(cell, mode.poison)
        elif mode.name == "sum":
            store.use(cell, self._invariant(cell)).added += use.added
            if total := self.totals.get(cell):
                assert isinstance(total.atom, ir.Var)
                closed = self.builder.close(total.atom)
                is_data = isinstance(cell.content, ir.Var | ir.Const)
                is_float = cell in self.region.given_floats or not total.doubts
                found = doubts.about(
                    closed, doubts.NEVER if is_float else doubts.values_of([total])
                )
                store.put(cell, closed if is_data else Number(closed, total.weak, found))
            if magnitude := self.magnitudes.get(cell):
                python_numbers.check_size(self.builder, self.builder.close(magnitude))

    def _put_rows(self, cell: Cell, rows: Atom) -> None:
        """Write the rows that the iterations have made into their array."""
        builder, mode, array = self.builder, self.loop.modes[cell], as_atom(cell.content)
        if cell not in self.overwritten:
            self.store.use(cell, mode.fixed).read = True
        kept = [axis for axis in range(len(array.shape)) if axis not in mode.fixed]
        place = kept.index(mode.axis)
        shape = (*rows.shape[1 : place + 1], rows.shape[0], *rows.shape[place + 1 :])
        block = builder.array(
            shape, lambda at: builder.index(rows, (at[place], *at[:place], *at[place + 1 :]))
        )
        starts = [
            mode.fixed.get(axis, mode.offset if axis == mode.axis else ZERO)
            for axis in range(len(array.shape))
        ]
        while (
            starts
            and len(starts) - 1 in kept
            and starts[-1] is ZERO
            and shape[kept.index(len(starts) - 1)] is array.shape[len(starts) - 1]
        ):
            starts.pop()
        spans = [axis in kept for axis in range(len(starts))]
        if mode.axis < len(starts):
            starts[mode.axis] = self.state.start_of(mode.offset, rows.shape[0])
        self.store.update(cell, starts, spans, block)

    def _count_steps(self) -> None:
        """Emit a first run of a `while` that counts its steps, so that it can stack its appends."""
        builder, steps = self.builder, self.steps
        count = steps.carry(ZERO)
        with builder.inside(steps.scope):
            more = builder.apply("add", count, ir.ONE)
        body = steps.scope.block([*self.following, more])
        op = ir.Loop(None, steps.index, tuple(steps.states), tuple(steps.starts), body)
        results = tuple(ir.Var(each.dtype, each.shape) for each in steps.states)
        counting = ir.Block((ir.Statement(results, op, self.loop.location),), results[-1:])
        self.loop.until = Replay(builder, effects=False).block(counting)[0]


def _section(state: ReaderState, array: Atom, pattern: Pattern) -> Atom:
    """Return the part of an array that has the pattern's indices on the pattern's axes."""

    def element(at: tuple[Atom, ...]) -> Atom:
        free = iter(at)
        return state.builder.index(
            array, [pattern.get(k) or next(free) for k in range(max(pattern) + 1)]
        )

    return state.builder.array(
        [array.shape[k] for k in range(max(pattern)) if k not in pattern], element
    )


def _only_older(form: trees.Tree, serial: int) -> trees.Tree:
    """Return a form without the cells that were made inside the loop."""
    if form.value is not trees.MIXED:
        return form
    cells = frozenset(each for each in form.cells if each.serial < serial)
    return replace(form, cells=cells, items=tuple(_only_older(each, serial) for each in form.items))
