"""Forward mode, derivatives inside programs and of derivatives, `adjoint` and `fixed_point`."""

import re

import numpy as np
import pytest
from support import (
    BACKENDS,
    assert_close,
    check_gradient,
    check_printed,
    define,
    graph_of,
    normal,
    operations,
)

import chad
from chad.interp.vector.graph import walk

MODEL = chad.parse("""
def cubic(x: f64[n], a: f64) -> f64 { a * sum(x ** 3) }
def table(x: f64[n], m: i64) -> f64[m] { for j < m { sin(sum(x * x) + j) } }
def with_extra(x: f64[n], k: i64) { (sum(x ** 3), {double: 2 * x, k: k}) }
def layer(p: {w: f64[n], b: f64}, x: f64[n]) { tanh(p.w * x + p.b) }
""")
X, V = np.array([1.0, 2.0]), np.array([0.5, -1.0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_derivative(backend):
    f = chad.compile(MODEL.cubic, backend=backend)
    assert_close(chad.jvp(f)(X, 2.0, V), (18, -21))
    assert_close(chad.jvp(f, ("x", "a"))(X, 2.0, dx=(V, 1.0)), (18, -12))
    assert_close(chad.hvp(f)(X, 2.0, v=V), [6, -24])
    assert_close(chad.jacobian(f)(X, 2.0), [6, 24])
    assert_close(chad.hessian(f)(X, 2.0), [[12, 0], [0, 24]])
    blocks = (([[12, 0], [0, 24]], [3, 12]), ([3, 12], 0))
    assert_close(chad.hessian(f, (0, 1))(X, 2.0), blocks)


def test_any_result_can_be_differentiated_again():
    sine = define("def f(x: f64) { sin(x) }")
    for order, wanted in enumerate([np.cos(1), -np.sin(1), -np.cos(1), np.sin(1)]):
        sine = (chad.grad, chad.jacobian)[order % 2](sine)
        assert_close(sine(1.0), wanted)
    assert_close(chad.jacobian(chad.grad(MODEL.cubic))(X, 2.0), [[12, 0], [0, 24]])
    assert_close(chad.vjp(chad.hvp(MODEL.cubic), "v")(X, 2.0, V, X)[1], [12, 48])
    pulled_twice = chad.vjp(chad.vjp(MODEL.cubic), "ct")
    assert_close(pulled_twice(X, 2.0, ct=1.0, ct_=(0.0, V))[1], -21)
    assert_close(chad.grad(chad.value_and_grad(MODEL.cubic), has_aux=True)(X, 1.0), ([3, 12],) * 2)


@pytest.mark.parametrize("derive", [chad.jvp, chad.hvp, chad.jacobian, chad.hessian])
def test_source_gives_the_same(derive):
    f = define("def f(l: real[d * (d + 1) // 2], d: i64) { prod(sin(l)) }")
    step, arguments = derive(f), (normal(3), 2, normal(3))
    arguments = arguments[: len(step._names)]
    assert_close(define(step.source)(*arguments), step(*arguments))
    assert "signature" not in step.source


def test_has_aux():
    f, extra = MODEL.with_extra, {"double": [2, 4], "k": 7}
    assert_close(chad.grad(f, has_aux=True)(X, 7), ([3, 12], extra))
    assert_close(chad.value_and_grad(f, has_aux=True)(X, 7), ((9, extra), [3, 12]))
    assert_close(chad.vjp(f, has_aux=True)(X, 7, 2.0), ((9, extra), [6, 24]))
    assert_close(chad.jvp(f, has_aux=True)(X, 7, V), ((9, extra), -10.5))
    assert_close(chad.hessian(f, has_aux=True)(X, 7), ([[6, 0], [0, 12]], extra))
    with pytest.raises(chad.Error, match="has_aux=True"):
        chad.grad(f)
    with pytest.raises(chad.Error, match="must give a pair"):
        chad.grad(MODEL.cubic, has_aux=True)


def test_jacobian_in_a_record():
    p = {"w": V, "b": 0.1}
    slopes = 1 - np.tanh(V * X + 0.1) ** 2
    assert_close(chad.jacobian(MODEL.layer)(p, X), {"w": np.diag(slopes * X), "b": slopes})


@pytest.mark.parametrize(("n", "m"), [(2, 300), (300, 2), (0, 3)])
def test_jacobian_picks_the_cheaper_mode(n, m):
    step, x = chad.jacobian(MODEL.table), normal(n)
    assert_close(step(x, m), np.outer(np.cos(x @ x + np.arange(m)), 2 * x))
    assert operations(step, x, m) <= 10 * operations(MODEL.table, x, m)


def test_a_for_over_jvps_computes_the_function_once():
    f = define("""def f(x: f64[n], ways: f64[m, n]) {
      let g = fn(y) { loop s = y for t < 5 { if s[0] > 0 { tanh(s * y) } else { s + 1 } } };
      for j < m { jvp(g, x, ways[j]).1 }
    }""")
    nodes = walk(graph_of(f, normal(3), normal(40, 3)))
    assert [node.shape for node in nodes if node.attributes == ("tanh",)] == [(3,)]
    plain = define("""def f(x: f64[n], ways: f64[m, n]) {
      for j < m { jvp(fn(y) { sum(exp(y * sum(sin(y)))) }, x, ways[j]).1 }
    }""")
    inside = re.sub("#.*", "", plain.source).split("for j < m")[1]
    assert "exp(" not in inside and "sin(" not in inside


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("grad(fn(y) { y * y }, 3)", 6),
        ("grad(fn(y) { 1 }, x)", [0, 0]),
        ("grad(fn(p) { p.a * p.k }, {a: x[0], k: n})", {"a": 2, "k": None}),
        ("grad(fn(m) { match m { Some(y) => y * y, None => 0 } }, Some(x[1]))", chad.Some(4)),
        ("jvp(fn(y) { (y * y, n) }, x, x).1", ([2, 8], None)),
        ("jvp(fn(y) { f32(y[1]) }, x, x).1", 2),
        ("jvp(max, [1.0, 1.0], x).1", 1.5),
        ("jvp(fn(y) { sqrt(y) }, x - 1, x - 1).1", [0, 0.5]),
        ("vjp(fn(y) { y[:i64(y[0])] }, x, [5]).1", [5, 0]),
        ("vjp(fn(y) { {a: y, b: y[0]} }, x, {b: 1, a: x}).1", [2, 2]),
        ("jacobian(fn(y) { outer(y, y) }, x)", [[[2, 0], [2, 1]], [[2, 1], [0, 4]]]),
        ("for i < n { grad(fn(y) { y ** (i + 1) }, x[i]) }", [1, 4]),
    ],
)
def test_inside_a_program(body, wanted):
    for backend in BACKENDS:
        f = chad.compile(define(f"def f(x: f64[n]) {{ {body} }}"), backend=backend)
        assert_close(f(X), wanted)
    assert_close(define(f.source)(X), wanted)


RULES = """
def twice(x: f64[n], k: i64) { sum(x) * k }
adjoint twice(x, k, out, ct) { (for i < n { 2 * k * ct }, ()) }
def grow(x: f64) { exp(stop_gradient(x)) }
adjoint grow(x, out, ct) { ct * grow(x) }
def through(f: fn(f64) -> f64, x: f64) { f(x) }
adjoint through(f, x, out, ct) { ((), ct * f(x)) }
"""


def test_a_rule_serves_both_modes_and_every_order():
    model = chad.parse(RULES + "def f(x: f64, c: f64) { through(fn(y) { c * y }, x) }")
    assert_close(chad.grad(model.twice)(X, 3), [6, 6])
    assert_close(chad.jvp(model.twice)(X, 3, V), (9, -3))
    assert_close(chad.grad(chad.hessian(model.grow))(1.0), np.e)
    assert_close(chad.grad(model.f)(2.0, 3.0), 6)
    for derive in (chad.grad, chad.jacobian):
        with pytest.raises(chad.CompileError, match=r":8:\d+: error: .*may not capture"):
            derive(model.f, "c")(2.0, 3.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(x: f64[n]) { grad(fn(y) { y }, x) }", "gives a float, not f64"),
        ("def f(k: i64) { grad(fn(y) { 1.0 }, k) }", "holds no float"),
        ("def f(x: f64[n]) { jvp(sin, x, 1.0) }", "tangent must be like"),
        ("def f(x: f64[2]) { vjp(sin, x, [1, 2, 3]) }", "size: 2 against 3"),
        ("def f(x: f64) { accum h = 0.0 { grad(fn(y) { h += y; y }, x) } }", "cannot add"),
        ("def f(x: f64) { jacobian(fn(y) { Some(y) }, x) }", "a Jacobian needs floats"),
        ("adjoint g(x, out, ct) { ct }", "needs a def `g`"),
        ("def f(x: f64) { x } adjoint f(x, ct) { ct }", "must name its 1 parameter"),
        ("def f(x: f64) { x } adjoint f(x, y, ct) { dt }", "unknown name `dt`"),
        ("def f(x: f64, y: f64) { x } adjoint f(x, y, z, ct) { ct }", "a tuple of 2"),
        ("def f(x: f64[n]) { x[0] } adjoint f(x, y, ct) { ct }", "must be like f64.n."),
    ],
)
def test_refused(text, message):
    with pytest.raises(chad.CompileError, match=rf"<text>:1:\d+: error: .*{message}"):
        chad.parse(text)


def test_a_rule_that_needs_its_own_derivative_is_refused():
    f = define("def f(x: f64) { sin(x) } adjoint f(x, y, ct) { ct * grad(f, x) }")
    with pytest.raises(chad.CompileError, match="never ends"):
        chad.grad(f)(1.0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_fixed_point_at_every_order(backend):
    root = define("def f(a: f64) { fixed_point(fn(p, x) { (x + p / x) / 2 }, a, 2) }")
    root = chad.compile(root, backend=backend)
    assert_close(chad.jvp(root)(4.0, 1.0), (2, 0.25))
    assert_close(chad.hessian(root)(4.0), -1 / 32)
    assert_close(chad.grad(chad.grad(chad.grad(root)))(4.0), 3 / 256)


def test_fixed_point_of_records_under_a_for():
    f = define("""def f(w: f64[n, n], b: f64[m, n]) {
      let step = fn((w, b), z) { {u: tanh(0.2 * w @ z.u + b), total: 0.5 * z.total + sum(z.u)} };
      sum(for j < m { fixed_point(step, (w, b[j]), {u: zeros(n), total: 0}).total })
    }""")
    check_gradient(f, normal(3, 3), normal(2, 3))
    check_printed(f, normal(3, 3), normal(2, 3))


@pytest.mark.parametrize(("step", "wanted"), [("0.9 * p * x", 0), ("0.99 * x + p", 100)])
def test_fixed_point_converges_to_rounding(step, wanted):
    f = define(f"def f(a: real) {{ fixed_point(fn(p, x) {{ {step} }}, a, 1) }}")
    assert_close(f(1.0), wanted, 1e-13)
    assert_close(f(np.float32(1)), wanted, 1e-4)


@pytest.mark.parametrize(
    ("step", "backend"), [*(("3 * x + p", b) for b in BACKENDS), ("p - x", "jax")]
)
def test_fixed_point_that_does_not_converge(step, backend):
    f = define(f"def f(a: f64) {{\n fixed_point(fn(p, x) {{ {step} }}, a, 0) }}")
    with pytest.raises(chad.RunError, match="<text>:2:2: error: `fixed_point` does not converge"):
        chad.compile(f, backend=backend)(1.0)


def test_deep_branches_grow_the_gradient_linearly():
    def nested(depth):
        opening = (f"let y = sin(y) * x[{k % 3}]; if y < {k + 2} {{" for k in range(depth))
        closing = "* y } else { cos(y) }" * depth
        return define(f"def f(x: f64[n]) {{ let y = x[0]; {' '.join(opening)} y {closing} }}")

    check_gradient(nested(8), np.array([1.5, 1.4, 1.3]))
    short, long = (len(chad.grad(nested(depth)).source.split()) for depth in (5, 50))
    assert long < 13 * short


def test_rules_are_erased_when_the_only_derivative_is_unused():
    f = define(RULES + "def f(x: f64) { let unused = grad(sin, x); grow(x) }")
    assert_close(chad.compile(f, backend="reference")(1.0), np.e)
