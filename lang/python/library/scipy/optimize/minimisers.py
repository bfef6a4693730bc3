"""The minimisers. A minimum is a root of the gradient, apart from the unknowns held at a bound."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.derivatives import declared_parameters
from chad.lang.python.library.scipy.callables import (
    intrinsic,
    packed,
    shape_of,
    slopeless,
    solver,
    traced,
)
from chad.lang.python.library.scipy.optimize import in_scipy
from chad.lang.python.library.scipy.optimize.implicit import gradient, hessian, implicit
from chad.lang.python.library.scipy.optimize.results import Result
from chad.lang.python.library.scipy.optimize.systems import (
    plain,
    reach_of,
    read,
    start_of,
    with_slopes,
)
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import ReaderState

_BOUNDED = ("nelder-mead", "powell", "l-bfgs-b", "tnc", "slsqp", "cobyla", "cobyqa", "trust-constr")


def _minimum(objective: Any, x: Any, has_converged: Any, lower: Any, upper: Any) -> Any:
    """Return the vector `x` at which a solver has stopped, with its slopes."""
    f, reach = traced(objective, x), reach_of(x, has_converged)
    if lower is None:
        return implicit(traced(lambda v: gradient(f, v), x), x, reach, True)
    # Some methods stop just short of a bound. It holds an unknown if a step would go past it.
    slope = gradient(f, x)
    aim = x - slope / np.abs(np.diagonal(hessian(f, x)))
    is_held = (aim < lower) | (aim > upper) | (lower == upper)
    bound = np.where(slope > 0, lower, upper)
    conditions = traced(lambda v: np.where(is_held, v - bound, gradient(f, v)), x)
    return implicit(conditions, x, reach, True)


def _limits(bounds: Any, x: Any) -> Any:
    """Return the lower and the upper bounds as vectors, given a `Bounds` or a pair."""
    if hasattr(bounds, "lb") and np.any(bounds.keep_feasible):
        raise NotImplementedError("`keep_feasible` is not supported")
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    return [np.broadcast_to(np.asarray(each, float), x.shape) for each in pair]


@solver("scipy.optimize.minimize")
def _minimize(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    *,
    bounds: Any = None,
    constraints: Any = (),
    tol: Any = None,
    options: Any = None,
) -> Any:
    start, args, lower, upper = np.atleast_1d(start_of(x0)), packed(args), None, None
    if constraints is not None and not (isinstance(constraints, (list, tuple)) and not constraints):
        raise NotImplementedError("a minimum with `constraints` has no rule; only bounds have one")
    if start.ndim != 1:
        raise ValueError("'x0' must only have one dimension.")
    if bounds is not None:
        if method is not None and method.lower() not in _BOUNDED:
            raise NotImplementedError("this method cannot handle bounds; leave them out")
        if not hasattr(bounds, "lb"):
            lows = [-math.inf if each[0] is None else each[0] for each in bounds]
            bounds = lows, [math.inf if each[1] is None else each[1] for each in bounds]
        lower, upper = _limits(bounds, start)
    f, jac = with_slopes(fun, jac, start, args)
    given = {"fun": f, "jac": jac, "hess": read(hess, start, args), "method": method, "tol": tol}
    counts, x = in_scipy.solved(
        in_scipy.minimize,
        (start,),
        x0=start,
        lower=lower,
        upper=upper,
        options=plain(options),
        **given,
    )
    x = _minimum(lambda v: np.sum(f(v)), x, counts[0] != 0, lower, upper)
    return Result(counts, x=x, fun=np.sum(f(x)))


@solver("scipy.optimize.minimize_scalar")
def _minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: Any = None,
    options: Any = None,
) -> Any:
    f = read(lambda *given: np.float64(fun(*given)), np.float64(0), packed(args))
    given = {"bracket": bracket, "bounds": bounds, "method": method, "tol": tol}
    counts, x = in_scipy.solved(
        in_scipy.minimize_scalar, (0.0,), fun=f, options=plain(options), **given
    )
    x = np.array([x])
    lower, upper = (None, None) if bounds is None else _limits(bounds, x)
    x = _minimum(lambda v: f(v[0]), x, counts[0] != 0, lower, upper)[0]
    return Result(counts, x=x, fun=f(x))


def _cost(residuals: Any, loss: Any, scale: Any) -> Any:
    z = (residuals / scale) ** 2
    if loss == "soft_l1":
        z = 2 * (np.sqrt(1 + z) - 1)
    elif loss == "huber":
        z = np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1)
    elif loss == "cauchy":
        z = np.log1p(z)
    elif loss == "arctan":
        z = np.arctan(z)
    elif loss != "linear":
        raise NotImplementedError("`loss` must be one of SciPy's own, given by its name")
    return 0.5 * scale**2 * np.sum(z)


def _fitted(residuals: Any, x: Any, has_converged: Any, options: Any) -> Any:
    """Return the minimum of the cost of `least_squares` with these options, and that cost."""
    loss, scale = options.get("loss", "linear"), options.get("f_scale", 1.0)
    lower, upper = options.get("bounds", (None, None))
    x = _minimum(lambda v: _cost(residuals(v), loss, scale), x, has_converged, lower, upper)
    return x, _cost(residuals(x), loss, scale)


@solver("scipy.optimize.least_squares")
def _least_squares(fun: Any, x0: Any, **options: Any) -> Any:
    start, args = np.atleast_1d(start_of(x0)), options.pop("args", ())
    named = plain(options.pop("kwargs", None))
    if "callback" in options or "workers" in options:
        raise NotImplementedError("`callback` and `workers` are not supported; leave them out")
    if start.ndim != 1:
        raise ValueError("`x0` must have at most 1 dimension.")
    if "bounds" in options:
        options["bounds"] = tuple(_limits(options["bounds"], start))
    f = traced(lambda v: np.atleast_1d(fun(v, *args, **named)), start)
    jac = slopes = options.pop("jac", "2-point")
    if intrinsics.is_function(jac):
        slopes = traced(lambda v: jac(v, *args, **named), start)
    likes = start, np.zeros((shape_of(f)[0], len(start))), start, 0.0, start
    counts, x, jacobian, slope, optimality, held = in_scipy.solved(
        in_scipy.least_squares, likes, fun=f, x0=start, jac=slopes, options=options
    )
    x, cost = _fitted(f, x, counts[0] != 0, options)
    estimates = {"jac": jacobian, "grad": slope, "optimality": optimality}
    fields = {name: slopeless(each, x, f"`{name}`") for name, each in estimates.items()}
    return Result(counts, x=x, cost=cost, fun=f(x), active_mask=held.astype(int), **fields)


@intrinsic
def _count_of_parameters(state: ReaderState, f: Object) -> Object:
    names = [*declared_parameters(f), "*"]
    return next(at for at, each in enumerate(names) if each.startswith("*")) - 1


def _whitened(residuals: Any, sigma: Any) -> Any:
    if sigma is None:
        return residuals
    if np.ndim(sigma) == 2:
        return intrinsics.solve_lower(np.linalg.cholesky(sigma), residuals)
    return residuals / np.asarray(sigma)


@solver("scipy.optimize.curve_fit")
def _curve_fit(f: Any, xdata: Any, ydata: Any, **options: Any) -> Any:
    if options.pop("full_output", False) or options.get("nan_policy") is not None:
        raise NotImplementedError("`full_output` and `nan_policy` are not supported")
    p0, jac = options.get("p0"), options.pop("jac", None)
    count = _count_of_parameters(f) if p0 is None else np.size(p0)
    positions, ydata = intrinsics.counted(count), np.asarray(ydata, float)
    if not positions:
        raise ValueError("Unable to determine number of fit parameters.")
    if isinstance(xdata, (list, tuple, np.ndarray)):
        xdata = np.asarray(xdata, float)
        if options.get("check_finite") is not False and not np.all(np.isfinite(xdata)):
            raise ValueError("array must not contain infs or NaNs")
    like = np.ones(len(positions))
    if "bounds" in options:
        options["bounds"] = tuple(_limits(options["bounds"], like))
    if p0 is None:  # SciPy would count the parameters of the driver's function
        lower, upper = options.get("bounds", (-math.inf * like, math.inf * like))
        one_sided = np.where(
            np.isfinite(lower), lower + 1, np.where(upper < math.inf, upper - 1, 1)
        )
        options["p0"] = np.where(np.isfinite(upper - lower), 0.5 * (lower + upper), one_sided)

    def of_vector(function: Any) -> Any:
        return traced(lambda v: function(xdata, *[v[k] for k in positions]), like)

    model, slopes = of_vector(f), of_vector(jac) if intrinsics.is_function(jac) else jac
    _, x, covariance = in_scipy.solved(
        in_scipy.curve_fit,
        (like, np.outer(like, like)),
        f=model,
        ydata=ydata,
        jac=slopes,
        options=options,
    )
    x, _ = _fitted(lambda v: _whitened(model(v) - ydata, options.get("sigma")), x, True, options)
    return x, slopeless(covariance, x, "the covariance from `curve_fit`")
