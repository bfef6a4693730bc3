"""Determinants have NumPy's values, and the right slopes at every rank."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import chad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def determinant(a):
    return np.linalg.det(a)


def all_three(a):
    return np.linalg.det(a), *np.linalg.slogdet(a)


def by_scipy(a):
    return scipy.linalg.det(a)


def of_rank(size, rank):
    random = np.random.default_rng(rank)
    return random.integers(-3, 4, (size, rank)) @ random.integers(-3, 4, (rank, size)) / 2


def cofactors(a):
    found = np.zeros(a.shape)
    for i, j in itertools.product(range(len(a)), repeat=2):
        found[i, j] = (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))
    return found


@pytest.mark.parametrize(
    ("size", "backend"), [(4, "numpy"), (20, "numpy"), (4, "jax"), (4, "native"), (20, "native")]
)
def test_values(size, backend):
    stack = np.random.default_rng(0).normal(size=(10, size, size))
    stack[0] = 0
    stack[1, 2] = 0
    stack[2, :, 1] = 0
    stack[3] = 1
    stack[4] *= 1e100
    stack[5] *= 1e-100
    stack[6] = np.eye(size)[::-1][np.r_[1, 0, 2:size]]
    stack[7] = np.diag([1e200, -1e200, 1e-300, *[1] * (size - 3)])
    compiled = chad.compile(all_three, backend=backend)
    assert_allclose(compiled(stack), all_three(stack), rtol=1e-10)
    stack[8, 1, 1] = np.nan
    assert np.isnan(compiled(stack)[0][8])


@pytest.mark.parametrize(
    "a", [np.zeros((0, 0)), np.zeros((2, 0, 0)), np.zeros((0, 2, 2)), np.eye(2, dtype="f4") * 3]
)
def test_shapes_and_types(a):
    for function in (determinant, by_scipy):
        found, wanted = chad.compile(function, backend="numpy")(a), function(a)
        assert_allclose(found, wanted, rtol=1e-6, strict=True)


def test_what_is_rejected():
    with pytest.raises(np.linalg.LinAlgError):
        chad.compile(determinant)(np.ones((2, 3)))
    with pytest.raises(ValueError, match="NaN"):
        chad.compile(by_scipy)(np.full((2, 2), np.nan))


@pytest.mark.parametrize(("backend", "size"), [("numpy", 1), ("native", 2), ("native", 6)])
def test_slopes_at_every_rank(backend, size):
    slope = chad.grad(determinant, backend=backend)
    curvature = chad.hvp(determinant, backend="numpy")
    along = np.zeros((size, size))
    along[size // 2] = np.arange(1, size + 1)  # the cofactors are linear along one row
    for rank in {0, *range(max(size - 5, 0), size + 1)}:
        a = of_rank(size, rank)
        noise = 1e-12 * np.prod(np.linalg.svd(a)[1][: min(rank, size - 1)] + 1)
        assert_allclose(slope(a), cofactors(a), rtol=1e-9, atol=noise)
        wanted = cofactors(a + along) - cofactors(a)
        assert_allclose(curvature(a, along), wanted, rtol=1e-9, atol=noise * size**2)


def finite_ones(stack):
    return np.nansum(np.linalg.det(stack))


def test_a_stack_with_an_unused_nan():
    stack = np.array([np.arange(1.0, 10).reshape(3, 3), np.full((3, 3), np.nan), np.eye(3)])
    wanted = [cofactors(stack[0]), np.zeros((3, 3)), np.eye(3)]
    assert_allclose(chad.grad(finite_ones, backend="jax")(stack), wanted, atol=1e-12)


def test_the_value_alone_does_not_pay_for_the_slopes():
    compiled = chad.compile(determinant)
    compiled(np.eye(5))
    assert "solve" not in compiled.source and "loop" not in compiled.source
