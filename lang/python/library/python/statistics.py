"""Models of `statistics`, for floats. With integers, a result's type depends on the data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.python.values.objects import Builtin, Object, number
from chad.lang.python.values.registry import written
from chad.lang.python.values.state import ReaderState

_HAS_SUMPROD = hasattr(math, "sumprod")  # which `fmean` then uses, and which keeps NumPy's types


def _error_class() -> Any:
    import statistics  # which is slow to import, and only a program that has done so gets here

    return statistics.StatisticsError


def _require(state: ReaderState, holds: Object, message: str) -> None:
    if (test := state.truth(holds)) is ir.FALSE:
        state.dead_end(message, _error_class())
    state.builder.require(test, message, raises=_error_class())


def _in_type_of(state: ReaderState, value: Object, model: Object) -> Object:
    """Convert a float to the class of another, as the results have the class of the data."""
    like = state.scalar(model, "`statistics`")
    return number(state.builder.cast(state.numeric(value).atom, like.atom.dtype), like.weak)


_needs: Any = Builtin("needs", _require)
_like: Any = Builtin("like", _in_type_of)


def _floats(data: Any, least: int) -> Any:
    """Return the data as a vector of f64, and its first item."""
    items = list(data)
    _needs(len(items) >= least, "there are too few data points for this statistic")
    vector = np.array(items)
    if vector.ndim != 1 or (vector.dtype.kind != "f" and len(items) >= least):
        raise NotImplementedError("this needs a sequence of floats; use NumPy's function")
    return vector.astype(float), items[0]


@written("statistics.fmean")
def _fmean(data: Any, weights: Any = None) -> Any:
    items = list(data)
    if weights is None:
        _needs(len(items) > 0, "`fmean` needs at least one data point")
        return math.fsum(items) / len(items)
    weights = list(weights)
    _needs(len(items) == len(weights), "the data and the weights of `fmean` differ in length")
    total = math.fsum(weights)
    _needs(total != 0, "the weights of `fmean` sum to zero")
    terms = (item * weight for item, weight in zip(items, weights, strict=True))
    return (sum(terms) if _HAS_SUMPROD else math.fsum(terms)) / total


@written("statistics.mean")
def _mean(data: Any) -> Any:
    vector, first = _floats(data, 1)
    # The real sum is exact, and has no range. These terms are exact too, and cannot overflow.
    unit = np.where(np.max(np.abs(vector)) > 2.0**900, 2.0**-64, 1.0)
    finite = np.isfinite(vector)
    total = math.fsum(np.where(finite, vector * unit, 0)) + np.sum(np.where(finite, 0, vector))
    return _like(total / len(vector) / unit, first)


@written("statistics.median")
def _median(data: Any) -> Any:
    vector, first = _floats(data, 1)
    assert not np.any(np.isnan(vector)), "Python's order is arbitrary with a NaN; use `np.median`"
    ordered, half = np.sort(vector), len(vector) // 2
    return _like(
        ordered[half] if len(vector) % 2 else (ordered[half - 1] + ordered[half]) / 2, first
    )


def _deviations(data: Any, center: Any, lost: int) -> Any:
    """Return the gaps to the center, their number less the `lost` ones, and the first item."""
    vector, first = _floats(data, 1 + lost)
    if center is None:
        gaps = vector - vector[0]  # so that equal items give exactly zero
        gaps = gaps - np.mean(gaps)
    else:
        gaps, first = vector - float(center), first - center
        if not isinstance(first, float):
            raise NotImplementedError("with a given center, this needs float64; use `np.var`")
    assert np.all(np.isfinite(gaps)), "this statistic needs finite numbers; use NumPy's function"
    return gaps, len(vector) - lost, first


def _mean_square(data: Any, center: Any, lost: int) -> Any:
    gaps, count, first = _deviations(data, center, lost)
    found = _like(np.sum(gaps * gaps) / count, first)
    assert math.isfinite(found), "this variance is too large for a float; use `np.var`"
    return found


def _root_mean_square(data: Any, center: Any, lost: int) -> Any:
    gaps, count, _ = _deviations(data, center, lost)
    found = math.dist(gaps, np.zeros_like(gaps)) / math.sqrt(count)
    if center is not None:  # CPython then squares the floats themselves
        assert found == 0 or 1e-150 < found < 1e150, "these squares do not fit floats; use `np.std`"
    return found


@written("statistics.variance")
def _variance(data: Any, xbar: Any = None) -> Any:
    return _mean_square(data, xbar, 1)


@written("statistics.pvariance")
def _pvariance(data: Any, mu: Any = None) -> Any:
    return _mean_square(data, mu, 0)


@written("statistics.stdev")
def _stdev(data: Any, xbar: Any = None) -> Any:
    return _root_mean_square(data, xbar, 1)


@written("statistics.pstdev")
def _pstdev(data: Any, mu: Any = None) -> Any:
    return _root_mean_square(data, mu, 0)
