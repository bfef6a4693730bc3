"""The records of functions of matrices, and of linear equations with a structure."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from chad.lang.ops.decompositions import on_each, records, scipy_linalg
from chad.lang.ops.formulas import Term, call, results_of, scale, where
from chad.lang.ops.matrix_formulas import (
    Matrix,
    above,
    beside,
    forbid,
    grid,
    holds_for_any,
    or_zero,
    total,
    transposed,
    zeros_like,
)
from chad.lang.ops.records import ArrayOperation, Rules
from chad.lang.ops.spellings import WithJax


def _quietly(name: str, *operands: Any) -> Any:
    """Call a function of `scipy.linalg` that may warn, since an operation has no effects."""
    function = getattr(scipy_linalg(), name)
    with warnings.catch_warnings(action="ignore"):
        return function(*operands)


# Functions of matrices


def _frechet(name: str, a: Matrix, d: Matrix) -> Matrix:
    """Return the slope of a function along `d`, which is a corner of f([[a, d], [0, a]])."""

    if not name.endswith("expm"):  # SciPy would give huge numbers, and not infinities
        both = Matrix.of(*results_of("complex_lu", *a.parts)[:2])
        is_singular = holds_for_any(a.rows, lambda i: call("equal", both.squared_size(i, i), 0))
        forbid(is_singular, "the square root and the logarithm of a singular matrix have no slopes")

    def size_of(x: Matrix) -> Term:
        first, *rest = (
            total(x.rows, lambda i: total(x.rows, lambda j: call("abs", part[i, j])))  # noqa: B023
            for part in x.parts
        )
        found = call("stop_gradient", sum(rest, first))
        return where(found > 0, found, 1)

    # A large corner would cost the routine more steps, and digits.
    ratio, count = 8 * size_of(d) / size_of(a), call("max", a.rows, 0)
    small = d.each(lambda x: x.shaped(lambda i, j: x[i, j] / ratio))
    whole = above(beside(a, small), beside(a.each(zeros_like), a))
    found = Matrix.of(*results_of(name, *whole.parts))
    # As with `scale`, a change of zero gives zero, even where the function has no slope.
    is_still = call("equal", total(a.rows, lambda i: total(a.rows, partial(d.squared_size, i))), 0)

    def element(x: Term, i: Term, j: Term) -> Term:
        corner = x[i, count + j] * ratio
        return where(call("logical_and", is_still, call("isnan", corner)), 0, corner)

    return found.each(lambda x: a.real.shaped(partial(element, x)))


def _function(name: str, prefix: str, **fields: Any) -> Iterator[ArrayOperation]:
    def of_one(a: Any) -> Any:
        # SciPy's route for real numbers is quicker, and keeps a real result exactly real.
        return _quietly(name, a if a.imag.any() else a.real)

    return records(
        name,
        "a: number[n, n] -> image: number[n, n]",
        lambda np, a: on_each(of_one, 2, a),
        lambda d, image, a: [_frechet(prefix + name, a, d)],
        pullback=lambda d, image, a: _frechet(prefix + name, a, d.adjoint()).adjoint(),
        prefixes=[prefix],
        **fields,
    )


def _expm_on_jax(jax: Any, a: Any) -> Any:
    """Scale and square here, since JAX leaves the norm up to twice what its formula allows."""
    library = jax.numpy
    norms = library.abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)
    halvings = library.ceil(library.log2(library.maximum(norms / 3.5, 1)))
    start = jax.scipy.linalg.expm(a * 0.5**halvings, max_squarings=0)
    return jax.lax.fori_loop(
        0, halvings.max().astype(int), lambda k, x: library.where(k < halvings, x @ x, x), start
    )


# Linear equations
#
# The right side is the last operand. A system that LAPACK cannot solve gives NaN.


def _equation(
    name: str,
    signature: str,
    solve: Callable[..., Any],
    product: Callable[..., Term],
    transpose: Callable[..., Sequence[Term]],
    **fields: Any,
) -> ArrayOperation:
    """Make the record of a solve with a matrix that depends linearly on the first operands.

    `product` takes a solution and those operands, and multiplies by the matrix. `transpose` returns
    the operands that stand for the transpose.
    """

    def moved(x: Term, system: Sequence[Term], changes: Sequence[Term | None]) -> Term:
        rest = iter(changes)
        given = [next(rest) or zeros_like(p) if p.atom.dtype.is_float else p for p in system]
        return (-Matrix.of(product(x, *given))).real

    def pushforward(*given: Any) -> Term:
        count = len(given) // 2
        (*changes, d_right), (x, *system, _) = given[:count], given[count:]
        floats = [d for d, p in zip(changes, system, strict=True) if p.atom.dtype.is_float]
        right = Matrix.of(d_right or zeros_like(x))
        if any(floats):
            right += Matrix.of(moved(x, system, floats))
        return results_of(name, *system, right.real)[0]

    def pullback(d: Term, x: Term, *operands: Term) -> list[Term | None]:
        system = operands[:-1]
        (d_right,) = results_of(name, *transpose(*system), d)
        floats = [each for each in system if each.atom.dtype.is_float]
        found = iter(transposed(lambda changes: [moved(x, system, changes)], floats, [d_right]))
        return [*(next(found) if each.atom.dtype.is_float else None for each in system), d_right]

    rank = signature.partition("]")[0].count(",") + 1
    rules = (Rules(pullback, pushforward),)
    return ArrayOperation(name, signature, partial(on_each, solve, rank), rules, **fields)


def _solve_banded(bands: Any, below: Any, b: Any) -> Any:
    counts = int(below), len(bands) - 1 - int(below)
    return scipy_linalg().solve_banded(counts, bands, b, check_finite=False)


def _banded_product(x: Term, bands: Term, below: Term) -> Term:
    def element(i: Term, *column: Term) -> Term:
        first = i + bands.length - 1 - below
        return bands.total(
            lambda k: scale(or_zero(bands, k, first - k), or_zero(x, first - k, *column))
        )

    return x.shaped(element)


def _banded_transpose(bands: Term, below: Term) -> list[Term]:
    last = bands.length - 1
    return [bands.shaped(lambda k, j: or_zero(bands, last - k, j + k - below)), last - below]


def _symmetric_product(x: Term, bands: Term) -> Term:
    def element(i: Term, *column: Term) -> Term:
        def term(k: Term) -> Term:
            before = scale(or_zero(bands, k, i - k), or_zero(x, i - k, *column))
            return before + where(k > 0, scale(bands[k, i], or_zero(x, i + k, *column)), 0)

        return bands.total(term)

    return x.shaped(element)


def _solve_tridiagonal(below: Any, middle: Any, over: Any, b: Any) -> Any:
    if len(b) == 1:
        return b / middle
    routine = scipy_linalg().get_lapack_funcs("gtsv", (b,))
    *_, x, status = routine(below[1:], middle, over[:-1], b)
    return x * np.nan if status else x


def _tridiagonal_product(x: Term, below: Term, middle: Term, over: Term) -> Term:
    return x.shaped(
        lambda i, *j: (
            scale(below[i], or_zero(x, i - 1, *j))
            + scale(middle[i], x[i, *j])
            + scale(over[i], or_zero(x, i + 1, *j))
        )
    )


def _tridiagonal_on_jax(jax: Any, below: Any, middle: Any, over: Any, b: Any) -> Any:
    below, middle, over, b = map(jax.numpy.asarray, (below, middle, over, b))
    return jax.lax.linalg.tridiagonal_solve(
        below.at[..., 0].set(0), middle, over.at[..., -1].set(0), b
    )


def _toeplitz_product(x: Term, column: Term, row: Term) -> Term:
    def entry(i: Term, k: Term) -> Term:
        gap = call("abs", i - k)
        return where(i < k, row[gap], column[gap])

    return x.shaped(lambda i, *j: x.total(lambda k: scale(entry(i, k), x[k, *j])))


def _toeplitz_transpose(column: Term, row: Term) -> list[Term]:
    return [grid([row.length], lambda k: where(k > 0, row[k], column[k])), column]


def _sylvester_product(x: Term, a: Term, b: Term) -> Term:
    return (Matrix.of(a) @ Matrix.of(x) + Matrix.of(x) @ Matrix.of(b)).real


def _solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    """Reduce the matrix only once if this is Lyapunov's equation."""
    if np.array_equal(a, b.T):
        return _quietly("solve_continuous_lyapunov", a, q)
    return scipy_linalg().solve_sylvester(a, b, q)


_RIGHT_SIDE = "b: real[n, columns?] -> solution: real[n, columns?]"

TABLE = [
    *_function("expm", "", jax=_expm_on_jax),
    *_function("sqrtm", "complex_"),
    *_function("logm", "complex_"),
    _equation(
        "solve_banded",
        f"bands: real[width, n], below: i64, {_RIGHT_SIDE}",
        _solve_banded,
        _banded_product,
        _banded_transpose,
        work=lambda width, n, columns=1: width * n * (width + columns),
    ),
    _equation(
        "solve_positive_banded",
        f"bands: real[width, n], {_RIGHT_SIDE}",
        lambda bands, b: scipy_linalg().solveh_banded(bands, b, lower=True, check_finite=False),
        _symmetric_product,
        lambda bands: [bands],
        work=lambda width, n, columns=1: width * n * (width + columns),
    ),
    _equation(
        "solve_tridiagonal",
        f"below: real[n], middle: real[n], above: real[n], {_RIGHT_SIDE}",
        _solve_tridiagonal,
        _tridiagonal_product,
        lambda below, middle, over: [
            over.shaped(lambda i: or_zero(over, i - 1)),
            middle,
            below.shaped(lambda i: or_zero(below, i + 1)),
        ],
        work=lambda n, columns=1: 8 * n * columns,
        jax=WithJax(_tridiagonal_on_jax),
    ),
    _equation(
        "solve_toeplitz",
        f"column: real[n], row: real[n], {_RIGHT_SIDE}",
        lambda column, row, b: scipy_linalg().solve_toeplitz((column, row), b, check_finite=False),
        _toeplitz_product,
        _toeplitz_transpose,
        work=lambda n, columns=1: 4 * n * n * columns,
    ),
    _equation(
        "solve_sylvester",
        "a: real[m, m], b: real[n, n], q: real[m, n] -> solution: real[m, n]",
        _solve_sylvester,
        _sylvester_product,
        lambda a, b: [Matrix.of(each).transpose().real for each in (a, b)],
        work=lambda m, n: 20 * (m**3 + n**3),
    ),
]
