"""`gradcheck` and `trap_nan`: they must accuse the guilty and nobody else."""

import re

import numpy as np
import pytest
from support import command, define, normal

import chad


def check(body, x, prelude="", **options):
    rank = "[n]" if np.ndim(x) else ""
    f = define(f"{prelude} def f(x: real{rank}) {{ {body} }}")
    return chad.gradcheck(f, x, backend="numpy", **options)


def with_slope(slope):
    return f"def g(x: real) -> real {{ sin(x) }} adjoint g(x, out, ct) {{ ct * ({slope}) }}"


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("x ** 3", 0.0),
        ("log(x)", 1e-12),
        ("1 + x", 1e-12),
        ("sqrt(x)", 1e15),
        ("sin(x)", 1e6),
        ("tanh(1e9 * x)", 1e-9),
        ("exp(40 * x)", 3.0),
        ("relu(x - 1)", 1 + 1e-7),
        ("sum(x[1:] ** 2)", [3.0, 1e-8, 1e8]),
        ("(softmax(x), {a: x[0] * x[1], b: argmax(x)})", [0.3, 2.0]),
        ("logsumexp(x)", [0.3, -np.inf]),
        ("sum(tanh(x))", normal(5).astype(np.float32)),
        ("sum(relu(x) * x[0])", normal(5000)),
    ],
)
def test_a_right_gradient_passes(body, x):
    assert check(body, x).verdict in ("agrees", "too noisy")


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("relu(x)", 0.0),
        ("floor(x) + x", 2.0),
        ("sqrt(x)", 0.0),
        ("max(x)", [1.0, 1.0, 1.0]),
        ('assert x >= 1, "low"; x * x', 1.0),
        ("sum(relu(x))", np.append(normal(999), 0)),
    ],
)
def test_a_kink_is_no_fault(body, x):
    report = check(body, x)
    assert (bool(report), report.verdict) == (True, "kink")


@pytest.mark.parametrize(
    ("body", "slope", "x", "entry"),
    [
        ("g(x)", "1.0001 * cos(x)", 0.5, "x"),
        ("1 + g(x)", "0.0", 1e-20, "x"),
        ("1e6 + g(x)", "-cos(x)", 0.5, "x"),
        ("g(x)", "nan", 0.5, "x"),
        ("g(x) + relu(x)", "1.2", 0.0, "x"),
        ("g(x)", "1.02 * cos(x)", np.float32(0.5), "x"),
        ("[x[0], g(x[1]), x[2]]", "2.0", [0.1, 0.2, 0.3], "x[1]"),
        ("sum(sin(x)) + g(x[12345])", "cos(x) - 0.01", normal(20_000), "x[12345]"),
        ("sum(relu(x)) + g(x[77])", "-1.0", np.append(normal(999), 0), "x[77]"),
        ("if x == 0 { 0 } else { x }", "1.0", 0.0, "x"),
    ],
)
def test_a_fault_is_found_and_named(body, slope, x, entry):
    report = check(body, x, with_slope(slope))
    assert (bool(report), report.verdict, report.entry) == (False, "fault", entry)


def test_a_given_cotangent_is_used():
    assert check("[g(x), x]", 0.5, with_slope("7.0"), cotangent=[0, 1])
    assert not check("[g(x), x]", 0.5, with_slope("7.0"), cotangent=[1, 0])


def test_python_with_nested_arguments():
    def f(p, n):
        return {"y": p["w"][1] ** n + np.floor(p["layers"][0][1][0])}

    report = chad.gradcheck(f, {"w": [1.0, 2.0], "layers": [(1, np.zeros(2))]}, 3)
    assert (report.verdict, report.entry) == ("kink", "p.layers[0][1][0]")


def test_the_command_exits_1_on_a_fault(tmp_path):
    (file := tmp_path / "f.ad").write_text(with_slope("1.0") + "def f(x: f64[n]) { g(x[1]) * x }")
    assert command("gradcheck", file, "x=[3, 0]", "--trap-nan").exit_code == 0
    done = command("gradcheck", file, "x=[3, 1]", "--cotangent=[1, 0]")
    assert done.exit_code == 1
    assert "x[1]: gradient 3, differences 1.6209" in done.stdout


@pytest.mark.parametrize(
    ("body", "x", "words"),
    [
        (
            "let a = sqrt(x[0]);\n let b = log(x[1]);\n where(x[0] > 0, a, 0) + b",
            [-1.0, -2.0],
            r":2:.*NaN: log\(-2.0\)",
        ),
        (
            "sum(for i < n {\n exp(x[i] / x[i]) })",
            np.arange(9999.0) - 4321,
            r":2:.*0.0 / 0.0, at i = 4321",
        ),
        ("loop y = x[0] for t < 9 {\n sqrt(y) - 1 }", [4.0], r":2:.*sqrt\(-1.0\), at t = 3"),
        ("\n sum(1 / x)", [0.0, -0.0], r":2:.*a sum of inf and -inf"),
        ("sum(cholesky(\n diag(x)))", [1.0, -1.0], r":1:.*cholesky\(\[\[ 1"),
        ("sum(x)", [1.0, np.nan], r"argument `x\[1\]` is NaN"),
        (
            "let a = sqrt(x[0]);\n a - sqrt(x[0] + x[1])",
            [0.0, 0.0],
            r"NaN in the derivative: .*inf",
        ),
    ],
)
def test_trap_nan_names_the_line_and_the_values(body, x, words):
    f = chad.trap_nan(
        chad.value_and_grad(define(f"def f(x: f64[n]) {{ {body} }}"), backend="numpy")
    )
    with pytest.raises(chad.RunError) as raised:
        f(x)
    assert re.search(words, str(raised.value)), str(raised.value)


def test_trap_nan_lets_a_discarded_nan_pass(tmp_path):
    (file := tmp_path / "f.ad").write_text("def f(x: f32) { let r = sqrt(x); where(x > -2, r, 0) }")
    assert command("run", file, "--grad", "--trap-nan", "x=-3").exit_code == 0
    done = command("run", file, "--trap-nan", "x=-1")
    assert (done.exit_code, done.stdout, "sqrt(-1.0)" in done.stderr) == (1, "", True)


def test_trap_nan_in_python():
    with pytest.raises(chad.RunError, match=r"test_checking.py:.*log\(-3.0\)"):
        chad.trap_nan(chad.value_and_grad(lambda x: np.sum(np.log(x))))(np.array([1.0, -3.0]))


def test_a_loop_that_chooses_its_steps_is_pointed_out():
    def stepped(rate):
        t, y = 0.0, 1.0
        while t < 1:
            step = 0.05 * (1 + 0.9 * np.sin(1e12 * rate * y))
            t, y = t + step, y - step * rate * y
        return y * np.exp(rate * (t - 1))

    def fixed(rate):
        y = 1.0
        for _ in range(20):
            y = y - 0.05 * rate * chad.stop_gradient(y)
        return y

    report = str(chad.gradcheck(stepped, 1.0, backend="numpy"))
    assert f":{stepped.__code__.co_firstlineno + 2}:" in report
    assert "steps of this loop depend on differentiated values" in report
    assert "through `stop_gradient`" in report
    report = str(chad.gradcheck(fixed, 1.0, backend="numpy"))
    assert "mismatch" in report and "this loop" not in report
