"""Which arrays may be overwritten instead of copied.

A block owns the arrays that it makes, the states of its loop, and what its `if` has taken over.
An update, an accumulator, a loop or an `if` takes over an owned array that nothing reads
afterwards, and so does the block's own result. A row that is still needed by then is copied when
it is read, which is cheaper than copying its array.

Note [Threads]
A thread is one array under the successive names that it gets by being taken over, from the state
of a loop or the outside of an `if` to a result of that block. Each name is a version.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Block, Statement, Var


@frozen
class Copied:
    """The reason that a statement must copy an array: it has a later reader, or is not owned."""

    statement: Statement
    array: Var
    reader: Statement | None = None
    owned: bool = False


class Ownership:
    def __init__(self, body: Block) -> None:
        self.taken: set[tuple[Statement, Atom]] = set()
        self.results: set[tuple[Block, int]] = set()  # those that need no copy, by position
        self.copied_rows: set[Statement] = set()
        self.copies: list[Copied] = []
        self._earlier: dict[Atom, Atom] = {}  # from each version to the one before it
        self._block(body, ())

    def thread(self, block: Block, position: int) -> list[Atom]:
        """Return the versions that a block's result comes from, last first. See Note [Threads]."""
        versions = [block.results[position]]
        if (block, position) not in self.results:
            return []
        while versions[-1] in block.definitions and versions[-1] in self._earlier:
            versions.append(self._earlier[versions[-1]])
        return [] if versions[-1] in block.definitions else versions

    def updates_in_place(self, body: Block, position: int) -> bool:
        """Tell whether that result is an array from outside that is overwritten in the block."""
        return len(self.thread(body, position)) > 1

    def origin(self, result: Atom) -> Atom | None:
        """Return the array that was overwritten to make this one, if any."""
        return self._earlier.get(result)

    def _block(self, block: Block, given: Iterable[Atom]) -> None:
        owned, rows = set(given), dict[Atom, list[Statement]]()
        last: dict[Atom, Statement | None] = {}  # None for a result of the block
        for statement in block.statements:
            last.update(dict.fromkeys(statement.free, statement))
        last.update(dict.fromkeys(block.results))
        for statement in block.statements:
            op = statement.op
            taken = []
            for array in ir.in_order(statement.wants):
                if array in owned and last[array] is statement and _reads_once(statement, array):
                    taken.append(array)
                    self.copied_rows.update(rows.pop(array, ()))
                else:
                    self.copies.append(Copied(statement, array, last[array], array in owned))
            self.taken.update((statement, array) for array in taken)
            for inner in ir.blocks(op):
                self._block(inner, op.states if isinstance(op, ir.Loop) else taken)
            self._link(statement, taken)
            if not isinstance(op, ir.Index):
                owned.update(statement.results)
            elif statement.results[0].shape:
                rows.setdefault(op.array, []).append(statement)
        counts = Counter(block.results)
        self.results.update(
            (block, position)
            for position, result in enumerate(block.results)
            if result in owned and counts[result] == 1
        )

    def _link(self, statement: Statement, taken: list[Var]) -> None:
        op = statement.op
        if isinstance(op, ir.Close):
            self._earlier[statement.results[0]] = op.accumulator
        elif isinstance(op, ir.Loop):
            pairs = zip(statement.results, op.starts, strict=False)
            self._earlier.update((result, start) for result, start in pairs if start in taken)
        elif isinstance(op, ir.If):
            for position, result in enumerate(statement.results if taken else ()):
                first, second = (self.thread(side, position)[-1:] for side in ir.blocks(op))
                if first and first == second:
                    self._earlier[result] = first[0]
        elif taken:
            self._earlier[statement.results[0]] = taken[0]


def _reads_once(statement: Statement, array: Var) -> bool:
    op = statement.op
    if isinstance(op, ir.Loop):
        return op.starts.count(array) == 1 and array not in op.body.free
    return True
