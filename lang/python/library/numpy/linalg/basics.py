"""Models of the solves, the determinants, the norms and the products in `numpy.linalg`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from chad.lang.python.library import intrinsics
from chad.lang.python.library.determinants import determinant, on_each
from chad.lang.python.library.fourier import as_input
from chad.lang.python.library.matrices import in_float64, inverse, lower_factor, solved, square
from chad.lang.python.library.numpy.linalg import embedding, stacks
from chad.lang.python.library.stand_ins.complex import complex_of
from chad.lang.python.values.registry import for_any, for_complex, written


@for_any("numpy.linalg.solve")
def _solve(a: Any, b: Any) -> Any:
    a, b = square(a), np.asarray(b)
    if b.ndim == 0:
        raise ValueError("`solve` needs a vector or a matrix on the right")
    return embedding.with_real_solver(lambda x, y: in_float64(solved, x, y), a, b)


@written("numpy.linalg.inv")
def _inv(a: Any) -> Any:
    return in_float64(inverse, square(a))


@for_complex("numpy.linalg.inv")
def _complex_inv(a: Any) -> Any:
    return np.linalg.solve(a, np.eye(square(a).shape[-1], dtype=np.asarray(a).real.dtype))


@for_any("numpy.linalg.matrix_power")
def _matrix_power(a: Any, n: Any) -> Any:
    a = square(a)
    # The sign decides the type of the result, unless the matrix has floats already.
    n = intrinsics.integer(n, "`n`") if a.dtype.kind in "fc" else intrinsics.constant_if_possible(n)
    if n == 0:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    product = factor = np.linalg.inv(a) if n < 0 else a  # the first power is the array itself
    for _ in range(abs(n) - 1):
        product = product @ factor
    return product


@written("numpy.linalg.cholesky")
def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    return (
        in_float64(lower_factor, square(a).mT).mT if upper else in_float64(lower_factor, square(a))
    )


@for_complex("numpy.linalg.cholesky")
def _complex_cholesky(a: Any, /, *, upper: bool = False) -> Any:
    factor = embedding.lower_factor(square(a), not upper)
    return stacks.adjoint(factor) if upper else factor


@for_any("numpy.linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_input(x)
    axes = intrinsics.axes_to_reduce(axis, x.ndim)
    if axis is None and ord is None:
        return np.sqrt(np.sum(stacks.squares(x), keepdims=keepdims))
    if len(axes) == 1:
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("a norm is taken along one axis or two")
    if ord in (None, "fro", "f"):
        return np.sqrt(np.sum(stacks.squares(x), axes, keepdims=keepdims))
    if ord in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        found = np.sum(values, -1) if ord == "nuc" else _extreme(values, ord > 0, (-1,), False)
        return np.expand_dims(found, axes) if keepdims else found
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError("a matrix has no norm of this order")
    sums = np.sum(np.abs(x), axes[0 if abs(ord) == 1 else 1], keepdims=True)
    return _extreme(sums, ord > 0, axes, keepdims)


def _vector_norm(x: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    if isinstance(ord, str):
        raise ValueError("a vector has no norm of this order")
    if ord is None or ord == 2:
        return np.sqrt(np.sum(stacks.squares(x), axes, keepdims=keepdims))
    if ord == 0:
        return np.sum((x != 0).astype(x.real.dtype), axes, keepdims=keepdims)
    if abs(ord) == math.inf:
        return _extreme(np.abs(x), ord > 0, axes, keepdims)
    return np.sum(np.abs(x) ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


def _extreme(sizes: Any, largest: bool, axes: Any, keepdims: bool) -> Any:
    """Return the largest or the smallest of `sizes` along the axes."""
    if not largest:
        return np.min(sizes, axes, keepdims=keepdims)
    if math.prod([sizes.shape[k] for k in axes]) == 0:  # the versions of NumPy differ
        raise NotImplementedError("this norm of an empty array is not supported")
    return np.max(sizes, axes, keepdims=keepdims)


@for_any("numpy.linalg.vector_norm")
def _norm_of_vectors(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = as_input(x)
    if axis is None and x.ndim == 0:
        return _vector_norm(np.ravel(x), ord, (0,), False)
    return _vector_norm(x, ord, intrinsics.axes_to_reduce(axis, x.ndim), keepdims)


@for_any("numpy.linalg.matrix_norm")
def _matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


@for_any("numpy.linalg.outer")
def _outer(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("`np.linalg.outer` needs two vectors")
    return np.outer(x1, x2)


@written("numpy.linalg.cross")
def _cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    rank, axis = min(np.ndim(x1), np.ndim(x2)), intrinsics.known(axis, "`axis`")
    if not -rank <= axis < rank:  # the versions of NumPy raise different errors
        raise NotImplementedError("both arrays of `cross` must have this axis")
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("`cross` needs vectors of 3")
    return np.cross(x1, x2, axis=axis)


@for_any("numpy.linalg.trace")
def _trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@for_any("numpy.linalg.diagonal")
def _diagonal(x: Any, /, *, offset: Any = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@for_any("numpy.linalg.matmul")
def _matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(x1, x2)


@for_any("numpy.linalg.vecdot")
def _vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return np.vecdot(x1, x2, axis=axis)  # type: ignore[call-overload]


@for_any("numpy.linalg.tensordot")
def _tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return np.tensordot(x1, x2, axes)


class SlogdetResult(NamedTuple):
    """The named tuple that `np.linalg.slogdet` returns."""

    sign: Any
    logabsdet: Any


@written("numpy.linalg.slogdet")
def _slogdet(a: Any, /) -> Any:
    a = stacks.square_matrices(a)
    return SlogdetResult(on_each(intrinsics.det_sign, a), on_each(intrinsics.logdet, a))


@written("numpy.linalg.det")
def _det(a: Any, /) -> Any:
    a = stacks.square_matrices(a)
    return on_each(determinant, a.astype(float)).astype(a.dtype)


@for_complex("numpy.linalg.slogdet")
def _complex_slogdet(a: Any, /) -> Any:
    pivots = embedding.pivots(square(a))
    sizes = np.abs(pivots)
    divisors = np.where(sizes == 0, 1, sizes)
    sign = np.prod(complex_of(pivots.real / divisors, pivots.imag / divisors), -1)
    return SlogdetResult(sign, np.sum(np.log(sizes), -1))


@for_complex("numpy.linalg.det")
def _complex_det(a: Any, /) -> Any:
    return np.prod(embedding.pivots(square(a)), -1)


@for_any("numpy.linalg.multi_dot")
def _multi_dot(arrays: Any, /) -> Any:
    if len(arrays) < 2:
        raise ValueError("`multi_dot` needs at least two arrays")
    if len(arrays) > 2 and not (1 <= np.ndim(arrays[0]) <= 2 and 1 <= np.ndim(arrays[-1]) <= 2):
        raise np.linalg.LinAlgError("`multi_dot` needs a vector or a matrix at each end")
    product = arrays[0]
    for each in arrays[1:-1]:
        if np.ndim(each) != 2:
            raise np.linalg.LinAlgError("`multi_dot` needs matrices between its ends")
        product = np.dot(product, each)
    return np.dot(product, arrays[-1])
