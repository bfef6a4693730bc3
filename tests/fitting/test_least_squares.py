"""Residuals, bounds, standard errors and the report, against SciPy and closed forms."""

import copy
import json
import pickle
from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from support import BACKENDS, assert_close, command, define

import chad
from chad._fitting.evaluation import Evaluation

X = np.linspace(0, 5, 40)
EXACT = 3 * np.exp(-0.7 * X) + 0.5
Y = EXACT + np.random.default_rng(0).normal(0, 0.03, 40)
START = {"height": 1.0, "rate": 1.0, "level": 0.0}


def curve(x, height, rate, level):
    return height * np.exp(-rate * x) + level


def decay(p, x, y):
    return curve(x, **p) - y


def squares(p, x, y):
    return np.sum(decay(p, x, y) ** 2)


def fit(*arguments, **options):
    return chad.fit(*arguments, **{"backend": "numpy", **options})


def by_scipy(**options):
    tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    return scipy.optimize.curve_fit(curve, X, Y, [1, 1, 0], method="trf", **tight, **options)


def values(named):
    return list(named.values())


@pytest.mark.parametrize("backend", BACKENDS)
def test_residuals_give_what_curve_fit_gives(backend):
    found, (params, covariance) = fit(decay, START, X, Y, backend=backend), by_scipy()
    assert (found.converged, found.optimizer) == (True, "least_squares")
    assert found.names == ["p.height", "p.rate", "p.level"]
    assert_close(values(found.params), params, 1e-7)
    np.testing.assert_allclose(found.covariance, covariance, 1e-5)
    np.testing.assert_allclose(values(found.stderr), np.sqrt(np.diag(covariance)), 1e-5)
    assert_close(found.residuals, decay(found.params, X, Y))
    assert_close(found.value, squares(found.params, X, Y))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_small_loss_gets_newtons_method(backend):
    found = fit(squares, START, X, Y, backend=backend)
    assert (found.converged, found.optimizer, found.residuals) == (True, "newton", None)
    assert_close(values(found.params), by_scipy()[0], 1e-7)


@pytest.mark.parametrize("start", [np.ones(1000), np.ones(3, "f4")], ids=["large", "float32"])
@pytest.mark.parametrize("is_loss", [True, False])
def test_a_large_problem_gets_no_dense_matrix(start, is_loss):
    found = fit((lambda p: np.sum((p - 2) ** 2)) if is_loss else (lambda p: p - 2), start)
    assert found.optimizer == ("lbfgs" if is_loss else "least_squares")
    assert found.converged and found.params.dtype == start.dtype and len(str(found)) < 2000
    assert_close(found.params, 2 * start, 1e-6)


def test_residuals_may_be_a_list_complex_or_several_arrays():
    assert_close(fit(lambda p: [p[0] - 1, 10 * (p[1] - p[0] ** 2)], [-1.2, 1.0]).params, [1, 1])
    assert_close(fit(lambda z: z * X - (1 + 2j) * X, 1j).params, 1 + 2j)
    assert_close(fit(lambda a: (a - np.ones((2, 3)), a - np.full(6, 3)), 0.0).params, 2)
    assert_close(fit(lambda a: (a - Y, 7 * a), 0.0, has_aux=True).params, Y.mean())
    assert_close(fit(define("def f(a: f64, y: f64[n]) { a - y }"), 0.0, Y).params, Y.mean())
    with pytest.raises(chad.InputError, match="has_aux"):
        fit(lambda a: (a**2, a), 1.0)


@pytest.mark.parametrize("optimizer", ["least_squares", "newton", "lbfgs", "adam"])
def test_bounds_hold_for_every_optimiser(optimizer):
    found = fit(decay, START, X, Y, bounds=(0, {"height": 2.5}), optimizer=optimizer, steps=3000)
    assert found.converged and found.params["height"] == 2.5
    assert_close(values(found.params), by_scipy(bounds=(0, [2.5, np.inf, np.inf]))[0], 1e-5)
    assert np.isfinite(values(found.stderr)).tolist() == [False, True, True]
    assert "at its upper bound" in str(found)


@pytest.mark.parametrize("f", [decay, squares])
def test_a_start_on_the_bounds_and_a_fixed_parameter(f):
    found = fit(f, dict.fromkeys(START, 0.0), X, Y, bounds=(0, 10))
    assert_close(values(found.params), by_scipy()[0], 1e-7)
    found = fit(f, START, X, Y, bounds=({"level": 0}, {"level": 0}))
    wanted = scipy.optimize.curve_fit(lambda x, a, b: curve(x, a, b, 0), X, Y)[0]
    assert_close(values(found.params), [*wanted, 0], 1e-5)


def test_the_fields_of_a_named_tuple_are_its_names():
    start = namedtuple("Line", "slope level")(0.0, 0.0)
    found = fit(lambda p: p.slope * X + p.level - Y, start, bounds=({"slope": 0}, 9))
    assert found.names == ["p.slope", "p.level"]
    assert_close(found.params, (0, Y.mean()), 1e-7)


def test_bounds_are_nested_like_the_parameters():
    def f(a, b):
        return np.sum((a - 5) ** 2) + (b["c"][0] - 5) ** 2 + (b["c"][1] + 5) ** 2

    start = np.zeros((2, 2)), {"c": [0.0, 0.0], "tag": 3}
    for upper in ([[1, None], [2, 3]], {"c": 4}), {"a": [[1, 9], [2, 3]], "b": {"c": [4, 0]}}:
        found = fit(f, *start, wrt=("a", "b"), bounds=(-1, upper))
        assert_close(found.params, ([[1, 5], [2, 3]], {"c": [4, -1], "tag": 3}), 1e-7)
    found = fit(lambda p: p - 5, np.zeros(2), bounds=scipy.optimize.Bounds(0, [1, 2]))
    assert found.params.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": 0}, "a pair"),
        ({"bounds": (2, 3)}, "`p.height` starts outside"),
        ({"bounds": (1, 0)}, "above its upper"),
        ({"bounds": (np.nan, 9)}, "NaN"),
        ({"bounds": ({"rates": 0}, 9)}, "did you mean `rate`"),
        ({"bounds": (0, {"rate": [1, 2]})}, "its shape"),
        ({"bounds": ("low", 9)}, "must be a number"),
        ({"likelihood": True}, "return the sum"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(chad.InputError, match=words):
        fit(decay, START, X, Y, **options)


@pytest.mark.parametrize("options", [{}, {"optimizer": "lbfgs"}])
def test_a_likelihood_has_errors_from_its_hessian(options):
    def normal(p, y):
        return len(y) * np.log(p[1]) + np.sum((y - p[0]) ** 2) / (2 * p[1] ** 2)

    found = fit(normal, np.array([0.0, 1.0]), Y, likelihood=True, **options)
    assert_close(found.params, [Y.mean(), Y.std()], 1e-7)
    assert_close(found.stderr, Y.std() / np.sqrt([40, 80]), 1e-7)


def test_any_other_loss_has_no_errors():
    found = fit(squares, START, X, Y)
    assert "+/-" not in str(found) and not hasattr(found, "covariance")
    with pytest.raises(chad.Error, match="likelihood=True"):
        _ = found.stderr


@pytest.mark.parametrize("likelihood", [False, True])
def test_parameters_that_cannot_be_told_apart_are_named(likelihood):
    def product(p):
        return curve(X, p[0] * p[1], p[2], p[3]) - Y

    f = (lambda p: np.sum(product(p) ** 2) / 2) if likelihood else product
    found = fit(f, np.array([1.0, 2, 1, 0, 7]), likelihood=likelihood)
    assert found.converged and found.undetermined == ["p[0]", "p[1]", "p[4]"]
    assert np.isinf(found.stderr).tolist() == [True, True, False, False, True]
    assert "p[0], p[1], p[4]" in str(found) and found.params[4] == pytest.approx(7)
    if not likelihood:
        np.testing.assert_allclose(found.stderr[2:4], np.sqrt(np.diag(by_scipy()[1]))[1:], 1e-5)


def test_the_report_and_a_copy_of_it():
    found = fit(
        lambda p, x, y: p["slope"] * x + p["level"] - y, {"slope": 0.0, "level": 0.0}, X + 9, Y
    )
    lines = str(found).splitlines()
    assert lines[0].startswith("Converged after") and "at a minimum" in lines[0]
    assert lines[2].split() == [
        "p.slope",
        f"{found.params['slope']:.6g}",
        "+/-",
        f"{found.stderr['slope']:.3g}",
    ]
    assert lines[-2:] == ["Strong correlations:", "  -0.9918  p.slope, p.level"]
    for other in pickle.loads(pickle.dumps(found)), copy.deepcopy(found):
        assert (str(other), other.stderr) == (str(found), found.stderr)
    assert "Not converged after 1 step" in str(fit(decay, START, X, Y, steps=1))


@pytest.mark.parametrize("level", [1e-3, 1e-7])
@pytest.mark.parametrize("y", [Y, EXACT], ids=["data", "exact"])
@pytest.mark.parametrize("optimizer", ["least_squares", "newton"])
def test_a_fit_stops_at_the_noise_of_its_function(level, y, optimizer, monkeypatch):
    def noisy(p):
        model = curve(X, *p)
        return model * (1 + level * chad.stop_gradient(np.sin(1e13 * model))) - y

    calls, point = [], Evaluation._point
    monkeypatch.setattr(Evaluation, "_point", lambda *a, **k: calls.append(a) or point(*a, **k))
    found = fit(noisy, np.ones(3), optimizer=optimizer)
    assert found.converged and len(calls) < 40
    assert_close(found.params, by_scipy()[0] if y is Y else [3, 0.7, 0.5], 3e-3)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_trial_point_with_fewer_residuals_is_a_failed_check(backend):
    def reached(a):
        return np.exp(a * X)[a * X < 6] - np.exp(X)

    assert_close(fit(reached, 0.1, backend=backend).params, 1)
    found = fit(lambda a: (np.exp(a * X) - np.exp(X))[a * X < 6], 0.1, backend=backend)
    assert found.converged and len(found.residuals) == 40


@chad.custom_vjp
def opaque_sinh(x):
    return np.frombuffer(np.sinh(x).tobytes())


opaque_sinh.defvjp(
    lambda x: (opaque_sinh(x), x), lambda x, ct: (np.frombuffer((ct * np.cosh(x)).tobytes()),)
)


def test_a_function_with_only_a_gradient_is_fitted():
    wanted = np.array([1.0, 2.0])
    found = fit(lambda p: opaque_sinh(p) - wanted, np.zeros(2))
    assert_close(found.params, np.arcsinh(wanted))
    found = fit(lambda p: np.sum((opaque_sinh(p) - wanted) ** 2) / 2, np.zeros(2), likelihood=True)
    assert found.converged
    assert_close(found.stderr, 1 / np.hypot(1, wanted), 1e-6)


def test_a_second_fit_sees_new_globals_and_sizes():
    data = [Y]

    def f(a):
        return a - data[0]

    for data[0] in Y, X[:7], Y:
        assert_close(fit(f, 0.0).params, data[0].mean())


@pytest.mark.parametrize("name", ["fit.json", "fit.npz"])
def test_the_command_line(name, tmp_path):
    text = """def f(height: f64, p: f64[2], x: f64[n], y: f64[n]) {
      height * exp(-p[0] * x) + p[1] - y
    }"""
    (file := tmp_path / "f.ad").write_text(text)
    np.savez(tmp_path / "data.npz", x=X, y=Y, height=1.0, p=[1.0, 0.0])
    given = ["fit", file, "--input", tmp_path / "data.npz", "--backend=numpy"]
    saved = ["-o", tmp_path / name, "--plot", tmp_path / "plot.svg"]
    assert "+/-" in command(*given, "--wrt=height,p", *saved).stderr
    assert "residual" in (tmp_path / "plot.svg").read_text()
    found = json.loads(command(*given, "--wrt=height,p", "--input", tmp_path / name).stdout)
    assert (found["steps"], found["names"]) == (0, ["height", "p[0]", "p[1]"])
    np.testing.assert_allclose(found["covariance"], by_scipy()[1], 1e-5)
    assert_close(found["stderr"]["p"], np.sqrt(np.diag(found["covariance"]))[1:])
    for bounds in "[0, [null, 0.1]]", '[0, {"p": [Infinity, 0.1]}]':
        found = json.loads(command(*given, "--wrt=p", "--bounds", bounds).stdout)
        assert found["params"]["p"][1] == 0.1
    file.write_text("def f(mean: f64, y: f64[n]) { sum((y - mean) ** 2) / 2 }")
    found = json.loads(command(*given, "mean=0", "--wrt=mean", "--likelihood").stdout)
    assert_close(found["stderr"], {"mean": 40**-0.5})
