"""What an exported Python function takes and gives, and the code and the data that go with it."""

import ast
import ctypes
import dataclasses
import functools
import math
import re
import struct
import threading
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg
from random_python.exporting import defined_by, exported
from support import assert_close, define

import chad
from chad.lang import nested

X = np.array([0.5, 1.5, 2.5])
TABLE, LONG, RATES = np.array([[1.0, np.inf], [3.0, -0.0]]), np.cos(np.arange(5000.0)), {"a": 2.0}


def agrees(function, *arguments, **options):
    """Check the exported gradient against the compiled one, and return it."""
    step = chad.value_and_grad(function, backend="numpy", **options)
    wanted = step(*arguments)
    found = (written := exported(step))(*arguments)
    for pair in zip(nested.flatten(found), nested.flatten(wanted), strict=True):
        assert_close(*pair)
    return written


class Layer(NamedTuple):
    w: np.ndarray
    b: float


@dataclasses.dataclass
class Network:
    layers: list
    gain: float


def test_nested_arguments_and_results():
    def loss(network, data, power=2):
        h = data["x"]
        for layer in network.layers:
            h = np.tanh(h @ layer.w + layer.b)
        return network.gain * np.sum(h**power), {"h": h, "kind": "tanh", "z": h[0] * 1j}

    network = Network([Layer(np.eye(3), 0.1), Layer(np.ones((3, 2)), 0.2)], 2.0)
    step = chad.value_and_grad(loss, has_aux=True)
    (_, extra), slopes = step(network, {"x": X})
    (_, ours), found = (written := exported(step))(network, data={"x": X})
    assert (type(found), type(found.layers[0]), ours["kind"]) == (Network, Layer, "tanh")
    assert_close(found.layers[1].w, slopes.layers[1].w)
    assert_close(ours["z"], extra["z"])
    with pytest.raises(ValueError, match="unpack"):
        written(Network(network.layers * 2, 2.0), {"x": X})


def test_outside_arrays_are_literals():
    def loss(x):
        return RATES["a"] * np.sum(np.minimum(TABLE, 2) @ x[:2]) + np.sum(np.sin(LONG * x[2]))

    agrees(loss, X)


def test_constant_arguments_are_checked():
    written = agrees(lambda x, mode: np.sum(x**2 if mode == "square" else x), X, "square")
    with pytest.raises(ValueError, match="exported for another value of `mode`"):
        written(X, "plain")


class Model:
    def __init__(self, data, rate):
        self.data, self.rate = data, rate


def test_an_object_is_read_at_each_call():
    written = agrees(lambda x, model: model.rate * x @ model.data, X, Model(X, 2.0))
    assert_close(written(X, Model(2 * X, 2.0))[1], 4 * X)
    with pytest.raises(ValueError, match="exported for another value of `rate`"):
        written(X, Model(X, 3.0))


# Code that runs in CPython


@functools.lru_cache
def code_of(label):
    return int(re.sub(r"\D", "", label))


class Encoder:
    offset = 1

    def __init__(self, step):
        self.step = step

    def __call__(self, label):
        return self.offset + self.step * code_of(label)


ENCODER = Encoder(2)


def by_site(w, table):
    means = table.groupby("site")["y"].mean().to_numpy()
    count = len(table)
    lengths = table.groupby("site")["y"].transform(lambda it: len(it) / count).to_numpy(float)
    codes = table.groupby("site")["site"].transform(lambda it: ENCODER(it.name)).to_numpy(float)
    return (lengths @ codes) * np.sum((w[: len(means)] - means) ** 2)


def test_host_code_is_copied():
    written = agrees(by_site, X, pd.DataFrame({"site": ["s1", "s1", "s2"], "y": [1.0, 3, 5]}))
    other = pd.DataFrame({"site": ["s3", "s1", "s22", "s1"], "y": [1.0, 3, 5, 7]})
    assert_close(written(X, other), chad.value_and_grad(by_site)(X, other))


def encoded(labels):
    places = {each: at for at, each in enumerate(sorted(set(labels)))}
    return np.array([places[each] for each in labels])


def test_a_helper_serves_other_labels():
    written = agrees(
        lambda w, table: np.sum(w[encoded(table.site)] ** 2), X, pd.DataFrame({"site": [*"aba"]})
    )
    assert_close(written(X, pd.DataFrame({"site": [*"xyzz"]}))[1], [1, 3, 10])


def test_a_write_to_an_argument_is_made():
    def loss(w, model):
        model.data = 2 * w
        return w @ w

    agrees(loss, X, Model(X, 1.0))(X + 1, other := Model(X, 1.0))
    assert_close(other.data, 2 * X + 2)


def test_draws_and_output(capsys):
    def walk(x, generator):
        for step in range(20):
            x = x * generator.normal()
            print("at", step, x[0])
        return x.sum()

    wanted = (step := chad.value_and_grad(walk, backend="numpy"))(X, np.random.default_rng(1))
    printed, written, generator = capsys.readouterr().out, exported(step), np.random.default_rng(1)
    assert_close(written(X, generator), wanted)
    assert capsys.readouterr().out == printed
    assert written(X, generator)[0] != wanted[0]


def test_host_code_gets_computed_values():
    agrees(lambda x: x[np.unique(np.argsort(-x) // 2)].sum() ** 2, X)


def test_a_sparse_solve():
    def loss(k):
        matrix = scipy.sparse.diags([k + 2, -k[1:] / 4], [0, 1], format="csc")
        return np.sum(scipy.sparse.linalg.spsolve(matrix, X) ** 2)

    agrees(loss, X)


CALLS = Model(None, 0)


def test_a_counter_needs_a_second_call():
    def counted(x):
        CALLS.rate += 1
        return CALLS.rate * x.sum()

    (slope := chad.grad(counted))(X)
    with pytest.raises(chad.CompileError, match="once more"):
        chad.export(slope)
    slope(X)
    written = exported(slope)
    assert [written(X)[0], written(X)[0], CALLS.rate] == [3, 4, 2]


# Rules


def rounded(x):
    """No compiler can follow this."""
    return struct.unpack("d", struct.pack("d", math.sinh(x)))[0]


@chad.custom_jvp
def sinh(x):
    return rounded(x)


@sinh.defjvp
def _(primals, tangents):
    return sinh(primals[0]), math.sqrt(1 + rounded(primals[0]) ** 2) * tangents[0]


@chad.custom_vjp
def packed(x):
    return np.frombuffer(np.sin(x).tobytes())


packed.defvjp(lambda x: (packed(x), x), lambda x, ct: (np.frombuffer((ct * np.cos(x)).tobytes()),))


def test_rules_are_copied():
    agrees(lambda x: sum(sinh(each) for each in x) + packed(x) @ x, X)


def test_a_rule_of_a_nested_function():
    def loss(x, k):
        @chad.custom_vjp
        def power(y):
            return np.frombuffer((y**k).tobytes())

        power.defvjp(lambda y: (power(y), y), lambda y, ct: (k * y ** (k - 1) * ct,))
        return power(x).sum()

    agrees(loss, X, 3.0)


# Refusals


LOCK = threading.Lock()
FOREIGN = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.sinh)


def locked(x):
    free = float(LOCK.acquire(timeout=0) and LOCK.release() is None)
    return free * x.sum()


def foreign(x):
    weight = FOREIGN(1.0)
    return weight * x.sum()


@pytest.mark.parametrize("function", [locked, foreign])
def test_what_cannot_be_written_is_refused_at_its_line(function):
    (slope := chad.grad(function))(X)
    with pytest.raises(chad.CompileError, match="cannot be exported") as caught:
        chad.export(slope)
    assert caught.value.location.line == function.__code__.co_firstlineno + 1


def test_other_refusals():
    with pytest.raises(chad.CompileError, match="once first"):
        chad.export(chad.grad(locked))
    with pytest.raises(chad.CompileError, match="sparse"):
        chad.export(chad.jacobian(np.sin, sparse=True))
    with pytest.raises(TypeError, match=r"chad\.compile"):
        chad.export(locked)


# Text stays text

AWKWARD = '"\'\'\'"""\n\r\x00{0}{}\\\n); marker = 1 #  \\'


def test_keys_and_messages_stay_text():
    def loss(table):
        if table[AWKWARD][0] < 0:
            raise KeyError(AWKWARD)
        return table[AWKWARD].sum()  # marker = 2; {0} """ \

    (slope := chad.grad(loss))({AWKWARD: X})
    text = chad.export(slope)
    assert "marker" not in {
        each.id for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Name)
    }
    assert_close(defined_by(text, "loss_grad")({AWKWARD: X}), {AWKWARD: np.ones(3)})
    with pytest.raises(KeyError):
        defined_by(text, "loss_grad")({AWKWARD: -X})


def test_a_source_line_cannot_end_its_comment():
    slope = chad.grad(define("def f(x: f64) -> f64 {\n  exp(x) * x # a\rmarker = 1\x0c\n}"))
    assert "\r" not in chad.export(slope) + slope.source
    assert_close(exported(slope)(0.0), 1)
    assert_close(define(slope.source)(0.0)["grad"]["x"], 1)


TREE = ast.parse("marker()", mode="eval").body


def test_a_syntax_tree_is_only_data():
    agrees(lambda x: np.sum(x * np.frombuffer(ast.unparse(TREE).encode(), np.uint8)[:3]), X)


def test_names_may_be_those_that_the_text_needs():
    def scale(np, float, each, len=2):
        range = np * float[::-1]
        scale_dot, special = range @ each, max(range[0], len)
        return scale_dot * special

    agrees(scale, X, X, X)
    compiled = chad.compile(scale)
    assert_close(compiled(X, X, X), exported(compiled)(np=X, float=X, each=X))


def test_greek_names_are_written_out():
    def growth(θ):
        return np.sum(np.exp(θ) * θ)

    slope = chad.grad(growth)
    assert_close(slope(X), exported(slope)(θ=X))
    assert "d_theta" in chad.export(slope)
