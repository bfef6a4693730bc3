"""Printed gradients have the user's names, and no arithmetic that cannot matter."""

import re

import numpy as np
import pytest
from support import assert_close, define

import chad


def stencil(u, steps):
    for _ in range(steps):
        curve = np.zeros_like(u)
        curve[1:-1] = u[2:] - 2 * u[1:-1] + u[:-2]
        u = u + 0.1 * np.tanh(curve)
    return np.sum(u * np.roll(u, -1))


def ramp(x, steps):
    y = np.zeros(6)
    y[:3] = x[:3] * np.arange(3.0)
    return np.sum(y[::-1][:5][::-1] ** steps)


@pytest.mark.parametrize("function", [stencil, ramp])
def test_indices_are_plain(function):
    slope, x = chad.grad(function, backend="numpy"), np.sin(np.arange(7.0))
    wanted = slope(x, 3)
    code = re.sub(r"#.*", "", slope.source)
    assert not re.search(r"where\(n|0\.0 \+|0:0|- -|- \(\d - |\[\d \+|size\(", code), code
    assert_close(next(iter(define(slope.source)(x, 3)["grad"].values())), wanted)


def test_names_say_what_they_hold():
    slope = chad.grad(stencil, backend="numpy")
    slope(np.ones(5), 2)
    names = set(re.findall(r"[a-z_]\w*", re.sub(r"#.*", "", slope.source)))
    assert {"curve", "d_curve", "d_u"} <= names
    assert not [each for each in names - {"f64", "i64", "sech2"} if each[-1].isdigit()]


def test_a_guard_that_matters_stays():
    function = define("def f(x: f64[n]) -> f64 { sum(x) * (if n - 2 > 0 { 1 } else { 3 }) }")
    printed = define(chad.grad(function).source)
    assert [printed(np.ones(n))["grad"]["x"][0] for n in (1, 3)] == [3, 1]
