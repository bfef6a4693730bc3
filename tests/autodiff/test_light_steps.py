"""Loops whose steps touch little of a large state. Their gradients must not save it each time."""

import numpy as np
import pytest
from support import assert_close, central_difference, define

import chad
from chad.interp.native.kernel import schedule_function
from chad.interp.reference import Reference


def rebinding(u):
    n, s = len(u), 0.0
    for t in range(n):
        s = np.sin(s + u[t])
        if t % (n // 4) == 0:
            u = np.tanh(u * s)
    return s + np.sum(u * u)


def chosen_by_data(u):
    n, s, clock = len(u), 0.0, 0.0
    for t in range(n):
        s = np.sin(s + u[t])
        clock += 1 + 0.01 * s
        if clock > n / 3:
            clock, u = 0.0, np.cumsum(u) / n * s
    return s + np.sum(u * u)


def nested_branches(x):
    u, n, s = x.copy(), len(x), 0.0
    for t in range(n):
        s = np.sin(s + u[t])
        if s > -2:
            u[t] *= s
            if t % (n // 4) == 0:
                u /= np.linalg.norm(u)
            elif t == 7:
                u = x.copy()
    return s + np.sum(u * u)


def swapping(u):
    n, s, both = len(u), 0.0, {"u": u, "v": 2 * u}
    for t in range(n):
        s = np.sin(s + both["u"][t] * both["v"][t - 1])
        if t % (n // 4) == 0:
            both["u"], both["v"] = both["v"], both["u"]
    return s + np.sum(both["u"] ** 2) + np.sum(both["v"])


def rows(u):
    a, n, s = np.outer(u, u[:5]), len(u), 0.0
    for t in range(n):
        s = np.sin(s + a[t] @ a[t - 1] / 5)
        a[t] += 0.1 * s
        if t % (n // 4) == 0:
            a = np.tanh(a * s)
    return s + np.sum(a)


def small_inner_loops(x):
    u, n = x.copy(), len(x)
    for t in range(n):
        s = 0.0
        for j in range(t % 5):
            if j != 2:
                s += np.sin(u[(t + j) % n])
        np.add.at(u, (t * np.arange(4)) % n, 0.01 * s)
        if t % (n // 4) == 0:
            u = np.tanh(u) / np.max(u) + 0.1 * np.cumsum(u) / n
    return np.sum(u * u)


def three_loops(x):
    u, n, t = x.copy(), len(x), 0
    while t < n and u[t] < 9:
        i = 0
        while i < 2 and u[t] < 9:
            j = 0
            while j < 2 and u[t - j] < 9:
                u[t - j] = np.sin(u[t - j] + 0.3 * u[t - 2])
                j += 1
            if t % (n // 4) == i:
                u = np.tanh(u * u[t])
            i += 1
        t += 1
    return np.sum(u * u)


def windows_and_sums(x):
    u, n, s = x.copy(), len(x), 0.0
    width = n // 1000 + 3
    for t in range(n - width):
        u[t : t + width] += 0.01 * np.sum(np.sin(u[t : t + width]))
        if t % (n // 4) == 0:
            s += np.mean(np.maximum(u - 0.5, 0) ** 2)
        k = t % (n // 4)
        while k < 2:
            u, k = np.tanh(u + s), k + 1
    return s + np.sum(u * u)


LOOPS = [rebinding, chosen_by_data, nested_branches, swapping, rows]
LOOPS += [small_inner_loops, three_loops, windows_and_sums]


def operations(f, x):
    """Count those of the program, and of what the native back end's passes make of it."""
    variant, leaves = f._variant([x], {})
    compiled, leaves = variant.function._prepared(leaves)
    native = compiled.runner("native", leaves)
    scheduled = schedule_function(native.function, native._classes(leaves), native.host).function
    return [Reference(each).counted(leaves)[1] for each in (native.function, scheduled)]


@pytest.mark.parametrize("f", LOOPS)
def test_cost_is_linear(f):
    slope = chad.grad(f, backend="native")
    short, long = (operations(slope, np.linspace(0.1, 0.9, n)) for n in (40, 200))
    assert all(at_5n <= 5.7 * at_n for at_n, at_5n in zip(short, long, strict=True))


@pytest.mark.parametrize("f", LOOPS)
def test_gradient_and_its_printed_form(f):
    x, along = np.linspace(0.1, 0.9, 24), np.cos(np.arange(24.0))
    slope = chad.grad(f, backend="reference")
    wanted = slope(x)
    assert_close(wanted @ along, central_difference(f, [x], {0: along}), 1e-6)
    printed = chad.compile(define(slope.source), backend="reference")
    assert_close(*printed(x)["grad"].values(), wanted)
    for backend in ("numpy", "native"):
        assert_close(chad.grad(f, backend=backend)(x), wanted)


@pytest.mark.parametrize("f", [rebinding, small_inner_loops])
def test_second_derivative_and_jax(f):
    x, along = np.linspace(0.1, 0.9, 24), np.cos(np.arange(24.0))
    slope = chad.grad(f, backend="reference")
    assert_close(chad.grad(f, backend="jax")(x), slope(x))
    assert_close(chad.vjp(slope)(x, along)[1], central_difference(slope, [x], {0: along}), 1e-6)


def test_a_step_that_works_on_the_whole_state_is_not_rehearsed():
    f = define("""def f(x: f64[n]) -> f64 {
      sum(loop u = x for t < n { if sum(u) > 1 { sin(u) } else { u } })
    }""")
    assert "cumsum" not in chad.grad(f).source


def test_a_step_that_is_skipped_only_by_a_break_is_not_rehearsed():
    def f(u):
        for _ in range(100):
            if u[0] > 9:
                break
            u = np.sin(u)
        return np.sum(u)

    slope = chad.grad(f, backend="reference")
    slope(np.ones(20))
    assert "cumsum" not in slope.source
