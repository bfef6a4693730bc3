"""The pattern of a sparse derivative has every entry that can matter, and few others."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
import sparsity
from numpy.testing import assert_allclose

import chad
from chad._sparse import closure, colouring, compiled, lanes, patterns
from chad._sparse.jacobian import SparseJacobian

N = 24
DRAW = np.random.default_rng(0)
BANDED = np.eye(N, k=1) - 2 * np.eye(N) + np.eye(N, k=-1)
SPARSE = scipy.sparse.csr_array(BANDED)
PICKED = DRAW.integers(0, N, N)
MASK = np.arange(N) % 3 == 0
CASES = {}


def case(entries):
    """Register a function of a vector, whose pattern has so many entries at every point."""
    return lambda f: CASES.setdefault(f.__name__, (f, entries))[0]


@case(3 * N)
def upwind(x):
    return x * np.where(x > 0, x - np.roll(x, 1), np.roll(x, -1) - x)


@case(3 * (N - 2))
def upwind_in_place(x):
    out, carried = np.zeros(N), 0.0
    for i in range(1, N - 1):
        carried = x[i]
        if carried > 0:
            out[i] += x[i - 1] * carried
        else:
            out[i] = out[0] + x[i + 1] ** 2
    return out


@case(2 * (N - 1))
def guarded_by_an_integer(x):
    out = np.zeros(N)
    for i in range(N):
        if i + 1 < N and x[i] > 0:
            out[i] = x[i] * x[i + 1]
    return out


@case(N)
def refusing(x):
    out = np.zeros(N)
    for i in range(N):
        if x[i] > 100:
            raise ValueError("too large")
        out[i] = x[i] ** 2 if x[i] > 0 else 0.0
    return out


@case(N)
def masked_by_floats(x):
    y = x.copy()
    y[x > 0] = 0
    return y


@case(N)
def masked_by_booleans(x):
    return np.where(MASK, x[::-1], np.sin(x))


@case(N * (N + 1) // 2)
def running(x):
    return np.cumsum(x) * np.cumprod(np.cos(x))


@case(N * (N + 1) // 2)
def filtered(x):
    y = x.copy()
    for i in range(1, N):
        y[i] += np.sin(y[i - 1])
    return y


@case(7 * N)
def three_steps(x):
    for _ in range(3):
        x = x + 0.1 * np.sin(np.roll(x, 1) - np.roll(x, -1))
    return x


@case(N)
def gathered(x):
    return np.exp(x[PICKED])


@case(N)
def scattered(x):
    out = np.zeros(N)
    np.add.at(out, PICKED, x**2)
    return out + np.bincount(PICKED, x, N)


@case(3 * N - 2)
def sparse_product(x):
    return SPARSE @ x**2


@case(3 * N - 2)
def product_with_zeros(x):
    return BANDED @ x**2


@case(3 * N - 2)
def weighted_pairs(x):
    return np.sum(BANDED * np.sin(x[:, None] - x + 1), axis=1) + x


@case(N)
def diagonal(x):
    return np.diag(x) @ x + np.eye(N) @ x


@case(3 * N - 2)
def convolved(x):
    return np.convolve(x**2, [1.0, 2, 3], "same") + scipy.ndimage.laplace(x)


@case(4 * N)
def row_by_row(x):
    rows = x.reshape(-1, 4)
    return rows.max(axis=1, keepdims=True) * rows / rows.prod(axis=1, keepdims=True)


@case(4 * N)
def transformed_rows(x):
    return np.fft.ifft(np.fft.fft(x.reshape(-1, 4)) ** 2).real


@case(3 * N)
def solved_columns(x):
    return np.linalg.solve(BANDED[:3, :3], x.reshape(3, -1) ** 2)


@case(2 * N)
def solved_blocks(x):
    return np.linalg.solve(x.reshape(-1, 2, 2) + 9 * np.eye(2), np.ones((N // 4, 2, 1)))


@case(N * N)
def sparse_solve(x):
    return scipy.sparse.linalg.spsolve(SPARSE, x**2)


@case(3 * N - 2)
def arrowhead(x):
    return np.concatenate([[np.sum(x**2)], x[0] * x[1:]])


@case(N)
def stopped(x):
    return x * chad.stop_gradient(np.sum(x))


@chad.custom_jvp
def _rounded(x):
    return np.round(x)


@_rounded.defjvp
def _(primals, tangents):
    return _rounded(*primals), tangents[0] + np.roll(tangents[0], 1)


@case(2 * N)
def forward_rule(x):
    return _rounded(x)


@chad.custom_vjp
def _clipped(x):
    return x


_clipped.defvjp(lambda x: (x, None), lambda _, d: (np.clip(d, -0.5, 0.5),))


@case(2 * (N - 1))
def rule_that_is_not_linear(x):
    return np.diff(_clipped(x) ** 2) ** 2


@case(N)
def iterated(x):
    out = np.zeros(N)
    for i in range(N):
        root = 3.0
        while abs(root * root - x[i] ** 2 - 1) > 1e-12:
            root = (root + (x[i] ** 2 + 1) / root) / 2
        out[i] = root
    return out


@case(N)
def roots(x):
    return np.array([scipy.optimize.brentq(lambda r: r**3 + r - a, -9, 9) for a in x])  # noqa: B023


def sorted_values(x):
    return np.sort(x) * x


def selected(x):
    return np.cumsum(x[x > 0]) ** 2


def advected(x):
    grid = np.arange(float(N))
    return np.interp(grid - x, grid, x)


def unsafe_side(x):
    out = np.zeros(N)
    for i in range(N):
        if x[i] > 0 and x[i] > x[-1]:  # which rules out the last one
            out[i] = x[i + 1] ** 2
    return out


@pytest.fixture(params=["interpreted", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(patterns, "_MOST_INTERPRETED", 1e9 if request.param == "interpreted" else 0)


def dense_jacobian(f):
    if f is not selected:
        return chad.jacobian(f, backend="numpy")
    return lambda x: 2 * np.cumsum(x[x > 0])[:, None] * np.cumsum(np.eye(N)[x > 0], axis=0)


def checked(f, count=3):
    """Return the sparse Jacobians at some points, once they have agreed with the dense ones."""
    sparse, dense = chad.jacobian(f, sparse=True, backend="numpy"), dense_jacobian(f)
    points = np.random.default_rng(1).normal(size=(count, N))
    for x in points:
        assert_allclose(sparse(x).toarray(), dense(x).reshape(-1, N), atol=1e-10)
    return [*map(sparse, points)]


@pytest.mark.parametrize("name", CASES)
def test_one_pattern_serves_all_floats(name, either_way):
    f, entries = CASES[name]
    first, *others = checked(f)
    assert first.nnz == entries
    assert all(np.array_equal(first.indices, each.indices) for each in others)


@pytest.mark.parametrize("f", [sorted_values, selected, advected, unsafe_side])
def test_indices_that_floats_decide_are_followed(f, either_way, monkeypatch):
    monkeypatch.delattr(SparseJacobian, "_without_pattern")
    assert all(each.nnz < N * N / 4 for each in checked(f))


@pytest.mark.parametrize("f", [sorted_values, selected])
def test_a_pattern_that_rounding_has_spoilt_is_noticed(f, monkeypatch):
    """To keep an old pattern is like finding one for floats that round another way."""
    monkeypatch.setattr(patterns.Pattern, "holds", lambda *_: True)
    monkeypatch.setattr("chad._sparse.jacobian._BLOCK", 5 * N)
    sparse, x = chad.jacobian(f, sparse=True), np.random.default_rng(0).normal(size=N)
    for each in (x, x[::-1].copy()):
        assert_allclose(sparse(each).toarray(), dense_jacobian(f)(each), atol=1e-12)


def test_a_changed_index_array_gives_a_new_pattern(monkeypatch):
    def f(x, order, shift):
        return x[order] * x[PICKED] * np.roll(BANDED @ x, shift)

    monkeypatch.setitem(globals(), "PICKED", PICKED.copy())
    monkeypatch.setitem(globals(), "BANDED", BANDED.copy())
    found, find = [], patterns.Finder.find
    monkeypatch.setattr(patterns.Finder, "find", lambda *given: found.append(1) or find(*given))
    dense = chad.jacobian(f, backend="numpy")
    sparse, order, draw = chad.jacobian(f, sparse=True), np.arange(N), np.random.default_rng(0)

    def finds(shift=0):
        found.clear()
        x = draw.normal(size=N)
        assert_allclose(sparse(x, order, shift).toarray(), dense(x, order, shift))
        return bool(found)

    assert finds() and not finds()
    for changed in (order, PICKED, BANDED):
        draw.shuffle(changed)
        assert finds() and not finds()
    assert finds(shift=3) and not finds(shift=3)


def test_host_values_give_a_new_pattern():
    generator, twin = np.random.default_rng(0), np.random.default_rng(0)
    sparse = chad.jacobian(lambda x: x[np.unique(generator.integers(0, N, 9))], sparse=True)
    for _ in range(4):
        wanted = np.eye(N)[np.unique(twin.integers(0, N, 9))]
        assert_allclose(sparse(np.ones(N)).toarray(), wanted)


@pytest.fixture
def passes(monkeypatch):
    """The number of passes of each mode in the latest plan, with True for forward mode."""
    found, make = {}, lanes.Lanes.__init__

    def watched(self, *given):
        make(self, *given)
        found[self.is_forward] = self.count

    monkeypatch.setattr(lanes.Lanes, "__init__", watched)
    return found


def five_points(x):
    grid = np.pad(x.reshape(20, -1), 1)
    return grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2] - grid[1:-1, 1:-1]


@pytest.mark.parametrize(
    ("f", "wanted"),
    [
        (five_points, {True: 5}),
        (lambda x: np.sum(x.reshape(-1, 20) ** 2, axis=1), {False: 1}),
        (lambda x: np.outer(x[:2], np.arange(300.0)), {True: 1}),
        (arrowhead, {True: 2, False: 1}),
        (lambda x: np.append(np.sum(x[:400].reshape(-1, 8), axis=1), x[-1] * np.ones(99)), None),
    ],
)
def test_few_passes_are_taken(f, wanted, passes):
    x = np.random.default_rng(0).normal(size=600)
    found = chad.jacobian(f, sparse=True, backend="numpy")(x)
    assert_allclose(found.toarray(), chad.jacobian(f)(x).reshape(-1, len(x)))
    assert passes == wanted if wanted else sum(passes.values()) == 2


def test_the_hessian_of_an_arrowhead_takes_few_passes(passes):
    x = np.random.default_rng(0).normal(size=300)
    f = lambda x: np.sum((x[0] * x[1:] - x[1:] ** 2) ** 2)  # noqa: E731
    assert_allclose(chad.hessian(f, sparse=True)(x).toarray(), chad.hessian(f)(x))
    assert sum(passes.values()) == 3


def test_many_colours_run_in_several_calls(monkeypatch):
    monkeypatch.setattr(lanes, "_ELEMENTS", 0)
    monkeypatch.setattr(lanes, "_LANES", 5)
    assert checked(running)[0].nnz == N * (N + 1) // 2


@pytest.mark.parametrize("most", [0, 1e9], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("density", [0.01, 0.04, 0.1])
def test_no_row_has_a_colour_twice(most, density, monkeypatch):
    monkeypatch.setattr(compiled, "_MOST_INTERPRETED", most)
    pattern = scipy.sparse.random_array((150, 200), density=density, format="csr", random_state=0)
    colours = colouring.colours_of(pattern)
    assert colours.max() < 100
    for row in np.split(colours[pattern.indices], pattern.indptr[1:-1]):
        assert len(set(row)) == len(row) and (row >= 0).all()


def _coupled(x):
    a, b = 0.0, 1.0
    for each in x:
        a, b = np.sin(a + b * each), np.cos(a * b + each)
    return np.array([a, b])


def _history(x):
    state, out = x[:40], np.zeros(len(x))
    for i in range(len(x)):
        state = np.sin(state + np.roll(state, 1))
        out[i] = state[0]
    return out


def _conditional_total(x):
    total = 0.0
    for each in x:
        if each > total:
            total += each
    return total


@pytest.mark.parametrize("f", [_coupled, _history, _conditional_total, arrowhead, upwind_in_place])
def test_the_search_takes_linear_work(f, monkeypatch):
    used, run = [], compiled.run

    def watched(loops, *given):
        found = run(loops, *given)
        if loops is closure._lists:
            used[-1] += found[3] + found[4]
        return found

    monkeypatch.setattr(compiled, "run", watched)
    sparse = chad.jacobian(f, sparse=True)
    for size in (1000, 4000):
        used.append(0)
        sparse(np.ones(size))
    assert used[1] < 6 * used[0]


def test_a_pattern_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr("chad.lang.limits.memory_bytes", lambda: 1 << 22)
    with pytest.raises(chad.RunError, match="not enough memory for the pattern"):
        chad.jacobian(lambda x: x / np.sum(x), sparse=True)(np.ones(2000))


@pytest.mark.parametrize("start", range(0, 48, 12))
def test_random_programs_agree_with_dense_derivatives(start):
    agreed = 0
    for seed in range(start, start + 12):
        try:
            sparsity.check(seed)
            agreed += 1
        except sparsity.UndecidedError:
            continue
    assert agreed > 6
