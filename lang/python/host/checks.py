"""Make the program's checks in the prologue, where CPython would raise before it went on.

Note [Checks in the prologue]
A check such as that of `math.log` is in the compiled program, which runs after the prologue. But if
it fails, CPython takes no later effect, and goes to a handler or a `finally`. So before each effect
a stage makes the checks so far. While they hold, that is all. If one fails, the function is read
again with that check *decided*: the prologue tests its condition, and the reader raises at that
very place. Handlers, `finally` and earlier writes are then all as in CPython.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import getitem
from typing import TYPE_CHECKING

from chad.lang import ir
from chad.lang.errors import CompileError, Error, Location
from chad.lang.ir import Atom
from chad.lang.python.host.steps import Role, applied, evaluated
from chad.lang.python.values.decisions import DecideCheck
from chad.lang.python.values.objects import DeadEndError

if TYPE_CHECKING:
    from chad.lang.python.host.host import Host


class FailedCheckError(Exception):
    """A check that cannot be decided has failed in a stage. The call raises its `error`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Checks:
    def __init__(self, host: Host) -> None:
        self._host, self._state, self._stages = host, host.state, host.stages
        self.has_data = True  # a function that is read only to be printed may have none
        self._seen, self._made = 0, set[ir.Statement]()
        if any(isinstance(each, DecideCheck) for each in self._state.decisions):
            host.builder.before_check = self._decide

    @property
    def can_be_made(self) -> bool:
        return self._host.is_at_top and not (
            self._stages.unknown or self._state.store.has_stand_ins
        )

    def make(self) -> None:
        """Add the stage that makes the checks which have been emitted since the last such."""
        host = self._host
        if self._seen == len(host.builder.checks):
            return
        self._seen = len(host.builder.checks)
        checks = [*filter(self.may_fail, self._stages.checks_since(self._made))]
        self._made.update(checks)
        if found := self._stages.program_for((), checks):
            try:
                host.take(host.stage(found[0]), Role.STAGE, "a check")
            except DeadEndError as error:  # which no `try` around this place may catch
                if not self.is_decided(error.location):
                    self._state.decisions.take(DecideCheck(str(error.location)))
                assert isinstance(error.exception, Exception)
                raise FailedCheckError(error.exception) from None

    def may_fail(self, statement: ir.Statement) -> bool:
        """Tell whether a check is one of Python's own or a refused path, and depends on data."""
        checks = (it.op for it in ir.Block((statement,)).walk() if isinstance(it.op, ir.Assert))
        return any(
            it.raises is not CompileError and not self._state.holds_for_sizes(it) for it in checks
        )

    def is_decided(self, location: Location | None) -> bool:
        return DecideCheck(str(location)) in self._state.decisions

    def _decide(self, check: ir.Assert) -> None:
        """Raise if a decided check fails in this call."""
        state, raises = self._state, check.raises
        if not (raises and self.is_decided(state.builder.location)) or issubclass(raises, Error):
            return
        if self._host.is_at_top:
            if self._host.decided(check.condition) is False:
                state.dead_end(check.message, raises)
        elif not state.store.loops or issubclass(raises, tuple(state.handled)):
            state.fail(  # so the reader unrolls the loop, or follows the branch
                f"this raises ({check.message}) inside a long compiled loop, and the `try` around"
                " it has effects; test for that case with an `if`"
            )

    def value_now(self, test: Atom) -> bool | None:
        """Return a condition's value in this call, or None. Later calls do not check it."""
        host, stages = self._host, self._stages
        if self._state.store.has_stand_ins or not (self.has_data and stages.can_give([test])):
            return None
        found = stages.program_for([test])
        value = applied(getitem, host.stage(found[0]), 0) if found else stages.expression(test)
        try:
            return bool(evaluated(value, host.run.value_of))
        except Error:
            return None

    def fails_now(self, statements: Sequence[ir.Statement], problem: str) -> bool:
        """Tell whether this call would fail in these statements, with a message that starts so."""
        checks = [each for each in statements if each.asserts]
        can_run = all(self._stages.can_give([*each.free]) for each in checks)
        if self._state.store.has_stand_ins or not can_run:
            return False
        try:
            if found := self._stages.program_for((), checks):
                evaluated(self._host.stage(found[0]), self._host.run.value_of)
        except Error as error:
            return error.message.startswith(problem)
        return False
