"""Every row of the special functions at ordinary points, on every back end and to second order.

test_special_tails.py has the hard points.
"""

import functools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import BACKENDS, define

import chad
from chad.lang.ops import special
from chad.lang.ops.records import Lacking

ROWS = {each.name: each for each in special.ROWS}
# The first pattern that matches gives a row's operands. Any other row takes the last of `USUAL`.
USUAL = (2.3, 1.7, 3.1, 0.4)
POINTS = {
    r"n?bdtr[ci]?": (2, 6, 0.4),
    r"n?bdtrik": (0.6, 6.5, 0.4),
    r"n?bdtrin": (2.5, 0.6, 0.4),
    r"btdtria|gdtria|nrdtrimn|chndtrix": (0.4, 1.7, 0.6),
    r"btdtrib|gdtrib|chndtridf": (1.7, 0.4, 0.6),
    r"chdtriv|pdtrik": (0.4, 1.7),
    r"stdtridf": (0.9, 1.7),
    r"fdtridfd": (3.1, 0.7, 1.7),
    r"nrdtrisd|nctdtrinc": (1.7, 0.7, 2.3),
    r"chndtrinc": (3.1, 1.7, 0.4),
    r"ncfdtridfn": (0.5, 6.5, 3.1, 1.7),
    r"ncfdtridfd": (3.1, 0.7, 0.4, 3),
    r"ncfdtrinc": (3.1, 6.5, 0.4, 1.7),
    r"ndtri_exp": (-1.7,),
    r"tklmbda": (0.4, 0.7),
    r"lpmv": (2, 3.1, 0.4),
    r"mathieu_[ab]": (2, 1.7),
    r"mathieu_.*": (2, 1.7, 25),
    r".*_cv": (1, 2, 1.7),
    r".*_angular": (1, 2, 1.7, 7.1, 0.4),
    r"lambertw.*": (1.7, 0.4, 1, 1e-8),
    r".*(sh_jacobi).*": (3, 3.1, 1.7, 0.4),
    r"smirnov.*": (5, 0.33),
}


def point_of(name):
    found = (point for pattern, point in POINTS.items() if re.fullmatch(pattern, name))
    return np.array(next(found, USUAL[-ROWS[name].arity :]), float)


def moving(name):
    slopes = ROWS[name].slopes
    return [k for k, slope in enumerate(slopes) if slope and not isinstance(slope, Lacking)]


# Their first slopes use a function that lacks a slope.
ONCE = re.compile(r"smirnovi?|mathieu_[ab]|.*_cv|(log)?gamma_(real|imag)")
# SciPy finds these only to about five digits.
ROUGH = re.compile(r"ncfdtri(df.|nc)")


def applied(name):
    """Return a call of the row in .ad, in which `x` moves the operands that have a slope."""
    operands = [f"{each}" for each in point_of(name)]
    for at, k in enumerate(moving(name)):
        operands[k] += f" + x[{at}]"
    return f"{name}({', '.join(f'f64({each})' for each in operands)})"


def differences(function, count, step):
    weights = {-2: 1, -1: -8, 1: 8, 2: -1}
    moves = step * np.eye(count)
    found = [sum(w * function(k * move) for k, w in weights.items()) for move in moves]
    return np.array(found) / (12 * step)


@pytest.mark.parametrize("name", [each for each in ROWS if moving(each)])
def test_slopes_against_differences(name):
    count, record = len(moving(name)), ROWS[name]
    f = define(f"def f(x: f64[{count}]) -> f64 {{ {applied(name)} }}")
    slope, zeros = chad.grad(f, backend="numpy"), np.zeros(count)

    def value(move):
        point = point_of(name)
        point[moving(name)] += move
        return record.evaluate(*point)

    first = slope(zeros)
    assert np.isfinite(first).all() and first.any()
    step, tolerance = (5e-3, 2e-3) if ROUGH.fullmatch(name) else (5e-4, 1e-6)
    assert_allclose(first, differences(value, count, step), tolerance, 1e-10)
    if not ONCE.fullmatch(name):
        second = chad.hvp(f, backend="numpy")(zeros, 1.0 + np.arange(count))
        assert_allclose(
            second, (1 + np.arange(count)) @ differences(slope, count, step), tolerance, 1e-9
        )


@functools.cache
def all_values(kind):
    calls = (
        f"{name}({', '.join(f'x[{at}, {k}]' for k in range(each.arity))})"
        for at, (name, each) in enumerate(ROWS.items())
    )
    return define(f"def f(x: {kind}[n, 5]) {{ [{', '.join(calls)}] }}")


@pytest.mark.parametrize(
    ("kind", "backend"), [("f64", "native"), ("f32", "native"), ("f64", "jax")]
)
@pytest.mark.usefixtures("compiled_once")
def test_values_are_scipys(kind, backend):
    points = np.array([np.resize(point_of(each), 5) for each in ROWS], kind.replace("f", "float"))
    # Some of SciPy's own loops for f32 never end.
    pairs = zip(ROWS.values(), points.astype(float), strict=True)
    wanted = [each.evaluate(*at[: each.arity]) for each, at in pairs]
    found = chad.compile(all_values(kind), backend=backend)(points)
    assert found.dtype == points.dtype
    close = np.isclose(found, wanted, 1e-12 if kind == "f64" else 1e-5, 0)
    assert close.all(), np.array(list(ROWS))[~close]


# One row for each way in which a slope is written.
SAMPLE = "gammaincinv betainc stdtr bessel_ive bessel_kv hyp2f1 genlaguerre_polynomial wofz_imag"


@pytest.mark.parametrize("name", SAMPLE.split())
@pytest.mark.usefixtures("compiled_once")
def test_back_ends_agree_in_a_loop(name):
    count = len(moving(name))
    f = define(
        f"def f(a: f64[n, {count}]) {{ sum(for i < n {{ let x = a[i]; {applied(name)} }}) }}"
    )
    a = np.random.default_rng(0).uniform(-0.3, 0.3, (5, count))
    wanted = chad.hvp(f, backend="numpy")(a, a)
    for backend in {*BACKENDS} - {"numpy"}:
        assert_allclose(chad.hvp(f, backend=backend)(a, a), wanted, 1e-9)
    slope = chad.grad(f, backend="numpy")
    assert_allclose(chad.jvp(f, backend="numpy")(a, a)[1], np.sum(slope(a) * a), 1e-11)
    reloaded = chad.compile(define(slope.source), backend="numpy")
    assert_allclose(reloaded(a)["grad"]["a"], slope(a), 1e-12)
