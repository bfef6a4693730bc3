"""Models of `np.convolve` and `np.correlate`."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from chad.lang.python.values.registry import written

_Overlap = Literal["full", "same", "valid"]


@written("numpy.convolve")
def _convolve(a: Any, v: Any, mode: _Overlap = "full") -> Any:
    return _convolved(np.atleast_1d(a), np.atleast_1d(v), mode, False)


@written("numpy.correlate")
def _correlate(a: Any, v: Any, mode: _Overlap = "valid") -> Any:
    return _convolved(np.asarray(a), np.flip(v), mode, True)


def _convolved(a: Any, v: Any, mode: str, is_correlation: bool) -> Any:
    """Return the part of the convolution of two vectors that `mode` selects."""
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("`convolve` and `correlate` need two vectors")
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if short == 0:
        raise ValueError("`convolve` and `correlate` need vectors that are not empty")
    # An even length has two middles. NumPy takes the later only to correlate with a longer `v`.
    middle = (short - 1 + (is_correlation and len(a) < len(v))) // 2
    start, count = {
        "full": (0, len(a) + len(v) - 1),
        "same": (middle, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    at = start + np.arange(count)[:, None] - np.arange(len(v))
    # The margins keep each window contiguous. They are masked, since 0 times an infinity is NaN.
    terms = np.where((at >= 0) & (at < len(a)), np.pad(a, len(v))[at + len(v)] * v, False)
    return np.sum(terms, 1, terms.dtype)
