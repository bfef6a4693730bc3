"""Make the record of a function of `scipy.special` from a row: its name, operands and derivatives.

The values are SciPy's on every back end. A derivative takes the result and then the operands, always
in f64. It is differentiated in its turn, so it should not cancel, and a special case must hold on an
interval, and not only at a point. Where a formula has no value, NaN is better than the 0 of `scale`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.records import Lacking, Primitive, Slope, function
from chad.lang.ops.spellings import CythonSpecial, OnHost, UfuncLoop, scipy_function

Derivative = Callable[..., Term] | None  # None stands for zero
Derivatives = Sequence[Derivative]
LACKING = Lacking("", "")  # `row` fills in the names
_ON_HOST = OnHost()


def from_scipy(name: str, *operands: Any) -> Any:
    return scipy_function(name)(*operands).astype(operands[-1].dtype, copy=False)


def _from_loop(loop: UfuncLoop, *operands: Any) -> Any:
    """Do in NumPy what native code does with the loop."""
    floats, given, is_nan = iter(operands), [], np.False_
    for kind in loop.types.partition("->")[0]:
        x = next(floats).astype(np.float64)
        if kind == "l":
            is_nan, x = is_nan | np.isnan(x), np.nan_to_num(x).astype(np.int64)
        elif kind == "D":
            x = np.stack(np.broadcast_arrays(x, next(floats)), -1).view(np.complex128)[..., 0]
        given.append(x)
    found = loop.ufunc(*given)
    results = found if isinstance(found, tuple) else (found,)
    if loop.types.endswith("D"):
        results = tuple(part for each in results for part in (each.real, each.imag))
    return np.where(is_nan, np.nan, results[loop.result]).astype(operands[-1].dtype)[()]


def _slope(name: str, derivative: Callable[..., Term], d: Term, y: Term, *operands: Term) -> Term:
    wide = [call("f64", each) for each in operands]
    result = y if y.atom.dtype is wide[0].atom.dtype else call(name, *wide)
    return call(y.atom.dtype.value, scale(call("f64", d), derivative(result, *wide)))


def row(
    name: str,
    operands: str,
    *derivatives: Derivative,
    of: str = "",
    types: str = "",
    result: int = 0,
    **fields: Any,
) -> Primitive:
    """Return the record of SciPy's function `of`, which is `name` unless that is given.

    The two differ where SciPy's name is a likely name of a variable, which a printed program would
    then have to change. `types` and `result` are as in `UfuncLoop`, for a function that
    `cython_special` does not have on doubles. `fields` are as in `Primitive`.
    """
    of = of or name
    slopes: list[Slope] = [
        Lacking(of.lstrip("_"), operand)
        if each is LACKING
        else each and partial(_slope, name, each)
        for operand, each in zip(operands.split(), derivatives, strict=True)
    ]
    loop = UfuncLoop(of, types, result) if types else None
    defaults = {
        "keeps_nan": False,
        "python": "" if of.startswith("_") or "D" in types else f"scipy.special.{of}",
        "jax": _ON_HOST,
        "native": loop or CythonSpecial(of),
    }
    evaluate = partial(_from_loop, loop) if loop else partial(from_scipy, of)
    return function(name, evaluate, *slopes, **defaults | fields)


def several(of: str, operands: str, **results: Derivatives) -> list[Primitive]:
    """Return a record for each result of a function, given each one's name and derivatives."""
    types = f"{'d' * len(operands.split())}->{'d' * len(results)}"
    return [
        row(name, operands, *derivatives, of=of, types=types, result=at)
        for at, (name, derivatives) in enumerate(results.items())
    ]


def opposite(derivatives: Derivatives) -> Derivatives:
    """Return the derivatives of a function's complement. They may not use its result."""

    def negated(derivative: Callable[..., Term], *given: Term) -> Term:
        return -derivative(*given)

    return [each and (each if each is LACKING else partial(negated, each)) for each in derivatives]


def inverse(
    name: str,
    operands: str,
    forward: str,
    known: Derivatives,
    searched: Callable[..., Term] | None = None,
    **fields: Any,
) -> Primitive:
    """Return the record of a function's inverse in one operand, by the implicit function theorem.

    That function has the operands `forward` and the derivatives `known`. The name that only
    `forward` has is the one that is solved for, and the name that it lacks stands for its value.

    `searched` is that function itself, if SciPy searches an interval for the answer. Where there is
    none, it gives an end of the interval, which has no slope.
    """
    own, theirs = operands.split(), dict(zip(forward.split(), known, strict=True))
    (unknown,), (value,) = theirs.keys() - own, own - theirs.keys()

    def derivative(operand: str, y: Term, *given: Term) -> Term:
        named = {unknown: y, **dict(zip(own, given, strict=True))}

        def by(chosen: str) -> Term:
            formula = theirs[chosen]
            assert formula
            return formula(named[value], *(named[each] for each in theirs))

        found = 1 / by(unknown) if operand == value else -quotient(by(operand), by(unknown))
        if searched is None:
            return found
        miss = abs(searched(*(named[each] for each in theirs)) - named[value])
        return where((miss > 1e-3 * named[value]) | (abs(y) >= 1e100), 0, found)

    def chosen(operand: str) -> Derivative:
        needed = theirs.get(operand, theirs[unknown])
        return needed and (
            LACKING if LACKING in (needed, theirs[unknown]) else partial(derivative, operand)
        )

    return row(name, operands, *map(chosen, own), **fields)


def quotient(top: Term, bottom: Term) -> Term:
    """Divide, but give 0 for 0 / 0, as at the end of a distribution's support."""
    vanishes = call("equal", top, 0) & call("equal", bottom, 0)
    return top / where(vanishes, 1, bottom)
