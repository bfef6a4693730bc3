"""What `solve_ivp` and `odeint` give. Whatever depends on SciPy's own steps is refused.

This is NumPy code that chad compiles.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from scipy.optimize import OptimizeResult

from chad.lang.python.values.lookalikes import StandIn

_FINISHED = "The solver successfully reached the end of the integration interval."
_STOPPED = "A termination event occurred."
_FAILED = "Required step size is less than spacing between numbers."
_KEYS = ("t", "y", "sol", "t_events", "y_events", "status", "success", "message")


def _refuse_grid() -> Any:
    raise NotImplementedError(
        "this depends on the steps that the solver happens to take, and so has no slope; pass"
        " `t_eval` or `dense_output=True`, or read only the last point, as in `y[:, -1]`"
    )


class Ends(StandIn):
    """An array along the solver's grid, of which only the first and the last point are known.

    The grid is its last axis, or its first if it `is_turned`.
    """

    def __init__(self, first: Any, last: Any, is_turned: Any = False) -> None:
        self.first, self.last, self.is_turned = first, last, is_turned
        self.ndim = np.ndim(first) + 1

    @property
    def T(self) -> Any:
        return Ends(self.first, self.last, not self.is_turned)

    def _point(self, at: Any) -> Any:
        if not isinstance(at, (int, np.integer)) or at not in (0, -1):
            _refuse_grid()
        return self.first if at == 0 else self.last

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if self.ndim == 1:
            return self._point(keys[-1])
        if self.is_turned:
            return self._point(keys[0])[keys[1:]]
        if len(keys) == 1 or (isinstance(keys[1], slice) and keys[1] == slice(None)):
            return Ends(self.first[keys[0]], self.last[keys[0]])
        return self._point(keys[1])[keys[0]]

    def __len__(self) -> Any:
        return _refuse_grid() if self.ndim == 1 or self.is_turned else len(self.first)

    def __iter__(self) -> Any:
        return iter([self[at] for at in range(len(self))])

    @classmethod
    def real_class(cls) -> type:
        return np.ndarray

    def __getattr__(self, name: Any) -> Any:
        if hasattr(np.ndarray, name):
            _refuse_grid()
        raise AttributeError("an array has no such attribute")

    def _operate(self, *others: Any) -> Any:
        return _refuse_grid()

    _plain = _numpy = _operate
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = _operate
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _operate
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _operate


class DenseOutput:
    """Stands for `OdeSolution`. `unpacked` turns real rows into the user's states."""

    def __init__(self, path: Any, start: Any, end: Any, unpacked: Any) -> None:
        self._path, self._unpacked = path, unpacked
        self.t_min, self.t_max = min(start, end), max(start, end)

    def __call__(self, t: Any) -> Any:
        t, slack = np.asarray(t, float), 1e-6 * (self.t_max - self.t_min)
        if t.ndim > 1:
            raise ValueError("`t` must be a number or a vector")
        if np.any((t < self.t_min - slack) | (t > self.t_max + slack)):
            raise NotImplementedError(
                "this time is outside the solved span, where SciPy's value depends on its last step"
            )
        return self._unpacked(self._path.rows(t) if t.ndim else self._path.state(t[()])).T

    @property
    def ts(self) -> Any:
        return _refuse_grid()


class Solution(StandIn):
    """Stands for the result of `solve_ivp`."""

    is_array = False

    @classmethod
    def real_class(cls) -> type:
        return cast(type, OptimizeResult)

    def __init__(self, t: Any, y: Any, status: Any) -> None:
        self.t, self.y, self.status, self.success = t, y, status, status >= 0
        self.sol: Any = None
        self.t_events: Any = None
        self.y_events: Any = None

    @property
    def message(self) -> Any:
        return _FAILED if self.status < 0 else _STOPPED if self.status else _FINISHED

    def __getattr__(self, name: Any) -> Any:
        if name in ("nfev", "njev", "nlu"):
            _refuse_grid()
        if hasattr(dict, name):
            raise NotImplementedError("read the parts of a solution by name, as in `found.y`")
        raise AttributeError("the result of `solve_ivp` has no such attribute")

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, name)

    def __contains__(self, name: Any) -> Any:
        return name in _KEYS or name in ("nfev", "njev", "nlu")


class Report:
    """Stands for the dict that `odeint` gives with `full_output`."""

    def __init__(self, has_failed: Any) -> None:
        self._has_failed = has_failed

    def __getitem__(self, name: Any) -> Any:
        if name != "message":
            _refuse_grid()
        return _FAILED if self._has_failed else "Integration successful."
