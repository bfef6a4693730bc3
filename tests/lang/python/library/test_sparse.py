"""Sparse matrices give SciPy's values and errors, and are factorised once."""

import runpy

import numpy as np
import pytest
import scipy.sparse as sp
import sparse_cases as cases
from scipy.sparse import linalg
from sparse_cases import COLUMNS, CSR, ROWS, X, total, tridiagonal
from support import BACKENDS, ROOT, assert_close, central_difference, script

import chad
from chad.lang.memo import Memo
from chad.lang.ops import superlu

pytestmark = pytest.mark.filterwarnings(
    "ignore::scipy.sparse.SparseEfficiencyWarning", "ignore::PendingDeprecationWarning"
)
ALONG = np.cos(np.arange(5.0))


def check(compiled, f, x, *rest):
    value, slope = compiled(x, *rest)
    assert_close(value, f(x.copy(), *rest))
    assert_close(slope @ ALONG, central_difference(f, (x, *rest), {0: ALONG}), 1e-6)


@pytest.mark.parametrize("f", cases.CASES, ids=lambda f: f.__name__)
def test_values_and_slopes(f):
    compiled = chad.value_and_grad(f, backend="numpy")
    check(compiled, f, X)
    check(compiled, f, X + 0.25)


def implicit_steps(x):
    u = x
    for _ in range(6):
        a = sp.diags_array(1 + u**2) @ CSR
        u = linalg.spsolve(a, x) + a @ u / 50
    return u @ u


@pytest.mark.usefixtures("compiled_once")
def test_both_modes_to_second_order():
    f = implicit_steps
    slope = chad.grad(f, backend="numpy")
    assert_close(slope(X) @ ALONG, central_difference(f, (X,), {0: ALONG}), 1e-6)
    assert_close(chad.jvp(f, backend="numpy")(X, ALONG), (f(X), slope(X) @ ALONG))
    wanted = central_difference(slope, (X,), {0: ALONG})
    for backend in BACKENDS:
        assert_close(chad.hvp(f, backend=backend)(X, ALONG), wanted, 1e-6)


def test_loops_stay_compiled_and_the_gradient_reloads():
    for f in (cases.time_loop, cases.assembly_in_a_loop):
        (slope := chad.grad(f, backend="numpy"))(X)
        assert slope.source.count("sparse_solve") <= 3
        chad.parse(slope.source)


def test_each_call_may_bring_another_pattern():
    def f(x, a, rows):
        return total(linalg.spsolve(a + sp.coo_array((x, (rows, COLUMNS)), (5, 5)), a @ x))

    compiled, a, rows = chad.value_and_grad(f, backend="numpy"), CSR.copy(), ROWS.copy()
    check(compiled, f, X, a, rows)
    rows[0] = 4
    a.data[0] = 7
    check(compiled, f, X, a, rows)
    a.indices[1] = 3
    check(compiled, f, X, a, rows)
    for other in (a @ a, cases.OLD, cases.BAND):
        check(compiled, f, X, other, rows)


def test_the_slope_by_a_matrix_is_that_by_its_data():
    def f(a):
        return X @ linalg.spsolve(a, X)

    inverse, listed = np.linalg.inv(CSR.toarray()), CSR.tocoo()
    wanted = -np.outer(X @ inverse, inverse @ X)[listed.row, listed.col]
    assert_close(chad.grad(f, backend="numpy")(CSR), wanted)
    assert_close(chad.jvp(f, backend="numpy")(CSR, CSR.data)[1], wanted @ CSR.data)


def test_an_entry_that_is_zero_has_a_slope():
    def f(x):
        return np.sum((sp.diags_array(x) @ CSR + sp.eye_array(5)) @ X)

    assert_close(chad.grad(f, backend="numpy")(np.zeros(5)), CSR @ X)


@pytest.mark.parametrize("backend", ["numpy", "native", "jax"])
@pytest.mark.parametrize("f", [cases.time_loop, lambda x: total(linalg.spsolve(tridiagonal(x), x))])
def test_a_matrix_is_factorised_once(f, backend, monkeypatch):
    (compiled := chad.value_and_grad(f, backend=backend))(X)
    sizes, real = [], sp.csc_array.eliminate_zeros
    monkeypatch.setattr(sp.csc_array, "eliminate_zeros", lambda a: sizes.append(a.shape) or real(a))
    superlu.FACTORS.clear()
    compiled(X + 1)
    assert sizes == [(5, 5)]


def test_a_singular_matrix_gives_nan_or_raises():
    x = X * [1, 1, 0, 1, 1]
    assert np.isnan(chad.grad(lambda x: linalg.spsolve(sp.diags(x).tocsc(), X).sum())(x)).all()
    with pytest.raises(RuntimeError, match="singular"):
        chad.grad(lambda x: linalg.splu(sp.diags(x).tocsc()).solve(X).sum())(x)
    with pytest.raises(np.linalg.LinAlgError):
        chad.grad(lambda x: linalg.spsolve_triangular(sp.diags(x).tocsr(), X).sum())(x)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: tridiagonal(x) @ x[1:], ValueError),
        (lambda x: (tridiagonal(x) + CSR[1:]) @ x, ValueError),
        (lambda x: tridiagonal(x)[5, 0], IndexError),
        (lambda x: sp.coo_array((x, (ROWS, COLUMNS)), (2, 5)) @ x, ValueError),
        (lambda x: linalg.spsolve(tridiagonal(x)[1:], x[1:]), ValueError),
    ],
)
def test_bad_input_raises_what_scipy_raises(f, error):
    for each in (f, chad.jacobian(f, backend="numpy")):
        with pytest.raises(error):
            each(X)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: (tridiagonal(x) - tridiagonal(x)).data, "dropped"),
        (lambda x: linalg.cg(CSR, x)[0], "derivative is not known"),
        (lambda x: linalg.spsolve_triangular(CSR, x), "not triangular"),
        (lambda x: tridiagonal(x), "toarray"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(chad.Error, match=message):
        chad.jacobian(f, backend="numpy")(X)


def test_the_benchmark_agrees_with_its_adjoint():
    loss, by_hand, arguments = runpy.run_path(ROOT / "bench/programs/sparse_solve.py")["case"]()
    assert_close(chad.value_and_grad(loss, backend="numpy")(*arguments), by_hand(*arguments))


def test_a_process_with_factors_ends_quietly(tmp_path):
    text = """
        from chad.lang.ops import superlu
        print(superlu.solve([2.0], [0], [0], 0, [[1.0]]))  # which is written out at the exit
    """
    script(tmp_path, text)


def test_a_memo_goes_by_contents_and_forgets_the_oldest():
    calls, memo, key = [], Memo(capacity=0, least=2), np.zeros(1000)

    def first(array):
        return calls.append(array[1])

    for value in (1, 1, 2, 1, 3, 2):
        key[1] = value
        memo.call(first, key)
    assert calls == [1, 2, 3, 2]
