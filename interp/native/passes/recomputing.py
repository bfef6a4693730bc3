"""Compute an array's elements where they are read, if that costs less than to store them.

    let (x, tape) = scan x for t < k { let d = for i < n, j < n { x[j] - x[i] };  (f(d), d) };
    ... tape[t, i, j] ...
        =>
    let (x, xs) = scan x for t < k { ...;  (f(d), x) };
    ... xs[t, j] - xs[t, i] ...

The simplifier inlines only what repeats no work. With the sizes known, a little arithmetic is
cheaper than a pass over a large array, and far cheaper than a tape that outgrows the cache.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from chad.interp.native.passes import costs
from chad.interp.native.passes.recipes import Exports, NoRecipeError, Pattern, Recipe, Writer
from chad.interp.native.passes.survey import Survey
from chad.interp.rounding import deciding_values
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Atom, Block, Const, Statement, Var
from chad.lang.ir.caching import cached
from chad.lang.ops.primitives import is_heavy
from chad.simplify.drafting import each_statement, read

_MOST_READS = 16  # of each element
_FEWEST_ELEMENTS = 32  # LLVM keeps a smaller array in registers
_LARGEST_RECIPE = 200
_MOST_COPIED = 0.1  # elements, for each of the array

_Recipes = dict[Pattern, Recipe]


def recompute_elements(body: Block, sizes: Estimates) -> Block:
    """Return a draft in which the reads of some arrays compute their elements."""
    chooser = _Chooser(body, sizes)
    chooser.choose_in(body)
    return chooser.rewritten(body) if chooser.chosen else body


class _Chooser:
    def __init__(self, body: Block, sizes: Estimates) -> None:
        self.body, self.sizes = body, sizes
        self.survey, self.exports = Survey(body, sizes), Exports()
        self.chosen: dict[Atom, _Recipes] = {}

    @cached
    def _deciding(self) -> set[Atom]:
        return deciding_values(self.body)

    def choose_in(self, block: Block) -> None:
        for statement in block.statements:
            for inner in ir.blocks(statement.op):
                self.choose_in(inner)
            for array in statement.results if isinstance(statement.op, ir.For | ir.Loop) else ():
                reads = self.survey.reads.get(array, [])
                is_large = self.sizes.count(array.shape) >= _FEWEST_ELEMENTS
                if is_large and reads and len(reads) == self.survey.uses[array]:
                    self._consider(array, statement, reads)

    def _consider(self, array: Var, maker: Statement, reads: list[Statement]) -> None:
        survey, count = self.survey, self.sizes.count(array.shape)
        writer = Writer(maker, count, survey, self.exports)
        elements = max(count * survey.times[maker], 1)
        shares = {each: survey.times[each] / elements for each in reads}
        if sum(shares.values()) > _MOST_READS:
            return
        try:
            recipes = {
                each: writer.recipe(array, each) for each in dict.fromkeys(map(_pattern, reads))
            }
        except NoRecipeError:
            return
        for pattern, recipe in recipes.items():
            recipes[pattern] = replace(recipe, body=each_statement(recipe.body, self._inlined))
        steps = [each for recipe in recipes.values() for each in recipe.body.walk()]
        first, last = survey.order[maker], max(map(survey.order.__getitem__, reads))
        sources = {source for each in recipes.values() for source in each.body.free}
        copied = sum(  # since they are overwritten before the last read
            self.sizes.count(each.shape) * survey.times[write]
            for each in sources
            for write in survey.overwritten.get(each, ())
            if first < survey.order[write] <= last
        )
        if copied > _MOST_COPIED * elements:
            return
        freed = self._freed(array, writer.repeated)
        if len(steps) > _LARGEST_RECIPE or not self._pays(array, recipes, shares, freed):
            return
        is_repeated = len(reads) > len(recipes) or freed < 1
        if not (is_repeated and any(map(_rounds_freely, steps)) and array in self._deciding):
            self.chosen[array] = recipes

    def _pays(
        self, array: Var, recipes: _Recipes, shares: dict[Statement, float], freed: float
    ) -> bool:
        """Compare the cycles for each element. A share is a read's count over the array's."""
        count, traffic = self.sizes.count(array.shape), costs.traffic(array, self.sizes)
        work = {key: costs.work(each.body) for key, each in recipes.items()}
        fetching = {
            key: sum(
                costs.traffic(it, self.sizes) * min(self.sizes.count(it.shape) / count, 1)
                for it in ir.in_order(each.body.free)
                if it.shape
            )
            for key, each in recipes.items()
        }
        # Neighbouring reads in one loop bring the memory into the cache once.
        passes: dict[tuple[Statement | None, Pattern], float] = {}
        for each, share in shares.items():
            loops = (it for it in self.survey.parents[each][::-1] if not isinstance(it.op, ir.If))
            passes[next(loops, None), _pattern(each)] = share
        # The recipes for the columns of one array may have much in common.
        making = sum(work.values()) if len(recipes) == 1 else max(work.values())
        making = (making + sum(fetching.values())) / len(recipes)
        storing = costs.STORE + traffic * (1.5 + sum(passes.values())) + freed * making
        storing += costs.PLAIN * sum(shares.values())
        computing = sum(share * fetching[key] for (_, key), share in passes.items())
        return computing + sum(share * work[_pattern(it)] for it, share in shares.items()) < storing

    def _freed(self, array: Var, repeated: set[Statement]) -> float:
        """Return the share of the repeated statements that the array's maker no longer needs."""
        makers, released, pending = self.survey.makers, Counter[Atom](), [array]
        freed = set[Statement]()
        while pending:
            maker = makers[value := pending.pop()]
            freed.add(maker)
            position = maker.results.index(value)
            blocks = ir.blocks(maker.op)
            for each in [it.results[position] for it in blocks] or ir.operands(maker.op):
                released[each] += 1
                if released[each] == self.survey.uses[each] and makers.get(each) in repeated:
                    pending += [it for it in makers[each].results if it is each]
        work = [each for each in repeated if each.results[0].dtype.is_float]
        return len(freed.intersection(work)) / len(work) if work else 1

    def _inlined(self, statement: Statement) -> list[Statement]:
        """Return the statements that replace a read, or else the statement itself."""
        op = statement.op
        if not (isinstance(op, ir.Index) and (recipes := self.chosen.get(op.array))):
            return [statement]
        general = (None,) * len(op.indices)
        if not (recipe := recipes.get(_pattern(statement)) or recipes.get(general)):
            return [statement]
        pairs = zip(recipe.indices, op.indices, strict=True)
        given = [read(own, index, (), statement) for own, index in pairs if isinstance(own, Var)]
        value = read(statement.results[0], recipe.body.results[0], (), statement)
        return [*given, *recipe.body.statements, value]

    def rewritten(self, block: Block) -> Block:
        return block.with_statements(
            new
            for old in block.statements
            for new in self._inlined(self.exports.added(old, old.map_blocks(self.rewritten)))
        )


def _pattern(statement: Statement) -> Pattern:
    indices = ir.operands(statement.op)[1:]
    return tuple(each if isinstance(each, Const) else None for each in indices)


def _rounds_freely(statement: Statement) -> bool:
    """Tell whether two copies of a statement may round apart, which a comparison would notice."""
    op = statement.op
    is_float = isinstance(op, ir.Apply) and statement.results[0].dtype.is_float
    return (
        is_float
        and isinstance(op, ir.Apply)
        and (is_heavy(statement) or op.primitive == "add_terms")
    )
