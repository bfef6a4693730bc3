"""Where Python raises, a compiled function raises an error that is also of Python's class."""

import importlib.util
import pickle

import jax
import numpy as np
import pytest
import scipy.linalg
from support import BACKENDS

import chad

X = np.array([1.0, -2.0, 3.0])


class NegativeError(Exception):
    def __init__(self, value, hint):
        super().__init__(f"{value}: {hint}")


def own_class(x):
    if x[1] < 0:
        raise NegativeError(x[1], "too small")
    return x[0]


def singular(x):
    if x[1] < 0:
        raise np.linalg.LinAlgError
    return x[0]


def asserts(x):
    assert x[1] > 0
    return x[0]


def unbound(x):
    if x[1] > 0:
        y = x[0]
    return y


RAISING = [
    own_class,
    singular,
    asserts,
    unbound,
    lambda x: x[int(x[2])],
    lambda x: x[x > 0] + x,
    lambda x: np.max(x[x > 9]),
    lambda x: {"a": x}["b"],
    lambda x: (x, x)[2],
    lambda x: float(x[0]).sum(),
    lambda x: range(x[0]),
]


@pytest.mark.parametrize("backend", BACKENDS)
def test_errors_have_pythons_class(backend):
    for function in RAISING:
        with pytest.raises(Exception) as wanted:
            function(X)
        with pytest.raises(wanted.type) as raised:
            chad.compile(function, backend=backend)(X)
        assert isinstance(raised.value, chad.Error)
        assert raised.value.location.source.name == __file__


def test_an_error_crosses_processes():
    with pytest.raises(chad.RunError) as raised:
        chad.compile(singular)(X)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, chad.RunError) and isinstance(copy, np.linalg.LinAlgError)
    assert str(copy) == str(raised.value)


@pytest.mark.parametrize("x", [2.0, X])
def test_a_traced_argument_gets_advice(x):
    with pytest.raises(chad.InputError, match="to_jax"):
        jax.jit(chad.grad(lambda x: np.sum(x**3)))(x)


PACKAGE = """\
def energy(x):
    return 2 * _phase(x)


def _phase(x):
    return [1.0, 2.0][x[0]]
"""


@pytest.mark.parametrize("folder", ["src", "site-packages"])
def test_a_refusal_inside_a_call_shows_the_calls_that_lead_there(folder, tmp_path):
    (file := tmp_path / folder / "waves.py").parent.mkdir()
    file.write_text(PACKAGE)
    spec = importlib.util.spec_from_file_location("optics.waves", file)
    spec.loader.exec_module(waves := importlib.util.module_from_spec(spec))

    def loss(x):
        return waves.energy(x)

    with pytest.raises(chad.CompileError, match="integer") as raised:
        chad.grad(loss)(X)
    headline, *_, title, first, second = str(raised.value).splitlines()
    assert headline.startswith(f"{file}:6:12: error: ")
    assert [title, first, second] == [
        "These calls lead there:",
        f"  {__file__}:{loss.__code__.co_firstlineno + 1}:16: calls `optics.waves.energy`",
        f"  {file}:2:16: calls `optics.waves._phase`",
    ]
    advice = ("inside `optics.waves.energy`", "`chad.custom_vjp`", "`chad.stop_gradient`")
    assert [each in headline for each in advice] == [folder == "site-packages"] * 3


def test_a_refusal_inside_scipy_is_reported_at_the_call_with_its_full_name():
    def lowest(x):
        return scipy.linalg.schur(np.outer(x, x))[0][0, 0]

    with pytest.raises(chad.CompileError, match=r"reaches `scipy\.linalg\.schur`") as raised:
        chad.grad(lambda x: 2 * lowest(x))(X)
    place, ((called_at, name),) = raised.value.location, raised.value.calls
    assert (place.source.name, place.line) == (__file__, lowest.__code__.co_firstlineno + 1)
    assert called_at.line == place.line + 3 and name.endswith(".lowest")
