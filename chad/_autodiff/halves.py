"""Cut a reverse derivative into its forward and its backward half, which can run at two times.

The forward half is all that does not depend on the cotangents. It gives the function's values, and
then the *residuals*: its arrays and tapes that the backward half reads.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from chad.lang import ir
from chad.lang.ir import Atom, Block, Function, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay
from chad.simplify.dead_code import remove_dead_code


class Halves(NamedTuple):
    forward: Function  # takes the function's own parameters
    backward: Function  # takes those, the cotangents and the residuals, and gives the gradient


def halves(function: Function, takes: int, gives: int) -> Halves | None:
    """Cut a function that gives so many values of its first parameters, and then their gradient.

    Return None if a value has become entangled with the cotangents.
    """
    own, body = function.parameters[:takes], function.body
    given = {*own, *Function(own, Block(())).sizes}
    late = _reached(body, {*function.parameters, *function.sizes} - given)
    values = body.results[:gives]
    if not late.isdisjoint(size for each in values for size in (each, *each.shape)):
        return None
    early = [each for each in body.statements if not _touches(each, late)]
    backward = _needed(body, body.results[gives:], late, given)
    read = backward.free.union(*(ir.variables(each.shape) for each in backward.free))
    residuals = ir.in_order(read.difference(late, given, backward.definitions))
    forward = Function(own, Block(tuple(early), (*values, *residuals)))
    return Halves(remove_dead_code(forward), _taking(function.parameters, residuals, backward))


def _touches(statement: Statement, variables: set[Var]) -> bool:
    return not (variables.isdisjoint(statement.free) and variables.isdisjoint(statement.results))


def _reached(body: Block, seeds: set[Var]) -> set[Var]:
    """Return the seeds, and the block's variables that depend on them, also by an add."""
    found, count = set(seeds), -1
    while count < len(found):
        count = len(found)
        for statement in body.statements:
            if _touches(statement, found):
                found.update(statement.results, statement.writes)
    return found


def _needed(body: Block, results: Sequence[Atom], late: set[Var], given: set[Var]) -> Block:
    """Return the late statements, with the early ones that cost less to repeat than to save.

    The asserts on the parameters are among those, for the sake of the proofs of bounds.
    """
    at_hand, cheap = set(given), set[Statement]()
    for statement in body.statements:
        if isinstance(statement.op, ir.Apply | ir.Fill | ir.Index | ir.Reshape | ir.Assert):
            if statement.free <= at_hand:
                at_hand.update(statement.results)
                cheap.add(statement)
    live, kept = ir.variables(size for each in results for size in (each, *each.shape)), []
    for statement in reversed(body.statements):
        if statement in cheap or isinstance(statement.op, ir.Fill | ir.Apply):
            is_kept = statement.asserts or not live.isdisjoint(statement.results)
        else:
            is_kept = _touches(statement, late)
        if is_kept:
            kept.append(statement)
            live |= statement.free
            live |= ir.variables(size for each in statement.free for size in each.shape)
    return Block(tuple(reversed(kept)), tuple(results))


def _taking(parameters: Sequence[Var], residuals: Sequence[Var], body: Block) -> Function:
    """Return a function that runs the block, and has a parameter for each residual."""
    sizes = set(Function(tuple(parameters), Block(())).sizes)
    given = {each: parameter_like(each, sizes) if each.shape else each for each in residuals}
    replay = Replay(builder := Builder([*parameters, *given.values()]))

    def bind(atoms: set[Var]) -> None:
        for each in ir.in_order(atoms.intersection(given)):
            replay.values[each] = resized(builder, given.pop(each), replay.each(each.shape))

    for statement in body.statements:
        builder.location = statement.location
        bind(statement.free)
        replay.statement(statement)
    bind(ir.variables(body.results))
    return builder.finish(replay.each(body.results))


def parameter_like(leaf: Atom, sizes: Collection[Atom]) -> Var:
    """Return a parameter for such a value. It has sizes of its own, but for those in `sizes`."""
    shape = (it if it in sizes or isinstance(it, ir.Const) else Var(ir.I64) for it in leaf.shape)
    return Var(leaf.dtype, tuple(shape))


def resized(builder: Builder, array: Atom, shape: Sequence[Atom]) -> Atom:
    """Emit an array with these atoms for its sizes, which have the values of its own."""
    if array.shape == tuple(shape):
        return array
    for own, size in zip(array.shape, shape, strict=True):
        builder.require(builder.same_length(own, size), "an array has changed its size")
    return builder.array(shape, lambda at: builder.index(array, at))
