"""Run by `test_devices`, in a process whose JAX has four CPU devices."""

import json
import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from support import ROOT, assert_close, command, define, normal

import chad
from chad.interp.jax import backend

MIXTURE = chad.load(ROOT / "examples/mixture.ad").loss
CLASSIFIER = chad.load(ROOT / "examples/digits.ad").loss


def mixture(n):
    return MIXTURE, (normal(3), normal(3, 5), normal(5, 3).T / 9, normal(n, 5)), (0, 1, 2), ("x",)


def classifier(n, k=10):
    net = {"w1": normal(16, 6), "b1": normal(16), "w2": normal(k, 16), "b2": normal(k)}
    return CLASSIFIER, (net, normal(n, 6), np.arange(n) * 7 % k), 0, ("images", "labels")


@pytest.fixture
def modules(monkeypatch):
    """Collect the text of each compiled module that is run."""
    texts, call = [], backend._call

    def watched(compiled, *given):
        with jax.enable_x64(True):
            texts.append(compiled.lower(*given).compile().as_text())
        return call(compiled, *given)

    monkeypatch.setattr(backend, "_call", watched)
    return texts


def collectives(text):
    return re.findall(r" (all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\(", text)


@pytest.mark.parametrize(
    "problem", [mixture(200_000), mixture(203), classifier(400), classifier(202, 40)], ids=range(4)
)
def test_a_sharded_gradient_takes_one_all_reduce(problem, modules):
    f, arguments, wrt, shard = problem
    found = chad.value_and_grad(f, wrt, shard=shard)(*arguments)
    assert_close(found, chad.value_and_grad(f, wrt, backend="numpy")(*arguments))
    assert type(found[0]) is np.float64
    assert [collectives(each) for each in modules] == [["all-reduce"]]


@pytest.mark.parametrize("n", [0, 2, 7])
def test_fewer_rows_than_fill_the_devices(n):
    slope = chad.grad(lambda w, x: np.sum(np.sin(w * x)), (0, 1), shard="x")
    assert_close(slope(2.0, x := normal(n)), (np.sum(x * np.cos(2 * x)), 2 * np.cos(2 * x)))


@pytest.mark.parametrize(
    "options", [{}, {"lr": 0.01}, {"optimizer": "lbfgs"}, {"batch": 50, "over": (1, 2)}]
)
def test_a_sharded_fit(options):
    f, arguments, _, shard = classifier(203)
    found, wanted = (
        chad.fit(f, *arguments, steps=8, **options, **each) for each in ({"shard": shard}, {})
    )
    assert_close((found.value, found.params), (wanted.value, wanted.params), 1e-7)


@pytest.mark.parametrize("batch", [64, 50])
def test_each_device_takes_its_share_of_a_batch(batch, modules):
    f, arguments, _, shard = classifier(203)
    options = {"steps": 12, "batch": batch, "over": (1, 2)}
    found, wanted = (chad.fit(f, *arguments, **options, **it) for it in ({"shard": shard}, {}))
    assert_close((found.value, found.params), (wanted.value, wanted.params), 1e-7)
    steps = modules[0]
    assert set(collectives(steps)) == {"all-reduce"}
    share = -(-batch // 4)
    assert re.search(rf"f64\[({share},16|16,{share})\]", steps)  # the hidden layer
    assert not re.search(rf"f64\[({batch},(6|16)|(6|16),{batch})\]", steps)


def test_batches_of_a_function_with_a_prologue(modules):
    def loss(w, x):
        return np.mean((x @ w - len(np.unique(np.sign(x[:, 0])))) ** 2)

    arguments, options = (normal(3), normal(80, 3)), {"steps": 3, "batch": 16, "over": "x"}
    found, wanted = (chad.fit(loss, *arguments, **options, **it) for it in ({"shard": "x"}, {}))
    assert_close(found.params, wanted.params, 1e-7)
    assert "all-reduce" in collectives(modules[0])


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_arrays_stay_so(kind, modules):
    f, (*parameters, x), *_ = mixture(400)
    wanted = chad.grad(f, (1, 3), backend="numpy")(*parameters, x)
    sharding = NamedSharding(jax.make_mesh((4,), ("rows",), (kind,)), PartitionSpec("rows"))
    with jax.enable_x64(True), jax.set_mesh(sharding.mesh):
        x, through = jax.device_put(x, sharding), jax.jit(jax.grad(chad.to_jax(f), (1, 3)))
        for slope in (chad.grad(f, (1, 3)), through):
            assert_close(found := slope(*parameters, x), wanted)
            assert found[1].sharding.is_equivalent_to(sharding, 2)
        modules.append(through.lower(*parameters, x).compile().as_text())
    assert {each for text in modules for each in collectives(text)} == {"all-reduce"}


def test_a_failed_check_on_one_device_is_located():
    f = define("def f(x: f64[n], at: i64[n], y: f64[m]) { sum(for i < n { x[i] * y[at[i]] }) }")
    with pytest.raises(chad.RunError, match="out of bounds: 9 on an axis of size 3"):
        chad.compile(f, shard=("x", "at"))(np.ones(6), [0, 1, 2, 0, 9, 1], np.ones(3))


def test_the_command_line():
    given = [ROOT / "examples/mixture.ad", "--grad", "--wrt=means", f"x=@{ROOT}/examples/iris.csv"]
    given += ["--input", ROOT / "examples/mixture_start.json"]
    found, wanted = (
        json.loads(command("run", *given, *each).stdout) for each in (["--shard=x"], [])
    )
    assert_close(found, wanted)
    assert "did you mean `x`" in command("run", *given, "--shard=xx").stderr
