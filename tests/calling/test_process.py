"""chad among the other things in a process: threads, containers, and systems without JITLink."""

import copy
import gc
import pickle
import platform
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import threadpoolctl
from support import assert_close, define, script

import chad
from chad._calling.options import default_threads
from chad.interp.native import runtime
from chad.interp.native.host import this_host
from chad.lang import compiling, machine


def test_the_last_thread_to_finish_compiling_lowers_the_recursion_limit():
    usual, entered, may_leave = sys.getrecursionlimit(), threading.Event(), threading.Event()

    def compile_():
        with compiling.RECURSION_LIMIT:
            entered.set()
            may_leave.wait()

    (first := threading.Thread(target=compile_)).start()
    entered.wait()
    with compiling.RECURSION_LIMIT:
        may_leave.set()
        first.join()
        assert sys.getrecursionlimit() == compiling.FRAMES
    assert sys.getrecursionlimit() == usual


def test_a_recursion_limit_that_the_program_sets_meanwhile_is_kept():
    usual = sys.getrecursionlimit()
    with compiling.RECURSION_LIMIT:
        sys.setrecursionlimit(50_000)
    found = sys.getrecursionlimit()
    sys.setrecursionlimit(usual)
    assert found == 50_000


@pytest.mark.parametrize("usual", [(700, 10, 10), (0, 3, 4), (10**7, 5, 6)])
def test_the_garbage_collector_runs_seldom_only_while_compiling(usual):
    before = gc.get_threshold()
    gc.set_threshold(*usual)
    usual = gc.get_threshold()
    with compiling.COLLECTION_THRESHOLD:
        during = gc.get_threshold()[0]
    after = gc.get_threshold()
    gc.set_threshold(*before)
    assert during == (usual[0] and max(usual[0], compiling.OBJECTS_PER_COLLECTION))
    assert after == usual


def test_first_calls_of_a_process_on_several_threads(tmp_path):
    text = """
        import sys, threading, warnings
        from concurrent.futures import ThreadPoolExecutor
        def f(x, n): return np.sum(np.sin(x[:n]) * np.arange(n)) * 1.5
        def work(k):
            x, own = np.linspace(0, 1, 6), chad.grad(f) if k % 2 else shared
            together.wait()
            for n in (k + 2, k + 2, 6):
                wanted = 1.5 * np.cos(x) * np.arange(6) * (np.arange(6) < n)
                np.testing.assert_allclose(own(x, n), wanted)
        shared, together, limit = chad.grad(f), threading.Barrier(4), sys.getrecursionlimit()
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        assert sys.getrecursionlimit() == limit
        with warnings.catch_warnings(record=True) as shown:
            warnings.warn("this is still shown")
        assert shown
    """
    script(tmp_path, text)


def test_short_native_calls_on_several_threads_keep_their_own_memory():
    """The threads overlap most on a free-threaded build of Python."""
    native = chad.compile(lambda x: np.sum(np.cumsum(np.cumsum(x)[::-1])), backend="native")
    once = native(np.ones(300))

    def work(factor):
        x = np.full(300, float(factor))
        return all(native(x) == factor * once for _ in range(10_000))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 5)))


def test_fits_that_overlap_give_blas_its_threads_back(monkeypatch):
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def search(self, descents):
        is_second = first_in.is_set()
        (second_in if is_second else first_in).set()
        assert (first_out if is_second else second_in).wait(60)

    def fit():
        chad.fit(define("def f(x: f64) { x * x }"), 1.0, optimizer="lbfgs")

    monkeypatch.setattr("chad._fitting.search.Search.run", search)
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = threadpoolctl.threadpool_info()
        pool.submit(fit).add_done_callback(lambda _: first_out.set())
        assert first_in.wait(60)
        fit()
        assert threadpoolctl.threadpool_info() == before


def test_native_code_runs_without_jitlink(tmp_path):
    text = """
        import llvmlite.binding as llvm
        create = llvm.create_lljit_compiler
        def as_on_windows(use_jit_link=False):
            if use_jit_link:
                raise RuntimeError("JITLink is not currently available on Windows")
            return create()
        llvm.create_lljit_compiler = as_on_windows
        def f(a): return np.sum(np.tan(a) + np.exp(a @ a))
        a, native = np.full((300, 300), 0.01), chad.compile(f, backend="native", threads=2)
        np.testing.assert_allclose(native(a), f(a))
    """
    script(tmp_path, text)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="LLVM is set up for this CPU alone")
@pytest.mark.parametrize("triple", ["x86_64-pc-windows-msvc-elf", "x86_64-apple-darwin"])
def test_the_runtime_compiles_for_other_systems(triple):
    names, (code,) = runtime.compiled("core", replace(this_host(), triple=triple))
    assert "chad.invoke" in names and b"chad.invoke" in code


def test_auto_goes_on_with_numpy_where_native_code_cannot_load(tmp_path):
    text = """
        import sys, jax, pytest
        sys.modules["llvmlite"] = None
        def f(x): return np.sum((x - 1) ** 2)
        x, slope = np.zeros(2), chad.grad(f)
        assert [slope(x).tolist() for _ in range(3)] == [[-2, -2]] * 3
        assert chad.gradcheck(f, x)
        assert chad.fit(f, x, optimizer="lbfgs").converged
        assert chad.fit(f, x, steps=3).value < 2
        assert chad.Adam().step(x, slope(x))[0] > 0
        assert jax.jit(chad.to_jax(f))(x) == 2
        with pytest.raises(chad.CompileError, match="cannot be loaded here: .*llvmlite"):
            chad.compile(f, backend="native")(x)
    """
    script(tmp_path, text)


def test_auto_goes_on_with_numpy_where_blas_takes_wide_integers(monkeypatch):
    built = {"Build Dependencies": {"blas": {"cython blas ilp64": True}}}
    monkeypatch.setattr("scipy.show_config", lambda mode: built)
    monkeypatch.setattr("chad.interp.native.backend.Native", None)
    square, a = define("def f(a: f64[n, n]) { a @ a }"), np.eye(200)
    assert_close([square(a), square(a)], [a, a])


@pytest.mark.parametrize(
    ("membership", "files", "wanted"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("0::/elsewhere", {"cpu.max": "9000000 100000"}, 64),
        ("3:cpu,cpuacct:/pod", {"cpu/cpu.cfs_quota_us": "4", "cpu/cpu.cfs_period_us": "1"}, 4),
        ("3:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "5", "cpu/a/cpu.cfs_period_us": "1"}, 5),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("damaged", {"cpu.max": ""}, 64),
    ],
)
def test_the_thread_count_keeps_to_a_quota(membership, files, wanted, tmp_path, monkeypatch):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.delenv("CHAD_THREADS", raising=False)
    assert default_threads() == wanted


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda adam: pickle.loads(pickle.dumps(adam))]
)
def test_a_copy_of_adam_takes_the_same_steps(again):
    adam, params = chad.Adam(0.1), {"w": np.ones(3, np.float32), "b": 1.0}
    params = adam.step(params, params)
    twin, slope = again(adam), {"w": np.full(3, -5, np.float32), "b": 0.1}
    found, wanted = twin.step(params, slope), adam.step(params, slope)
    np.testing.assert_equal(found, wanted)
    assert found["w"].dtype == np.float32
