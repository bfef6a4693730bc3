"""What the models of decompositions share. All of it takes stacks, and real or complex numbers.

Most of this is NumPy code that chad compiles. See Note [Written functions].
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.ir import floats, rules
from chad.lang.ops.eigenvalues import ROUTINES
from chad.lang.ops.operations import OPERATIONS
from chad.lang.python.library import intrinsics
from chad.lang.python.library.fourier import as_input
from chad.lang.python.library.operations import on_stacks
from chad.lang.python.library.stand_ins.complex import complex_of, is_complex, parts
from chad.lang.python.values import complexes
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.state import ReaderState


def _applied(state: ReaderState, name: Any, a: Object, /, *others: Object) -> Object:
    """Apply an operation of `lang/ops/` to stacks, or its complex version if `a` is complex."""
    given = complexes.parts(state, a) if complexes.is_complex(a) else (a,)
    operation = OPERATIONS[f"complex_{name}" if len(given) == 2 else name]
    found = on_stacks(operation, state, *given, *others)
    found = found if isinstance(found, tuple) else (found,)
    atoms = [state.numeric(each).atom for each in found]
    if (operation.freedom or operation.fuller) and len(atoms[0].shape) > len(
        operation.gives[0].sizes
    ):
        # No loop fuses with the stack's through this, so a slice can start at the whole stack.
        found = tuple(map(state.wrap, rules.with_slopes_of(state.builder, atoms, floats(atoms))))
    results: list[Object] = []
    for each, kind in zip(found, operation.gives, strict=True):
        is_second = kind.name.endswith("_imaginary")
        results.append(complexes.new(state, results.pop(), each) if is_second else each)
    return tuple(results) if len(results) > 1 else results[0]


applied: Any = Builtin("applied", _applied)


def matrices(a: Any, error: Any = np.linalg.LinAlgError) -> Any:
    a = as_input(a)
    if a.ndim < 2:
        raise error("this function needs a matrix, or a stack of them")
    return a


def square_matrices(a: Any, error: Any = np.linalg.LinAlgError) -> Any:
    a = matrices(a, error)
    if a.shape[-1] != a.shape[-2]:
        raise error("this function needs a square matrix")
    return a


def is_spoiled(a: Any) -> Any:
    """Tell whether an array has an infinity or a NaN."""
    return intrinsics.holds_anywhere(~np.isfinite(a))


def precision(*arrays: Any) -> Any:
    """Return the float type of the parts that these arrays have in common."""
    return intrinsics.common_dtype(*[each.real for each in arrays])


def in_precision(a: Any, kind: Any) -> Any:
    if is_complex(a):
        return complex_of(a.real.astype(kind), a.imag.astype(kind))
    return a.astype(kind)


def as_complex(a: Any) -> Any:
    return complex_of(*parts(a))


def adjoint(a: Any) -> Any:
    return a.mT.conj()


def squares(a: Any) -> Any:
    """Return the squares of the absolute values."""
    return a.real**2 + a.imag**2 if is_complex(a) else a**2


def hermitian(a: Any, lower: Any) -> Any:
    """Return the matrix that has this triangle of `a`, as LAPACK sees it."""
    at = np.arange(a.shape[-1])
    symmetric = np.where(at[:, None] >= at if lower else at[:, None] <= at, a, adjoint(a))
    return (
        complex_of(symmetric.real, np.where(at[:, None] == at, 0, symmetric.imag))
        if is_complex(a)
        else symmetric
    )


def decomposable(a: Any) -> Any:
    if is_spoiled(a):  # the library then raises, gives NaN, or gives any numbers
        raise NotImplementedError("this matrix has an infinity or a NaN, and so no decomposition")
    return a


def routine_number(name: Any, lower: Any) -> Any:
    """Return the operand by which `eigh_by` knows a routine."""
    return ROUTINES.index(name) - (0 if lower else len(ROUTINES))


def with_complete_bases(a: Any) -> Any:
    rows, columns = a.shape[-2:]
    if rows != columns and rows * columns == 0:
        raise NotImplementedError("the complete basis of an empty matrix is not supported")
    return a


def qr(a: Any, is_complete: Any) -> Any:
    if not is_complete:
        return applied("qr", a)
    q, r = applied("qr_complete", with_complete_bases(a))
    return q, with_all_rows(r, a)


def with_all_rows(r: Any, a: Any) -> Any:
    """Extend the triangle of a QR factorisation by zeros, to the shape of its matrix."""
    whole = np.zeros_like(a)
    whole[..., : r.shape[-2], :] = r
    return whole


def largest(values: Any) -> Any:
    """Return the largest singular value on an axis of its own, or 0 if there is none."""
    return np.sum(values[..., :1], -1, keepdims=True)


def pseudo_inverse(a: Any, relative: Any) -> Any:
    """Return the pseudo-inverse, the rank and the singular values. The cutoff is that of rounding.

    Unlike `truncated_inverse`, this has second slopes even if singular values are repeated.
    """
    relative = np.asarray(relative, a.real.dtype)
    inverse, values = applied("pinv", a, relative)
    return inverse, np.sum(values > relative[..., None] * largest(values), -1), values


def truncated_inverse(a: Any, relative: Any, absolute: Any = 0.0) -> Any:
    """Do the same for any cutoff. The values that it drops then matter to the slopes."""
    u, values, vh = applied("svd", a)
    is_kept = values > absolute + np.asarray(relative)[..., None] * largest(values)
    inverses = is_kept / np.where(is_kept, values, 1)
    return adjoint((u * inverses[..., None, :]) @ vh), np.sum(is_kept, -1), values


def least_squares(a: Any, b: Any, relative: Any, is_default: Any) -> Any:
    """Return one system's solution, its squared residuals, the rank and the singular values."""
    eps = np.finfo(a.real.dtype).eps
    if is_default:
        inverse, rank, values = pseudo_inverse(a, relative)
    else:
        inverse, rank, values = truncated_inverse(a, relative if 0 < relative < 1 else eps / 2)
    if np.sum(values > 2 * eps * largest(values)) < rank:
        raise NotImplementedError("rounding decides the rank of this matrix; pass a larger cutoff")
    # A product with an inverse leaves a larger residual than a solve does, so it is refined once.
    x = inverse @ b
    x = x + inverse @ (b - a @ x)
    return x, np.sum(squares(b - a @ x), 0), rank, values
