"""Exported code gives the compiled function's numbers, as whole-array code, for other sizes too."""

import ast
import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from random_python.exporting import defined_by, exported
from support import assert_close, command, define

import chad


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def main_function(text):
    return next(each for each in ast.parse(text).body if isinstance(each, ast.FunctionDef))


def loops_in(text):
    return sum(isinstance(each, ast.For | ast.While) for each in ast.walk(main_function(text)))


def poisson(beta, design, counts):
    log_rate = design @ beta
    return np.sum(np.exp(log_rate) - counts * log_rate)


def process(theta, x, y):
    length, noise = np.exp(theta)
    kernel = np.exp(-((x[:, None] - x) ** 2) / length) + noise * np.eye(len(x))
    factor = scipy.linalg.cho_factor(kernel, lower=True)
    return y @ scipy.linalg.cho_solve(factor, y) + np.log(np.diag(factor[0])).sum()


def wave(speed, source):
    u, before = np.zeros_like(speed), np.zeros_like(speed)
    for t in range(len(source)):
        curve = np.zeros_like(speed)
        curve[1:-1] = u[2:] - 2 * u[1:-1] + u[:-2]
        u, before = 2 * u - before + 0.1 * speed * curve, u
        u[1] += source[t]
    return np.sum(u**2)


def by_elements(x, y):
    total = 0.0
    for i in range(1, len(x) - 1):
        for j in range(len(y)):
            if x[i] > y[j]:
                total += np.log(x[i] - y[j]) * x[i - 1]
    return total


def rolled(x):
    return np.sum(np.sin(x * np.roll(x, 1, 0) + np.roll(x, -2, 1)[::-1]))


def scattered(x, groups):
    totals = np.zeros_like(x)
    np.add.at(totals, groups, x[groups - 1] ** 2)
    return np.sum(np.tanh(totals))


def joined(x):
    return (
        np.sum(np.cumsum(np.concatenate([[1.0], x, x[::2]])) ** 2)
        + np.pad(x, 1)[1:] @ np.pad(x, 1)[:-1]
    )


def interleaved(x):
    both = np.ones((2 * len(x), 5))
    both[1::2, ::2] = x[:, None] ** 2
    return np.sum(np.cumsum(both, axis=0) ** 2)


def attention(q):
    score = np.where(np.tri(q.shape[1], dtype=bool), q @ q.transpose(0, 2, 1), -np.inf)
    return np.sum((scipy.special.softmax(score, axis=-1) @ q) ** 2)


def spectrum(x):
    values = np.linalg.eigh(np.outer(x, x) + np.diag(x))[0]
    return np.sum(np.abs(np.fft.rfft(x)) ** 3) + np.sum(values**3)


def special(x):
    shifted = 1 + x**2
    return np.sum(
        scipy.special.gammaln(shifted) + scipy.special.airy(x)[0] + scipy.special.yn(2, shifted)
    )


# For each function: its arguments for a size, and how many loops its gradient may have.
MODELS = {
    poisson: (lambda n: (normal(n), normal(2 * n, n), normal(2 * n) ** 2), 0),
    process: (lambda n: (normal(2), normal(n), normal(n, 1)[:, 0]), 0),
    wave: (lambda n: (normal(n) ** 2, normal(2 * n)), 2),
    by_elements: (lambda n: (normal(n), normal(n + 2)), 0),
    rolled: (lambda n: (normal(n, n + 1),), 0),
    scattered: (lambda n: (normal(n, 3), np.arange(2 * n) % 3), 0),
    joined: (lambda n: (normal(n),), 0),
    interleaved: (lambda n: (normal(n),), 0),
    attention: (lambda n: (normal(2, n, 3),), 0),
    spectrum: (lambda n: (normal(n),), 0),
    special: (lambda n: (normal(n),), 0),
}


@pytest.mark.parametrize("function", MODELS, ids=lambda each: each.__name__)
def test_gradient_is_array_code_for_all_sizes(function):
    (arguments, most_loops), step = MODELS[function], chad.value_and_grad(function, backend="numpy")
    step(*arguments(5))
    text = chad.export(step)
    assert loops_in(text) == most_loops
    for size in (5, 3, 8):
        assert_close(defined_by(text, step.__name__)(*arguments(size)), step(*arguments(size)))


@pytest.mark.parametrize(
    "derive", [chad.compile, chad.jacobian, chad.hessian, chad.jvp, chad.hvp, chad.vjp]
)
def test_each_derivative(derive):
    step, arguments = derive(poisson, backend="numpy"), MODELS[poisson][0](4)
    arguments += {chad.jvp: (normal(4),), chad.hvp: (normal(4),), chad.vjp: (2.0,)}.get(derive, ())
    wanted = step(*arguments)
    assert_close(exported(step)(*arguments), wanted)


def test_it_reads_like_the_textbook():
    slope = chad.grad(poisson)
    slope(*MODELS[poisson][0](3))
    text, line = chad.export(slope), poisson.__code__.co_firstlineno + 1
    assert len(text.splitlines()) < 30
    assert "    log_rate = design @ beta\n" in text
    assert "    d_log_rate = np.exp(log_rate) - counts\n" in text
    for each in (text, slope.source):
        assert f"# Derivative of line {line}: log_rate = design @ beta\n" in each


@pytest.mark.parametrize("function", [process, wave, attention], ids=lambda each: each.__name__)
def test_names_are_not_numbered(function):
    slope = chad.grad(function, backend="numpy")
    slope(*MODELS[function][0](4))
    nodes = ast.walk(main_function(chad.export(slope)))
    names = {each.id for each in nodes if isinstance(each, ast.Name)}
    assert not [each for each in names if each[-1].isdigit()]


def test_arrays_are_updated_in_place():
    slope = chad.grad(wave, backend="numpy")
    slope(*MODELS[wave][0](5))
    assert ".copy()" not in chad.export(slope)


def test_it_runs_without_chad(tmp_path):
    slope = chad.grad(process)
    wanted = slope(*MODELS[process][0](4))
    (tmp_path / "slopes.py").write_text(chad.export(slope))
    given = [each.tolist() for each in MODELS[process][0](4)]
    code = "import sys; sys.modules['chad'] = None; from slopes import process_grad as slope\n"
    code += f"print(slope(*{given}).tolist())"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    assert_close(json.loads(done.stdout), wanted)


# Zeros, failures and types


def with_gaps(beta, x, y):
    misses = np.sqrt(np.abs(x @ beta - y)) * np.exp(beta[0] * y)
    return np.sum(np.where(np.isnan(misses), 0, misses))


def test_unused_nan_has_no_slope():
    slope, arguments = chad.grad(with_gaps, backend="numpy"), (normal(2), normal(5, 2), normal(5))
    slope(*arguments)
    arguments[1][1, 0], arguments[2][3] = np.nan, np.nan
    found = exported(slope)(*arguments)
    assert np.isfinite(found).all()
    assert_close(found, slope(*arguments))


@pytest.mark.parametrize(
    ("body", "k", "error"),
    [
        ("x[k]", -1, IndexError),
        ("x[k]", 3, IndexError),
        ("sum(for i < n { x[i + k] })", 1, IndexError),
        ("sum(for i < n { x[i * i - k] })", 1, IndexError),
        ("sum(for i < n { if x[i] > 0 { x[i - k] } else { 0.0 } })", 1, IndexError),
        ("x[0] * (n // k)", 0, ZeroDivisionError),
        ("max(for i < k { x[i] })", 0, ValueError),
        ('assert k > 0, "too few"; x[0]', 0, RuntimeError),
    ],
)
def test_checks_fail_alike(body, k, error):
    slope = chad.grad(define(f"def f(x: f64[n], k: i64) -> f64 {{ {body} }}"), backend="reference")
    with pytest.raises(chad.RunError):
        slope(np.ones(3), k)
    with pytest.raises(error):
        exported(slope)(np.ones(3), k)


@pytest.mark.parametrize(
    "body",
    [
        "sum(for i < k { x[7] })",
        "sum(for i < n { if x[i] < 0 { x[i + 7] } else { x[i] } })",
        "sum(for i < k { x[0] * (n // k) })",
        "sum(for i < n - 5 { x[i + 1] })",
    ],
)
def test_what_does_not_run_does_not_fail(body):
    slope = chad.grad(define(f"def f(x: f64[n], k: i64) -> f64 {{ {body} }}"), backend="reference")
    assert_close(exported(slope)(np.ones(3), 0), slope(np.ones(3), 0))


def test_a_matrix_that_is_not_positive_definite_raises():
    slope = chad.grad(lambda a: np.linalg.cholesky(a).sum(), backend="numpy")
    slope(np.eye(3))
    with pytest.raises(np.linalg.LinAlgError):
        exported(slope)(-np.eye(3))


def test_other_shapes_and_types_are_refused():
    slope = chad.grad(scattered, backend="numpy")
    slope(normal(4, 1), np.arange(3))
    with pytest.raises(ValueError, match="exported for the shapes"):
        exported(slope)(normal(4, 2), np.arange(3))
    with pytest.raises(TypeError):
        exported(slope)(normal(4, 1), np.array([0.5, 1]))


def test_a_number_is_no_array_and_flags_are_no_indices():
    slope = chad.grad(lambda x, k, keep: k * np.sum(x[keep]), backend="numpy")
    slope(normal(3), 2.0, np.array([True, False, True]))
    with pytest.raises(ValueError, match="exported for the shapes"):
        exported(slope)(normal(3), normal(3), np.array([True, False, True]))
    with pytest.raises(TypeError):
        exported(slope)(normal(3), 2.0, np.array([1, 0, 1]))


def test_a_long_chain_of_branches():
    cases = " else ".join(f"if k == {at} {{ sin({at} * x) }}" for at in range(110))
    function = define(f"def f(x: f64, k: i64) -> f64 {{ {cases} else {{ x }} }}")
    assert_close(exported(function)(0.5, 107), np.sin(53.5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_follows_the_arguments(dtype):
    slope = chad.grad(define("def f(x: real[n]) -> real { sum(exp(x) / n) + 2 }"))
    found = exported(slope)(np.ones(3, dtype))
    assert found.dtype == dtype
    assert_close(found, np.full(3, np.e / 3), 1e-6)


def test_results_share_no_memory():
    function = exported(define("def f(x: f64[n]) { let y = 2 * x; (x, y, y, x[1:]) }"))
    arrays = [x := np.ones(3), *function(x)]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_rows_of_different_lengths_are_a_plain_loop():
    slope = chad.grad(
        define("def f(x: f64[n]) -> f64 { sum(for i < n { prod(for j < i { x[j] }) }) }")
    )
    assert loops_in(chad.export(slope))
    assert_close(exported(slope)(normal(4)), slope(normal(4)))


def test_sum_types_and_arrays_of_records():
    function = define("""
    def f(points: {x: f64, extra: Maybe<f64[m]>}[n], side: Either<f64, ()>) {
      for i < n {
        match points[i].extra { Some(v) => Some((points[i].x * sum(v), side)), None => None }
      }
    }""")
    points = [{"x": 2.0, "extra": None}, {"x": 3.0, "extra": chad.Some([1.0, 2.0])}]
    absent, present = exported(function)(points, {"Left": 1.5})
    assert absent is None
    assert (type(present).__name__, present.value[0], present.value[1].value) == ("Some", 9, 1.5)


# The command line


def test_command_line_for_ad(tmp_path):
    program, output = tmp_path / "model.ad", tmp_path / "model.py"
    program.write_text("def loss(w: f64[n], lambda: f64) -> f64 { lambda * sum(w * w) }")
    assert command("grad", program, "--emit", "numpy", "-o", output).exit_code == 0
    found = defined_by(output.read_text(), "loss_grad")([1.0, 2.0], 3.0)
    assert_close(found, {"value": 15, "grad": {"w": [6, 12], "lambda": 5}})


def test_command_line_for_python(tmp_path):
    (file := tmp_path / "squares.py").write_text("def square(x, k=2):\n    return x**k\n")
    done = command("grad", file, "x=[1.0, 2.0]", "--emit", "numpy")
    found = defined_by(done.stdout, "square_grad")(np.arange(3.0), np.ones(3))
    assert_close(found, {"value": [0, 1, 4], "grad": {"x": [0, 2, 4]}})
