"""Choose the names of local variables.

Variables that are never needed at the same time may have one name, so each version of `u` is `u`.
An assignment of one variable to another is then often no statement at all.
"""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from chad._export.code import (
    Block,
    Branch,
    Code,
    Repeat,
    Variable,
    Write,
    is_plain_name,
    variables_in,
)
from chad.lang.ir import Name
from chad.lang.text.naming import other_choices


def identifier(text: str) -> str:
    """Make a name that Python allows. See Note [Text stays text]."""
    if is_plain_name(text):
        return text
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", text) or "value"
    plain = f"_{plain}" if plain[0].isdigit() else plain
    return f"{plain}_" if keyword.iskeyword(plain) or plain == "__debug__" else plain


def spellings(text: str) -> Iterator[str]:
    """Yield names for something, the best first."""
    yield (plain := identifier(text))
    yield from (f"{plain}_{number}" for number in itertools.count(2))


def chosen_names(
    body: Block, given: Mapping[Variable, str], reserved: Collection[str]
) -> dict[Variable, str]:
    """Name each variable of the body. Those that are `given` have their names already."""
    groups = _Groups(given)
    groups.block(body, set(variables_in(body.results)))
    groups.join_moves()
    names = dict(given)
    heads = [each for each in dict.fromkeys(map(groups.head, groups.order)) if each not in given]
    for head in sorted(heads, key=lambda each: -_rank(each)):
        taken = {names.get(groups.head(each)) for each in groups.clashes[head]}
        names[head] = next(
            it
            for it in _wishes(head.name, head in groups.following)
            if it not in taken
            and it not in reserved
            and (head.name.is_users or it not in vars(builtins))
        )
    return {each: names[groups.head(each)] for each in (*groups.order, *given)}


def _wishes(name: Name, is_next_state: bool) -> Iterator[str]:
    yield from map(identifier, (name.text, *other_choices(name, is_next_state)))
    yield from spellings(name.text)


def _rank(variable: Variable) -> int:
    return -1 if variable.is_placeholder else min(variable.name.rank, 2)


class _Groups:
    """Finds which variables are needed at the same time, and joins those that are to be one."""

    def __init__(self, given: Collection[Variable]) -> None:
        self.given = given
        self.clashes: dict[Variable, set[Variable]] = defaultdict(set)
        self.order: list[Variable] = []
        self.following: set[Code] = set()  # what the states of loops are after a step
        self._moves: list[tuple[Variable, Variable]] = []
        self._heads: dict[Variable, Variable] = {}

    def head(self, variable: Variable) -> Variable:
        while variable in self._heads:
            variable = self._heads[variable]
        return variable

    def _bind(
        self, targets: Sequence[Variable], sources: Sequence[Code], live: Iterable[Variable]
    ) -> set[Variable]:
        """Note an assignment, after which `live` are needed. Return those needed before it."""
        after = {*live, *targets}
        for target in targets:
            self.clashes[target] |= after - {target}
            for each in after - {target}:
                self.clashes[each].add(target)
        self.order += reversed(targets)
        if len(sources) == len(targets):
            pairs = zip(targets, sources, strict=True)
            self._moves += [(a, b) for a, b in pairs if isinstance(b, Variable)]
        return after.difference(targets).union(variables_in(sources))

    def block(self, block: Block, live: set[Variable]) -> set[Variable]:
        """Go backwards through a block. Return the variables that are needed at its start."""
        for statement in reversed(block.statements):
            targets, operands = statement.targets, statement.operands
            if isinstance(statement, Repeat):
                always, body = {*live, *targets, *statement.inner_free()}, statement.blocks[0]
                self.following.update(body.results)
                first = self.block(body, self._bind(targets, body.results, always))
                self._bind([statement.index] if statement.index else [], [], first | always)
                live = self._bind(targets, operands, always)
            elif isinstance(statement, Branch):
                sides = (
                    self.block(it, self._bind(targets, it.results, live)) for it in statement.blocks
                )
                live = set(variables_in(operands)).union(*sides)
            elif isinstance(statement, Write):
                live = self._bind(targets, operands[:1], live.union(variables_in(operands[1:])))
            else:
                live = self._bind(targets, operands, live)
        return live

    def join_moves(self) -> None:
        """Join the two ends of each assignment, unless that loses one of the user's names."""
        self.order.reverse()
        for is_second_round in (False, True):
            for target, source in reversed(self._moves):
                a, b = self.head(source), self.head(target)
                is_minor = min(_rank(a), _rank(b)) < 2 * is_second_round
                if a is b or not (is_minor or a.name.text == b.name.text) or b in self.given:
                    continue
                if not any(self.head(each) is b for each in self.clashes[a]):
                    if a not in self.given and _rank(b) > _rank(a):
                        a, b = b, a
                    self._heads[b] = a
                    self.clashes[a] |= self.clashes[b]
