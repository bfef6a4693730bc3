"""Minimise a function, and keep the best parameters whatever ends the run."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from numbers import Integral
from types import FunctionType
from typing import TYPE_CHECKING, Any, Unpack, cast

import click

from chad import _api
from chad._calling.bound import bind
from chad._calling.compiling import configured
from chad._calling.function import Function
from chad._calling.options import Options, check_choice
from chad._calling.trap import trap_nan as trapping
from chad._fitting import OPTIMIZERS
from chad._fitting.adam import check_number
from chad._fitting.bounds import set_bounds
from chad._fitting.descent import Descent
from chad._fitting.evaluation import Evaluation
from chad._fitting.objective import NotFiniteError, Objective
from chad._fitting.programs import joined, lengths_of
from chad._fitting.result import Details, Fit
from chad._fitting.search import MOST_FOR_HESSIAN, Search
from chad._fitting.uncertainty import estimate
from chad.interp.blas_threads import ONE_THREAD
from chad.lang.errors import Error, InputError, RunError
from chad.lang.parameters import Wrt

if TYPE_CHECKING:
    from chad._fitting.sparse_evaluation import SparseEvaluation

_MOST_FOR_JACOBIAN = 500  # parameters
_FUNCTIONS_KEPT = 4
_MOST_ELEMENTS = 1 << 25  # of a Jacobian


def fit(
    f: Callable[..., Any],
    /,
    *arguments: Any,
    wrt: Wrt = 0,
    bounds: Any = None,
    likelihood: bool = False,
    optimizer: str = "auto",
    steps: int = 1000,
    lr: float | None = None,
    tolerance: float | None = None,
    batch: int | None = None,
    over: Wrt = (),
    seed: int = 0,
    resume: Fit | None = None,
    trap_nan: bool = False,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Minimise `f(*arguments)` over the parameters in `wrt`, starting from their given values.

    `f` gives a loss, or an array of residuals, whose sum of squares is then the loss.

    bounds: a pair of the lower and the upper bounds, each a number or shaped like the parameters.
    likelihood: the loss is a negative log-likelihood, so the result has standard errors.
    optimizer: "least_squares", "newton", "lbfgs", or "adam" at the rate `lr` (0.01). By default
        it is Adam if `lr` or `batch` is given, and else whichever of SciPy's suits the problem.
    tolerance: it has converged when the gradient's norm is this small. By default it has when it
        is at a minimum, whatever the scales of the loss and the parameters.
    batch, over, seed: each step of Adam sees `batch` random rows of the parameters in `over`.
    resume: an earlier result of Adam, whose last step to go on from.
    trap_nan: say which line made a NaN.
    progress: whether to show a bar on standard error. By default, if that is a terminal.

    The other options are those of `grad`. Ctrl-C, a NaN or a failed check ends the run with a
    warning, and the result has the best parameters so far.
    """
    if resume is not None and not getattr(resume, "adam", None):
        raise Error("`resume` takes a result of Adam; for another, start from its `params`")
    if resume and optimizer not in ("auto", "adam"):
        raise Error(f"`resume` is for Adam; for {optimizer}, start from the result's `params`")
    optimizer = "adam" if resume else optimizer
    settings = Settings(
        optimizer, steps, lr, tolerance, batch, over, seed, trap_nan, likelihood, progress
    )
    saved = dict(resume.adam or {}) if resume else {}
    saved.pop("checksum", None)  # it goes on wherever the arguments start
    result = run(f, arguments, {}, wrt, settings, options, bounds, saved)
    if result.stopped:
        warnings.warn(why_stopped(result), stacklevel=2)
    return result


def why_stopped(result: Fit) -> str:
    cause = result.stopped if isinstance(result.stopped, Error) else "interrupted"
    return f"{cause}\nstopped after step {result.steps}, with the best parameters so far"


@dataclass(frozen=True)
class Settings:
    optimizer: str
    steps: int
    lr: float | None
    tolerance: float | None
    batch: int | None
    over: Wrt
    seed: int
    trap_nan: bool
    likelihood: bool
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        for name, least in (("steps", 0), ("seed", 0), ("batch", 1)):
            value = getattr(self, name)
            if (name, value) != ("batch", None) and not (
                isinstance(value, Integral) and int(value) >= least
            ):
                raise Error(f"`{name}` must be a whole number of at least {least}, not {value!r}")
        check_number("lr", self.lr or 0, 0)
        check_number("tolerance", self.tolerance or 0, 0)
        if (self.batch is None) != (self.over in ((), [])):
            raise Error("`batch` and `over` go together")
        if self.optimizer not in ("auto", "adam") and (self.batch or self.lr is not None):
            problem = f"{self.optimizer} needs all the data, and no rate"
            raise Error(f"`batch` and `lr` are for Adam; {problem}")

    @property
    def is_adam(self) -> bool:
        return self.optimizer == "adam" or self.batch is not None or self.lr is not None


def run(
    f: Callable[..., Any],
    arguments: tuple[Any, ...],
    named: dict[str, Any],
    wrt: Wrt,
    settings: Settings,
    options: Options,
    bounds: Any = None,
    saved: dict[str, Any] | None = None,
) -> Fit:
    """`saved` is the state that Adam goes on from."""
    function, is_several = _compiled(f, options), isinstance(wrt, tuple | list)
    whole = bind(function, arguments, named, wrt)
    stopped: BaseException | None = None
    with _watching(settings) as watch:
        has_aux = options.get("has_aux", False)
        objective = Objective(function, whole, whole.names(wrt), has_aux, settings.tolerance, watch)
        if bounds is not None:
            set_bounds(objective, bounds, is_several)
        if settings.batch:
            objective.in_batches(settings.batch, settings.over)
        is_small, evaluation = _is_small(objective), Evaluation(objective)
        optimizer = _chosen(objective, settings, is_small)
        sparse = None if is_small else _sparse(objective, settings, optimizer)
        if sparse and sparse.is_used and optimizer == "lbfgs":
            optimizer = "least_squares"
        runner: Descent | Search
        if optimizer == "adam":
            runner = Descent(objective, settings.lr, settings.seed, saved)
        else:
            evaluate = sparse if sparse and sparse.is_used else _evaluator(evaluation, optimizer)
            runner = Search(objective, settings.steps, evaluate)
        try:
            if isinstance(runner, Descent):
                runner.run(settings.steps)
            else:
                _search(runner, optimizer, sparse)
        except NotFiniteError as error:
            stopped = _not_finite(function, objective, error.leaves, settings.trap_nan, options)
        except (KeyboardInterrupt, RunError) as error:
            if not len(objective.curve.points()):  # then there is nothing to keep
                raise
            stopped = error
    if sparse and sparse.is_used and optimizer == "lbfgs":
        optimizer = "newton"
    verdict = runner.verdict
    if objective.is_within_tolerance():
        verdict = "the gradient is within the tolerance"
    best = getattr(runner, "best", None)
    has_errors = objective.residuals or settings.likelihood
    errors = partial(estimate, objective, evaluation, best) if has_errors else None
    params = objective.nested(joined(objective.best))
    return Fit(
        objective.value,
        params if is_several else params[0],
        objective.steps,
        objective.norm,
        bool(verdict) and not stopped,
        objective.curve.points(),
        stopped,
        optimizer,
        _reason(verdict, stopped, objective.steps >= settings.steps),
        runner.state() if isinstance(runner, Descent) else None,
        _details=Details(objective, is_several, errors, is_small, best and best.residuals),
    )


def _compiled(f: Callable[..., Any], options: Options) -> Function:
    """Reuse the compiled function of a recent fit, since the disk cache is slow beside a fit."""
    is_plain = all(isinstance(each, str | int | None) for each in options.values())
    if is_plain and isinstance(f, FunctionType | Function):
        return _recent(f, **options)
    return configured(f, options)


@lru_cache(_FUNCTIONS_KEPT, typed=True)
def _recent(f: Callable[..., Any], /, **options: Any) -> Function:
    return configured(f, cast(Options, options))


def _is_small(objective: Objective) -> bool:
    """Tell whether a dense matrix of derivatives is affordable."""
    if objective.size > _MOST_FOR_JACOBIAN or not objective.residuals:
        return objective.size <= _MOST_FOR_JACOBIAN
    rows = sum(lengths_of(objective.whole.flat, objective.whole.leaves, objective.residuals))
    return rows * objective.size <= _MOST_ELEMENTS


def _chosen(objective: Objective, settings: Settings, is_small: bool) -> str:
    name, location = f"`{objective.whole.flat}`", objective.whole.location
    if settings.likelihood and objective.residuals:
        problem = f"{name} gives an array, which is taken for residuals, and not for a likelihood"
        raise InputError(f"{problem}; return the sum of the negative log-likelihoods", location)
    if settings.optimizer == "least_squares" and not objective.residuals:
        raise InputError(f"{name} gives a loss, and least squares needs residuals", location)
    if not objective.size:
        raise InputError("the arrays to fit are all empty", location)
    if settings.is_adam:
        return "adam"
    if settings.optimizer != "auto":
        return settings.optimizer
    if objective.residuals:
        return "least_squares" if is_small else "lbfgs"
    is_precise = objective.rounding <= sys.float_info.epsilon
    return "newton" if is_precise and objective.size <= MOST_FOR_HESSIAN else "lbfgs"


def _sparse(objective: Objective, settings: Settings, optimizer: str) -> SparseEvaluation | None:
    """Return the evaluation with sparse derivatives for a large problem, if it may be used.

    The Hessian of a loss is slow to compile, so `auto` leaves it until L-BFGS has been tried.
    """
    is_later = settings.optimizer == "auto" and not objective.residuals
    is_rough = objective.rounding > sys.float_info.epsilon
    if optimizer == "adam" or settings.optimizer == "lbfgs" or (is_later and is_rough):
        return None
    from chad._fitting.sparse_evaluation import SparseEvaluation  # SciPy is slow to import

    of_residuals = bool(objective.residuals) and optimizer != "newton"
    found = SparseEvaluation(objective, of_residuals)
    return found if is_later or found.try_out() else None


def _evaluator(evaluation: Evaluation, optimizer: str) -> Callable[[Any], Any]:
    dense = {"least_squares": evaluation.with_jacobian, "newton": evaluation.with_hessian}
    return dense.get(optimizer, evaluation.with_gradient)


def _search(search: Search, optimizer: str, sparse: SparseEvaluation | None) -> None:
    from chad._fitting import lbfgs, sparse_newton, trust_regions  # SciPy is slow to import

    if sparse and sparse.is_used:
        search.run([sparse_newton.descend, *[lbfgs.descend] * (optimizer == "newton")])
    elif optimizer == "least_squares":
        search.run([trust_regions.least_squares])
    elif optimizer == "newton":  # L-BFGS gets further along a kink
        search.run([trust_regions.newton, lbfgs.descend])
    else:  # its vector operations gain nothing from threads, which would then spin beside ours
        with nullcontext() if search.objective.backend == "numpy" else ONE_THREAD:
            search.run(sparse.after_lbfgs(search.steps) if sparse else [lbfgs.descend])


def _reason(verdict: str, stopped: BaseException | None, is_at_limit: bool) -> str:
    if stopped:
        return stopped.message if isinstance(stopped, Error) else "it was interrupted"
    if verdict or is_at_limit:
        return verdict or "it has taken all the steps that `steps` allows"
    return "no step lowers the loss, as at a kink, on a plateau or with too small a tolerance"


def _not_finite(
    f: Callable[..., Any],
    objective: Objective,
    leaves: list[Any],
    trap: bool,
    options: Options,
) -> RunError:
    try:
        if trap:
            arguments, named = objective.whole.call(leaves)
            derive: Any = _api.jacobian if objective.residuals else _api.value_and_grad
            if objective.residuals:
                trapping(f)(*arguments, **named)
            trapping(derive(f, tuple(objective.names), **options))(*arguments, **named)
    except RunError as error:
        return error
    advice = "" if trap else "; trap-nan finds the line that makes a NaN"
    return RunError(
        f"the loss or its gradient is NaN or infinite{advice}", objective.whole.location
    )


@contextmanager
def _watching(settings: Settings) -> Iterator[Callable[[int, float], object]]:
    shown = sys.stderr.isatty() if settings.progress is None else settings.progress
    if not (shown and settings.steps):
        yield lambda step, loss: None
        return
    bar: Any = click.progressbar(
        length=settings.steps,
        label="fit",
        show_pos=True,
        item_show_func=lambda loss: loss,
        file=sys.stderr,
    )
    with bar:
        yield lambda step, loss: bar.update(step - bar.pos, f"loss {loss:.6g}")
