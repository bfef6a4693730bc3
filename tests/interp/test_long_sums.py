"""Long sums in float32 are as accurate as NumPy's, which adds in pairs."""

import numpy as np
import pytest
from native_support import run_as_if
from numpy.testing import assert_allclose
from support import define

import chad

# Equal terms round the same way at every step, so a short array is enough to show a plain sum.
TERMS = np.full(3 * 400_001, 100.1, np.float32)
TERMS[::1000] = 90


def sums(x):
    rows = x.reshape(3, -1)
    return (
        np.mean(x),
        np.var(x),
        np.sum(x * x),
        np.sum(rows * rows, 1),
        np.sum(rows * rows[0], 1),
        x.reshape(-1, 3).T.copy().sum(1),
        np.sum(x[x > 95]),
    )


def squares(w, x):
    return np.sum((w[0] * x + w[1]) ** 2) + np.sum((x.reshape(3, -1) - w[:, None]) ** 2)


EACH_WAY = [("numpy", 1), ("jax", 1), ("native", 1), ("native", 3)]


@pytest.mark.parametrize(("backend", "threads"), EACH_WAY)
def test_sums(backend, threads):
    found = chad.compile(sums, backend=backend, threads=threads)(TERMS)
    for own, wanted in zip(found, sums(TERMS.astype(float)), strict=True):
        assert own.dtype == np.float32
        assert_allclose(own, wanted, rtol=1e-5)


@pytest.mark.parametrize(("backend", "threads"), EACH_WAY)
def test_sums_in_a_gradient(backend, threads):
    x = TERMS.astype(float)
    wanted = 2 * np.array([(x + 1) @ x, np.sum(x + 1), 0]) - 2 * (x.reshape(3, -1) - 1).sum(1)
    slope = chad.grad(squares, backend=backend, threads=threads)
    assert_allclose(slope(np.ones(3, np.float32), TERMS), wanted, rtol=1e-5)


HISTOGRAM = """def f(x: f32[n], start: f32[k]) {
  (sum(x), accum counts = start { for i < n { counts[i % 2] += x[i]; }; })
}"""


@pytest.mark.parametrize("size", [3, 300])
def test_accumulators(size):
    x, start = TERMS[:20_001], np.arange(size, dtype=np.float32)
    wanted = start + np.bincount(np.arange(len(x)) % 2, x, size)
    for total, counts in (
        chad.compile(define(HISTOGRAM), backend="reference")(x, start),
        run_as_if(define(HISTOGRAM), (x, start), threads=1),
    ):
        assert_allclose(total, x.sum(dtype=float), rtol=1e-5)
        assert_allclose(counts, wanted, rtol=1e-5 if size == 3 else 1e-3)
