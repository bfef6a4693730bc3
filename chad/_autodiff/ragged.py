"""Save arrays whose sizes vary from step to step, as the logs of a triangular loop do.

They are laid end to end in one flat array. A rehearsal of the loop finds their sizes first. One
nested in it would have to copy the arrays that the real run overwrites, at every step. So the
outermost loop is rehearsed to find all the sizes, and the real run reads them from its tables.

Note [Stages]
A table of sizes can be ragged itself, if a `while` in a loop has a `while` in it. Then it is flat
too, and an earlier rehearsal finds its length. Each rehearsal is a stage, and reads the tables of
those before it. Stage 0 is the code as it was written, and the real run comes after the last.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from chad._autodiff.counting import rehearsal, renamed
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder
from chad.lang.ops.formulas import Term
from chad.lang.text.descriptions import tape_name
from chad.simplify.dead_code import slice_of
from chad.simplify.drafting import drafted, read, zeros


class Finding(NamedTuple):
    """The results of a rehearsal that hold sizes, and the stage that finds them."""

    sizes: list[Var]
    stage: int


@dataclass
class Recorded:
    """A list of statements with their tapes, and the same for each stage. See Note [Stages].

    A stage has the rehearsals of those before it, and finds its own sizes by the way.
    """

    statements: list[Statement] = field(default_factory=list)
    stages: list[list[Statement]] = field(default_factory=lambda: [[]])
    rehearsals: dict[Statement, Finding] = field(default_factory=dict)  # among `statements`

    def at(self, stage: int) -> list[Statement]:
        if stage < len(self.stages):
            return self.stages[stage]
        return self.statements if self.rehearsals else self.stages[0]

    def extend(self, other: Recorded) -> None:
        self.stages += [[*self.at(k)] for k in range(len(self.stages), len(other.stages))]
        for k, statements in enumerate(self.stages):
            statements += other.at(k)
        self.statements += other.statements
        self.rehearsals |= other.rehearsals

    def rehearse(self, ahead: list[Statement], measuring: Statement, sizes: list[Var]) -> None:
        """Add a stage, in which `measuring` finds these sizes after the statements `ahead`."""
        first = rehearsal(measuring, sizes)
        self.rehearsals[first] = Finding(sizes, len(self.stages))
        self.stages.append([*self.statements, *ahead, measuring])
        self.statements += [*ahead, first]

    def wanted(self, inner: Collection[Var], last: Sequence[Var]) -> list[list[Var]]:
        """Return what each stage must give to the code around it, and `last` for the real run.

        A rehearsal whose sizes are ragged, by the `inner` variables, stays if it copies nothing.
        """
        found: list[list[Var]] = [[] for _ in self.stages]
        for statement, (sizes, stage) in self.rehearsals.items():
            is_ragged = any(size in inner for each in sizes for size in each.shape)
            if not is_ragged or slice_of(statement, sizes).wants:
                found[stage] += sizes
        return [*found, list(last)]

    def looking_up(self, stage: int, reads: dict[Var, list[Statement]]) -> list[Statement]:
        """Return a stage, with `reads` of what is found already in place of its rehearsals."""
        statements = list[Statement]()
        for statement in self.at(stage) if stage < len(self.stages) else self.statements:
            finding = self.rehearsals.get(statement)
            if finding and finding.sizes[0] in reads:
                statements += (each for size in finding.sizes for each in reads[size])
            else:
                statements.append(statement)
        return statements


@frozen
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
    op = plain.op
    assert isinstance(op, ir.Loop) and op.bound
    inner = {*ir.bound_by(op), *(result for each in inside.statements for result in each.results)}
    wanted, whole = inside.wanted(inner, ragged), Recorded([], [[plain]])
    reads: dict[Var, list[Statement]] = {}
    flats: dict[Var, Flat] = {}
    blanks: list[Statement] = []
    for stage, values in enumerate(wanted[:-1]):
        tables = {v: Var(v.dtype, (op.bound, *v.shape), v.name) for v in values if v not in flats}
        groups = _grouped(wanted[stage + 1], inner)
        if not (values or groups):
            continue
        counting, counts = drafted(plain, partial(_counts, list(groups)))
        sizes = [Var(ir.I64, (op.bound,), ir.Name("sizes")) for _ in groups]
        body = Block((*inside.looking_up(stage, reads), *counting), (*tables, *counts))
        measuring = _pushing(plain, body, [*tables.values(), *sizes], flats, blanks)
        arrays = [each.array for each in flats.values()]
        whole.rehearse(blanks, measuring, [*arrays, *tables.values(), *sizes])
        reads |= {v: [read(v, table, [op.index], plain)] for v, table in tables.items()}
        for value, flat in flats.items():
            steps, part = drafted(plain, partial(flat.fetch, _itself, value=value, step=op.index))
            reads[value] = [*steps, read(value, part, (), plain)]
        layout, flats, blanks = _laid_out(groups, sizes, plain)
        whole.statements += layout
        whole.stages[-1] += layout
    body = Block(tuple(inside.looking_up(len(wanted), reads)))
    whole.statements += [*blanks, _pushing(taped, body, [], flats, blanks)]
    return whole, flats


def _itself(atom: Atom) -> Atom:
    return atom


def _counts(shapes: Sequence[tuple[Atom, ...]], builder: Builder) -> list[Atom]:
    return [builder.count(shape) for shape in shapes]


def _grouped(values: Sequence[Var], inner: set[Var]) -> dict[tuple[Atom, ...], list[Var]]:
    """Group the values that are ragged by their axes up to the last that varies."""
    groups: dict[tuple[Atom, ...], list[Var]] = {}
    for value in values:
        if varying := [k for k, size in enumerate(value.shape) if size in inner]:
            groups.setdefault(value.shape[: varying[-1] + 1], []).append(value)
    return groups


def _laid_out(
    groups: dict[tuple[Atom, ...], list[Var]], sizes: Sequence[Var], like: Statement
) -> tuple[list[Statement], dict[Var, Flat], list[Statement]]:
    """Return the statements that place each step's part, the tapes, and their blank starts."""
    layout, flats, blanks = list[Statement](), dict[Var, Flat](), list[Statement]()
    for (shape, values), table in zip(groups.items(), sizes, strict=True):
        steps, (starts, total) = drafted(like, partial(_lay_out, table))
        layout += steps
        for value in values:
            blanks.append(zeros(value.dtype, (total, *value.shape[len(shape) :]), like))
            blanks[-1].results[0].name = tape_name(value.name or ir.Name("saved"))
            flats[value] = Flat(renamed(blanks[-1].results)[0], starts, len(shape))
    return layout, flats, blanks


def _pushing(
    loop: Statement,
    body: Block,
    stacked: Sequence[Var],
    flats: dict[Var, Flat],
    blanks: Sequence[Statement],
) -> Statement:
    """Give a loop another body, whose results it stacks beside its own, and fill `flats` in it."""
    op = loop.op
    assert isinstance(op, ir.Loop)
    statements, written, count = list(body.statements), list[Atom](), len(op.states)
    arrays = [each.array for each in flats.values()]
    states = renamed(arrays)
    for (value, flat), state in zip(flats.items(), states, strict=True):
        steps, following = drafted(loop, partial(_push, flat, state, value, op.index))
        statements += steps
        written.append(following)
    results = (*op.body.results[:count], *written, *op.body.results[count:], *body.results)
    filling = replace(
        op,
        states=(*op.states, *states),
        starts=(*op.starts, *(each.results[0] for each in blanks)),
        body=Block(tuple(statements), results),
    )
    given = (*loop.results[:count], *arrays, *loop.results[count:], *stacked)
    return Statement(given, filling, loop.location)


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
    """Return the rehearsals that find, ahead of an `If`, the sizes that its sides must agree on.

    The `If` itself is left out. The dict has a variable for each size that one side computes.
    """
    op = plain.op
    assert isinstance(op, ir.If)
    wanted = []
    for side, values in zip(sides, saved, strict=True):
        inner = {result for each in side.statements for result in each.results}
        own = side.wanted(inner, values)
        for stage in reversed(range(1, len(own))):
            sizes = inner.intersection(size for value in own[stage] for size in value.shape)
            own[stage - 1] += ir.in_order(sizes)
        wanted.append(own[:-1] if any(size in inner for v in values for size in v.shape) else [])
    whole, outside = Recorded([], [[plain]]), dict[Atom, Var]()
    reads: dict[Var, list[Statement]] = {}
    for stage in range(max(map(len, wanted))):
        tables = {
            value: Var(value.dtype, tuple(outside.get(k, k) for k in value.shape), value.name)
            for own in wanted
            for value in (own[stage] if stage < len(own) else ())
            if value not in outside
        }
        if tables:
            blocks = (
                also_giving(Block(tuple(side.looking_up(stage, reads)), old.results), tables, plain)
                for side, old in zip(sides, ir.blocks(op), strict=True)
            )
            branch, results = ir.If(op.condition, *blocks), list(tables.values())
            whole.rehearse(
                [], Statement((*plain.results, *results), branch, plain.location), results
            )
            outside.update(tables.items())
            reads |= {value: [read(value, table, (), plain)] for value, table in tables.items()}
    for side in sides:
        side.statements = side.looking_up(len(side.stages), reads)
    return whole, outside
