"""The native back end: its schedules, its arguments, and that it keeps to its own memory."""

import re

import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest
from native_support import run_as_if
from support import ROOT, assert_close, command, define, lowered, normal

import chad
from chad.interp.native import host, kernel, pieces, runtime

PROGRAMS = ROOT / "bench" / "programs"


def native(text):
    return chad.compile(define(text), backend="native")


def scheduled(f, *arguments, careful=False):
    run, leaves, _ = lowered(f, "native", *arguments)
    return kernel.schedule_function(run.function, run._classes(leaves), run.host, careful)


def mixture(n, d, k):
    return normal(k), normal(k, d), normal(k, d) / 9, normal(k, d * (d - 1) // 2) / 9, normal(n, d)


def network(b, n, h, k):
    return normal(h, n) / n, normal(h), normal(k, h) / h, normal(k), normal(b, n), normal(b, k)


WORKLOADS = {
    "gmm": (mixture(300, 18, 7), 4),
    "mlp": (network(300, 260, 270, 10), 4),
    "lowrank": ((normal(270, 9), normal(601, 9), normal(270, 601)), 2),
}


@pytest.mark.parametrize(
    ("file", "spelling", "products"),
    [
        ("gmm", "by_index", 2),
        ("gmm", "swapped", 2),
        ("gmm", "with_dot", 3),
        ("gmm", "triangular", 0),
        ("mlp", "by_index", 5),
        ("mlp", "swapped", 5),
        ("lowrank", "by_index", 3),
        ("lowrank", "swapped", 3),
    ],
)
def test_products_are_found_in_any_spelling(file, spelling, products):
    arguments, active = WORKLOADS[file]
    f = getattr(chad.load(PROGRAMS / f"{file}.ad"), spelling)
    step = chad.value_and_grad(f, tuple(range(active)), backend="numpy")
    schedule = scheduled(step, *arguments).schedule
    assert len(schedule.nests) == products
    assert schedule.threaded
    assert_close(run_as_if(step, arguments), step(*arguments))


def test_a_sum_is_not_taken_past_an_operand_that_may_fail():
    f = define("""def f(x: f64[n], a: f64[n, m]) -> f64 {
      sum(for c < m {
        logsumexp(for i < n { sum(for j < n { (a[j, c] - x[n - 1 - i]) * a[j % n, c % m] }) })
      })
    }""")
    step, arguments = chad.value_and_grad(f, (0, 1), backend="reference"), (normal(4), normal(4, 3))
    assert_close(run_as_if(step, arguments, {4: 500, 3: 500}.get), step(*arguments))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("sizes", [(37, 41, 29), (7, 300, 530), (260, 257, 259)])
def test_products_with_any_strides(sizes, dtype):
    f = define("""def f(a: real[m, k], b: real[k, n], v: real[m + k + n]) {
      let (at, bt) = (transpose(a), transpose(b));
      let window = for i < m, j < n { sum(for c < k { v[i + c] * b[k - 1 - c, j] }) };
      let overlap = accum h = v { for i < m, j < n, c < k { h[i + j] -= a[i, c] * b[c, j]; } };
      (a @ b, bt @ at, at @ a, b @ bt, window, overlap)
    }""")
    m, k, n = sizes
    arguments = [normal(*shape).astype(dtype) for shape in ((m, k), (k, n), (m + k + n,))]
    found, wanted = (chad.compile(f, backend=each)(*arguments) for each in ("native", "numpy"))
    assert found[0].dtype == dtype
    assert_close(found, wanted, 1000 * np.finfo(dtype).eps)


def test_zero_beats_infinity_in_a_product():
    f = define("""def f(a: f64[n, n], b: f64[n, n], w: f64[n, n]) {
      sum(w * accum c = zeros(n, n) { for i < n, j < n, k < n { c[i, j] += a[i, k] * b[k, j]; } })
    }""")
    a, b, w = normal(40, 40), normal(40, 40), np.eye(40)
    b[3, 5] = np.inf
    step = chad.grad(f, backend="native")
    nests = scheduled(step, a, b, w, careful=True).schedule.nests
    assert any(each.term.careful for each in nests.values())
    assert_close(step(a, b, w), b.T)


@pytest.mark.parametrize("n", [0, 1, 4, 11, 70, 150])
def test_algebra_inline_and_by_lapack(n):
    f = define("""def f(a: f64[n, n], b: f64[n, m]) {
      let l = cholesky(a @ transpose(a) + eye(n));
      sum(solve(a, b)) + logdet(a) + sum(solve_lower(l, b) * b)
        + sum(solve_upper(transpose(l), b[:, 0]))
    }""")
    step, arguments = chad.value_and_grad(f, (0, 1), backend="numpy"), (normal(n, n), normal(n, 90))
    assert_close(run_as_if(step, arguments), step(*arguments), 1e-7)


@pytest.mark.parametrize("n", [3, 9, 30])
def test_singular_matrices(n):
    f = native("def f(a: f64[n, n]) { (cholesky(a - eye(n)), logdet(a), solve(a, a[0])) }")
    factor, logarithm, solved = f(np.ones((n, n)))
    assert np.isnan(factor).all()
    assert logarithm == -np.inf
    assert not np.isfinite(solved).all()


def test_lanes_go_outside_a_short_axis_and_inside_a_long_one():
    f = define("def f(x: f64[n, d]) { for i < n { exp(sum(for c < d { x[i, c] ** 2 })) } }")
    for shape, chosen in (((1000, 3), "i"), ((20, 1000), "c")):
        lanes = scheduled(f, np.zeros(shape)).schedule.lanes
        assert [each.op.index.name.text for each in lanes] == [chosen]


def test_any_array_will_do():
    f = native("def f(x: f64[n, m], at: i64[k], on: bool[k]) { where(on, sum(x, axis=0)[at], 0) }")
    x, at, on = normal(20, 30), np.arange(30), np.arange(30) % 2 == 0
    wanted = np.where(on, x.sum(0), 0)
    unaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(float).reshape(x.shape)
    unaligned[:] = x
    locked = x.copy()
    locked.flags.writeable = False
    for same in (
        x,
        np.asfortranarray(x),
        np.repeat(x, 2, 1)[:, ::2],
        unaligned,
        locked,
        x.astype(">f8"),
    ):
        assert_close(f(same, at, on), wanted)
        assert_close(f(same, at[::-1].astype(np.longlong), on[::-1]), wanted[::-1])
    assert_close(f(x, at, (on * np.uint8(2)).view(bool)), wanted)
    assert_close(f(np.broadcast_to(1.0, (20, 30)), at, on), 20.0 * on)
    assert f(np.zeros((0, 0)), at[:0], on[:0]).shape == (0,)


def test_a_warm_call_checks_what_a_first_one_does():
    f = native("def f(n: i64, x: f64[n], y: f64[n], k: i32) { sum(x * y) + k }")
    x = np.ones(50)
    assert [f(50, x, x, k) for k in (1, 2, 3)] == [51, 52, 53]
    for arguments in ((51, x, x, 1), (50, x, x[1:], 1), (50, x, x, 2**40), (50, x, x, 2**70)):
        with pytest.raises(chad.InputError):
            f(*arguments)
    assert f(50, x, np.ones(50, np.float32), np.int32(1)) == 51


@pytest.mark.parametrize("size", [3, 50, 100_000])
@pytest.mark.parametrize("bad", [-1, 7, 2**62])
def test_the_first_bad_index_is_reported(size, bad):
    f = define("def f(x: f64[n], at: i64[m]) {\n sum(for i < m { exp(x[at[i]]) }) }")
    at = np.zeros(size, int)
    at[size * 2 // 3], at[-1] = bad, bad
    at[size * 2 // 3 + 1 :] = 99
    step = chad.grad(f, backend="native", threads=4)
    with pytest.raises(chad.RunError, match=f":2:.* {bad} on an axis of size 7"):
        step(np.ones(7), at)
    assert_close(step(np.zeros(7), 0 * at), [size, 0, 0, 0, 0, 0, 0])


def test_a_lane_that_is_off_cannot_fail():
    f = native("""def f(x: f64[n], at: i64[m]) {
      for i < m {
        let k = at[i];
        if k > 0 and k < n { assert k % 50 < 9, "no"; exp(x[k]) * (12 // k) } else { 0.0 }
      }
    }""")
    at = np.resize([2, 0, -(2**50), 3, 2**50], 103)
    assert_close(f(np.zeros(5), at), np.resize([6, 0, 0, 4, 0], 103))
    assert_close(f(np.zeros(0), at), np.zeros(103))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "let a = ones(n * n) with [k] = 2; sum(for i < n, j < n { a[i * n + j] })",
            "out of bounds",
        ),
        (
            "let a = loop a = ones(n * n) for t < k { sin(a) };"
            " loop s = 0.0 for i < n { loop s = s for j < n { s + a[i * n + j] } }",
            "out of bounds",
        ),
        ("reshape(cumsum(ones(n * n)), n, n)[k, k]", "reshape|memory"),
        ("cumsum(ones(n, n, n))[k, k, k]", "memory"),
        ("cumsum(ones(n * 1000))[k]", "memory"),
    ],
)
def test_sizes_that_wrap_or_do_not_fit(body, message):
    with pytest.raises(chad.RunError, match=message):
        native(f"def f(n: i64, k: i64) {{ {body} }}")(2**32, 1)


def test_threads_give_the_same_bits_each_time():
    arguments = mixture(700, 5, 20)
    f = chad.load(PROGRAMS / "gmm.ad").by_index
    answers = {}
    for threads in (1, 2, 7):
        step = chad.grad(f, 3, backend="native", threads=threads)
        assert len({step(*arguments).tobytes() for _ in range(20)}) == 1
        answers[threads] = step(*arguments)
        assert_close(answers[threads], answers[1])
    assert answers[7].tobytes() != answers[1].tobytes(), "the work was not shared"


@pytest.mark.parametrize("setting", ["0", "-2", "many", "1.5"])
def test_bad_thread_counts(setting, monkeypatch):
    monkeypatch.setenv("CHAD_THREADS", setting)
    with pytest.raises(chad.Error, match="CHAD_THREADS must be a whole number"):
        native("def f(x: f64) { x }")(1.0)
    with pytest.raises(chad.Error, match="`threads` must be"):
        chad.grad(define("def f(x: f64) { x }"), threads=0)


def test_code_is_made_for_other_processors():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = host.Host("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32)
    plan = scheduled(chad.grad(chad.load(PROGRAMS / "gmm.ad").by_index), *mixture(300, 18, 7))
    plan.schedule.host = arm
    codes = [runtime.compiled(name, arm)[1][0] for name in ("core", "products.double")]
    for code in (*codes, host.object_code(kernel.write_kernel(plan).module.text(), arm)):
        assert code[:4] + code[18:20] == b"\x7fELF\xb7\0"


def test_auto():
    def choices(text, *calls):
        f = define(text)
        prepared = [(*f._prepared([each]), [each]) for each in calls]
        return [compiled.automatic.choose(*values) for compiled, *values in prepared]

    plain = "def f(x: f64[n]) { sum(for i < n, j < n { x[i] * sin(x[i] + x[j]) }) }"
    sizes = [np.zeros(each) for each in (3, 30, 3, 31, 20_000)]
    assert choices(plain, *sizes) == ["numpy", "numpy", "native", "native", "native"]
    assert choices(plain, jnp.zeros(3)) == ["jax"]
    steps = "def f(n: i64) { loop y = 1.0 for i < n { sin(y) } }"
    assert choices(steps, 10, 10**6) == ["numpy", "native"]
    assert choices("def f(x: f64) { loop y = x while y > 1 { y / 2 } }", 9.0) == ["native"]


def test_explain(tmp_path):
    (tmp_path / "f.ad").write_text("""def f(n: i64) {
      let a = for i < n, j < n { sin(f64(i - j)) };
      let b = sin(a @ a);
      let c = for i < n { sum(for j < 3 { b[i, j] * b[j, i] }) };
      loop s = 0.0 for i < n { cos(s + c[i]) }
    }""")
    result = command(
        "run", tmp_path / "f.ad", "n=300", "--explain", "--backend=native", "--threads=2"
    )
    for pattern in (
        ":2:.* lanes",
        ":2:.* 2 threads",
        ":3:.* matrix product",
        ":4:.* unrolled",
        ":5:.* not vec",
    ):
        assert re.search(pattern, result.stderr), result.stderr


def test_equal_loops_are_compiled_once():
    f = native("def f(a: f64[n], b: f64[m], c: f64[k]) { sum(sin(a)) * sum(sin(b)) + sum(cos(c)) }")
    a, b, c = normal(5000), normal(6000), normal(7000)
    assert len(kernel.write_kernel(scheduled(f, a, b, c)).tasks) == 2
    assert_close(f(a, b, c), np.sin(a).sum() * np.sin(b).sum() + np.cos(c).sum())


def test_the_number_of_pieces_does_not_change_a_result(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "_SHORTEST_PIECE", 1)
    step, arguments = (
        chad.grad(chad.load(ROOT / "bench/programs/gmm.ad").by_index),
        mixture(300, 20, 20),
    )
    results, counts, compile_ = [], [], pieces.object_codes
    for threads in (1, 4):

        def forced(module, effort, _, beside, threads=threads):
            counts.append(len(codes := compile_(module, effort, threads, beside)))
            return codes

        monkeypatch.setenv("CHAD_CACHE_DIR", str(tmp_path / str(threads)))
        monkeypatch.setattr(pieces, "object_codes", forced)
        results.append(chad.compile(step, backend="native")(*arguments).tolist())
    assert counts[0] < counts[1] and results[0] == results[1]
