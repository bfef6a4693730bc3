"""Each rewrite of the native back end fires where it should, and changes no answer."""

import numpy as np
import pytest
from native_support import run_as_if
from support import assert_close, define, lowered, normal, operations

import chad
from chad.interp.native import kernel
from chad.interp.native.passes.joining import Places
from chad.lang import ir
from chad.lang.ir.verify import verify


def checked(f, *arguments):
    """Check native code's answer against the numpy back end's, and return its plan."""
    assert_close(run_as_if(f, arguments), chad.compile(f, backend="numpy")(*arguments), 1e-13)
    run, leaves, _ = lowered(f, "native", *arguments)
    plan = kernel.schedule_function(run.function, run._classes(leaves), run.host)
    verify(plan.function)
    return plan


def operations_of(plan, kind):
    return [each.op for each in plan.function.body.walk() if isinstance(each.op, kind)]


@pytest.mark.parametrize("exponent", ["j", "2 * j + 1", "j - 2", "2 * j - 3"])
def test_powers_come_by_recurrence(exponent):
    f = define(f"def f(t: f64[n], m: i64) {{ for i < n, j < m {{ t[i] ** ({exponent}) }} }}")
    plan = checked(f, np.array([0, -0.0, 1, -0.9, 0.7, np.inf, np.nan]), 40)
    powers = [each for each in operations_of(plan, ir.Apply) if each.primitive == "power"]
    assert all(isinstance(each.arguments[1], ir.Const) for each in powers)


def test_derivatives_of_a_polynomial_at_zero():
    f = define("def f(t: f64, x: f64[m]) { sum(for j < m { x[j] * t ** j }) }")
    assert chad.grad(chad.grad(f), backend="native")(0.0, np.arange(30.0)) == 4


@pytest.mark.parametrize("split", [-5, 0, 700, 9000])
def test_a_long_array_is_made_in_pieces(split):
    f = define("""def f(a: f64[n, 3], s: i64) {
      let joined = concat(reshape(sin(a), -1), a[:, 0] * 2);
      (joined, for i < 2 * n { if i < s { f64(i) } else { a[i // 2, 1] } })
    }""")
    assert len(Places(checked(f, normal(1500, 3), split).function.body).found) == 5


@pytest.mark.parametrize("stop", [12, 10])
def test_an_array_is_filled_by_two_assignments(stop):
    def f(w):
        both = np.zeros(12)
        both[:6] = np.sin(w)
        both[6:stop] = np.cos(w[: stop - 6])
        return both

    assert_close(chad.compile(f, backend="native")(np.arange(6.0)), f(np.arange(6.0)))


def test_a_reshape_that_does_not_fit_writes_nothing():
    f = define("def f(x: f64[n], m: i64) { reshape(x * 2, m, 2) }")
    with pytest.raises(chad.RunError, match="size"):
        chad.compile(f, backend="native")(np.ones(5000), 20)


def test_the_nearest_row_is_found_in_lanes():
    f = define("""def f(x: f64[n, d], c: f64[k, d]) {
      for i < n { argmin(for j < k { sum((x[i] - c[j]) ** 2) }) }
    }""")
    x, c = normal(300, 12), np.tile(normal(20, 12), (2, 1))
    x[5, 3] = np.nan
    plan = checked(f, x, c)
    assert plan.function.body.statements[-1] in plan.schedule.lanes
    c[[27, 31], 0] = np.nan
    checked(f, x, c)


def test_a_branch_that_gives_a_short_vector_has_lanes():
    f = define("def f(x: f64[n, 3]) { for i < n { if x[i, 0] > 0 { exp(x[i]) } else { x[i] } } }")
    plan = checked(f, normal(100, 3))
    assert plan.function.body.statements[-1] in plan.schedule.lanes


def test_adds_to_one_place_are_merged():
    f = define("""def f(x: f64[n], at: i64[n]) {
      accum h = x { for i < n { h[at[i]] += x[i]; h[0] -= 1; h[at[i]] += sin(x[i]); } }
    }""")
    assert len(operations_of(checked(f, normal(50), np.arange(50) // 3), ir.Add)) == 2


def test_integer_division_on_both_sides_of_what_floats_hold():
    f = chad.compile(define("def f(a: i64[n], b: i64) { (a // b, a % b) }"), backend="native")
    for top in (1000, 2**51 - 1, 2**53 + 9, -3):
        for b in (1, 3, 49, 2**26 + 1, 2**51 - 2, -7):
            a = top - np.arange(100)
            np.testing.assert_array_equal(f(a, b), divmod(a, b))


def test_directions_share_what_a_loop_computes_for_the_value():
    def cost(count):
        f = define("""def f(x: f64[n], w: f64[m], count: i64) {
          let g = fn(x) {
            let y = loop y = x[0] for t < 3 { if y > 0 { sin(y) } else { y * x[1] } };
            x[2] * sum(for j < m { exp(floor(y * w[j])) })
          };
          for k < count { jvp(g, x, for i < n { f64(i == k) }).1 }
        }""")
        return operations(f, normal(3), normal(1000), count)

    assert cost(10) < 1.5 * cost(1)
