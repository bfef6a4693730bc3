"""Rewrite a linear program into its tracer. See Note [Patterns].

The tracer takes the program's parameters, with the numbers of their nodes in place of the seeds,
and then a pair: the first free node, and the last that the tape has room for. It gives the tape,
the next free node, and the nodes of each result.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from chad._sparse.recorder import Recorder
from chad._sparse.survey import Survey, common_origin
from chad._sparse.values import Values
from chad.lang import ir
from chad.lang.ir import I64, TRUE, ZERO, Atom, Block, Statement, Var
from chad.lang.ir.builder import Builder, Shape
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRODUCTS
from chad.lang.ops.records import COLUMNS
from chad.simplify.dead_code import remove_dead_code

# What a value depends on: an array with a node for each element, or some nodes for all elements.
# Those are joined only when one node is needed, by when repeats have dropped out.
Shadow = Atom | tuple[Atom, ...]

_MOST_PENDING = 16
_SEPARATE_AXES = (COLUMNS, "before", "after")  # an operation treats each position on these alone
_RUNNING = ("cumsum", "cumprod", "recurrence")


def tracer(
    function: ir.Function, seeds: Sequence[Var], survey: Survey, takes_both: bool
) -> ir.Function:
    """Return the tracer. Without `takes_both`, it follows the branches on floats too."""

    def made(unread: Sequence[Var]) -> ir.Function:
        muted = survey.seeded | survey.reached(unread)
        return remove_dead_code(_Tracing(function, seeds, survey, muted, takes_both).made())

    first = made(survey.floats)
    unread = [each for each in survey.floats if each not in first.body.free]
    return first if unread == survey.floats else made(unread)


class _Tracing:
    def __init__(
        self,
        function: ir.Function,
        seeds: Sequence[Var],
        survey: Survey,
        unread: set[Atom],
        takes_both: bool,
    ) -> None:
        self.function, self.survey, self.takes_both = function, survey, takes_both
        nodes, limits = {each: Var(I64, each.shape) for each in seeds}, Var(I64, (ir.constant(2),))
        builder = self.builder = Builder(
            [*(nodes.get(it, it) for it in function.parameters), limits]
        )
        self.tape = Recorder(builder, *(builder.index(limits, [at]) for at in (ZERO, ir.ONE)))
        self.values = Values(builder, survey, unread)
        self.shadows: dict[Atom, Shadow] = {}
        self.keeping: set[Statement] = set()  # the updates that may not happen
        for seed, node in nodes.items():
            self.values.bind(seed, builder.zeros(seed.shape, seed.dtype))
            self.bind([seed], [node])

    def made(self) -> ir.Function:
        results, cells = self.block(self.function.body), self.tape.cells
        found = [*map(self.nodes, results)]
        return self.builder.finish([cells["tape"], cells["count"], *found])

    # Shadows

    def shadow(self, atom: Atom) -> Shadow:
        return self.shadows.get(atom, ())

    def bind(self, atoms: Sequence[Atom], shadows: Sequence[Shadow]) -> None:
        for atom, shadow in zip(atoms, shadows, strict=True):
            self.shadows[atom] = shadow if isinstance(shadow, tuple) or shadow.shape else (shadow,)

    def shape(self, atom: Atom) -> Shape:
        return tuple(self.values.each(atom.shape))

    def joined(self, atom: Atom) -> Atom:
        """Return an array of nodes, or else the one node that all elements have."""
        if not isinstance(shadow := self.shadow(atom), tuple):
            return shadow
        if len(shadow) > 1:
            self.shadows[atom] = shadow = (self.tape.total(shadow),)
        return shadow[0] if shadow else ZERO

    def nodes(self, atom: Atom, like: Atom | None = None) -> Atom:
        """Return the node of each element. `like` is a value that must have the same shape."""
        found, shape = self.joined(atom), self.shape(like or atom)
        if not found.shape:
            return self.builder.fill(shape, found)
        for sizes in zip(found.shape, shape, strict=True):  # a guess may run without its checks
            if sizes[0] is not sizes[1]:
                self.builder.require(self.builder.same_length(*sizes), "the sizes differ")
        return found

    def element(self, shadow: Atom, at: Shape) -> Atom:
        return self.builder.index(shadow, at) if shadow.shape else shadow

    def pending(self, atoms: Sequence[Atom]) -> tuple[Atom, ...]:
        """Return nodes for all that these values depend on, in any of their elements."""
        found: list[Atom] = []
        for shadow in map(self.shadow, atoms):
            if not isinstance(shadow, tuple):
                shadow = (self.tape.gathered(shadow.shape, partial(self.element, shadow)),)
            found += shadow
        distinct = tuple(dict.fromkeys(found))
        return distinct if len(distinct) <= _MOST_PENDING else (self.tape.total(distinct),)

    # Statements

    def block(self, block: Block) -> Sequence[Atom]:
        for statement in block.statements:
            self.builder.location = statement.location
            found = self.statement(statement) if self.survey.is_seeded(statement) else None
            self.values.statement(statement)
            for result, shadow in zip(statement.results, found or (), strict=False):
                if isinstance(statement.op, ir.If) and not isinstance(shadow, tuple):
                    # Its sizes must not come from a branch that also writes the tape.
                    shadow = self.builder.reshape(shadow, self.shape(result))
                if result in self.survey.seeded:
                    self.bind([result], [shadow])
        return block.results

    def statement(self, statement: Statement) -> Sequence[Shadow]:
        op, builder, cells = statement.op, self.builder, self.tape.cells
        if isinstance(op, ir.Open):
            is_whole = self.survey.is_opaque(statement)
            cells[statement.results[0]] = (
                self.tape.total(self.pending([op.start])) if is_whole else self.nodes(op.start)
            )
            return []
        if isinstance(op, ir.Close):
            return [cells.pop(op.accumulator)]
        if self.survey.is_opaque(statement):
            return self.opaque(statement)
        match op:
            case ir.Apply():
                return [self.scalar(statement, op)]
            case ir.Fill():
                return [self.shadow(op.value)]
            case ir.Index() | ir.Reshape() if isinstance(self.shadow(op.array), tuple):
                return [self.shadow(op.array)]
            case ir.Index():
                return [builder.index(self.joined(op.array), self.values.each(op.indices))]
            case ir.Reshape():
                return [builder.reshape(self.joined(op.array), self.values.each(op.shape))]
            case ir.Stack():
                return [builder.stack([self.nodes(each, op.elements[0]) for each in op.elements])]
            case ir.Update():
                keeps_old = statement in self.keeping
                return [self.written(self.nodes(op.array), op, op.spans, keeps_old)]
            case ir.Add():
                spans = [False] * len(op.indices)
                cells[op.accumulator] = self.written(cells[op.accumulator], op, spans, True)
                return []
            case ir.Sweep() if op.kind in _RUNNING:
                return [self.running(op)]
            case ir.Call():
                return self.call(statement, op)
            case ir.For() | ir.Loop() | ir.If():
                return self.compound(statement, op)
        return self.opaque(statement)

    def opaque(self, statement: Statement) -> list[Shadow]:
        """Let all that a statement makes depend on all that it reads."""
        tape = self.tape
        node = tape.total(self.pending(ir.in_order(statement.free)))
        for accumulator in ir.in_order(statement.writes & tape.cells.keys()):
            array = tape.cells[accumulator]
            tape.cells[accumulator] = tape.fold(
                array.shape, array, lambda at, array: tape.stored(array, at, node, True)
            )
        return [(node,)] * len(statement.results)

    def scalar(self, statement: Statement, op: ir.Apply) -> Shadow:
        values = self.values
        tests: list[Atom] = [TRUE] * len(op.arguments)  # of whether each operand counts
        if op.primitive == "where":
            condition, a, b = op.arguments
            if condition not in self.survey.uncertain:
                return self.builder.apply(
                    "where", values(condition), self.joined(a), self.joined(b)
                )
            tests[1:] = values.may_be(condition, True), values.may_be(condition, False)
        elif op.primitive in PRODUCTS and statement.results[0] in self.survey.summed:
            tests = [values.may_be_nonzero(each) for each in op.arguments[::-1]]
        pairs = [
            (test, it) for test, it in zip(tests, op.arguments, strict=True) if self.shadow(it)
        ]
        return self.pending([each for test, each in pairs if test is TRUE]) + tuple(
            self.builder.apply("where", test, self.joined(each), ZERO)
            for test, each in pairs
            if test is not TRUE
        )

    def written(
        self, array: Atom, op: ir.Update | ir.Add, spans: Sequence[bool], keeps_old: bool
    ) -> Atom:
        value, indices = self.joined(op.value), self.values.each(op.indices)

        def step(at: Shape, array: Atom) -> Atom:
            offsets = iter(at)
            place = [
                self.builder.apply("add", index, next(offsets)) if span else index
                for index, span in zip(indices, spans, strict=True)
            ]
            return self.tape.stored(array, (*place, *offsets), self.element(value, at), keeps_old)

        return self.tape.fold(self.shape(op.value), array, step)

    def running(self, op: ir.Sweep) -> Atom:
        vectors = [*map(self.joined, op.vectors)]

        def step(index: Atom, states: Sequence[Atom]) -> list[Atom]:
            return [self.tape.total([*states, *(self.element(it, (index,)) for it in vectors)])] * 2

        return self.tape.loop(self.shape(op.vectors[0])[0], [ZERO], step)[1]

    def call(self, statement: Statement, op: ir.Call) -> list[Shadow]:
        """Let each result depend on all the operands, apart from other columns and the like."""
        operation, tape = OPERATIONS[op.name], self.tape

        def separate(names: Sequence[str], sizes: Shape) -> dict[str, Atom]:
            pairs = zip(names, sizes, strict=False)
            return {name: size for name, size in pairs if name in _SEPARATE_AXES}

        types, gives = dict(zip(op.operands, operation.takes, strict=True)), operation.gives[0]
        own = [it for it, type_ in types.items() if separate(type_.sizes, it.shape)]
        is_used_once = len(types) == len(op.operands)
        if not (is_used_once and len(own) == len(statement.results) == 1):
            return self.opaque(statement)
        common = tape.total(self.pending([each for each in op.operands if each not in own]))
        names, shape, nodes = types[own[0]].sizes, self.shape(own[0]), self.joined(own[0])
        axes = separate(names, shape)

        def column(at: Shape) -> Atom:
            def element(rest: Shape) -> Atom:
                others, given = iter(rest), dict(zip(axes, at, strict=True))
                return self.element(nodes, tuple(given.get(it) or next(others) for it in names))

            rest = tuple(size for name, size in zip(names, shape, strict=True) if name not in axes)
            return tape.union(common, tape.gathered(rest, element))

        def of_result(at: Shape) -> Atom:
            return self.builder.index(columns, [*separate(gives.sizes, at).values()])

        columns = tape.array(tuple(axes.values()), column)
        return [self.builder.array(self.shape(statement.results[0]), of_result)]

    # Loops and branches

    def compound(self, statement: Statement, op: ir.For | ir.Loop | ir.If) -> Sequence[Shadow]:
        for each in ir.in_order(statement.free & self.shadows.keys()):
            self.joined(each)  # here, where the node is in scope afterwards too
        cells = self.tape.cells
        idle = {
            it: cells.pop(it)
            for it in [*cells]
            if isinstance(it, Var) and it not in statement.writes
        }
        is_guess = (
            isinstance(op, ir.If)
            and op.condition in self.survey.uncertain
            and (self.takes_both or op.condition in self.survey.seeded)
            and self.survey.can_take_both(statement)
        )
        with self.values.repeated(is_guess):
            if isinstance(op, ir.For):
                found = self.independent(statement, op)
            elif isinstance(op, ir.Loop):
                found = self.sequential(statement, op)
            else:
                found = self.both(statement, op) if is_guess else self.followed(statement, op)
        cells.update(idle.items())
        self.builder.location = statement.location
        return [found.get(at, ()) for at in range(len(statement.results))]

    def seeded(self, atoms: Sequence[Atom]) -> list[int]:
        return [at for at, each in enumerate(atoms) if each in self.survey.seeded]

    def independent(self, statement: Statement, op: ir.For) -> dict[int, Shadow]:
        sums = [at for at in self.seeded(statement.results) if op.summed[at]]
        rows = [at for at in self.seeded(statement.results) if not op.summed[at]]

        def step(index: Atom, totals: Sequence[Atom]) -> list[Atom]:
            self.values.bind(op.index, index)
            results = self.block(op.body)
            terms = zip(totals, (self.joined(results[at]) for at in sums), strict=True)
            totals = [self.tape.union(*each, remembers=True) for each in terms]
            return [*totals, *(self.nodes(results[at]) for at in rows)]

        found = self.tape.loop(self.values(op.bound), [ZERO] * len(sums), step)
        return dict(zip(sums + rows, found, strict=True))

    def sequential(self, statement: Statement, op: ir.Loop) -> dict[int, Shadow]:
        values, count, seeded = self.values, len(op.states), self.seeded(statement.results)
        carried = [at for at in seeded if at < count]

        def step(index: Atom, states: Sequence[Atom]) -> list[Atom]:
            values.values.update(zip(ir.bound_by(op), (index, *states), strict=False))
            self.bind([op.states[at] for at in carried], states[count:])
            results, likes = self.block(op.body), dict(enumerate(op.states))
            nodes = [self.nodes(results[at], likes.get(at)) for at in seeded]
            return [*values.each(results[:count]), *nodes]

        starts = [*values.each(op.starts), *(self.nodes(op.starts[at]) for at in carried)]
        found = self.tape.loop(op.bound and values(op.bound), starts, step)
        return dict(zip(seeded, found[count:], strict=True))

    def followed(self, statement: Statement, op: ir.If) -> dict[int, Shadow]:
        seeded = self.seeded(statement.results)

        def side(holds: bool) -> list[Atom]:
            results = self.block(op.then if holds else op.otherwise)
            return [self.nodes(results[at]) for at in seeded]

        return dict(zip(seeded, self.tape.branch(self.values(op.condition), side), strict=True))

    def both(self, statement: Statement, op: ir.If) -> dict[int, Shadow]:
        """Take one side after the other, and join their results.

        To join two versions of a large array would take too long. So if both sides update an
        array, the second goes on from the first, and their updates keep what was there.
        """
        results, tape, seeded = statement.results, self.tape, self.seeded(statement.results)
        origins: dict[int, Atom] = {}
        for at in seeded if op.condition not in self.survey.seeded else ():
            array = common_origin(op, at, updates := set[Statement]())
            if array in self.survey.seeded and array.shape and array not in origins.values():
                origins[at] = array
                self.keeping |= updates
        before = {each: self.shadow(each) for each in origins.values()}

        def side(block: Block, runs: bool) -> list[Atom]:
            if runs:
                given = self.block(block)
                return [self.nodes(given[at], results[at]) for at in seeded]
            nothing = partial(self.builder.fill, value=ZERO)
            return [
                self.nodes(origins[at]) if at in origins else nothing(self.shape(results[at]))
                for at in seeded
            ]

        sides = []
        for holds, block in ((True, op.then), (False, op.otherwise)):
            may_run = ir.FALSE if _always_fails(block) else self.values.may_be(op.condition, holds)
            sides.append(dict(zip(seeded, tape.branch(may_run, partial(side, block)), strict=True)))
            self.bind([*origins.values()], [sides[-1][at] for at in origins])
        self.shadows.update(before)

        def join(position: int, at: Shape) -> Atom:
            nodes = (self.element(each[position], at) for each in sides)
            return tape.total([self.joined(op.condition), *nodes])

        found = dict[int, Shadow](sides[1])
        for at in sorted(found.keys() - origins.keys()):
            found[at] = tape.array(self.shape(results[at]), partial(join, at))
        return found


def _always_fails(block: Block) -> bool:
    checks = (each.op for each in block.statements if isinstance(each.op, ir.Assert))
    return any(each.condition is ir.FALSE for each in checks)
