"""Where each value of a function is made and used, and how often each statement runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cache, partial

from chad.interp.native.passes import costs
from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement
from chad.lang.ir.integers import Integers
from chad.simplify.histories import History


class Survey:
    def __init__(self, body: Block, sizes: Estimates) -> None:
        self.sizes = sizes
        self.makers: dict[Atom, Statement] = {}  # of results, and of loops' indices and states
        self.parents: dict[Statement, tuple[Statement, ...]] = {}  # the outermost first
        self.times: dict[Statement, float] = {}
        self.order: dict[Statement, int] = {}
        self.uses = Counter[Atom]()
        self.reads = defaultdict[Atom, list[Statement]](list)  # of single elements, in bounds
        self.overwritten = defaultdict[Atom, list[Statement]](list)
        self._integers = cache(partial(Integers, body))
        self.histories = cache(self._histories)
        self._block(body, (), 1)

    def _block(self, block: Block, parents: tuple[Statement, ...], times: float) -> None:
        self.uses.update(block.results)
        for statement in block.statements:
            op = statement.op
            self.parents[statement], self.times[statement] = parents, times
            self.order[statement] = len(self.order)
            self.uses.update(ir.operands(op))
            self.makers.update(dict.fromkeys((*statement.results, *ir.bound_by(op)), statement))
            if isinstance(op, ir.Index) and not (op.checked or statement.results[0].shape):
                self.reads[op.array].append(statement)
            for array in statement.wants:
                self.overwritten[array].append(statement)
            for inner in ir.blocks(op):
                self._block(inner, (*parents, statement), times * costs.steps(op, self.sizes))

    def _histories(self, statement: Statement) -> dict[Atom, History]:
        """Return the states of a `Loop` that are histories, by their last values."""
        if not isinstance(loop := statement.op, ir.Loop):
            return {}
        found = (
            History.of(loop, position, self._integers) for position, _ in enumerate(loop.states)
        )
        return {last: each for last, each in zip(statement.results, found, strict=False) if each}

    def path(self, value: Atom, root: Statement) -> tuple[Statement, ...]:
        """Return the statements from `root` down that hold a value, or nothing if it is outside."""
        if (maker := self.makers.get(value)) is None:
            return ()
        around = self.parents[maker] if value in maker.results else (*self.parents[maker], maker)
        inside = around[len(self.parents[root]) :]
        return inside if inside[:1] == (root,) else ()
