"""Functions with rules, and rules, that chad cannot read and so calls in CPython."""

import ctypes
import ctypes.util
import gc
from functools import partial

import jax
import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.special
from support import BACKENDS, assert_close
from test_custom_rules import run

import chad
from chad.lang.ops.operations import OPERATIONS

each_backend = pytest.mark.parametrize("backend", BACKENDS)
X = np.array([0.5, 1.5, 2.5])


def from_c(name):
    routine = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    routine.argtypes, routine.restype = [ctypes.c_double], ctypes.c_double
    return routine


def hidden(function):
    """Return a function that does the same, and has no source. A branch hides its bytecode."""
    return eval("lambda *given: function and function(*given)", {"function": function})


def with_unit_slope(function, **options):
    made = chad.custom_jvp(hidden(function), **options)
    made.defjvp(lambda primals, tangents: (made(*primals), tangents[0]))
    return made


C_SINH, C_COSH = from_c("sinh"), from_c("cosh")
sinh, cosh = chad.custom_jvp(C_SINH), chad.custom_jvp(lambda x: C_COSH(x))
sinh.defjvps(lambda t, y, x: cosh(x) * t)
cosh.defjvps(lambda t, y, x: sinh(x) * t)


@each_backend
def test_c_routines_to_second_order(backend):
    def total(x):
        return sum(sinh(each) for each in x) + sinh(2)

    assert_close(chad.value_and_grad(total, backend=backend)(X), (total(X), np.cosh(X)))
    assert_close(chad.hessian(total, backend=backend)(X), np.diag(np.sinh(X)))
    assert_close(chad.grad(sinh, backend=backend)(0.5), np.cosh(0.5))


@each_backend
def test_in_a_sequential_loop(backend):
    def stepped(x, f):
        for _ in range(40):
            x = f(x) / 2 + 0.1
        return x

    wanted = chad.grad(stepped)(0.5, np.sinh)
    assert_close(chad.grad(stepped, backend=backend)(0.5, sinh) / wanted, 1)


@each_backend
def test_declared_results(backend):
    def like(name, rows, more):
        return {"sums": np.zeros(len(rows)), "rest": (0.0, 0, False)}

    @partial(chad.custom_vjp, nondiff_argnums=(0,), result_like=like)
    def summary(name, rows, more):
        sums = hidden(getattr(np, name))(rows, 1) * more["by"]
        return {"sums": sums, "rest": (len(more["none"]) + 0.5, 2**60 + 1, more["flag"])}

    summary.defvjp(
        lambda *given: (summary(*given), given[1].shape),
        lambda name, shape, ct: (np.ones(shape) * ct["sums"][:, None], None),
    )

    def loss(rows):
        found = summary("sum", rows, {"by": np.float32(2), "none": rows[0, :0], "flag": True})
        half, large, flag = found["rest"]
        return found["sums"] @ X[:2] + half + large % 2 + flag

    rows = np.arange(6.0).reshape(2, 3)
    wanted = loss(rows), np.outer(X[:2], np.ones(3))
    assert_close(chad.value_and_grad(loss, backend=backend)(rows), wanted)


@each_backend
def test_arguments_whose_sizes_differ_between_steps(backend):
    norm = chad.custom_jvp(hidden(np.linalg.norm), result_like=0.0)
    norm.defjvps(lambda t, y, x: x @ t / (y + 1))
    doubled = with_unit_slope(lambda x: 2 * x)

    def total(x):
        return sum(norm(doubled(x[:k])) for k in range(len(x) + 1))

    terms = (np.pad(2 * X[:k] / (norm(2 * X[:k]) + 1), (0, 3 - k)) for k in range(4))
    assert_close(chad.value_and_grad(total, backend=backend)(X), (total(X), sum(terms)))


class OwnError(LookupError):
    def __init__(self, code, value):
        super().__init__(f"code {code} for {value}")


def fussy(x):
    if x > 2:
        raise OwnError(7, x)
    return x


@each_backend
def test_an_exception_is_reported_where_the_call_is(backend):
    checked = with_unit_slope(fussy)

    def total(x):
        return sum(checked(each) for each in x)

    slope = chad.grad(total, backend=backend)
    for _ in range(2):
        with pytest.raises(OwnError, match=r"code 7 for 2\.5") as caught:
            slope(X)
        assert isinstance(caught.value, chad.RunError)
        assert caught.value.location.line == total.__code__.co_firstlineno + 1
        assert type(caught.value.__cause__) is OwnError
        assert_close(slope(X / 2), np.ones(3))
    with pytest.raises(OwnError, match=r"code 7 for 3\.0"):
        slope(3.0 + np.arange(1000))


@each_backend
def test_it_is_not_called_where_the_program_does_not_call_it(backend):
    seen = set()
    watched = with_unit_slope(lambda x: seen.add(float(x)) or fussy(x))

    def total(x):
        found = sum(watched(each) if each < 2 else 0.0 for each in x)
        for each in x:
            while each < 2:
                each = watched(each) + 1
            found += each
        return found + (watched(x[2]) if x[0] > 1 else 0.0)

    assert_close(chad.grad(total, backend=backend)(X), [2, 2, 1])
    assert seen == {0.5, 1.5}


@pytest.mark.parametrize("backend", ["reference", "numpy"])
def test_a_call_on_integers_stays_in_its_branch(backend):
    seen = set()
    watched = chad.custom_jvp(hidden(lambda k: seen.add(int(k)) or k), result_like=0)

    def total(x):
        return sum(x[watched(k)] if x[k] < 2 else 0.0 for k in range(len(x)))

    assert_close(chad.grad(total, backend=backend)(X), [1, 1, 0])
    assert seen == {0, 1}


@each_backend
@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (np.sum, ValueError, r"shape \(\), and not \(3,\); declare it with `result_like`"),
        (lambda x: x[:1], ValueError, r"shape \(1,\)"),
        (lambda x: None, TypeError, "None in place of numbers"),
        (lambda x: x * 1j, TypeError, "complex128"),
        (list, TypeError, "in place of an array"),
        (lambda x: np.negative(x, out=x), ValueError, "has changed an argument"),
        (lambda x: b"\xff".decode(), UnicodeDecodeError, "can't decode"),
    ],
)
def test_a_wrong_result_is_reported(function, kind, message, backend):
    with pytest.raises(kind, match=message):
        chad.compile(with_unit_slope(function), backend=backend)(X)


A = np.array([[2.0, 1.0, 0.0], [0.0, 3.0, 1.0], [1.0, 0.0, 4.0]])


def _with_hidden(part):
    """Return `A @ sin(x)` with a rule, one part of which cannot be read."""
    parts = {
        "fwd": lambda x: (A @ np.sin(x), {"slope": np.cos(x)}),
        "bwd": lambda kept, ct: (2 * kept["slope"] * (ct @ A),),
        "jvp": lambda x, t: (A @ np.sin(x[0]), 2 * A @ (np.cos(x[0]) * t[0])),
    }
    parts[part] = hidden(parts[part])
    made = (chad.custom_jvp if part == "jvp" else chad.custom_vjp)(lambda x: A @ np.sin(x))
    made.defjvp(parts["jvp"]) if part == "jvp" else made.defvjp(parts["fwd"], parts["bwd"])
    return made


@each_backend
@pytest.mark.parametrize("part", ["fwd", "bwd", "jvp"])
def test_a_rule_that_cannot_be_read(part, backend):
    f, wanted = _with_hidden(part), 2 * A * np.cos(X)
    assert_close(chad.vjp(f, backend=backend)(X, X)[1], X @ wanted)
    assert_close(chad.jvp(f, backend=backend)(X, X)[1], wanted @ X)
    assert_close(chad.jacobian(f, backend=backend)(X), wanted)
    with pytest.raises(chad.CompileError, match="gives only first derivatives"):
        chad.hessian(lambda x: np.sum(f(x)), backend=backend)(X)


def test_a_rule_that_passes_its_tangent_to_a_callback():
    solved = chad.custom_jvp(hidden(partial(scipy.linalg.lu_solve, scipy.linalg.lu_factor(A))))
    solved.defjvp(lambda x, t: (solved(*x), solved(*t)))
    assert_close(chad.grad(lambda x: solved(x) @ X)(X), np.linalg.solve(A.T, X))


def test_faults_of_a_rule_that_cannot_be_read():
    same = chad.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), hidden(lambda _, ct: (np.clip(ct, -2, 2),)))
    assert_close(chad.vjp(same)(X, X)[1], [0.5, 1.5, 2])
    with pytest.raises(ValueError, match="it is not linear"):
        chad.jvp(same)(X, X)
    same.defvjp(lambda x: (x, None), hidden(lambda _, ct: (ct[:2],)))
    with pytest.raises(ValueError, match=r"a cotangent that it gives has the shape \(2,\)"):
        chad.vjp(same)(X, X)


def test_a_slope_cannot_slip_into_a_callback():
    scaled = chad.custom_jvp(hidden(np.multiply), nondiff_argnums=(0,))
    scaled.defjvp(lambda by, x, t: (scaled(by, *x), t[0]))
    for f in (lambda w: scaled(w, w), lambda w: scaled(w, 2.0)):
        with pytest.raises(chad.CompileError, match=r"closure|only its rule"):
            chad.grad(f)(3.0)


@each_backend
def test_functions_that_are_defined_inside(backend):
    slope_of = C_COSH

    def loss(x, data):
        rate = np.sum(data)

        @chad.custom_jvp
        def inner(x, *, shift=data[0]):
            return C_SINH(x * rate) + shift

        inner.defjvp(lambda x, t: (inner(*x), slope_of(x[0] * rate) * rate * t[0]))
        return inner(x)

    wanted = loss(0.1, X), 4.5 * np.cosh(0.45)
    assert_close(chad.value_and_grad(loss, backend=backend)(0.1, X), wanted)
    with pytest.raises(chad.CompileError, match="through a closure"):
        chad.grad(loss, wrt="data", backend=backend)(0.1, X)


def test_a_ufunc_that_has_no_model():
    struve = chad.custom_jvp(scipy.special.itstruve0)
    struve.defjvps(lambda t, y, x: scipy.special.struve(0, x) * t)
    assert_close(chad.grad(lambda x: np.sum(struve(x)))(X), scipy.special.struve(0, X))


def test_a_call_that_a_model_refuses():
    def padded(x):
        return np.pad(x, 1, "median")

    total = chad.custom_jvp(lambda x: np.sum(padded(x)), result_like=0.0)
    total.defjvps(lambda t, y, x: np.sum(t) * padded(x)[0])
    assert_close(chad.value_and_grad(total)(X), (7.5, [1.5] * 3))


def test_a_function_as_an_argument():
    @partial(chad.custom_jvp, nondiff_argnums=(0,))
    def integral(f, end):
        return scipy.integrate.quad(f, 0, end)[0]

    integral.defjvp(lambda f, x, t: (integral(f, *x), f(*x) * t[0]))

    def loss(end, rate):
        return integral(lambda t: np.exp(rate * t), end)

    assert_close(chad.value_and_grad(loss)(1.0, 2.0), ((np.exp(2) - 1) / 2, np.exp(2)))
    assert_close(chad.hessian(loss)(1.0, 2.0), 2 * np.exp(2))


def test_a_change_that_the_program_would_miss_is_reported():
    def loss(x):
        seen = []
        noted = chad.custom_jvp(lambda x: seen.append(x) or C_SINH(x))
        return noted(x) + len(seen)

    def counted(x):
        count = 0

        @chad.custom_jvp
        def noted(x):
            nonlocal count
            count += 1
            return C_SINH(x)

        return noted(x) + count

    with pytest.raises(ValueError, match="has changed an argument"):
        chad.compile(loss)(1.0)
    with pytest.raises(chad.CompileError, match=r"`ctypes\.sinh` runs in CPython"):
        chad.compile(counted)(1.0)


@each_backend
def test_it_sees_the_present_globals(backend):
    held = {"by": 1.0}
    scaled = with_unit_slope(lambda x: held["by"] * x)
    compiled = chad.compile(lambda x: scaled(x) + scaled(1.0), backend=backend)
    for held["by"] in (1.0, 2.0, 3.0):
        assert compiled(2.0) == 3 * held["by"]


def test_through_to_jax_and_fit():
    assert_close(jax.jit(jax.vmap(jax.grad(chad.to_jax(sinh))))(X), np.cosh(X), 1e-6)
    assert_close(chad.fit(lambda x: (sinh(x) - 2) ** 2, 0.0).params, np.arcsinh(2), 1e-6)
    assert chad.gradcheck(sinh, 0.5)


def test_it_has_no_source():
    slope = chad.grad(lambda x: sinh(x))
    slope(0.5)
    with pytest.raises(chad.CompileError, match="`sinh` runs in CPython, so this function has no"):
        assert slope.source


def test_its_record_goes_with_the_compiled_function():
    gc.collect()
    before = set(OPERATIONS.temporary)
    compiled = chad.compile(with_unit_slope(np.sqrt), backend="reference")
    compiled(4.0)
    gc.collect()
    assert compiled(9.0) == 3
    del compiled
    gc.collect()
    assert set(OPERATIONS.temporary) <= before


def test_another_process_calls_its_own_function(tmp_path):
    text = """
        import math, sys, chad
        f = chad.custom_jvp(eval("lambda x: math and math." + sys.argv[1] + "(x)"))
        f.defjvps(lambda t, y, x: y * t)
        print(*(chad.grad(lambda x: f(x), backend=each)(9.0) for each in ("numpy", "native")))
    """
    found = [run(tmp_path, text, each) for each in ("sqrt", "sqrt", "fabs")]
    assert found == [["3.0"] * 2, ["3.0"] * 2, ["9.0"] * 2]
