"""The arithmetic of the stand-in for sparse matrices. See Note [Sparse patterns]."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.sparse import patterns
from chad.lang.python.library.scipy.sparse.matrices import (
    CLASSES,
    FORMATS,
    STAND_INS,
    Sparse,
    as_array,
    is_zero,
    made,
    moved,
    operand,
    part_of,
    planned,
    scattered,
)
from chad.lang.python.library.stand_ins.arithmetic import converted, in_cpython, is_a, refuse
from chad.lang.python.library.stand_ins.matrix import Matrix

# The functions that give 0 for 0, and that are methods too.
_KEEP_ZERO = (
    *("sqrt", "sin", "tan", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh", "expm1"),
    *("log1p", "sign", "floor", "ceil", "rint", "trunc", "deg2rad", "rad2deg"),
)
# These are read from SciPy's source. Others, such as the iterative solvers, must not be.
_READABLE = (
    *(sparse.issparse, sparse.isspmatrix, sparse.kronsum, linalg.matrix_power),
    *(getattr(sparse, f"isspmatrix_{each}") for each in FORMATS),
)


def _is_scalar(value: Any) -> Any:
    return not is_a(converted(value), Sparse) and np.ndim(value) == 0


def _no_options(*options: Any) -> None:
    if any(each is not None for each in options):
        refuse("`out` and `order` of a sparse matrix's methods are not supported; leave them out")


class _Computing(Sparse):
    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        own = name.removeprefix("numpy.")
        if any(function is each for each in _READABLE):
            return function(*arguments, **keywords)
        if len(arguments) and arguments[0] is self:
            if own in ("sum", "mean", "transpose"):
                return getattr(self, own)(*arguments[1:], **keywords)
            if len(arguments) == 1 and not keywords:
                if own in ("shape", "ndim"):
                    return getattr(self, own)
                if own in _KEEP_ZERO or own in ("abs", "absolute"):
                    return self._on_whole_entries(function)
        return in_cpython(function, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        if name in _KEEP_ZERO:
            return partial(self._on_whole_entries, getattr(np, name))
        return Sparse.__getattr__(self, name)

    # Operators in place

    def __iadd__(self, other: Any) -> Any:
        return self._replaced_by(self + other)

    def __isub__(self, other: Any) -> Any:
        return self._replaced_by(self - other)

    def _replaced_by(self, found: Any) -> Any:
        if self.format != "lil":
            return found
        self._become(self.real_kind(found))
        return self

    def __imul__(self, other: Any) -> Any:
        if not _is_scalar(other):
            return self * other
        self.entries *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if _is_scalar(other) else self / other

    # Dense results

    def _dense(self, array: Any) -> Any:
        return Matrix(array) if self.is_matrix else array

    def toarray(self, order: Any = None, out: Any = None) -> Any:
        _no_options(order, out)
        found = np.zeros(self.shape, self.dtype)
        np.add.at(found, self._places()[2 - self.ndim :], self.entries)
        return found

    def todense(self, order: Any = None, out: Any = None) -> Any:
        return self._dense(self.toarray(order, out))

    def diagonal(self, k: Any = 0) -> Any:
        count, chosen, places = planned(patterns.on_diagonal, self.pattern, k)
        return scattered(self.entries[chosen], places, count)

    def trace(self, offset: Any = 0) -> Any:
        return self.diagonal(offset).sum()

    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        _no_options(out)
        axes = intrinsics.axes_to_reduce(axis, self.ndim)
        if len(axes) == self.ndim:
            return self._summed().entries.sum(dtype=dtype)
        kept = 1 - axes[0]
        terms = self.entries.astype(self.entries.sum().dtype)
        found = scattered(terms, self._places()[kept], self.shape[kept])
        found = found if dtype is None else found.astype(dtype)
        return Matrix(np.expand_dims(found, axes[0])) if self.is_matrix else found

    def mean(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        count = 1
        for each in intrinsics.axes_to_reduce(axis, self.ndim):
            count = count * self.shape[each]
        return self._scaled(1.0 / count).sum(axis, dtype, out)

    # Arithmetic

    def _scaled(self, factor: Any) -> Any:
        return self._mapped(lambda entries: entries * factor)

    def _on_whole_entries(self, function: Any) -> Any:
        return self._summed()._mapped(function)

    def __neg__(self) -> Any:
        return (self.tocsr() if self.format == "lil" else self)._mapped(operator.neg)

    def __abs__(self) -> Any:
        return self._on_whole_entries(abs)

    def conjugate(self, copy: bool = True) -> Any:
        return self._mapped(np.conj) if copy or self.dtype.kind == "c" else self

    conj = conjugate

    @property
    def real(self) -> Any:
        return self._mapped(np.real)

    @property
    def imag(self) -> Any:
        return self._mapped(np.imag)

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Any:
        if self.dtype == np.dtype(dtype):
            return self.copy() if copy else self
        return self._mapped(lambda it: intrinsics.cast_by_rule(it, dtype, casting))._summed()

    def power(self, n: Any, dtype: Any = None) -> Any:
        if not _is_scalar(n) or n == 0:
            raise NotImplementedError("the power of a sparse matrix must be one number, and not 0")
        return self._on_whole_entries(lambda it: (it if dtype is None else it.astype(dtype)) ** n)

    def __pow__(self, n: Any) -> Any:
        return linalg.matrix_power(self, n) if self.is_matrix else self.power(n)

    def _with_sum(self, function: Any, other: Any) -> Any:
        if is_zero(other):
            return self.copy()
        if is_a(other := operand(other), Sparse):
            pattern, left, right = planned(patterns.added, function, self.pattern, other.pattern)
            count = part_of(pattern, "count")
            terms = scattered(self.entries, left, count), scattered(other.entries, right, count)
            return made(pattern, function(*terms), self.is_exact & other.is_exact, True)
        if not other.ndim:
            raise NotImplementedError("only a constant 0 can be added to a sparse matrix")
        return self._dense(function(self.toarray(), np.broadcast_to(other, self.shape)))

    def __add__(self, other: Any) -> Any:
        return self._with_sum(operator.add, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._with_sum(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        return self.dot(other) if self.is_matrix else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        is_product = self.is_matrix and not _is_scalar(other)
        return self.__rmatmul__(other) if is_product else self.multiply(other)

    def __truediv__(self, other: Any) -> Any:
        if _is_scalar(other):
            return (self if self.dtype.kind == "c" else self.astype(float))._scaled(1 / other)
        if is_a(other := operand(other), Sparse):
            refuse("a division by a sparse matrix has no derivative")
        return self.multiply(1 / other)

    def multiply(self, other: Any) -> Any:
        if _is_scalar(other):
            return self._scaled(other)
        if not is_a(other := operand(other), Sparse):
            found = moved(patterns.stretched, [self], other.shape)
            factors = np.broadcast_to(other, found.shape)[found._places()[2 - found.ndim :]]
            return found._scaled(factors)
        a, b = self._merged(), other._merged()
        if not (np.all(np.isfinite(a.entries)) and np.all(np.isfinite(b.entries))):
            raise NotImplementedError("an elementwise product of sparse matrices must be finite")
        pattern, left, right = planned(patterns.multiplied, a.pattern, b.pattern)
        return made(pattern, a.entries[left] * b.entries[right], a.is_exact & b.is_exact, True)

    def dot(self, other: Any) -> Any:
        return self._scaled(other) if _is_scalar(other) else self @ other

    def __matmul__(self, other: Any) -> Any:
        if not is_a(found := operand(other), Sparse):
            return _like(other, self._times(found, False))
        pattern, left, right, places = planned(patterns.product, self.pattern, found.pattern)
        terms = self.entries[left] * found.entries[right]
        entries = scattered(terms, places, part_of(pattern, "count"))
        return made(pattern, entries, self.is_exact & found.is_exact, True)

    def __rmatmul__(self, other: Any) -> Any:
        return _like(other, self._times(as_array(other).T, self.ndim == 2).T)

    def _times(self, x: Any, transposed: bool) -> Any:
        """Multiply a dense vector or matrix by this matrix, or by its transpose."""
        step = -1 if transposed else 1
        (rows, columns), (height, width) = self._places()[::step], (1, *self.shape)[-2:][::step]
        if x.ndim > 2 and self.format == "coo":
            refuse("a product of a sparse matrix and a stack of matrices is not supported")
        if x.ndim not in (1, 2) or len(x) != width:
            raise ValueError("the shapes of this matrix product do not fit")
        terms = (self.entries if x.ndim == 1 else self.entries[:, None]) * x[columns]
        return scattered(terms, rows, height) if self.ndim == 2 else terms.sum(axis=0)


def _like(model: Any, product: Any) -> Any:
    return Matrix(product) if isinstance(model, np.matrix) else product


for _kind in CLASSES:
    _format, _, _style = _kind.__name__.partition("_")
    _traits = {"real_kind": _kind, "format": _format, "is_matrix": _style == "matrix"}
    STAND_INS[_kind] = type(_kind.__name__, (_Computing,), _traits)
