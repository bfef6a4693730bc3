"""Rearrange loops so that each matrix product is a nest of three loops with nothing else in it.

The loops around a product are first cut into tiles, so that the tables which this needs stay in the
cache. For example, with a batch of points `i` and a matrix for each `j`:

    for i < n { for j < k { g(m[j] @ f(i, j)) } }
        =>
    for tile { for j < k { let a = for t { f(t, j) }; let z = a @ m[j]^T; for t { g(z[t]) } } }

The result is ordinary IR. `sites.Nest` later recognises the products in it, and any that it misses
just run as loops.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from chad.interp.native.passes import fission
from chad.interp.native.passes.refolding import refold
from chad.interp.native.passes.sites import Site, Sites, chain, is_arithmetic
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.simplify.drafting import each_block, each_statement, loop_like, read
from chad.simplify.inlining import inline_elements

_TILE_ELEMENTS = 1 << 15  # the most elements that a table should have
_TILES = (64, 128, 256)
_MOST_ROUNDS = 4


def isolate_products(function: ir.Function, given: Mapping[Atom, float]) -> ir.Function:
    """Return the function with its matrix products isolated. `given` estimates its sizes."""
    sizes = Estimates(function.body, given)
    sites = Sites(function.body, sizes)
    if not sites.found:
        return function
    function = refold(ir.Function(function.parameters, _Blocker(sites, sizes).run(function.body)))
    for _ in range(_MOST_ROUNDS):  # each round removes one layer of the views that swaps left
        if (draft := inline_elements(function.body, views_only=True)) is function.body:
            break
        function = refold(ir.Function(function.parameters, draft))
    return function


class _Blocker:
    """Marks the sites, cuts their loops into tiles, and then splits and swaps those loops."""

    def __init__(self, sites: Sites, sizes: Estimates) -> None:
        self.found, self.dependence, self.sizes = sites.found, sites.dependence, sizes
        every = [site for each in sites.found.values() for site in each]
        self.axes = {index for site in every for index in site.axes}
        self.terms = {each for site in every for each in site.term.steps}
        self.sites: dict[Atom, Site] = {}  # each site, by the value that it adds
        self.origins: dict[Var, Var] = {}  # maps an index within a tile to the original index

    def run(self, body: Block) -> Block:
        marked = each_block(each_statement(body, self._mark), self._add_directly)
        body = self._tile_block(marked, outermost=True)
        return each_statement(each_statement(body, self._isolate), self._sum_first)

    def _mark(self, statement: Statement) -> list[Statement]:
        """Turn each site into an `Add` of a fresh variable, by which later steps recognise it."""
        op = statement.op
        if isinstance(op, ir.Add) and statement in self.found:
            copy, own = self._own_copy(self.found[statement][0], statement)
            return [copy, replace(statement, op=replace(op, value=own))]
        chosen = [each for each in statement.results if each in self.found]
        if not (chosen and isinstance(op, ir.For)):
            return [statement]
        copies = {
            total: [self._own_copy(site, statement) for site in self.found[total]]
            for total in chosen
        }
        steps = (*op.body.statements, *(copy for each in copies.values() for copy, _ in each))
        marked = loop_like(statement, Block(steps, op.body.results), statement.results, op.summed)
        terms = {total: [own for _, own in each] for total, each in copies.items()}
        return fission.sums_to_adds(marked, terms)

    def _add_directly(self, block: Block) -> Block:
        """Let a marked sum add its terms to the accumulator that would only be given its total."""
        if len(block.statements) < 4 or block.results:
            return block
        *before, opening, loop, closing, last = block.statements
        if not isinstance(add := last.op, ir.Add) or add.checked or add.value not in self.found:
            return block
        if closing.results != (add.value,) or loop.results or loop.writes != {*opening.results}:
            return block

        moves = self.dependence.on(*add.indices) - self.dependence.nonlinear(*add.indices)
        if not all(moves.issuperset(site.axes[:-1]) for site in self.found[closing.results[0]]):
            return block

        def moved(each: Statement) -> list[Statement]:
            if isinstance(op := each.op, ir.Add) and op.accumulator in loop.writes:
                return [replace(each, op=replace(add, value=op.value))]
            return [each]

        return block.with_statements([*before, *each_statement(Block((loop,)), moved).statements])

    def _own_copy(self, site: Site, like: Statement) -> tuple[Statement, Var]:
        self.sites[own := Var(site.term.value.dtype)] = site
        self.terms.add(copy := read(own, site.term.value, (), like))
        return copy, own

    def _sites(self, statement: Statement) -> Iterator[Site]:
        op = statement.op
        if isinstance(op, ir.Add) and op.value in self.sites:
            yield self.sites[op.value]
        elif isinstance(op, ir.For):
            for each in op.body.statements:
                yield from self._sites(each)

    def _sites_along(self, loop: Statement, inside: Statement) -> list[Site]:
        """Return the sites within `inside` that have this loop as one of their three axes."""
        index = (
            self.origins.get(loop.op.index, loop.op.index) if isinstance(loop.op, ir.For) else None
        )
        return (
            [each for each in self._sites(inside) if index in each.axes]
            if index in self.axes
            else []
        )

    def _repeatable(self, statement: Statement) -> bool:
        """Tell whether a statement is cheap and safe to repeat in each part of a split loop."""
        op = statement.op
        if isinstance(op, ir.Index):
            return not op.checked and self.axes.isdisjoint(self.dependence.nonlinear(*op.indices))
        return statement in self.terms or is_arithmetic(statement)

    def _is_nest(self, statement: Statement) -> bool:
        """Tell whether a statement is a site with only its own loops around it."""
        if isinstance(statement.op, ir.Add):
            return statement.op.value in self.sites
        if statement.results or not self._sites_along(statement, statement):
            return False
        *steps, last = statement.children()
        return all(map(self._repeatable, steps)) and self._is_nest(last)

    # Tiles

    def _tile_block(self, block: Block, outermost: bool) -> Block:
        statements: list[Statement] = []
        for statement in block.statements:
            sites = self._sites_along(statement, statement)
            first = outermost and not sites
            statement = statement.map_blocks(partial(self._tile_block, outermost=first))
            tile = self._tile_size(statement, sites, outermost) if sites else 0
            statements += self._in_tiles(statement, tile, outermost) if tile else [statement]
        return block.with_statements(statements)

    def _tile_size(self, statement: Statement, sites: list[Site], outermost: bool) -> int:
        """Return how many iterations a tile of this loop should have, or 0 for no tiles."""
        assert isinstance(statement.op, ir.For)
        row = max(map(self._table_size, statement.children()))
        kept = sum(self.sizes.count(each.shape[1:]) for each in statement.results if each.shape)
        if self._is_nest(statement) or kept >= row:
            return 0
        # Each tile also passes over the whole operand that does not depend on this loop.
        count = self.sizes(statement.op.bound)
        room = max(_TILE_ELEMENTS, *(each.work / count for each in sites))
        tile = max(each for each in _TILES if each * row <= room or each == _TILES[0])
        tile = tile if outermost else _TILES[-1]
        return tile if count > tile else 0

    def _table_size(self, statement: Statement) -> float:
        """Estimate the elements that tables need for this statement, in one outer iteration."""
        if not (isinstance(statement.op, ir.For) and any(self._sites(statement))):
            return 1
        inner = [each for each in statement.children() if each.loops and any(self._sites(each))]
        if not inner:
            return 1
        if statement.op.index in self.origins:
            return _TILES[-1] * max(map(self._table_size, inner))
        steps = self.sizes(statement.op.bound) if self.sizes.knows(statement.op.bound) else 1
        return steps * max(map(self._table_size, inner))

    def _in_tiles(self, statement: Statement, tile: int, even: bool) -> list[Statement]:
        statements, within = fission.cut_into_tiles(statement, tile, even)
        self.origins[within] = ir.bound_by(statement.op)[0]
        return statements

    # Nests

    def _isolate(self, statement: Statement) -> list[Statement]:
        """Split a loop so that each of its sites is alone. Its inner loops are already done."""
        if not self._sites_along(statement, statement) or self._is_nest(statement):
            return [statement]

        def alone(child: Statement) -> bool:
            return bool(self._sites_along(statement, child))

        def unsummed(child: Statement) -> list[Statement]:
            if not (isinstance(child.op, ir.For) and any(child.op.summed) and alone(child)):
                return [child]
            pairs = zip(child.results, child.op.body.results, strict=True)
            return fission.sums_to_adds(child, {k: [v] for k, v in pairs if not k.shape})

        ready = statement.map_blocks(
            lambda body: body.with_statements(
                new for old in body.statements for new in unsummed(old)
            )
        )
        parts = fission.split(ready, alone, self._repeatable)
        return [new for part in parts for new in self._sink(part)] if parts else [statement]

    def _sink(self, part: Statement) -> list[Statement]:
        """Move a loop inside the loop that it holds, unless the two already form a nest."""
        if not self._sites_along(part, part) or self._is_nest(part) or not fission.can_swap(part):
            return [part]
        outer, inner, views = fission.swap(part)
        return [outer.map_blocks(lambda body: body.with_statements(self._isolate(inner))), *views]

    def _sum_first(self, statement: Statement) -> list[Statement]:
        """Sum an operand before multiplying, if it is the only one that depends on some loop.

        Before:  for p, k, n { c[n] += a[p, k] * b[k, n] }
        After:   for k, n { c[n] += sum(a[:, k]) * b[k, n] }
        """
        loops, steps, add = chain(statement)
        if len(loops) != 3 or not self._is_nest(statement):
            return [statement]
        assert isinstance(add.op, ir.Add)
        site, by_index = self.sites[add.op.value], {}
        for each in loops:
            (index,) = ir.bound_by(each.op)
            by_index[self.origins.get(index, index)] = each
        if site.summed_first is None:
            return [statement]
        summing = by_index.pop(site.summed_first)
        (a,) = (
            each for each in site.term.operands if site.summed_first in self.dependence.on(each)
        )
        assert isinstance(a, Var)
        total = loop_like(
            summing, Block(tuple(Block(tuple(steps)).needed_for([a])), (a,)), [a], [True]
        )
        rest = Block(tuple(each for each in steps if a not in each.results)).needed_for(add.free)
        body: tuple[Statement, ...] = (total, *rest, add)
        # Splitting may have put the other operand in a table, with a row for each step of the sum.
        if not Block(body).free.isdisjoint(ir.bound_by(summing.op)):
            return [statement]
        for index in sorted(by_index, key=lambda each: each in self.dependence.on(a)):
            body = (loop_like(by_index[index], Block(body), []),)
        runs = Var(ir.BOOL)  # an empty sum must add nothing, even times an infinity
        test = ir.Apply("greater", (*ir.operands(summing.op), ir.ZERO))
        guarded = ir.If(runs, Block(body), Block(()))
        return [Statement((runs,), test, add.location), Statement((), guarded, add.location)]
