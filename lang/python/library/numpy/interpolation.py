"""Models of `np.interp` and `np.polyval`."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.values.registry import written


@written("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    total = np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@written("numpy.interp")
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("`xp` and `fp` must be vectors of one length")
    if len(xp) == 0:
        raise ValueError("`interp` needs at least one point")
    if period is not None:
        x, xp, fp = _unrolled(x, xp, fp, abs(float(period)))
        left = right = None
    low = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 1)
    high = np.minimum(low + 1, len(xp) - 1)
    width = xp[high] - xp[low]
    slope = (fp[high] - fp[low]) / np.where(width == 0, 1, width)
    found = slope * (x - xp[low]) + fp[low]
    # If that gives NaN, NumPy uses the left point's own value, or starts from the right point.
    backwards = slope * (x - xp[high]) + fp[high]
    is_level = (x == xp[low]) | (len(xp) == 1) | (np.isnan(backwards) & (fp[low] == fp[high]))
    is_level = is_level & (~np.isnan(x) | (len(xp) == 1))
    found = np.where(np.isnan(found), np.where(is_level, fp[low], backwards), found)
    found = np.where(x < xp[0], fp[0] if left is None else float(left), found)
    return np.where(x > xp[-1], fp[-1] if right is None else float(right), found)


def _unrolled(x: Any, xp: Any, fp: Any, period: Any) -> Any:
    """Move all the points into one period, and repeat the outer ones of `xp` in the next."""
    if period == 0:
        raise ValueError("the period of `interp` cannot be zero")
    order = np.argsort(xp % period)
    xp, fp = (xp % period)[order], fp[order]
    if not np.all(xp[:-1] < xp[1:]) or not np.isfinite(period + xp[0]):
        raise NotImplementedError("the points must be finite, and differ within one period")
    wider = np.concatenate((xp[-1:] - period, xp, xp[:1] + period))
    return x % period, wider, np.concatenate((fp[-1:], fp, fp[:1]))
