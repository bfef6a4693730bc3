"""Models of the tables of distances in `scipy.spatial`.

The distances of two vectors, such as `distance.cosine`, are read from SciPy's own Python.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.values.registry import written

# The names of each metric, and the keywords that it takes.
_METRICS = (
    (("euclidean", "euclid", "eu", "e"), ("w",)),
    (("sqeuclidean", "sqeuclid", "sqe"), ("w",)),
    (("cityblock", "cblock", "cb", "c"), ("w",)),
    (("chebyshev", "chebychev", "cheby", "cheb", "ch"), ("w",)),
    (("minkowski", "pnorm", "mi", "m"), ("w", "p")),
    (("cosine", "cos"), ("w",)),
    (("correlation", "co"), ("w",)),
    (("seuclidean", "se", "s"), ("V",)),
    (("mahalanobis", "mahal", "mah"), ("VI",)),
    (("braycurtis",), ("w",)),
    (("canberra",), ("w",)),
)


@written("scipy.spatial.distance.cdist")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **kwargs: Any) -> Any:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("`XA` and `XB` must have the same number of columns")
    if isinstance(metric, str):
        return _distances((a, b), (slice(None), None), None, metric, kwargs)
    _require_own(metric)
    found = np.zeros((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            found[i, j] = metric(a[i], b[j], **kwargs)
    return found


@written("scipy.spatial.distance.pdist")
def _pdist(X: Any, metric: Any = "euclidean", **kwargs: Any) -> Any:
    a = _points(X)
    first, second = _pairs(len(a))
    if isinstance(metric, str):
        return _distances((a,), first, second, metric, kwargs)
    _require_own(metric)
    found = np.zeros(len(first))
    for k in range(len(first)):
        found[k] = metric(a[first[k]], a[second[k]], **kwargs)
    return found


@written("scipy.spatial.distance.squareform")
def _squareform(X: Any, force: Any = "no", checks: bool = True) -> Any:
    a = np.atleast_1d(X)
    if a.ndim > 2 or force.lower() == ("tovector" if a.ndim == 1 else "tomatrix"):
        raise ValueError("`squareform` cannot convert an array with this number of axes")
    if a.ndim == 2:
        if a.shape[0] != a.shape[1]:
            raise ValueError("a matrix of distances must be square")
        if checks and intrinsics.holds_anywhere((a != a.T) | (np.diagonal(a) != 0)):
            raise ValueError("a matrix of distances must be symmetric, with a diagonal of zeros")
        return a[_pairs(len(a))]
    if intrinsics.is_known_empty(a):
        return np.zeros((1, 1), a.dtype)
    count = int(math.sqrt(2 * len(a))) + 1
    if count * (count - 1) != 2 * len(a):
        raise ValueError("this vector does not have a distance for each pair of some points")
    rows, columns = np.arange(count)[:, None], np.arange(count)
    low, high = np.minimum(rows, columns), np.maximum(rows, columns)
    at = np.maximum(_pairs_before(low, count) + high - low - 1, 0)
    return np.where(low == high, False, a[at])


def _points(given: Any) -> Any:
    points = np.asarray(given)
    if points.ndim != 2:
        raise ValueError("the points must be the rows of a matrix")
    return points


def _require_own(metric: Any) -> None:
    """Check a metric that is not a name. SciPy gives some of its own functions extra keywords."""
    if not intrinsics.is_function(metric):
        raise TypeError("a metric must be a name or a function")
    if getattr(metric, "__name__", "") in ("seuclidean", "mahalanobis"):
        raise NotImplementedError("give this metric by its name")


def _pairs_before(row: Any, count: Any) -> Any:
    return row * (2 * count - row - 1) // 2


def _pairs(count: Any) -> Any:
    """Return `np.triu_indices(count, 1)`, by a formula that needs no mask."""
    at = np.arange(count * (count - 1) // 2)
    first = count - 2 - ((np.sqrt(8 * (len(at) - at) - 6) - 1) / 2).astype(int)
    return first, at - _pairs_before(first, count) + first + 1


def _name_of(metric: str, keywords: Any) -> Any:
    for names, allowed in _METRICS:
        if metric.lower() in names:
            if any(each not in allowed for each in keywords):
                raise NotImplementedError("this metric is not supported with these keywords")
            return names[0]
    raise NotImplementedError("this metric is not supported; give a function that computes it")


def _distances(sets: Any, first: Any, second: Any, metric: str, keywords: Any) -> Any:
    """Return the distances between `sets[0][first]` and `sets[-1][second]`, which broadcast."""
    name, w = _name_of(metric, keywords), keywords.get("w")
    sets, width = [each.astype(float) for each in sets], sets[0].shape[1]
    if intrinsics.is_known_empty(sets[0]) or intrinsics.is_known_empty(sets[-1]):
        raise NotImplementedError("a table of distances needs some points")
    if w is None:
        w = 1.0
    else:
        w = _for_columns(w, (width,))
        if intrinsics.holds_anywhere(w < 0):
            raise ValueError("the weights of a distance cannot be negative")
    if name in ("cosine", "correlation"):
        sets = [_directions(each, w, name == "correlation") for each in sets]
        found = 1 - np.sum((w * sets[0])[first] * sets[-1][second], -1)
        # Only rounding leads out of this range, so the slopes stay as they are.
        return found + intrinsics.stop_gradient(np.clip(found, 0, 2) - found)
    u, v = sets[0][first], sets[-1][second]
    if name == "sqeuclidean":
        return np.sum(w * (u - v) ** 2, -1)
    if name == "braycurtis":
        return np.sum(w * abs(u - v), -1) / np.sum(w * abs(u + v), -1)
    if name == "canberra":
        size = abs(u) + abs(v)
        return np.sum(w * abs(u - v) / np.where(size == 0, 1, size), -1)
    if name == "mahalanobis":
        inverse = _inverse_covariance(sets, keywords.get("VI"))
        return _root(np.sum((u - v) @ inverse * (u - v), -1), 2)
    if name == "seuclidean":
        given = keywords.get("V")
        variances = np.var(np.vstack(sets), 0, ddof=1) if given is None else given
        return _root(np.sum((u - v) ** 2 / _for_columns(variances, (width,)), -1), 2)
    p = {"cityblock": 1, "chebyshev": math.inf}.get(name, keywords.get("p", 2))
    if p <= 0:
        raise ValueError("`p` must be above 0")
    if p == math.inf:
        return _largest(np.where(w > 0, abs(u - v), 0))
    return _root(np.sum(w * ((u - v) ** 2 if p == 2 else abs(u - v) ** p), -1), p)


def _largest(sizes: Any) -> Any:
    if intrinsics.holds_anywhere(np.isnan(found := np.max(sizes, -1))):
        raise NotImplementedError("SciPy's largest difference is arbitrary if one is NaN")
    return found


def _root(total: Any, p: Any) -> Any:
    """Return a root whose slopes are 0 at 0, so that a point's distance to itself has none."""
    if p == 1:
        return total
    safe = np.where(total == 0, 1, total)
    return np.where(total == 0, 0, np.sqrt(safe) if p == 2 else safe ** (1 / p))


def _for_columns(given: Any, shape: Any) -> Any:
    found = np.asarray(given, float)
    if found.shape != shape:
        raise ValueError("`w`, `V` and `VI` must fit the number of columns")
    return found


def _directions(points: Any, w: Any, is_centred: bool) -> Any:
    """Return the rows scaled to a length of 1."""
    if is_centred:
        points = points - np.average(points, 1, w if np.ndim(w) else None, keepdims=True)
    return points / np.sqrt(np.sum(w * points**2, 1, keepdims=True))


def _inverse_covariance(sets: Any, given: Any) -> Any:
    width = sets[0].shape[1]
    if given is not None:
        return _for_columns(given, (width, width))
    points = np.vstack(sets)
    if len(points) <= width:
        raise ValueError("there are too few points to invert their covariance")
    centred = points - np.mean(points, 0)
    return np.linalg.inv(centred.T @ centred / (len(points) - 1))
