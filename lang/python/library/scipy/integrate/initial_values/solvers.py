"""The models of `solve_ivp` and `odeint`, which check their arguments as SciPy does.

Options that only help SciPy to be quick, such as `jac`, are accepted and not needed.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import integrate

from chad.lang.ir import rules
from chad.lang.ops.solver_warnings import STEPS_TOO_SMALL
from chad.lang.python.library import intrinsics
from chad.lang.python.library.arrays import atom_of
from chad.lang.python.library.scipy.callables import intrinsic, warn
from chad.lang.python.library.scipy.integrate.initial_values import fields, results
from chad.lang.python.library.scipy.integrate.initial_values.events import Event, until_stopped
from chad.lang.python.library.scipy.integrate.initial_values.grid import Problem
from chad.lang.python.library.scipy.integrate.initial_values.trajectory import Trajectory
from chad.lang.python.library.stand_ins.complex import complex_of
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import FUNCTIONS, MODELS, for_any, written
from chad.lang.python.values.state import ReaderState

# Whether each method is for stiff systems. LSODA finds that out as it goes.
_METHODS = (
    *((name, getattr(integrate, name), False) for name in ("RK23", "RK45", "DOP853")),
    *((name, getattr(integrate, name), True) for name in ("Radau", "BDF")),
    ("LSODA", integrate.LSODA, None),
)
_ODEINT_TOLERANCE = 1.49012e-8


def _is_stiff(method: Any) -> Any:
    for name, kind, is_stiff in _METHODS:
        if method == name if isinstance(method, str) else method is kind:
            return is_stiff
    if isinstance(method, type):
        raise NotImplementedError("`method` must be one of SciPy's own")
    raise ValueError("`method` must be RK23, RK45, DOP853, Radau, BDF or LSODA")


def _same(y: Any) -> Any:
    return y


def _as_complex(y: Any) -> Any:
    return complex_of(y[..., 0::2], y[..., 1::2])


def _as_reals(y: Any) -> Any:
    return np.stack([np.real(y), np.imag(y)], -1).ravel()


def _rates(given: Any, count: Any, kind: Any) -> Any:
    """Return what a right side gives as a vector. One number stands for each element."""
    found = np.asarray(given, kind)
    if found.size != count and found.size != 1:
        raise ValueError("the right side must give one number for each element of the state")
    return found.ravel()[np.arange(count) * (found.size != 1)]


def _tolerance(given: Any, count: Any, is_complex: Any) -> Any:
    found = np.asarray(given, float)
    if found.ndim and found.shape != (count,):
        raise ValueError("a tolerance must be a number, or have one for each element of the state")
    return np.repeat(found, 2) if is_complex and found.ndim else found


@intrinsic
def _slopes_from(state: ReaderState, value: Object, model: Object) -> Object:
    atoms = ([atom_of(state, each)] for each in (value, model))
    return state.wrap(rules.with_slopes_of(state.builder, *atoms)[0])


def _without_slopes_if(has_failed: Any, value: Any, path: Any) -> Any:
    """Give NaN for slopes to what a failed solve ends with, since that depends on its steps."""
    causes = np.sum(path.states[0]) + sum([np.sum(each) for each in path.field.varied])
    return _slopes_from(value, value + np.where(has_failed, np.nan * causes, 0.0))


def _check_times(times: Any, start: Any, end: Any) -> None:
    if times.ndim != 1:
        raise ValueError("`t_eval` must be a vector")
    if np.any((times < min(start, end)) | (times > max(start, end))):
        raise ValueError("the values in `t_eval` are not within `t_span`")
    if start != end and np.any(np.diff(times) * np.sign(end - start) <= 0):
        raise ValueError("the values in `t_eval` are not sorted, or some are repeated")


def _event(function: Any, arguments: Any, y: Any, unpacked: Any) -> Any:
    def level(t: Any, z: Any) -> Any:
        return np.asarray(function(t, unpacked(z), *arguments), float).reshape(())[()]

    direction, terminal = getattr(function, "direction", 0), getattr(function, "terminal", None)
    return Event(fields.field_of(level, y), direction, terminal)


@for_any("scipy.integrate.solve_ivp")
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: Any = None,
    max_step: Any = np.inf,
    min_step: Any = 0.0,
    jac: Any = None,
    jac_sparsity: Any = None,
    lband: Any = None,
    uband: Any = None,
) -> Any:
    is_stiff, y0, arguments = _is_stiff(method), np.asarray(y0), () if args is None else tuple(args)
    start, end = [np.float64(float(each)) for each in t_span]
    if y0.ndim != 1:
        raise ValueError("`y0` must be a vector")
    if not np.all(np.isfinite(y0)):
        raise ValueError("all elements of `y0` must be finite")
    if np.any(np.asarray(atol) < 0) or max_step <= 0:
        raise ValueError("`atol` and `max_step` must be positive")
    if first_step is not None and not 0 < first_step <= abs(end - start):
        raise ValueError("`first_step` must be positive, and within `t_span`")
    is_complex, count = np.iscomplexobj(y0), len(y0)
    packed, unpacked = (_as_reals, _as_complex) if is_complex else (_same, _same)

    def rates(t: Any, y: Any) -> Any:
        given = fun(t, unpacked(y)[:, None] if vectorized else unpacked(y), *arguments)
        return packed(_rates(given, count, complex if is_complex else float))

    y = np.array(packed(y0), float)
    problem = Problem(fields.field_of(rates, y), start, end, y, is_stiff)
    rtol, atol = [_tolerance(each, count, is_complex) for each in (rtol, atol)]
    problem.set_limits(rtol, atol, 0.0 if first_step is None else first_step, max_step)
    if t_eval is not None:
        t_eval = np.asarray(t_eval)
        _check_times(t_eval, start, end)
    if events is not None:
        listed = (events,) if intrinsics.is_function(events) else events
        problem.events = tuple([_event(each, arguments, y, unpacked) for each in listed])
    return _solution(problem, t_eval, dense_output, events is not None, unpacked)


def _solution(problem: Any, t_eval: Any, is_dense: Any, has_events: Any, unpacked: Any) -> Any:
    path = Trajectory(problem)
    end = problem.end if path.times[-1] == problem.end else path.times[-1]
    end, occurrences = until_stopped(problem.events, path, end)
    if t_eval is None:
        end, last = [_without_slopes_if(path.status < 0, it, path) for it in (end, path.state(end))]
        t, y = results.Ends(problem.start, end), results.Ends(unpacked(problem.y), unpacked(last))
    else:
        t = t_eval[: np.sum(path.direction * (t_eval - end) <= 0)].copy()
        y = unpacked(path.rows(t)).T
    found = results.Solution(t, y, path.status)
    if is_dense:
        found.sol = results.DenseOutput(path, problem.start, end, unpacked)
    if has_events:
        found.t_events = [times for times, _ in occurrences]
        found.y_events = [unpacked(rows) for _, rows in occurrences]
    return found


@written("scipy.integrate.odeint")
def _odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    hmin: Any = 0.0,
    ixpr: Any = 0,
    mxstep: Any = 0,
    mxhnil: Any = 0,
    mxordn: Any = 12,
    mxords: Any = 5,
    printmessg: Any = 0,
    tfirst: Any = False,
) -> Any:
    y, times = np.atleast_1d(np.array(y0, float)), np.asarray(t, float)
    if not isinstance(args, tuple):
        raise NotImplementedError("`args` must be a tuple, as in `args=(rate,)`")
    if y.ndim != 1 or times.ndim != 1:
        raise ValueError("`y0` and `t` must be vectors")
    if not (np.all(np.diff(times) >= 0) or np.all(np.diff(times) <= 0)):
        raise ValueError("the values in `t` must be sorted, in either direction")

    def rates(s: Any, z: Any) -> Any:
        found = np.asarray(func(s, z, *args) if tfirst else func(z, s, *args), float)
        if found.ndim > 1 or found.size != len(y):
            raise RuntimeError("the right side must give one number for each element of the state")
        return _rates(found, len(y), float)

    problem = Problem(fields.field_of(rates, y), times[0], times[-1], y, None)
    given = [_ODEINT_TOLERANCE if each is None else each for each in (rtol, atol)]
    rtol, atol = [_tolerance(each, len(y), False) for each in given]
    problem.set_limits(rtol, atol, abs(h0), hmax if hmax > 0 else np.inf)
    path = Trajectory(problem)
    warn(STEPS_TOO_SMALL if path.status < 0 else 0, integrate.ODEintWarning)
    is_reached = path.direction * (times - path.times[-1]) <= 0
    rows = path.rows(np.where(is_reached, times, times[0]))
    rows = rows * np.where(is_reached, 1.0, np.nan)[:, None]
    return (rows, results.Report(path.status < 0)) if full_output else rows


def _unless_left_to_scipy(
    name: str, state: ReaderState, /, *arguments: Object, **keywords: Object
) -> Object:
    """Refuse a solve that nothing differentiated reaches, so that CPython makes it.

    Without a derivative that would be any solve. Then only one that gives its grid is refused.
    """
    host, values = state.host, [*arguments, *keywords.values()]
    if host.is_at_top and host.can_run(values):
        has_times = len(arguments) > 4 or not {"t_eval", "dense_output"}.isdisjoint(keywords)
        if host.is_differentiating or not (has_times or name.endswith("odeint")):
            if host.can_run_whole(values):
                state.fail("this solve is left to SciPy")
    return MODELS[name].call(state, *arguments, **keywords)


for _name in ("scipy.integrate.solve_ivp", "scipy.integrate.odeint"):
    FUNCTIONS[_name] = Builtin(_name, partial(_unless_left_to_scipy, _name))
