"""Tools that the rewrites share, to walk blocks and to write small pieces of a draft.

A draft is IR that need not be valid yet. See Note [Drafts] in `lang.ir.rebuild`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder

_Result = TypeVar("_Result")


def each_block(block: Block, change: Callable[[Block], Block]) -> Block:
    """Apply `change` to the block and to every block inside it, the innermost first."""

    def visit(own: Block) -> Block:
        return change(own.with_statements([each.map_blocks(visit) for each in own.statements]))

    return visit(block)


def each_statement(block: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replace each statement with those that `change` returns for it, the innermost first."""
    return each_block(
        block,
        lambda own: own.with_statements([new for old in own.statements for new in change(old)]),
    )


def read(result: Var, array: Atom, indices: Sequence[Atom], like: Statement) -> Statement:
    """Return the statement `result = array[indices]`, at the location of `like`.

    Without indices it is a `Copy`, which makes `result` another name for any atom.
    """
    op = ir.Index(array, tuple(indices)) if indices else ir.Copy(array)
    return Statement((result,), op, like.location)


def loop_like(
    model: Statement, body: Block, results: Sequence[Var], summed: Sequence[bool] = ()
) -> Statement:
    """Return a `For` with the index and the bound of `model`, and a new body and results.

    The results are stacked, unless `summed` says otherwise.
    """
    assert isinstance(model.op, ir.For)
    op = replace(model.op, body=body, summed=tuple(summed or [False] * len(results)))
    return Statement(tuple(results), op, model.location)


def stacked(model: ir.For, value: Atom) -> Var:
    """Return a new variable for the array that holds `value` from each iteration of the loop."""
    return Var(
        value.dtype, (model.bound, *value.shape), value.name if isinstance(value, Var) else None
    )


def drafted(like: Statement, emit: Callable[[Builder], _Result]) -> tuple[list[Statement], _Result]:
    """Run `emit` on a fresh builder. Return the statements that it made, and its result.

    The builder knows nothing of the block where those statements will go.
    """
    builder = Builder()
    builder.location = like.location
    result = emit(builder)
    return builder.scope.statements, result


def zeros(dtype: ir.DType, shape: Sequence[Atom], like: Statement) -> Statement:
    """Return a statement that makes an array of zeros, at the location of `like`."""
    result = Var(dtype, tuple(shape))
    return Statement((result,), ir.Fill(tuple(shape), ir.constant(0, dtype)), like.location)
