"""Functions of one vector that use `scipy.sparse`, for test_sparse.py."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import factorized, splu, spsolve, spsolve_triangular

X = np.array([1.3, 0.7, 2.1, 1.6, 0.9])
ROWS, COLUMNS = np.array([3, 0, 1, 0, 2]), np.array([1, 2, 1, 2, 0])  # (0, 2) is there twice
DENSE = np.sin(np.arange(25.0)).reshape(5, 5)
BAND = sp.diags_array([-1.0, 3.0, -0.5], offsets=[-1, 0, 1], shape=(5, 5))
CSR, OLD = sp.csr_array(BAND), sp.csc_matrix(BAND)
FACTORS = splu(sp.csc_array(DENSE + np.eye(5)[::-1]))
WAVES = CSR * (0.5 - 1j)
SOLVE = factorized(OLD)
CASES = []


def case(function):
    CASES.append(function)
    return function


def total(*arrays):
    """Return a number that depends on every element of the arrays, and on its place."""
    found = 0.0
    for each in arrays:
        flat = np.asarray(each).ravel()
        found = found + np.sum(np.sin(flat + np.arange(len(flat)))) + np.ndim(each)
    return found


def tridiagonal(x, make=sp.diags_array):
    return make([-x[1:], 3 + x, -(x[:-1] ** 2) / 4], offsets=[-1, 0, 1], format="csr")


@case
def constant_times_dense(x):
    outer = np.outer(x, x[:2])
    return total(CSR @ x, x @ CSR, BAND @ outer, outer.T @ OLD, OLD * x, CSR.T.dot(x), x * OLD)


@case
def coordinates_with_duplicates(x):
    a = sp.coo_array((x, (ROWS, COLUMNS)), shape=(4, 5))
    b = sp.csc_matrix((x**2, (ROWS, COLUMNS)))
    return total(a.toarray(), a @ x, a.data, a.tocsr().data, b.data, b.toarray(), a.T.row) + b.nnz


@case
def unsorted_indices_and_explicit_zeros(x):
    a = sp.csr_array((x * [1, 0, 1, 1, 1], [2, 0, 1, 2, 0], [0, 2, 3, 5]))
    return total(a.data, a.tocsc().data, a.indices, a.diagonal(), a.diagonal(-2), a @ x[:3])


@case
def from_dense(x):
    a = sp.csr_matrix(np.diag(x) + np.diag(x[1:] - 0.7, 1))
    return total(a @ x, spsolve(a, np.ones(5)))


@case
def diagonals(x):
    a = sp.diags([x[0], -2 * x[1], 1], [-1, 0, 2], shape=(4, 5))
    b = sp.spdiags([x, x**2], [1, -2], 5, 5)
    c = sp.dia_array((x[None], [1]), shape=(5, 5))
    return total(a.toarray(), b.toarray(), c @ x, sp.diags(x) @ x, a.T @ x[:4], b.tocsr().data)


@case
def sums_and_scaling(x):
    a = tridiagonal(x)
    b = (2 * a - CSR / x[0] + sp.eye_array(5, k=3) * x[1]).T - sp.identity(5)
    return total(b.toarray(), (-a).data, (a + a.T).data, a + DENSE, DENSE - a, sum([a, a]) @ x)


@case
def elementwise(x):
    a = tridiagonal(x)
    parts = [a * a.T, a.multiply(DENSE), CSR * x, x[:, None] * a, a**2, abs(a), a / x, a.tanh()]
    return total(*[each.toarray() for each in parts])


@case
def sparse_products(x):
    a = tridiagonal(x, sp.diags)
    b = sp.coo_matrix((x, (ROWS, COLUMNS)), shape=(5, 3))
    return total((a * b).toarray(), (CSR.T @ sp.diags(x) @ CSR).data, (a**3).toarray())


@case
def reductions(x):
    a = tridiagonal(x)
    return total(a.sum(), a.sum(axis=0), a.sum(-1), a.mean(), a.mean(0), a.trace(), np.sum(a))


@case
def numpy_matrices(x):
    a = tridiagonal(x, sp.diags)
    degrees = a.sum(axis=1)
    scaled = np.asarray(OLD * x[np.newaxis].T / OLD.sum(1))[:, 0]
    dense = a.todense()
    return total(degrees.A1, 1 / np.sqrt(degrees), scaled, dense * dense, dense[:, 1], dense @ x)


@case
def selections(x):
    a, free = tridiagonal(x), np.array([4, 0, 3, 3])
    parts = [a[free][:, free], a[np.ix_(free, free)], a[1:, ::-2], a[np.arange(5) > 1], a[[0]]]
    picked = a[[0, 1, 4], [1, 1, 0]]
    return total(*[each.toarray() for each in parts], a[1, 2], a[0, 4], picked)


@case
def blocks(x):
    a = tridiagonal(x)
    parts = [
        sp.bmat([[a, None], [CSR, a.T]]),
        sp.block_array([[a, x[:, None]], [np.ones((1, 5)), None]], format="csc"),
        sp.hstack([a, OLD]),
        sp.vstack((a, a[:2]), format="csr"),
        sp.block_diag([a, np.outer(x[:2], x), BAND]),
        sp.tril(a) - sp.triu(a, 1),
    ]
    return total(*[each.toarray() for each in parts])


@case
def kronecker_products(x):
    a = tridiagonal(x)
    parts = [sp.kron(sp.eye(2), a), sp.kron(a, np.eye(2), format="csr"), sp.kronsum(a, a[:2, :2])]
    return total(*[each.toarray() for each in parts])


@case
def solves(x):
    a = tridiagonal(x)
    several = spsolve(a.tocsc(), DENSE[:, :2] * x[0], permc_spec="MMD_AT_PLUS_A")
    return total(spsolve(a, x), spsolve(CSR, x), several, spsolve(a.T, x[:, None]))


@case
def factors(x):
    lu = splu(tridiagonal(x).tocsc())
    return total(lu.solve(x), lu.solve(DENSE, "T"), factorized(OLD)(x), splu(OLD).solve(x))


@case
def factors_from_outside(x):
    return total(FACTORS.solve(x), FACTORS.solve(np.outer(x, x), trans="T"), SOLVE(x))


@case
def triangles(x):
    a = tridiagonal(x)
    unit = spsolve_triangular(sp.triu(a, format="csr"), DENSE, lower=False, unit_diagonal=True)
    return total(spsolve_triangular(sp.tril(a, format="csr"), x), unit)


@case
def time_loop(x):
    solve, u = factorized((sp.identity(5) + 0.1 * x[0] * OLD).tocsc()), x
    for _ in range(20):
        u = solve(u + 0.01 * np.cos(CSR @ u))
    return total(u)


@case
def assembly_in_a_loop(x):
    u = x
    for step in range(20):
        a = sp.eye(5) + 0.1 * sp.diags(1 + u**2) @ CSR
        u = spsolve(a.tocsc(), u + x) if step % 4 else u
    return total(u)


@case
def lists_of_triples(x):
    rows, columns, entries = [], [], []
    for e in range(4):
        for i in range(2):
            for j in range(2):
                rows.append(e + i)
                columns.append(e + j)
                entries.append(x[e] * (2 if i == j else -1))
    return total(spsolve(sp.csr_matrix((entries, (rows, columns)), shape=(5, 5)), x))


@case
def assembly_in_place(x):
    k = sp.lil_matrix((3, 3))
    for e in range(2):
        k[e : e + 2, e : e + 2] += x[e] * np.array([[1, -1], [-1, 1]])
    k[2, 2] += x[4]
    k[0, :] = 0
    k[0, 0] = 1
    return total(spsolve(k.tocsr(), x[:3]))


@case
def changes_in_place(x):
    a = CSR.copy()
    a.data *= x[0]
    b = tridiagonal(x)
    view = b.T
    b *= x[1]
    b.setdiag(x)
    c = CSR
    c += b
    d = OLD.copy()
    d.data = x[d.indices]
    e = CSR.copy()
    e.setdiag(x**2)
    return total(a @ x, view @ x, c @ x, d.T @ x, e @ x)


@case
def constant_that_scipy_sorts_later(x):
    a, b = CSR @ CSR, CSR @ CSR
    before = a @ x
    b *= x[0]
    return total(before, a.sum(), a @ x, b @ x)


@case
def classes(x):
    a = tridiagonal(x)
    tests = [sp.issparse(a), isinstance(a, sp.csr_array), sp.isspmatrix(a), a.T.format == "csc"]
    return x[0] * (tests[0] + 2 * tests[1] + 4 * tests[2] + 8 * tests[3]) + a.shape[0]


@case
def complex_entries(x):
    a = tridiagonal(x) + 1j * sp.diags_array(x**2) + WAVES
    u = spsolve(a.tocsc(), x) + splu(a.tocsc()).solve(WAVES @ x, "H") + CSR.dot(x + 1j)
    v = (a.conj().T @ a) @ u + sp.diags(np.exp(1j * x)).multiply(CSR).sum(axis=0).A1
    return total(u.real, u.imag, abs(v), a.toarray().imag, abs(a).data)
