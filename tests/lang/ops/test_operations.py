"""Check every record in the table of operations, on every back end and to second order.

The cases are made from the table, so a new record is covered at once.
"""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    BACKENDS,
    assert_close,
    check_gradient,
    check_printed,
    define,
    float_positions,
    normal,
)

import chad
from chad.lang.ops import eigenvalues, equations, factors, singular_values, solver_warnings
from chad.lang.ops.operations import OPERATIONS

SIZE = 3


def on_each(operation, body, outer=""):
    """Define a function that evaluates `body` for the `found` of each member of a batch."""
    parameters = [
        f"{each.name}: {'f64' if each.is_float else 'i64'}[{', '.join(['count', *each.sizes])}]"
        for each in operation.takes
    ]
    given = ", ".join(f"{each.name}[k]" for each in operation.takes)
    loop = f"for k < count {{ let found = {operation.name}({given}); {body} }}"
    return define(f"def f({', '.join(parameters)}) {{ {outer}({loop}) }}")


def smooth_total(operation):
    """Define a float function of all the results. It is even, since their signs may be free."""
    count = len(operation.gives)
    results = ["found"] if count == 1 else [f"found.{at}" for at in range(count)]
    return on_each(operation, " + ".join(f"sum([cos(2 * {each})])" for each in results), "sum")


def operands(operation, count=2):
    """Return random arrays. A square matrix is near a diagonal one with distinct entries."""

    def one(sizes):
        is_square = len(sizes) == 2 and sizes[0] == sizes[1]
        noise = normal(count, *[int(each) if each.isdigit() else SIZE for each in sizes])
        return noise / 4 + np.diag(np.arange(2.0, 2 + SIZE)) if is_square else noise

    def indices(sizes, shift):
        return np.tile(np.roll(np.arange(SIZE), shift), (count, 1)) if sizes else np.arange(count)

    takes = enumerate(operation.takes)
    return [one(each.sizes) if each.is_float else indices(each.sizes, k) for k, each in takes]


# These would take minutes here, and most need operands or losses of their own. The tests of the
# library's table and `test_linear_algebra.py` cover them, and `test_roots.py` the warnings.
_FILES = (eigenvalues, equations, factors, singular_values, solver_warnings)
ELSEWHERE = {each.name for file in _FILES for each in file.TABLE} - {"eigvalsh"}


@pytest.mark.parametrize("name", [each for each in OPERATIONS if each not in ELSEWHERE])
@pytest.mark.usefixtures("compiled_once")
def test_back_ends_agree_to_second_order(name):
    f, given = smooth_total(OPERATIONS[name]), operands(OPERATIONS[name])
    check_gradient(f, *given)
    check_printed(f, *given)
    wrt = float_positions(given)
    along = tuple(normal(*given[k].shape) for k in wrt)
    moves = dict(zip(wrt, along, strict=True))
    slope = chad.grad(f, wrt, backend="reference")
    ends = [
        slope(*(x + step * moves[k] if k in wrt else x for k, x in enumerate(given)))
        for step in (1e-6, -1e-6)
    ]
    wanted = tuple((high - low) / 2e-6 for high, low in zip(*ends, strict=True))
    for backend in BACKENDS:
        assert_close(chad.hvp(f, wrt, backend=backend)(*given, along), wanted, 1e-6)
    assert_close(chad.vjp(slope, wrt)(*given, along)[1], wanted, 1e-6)
    change = sum(np.vdot(*pair) for pair in zip(slope(*given), along, strict=True))
    assert_close(chad.jvp(f, wrt)(*given, along)[1], change)


@pytest.mark.parametrize("backend", ["jax", "native"])
def test_a_record_needs_no_version_for_jax_or_native_code(backend, monkeypatch, tmp_path):
    """Without one, the back end calls `evaluate`, as the numpy back end does."""
    calls, own = [], OPERATIONS["cholesky"]

    def evaluate(a):
        calls.append(a.shape)
        return own.evaluate(a)

    bare = replace(own, evaluate=evaluate, jax=None, native=None, small=None)
    monkeypatch.setitem(OPERATIONS, "cholesky", bare)
    monkeypatch.setenv("CHAD_CACHE_DIR", str(tmp_path))
    (a,) = operands(own)
    found = chad.compile(on_each(own, "found"), backend=backend)(a)
    assert calls
    assert_close(found, np.linalg.cholesky((a + a.mT) / 2))
