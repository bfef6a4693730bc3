"""What `sparse=True` takes and gives, and its use by SciPy's solvers and by `fit`."""

import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose
from support import BACKENDS, define

import chad

X = np.random.default_rng(0).normal(size=20)


def broyden(x, pull=1.0):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + pull


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


SPRINGS = """
def energy(x: real[n], ends: i64[m, 2]) -> real {
  sum(for k < m { let gap = x[ends[k, 0]] - x[ends[k, 1]]; if gap > 0 { gap ** 4 } else { 0 } })
}
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_back_end_gives_a_canonical_matrix(backend):
    sparse = chad.jacobian(broyden, sparse=True, backend=backend)
    for x in (X, X[:7], X[:1], X.astype(np.float32)):
        found = sparse(x, pull=2.0)
        assert type(found) is scipy.sparse.csr_array and found.dtype == x.dtype
        assert scipy.sparse.csr_array(found.toarray()).indices.tolist() == found.indices.tolist()
        assert_allclose(found.toarray(), chad.jacobian(broyden)(x), rtol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_hessian_of_a_def(backend):
    energy, draw = define(SPRINGS), np.random.default_rng(0)
    sparse = chad.hessian(energy, "x", sparse=True, backend=backend)
    for count in (30, 30, 0):
        ends = draw.integers(0, len(X), (count, 2))
        assert_allclose(sparse(X, ends=ends).toarray(), chad.hessian(energy)(X, ends), atol=1e-12)


def test_jax_arrays_give_a_matrix_of_scipy():
    import jax.numpy as jnp

    found = chad.jacobian(broyden, sparse=True)(jnp.asarray(X, jnp.float32))
    assert_allclose(found.toarray(), chad.jacobian(broyden)(X), rtol=1e-5)


def test_nested_values_are_flattened_in_order():
    def f(p, count, s):
        return {"b": p["w"] * s, "a": (np.sum(p["v"]), count)}, s * s

    p = {"w": np.array([[1.0, 2]]), "v": [3.0, 4.0]}
    wanted = [[1, 5, 0, 0, 0], [2, 0, 5, 0, 0], [0, 0, 0, 1, 1], [10, 0, 0, 0, 0]]
    assert_allclose(chad.jacobian(f, ("s", "p"), sparse=True)(p, 7, 5.0).toarray(), wanted)


def test_a_list_result_agrees_with_the_dense_blocks():
    def f(x, s):
        return [s * each**2 for each in x]

    by_x, by_s = chad.jacobian(f, (0, 1))(X, 2.0)
    found = chad.jacobian(f, (0, 1), sparse=True)(X, 2.0)
    assert_allclose(found.toarray(), np.column_stack([by_x, by_s]))


def test_an_extra_is_given_back():
    def f(x):
        return rosenbrock(x), {"size": len(x), "total": np.sum(x)}

    for derive in (chad.jacobian, chad.hessian):
        found, extra = derive(f, sparse=True, has_aux=True)(X)
        assert_allclose(found.toarray(), np.atleast_2d(derive(rosenbrock)(X)))
        assert extra == pytest.approx({"size": len(X), "total": X.sum()})
    pair = define("def f(x: f64[n]) { (x * x, sum(x)) }")
    found, extra = chad.jacobian(pair, sparse=True, has_aux=True)(X)
    assert_allclose([*found.data, extra], [*2 * X, X.sum()])


def test_complex_values_on_one_side():
    def wave(x):
        return np.exp(1j * x[1:]) * x[:-1]

    def power(z):
        return np.abs(np.diff(z)) ** 2

    for f, x in ((wave, X), (power, X + 1j * X[::-1])):
        assert_allclose(chad.jacobian(f, sparse=True)(x).toarray(), chad.jacobian(f)(x))
    with pytest.raises(chad.CompileError, match="four parts"):
        chad.jacobian(wave, sparse=True)(X + 0j)


def test_empty_and_constant_results():
    assert chad.jacobian(lambda x: x[1:] ** 2, sparse=True)(X[:1]).shape == (0, 1)
    assert chad.jacobian(lambda x: np.sum(x), sparse=True)(X[:0]).shape == (1, 0)
    assert chad.hessian(lambda x: np.sum(x), sparse=True)(X).nnz == 0


def test_a_derivative_can_be_the_function():
    found = chad.jacobian(chad.grad(rosenbrock), sparse=True)(X)
    assert_allclose(found.toarray(), scipy.optimize.rosen_hess(X))


def test_a_result_may_be_changed():
    sparse = chad.jacobian(broyden, sparse=True)
    spoilt, kept = sparse(X), sparse(X)
    spoilt.data[::2] = 0
    spoilt.eliminate_zeros()
    for each in (kept, sparse(X)):
        assert_allclose(each.toarray(), chad.jacobian(broyden)(X))


def test_it_is_a_function_like_any_other():
    sparse = chad.jacobian(broyden, sparse=True)
    wanted = sparse(X).toarray()
    assert list(inspect.signature(sparse).parameters) == ["x", "pull"]
    twins = pickle.loads(pickle.dumps(sparse)), copy.copy(sparse)
    for twin in (*twins, chad.compile(sparse, backend="numpy")):
        assert_allclose(twin(X).toarray(), wanted)


def with_a_sparse_jacobian(x):
    return chad.jacobian(broyden, sparse=True)(x).sum()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda it: chad.jacobian(it)(X), "gives a sparse matrix"),
        (lambda it: chad.jacobian(it, sparse=True), "gives a sparse matrix"),
        (lambda it: chad.fit(it, X), "gives a sparse matrix"),
        (lambda it: chad.grad(lambda x: it(x).sum())(X), "gives a sparse matrix"),
        (lambda it: chad.grad(with_a_sparse_jacobian)(X), "cannot call a sparse derivative"),
        (lambda it: it.source, "gives a sparse matrix"),
        (lambda it: it(np.arange(3)), "no float"),
        (lambda it: chad.hessian(broyden, sparse=True)(X), "one float"),
        (lambda it: chad.jacobian(broyden, sparse=True, has_aux=True)(X), "pair"),
        (lambda it: chad.jacobian(broyden, "y", sparse=True), "no parameter `y`"),
        (lambda it: chad.jacobian(lambda x, at: x[at], sparse=True)(X, np.array([99])), "bounds"),
    ],
)
def test_mistakes_are_reported(use, message):
    with pytest.raises(chad.Error, match=message):
        use(chad.jacobian(broyden, sparse=True))


def test_a_gradient_does_not_import_it():
    code = "import chad, sys; chad.grad; assert 'chad._sparse' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_least_squares():
    jacobian = chad.jacobian(broyden, sparse=True)
    found = scipy.optimize.least_squares(broyden, -np.ones(500), jacobian, kwargs={"pull": 2.0})
    assert found.cost < 1e-12 and scipy.sparse.issparse(found.jac)


@pytest.mark.parametrize("method", ["BDF", "Radau"])
def test_solve_ivp(method):
    def heat(t, u, rate):
        return rate * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) - t * u**3

    solve, options = scipy.integrate.solve_ivp, {"args": (300.0,), "rtol": 1e-7, "atol": 1e-9}
    found = solve(heat, (0, 1), X, method, jac=chad.jacobian(heat, 1, sparse=True), **options)
    assert found.njev
    assert_allclose(found.y[:, -1], solve(heat, (0, 1), X, **options).y[:, -1], atol=1e-5)


def test_trust_constr():
    def circles(x):
        return x[::2] ** 2 + x[1::2] ** 2

    constraint = scipy.optimize.NonlinearConstraint(
        circles,
        2,
        2,
        chad.jacobian(circles, sparse=True),
        chad.hessian(lambda x, weights: weights @ circles(x), sparse=True),
    )
    slopes = {"jac": chad.grad(rosenbrock), "hess": chad.hessian(rosenbrock, sparse=True)}
    found = scipy.optimize.minimize(
        rosenbrock, np.full(40, 0.8), method="trust-constr", constraints=constraint, **slopes
    )
    assert_allclose(found.x, 1, atol=1e-5)


def bratu(u):
    padded = np.pad(u, 1)
    return (padded[2:] - 2 * u + padded[:-2]) * (len(u) + 1) ** 2 + np.exp(u)


def with_a_dense_row(u):
    return np.append(np.diff(u) - 1e-3 * np.sin(u[1:]), np.sum(u) - 5)


def with_a_free_level(u):
    return np.diff(u) - 1


def valleys(u):
    return 10 * (u[1::2] - (u[::2] - 1.2) ** 2), 2.2 - u[::2]


@pytest.mark.parametrize("f", [bratu, with_a_dense_row, with_a_free_level, valleys])
def test_fit_solves_large_systems_in_few_steps(f):
    found = chad.fit(f, np.zeros(2000))
    assert found.optimizer == "least_squares" and found.converged and found.steps < 40
    assert np.abs(f(found.params)).max() < 1e-7


@pytest.mark.parametrize("widest", [1500, 0], ids=["factors", "no factors"])
def test_fit_agrees_with_the_dense_method(widest, monkeypatch):
    def decays(p, group, t, y):
        return p["height"][group] * np.exp(-p["rate"] * t) - y

    draw, group = np.random.default_rng(0), np.arange(600) % 60
    t = draw.random(600)
    y = (1 + draw.random(60))[group] * np.exp(-0.7 * t) + draw.normal(0, 0.01, 600)
    given = decays, {"height": np.ones(60), "rate": 1.5}, group, t, y
    wanted = chad.fit(*given, bounds=(0, 1.7))
    monkeypatch.setattr("chad._fitting.fit._MOST_FOR_JACOBIAN", 10)
    monkeypatch.setattr("chad._fitting.sparse_curvature._WIDEST", widest)
    found = chad.fit(*given, bounds=(0, 1.7))
    assert found.optimizer == "least_squares" and found.converged
    assert_allclose(found.params["height"], wanted.params["height"], rtol=1e-6)
    assert found.stderr["rate"] == pytest.approx(wanted.stderr["rate"], rel=1e-5)


def test_fit_turns_to_a_sparse_hessian_if_lbfgs_is_slow():
    def string(u):
        return np.sum(np.diff(np.pad(u, 1)) ** 2) / 2 - np.sum(u) / (len(u) + 1) ** 2

    found, at = chad.fit(string, np.zeros(3000)), np.linspace(0, 1, 3002)[1:-1]
    assert found.optimizer == "newton" and found.converged
    assert_allclose(found.params, at * (1 - at) / 2, atol=1e-9)


def test_newton_on_a_large_loss_that_curves_downwards():
    def wells(x):
        return np.sum((x**2 - 1) ** 2) + np.sum(np.diff(x) ** 2)

    found = chad.fit(wells, np.linspace(0.01, 0.2, 1000), optimizer="newton")
    assert found.converged
    assert_allclose(found.params, 1)


def test_fit_leaves_a_dense_problem_to_lbfgs():
    design = np.random.default_rng(0).normal(size=(900, 510))
    found = chad.fit(lambda w: design @ w - design[:, 0], np.zeros(510))
    assert found.optimizer == "lbfgs" and found.value < 1e-12
