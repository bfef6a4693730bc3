"""Minimise a function, and keep the best parameters whatever ends the run."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Unpack

import click
import numpy as np

from chad import _api
from chad._calling.bound import bind
from chad._calling.compiling import configured
from chad._calling.options import Options, check_choice
from chad._calling.trap import trap_nan as trapping
from chad._fitting import OPTIMIZERS
from chad._fitting.adam import Adam, check_number
from chad._fitting.descent import descend
from chad._fitting.objective import NotFiniteError, Objective
from chad.lang.errors import Error, RunError
from chad.lang.parameters import Wrt


@dataclass(frozen=True)
class Fit:
    """The best parameters of a run, with their loss on all the data and the norm of its gradient.

    `params` is like the gradient for `wrt`: one argument, or a tuple of them. `curve` has rows of
    a step and its loss, for at most 2,048 steps. `stopped` is what ended the run early, if
    anything did: a `chad.RunError`, or a `KeyboardInterrupt`.
    """

    value: float
    params: Any
    steps: int
    gradient_norm: float
    converged: bool
    curve: Any = field(repr=False)
    stopped: BaseException | None = None


def fit(
    f: Callable[..., Any],
    /,
    *arguments: Any,
    wrt: Wrt = 0,
    optimizer: str = "adam",
    steps: int = 1000,
    lr: float | None = None,
    tolerance: float | None = None,
    batch: int | None = None,
    over: Wrt = (),
    seed: int = 0,
    trap_nan: bool = False,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Minimise `f(*arguments)` over the parameters in `wrt`, starting from their given values.

    optimizer: "adam", at the rate `lr` (0.01), or "lbfgs".
    tolerance: it has converged when the gradient's norm is this small. By default that is 1e-6,
        or less for a loss on a tiny scale, or when L-BFGS is at a minimum as far as floats show.
    batch, over, seed: each step of Adam sees `batch` random rows of the parameters in `over`.
    trap_nan: say which line made a NaN.
    progress: whether to show a bar on standard error. By default, if that is a terminal.

    The other options are those of `grad`. Ctrl-C, a NaN or a failed check ends the run with a
    warning, and the result has the best parameters so far.
    """
    settings = Settings(optimizer, steps, lr, tolerance, batch, over, seed, trap_nan, progress)
    result = run(f, arguments, {}, wrt, settings, options)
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
        if self.optimizer == "lbfgs" and (self.batch or self.lr is not None):
            raise Error("`batch` and `lr` are for Adam; L-BFGS needs all the data, and no rate")


def run(
    f: Callable[..., Any],
    arguments: tuple[Any, ...],
    named: dict[str, Any],
    wrt: Wrt,
    settings: Settings,
    options: Options,
) -> Fit:
    function = configured(f, options)
    whole = bind(function, arguments, named, wrt)
    stopped: BaseException | None = None
    at_limit = False
    with _watching(settings) as watch:
        objective = Objective(function, whole, whole.names(wrt), settings.tolerance, watch)
        objective.require_float(options.get("has_aux", False))
        if settings.batch:
            objective.in_batches(settings.batch, settings.over)
        try:
            if settings.optimizer == "adam":
                adam = Adam() if settings.lr is None else Adam(settings.lr)
                descend(objective, adam, settings.steps, settings.seed)
            else:
                from chad._fitting.lbfgs import minimise  # SciPy is slow to import

                at_limit = minimise(objective, settings.steps)
        except NotFiniteError as error:
            stopped = _not_finite(function, objective, error.args[0], settings.trap_nan, options)
        except (KeyboardInterrupt, RunError) as error:
            if not len(objective.curve.points()):  # then there is nothing to keep
                raise
            stopped = error
    for point in objective.candidates:
        with suppress(RunError, KeyboardInterrupt):
            objective.evaluate(point)
    leaves = objective.leaves_at([np.asarray(each) for each in objective.best])
    params = tuple(whole.value(name, leaves) for name in objective.names)
    converged = objective.is_within_tolerance() or (at_limit and settings.tolerance is None)
    return Fit(
        objective.value,
        params if isinstance(wrt, tuple | list) else params[0],
        objective.steps,
        objective.norm,
        converged and not stopped,
        objective.curve.points(),
        stopped,
    )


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
            trapping(_api.value_and_grad(f, tuple(objective.names), **options))(*arguments, **named)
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
