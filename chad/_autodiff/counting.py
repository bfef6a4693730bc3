"""Loops that run ahead of a forward sweep, only to find out how large its tapes must be."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from chad.lang import ir
from chad.lang.ir import Block, Statement, Var
from chad.simplify.drafting import each_statement


def counted(statement: Statement, op: ir.Loop) -> tuple[Statement, Statement]:
    """Return a `while` that also counts its steps, and a `loop ... for` that takes that many."""
    so_far, following, count = (Var(ir.I64, name=ir.Name("steps")) for _ in range(3))
    step = Statement((following,), ir.Apply("add", (so_far, ir.ONE)), statement.location)
    body = Block((*op.body.statements, step), (*op.body.results, following))
    counter = ir.Loop(None, op.index, (*op.states, so_far), (*op.starts, ir.ZERO), body)
    return (
        Statement((*statement.results, count), counter, statement.location),
        replace(statement, op=replace(op, bound=count)),
    )


def renamed(results: Sequence[Var], kept: Collection[Var] = ()) -> tuple[Var, ...]:
    return tuple(v if v in kept else Var(v.dtype, v.shape, v.name) for v in results)


def rehearsal(statement: Statement, kept: Collection[Var] = ()) -> Statement:
    """Return a copy without effects, which binds the `kept` results and fresh ones for the rest.

    If it has a `while` it keeps its asserts, since one of them may be what ends that.
    """

    def change(each: Statement) -> list[Statement]:
        return [] if isinstance(each.op, ir.Add) and each.writes <= statement.writes else [each]

    quiet = statement.map_blocks(lambda block: each_statement(block, change))
    inside = Block((quiet,)).walk()
    if not any(isinstance(each.op, ir.Loop) and not each.op.bound for each in inside):
        (quiet,) = without_asserts(quiet)
    return replace(quiet, results=renamed(statement.results, kept))


def without_asserts(statement: Statement) -> list[Statement]:
    def change(each: Statement) -> list[Statement]:
        return [] if isinstance(each.op, ir.Assert) else [each]

    return list(each_statement(Block((statement,)), change).statements)
