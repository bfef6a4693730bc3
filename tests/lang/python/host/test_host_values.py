"""Code that no differentiated value reaches runs in CPython, once in each call and in order."""

import collections
import fractions
import heapq
import itertools
import pickle
import random
import re
import time

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.spatial
import scipy.stats
from in_step import W, assert_in_step, cases_of
from support import BACKENDS, assert_close

import chad

DATA = np.array([3, 1, 1, 2, 3, 3])


def draws(w, generator):
    return w @ generator.normal(size=3) + w[0] * generator.uniform() + w[generator.integers(3)] ** 2


def draws_by_shape(w, generator):
    return np.sum(
        (w + generator.standard_normal(w.shape)) ** 2 * generator.random(len(w) - 1).sum()
    )


def draws_in_a_loop(w, generator):
    x = w
    for _ in range(40):
        x = x + 0.1 * np.sin(x) * generator.normal(size=len(x)) + 0.01 * generator.uniform()
    return np.sum(x**2) + generator.normal()


def draws_in_nested_loops(w, generator):
    total = 0.0
    for each in w:
        scale = generator.uniform()
        for k in range(4):
            total += each**2 * scale * generator.normal() + k
        total *= generator.uniform()
    return total


def draws_on_one_side(w, generator):
    if w[0] > 0:
        w = w * generator.normal()
    return np.sum(w**2) * generator.uniform()


def draws_until_accepted(w, generator):
    while (noise := generator.normal()) * w[0] < 0.1:
        pass
    return np.sum(w**2) * noise


def _noise(generator, count):
    while (found := generator.normal(size=count)).sum() < 0:
        pass
    return found


def draws_in_a_helper(w, generator):
    return w**2 @ _noise(generator, len(w)) + w @ _noise(generator, 3)


def flips_coins(w, generator):
    for _ in range(3):
        w = np.sin(w) if generator.random() < 0.5 else w * 2
    return np.sum(w**2)


def seeds_the_global_generators(w, generator):
    np.random.seed(3)
    random.seed(4)
    return w**2 @ np.random.randn(3) * random.random() * random.choice([1.0, 2.0])


def shuffles_its_own_array(w, generator):
    order = np.arange(3.0)
    first = w**2 @ order
    generator.shuffle(order)
    order[0] += 5
    generator.shuffle(order)
    return first + 10 * (w @ order)


def shuffles_a_view(w, generator):
    table = np.arange(12.0).reshape(4, 3).copy()
    generator.shuffle(table[1:, 1])
    return np.sum((table @ w) ** 2)


def shuffles_a_list(w, generator):
    order = [0, 1, 2]
    generator.shuffle(order)
    return sum(w[each] * (k + 1) for k, each in enumerate(order))


def groups(w, generator):
    labels, counts = np.unique(generator.integers(0, 3, 4), return_counts=True)
    return np.sum(w[labels] ** 2 * counts)


def takes_computed_data(w, generator):
    return np.sum(w[np.unique(np.floor(DATA / 2).astype(int))] ** 2)


def takes_integers_that_come_of_slopes(w, generator):
    return np.sum(w[np.union1d(np.argmax(w)[None], [1])] ** 2)


def integrates(w, generator):
    nodes, weights = np.polynomial.legendre.leggauss(6)
    return (
        weights @ np.exp(w[0] * nodes)
        + w[1] * scipy.integrate.quad(lambda t: t ** len(nodes), 0, 1)[0]
    )


def interpolates_in_a_loop(w, generator):
    total, table = 0.0, scipy.interpolate.interp1d(np.arange(6), DATA)
    for k in range(5):
        total += w[k % 3] ** 2 * table(k + 0.5) + w[0] * table(1.5)
    return total


def uses_the_standard_library(w, generator):
    heap, counts = [3, 1, 2], collections.Counter(DATA.tolist())
    heapq.heapify(heap)
    power = int(re.sub(r"\D", "", "a2b")) + float(fractions.Fraction(1, 2)) + 0 * time.time()
    return w[heapq.heappop(heap)] * counts[3] + np.sum(abs(w) ** power) * heap[0]


def uses_sets(w, generator):
    seen = {0}
    for each in DATA:
        if each not in seen:
            seen.add(each)
    evens = {each for each in seen if each % 2 == 0}
    return sum(w[each] ** 2 for each in evens | {1}) * len(seen - evens)


def uses_iterators(w, generator):
    total, counter = 0.0, itertools.cycle([1, 2, 4, 7])
    for k in counter:
        total += w[k % 3] ** 2
        if k > 3:
            break
    return total * next(counter)


def names_entries(w, generator):
    named = {f"w{k}": w[k] for k in range(len(w))}
    return named["w0"] * named["w%d" % 1] * named["w{}".format(len(w) - 1)]  # noqa: UP031, UP032


def uses_bits_and_complex_data(w, generator):
    return w[:2] ** 2 @ np.abs(np.fft.rfft(DATA ^ 5))[:2] * (len(w) | 4)


def draws_from_scipy(w, generator):
    return w**2 @ scipy.stats.gamma(2.0).rvs(3, random_state=generator) * scipy.stats.t.ppf(0.9, 4)


@pytest.mark.parametrize("function", cases_of(globals()), ids=lambda each: each.__name__)
def test_agrees_with_cpython(function):
    (ours,), (theirs,) = assert_in_step(function, np.random.default_rng(0))
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_back_end(backend):
    assert_in_step(groups, np.random.default_rng(1), backend=backend)


@pytest.mark.parametrize("derivative", [chad.hessian, chad.jacobian])
def test_a_function_runs_once_for_each_derivative(derivative):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    found = derivative(lambda w: w**2 @ ours.normal(size=3), backend="numpy")
    for _ in range(2):
        noise = 2 * theirs.normal(size=3)
        assert_close(found(W), np.diag(noise) if derivative is chad.hessian else noise * W)


@pytest.mark.parametrize("function", [draws_in_a_loop, draws_in_nested_loops])
def test_a_loop_that_draws_stays_a_loop(function):
    (slope := chad.grad(function, backend="numpy"))(W, np.random.default_rng(0))
    assert len(slope._latest.variant.reading.inputs) <= 3


def test_new_sizes_and_generators_need_no_new_reading():
    slope = chad.grad(
        lambda w, data, generator: w[0] * np.unique(data) @ generator.random(len(set(data)))
    )
    for data in (DATA, np.arange(9), np.arange(9) // 2):
        want = np.unique(data) @ np.random.default_rng(0).random(len(set(data)))
        assert_close(slope(W, data, np.random.default_rng(0)), [want, 0, 0])
    assert sum(map(len, slope._readings._variants.values())) == 1


def test_code_in_cpython_does_not_change_an_argument():
    def shuffled(w, data):
        np.random.default_rng(0).shuffle(data)
        return w @ data[:3]

    data = np.arange(6.0)
    assert_close(chad.grad(shuffled)(W, data), np.random.default_rng(0).permutation(6)[:3])
    assert_close(data, np.arange(6.0))


def test_an_outside_array_is_taken_as_it_is_at_each_point():
    table, generator, twin = np.arange(3.0), np.random.default_rng(0), np.random.default_rng(0)

    def twice(w):
        first = w @ table
        generator.shuffle(table)
        return first + 10 * (w @ table)

    slope = chad.grad(twice)
    for _ in range(8):
        before = table.copy()
        assert_close(slope(W), before + 10 * twin.permutation(before))


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.sum(pickle.loads(pickle.dumps(w))),
        lambda w: float(repr(float(w[0]))),
        lambda w: float(f"{w[0]:.17g}"),
        lambda w: sum({w[0], w[1]}),
        lambda w: np.frombuffer(w.tobytes()).sum(),
        lambda w: scipy.integrate.fixed_quad(eval("lambda t: t"), 0, 1)[0] * np.random.normal(w[0]),
        lambda w: heapq.nlargest(1, [0.0, 1.0], key=eval("lambda f: f")(lambda k: k * w[0]))[0],
    ],
)
def test_a_differentiated_value_never_gets_into_cpython(function):
    with pytest.raises(chad.CompileError):
        chad.grad(function)(W)


def test_an_argument_of_an_outer_derivative_is_differentiated():
    inner = chad.grad(lambda w, x: w @ pickle.loads(pickle.dumps(x)))
    assert_close(inner(W, W), W)
    with pytest.raises(chad.CompileError, match=r"reaches `pickle\.dumps`"):
        chad.jacobian(inner, wrt="x")(W, W)


def test_an_exception_in_cpython_is_raised_at_its_line():
    slope = chad.grad(lambda w, data: w[0] * np.polyfit(data, DATA, 1)[0])
    assert_close(slope(W, np.arange(6.0)), [np.polyfit(np.arange(6), DATA, 1)[0], 0, 0])
    with pytest.raises(TypeError, match="same length") as raised:
        slope(W, np.arange(5.0))
    assert isinstance(raised.value, chad.Error)
    assert raised.value.location.source.name == __file__


def test_no_effect_follows_a_failed_check():
    def checked(w, generator):
        if w[0] < 0:
            raise ValueError("negative")
        return w[0] * generator.normal()

    slope, ours, theirs = chad.grad(checked), np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(2):
        with pytest.raises(ValueError, match="negative"):
            slope(-W, ours)
        assert_close(slope(W, ours)[0], theirs.normal())


def test_a_missing_slope_matters_only_where_it_is_needed():
    def guarded(w):
        pairs = scipy.spatial.cKDTree(w[:, None]).query_pairs(2.5, output_type="ndarray")
        return np.sum(np.diff(w[pairs]) ** 2) if np.linalg.cond(np.diag(w)) < 9 else 0.0

    assert_in_step(guarded)
    with pytest.raises(chad.CompileError, match=r"reaches `scipy\.spatial\.cKDTree`"):
        chad.grad(lambda w: w[0] * scipy.spatial.cKDTree(w[:, None]).query([0.0])[0])(W)


def test_compile_runs_in_cpython_only_what_it_has_no_model_of():
    compiled = chad.compile(lambda x: np.sum(np.sin(np.polyfit(x, 2 * x, 1))))
    assert_close(compiled(W), np.sin(2))
    assert "sin(" in compiled.source
    (note,) = (each for each in compiled._explanation([W], {}) if "CPython" in each)
    assert "`numpy.polyfit` runs in CPython at each call" in note


def test_fit_draws_at_each_step():
    generator = np.random.default_rng(0)
    found = chad.fit(lambda m: (m - generator.normal(3.0, 0.5)) ** 2, 0.0, lr=0.05, steps=200)
    twin = np.random.default_rng(0)
    assert generator.normal() in twin.normal(size=300)[200:]
    assert abs(found.params - 3) < 1


def test_jax_cannot_pass_its_own_values_to_cpython():
    jax = pytest.importorskip("jax")
    wrapped = chad.to_jax(lambda w, data: w[0] * scipy.linalg.hessenberg(np.diag(data))[2, 2])
    data = np.arange(6.0)
    assert_close(jax.grad(lambda w: wrapped(w, data))(W), [2, 0, 0], 1e-6)
    with pytest.raises(chad.CompileError, match=r"scipy\.linalg\.hessenberg"):
        jax.jit(wrapped)(W, data)
