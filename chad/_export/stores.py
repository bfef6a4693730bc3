"""Find the loops that only seem sequential, since each step works on its own part of one array.

    loop a = a for i < n { a with [2 * i] = x[i] }        is        a[: 2 * n : 2] = x

Such a loop can be a lane, in which all iterations share the array.
"""

from __future__ import annotations

from chad._export.context import Context
from chad._export.facts import unknown
from chad.lang import ir
from chad.lang.ir import Atom, Var

_Access = ir.Index | ir.Update


def shared_versions(context: Context, loop: ir.Loop) -> set[Atom]:
    """Return the successive names of such a loop's array. For any other loop, return none."""
    versions, accesses = set[Atom](), list[_Access]()
    if not (loop.bound and _follow(loop, versions, accesses)):
        return set()
    inner = {
        loop.index,
        *(it for each in loop.body.walk() for it in (*each.results, *ir.bound_by(each.op))),
    }
    context.facts.ranges.declare_polynomial(loop.index, unknown(loop.index))
    for statement in loop.body.walk():
        context.is_polynomial(statement)
    axes = range(min((len(each.indices) for each in accesses), default=0))
    if any(_is_own(context, loop.index, inner, accesses, axis) for axis in axes):
        return versions
    # If a step only stores, the last one wins, as it does in an assignment of NumPy.
    return versions if len(versions) == 2 and len(accesses) == 1 and accesses[0].indices else set()


def _follow(loop: ir.Loop, versions: set[Atom], accesses: list[_Access]) -> bool:
    """Collect the uses of a loop's one state. Tell whether they only read and replace its parts."""
    if len(loop.states) != 1 or not loop.bound:
        return False
    latest: Atom = loop.states[0]
    versions.add(latest)
    for statement in loop.body.statements:
        op = statement.op
        if versions.isdisjoint(statement.free):
            continue
        if (
            isinstance(op, _Access)
            and op.array is latest
            and versions.isdisjoint(ir.operands(op)[1:])
        ):
            accesses.append(op)
        elif (
            not (isinstance(op, ir.Loop) and op.starts == (latest,))
            or not versions.isdisjoint(op.body.free)
            or not _follow(op, versions, accesses)
        ):
            return False
        if not isinstance(op, ir.Index):
            versions.add(latest := statement.results[0])
    return loop.body.results[0] is latest and versions.isdisjoint(loop.body.results[1:])


def _is_own(
    context: Context, index: Var, inner: set[Var], accesses: list[_Access], axis: int
) -> bool:
    """Tell whether all accesses have one position on an axis, which differs from step to step."""
    positions = [context.facts.of(each.indices[axis]) for each in accesses]
    slope, rest = positions[0].split(index)
    if any(isinstance(each, ir.Update) and each.spans[axis] for each in accesses):
        return False
    is_one = all(each.key == positions[0].key for each in positions)
    return is_one and bool(slope.constant) and inner.isdisjoint(rest.unknowns)
