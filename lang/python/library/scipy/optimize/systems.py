"""`fsolve` and `root`, for systems of equations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.callables import packed, shape_of, solver, traced
from chad.lang.python.library.scipy.optimize import in_scipy
from chad.lang.python.library.scipy.optimize.implicit import implicit
from chad.lang.python.library.scipy.optimize.results import Result


def start_of(x0: Any) -> Any:
    x = intrinsics.floats(x0)
    if x.dtype != np.float64:
        raise NotImplementedError("a solver's starting point must be float64; convert it")
    return x


def reach_of(x: Any, has_converged: Any) -> Any:
    """Return how far from `x` the true answer may be, given SciPy's loosest default tolerances."""
    size = np.abs(x)
    return np.where(has_converged, 1e-2 * size + 1e-3 * np.max(size, initial=1.0), -1.0)


def read(function: Any, x: Any, args: Any) -> Any:
    """Read an option that may be a callback. Return any other as it is."""
    if not intrinsics.is_function(function):
        return function
    return traced(lambda v: function(v, *args), x)


def with_slopes(function: Any, jac: Any, x: Any, args: Any) -> Any:
    """Return a function and its `jac` option, both read. `jac=True` says that it gives both."""
    if jac is not True:
        return read(function, x, args), read(jac, x, args)
    return traced(lambda v: function(v, *args)[0], x), traced(lambda v: function(v, *args)[1], x)


def plain(options: Any) -> Any:
    return {} if options is None else dict(options)


def _equations(f: Any, x: Any) -> Any:
    """Return the residuals as a function of a vector."""
    if math.prod(shape_of(f)) != np.size(x):
        raise NotImplementedError("there must be as many equations as unknowns")
    return traced(lambda v: np.reshape(f(v.reshape(x.shape)), v.shape), x.ravel())


@solver("scipy.optimize.fsolve")
def _fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: Any = 1.49012e-8,
    maxfev: Any = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: Any = 100,
    diag: Any = None,
) -> Any:
    start, args = np.ravel(start_of(x0)), packed(args)
    f = read(func, start, args)
    if math.prod(shape_of(f)) != len(start):
        raise TypeError("fsolve: the function must give as many numbers as it takes")
    counts, x = in_scipy.solved(
        in_scipy.fsolve,
        (start,),
        is_quiet=bool(full_output),
        func=f,
        x0=start,
        fprime=read(fprime, start, args),
        col_deriv=col_deriv,
        xtol=xtol,
        maxfev=maxfev,
        band=band,
        epsfcn=epsfcn,
        factor=factor,
        diag=diag,
    )
    residual = _equations(f, start)
    x = implicit(residual, x, reach_of(x, counts[0] != 0), True)
    if not full_output:
        return x
    found = Result(counts, fvec=residual(x))
    return x, found, found.status, found.message


@solver("scipy.optimize.root")
def _root(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = "hybr",
    jac: Any = None,
    tol: Any = None,
    *,
    options: Any = None,
) -> Any:
    start = start_of(x0)
    start = np.ravel(start) if method.lower() in ("hybr", "lm") else np.asarray(start)
    f, jac = with_slopes(fun, jac, start, packed(args))
    residual = _equations(f, start)
    given = {"method": method, "jac": jac, "tol": tol, "options": plain(options)}
    counts, x = in_scipy.solved(in_scipy.root, (start,), fun=f, x0=start, **given)
    x = np.ravel(x)
    x = implicit(residual, x, reach_of(x, counts[0] != 0), True)
    return Result(counts, x=x.reshape(start.shape), fun=residual(x))
