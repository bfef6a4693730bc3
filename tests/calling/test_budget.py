"""A gradient that would take too much memory uses checkpoints by itself."""

import sys
import tracemalloc

import jax
import numpy as np
import pytest
from support import assert_close, command, define, script

import chad
from chad._calling import thrift
from chad.lang import limits

X, STEPS, MEMORY = np.sin(np.linspace(0, 30, 400)), 400, 1 << 20  # a plain tape has 1.3 MB


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: MEMORY)
    monkeypatch.setattr(thrift, "_NEGLIGIBLE", 0)


def step(u):
    return u + 0.1 * (np.roll(u, 1) - u) * (1 + 0.1 * u)


def counted(u, steps):
    for _ in range(steps):
        u = step(u)
    return np.sum(u * u)


def until(u, end):
    time = 0.0
    while time < end:
        u, time = step(u), time + 1 + 0.01 * u[0]
    return np.sum(u * u)


def swapped_and_recorded(x, steps):
    u, new, trace = x.copy(), x.copy(), np.zeros(steps + 1)
    for t in range(steps):
        new[1:] = u[1:] + 0.1 * (u[:-1] - u[1:]) * np.cos(u[1:] + trace[t // 2])
        u, new = new, u
        trace[t + 1] = u[7]
    return np.sum(trace**2)


def in_windows(u, steps):
    for _ in range(steps // 200):
        for _ in range(200):
            u = step(u)
    return np.sum(u * u)


def peak(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def height(slope, *arguments, backend="numpy"):
    variant, leaves = slope._variant(arguments, {})
    ladder, leaves = variant.function._prepared(leaves)
    return ladder.rung_for(leaves, backend).height


@pytest.mark.parametrize("f", [counted, until, swapped_and_recorded, in_windows])
def test_memory_is_bounded(f, little_memory):
    slope, plain = (chad.value_and_grad(f, backend="numpy", checkpoint=it) for it in (None, False))
    assert_close(slope(X, STEPS), plain(X, STEPS))
    assert peak(lambda: slope(X, STEPS)) < MEMORY / 2 < MEMORY < peak(lambda: plain(X, STEPS))


@pytest.mark.parametrize("backend", ["native", "jax"])
@pytest.mark.parametrize(("f", "kind"), [(counted, int), (until, float)])
def test_only_a_long_call_climbs(f, kind, backend, little_memory):
    slope, plain = chad.grad(f, backend=backend), chad.grad(f, backend="numpy", checkpoint=False)
    for steps, wanted in ((20, 0), (20, 0), (STEPS, 1), (STEPS, 1)):
        assert_close(slope(X, kind(steps)), plain(X, kind(steps)))
        assert height(slope, X, kind(steps)) == wanted
    assert "stride" not in slope.source


def test_a_table_that_the_function_fills_is_not_checkpointed(little_memory):
    def history(u, steps):
        table = np.zeros((steps + 1, len(u)))
        table[0] = u
        for t in range(steps):
            table[t + 1] = step(table[t])
        return np.sum(table**2)

    assert height(chad.grad(history), X, STEPS) == 0


def test_a_loop_of_arithmetic_is_checkpointed_soonest(monkeypatch):
    def costly(u, steps):
        for _ in range(steps):
            u = np.tanh(u)
        return np.sum(u)

    def dense(u, steps):
        matrix = np.outer(u, u)
        for _ in range(steps):
            u = u - matrix @ u * u
        return np.sum(u)

    monkeypatch.setattr(limits, "memory_bytes", lambda: 16 << 30)
    lengths = (10**3, 3 * 10**4, 2 * 10**5, 2 * 10**6)  # from 3 MB to 6 GB
    for f, wanted in ((counted, [0, 1, 1, 1]), (costly, [0, 0, 1, 1]), (dense, [0, 0, 0, 1])):
        slope = chad.grad(f)
        assert [height(slope, X, steps, backend="native") for steps in lengths] == wanted


def test_second_derivative(little_memory):
    curved, plain = (chad.hvp(until, backend="numpy", checkpoint=it) for it in (None, False))
    assert_close(curved(X, 100.0, X), plain(X, 100.0, X))
    assert height(curved, X, 100.0, X) > 0


def test_wrappers_climb_too(little_memory):
    wanted = chad.grad(counted, backend="numpy", checkpoint=False)(X, STEPS)
    wrapped = chad.to_jax(chad.compile(counted, backend="numpy"))
    with jax.enable_x64(True):
        slope = jax.grad(lambda x: wrapped(x, STEPS))
        assert_close(slope(X), wanted)
        assert peak(lambda: slope(X)) < MEMORY


def test_explain_and_the_command_line(tmp_path, little_memory):
    (tmp_path / "f.ad").write_text(
        "def f(s: f64) -> f64 { sum(loop u = s * ones(400) for t < 400 { sin(u) }) }"
    )
    for flags, is_noted in (((), True), (("--no-checkpoint",), False)):
        result = command("run", tmp_path / "f.ad", "--grad", "s=1", "--explain", *flags)
        assert result.exit_code == 0
        assert ("uses checkpoints" in result.stderr) == is_noted


def test_three_levels(little_memory):
    f = define(
        "def f(x: f64[n], k: i64) -> f64 { sum(loop u = x for t < k { u - 0.001 * u ** 3 }) }"
    )
    x, slope = np.linspace(0, 1, 2000), chad.grad(f, backend="numpy")
    assert_close(slope(x, 1001), chad.grad(f, backend="numpy", checkpoint=False)(x, 1001))
    assert peak(lambda: slope(x, 1001)) < 2 * np.sqrt(1001) * x.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_memory_that_runs_out_within_the_budget(tmp_path):
    script(
        tmp_path,
        """
        import re, resource
        from chad.lang import limits
        def f(u, steps):
            for _ in range(steps):
                u = u - 1e-4 * u**3
            return np.sum(u)
        from chad._calling import thrift
        thrift._QUICK_TAPES = thrift._CHEAP_TAPES = 1 << 40
        limits.memory_bytes = lambda: 1 << 40
        slope, x = chad.grad(f, backend="native", threads=1), np.linspace(0, 1, 10_000)
        slope(x, 100)
        used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
        resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20),) * 2)
        np.testing.assert_allclose(slope(x, 10_000), (1 + 2 * x**2) ** -1.5, rtol=1e-3)
        """,
    )
