"""Linear algebra: against NumPy, under `for`, and through two derivatives."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, check_gradient, check_printed, define, graph_of, normal

import chad
from chad.interp.vector.graph import walk

OPERATIONS = {
    "cholesky(a)": lambda a, b: np.linalg.cholesky((a + a.T) / 2),
    "logdet(a)": lambda a, b: np.linalg.slogdet(a)[1],
    "solve(a[order], b)": lambda a, b: np.linalg.solve(a[::-1], b),
    "solve(transpose(a[order]), b[:, 0])": lambda a, b: np.linalg.solve(a[::-1].T, b[:, 0]),
    "solve_lower(a, b)": lambda a, b: np.linalg.solve(np.tril(a), b),
    "solve_lower(transpose(a), b[:, 0])": lambda a, b: np.linalg.solve(np.tril(a.T), b[:, 0]),
    "solve_upper(a, b[:, 1])": lambda a, b: np.linalg.solve(np.triu(a), b[:, 1]),
}


def batched(operation, wrap="{}"):
    each = f"for k < m {{ let a = all[k]; {operation} }}"
    return define(f"""def f(all: real[m, n, n], b: real[n, 2]) {{
      let order = n - 1 - arange(n);
      {wrap.format(each)}
    }}""")


def matrices(count, size):
    return normal(count, size, size) / size + 2 * np.eye(size)


# One matrix, a few for LAPACK, and many to eliminate side by side.
@pytest.mark.parametrize(("count", "size"), [(1, 1), (2, 20), (9, 3)])
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.usefixtures("compiled_once")
def test_agrees_with_numpy(operation, count, size):
    a, b = matrices(count, size), normal(size, 2)
    wanted = np.array([OPERATIONS[operation](each, b) for each in a])
    plain = batched(operation)
    for backend in BACKENDS:
        f = chad.compile(plain, backend=backend)
        assert_close(f(a, b), wanted)
        single = f(a.astype(np.float32), b.astype(np.float32))
        assert single.dtype == np.float32
        assert_close(single, wanted, 1e-4)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.usefixtures("compiled_once")
def test_derivatives(operation):
    f, a, b = batched(operation, "sum(sin({}))"), matrices(6, 3), normal(3, 2)
    check_gradient(f, a, b)
    check_printed(f, a, b)
    along, slope = normal(6, 3, 3), chad.grad(f)
    wanted = (slope(a + 1e-6 * along, b) - slope(a - 1e-6 * along, b)) / 2e-6
    assert_close(chad.hvp(f)(a, b, along), wanted, 1e-6)
    assert_close(chad.vjp(slope)(a, b, along)[1], wanted, 1e-6)


def test_sizes_that_vary_under_a_for():
    f = define("""def f(a: f64[n, n], b: f64[n]) {
      sum(for k < n + 1 { let c = a[:k, :k]; logdet(c) + sum(solve(cholesky(c), b[:k])) })
    }""")
    check_gradient(f, matrices(1, 4)[0], normal(4))


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("backend", BACKENDS)
def test_singular_and_indefinite_matrices_give_no_error(backend, count):
    def run(operation, matrix):
        f = chad.compile(batched(operation), backend=backend)
        return f(np.array([matrix] * count, float), np.ones((2, 2)))

    assert np.isnan(run("cholesky(a)", [[1, 2], [2, 1]])).all()
    assert np.isnan(run("cholesky(a)", [[1, 1], [1, 1]])).all()
    assert (run("logdet(a)", [[0, 1], [0, 2]]) == -np.inf).all()
    assert not np.isfinite(run("solve(a, b)", [[1, 2], [2, 4]])).any()


def test_one_factorisation_serves_a_solve_its_gradient_and_the_determinant():
    f = define("def f(a: f64[n, n], b: f64[n]) { dot(b, solve(a, b)) + logdet(a) }")
    nodes = walk(graph_of(chad.value_and_grad(f, (0, 1)), matrices(1, 5)[0], normal(5)))
    assert [node.op for node in nodes].count("factorise") == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("cholesky(b)", "takes a matrix"),
        ("logdet(a)", "square matrix: 2 against 3"),
        ("solve(a[:, :2], b)", "differ: 2 against 3"),
        ("solve(a[:, :2], 1.0)", "a vector or a matrix"),
    ],
)
def test_refused(body, message):
    with pytest.raises(chad.CompileError, match=message):
        chad.parse(f"def f(a: f64[2, 3], b: f64[3]) {{ {body} }}")
