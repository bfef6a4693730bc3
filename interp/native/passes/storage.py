"""Find which variables share one piece of memory, and when each piece is free again.

This builds on `lang.ir.ownership`, which says which arrays may be overwritten.
"""

from __future__ import annotations

from dataclasses import replace

from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.ownership import Ownership
from chad.simplify.drafting import each_block


def repeat_fills(body: Block) -> Block:
    """Repeat a `Fill` for each statement that overwrites it, as that costs less than a copy."""
    fills = {each.results[0]: each for each in body.walk() if isinstance(each.op, ir.Fill)}

    def own(block: Block) -> Block:
        statements = []
        for statement in block.statements:
            op = statement.op

            def fresh(start: Atom, like: Statement = statement) -> Atom:
                if not (isinstance(start, Var) and start in fills):
                    return start
                copy = Var(start.dtype, start.shape)
                statements.append(Statement((copy,), fills[start].op, like.location))
                return copy

            if isinstance(op, ir.Open):
                statement = replace(statement, op=ir.Open(fresh(op.start)))
            elif isinstance(op, ir.Update):
                statement = replace(statement, op=replace(op, array=fresh(op.array)))
            elif isinstance(op, ir.Loop):
                statement = replace(statement, op=replace(op, starts=tuple(map(fresh, op.starts))))
            statements.append(statement)
        return block.with_statements(statements)

    return each_block(body, own)


class Storage:
    """Says where each array of a function lives, and how long it is needed."""

    def __init__(self, body: Block) -> None:
        self.owned = Ownership(body)
        self._roots: dict[Atom, Atom] = {}
        self.overwritten = {array for _, array in self.owned.taken}  # or whose rows may be
        self._passed_on = {block.results[position] for block, position in self.owned.results}
        self._passed_on |= self.overwritten
        self.views: set[Statement] = set()  # the reshapes that need no copy
        self._block(body)

    def root(self, array: Atom) -> Atom:
        """Return the first variable that lives in the same memory as this array."""
        return self._roots.get(array, array)

    def takes(self, statement: Statement, array: Atom) -> bool:
        """Tell whether the statement may overwrite the array, rather than a copy of it."""
        return (statement, array) in self.owned.taken

    def given_back(self, block: Block, position: int) -> Atom | None:
        """Return the root of a block's result, or None if the block must copy that result."""
        return (
            self.root(block.results[position]) if (block, position) in self.owned.results else None
        )

    def made_for(self, block: Block, position: int) -> Atom | None:
        """Return the root of a block's result, unless that is a view of another array."""
        result = block.results[position]
        maker = block.definitions.get(result) if isinstance(result, Var) else None
        is_view = maker is None or isinstance(maker.op, ir.Index) or maker in self.views
        return None if is_view else self.root(result)

    def stays(self, loop: ir.Loop, position: int) -> bool:
        """Tell whether a state of the loop is in the same memory at every step."""
        return self.given_back(loop.body, position) is loop.states[position]

    def shared_root(self, branch: ir.If, position: int) -> Atom | None:
        """Return the root of a branch's result if both sides leave it in the same memory."""
        first, second = (self.given_back(side, position) for side in ir.blocks(branch))
        return first if first is second else None

    def _block(self, block: Block) -> None:
        for statement in block.statements:
            op, results = statement.op, statement.results
            for inner in ir.blocks(op):
                self._block(inner)
            sources: list[Atom | None] = []
            if isinstance(op, ir.Index) and op.array in self.overwritten:
                self.overwritten.update(results)
            elif isinstance(op, ir.Reshape):
                if op.array not in self.overwritten and results[0] not in self._passed_on:
                    self.views.add(statement)
            elif isinstance(op, ir.Close):
                sources = [op.accumulator]
            elif isinstance(op, ir.Open | ir.Update):
                sources = [each for each in ir.operands(op)[:1] if self.takes(statement, each)]
            elif isinstance(op, ir.Loop):
                sources = [
                    start if self.takes(statement, start) and self.stays(op, position) else None
                    for position, start in enumerate(op.starts)
                ]
            elif isinstance(op, ir.If):
                sources = [self.shared_root(op, position) for position in range(len(results))]
            for result, source in zip(results, sources, strict=False):
                if source and result.shape:
                    self._roots[result] = self.root(source)

    def deaths(self, block: Block) -> dict[Statement, list[Var]]:
        """Map each statement to the arrays that it is the last to need, directly or by a row."""
        last: dict[Var, Statement] = {}
        parents: dict[Var, Atom] = {}

        def with_parents(found: set[Var]) -> set[Var]:
            more = found
            while more := ir.variables(parents[each] for each in more if each in parents):
                found = found | more
            return found

        for statement in block.statements:
            last.update(
                dict.fromkeys(with_parents(statement.free).union(statement.results), statement)
            )
            op = statement.op
            if isinstance(op, ir.Index) and statement.results[0].shape:
                if statement not in self.owned.copied_rows:
                    parents[statement.results[0]] = op.array
            elif isinstance(op, ir.Reshape) and statement in self.views:
                parents[statement.results[0]] = op.array
        dying: dict[Statement, list[Var]] = {}
        for variable in ir.in_order(last.keys() - with_parents(ir.variables(block.results))):
            if variable.shape:
                dying.setdefault(last[variable], []).append(variable)
        return dying
