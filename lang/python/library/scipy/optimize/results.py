"""The objects that stand for SciPy's `OptimizeResult` and `RootResults` in compiled code."""

from __future__ import annotations

from typing import Any

from chad.lang.python.library.scipy.optimize.in_scipy import ABSENT, COUNTS, text_at
from chad.lang.python.library.stand_ins.arithmetic import deferred


class Result:
    """It has the given fields, and the `COUNTS` that the solver has reported."""

    def __init__(self, counts: Any, **fields: Any) -> None:
        self._counts = counts
        for name, value in fields.items():
            setattr(self, name, value)

    @property
    def success(self) -> Any:
        return bool(self._counts[0] != 0)

    @property
    def message(self) -> Any:
        return deferred(text_at, self._counts[1])

    def __getattr__(self, name: str) -> Any:
        if name not in COUNTS:
            raise NotImplementedError(f"`{name}` of a solver's result is not supported")
        count = int(self._counts[COUNTS.index(name)])
        if count == ABSENT:
            raise AttributeError(f"this method's result has no `{name}`")
        return count

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


CONVERGED, NOT_CONVERGED, NOT_A_NUMBER = range(3)


def _flag_at(position: int) -> str:
    return ("converged", "convergence error", "The function value is NaN.")[position]


class RootResult:
    def __init__(self, root: Any, outcome: Any, steps: Any, calls: Any, method: str) -> None:
        self.root, self.converged, self.method = root, bool(outcome == CONVERGED), method
        self._outcome, self.iterations = outcome, int(steps)
        if calls is not None:
            self.function_calls = int(calls)

    @property
    def flag(self) -> Any:
        return deferred(_flag_at, self._outcome)

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`{name}` of this solver's result is not supported")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)
