"""Our functions inside JAX, PyTorch and SciPy, and their arrays inside our functions."""

import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings, strategies
from hypothesis.extra.numpy import arrays
from support import assert_close, define, normal

import chad
from chad._calling.program_function import ProgramFunction

HAS_TORCH = importlib.util.find_spec("torch") is not None


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def recurrent(w, x):
    h = np.zeros(len(w))
    for row in x:
        h = np.tanh(w * h + row)
    return h * w, int(np.argmax(w))


def recurrent_in_jax(w, x):
    return jax.lax.scan(lambda h, row: (jnp.tanh(w * h + row), None), 0 * w, x)[0] * w


TEXT = """
def recurrent(w: real[n], x: real[t, n]) {
  ((loop h = zeros_like(w) for s < t { tanh(w * h + x[s]) }) * w, argmax(w))
}"""
W, X = normal(3), normal(4, 3)
TRANSFORMS = {
    "jit": jax.jit,
    "gradient": lambda f: jax.jit(jax.grad(lambda w, x: jnp.sum(f(w, x) ** 2), (0, 1))),
    "jvp": lambda f: lambda w, x: jax.jvp(f, (w, x), (w * w, x + 1)),
    "vmap": lambda f: lambda w, x: jax.jit(jax.vmap(f, (1, None)))(x.T, x),
    "hessian": lambda f: jax.hessian(lambda w, x: f(w, x)[0]),
    "gradient of vmap": lambda f: jax.grad(lambda w, x: jax.vmap(f, (0, None))(x, x * w).sum()),
}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("backend", ["auto", "jax"])
def test_jax_transforms(name, backend, x64):
    ours = chad.to_jax(
        chad.compile(recurrent if backend == "auto" else define(TEXT), backend=backend)
    )
    found = TRANSFORMS[name](lambda w, x: ours(w, x)[0])(W, X)
    assert_close(found, TRANSFORMS[name](recurrent_in_jax)(W, X))


@pytest.mark.parametrize("backend", ["auto", "jax"])
def test_jax_without_64_bit_types_has_a_gradient_through_while(backend):
    f = define("def f(x: f64) { loop y = x while y < 10 { y * y } }")
    found = jax.jit(jax.grad(chad.to_jax(chad.compile(f, backend=backend))))(2.0)
    assert (found, found.dtype) == (32.0, np.float32)


def test_jax_nested_arguments_and_adjoints(x64):
    f = chad.to_jax(
        define("""
        def twice(x: f64) -> f64 { x }
        adjoint twice(x, out, ct) { 2 * ct }
        def f(p: {a: f64, pairs: (f64, i64)[n]}, m: Maybe<f64[2]>) {
          twice(p.a) + sum(for i < n { p.pairs[i].0 * p.pairs[i].1 })
            + match m { Some(v) => v[1], None => 0 }
        }""")
    )

    def loss(a, b, c):
        return f({"a": a, "pairs": [(b, 3), (1.0, 4)]}, m=chad.Some([0.0, c]))

    assert jax.jit(jax.value_and_grad(loss, (0, 1, 2)))(1.0, 2.0, 3.0) == (14, (2, 3, 1))


@pytest.mark.parametrize("backend", ["auto", "jax"])
def test_jax_sizes_must_be_known_and_checks_are_kept(backend):
    text = "def f(x: f64[m], n: i64, at: i64) { for i < n + 1 { x[at] * i } }"
    f, x = chad.to_jax(chad.compile(define(text), backend=backend)), jnp.ones(2)
    assert jax.jit(f, static_argnums=1)(x, 2, 1).tolist() == [0, 1, 2]
    with pytest.raises(chad.InputError, match="static argument"):
        jax.jit(f)(x, 2, 1)
    with pytest.raises(chad.RunError, match="out of bounds"):
        f(x, 2, 5)
    with pytest.raises(Exception, match="out of bounds"):
        jax.jit(f, static_argnums=1)(x, 2, 5).block_until_ready()


@pytest.mark.parametrize("f", [recurrent, define(TEXT)], ids=["python", "text"])
def test_torch_passes_its_own_checks(f, torch):
    ours, given = chad.to_torch(f), [torch.tensor(each, requires_grad=True) for each in (W, X)]
    assert ours(*given)[1].item() == np.argmax(W)
    assert torch.autograd.gradcheck(ours, given, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda w, x: ours(w, x)[0], given)
    found = torch.func.jacrev(lambda w: ours(w, X)[0])(given[0])
    assert_close(found.detach().numpy(), chad.jacobian(f)(W, X)[0])


def test_torch_follows_tensors_in_a_closure(torch):
    weight = torch.ones(3, requires_grad=True)
    chad.to_torch(lambda x: np.dot(weight, x))(torch.arange(3.0)).backward()
    assert weight.grad.tolist() == [0, 1, 2]


def test_torch_shares_memory(torch, monkeypatch):
    seen, call = [], ProgramFunction.__call__

    def watched(self, *leaves):
        seen.extend([*leaves, *(results := call(self, *leaves))])
        return results

    monkeypatch.setattr(ProgramFunction, "__call__", watched)
    x = torch.ones(5)
    y = chad.to_torch(lambda x: 2 * x)(x)
    assert [each.ctypes.data for each in seen] == [x.data_ptr(), y.data_ptr()]


def rosenbrock(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def test_scipy_minimises():
    step, curvature = chad.value_and_grad(rosenbrock), chad.hvp(rosenbrock)
    for options in ({}, {"method": "trust-ncg", "hessp": curvature}):
        assert_close(
            scipy.optimize.minimize(step, np.zeros(4), jac=True, **options).x, np.ones(4), 1e-4
        )


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return W


class OnlyDLPack:
    def __dlpack__(self, **options):
        return W.__dlpack__(**options)

    def __dlpack_device__(self):
        return W.__dlpack_device__()


@pytest.mark.parametrize("kind", [OnlyArray, OnlyDLPack])
def test_any_array_will_do(kind):
    for f in (lambda w: np.sum(w * w), define("def f(w: f64[n]) { sum(w * w) }")):
        assert_close(chad.grad(f)(kind()), 2 * W)


SAME = [chad.compile(lambda x: np.array(x)), define("def same(x: real[n]) { for i < n { x[i] } }")]
ROUTES = [(f, chad.to_jax(f), HAS_TORCH and chad.to_torch(f)) for f in SAME]


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(
    arrays(strategies.sampled_from([np.float32, np.float64]), strategies.integers(0, 20)),
    strategies.sampled_from(ROUTES),
)
def test_round_trips(x, route):
    plain, in_jax, in_torch = route
    with jax.enable_x64(True):
        steps = [plain(list(x) if len(x) else x)]
        steps.append(in_jax(jnp.asarray(steps[0])))
        assert isinstance(steps[1], jax.Array)
        steps.append(plain(steps[1]))
        if in_torch:
            import torch

            steps.append(in_torch(torch.from_dlpack(steps[1])))
            steps += [plain(steps[-1]), in_jax(steps[-1])]
    for each in map(np.asarray, steps):
        np.testing.assert_array_equal(each, x, strict=True)
    np.testing.assert_array_equal(plain(x.tolist()).tolist(), x.tolist())
