"""Models of the functions of `scipy.stats` that summarise a sample."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from scipy import special, stats

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.stats.frozen import Frozen
from chad.lang.python.library.stand_ins.arithmetic import with_plain_operands
from chad.lang.python.values.registry import written


def _sample(a: Any, axis: Any) -> Any:
    """Return a sample as floats, and its size."""
    a = np.asarray(a)
    if isinstance(axis, tuple):
        raise NotImplementedError("`axis` must be one axis, or None")
    if a.ndim == 0 or a.dtype == np.bool_:  # which the versions of SciPy treat differently
        raise NotImplementedError("a sample must be an array of numbers")
    size = math.prod([a.shape[each] for each in intrinsics.axes_to_reduce(axis, a.ndim)])
    if a.size == 0:
        raise NotImplementedError("an empty sample is not supported")
    return intrinsics.floats(a), size


def _is_constant(deviation: Any, mean: Any) -> Any:
    return deviation <= np.abs(np.finfo(mean.dtype).eps * mean)


@written("scipy.stats.zscore")
def _zscore(a: Any, axis: Any = 0, ddof: Any = 0) -> Any:
    a, size = _sample(a, axis)
    if ddof >= size:
        raise NotImplementedError("`ddof` must be less than the size of the sample")
    mean, deviation = np.mean(a, axis, keepdims=True), np.std(a, axis, ddof=ddof, keepdims=True)
    return np.where(_is_constant(deviation, mean), math.nan, (a - mean) / deviation)


@written("scipy.stats.sem")
def _sem(a: Any, axis: Any = 0, ddof: Any = 1, *, keepdims: bool = False) -> Any:
    a, size = _sample(a, axis)
    if size == 1:
        raise NotImplementedError("a sample of one number is not supported")
    return np.std(a, axis, ddof=ddof, keepdims=keepdims) / math.sqrt(size)


def _standardised_moment(a: Any, order: int, axis: Any, keepdims: bool) -> Any:
    offsets = a - np.mean(a, axis, keepdims=True)
    variance = np.mean(offsets**2, axis, keepdims=keepdims)
    found = np.mean(offsets**order, axis, keepdims=keepdims) / variance ** (order / 2)
    is_constant = _is_constant(np.sqrt(variance), np.mean(a, axis, keepdims=keepdims))
    return np.where(is_constant, math.nan, found)[()]


@written("scipy.stats.skew")
def _skew(a: Any, axis: Any = 0, bias: bool = True, *, keepdims: bool = False) -> Any:
    a, n = _sample(a, axis)
    found = _standardised_moment(a, 3, axis, keepdims)
    return found if bias or n <= 2 else math.sqrt((n - 1.0) * n) / (n - 2) * found


@written("scipy.stats.kurtosis")
def _kurtosis(
    a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True, *, keepdims: bool = False
) -> Any:
    a, n = _sample(a, axis)
    found = _standardised_moment(a, 4, axis, keepdims)
    if not bias and n > 3:
        found = ((n + 1.0) * found - 3.0 * (n - 1)) * ((n - 1) / (n - 2) / (n - 3)) + 3
    return found - 3 if fisher else found


def _paired(a: Any, b: Any, axis: Any) -> Any:
    if axis is None and np.shape(a) != np.shape(b):
        raise NotImplementedError("without an `axis`, the two arrays must have the same shape")
    return np.broadcast_arrays(a, b)


def _weighted_mean(a: Any, axis: Any, weights: Any, keepdims: bool) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = _paired(a, weights, axis)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@written("scipy.stats.gmean")
def _gmean(a: Any, axis: Any = 0, *, weights: Any = None, keepdims: bool = False) -> Any:
    return np.exp(_weighted_mean(np.log(_sample(a, axis)[0]), axis, weights, keepdims))


@written("scipy.stats.hmean")
def _hmean(a: Any, axis: Any = 0, *, weights: Any = None, keepdims: bool = False) -> Any:
    a = _sample(a, axis)[0]
    return 1 / _weighted_mean(np.where(a < 0, math.nan, 1 / a), axis, weights, keepdims)


@written("scipy.stats.entropy")
def _entropy(
    pk: Any, qk: Any = None, base: Any = None, axis: Any = 0, *, keepdims: bool = False
) -> Any:
    if base is not None and base <= 0:
        raise ValueError("`base` must be a positive number or None")
    if qk is None:
        p = _sample(pk, axis)[0]
        terms = special.entr(p / np.sum(p, axis, keepdims=True))
    else:
        p, q = [_sample(each, axis)[0] for each in _paired(pk, qk, axis)]
        terms = special.rel_entr(*[each / np.sum(each, axis, keepdims=True) for each in (p, q)])
    found = np.sum(terms, axis, keepdims=keepdims)
    return found if base is None else found / math.log(base)


class _Correlation(Frozen):
    """The result of `pearsonr`, which unpacks as a pair."""

    statistic: Any
    pvalue: Any

    @classmethod
    def real_class(cls) -> type:
        return type(stats.pearsonr([0, 1], [0, 1]))

    @property
    def correlation(self) -> Any:
        return self.statistic

    def _plain(self) -> Any:
        return np.array([self.statistic, self.pvalue])

    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        return with_plain_operands(function, arguments, keywords)

    def __len__(self) -> int:
        return 2

    def __iter__(self) -> Any:
        return iter((self.statistic, self.pvalue))

    def __getitem__(self, at: Any) -> Any:
        return (self.statistic, self.pvalue)[at]


def _direction(a: Any, axis: Any) -> Any:
    """Return the offsets from the mean as a unit vector, which is NaN for a constant sample."""
    offsets = a - np.mean(a, axis, keepdims=True)
    offsets = offsets / intrinsics.stop_gradient(np.max(np.abs(offsets), axis, keepdims=True))
    is_constant = np.ptp(intrinsics.stop_gradient(a), axis, keepdims=True) == 0
    length = np.sqrt(np.sum(offsets**2, axis, keepdims=True))
    return offsets / np.where(is_constant, math.nan, length)


@written("scipy.stats.pearsonr")
def _pearsonr(
    x: Any,
    y: Any,
    *,
    alternative: Literal["two-sided", "less", "greater"] = "two-sided",
    axis: Any = 0,
) -> Any:
    options = {"alternative": alternative, "axis": axis}
    found = _Correlation(stats.pearsonr, (np.array(x), np.array(y)), options)
    (x, n), (y, other) = _sample(x, axis), _sample(y, axis)
    if x.ndim != y.ndim:
        raise NotImplementedError("the samples must have equally many axes")
    if n != other or n < 2:
        raise ValueError("`x` and `y` must have the same length, of at least 2")
    if axis is None:
        x, y = x.ravel(), y.ravel()
    dtype = intrinsics.common_dtype(x, y)
    r = np.sum(_direction(x.astype(dtype), axis) * _direction(y.astype(dtype), axis), axis)
    r = np.where((n == 2) | (np.abs(r) > 1), np.sign(r), r)[()]
    edge = r if alternative == "less" else -r if alternative == "greater" else -np.abs(r)
    tail = special.betainc(n / 2 - 1, n / 2 - 1, (1 + edge) / 2)
    p = np.where((n == 2) & ~np.isnan(r), 1, 2 * tail if alternative == "two-sided" else tail)
    found.statistic, found.pvalue = r, p.astype(dtype)[()]
    return found
