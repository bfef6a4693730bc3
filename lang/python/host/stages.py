"""Give steps the values that the IR computes, and tell which of them are differentiated.

A step can take `np.floor(t)` or `np.argmax(w)`, although only the compiled program computes those.
The statements that they need are copied into a small program of their own, a *stage*, which an
earlier step runs. The main program computes them again if it needs them too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product
from operator import getitem
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import Atom, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.replay import Replay
from chad.lang.ir.variation import carried, reachable, slope_flows
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.python.host.steps import Expression, applied

_MOST_INLINED = 12  # operations on integers that are cheaper in CPython than a stage is


class Stages:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.sources: dict[Atom, Expression] = {}  # of the inputs, and of what stages have given
        self.points: dict[Atom, Atom] = {}  # the value of each input of the open derivatives
        self.varying: set[Atom] = set()  # the parameters that a caller may differentiate
        self.unknown: set[Atom] = set()  # those whose values the caller does not have

    def add_input(self, variable: Var, source: Expression) -> None:
        self.sources[variable] = source
        for axis, size in enumerate(variable.shape):
            if isinstance(size, Var):
                self.sources.setdefault(size, applied(size_of, source, axis))

    def _needed(
        self, atoms: Iterable[Atom], checks: Iterable[Statement] = ()
    ) -> tuple[list[Statement], set[Atom]]:
        """Return the statements that the atoms are computed from, and the variables they read."""
        live, kept, bound = set[Atom](), list[Statement](), set[Atom]()

        def want(more: Iterable[Atom]) -> None:
            for each in more:
                if isinstance(each, Var) and each not in live:
                    live.add(each)
                    want([self.points[each]] if each in self.points else each.shape)

        want(atoms)
        if not (also := set(checks)) and live <= set(self._builder.parameters):
            return [], live
        for scope in reversed(self._builder.open_scopes):
            for each in reversed(scope.statements):
                if each in also or not (
                    live.isdisjoint(each.results) and live.isdisjoint(each.writes)
                ):
                    want(each.free)
                    bound.update(each.results)
                    kept.append(each)
        return kept[::-1], live - bound

    def depends_on(self, atoms: Sequence[Atom], roots: Iterable[Atom]) -> bool:
        """Tell whether any of the atoms has a slope by any of the roots."""
        floats, roots = ir.floats(atoms), set(roots)
        statements = self._needed(floats)[0] if roots and floats else []
        edges = defaultdict[Atom, list[Atom]](list)
        for inner, value in self.points.items():
            edges[value].append(inner)
        for statement in ir.Block(tuple(statements)).walk():
            for source, target in _slope_flows(statement):
                if source.dtype.is_float and target.dtype.is_float:
                    edges[source].append(target)
        return not reachable(roots, edges).isdisjoint(floats)

    def are_differentiated(self, atoms: Sequence[Atom]) -> bool:
        return self.depends_on(atoms, [*self.points, *self.varying])

    def reads_a_state(self, atom: Atom) -> bool:
        """Tell whether an atom depends on a float that an open loop or function binds."""
        bound = self._needed([atom])[1] - self.sources.keys() - self.points.keys()
        return any(each.dtype.is_float for each in bound)

    def can_give(self, atoms: Sequence[Atom]) -> bool:
        """Tell whether a prologue can compute these. It cannot if they change in a loop."""
        if all(self._inlined(each) is not None for each in atoms):
            return True
        free = self._needed(atoms)[1]
        return free <= self.sources.keys() | self.points.keys() and free.isdisjoint(self.unknown)

    def expression(self, atom: Atom) -> Expression:
        """Return what gives an atom's value, once `program_for` has been run for it."""
        found = self._inlined(atom)
        assert found is not None
        return found

    def _inlined(self, atom: Atom, budget: list[int] | None = None) -> Expression:
        """Return an expression for an atom that needs no stage, and else None."""
        if isinstance(atom, ir.Const):
            return atom.dtype.numpy.type(atom.value)
        if atom in self.sources:
            return None if atom in self.unknown else self.sources[atom]
        if atom in self.points:
            return self._inlined(self.points[atom])
        budget, op = budget or [_MOST_INLINED], self._builder.operation(atom)
        budget[0] -= 1
        if not isinstance(op, ir.Apply) or budget[0] < 0 or ir.is_partial(op):
            return None
        if any(each.dtype.is_float for each in (atom, *op.arguments)):
            return None
        operands = [self._inlined(each, budget) for each in op.arguments]
        if any(each is None for each in operands):
            return None
        return applied(PRIMITIVES[op.primitive].evaluate, *operands)

    def checks_since(self, earlier: Collection[Statement]) -> list[Statement]:
        """List the statements of the open blocks that have checks, and that a stage can run."""
        found = (it for scope in self._builder.open_scopes for it in scope.statements if it.asserts)
        return [it for it in found if it not in earlier and self.can_give([*it.free])]

    def program_for(
        self, atoms: Sequence[Atom], checks: Sequence[Statement] = ()
    ) -> tuple[ir.Function, list[Atom]] | None:
        """Return a stage for those of the atoms that need one, and list those atoms.

        It also makes the `checks`.
        """
        wanted = [each for each in dict.fromkeys(atoms) if self._inlined(each) is None]
        if not (wanted or checks):
            return None
        statements, free = self._needed(wanted, checks)
        if any(map(_may_not_end, statements)):  # on values that a check rules out
            statements, free = self._needed(wanted, self.checks_since(()))
        given = ir.in_order(ir.variables(free - self.points.keys()))
        sizes = {size for each in given for size in each.shape}
        builder = Builder([each for each in given if each not in sizes])
        replay = _Staging(builder, self.points)
        results = replay.block(ir.Block(tuple(statements), (*wanted, ir.TRUE)))
        return builder.finish(results), wanted

    def note_results(self, atoms: Sequence[Atom], results: Expression) -> None:
        self.sources.update((each, applied(getitem, results, k)) for k, each in enumerate(atoms))


class _Staging(Replay):
    """Copies statements, with the inputs of the open derivatives replaced by their values."""

    def __init__(self, builder: Builder, points: dict[Atom, Atom]) -> None:
        super().__init__(builder)
        self._points = points

    def __call__(self, atom: Atom) -> Atom:
        return self(self._points[atom]) if atom in self._points else self.values.get(atom, atom)

    def each(self, atoms: Iterable[Atom]) -> list[Atom]:
        return [*map(self, atoms)]


def _may_not_end(statement: Statement) -> bool:
    inner = ir.Block((statement,)).walk()
    return any(isinstance(each.op, ir.Loop) and each.op.bound is None for each in inner)


def _slope_flows(statement: Statement) -> Iterator[tuple[Atom, Var]]:
    if isinstance(statement.op, ir.Derivative):
        return product(statement.free, statement.results)
    return carried(statement) if ir.blocks(statement.op) else slope_flows(statement)


def size_of(array: Any, axis: int) -> np.int64:
    return np.int64(array.shape[axis])
