"""Read `raise` and `try`.

An exception that is sure to be raised goes to its handler while the function is read. Any other is
a check in the IR. If a statement in a `try` has checks that a handler could catch, it is read
twice. The first reading becomes code that finds which check would fail. The second runs only if
none does. If the statement has effects, Note [Checks in the prologue] applies instead.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from chad.lang import ir, limits
from chad.lang.errors import CompileError, Error
from chad.lang.frozen import frozen
from chad.lang.ir.failures import first_failure
from chad.lang.python.host.steps import own_wording
from chad.lang.python.reader.part import Part
from chad.lang.python.values import operators
from chad.lang.python.values.branches import branch
from chad.lang.python.values.decisions import Catch, CatchInPrologue
from chad.lang.python.values.instance_attributes import UNKNOWN_FIELDS
from chad.lang.python.values.objects import (
    UNBOUND,
    Cell,
    DeadEndError,
    Object,
    Poison,
    UnsupportedError,
)
from chad.lang.python.values.scopes import Frame, own_nodes
from chad.lang.python.values.store import Region

if TYPE_CHECKING:
    from chad.lang.python.reader.reader import Reader

_UNCAUGHT = -1
_HALF_DONE = (
    "the statement that raised had already changed this, and by how much is not known while"
    " compiling; change it after the part that can raise"
)


@frozen
class Handler:
    catches: tuple[type, ...]
    read: Callable[[DeadEndError], object]


class _Attempt:
    """One `try`, with the flag that says whether a handler has run."""

    def __init__(self, handlers: Sequence[Handler], frame: Frame) -> None:
        self.handlers, self.frame, self.caught = handlers, frame, Cell(ir.FALSE, "caught")

    def handler_of(self, raises: type | None) -> Handler | None:
        if raises is None or issubclass(raises, Error):  # a refusal, where Python raises nothing
            return None
        return next((each for each in self.handlers if issubclass(raises, each.catches)), None)


class Exceptions(Part):
    def __init__(self, reader: Reader) -> None:
        super().__init__(reader)
        self._cleaned_up: list[Cell] = []  # the cells that each `finally` has written

    def raise_node(self, node: ast.Raise, frame: Frame) -> None:
        """Read a `raise`. Its arguments are evaluated only if a handler could use them."""
        state, message, named = self.state, ast.unparse(node), node.exc
        if named is None:
            if not frame.handling:
                state.dead_end("there is no exception to raise again", RuntimeError)
            raise frame.handling[-1]
        call = named if isinstance(named, ast.Call) else None
        found = self.evaluate(call.func if call else named, frame)
        if call and not isinstance(found, type):  # a function that makes the exception
            found, call = self.evaluate(call, frame), None
        kind = found if isinstance(found, type) else state.type_of(found)
        if call and frame.is_model:
            message = str(self.evaluate(call.args[0], frame))
            if kind is NotImplementedError:
                raise UnsupportedError(message, self.builder.location, kind)
        error = DeadEndError(
            message, self.builder.location, kind if issubclass(kind, Exception) else None
        )
        if not isinstance(found, type):
            error.exception = found
        elif call and not frame.is_model and issubclass(kind, tuple(state.handled)):
            error.exception = self._instance(kind, call, frame)
        raise error

    def _instance(self, kind: type, call: ast.Call, frame: Frame) -> Object:
        """Make the exception for a handler, or return None if its arguments cannot be read."""
        try:
            given = tuple(self.reader.expressions.spread(call.args, frame))
            named = {str(each.arg): self.evaluate(each.value, frame) for each in call.keywords}
            made = self.state.new_box(kind, {"args": given})
            if method := self.state.special_method(made, "__init__"):
                self.state.call(method, made, *given, **named)
        except (DeadEndError, limits.LimitError):
            raise
        except CompileError:
            return None
        return made

    def value_of(self, error: DeadEndError) -> Object:
        """Return the exception as a handler gets it."""
        if error.exception is not None:
            return error.exception
        text = operators.deferred(self.state, own_wording, (error.message,))
        return self.state.new_box(
            error.raises or Exception, {"args": (text,), UNKNOWN_FIELDS: None}
        )

    def try_node(self, node: ast.Try, frame: Frame) -> None:
        def guarded() -> None:
            handlers = [self._handler(each, frame) for each in node.handlers]
            caught = self.attempt(node.body, handlers, frame)
            if node.orelse:
                rest = partial(self.reader.statements.block, node.orelse, frame)
                self.reader.statements.unless_left([caught], rest)

        if not node.finalbody:
            guarded()
            return
        leaving = (ast.Return, ast.Break, ast.Continue)
        may_swallow = any(isinstance(each, leaving) for each in own_nodes(node.finalbody))
        end = partial(self.reader.statements.block, node.finalbody, frame)
        self.finally_(guarded, lambda _: end(), frame, may_swallow)

    def finally_(
        self,
        body: Callable[[], object],
        end: Callable[[DeadEndError | None], object],
        frame: Frame,
        may_swallow: bool,
    ) -> None:
        """Read `body`, and then `end` however that was left. A true `end` swallows an exception."""
        error: DeadEndError | None = None
        start, checks = len(self.builder.scope.statements), self.state.host.checks
        try:
            with self._catching([Exception] * may_swallow):
                body()
        except DeadEndError as raised:
            error = raised
        if may_swallow and any(map(checks.may_fail, self.builder.scope.statements[start:])):
            if checks.can_be_made:
                checks.make()
            elif self.state.handled:
                self.state.fail(
                    "this may swallow an exception inside a compiled loop; use `except`"
                )
        flags, location = [each.content for each in frame.exits], self.builder.location
        for each in frame.exits:
            self.store.put(each, ir.FALSE)
        since = self.store.writes_so_far()
        swallows = end(error)
        self._cleaned_up += [cell for cell, *_ in self.store.written_since(since)]
        leaves = self.reader.statements.goes_on(frame.exits)
        if leaves is not ir.TRUE and (error or any(each is not ir.FALSE for each in flags)):
            if leaves is not ir.FALSE:
                self.state.fail("this `finally` may leave while the `try` is leaving; use `if`")
            return
        for each, content in zip(frame.exits, flags, strict=True):
            if content is not ir.FALSE:
                self.store.put(each, content)
        self.builder.location = location
        if error and not swallows:
            raise error

    def _handler(self, node: ast.ExceptHandler, frame: Frame) -> Handler:
        def read(error: DeadEndError) -> None:
            target = ast.Name(node.name or "")
            if node.name:
                self.reader.assignments.assign(target, self.value_of(error), frame)
            frame.handling.append(error)
            try:
                self.reader.statements.block(node.body, frame)
            finally:
                frame.handling.pop()
            if node.name:
                self.reader.assignments.assign(target, UNBOUND, frame)

        found = self.evaluate(node.type, frame) if node.type else BaseException
        return Handler(self.classes_in(found), read)

    def classes_in(self, found: Object) -> tuple[type, ...]:
        if isinstance(found, tuple):
            return tuple(kind for each in found for kind in self.classes_in(each))
        if not isinstance(found, type):
            self.state.wrong("only a class of exceptions can be caught", found)
        return (found,)

    def attempt(self, body: Sequence[ast.stmt], handlers: Sequence[Handler], frame: Frame) -> Cell:
        """Read statements with handlers. Return the flag that says whether one has run."""
        attempt = _Attempt(handlers, frame)
        for node in body:
            step = partial(self._statement, node, attempt)
            self.reader.statements.unless_left([attempt.caught, *frame.exits], step)
        return attempt.caught

    @contextmanager
    def _catching(self, kinds: Sequence[type]) -> Iterator[None]:
        handled, count = self.state.handled, len(self.state.handled)
        handled += kinds
        try:
            yield
        finally:
            del handled[count:]

    def _statement(self, node: ast.stmt, attempt: _Attempt) -> None:
        site, host, decisions = (node, self.state.call_chain), self.state.host, self.state.decisions
        is_late = CatchInPrologue(site) in decisions and host.is_at_top
        if Catch(site) in decisions and not is_late and self._with_test(node, attempt):
            return
        start, effects = len(self.builder.scope.statements), host.run.effects
        error = self._read(node, attempt)
        emitted = ir.Block(tuple(self.builder.scope.statements[start:]))
        if self._catchable(emitted, attempt):
            if Catch(site) not in decisions and effects == host.run.effects:
                decisions.take(Catch(site))
            if host.checks.can_be_made:
                host.checks.make()
        self._handle(error, attempt)

    def _read(self, node: ast.stmt, attempt: _Attempt) -> DeadEndError | None:
        """Read a statement, and return the exception that it is sure to raise to a handler."""
        attempt.frame.tries += bool(attempt.handlers)
        try:
            with self._catching([kind for each in attempt.handlers for kind in each.catches]):
                self.reader.statements.block([node], attempt.frame)
        except DeadEndError as error:
            if attempt.handler_of(error.raises) is None:
                raise
            return error
        finally:
            attempt.frame.tries -= bool(attempt.handlers)
        return None

    def _handle(self, error: DeadEndError | None, attempt: _Attempt) -> None:
        if error and (handler := attempt.handler_of(error.raises)):
            self.store.put(attempt.caught, ir.TRUE)
            handler.read(error)

    def _catchable(self, block: ir.Block, attempt: _Attempt) -> list[ir.Statement]:
        """List a block's checks that have a handler."""
        return [
            each
            for each in block.walk()
            if isinstance(each.op, ir.Assert)
            and attempt.handler_of(each.op.raises)
            and not self.state.holds_for_sizes(each.op)
        ]

    def _with_test(self, node: ast.stmt, attempt: _Attempt) -> bool:
        """Read a statement behind a test of whether it fails. Return False if that cannot be."""
        builder, store, location = self.builder, self.store, self.builder.location
        since, subscripts = store.writes_so_far(), len(store.subscripts)
        exact = CatchInPrologue((node, self.state.call_chain))
        retry, cleaned = (
            exact if self.state.host.checks.can_be_made else None,
            len(self._cleaned_up),
        )
        scope = builder.begin_branch(never := ir.Var(ir.BOOL), True)
        try:
            with builder.inside(scope), store.trying(Region(taken=(never, True))):
                self._read(node, attempt)
        except DeadEndError:
            pass
        except limits.LimitError:
            raise
        except CompileError:
            return False
        finally:
            builder.location = location
            del store.subscripts[subscripts:]
        if not (checks := self._catchable(trial := scope.block(()), attempt)):
            return False
        firsts = {_raises(each): each for each in reversed(checks)}
        codes = {raises: k + 1 for k, raises in enumerate(firsts)}
        code = first_failure(builder, trial, lambda check: codes.get(check.raises, _UNCAUGHT))
        builder.location = location
        half_done = self._written_before(checks, trial, since)
        half_done |= {each for each in self._cleaned_up[cleaned:] if each.serial < since[1]}
        half_done -= {*attempt.frame.exits, attempt.frame.result}

        def cases(remaining: Sequence[ir.Statement]) -> None:
            if not remaining:
                self._handle(self._read(node, attempt), attempt)
                return
            first, *rest = remaining
            fails = builder.apply("equal", code, ir.constant(codes[_raises(first)]))
            branch(self.state, fails, lambda holds: failed(first) if holds else cases(rest))

        def failed(check: ir.Statement) -> None:
            assert isinstance(check.op, ir.Assert)
            for cell in half_done:
                store.use(cell).written = True
                store.put(cell, Poison(_HALF_DONE, retry))
            error = DeadEndError(check.op.message, check.location, check.op.raises)
            if retry:
                error.exception = self.state.new_box(_raises(check), Poison(decision=retry))
            self._handle(error, attempt)

        cases(list(firsts.values()))
        return True

    def _written_before(
        self, checks: Sequence[ir.Statement], trial: ir.Block, since: tuple[int, int]
    ) -> set[Cell]:
        """Return the cells that a statement may have written by the time that a check fails."""
        wanted = {id(each.op) for each in checks}
        loops = [each for each in trial.walk() if isinstance(each.op, ir.For | ir.Loop)]
        inside = {id(it.op) for loop in loops for it in ir.Block((loop,)).walk()}
        last = max(k for k, each in enumerate(self.builder.checks) if id(each) in wanted)
        is_repeated = not wanted.isdisjoint(inside)
        log = self.store.written_since(since)
        return {
            cell
            for cell, count, in_loop in log
            if count <= last or (is_repeated and in_loop > len(self.store.loops))
        }


def _raises(check: ir.Statement) -> Any:
    assert isinstance(check.op, ir.Assert)
    return check.op.raises
