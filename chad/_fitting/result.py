"""What a fit gives, and its printed report."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from chad._fitting.objective import Objective
from chad._fitting.programs import joined
from chad._fitting.uncertainty import Uncertainty
from chad.lang import nested
from chad.lang.errors import Error, counted, printable

_MOST_ROWS = 50  # of parameters in a report
_MOST_PAIRS = 10
_STRONG = 0.9  # correlation
_NO_ERRORS = (
    "a loss has no standard errors, since its scale is arbitrary; return an array of residuals,"
    " or pass `likelihood=True` if the loss is a negative log-likelihood"
)


class Details:
    """The parts of a result that are computed only when they are asked for."""

    def __init__(
        self,
        objective: Objective,
        is_several: bool,
        estimate: Callable[[], Uncertainty] | None,
        is_small: bool,
        residuals: Any,
    ) -> None:
        """`is_small` says that the errors are cheap enough for a report or a saved fit."""
        self._objective: Objective | None = objective
        self._is_several, self._estimate, self._residuals = is_several, estimate, residuals
        self._lacking = _NO_ERRORS
        self.shows_errors = estimate is not None and is_small
        self.is_least_squares = bool(objective.residuals)

    def __getstate__(self) -> dict[str, Any]:
        """Give what a pickle or a copy keeps, which is neither the function nor its data."""
        for name in ["table", "residuals", *["stderr", "names"] * self.shows_errors]:
            getattr(self, name)
        lacking = "ask for the errors of a large fit before copying it"
        changes = {"_lacking": lacking} if self._estimate else {}
        return vars(self) | {"_objective": None, "_estimate": None} | changes

    @property
    def _source(self) -> Objective:
        if self._objective is None:
            raise Error("ask for this before copying the fit", None, AttributeError)
        return self._objective

    @cached_property
    def uncertainty(self) -> Uncertainty:
        if self._estimate is None:
            raise Error(self._lacking, None, AttributeError)
        return self._estimate()

    @cached_property
    def stderr(self) -> Any:
        errors = np.sqrt(np.diagonal(self.uncertainty.covariance))
        found = nested.map_leaves(_if_float, self._source.nested(errors))
        return found if self._is_several else found[0]

    @cached_property
    def names(self) -> list[str]:
        return [*map(self._source.entry_name, range(self._source.size))]

    @cached_property
    def undetermined(self) -> list[str]:
        return [self.names[at] for at in np.flatnonzero(self.uncertainty.undetermined)]

    @cached_property
    def residuals(self) -> Any:
        if self._residuals is not None or not self.is_least_squares:
            return self._residuals
        objective = self._source
        if not math.isfinite(objective.value):
            return None
        bound, data = objective.call_at(objective.best)
        return joined(bound.flat.compiled(objective.backend)(*data)[: len(objective.residuals)])

    @cached_property
    def table(self) -> list[str]:
        """The lines of the report that are about the parameters."""
        objective = self._source
        values = joined(objective.best)
        errors = np.sqrt(np.diagonal(self.uncertainty.covariance)) if self.shows_errors else None
        rows = []
        for at, value in enumerate(values[:_MOST_ROWS]):
            lower, upper = objective.lower[at], objective.upper[at]
            note = {lower: "at its lower bound", upper: "at its upper bound"}.get(value, "")
            error = math.nan if errors is None else errors[at]
            shown = "" if math.isnan(error) else f"+/- {error:.3g}"
            cells = objective.entry_name(at), _number(value, error), shown
            rows.append((*cells, "fixed" if lower == upper else note))
        a, b, c = (max((len(row[k]) for row in rows), default=0) for k in range(3))
        lines = [f"  {row[0]:{a}}  {row[1]:>{b}} {row[2]:{c}}  {row[3]}".rstrip() for row in rows]
        if len(values) > _MOST_ROWS:
            lines.append(f"  and {len(values) - _MOST_ROWS:,} more")
        return lines + ([] if errors is None else self._remarks(errors))

    def _remarks(self, errors: Any) -> list[str]:
        lines, names, lost = [], self.names, self.undetermined
        if (freedom := self.uncertainty.freedom) == 0:
            lines.append("No residuals are left over to estimate the errors from.")
        elif freedom:
            deviation = math.sqrt(self._source.value / freedom)
            degrees = counted(freedom, "degree")
            lines.append(f"Residual standard deviation {deviation:.4g}, with {degrees} of freedom")
        if lost:
            listed = ", ".join(lost[:_MOST_ROWS]) + " and more" * (len(lost) > _MOST_ROWS)
            problem = "do not determine" if len(lost) == 1 else "cannot tell apart or determine"
            lines.append(f"The data {problem} {listed}.")
        with np.errstate(all="ignore"):
            correlations = np.triu(self.uncertainty.covariance / errors / errors[:, None], 1)
        pairs = np.argwhere(np.abs(correlations) >= _STRONG).tolist()
        pairs.sort(key=lambda pair: -abs(correlations[*pair]))
        lines += ["Strong correlations:"] * bool(pairs)
        lines += [f"  {correlations[a, b]:+.4f}  {names[a]}, {names[b]}" for a, b in pairs][
            :_MOST_PAIRS
        ]
        return lines + [f"  and {len(pairs) - _MOST_PAIRS:,} more"] * (len(pairs) > _MOST_PAIRS)


def _if_float(leaf: Any) -> Any:
    return leaf if np.asarray(leaf).dtype.kind == "f" else None


def _number(value: float, error: float) -> str:
    """Show six digits, or as many as reach the second digit of the error."""
    is_sharp = 0 < error < abs(value) < math.inf
    digits = math.ceil(math.log10(abs(value)) - math.log10(error)) + 2 if is_sharp else 0
    return f"{value:.{min(max(digits, 6), 15)}g}"


@dataclass(frozen=True)
class Fit:
    """The best parameters of a run, with their loss on all the data and the norm of its gradient.

    `params` is like the gradient for `wrt`: one argument, or a tuple of them. The loss of residuals
    is the sum of their squares. `curve` has rows of a step and its loss, for at most 2,048 steps.
    `stopped` is what ended the run early, if anything did: a `chad.RunError`, or a
    `KeyboardInterrupt`. `reason` says in words why the run ended, and `str` gives a report.
    """

    value: float
    params: Any
    steps: int
    gradient_norm: float
    converged: bool
    curve: Any = field(repr=False)
    stopped: BaseException | None = None
    optimizer: str = "adam"
    reason: str = ""
    adam: dict[str, Any] | None = field(default=None, repr=False)  # what Adam resumes from
    _details: Details = field(kw_only=True, repr=False, compare=False)

    @property
    def stderr(self) -> Any:
        """The standard errors, nested like `params`."""
        return self._details.stderr

    @property
    def covariance(self) -> Any:
        """The covariance matrix of the parameters, in the order of `names`."""
        return self._details.uncertainty.covariance

    @property
    def names(self) -> list[str]:
        """The name of each number in `params`, such as `p.rates[0]`."""
        return self._details.names

    @property
    def undetermined(self) -> list[str]:
        """The names of the parameters that the data cannot tell apart."""
        return self._details.undetermined

    @property
    def residuals(self) -> Any:
        """The residuals as one vector, or None if the function gives a loss."""
        return self._details.residuals

    def __str__(self) -> str:
        outcome = "Converged" if self.converged else "Not converged"
        loss = "Sum of squares" if self._details.is_least_squares else "Loss"
        lines = [
            f"{outcome} after {counted(self.steps, 'step')} of {self.optimizer}: {self.reason}.",
            f"{loss} {self.value:.10g}",
            *self._details.table,
        ]
        return "\n".join(map(printable, lines))
