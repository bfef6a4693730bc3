"""The text that is read must be the function that Python would call, here or in another process."""

import copy
import functools
import importlib
import inspect
import linecache
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support import ROOT, assert_close, command

import chad
from chad.lang.python.capture import source

X = np.array([1.0, 2, 3])


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Write a module whose function gives an expression, and import it if it is new."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(expression):
        (path := tmp_path / "edited.py").write_text(
            f"import numpy as np\ndef f(x):\n {expression}\n"
        )
        os.utime(path, (1e9, 1e9))  # so that only the text tells the versions apart
        importlib.invalidate_caches()
        return importlib.import_module("edited")

    yield write
    del sys.modules["edited"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return np.sum(np.log(x + 1))", "return np.sum(np.log(x) + 1)"),
        ("return np.sum(x**2)", "return np.sum(x)**2"),
        ("return 2 * x[0]", "return 3 * x[0]"),
        ("return x[0] if x[1] > 0 else x[2]", "return x[0] if not x[1] > 0 else x[2]"),
        ("return len(x) in {1, 3}", "return len(x) in {1, 2}"),
        ("return sum(x[:2])", "return sum(x[2:])"),
    ],
)
def test_an_edited_file(before, after, written):
    old = written(before).f
    module = written(after)
    if any(each in before for each in (" if ", " in ", ":")):  # whose bytecode is not read
        with pytest.raises(chad.CompileError, match="has changed since"):
            chad.compile(old)
    else:
        assert chad.compile(old)(X) == old(X)
    new = importlib.reload(module).f
    assert chad.compile(new)(X) == new(X)


def test_a_function_outlives_its_text(written):
    old = chad.compile(written("return np.sum(x**2)").f)
    new = chad.compile(importlib.reload(written("return np.sum(x)**2")).f)
    assert (old(X), new(X)) == (14, 36)


def test_spaces_and_comments_are_no_edit(written):
    old = written("return np.sum(x**2)").f
    written("# squares\n return np.sum(x ** 2)  # of each")
    assert chad.compile(old)(X) == 14


def test_a_function_whose_asserts_pytest_has_rewritten():
    def checked(x):
        assert x[0] > 0
        return x[1]

    assert chad.compile(checked)(X) == 2


def test_lambdas_on_one_line():
    first, second, outer = lambda x: 1, lambda x: 2, lambda x, g=lambda x: 3: lambda x: 4
    found = [chad.compile(each)(0.0) for each in (first, second, outer(0), outer.__defaults__[0])]
    assert found == [1, 2, 4, 3]


def run_script(folder, text, *flags):
    (folder / "script.py").write_text(textwrap.dedent(text))
    command = [sys.executable, *flags, folder / "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_options_of_the_interpreter(tmp_path):
    text = """
        import chad
        square, cube = lambda x: x**2, lambda x: x**3
        def checked(x):
            assert x < 0
            return x
        print(chad.grad(square)(2.0), chad.grad(cube)(2.0), chad.grad(checked)(2.0))
    """
    assert run_script(tmp_path, text, "-X", "no_debug_ranges", "-O") == "4.0 12.0 1.0\n"


def test_a_cell_that_is_compiled_one_statement_at_a_time(monkeypatch):
    import __future__

    import ast

    text = "import math\ndef f(x):\n  def g(y: float): return math.sin(y)\n  return g(x)\n"
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, text.splitlines(True), "<cell>"))
    names, flags = {}, __future__.annotations.compiler_flag
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec", flags), names)
    assert chad.grad(names["f"])(0.0) == 1


# Decorators


def scaled(x, k=1.0):
    return k * x


@functools.wraps(scaled)
def own_default(x, k=10.0):
    return scaled(x, k)


@functools.wraps(scaled)
def own_setting(*arguments, **options):
    options.setdefault("k", 10.0)
    return scaled(*arguments, **options)


@functools.wraps(scaled)
def supplied(x):
    return scaled(x, 10.0)


class Counting:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, *arguments):
        return self.__wrapped__(*arguments, k=10.0)


@pytest.mark.parametrize("function", [own_default, own_setting, supplied, Counting(scaled)])
def test_a_decorator_has_its_own_defaults(function):
    assert chad.grad(function)(1.0) == chad.grad(function, "x")(1.0) == 10


def test_a_decorator_lends_its_names_only_to_a_call_that_fits():
    @functools.wraps(lambda k, x, y: None)
    def shifted(*arguments):
        return 2 * arguments[0] + 3 * arguments[1]

    assert chad.grad(own_setting, "k")(2.0, k=5.0) == chad.grad(own_setting, 1)(2.0, k=5.0) == 2
    assert chad.grad(shifted, 1)(1.0, 1.0) == 3
    for function in (chad.grad(shifted, "x"), lambda x, y: chad.grad(shifted, "x")(x, y)):
        with pytest.raises(chad.Error, match="as a position"):
            chad.compile(function)(1.0, 1.0)


def test_the_command_leaves_defaults_to_the_decorator():
    assert command("run", f"{__file__}:own_setting", "x=1.0").stdout == "10.0\n"


def test_changed_defaults_are_seen():
    def function(x, k=2.0, *, m=1.0):
        return k * m * x

    slope, fixed = chad.grad(function), functools.partial(function, k=5.0)
    assert [slope(1.0) for _ in range(3)] == [2, 2, 2]
    function.__defaults__ = (3.0,)
    assert slope(1.0) == 3
    function.__kwdefaults__["m"] = 2.0
    assert slope(1.0) == 6
    assert (slope := chad.grad(fixed))(1.0) == 10
    fixed.keywords["k"] = 7.0
    assert slope(1.0) == 14


def test_signatures():
    assert str(inspect.signature(chad.grad(scaled))) == "(x, k=1.0)"
    assert str(inspect.signature(chad.jvp(scaled))) == "(x, k, dx)"
    model = chad.parse("def f(w: f64, b: f64) -> f64 { w * b }")
    assert str(inspect.signature(chad.vjp(model.f))) == "(w, b, ct)"


# Pickling


@chad.function(backend="native")
def decorated(x):
    return np.sum(x**2)


class Model:
    @chad.function
    def loss(self, x):
        return np.sum(x**2)


def squares(x):
    return np.sum(x**2)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
def test_functions_pickle_and_copy_after_use(duplicate):
    module = chad.parse("def squares(x: f64[n]) -> f64 { sum(x ** 2) }")
    for function in (
        chad.compile(squares),
        decorated,
        module.squares,
        functools.partial(Model.loss, None),
    ):
        slope = chad.grad(function)
        function(X), slope(X), slope(X)
        assert duplicate(duplicate(function))(X) == 14
        assert_close(duplicate(slope)(X), 2 * X)
    assert duplicate(module).squares(X) == 14
    mixture = chad.grad(chad.load(ROOT / "examples" / "mixture.ad").loss)
    assert duplicate(mixture).source == mixture.source


def test_a_notebooks_gradient_runs_in_another_process(tmp_path):
    text = f"""
        import linecache, cloudpickle, chad
        for number, cell in enumerate([
            "class Gain:\\n  def of(self, x): return 3 * x",
            "password = 'secret'",
            "gain = Gain()\\ndef helper(x): return gain.of(x)",
            "@chad.function\\ndef f(x): return helper(x) * x",
        ]):
            name = f"<cell {{number}}>"
            linecache.cache[name] = (0, None, cell.splitlines(True), name)
            exec(compile(cell, name, "exec"))
        open({str(tmp_path / "slope")!r}, "wb").write(cloudpickle.dumps(chad.grad(f)))
    """
    run_script(tmp_path, text)
    assert b"secret" not in (stored := (tmp_path / "slope").read_bytes())
    assert pickle.loads(stored)(2.0) == 12


def test_only_a_part_of_a_long_file_is_parsed(written):
    padding = "".join(f"\n\ndef other{k}(x):\n return x + {k}\n" for k in range(3000))
    module = written(f"return np.sum(x * other2999(x))\n{padding}")
    assert "other7" not in source.read(module.f, None)[1].source.text
    assert chad.grad(module.f, backend="numpy")(np.ones(1)) == 3001
