"""Decompositions and matrix equations at their edges: repeated values, complex numbers, low rank.

`test_library_table.py` compares each function's values and slopes on ordinary real matrices.
"""

import numpy as np
import pytest
import scipy.linalg
from numpy import linalg
from support import assert_close, central_difference, define, graph_of, normal

import chad
from chad.interp.vector.graph import walk

EYE = np.eye(3)
TURN = linalg.qr(normal(4, 4))[0]
TWINS = TURN @ np.diag([0.5, 1.0, 1.0, 2.0]) @ TURN.T  # equal only up to rounding


def score(*arrays):
    """Return a loss with no symmetry."""
    flat = np.concatenate([np.ravel(each) for each in arrays])
    return np.sum(np.sin(flat.real + np.arange(len(flat))) + flat.imag / 3)


def check(f, a, backend="numpy", forward=False, tolerance=1e-7):
    along = np.cos(np.arange(a.size) ** 2).reshape(a.shape)
    wanted = central_difference(f, [a.astype(float)], {0: along}, 1e-5)
    value, slope = chad.value_and_grad(f, backend=backend)(a)
    assert_close((value, np.sum(slope * along)), (f(a), wanted), tolerance)
    assert (value.dtype, slope.dtype) == (f(a).dtype, a.dtype)
    if forward:
        assert_close(chad.jvp(f, backend=backend)(a, along)[1], wanted, tolerance)


def check_second(f, a):
    slope, along = chad.grad(f, backend="numpy"), normal(*a.shape)
    wanted = central_difference(slope, [a], {0: along}, 1e-5)
    assert_close(chad.hvp(f, backend="numpy")(a, along), wanted, 1e-6)


# Repeated values


def exponential(a):
    values, vectors = linalg.eigh(a)
    return score((vectors * np.exp(values)[..., None, :]) @ vectors.mT)


def projector(a):
    vectors = scipy.linalg.eigh(a, subset_by_index=[1, 2])[1]
    return score(vectors @ vectors.T)


def relaxed(a):
    for _ in range(20):
        values, vectors = linalg.eigh(a)
        a = a / 2 + vectors @ np.diag(np.tanh(values)) @ vectors.T
    return score(a)


def shrunk(a):
    u, values, vh = linalg.svd(a, full_matrices=False)
    return score(u * np.sin(values) @ vh)


def null_projector(a):
    rest = linalg.svd(a).Vh[2:]
    return score(rest.T @ rest)


def by_general_vectors(a):
    values, vectors = linalg.eig(a)
    return score(vectors * np.exp(values) @ linalg.inv(vectors))


@pytest.mark.parametrize(
    ("f", "a", "backend"),
    [
        (exponential, TWINS, "jax"),
        (exponential, np.array([0 * EYE, normal(3, 3)]), "native"),
        (projector, TWINS, "numpy"),
        (relaxed, EYE, "numpy"),
        (shrunk, np.eye(5, 4) * [1, 1, 0, 0], "numpy"),
        (null_projector, normal(2, 5), "numpy"),
        (by_general_vectors, EYE * [1, 1, 2], "numpy"),
    ],
)
def test_a_smooth_loss_has_its_slope_at_repeated_values(f, a, backend):
    check(f, a, backend)


def test_repeated_values_in_forward_mode_in_float32_and_as_printed():
    check(exponential, TWINS, "reference", forward=True)
    check(exponential, TWINS.astype(np.float32), tolerance=1e-4)
    slope = chad.grad(exponential, backend="numpy")
    wanted = slope(TWINS)
    assert_close(define(slope.source)(TWINS)["grad"]["a"], wanted)


def with_own_weights(a):
    """The weights are equal, but a change of `a` parts them otherwise than it does the values."""
    vectors = linalg.eigh(a)[1]
    return score(vectors * np.diag(a) @ vectors.T)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: linalg.eigh(a)[1][0, 0] ** 2, EYE),
        (with_own_weights, EYE),
        (lambda a: score(linalg.svd(a).Vh), normal(2, 5)),
        (lambda a: score(linalg.eigh(a + 1j * a.T)[1]), normal(3, 3)),
    ],
)
def test_a_loss_that_depends_on_the_choice_of_vectors_fails(f, a):
    with pytest.raises(chad.RunError, match="which vectors the decomposition chose"):
        chad.grad(f, backend="numpy")(a)


def test_second_slopes_at_repeated_values():
    check_second(lambda a: np.sum(np.log(linalg.eigvalsh(a))), TWINS)
    check_second(lambda a: score(linalg.pinv(a)), np.eye(4, 3))
    with pytest.raises(chad.RunError, match="needs distinct values"):
        chad.hvp(exponential, backend="numpy")(EYE, normal(3, 3))


# Low rank


def fitted(a):
    design = a[:, :2] @ a[:4, 2:].T
    x, residuals, rank, _ = linalg.lstsq(design, a[:, 0] ** 2)
    return score(x, residuals, scipy.linalg.pinv(design), linalg.pinv(a, 0.4)) + rank


def test_least_squares_of_a_fixed_low_rank():
    check(fitted, normal(5, 4))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: score(linalg.qr(a)[1]), "columns are not independent"),
        (lambda a: score(scipy.linalg.eigvals(a)), "lacks independent eigenvectors"),
        (lambda a: score(scipy.linalg.sqrtm(0 * a)), "singular matrix"),
    ],
)
def test_a_decomposition_without_a_slope_fails(f, message):
    with pytest.raises(chad.RunError, match=message):
        chad.grad(f, backend="numpy")(np.eye(3, k=1))


# Complex numbers


def solves(z):
    factor = linalg.cholesky(z @ z.conj().T)
    inner = scipy.linalg.solve_triangular(factor, z[0], lower=True, trans="C")
    banded = scipy.linalg.solve_banded((1, 1), z, z[1])
    return linalg.solve(z, inner), banded, linalg.det(z), *linalg.slogdet(z), linalg.norm(z, 2)


def functions(z):
    return scipy.linalg.expm(z), scipy.linalg.sqrtm(z), linalg.pinv(z), *linalg.qr(z[:, :2])


def evolution(z):
    values, vectors = linalg.eigh(z)
    return vectors * np.exp(-1j * values) @ vectors.conj().T


def polar(z):
    u, _, vh = linalg.svd(z)
    return u @ vh


@pytest.mark.parametrize(
    ("f", "parts"),
    [
        (solves, normal(2, 3, 3)),
        (functions, normal(2, 3, 3)),
        (linalg.eig, normal(2, 3, 3)),
        (evolution, np.array([TWINS, 0 * TWINS])),
        (polar, normal(2, 3, 3)),
    ],
)
def test_complex_matrices(f, parts):
    check(lambda a: score(*f(a[0] + 1j * a[1])), parts)


def test_a_real_matrix_has_the_type_of_result_that_its_values_give():
    def both(a):
        return linalg.eigvals(a), scipy.linalg.sqrtm(a)

    compiled = chad.compile(both, backend="numpy")
    for a in (TWINS, -TWINS + np.eye(4, k=2) - np.eye(4, k=-2) * 9, -TWINS):
        for found, wanted in zip(compiled(a), both(a), strict=True):
            assert found.dtype == wanted.dtype
            np.testing.assert_allclose(found, wanted, atol=1e-12)


# Back ends and sizes


def many_values(a):
    square = a[:, : len(a)]
    bands = scipy.linalg.solve_banded((1, 1), square[[0, 0, 0]] * [[1], [5], [2]], square)
    return (
        *linalg.eigh(square),
        *linalg.svd(a, full_matrices=False),
        *linalg.qr(a.T),
        *scipy.linalg.lu_factor(square),
        scipy.linalg.expm(4 * square),
        linalg.pinv(a),
        bands,
    )


@pytest.mark.parametrize("backend", ["jax", "native"])
def test_other_back_ends_have_lapacks_values_and_signs(backend):
    a = normal(4, 6)
    assert_close(chad.compile(many_values, backend=backend)(a), many_values(a), 1e-12)


@pytest.mark.parametrize("size", [0, 1])
def test_the_smallest_matrices(size):
    def total(a):
        return score(*linalg.eigh(a), *linalg.svd(a), *linalg.qr(a), scipy.linalg.expm(a))

    check(total, np.full((size, size), 0.7))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (linalg.svdvals, linalg.LinAlgError),
        (scipy.linalg.eigvalsh, ValueError),
        (linalg.eigvalsh, NotImplementedError),
    ],
)
def test_a_nan_is_rejected(f, error):
    with pytest.raises(error):
        chad.grad(lambda a: np.sum(f(a)), backend="numpy")(EYE * np.nan)


def test_values_with_their_gradient_take_one_decomposition():
    f = chad.parse("def f(a: f64[n, n]) { sum(exp(eigvalsh(a))) + sum(svdvals(a)) }").f
    nodes = walk(graph_of(chad.value_and_grad(f), TWINS))
    assert [node.op for node in nodes].count("call") == 2


def test_native_code_tells_a_kept_factorisation_from_its_transpose_and_from_others():
    def several(a):
        near = a + np.eye(len(a), k=1 - len(a))
        found = [linalg.solve(each, a[0] ** 2) for each in (a, a.T, near, a)]
        return score(*found) + linalg.slogdet(a)[1]

    check(several, normal(20, 20) + 9 * np.eye(20)[::-1], "native")
