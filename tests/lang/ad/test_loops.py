"""`loop`, `scan`, `reduce` and `with`: their answers, their cost and their faults."""

import re
import signal
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest
from support import (
    BACKENDS,
    CASES,
    ROOT,
    assert_close,
    check_gradient,
    check_printed,
    command,
    define,
    graph_of,
    lowered,
    normal,
    operations,
)

import chad
from chad.interp.jax.tracing import Setting, Tracer
from chad.interp.jax.tuning import options_for
from chad.interp.vector.graph import walk
from chad.lang.ir.ownership import Ownership
from chad.lang.ir.verify import verify

SEQUENTIAL = chad.load(ROOT / "bench/programs/sequential.ad")
WIDTHS = {
    "horner": (),
    "recurrence": (),
    "until": (),
    "insertion": (),
    "soft_edit": (4,),
    "under_for": (4,),
    "triangular": (4,),
    "pivoting": (4,),
    "columns": (4,),
}


@pytest.mark.parametrize("name", WIDTHS)
def test_sequential_program(name):
    f, x = getattr(SEQUENTIAL, name), normal(11, *WIDTHS[name])
    wanted = check_gradient(f, x)
    check_printed(f, x)
    assert_close(chad.value_and_grad(f, (0,), checkpoint=True)(x), wanted)


@pytest.mark.parametrize("name", WIDTHS)
def test_cost_is_linear_and_a_small_multiple(name):
    f = getattr(SEQUENTIAL, name)
    step = chad.value_and_grad(f)
    routes = [f, step, define(step.source), chad.jvp(f), chad.hvp(f)]
    short, long = (
        [operations(each, *[x] * len(each._names)) for each in routes]
        for x in (normal(n, *WIDTHS[name]) for n in (40, 400))
    )
    assert all(at_10n <= 13 * at_n for at_n, at_10n in zip(short, long, strict=True))
    most = 10 if name == "insertion" else 6  # whose `while` runs twice, for the size of its log
    assert all(counts[1] <= most * counts[0] for counts in (short, long))


@pytest.mark.parametrize("name", WIDTHS)
def test_no_step_on_numpy_touches_a_whole_array(name, monkeypatch):
    copied, array = [], np.array

    def counting(value, *rest, **options):
        copied.append(np.size(value))
        return array(value, *rest, **options)

    step, x = chad.grad(getattr(SEQUENTIAL, name), backend="numpy"), normal(400, *WIDTHS[name])
    step(x)
    monkeypatch.setattr(np, "array", counting)
    step(x)
    assert sum(size >= x.size for size in copied) < 20
    inside = (node for node in walk(graph_of(step, x)) if node.depth and node.size >= x.size)
    assert {node.op for node in inside} <= {
        "parameter",
        "result",
        "update",
        "put",
        "scatter",
        "reshape",
    }


@pytest.mark.parametrize("name", ["recurrence", "soft_edit", "pivoting", "insertion", "columns"])
def test_xla_copies_no_whole_array_in_a_loop(name):
    x = normal(500, *WIDTHS[name])
    run, leaves, _ = lowered(chad.grad(getattr(SEQUENTIAL, name)), "jax", x)
    run(leaves)
    region = run.plan(leaves).graph()
    del region.results[1:]  # the lengths
    tracer = Tracer(region, False, Setting(on_cpu=True, tuned=True))
    compiled = jax.jit(tracer, compiler_options=options_for(region))
    with jax.enable_x64(True):
        flag = [np.zeros(2, np.uint8)] * tracer.long
        inner = compiled.lower([x], *flag).compile().as_text().split("ENTRY")[0]
    loop_bodies = re.findall(r"^%(?:wide\.)*region_.*?^}", inner, re.DOTALL | re.MULTILINE)
    assert loop_bodies
    assert not re.search(r"\[(\d+,)*50[01](,\d+)*\]\S* copy\(", "".join(loop_bodies))


def test_recurrent_network_as_a_loop_and_unrolled():
    model, arguments = chad.load(CASES / "loops.ad"), (normal(3, 3), normal(4, 3, 3), normal(3, 3))
    looped, unrolled = (chad.vjp(f, (0, 1, 2)) for f in (model.recurrent, model.unrolled))
    assert_close(looped(*arguments, normal(3, 3)), unrolled(*arguments, normal(3, 3)))
    square = normal(3, 3)
    graphs = [
        list(walk(graph_of(looped, square, normal(n, 3, 3), square, square, backend="jax")))
        for n in (40, 400)
    ]
    assert len(graphs[0]) == len(graphs[1])
    # A count that is a constant is what makes a `lax.scan`.
    assert [node.arguments[0].value for node in graphs[1] if node.op == "repeat"] == [400, 400]


@pytest.mark.parametrize("loop", ["for t < steps", "while t < steps"])
def test_checkpoint_saves_the_root_of_the_length(loop):
    f = define(f"""def f(x: f64[n], steps: i64) -> f64 {{
      sum((loop (t, u) = (0, x) {loop} {{ (t + 1, u with [1:] = sin(u[1:] + u[:n - 1])) }}).1)
    }}""")
    x, step = normal(30), chad.grad(f, checkpoint=True)
    assert_close(step(x, 390), chad.grad(f)(x, 390))
    assert_close(step(x, 0), np.ones(30))
    run, leaves, _ = lowered(step, "numpy", x, 390)
    run(leaves)
    assert max(node.size for node in walk(run.plan(leaves).graph())) <= 64 * 30
    assert max(node.size for node in walk(graph_of(chad.grad(f), x, 390))) >= 8 * 29


VALUES = [
    ("loop s = 0 for i < n { s + x[i] }", 6),
    ("loop s = 7.0 for i < -2 { s + 1 }", 7),
    ("loop s = x[0] while s > 5 { s - 1 }", 1),
    ("(scan s = 0.0 for i < n { (s + x[i], {before: s}) }).1[2].before", 3),
    ("size((scan s = 0.0 for i < n - 3 { (s, x) }).1, 1)", 3),
    ("reduce(max, -inf, x)", 3),
    ("reduce(fn(a, b) { a @ b }, eye(2), for i < n { x[i] * eye(2) })[1, 1]", 6),
    ("match (loop m = None for i < n { Some(x[i]) }) { Some(y) => y, None => 0 }", 3),
    ("x with [1] = 5", [1, 5, 3]),
    ("x with [1:] = 0 with [:1] = x[2:]", [3, 0, 0]),
    ("x with [[0, 0, 2]] = x", [2, 2, 3]),
    ("x with [n:] = 1", [1, 2, 3]),
    ("zeros(2, n) with [:, 1] = x[:2] with [1, 2:] = 9", [[0, 1, 0], [0, 2, 9]]),
    ("(for i < n { 0 }) with [0] = 0.5", [0.5, 0, 0]),
    ("((for i < n { (i, x) }) with [1] = (7, -x))[1]", (7, [-1, -2, -3])),
    ("(for i < 2 { None }) with [1] = Some(x[1])", [None, chad.Some(2)]),
    ("{ let y = x * 2; let z = y with [0] = 0; y + z }", [2, 8, 12]),
    ("{ let a = outer(x, x); let row = a[0]; (a with [0] = 0)[1] + row }", [3, 6, 9]),
    ("for k < n { loop y = x for i < k { y with [i] = k } }", [[1, 2, 3], [1, 2, 3], [2, 2, 3]]),
    ("loop (a, b) = (x, -x) for i < n { (b with [i] = 0, a) }", ([0, -2, 0], [1, 0, 3])),
    ("accum h = 0.0 { loop i = 0 while { h += 1; i < n } { h += x[i]; i + 1 }; }", 10),
    # None of these may run.
    ("if x[0] < 0 { loop y = x[0] while true { y + 1 } } else { 2.0 }", 2),
    ("sum(for i < i64(x[0]) - 1 { loop y = x[0] while y > 0 { y + 1 } })", 0),
    ("loop s = 1.0 for i < i64(x[0]) - 1 { assert x[0] < 0; s + x[n] }", 1),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("body", "wanted"), VALUES)
def test_value(body, wanted, backend):
    f, x = (
        chad.compile(define(f"def f(x: f64[n]) {{ {body} }}"), backend=backend),
        np.arange(1.0, 4),
    )
    assert_close(f(x), wanted)
    assert_close(define(f.source)(x), wanted)
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("backend", BACKENDS)
def test_single_precision_stays_single(backend):
    f = define("def f(x: real[n]) { loop s = 0 for i < n { sin(s) + (x with [0] = 0.5)[i] } }")
    value, slope = chad.value_and_grad(f, backend=backend)(np.ones(3, np.float32))
    assert value.dtype == slope.dtype == np.float32
    assert_close(slope, chad.grad(f)(np.ones(3)), 1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("loop s = n for i < n { s * 0.5 }", "one type, but there are i64 and f64"),
        ("loop s = 0.0 for i < n { (s, s) }", "one type"),
        ("loop s = x for i < n { s[1:] }", "changes size"),
        ("loop s = 0.0 while s { s }", "must be a bool"),
        ("loop f = sin for i < n { cos }", "cannot hold functions"),
        ("scan s = 0.0 for i < n { s }", "next state, output"),
        ("scan s = 0 for i < n { (s + 1, zeros(s)) }", "ragged"),
        ("reduce(1, 0, x)", "must be a function"),
        ("x with [0] = x", "in place of"),
        ("x with [0] = true", "one type"),
        ("arange(n) with [0] = 0.5", "one type"),
        ("x with [0, 0] = 1", "1 axis, but 2 indices"),
        ("x with [-1] = 1", "negative index"),
        ("x with [None] = 1", "new axis"),
    ],
)
def test_refused(body, message):
    with pytest.raises(chad.CompileError, match=rf"<text>:2:\d+: error: .*{message}"):
        chad.parse(f"def f(x: f64[n]) {{\n{body} }}")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sum(x with [k] = 1)", "index out of bounds: 3 on an axis of size 3"),
        ("sum(x with [1:k + 1] = 1)", "slice out of bounds"),
        ("sum(loop s = x for i < 2 { ones(k + 1) * s[0] })", "changes size: 3 against 4"),
        ("(loop (i, s) = (0, 0.0) while s < 1e300 { (i + 1, s + x[i]) }).1", "out of bounds: 3"),
        ("loop s = 0.0 for i < 10 ** 4 { s + x[i] }", "out of bounds: 3"),
        ('loop s = x[0] while true { assert s < 9, "too far"; s + 1 }', "too far"),
    ],
)
def test_fault_while_running(body, message, backend):
    f = chad.compile(define(f"def f(x: f64[n], k: i64) {{\n{body} }}"), backend=backend)
    for route in (f, chad.value_and_grad(f)):
        with pytest.raises(chad.RunError, match=rf"<text>:2:\d+: error: .*{message}"):
            route(np.ones(3), 3)


@pytest.mark.parametrize("name", ["recurrence", "soft_edit", "triangular", "pivoting"])
def test_no_rewrite_makes_an_update_copy(name):
    function = chad.grad(getattr(SEQUENTIAL, name))._recipe.program().function
    top = set(function.body.statements)
    assert all(each.statement in top or not each.owned for each in Ownership(function.body).copies)


def test_explain(tmp_path):
    (tmp_path / "f.ad").write_text("""def f(x: f64[n]) {
      let y = for i < n { x[i] * x[i] };
      let z = y with [0] = 1;
      let w = loop w = z for i < n { w with [i] = sin(w[0]) };
      y * w
    }""")
    result = command("run", tmp_path / "f.ad", "--explain", "x=[0, 0]", "--backend", "numpy")
    assert result.stdout.startswith("[0.0")
    assert [line.split("f.ad:")[1] for line in result.stderr.splitlines()] == [
        "2:15: note: this `for` is vectorised",
        "3:15: note: this update copies `y`, because line 5 still reads it",
        "4:15: note: this loop is not vectorised, since each step needs the one before",
    ]


@pytest.mark.parametrize("backend", BACKENDS)
def test_interrupt_stops_an_endless_loop(backend, tmp_path):
    (tmp_path / "f.ad").write_text("def f(x: f64) { loop y = x while y < 2 { sin(y) } }")
    arguments = ["-m", "chad", "run", "f.ad", "x=1", "--explain", "--backend", backend]
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert "not vectorised" in process.stderr.readline()
            time.sleep(3)  # most likely in the loop by now, though any moment must do
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (130, "interrupted\n")
        finally:
            process.kill()


@pytest.mark.parametrize("loop", ["while y < 2", "for i < 10 ** 15"])
def test_interrupt_stops_jax_itself(loop):
    f = chad.compile(define(f"def f(x: f64) {{ loop y = x {loop} {{ sin(y) }} }}"), backend="jax")
    before = set(threading.enumerate())
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.alarm(3)
            f(1.0)
    finally:
        signal.signal(signal.SIGALRM, handler)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_ragged_updates_under_a_while_under_a_loop():
    f = define("""def f(x: f64[3]) {
      sum(sin(grad(fn(v) { sum(sin(loop v = v for i < 3 {
        (loop (k, v) = (0, v) while k < 3 and (k == 0 or v[k] > 0.137) {
          (k + 1, loop v = v for j < 3 { v with [:2 - j] = sin(v[i] + v[:2 - j]) })
        }).1
      })) }, x)))
    }""")
    chad.grad(f)._recipe.program(trace=lambda stage, function: verify(function))
    check_gradient(f, normal(3), backends=("reference", "numpy"))


def test_a_value_is_lifted_out_of_two_loops_and_the_guard_of_one():
    f = define("""def f(x: f64[n], at: i64[m]) {
      let (u, b) = loop (u, b) = (x, x) for i < n {
        let u = u with [i] = sin(u[i]);
        (u, loop b = b for j < n { b with [j] = sin(max(x)) + sum(sin(u[at])) })
      };
      sum(u * b)
    }""")
    chad.grad(f)._recipe.program(trace=lambda stage, function: verify(function))
    check_gradient(f, normal(4), np.array([0, 1, 1]), backends=("reference",))
