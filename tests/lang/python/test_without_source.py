"""A function that `exec` or `eval` has made is read from its bytecode, if that has no jumps."""

import numpy as np
import pytest
from in_step import W, assert_in_step

import chad


def scaled(x, *others, scale=1.0, **_):
    return np.sum(x**2) * scale * (1 + len(others))


@pytest.mark.parametrize(
    "text",
    [
        "def f(w, *rest, scale=2.0, **more): return scaled(w, *rest, scale=scale, **more)",
        "def f(w, /, scale=3.0): return scaled(w, w, scale=scale, other=None)",
        "def f(*given, **named): return scaled(*given, **named)",
        "def f(w):\n y = w * 2\n return y[0] * y[1] - np.sin(-y).sum()",
        "import math\nf = lambda w: math.sin(w[0]) * w.sum()",
        "f = lambda w, k=2: (w[0] > 0) * w[1] ** k / 3",
        "def make(k):\n def f(w): return k * w @ w\n return f\nf = make(2.0)",
    ],
)
def test_is_read(text):
    space = {"scaled": scaled, "np": np, "__name__": "made"}
    exec(text, space)
    assert_in_step(space["f"])


def test_a_function_with_a_branch_is_refused():
    with pytest.raises(chad.CompileError, match="kept no source"):
        chad.grad(eval("lambda w: w[0] if w[1] > 0 else w[2]"))(W)
