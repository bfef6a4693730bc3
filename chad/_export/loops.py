"""Translate loops. A `for` becomes a lane if it can, and any other loop is one of Python's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from chad._export import branches, places, stores, sums, totals
from chad._export.code import Block, Code, Repeat, Variable, call, form, joined
from chad._export.context import Context, lend_name
from chad._export.facts import NOUGHT, unknown
from chad._export.scalars import apply
from chad._export.space import Lane, NoArrayFormError, Scope, Value, zero
from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.ir import I64, Atom, Statement, Var
from chad.lang.ir.ranges import Polynomial


class _MoreLanesError(Exception):
    """A state of the innermost loop has turned out to differ between more lanes."""


def for_loop(context: Context, statement: Statement, op: ir.For) -> list[Value]:
    if statement not in context.python_loops:
        try:
            with context.space.attempt():
                return _in_lanes(context, statement, op)
        except NoArrayFormError as error:
            if op.index not in error.loops:
                raise
            context.python_loops.add(statement)
    return python_loop(context, statement, op)


def sequential_loop(context: Context, statement: Statement, op: ir.Loop) -> list[Value]:
    space = context.space
    if statement not in context.python_loops and (versions := stores.shared_versions(context, op)):
        before = context.shared
        try:
            with space.attempt():
                context.shared = before | versions
                return _sharing_lanes(context, op, is_inner=op.starts[0] in before)
        except NoArrayFormError as error:
            if op.index not in error.loops:
                raise
            context.python_loops.add(statement)
        finally:
            context.shared = before
    return python_loop(context, statement, op)


def _sharing_lanes(context: Context, op: ir.Loop, is_inner: bool) -> list[Value]:
    """Make a lane of a loop whose steps each work on their own part of an array."""
    assert op.bound
    space, (state,), start = context.space, op.states, context.value(op.starts[0])
    lane = Lane(op.index, context.facts.of(op.bound), loops=frozenset([op.index]))
    if places.lanes_of(space, lane.length):
        raise NoArrayFormError([lane])
    context.facts.declare_index(op.index, op.bound)
    context.bind(state, start if is_inner else space.whole(start, state.shape, space.lanes))
    with space.running(lane):
        last, *outputs = context.block(op.body)
    return [last, *(places.closed(each, [lane]) for each in outputs)]


def _in_lanes(context: Context, statement: Statement, op: ir.For) -> list[Value]:
    space, length = context.space, context.facts.of(op.bound)
    context.facts.declare_index(op.index, op.bound)
    if places.lanes_of(space, length):
        return _in_segments(context, statement, op)
    lane, found = Lane(op.index, length, loops=frozenset([op.index])), []
    with space.running(lane):
        for value, atom, is_summed in zip(
            context.block(op.body), op.body.results, op.summed, strict=True
        ):
            space.location = _place_of(atom, statement)
            found.append(
                sums.total(space, value, [lane]) if is_summed else places.closed(value, [lane])
            )
    return found


def _place_of(value: Atom, loop: Statement) -> Location:
    """Return where the value that a loop gives is computed. Fused loops have several places."""
    (body,) = ir.blocks(loop.op)
    if not (maker := body.definitions.get(value) if isinstance(value, Var) else None):
        return loop.location
    if not (isinstance(maker.op, ir.For) and isinstance(value, Var)):
        return maker.location
    return _place_of(maker.op.body.results[maker.results.index(value)], maker)


def _begin_sums(context: Context, statement: Statement, op: ir.For) -> dict[int, Var]:
    """Open an accumulator for each result that is a sum, by its position."""
    made = {at: replace(it) for at, it in enumerate(statement.results) if op.summed[at]}
    for each in made.values():
        totals.begin(context.space, each, zero(each.dtype))
    return made


def _in_segments(context: Context, statement: Statement, op: ir.For) -> list[Value]:
    """Lay the iterations of a loop whose length differs between lanes end to end."""
    space, counts = context.space, context.value(op.bound)
    space.require_unmasked()
    summed = _begin_sums(context, statement, op)
    lane, indices = branches.selection(
        space, call("segments", counts.code), counts.lanes, [op.index]
    )
    with space.running(lane, counts.lanes, indices):
        space.indices[op.index] = indices[-1]
        for accumulator, value in zip(summed.values(), context.block(op.body), strict=True):
            totals.add(space, accumulator, (), value)
    return [space.totals.pop(each) for each in summed.values()]


def python_loop(context: Context, statement: Statement, op: ir.For | ir.Loop) -> list[Value]:
    context.space.require_unmasked()
    while True:
        try:
            with context.space.attempt():
                return _PythonLoop(context, statement, op).results()
        except _MoreLanesError:
            continue


class _PythonLoop:
    """One attempt at a loop, which carries its states, its accumulators and its outputs."""

    def __init__(self, context: Context, statement: Statement, op: ir.For | ir.Loop) -> None:
        self.context, self.space, self.statement, self.op = context, context.space, statement, op
        self.states = op.states if isinstance(op, ir.Loop) else ()
        self.summed = _begin_sums(context, statement, op) if isinstance(op, ir.For) else {}
        self.accumulators = [*ir.in_order(statement.writes), *self.summed.values()]
        self.loop = Repeat([], [], statement.location, [Block()])
        self.outputs: dict[int, tuple[Value, Value]] = {}  # by position: before and after a step

    def _carry(self, start: Value, name: ir.Name | None) -> Value:
        # An integer of NumPy's wraps around, as the program's do.
        start = self.space.strong(start) if start.dtype is I64 else self.space.typed(start)
        state = self.space.variable("state", bool(start.axes))
        self.loop.targets.append(state)
        self.loop.operands.append(start.code)
        lend_name(held := Value(state, start.axes, start.dtype, start.is_weak), name)
        return held

    def _start(self, state: Var, start: Atom) -> Value:
        lanes = [each for each in self.space.lanes if each.variable in self.context.varying[state]]
        return self.space.whole(self.context.value(start), state.shape, lanes)

    def results(self) -> list[Value]:
        context, space, op, loop = self.context, self.space, self.op, self.loop
        starts = op.starts if isinstance(op, ir.Loop) else ()
        pairs = zip(self.states, starts, strict=True)
        states = [self._carry(self._start(state, start), state.name) for state, start in pairs]
        added = [self._carry(totals.in_full(space, it), it.name) for it in self.accumulators]
        space.totals.update(zip(self.accumulators, added, strict=True))
        bound = op.bound and context.value(op.bound)
        with space.inside(Scope()) as scope:
            for state, value in zip(self.states, states, strict=True):
                context.bind(state, value)
            running = self._counted(bound) if bound else self._conditional(states[0])
            following = self._step(running, states)
            space.location = self.statement.location
            ends = [
                *map(self._following, self.states, states, following),
                *map(
                    self._following,
                    self.accumulators,
                    added,
                    map(space.totals.get, self.accumulators),
                ),
            ]
        loop.blocks = [Block(scope.statements, ends)]
        found = dict(enumerate(states))
        for position, (tape, after) in self.outputs.items():
            lengths = space.lengths(tape.axes, self.statement.results[position].shape)
            loop.targets.append(space.bound(tape.code))
            loop.operands.append(space.new_array("np.empty", lengths, tape.dtype))
            loop.blocks[0].results.append(after.code)
            found[position] = tape
        space.emit(loop)
        space.totals.update(zip(self.accumulators, added, strict=True))
        found |= {position: space.totals.pop(each) for position, each in self.summed.items()}
        return [found[position] for position in range(len(found))]

    def _following(self, variable: Var, state: Value, value: Value | None) -> Code:
        assert value
        if not set(value.lanes) <= set(state.lanes):
            self.context.varying[variable].update(each.variable for each in value.lanes)
            raise _MoreLanesError
        value = self.space.full(value, state.axes, variable.shape)
        return value.code if state.is_weak else self.space.strong(value).code

    # The header. Each method returns the lanes that take a step, if they do not all.

    def _conditional(self, test: Value) -> Value | None:
        tests = [*map(self.space.is_running, self.space.doubtful_lanes(test.axes))]
        self.loop.header = joined(
            "and", [*tests, call("np.any", test.code) if test.axes else test.code]
        )
        self._hoist()
        return test if test.axes else None

    def _counted(self, bound: Value) -> Value | None:
        space, facts, op = self.space, self.context.facts, self.op
        assert op.bound
        name, first, step = op.index.name, NOUGHT, 1
        if bound.axes:
            self.loop.header = form("range(np.max({}, initial=0))", bound.code)
            facts.declare_index(op.index, op.bound)
        else:
            name, first, step = self._counter(length := facts.of(op.bound))
            low = first if step > 0 else first - length + 1
            header = call("range", *map(space.size, [low] * (low.constant != 0) + [low + length]))
            self.loop.header = header if step > 0 else call("reversed", header)
        self._hoist()
        self.loop.index = Variable(name or ir.Name("step"), is_array=False)
        self.context.bind(op.index, index := Value(self.loop.index, (), I64, is_weak=True))
        if bound.axes:
            return apply(space, "less", index, bound)
        # From here on, the unknown `op.index` stands for Python's counter.
        facts.ranges.declare_size(op.index)
        facts.ranges.declare_polynomial(op.index, NOUGHT.plus(unknown(op.index) - first, step))
        facts.assume(unknown(op.index) - low)
        facts.assume(low + length - 1 - unknown(op.index))
        return None

    def _hoist(self) -> None:
        """Move what the header needs out of the body, which has nothing else yet."""
        outer, body = self.space.scopes[-2:]
        outer.statements += body.statements
        outer.known |= body.known
        body.statements.clear()

    def _counter(self, length: Polynomial) -> tuple[ir.Name | None, Polynomial, int]:
        """Choose what to count: the user's own index. Return its name, first value and step."""
        context, op = self.context, self.op
        found: tuple[ir.Name | None, Polynomial, int] = (op.index.name, NOUGHT, 1)
        if not isinstance(op, ir.Loop):
            return found
        if op.index.name and op.index.name.text == "back" and not op.index.name.written:
            found = (None, length - 1, -1)
        context.facts.ranges.declare_polynomial(op.index, unknown(op.index))
        inner = {*op.body.definitions, *op.states}
        for statement in filter(context.is_polynomial, op.body.statements):
            name = statement.results[0].name
            slope, first = context.facts.of(statement.results[0]).split(op.index)
            if not (name and name.is_users and slope.constant in (1, -1)) or first.unknowns & inner:
                continue
            low = first if slope.constant == 1 else first - length + 1
            is_index = found[0] is None or found[0].text == name.text
            if (
                is_index
                and context.facts.ranges.proves(low)
                and not places.lanes_of(self.space, low)
            ):
                found = (name, first, slope.constant or 1)
        return found

    # The body

    def _step(self, running: Value | None, states: Sequence[Value]) -> list[Value]:
        if running is None:
            return self._body()

        def side(holds: bool) -> list[Value]:
            return self._body() if holds else [places.current(self.space, it) for it in states]

        is_heavy = self.statement.asserts or any(each.loops for each in self.op.body.statements)
        return branches.by_lanes(self.context, self.statement, self.states, is_heavy, running, side)

    def _body(self) -> list[Value]:
        """Translate one step, and return its next states. An output is stored once it is known."""
        context, body = self.context, self.op.body
        waiting: dict[Statement | None, list[int]] = {}
        for position, atom in list(enumerate(body.results))[len(self.states) :]:
            maker = body.definitions.get(atom) if isinstance(atom, Var) else None
            waiting.setdefault(maker, []).append(position)
        for statement in (None, *body.statements):
            if statement:
                context.statement(statement)
            for position in waiting.get(statement, ()):
                self._store(position, context.value(body.results[position]))
        return context.values(body.results[: len(self.states)])

    def _store(self, position: int, value: Value) -> None:
        space = self.space
        if position in self.summed:
            totals.add(space, self.summed[position], (), value)
            return
        axes = (0, *(each + 1 if isinstance(each, int) else each for each in value.axes))
        tape = Value(space.variable("outputs"), axes, value.dtype)
        lend_name(tape, self.statement.results[position].name)
        index = self.context.value(self.op.index)
        space.location = next(
            (it.location for it in space.scopes[-1].statements[-1:]), self.statement.location
        )
        self.outputs[position] = tape, space.write(tape, "{}[{}] = {}", index.code, value.code)
