"""The stand-in for SciPy's sparse arrays and matrices. See Note [Sparse patterns]."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.sparse import patterns
from chad.lang.python.library.stand_ins.arithmetic import (
    converted,
    deferred,
    in_cpython,
    in_python,
    is_a,
    linked,
    refuse,
)
from chad.lang.python.library.stand_ins.matrix import Matrix, unwrapped
from chad.lang.python.values.lookalikes import StandIn
from chad.lang.python.values.lookups import Lookup
from chad.lang.python.values.objects import Builtin

FORMATS = ("csr", "csc", "coo", "dia", "bsr", "lil", "dok")
CLASSES = [getattr(sparse, f"{each}_{kind}") for each in FORMATS for kind in ("array", "matrix")]

_MOVING = ("transpose", "reshape", "copy", "asformat", "getrow", "getcol")
_MOVING += tuple(f"to{each}" for each in FORMATS)  # type: ignore[assignment]
_LAYOUT = ("nnz", "size", "indices", "indptr", "row", "col", "coords")
_KEEP_ZERO = ("sqrt", "sin", "tan", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh")
_KEEP_ZERO += ("expm1", "log1p", "sign", "floor", "ceil", "rint", "trunc", "deg2rad", "rad2deg")  # type: ignore[assignment]
# These are read from SciPy's source. Others, such as the iterative solvers, must not be.
_READABLE = (
    *(sparse.issparse, sparse.isspmatrix, sparse.kronsum, linalg.matrix_power),
    *(getattr(sparse, f"isspmatrix_{each}") for each in FORMATS),
)
_IN_PLACE = ("__setitem__", "setdiag", "sum_duplicates", "sort_indices", "eliminate_zeros")


def planned(function: Any, *operands: Any) -> Any:
    """Call a function of `patterns.py` in the prologue, unless its result is remembered."""
    return in_python("scipy.sparse", patterns.remembered, function, *operands)


def part_of(pattern: Any, name: str) -> Any:
    return in_python(f"scipy.sparse.{name}", getattr, pattern, name)


def made(pattern: Any, entries: Any, is_exact: Any = True, drops_zeros: bool = False) -> Any:
    if drops_zeros:
        is_exact = is_exact & (np.sum(entries == 0) == 0)
    return _stand_in_class(part_of(pattern, "kind"))(entries, pattern, is_exact)


def scattered(terms: Any, places: Any, count: Any) -> Any:
    """Return `count` totals, each of the terms that have its place."""
    found = np.zeros((count, *terms.shape[1:]), terms.dtype)
    np.add.at(found, places, terms)
    return found


def operand(value: Any) -> Any:
    """Return a stand-in for a sparse matrix, and an array for anything else."""
    value = converted(value)
    return value if is_a(value, Sparse) else as_array(value)


def as_array(value: Any) -> Any:
    value = unwrapped(value)
    return value if is_a(value, StandIn) else converted(np.asarray(value))


def _is_scalar(value: Any) -> Any:
    return not is_a(converted(value), Sparse) and np.ndim(value) == 0


def _parts(operands: Any) -> Any:
    return tuple([each.pattern if is_a(each, Sparse) else each.shape for each in operands])


def moved(function: Any, operands: Any, *options: Any) -> Any:
    """Apply a function that only moves the entries of its operands, as `patterns.move` says."""
    move = planned(patterns.move, function, _parts(operands), options)
    if move.is_itself:
        return operands[0]
    pieces, is_exact = [], True
    for each in operands:
        if is_a(each, Sparse):
            pieces.append((each._merged() if move.merges else each).entries)
            is_exact = is_exact & each.is_exact
            if move.sorts_operand:
                each.is_exact = False
        else:
            pieces.append(each.ravel())
    entries = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    if move.pattern is None:
        found = np.concatenate([entries, np.zeros(1, entries.dtype)])[move.sources]
        return Matrix(found) if move.is_matrix else found
    if move.sources is not None:
        entries = linked(entries[move.sources], entries if move.shares else None)
    elif not move.shares:
        entries = entries.copy()
    return made(move.pattern, entries, is_exact, move.drops_zeros)


def _by_method(matrix: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    return moved(patterns.called, [matrix], name, arguments, keywords)


def _changed(function: Any, operands: Any, *options: Any) -> Any:
    """Return what a function that works in place would make of its first operand."""
    return moved(patterns.on_copy, operands, function, options)


def _no_options(*options: Any) -> None:
    if any(each is not None for each in options):
        refuse("`out` and `order` of a sparse matrix's methods are not supported; leave them out")


class Sparse(StandIn):
    """`is_exact` says that SciPy stores these very entries, in this order."""

    priority = 5
    real_kind: ClassVar[Any]
    format: ClassVar[str]
    is_matrix: ClassVar[bool]  # it is of the older classes, whose `*` is the matrix product
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, entries: Any, pattern: Any, is_exact: Any) -> None:
        self.entries, self.pattern, self.is_exact = entries, pattern, is_exact

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return kind is getattr(cls, "real_kind", None)

    @classmethod
    def real_class(cls) -> Any:
        return cls.real_kind

    @classmethod
    def is_changed_by(cls, name: str) -> bool:
        is_operator = name in ("__iadd__", "__isub__", "__imul__", "__itruediv__")
        return name in _IN_PLACE or (is_operator and cls.format not in patterns.PLAIN_FORMATS)

    @staticmethod
    def _of(live: Any) -> Any:
        format = _stand_in_class(type(live)).format
        if format not in patterns.PLAIN_FORMATS:
            pattern, entries = in_python("scipy.sparse", patterns.taken_apart, live)
            return made(pattern, converted(entries), format != "bsr")
        # The function may have stored differentiated values in `data`.
        entries = converted(live.data)
        indices = (live.coords,) if format == "coo" else (live.indices, live.indptr)
        given = (type(live), _shape_of(live), *indices)
        return made(in_python("scipy.sparse", patterns.of_indices, *given), entries)

    def _plain(self) -> Any:
        refuse("a sparse matrix is not an array, and cannot be a result; use `.toarray()`")

    def _real(self) -> Any:
        return deferred(patterns.real, self.pattern, self.entries, self.is_exact)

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

    def _mapped(self, function: Any) -> Any:
        return _stand_in_class(self.real_kind)(function(self.entries), self.pattern, self.is_exact)

    def _merged(self) -> Any:
        """Return this matrix with its duplicates added up."""
        plan = planned(patterns.merged, self.pattern)
        if plan is None:
            return self
        entries = scattered(self.entries, plan[1], part_of(plan[0], "count"))
        return made(plan[0], entries, self.is_exact)

    def _summed(self) -> Any:
        """Return the result of `sum_duplicates`, which SciPy calls on an operand itself."""
        if self.format in ("lil", "dok"):
            return self.tocsr()
        return self if self.format == "dia" else _by_method(self, "sum_duplicates")

    # The layout

    def get_shape(self) -> Any:
        return part_of(self.pattern, "shape")

    shape = property(get_shape)

    @property
    def ndim(self) -> Any:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.entries.dtype

    def _require_layout(self, name: str) -> None:
        if not part_of(self.pattern, "shows_all"):
            refuse(f"`{name}` of this sparse matrix is not supported; use that of a CSR matrix")
        if not self.is_exact:
            raise NotImplementedError(
                "SciPy has dropped or reordered entries of this sparse matrix, so its `data`, `nnz`"
                " and indices are not known; use its operations instead"
            )

    @property
    def data(self) -> Any:
        self._require_layout("data")
        return self.entries

    @data.setter
    def data(self, value: Any) -> None:
        if np.shape(value) != self.data.shape:
            raise NotImplementedError("the new `data` of a sparse matrix needs the old one's shape")
        self.entries = as_array(value)

    def __getattr__(self, name: str) -> Any:
        if name in _MOVING:
            return partial(_by_method, self, name)
        if name == "T":
            return _by_method(self, "transpose")
        if not in_python(name, patterns.has_attribute, self.real_kind, name):
            raise AttributeError(f"this sparse matrix has no attribute `{name}`")
        if name in _KEEP_ZERO:
            return partial(self._on_whole_entries, getattr(np, name))
        if name in _LAYOUT:
            self._require_layout(name)
            found = planned(patterns.attribute, self.pattern, name)
            return intrinsics.read_only(found) if isinstance(found, np.ndarray) else found
        return in_python(f"scipy.sparse.{self.real_kind.__name__}.{name}", getattr, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("entries", "pattern", "is_exact", "data"):
            refuse("of a sparse matrix's attributes, only `data` can be assigned to here")
        object.__setattr__(self, name, value)

    def __len__(self) -> int:
        raise TypeError("the length of a sparse matrix is ambiguous; use `shape[0]`")

    def _unsupported(self, *_: Any) -> Any:
        refuse("this operation of a sparse matrix has no derivative; use that of its `.data`")

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = resize = set_shape = _unsupported

    def __iter__(self) -> Any:
        return iter([self[row] for row in intrinsics.counted(self.shape[0])])

    def __getitem__(self, key: Any) -> Any:
        return _by_method(self, "__getitem__", key)

    # Changes in place

    def _become(self, new: Any) -> None:
        """Take over another's entries. SciPy keeps the memory if the layout stays the same."""
        if self.format in patterns.PLAIN_FORMATS:
            if planned(patterns.has_same_layout, self.pattern, new.pattern):
                self.entries[...] = new.entries
                self.is_exact = new.is_exact
                return
            linked(self.entries.copy(), self.entries)[...] = 0  # so what shares them is refused
        self.entries, self.pattern = new.entries.astype(self.dtype), new.pattern
        self.is_exact = new.is_exact

    def __setitem__(self, key: Any, value: Any) -> None:
        values = [] if _is_zero(value) else [operand(value)]
        self._become(_changed(patterns.assigned, [self, *values], key))

    def setdiag(self, values: Any, k: Any = 0) -> None:
        self._become(_changed(patterns.called, [self, as_array(values)], "setdiag", (k,), {}))

    def sum_duplicates(self) -> None:
        self._become(_changed(patterns.called, [self], "sum_duplicates", (), {}))

    def sort_indices(self) -> None:
        self._become(_changed(patterns.called, [self], "sort_indices", (), {}))

    def eliminate_zeros(self) -> None:
        self.is_exact = made(self.pattern, self.entries, self.is_exact, True).is_exact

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

    def _places(self) -> Any:
        return part_of(self.pattern, "rows"), part_of(self.pattern, "columns")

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
        if _is_zero(other):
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


_STAND_INS = {
    real: type(
        f"Sparse_{real.__name__}",
        (Sparse,),
        {"real_kind": real, "format": real.__name__[:3], "is_matrix": "matrix" in real.__name__},
    )
    for real in CLASSES
}
_is_zero: Any = Builtin("is_zero", lambda state, value: type(value) in (int, float) and value == 0)
# Unlike `live.shape`, this never reads a method, which would need the stand-in that is being made.
_shape_of: Any = Builtin(
    "shape", lambda state, live: state.outside.read("shape", Lookup(getattr, live, "shape"))
)
_stand_in_class: Any = Builtin("stand_in_class", lambda state, real: _STAND_INS[real])
