"""`stop_gradient`, `custom_jvp` and `custom_vjp`, on functions and rules that chad can read.

Most rules here differ from their function's true derivative, so that a test shows which was used.
"""

import copy
import os
import pickle
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import pytest
from support import BACKENDS, assert_close

import chad

each_backend = pytest.mark.parametrize("backend", BACKENDS)
X = np.array([0.5, 1.5, 2.5])


@chad.custom_jvp
def by_jvp(x):
    return np.sin(x)


@by_jvp.defjvp
def _(primals, tangents):
    (x,), (t,) = primals, tangents
    y = by_jvp(x)
    return y, 3 * y * t


@chad.custom_vjp
def by_vjp(x):
    return np.sin(x)


def _keeping_the_result(x):
    y = by_vjp(x)
    return y, y


by_vjp.defvjp(_keeping_the_result, lambda y, ct: (3 * y * ct,))


@chad.custom_jvp
def by_jvps(x):
    return np.sin(x)


by_jvps.defjvps(lambda t, y, x: 3 * y * t)
each_kind = pytest.mark.parametrize("f", [by_jvp, by_vjp, by_jvps], ids=["jvp", "vjp", "jvps"])


def test_plain_python_only_calls_the_function():
    assert chad.stop_gradient(X) is X
    assert by_jvp(0.5) == by_vjp(x=0.5) == np.sin(0.5)
    assert (by_jvp.__name__, by_jvp.__module__) == ("by_jvp", __name__)


@each_backend
@each_kind
def test_both_modes_to_second_order(f, backend):
    def total(x):
        return np.sum(f(x))

    slope, curvature = 3 * np.sin(X), 9 * np.sin(X)
    assert_close(chad.value_and_grad(total, backend=backend)(X), (np.sum(np.sin(X)), slope))
    assert_close(chad.jvp(f, backend=backend)(X, X), (np.sin(X), slope * X))
    assert_close(chad.hessian(total, backend=backend)(X), np.diag(curvature))


@each_kind
def test_a_rule_that_calls_its_function_serves_any_order(f):
    for order in range(1, 7):
        f = chad.grad(f, backend="reference")
        assert_close(f(0.5), 3**order * np.sin(0.5))


@each_backend
@each_kind
def test_in_loops_and_branches(f, backend):
    def stepped(x):
        state, total = x[0], 0.0
        for each in x:
            state = f(state)
            total += f(each) if each > 1 else each
        while total < 5:
            total = total + f(x[1])
        return state + total

    states = np.sin([X[0], np.sin(X[0]), np.sin(np.sin(X[0]))])
    wanted = [1 + np.prod(3 * states), 4 * 3 * np.sin(X[1]), 3 * np.sin(X[2])]
    assert_close(chad.grad(stepped, backend=backend)(X), np.array(wanted))
    assert_close(chad.jvp(stepped, backend=backend)(X, np.ones(3))[1], sum(wanted))


@each_backend
def test_stop_gradient_of_nested_values(backend):
    def loss(p):
        held = chad.stop_gradient({"w": p["w"], "rest": [p["b"], 2, "text"]})
        return np.sum(p["w"] * held["w"] ** held["rest"][1]) + p["b"] * held["rest"][0]

    assert_close(chad.grad(loss, backend=backend)({"w": X, "b": 2.0}), {"w": X**2, "b": 2.0})


def test_stop_gradient_holds_at_second_order():
    assert_close(chad.hessian(lambda x: x**2 * chad.stop_gradient(x))(3.0), 6.0)


@chad.custom_vjp
def clipped(x, bound=2.0):
    return x


clipped.defvjp(lambda x, bound: (x, bound), lambda bound, ct: (np.clip(ct, -bound, bound), None))


@pytest.mark.parametrize("same", [chad.stop_gradient, clipped])
def test_a_result_that_is_its_argument_shares_its_memory(same):
    def writes(x):
        own = x.copy()
        same(own)[0] = 0.0
        return np.sum(own)

    with pytest.raises(chad.CompileError, match="share memory"):
        chad.grad(writes)(X)


def test_keywords_and_defaults():
    assert_close(chad.grad(lambda x: np.sum(clipped(x) ** 2))(X), [1, 2, 2])
    assert_close(chad.grad(lambda x: np.sum(clipped(bound=4, x=x) ** 2))(X), [1, 3, 4])
    assert_close(chad.grad(clipped, wrt="x")(x=1.0, bound=0.25), 0.25)
    with pytest.raises(TypeError, match="is given no `x`"):
        chad.grad(lambda x: clipped(bound=x))(1.0)


def test_a_rule_that_is_not_linear_serves_only_its_own_mode():
    with pytest.raises(chad.CompileError, match="not plainly linear in its cotangent"):
        chad.jvp(clipped)(X, X)
    assert_close(chad.jacobian(lambda x: 5 * clipped(x))(X), 2 * np.eye(3))
    squared = chad.custom_jvp(lambda x: x)
    squared.defjvp(lambda x, t: (x[0], t[0] * t[0]))
    assert_close(chad.jvp(squared)(1.0, 3.0), (1.0, 9.0))
    with pytest.raises(chad.CompileError, match="not plainly linear in its tangents"):
        chad.grad(squared)(1.0)


def _halving(library, x):
    half = library.custom_vjp(lambda x: x)
    half.defvjp(lambda x: (x, None), lambda _, ct: (ct / 2,))
    return half(x) ** 3


def _straight_through(library, x):
    @library.custom_jvp
    def rounded(x):
        return x // 1

    @rounded.defjvp
    def _(primals, tangents):
        return primals[0] // 1, tangents[0]

    return rounded(x) ** 2 * x


@pytest.mark.parametrize("f", [_halving, _straight_through])
def test_a_second_derivative_differentiates_the_rule_as_jax_does(f):
    wanted = jax.grad(jax.grad(partial(f, jax)))(2.5)
    assert_close(chad.hessian(partial(f, chad))(2.5), wanted)
    assert_close(chad.grad(chad.grad(partial(f, chad)))(2.5), wanted)


class Pair(NamedTuple):
    a: float
    b: float


@dataclass
class Layer:
    w: np.ndarray
    size: int


@each_backend
def test_nested_arguments_and_results(backend):
    @chad.custom_vjp
    def mixed(p, pair, layer):
        return {"y": p["w"] * pair.a, "more": [p["rest"][0] * layer.w, np.argmax(p["w"])]}

    def backward(_, ct):
        rest = [2 * np.sum(ct["more"][0]), None]
        return {"w": 7 * ct["y"], "rest": rest}, (None, 1.5 * ct["y"][0]), Layer(ct["y"], None)

    mixed.defvjp(lambda *given: (mixed(*given), ()), backward)

    def loss(p, pair, layer):
        found = mixed(p, pair, layer)
        return np.sum(found["y"]) + found["more"][0][found["more"][1]]

    given = {"w": X, "rest": [1.0, X]}, Pair(1.0, 2.0), Layer(X, 3)
    p, pair, layer = chad.grad(loss, wrt=(0, 1, 2), backend=backend)(*given)
    assert_close((p, pair, layer.w), ({"w": [7] * 3, "rest": [2.0, 0 * X]}, (0, 1.5), [1] * 3))


def test_defjvps_adds_the_rules_of_the_arguments():
    @chad.custom_jvp
    def both(x, y, z):
        return x * y, {"sum": x + y + z}

    both.defjvps(
        lambda t, _, x, y, z: (2 * t, {"sum": t}), None, lambda t, _, x, y, z: (t, {"sum": y * t})
    )

    def loss(x, y, z):
        first, second = both(x, y, z)
        return first + 10 * second["sum"]

    assert_close(chad.grad(loss, wrt=(0, 1, 2))(1.0, 2.0, 3.0), (12.0, 0.0, 21.0))


@partial(chad.custom_vjp, nondiff_argnums=(0,))
def fixed_point(step, a, start):
    x, last = step(a, start), start
    while abs(x - last) > 1e-13:
        x, last = step(a, x), x
    return x


def _fixed_point_forward(step, a, start):
    x = fixed_point(step, a, start)
    return x, (a, x)


def _fixed_point_backward(step, residuals, ct):
    d_a, d_x = chad.grad(step, wrt=(0, 1))(*residuals)
    return ct * d_a / (1 - d_x), None


fixed_point.defvjp(_fixed_point_forward, _fixed_point_backward)


@each_backend
def test_implicit_differentiation_with_a_function_as_an_argument(backend):
    def root(a):
        return fixed_point(lambda a, x: (x + a / x) / 2, a, a)

    assert_close(chad.value_and_grad(root, backend=backend)(4.0), (2.0, 0.25))
    assert_close(chad.hessian(root, backend=backend)(4.0), -1 / 32)


@partial(chad.custom_jvp, nondiff_argnums=[1])
def power(x, n):
    return x**n


power.defjvp(lambda n, x, t: (power(x[0], n), n * power(x[0], n - 1) * t[0]))


def test_a_rule_that_calls_its_function_on_other_arguments():
    slope = partial(power, n=6)
    for wanted in (6 * 32, 30 * 16, 120 * 8, 360 * 4):
        slope = chad.grad(slope, backend="reference")
        assert_close(slope(2.0), wanted)
    with pytest.raises(chad.CompileError, match="deeper than chad reads"):
        chad.grad(slope)(2.0)


def test_a_linear_function_is_its_own_rule():
    doubled = chad.custom_jvp(lambda x: 2 * np.cumsum(x))
    doubled.defjvp(lambda x, t: (doubled(*x), doubled(*t)))
    assert_close(chad.grad(lambda x: np.sum(doubled(x)))(X), [6, 4, 2])


def test_a_rule_may_solve_and_take_a_derivative():
    @chad.custom_jvp
    def solved(a, b):
        return np.linalg.solve(a, b)

    @solved.defjvp
    def _(primals, tangents):
        x = solved(*primals)
        change = chad.jvp(lambda a: a @ x)(primals[0], tangents[0])[1]
        return x, solved(primals[0], tangents[1] - change)

    a = np.eye(3) + np.outer(X, X[::-1])
    for derivative in (chad.grad, chad.hessian):
        wanted = derivative(lambda a: np.sum(np.linalg.solve(a, X) ** 2))(a)
        assert_close(derivative(lambda a: np.sum(solved(a, X) ** 2))(a), wanted)


def test_as_a_helper_of_methods():
    class Model:
        activation = by_jvp
        other = staticmethod(by_vjp)

        def __init__(self):
            self.third = chad.custom_jvp(self.scaled)
            self.third.defjvps(lambda t, y, x: self.rate * t)
            self.rate = 5.0

        def scaled(self, x):
            return 2 * x

        def loss(self, x):
            return self.activation(x) + self.other(x) + self.third(x)

    model = Model()
    assert_close(chad.value_and_grad(model.loss)(0.5), (model.loss(0.5), 6 * np.sin(0.5) + 5))


def test_f32():
    found = chad.grad(lambda x: np.sum(by_jvp(x) + by_vjp(x)))(X.astype(np.float32))
    assert found.dtype == np.float32
    assert_close(found, 6 * np.sin(X), 1e-6)


def test_later_changes_are_seen():
    rate, weights = 2.0, np.ones(3)
    same = chad.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, ct: (rate * weights * ct,))
    slope = chad.grad(lambda x: np.sum(same(x)))
    for rate in (2.0, 2.0, 3.0, 4.0):
        weights[0] += 1
        assert_close(slope(X), rate * weights)
    same.defvjp(lambda x: (x, x), lambda x, ct: (x * ct,))
    assert_close(slope(X), X)


def run(folder, text, *arguments):
    (folder / "script.py").write_text(textwrap.dedent(text))
    environment = os.environ | {"CHAD_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "script.py", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout.split()


def test_the_cache_sees_changes(tmp_path):
    text = """
        import sys, chad
        RATE = float(sys.argv[1])
        same = chad.custom_jvp(lambda x: x)
        same.defjvps((lambda t, y, x: RATE * t) if sys.argv[2] == "a" else lambda t, y, x: -t)
        print(chad.grad(lambda x: same(x))(1.0))
    """
    found = [run(tmp_path, text, *each)[0] for each in ("2a", "2a", "3a", "3b")]
    assert found == ["2.0", "2.0", "3.0", "-1.0"]


def in_the_body(w):
    f = chad.custom_jvp(lambda x: x * w)
    f.defjvps(lambda t, y, x: t)
    return f(w)


def in_the_rule(w):
    f = chad.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, ct: (w * ct,))
    return f(w)


def in_a_function_argument(w):
    return fixed_point(lambda a, x: (x + w / x) / 2, 1.0, w)


@pytest.mark.parametrize(
    "f", [in_the_body, in_the_rule, in_a_function_argument, lambda w: power(w, w)]
)
def test_a_slope_that_bypasses_the_arguments_is_refused(f):
    for derivative in (chad.grad(f), lambda w: chad.jvp(f)(w, 1.0)):
        with pytest.raises(chad.CompileError, match="through a closure or `nondiff_argnums`"):
            derivative(2.0)


def test_a_closure_may_hold_data():
    def loss(w, data):
        total = 0.0
        for each in data:

            @chad.custom_vjp
            def weighted(x, by=each):
                return x * by * np.sum(data)

            weighted.defvjp(
                lambda x, by: (weighted(x, by), by), lambda by, ct: (ct * by * data[0], None)
            )
            total += weighted(w)
        return total

    assert_close(chad.value_and_grad(loss)(2.0, X), (loss(2.0, X), np.sum(X) * X[0]))


@pytest.mark.parametrize(
    ("forward", "backward", "kind", "message"),
    [
        (lambda x: x, lambda _, ct: (ct,), TypeError, "must return a pair"),
        (lambda x: (x, None), lambda _, ct: ct, TypeError, "one cotangent for each argument"),
        (lambda x: (x, None), lambda _, ct: (ct[0],), ValueError, "must be a 1-d array"),
        (lambda x: (x, None), lambda _, ct: (ct[1:],), ValueError, "has the wrong size"),
        (None, None, chad.CompileError, "has no rule yet"),
    ],
)
def test_a_faulty_rule_matters_only_to_a_derivative(forward, backward, kind, message):
    same = chad.custom_vjp(lambda x: x)
    same.defvjp(forward, backward)
    assert_close(chad.compile(same)(X), X)
    with pytest.raises(kind, match=message) as caught:
        chad.grad(lambda x: np.sum(same(x)))(X)
    assert caught.value.location.source.name == __file__


def test_a_function_that_changes_its_argument_is_refused():
    @chad.custom_jvp
    def bumped(x):
        x += 1
        return x

    with pytest.raises(chad.CompileError, match="cannot change its arguments"):
        chad.compile(lambda x: bumped(x) + x)(X)


@pytest.mark.parametrize("body", [round, lambda x: 1 if x > 0 else 0, lambda x: x > 0])
def test_the_slope_of_an_integer_is_not_lost_in_silence(body):
    f, g = chad.custom_jvp(lambda x: body(x)), chad.custom_vjp(lambda x: body(x))
    f.defjvps(lambda t, y, x: t)
    g.defvjp(lambda x: (g(x), None), lambda _, ct: (ct,))
    for each in (f, g):
        with pytest.raises(chad.CompileError, match="cannot carry the slope"):
            chad.grad(lambda x, rounded: 2.0 * rounded(x))(1.2, each)
    both = chad.custom_jvp(lambda x: (x, body(x)))
    both.defjvps(lambda t, y, x: (t, t))
    with pytest.raises(chad.CompileError, match="cannot carry the slope"):
        chad.grad(lambda x: sum(both(x)))(1.2)
    f.defjvps(None)
    assert chad.grad(lambda x: x * f(x))(1.2) == 1


def test_bad_options():
    with pytest.raises(TypeError, match="tuple of positions"):
        chad.custom_jvp(np.sin, nondiff_argnums=0)
    with pytest.raises(TypeError, match="cannot be used with `nondiff_argnums`"):
        power.defjvps(None)
    with pytest.raises(TypeError, match="an argument that this call lacks"):
        chad.grad(chad.custom_jvp(np.sin, nondiff_argnums=(1,)))(1.0)


@each_kind
def test_through_to_jax(f):
    wrapped = chad.to_jax(f)
    assert_close(jax.jit(jax.vmap(jax.grad(wrapped)))(X), 3 * np.sin(X), 1e-6)
    assert_close(jax.jacfwd(jax.grad(jax.grad(wrapped)))(0.5), 27 * np.sin(0.5), 1e-6)


def test_through_gradcheck_and_fit():
    assert not chad.gradcheck(lambda x: np.sum(by_vjp(x)), X)
    assert chad.gradcheck(lambda x: np.sum(power(x, 3)), X)
    assert_close(chad.fit(lambda x: np.sum(power(x - X, 2)), np.zeros(3)).params, X, 1e-3)


def test_the_source_has_the_rule_applied():
    slope = chad.grad(lambda x: np.sum(by_jvp(x) * chad.stop_gradient(x)))
    wanted = slope(X)
    (printed,) = vars(chad.parse(slope.source)).keys() - {"_Module__module"}
    assert_close(getattr(chad.parse(slope.source), printed)(X)["grad"]["x"], wanted)


@each_kind
def test_pickling(f):
    assert pickle.loads(pickle.dumps(f)) is copy.deepcopy(f) is f
    assert_close(pickle.loads(pickle.dumps(chad.grad(f)))(0.5), 3 * np.sin(0.5))


def test_pickling_in_a_script(tmp_path):
    text = """
        import multiprocessing, chad

        @chad.custom_jvp
        def same(x):
            return x

        @same.defjvp
        def _(primals, tangents):
            return same(*primals), 4 * tangents[0]

        @chad.custom_jvp
        def outer(x):
            return x

        outer.defjvps(lambda t, y, x: chad.grad(same)(x) * t)
        _ = None
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(*pool.map(chad.grad(same), [1.0]), *pool.map(chad.grad(outer), [1.0]))
    """
    assert run(tmp_path, text) == ["4.0", "4.0"]
