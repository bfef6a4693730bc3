"""Write the rule of a value that depends on the vectors of a decomposition.

See Note [Repeated values] in `repeats.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.ir import Atom, Block, Var, rules
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Differentiand, Steps, ruled
from chad.lang.ir.replay import Replay
from chad.lang.ops.clusters import noise
from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.matrix_formulas import Matrix, forbid, terms, transposed, zeros_like
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.records import Freedom

_DEPENDS = (
    "this result has no slope, since it may depend on which vectors the decomposition chose: those"
    " of equal values, those of a null space, or the phases of complex ones"
)
_TWICE = (
    "a second derivative through the vectors of a decomposition needs distinct values, but two"
    " eigenvalues are equal, or a singular value is repeated or zero"
)


class Source(NamedTuple):
    """One call of a decomposition, or a stack of them with `depth` more axes."""

    name: str
    operands: tuple[Atom, ...]  # the parts of the matrix
    results: tuple[Var, ...]
    depth: int
    location: Location

    @property
    def freedom(self) -> Freedom:
        found = OPERATIONS[self.name].freedom
        assert found
        return found

    @property
    def vectors(self) -> list[Var]:
        return [self.results[k] for k in self.freedom.vectors]

    @property
    def values(self) -> Var:
        return self.results[self.freedom.values]


class Slice(NamedTuple):
    """The steps from a decomposition to some values, and the floats with slopes that they read."""

    source: Source
    steps: Block
    moving: frozenset[Atom]

    @property
    def captured(self) -> list[Var]:
        read = (self.steps.free - self.steps.writes).union(self.source.results)
        shaped = (*read, *self.source.operands, *self.steps.results)
        return ir.in_order(read | ir.variables(size for each in shaped for size in each.shape))

    def rule(self, is_forward: bool) -> ir.Function:
        """Return one direction of the rule, whose arguments are the values and then the matrix."""
        outputs, operands = self.steps.results, self.source.operands
        arguments, values = rules.like([*outputs, *operands]), rules.like(outputs)
        seeds = rules.like(arguments if is_forward else values)
        builder = Builder([*self.captured, *arguments, *values, *seeds])
        builder.location = self.source.location
        writer, count = _Writer(builder, self), len(outputs)
        given, matrix = terms(builder, seeds), terms(builder, arguments[count:])
        writer.check()
        if is_forward:
            missing = writer.missing(given[:count], partial(writer.pushed, given[count:]), matrix)
            found = [
                (Matrix.of(a) + Matrix.of(b)).real for a, b in zip(given, missing, strict=False)
            ]
        else:
            found = given + writer.missing(matrix, partial(writer.pulled, given, matrix), matrix)
        return builder.finish(each.atom for each in found)


def _on_stacks(depth: int, function: Callable[..., Sequence[Term]], *stacks: Term) -> list[Term]:
    """Apply a function to the members of stacks with `depth` leading axes."""
    if not depth:
        return list(function(*stacks))
    builder = stacks[0].builder
    loop = builder.begin_loop(stacks[0].atom.shape[0])
    with builder.inside(loop.scope):
        members = (each[Term(builder, loop.index)] for each in stacks)
        found = [each.atom for each in _on_stacks(depth - 1, function, *members)]
    return terms(builder, builder.end_loop(loop, found, [False] * len(found)))


def _total(like: Term, element: Callable[..., Term]) -> Term:
    builder = like.builder
    found = builder.total(like.atom.shape, lambda at: element(*terms(builder, at)).atom)
    return Term(builder, found)


def _derivative(
    function: Callable[[list[Term]], Sequence[Term]],
    at: Sequence[Term],
    seeds: Sequence[Term],
    is_forward: bool,
) -> list[Term]:
    builder = at[0].builder
    inner = Differentiand(builder, [each.atom for each in at])
    with builder.inside(inner.scope):
        values = [each.atom for each in function(terms(builder, inner.inputs))]
    found = inner.finish(values, is_forward, [each.atom for each in seeds])
    return terms(builder, found[-len(values if is_forward else at) :])


def _refusal(dtype: ir.DType) -> ir.Function:
    """Return a rule for one float that fails if the flag that it has captured is true."""
    flag = Var(ir.BOOL)
    builder = Builder([flag, *(Var(dtype) for _ in ("argument", "value", "seed"))])
    forbid(Term(builder, flag), _TWICE)
    return builder.finish([ir.constant(0, dtype)])


class _Writer:
    def __init__(self, builder: Builder, piece: Slice) -> None:
        self.builder, self.piece, self.source = builder, piece, piece.source
        self.freedom = freedom = piece.source.freedom
        self.results = terms(builder, self.source.results)
        used = [k for k in freedom.vectors if self.source.results[k] in piece.moving]
        self.is_repeated, self.has_choice = (
            _total(each, lambda *at: call("i64", each[at])) > 0  # noqa: B023
            for each in self._each(lambda *results: freedom.tests(results, used), *self.results)
        )

    def _each(self, function: Callable[..., Sequence[Term]], *stacks: Term) -> list[Term]:
        return _on_stacks(self.source.depth, function, *stacks)

    def _run(self, replaced: dict[Atom, Term]) -> list[Term]:
        values = {old: new.atom for old, new in replaced.items()}
        location = self.builder.location
        found = Replay(self.builder, effects=False, values=values).block(self.piece.steps)
        self.builder.location = location
        return terms(self.builder, found)

    def _only_if(
        self, flag: Term, like: Sequence[Term], work: Callable[[Term, list[Term]], Sequence[Term]]
    ) -> list[Term]:
        """Do the work if the flag holds, and else give zeros.

        This is a `while`, since the vectoriser computes both sides of a branch. The work gets the
        loop's condition, and the results made to depend on that, so that none of it is lifted out.
        """
        steps = Steps(self.builder, None)
        runs = Term(self.builder, steps.carry(flag.atom))
        for each in like:
            steps.carry(zeros_like(each).atom)
        with self.builder.inside(steps.scope):
            results = [x.shaped(lambda *at, x=x: where(runs, x[at], 0)) for x in self.results]
            found = [each.atom for each in work(runs, results)]
        return terms(self.builder, steps.finish([ir.FALSE, *found])[1:])

    # The check

    def check(self) -> None:
        zero = Term(self.builder, ir.ZERO)
        (faults,) = self._only_if(self.has_choice, [zero], self._faults)
        forbid(faults > 0, _DEPENDS)

    def _faults(self, runs: Term, results: list[Term]) -> list[Term]:
        """Count the values that change with the choice of vectors.

        The steps run on the given vectors, on others, and on a blend of both. That is no valid
        choice, and so shows how large a change is. All other floats with slopes are shaken a
        little, since the limit is right only if the value stays free of the choice as they move.
        """
        builder, source = self.builder, self.source
        others = self._each(lambda *given: self.freedom.other(given), *results)
        replaced: dict[Atom, Term] = dict(zip(source.results, results, strict=True))
        for seed, each in enumerate(ir.in_order(ir.variables(self.piece.moving) - set(replaced))):
            replaced[each] = _shaken(Term(builder, each), runs, seed)
        loop = builder.begin_loop(ir.constant(3))
        with builder.inside(loop.scope):
            trial = call(source.values.dtype.value, Term(builder, loop.index))
            share = where(trial > 1, 0.25, trial)
            for old, new in zip(source.vectors, others, strict=True):
                own = Matrix.of(replaced[old])
                replaced[old] = (own + (Matrix.of(new) - own).weighted(lambda *_: share)).real
            found = [each.atom for each in self._run(replaced)]
        trials = terms(builder, builder.end_loop(loop, found, [False] * len(found)))
        first, *rest = (call("i64", _has_changed(each, results[0])) for each in trials)
        return [sum(rest, first)]

    # The limit

    def missing(
        self,
        like: Sequence[Term],
        limit: Callable[[list[Term]], Sequence[Term]],
        matrix: Sequence[Term],
    ) -> list[Term]:
        """Return the terms that the decomposition's rules left out, which have no slopes."""
        builder, found = self.builder, list(map(zeros_like, like))
        if self.source.values in self.piece.moving:
            found = self._only_if(self.is_repeated, like, lambda _, results: limit(results))
        found = terms(builder, rules.sealed(builder, [each.atom for each in found]))
        # The refusal of a further derivative hangs on a zero, which takes no sizes to describe.
        probe = _total(matrix[0], lambda *at: matrix[0][at])
        for part in matrix[1:]:
            probe += _total(part, lambda *at: part[at])  # noqa: B023
        refusal = rules.given(_refusal(probe.atom.dtype))
        zero = ir.constant(0, probe.atom.dtype)
        rule = ir.Rule("distinct values", refusal, refusal)
        (hook,) = terms(
            builder, ruled(builder, [zero], [probe.atom], [self.is_repeated.atom], rule)
        )
        return [x.shaped(lambda *at, x=x: x[at] + call(x.atom.dtype.value, hook)) for x in found]

    def _as_values_split(
        self, results: list[Term], seeds: Sequence[Term], is_forward: bool
    ) -> list[Term]:
        """Return how the slice's derivative by the vectors changes as the values split."""
        source, freedom = self.source, self.freedom
        (split,) = self._each(lambda *given: [freedom.split(given)], *results)

        def slopes(values: list[Term]) -> list[Term]:
            def run(vectors: list[Term]) -> list[Term]:
                given = zip((source.values, *source.vectors), (*values, *vectors), strict=True)
                return self._run(dict(given))

            return _derivative(run, [results[k] for k in freedom.vectors], seeds, is_forward)

        return _derivative(slopes, [results[freedom.values]], [split], True)

    def _turn(self, results: list[Term], d: Sequence[Term]) -> list[Term]:
        count = len(results)
        return self._each(lambda *both: self.freedom.turn(both[:count], both[count:]), *results, *d)

    def pushed(self, d: Sequence[Term], results: list[Term]) -> list[Term]:
        return self._as_values_split(results, self._turn(results, d), True)

    def pulled(self, d: Sequence[Term], like: Sequence[Term], results: list[Term]) -> list[Term]:
        d_vectors = self._as_values_split(results, d, False)
        return transposed(partial(self._turn, results), like, d_vectors)


def _shaken(x: Term, runs: Term, seed: int) -> Term:
    amount = call(x.atom.dtype.value, runs) * float(np.finfo(x.dtype).eps ** 0.25)

    def element(*at: Term) -> Term:
        change = amount * noise(x, seed, *at)
        return where(call("equal", x[at], 0), change, x[at] * (1 - change))

    return x.shaped(element)


def _has_changed(trials: Term, like: Term) -> Term:
    """Tell whether the second of three trials differs from the first by more than rounding."""
    first, second, third = (trials[Term(trials.builder, ir.constant(k))] for k in range(3))

    def size(element: Callable[..., Term]) -> Term:
        return _total(first, lambda *at: where((x := call("abs", element(*at))) < np.inf, x, 0))

    tolerance = float(max(np.finfo(each.dtype).eps for each in (first, like)) ** 0.6)
    scale = size(lambda *at: first[at]) + size(lambda *at: third[at] - first[at])
    return size(lambda *at: second[at] - first[at]) > tolerance * scale
