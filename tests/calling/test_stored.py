"""A new process takes a Python function's program from the cache, but only if it is the same one.

Running a text again in a new module makes all its objects anew, as a new process does.
"""

import itertools
import linecache
import re
import sys
import textwrap
import types

import numpy as np
import pytest
from support import assert_close, script

import chad
from chad._calling.pipeline import Recipe
from chad.interp import cache
from chad.lang.python import entry

X = np.array([0.5, 1.5, 2.0])
_CELLS = itertools.count()
HEAD = """
import abc, builtins, collections, dataclasses, enum, fractions, functools, math, types, typing
import chad, numpy as np, scipy.constants, scipy.stats
"""

# Each `<a|b>` is something outside `f` that differs between two runs.
CHANGES = {
    "a float": "K = <2.0|3.0>\ndef f(x): return K * x",
    "the sign of a zero": "K = <0.0|-0.0>\ndef f(x): return np.copysign(x, K)",
    "the type of a number": "K = <np.float32|np.float64>(0.1)\ndef f(x): return x * (K / 3)",
    "a callee": "def g(x): return x <*|+> 3\ndef f(x): return g(x)",
    "a slice": "def g(x): return x[<1|2>:][:, None].sum()\ndef f(x): return x[:2] * g(x)",
    "a library function": "g = np.<sin|cos>\ndef f(x): return g(x)",
    "a method of a ufunc": "g = np.<add|multiply>.outer\ndef f(x): return g(x, x)",
    "a default": "def g(x, k=<2|3>): return k * x\ndef f(x): return g(x)",
    "a new default": "def g(x, k<|=2>): return k * x\ndef f(x): return g(x) if x[0] > 0 else x",
    "a keyword's default": "def g(x, *, k=<2|3>): return k * x\ndef f(x): return g(x)",
    "a closure": "def make(k): return lambda x: k * x\nf = make(<2|3>)",
    "a partial": "def g(x, k): return k * x\nf = functools.partial(g, k=<2|3>)",
    "a shadowed built-in": "<_|abs> = np.sin\ndef f(x): return abs(x)",
    "an item": "D = {'a': [1, <2|3>]}\ndef f(x): return D['a'][1] * x",
    "the order of a dict": "D = dict(<a=1, b=2|b=2, a=1>)\ndef f(x): return [*D.values()][0] * x",
    "a set": "S = {<1|2>}\ndef f(x): return x * (1 in S)",
    "a frozen set": "S = frozenset([<1|2>])\ndef f(x): return x * (1 in S)",
    "a counter": "C = collections.Counter('<a|aa>')\ndef f(x): return x * C['a']",
    "an array's dtype": "W = np.ones(3, <int|float>)\ndef f(x): return x + np.full_like(W, 0.5)",
    "a constant that becomes an array": "W = <2.0|np.arange(3.0)>\ndef f(x): return W * x",
    "a namespace": "N = types.SimpleNamespace(k=<2|3>)\ndef f(x): return N.k * x",
    "a cached function": """
        K = <2|3>
        @functools.cache
        def g(): return K
        def f(x): return g() * x""",
    "a patched library": "scipy.constants.of_a_test = <2|3>\n"
    "def f(x): return scipy.constants.of_a_test * x",
    "a distribution": "law = scipy.stats.norm.<pdf|cdf>.__name__\n"
    "def f(x): return getattr(scipy.stats.norm, law)(x)",
    "which objects are the same": "A = object(); B = <A|object()>\ndef f(x): return x * (A is B)",
    "an attribute": "class M: pass\nm = M(); m.k = <2|3>\ndef f(x): return m.k * x",
    "a base class": """
        class A:
            def g(self, x): return 2 * x
        class B:
            def g(self, x): return 3 * x
        class M(<A|B>): pass
        m = M()
        def f(x): return m.g(x)""",
    "a class's ancestry": """
        class A: pass
        class M(<A|object>): pass
        def f(x): return x * isinstance(M(), A)""",
    "a registered class": """
        class A(abc.ABC): pass
        <A.register|str>(np.ndarray)
        def f(x): return x * isinstance(x, A)""",
    "a property": """
        class M:
            k = property(lambda self: <2|3>)
        m = M()
        def f(x): return m.k * x""",
    "a static method": """
        class M:
            g = <staticmethod|classmethod>(lambda *given: len(given))
        def f(x): return M.g(x) * x""",
    "the fields of a named tuple": """
        P = collections.namedtuple('P', '<a b|b a>')
        def f(x): return P(x, 2 * x).a""",
    "the fields of a dataclass": """
        P = dataclasses.make_dataclass('P', list('<ab|ba>'))
        def f(x): return P(x, 2 * x).a""",
    "a default factory": """
        @dataclasses.dataclass
        class P:
            k: float = dataclasses.field(default_factory=lambda: <2.0|3.0>)
        def f(x): return P().k * x""",
    "a frozen dataclass": """
        @dataclasses.dataclass(frozen=<False|True>)
        class P:
            k: float
        def f(x):
            p = P(1.0)
            if x[0] > 0: p.k = 2.0
            return p.k * x""",
    "an enum's value": """
        E = enum.IntEnum('E', {'A': <2|3>})
        def f(x): return x * (E.A + 1)""",
    "a key's contents": """
        @dataclasses.dataclass(frozen=True)
        class Key:
            k: int
        D, KEY = {Key(0): 2.0, Key(1): 3.0}, Key(<0|1>)
        def f(x): return D[KEY] * x""",
    "a fraction": "Q = fractions.Fraction(1, <2|3>)\ndef f(x): return (Q * 1.0) * x",
    "an inner derivative": """
        def g(x): return np.sum(x ** <2|3>)
        slope = chad.grad(g)
        def f(x): return slope(x)""",
    "a .ad function": """
        g = chad.parse('def g(x: f64[n]) { x * <2|3> }').g
        def f(x): return g(x)""",
    "the class of an exception": """
        class Fault(<ValueError|KeyError>): pass
        def f(x):
            if x[0] > 0: raise Fault()
            return x""",
}


@pytest.fixture
def run(monkeypatch):
    """Return a function that runs a text as a notebook's cell, under a new name each time."""

    def run(text):
        module, file = types.ModuleType("notebook"), f"<cell {next(_CELLS)}>"
        text = HEAD + textwrap.dedent(text)
        monkeypatch.setitem(linecache.cache, file, (0, None, text.splitlines(True), file))
        monkeypatch.setitem(sys.modules, "notebook", module)
        exec(compile(text, file, "exec"), vars(module))
        return module

    return run


@pytest.fixture
def work(monkeypatch):
    """Return a list that gets the name of each stage of compiling that runs."""
    done = []

    def count(owner, name):
        stage = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *it, **by: done.append(name) or stage(*it, **by))

    count(entry, "read")
    count(Recipe, "program")
    return done


def outcome(function):
    try:
        return np.asarray(function(X)).tolist()
    except Exception as error:
        return [isinstance(error, each) for each in (ValueError, KeyError, TypeError)]


@pytest.mark.parametrize("name", CHANGES)
def test_a_stored_program_serves_only_the_same_outside(name, run, work):
    def compared(choice):
        f = run(re.sub(r"<([^<>|\n]*)\|([^<>|\n]*)>", rf"\{choice}", CHANGES[name])).f
        wanted = outcome(f)
        work.clear()
        assert_close(outcome(chad.compile(f, backend="numpy")), wanted)
        return wanted

    first, second = compared(1), compared(2)
    assert first != second and "read" in work
    for choice in (1, 2):
        compared(choice)
        assert not work


MODEL = """
    W = np.array([1.0, 2.0, 3.0])
    class Fault(ValueError): pass
    @dataclasses.dataclass
    class Result:
        total: float
        label: str
    def f(x, k=1):
        if x[0] < 0:
            raise Fault("below zero")
        return Result(np.sum(W * x**2) * np.linalg.det(np.diag(x)) + x[k], "done")
    def loss(x): return f(x).total
"""


def test_a_stored_program_has_the_new_files_classes_and_arrays(run, work):
    chad.compile(run(MODEL).f)(X)
    module = run(MODEL)
    work.clear()
    module.W *= 2
    compiled = chad.compile(module.f)
    found = compiled(X)
    assert (type(found), found.label) == (module.Result, "done")
    assert_close(found.total, module.f(X).total)
    with pytest.raises(module.Fault, match=re.escape(f"{module.f.__code__.co_filename}:13:")):
        compiled(-X)
    assert not work


def test_a_stored_reading_is_guarded_like_any_other(run):
    for _ in range(2):
        module = run("K = 2.0\ndef f(x): return K * x")
        compiled = chad.compile(module.f)
        for module.K in (2.0, 2.0, 3.0, 4.0):
            assert_close(compiled(X), module.K * X)


def test_other_sizes_need_a_reading_but_no_differentiating(run, work):
    text = "def f(x): return np.sum(np.sin(x))"
    chad.grad(run(text).f)(X)
    assert_close(chad.grad(run(text).f)(np.zeros(5)), np.ones(5))
    assert work == ["read", "program", "read"]


def test_each_kind_of_derivative_is_stored_apart(run):
    f = run("def f(x, y): return np.sum(x * y**2)").f
    assert_close(chad.grad(f)(X, X), X**2)
    assert_close(chad.grad(f, 1)(X, X), 2 * X**2)
    assert_close(chad.hessian(f, 1)(X, X), np.diag(2 * X))


def test_a_fit_is_not_compiled_twice(run, work):
    fits = []
    for _ in range(2):
        work.clear()
        fits.append(chad.fit(run(MODEL).loss, X, steps=3))
    assert not work and repr(fits[0]) == repr(fits[1])


def test_a_damaged_entry_is_compiled_again(run):
    wanted = chad.grad(run(MODEL).loss)(X)
    for file in cache.folder().iterdir():
        file.write_bytes(file.read_bytes()[:-5])
    assert_close(chad.grad(run(MODEL).loss)(X), wanted)


def test_explain_names_what_differs_from_the_stored_run(run):
    chad.compile(run("K = 2\ndef f(x): return K * x").f)(X)
    notes = chad.compile(run("K = 3\ndef f(x): return K * x").f)._explanation([X], {})
    assert ":5:18: note: the function was read again, since `K` differs" in notes[0]


def test_a_second_process_needs_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CHAD_CACHE_DIR", str(tmp_path / "cache"))
    text = """
        import os, sys
        def f(a): return np.sum(np.sort(np.linalg.solve(a, a[0]))) * np.finfo(float).eps
        if is_second := os.path.exists(os.environ["CHAD_CACHE_DIR"]):
            import chad.lang.python.entry, chad._calling.pipeline
            del chad.lang.python.entry.read, chad._calling.pipeline.Recipe.program
        slope = chad.grad(f, backend="native")
        assert slope(np.eye(3)).any()
        assert is_second or slope.source
        assert "lark" not in sys.modules
        assert ("chad.interp.native.kernel" in sys.modules) != is_second
    """
    script(tmp_path, text)
    script(tmp_path, text)
