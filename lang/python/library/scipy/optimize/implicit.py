"""Give a root its slopes by the implicit function theorem. See Note [Solvers].

Where `f(x, p) = 0`, a change of `p` moves `x` by `-inverse(df/dx) df`. That holds only at a simple
root, and a solver's word is not proof of one: it may have stopped at a jump, or anywhere along a
valley. So the rule tries one of Newton's steps. The slopes are NaN unless that step is short, and
the Jacobian is regular and hardly changes along it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

from chad.lang import ir
from chad.lang.errors import Location
from chad.lang.ir import Atom, Var, routines, rules
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import ruled
from chad.lang.ir.routines import Routine
from chad.lang.ops.formulas import Term, call, results_of, scale, where
from chad.lang.python.library.scipy.callables import Traced, floats_of, intrinsic
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import ReaderState

_DRIFT = 0.25  # of the Jacobian along the step, as a share of it; at a double root it is 0.5
_WORST_CONDITION = 1e13
_COUPLING = 1e-9

_Solve = Callable[[Term], Term]  # applies `-inverse(df/dx)`, or its transpose


@intrinsic
def implicit(
    state: ReaderState, f: Traced, root: Object, reach: Object, is_coupled: bool
) -> Object:
    """Return a root of `f`, with its slopes.

    `reach` is like the root, and says how far the true one may be. It is negative after a failure.
    Unless `is_coupled`, each element has an equation of its own. If it is, the root is a vector.
    """
    builder, routine = state.builder, f.routine
    rule = routines.selective("root", builder.location, _rule, routine, is_coupled)
    captured = [*routine.others, *rules.sealed(builder, [floats_of(state, reach)])]
    return state.wrap(ruled(builder, [floats_of(state, root)], routine.floats, captured, rule)[0])


@intrinsic
def gradient(state: ReaderState, f: Traced, x: Object) -> Object:
    return state.wrap(_gradient(state.builder, f.routine, [floats_of(state, x)])[0])


@intrinsic
def hessian(state: ReaderState, f: Traced, x: Object) -> Object:
    builder, point = state.builder, floats_of(state, x)
    return state.wrap(
        routines.columns(builder, lambda at: _gradient(builder, f.routine, at), point)
    )


def _gradient(builder: Builder, f: Routine, at: Sequence[Atom]) -> list[Atom]:
    return routines.derived(builder, False, f.of_point(builder), at, [ir.constant(1, ir.F64)])


def _rule(
    location: Location, f: Routine, is_coupled: bool, forward: bool, moving: Sequence[bool]
) -> ir.Function:
    floats, (reach, root) = f.floats, rules.like([f.point, f.point])
    seeds = rules.like(floats if forward else [root])
    builder = Builder([*f.others, reach, *floats, root, *seeds])
    builder.location = location
    x, limit = Term(builder, root), Term(builder, reach)
    solve = _coupled(f, x, limit, forward) if is_coupled else _separate(f, x, limit)
    chosen: list[Var] = list(compress(floats, moving))
    emit = f.of_floats(builder, root, chosen)
    # A root at a jump moves with floats by which `f` has no slope, so a NaN is given to them all.
    if forward:
        (change,) = routines.derived(builder, True, emit, chosen, list(compress(seeds, moving)))
        moved = solve(Term(builder, change))
        probe = solve(Term(builder, builder.fill(root.shape, ir.constant(1, ir.F64))))
        return builder.finish([x.shaped(lambda *k: _spoilt(moved[k], probe[k])).atom])
    weights = solve(Term(builder, seeds[0]))
    total = Term(builder, builder.total(root.shape, partial(builder.index, weights.atom)))
    found = routines.derived(builder, False, emit, chosen, [weights.atom])
    terms = (Term(builder, each) for each in found)
    found = [it.shaped(lambda *k, it=it: _spoilt(it[k], total)).atom for it in terms]
    return builder.finish(routines.spread(builder, floats, moving, found))


def _spoilt(value: Term, witness: Term) -> Term:
    """Return the value, or NaN if the witness is."""
    return where(call("isnan", witness), math.nan, value)


def _separate(f: Routine, x: Term, reach: Term) -> _Solve:
    builder = x.builder

    def tangent(at: Term, along: Term) -> Term:
        found = routines.derived(builder, True, f.of_point(builder), [at.atom], [along.atom])
        return Term(builder, found[0])

    ones = Term(builder, builder.fill(x.atom.shape, ir.constant(1, ir.F64)))
    value, slope = Term(builder, f.at(builder, x.atom)[0]), tangent(x, ones)
    later = tangent(x.shaped(lambda *k: x[k] - value[k] / slope[k]), ones)

    def irregular(*k: Term) -> Term:
        phase = ones[k]
        for each in k:
            phase = 0.7 * phase + Term(builder, builder.cast(each.atom, ir.F64))
        return 2 + call("cos", phase)

    # The slope along ones is the diagonal only if no equation has another's unknown.
    probe = x.shaped(irregular)
    probed = tangent(x, probe) if x.atom.shape else None

    def factor(*k: Term) -> Term:
        size = abs(slope[k])
        holds = (abs(value[k] / slope[k]) <= reach[k]) & (abs(later[k] - slope[k]) < _DRIFT * size)
        if probed:
            holds &= abs(probed[k] / probe[k] - slope[k]) <= _COUPLING * size
        return where(holds, -ones[k], math.nan) / slope[k]

    factors = x.shaped(factor)
    return lambda change: x.shaped(lambda *k: scale(change[k], factors[k]))


def _coupled(f: Routine, x: Term, reach: Term, forward: bool) -> _Solve:
    builder = x.builder

    def columns(at: Term) -> Term:
        return Term(builder, routines.columns(builder, f.of_point(builder), at.atom))

    value, jacobian = Term(builder, f.at(builder, x.atom)[0]), columns(x)
    identity = builder.array(x.atom.shape, lambda k: routines.unit(builder, x.atom, k[0]))
    (inverse,) = results_of("solve", jacobian, Term(builder, identity))  # both are transposed
    step = x.shaped(lambda k: x.total(lambda i: inverse[i, k] * value[i]))
    later = columns(x.shaped(lambda k: x[k] - step[k]))
    # Neither measure depends on the units of the unknowns or of the equations.
    drift = x.total(lambda k: x.total(lambda i: inverse[i, k] * (later[k, i] - jacobian[k, i])))
    condition = x.total(lambda k: x.total(lambda i: abs(inverse[i, k] * jacobian[k, i])))
    one = Term(builder, ir.constant(1, ir.F64))
    strays = x.total(lambda k: where(abs(step[k]) <= reach[k], 0, one))
    holds = (strays <= 0) & (abs(drift) < _DRIFT) & (condition < _WORST_CONDITION)
    sign = where(holds, -one, math.nan)

    def solve(change: Term) -> Term:
        def entry(row: Term, column: Term) -> Term:
            return sign * (inverse[column, row] if forward else inverse[row, column])

        return x.shaped(lambda k: x.total(lambda i: scale(entry(k, i), change[i])))

    return solve
