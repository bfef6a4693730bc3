"""The checks that can fail while a program runs, in the words that every back end uses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chad.lang import ir
from chad.lang.errors import Location, Raises, RunError

OUT_OF_BOUNDS = ("index out of bounds", "{} on an axis of size {}")
OUT_OF_MEMORY = "there is not enough memory for this call: its arrays are over the memory limit"
# The classes that a check may raise without being an `Assert` of the program.
BUILT_IN_RAISES: tuple[Raises, ...] = (None, IndexError, ValueError, ZeroDivisionError)


@dataclass(frozen=True)
class Failure:
    location: Location
    message: str
    template: str = ""
    raises: Raises = None

    def error(self, details: Sequence[Any] = ()) -> RunError:
        shown = self.template.format(*map(int, details))
        message = f"{self.message}: {shown}" if shown else self.message
        return RunError(message, self.location, self.raises)


def failure_of(statement: ir.Statement) -> Failure:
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
