"""Find where a NaN in a function's results was made.

The function runs on the reference evaluator. Each new NaN gets a number in its payload bits, which
arithmetic passes on, so a NaN in a result names its own origin. That evaluator is slow. So a large
`for` first runs whole on the numpy back end, and is stepped through only if it makes a NaN that has
no number.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chad.interp.numpy import backend
from chad.interp.reference import Reference, Run
from chad.interp.vector.plans import Planner
from chad.lang import ir
from chad.lang.errors import NOWHERE, Location, RunError
from chad.lang.frozen import frozen
from chad.lang.ops.primitives import PRIMITIVES

_NUMBERS = 1 << 22  # how many numbers fit in the payload of an f32
_SHIFT = 29  # the number goes in the high bits of the payload, which a cast to f32 keeps
_QUIET = 0x7FF8 << 48
_MOST_ORIGINS = 100_000
_SHORTEST_WHOLE = 64


@frozen
class Origin:
    """Where a NaN was made, and a description of the operation that made it."""

    location: Location | None
    description: str
    argument: tuple[int, int] | None = None  # for a NaN in an argument: its leaf and element


def first_nan(function: ir.Function, arguments: Sequence[Any]) -> Origin | None:
    """Run the function, and return the earliest origin of a NaN in its results, or None."""
    run, given = _NumberingRun(Reference(function)), []
    with np.errstate(all="ignore"):
        for position, (parameter, value) in enumerate(
            zip(function.parameters, arguments, strict=True)
        ):
            array = np.asarray(value, parameter.dtype.numpy)
            if (nans := _is_nan(array)).any():
                origin = Origin(
                    None, "an array from outside holds one", (position, int(nans.argmax()))
                )
                array = run.mark(array, nans, origin)
            given.append(array)
        results = run.function(function, given)
        numbers = [
            int(found.min()) for each in results if (found := _numbers(each)[_is_nan(each)]).size
        ]
    return run.origins[min(numbers, key=lambda each: each or _NUMBERS)] if numbers else None


def _is_nan(value: Any) -> Any:
    return np.asarray(value != value)


def _numbers(value: Any) -> Any:
    """Return the number in the payload of each element. It has meaning only for a NaN."""
    return (np.asarray(value, np.float64).view(np.uint64) >> _SHIFT) % _NUMBERS


def _unnumbered(value: Any) -> Any:
    """Return a mask of the NaNs that have no number yet, or None if there are none."""
    if not (nans := _is_nan(value)).any():
        return None
    return new if (new := nans & (_numbers(value) == 0)).any() else None


class _NumberingRun(Run):
    """A run of the reference evaluator that numbers each new NaN, and records its origin."""

    def __init__(self, reference: Reference) -> None:
        super().__init__(reference)
        self.origins = [Origin(None, "it is a constant")]
        self._indices: list[ir.Var] = []
        self._planners: dict[ir.Statement, tuple[list[ir.Var], list[ir.Var], Planner]] = {}

    def mark(self, value: Any, places: Any, origin: Origin) -> Any:
        """Record an origin, and return the value with a NaN of that number at `places`."""
        if len(self.origins) < _MOST_ORIGINS:
            self.origins.append(origin)
        nan = np.uint64(_QUIET | (len(self.origins) - 1) << _SHIFT).view(np.float64)
        return np.where(places, nan.astype(value.dtype), value)[()]

    def statement(self, statement: ir.Statement) -> list[Any]:
        op = statement.op
        if isinstance(op, ir.For) and (whole := self._run_whole(statement, op)) is not None:
            return whole
        indices = [op.index] if isinstance(op, ir.For | ir.Loop) and op.bound else []
        self._indices += indices
        results = super().statement(statement)
        del self._indices[len(self._indices) - len(indices) :]
        if isinstance(op, ir.Add):
            total, at = self.values[op.accumulator], tuple(self.each(op.indices))
            total[at] = self._numbered(statement, total[at])
        if isinstance(op, ir.Index | ir.Update):  # these make no NaN, and their arrays may be large
            return results
        return [self._numbered(statement, each) for each in results]

    def _numbered(self, statement: ir.Statement, value: Any) -> Any:
        """Number each NaN in the value that has no number, after an operand's NaN or anew."""
        if (new := _unnumbered(value)) is None:
            return value
        operands = [np.asarray(self.values[each]) for each in ir.floats(ir.operands(statement.op))]
        for operand in operands:
            if (passed := operand[_is_nan(operand) & (_numbers(operand) > 0)]).size:
                return np.where(new, passed[0].astype(value.dtype), value)[()]
        steps = [
            f"{each.name.text} = {self.values[each]}"
            for each in self._indices
            if each.name and each.name.written
        ]
        description = self._describe(statement.op) + (f", at {', '.join(steps)}" if steps else "")
        location = None if statement.location is NOWHERE else statement.location
        return self.mark(value, new, Origin(location, description))

    def _describe(self, op: ir.Operation) -> str:
        if isinstance(op, ir.Apply):
            shown = [str(each).lower() for each in self.each(op.arguments)]
            symbol = "*" if op.primitive == "scale" else PRIMITIVES[op.primitive].symbol
            if symbol and len(shown) == 2:
                return f" {symbol} ".join(f"({each})" if each[0] == "-" else each for each in shown)
            return f"{op.primitive}({', '.join(shown)})"
        if isinstance(op, ir.Sweep | ir.Call):
            shown = [
                np.array2string(each, separator=", ", threshold=16)
                for each in self.each(ir.operands(op))
            ]
            name = op.name if isinstance(op, ir.Call) else op.kind
            return " ".join(f"{name}({', '.join(shown)})".split())
        sums = isinstance(op, ir.Add) or (isinstance(op, ir.For) and any(op.summed))
        return "a sum of inf and -inf" if sums else "it is a constant"

    def _run_whole(self, statement: ir.Statement, op: ir.For) -> list[Any] | None:
        """Run a large `for` on the numpy back end. Return None if it must be stepped through."""
        if self.values[op.bound] < _SHORTEST_WHOLE and not any(
            each.loops for each in statement.children()
        ):
            return None
        if statement not in self._planners:
            self._planners[statement] = _plan_statement(statement)
        inputs, accumulators, planner = self._planners[statement]
        try:
            found = planner([np.asarray(each) for each in self.each([*inputs, *accumulators])])
        except RunError:  # step through it, since a NaN may come before the failure
            return None
        if any(_unnumbered(each) is not None for each in found):
            return None
        for accumulator, total in zip(accumulators, found[len(statement.results) :], strict=True):
            self.values[accumulator][...] = total
        return [np.array(each)[()] for each in found[: len(statement.results)]]


def _plan_statement(statement: ir.Statement) -> tuple[list[ir.Var], list[ir.Var], Planner]:
    """Make a function of one statement. Return its inputs, its accumulators and its planner."""
    accumulators = ir.in_order(statement.writes)
    inputs = ir.in_order(statement.free - statement.writes)
    starts, totals = ([ir.Var(each.dtype, each.shape) for each in accumulators] for _ in range(2))
    body = ir.Block(
        (
            *(ir.Statement((a,), ir.Open(b)) for a, b in zip(accumulators, starts, strict=True)),
            statement,
            *(ir.Statement((a,), ir.Close(b)) for a, b in zip(totals, accumulators, strict=True)),
        ),
        (*statement.results, *totals),
    )
    return (
        inputs,
        accumulators,
        Planner(ir.Function((*inputs, *starts), body), backend.TARGET),
    )
