"""What the translation of each form needs: the values of atoms, and a way into inner blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from chad._export import places, sums
from chad._export.code import Variable
from chad._export.facts import unknown
from chad._export.space import Space, Value, literal
from chad.lang import ir
from chad.lang.ir import I64, Atom, Statement, Var

_LARGEST_FACTOR = 1 << 31  # beyond it, Python's integers might not wrap around where NumPy's do


class Context(ABC):
    def __init__(self, space: Space, body: ir.Block) -> None:
        self.space, self.facts = space, space.facts
        self.uses = Counter[Atom](body.results)
        for statement in body.walk():
            self.uses.update(ir.operands(statement.op))
            self.uses.update(each for inner in ir.blocks(statement.op) for each in inner.results)
        # What earlier attempts have found out.
        self.python_loops: set[Statement] = set()
        self.selected: set[Hashable] = set()  # the sides of branches that cannot be masked
        self.varying: dict[Var, set[Var]] = defaultdict(set)  # the lanes of each state of a loop

    @abstractmethod
    def statement(self, statement: Statement) -> None: ...

    def block(self, block: ir.Block) -> list[Value]:
        for statement in block.statements:
            self.statement(statement)
        return self.values(block.results)

    def value(self, atom: Atom) -> Value:
        if isinstance(atom, ir.Const):
            return literal(atom.value, atom.dtype)
        if atom.dtype is I64 and not atom.shape:
            return places.integer(self.space, self.facts.of(atom))
        return places.current(self.space, self.space.values[atom])

    def values(self, atoms: Iterable[Atom]) -> list[Value]:
        return [*map(self.value, atoms)]

    def bind(self, variable: Var, value: Value) -> None:
        if variable.dtype is I64 and not variable.shape:
            self.facts.ranges.declare_polynomial(variable, unknown(variable))
        if variable.shape:
            value = replace(value, recipe=None)
        self.space.values[variable] = sums.shared(value) if self.uses[variable] > 1 else value

    def is_polynomial(self, statement: Statement) -> bool:
        """Tell whether this is arithmetic on integers. If so, note its polynomial."""
        op, ranges = statement.op, self.facts.ranges
        if not (isinstance(op, ir.Apply) and (found := ranges.combine(op))):
            return False
        if any(abs(each) >= _LARGEST_FACTOR for each in found.terms.values()):
            return False
        ranges.declare_polynomial(statement.results[0], found)
        return True


def lend_name(value: Value, name: ir.Name | None, wins_ties: bool = False) -> None:
    """Name the variable that holds a value, unless it has a better name."""
    for inner in value.made_by("negative") if name else ():  # whose sign may move on
        if name and isinstance(inner.code, Variable) and inner.code.is_placeholder:
            lend_name(inner, ir.Name(f"minus_{name.text}", subject=name.text))
    if name and isinstance(held := value.code, Variable) and not held.is_given:
        is_better = name.rank + wins_ties > held.name.rank and (wins_ties or not held.name.is_users)
        if held.is_placeholder or is_better:
            held.name, held.is_placeholder = name, False
