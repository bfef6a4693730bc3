"""Add up the outer products of a sequential loop after it, where they are one matrix product.

    loop s for t < k { let d = f(s);  for i < n, j < m { h[i, j] += d[i] * x[t, j]; }  g(d) }
        =>
    let ds = scan s for t < k { let d = f(s);  (g(d), d) };
    for t < k, i < n, j < m { h[i, j] += ds[t, i] * x[t, j]; }

The gradient of a recurrent network's weights is such a sum. Each step would pass over all of `h`.
"""

from __future__ import annotations

from dataclasses import replace

from chad.interp.native.passes.recipes import Exports, NoRecipeError, Writer
from chad.interp.native.passes.sites import Dependence, Term
from chad.interp.native.passes.survey import Survey
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Block, Statement, Var
from chad.simplify.drafting import read

_FEWEST_STEPS = 8
_SHORTEST_SIDE = 16
_LONGEST_SUM = 64  # a step that adds more terms to each element is a good product by itself
_LARGEST_EXPORTS = 1 << 22  # in elements, so that a loop's memory stays bounded


def defer_products(body: Block, sizes: Estimates) -> Block:
    if not any(isinstance(each.op, ir.Loop) and each.writes for each in body.walk()):
        return body
    survey, exports, dependence = Survey(body, sizes), Exports(), Dependence(body)
    deferred: dict[Statement, Statement] = {}  # the nest that takes the place of each add
    later: dict[Statement, list[Statement]] = {}
    for add, parents in survey.parents.items():
        steps = [at for at, each in enumerate(parents) if not isinstance(each.op, ir.For)]
        if isinstance(add.op, ir.Add) and steps and len(path := parents[steps[-1] :]) > 2:
            if nest := _after(add, path, survey, exports, dependence):
                deferred[add] = nest
                later.setdefault(path[0], []).append(nest)

    def rewritten(block: Block) -> Block:
        return block.with_statements(
            new
            for old in block.statements
            if old not in deferred
            for new in (exports.added(old, old.map_blocks(rewritten)), *later.get(old, ()))
        )

    return rewritten(body) if deferred else body


def _after(
    add: Statement,
    path: tuple[Statement, ...],
    survey: Survey,
    exports: Exports,
    dependence: Dependence,
) -> Statement | None:
    """Return a nest that does the work of an add in the loop `path[0]`, if that is worth it."""
    root, op, sizes = path[0], add.op, survey.sizes
    loops = [each.op for each in path if isinstance(each.op, ir.For | ir.Loop) and each.op.bound]
    assert isinstance(op, ir.Add)
    if len(loops) < len(path) or op.checked or op.accumulator not in root.writes:
        return None
    bounds = {each.index: each.bound for each in loops if each.bound}
    term = Term.of(op.value, loops[-1].body.definitions)
    if not term or any(survey.path(each, root) for each in bounds.values()):
        return None
    a, b, c = (dependence.on(*each) for each in (term.operands[:1], term.operands[1:], op.indices))
    sides = [
        sizes.count(bounds[it] for it in own if it in bounds) for own in ((a & c) - b, (b & c) - a)
    ]
    terms = sizes.count(bound for index, bound in bounds.items() if index not in c)
    steps = sizes(bounds[loops[0].index])
    if min(sides) < _SHORTEST_SIDE or steps < _FEWEST_STEPS or terms > _LONGEST_SUM * steps:
        return None
    if terms * sum(sides) > _LARGEST_EXPORTS:
        return None
    writer = Writer(root, sizes.count(bounds.values()), survey, exports)
    try:
        place = writer.scalars(op.indices, [*bounds])
        factors = writer.scalars(term.operands, [*bounds])
    except NoRecipeError:
        return None
    if loops[0].index in place.free or any(ir.blocks(each.op) for each in factors.statements):
        return None
    pairs = zip(term.operands, factors.results, strict=True)
    given = [read(old, new, (), add) for old, new in pairs if isinstance(old, Var)]
    moved = replace(add, op=replace(op, indices=place.results))
    body = Block((*place.statements, *factors.statements, *given, *term.steps, moved))
    for index, bound in reversed(bounds.items()):
        body = Block((Statement((), ir.For(bound, index, body, ()), add.location),))
    return body.statements[0]
