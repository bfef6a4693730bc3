"""NumPy's and SciPy's functions in the Python subset itself. They are read, and never called."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from chad.lang.python import numpy_library
from chad.lang.python.registry import written

_ir: Any = numpy_library


def _floats(x: Any) -> Any:
    return np.asarray(x) / 1


# Element by element


@written("numpy.square")
def _square(x: Any, /) -> Any:
    return np.asarray(x) ** 2


@written("numpy.log2")
def _log2(x: Any, /) -> Any:
    return np.log(x) / math.log(2)


@written("numpy.log10")
def _log10(x: Any, /) -> Any:
    return np.log(x) / math.log(10)


@written("numpy.exp2")
def _exp2(x: Any, /) -> Any:
    return 2.0 ** np.asarray(x)


@written("numpy.radians numpy.deg2rad")
def _radians(x: Any, /) -> Any:
    return np.multiply(x, math.pi / 180)


@written("numpy.degrees numpy.rad2deg")
def _degrees(x: Any, /) -> Any:
    return np.multiply(x, 180 / math.pi)


@written("numpy.isfinite")
def _isfinite(x: Any, /) -> Any:
    return np.abs(x) < math.inf


@written("numpy.isinf")
def _isinf(x: Any, /) -> Any:
    return np.abs(x) == math.inf


@written("numpy.hypot")
def _hypot(a: Any, b: Any, /) -> Any:
    unit = _ir.stop_gradient(np.maximum(np.abs(a), np.abs(b)))  # keeps the squares in range
    unit = np.where((unit > 0) & (unit < math.inf), unit, 1)
    return unit * np.sqrt((a / unit) ** 2 + (b / unit) ** 2)


@written("numpy.arcsinh")
def _arcsinh(x: Any, /) -> Any:
    size = np.where(np.less(x, 0), np.negative(x), x)
    found = np.log1p(size + size * (size / (1 + np.hypot(1, size))))
    return np.where(np.less(x, 0), -found, found)


@written("numpy.arccosh")
def _arccosh(x: Any, /) -> Any:
    return np.log1p(np.subtract(x, 1) + np.sqrt(np.subtract(x, 1)) * np.sqrt(np.add(x, 1)))


@written("numpy.arctanh")
def _arctanh(x: Any, /) -> Any:
    return 0.5 * (np.log1p(x) - np.log1p(np.negative(x)))


@written("numpy.logaddexp")
def _logaddexp(a: Any, b: Any, /) -> Any:
    high, low = np.where(np.greater(a, b), a, b), np.where(np.greater(a, b), b, a)
    return high + np.log1p(np.exp(np.where(np.isinf(high), 0, low - high)))


@written("numpy.clip array:clip")
def _clip(a: Any, /, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.array(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@written("numpy.round numpy.around array:round")
def _round(a: Any, /, decimals: Any = 0) -> Any:
    return np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals


@written("scipy.special.expit")
def _expit(x: Any, /) -> Any:
    x = _floats(x)
    decay = np.exp(np.where(x > 0, -x, x))
    return np.where(x > 0, 1, decay) / (1 + decay)


@written("scipy.special.logit")
def _logit(p: Any, /) -> Any:
    return np.log(p) - np.log1p(np.negative(p))


@written("scipy.special.xlogy")
def _xlogy(x: Any, y: Any, /) -> Any:
    return x * np.log(np.where(np.equal(x, 0) & np.less_equal(y, 0), 1, y))


# Reductions


@written("scipy.special.logsumexp")
def _logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    top = _ir.stop_gradient(np.max(a, axis, keepdims=True))
    shift = np.where(np.isfinite(top), top, 0)
    return np.sum(shift, axis, keepdims=keepdims) + np.log(
        np.sum(np.exp(a - shift), axis, keepdims=keepdims)
    )


@written("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(x - _ir.stop_gradient(np.max(x, axis, keepdims=True)))
    return weights / np.sum(weights, axis, keepdims=True)


@written("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = x - _ir.stop_gradient(np.max(x, axis, keepdims=True))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@written("numpy.var array:var")
def _var(a: Any, /, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    centre = np.mean(a, axis, keepdims=True)
    count = np.size(a) / max(np.size(centre), 1)
    return np.sum((a - centre) ** 2, axis, keepdims=keepdims) / max(count - ddof, 0.0)


@written("numpy.std array:std")
def _std(a: Any, /, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@written("numpy.average")
def _average(a: Any, /, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if np.ndim(weights) == np.ndim(a):
        return np.sum(np.multiply(a, weights), axis) / np.sum(weights, axis)
    return np.moveaxis(a, axis, -1) @ np.asarray(weights) / np.sum(weights)


@written("numpy.count_nonzero")
def _count_nonzero(a: Any, /, axis: Any = None) -> Any:
    return np.sum(np.not_equal(a, 0), axis)


@written("numpy.trace array:trace")
def _trace(a: Any, /) -> Any:
    return sum(a[i, i] for i in range(min(a.shape[0], a.shape[1])))


@written("numpy.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    y = np.asarray(y)
    return np.sum((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@written("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


# Shapes


@written("numpy.stack")
def _stack(arrays: Any, axis: Any = 0) -> Any:
    return np.moveaxis(np.array(arrays), 0, axis)


@written("numpy.atleast_1d")
def _atleast_1d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) else np.array([a])


@written("numpy.atleast_2d")
def _atleast_2d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) > 1 else np.atleast_1d(a)[None]


@written("numpy.vstack")
def _vstack(arrays: Any, /) -> Any:
    return np.concatenate([np.atleast_2d(each) for each in arrays])


@written("numpy.hstack")
def _hstack(arrays: Any, /) -> Any:
    return np.concatenate([np.atleast_1d(each) for each in arrays], int(np.ndim(arrays[0]) > 1))


@written("numpy.column_stack")
def _column_stack(arrays: Any, /) -> Any:
    return np.concatenate(
        [each if np.ndim(each) > 1 else np.atleast_2d(each).T for each in arrays], 1
    )


@written("numpy.append")
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis)


@written("numpy.swapaxes array:swapaxes")
def _swapaxes(a: Any, axis1: Any, axis2: Any, /) -> Any:
    return np.moveaxis(a, (axis1, axis2), (axis2, axis1))


@written("numpy.flip")
def _flip(a: Any, /, axis: Any = None) -> Any:
    if axis is None:
        return np.asarray(a)[(slice(None, None, -1),) * np.ndim(a)]
    return np.moveaxis(np.moveaxis(a, axis, 0)[::-1], 0, axis)


@written("numpy.take array:take")
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.ravel(a)[indices]
    return np.array(np.asarray(a)[(slice(None),) * (axis % np.ndim(a)) + (indices,)])


@written("numpy.roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.roll(np.ravel(a), shift, 0).reshape(np.shape(a)).copy()
    if isinstance(axis, tuple):
        for position, each in enumerate(axis):
            a = np.roll(a, shift[position] if isinstance(shift, tuple) else shift, each)
        return a
    size = np.shape(a)[axis]
    return np.take(a, (np.arange(size) - shift) % max(size, 1), axis)


@written("numpy.repeat array:repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    size = np.size(a) if axis is None else np.shape(a)[axis]
    return np.take(a, np.arange(size * int(repeats)) // max(repeats, 1), axis)


@written("numpy.tile")
def _tile(a: Any, reps: Any) -> Any:
    reps = tuple(reps) if isinstance(reps, (tuple, list)) else (reps,)
    a = np.asarray(a)[(None,) * max(len(reps) - np.ndim(a), 0)]
    for back, count in enumerate(reps[::-1]):
        size = a.shape[-1 - back]
        a = np.take(a, np.arange(size * count) % max(size, 1), -1 - back)
    return a


@written("numpy.diff")
def _diff(a: Any, /, n: Any = 1, axis: Any = -1) -> Any:
    a = np.moveaxis(a, axis, 0)
    for _ in (0,) * n:
        a = a[1:] - a[:-1]
    return np.moveaxis(a, 0, axis)


@written("numpy.pad")
def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    assert mode == "constant", "`pad` supports only constants; use `np.concatenate`"
    before, after = pad_width if isinstance(pad_width, tuple) else (pad_width, pad_width)
    padded = np.full([before + each + after for each in array.shape], constant_values, array.dtype)
    padded[tuple([slice(before, before + each) for each in array.shape])] = array
    return padded


@written("numpy.linspace")
def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    steps = np.arange(num)
    spaced = start + steps * ((stop - start) / max(num - 1 if endpoint else num, 1))
    return np.where((steps == num - 1) & (steps > 0), stop, spaced) if endpoint else spaced


@written("numpy.meshgrid")
def _meshgrid(x: Any, y: Any, /, *, indexing: str = "xy") -> Any:
    pair = np.outer(x, np.ones(len(y), int)), np.outer(np.ones(len(x), int), y)
    return pair if indexing == "ij" else (pair[0].T, pair[1].T)


@written("array:fill")
def _fill(a: Any, value: Any, /) -> None:
    a[...] = value


@written("numpy.add.at")
def _add_at(a: Any, indices: Any, b: Any, /) -> None:
    positions = indices if isinstance(indices, tuple) else (indices,)
    terms = np.broadcast_to(b, (len(positions[0]), *a.shape[len(positions) :]))
    for k in range(len(positions[0])):
        a[tuple([int(each[k]) for each in positions])] += terms[k]


# Matrices


@written("numpy.eye numpy.identity")
def _eye(n: Any, m: Any = None, /, k: Any = 0, dtype: Any = float) -> Any:
    return (np.arange(n)[:, None] + k == np.arange(n if m is None else m)).astype(dtype)


@written("numpy.diag")
def _diag(v: Any, /) -> Any:
    v = np.asarray(v)
    if v.ndim == 1:
        return np.where(np.eye(len(v), dtype=bool), v, 0)
    return np.array([v[i, i] for i in range(min(v.shape[0], v.shape[1]))])


@written("numpy.tril")
def _tril(m: Any, k: Any = 0) -> Any:
    return np.where(np.arange(m.shape[-2])[:, None] + k >= np.arange(m.shape[-1]), m, 0)


@written("numpy.triu")
def _triu(m: Any, k: Any = 0) -> Any:
    return np.where(np.arange(m.shape[-2])[:, None] + k <= np.arange(m.shape[-1]), m, 0)


@written("numpy.dot array:dot")
def _dot(a: Any, b: Any, /) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    if np.ndim(b) > 2 and np.ndim(a) > 1:
        raise TypeError("`dot` of a stack of matrices; use `@` or `np.einsum`")
    return np.matmul(a, b)


@written("numpy.inner")
def _inner(a: Any, b: Any, /) -> Any:
    return np.dot(a, np.transpose(b))


@written("numpy.vdot")
def _vdot(a: Any, b: Any, /) -> Any:
    return np.ravel(a) @ np.ravel(b)


@written("numpy.outer")
def _outer(a: Any, b: Any, /) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@written("numpy.cross")
def _cross(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    assert a.shape[-1] == 3 and b.shape[-1] == 3, "`cross` needs vectors of 3"
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


@written("numpy.linalg.norm scipy.linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _floats(x)
    of_matrix = x.ndim == 2 if axis is None else isinstance(axis, tuple)
    if ord is None or ord == "fro" or (ord == 2 and not of_matrix):
        return np.sqrt(np.sum(x**2, axis, keepdims=keepdims))
    if of_matrix or ord == 0:
        raise TypeError("of a matrix, only the Frobenius norm; and of a vector, not order 0")
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@written("numpy.linalg.solve scipy.linalg.solve")
def _solve(a: Any, b: Any, /) -> Any:
    return _ir.solve(a, b)


@written("numpy.linalg.inv scipy.linalg.inv")
def _inv(a: Any, /) -> Any:
    return _ir.solve(a, np.eye(len(a), dtype=_floats(a).dtype))


@written("scipy.linalg.solve_triangular")
def _solve_triangular(a: Any, b: Any, *, lower: bool = False) -> Any:
    return _ir.solve_lower(a, b) if lower else _ir.solve_upper(a, b)


@written("numpy.linalg.cholesky")
def _cholesky(a: Any, /) -> Any:
    """NumPy reads the lower triangle only."""
    a = np.asarray(a)
    return _ir.cholesky(np.where(np.arange(len(a))[:, None] >= np.arange(len(a)), a, a.T))


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@written("numpy.linalg.slogdet")
def _slogdet(a: Any, /) -> Any:
    """The sign takes an elimination of its own, which is dropped unless it is used."""
    rest = _ir.stop_gradient(a)
    rows, sign = np.arange(len(rest)), np.ones((), rest.dtype)
    for k in range(len(rest)):
        best = np.argmax(np.where(rows >= k, np.abs(rest[:, k]), -1))
        top = rest[best]
        sign = sign * np.sign(top[k]) * (1 if best == k else -1)
        rest = np.where((rows == best)[:, None], rest[k], rest)
        rest = rest - np.outer(rest[:, k] / np.where(top[k] == 0, 1, top[k]), top)
    return SlogdetResult(sign, _ir.logdet(a))


@written("numpy.linalg.det scipy.linalg.det")
def _det(a: Any, /) -> Any:
    sign, logarithm = np.linalg.slogdet(a)
    assert sign != 0, "`det` of a singular matrix is not supported; expand it by cofactors"
    return sign * np.exp(logarithm)
