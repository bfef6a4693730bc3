"""`math`, and the built-in functions of one number."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.ir import F64, I64, Atom
from chad.lang.python import numbers, operators
from chad.lang.python.objects import (
    Number,
    Object,
    number,
)
from chad.lang.python.registry import builtin, define, written
from chad.lang.python.run import Run

_LARGEST_FACTORIAL = 170  # that a float can hold


def _as_float(run: Run, x: Object, what: str) -> Atom:
    return run.builder.cast(run.scalar(x, f"`{what}`").atom, F64)


def _math(name: str, run: Run, /, *operands: Object) -> Object:
    if len(operands) != 1 + (name in ("atan2", "power")):
        run.dead_end(f"wrong number of arguments for `{name}`")
    return number(run.builder.apply(name, *(_as_float(run, each, name) for each in operands)))


def _whole(name: str, run: Run, x: Object, /) -> Object:
    builder, atom = run.builder, run.scalar(x, f"`{name or 'int'}`").atom
    if atom.dtype.is_float:
        fits = builder.apply("less", builder.apply("abs", atom), ir.constant(2.0**63, atom.dtype))
        builder.require(fits, "this float is no 64-bit integer; keep it a float, with `np.floor`")
    return number(
        builder.cast(builder.apply(name, atom) if name and atom.dtype.is_float else atom, I64)
    )


_PLAIN = "exp expm1 log1p sqrt sin cos tan asin acos atan atan2 sinh cosh tanh erf lgamma isnan"
for _name in _PLAIN.split():
    define(f"math.{_name}", partial(_math, _name))
define("math.pow", partial(_math, "power"))
define("math.fabs", partial(_math, "abs"))
define("math.floor", partial(_whole, "floor"))
define("math.ceil", partial(_whole, "ceil"))
define("builtins.int math.trunc", partial(_whole, ""))


@builtin("math.log")
def _log(run: Run, x: Object, base: Object = None, /) -> Object:
    found = _math("log", run, x)
    return (
        found if base is None else operators.binary(run, ast.Div(), found, _math("log", run, base))
    )


@builtin("builtins.float")
def _float(run: Run, x: Object, /) -> Object:
    return number(_as_float(run, x, "float"))


@builtin("builtins.bool")
def _bool(run: Run, x: Object, /) -> Object:
    return number(run.truth(x))


@builtin("builtins.round")
def _round(run: Run, x: Object, /, ndigits: Object = None) -> Object:
    if ndigits is None:
        return _whole("round", run, x)
    if run.scalar(x, "`round`").weak:
        run.fail("Python rounds to digits in decimal, which is not supported; use `np.round`")
    return run.call(np.round, x, ndigits)


@builtin("builtins.abs")
def _abs(run: Run, x: Object, /) -> Object:
    if method := run.special_method(x, "__abs__"):
        return run.call(method, x)
    found = numbers.computed(run, "abs", [run.numeric(x, "`abs`")], python=True)
    return run.wrap(found.atom, found.weak)


@written("math.fsum")
def _fsum(items: Iterable[Any], /) -> Any:
    """Neumaier's sum, which keeps what each addition rounds away."""
    total = lost = 0.0
    for item in items:
        term = float(item)
        new = total + term
        lost += (total - new) + term if abs(total) >= abs(term) else (term - new) + total
        total = new
    return total + lost if math.isfinite(total) else total


@written("math.prod")
def _prod(items: Iterable[Any], /, start: Any = 1) -> Any:
    total = start
    for item in items:
        total = total * item
    return total


@written("math.hypot")
def _hypot(*sides: Any) -> Any:
    return float(np.linalg.norm(np.array(sides, dtype=float)))


@written("math.dist")
def _dist(p: Any, q: Any, /) -> Any:
    return float(np.linalg.norm(np.array(p, dtype=float) - np.array(q, dtype=float)))


def _through_numpy(function: Any, run: Run, /, *operands: Object) -> Object:
    given = (Number(_as_float(run, each, function.__name__)) for each in operands)
    return number(run.scalar(run.call(function, *given), "").atom)


_AS_IN_NUMPY = "log2 log10 asinh acosh atanh isfinite isinf radians degrees copysign cbrt exp2"
for _name in _AS_IN_NUMPY.split():
    define(f"math.{_name}", partial(_through_numpy, getattr(np, _name)))


@builtin("math.factorial")
def _factorial(run: Run, n: Object, /) -> Object:
    """Only a constant can be beyond 64 bits, as the later terms of a series are."""
    count = run.integer(n, "the argument of `factorial`")
    fits = run.builder.decide(run.builder.apply("less_equal", count, ir.constant(20)))
    if fits is not ir.TRUE and run.could_be_known(count):
        if 0 <= (known := run.known(n, "the argument of `factorial`")) <= _LARGEST_FACTORIAL:
            return math.factorial(known)
    return run.call(_small_factorial, n)


def _small_factorial(n: Any, /) -> Any:
    assert n >= 0, "the factorial of a negative number"
    return math.prod(range(1, n + 1))


@written("math.isclose")
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    gap = abs(a - b)
    return bool(a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


@written("math.fmod")
def _fmod(x: Any, y: Any, /) -> Any:
    return float(np.fmod(float(x), float(y)))


@written("math.comb")
def _comb(n: Any, k: Any, /) -> Any:
    assert n >= 0 and k >= 0, "`comb` of a negative number"
    ways = int(k <= n)
    for step in range(min(k, n - k)):
        ways = ways * (n - step) // (step + 1)
    return ways
