"""Split loops in levels, so that the reverse pass needs memory for the root of their length.

    loop s = a for t < n { f(s, t) }
        =>
    loop s = a for c < ceil(n / size) { loop s = s for k < min(size, n - c * size) { ... } }

The outer loop saves its whole states. The inner one has a varying length, so its tapes are not
saved, and it runs again in the backward sweep. The size balances the two. So a loop that fills a
table, and saves little at each step, gets few stretches.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from chad._autodiff.counting import counted, rehearsal, renamed
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import F64, ONE, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.ownership import Ownership
from chad.lang.ops.formulas import Term, call
from chad.simplify.drafting import drafted, each_statement, zeros

Shape = tuple[Atom, ...]

_CACHED = 1 << 19  # elements of a stretch's tapes that stay in the processor's cache
_CHECKPOINTED = 1 << 24  # the most elements that checkpoints may take for the sake of that


@frozen
class Thrift:
    """How far the reverse pass goes to save memory, at the cost of time."""

    levels: int = 1  # of each loop that is split; each but the last runs the loop once more
    splits_inner: bool = False  # whether a loop is split though one around it is
    forgets: bool = False  # whether a step computes its arrays again, where it could save them
    hurries: bool = False  # whether a stretch is shortened to fit the processor's cache

    @property
    def longest_whole(self) -> int:
        """The most steps of a loop that is not worth splitting."""
        return 8 if self.forgets else 64


# Each saves more memory than the one before. See Note [Budgets] in `chad/_calling/thrift.py`.
THRIFTS = (
    Thrift(),
    Thrift(2, hurries=True),
    Thrift(2, forgets=True),
    Thrift(2, splits_inner=True, forgets=True),
    Thrift(3, splits_inner=True, forgets=True),
)


def checkpointed(body: Block, active: Collection[Atom], thrift: Thrift) -> tuple[Block, set[Var]]:
    """Split the long loops of a block. Return a draft, and the indices of the new outer loops."""
    ownership, outer_indices = Ownership(body), set[Var]()
    chosen = {
        op.index: _Weights(ownership, statement, op)
        for statement, op in _long_loops(body, active, thrift)
    }

    def change(statement: Statement) -> list[Statement]:
        op, before = statement.op, []
        if not isinstance(op, ir.Loop) or op.index not in chosen:
            return [statement]
        if op.bound is None:
            counter, statement = counted(statement, op)
            before = [rehearsal(counter, counter.results[-1:])]
        assert isinstance(statement.op, ir.Loop) and statement.op.bound
        weigh = partial(chosen[op.index].ratio, statement.op.bound if thrift.hurries else None)
        steps, ratio = drafted(statement, weigh)
        before += steps
        for levels in range(thrift.levels, 1, -1):
            *steps, statement = _split(statement, ratio, levels, outer_indices)
            before, ratio = before + steps, ir.constant(1, F64)
        return [*before, statement]

    return each_statement(body, change), outer_indices


def _long_loops(
    block: Block, active: Collection[Atom], thrift: Thrift
) -> Iterator[tuple[Statement, ir.Loop]]:
    for statement in block.statements:
        op = statement.op
        if isinstance(op, ir.Loop) and any(
            each in active for each in (*op.states, *statement.results, *statement.writes)
        ):
            if not (isinstance(op.bound, ir.Const) and op.bound.value <= thrift.longest_whole):
                yield statement, op
                if not thrift.splits_inner:
                    continue
        for inner in ir.blocks(op):
            yield from _long_loops(inner, active, thrift)


class _Weights:
    """The shapes of what one checkpoint of a loop holds, and roughly of what one step saves."""

    def __init__(self, ownership: Ownership, statement: Statement, op: ir.Loop) -> None:
        self._ownership, self._known = ownership, statement.free
        self._step = list(self._saved_by_step(op))
        reads = {
            operand
            for each in op.body.walk()
            if not isinstance(each.op, ir.Loop | ir.Add | ir.Close)
            for operand in ir.operands(each.op)[isinstance(each.op, ir.Update | ir.Open) :]
        }
        # A table that is only written is dead code in the backward sweep.
        self._checkpoint = [
            state.shape
            for k, state in enumerate(op.states)
            if not (versions := set(self._versions(op.body, k))) or versions & reads
        ]

    def _versions(self, block: Block, position: int) -> Iterator[Atom]:
        for version in self._ownership.thread(block, position):
            yield version
            if isinstance(version, Var) and (maker := block.definitions.get(version)):
                for inner in ir.blocks(maker.op):
                    yield from self._versions(inner, maker.results.index(version))

    def _saved_by_step(self, op: ir.Loop) -> Iterator[Shape]:
        for k, state in enumerate(op.states):
            if not self._ownership.updates_in_place(op.body, k):
                yield state.shape
        yield from self._saved_in(op.body)

    def _saved_in(self, block: Block) -> Iterator[Shape]:
        for statement in block.statements:
            op = statement.op
            if isinstance(op, ir.Update | ir.Open):
                yield ir.operands(op)[-1].shape
            elif isinstance(op, ir.Loop):
                yield from ((op.bound or ONE, *each) for each in self._saved_by_step(op))
            elif isinstance(op, ir.For):
                yield from ((op.bound, *each) for each in self._saved_in(op.body))
                yield from (each.shape for each in statement.results)
            else:
                yield from (each for side in ir.blocks(op) for each in self._saved_in(side))

    def ratio(self, hurried_steps: Atom | None, builder: Builder) -> Atom:
        """Emit the number of steps that save as much as one checkpoint holds.

        Given the loop's bound, lower it for a stretch to fit the cache, if that costs little.
        """
        whole, step = self._count(builder, self._checkpoint), self._count(builder, self._step)
        if hurried_steps is None:
            return (whole / step).atom
        steps = call("f64", call("max", Term(builder, hurried_steps), 1))
        stride = call("max", _CACHED / step, steps * whole / _CHECKPOINTED)
        return call("min", whole / step, stride * stride / steps).atom

    def _count(self, builder: Builder, shapes: Sequence[Shape]) -> Term:
        """Emit the number of elements, or 1 if that is more. A size that varies counts as 1."""
        known = (
            tuple(size for size in shape if isinstance(size, ir.Const) or size in self._known)
            for shape in shapes
        )
        total = builder.fold("add", [ir.ZERO, *map(builder.count, dict.fromkeys(known))])
        return Term(builder, builder.cast(builder.apply("max", total, ONE), F64))


def _sizes(bound: Atom, ratio: Atom, levels: int, builder: Builder) -> tuple[Atom, Atom]:
    """Emit the length of a stretch at which all levels take equal memory, and their number."""
    steps = builder.cast(builder.apply("max", bound, ONE), F64)
    scaled = builder.fold("multiply", [steps, *[ratio] * (levels - 1)])
    if levels == 2:
        root = builder.apply("sqrt", scaled)
    else:
        root = builder.apply("power", scaled, ir.constant(1 / levels, F64))
    size = builder.cast(builder.apply("ceil", builder.apply("min", root, steps)), ir.I64)
    ir.adopt_name(size, ir.Name("stride"))
    rounded_up = builder.apply("subtract", builder.apply("add", bound, size), ONE)
    return size, builder.apply("floor_divide", rounded_up, size)


def _split(
    statement: Statement, ratio: Atom, levels: int, outer_indices: set[Var]
) -> list[Statement]:
    """Split off the innermost of so many levels. The loop over its stretches comes last."""
    op = statement.op
    assert isinstance(op, ir.Loop) and op.bound
    bound, count = op.bound, len(op.states)
    stretch, offset = Var(ir.I64, name=ir.Name("stretch")), Var(ir.I64, name=ir.Name("k"))
    outer_indices.update([stretch, offset] if op.index in outer_indices else [stretch])

    def extent(builder: Builder) -> tuple[Atom, Atom]:
        first = builder.apply("multiply", stretch, size)
        return first, builder.apply("min", size, builder.apply("subtract", bound, first))

    before, (size, stretches) = drafted(statement, partial(_sizes, bound, ratio, levels))
    placing, (first, length) = drafted(statement, extent)

    # What the loop stacks becomes more states, written in place.
    blanks = [zeros(each.dtype, each.shape, statement) for each in statement.results[count:]]
    arrays, written = (renamed(statement.results[count:]) for _ in range(2))
    writes = (
        Statement((new,), ir.Update(old, (op.index,), (False,), value), statement.location)
        for old, new, value in zip(arrays, written, op.body.results[count:], strict=True)
    )
    step = Statement((op.index,), ir.Apply("add", (first, offset)), statement.location)
    body = Block((step, *op.body.statements, *writes), (*op.body.results[:count], *written))
    states, middle = (*op.states, *arrays), renamed((*op.states, *arrays))
    steps = ir.Loop(length, offset, states, middle, body)
    inner = Statement(renamed(states), steps, statement.location)
    starts = (*op.starts, *(each.results[0] for each in blanks))
    outer = ir.Loop(stretches, stretch, middle, starts, Block((*placing, inner), inner.results))
    return [*before, *blanks, replace(statement, op=outer)]
