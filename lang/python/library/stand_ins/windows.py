"""The stand-ins for what `rolling`, `expanding` and `ewm` of a Series give."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def _observed(series: Any) -> Any:
    """Return the numbers as floats. In a window, pandas takes an infinity as missing."""
    return np.where(np.isinf(series._values), math.nan, series._values.astype(float))


class Windows:
    """The last `size` elements at each position, or all so far if that is None."""

    def __init__(self, series: Any, size: int | None, least: int, is_centred: bool) -> None:
        self.series, self.size, self.least, self.is_centred = series, size, least, is_centred

    def _reduced(self, name: str, options: Any) -> Any:
        values = _observed(self.series)
        if self.size is None and name in ("sum", "mean"):  # which need no table of all windows
            found, count = np.nancumsum(values), np.cumsum(~np.isnan(values))
            found = found / count if name == "mean" else found
        else:
            size = len(values) if self.size is None else self.size
            after = (size - 1) // 2 if self.is_centred else 0
            padded = np.concatenate(
                [np.full(size - 1 - after, math.nan), values, np.full(after, math.nan)]
            )
            windows = np.lib.stride_tricks.sliding_window_view(padded, size)
            found = getattr(np, f"nan{name}")(windows, axis=1, **options)
            count = np.sum(~np.isnan(windows), axis=1)
        return self.series._like(np.where(count < self.least, math.nan, found))

    def var(self, ddof: int = 1) -> Any:
        return self._reduced("var", {"ddof": ddof})

    def std(self, ddof: int = 1) -> Any:
        return self._reduced("std", {"ddof": ddof})

    def __getattr__(self, name: str) -> Any:
        if name not in ("sum", "mean", "min", "max"):
            raise NotImplementedError(
                f"`{name}` of windows of differentiated values has no derivative"
            )
        return lambda: self._reduced(name, {})


class Decaying:
    """What `ewm` gives. At each step, the weights of the earlier elements shrink by `alpha`."""

    def __init__(self, series: Any, alpha: Any, adjust: bool) -> None:
        if not 0 < alpha <= 1:
            raise ValueError("the weights of `ewm` must shrink")
        self.series, self.alpha, self.adjust = series, alpha, adjust

    def mean(self) -> Any:
        values = _observed(self.series)
        if not self.adjust and np.any(np.isnan(values)):
            raise NotImplementedError("`ewm` with `adjust=False` needs numbers with none missing")
        found, mean, weight = np.zeros(len(values)), 0.0, 0.0
        for row, value in enumerate(values):
            weight = weight * (1 - self.alpha)
            if not np.isnan(value):
                added = 1.0 if self.adjust or row == 0 else self.alpha
                weight = weight + added
                mean = mean + (value - mean) * added / weight
            found[row] = mean
        return self.series._like(np.where(np.cumsum(~np.isnan(values)) > 0, found, math.nan))

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`ewm().{name}` of differentiated values has no derivative")
