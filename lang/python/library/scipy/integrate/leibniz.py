"""Give an integral its slopes by Leibniz's rule. See Note [Solvers].

A slope is the integral of the integrand's slope, plus the integrand at each end that moves. The
pieces that suit the integrand need not suit its slopes. So each of those integrals starts from the
pieces of the first, and divides them until every one of its elements is accurate, or else is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.ir import F64, Atom, routines, rules
from chad.lang.ir.builder import Builder
from chad.lang.ir.linearity import dependence
from chad.lang.ir.regions import Steps, ruled
from chad.lang.ir.routines import Routine
from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.python.library.scipy.callables import Traced, floats_of, intrinsic
from chad.lang.python.library.scipy.integrate.kronrod import OF_21, WITH_ENDS
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import ReaderState

_STEPPED = ("sign", "copysign", "floor", "ceil", "round", "trunc", "floor_divide", "remainder")
_JUMP = (
    "the integrand, or a slope of it, jumps at a place that may move with a differentiated value;"
    " give `quad` that place in `points`"
)
_MOST_HALVINGS, _MOST_ROUNDS = 2000, 3
# These are shares of the integral of the absolute value.
_FINEST, _COARSEST, _ACCEPTED = 1e-13, 1e-9, 1e-5


class Mesh(NamedTuple):
    """The pieces that the value was found on. An infinite range is mapped to that from 0 to 1."""

    lows: Atom
    highs: Atom
    pieces: Atom  # how many there are
    sides: Atom  # 2 if both limits are infinite, and else 1
    origin: Atom  # the finite limit, or 0
    direction: Atom  # 1 or -1 from the origin to infinity, and 0 for a finite range
    tolerance: Atom  # which is relative
    floor: Atom  # an absolute error that passes, since a slope of 0 may be all rounding errors
    factor: Atom  # NaN if the value has failed, and else 1


@intrinsic
def integral(
    state: ReaderState, f: Traced, value: Object, ends: Object, mesh: tuple[Object, ...]
) -> Object:
    """Return the integral of `f` with its slopes. `ends` has the limits, and any points between."""
    builder, atoms = state.builder, [state.numeric(each).atom for each in mesh]
    fixed = Mesh(*(rules.sealed(builder, [it])[0] if it.dtype.is_float else it for it in atoms))
    found = _marked(builder, f.routine, [floats_of(state, value)], floats_of(state, ends), fixed)
    return state.wrap(found[0])


def _marked(
    builder: Builder, f: Routine, values: Sequence[Atom], ends: Atom, mesh: Mesh
) -> list[Atom]:
    rule = routines.selective("quad", builder.location, _rule, f)
    captured = [*f.others, builder.length(ends.shape[0]), mesh.lows.shape[0], *mesh]
    return ruled(builder, values, [*f.floats, ends], captured, rule)


def _rule(location: Location, f: Routine, forward: bool, moving: Sequence[bool]) -> ir.Function:
    count, room, pieces, sides = (ir.Var(ir.I64) for _ in range(4))
    lows, highs, ends = (ir.Var(F64, (size,)) for size in (room, room, count))
    rest = [ir.Var(F64) for _ in Mesh._fields[4:]]
    mesh, arguments = Mesh(lows, highs, pieces, sides, *rest), [*f.floats, ends]
    values = [ir.Var(F64, each.shape) for each in f.body.results]
    seeds = rules.like(arguments if forward else values)
    captured = [*f.others, count, room, lows, highs, pieces, sides, *rest]
    builder = Builder([*captured, *arguments, *values, *seeds])
    builder.location = location
    chosen, limits = list(compress(f.floats, moving)), Term(builder, ends)
    given = list(compress(seeds[:-1], moving)) if forward else seeds

    def slopes(x: Atom) -> list[Atom]:
        found = routines.derived(builder, forward, f.of_floats(builder, x, chosen), chosen, given)
        return [builder.cast(each, F64) for each in found]

    found = [builder.zeros(each.shape, F64) for each in values if forward]
    if chosen:
        inner = Routine.of(builder, f.point, slopes)
        sizes = (_total(abs, Term(builder, builder.cast(each, F64))) for each in given)
        floor = sum(sizes, Term(builder, ir.constant(0, F64))) * Term(builder, mesh.floor)
        mesh = mesh._replace(floor=rules.sealed(builder, [floor.atom])[0])
        totals = _Quadrature(inner, limits, mesh, f if _may_jump(f, chosen) else None).totals()
        found = _marked(builder, inner, totals, ends, mesh)
    terms = [Term(builder, each) for each in found]
    if forward and moving[-1]:
        moves = Term(builder, seeds[-1])
        terms = [
            it.shaped(
                lambda *at, it=it, fall=fall: (
                    it[at] + limits.total(lambda k: scale(moves[k], fall[k, *at]))
                )
            )
            for it, fall in zip(terms, _falls(f, limits, mesh), strict=True)
        ]
    elif moving[-1]:
        pairs = list(zip(seeds, _falls(f, limits, mesh), strict=True))

        def of_end(k: Term) -> Term:
            parts = [_total(scale, Term(builder, seed), fall[k]) for seed, fall in pairs]
            return sum(parts[1:], parts[0])

        terms.append(limits.shaped(of_end))
    if forward:
        return builder.finish(each.atom for each in terms)
    pairs_found = zip(terms, compress(arguments, moving), strict=True)
    found = [builder.cast(term.atom, argument.dtype) for term, argument in pairs_found]
    return builder.finish(routines.spread(builder, arguments, moving, found))


def _falls(f: Routine, ends: Term, mesh: Mesh) -> list[Term]:
    """Emit, for each result, how far the integrand falls at each end. Outside it counts as 0."""
    builder, zero = ends.builder, Term(ends.builder, ir.ZERO)
    loop = builder.begin_loop(ends.length.atom)
    with builder.inside(loop.scope):
        k = Term(builder, loop.index)
        x, factor = ends[k], Term(builder, mesh.factor)
        nudge, is_finite = 2.0**-50 * abs(x) + 1e-150, abs(x) < math.inf

        def beside(point: Term, is_inside: Term) -> list[Term]:
            def side(holds: bool) -> list[Atom]:
                zeros = [builder.zeros(each.shape, F64) for each in f.body.results]
                return f.at(builder, point.atom) if holds else zeros

            return [Term(builder, it) for it in builder.branch((is_inside & is_finite).atom, side)]

        pairs = zip(
            beside(x - nudge, k > zero), beside(x + nudge, k + 1 < ends.length), strict=True
        )
        falls = [_each(lambda a, b: factor * (a - b), *pair).atom for pair in pairs]
    return [Term(builder, each) for each in builder.end_loop(loop, falls, [False] * len(falls))]


def _may_jump(f: Routine, chosen: Sequence[Atom]) -> bool:
    """Tell whether the integrand makes a decision by both its variable and a moving float."""
    plain = ir.Block(tuple(map(_without_solver, f.body.statements)), f.body.results)
    body = ir.Block(tuple(plain.needed_for(plain.results)), plain.results)
    both = dependence(f.body, [f.point])[0] & dependence(f.body, chosen)[0]
    return any(
        not result.dtype.is_float or (isinstance(it.op, ir.Apply) and it.op.primitive in _STEPPED)
        for it in body.walk()
        for result in both.intersection(it.results)
    )


def _without_solver(statement: ir.Statement) -> ir.Statement:
    """Cut an inner solver's answer off from its steps, whose decisions make no jumps."""
    if not (isinstance(op := statement.op, ir.Ruled) and op.rule.is_selective):
        return statement
    flags = tuple(each for each in op.captured if each.dtype is ir.BOOL)
    return ir.Statement(statement.results, ir.Ruled((), op.arguments, flags, op.rule))


def _each(function: Callable[..., Term], *arrays: Term) -> Term:
    return arrays[0].shaped(lambda *at: function(*(each[at] for each in arrays)))


def _total(function: Callable[..., Term], *arrays: Term) -> Term:
    builder = arrays[0].builder

    def element(at: Sequence[Atom]) -> Atom:
        return function(*(Term(builder, builder.index(each.atom, at)) for each in arrays)).atom

    return Term(builder, builder.total(arrays[0].atom.shape, element))


def _repeated(
    starts: Sequence[Term], step: Callable[[Sequence[Term]], Sequence[Term]]
) -> list[Term]:
    """Emit a loop that runs while its first state holds, and return its last states."""
    builder = starts[0].builder
    steps = Steps(builder, None)
    states = [Term(builder, steps.carry(each.atom)) for each in starts]
    with builder.inside(steps.scope):
        following = [each.atom for each in step(states)]
    return [Term(builder, each) for each in steps.finish(following)]


class _Quadrature:
    """Emits the integrals of a routine's results, which may be arrays.

    A *round* goes through the pieces. It accepts a stretch if its error is small beside the sizes
    that the round before has found, and else halves it. So it keeps no array for each stretch.
    The first round accepts all, and is the only one unless the slopes are rougher than the value.
    `watched` is a routine to look for jumps in, since Leibniz's rule would miss one that moves.
    """

    def __init__(self, f: Routine, ends: Term, mesh: Mesh, watched: Routine | None) -> None:
        builder = self.builder = ends.builder
        self.f, self.ends, self.watched = f, ends, watched
        self.mesh = {name: Term(builder, each) for name, each in mesh._asdict().items()}
        self.zero, self.first = Term(builder, ir.constant(0, F64)), Term(builder, ir.ZERO)
        tolerance = call("min", self.mesh["tolerance"] / 10, _COARSEST)
        self.tolerance = call("max", tolerance, _FINEST)
        likes = [*f.body.results, *(watched.body.results if watched else ())]
        self.zeros = [Term(builder, builder.zeros(each.shape, F64)) for each in likes]

    def totals(self) -> list[Atom]:
        count, true = len(self.zeros), Term(self.builder, ir.TRUE)

        def one_round(states: Sequence[Term]) -> list[Term]:
            rounds, earlier = states[1], states[-count:]
            jumps, *sums = self._round(rounds > 0, earlier)
            errors, sizes = sums[count:-count], sums[-count:]
            is_rough = self._exceeds(errors, sizes, 10 * self.tolerance)
            if self.watched:  # jumps are looked for after the first round
                is_rough |= rounds < 1
            return [is_rough & (rounds + 1 < _MOST_ROUNDS), rounds + 1, jumps, *sums]

        _, _, jumps, *sums = _repeated([true, self.first, self.zero, *self.zeros * 3], one_round)
        if self.watched:
            self.builder.require((jumps <= 0).atom, _JUMP)

        def judged(total: Term, error: Term, size: Term) -> Term:
            is_accurate = error <= call("max", _ACCEPTED * size, self.mesh["floor"])
            return where(is_accurate, scale(total, self.mesh["factor"]), math.nan)

        return [_each(judged, *sums[k::count]).atom for k in range(len(self.f.body.results))]

    def _exceeds(self, errors: Sequence[Term], sizes: Sequence[Term], share: Term) -> Term:
        def excess(error: Term, size: Term) -> Term:
            return where(error > share * size, 1, self.zero)

        counts = (_total(excess, *pair) for pair in zip(errors, sizes, strict=True))
        return sum(counts, self.zero) > 0

    def _round(self, may_halve: Term, earlier: Sequence[Term]) -> list[Term]:
        """Return the count of jumps, and then the integrals, their errors and their sizes."""
        mesh, count = self.mesh, len(self.zeros)
        steps = mesh["pieces"] * mesh["sides"]

        def step(states: Sequence[Term]) -> list[Term]:
            _, piece, halvings, done, share, jumps, *sums = states  # the two shares are of a piece
            is_mirrored = piece >= mesh["pieces"]
            k = where(is_mirrored, piece - mesh["pieces"], piece)
            low, high = mesh["lows"][k], mesh["highs"][k]
            share = call("min", share, 1 - done)
            start, width = low + done * (high - low), share * (high - low)
            found = self._stretch(start, width, where(is_mirrored, -1, 1 + self.zero))
            errors, sizes = found[count:-count], found[-count:]
            scales = [_each(Term.__add__, *pair) for pair in zip(earlier, sizes, strict=True)]
            is_wide = (width > 2.0**-42 * abs(start)) & (share > 2.0**-48 * done)
            halves = may_halve & is_wide & (halvings < _MOST_HALVINGS)
            halves &= self._exceeds(errors, scales, self.tolerance)
            accepts = call("logical_not", halves)
            if self.watched:
                own = len(self.f.body.results)
                is_jump = self._is_jump(start, width, errors[own:], sizes[own:], earlier[own:])
                jumps = jumps + where(may_halve & accepts & is_jump, 1, self.zero)
            added = [
                _each(lambda a, b: where(accepts, a + b, a), *pair)
                for pair in zip(sums, found, strict=True)
            ]
            ends = accepts & (done + share >= 1)
            piece, halvings = where(ends, piece + 1, piece), where(halves, halvings + 1, halvings)
            done = where(ends, 0, where(accepts, done + share, done))
            share = where(ends, 1, where(accepts, 2 * share, share / 2))
            return [piece < steps, piece, halvings, done, share, jumps, *added]

        starts = [self.first < steps, self.first, self.first, self.zero, self.zero + 1, self.zero]
        return _repeated([*starts, *self.zeros * 3], step)[5:]

    def _is_jump(
        self,
        start: Term,
        width: Term,
        errors: Sequence[Term],
        sizes: Sequence[Term],
        earlier: Sequence[Term],
    ) -> Term:
        """Tell whether the watched routine jumps within an accepted stretch.

        The error is then of the order of the width times the function's mean size. At a kink it is
        of the order of the width squared. Beside an end, a singularity would look like a jump.
        """
        ends, is_finite = self.ends, call("equal", self.mesh["direction"], 0)
        span = where(is_finite, ends[ends.length - 1] - ends[self.first], 1)

        def is_near(end: Term) -> Term:
            place = where(is_finite, end, where(abs(end) < math.inf, 1, self.zero))
            return where(abs(place - start) < 100 * width, 1, self.zero)

        is_inside = (_total(is_near, ends) <= 0) & (width < 1e-5 * span)
        is_steep = self._exceeds(errors, sizes, self.zero + 1e-5)
        return is_inside & is_steep & self._exceeds(errors, earlier, 1e-5 * width / span)

    def _stretch(self, start: Term, width: Term, side: Term) -> list[Term]:
        """Return the integrals over a stretch, their errors and their sizes."""
        builder, origin, direction = self.builder, self.mesh["origin"], self.mesh["direction"]
        rule = WITH_ENDS if self.watched else (*OF_21, OF_21[0])
        nodes, fine, coarse, null = (
            Term(builder, builder.stack([ir.constant(it, F64) for it in each])) for each in rule
        )
        loop = builder.begin_loop(nodes.length.atom)
        with builder.inside(loop.scope):
            t = start + width / 2 * (1 + nodes[Term(builder, loop.index)])
            is_finite = call("equal", direction, 0)
            x = where(is_finite, t, origin + side * direction * (1 - t) / t)
            weight = width / 2 * where(is_finite, 1, 1 / (t * t))
            found = [it for f in (self.f, self.watched) if f for it in f.at(builder, x.atom)]
            found = [_each(lambda a: scale(a, weight), Term(builder, it)).atom for it in found]
        tables = [Term(builder, it) for it in builder.end_loop(loop, found, [False] * len(found))]

        def summed(weights: Term, table: Term, of: Callable[[Term], Term] = lambda it: it) -> Term:
            return table[self.first].shaped(
                lambda *at: nodes.total(lambda k: scale(weights[k], of(table[k, *at])))
            )

        own, gaps = len(self.f.body.results), _each(Term.__sub__, fine, coarse)
        errors = [_each(abs, summed(gaps, each)) for each in tables[:own]]
        for each in tables[own:]:  # at an end of the range it may be infinite or NaN
            errors.append(_each(lambda a: where(abs(a) < math.inf, abs(a), 0), summed(null, each)))
        sizes = [summed(fine, each, abs) for each in tables]
        return [*(summed(fine, each) for each in tables), *errors, *sizes]
