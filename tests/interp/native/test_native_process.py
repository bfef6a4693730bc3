"""Native code in a whole process: the cache, Python's threads, `fork` and Ctrl-C."""

import ctypes
import os
import platform
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from support import assert_close, define, normal

import chad
from chad._calling.pipeline import Recipe
from chad.interp import cache
from chad.interp.native import host, pieces
from chad.interp.native.assembly import POINTER, Module, Routine

WORK = "def f(a: f64[n, n]) { sum(tanh(a @ a)) + sum(for i < n, j < n { sin(a[i, j] * a[j, 0]) }) }"


def script(text):
    start = f"import os, signal, threading, numpy as np, chad; WORK = {WORK!r}\n"
    done = subprocess.run(
        [sys.executable, "-c", start + textwrap.dedent(text)],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    chad.compile(define("def f(x: f64) { x }"), backend="native")(1.0)  # loads the runtime
    monkeypatch.setenv("CHAD_CACHE_DIR", str(tmp_path / "cache"))
    made, compile_ = [], pieces.object_codes
    monkeypatch.setattr(pieces, "object_codes", lambda *given: made.append(1) or compile_(*given))
    return made


def run(factor=2, length=20, lines=0):
    text = "\n" * lines + f"def f(x: f64[n], k: i64) {{ {factor} * x[k] }}"
    return chad.compile(define(text), backend="native")(np.ones(length), 19)


def test_cache_is_by_program_and_class_of_sizes(compilations):
    assert [run(), run(), run(length=30), run(lines=2)] == [2] * 4
    assert len(compilations) == 1
    assert [run(3), run(length=100)] == [3, 2]
    assert len(compilations) == 3
    with pytest.raises(chad.RunError, match=r":5:.*19 on an axis of size 18"):
        run(length=18, lines=4)
    assert len(compilations) == 3


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[:-1] + b"?"]
)
def test_corrupt_cache_costs_a_compilation(damage, compilations):
    run()
    for entry in cache.folder().iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run(), len(compilations)] == [2, 2, 2]


def test_unusable_cache_costs_a_compilation(compilations):
    cache.folder().write_text("a file")
    assert [run(), run(), len(compilations)] == [2, 2, 2]


def test_cache_drops_only_its_own_oldest_files(compilations, monkeypatch):
    cache.write("old", b"x" * 1000)
    os.utime(*cache.folder().iterdir(), (0, 0))
    cache.write("new", b"y" * 1000)
    (cache.folder() / "notes.txt").write_text("x" * 5000)
    monkeypatch.setattr(cache, "_MOST_BYTES", 1500)
    monkeypatch.setattr(cache, "_LEAST_BYTES", 0)
    cache.write("0", b"")
    assert (cache.read("old"), cache.read("new")) == (None, b"y" * 1000)
    assert (cache.folder() / "notes.txt").exists()


def test_a_cached_gradient_is_not_derived_again_until_an_import_changes(
    compilations, tmp_path, monkeypatch
):
    def slope(power, **options):
        (tmp_path / "inner.ad").write_text(f"def g(x: f64) {{ x ** {power} }}")
        (tmp_path / "f.ad").write_text('import "inner.ad"; def f(x: f64, y: f64) { g(x) * y }')
        return chad.grad(chad.load(tmp_path / "f.ad").f, backend="native", **options)(2.0, 1.0)

    assert [slope(2), slope(3), slope(3, wrt="y")] == [4, 12, 8]
    monkeypatch.delattr(Recipe, "program")
    assert [slope(2), slope(3), len(compilations)] == [4, 12, 3]


def test_calls_from_several_threads():
    step = chad.grad(define(WORK), backend="native", threads=3)
    arrays = [normal(n, n) / n for n in (5, 90, 270)]
    blas = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(step, arrays * 20))
    for position, a in enumerate(arrays):
        assert len({each.tobytes() for each in (step(a), *found[position::3])}) == 1
        assert_close(found[position], chad.grad(define(WORK), backend="numpy")(a))
    assert all(each in threadpoolctl.threadpool_info() for each in blas)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_another_thread_is_running():
    assert (
        script("""
        step = chad.grad(chad.parse(WORK).f, backend="native", threads=3)
        a = np.random.default_rng(0).normal(size=(150, 150))
        wanted = step(a)
        threading.Thread(target=lambda: [step(a) for _ in range(10**9)], daemon=True).start()
        for _ in range(5):
            if not (child := os.fork()):
                os._exit(int((step(a) != wanted).any() or step(a[:3, :3]).shape != (3, 3)))
            print(os.waitpid(child, 0)[1], end="")
    """)
        == "00000"
    )


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.parametrize(
    "body",
    [
        "loop y = x for i < n { y * 0.5 + 1 }",
        "sum(for i < n { sin(x * i) })",
        "sum(for i < 400, j < n { sin(x * i + j) })",
        "sum(for i < 4000 { loop y = x while y < 2 and i == 3999 and n > 1 { sin(y) }"
        " + sum(for j < 999 { sin(x * i + j) }) })",
        "sum(loop a = ones(300, 300) for i < n { a @ a * x })",
    ],
)
def test_interrupt_stops_a_loop_and_leaves_all_usable(body):
    assert (
        script(f"""
        f = chad.parse("def f(x: f64, n: i64) {{ {body} }}").f
        f = chad.compile(f, backend="native", threads=2)
        before = f(0.5, 1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in (2.5, 0.3):
            signal.setitimer(signal.ITIMER_REAL, delay)
            try:
                f(0.5, 10**15)
            except KeyboardInterrupt:
                print(f(0.5, 1) == before)
    """)
        == "True\nTrue\n"
    )


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="this is about glibc's allocator")
def test_the_results_of_a_warm_call_need_no_fresh_pages():
    faults = script("""
        import resource
        slope = chad.grad(lambda a, b, c: np.sum(a * b * c), (0, 1, 2), backend="native")
        given = [np.ones(1 << 18) for _ in range(3)]
        for call in range(30):
            if call == 10:
                before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            slope(*given)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """)
    assert int(faults) < 1000  # fresh results would have 30,000 pages


def test_the_pieces_of_a_module_may_be_loaded_far_apart():
    module = Module(host.this_host())
    Routine(module, "task", "void", [], private=True).finish()
    kernel = Routine(module, "kernel", POINTER, [])
    kernel.finish(kernel.symbol("task"))
    piece = host.object_code(module.text([kernel]), module.host)
    for address in (1 << 16, 1 << 46):  # one of them is over 2 GB from the piece
        loaded = host.Loaded([piece], {"task": address}, ["kernel"])
        assert ctypes.CFUNCTYPE(ctypes.c_void_p)(loaded.addresses["kernel"])() == address
