"""Python functions from the outside: signatures, globals, derivatives and the command line."""

import dataclasses
import json
import linecache
from typing import NamedTuple

import numpy as np
import pytest
from support import assert_close, command, define, normal

import chad
from chad.lang import ir
from chad.lang.python import entry

RATE, TABLE = 2.0, np.array([1.0, 2.0])


def uses_globals(x):
    return RATE * np.sum(TABLE) * x


def test_a_changed_global_is_seen(monkeypatch):
    slope = chad.grad(uses_globals, backend="native")
    assert [slope(1.0) for _ in range(3)] == [6, 6, 6]
    for rate in (3.0, 4.0, 5):
        monkeypatch.setitem(globals(), "RATE", rate)
        assert slope(1.0) == 3 * rate
    monkeypatch.setitem(globals(), "TABLE", np.ones(4))
    assert slope(1.0) == 20
    TABLE[0] = 2
    assert slope(1.0) == 25


def test_a_changed_closure_is_seen():
    inner, power = np.sin, 2
    f = chad.compile(lambda x: inner(x) ** power)
    assert_close(f(1.0), np.sin(1) ** 2)
    inner, power = np.cos, 3
    assert_close(f(1.0), np.cos(1) ** 3)


def test_one_reading_serves_every_size(monkeypatch):
    readings, read = [], entry.read
    monkeypatch.setattr(entry, "read", lambda *given: readings.append(1) or read(*given))
    slope = chad.grad(lambda x, n: sum(x[i] ** 2 for i in range(n)), backend="numpy")
    for n in (2, 5, 9):
        assert_close(slope(normal(n), n), 2 * normal(n))
    assert len(readings) == 1
    assert slope(np.ones(3, np.float32), 3).dtype == np.float32
    assert len(readings) == 2


def test_an_integer_has_no_gradient():
    with pytest.raises(chad.Error, match="pass a float"):
        chad.grad(lambda x: x * x)(3)


def test_source_from_the_prompt_and_from_a_notebook(monkeypatch):
    text, names = "def f(x):\n    return x ** 3\n", {}
    exec(compile(text, "<stdin>", "exec"), names)
    assert chad.grad(names["f"])(2.0) == 12
    cell = "<ipython-input-1-abc>"  # as IPython registers a cell
    monkeypatch.setitem(linecache.cache, cell, (len(text), None, text.splitlines(True), cell))
    exec(compile(text, cell, "exec"), names)
    assert chad.grad(names["f"])(2.0) == 12


def test_arguments_that_share_written_memory_are_refused():
    def f(a, b):
        a[0] = 5.0
        return b[0]

    x = np.zeros(2)
    assert chad.compile(f)(x, x.copy()) == 0
    with pytest.raises(chad.InputError, match="share memory"):
        chad.compile(f)(x, x)


def test_a_container_that_is_passed_twice_and_written_is_refused():
    def f(a, b):
        a[0] = 5.0
        return b[0] + outside[0]

    for each in ([1.0], {0: 1.0}):
        outside = each
        other = outside.copy()
        assert chad.compile(f)(other, other.copy()) == 2
        for arguments in ((other, other), (outside, other)):
            with pytest.raises(chad.InputError, match="share memory"):
                chad.compile(f)(*arguments)


class Layer(NamedTuple):
    w: np.ndarray
    b: float


@dataclasses.dataclass
class Model:
    layers: list
    extra: dict


def test_the_gradient_has_the_structure_of_its_argument():
    def f(model):
        return sum(np.sum(each.w) * each.b for each in model.layers) * model.extra["times"]

    found = chad.grad(f)(Model([Layer(np.ones(2), 3.0)], {"times": 2}))
    assert (type(found), type(found.layers[0]), found.extra) == (Model, Layer, {"times": None})
    assert_close(found.layers[0], (np.full(2, 6), 4))


def test_every_derivative_agrees_with_the_text():
    def f(x, y):
        return np.sum(np.sin(x) * y**2) * x[0], x * 2

    text = define("def f(x: f64[n], y: f64[n]) { (sum(sin(x) * y ** 2) * x[0], x * 2) }")
    x, y = normal(3), normal(4)[1:]
    for derive, seeds in [
        (chad.grad, []),
        (chad.value_and_grad, []),
        (chad.vjp, [2.0]),
        (chad.jvp, [(y, x)]),
        (chad.hvp, [(y, x)]),
        (chad.jacobian, []),
        (chad.hessian, []),
    ]:
        found, wanted = (derive(each, ("x", 1), has_aux=True)(x, y, *seeds) for each in (f, text))
        assert_close(found, wanted)


def sums(x, at):
    total = 0.0
    for i in range(len(x)):
        total += x[i] ** 2
    return total


def fills(x, at):
    y = np.zeros(len(x))
    for i in range(len(x)):
        y[i] = x[i] * x[at[i]]
    return y


def scatters(x, at):
    y = np.zeros(len(x))
    for i, each in enumerate(x):
        y[at[i]] += each
    return y


def carries(x, at):
    y = np.zeros(len(x))
    for i in range(len(x)):
        y[i] = y[at[i]] + x[i]
    return y


@pytest.mark.parametrize("f", [sums, fills, scatters, carries])
def test_only_a_loop_that_needs_its_order_keeps_it(f):
    compiled, arguments = chad.compile(f), (normal(3), np.array([2, 0, 0]))
    assert_close(compiled(*arguments), f(*arguments))
    body = compiled._printable(compiled._latest.call).program().function.body
    assert any(isinstance(each.op, ir.Loop) for each in body.walk()) == (f is carries)


SCRIPT = """
import numpy as np
print("loading")

def loss(w, x, n, *, scale=1.0):
    return scale * np.sum((x @ w) ** n)

def rows(w):
    return w * w

if __name__ == "__main__":
    raise SystemExit(3)
"""


def test_commands_take_a_python_function(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    (table := tmp_path / "x.csv").write_text("1.0,2\n3,4\n")
    given = ["w=[1.0, 0]", f"x=@{table}", "n=2"]
    assert command("run", f"{script}:loss", *given, "scale=2").stdout == "20.0\n"
    wanted = {"value": 10, "grad": {"w": [20, 28]}}
    assert (
        json.loads(command("run", f"{script}:loss", "--grad", "--wrt=w", *given).stdout) == wanted
    )
    command("grad", f"{script}:loss", "--wrt=w", *given, "-o", tmp_path / "out.ad")
    assert json.loads(command("run", tmp_path / "out.ad", *given, "scale=1").stdout) == wanted
    found = command("run", script, "--grad", "w=[1.0, 2.0]", "--cotangent=[1, 3]")
    assert json.loads(found.stdout)["grad"] == {"w": [2, 12]}
    assert "ct: f64[n]" in command("grad", script, "w=[1.0, 2.0]").stdout


@pytest.mark.parametrize(
    ("text", "name", "given", "words"),
    [
        (SCRIPT, "lose", [], "did you mean `loss`"),
        (SCRIPT, "rows", [], "no value is given for `w`"),
        (SCRIPT, "rows", ["w=[1, 2]"], "pass a float"),
        ("x = 1\ny = x / 0\n", "f", [], "script.py:2:1: error: importing this file raised Zero"),
        ("x = 1\ndef f(:\n", "f", [], "script.py:2:1: error: importing this file raised Syntax"),
    ],
)
def test_faults_in_a_python_file(text, name, given, words, tmp_path):
    (script := tmp_path / "script.py").write_text(text)
    done = command("grad", f"{script}:{name}", *given)
    assert (done.exit_code, words in done.stderr) == (1, True), done.stderr
