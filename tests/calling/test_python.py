"""The Python interface."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from support import BACKENDS, assert_close

import chad

MODEL = chad.parse("""
def loss(w: f64[n], b: f64, x: f64[m, n]) -> f64 { sum((x @ w + b) ** 2) }
def same(x: f64[n]) { (x, x) }
def total(x: f64[n]) { accum h = x { h[0] += 1; } }
def shaped(p: {w: f64[2], extra: Maybe<f64>, count: i64}) -> f64 {
  p.count * sum(p.w) + match p.extra { Some(e) => e * e, None => 0.0 }
}
""")
W, B, X = np.array([1.0, -2.0]), 0.5, np.arange(6.0).reshape(3, 2)
D_W, D_B = 2 * X.T @ (X @ W + B), 2 * np.sum(X @ W + B)


def test_wrt_by_name_position_or_tuple():
    assert_close(chad.grad(MODEL.loss)(W, B, X), D_W)
    assert_close(chad.grad(MODEL.loss, "b")(W, x=X, b=B), D_B)
    assert_close(chad.grad(MODEL.loss, (1, "w"))(W, B, X), (D_B, D_W))
    assert_close(chad.value_and_grad(MODEL.loss, ("w",))(W, B, X), (MODEL.loss(W, B, X), (D_W,)))


def test_vjp_takes_the_cotangent_last():
    assert_close(chad.vjp(MODEL.same)(W, (W, 2 * W)), ((W, W), 3 * W))


def test_gradient_has_the_structure_of_its_argument():
    found = chad.grad(MODEL.shaped)({"w": W, "extra": chad.Some(3.0), "count": 2})
    assert_close(found, {"w": [2.0, 2.0], "extra": chad.Some(6.0), "count": None})


@pytest.mark.parametrize("backend", BACKENDS)
def test_arguments_and_results_share_no_memory(backend):
    x = W.copy()
    first, second = chad.compile(MODEL.same, backend=backend)(x)
    first[0] = 7
    assert_close(chad.compile(MODEL.total, backend=backend)(x), [2.0, -2.0])
    assert_close((x, second), (W, W))


@pytest.mark.parametrize("backend", BACKENDS)
def test_any_array_layout_and_size_is_taken(backend):
    step = chad.grad(MODEL.loss, backend=backend)
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    for x in (frozen, X.tolist(), X.astype(int), np.repeat(X, 2, axis=1)[:, ::2]):
        assert_close(step(W, B, x), D_W)
    assert_close(step(W, B, X[:0]), [0.0, 0.0])


def test_results_outlive_later_calls_from_any_thread():
    step, x = chad.grad(MODEL.loss, "x"), np.random.default_rng(0).normal(size=(5000, 2))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda b: step(W, float(b), x), range(16)))
    for b, each in enumerate(found):
        assert_close(each, 2 * np.outer(x @ W + b, W))


def test_jax_settings_are_left_alone():
    assert chad.grad(MODEL.loss, backend="jax")(W, B, X).dtype == np.float64
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.loss(W, B), "no value is given for `x`"),
        (lambda: MODEL.loss(W, B, X.T), "size 3 in place of `n`, which is 2 from `w`"),
        (lambda: MODEL.loss(W, "1", X), "in place of a number"),
        (lambda: MODEL.loss(W, B, [[1, 2], [3]]), "ragged"),
        (lambda: MODEL.loss(W * 1j, B, X), "complex"),
        (lambda: MODEL.shaped({"w": W, "extra": None, "count": 1.5}), "in place of an integer"),
        (lambda: chad.grad(MODEL.loss, "ww"), "did you mean `w`"),
        (lambda: chad.grad(MODEL.same), "needs a cotangent"),
        (lambda: chad.grad(MODEL.loss, backend="numpi"), "did you mean `numpy`"),
        (lambda: chad.vjp(MODEL.total)(W, [1.0]), "size"),
        (lambda: chad.load("missing.ad"), "cannot read"),
    ],
)
def test_misuse_gets_our_error(call, message):
    MODEL.loss(W, B, X)  # so that a remembered good call cannot excuse a bad one
    with pytest.raises(chad.Error, match=message):
        call()
