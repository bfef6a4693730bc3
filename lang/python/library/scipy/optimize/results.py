"""The stand-ins (Note [Stand-ins]) for SciPy's `OptimizeResult` and `RootResults`."""

from __future__ import annotations

from typing import Any

from scipy.optimize import OptimizeResult, RootResults

from chad.lang.python.library.scipy.optimize.in_scipy import ABSENT, COUNTS, text_at
from chad.lang.python.library.stand_ins.arithmetic import deferred
from chad.lang.python.values.lookalikes import StandIn

CONVERGED, NOT_CONVERGED, NOT_A_NUMBER = range(3)


class Result(StandIn):
    """It has the given fields, and the `COUNTS` that the solver has reported."""

    is_array = False

    def __init__(self, counts: Any, **fields: Any) -> None:
        self._counts, self._fields = counts, fields

    @classmethod
    def real_class(cls) -> Any:
        return OptimizeResult

    def _real(self) -> Any:
        return deferred(_real_result, self._counts, self._fields)

    def __getattr__(self, name: str) -> Any:
        if name in self._fields:
            return self._fields[name]
        if name not in COUNTS:
            raise NotImplementedError(f"`{name}` of a solver's result is not supported")
        count = int(self._counts[COUNTS.index(name)])
        if name == "message":
            return deferred(text_at, count)
        if count == ABSENT:
            raise AttributeError(f"this method's result has no `{name}`")
        return count != 0 if name == "success" else count

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _real_result(counts: Any, fields: Any) -> Any:
    known = {name: int(it) for name, it in zip(COUNTS, counts, strict=True) if it != ABSENT}
    outcome = {"success": bool(known["success"]), "message": text_at(known["message"])}
    return OptimizeResult({**known, **outcome, **fields})


class RootResult(StandIn):
    is_array = False

    def __init__(self, root: Any, outcome: Any, steps: Any, calls: Any, method: str) -> None:
        self.root, self.converged, self.method = root, bool(outcome == CONVERGED), method
        self._outcome, self.iterations, self._calls = outcome, int(steps), int(calls)
        self._shares_calls = False  # between the function and its slopes, which SciPy counts once

    @classmethod
    def real_class(cls) -> Any:
        return RootResults

    def _real(self) -> Any:
        counts = self.iterations, None if self._shares_calls else self._calls
        return deferred(_real_root, self.root, *counts, self._outcome, self.method)

    @property
    def function_calls(self) -> Any:
        if self._shares_calls:
            raise NotImplementedError("`function_calls` is not supported with `fprime=True`")
        return self._calls

    @property
    def flag(self) -> Any:
        return deferred(_flag_at, self._outcome)

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`{name}` of this solver's result is not supported")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _flag_at(outcome: int) -> str:
    return ("converged", "convergence error", "The function value is NaN.")[outcome]


def _real_root(root: Any, steps: int, calls: Any, outcome: int, method: str) -> Any:
    found = RootResults(root, steps, calls, _flag_at(outcome), method)
    found.converged = bool(outcome == CONVERGED)
    return found
