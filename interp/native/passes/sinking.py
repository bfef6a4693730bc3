"""Move a short loop inside the long ones that it holds, so that its passes share the cache.

    for s < 3 { for b < n { for i < m, j < m { out[b, i, j] += f(s, b, i, j); } } }
        =>
    for b < n { for s < 3 { for i < m, j < m { out[b, i, j] += f(s, b, i, j); } } }

A convolution that is written as a sum of shifted arrays has this form.
"""

from __future__ import annotations

from chad.interp.native.passes.sites import Dependence, Nest
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Block, Statement
from chad.lang.ops.primitives import is_trivial
from chad.simplify.drafting import each_statement, loop_like

_LONGEST = 7


def sink_short_loops(body: Block, sizes: Estimates) -> Block:
    dependence = Dependence(body)

    def sunk(statement: Statement) -> Statement:
        outer = statement.op
        if not isinstance(outer, ir.For) or statement.results or sizes(outer.bound) > _LONGEST:
            return statement
        *steps, last = outer.body.statements
        inner = last.op
        if not isinstance(inner, ir.For) or last.results or statement.can_fail:
            return statement
        is_long = sizes(inner.bound) > _LONGEST and ir.variables([inner.bound]) <= statement.free
        is_deep = any(it.loops for each in inner.body.statements for it in each.children())
        if not (is_long and is_deep and all(map(is_trivial, steps))):
            return statement
        if Nest.of(last, dependence, sizes) or Nest.of(statement, dependence, sizes):
            return statement
        within = loop_like(statement, Block((*steps, *inner.body.statements)), [])
        return loop_like(last, Block((sunk(within),)), [])

    return each_statement(body, lambda each: [sunk(each)])
