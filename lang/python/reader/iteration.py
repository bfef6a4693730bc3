"""Read `for` and `while`. Each stays a loop if it can (see `values/loops.py`), or is unrolled."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from chad.lang import ir, limits
from chad.lang.errors import CompileError
from chad.lang.ir import Atom
from chad.lang.python.reader.part import Part
from chad.lang.python.values import containers, loops
from chad.lang.python.values.branches import choose
from chad.lang.python.values.decisions import (
    Carry,
    Decision,
    Follow,
    IterateLazily,
    PeelForKind,
    Unroll,
)
from chad.lang.python.values.objects import (
    Cell,
    ChangesKindError,
    DeadEndError,
    Object,
    Rows,
    UnsupportedError,
    as_atom,
    number,
)
from chad.lang.python.values.scopes import Frame, own_nodes
from chad.lang.python.values.state import spelled
from chad.lang.python.values.store import Mark


def _may_stop(body: Sequence[ast.AST], own: bool = True) -> bool:
    """Tell whether a loop's body has a `return`, or a `break` of that loop."""
    for node in body:
        if isinstance(node, ast.Return) or (own and isinstance(node, ast.Break)):
            return True
        if isinstance(node, ast.For | ast.While):
            if _may_stop(node.body, False) or _may_stop(node.orelse, own):
                return True
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
            if _may_stop([*ast.iter_child_nodes(node)], own):
                return True
    return False


def _in_some_step(error: CompileError) -> CompileError:
    """Return an error from a loop that may take no step, which no handler may take as certain."""
    if isinstance(error, DeadEndError):
        found = CompileError(error.message, error.location, error.raises)
        found.calls = error.calls
        return found
    return error


def _yields(body: Sequence[ast.AST]) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(body))


class Iteration(Part):
    _written_out = 0  # the steps so far of the loops that could not stay loops

    def each_item(
        self,
        node: ast.AST,
        target: ast.expr,
        items: Object,
        frame: Frame,
        body: Callable[[], object],
        stops: list[Cell],
    ) -> None:
        """Assign each item to `target` and call `body`, until one of the flags `stops` is set."""
        source, key = containers.source(self.state, items), (node, self.state.call_chain)

        def visit(item: Object) -> None:
            self.reader.assignments.assign(target, item, frame)
            body()

        if source.each and containers.is_lazy(self.state, source, key):
            source.each(visit, stops)
            return
        run, before = self.state.host.run, self.state.host.run.effects
        with self.store.watching() as watched:
            content, written = containers.looked_ahead(self.state, source, key, bool(stops))
        ahead = run.effects if run.effects > before + 1 else None  # see `step`
        pending = list(content) if isinstance(content, tuple) else []

        def step(item: Object) -> None:
            before = {each: each.content for each in watched}
            self._keeping_from(written, partial(visit, item))
            if ahead not in (None, run.effects):  # CPython would have taken these effects in turn
                self.state.fail(containers.HAS_EFFECTS)
            if all(each.content is held for each, held in before.items()):
                return
            if source.each:
                self.state.decisions.take(IterateLazily(key))
            self.locate(target, frame)
            now = source.items() if source.repeatable and pending else None
            if not (isinstance(now, tuple) and len(now) == len(pending)):
                self.state.fail(
                    "this loop changes what it runs over; loop over a `list(...)` of it"
                )

        if isinstance(content, Rows):
            self._over_rows(key, content, step, stops, getattr(target, "id", ""))
            return
        held = {each: each.content for each in watched}

        def advance(position: int) -> None:
            if any(each.content is not before for each, before in held.items()):
                held.update({each: each.content for each in watched})
                pending[:] = containers.unrolled(
                    self.state, source.items(), "the length of this loop"
                )
            step(pending[position])

        for position in range(len(pending)):
            self.reader.statements.unless_left(stops, partial(advance, position))

    def _keeping_from(self, written: set[Cell], step: Callable[[], None]) -> None:
        """Take a step, which may not use what the making of later items has already written."""
        if not written:
            step()
            return
        location = self.builder.location
        with self.store.watching() as read, self.store.watching(writes=True) as changed:
            step()
        if not written.isdisjoint(read | changed):
            self.builder.location = location
            self.state.fail(containers.HAS_EFFECTS)

    def _over_rows(
        self, key: object, rows: Rows, step: Callable[[Object], None], stops: list[Cell], name: str
    ) -> None:
        """Emit a loop over rows. If that fails, peel its first step, and then unroll it."""
        builder, length = self.builder, rows.length
        if Unroll(key) in self.state.decisions and not isinstance(length, ir.Const):
            if (count := self.state.host.decided(length)) is not None:
                rows = Rows(length := ir.constant(max(count, 0)), rows.item)
        fixed = isinstance(length, ir.Const)
        if length in (ir.ZERO, ir.ONE) or (fixed and Unroll(key) in self.state.decisions):
            for item in containers.unrolled(self.state, rows, "the length of this loop"):
                self._count_written_out()
                self.reader.statements.unless_left(stops, partial(step, item))
            return
        peels, mark = not self.state.follows_an_index(length), self.store.mark()
        try:
            if peels and PeelForKind(key) in self.state.decisions:
                problem = "this loop takes no step, but its first makes a number an array"
                builder.require(
                    builder.apply("greater", length, ir.ZERO), f"{problem}; start from `np.zeros`"
                )
                step(rows.item(ir.ZERO))
                rest = Rows(
                    builder.apply("subtract", length, ir.ONE),
                    lambda index: rows.item(builder.apply("add", index, ir.ONE)),
                )
                self.reader.statements.unless_left(
                    stops, partial(self._rolled, key, rest, step, stops, name)
                )
            else:
                self._rolled(key, rows, step, stops, name)
        except (limits.LimitError, UnsupportedError):
            raise
        except CompileError as error:
            if (
                peels
                and isinstance(error, ChangesKindError)
                and PeelForKind(key) not in self.state.decisions
            ):
                self._decide(PeelForKind(key), mark)  # as for `total = 0`, and then arrays
            else:
                # With its index known, the body may index a tuple, or change a size.
                self.state.host.prefer_whole()
                self.state.fix_sources(length)
                count = length.value if isinstance(length, ir.Const) else None
                if count is None and Unroll(key) not in self.state.decisions:
                    count = self.state.host.decided(length)
                if count is None or count > limits.UNROLLED:
                    raise _in_some_step(error) from None
                self._decide(Unroll(key), mark)
        else:
            return
        self._over_rows(key, rows, step, stops, name)

    def _decide(self, decision: Decision, mark: Mark) -> None:
        """Take a decision on a loop. Start the function again only if the loop has left a trace."""
        if self.store.has_stand_ins or not self.store.is_as_at(mark):
            self.state.decisions.take(decision)
        self.state.decisions.add(decision)

    def _count_written_out(self) -> None:
        self._written_out += 1
        if self._written_out > 2 * limits.UNROLLED:
            self.state.fail(
                "a list or an array changes size in this loop, or a tuple is indexed by it,"
                " and it is too long to write out; fill an array that is made beforehand"
            )

    def _rolled(
        self,
        key: object,
        content: Rows,
        step: Callable[[Object], None],
        stops: list[Cell],
        name: str,
    ) -> None:
        """Emit a loop of the IR. One that can stop early is a `while` with a counter."""
        builder = self.builder

        def visit(begin: Callable[[Atom], None], index: Atom) -> None:
            if self.state.could_be_known(content.length):
                self.state.counters.add(index)
            begin(index)
            step(content.item(index))

        if not stops:
            index_name = spelled(name) if name.strip("_") else ""
            with self.state.host.draws.counted(key, content.length) as begin:
                loops.repeat(self.state, key, content.length, partial(visit, begin), index_name)
            return
        counter = Cell(0, "step")

        def more() -> Atom:
            return builder.apply("less", self.state.integer(counter.content, ""), content.length)

        def advance() -> None:
            index = self.state.integer(self.store.read(counter), "")
            if isinstance(index, ir.Var):
                builder.ranges.declare_size(index)
            self.store.overwrite(counter, number(builder.apply("add", index, ir.ONE)))
            step(content.item(index) if isinstance(index, ir.Var) else content.item(ir.Var(ir.I64)))

        self._while(key, more(), more, advance, stops)

    def _while(
        self,
        key: object,
        first: Atom,
        test: Callable[[], Atom],
        body: Callable[[], object],
        stops: list[Cell],
    ) -> None:
        if first is ir.FALSE:
            return
        running = Cell(first)

        def step(_: Atom) -> None:
            for flag in stops:  # a step begins only if none is set
                self.store.overwrite(flag, ir.FALSE)
            body()
            self.store.put(
                running,
                choose(
                    self.state,
                    self.reader.statements.goes_on(stops),
                    lambda holds: test() if holds else ir.FALSE,
                ),
            )

        self.state.decisions.update(Carry(key, each.key) for each in stops)
        loops.repeat(self.state, key, running, step)

    def _while_node(
        self,
        key: object,
        first: Atom,
        test: Callable[[], Atom],
        body: Callable[[], object],
        stops: list[Cell],
    ) -> None:
        """Emit a `while`. If that fails, unroll it for as long as its condition is known."""
        decisions, mark = self.state.decisions, self.store.mark()
        written = Unroll(key) in decisions and Follow(key) not in decisions
        while written and first is ir.TRUE:
            self._count_written_out()
            body()
            if self.reader.statements.goes_on(stops) is not ir.TRUE:
                rest = partial(self._while_from, key, test, body, stops)
                self.reader.statements.unless_left(stops, rest)
                return
            first = test()
        try:
            if not (
                Follow(key) in self.state.decisions and self._followed(first, test, body, stops)
            ):
                self._while(key, first, test, body, stops)
        except (limits.LimitError, UnsupportedError):
            raise
        except CompileError as error:
            if Follow(key) in self.state.decisions:
                raise
            self.state.host.prefer_whole()
            if not written:
                self.state.fix_sources(first)
                if first is ir.TRUE:
                    self._decide(Unroll(key), mark)
                    self._while_node(key, first, test, body, stops)
                    return
            if self.state.host.is_at_top:
                self.state.decisions.take(Follow(key))
            raise _in_some_step(error) from None

    def _while_from(
        self, key: object, test: Callable[[], Atom], body: Callable[[], object], stops: list[Cell]
    ) -> None:
        """Emit the steps of a `while` that come after those which were written out."""
        try:
            self._while(key, test(), test, body, stops)
        except (limits.LimitError, UnsupportedError):
            raise
        except CompileError:
            self.state.decisions.take(Follow(key))

    def _followed(
        self, first: Atom, test: Callable[[], Atom], body: Callable[[], object], stops: list[Cell]
    ) -> bool:
        """Write out the steps that a `while` takes in this call, if CPython can count them."""
        state, holds = self.state, first
        if not state.host.stages.can_give([first]):
            return False
        while state.known(number(holds), "the end of this loop"):
            self._count_written_out()
            body()
            for flag in stops:
                is_set = state.known(number(as_atom(flag.content)), "the end of this loop")
                self.store.put(flag, ir.constant(bool(is_set), ir.BOOL))
            holds = test() if self.reader.statements.goes_on(stops) is ir.TRUE else ir.FALSE
        return True

    def loop_node(self, node: ast.For | ast.While, frame: Frame) -> None:
        left = Cell(ir.FALSE, "left")
        stops = [frame.exits[0], left] if _may_stop(node.body) else []
        if frame.consumer and _yields(node.body):
            stops += frame.consumer.stops

        def body() -> None:
            frame.exits += [left, Cell(ir.FALSE)]
            try:
                self.reader.statements.block(node.body, frame)
            finally:
                del frame.exits[-2:]

        if isinstance(node, ast.For):
            items = self.evaluate(node.iter, frame)
            self.locate(node, frame)
            self.each_item(node, node.target, items, frame, body, stops)
        else:
            test = partial(self.reader.expressions.test, node.test, frame)
            self._while_node((node, self.state.call_chain), test(), test, body, stops)
        if node.orelse:
            self.reader.statements.unless_left(
                stops, partial(self.reader.statements.block, node.orelse, frame)
            )
