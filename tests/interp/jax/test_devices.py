"""The jax back end keeps to its device, tells XLA what it knows, and runs on several."""

import os
import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import ROOT, assert_close, command, define, graph_of, normal

import chad
from chad.interp.jax import backend
from chad.interp.jax.convolutions import convolutions
from chad.interp.vector.graph import Pattern, walk

HAS_GPU = jax.default_backend() == "gpu"
MIXTURE = chad.load(ROOT / "examples/mixture.ad").loss
ARGUMENTS = normal(3), normal(3, 4), normal(4, 3).T / 9, normal(50, 4)


def on_device(*arrays):
    with jax.enable_x64(True):
        return [jnp.asarray(each) for each in arrays]


@pytest.mark.parametrize(
    "body",
    [
        "sum(sqrt(x * w))",
        "sum(w * accum c = w { for i < n, j < n, k < n { c[i, j] += x[i, k] / x[k, j]; } })",
    ],
    ids=["element by element", "a contraction"],
)
def test_with_no_checks_a_call_needs_nothing_from_the_device(body):
    """So it can even be traced. Zeros meet infinities, which only the careful graph survives."""
    step = chad.grad(define(f"def f(x: f64[n, n], w: f64[n, n]) {{ {body} }}"))
    x, w = 1 - np.eye(30, k=4), np.eye(30)
    given, wanted = on_device(x, w), chad.compile(step, backend="reference")(x, w)
    found = step(*given)
    assert isinstance(found, jax.Array)
    assert_close(found, wanted)
    (shortcut,) = step._shortcuts.values()
    with jax.enable_x64(True):
        assert jax.eval_shape(shortcut.run, given)[0].shape == (30, 30)


def test_results_are_jax_arrays_only_for_jax_arrays():
    f = chad.compile(
        define("def f(x: real[n], at: i64[m]) { (sum(x[at]), x[:sum(x > 0)]) }"), backend="jax"
    )
    x, at = np.array([1, 2, -1], np.float32), np.array([0, 0], np.int32)
    for _ in range(2):
        found = f(jnp.asarray(x), jnp.asarray(at))
        assert_close(found, (2, [1, 2]))
        assert all(isinstance(each, jax.Array) and each.dtype == np.float32 for each in found)
    assert [type(each) for each in f(x, at)] == [np.float32, np.ndarray]
    with pytest.raises(chad.RunError, match="out of bounds"):
        f(jnp.asarray(x), jnp.asarray(at + 3))


def test_a_fit_keeps_its_state_on_the_device_for_many_steps(monkeypatch):
    calls, call = [], backend._call
    monkeypatch.setattr(
        backend, "_call", lambda f, given, *flag: calls.append(given) or call(f, given, *flag)
    )
    found = chad.fit(MIXTURE, *ARGUMENTS, wrt=1, lr=0.01, steps=300, tolerance=0, backend="jax")
    assert_close(
        found.params,
        chad.fit(MIXTURE, *ARGUMENTS, wrt=1, lr=0.01, steps=300, tolerance=0).params,
        1e-6,
    )
    assert len(calls) < 100
    assert all(isinstance(each, jax.Array) for each in calls[-1] if each.size > 1)


@pytest.mark.parametrize(("tf32", "word"), [(False, "HIGHEST"), (True, "HIGH")])
def test_f32_products_have_full_precision_unless_asked(tf32, word, monkeypatch):
    texts, call = [], backend._call
    monkeypatch.setattr(
        backend,
        "_call",
        lambda f, given: texts.append(f.lower(given).as_text()) or call(f, given),
    )
    chad.compile(lambda a: a @ a, backend="jax", tf32=tf32)(np.ones((40, 40), np.float32))
    assert f"precision = [{word}, {word}]" in texts[0]
    assert "f64" not in texts[0]


@pytest.mark.parametrize(
    ("body", "x", "w"),
    [
        ("for i < n - m + 1 { sum(for k < m { x[i + k, 0] * w[k, 0] }) }", (500, 1), (90, 1)),
        (
            "for i < (n - m) // 3 { sum(for k < m, c < 2 { x[3 * i + m - k, c] * w[k, c] }) }",
            (500, 2),
            (70, 2),
        ),
        (
            "for i < n - m, j < n - m { sum(for a < m, b < m { x[i + a, j + b] * w[a, b] }) }",
            (40, 40),
            (9, 9),
        ),
        (
            "for b < 3, i < n - 2 * m, c < 2 { sum(for k < m { x[i + 2 * k, b] * w[k, c] }) }",
            (300, 3),
            (70, 2),
        ),
    ],
)
def test_long_windows_are_convolutions(body, x, w):
    f, given = define(f"def f(x: f64[n, _], w: f64[m, _]) {{ {body} }}"), (normal(*x), normal(*w))
    assert convolutions(graph_of(f, *given, backend="jax"), on_cpu=True)
    step, ct = chad.vjp(f, (0, 1), backend="numpy"), np.cos(f(*given))
    assert_close(chad.compile(step, backend="jax")(*given, ct), step(*given, ct))


@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ("accum h = x { for i < n { h[7 * i % n] += x[i]; } }", Pattern(unique=True)),
        ("accum h = x { for i < n { h[i // 2] += x[i]; } }", Pattern(rising=True)),
        ("for i < n { accum h = x { h[at[i]] += 1; } }", Pattern(unique=True)),
        ("for i < n { sum(for k < at[i] { x[k] }) }", Pattern(rising=True)),
        ("accum h = x { for i < n { h[at[i]] += x[i]; } }", Pattern()),
    ],
)
def test_scatters_say_what_is_known_of_them(body, pattern):
    f, given = define(f"def f(x: f64[n], at: i64[n]) {{ {body} }}"), (normal(50), np.arange(50) % 9)
    scatters = [each for each in walk(graph_of(f, *given, backend="jax")) if each.op == "scatter"]
    assert scatters[-1].attributes[1] == pattern
    assert_close(chad.compile(f, backend="jax")(*given), f(*given))


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_a_missing_gpu_is_a_clear_error(tmp_path):
    (file := tmp_path / "f.ad").write_text("def f(x: f64) { x }")
    done = command("run", file, "x=1", "--device=gpu")
    assert (done.exit_code, "finds no GPU" in done.stderr) == (1, True)
    assert (
        "needs the jax back end"
        in command("run", file, "x=1", "--device=gpu", "--backend=native").stderr
    )
    assert command("run", file, "x=1", "--device=cpu", "--backend=jax").stdout == "1.0\n"


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
def test_on_a_gpu():
    step = chad.value_and_grad(MIXTURE, (0, 1, 2))
    assert_close(chad.compile(step, device="gpu")(*ARGUMENTS), step(*ARGUMENTS))
    assert step(*on_device(*ARGUMENTS))[0].device.platform == "gpu"
    assert chad.compile(step, device="cpu")(*on_device(*ARGUMENTS))[0].device.platform == "cpu"


def with_cpus(count):
    return os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}


def test_four_devices():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "tests/interp/jax/on_four_devices.py",
    ]
    done = subprocess.run(command, cwd=ROOT, env=with_cpus(4), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_two_processes():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, ROOT / "examples/distributed.py", address, "2"]
    processes = [
        subprocess.Popen([*command, rank], env=with_cpus(2), stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        outputs = [each.communicate(timeout=240)[0] for each in processes]
    finally:
        for each in processes:
            each.kill()
    x = np.loadtxt(ROOT / "examples/iris.csv", delimiter=",", skiprows=1)
    alone = chad.fit(
        MIXTURE, np.zeros(3), x[::50], np.zeros((3, 4)), x, wrt=(0, 1, 2), lr=0.01, steps=200
    )
    assert all(f"{alone.value:.6f} on 4 devices" in each for each in outputs), outputs
