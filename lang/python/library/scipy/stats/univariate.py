"""Models of the public methods of distributions of one variable. See Note [Distributions]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.stats.laws import (
    attribute,
    is_discrete,
    is_scipys,
    or_in_cpython,
    own,
    public,
)

# The value of each method below the support, and above it.
_BEYOND = {"cdf": (0, 1), "sf": (1, 0), "logcdf": (-math.inf, 0), "logsf": (0, -math.inf)}


def _is_valid(law: Any, shapes: Any, scale: Any = 1) -> Any:
    return np.logical_and(own(law, "_argcheck", *shapes), scale > 0)


def _flat(operand: Any, is_used: Any) -> Any:
    """Return an operand as a vector, with a point that is used in place of those that are not."""
    found, is_used = np.broadcast_to(operand, is_used.shape).ravel(), is_used.ravel()
    if operand.ndim == 0:
        return found
    spare = np.sum(np.where(is_used & (np.cumsum(is_used) == 1), found, 0))
    return np.where(is_used, found, intrinsics.stop_gradient(spare).astype(found.dtype))


def _shaped_like(is_used: Any, found: Any) -> Any:
    return np.broadcast_to(found, is_used.size).reshape(is_used.shape)


def _standard(law: Any, name: str, is_used: Any, x: Any, shapes: Any) -> Any:
    """Apply a method such as `_pdf`. It gets what it may count on: a user's gets valid vectors."""
    if is_scipys(law):
        x = np.atleast_1d(np.broadcast_to(x, np.shape(is_used)))
        found = own(law, name, x, *shapes)
        return found if np.ndim(is_used) else np.ravel(found)[0]
    return _shaped_like(is_used, own(law, name, *[_flat(each, is_used) for each in (x, *shapes)]))


def _chosen(law: Any, is_used: Any, found: Any, is_bad: Any, otherwise: Any) -> Any:
    otherwise = np.where(is_bad, attribute(law, "badvalue"), otherwise)
    return np.where(is_used, np.asarray(found, float), otherwise)


def _probability(p: Any) -> Any:
    """Clip as SciPy does. `np.clip` would halve the slope of a probability that is just 0 or 1."""
    return np.where(p > 1, 1, np.where(p < 0, 0, p))


@public(rv_continuous, "pdf logpdf")
def _density(law: Any, name: str, x: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    x, is_valid = np.asarray((x - loc) / scale, float), _is_valid(law, shapes, scale)
    is_used = is_valid & own(law, "_support_mask", x, *shapes)
    found = _standard(law, "_" + name, is_used, x, shapes)
    found, outside = (found / scale, 0) if name == "pdf" else (found - np.log(scale), -math.inf)
    return _chosen(law, is_used, found, ~is_valid | np.isnan(x), outside)


@public(rv_continuous, "cdf logcdf sf logsf")
def _tail(law: Any, name: str, x: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    x, is_valid = np.asarray((x - loc) / scale, float), _is_valid(law, shapes, scale)
    is_used = is_valid & own(law, "_open_support_mask", x, *shapes)
    found = _standard(law, "_" + name, is_used, x, shapes)
    outside = np.where(x <= own(law, "_get_support", *shapes)[0], *_BEYOND[name])
    return _chosen(law, is_used, found, ~is_valid | np.isnan(x), outside)


def _counted_from(k: Any, loc: Any) -> Any:
    found = k - loc
    return intrinsics.stop_gradient(found) if found.dtype.kind == "f" else found


@public(rv_discrete, "pmf logpmf")
def _mass(law: Any, name: str, k: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    k, is_valid = _counted_from(k, loc), _is_valid(law, shapes)
    low, high = own(law, "_get_support", *shapes)
    is_used = is_valid & (k >= low) & (k <= high)
    if is_scipys(law) or not hasattr(law, "xk"):  # a table of values may hold any numbers
        is_used = is_used & own(law, "_nonzero", k, *shapes)
    found = _standard(law, "_" + name, is_used, k, shapes)
    found, outside = (_probability(found), 0) if name == "pmf" else (found, -math.inf)
    return _chosen(law, is_used, found, ~is_valid | np.isnan(k), outside)


@public(rv_discrete, "cdf logcdf sf logsf")
def _discrete_tail(law: Any, name: str, k: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    k, is_valid = _counted_from(k, loc), _is_valid(law, shapes)
    low, high = own(law, "_get_support", *shapes)
    is_used, is_bad = is_valid & (k >= low) & (k < high), ~is_valid | np.isnan(k)
    if name in ("cdf", "sf"):
        is_used = is_used & np.isfinite(k)
    if name == "logcdf":  # which SciPy makes 0 above the support, whatever the shapes
        is_bad = is_bad & ~(k >= high)
    found = _standard(law, "_" + name, is_used, k, shapes)
    found = _probability(found) if name in ("cdf", "sf") else found
    return _chosen(law, is_used, found, is_bad, np.where(k < high, *_BEYOND[name]))


def _standard_quantile(law: Any, name: str, q: Any, *shapes: Any) -> Any:
    is_valid, (low, high) = _is_valid(law, shapes), own(law, "_get_support", *shapes)
    is_used = is_valid & (q > 0) & (q < 1)
    found = _standard(law, "_" + name, is_used, q, shapes)
    end = np.where(q == (name == "ppf"), high, low - is_discrete(law))
    return _chosen(law, is_used, found, ~is_valid | ((q != 0) & (q != 1)), end)


@public(rv_continuous, "ppf isf")
@public(rv_discrete, "ppf isf")
def _quantile(law: Any, name: str, q: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    operands = [_counted_from(each, 0) if is_discrete(law) else each for each in (q, *shapes)]
    found = or_in_cpython(_standard_quantile, law, name, *operands)
    is_used = _is_valid(law, shapes, scale) & ~np.isnan(loc) & (q >= 0) & (q <= 1)
    return _chosen(law, is_used, found * scale + loc, True, 0)


def _valid_shapes(law: Any, shapes: Any) -> Any:
    """Return which of the broadcast shape parameters are valid, and each of them as a vector."""
    common = np.broadcast_shapes(*[each.shape for each in shapes])
    is_valid = np.broadcast_to(_is_valid(law, shapes), common)
    return is_valid, [_flat(each, is_valid) for each in shapes]


def _standard_moments(law: Any, name: str, *shapes: Any, moments: str) -> Any:
    """Return some of the mean, the variance, the skewness and the kurtosis, as `stats` does."""
    is_valid, flat = _valid_shapes(law, shapes)
    options = {"moments": moments} if attribute(law, "_stats_has_moments") else {}
    known = dict(zip("mvsk", own(law, "_stats", *flat, **options), strict=True))
    found = [_moment(law, flat, known, each) for each in "mvsk" if each in moments]
    found = [_shaped_like(is_valid, each) for each in found]
    return found[0] if len(found) == 1 else tuple(found)


def _moment(law: Any, shapes: Any, known: Any, letter: str) -> Any:
    """Return one of those four. If the law has no formula for it, it comes from the raw moments."""
    if known[letter] is not None:
        return known[letter]
    raw = own(law, "_munp", "mvsk".index(letter) + 1, *shapes)
    if letter == "m":
        return raw
    mean = _moment(law, shapes, known, "m")
    if letter == "v":
        return np.where(np.isinf(mean), math.inf, raw - mean**2)
    variance = _moment(law, shapes, known, "v")
    if letter == "s":
        return (raw - mean * (mean**2 + 3 * variance)) / variance**1.5
    third = _moment(law, shapes, known, "s") * variance**1.5
    return (raw - mean * (mean * (mean**2 + 6 * variance) + 4 * third)) / variance**2 - 3


@public(rv_continuous, "stats", moments="mv")
def _moments(law: Any, name: str, shapes: Any, loc: Any, scale: Any, moments: str) -> Any:
    letters = [each for each in "mvsk" if each in moments]
    found = or_in_cpython(_standard_moments, law, name, *shapes, moments=moments)
    found = dict(zip(letters, (found,) if len(letters) == 1 else found, strict=True))
    if "m" in moments:
        found["m"] = found["m"] * scale + loc
    if "v" in moments:
        found["v"] = found["v"] * scale * scale
    is_used = _is_valid(law, shapes, scale) & ~np.isnan(loc)
    found = [_chosen(law, is_used, found[each], True, 0) for each in letters]
    return found[0] if len(found) == 1 else tuple(found)


@public(rv_continuous, "moment")
def _raw_moment(law: Any, name: str, order: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    """SciPy's source has a special case for a `loc` of 0, which would lose the slope by it."""
    if order < 0 or order != np.floor(order):
        raise ValueError("the order of a moment must be a whole number that is not negative")
    n = intrinsics.known(int(order), "the order of a moment")
    found = loc**n * 1.0
    for k in intrinsics.counted(n):
        raw = or_in_cpython(_standard_raw_moment, law, name, k + 1, *shapes)
        found = found + math.comb(n, k + 1) * _times_power(raw * scale ** (k + 1), loc, n - k - 1)
    return _chosen(law, _is_valid(law, shapes, scale), found, True, 0)


def _times_power(factor: Any, base: Any, power: int) -> Any:
    return np.where((base == 0) & ~np.isfinite(factor) & (power > 0), 0, factor * base**power)


def _standard_raw_moment(law: Any, name: str, order: int, *shapes: Any) -> Any:
    if order > 4:
        is_valid, flat = _valid_shapes(law, shapes)
        return _shaped_like(is_valid, own(law, "_munp", order, *flat))
    if order == 1:
        return _standard_moments(law, name, *shapes, moments="m")
    mean, variance, *rest = _standard_moments(law, name, *shapes, moments="mvsk"[:order])
    if order == 2:
        return variance + mean**2
    third = rest[0] * variance**1.5
    if order == 3:
        return third + mean * (3 * variance + mean**2)
    return (rest[1] + 3) * variance**2 + mean * (4 * third + mean * (6 * variance + mean**2))


def _standard_entropy(law: Any, name: str, *shapes: Any) -> Any:
    if not shapes:
        return own(law, "_entropy")
    is_valid, flat = _valid_shapes(law, shapes)
    found = [own(law, "_entropy", *[each[at] for each in flat]) for at in range(is_valid.size)]
    return np.array(found).reshape(is_valid.shape)


@public(rv_continuous, "entropy")
def _entropy(law: Any, name: str, shapes: Any, loc: Any, scale: Any) -> Any:
    found = or_in_cpython(_standard_entropy, law, name, *shapes) + np.log(scale)
    return _chosen(law, _is_valid(law, shapes, scale) & ~np.isnan(loc), found, True, 0)
