"""Read a loop's body only once, where all that is read will be thrown away.

Note [Surveys]
A loop is read at least twice: first to see how it uses its cells, and then for good. If each of
those readings did the same for the loops inside it, a nest would take exponential time. So a
reading that only looks ahead is a *survey*. In it a loop is read once, and whatever the loop has
changed gets a *stand-in*: an unknown value of the right type. The first reading of a whole function
is a survey too, since it nearly always finds sizes or inputs for which the function is read again.

No result comes from a survey. What it finds is checked by the exact reading that follows.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from chad.lang import ir, limits
from chad.lang.errors import CompileError
from chad.lang.python.values import doubts, lists, numbers
from chad.lang.python.values.decisions import Carry, KeepOrder, RestartError, RunWhole
from chad.lang.python.values.objects import Array, Number, Object
from chad.lang.python.values.state import ReaderState

_SURE = (Carry, KeepOrder, RunWhole)  # no stand-in can be the cause of these decisions


@dataclass
class Survey:
    """The outcome of a reading that was allowed to be a survey."""

    is_exact: bool = True  # it has needed no stand-in
    has_failed: bool = False


@contextmanager
def surveying(state: ReaderState) -> Iterator[Survey]:
    """Make the reading inside the `with` a survey.

    A stand-in may be the cause of a refusal, or of a decision to read something more slowly. So
    once there is one, those only end the survey.
    """
    store, survey = state.store, Survey()
    decisions, store.is_surveying = set(state.decisions), True
    try:
        yield survey
    except (CompileError, RestartError) as fault:
        doubtful = {each for each in state.decisions - decisions if not isinstance(each, _SURE)}
        is_sure = isinstance(fault, limits.LimitError) or not store.has_stand_ins
        if is_sure or (isinstance(fault, RestartError) and not doubtful):
            raise
        state.decisions -= doubtful
        survey.has_failed = True
    finally:
        survey.is_exact = not store.has_stand_ins
        store.is_surveying = store.has_stand_ins = False


def stand_in(state: ReaderState, start: Object, end: Object) -> Object:
    """Return an unknown value that is like both, or None if only an exact reading can tell."""
    if lists.is_number(start) and lists.is_number(end):
        both = [state.numeric(start), state.numeric(end)]
        return numbers.merged(both, _unknown(state, numbers.promoted(both)[0], ()))
    if type(start) is tuple and type(end) is tuple and len(start) == len(end):
        items = tuple([stand_in(state, *pair) for pair in zip(start, end, strict=True)])
        return None if any(each is None for each in items) else items
    if isinstance(start, ir.Var | ir.Const) and isinstance(end, ir.Var | ir.Const):
        return _unknown(state, end.dtype, end.shape) if start.shape == end.shape else None
    if not (isinstance(start, Array) and isinstance(end, Array) and start.shape == end.shape):
        return None
    held = [Number(it.cell.content) for it in (start, end) if isinstance(it.cell.content, ir.Var)]
    if len(held) < 2 or start.lists or end.lists:
        return None
    atom = _unknown(state, numbers.promoted(held)[0], end.shape)
    values = None if start.cell.doubts or end.cell.doubts else doubts.NEVER
    return atom and doubts.given(state, state.new_array(atom), doubts.about(atom, values))


def _unknown(state: ReaderState, dtype: ir.DType, shape: tuple[ir.Atom, ...]) -> ir.Var | None:
    """Return a variable that is bound in the present block, or None if its sizes are not."""
    builder, unknown = state.builder, ir.Var(dtype, shape)
    if not all(map(builder.visible, shape)):
        return None
    builder.scope.statements.append(ir.Statement((unknown,), ir.Copy(ir.Var(dtype, shape))))
    builder.declare([unknown], builder.scope)
    return unknown
