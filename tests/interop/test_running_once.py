"""Reverse mode in JAX and PyTorch runs a function once, and its derivatives stay right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, define, normal

import chad
from chad._calling import thrift
from chad._calling.program_function import ProgramFunction
from chad.lang import ir, limits

X = normal(20)


def loss(x):
    return np.sum(states(x) ** 2)


def states(x):
    for _ in range(30):
        x = np.sin(x + 0.1 * np.roll(x, 1))
    return x[1:]


def until(x):
    time = 0.0
    while time < 30:
        x, time = np.sin(x + 0.1 * np.roll(x, 1)), time + 1 + 0.1 * x[0]
    return x[1:]


def loss_until(x):
    return np.sum(until(x) ** 2)


def wanted(f):
    return chad.grad(lambda x: np.sum(np.cos(f(x))), backend="reference")(X)


@pytest.fixture
def runs(monkeypatch):
    """Count the calls of programs that compute a sine, as only the functions' own steps do."""
    seen, call = [], ProgramFunction.__call__

    def watched(self, *leaves):
        program = self._compile(ir.F64).program
        operations = (each.op for each in program.function.body.walk())
        if any(isinstance(op, ir.Apply) and op.primitive == "sin" for op in operations):
            seen.append(program.name)
        return call(self, *leaves)

    monkeypatch.setattr(ProgramFunction, "__call__", watched)
    return seen


@pytest.mark.parametrize("is_wide", [True, False])
@pytest.mark.parametrize("staged", [jax.jit, lambda f: f], ids=["jit", "eager"])
@pytest.mark.parametrize("f", [loss, states, loss_until, until])
def test_jax(f, staged, is_wide, runs):
    ours, slope = chad.to_jax(f), wanted(f)
    runs.clear()
    with jax.enable_x64(is_wide):
        _, found = staged(jax.value_and_grad(lambda s: jnp.sum(jnp.cos(ours(s * X)))))(1.0)
        assert_close(found, slope @ X, 1e-9 if is_wide else 1e-3)
    assert len(runs) == 1


@pytest.mark.parametrize("backend", ["auto", "jax"])
def test_residuals_keep_their_64_bits(backend):
    f = define("""def f(x: f64[n]) {
      let y = loop y = 1e9 + x for t < 3 { y + 0.1 * sin(y) };
      sin(y)
    }""")
    x = X.astype(np.float32)
    ours, exact = chad.to_jax(chad.compile(f, backend=backend)), chad.vjp(f)(x, np.ones(20))[1]
    for staged in (jax.jit, lambda f: f):
        assert_close(staged(jax.grad(lambda x: ours(x).sum()))(x), exact, 1e-5)


def test_a_pullback_can_be_used_again_and_forward_mode_saves_nothing(runs):
    with jax.enable_x64(True):
        pairs = [jax.vjp(chad.to_jax(until), each) for each in (X, 2 * X)]
        for _ in range(2):
            (value, pull), _ = pairs
            assert_close(*pull(-np.sin(value)), wanted(until))
        runs.clear()
        jax.jvp(chad.to_jax(loss), (X,), (X,))
        assert runs == ["loss", "loss_jvp"]


@pytest.mark.parametrize("f", [loss, states])
def test_jax_transforms_of_the_halves(f):
    ours, along = chad.to_jax(f), X[::-1].copy()
    curvature = chad.hvp(lambda x: np.sum(np.cos(f(x))), backend="numpy")(X, along)
    with jax.enable_x64(True):
        slope = jax.grad(lambda x: jnp.sum(jnp.cos(ours(x))))
        assert_close(jax.vmap(slope)(np.stack([X, X]))[1], wanted(f))
        assert_close(jax.jvp(slope, (X,), (along,))[1], curvature)
        assert_close(jax.grad(lambda x: slope(x) @ along)(X), curvature)
        assert_close(jax.linearize(ours, X)[1](along), chad.jvp(f)(X, along)[1])


def test_a_rule_that_clips_sees_the_true_cotangent():
    f = define("""
    def clipped(x: f64) -> f64 { x }
    adjoint clipped(x, out, ct) { min(ct, 2) }
    def f(x: f64) -> f64 { clipped(x * x) }""")
    assert jax.grad(lambda x: 5 * chad.to_jax(f)(x))(3.0) == 12


def test_an_unused_value_hides_its_nan():
    root = chad.to_jax(lambda x: np.sqrt(x))
    assert jax.grad(lambda x: jnp.where(x > 0, root(x), 0.0))(-1.0) == 0


@pytest.mark.parametrize("f", [states, until])
def test_residuals_over_the_budget_are_not_kept(f, runs, monkeypatch):
    slope = wanted(f)
    monkeypatch.setattr(limits, "memory_bytes", lambda: 4000)
    monkeypatch.setattr(thrift, "_NEGLIGIBLE", 0)
    ours = chad.to_jax(chad.compile(f, backend="numpy"))
    with jax.enable_x64(True):
        assert_close(jax.grad(lambda x: jnp.sum(jnp.cos(ours(x))))(X), slope)
    assert runs[-1].startswith(f"{f.__name__}_vjp")


@pytest.mark.parametrize("f", [loss, states, loss_until, until])
def test_torch(f, runs):
    torch = pytest.importorskip("torch")
    ours, x, slope = chad.to_torch(f), torch.tensor(X, requires_grad=True), wanted(f)
    runs.clear()
    ours(x).cos().sum().backward()
    assert_close(x.grad.numpy(), slope)
    with torch.no_grad():
        ours(x)
    assert runs[1:] == [f.__name__]
    if f is not until:
        both = torch.func.vmap(torch.func.grad(lambda x: ours(x).cos().sum()))(x.expand(2, -1))
        assert_close(both[1].detach().numpy(), slope)
        assert len(runs) == 3
