"""The meaning of each construct on every back end, and the errors that misuse gets."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, define

import chad
from chad import Left, Right, Some
from chad._calling.pipeline import Recipe
from chad.lang import ir
from chad.lang.ad import frontend, parser, syntax
from chad.lang.errors import Source

A = np.arange(6.0).reshape(2, 3)
X = np.array([3.0, 1.0, 2.0])
SIGNATURE = "def f(a: f64[n, m], x: f64[m], k: i64)"

VALUES = {
    "(7 // -2, -7 % 3, 7 / 2, 2 ** 10, i64(-2.7))": (-4, 2, 3.5, 1024, -2),
    "(round(0.5 * k), round(2.5), i32(2147483647) + i32(k))": (1.0, 2.0, -2147483647),
    "a[:, 1:]": A[:, 1:],
    "a[[1, 0], [2, 2]]": [5.0, 2.0],
    "x[:, None] * x": np.outer(X, X),
    "a - mean(a, axis=-1, keepdims=true)": A - A.mean(-1, keepdims=True),
    "(a @ x, transpose(a) @ a)": (A @ X, A.T @ A),
    "(argsort(x), sort(x), argmax(x), sum(x > 1))": ([1, 2, 0], [1.0, 2.0, 3.0], 0, 2),
    "concat(a, a[:1])": np.concatenate([A, A[:1]]),
    "reshape(a, -1, k)": A.reshape(-1, 2),
    "cumsum(a, axis=1)": A.cumsum(1),
    "for i < k - 5 { 1.0 }": np.zeros(0),
    "for r < m { sum(for c < r { x[c] }) }": [0.0, 3.0, 4.0],
    "for i < m { sum(for j < i64(x[i]) { j }) }": [3, 0, 1],
    "x[:i64(x[2])]": X[:2],
    "for i < 4 { i < m and x[i] > 1 }": [True, False, True, False],
    "{w: x, b: 1.0} - 0.5 * {b: 4.0, w: x}": {"w": X / 2, "b": -1.0},
    "for i < m { if x[i] > 1 { Some(x[i]) } else { None } }": [Some(3.0), None, Some(2.0)],
    "for i < 2 { if i > 0 { Left(x) } else { Right(k) } }": [Right(2), Left(X)],
    "accum h = zeros(n), t = 0 { for i < m { h[i % n] += x[i]; t -= 1; }; k }": ([5.0, 1.0], -3, 2),
    "let sum = fn(v) { std.sum(v) * k }; sum(x)": 12.0,
    "(cross(x, a[1]), diag(x) @ eye(m), softmax([0.0, -inf]))": (
        np.cross(X, A[1]),
        np.diag(X),
        [1.0, 0.0],
    ),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("body", VALUES)
def test_value(body, backend):
    f = chad.compile(define(f"{SIGNATURE} {{ {body} }}"), backend=backend)
    assert_close(f(A, X, 2), VALUES[body])


@pytest.mark.parametrize("body", VALUES)
def test_printed_program_means_the_same(body):
    assert_close(define(define(f"{SIGNATURE} {{ {body} }}").source)(A, X, 2), VALUES[body])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[k + 1]", "index out of bounds: 3 on an axis of size 3"),
        ("sum(for i < m { x[i64(x[i])] })", "index out of bounds: 3"),
        ("x[k - 3]", "index out of bounds: -1"),
        ("x[k:1]", "slice out of bounds: 2:1"),
        ("accum h = x { h[k + 5] += 1; }", "index out of bounds: 7"),
        ("1 // (k - 2)", "division by zero"),
        ("k ** (1 - k)", "negative power"),
        ("max(x[k:k])", "empty"),
        ("reshape(a, 4, -1)", "cannot change an array's size"),
        ("a[:, 0] + x", "sizes do not match: 2 against 3"),
        ('assert x[0] < 0, "100% {of} it"; 1.0', "100% {of} it"),
    ],
)
def test_fault_while_running(body, message, backend):
    f = chad.compile(define(f"{SIGNATURE} {{\n{body} }}"), backend=backend)
    with pytest.raises(chad.RunError) as caught:
        f(A, X, 2)
    assert message in caught.value.message
    assert caught.value.location.line == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x +", "expected an expression"),
        ("x $ 1", "unexpected character"),
        ("exps(x)", "did you mean `exp`"),
        ("f32(x) + x", "cannot mix"),
        ("x[-1]", "negative index"),
        ("x[0.5]", "must be an integer"),
        ("x[0, 0]", "1 axis, but 2 indices"),
        ("if x { 1 } else { 2 }", "must be a bool"),
        ("if k > 0 { x } else { 1.0 }", "one type"),
        ("for i < m { x[:i] }", "ragged"),
        ("[exp, log]", "functions"),
        ("match Some(k) { Some(v) => v }", "does not cover `None`"),
        ("accum h = 0.0 { h += h; }", "can only be added to"),
        ("[1.0, 2.0] + [1.0, 2.0, 3.0]", "2 against 3"),
        ("f(a, x, k)", "recursion"),
        ("dot(x, a=x)", "`a` is given twice, both by position and by name"),
        ("dot(x, c=x)", "`dot` has no parameter `c`"),
    ],
)
def test_fault_while_checking(body, message):
    with pytest.raises(chad.CompileError) as caught:
        define(f"{SIGNATURE} {{\n{body} }}")
    assert message in caught.value.message
    assert caught.value.location.line == 2


def test_imports_are_relative_and_may_not_clash(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/inner.ad").write_text("def twice(x: _) { 2 * x }")
    (tmp_path / "lib/outer.ad").write_text(
        'import "inner.ad"; def four(x: f64) { twice(twice(x)) }'
    )
    (tmp_path / "main.ad").write_text('import "lib/outer.ad"; def f(x: f64) { four(x) }')
    assert chad.grad(chad.load(tmp_path / "main.ad").f)(1.0) == 4
    (tmp_path / "other.ad").write_text("def four() { 4 }")
    (tmp_path / "main.ad").write_text('import "lib/outer.ad"; import "other.ad";')
    with pytest.raises(chad.CompileError, match="clash"):
        chad.load(tmp_path / "main.ad")


def test_names_that_hide_the_library_survive_printing():
    f = define("def f(sum: f64[exp], scale: f64) -> f64 { std.sum(std.exp(sum * scale)) }")
    found = define(chad.grad(f, (0, 1)).source)(X, 0.5)["grad"]
    assert_close(found, {"sum": 0.5 * np.exp(X / 2), "scale": X @ np.exp(X / 2)})


def test_a_long_sum_takes_no_deep_recursion():
    f = define(f"def f(x: f64) -> f64 {{ {' + '.join(f'sin(x + {k})' for k in range(1500))} }}")
    assert_close(chad.grad(f)(0.5), np.cos(0.5 + np.arange(1500)).sum())


def test_the_lists_that_spare_us_the_parser_are_complete():
    spellings = {terminal.pattern.value for terminal in parser._parser().terminals}
    assert {word for word in spellings if word.isalpha()} == syntax.KEYWORDS
    assert frontend.prelude().definitions.keys() <= frontend.library_names()


def test_an_elementwise_expression_is_one_loop():
    text = "def f(x: f64[n, m], b: f64[m]) { -tanh(x * x + 1) / (2 * exp(b) + x) }"
    body = frontend.elaborate(frontend.load(Source("<text>", text)), "f").function.body
    # `2 * exp(b)` is broadcast, so it has a loop of its own.
    assert [type(each.op) for each in body.statements] == [ir.For, ir.For]


@pytest.mark.parametrize("wrt", [0, (1, 0)])
def test_printing_uses_the_program_that_has_run(wrt, monkeypatch):
    f = define("def f(x: f64[n], p: {a: f64, k: i64}) { sum(sin(x * p.a)) }")
    wanted, step = chad.value_and_grad(f, wrt).source, chad.value_and_grad(f, wrt)
    step([1.0, 2.0], {"a": 1.0, "k": 2})
    monkeypatch.delattr(Recipe, "program")
    assert step.source == wanted
