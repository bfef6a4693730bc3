"""Write the code that computes one element of an array, away from the loops that make the array.

A *recipe* reads arrays from outside those loops, and *exports*, which are small tables of what the
loops compute on the way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from chad.interp.native.passes.survey import Survey
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Block, Const, Statement, Var
from chad.lang.ir.builder import Builder

_MOST_STEPS = 150
_EXPORT_SHARE = 1 / 8  # of the numbers that it serves to compute

Pattern = tuple[Const | None, ...]  # the indices of a read that are constants
_Known = dict[Atom, Atom]


class NoRecipeError(Exception):
    pass


@frozen
class Recipe:
    indices: Sequence[Atom]
    body: Block


class Exports:
    """The values that each loop is to stack as further results. Unread ones are dead code."""

    def __init__(self) -> None:
        self._tables = defaultdict[Statement, dict[Atom, Var]](dict)

    def table(self, value: Atom, path: Sequence[Statement]) -> Atom:
        for loop in reversed(path):
            shape = (ir.operands(loop.op)[0], *value.shape)
            value = self._tables[loop].setdefault(value, Var(value.dtype, shape))
        return value

    def added(self, old: Statement, new: Statement) -> Statement:
        """Give the tables of a loop to its rewritten form."""
        if not (tables := self._tables.get(old)):
            return new
        op = new.op
        assert isinstance(op, ir.For | ir.Loop)
        op = replace(op, body=Block(op.body.statements, (*op.body.results, *tables)))
        if isinstance(op, ir.For):
            op = replace(op, summed=(*op.summed, *[False] * len(tables)))
        return Statement((*new.results, *tables.values()), op, new.location)


class Writer:
    """Writes recipes for what the loop `root` computes, which is about `count` numbers.

    `repeated` collects the statements that the recipes repeat.
    """

    def __init__(self, root: Statement, count: float, survey: Survey, exports: Exports) -> None:
        self.root, self.count, self.survey, self.exports = root, count, survey, exports
        self.repeated = set[Statement]()
        self._builder, self._steps = Builder(), 0

    def recipe(self, array: Var, pattern: Pattern) -> Recipe:
        indices = [each or Var(ir.I64) for each in pattern]
        return Recipe(indices, self._written(lambda: [self._computed(array, indices, {})]))

    def scalars(self, values: Sequence[Atom], indices: Sequence[Var]) -> Block:
        """Return code for scalars from inside the loop, in terms of the indices around them."""
        known: _Known = {each: each for each in indices}
        return self._written(lambda: [self._element(each, (), known) for each in values])

    def _written(self, emit: Callable[[], list[Atom]]) -> Block:
        self._builder, self._steps = Builder(), 0
        whole = self._builder.scope.block(emit())
        return whole.with_statements(whole.needed_for(whole.results))

    def _element(self, value: Atom, at: Sequence[Atom], known: _Known) -> Atom:
        """Emit an element of an array, or a scalar. `known` has the scalars that are emitted."""
        if value in known:
            return known[value]
        if not (path := self.survey.path(value, self.root)):
            return self._builder.index(value, at)
        is_small = self._is_small(value, path)
        is_read = isinstance(self.survey.makers[value].op, ir.Index)
        try:
            if is_small and value.dtype.is_float and not is_read:
                raise NoRecipeError
            found = self._computed(value, at, known)
        except NoRecipeError:
            steps = [known[index] for each in path for index in ir.bound_by(each.op)[:1]]
            if table := self.exports.table(value, path) if is_small else _stacked(value, path):
                found = self._builder.index(table, [*steps, *at])
            else:
                found = self._from_next_step(value, path, [*steps, *at])
        if not at:
            known[value] = found
        return found

    def _from_next_step(self, value: Atom, path: Sequence[Statement], at: Sequence[Atom]) -> Atom:
        """Emit a read of a value that becomes a state of the loop, if that state has a tape."""
        builder, loop = self._builder, self.root.op
        if len(path) == 1 and isinstance(loop, ir.Loop) and loop.bound:
            for state, following, last in zip(
                loop.states, loop.body.results, self.root.results, strict=False
            ):
                if following is value and (tape := _stacked(state, path)):
                    step = builder.apply("add", at[0], ir.ONE)
                    return builder.choose(
                        builder.apply("less", step, loop.bound),
                        partial(builder.index, tape, [step, *at[1:]]),
                        partial(builder.index, last, at[1:]),
                    )
        raise NoRecipeError

    def _final_history(self, read: ir.Index) -> Atom | None:
        """Return the loop's result in which a read of one of its states finds the same element."""
        histories = self.survey.histories(self.root)
        return next((final for final, each in histories.items() if each.is_behind(read)), None)

    def _is_small(self, value: Atom, path: Sequence[Statement]) -> bool:
        """Tell whether the loops around a value can stack it in a table that is worth having."""
        loops = [op.bound for each in path if isinstance(op := each.op, ir.For | ir.Loop)]
        shape, count = [*filter(None, loops), *value.shape], self.survey.sizes.count
        is_table = len(shape) == len(path) + len(value.shape)
        if not is_table or any(self.survey.path(each, self.root) for each in shape):
            return False
        return count(shape) <= _EXPORT_SHARE * self.count

    def _computed(self, value: Atom, at: Sequence[Atom], known: _Known) -> Atom:
        builder, maker = self._builder, self.survey.makers[value]
        self._steps += 1
        if value not in maker.results or self._steps > _MOST_STEPS:
            raise NoRecipeError

        def each(atoms: Sequence[Atom]) -> list[Atom]:
            return [self._element(it, (), known) for it in atoms]

        op, position = maker.op, maker.results.index(value)
        match op:
            case ir.Apply():
                operands = each(op.arguments)
                builder.location = maker.location
                found = builder.apply(op.primitive, *operands)
            case ir.Index() if final := self._final_history(op):
                found = builder.index(final, [*each(op.indices), *at])
            case ir.Index() if not (op.checked and self.survey.path(op.array, self.root)):
                indices = each(op.indices)
                builder.location = maker.location
                found = self._element(op.array, [*indices, *at], known)
            case ir.Fill():
                found = self._element(op.value, (), known)
            case ir.Stack() if isinstance(at[0], Const) and 0 <= at[0].value < len(op.elements):
                found = self._element(op.elements[at[0].value], at[1:], known)
            case ir.For() | ir.Loop() if at and position >= len(ir.bound_by(op)) - 1:
                found = self._element(op.body.results[position], at[1:], {**known, op.index: at[0]})
            case ir.If():
                then, otherwise = (side.results[position] for side in ir.blocks(op))
                (found,) = builder.branch(
                    self._element(op.condition, (), known),
                    lambda holds: [self._element(then if holds else otherwise, at, known.copy())],
                )
            case _:
                raise NoRecipeError
        self.repeated.add(maker)
        return found


def _stacked(value: Atom, path: Sequence[Statement]) -> Atom | None:
    """Return the result in which the loops around a value already stack it, if there is one."""
    for loop in reversed(path):
        op = loop.op
        if not isinstance(op, ir.For | ir.Loop):
            return None
        outputs = [*zip(op.body.results, loop.results, strict=True)][len(ir.bound_by(op)) - 1 :]
        if not (tables := [table for own, table in outputs if own is value and table.shape]):
            return None
        value = tables[0]
    return value
