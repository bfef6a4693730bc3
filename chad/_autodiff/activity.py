"""Find the floats that need a derivative: they change with the inputs, and change the results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from chad.lang import ir
from chad.lang.errors import CompileError
from chad.lang.ir import Atom, Block, Var
from chad.lang.ir.variation import reachable, slope_flows


def activity(body: Block, inputs: Iterable[Atom]) -> set[Atom]:
    """Return the active variables of a block, for a derivative with respect to `inputs`."""
    uses, sources = defaultdict[Atom, list[Atom]](list), defaultdict[Atom, list[Atom]](list)
    ruled = []
    for statement in body.walk():
        if isinstance(statement.op, ir.Ruled):
            ruled.append((statement, statement.op))
        for source, target in slope_flows(statement):
            if isinstance(source, Var) and source.dtype.is_float and target.dtype.is_float:
                uses[source].append(target)
                sources[target].append(source)
    varied = reachable(inputs, uses)
    active = varied & reachable(body.results, sources)
    for statement, op in ruled:
        if not (active.isdisjoint(statement.results) or varied.isdisjoint(op.captured)):
            message = (
                f"`{op.rule.name}` has an `adjoint`, so a function passed to it may not capture"
                " a value being differentiated; pass that value as an argument"
            )
            raise CompileError(op.rule.on_capture or message, statement.location)
    return active
