"""The errors for checks that fail while a program runs, so that all back ends report alike."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from chad.lang import ir
from chad.lang.errors import Location, Raises, RunError
from chad.lang.frozen import frozen
from chad.lang.ops import callbacks

OUT_OF_BOUNDS = ("index out of bounds", "{} on an axis of size {}")
OUT_OF_MEMORY = "there is not enough memory for this call: its arrays are over the memory limit"
# The classes of exception that a check may raise, other than those of the program's `Assert`s.
BUILT_IN_RAISES: tuple[Raises, ...] = (None, IndexError, ValueError, ZeroDivisionError)


@frozen
class Failure:
    """What to report if one check fails. `template` has a `{}` for each integer detail."""

    location: Location
    message: str
    template: str = ""
    raises: Raises = None

    def error(self, details: Sequence[Any] = ()) -> RunError:
        if self.raises is callbacks.CallbackError:
            return self._of_callback(*callbacks.redeemed(int(details[0])))
        shown = self.template.format(*map(int, details))
        message = f"{self.message}: {shown}" if shown else self.message
        return RunError(message, self.location, self.raises)

    def _of_callback(self, kind: type[Exception], cause: Exception | None) -> RunError:
        """Report what a user's function has raised. See Note [Callbacks]."""
        said = "" if cause is None else str(cause)
        message = f"{self.message}: {kind.__name__}{': ' * bool(said)}{said}"
        error = RunError(message, self.location)
        for base in kind.__mro__:  # some classes cannot be derived from, or mixed with another
            with contextlib.suppress(TypeError):
                error = RunError(message, self.location, base)
                break
        error.__cause__ = cause
        return error


def failure_of(statement: ir.Statement) -> Failure:
    """Describe the failure of a statement that can fail."""
    op, at = statement.op, statement.location
    match op:
        case ir.Index() | ir.Add() | ir.Update():
            return Failure(at, *OUT_OF_BOUNDS, IndexError)
        case ir.Reshape():
            message = "`reshape` cannot change an array's size"
            return Failure(at, message, "{} against {}", ValueError)
        case ir.Sweep():
            return Failure(at, f"`{op.kind}` of an empty array", raises=ValueError)
        case ir.Apply(primitive="power"):
            message = "an integer cannot be raised to a negative power; make it a float"
            return Failure(at, message, raises=ValueError)
        case ir.Apply():
            return Failure(at, "integer division by zero", raises=ZeroDivisionError)
    assert isinstance(op, ir.Assert)
    return Failure(at, op.message, op.template, op.raises)
