"""What the rewrites share: walking blocks, and writing small pieces of a draft."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder

_Result = TypeVar("_Result")


def each_block(block: Block, change: Callable[[Block], Block]) -> Block:
    """Change every block, the innermost first."""
    inner = (each.map_blocks(lambda child: each_block(child, change)) for each in block.statements)
    return change(block.with_statements(inner))


def each_statement(block: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replace every statement by any number of others, the innermost first."""
    return each_block(
        block, lambda own: own.with_statements(new for old in own.statements for new in change(old))
    )


def read(result: Var, array: Atom, indices: Sequence[Atom], like: Statement) -> Statement:
    op = ir.Index(array, tuple(indices)) if indices else ir.Copy(array)
    return Statement((result,), op, like.location)


def loop_like(
    model: Statement, body: Block, results: Sequence[Var], summed: Sequence[bool] = ()
) -> Statement:
    """A loop over the range of `model`. Results are stacked unless `summed` says otherwise."""
    assert isinstance(model.op, ir.For)
    op = replace(model.op, body=body, summed=tuple(summed or [False] * len(results)))
    return Statement(tuple(results), op, model.location)


def stacked(model: ir.For, value: Atom) -> Var:
    """A variable for the array of `value` over the loop."""
    return Var(
        value.dtype, (model.bound, *value.shape), value.name if isinstance(value, Var) else None
    )


def drafted(like: Statement, emit: Callable[[Builder], _Result]) -> tuple[list[Statement], _Result]:
    """The statements that `emit` gives a builder of its own, which knows nothing of their block."""
    builder = Builder()
    builder.location = like.location
    result = emit(builder)
    return builder.scope.statements, result


def zeros(dtype: ir.DType, shape: Sequence[Atom], like: Statement) -> Statement:
    result = Var(dtype, tuple(shape))
    return Statement((result,), ir.Fill(tuple(shape), ir.constant(0, dtype)), like.location)
