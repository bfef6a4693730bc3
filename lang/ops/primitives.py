"""The table of the scalar primitives, and the records of arithmetic, comparisons and casts.

`records.Primitive` says what each field means. The functions of floats are in `elementary.py` and
`special/`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chad.lang.ir import BOOL, Apply, Copy, DType, Index, Statement
from chad.lang.ops import elementary, special
from chad.lang.ops.formulas import Term, call, scale, where
from chad.lang.ops.records import Domain, Primitive
from chad.lang.ops.spellings import Jax, Own, WithJax


def _where(test: Any, a: Any, b: Any) -> Any:
    return np.where(test, a, b)[()]


def _scale(a: Any, b: Any) -> Any:
    product = a * b
    return np.where((a == 0) | (b == 0), product.dtype.type(0), product)[()]


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind != "f":
        return np.power(base, np.maximum(exponent, 0))  # a negative one has failed a check
    result = np.power(base, exponent)
    if np.size(exponent) == 1 and exponent == 0.5:
        # NumPy takes a square root here, which differs from C's pow at -0 and -inf.
        return np.where(np.isinf(base), np.abs(base), np.abs(result))[()]
    return result


def _cast(dtype: DType) -> Callable[..., Any]:
    def evaluate(x: Any) -> Any:
        if not (dtype.is_integer and x.dtype.kind == "f"):
            return x.astype(dtype.numpy)
        # Hardware differs on floats that do not fit. We saturate, and NaN gives 0.
        limits = np.iinfo(dtype.numpy)
        whole = np.where(np.abs(x) < -float(limits.min), x, 0).astype(dtype.numpy)
        whole = np.where(x >= -float(limits.min), limits.max, whole)
        return np.where(x <= float(limits.min), limits.min, whole)[()]

    return evaluate


def _cast_in_jax(dtype: DType, jax: Any, x: Any) -> Any:
    return jax.lax.convert_element_type(x, dtype.numpy)


def _power_base(d: Term, y: Term, x: Term, k: Term) -> Term:
    if k.known:
        return scale(scale(k, d), x ** (k - 1))
    return scale(d, scale(k, x ** (k - 1)))


def _winner(d: Term, wins: Term, ties: Term) -> Term:
    return where(wins, d, where(ties, scale(0.5, d), 0))


def _same(d: Term, *_: Term) -> Term:
    return d


def _opposite(d: Term, *_: Term) -> Term:
    return -d


def _step(name: str, evaluate: Callable[..., Any], python: str = "") -> Primitive:
    return Primitive(name, "float", (None,), evaluate, python=python)


def _comparison(name: str, symbol: str, takes: Domain = "number") -> Primitive:
    evaluate, python = getattr(np, name), f"numpy.{name}"
    return Primitive(
        name, takes, (None, None), evaluate, symbol, BOOL, keeps_nan=False, python=python
    )


_TABLE = [
    Primitive("add", "number", (_same, _same), np.add, "+", python="numpy.add"),
    # Terms of a sum that the compiler made, so a zero may be dropped whatever its sign.
    Primitive("add_terms", "number", (_same, _same), np.add, "+"),
    Primitive("subtract", "number", (_same, _opposite), np.subtract, "-", python="numpy.subtract"),
    Primitive("negative", "number", (_opposite,), np.negative, "-", python="numpy.negative"),
    Primitive(
        "multiply",
        "number",
        (lambda d, y, a, b: scale(d, b), lambda d, y, a, b: scale(d, a)),
        np.multiply,
        "*",
        python="numpy.multiply",
        jax=Own("multiply"),
    ),
    # A product that is summed directly or that the compiler made, so its constants may be merged.
    Primitive(
        "product",
        "number",
        (lambda d, y, a, b: scale(d, b), lambda d, y, a, b: scale(d, a)),
        np.multiply,
        "*",
    ),
    Primitive(
        "scale",
        "float",
        (lambda d, y, a, b: scale(d, b), lambda d, y, a, b: scale(d, a)),
        _scale,
        jax=Own("scale"),
    ),
    Primitive(
        "divide",
        "float",
        # The change is divided first, since y / b may overflow where the whole product does not.
        (lambda d, y, a, b: d.over(b), lambda d, y, a, b: -scale(d.over(b), y)),
        np.divide,
        "/",
        python="numpy.divide",
        jax=Own("divide"),
    ),
    Primitive(
        "floor_divide",
        "number",
        (None, None),
        np.floor_divide,
        "//",
        keeps_nan=False,
        python="numpy.floor_divide",
        jax=Own("floor_divide"),
    ),
    Primitive(
        "remainder",
        "number",
        (_same, lambda d, y, a, b: -scale(d, call("floor_divide", a, b))),
        np.remainder,
        "%",
        python="numpy.remainder",
        jax=Own("remainder"),
    ),
    Primitive(
        "power",
        "number",
        (_power_base, lambda d, y, x, k: scale(d, scale(y, call("log", x)))),
        _power,
        "**",
        keeps_nan=False,
        python="numpy.power",
        jax=Own("power"),
    ),
    _comparison("less", "<"),
    _comparison("less_equal", "<="),
    _comparison("greater", ">"),
    _comparison("greater_equal", ">="),
    _comparison("equal", "==", "any"),
    _comparison("not_equal", "!=", "any"),
    Primitive("logical_and", "bool", (None, None), np.logical_and, "and"),
    Primitive("logical_or", "bool", (None, None), np.logical_or, "or"),
    Primitive("logical_not", "bool", (None,), np.logical_not, "not"),
    Primitive(
        "where",
        "any",
        (None, lambda d, y, c, a, b: where(c, d, 0), lambda d, y, c, a, b: where(c, 0, d)),
        _where,
    ),
    Primitive(
        "max",
        "number",
        (
            lambda d, y, a, b: _winner(d, a > b, call("equal", a, b)),
            lambda d, y, a, b: _winner(d, a < b, call("equal", a, b)),
        ),
        np.maximum,
        python="numpy.maximum",
        jax=Jax("numpy.maximum"),
    ),
    Primitive(
        "min",
        "number",
        (
            lambda d, y, a, b: _winner(d, a < b, call("equal", a, b)),
            lambda d, y, a, b: _winner(d, a > b, call("equal", a, b)),
        ),
        np.minimum,
        python="numpy.minimum",
        jax=Jax("numpy.minimum"),
    ),
    Primitive(
        "abs", "number", (lambda d, y, x: scale(d, call("sign", x)),), np.abs, python="numpy.fabs"
    ),
    Primitive(
        "sign", "number", (None,), np.sign, bounds=(-1.0, 1.0), python="numpy.sign", jax=Own("sign")
    ),
    Primitive(
        "copysign",
        "float",
        (lambda d, y, a, b: scale(d, call("sign", a) * call("sign", y)), None),
        np.copysign,
        keeps_nan=False,
        python="numpy.copysign",
    ),
    _step("trunc", np.trunc),
    _step("floor", np.floor),
    _step("ceil", np.ceil),
    _step("round", np.rint, "numpy.rint"),
    Primitive(
        "isnan", "float", (None,), np.isnan, gives=BOOL, keeps_nan=False, python="numpy.isnan"
    ),
    Primitive("stop_gradient", "any", (None,), lambda x: x),
    *elementary.TABLE,
    *special.TABLE,
    *(
        Primitive(
            dtype.value,
            "any",
            ((lambda d, y, x: call(x.atom.dtype.value, d)) if dtype.is_float else None,),
            _cast(dtype),
            gives=dtype,
            keeps_nan=dtype.is_float,
            jax=WithJax(partial(_cast_in_jax, dtype)),
        )
        for dtype in DType
        if dtype is not BOOL
    ),
]

PRIMITIVES = {primitive.name: primitive for primitive in _TABLE}
CASTS = frozenset(dtype.value for dtype in DType if dtype is not BOOL)
COMPARISONS = frozenset(each.name for each in _TABLE if each.symbol and each.gives is BOOL)
PRODUCTS = frozenset({"multiply", "product", "scale"})
_FREE = CASTS | {"negative", "stop_gradient"}


def is_trivial(statement: Statement) -> bool:
    """Tell whether a statement only moves data or computes positions, and so is free to repeat."""
    op = statement.op
    if isinstance(op, Apply):
        return op.primitive in _FREE or not any(each.dtype.is_float for each in op.arguments)
    return isinstance(op, Index | Copy)


def is_heavy(statement: Statement) -> bool:
    """Tell whether a statement has a loop or a transcendental function."""
    op = statement.op
    if isinstance(op, Apply):
        return PRIMITIVES[op.primitive].costly
    return statement.loops or any(map(is_heavy, statement.children()))
