"""The reader's work grows with the text of a function, and not with its steps or its nesting."""

import runpy

import numpy as np
import pytest
import python_loops
from python_cases import CASES
from support import assert_close

import chad
from chad.lang import ir, limits
from chad.lang.python import entry
from chad.lang.python.reader.calls import Calls

X = np.array([0.3, 0.8])


@pytest.fixture
def written(tmp_path):
    def written(*lines, before=""):
        body = "".join(f"    {each}\n" for each in lines)
        (tmp_path / "f.py").write_text(f"import numpy as np\n{before}\ndef f(x):\n{body}")
        return runpy.run_path(tmp_path / "f.py")["f"]

    return written


def count_calls(monkeypatch, owner, name, wanted=lambda *given: True):
    calls, method = [], getattr(owner, name)

    def counting(*given, **named):
        calls.extend([None] * wanted(*given))
        return method(*given, **named)

    monkeypatch.setattr(owner, name, counting)
    return calls


@pytest.mark.parametrize(
    "step",
    [
        ["y = y * G[{k}]"],
        ["for v in x:", "    last{k} = np.sin(v * y)", "y = last{k}"],
        ["total = 0", "for v in x:", "    total = total + np.sin(v * y)", "y = total"],
        ["for i in range(2):", "    y = (np.sin, np.cos)[i](y)"],
    ],
    ids=["globals", "variables that outlive loops", "peeled loops", "unrolled loops"],
)
def test_a_function_is_read_a_few_times(step, written, monkeypatch):
    lines = [line.format(k=k) for k in range(20) for line in step]
    f = written(
        "y = x", *lines, "return y", before="G = [np.full(2, 1 + k / 9) for k in range(20)]"
    )
    readings = count_calls(monkeypatch, entry._Try, "reading")
    assert_close(chad.compile(f)(X), f(X))
    assert len(readings) <= 3


@pytest.mark.parametrize("innermost", ["s += np.cos(x[i0])", "s = np.cos(s + x[i0])"])
def test_a_nest_is_not_read_again_for_each_level(innermost, written, monkeypatch):
    depth = 8
    heads = ["    " * k + f"for i{k} in range(len(x)):" for k in range(depth)]
    f = written("s = 0", *heads, "    " * depth + innermost, "return s")
    visits = count_calls(monkeypatch, Calls, "call", lambda _, callee, *rest: callee is np.cos)
    assert_close(chad.compile(f)(X), f(X))
    assert len(visits) <= 3 * depth


def test_reading_again_and_again_is_refused_at_a_line(written, monkeypatch):
    monkeypatch.setattr(limits, "GROWTH", 1000)
    monkeypatch.setattr(limits, "GROWTH_PER_EXPRESSION", 0)
    names = [f"axis{k}" for k in range(40)]
    lines = [f"x = np.cumsum(x, {each})" for each in names]
    f = written(f"x, {', '.join(names)} = x", *lines, "return x")
    with pytest.raises(
        chad.CompileError, match=r"f\.py:\d\d:\d+: error: reading this function again"
    ):
        chad.compile(f)((X, *[0] * len(names)))


@pytest.mark.parametrize(
    "name",
    ["appends", "concatenates", "stacks_rows", "stacks_columns", "convolves", "swaps", "rotates"],
)
def test_growing_and_swapped_arrays_stay_loops(name):
    function, arguments = CASES[getattr(python_loops, f"long_loop_{name}").__name__]
    variant, _ = chad.compile(function)._variant(arguments, {})
    statements = list(variant.reading.program.function.body.walk())
    assert any(isinstance(each.op, ir.Loop) for each in statements)
    assert len(statements) < 150


def test_an_append_writes_only_what_is_new():
    variant, _ = chad.compile(python_loops.long_loop_appends)._variant([X], {})
    (loop,) = (it for it in variant.reading.program.function.body.walk() if type(it.op) is ir.Loop)
    updates = [each.op for each in loop.children() if isinstance(each.op, ir.Update)]
    assert [each.value.shape for each in updates] == [(ir.ONE,)]
