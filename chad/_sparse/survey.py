"""Sort the values of a linear program by what they depend on. See Note [Patterns]."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.variation import dependences, reachable


class Survey:
    """`matrices` are the parameters whose zeros count, and `active` those being differentiated."""

    def __init__(
        self,
        function: ir.Function,
        seeds: Collection[Var],
        active: Collection[Var],
        matrices: Collection[Var],
    ) -> None:
        self.definitions: dict[Atom, Statement] = {}
        self._uses, terms = defaultdict[Atom, list[Atom]](list), list[Atom]()
        for statement in function.body.walk():
            self.definitions.update(dict.fromkeys(statement.results, statement))
            for source, target in dependences(statement):
                self._uses[source].append(target)
            for result in statement.results:
                for size in result.shape:
                    self._uses[size].append(result)
            terms += _terms(statement.op)
        self.floats = ir.floats(each for each in function.parameters if each not in seeds)
        self.seeded = self.reached(seeds)
        self.uncertain = self.seeded | self.reached(self.floats)  # sizes and integers do not tell
        data = [each for each in self.floats if each.shape and each not in matrices]
        self._changing = self.reached([*seeds, *active, *data])
        self._of_matrices = self.reached(matrices)
        operands = {
            result: [*each.op.arguments]
            for result, each in self.definitions.items()
            if isinstance(each.op, ir.Apply)
        }
        self.summed = reachable(terms, operands)  # the terms of sums, and their parts

    def reached(self, roots: Iterable[Atom]) -> set[Atom]:
        return reachable(roots, self._uses)

    def operation(self, atom: Atom) -> ir.Operation | None:
        return found.op if (found := self.definitions.get(atom)) else None

    def is_seeded(self, statement: Statement) -> bool:
        if isinstance(op := statement.op, ir.Add):
            return not self.seeded.isdisjoint(ir.operands(op)[1:])
        return not self.seeded.isdisjoint((*statement.results, *statement.writes))

    def is_opaque(self, statement: Statement) -> bool:
        """Tell whether the seeds decide what a statement does, as in a rule with its own solver."""
        if self.seeded.isdisjoint(controls(statement)):
            return isinstance(op := statement.op, ir.If) and (
                op.condition in self.seeded
                and (bool(statement.writes) or not self.can_take_both(statement))
            )
        return True

    def can_take_both(self, statement: Statement) -> bool:
        """Tell whether either side of an `If` can run without the floats that it was meant for."""
        if any(size in statement.results for each in statement.results for size in each.shape):
            return False
        return not any(
            (isinstance(each.op, ir.Loop) and each.op.bound is None)
            or not self.uncertain.isdisjoint(controls(each))
            for each in Block((statement,)).walk()
            if self.is_seeded(each)
        )

    def is_matrix_entry(self, atom: Atom) -> bool:
        """Tell whether a factor is an entry of a constant matrix, so that it matters if it is 0."""
        if atom in self._changing:
            return False
        op = self.operation(atom)
        is_read = isinstance(op, ir.Index) and len(op.indices) > 1
        return is_read or atom in self._of_matrices or atom not in self.uncertain


def _terms(op: ir.Operation) -> Iterator[Atom]:
    if isinstance(op, ir.For):
        yield from (each for each, sums in zip(op.body.results, op.summed, strict=True) if sums)
    elif isinstance(op, ir.Add):
        yield op.value


def controls(statement: Statement) -> Iterator[Atom]:
    """Yield the indices, sizes and bounds of a statement."""
    op = statement.op
    for each in (*ir.operands(op), *statement.results):
        yield from each.shape
    if isinstance(op, ir.Index | ir.Update | ir.Add):
        yield from op.indices
    elif isinstance(op, ir.For | ir.Loop):
        yield decider(op)


def decider(op: ir.For | ir.Loop | ir.If) -> Atom:
    """Return the atom that decides whether, or how often, the blocks run."""
    return (op.bound or op.states[0]) if isinstance(op, ir.Loop) else ir.operands(op)[0]


def origin(block: Block, atom: Atom, updates: set[Statement]) -> Atom | None:
    """Return the array from outside a block of which `atom` is an updated copy, if there is one.

    Add the updates on the way to `updates`.
    """
    while isinstance(atom, Var) and (statement := block.definitions.get(atom)):
        op, position = statement.op, statement.results.index(atom)
        if isinstance(op, ir.Update | ir.Open | ir.Close):
            updates.add(statement)
            atom = ir.operands(op)[0]
        elif isinstance(op, ir.Loop) and position < len(op.states):
            if origin(op.body, op.body.results[position], updates) is not op.states[position]:
                return None
            atom = op.starts[position]
        elif isinstance(op, ir.If) and (found := common_origin(op, position, updates)):
            atom = found
        else:
            return None
    return atom


def common_origin(op: ir.If, position: int, updates: set[Statement]) -> Atom | None:
    """Return the array that both sides update to give this result, if there is one."""
    first, second = (origin(each, each.results[position], updates) for each in ir.blocks(op))
    return first if first is second else None
