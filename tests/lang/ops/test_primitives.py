"""Every primitive and sweep against finite differences, and the values promised at kinks."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, check_gradient, define

import chad
from chad.lang import ir
from chad.lang.arrays import types
from chad.lang.ops import special
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS

X, Y = np.array([0.31, 0.84, 0.57]), np.array([0.72, 0.45, 0.13])

# Primitives that are not reached by their own name or symbol on two floats.
SPELLINGS = {
    "product": "sum(x * y)",
    "where": "where(x > y, x * x, y)",
    "polygamma": "polygamma(2, x)",
    "acosh": "acosh(1 + x)",
    "logical_and": "where(x > 0.5 and y > 0.3, x, y)",
    "logical_or": "where(x > 0.7 or y > 0.7, x, y)",
    "logical_not": "where(not isnan(x), x, y)",
    "f64": "f64(i64(10 * x)) * y",
    "real": "real(i64(10 * x)) * y",
}
MADE_BY_THE_COMPILER = {"add_terms"}
CHECKED_APART = {"stop_gradient", "f32"}  # finite differences cannot see what they do
CHECKED_APART |= {each.name for each in special.ROWS}  # in test_special.py


def spelling(primitive):
    if primitive.name in SPELLINGS:
        return SPELLINGS[primitive.name]
    if primitive.symbol:
        applied = f"x {primitive.symbol} y" if primitive.arity == 2 else f"{primitive.symbol}x"
    else:
        applied = f"{primitive.name}({', '.join('xy'[: primitive.arity])})"
    return f"f64({applied}) * x" if primitive.gives else applied


def weighted(expression):
    return define(f"def f(x: f64[n], y: f64[n]) -> f64 {{ sum(({expression}) * (1 + arange(n))) }}")


@pytest.mark.parametrize("name", sorted(PRIMITIVES.keys() - MADE_BY_THE_COMPILER - CHECKED_APART))
@pytest.mark.usefixtures("compiled_once")
def test_primitive(name):
    check_gradient(weighted(spelling(PRIMITIVES[name])), X, Y)


@pytest.mark.parametrize("name", SWEEPS)
@pytest.mark.usefixtures("compiled_once")
def test_sweep(name):
    operands = {"recurrence": "x, y", "any": "x > 0.5", "all": "x > 0.1"}.get(name, "x")
    check_gradient(weighted(f"f64({name}({operands})) * y"), X, Y)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("expression", "x", "wanted"),
    [
        ("stop_gradient(x) * x", [3.0], [3.0]),
        ("f64(f32(x) * 2)", [0.1], [2.0]),
        ("where(x > 0, sqrt(x), 0)", [0.0, -1.0, 4.0], [0, 0, 0.25]),
        ("max(x)", [2.0, 2.0, 1.0], [0.5, 0.5, 0]),
        ("min(x, 1)", [1.0, 0.0], [0.5, 1]),
        ("abs(x) + relu(x)", [0.0], [0]),
        ("norm(x)", [0.0, 0.0], [0, 0]),
        ("prod(x)", [0.0, 2.0, 3.0], [6, 0, 0]),
        ("x ** 0.0", [0.0], [0]),
        ("0 ** x", [2.0], [0]),
        ("sigmoid(x) + softplus(x) + tanh(x)", [1e300, -1e300], [1, 0]),
        ("logsumexp(x)", [-np.inf, 0.0], [0, 1]),
        ("logsumexp(x)", [-np.inf, -np.inf], [0, 0]),
        ("x", [], []),
    ],
)
def test_slope_where_differences_cannot_tell(expression, x, wanted, backend):
    f = define(f"def f(x: f64[n]) -> f64 {{ sum({expression}) }}")
    assert_close(chad.grad(f, backend=backend)(np.array(x)), wanted)


@pytest.mark.parametrize("backend", BACKENDS)
def test_f32_stays_f32(backend):
    f = define("def f(x: real[n]) -> real { sum(0.5 * exp(x) / n) }")
    value, gradient = chad.value_and_grad(f, backend=backend)(X.astype(np.float32))
    assert value.dtype == gradient.dtype == np.float32
    assert_close(gradient, 0.5 * np.exp(X) / 3, 1e-6)
    assert f._recipe.program(ir.F32).result == types.Scalar(ir.F32)
