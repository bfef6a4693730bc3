"""Carry the states of a sequential `Loop` from one step to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from chad.interp.native.assembly import Value
from chad.interp.native.codegen.memory import View
from chad.interp.native.codegen.statements import Statements
from chad.lang import ir
from chad.lang.ir import Atom, Statement, Var

Write = Callable[[], object]


class State:
    """One state of a loop. Each subclass is a way to carry it."""

    def __init__(self, frame: Statements, statement: Statement, position: int) -> None:
        loop = statement.op
        assert isinstance(loop, ir.Loop)
        self.frame, self.statement, self.loop, self.position = frame, statement, loop, position
        self.state, self.start = loop.states[position], loop.starts[position]
        self.next, self.last = loop.body.results[position], statement.results[position]

    def begin(self) -> None:
        """Emit what comes before the loop."""
        raise NotImplementedError

    def enter(self, index: Value) -> Value | View:
        """Return the state at the start of a step."""
        return self.end()

    def following(self) -> Write:
        """Read the next state, and return a function that writes it."""
        raise NotImplementedError

    def end(self) -> Value | View:
        """Return the state after the loop."""
        raise NotImplementedError


class _Scalar(State):
    def begin(self) -> None:
        frame = self.frame
        self.cell = frame.code.cell(frame.scalar(self.start).spread(frame.lanes_of(self.state)))

    def following(self) -> Write:
        return partial(self.cell.set, self.frame.scalar(self.next))

    def end(self) -> Value:
        return self.cell.value


class _InPlace(State):
    """An array that each step updates where it is."""

    def begin(self) -> None:
        self.view = self.frame.own(self.statement, self.start, self.last)

    def following(self) -> Write:
        return partial(self.frame.copy, self.view, self.frame.hand_over(self.next))

    def end(self) -> View:
        return self.view


class _Small(_InPlace):
    """An array on the stack, which is copied at each step."""

    def begin(self) -> None:
        self.view = self._copy_of(self.start)

    def following(self) -> Write:
        return partial(self.frame.copy, self.view, self._copy_of(self.next))

    def _copy_of(self, array: Atom) -> View:
        frame, source = self.frame, self.frame.view(array)
        return frame.copy(frame.on_stack(frame.lengths(self.state.shape), source.element), source)


class _Pooled(State):
    """An array in a block of its own, whose address is kept in a cell."""

    def begin(self) -> None:
        frame = self.frame
        self.view = frame.as_block(self.start, frame.storage.takes(self.statement, self.start))
        self.cell = frame.code.cell(self.view.pointer)

    def following(self) -> Write:
        is_owned = self.frame.storage.given_back(self.loop.body, self.position) is not None
        return partial(self.cell.set, self.frame.as_block(self.next, is_owned).pointer)

    def end(self) -> View:
        return replace(self.view, pointer=self.cell.value)


class _Taped(State):
    """An array that the loop stacks. Each step makes the next state in that tape's next row.

    If it becomes another such state, as `new` becomes `old`, it lives one row ahead of that one.
    """

    home: View | _Taped
    is_followed = False  # by a state that lives one row ahead

    def begin(self) -> None:
        self.final = self.frame.allocate(self.last)

    def place_start(self) -> None:
        self.frame.put(self._row(self.frame.code.number(0)), self.start)

    def enter(self, index: Value) -> View:
        self.ahead = self._row(index + 1)
        self.frame.direct(self.loop.body, self.position, self.ahead, self.state.shape)
        return self._within(index)

    def following(self) -> Write:
        if self.is_followed:
            return lambda: None
        return partial(self.frame.put, self.ahead, self.next)

    def end(self) -> View:
        return self.final

    def _within(self, index: Value) -> View:
        home = self.home
        return home.part([index]) if isinstance(home, View) else home._row(index + 1)

    def _row(self, index: Value) -> View:
        """Return where the state is before the step `index`, which may be past the last."""
        assert self.loop.bound
        is_step = index < self.frame.scalar(self.loop.bound)
        pointer = is_step.pick(self._within(index).start, self.final.start)
        return self.frame.at_pointer(pointer, self.final.shape, self.final.element)


class _Borrowed(State):
    """An array that outlasts the step anyway, such as a row of a tape, and is only read."""

    tape: View | None = None  # in which the loop stacks the next state

    def begin(self) -> None:
        self.view = self.frame.view(self.start)
        self.cell = self.frame.code.cell(self.view.start)

    def enter(self, index: Value) -> View:
        self.index = index
        return self._current()

    def following(self) -> Write:
        view = self.tape.part([self.index]) if self.tape else self.frame.view(self.next)
        return partial(self.cell.set, view.start)

    def end(self) -> View:
        return self.frame.copy(self.frame.allocate(self.last), self._current())

    def _current(self) -> View:
        return self.frame.at_pointer(self.cell.value, self.view.shape, self.view.element)


def states_of(
    frame: Statements, statement: Statement, outputs: Sequence[View | None]
) -> list[State]:
    """Choose how to carry each state. `outputs` has the loop's tapes, by their positions."""
    loop = statement.op
    assert isinstance(loop, ir.Loop)
    tapes = {value: tape for value, tape in zip(loop.body.results, outputs, strict=True) if tape}

    def outlasts_step(array: Atom) -> bool:
        maker = loop.body.definitions.get(array) if isinstance(array, Var) else None
        whole = maker.op.array if maker and isinstance(maker.op, ir.Index) else array
        return array in tapes or whole in statement.free

    found: list[State] = []
    for position, (state, following) in enumerate(
        zip(loop.states, loop.body.results, strict=False)
    ):
        given = frame, statement, position
        if not state.shape:
            found.append(_Scalar(*given))
        elif frame.storage.stays(loop, position):
            found.append(_InPlace(*given))
        elif frame.is_small(state.shape):
            found.append(_Small(*given))
        elif frame.lanes > 1 or state in frame.storage.overwritten:
            found.append(_Pooled(*given))
        elif outlasts_step(following):
            found.append(borrowed := _Borrowed(*given))
            borrowed.tape = tapes.get(following)
        elif state in tapes:
            found.append(taped := _Taped(*given))
            taped.home = tapes[state]
        else:
            found.append(_Pooled(*given))
    taped_states = [each for each in found if isinstance(each, _Taped)]
    for behind in taped_states:  # which grows
        at = loop.states.index(behind.next) if behind.next in loop.states else None
        if at is not None and isinstance(found[at], _Pooled):
            if behind.next not in frame.storage.overwritten:
                found[at] = ahead = _Taped(frame, statement, at)
                ahead.home, behind.is_followed = behind, True
                taped_states.append(ahead)
    for each in found:
        each.begin()
    for each in taped_states:
        each.place_start()
    return found
