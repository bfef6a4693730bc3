"""Let the sums of a gradient use plain products, which fuse with their adds.

`scale(a, b)` differs from `a * b` only where the product is NaN, and in an inner loop it takes
twice as long. So a function's first kernel has plain products wherever their NaN would be sure to
reach a result. It looks for NaN in those results. If it finds one, the call runs again on a careful
kernel, which is compiled then. The vectoriser does the same: see Note [Optimism].
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from chad.interp.native.assembly import I1, I64, POINTER, Routine, Value
from chad.interp.native.codegen.memory import View
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.variation import carried, reachable
from chad.lang.ops.primitives import PRIMITIVES, is_heavy
from chad.simplify.drafting import each_statement

_REGISTERS = 4  # the registers that search for NaN side by side


def with_plain_products(function: ir.Function) -> tuple[ir.Function, list[int]]:
    """Replace `scale` with a plain product where that pays, and where a NaN would show.

    Return the new function, and the positions of the results that must be tested for NaN.
    """
    uses, sources = defaultdict[Atom, list[Atom]](list), defaultdict[Atom, list[Atom]](list)
    decisive: list[Atom] = []
    for statement in function.body.walk():
        if _loses_nan(statement):
            decisive += ir.floats(ir.operands(statement.op))
        for source, target in _flows(statement):
            if isinstance(source, Var) and source.dtype.is_float:
                uses[source].append(target)
                sources[target].append(source)
    exact = reachable(decisive, sources)
    plain = {each for each in _hot_scales(function.body, 0) if each.results[0] not in exact}
    if not plain:
        return function, []

    def change(statement: Statement) -> list[Statement]:
        if statement not in plain:
            return [statement]
        return [replace(statement, op=ir.Apply("product", ir.operands(statement.op)))]

    suspect = reachable((each.results[0] for each in plain), uses)
    watched = [at for at, result in enumerate(function.body.results) if result in suspect]
    return ir.Function(function.parameters, each_statement(function.body, change)), watched


def _hot_scales(block: Block, depth: int) -> Iterator[Statement]:
    """Find the `scale`s of inner loops that do little else."""
    for statement in block.statements:
        op = statement.op
        is_loop = isinstance(op, ir.For | ir.Loop)
        if isinstance(op, ir.For) and (depth or any(op.summed)):
            own = op.body.statements
            if not any(is_heavy(each) and not each.loops for each in own):
                yield from filter(_is_scale, own)
        for inner in ir.blocks(op):
            yield from _hot_scales(inner, depth + is_loop)


def _is_scale(statement: Statement) -> bool:
    return isinstance(statement.op, ir.Apply) and statement.op.primitive == "scale"


def _loses_nan(statement: Statement) -> bool:
    """Tell whether a NaN in an operand might not show in the statement's result."""
    op = statement.op
    if isinstance(op, ir.Apply):
        return not PRIMITIVES[op.primitive].keeps_nan
    if isinstance(op, ir.Sweep):
        return not statement.results[0].dtype.is_float
    return isinstance(op, ir.Call | ir.Assert)


def _flows(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    """Yield a pair (source, target) for each way that a NaN could pass through a statement."""
    op = statement.op
    if isinstance(op, ir.Add):
        yield op.value, op.accumulator
    elif not ir.blocks(op):
        yield from product(ir.operands(op), statement.results)
    yield from carried(statement)


def has_nan(result: Value | View) -> Value:
    """Emit the test of whether a scalar or an array holds NaN."""
    if isinstance(result, Value):
        return result.differs(result)
    caller, name = result.pointer.code, f"has_nan.{result.element}"
    if name not in caller.module.routines:
        _write_search(
            Routine(caller.module, name, I1, [POINTER, I64], private=True), result.element
        )
    return caller.call(name, I1, result.start, result.count)


def _write_search(code: Routine, element: str) -> None:
    """Write the routine that tests an array for NaN by summing it, which is the quickest way.

    Opposite infinities also sum to NaN. That false alarm only costs time.
    """
    code.attributes += " noinline"
    (start, count), width = code.parameters, _REGISTERS * code.module.host.lanes(element)
    vector = code.cell(code.number(0, element).spread(width))
    with code.count(count & -width, step=width) as at:
        vector.set(vector.value + start.at(at, element).load(element, width))
    total = code.cell(vector.value.reduced("add"))
    with code.count(count, count & -width) as at:
        total.set(total.value + start.at(at, element).load(element))
    code.finish(total.value.differs(total.value))
