"""The stack of blocks under construction: where each statement lands, and what it may reuse.

Note [Placement]
A statement that cannot fail lands in the outermost open block where its operands are bound. It
does not leave a branch, since the branch may be there to save its cost, unless it is integer
arithmetic: that is cheap, and sizes have to be visible outside the blocks that use them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

from chad.lang.errors import NOWHERE
from chad.lang.ir import Atom, Block, Call, Operation, Statement, Var, blocks, bound_by
from chad.lang.ir.ranges import Fact, Ranges


@dataclass(eq=False)
class Scope:
    """A block under construction, with what is known and what can be reused inside it."""

    depth: int
    floor: int  # the depth of the innermost branch around it, itself included
    statements: list[Statement] = field(default_factory=list)
    reusable: dict[Hashable, Var] = field(default_factory=dict)
    compounds: dict[Hashable, list[Statement]] = field(default_factory=dict)
    facts: list[Fact] = field(default_factory=list)
    decided: dict[Atom, Atom] = field(default_factory=dict)  # conditions known in here

    def block(self, results: Iterable[Atom]) -> Block:
        return Block(tuple(self.statements), tuple(results))


class ScopeStack:
    def __init__(self) -> None:
        self.ranges = Ranges()
        self.location = NOWHERE  # given to each statement emitted
        self.definitions: dict[Atom, Statement] = {}
        # For each array that a statement may overwrite, the serial number of that one's result.
        self._superseded: dict[Atom, int] = {}
        self._open = [Scope(0, 0)]
        self._homes: dict[Atom, Scope] = {}
        self._reusable: dict[Hashable, Var] = {}
        self._decided: dict[Atom, Atom] = {}

    @property
    def scope(self) -> Scope:
        return self._open[-1]

    @property
    def open_scopes(self) -> Sequence[Scope]:
        """The blocks under construction, the outermost first."""
        return self._open

    def depth_of(self, atoms: Iterable[Atom]) -> int:
        homes = self._homes
        return max([homes[atom].depth for atom in atoms if atom in homes], default=0)

    def visible(self, atom: Atom) -> bool:
        """Tell whether an atom is bound in one of the open blocks."""
        home = self._homes.get(atom)
        return home is None or (home.depth < len(self._open) and self._open[home.depth] is home)

    def outlives(self, row: Atom, array: Atom) -> bool:
        """Tell whether the array was written after the row was read, so a new read would copy."""
        return isinstance(row, Var) and row.serial < self._superseded.get(array, -1)

    def new_scope(self, bound: Iterable[Var]) -> Scope:
        """Return a child of the current block, in which these variables are bound."""
        scope = Scope(self.scope.depth + 1, self.scope.floor)
        self.declare(bound, scope)
        return scope

    def declare(self, bound: Iterable[Var], scope: Scope) -> None:
        self._homes.update(dict.fromkeys(bound, scope))

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        """Emit into a child of the current block. It may be left and entered again."""
        self._open.append(scope)
        self._reusable.update(scope.reusable)
        self._decided.update(scope.decided)
        for fact in scope.facts:
            fact.restore()
        try:
            yield
        finally:
            self._open.pop()
            for key in scope.reusable:
                self._reusable.pop(key, None)
            for condition in scope.decided:
                self._decided.pop(condition, None)
            for fact in scope.facts:
                fact.withdraw()

    def _place(self, statement: Statement, key: Hashable = None) -> Scope:
        """Put a statement in its block (Note [Placement]), to be reused under this `key`."""
        scope = self.scope
        if scope.depth and statement.pure and not statement.can_fail:
            depth = self.depth_of(statement.free)
            stays_in_branch = depth < scope.floor and not _is_bookkeeping(statement)
            scope = self._open[scope.floor if stays_in_branch else depth]
        scope.statements.append(statement)
        for array in statement.wants if statement.results else ():
            self._superseded[array] = statement.results[0].serial
        for result in statement.results:
            self._homes[result] = scope
            self.definitions[result] = statement
        if key is not None:
            self._reusable[key] = scope.reusable[key] = statement.results[0]
        return scope

    def place_compound(self, statement: Statement) -> tuple[Var, ...]:
        """Place a loop or a branch, unless one that is the same up to names is in scope."""
        if not statement.pure:
            self._place(statement)
            return statement.results
        lengths = tuple(len(block.statements) for block in blocks(statement.op))
        key = (frozenset(statement.free), lengths, len(statement.results))
        for scope in self._open:
            for earlier in scope.compounds.get(key, [])[-8:]:
                if _alike(earlier.op, statement.op, {}):
                    return earlier.results
        self._place(statement).compounds.setdefault(key, []).append(statement)
        return statement.results


def _is_bookkeeping(statement: Statement) -> bool:
    for each in (*statement.results, *statement.free):
        if each.dtype.is_float or each.shape:
            return False
    return not (blocks(statement.op) or isinstance(statement.op, Call))


def _alike(a: object, b: object, renamed: dict[Var, Var]) -> bool:
    """Tell whether two pieces of IR differ only in the variables that they bind."""
    if isinstance(a, Var):
        return renamed.get(a, a) is b
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(_alike(x, y, renamed) for x, y in zip(a, b, strict=True))
    if isinstance(a, Statement) and isinstance(b, Statement):
        renamed.update(zip(a.results, b.results, strict=False))
        return _alike(a.op, b.op, renamed)
    if isinstance(a, Operation) and isinstance(b, Operation):
        renamed.update(zip(bound_by(a), bound_by(b), strict=False))
    if isinstance(a, Block | Operation):
        return all(
            _alike(getattr(a, each.name), getattr(b, each.name), renamed) for each in fields(a)
        )
    return a == b
