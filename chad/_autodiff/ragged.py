"""Save arrays whose sizes vary from step to step, as the logs of a triangular loop do.

They are laid end to end in one flat array. A rehearsal of the loop finds their sizes first. One
nested in it would have to copy the arrays that the real run overwrites, at every step. So the
outermost rehearsal finds all the sizes, and the real run reads them from its tables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from chad._autodiff.counting import rehearsal, renamed
from chad.lang import ir
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ops.formulas import Term
from chad.lang.text.naming import tape_name
from chad.simplify.drafting import drafted, read, zeros


@dataclass
class Recorded:
    """A list of statements in two versions: with their tapes, and with only the tapes' sizes."""

    statements: list[Statement] = field(default_factory=list)
    measuring: list[Statement] = field(default_factory=list)
    # Those of `statements` that only find sizes, with the results that hold them.
    rehearsals: dict[Statement, list[Var]] = field(default_factory=dict)

    def extend(self, other: Recorded) -> None:
        self.statements += other.statements
        self.measuring += other.measuring
        self.rehearsals |= other.rehearsals

    def findings(self, inner: set[Var]) -> list[Var]:
        """Return the sizes that the rehearsals find, unless their shapes use `inner` variables."""
        return [
            size
            for sizes in self.rehearsals.values()
            if all(inner.isdisjoint(each.shape) for each in sizes)
            for size in sizes
        ]

    def look_up(self, tables: dict[Var, Var], at: Sequence[Atom]) -> None:
        """Replace rehearsals by reads of what an outer one found."""
        statements = []
        for statement in self.statements:
            sizes = self.rehearsals.get(statement)
            if sizes and sizes[0] in tables:
                statements += [read(size, tables[size], at, statement) for size in sizes]
            else:
                statements.append(statement)
        self.statements = statements


@dataclass(frozen=True)
class Flat:
    """The tape of a ragged array, in which its first `axes` axes are one."""

    array: Var
    starts: Atom  # by step
    axes: int

    def fetch(
        self, primal: Callable[[Atom], Atom], builder: Builder, value: Var, step: Atom
    ) -> Atom:
        shape, start = tuple(map(primal, value.shape)), builder.index(primal(self.starts), [step])
        part = builder.part(
            primal(self.array), [start], [True], (builder.count(shape[: self.axes]),)
        )
        return builder.reshape(part, shape)


def in_loop(
    plain: Statement, taped: Statement, inside: Recorded, ragged: Sequence[Var]
) -> tuple[Recorded, dict[Var, Flat]]:
    """Give a loop flat tapes for its ragged values. Return its statements, and those tapes.

    `plain` is the `Loop` as it was, and `taped` is the same with its rectangular tapes.
    """
    op, original = taped.op, plain.op
    assert isinstance(op, ir.Loop) and op.bound and isinstance(original, ir.Loop)
    inner = {*ir.bound_by(op), *op.body.definitions}
    groups: dict[tuple[Atom, ...], list[Var]] = {}
    for value in ragged:
        axes = 1 + max(k for k, size in enumerate(value.shape) if size in inner)
        groups.setdefault(value.shape[:axes], []).append(value)

    counting, counts = drafted(plain, lambda new: [new.count(shape) for shape in groups])
    found = {v: Var(v.dtype, (op.bound, *v.shape), v.name) for v in inside.findings(inner)}
    sizes = [Var(ir.I64, (op.bound,), ir.Name("sizes")) for _ in groups]
    body = Block((*inside.measuring, *counting), (*original.body.results, *found, *counts))
    tables = [*found.values(), *sizes]
    measuring = Statement((*plain.results, *tables), replace(original, body=body), plain.location)
    inside.look_up(found, [op.index])

    layout, blanks, flats = list[Statement](), list[Statement](), dict[Var, Flat]()
    states, written = list[Var](), list[Atom]()
    for (shape, values), table in zip(groups.items(), sizes, strict=True):
        steps, (starts, total) = drafted(plain, partial(_lay_out, table))
        layout += steps
        for value in values:
            blanks.append(zeros(value.dtype, (total, *value.shape[len(shape) :]), plain))
            blanks[-1].results[0].name = tape_name(value.name or ir.Name("saved"))
            state, last = renamed(blanks[-1].results * 2)
            flats[value] = Flat(last, starts, len(shape))
            steps, following = drafted(plain, partial(_push, flats[value], state, value, op.index))
            inside.statements += steps
            states.append(state)
            written.append(following)

    count = len(op.states)
    loop = replace(
        op,
        states=(*op.states, *states),
        starts=(*op.starts, *(each.results[0] for each in blanks)),
        body=Block(
            tuple(inside.statements), (*op.body.results[:count], *written, *op.body.results[count:])
        ),
    )
    arrays = (each.array for each in flats.values())
    real = Statement(
        (*taped.results[:count], *arrays, *taped.results[count:]), loop, plain.location
    )
    first = rehearsal(measuring, tables)
    return Recorded([first, *layout, *blanks, real], [measuring, *layout], {first: tables}), flats


def _lay_out(table: Var, builder: Builder) -> tuple[Atom, Atom]:
    sizes, ends = Term(builder, table), Term(builder, builder.sweep("cumsum", table))
    starts = sizes.shaped(lambda i: ends[i] - sizes[i]).named("starts")
    return starts.atom, sizes.total(lambda i: sizes[i]).atom


def _push(flat: Flat, state: Var, value: Var, step: Var, builder: Builder) -> Atom:
    shape = (builder.count(value.shape[: flat.axes]), *value.shape[flat.axes :])
    merged = builder.reshape(value, shape) if flat.axes > 1 else value
    return builder.update(state, [builder.index(flat.starts, [step])], [True], merged)


def also_giving(side: Block, extra: dict[Var, Var], branch: Statement) -> Block:
    """Extend a side of a branch to give each key of `extra`, with zeros for those it lacks."""
    blanks = {
        value: zeros(result.dtype, result.shape, branch)
        for value, result in extra.items()
        if value not in side.definitions
    }
    values = (blanks[each].results[0] if each in blanks else each for each in extra)
    return Block((*side.statements, *blanks.values()), (*side.results, *values))


def in_branch(
    plain: Statement, sides: Sequence[Recorded], saved: Sequence[Sequence[Var]]
) -> tuple[Recorded, dict[Atom, Var]]:
    """Return a rehearsal that finds, ahead of an `If`, the sizes that its sides must agree on.

    The `If` itself is left out. The dict has a variable for each size that one side computes.
    """
    op = plain.op
    assert isinstance(op, ir.If)
    found: list[dict[Var, Var]] = []
    for side, values in zip(sides, saved, strict=True):
        inner = {result for each in side.statements for result in each.results}
        sizes = ir.in_order(inner.intersection(size for value in values for size in value.shape))
        wanted = list(dict.fromkeys([*side.findings(inner), *sizes])) if sizes else []
        found.append(dict(zip(wanted, renamed(wanted), strict=True)))
    tables = found[0] | found[1]
    if not tables:
        return Recorded([], [plain]), {}
    blocks = []
    for side, block, own in zip(sides, ir.blocks(op), found, strict=True):
        blocks.append(also_giving(Block(tuple(side.measuring), block.results), tables, plain))
        side.look_up(own, ())
    results = list(tables.values())
    measuring = Statement((*plain.results, *results), ir.If(op.condition, *blocks), plain.location)
    first = rehearsal(measuring, results)
    return Recorded([first], [measuring], {first: results}), dict(tables.items())
