"""`newton`, `fixed_point` and `root_scalar`, which take SciPy's steps in compiled code."""

from __future__ import annotations

import operator
from typing import Any, Literal, NamedTuple

import numpy as np

from chad.lang.ops.solver_warnings import FLAT_SECANT, SOME_FAILED, SOME_FLAT, ZERO_SLOPE
from chad.lang.python.library.scipy.callables import packed, shape_of, solver, traced, warn
from chad.lang.python.library.scipy.optimize.brackets import METHODS, bracketed, separate_roots
from chad.lang.python.library.scipy.optimize.implicit import implicit
from chad.lang.python.library.scipy.optimize.results import CONVERGED, NOT_CONVERGED, RootResult
from chad.lang.python.library.scipy.optimize.systems import reach_of, start_of

_TOLERANCE, _EPSILON = 1.48e-8, 2.0**-52


class Roots(NamedTuple):
    root: Any
    converged: Any
    zero_der: Any


def _is_close(new: Any, old: Any, tol: Any, rtol: Any) -> bool:
    return bool(new == old or (abs(new - old) <= tol + rtol * abs(old) and np.isfinite(old)))


def _by_tangents(f: Any, slope: Any, bend: Any, x: Any, tol: Any, rtol: Any, most: Any) -> Any:
    steps, calls, has_converged, is_flat = 0, 0, False, False
    while steps < most and not (has_converged or is_flat):
        value, calls = f(x), calls + 1
        has_converged |= bool(value == 0)
        if not has_converged:
            rise, steps, calls = slope(x), steps + 1, calls + 1
            is_flat |= bool(rise == 0)
            if not is_flat:
                step = value / rise
                if bend is not None:
                    share, calls = step * bend(x) / rise / 2, calls + 1
                    step = step / (1 - share) if abs(share) < 1 else step
                has_converged, x = _is_close(x - step, x, tol, rtol), x - step
    return x, has_converged, ZERO_SLOPE * is_flat, steps, calls


def _by_secants(f: Any, old: Any, x1: Any, tol: Any, rtol: Any, most: Any) -> Any:
    if x1 is None:
        x = old * (1 + 1e-4)
        x = x + (1e-4 if x >= 0 else -1e-4)
    elif (x := np.float64(x1)) == old:
        raise ValueError("x1 and x0 must be different")
    f_old, f_x = f(old), f(x)
    if abs(f_x) < abs(f_old):
        old, x, f_old, f_x = x, old, f_x, f_old
    steps, calls, has_converged, is_flat = 0, 2, False, False
    while steps < most and not (has_converged or is_flat):
        steps, is_flat = steps + 1, is_flat | bool(f_x == f_old)
        if is_flat:
            new = (x + old) / 2
        elif abs(f_x) > abs(f_old):
            new = (old - f_old / f_x * x) / (1 - f_old / f_x)
        else:
            new = (x - f_x / f_old * old) / (1 - f_x / f_old)
        has_converged |= not is_flat and _is_close(new, x, tol, rtol)
        old, x, f_old = x, new, f_x
        if not (has_converged or is_flat):
            f_x, calls = f(x), calls + 1
    return x, has_converged, FLAT_SECANT * (is_flat and x != old), steps, calls


def _all_by_tangents(f: Any, slope: Any, bend: Any, x: Any, tol: Any, most: Any) -> Any:
    """Return the roots, where they have failed, and where the function is not flat."""
    failed, moves = np.ones(x.shape, bool), np.ones(x.shape, bool)
    steps, goes_on = 0, True
    while steps < most and goes_on:
        steps, value = steps + 1, f(x)
        if np.any(value):
            rise = slope(x)
            step, moves = value / rise, rise != 0
            if bend is not None:
                step = step / (1 - 0.5 * step * bend(x) / rise)
            x, failed = np.where(moves, x - step, x), np.where(moves, np.abs(step) >= tol, failed)
            goes_on = bool(np.any(failed & moves))
        else:
            failed, goes_on = np.zeros(x.shape, bool), False
    return x, failed, moves, np.ones(x.shape, bool)


def _all_by_secants(f: Any, x: Any, tol: Any, most: Any) -> Any:
    """Return what `_all_by_tangents` does, and where the last two points differ."""
    nudge = _EPSILON**0.33
    other = x * (1 + nudge) + np.where(x >= 0, nudge, -nudge)
    f_x, f_other = f(x), f(other)
    failed, moves, is_active = [np.ones(x.shape, bool) for _ in range(3)]
    steps, goes_on = 0, True
    while steps < most and goes_on:
        steps, moves = steps + 1, f_other != f_x
        step = f_other * (other - x) / (f_other - f_x)
        middle = np.where(is_active | ~np.any(moves), (other + x) / 2, x)
        x, is_active = np.where(moves, other - step, middle), is_active & moves
        failed = np.where(moves, np.abs(step) >= tol, failed)
        goes_on = bool(np.any(failed & moves))
        if goes_on:
            x, other = other.copy(), x.copy()
            f_x, f_other = f_other.copy(), f(other)
    return x, failed, moves, x != other


def _read(function: Any, args: Any, x: Any) -> Any:
    """Read an optional callback, whose values are like `x`."""
    if function is None:
        return None
    f = traced(lambda v: function(v, *args), x)
    if shape_of(f) != np.shape(x):
        raise NotImplementedError("`x0` must have the shape of the function's values")
    return f


def _one_root(
    func: Any,
    x0: Any,
    fprime: Any,
    fprime2: Any,
    args: Any,
    x1: Any,
    tol: Any = _TOLERANCE,
    rtol: Any = 0.0,
    maxiter: Any = 50,
) -> Any:
    """Return the result, and the code of a warning or 0."""
    if tol <= 0 or operator.index(maxiter) < 1:
        raise ValueError("`tol` or `maxiter` is too small")
    x = start_of(x0)
    f, slope, bend = [_read(each, args, x) for each in (func, fprime, fprime2)]
    if slope is None:
        method, found = "secant", _by_secants(f, x, x1, tol, rtol, maxiter)
    else:
        method = "newton" if bend is None else "halley"
        found = _by_tangents(f, slope, bend, x, tol, rtol, maxiter)
    x, has_converged, code, steps, calls = found
    x = separate_roots(f, x, has_converged, tol + rtol * abs(x))
    outcome = CONVERGED if has_converged else NOT_CONVERGED
    return RootResult(x, outcome, steps, calls, method), code


def _many_roots(
    func: Any, x0: Any, fprime: Any, fprime2: Any, args: Any, tol: Any, maxiter: Any
) -> Roots:
    if tol <= 0 or operator.index(maxiter) < 1:
        raise ValueError("`tol` or `maxiter` is too small")
    x = start_of(x0)
    f, slope, bend = [_read(each, args, x) for each in (func, fprime, fprime2)]
    if slope is None:
        x, failed, moves, differs = _all_by_secants(f, x, tol, maxiter)
    else:
        x, failed, moves, differs = _all_by_tangents(f, slope, bend, x, tol, maxiter)
    is_flat = failed & ~moves
    if np.all(failed) and not np.any(is_flat):
        raise RuntimeError("all failed to converge")
    code = (
        SOME_FLAT * np.any(is_flat & differs) if np.any(is_flat) else SOME_FAILED * np.any(failed)
    )
    if code:
        warn(code, RuntimeWarning)
    return Roots(separate_roots(f, x, ~failed, tol), ~failed, is_flat)


@solver("scipy.optimize.newton")
def _newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = _TOLERANCE,
    maxiter: Any = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    if np.ndim(x0) and np.size(x0) > 1:
        roots = _many_roots(func, x0, fprime, fprime2, args, tol, maxiter)
        return roots if full_output else roots.root
    if np.ndim(x0):
        raise NotImplementedError("`x0` must be a number, or an array of more than one")
    found, code = _one_root(func, x0, fprime, fprime2, args, x1, tol, rtol, maxiter)
    if disp and not found.converged and (code or fprime is not None or found.iterations == maxiter):
        raise RuntimeError("Failed to converge.")
    if code:
        warn(code, RuntimeWarning)
    return (found.root, found) if full_output else found.root


def _difference(f: Any, x: Any, *args: Any) -> Any:
    later = x + _EPSILON**0.5 * (1.0 if x >= 0 else -1.0) * np.maximum(1.0, abs(x))
    return (f(later, *args) - f(x, *args)) / (later - x)


def _item(f: Any, position: int) -> Any:
    return lambda *given: f(*given)[position]


@solver("scipy.optimize.root_scalar")
def _root_scalar(
    f: Any,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: Any = None,
    rtol: Any = None,
    maxiter: Any = None,
    options: Any = None,
) -> Any:
    args, whole = packed(args), f
    if is_joint := fprime is True or fprime2 is True:  # `f` gives its slopes too
        f, fprime = _item(whole, 0), _item(whole, 1)
        fprime2 = _item(whole, 2) if fprime2 is True else fprime2
    fprime, fprime2 = [None if each is False else each for each in (fprime, fprime2)]
    named = (("xtol", xtol), ("rtol", rtol), ("maxiter", maxiter))
    settings = {name: value for name, value in named if value is not None}
    settings.update({} if options is None else options)
    if not method and bracket is not None:
        method = "brentq"
    elif not method and fprime is None:
        method = "newton" if x1 is None else "secant"
    elif not method:
        method = "newton" if fprime2 is None else "halley"
    method = method.lower()
    if method in METHODS and bracket is not None:
        found = bracketed(method, f, bracket[0], bracket[1], args, **settings)
    else:
        lacks_slopes = method == "halley" and (fprime is None or fprime2 is None)
        if method not in ("secant", "newton", "halley") or x0 is None or lacks_slopes:
            raise ValueError("this method is unknown, or lacks its bracket, start or slopes")
        if "xtol" in settings:
            settings["tol"] = settings.pop("xtol")
        slope = (lambda *given: _difference(f, *given)) if fprime is None else fprime
        slopes = None if method == "secant" else slope, fprime2 if method == "halley" else None
        found, code = _one_root(f, x0, *slopes, args, x1, **settings)
        if code:
            warn(code, RuntimeWarning)
    found._shares_calls = is_joint
    return found


@solver("scipy.optimize.fixed_point")
def _fixed_point(
    func: Any,
    x0: Any,
    args: Any = (),
    xtol: Any = 1e-8,
    maxiter: Any = 500,
    method: Literal["del2", "iteration"] = "del2",
) -> Any:
    x = start_of(x0)
    if not np.all(np.isfinite(x)):
        raise ValueError("array must not contain infs or NaNs")
    shape, f = np.shape(x), _read(func, args, x)
    steps, has_converged = 0, False
    while steps < maxiter and not has_converged:
        steps, new = steps + 1, f(x)
        if method == "del2":
            later = f(new)
            bend = later - 2 * new + x
            new = np.where(bend != 0, x - (new - x) ** 2 / bend, later)
        has_converged |= bool(np.all(np.abs(np.where(x != 0, (new - x) / x, new)) < xtol))
        x = new
    if not has_converged:
        raise RuntimeError("Failed to converge.")
    if not shape:
        return separate_roots(traced(lambda v: f(v) - v, x), x, True, xtol * abs(x))
    x = np.ravel(x)
    residual = traced(lambda v: np.reshape(f(v.reshape(shape)), v.shape) - v, x)
    return implicit(residual, x, reach_of(x, True), True).reshape(shape)
