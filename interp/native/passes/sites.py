"""Find the matrix products in a nest of loops.

A site is a statement `C += ±A * B`, or a sum of such terms, that is worth rearranging. It is a
matrix product if, of the loops around it, one indexes only A and C, one only B and C, and one only
A and B. Alternatively, A can be summed first if one loop indexes only A, while another does not
index A. The vectoriser finds contractions by the same rule, but in its own graph, where the loops
are already axes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from chad.interp.sizes import Estimates
from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Block, Statement, Var
from chad.lang.ops.primitives import PRODUCTS

_SHORTEST_AXIS = 6
_LEAST_WORK = 20_000  # it takes this many multiplications to be worth rearranging loops
_REPEATED_WORK = 1_000_000  # half as many do, if the loops around make them this many in all
_LEAST_CALL = 1000  # and this many to be worth a call of the runtime
_ARITHMETIC = ("add", "add_terms", "subtract", "negative", "multiply", "product")

Indices = frozenset[Var]


@frozen
class Term:
    """A value `±a * b`. Its `steps` are the product, and then any negations."""

    steps: tuple[Statement, ...]

    @classmethod
    def of(cls, value: Atom, definitions: Mapping[Var, Statement]) -> Term | None:
        """Match a value as a term, or return None."""
        steps: list[Statement] = []
        while isinstance(value, Var) and value.dtype.is_float and value in definitions:
            steps.insert(0, definitions[value])
            op = steps[0].op
            if isinstance(op, ir.Apply) and op.primitive in PRODUCTS:
                return cls(tuple(steps))
            if not (isinstance(op, ir.Apply) and op.primitive == "negative"):
                break
            value = op.arguments[0]
        return None

    @property
    def operands(self) -> tuple[Atom, ...]:
        return ir.operands(self.steps[0].op)

    @property
    def value(self) -> Var:
        return self.steps[-1].results[0]

    @property
    def sign(self) -> int:
        return 1 if len(self.steps) % 2 else -1

    @property
    def careful(self) -> bool:
        """Whether the product is a `scale`, for which zero times anything is zero."""
        return isinstance(op := self.steps[0].op, ir.Apply) and op.primitive == "scale"


@frozen
class Site:
    """A term that is added up, with the three loops that make it worth rearranging."""

    term: Term
    axes: tuple[Var, ...]  # the indices of those loops, outermost first
    work: float
    summed_first: Var | None = None  # a loop that only one operand depends on


class Dependence:
    """Finds which `for` indices each value depends on, and which of those not linearly."""

    def __init__(self, body: Block) -> None:
        self._on: dict[Atom, Indices] = {}
        self._nonlinear: dict[Atom, Indices] = {}
        self._block(body, frozenset())

    def on(self, *atoms: Atom) -> Indices:
        """Return the loop indices that any of these atoms depends on."""
        return frozenset().union(*(self._on.get(each, ()) for each in atoms))

    def nonlinear(self, *atoms: Atom) -> Indices:
        """Return the loop indices that any of these atoms depends on other than linearly."""
        return frozenset().union(*(self._nonlinear.get(each, ()) for each in atoms))

    def _block(self, block: Block, around: Indices) -> None:
        for statement in block.statements:
            op, inside = statement.op, around
            on = nonlinear = around if isinstance(op, ir.Open) else self.on(*statement.free)
            if is_arithmetic(statement):
                first, *others = ir.operands(op)
                multiplies = others and isinstance(op, ir.Apply) and op.primitive in PRODUCTS
                crossed = multiplies and self.on(first) and self.on(*others)
                nonlinear = on if crossed else self.nonlinear(first, *others)
            self._on.update(dict.fromkeys(statement.results, on))
            self._nonlinear.update(dict.fromkeys(statement.results, nonlinear))
            if isinstance(op, ir.For):
                self._on[op.index], inside = frozenset([op.index]), around | {op.index}
            elif isinstance(op, ir.Loop):
                self._on.update(dict.fromkeys(op.states, on))
                self._nonlinear.update(dict.fromkeys(op.states, on))
            for inner in ir.blocks(op):
                self._block(inner, inside)


def is_arithmetic(statement: Statement) -> bool:
    """Tell whether a statement adds, subtracts, negates or multiplies i64s."""
    op = statement.op
    integer = isinstance(op, ir.Apply) and statement.results[0].dtype is ir.I64
    return integer and isinstance(op, ir.Apply) and op.primitive in _ARITHMETIC


class Sites:
    """Finds the sites of a function. `found` has each under its `Add`, or its sum's result."""

    def __init__(self, body: Block, sizes: Estimates) -> None:
        self.dependence = Dependence(body)
        self.found: dict[Statement | Var, list[Site]] = {}
        self._sizes = sizes
        self._block(body, ())

    def _block(self, block: Block, loops: tuple[ir.For, ...]) -> None:
        for statement in block.statements:
            op, dependence = statement.op, self.dependence
            for inner in ir.blocks(op):
                self._block(inner, (*loops, op) if isinstance(op, ir.For) else ())
            if len(loops) >= 3 and isinstance(op, ir.Add) and not op.checked:
                moves, barred = (
                    dependence.on(op.accumulator, *op.indices),
                    dependence.nonlinear(*op.indices),
                )
                term = Term.of(op.value, loops[-1].body.definitions)
                if site := self._site(term, loops, moves, barred):
                    self.found[statement] = [site]
            elif len(loops) >= 2 and isinstance(op, ir.For):
                moves = frozenset(each.index for each in loops)
                for result, value, summed in zip(
                    statement.results, op.body.results, op.summed, strict=True
                ):
                    if summed:
                        self._consider_sum(result, value, (*loops, op), moves)

    def _consider_sum(
        self, total: Var, value: Atom, loops: Sequence[ir.For], moves: Indices
    ) -> None:
        """Record the sites of a sum. It has several if short loops inside it have been unrolled."""
        made, sites = loops[-1].body.definitions, []
        for each in _summands(value, made):
            if not (site := self._site(Term.of(each, made), loops, moves, frozenset())):
                return
            sites.append(site)
        self.found[total] = sites

    def _site(
        self,
        term: Term | None,
        loops: Sequence[ir.For],
        c: Indices,
        barred: Indices,
    ) -> Site | None:
        """Return a site if three of the loops fit its roles.

        `c` holds the indices that C depends on, and `barred` those that cannot be axes.
        """
        if term is None:
            return None
        a, b = (self.dependence.on(each) for each in term.operands)
        # A loop whose index decides an inner loop's bound cannot change places with that loop.
        barred |= self.dependence.on(*(each.bound for each in loops))
        usable = [
            each
            for each in loops
            if each.index not in barred and self._sizes(each.bound) >= _SHORTEST_AXIS
        ]
        choices = [
            ((a & c) - b, (b & c) - a, (a & b) - c),
            (a - b - c, (b & c) - a, a & b),
            (b - a - c, (a & c) - b, a & b),
        ]
        for position, roles in enumerate(choices):
            chosen = [self._longest(usable, role) for role in roles]
            if position:  # the summed loop need not be long here, and an inner one moves less
                chosen[2] = next((each for each in usable[::-1] if each.index in roles[2]), None)
            axes = [each for each in loops if any(each is other for other in chosen)]
            work = self._sizes.count(each.bound for each in axes)
            is_repeated = self._sizes.count(each.bound for each in loops) >= _REPEATED_WORK
            if len(axes) == 3 and work >= _LEAST_WORK / (1 + is_repeated):
                first = chosen[0].index if position and chosen[0] else None
                return Site(term, tuple(each.index for each in axes), work, first)
        return None

    def _longest(self, loops: Iterable[ir.For], among: Indices) -> ir.For | None:
        fitting = [each for each in loops if each.index in among]
        return max(reversed(fitting), key=lambda each: self._sizes(each.bound), default=None)


def _summands(value: Atom, made: Mapping[Var, Statement]) -> list[Atom]:
    op = made[value].op if isinstance(value, Var) and value in made else None
    if isinstance(op, ir.Apply) and op.primitive == "add_terms":
        return [each for half in op.arguments for each in _summands(half, made)]
    return [value]


def chain(statement: Statement) -> tuple[list[Statement], list[Statement], Statement]:
    """Walk down a nest in which each `for` ends in the next.

    Return the loops, their other statements, and the innermost last statement.

    The walk stops at a loop whose bound is computed inside the nest.
    """
    loops, steps, made = [], [], set[Atom]()
    while isinstance(op := statement.op, ir.For) and op.body.statements and op.bound not in made:
        loops.append(statement)
        made.update(op.body.definitions, [op.index])
        *others, statement = op.body.statements
        steps += others
    return loops, steps, statement


@frozen
class Nest:
    """A nest of three loops that is exactly one matrix product, `C += ±A B`."""

    axes: tuple[ir.For, ...]  # the loops over rows, columns and terms: m, n and k
    steps: tuple[Statement, ...]  # the statements that compute the indices
    parts: tuple[tuple[Atom, tuple[Atom, ...]], ...]  # the array and the indices of A, B and C
    term: Term

    @classmethod
    def of(cls, statement: Statement, dependence: Dependence, sizes: Estimates) -> Nest | None:
        """Match a statement as a matrix product, or return None."""
        loops, steps, last = chain(statement)
        add, made = last.op, Block(tuple(steps)).definitions
        if len(loops) != 3 or not isinstance(add, ir.Add) or statement.can_fail:
            return None
        term = Term.of(add.value, made)
        if term is None or any(each.results for each in loops):
            return None
        reads = [made[each] for each in term.operands if isinstance(each, Var) and each in made]
        parts = [(op.array, op.indices) for each in reads if isinstance(op := each.op, ir.Index)]
        parts.append((add.accumulator, add.indices))
        positions = tuple(each for each in steps if each not in (*reads, *term.steps))
        if len(parts) != 3 or not all(map(is_arithmetic, positions)):
            return None
        own = {each.op.index: each.op for each in loops if isinstance(each.op, ir.For)}
        a, b, c = (dependence.on(*indices).intersection(own) for _, indices in parts)
        roles = ((a & c) - b, (b & c) - a, (a & b) - c)
        if not all(roles) or any(
            dependence.nonlinear(*indices) & own.keys() for _, indices in parts
        ):
            return None
        axes = tuple(own[index] for role in roles for index in role)
        if sizes.count(each.bound for each in axes) < _LEAST_CALL:
            return None
        return cls(axes, positions, tuple(parts), term)
