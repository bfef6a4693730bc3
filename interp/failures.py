"""The checks that can fail while a program runs, in the words that every back end uses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chad.lang import ir
from chad.lang.errors import Location, RunError

OUT_OF_BOUNDS = ("index out of bounds", "{} on an axis of size {}")
OUT_OF_MEMORY = "there is not enough memory for this call: its arrays are over the memory limit"


@dataclass(frozen=True)
class Failure:
    location: Location
    message: str
    template: str = ""

    def error(self, details: Sequence[Any] = ()) -> RunError:
        shown = self.template.format(*map(int, details))
        return RunError(f"{self.message}: {shown}" if shown else self.message, self.location)


def failure_of(statement: ir.Statement) -> Failure:
    op, at = statement.op, statement.location
    match op:
        case ir.Index() | ir.Add() | ir.Update():
            return Failure(at, *OUT_OF_BOUNDS)
        case ir.Reshape():
            return Failure(at, "`reshape` cannot change an array's size", "{} against {}")
        case ir.Sweep():
            return Failure(at, f"`{op.kind}` of an empty array")
        case ir.Apply(primitive="power"):
            return Failure(at, "an integer cannot be raised to a negative power; make it a float")
        case ir.Apply():
            return Failure(at, "integer division by zero")
    assert isinstance(op, ir.Assert)
    return Failure(at, op.message, op.template)
