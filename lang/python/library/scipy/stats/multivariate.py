"""Models of the normal, t, Dirichlet and multinomial distributions of several variables.

The Dirichlet distribution needs only a stand-in, since SciPy's source for it reads well.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import special, stats

from chad.lang.python.library import intrinsics, matrices
from chad.lang.python.library.scipy.stats.frozen import Frozen
from chad.lang.python.library.scipy.stats.laws import is_data
from chad.lang.python.library.stand_ins.arithmetic import in_python
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import REPLACEMENTS, Model
from chad.lang.python.values.state import ReaderState

_Written = TypeVar("_Written", bound=Callable[..., Any])
_LOG_TWO_PI = math.log(2 * math.pi)
_SINGULAR = 1e6 * float(np.finfo(float).eps)  # an eigenvalue below this share of the largest is 0
_SMALL_SHARE = 1e-5

with warnings.catch_warnings(action="ignore"):
    _MENDS_SUMS = not np.isnan(stats.multinomial.logpmf([1, 0], 1, [0.5, 0.25]))


def _without_owner(model: Model, state: ReaderState, /, *given: Object, **named: Object) -> Object:
    return model.call(state, *given[1:], **named)


def _method(law: str, name: str) -> Callable[[_Written], _Written]:
    """Return a decorator that adds a written model of a method. See Note [Signatures]."""

    def register(function: _Written) -> _Written:
        model = Model(f"scipy.stats.{law}.{name}", function, is_written=True)
        call = partial(_without_owner, model)
        REPLACEMENTS[id(model.real_function.__func__)] = Builtin(model.name, call)
        return function

    return register


# The normal and t distributions


def _centre_and_matrix(centre: Any, spread: Any) -> Any:
    """Return a vector and a square matrix. A number or a vector stands for a diagonal matrix."""
    matrix = np.asarray(1 if spread is None else spread, float)
    if centre is None:
        centre = np.zeros(len(matrix) if matrix.ndim > 1 else 1)
    centre = np.asarray(centre, float)
    if centre.ndim != 1:
        centre = centre.reshape(1)
    if intrinsics.has_one_row(centre):
        return centre, matrix.reshape(1, 1)
    if matrix.ndim < 2:
        matrix = np.diag(matrix) if matrix.ndim else matrix * np.eye(len(centre))
    if matrix.shape != (len(centre), len(centre)):
        raise ValueError("the matrix must be square, with a row for each element of the centre")
    return centre, matrix


def _factor(matrix: Any, allow_singular: Any) -> Any:
    """Return the Cholesky factor of a matrix's lower triangle, after SciPy's checks of its rank."""
    whole = matrices.mirrored(matrices.for_scipy(matrix, check_finite=True), lower=True)
    fixed = intrinsics.stop_gradient(whole)
    # The trace bounds the largest eigenvalue, so most matrices pass without their eigenvalues.
    lowered = fixed - _SINGULAR * np.abs(np.trace(fixed)) * np.eye(len(fixed))
    if not np.sum(np.diagonal(intrinsics.cholesky(lowered))) > 0:
        eigenvalues = np.linalg.eigvalsh(fixed)
        least = _SINGULAR * np.max(np.abs(eigenvalues))
        if eigenvalues[0] < -least:
            raise ValueError("the matrix must be symmetric positive semidefinite")
        if eigenvalues[0] <= least:
            if allow_singular:
                raise NotImplementedError("a singular matrix is not supported here")
            raise np.linalg.LinAlgError("the matrix must be symmetric positive definite")
    return intrinsics.cholesky(whole)


def _offsets(x: Any, centre: Any) -> Any:
    x = np.asarray(x, float)
    if x.ndim == 1 and intrinsics.has_one_row(centre):
        return x[:, None] - centre
    return x - centre


def _distances(offsets: Any, factor: Any) -> Any:
    """Return the squares of the Mahalanobis distances, and the logarithm of the determinant."""
    if offsets.shape[-1] != len(factor):
        raise ValueError("each point must have as many elements as the centre")
    columns = offsets if offsets.ndim == 1 else offsets.reshape(-1, len(factor)).T
    squares = np.sum(intrinsics.solve_lower(factor, columns) ** 2, 0)
    return np.reshape(squares, offsets.shape[:-1]), 2 * np.sum(np.log(np.diagonal(factor)))


def _squeezed(found: Any) -> Any:
    return np.squeeze(found)[()]


@_method("multivariate_normal", "logpdf")
def _normal_logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    if isinstance(cov, stats.Covariance):
        mean = _normal_centre(mean, cov)
        if cov.rank < len(mean):
            raise NotImplementedError("a singular `Covariance` is not supported")
        squares, log_det = np.sum(cov.whiten(_offsets(x, mean)) ** 2, -1), cov.log_pdet
    else:
        mean, cov = _centre_and_matrix(mean, cov)
        if allow_singular and is_data(cov):
            centred = in_python("multivariate_normal", stats.multivariate_normal, None, cov, True)
            return centred.logpdf(_offsets(x, mean))
        squares, log_det = _distances(_offsets(x, mean), _factor(cov, allow_singular))
    return _squeezed(-(len(mean) * _LOG_TWO_PI + log_det + squares) / 2)


@_method("multivariate_normal", "pdf")
def _normal_pdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return np.exp(_normal_logpdf(x, mean, cov, allow_singular))


@_method("multivariate_normal", "entropy")
def _normal_entropy(mean: Any = None, cov: Any = 1) -> Any:
    if isinstance(cov, stats.Covariance):
        return (cov.rank * (_LOG_TWO_PI + 1) + cov.log_pdet) / 2
    factor = _factor(_centre_and_matrix(mean, cov)[1], allow_singular=True)
    return len(factor) * (_LOG_TWO_PI + 1) / 2 + np.sum(np.log(np.diagonal(factor)))


def _normal_centre(mean: Any, cov: Any) -> Any:
    if isinstance(cov, stats.Covariance):
        return np.broadcast_to(0.0 if mean is None else mean, cov.shape[-1])
    return _centre_and_matrix(mean, cov)[0]


def _freedom(df: Any) -> Any:
    if df is not None and not df > 0:
        raise ValueError("`df` must be greater than zero")
    return 1 if df is None else df


def _student(x: Any, loc: Any, shape: Any, df: Any, allow_singular: Any) -> Any:
    loc, shape = _centre_and_matrix(loc, shape)
    df, size = _freedom(df), len(loc)
    squares, log_det = _distances(_offsets(x, loc), _factor(shape, allow_singular))
    rise = special.gammaln(size / 2) - special.betaln(size / 2, df / 2)
    found = rise - size / 2 * np.log(df / 2) - (df + size) / 2 * np.log1p(squares / df)
    found = np.where(df == math.inf, -squares / 2, found)
    return _squeezed(found - (size * _LOG_TWO_PI + log_det) / 2)


@_method("multivariate_t", "logpdf")
def _student_logpdf(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
    return _student(x, loc, shape, df, allow_singular=True)


@_method("multivariate_t", "pdf")
def _student_pdf(
    x: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False
) -> Any:
    return np.exp(_student(x, loc, shape, df, allow_singular))


class _Normal(Frozen):
    @classmethod
    def real_class(cls) -> type:
        return type(stats.multivariate_normal())

    @property
    def mean(self) -> Any:
        return _normal_centre(*self.args[:2])

    @property
    def cov(self) -> Any:
        mean, cov = self.args[:2]
        is_object = isinstance(cov, stats.Covariance)
        return cov.covariance if is_object else _centre_and_matrix(mean, cov)[1]

    @property
    def dim(self) -> int:
        return len(self.mean)

    def logpdf(self, x: Any) -> Any:
        return _normal_logpdf(x, *self.args)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def entropy(self) -> Any:
        return _normal_entropy(*self.args[:2])


@_method("multivariate_normal", "__call__")
def _frozen_normal(mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    if not isinstance(cov, stats.Covariance):
        mean, cov = _centre_and_matrix(mean, cov)
        cov = cov.copy()
        if not allow_singular:
            _factor(cov, allow_singular)
    return _Normal(stats.multivariate_normal, (mean, cov, allow_singular), {})


class _Student(Frozen):
    @classmethod
    def real_class(cls) -> type:
        return type(stats.multivariate_t())

    def logpdf(self, x: Any) -> Any:
        return _student(x, *self.args)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))


@_method("multivariate_t", "__call__")
def _frozen_student(
    loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False
) -> Any:
    loc, shape = _centre_and_matrix(loc, shape)
    if not allow_singular:
        _factor(shape, allow_singular)
    return _Student(stats.multivariate_t, (loc, shape.copy(), _freedom(df), allow_singular), {})


# The Dirichlet and multinomial distributions


class _Dirichlet(Frozen):
    @classmethod
    def real_class(cls) -> type:
        return type(stats.dirichlet([1, 1]))

    def __getattr__(self, name: str) -> Any:
        if name in ("logpdf", "pdf", "mean", "var", "cov", "entropy"):
            return partial(getattr(self.dist, name), alpha=self.args[0])
        return self.args[0] if name == "alpha" else self._of_the_real_one(name)


@_method("dirichlet", "__call__")
def _frozen_dirichlet(alpha: Any) -> Any:
    alpha = np.asarray(alpha)
    if np.min(alpha) <= 0 or alpha.ndim != 1:
        raise ValueError("`alpha` must be a vector of numbers greater than 0")
    return _Dirichlet(stats.dirichlet, (alpha,), {})


def _shares(p: Any) -> Any:
    """Return the probabilities as SciPy takes them: the last is what the others leave of 1.

    It is left as it is if they nearly sum to 1. A small one also keeps its own slope, since that of
    the rest would cancel.
    """
    p = np.asarray(p)
    tolerance, p = 10 * np.finfo(np.result_type(p, np.float32)).eps, p.astype(float)
    last, is_off = p[..., -1], np.abs(1 - np.sum(p, -1)) > tolerance
    if _MENDS_SUMS:
        rest = 1 - np.sum(p[..., :-1], -1)
        kept = np.where(last < _SMALL_SHARE, last, rest + intrinsics.stop_gradient(last - rest))
        p[..., -1] = np.where(is_off, rest, kept)
    else:
        p[..., -1] = np.where(is_off, math.nan, last)
    return p


@_method("multinomial", "logpmf")
def _multinomial_logpmf(x: Any, n: Any, p: Any) -> Any:
    x, n, p = np.asarray(x), np.asarray(n, int), _shares(p)
    counts = x.astype(int)
    if x.ndim == 0 or x.shape[-1] != p.shape[-1]:
        raise ValueError("each point must have as many elements as `p`")
    terms = special.xlogy(counts, p) - special.gammaln(counts + 1)
    is_outside = np.any((counts != x) | (counts < 0), -1) | (np.sum(counts, -1) != n)
    found = np.where(is_outside, -math.inf, special.gammaln(n + 1) + np.sum(terms, -1))
    return np.where((n < 0) | ~np.all((p >= 0) & (p <= 1), -1), math.nan, found)


@_method("multinomial", "pmf")
def _multinomial_pmf(x: Any, n: Any, p: Any) -> Any:
    return np.exp(_multinomial_logpmf(x, n, p))


class _Multinomial(Frozen):
    @classmethod
    def real_class(cls) -> type:
        return type(stats.multinomial(1, [1]))

    def logpmf(self, x: Any) -> Any:
        return _multinomial_logpmf(x, *self.args)

    def pmf(self, x: Any) -> Any:
        return _multinomial_pmf(x, *self.args)


@_method("multinomial", "__call__")
def _frozen_multinomial(n: Any, p: Any) -> Any:
    return _Multinomial(stats.multinomial, (np.array(n), np.array(p)), {})
