"""The direct solvers of `scipy.sparse.linalg`. See Note [Sparse factors]."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from chad.lang.ops.superlu import ORDERINGS, TRIANGULAR
from chad.lang.python.library import arrays, intrinsics
from chad.lang.python.library.scipy.sparse import patterns
from chad.lang.python.library.scipy.sparse.matrices import (
    Sparse,
    operand,
    part_of,
    planned,
)
from chad.lang.python.library.stand_ins.arithmetic import (
    converted,
    deferred,
    in_python,
    is_a,
    refuse,
)
from chad.lang.python.library.stand_ins.complex import complex_of
from chad.lang.python.values import instance_attributes
from chad.lang.python.values.lookalikes import StandIn
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.state import ReaderState


def _emit_solve(state: ReaderState, /, *operands: Object) -> Object:
    atoms = [arrays.atom_of(state, each) for each in operands]
    return state.wrap(state.builder.call("sparse_solve", *atoms)[0])


def _method(state: ReaderState, owner: Object, name: Any, function: Object) -> Object:
    """Bind a written function, so that CPython gets the real method if it is passed there."""
    model = Builtin(name, lambda state, /, *given, **named: state.call(function, *given, **named))
    return instance_attributes.bound(name, model, owner)


_sparse_solve: Any = Builtin("sparse_solve", _emit_solve)
_bound: Any = Builtin("bound", _method)


def _solved(entries: Any, places: Any, ordering: int, b: Any) -> Any:
    """Solve in the common float type. A singular matrix gives NaN."""
    (rows, columns), dtype = places, np.promote_types(entries.dtype, b.dtype)
    entries, b = entries.astype(dtype), b.astype(dtype)
    if dtype.kind != "c":
        return _sparse_solve(entries, rows, columns, ordering, b)
    # Each complex entry is a block of four real ones.
    rows = (2 * rows[:, None] + np.array([0, 1, 0, 1])).ravel()
    columns = (2 * columns[:, None] + np.array([0, 0, 1, 1])).ravel()
    blocks = np.stack([entries.real, entries.imag, -entries.imag, entries.real], axis=1).ravel()
    sides = np.stack([b.real, b.imag], axis=1).reshape(2 * len(b), *b.shape[1:])
    ordering = ORDERINGS.index("NATURAL") if ordering == TRIANGULAR else ordering
    x = _sparse_solve(blocks, rows, columns, ordering, sides).reshape(len(b), 2, *b.shape[1:])
    return complex_of(x[:, 0], x[:, 1])


def _square(A: Any, kept: Any) -> Any:
    """Return a matrix of floats with no duplicates. SciPy converts all but the `kept` formats."""
    A = operand(A)
    A = A._summed() if is_a(A, Sparse) and A.format in kept else converted(sparse.csc_array(A))
    height, width = A.shape
    if height != width:
        raise ValueError("this sparse matrix must be square")
    if A.dtype.kind in "fc":
        return A
    return A.astype(np.promote_types(A.dtype, np.float32))


def _right_side(b: Any, size: Any) -> Any:
    if is_a(b := operand(b), Sparse):
        refuse("a sparse right side is not supported here; use `.toarray()`")
    if b.ndim not in (1, 2) or len(b) != size:
        raise ValueError("the right side must be a vector or a matrix, as tall as the matrix")
    return b


def _ordering(permc_spec: Any) -> Any:
    if permc_spec is not None and permc_spec not in ORDERINGS:
        refuse(f"`permc_spec` must be one of {ORDERINGS}")
    return 0 if permc_spec is None else ORDERINGS.index(permc_spec)


def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    A, b = _square(A, ("csr", "csc")), operand(b)
    if is_a(b, Sparse) and (b.ndim == 1 or part_of(b.pattern, "is_thin")[1]):
        b = b.toarray()
    b = _right_side(b, A.shape[0])
    if b.ndim == 2 and intrinsics.has_one_row(b.T):
        b = b[:, 0]
    return _solved(A.entries, A._places(), _ordering(permc_spec), b)


def _spsolve_triangular(
    A: Any,
    b: Any,
    lower: Any = True,
    overwrite_A: Any = False,
    overwrite_b: Any = False,
    unit_diagonal: Any = False,
) -> Any:
    A = _square(A, ())._merged()
    b = _right_side(b, A.shape[0])
    if not unit_diagonal and np.any(A.diagonal() == 0):
        raise np.linalg.LinAlgError("this matrix is singular, since its diagonal has a zero")
    others, chosen, rows, columns = planned(patterns.in_triangle, A.pattern, lower, unit_diagonal)
    if np.any(A.entries[others] != 0):  # SciPy neither ignores these nor rejects them
        raise NotImplementedError("this matrix is not triangular; use `tril` or `triu`")
    entries = np.concatenate([A.entries, np.ones(1, A.dtype)])[chosen]
    return _solved(entries, (rows, columns), TRIANGULAR, b)


def _splu(A: Any, permc_spec: Any = None) -> Any:
    A, ordering = _square(A, ("csc",)).copy(), _ordering(permc_spec)
    # This costs only the factorisation, which the solves then find again.
    probe = _solved(A.entries, A._places(), ordering, np.zeros(A.shape[0], A.dtype))
    if np.sum(np.isnan(probe)) > 0:
        if not np.all(np.isfinite(A.entries)):
            raise NotImplementedError("a matrix with an infinity or a NaN has no factors")
        raise RuntimeError("Factor is exactly singular")
    return Factors(A, ordering)


def _factorized(A: Any) -> Any:
    return _splu(A).solve


def _solve(factors: Any, rhs: Any, trans: Any = "N") -> Any:
    if trans not in ("N", "T", "H"):
        raise ValueError("`trans` must be 'N', 'T' or 'H'")
    b = intrinsics.cast_by_rule(_right_side(rhs, factors.shape[0]), factors._dtype(), "safe")
    if trans == "H":
        return np.conj(factors._solution(np.conj(b), "T"))
    return factors._solution(b, trans)


def _norm(x: Any, ord: Any = None) -> Any:
    if not is_a(x := converted(x), Sparse) or ord not in (None, "fro") or x.ndim != 2:
        refuse("only the Frobenius norm of a sparse matrix is supported")
    return np.linalg.norm(x._summed().entries)


class _Solvers(StandIn):
    makers = {  # noqa: RUF012
        "scipy.sparse.linalg.spsolve": _spsolve,
        "scipy.sparse.linalg.spsolve_triangular": _spsolve_triangular,
        "scipy.sparse.linalg.norm": _norm,
    }


def _real_factors(matrix: Any, ordering: int) -> Any:
    return linalg.splu(matrix.tocsc(), ORDERINGS[ordering])


class _SuperLU(StandIn):
    _real: Any

    @classmethod
    def real_class(cls) -> Any:
        return linalg.SuperLU

    @property
    def solve(self) -> Any:
        return _bound(self, "solve", _solve)

    def __getattr__(self, name: str) -> Any:
        return in_python(f"scipy.sparse.linalg.SuperLU.{name}", getattr, self, name)

    def _plain(self, *_: Any) -> Any:
        refuse("the factors of a sparse matrix are not an array; use their `solve`")

    _numpy = _plain


class Factors(_SuperLU):
    """The result of `splu`. It only keeps the matrix, since a solve finds its factors."""

    makes_always = True  # `LiveFactors` is several times slower
    makers = {"scipy.sparse.linalg.splu": _splu, "scipy.sparse.linalg.factorized": _factorized}  # noqa: RUF012

    def __init__(self, matrix: Any, ordering: int) -> None:
        self._matrix, self._ordering, self.shape = matrix, ordering, matrix.shape

    def _real(self) -> Any:
        return deferred(_real_factors, self._matrix, self._ordering)

    def _dtype(self) -> Any:
        return self._matrix.dtype

    def _solution(self, b: Any, trans: str) -> Any:
        places = self._matrix._places()[:: 1 if trans == "N" else -1]
        return _solved(self._matrix.entries, places, self._ordering, b)


def _taken_apart(live: Any) -> Any:
    return live.L, live.U, live.perm_r, live.perm_c


class LiveFactors(_SuperLU):
    """Factors that CPython has made, of which we know the two triangles, and not the matrix."""

    def __init__(self, live: Any) -> None:
        lower, upper, self.perm_r, self.perm_c = in_python("SuperLU.solve", _taken_apart, live)
        self._lower, self._upper = converted(lower), converted(upper)
        self._live, self.shape = live, self._lower.shape

    @classmethod
    def stands_for(cls, kind: type) -> bool:
        return kind is linalg.SuperLU

    @staticmethod
    def _of(live: Any) -> Any:
        return LiveFactors(live)

    def _real(self) -> Any:
        return self._live

    def _dtype(self) -> Any:
        return self._lower.dtype

    def _solution(self, b: Any, trans: str) -> Any:
        step = 1 if trans == "N" else -1
        first, last = (self.perm_r, self.perm_c)[::step]
        x = np.zeros_like(b)
        x[first] = b
        for each in (self._lower, self._upper)[::step]:
            x = _solved(each.entries, each._places()[::step], TRIANGULAR, x)
        return x[last]
