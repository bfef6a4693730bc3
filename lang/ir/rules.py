"""Make and apply the `Rule`s of `Ruled` statements.

A rule holds its code as a function of no arguments that gives a `Function`. Those made here are
partial applications of the functions below, so that they can be stored in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from chad.lang import ir
from chad.lang.errors import CompileError, Location, Raises
from chad.lang.ir import Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.linearity import dependence
from chad.lang.ir.regions import Differentiand, ruled
from chad.lang.ir.replay import Replay

Code = Callable[..., ir.Function]


def given(function: ir.Function) -> Code:
    """Return the code of a rule that is at hand."""
    return partial(_itself, function)


def _itself(function: ir.Function) -> ir.Function:
    return function


def refused(message: str, location: Location | None, raises: Raises = None) -> Code:
    """Return code that refuses the program, but only if a derivative asks for it."""
    return partial(_refuse, message, location, raises)


def _refuse(message: str, location: Location | None, raises: Raises) -> NoReturn:
    raise CompileError(message, location, raises)


def inlined(
    builder: Builder, function: ir.Function, operands: Sequence[Atom], effects: bool = True
) -> list[Atom]:
    """Emit a function's body for these operands, and return its results."""
    values: dict[Atom, Atom] = dict(zip(function.parameters, operands, strict=True))
    return Replay(builder, effects, values).block(function.body)


def like(atoms: Sequence[Atom]) -> list[Var]:
    """Return a new variable of the same type for each atom."""
    return [Var(each.dtype, each.shape) for each in atoms]


def sealed(builder: Builder, values: Sequence[Atom]) -> list[Atom]:
    """Return the floats without their slopes. Unlike `stop_gradient`, this leaves no trace."""
    return with_slopes_of(builder, values, []) if values else []


def with_slopes_of(builder: Builder, values: Sequence[Atom], models: Sequence[Atom]) -> list[Atom]:
    """Return the values, but give each the derivatives of its model."""
    seeds = like(values)
    block = ir.Block((), tuple(seeds[: len(models)]))
    code = given(ir.Function((*like(models), *like(values), *seeds), block))
    return ruled(builder, values, models, [], ir.Rule("slopes", code, code))


def transposed(function: ir.Function, count: int) -> Code | None:
    """Transpose a function in its last `count` parameters, or return None if it is not linear."""
    _, bent = dependence(function.body, function.parameters[len(function.parameters) - count :])
    if not bent.isdisjoint(function.body.results):
        return None
    return partial(_transposed, function, count)


def _transposed(function: ir.Function, count: int) -> ir.Function:
    """Emit the reverse derivative, which is the transpose of a linear function."""
    split = len(function.parameters) - count
    fixed, inputs = function.parameters[:split], function.parameters[split:]
    seeds = like(function.body.results)
    builder = Builder([*fixed, *seeds])
    inner = Differentiand(builder, [builder.zeros(each.shape, each.dtype) for each in inputs])
    replay = _Unruled(builder, dependence(function.body, inputs)[0])
    replay.values.update(zip(inputs, inner.inputs, strict=True))
    with builder.inside(inner.scope):
        values = replay.block(function.body)
    return builder.finish(inner.finish(values, False, seeds)[len(values) :])


class _Unruled(Replay):
    """Drops the rules of calls on the seeds. A linear function's rule calls it again, for ever."""

    def __init__(self, builder: Builder, varied: set[Atom]) -> None:
        super().__init__(builder)
        self._varied = varied

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(op := statement.op, ir.Ruled) and not self._varied.isdisjoint(op.values):
            self.values.update(zip(statement.results, self.each(op.values), strict=True))
        else:
            super().statement(statement)


def only_mode(statements: Sequence[ir.Statement]) -> str:
    """Return "forward" or "reverse" if the rules among these statements favour it, and else ""."""
    modes = {each.op.rule.mode for each in statements if isinstance(each.op, ir.Ruled)} - {""}
    return max(modes, default="")  # a rule that is not linear is for reverse mode
