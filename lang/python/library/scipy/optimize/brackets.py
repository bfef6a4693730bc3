"""The solvers that find a root between two points at which a function has opposite signs."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from chad.lang.python.library.scipy.callables import packed, solver, traced
from chad.lang.python.library.scipy.optimize import in_scipy
from chad.lang.python.library.scipy.optimize.implicit import implicit
from chad.lang.python.library.scipy.optimize.results import (
    CONVERGED,
    NOT_A_NUMBER,
    NOT_CONVERGED,
    RootResult,
)

METHODS = ("brentq", "brenth", "bisect", "ridder", "toms748")
_XTOL, _RTOL = 2e-12, 4 * 2.0**-52


def separate_roots(f: Any, x: Any, has_converged: Any, tolerance: Any) -> Any:
    """Return the roots of equations in one unknown each, with their slopes."""
    reach = np.where(has_converged, 1e-3 * np.abs(x) + 100 * tolerance + 1e-9, -1.0)
    return implicit(f, x, reach, False)


def _brent(
    f: Any, ends: Any, values: Any, xtol: Any, rtol: Any, most: Any, is_hyperbolic: bool
) -> Any:
    """Take Brent's steps. `x` is the best point, `old` the last, and `far` has the other sign."""
    (old, x), (f_old, f_x) = ends, values
    far, f_far, step, old_step = old, f_old, x - old, x - old
    steps, has_converged = 0, False
    while steps < most and not has_converged and not np.isnan(f_x):
        steps += 1
        if f_x != 0 and (f_old < 0) != (f_x < 0):
            far, f_far, step, old_step = old, f_old, x - old, x - old
        if abs(f_far) < abs(f_x):
            old, x, far, f_old, f_x, f_far = x, far, x, f_x, f_far, f_x
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        has_converged |= bool(f_x == 0 or abs(half) < least)
        if not has_converged:
            near_slope, far_slope = (f_old - f_x) / (old - x), (f_far - f_x) / (far - x)
            if old == far:
                trial = -f_x * (x - old) / (f_x - f_old)
            elif is_hyperbolic:
                trial = -f_x * (f_far - f_old) / (f_far * near_slope - f_old * far_slope)
            else:
                rise = f_far * far_slope - f_old * near_slope
                trial = -f_x * rise / (far_slope * near_slope * (f_far - f_old))
            is_gaining = abs(old_step) > least and abs(f_x) < abs(f_old)
            is_short = 2 * abs(trial) < np.minimum(abs(old_step), 3 * abs(half) - least)
            old_step, step = (step, trial) if is_gaining and is_short else (half, half)
            old, f_old = x, f_x
            x = x + (step if abs(step) > least else np.copysign(least, half))
            f_x = f(x)
    return x, f_x, has_converged, steps, 2 + steps - has_converged


def _bisect(f: Any, ends: Any, values: Any, xtol: Any, rtol: Any, most: Any) -> Any:
    start, width, x, f_x = ends[0], ends[1] - ends[0], ends[0], values[0]
    steps, has_converged = 0, False
    while steps < most and not has_converged and not np.isnan(f_x):
        steps, width = steps + 1, width / 2
        x = start + width
        f_x = f(x)
        start = x if (f_x < 0) == (values[0] < 0) else start
        has_converged |= bool(f_x == 0 or abs(width) < xtol + rtol * abs(x))
    return x if has_converged or np.isnan(f_x) else start, f_x, has_converged, steps, 2 + steps


def _searched(method: str, f: Any, a: Any, b: Any, xtol: Any, rtol: Any, most: Any) -> Any:
    """Return the root, the outcome, and the counts of steps and of calls."""
    at_a, at_b = f(a), f(b)
    x, f_x = (a, at_a) if np.isnan(at_a) or (at_a == 0 and not np.isnan(at_b)) else (b, at_b)
    has_converged, steps, calls = True, 0, 2
    if abs(f_x) > 0:
        if (at_a < 0) == (at_b < 0):
            raise ValueError("f(a) and f(b) must have different signs")
        if method == "bisect":
            found = _bisect(f, (a, b), (at_a, at_b), xtol, rtol, most)
        else:
            found = _brent(f, (a, b), (at_a, at_b), xtol, rtol, most, method == "brenth")
        x, f_x, has_converged, steps, calls = found
    outcome = NOT_A_NUMBER if np.isnan(f_x) else CONVERGED if has_converged else NOT_CONVERGED
    return x, outcome, steps, calls


def bracketed(
    method: str,
    f: Any,
    a: Any,
    b: Any,
    args: Any,
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    **options: Any,
) -> RootResult:
    function, a, b = traced(lambda x: float(f(x, *args)), 0.0), float(a), float(b)
    if method in ("ridder", "toms748"):
        given = {"a": a, "b": b, "xtol": xtol, "rtol": rtol, "maxiter": maxiter, "disp": False}
        counts, x = in_scipy.solved(
            in_scipy.bracketed, (a,), name=method, f=function, **given, **options
        )
        outcome, steps, calls = CONVERGED if counts[0] else NOT_CONVERGED, counts[3], counts[4]
    else:
        if options:
            raise NotImplementedError(f"these options of `{method}` are not supported")
        if xtol <= 0 or rtol < _RTOL or operator.index(maxiter) < 0:
            raise ValueError("`xtol`, `rtol` or `maxiter` is too small")
        ends = np.float64(a), np.float64(b)
        x, outcome, steps, calls = _searched(method, function, *ends, xtol, rtol, maxiter)
    x = separate_roots(function, x, outcome == CONVERGED, xtol + rtol * abs(x))
    return RootResult(x if method == "toms748" else float(x), outcome, steps, calls, method)


def _reported(found: RootResult, full_output: Any, disp: Any) -> Any:
    if found._outcome == NOT_A_NUMBER:
        raise ValueError("The function value is NaN; solver cannot continue.")
    if disp and not found.converged:
        raise RuntimeError("Failed to converge.")
    return (found.root, found) if full_output else found.root


@solver("scipy.optimize.brentq")
def _by_brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    found = bracketed("brentq", f, a, b, packed(args), xtol, rtol, maxiter)
    return _reported(found, full_output, disp)


@solver("scipy.optimize.brenth")
def _by_brenth(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    found = bracketed("brenth", f, a, b, packed(args), xtol, rtol, maxiter)
    return _reported(found, full_output, disp)


@solver("scipy.optimize.bisect")
def _by_bisect(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    found = bracketed("bisect", f, a, b, packed(args), xtol, rtol, maxiter)
    return _reported(found, full_output, disp)


@solver("scipy.optimize.ridder")
def _by_ridder(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    found = bracketed("ridder", f, a, b, packed(args), xtol, rtol, maxiter)
    return _reported(found, full_output, disp)


@solver("scipy.optimize.toms748")
def _by_toms748(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    k: Any = 1,
    xtol: Any = _XTOL,
    rtol: Any = _RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    found = bracketed("toms748", f, a, b, packed(args), xtol, rtol, maxiter, k=k)
    return _reported(found, full_output, disp)
