"""Elementary functions as straight-line vector code, each within 4 ulp.

Each reduces its argument to a small range, where a Taylor series with enough terms is exact to
rounding. Only `cbrt`, and `sin` and `cos` of a huge argument, go to the C library.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from chad.interp.native.assembly import DOUBLE, FLOAT, I32, I64, Routine, Value, gathered, matched
from chad.interp.native.runtime import special
from chad.lang.frozen import frozen
from chad.lang.ops.spellings import CLibrary, CythonSpecial, UfuncLoop

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
_LOG_2 = Fraction("0.69314718055994530941723212145817656807550013436")
_LARGEST_ANGLE = 1e6  # so that the number of half turns has at most 20 bits


@frozen
class _Format:
    integer: str
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int
    sin_terms: int

    @property
    def shifter(self) -> float:
        """The number whose addition rounds a small float to an integer in the lowest bits."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {DOUBLE: _Format(I64, 52, 1023, 12, 10, 10), FLOAT: _Format(I32, 23, 127, 6, 4, 6)}


def _pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Split a number into floats. All but the last are so short that a small multiple is exact."""
    pieces = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(number)[1] - bits)
        pieces.append(round(number / unit) * unit)
        number -= pieces[-1]
    return [float(each) for each in (*pieces, number)]


def _fused(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate a polynomial, constant term first, by Estrin's scheme, whose chains are short."""
    terms = [x.like(each) for each in coefficients]
    while len(terms) > 1:
        pairs = [_fused(x, high, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _bits(x: Value) -> Value:
    return x.cast("bitcast", _FORMATS[x.element].integer)


def _log_2(x: Value) -> list[float]:
    return _pieces(_LOG_2, _FORMATS[x.element].fraction_bits - 11, 2)


def _split_exponential(x: Value) -> tuple[Value, Value]:
    """Return k as a shifted float, and p, such that exp(x) = 2^k (1 + p)."""
    form = _FORMATS[x.element]
    shifted = _fused(x, float(1 / _LOG_2), form.shifter)
    for piece in _log_2(x):
        x = _fused(shifted - form.shifter, -piece, x)
    series = [1 / math.factorial(power + 2) for power in range(form.exp_terms)]
    return shifted, _fused(x * x, _polynomial(x, series), x)


def _power_of_two(exponent: Value, element: str) -> Value:
    form = _FORMATS[element]
    return ((exponent + form.bias) << form.fraction_bits).cast("bitcast", element)


def _exp(x: Value) -> Value:
    form = _FORMATS[x.element]
    reach = (form.bias + form.fraction_bits + 2) * math.log(2)
    shifted, p = _split_exponential(x.at_least(-reach).at_most(reach))
    # In two factors, so that the result may overflow or be subnormal.
    half = _bits(shifted) >> 1
    first, second = (_power_of_two(each, x.element) for each in (half, _bits(shifted) - half))
    return _fused(p, first, first) * second


def _moderate_exp(x: Value) -> Value:
    shifted, p = _split_exponential(x)
    power = _power_of_two(_bits(shifted), x.element)
    return _fused(p, power, power)


def _moderate_expm1(x: Value) -> Value:
    shifted, p = _split_exponential(x)
    power = _power_of_two(_bits(shifted), x.element)
    return _fused(p, power, power - 1)


def _expm1(x: Value) -> Value:
    return (abs(x) < 40).pick(_moderate_expm1(x), _exp(x) - 1).intrinsic("copysign", x)


def _tanh(x: Value) -> Value:
    grown = _moderate_expm1(2 * abs(x).at_most(20))
    return (grown / (grown + 2)).intrinsic("copysign", x)


def _normal_log(x: Value, lift: Value) -> Value:
    """Return log(x / 2^lift), for an x that is not subnormal.

    With x = 2^k (1 + f) and s = f / (2 + f), log(1 + f) = 2 (s + s^3/3 + ...).
    """
    form, root = _FORMATS[x.element], _bits(x.like(math.sqrt(0.5)))
    moved = _bits(x) + (_bits(x.like(1)) - root)
    near_one = ((moved & (1 << form.fraction_bits) - 1) + root).cast("bitcast", x.element)
    shifted = (moved >> form.fraction_bits) | _bits(x.like(form.shifter))
    k = shifted.cast("bitcast", x.element) - (lift + (form.shifter + form.bias))
    f, (high, low) = near_one - 1, _log_2(x)
    s = f / (near_one + 1)
    tail = _polynomial(s * s, [2 / (2 * power + 3) for power in range(form.log_terms)])
    return _fused(k, high, f) + _fused(s, _fused(s * s, tail, -f), k * low)


def _is_tiny(x: Value) -> Value:
    return x < 2.0 ** (1 - _FORMATS[x.element].bias)


def _log(x: Value) -> Value:
    tiny, lift = _is_tiny(x), _FORMATS[x.element].fraction_bits + 2
    usual = _normal_log(tiny.pick(x * 2.0**lift, x), tiny.pick(x.like(lift), 0))
    other = x.equals(0).pick(-math.inf, (x < 0).pick(math.nan, x))
    return ((x > 0) & (x < math.inf)).pick(usual, other)


def _log1p(x: Value) -> Value:
    whole = 1 + x
    lost = ((whole > 0) & (whole < math.inf)).pick((x - (whole - 1)) / whole, 0)
    return (_log(whole) + lost).intrinsic("copysign", x)


def _small_sin(x: Value) -> Value:
    terms = range(_FORMATS[x.element].sin_terms)
    series = [(-1) ** (power + 1) / math.factorial(2 * power + 3) for power in terms]
    return _fused(x * x * x, _polynomial(x * x, series), x)


def _wave(name: str, x: Value) -> Value:
    """Use sin(x) = ±sin(x - k pi), or cos(x) = ±sin(x - (k - 1/2) pi), to reduce the angle."""
    wide = abs(x if x.element == DOUBLE else x.cast("fpext", DOUBLE))
    shifter, phase = _FORMATS[DOUBLE].shifter, 0.5 * (name == "cos")
    shifted = _fused(wide, float(1 / _PI), phase) + shifter
    turns, rest = shifted - shifter - phase, wide
    for piece in _pieces(_PI, 32, 4 if x.element == DOUBLE else 2):
        rest = _fused(turns, -piece, rest)
    rest = (_bits(rest) ^ (_bits(shifted) << 63)).cast("bitcast", DOUBLE)
    rest = rest if x.element == DOUBLE else rest.cast("fptrunc", FLOAT)
    near = _small_sin(rest)
    if name == "sin":
        near = (_bits(near) ^ _bits(x) ^ _bits(abs(x))).cast("bitcast", x.element)
    result, huge = x.code.cell(near), wide > _LARGEST_ANGLE
    with x.code.when(huge.reduced("or"), rarely=True):
        result.set(huge.pick(from_c(name, x), near))
    return result.value


def _cbrt(x: Value) -> Value:
    """Call the C library, but give a cube its whole root, as NumPy does on some processors."""
    root = from_c("cbrt", x)
    whole = root.intrinsic("rint")
    return (whole * whole * whole).equals(x).pick(whole, root)


INLINE: dict[str, Callable[[Value], Value]] = {
    "cbrt": _cbrt,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "tanh": _tanh,
    "sin": lambda x: _wave("sin", x),
    "cos": lambda x: _wave("cos", x),
}
# A scalar is usually in a chain, where a branch costs less than the steps that it saves.
_USUALLY: dict[str, tuple[Callable[[Value], Value], Callable[[Value], Value]]] = {
    "exp": (lambda x: abs(x) < (_FORMATS[x.element].bias - 2) * math.log(2), _moderate_exp),
    "log": (lambda x: ~_is_tiny(x) & (x < math.inf), lambda x: _normal_log(x, x.like(0))),
    "sin": (lambda x: (abs(x) < math.pi / 2) & x.differs(0), _small_sin),
}
_RARELY_ELSE = ("exp", "log")


def call(name: str, x: Value, inlined: bool) -> Value:
    """Call one of these functions. Each is a routine, so that no multiply of the caller's fuses."""
    full_name, module = f"{name}.{x.suffix}{'.inlined' * inlined}", x.code.module
    if full_name not in module.routines:
        code = Routine(module, full_name, x, [x], private=True)
        code.attributes += " alwaysinline" if inlined else " noinline"
        (given,) = code.parameters
        if x.lanes == 1 and name in _USUALLY:
            is_usual, shortcut = _USUALLY[name]
            with code.when(is_usual(given)):
                code.give(shortcut(given))
        code.finish(
            call(name, given, False)
            if inlined and x.lanes == 1 and name in _RARELY_ELSE
            else INLINE[name](given)
        )
    return x.code.call(full_name, x, x)


def from_c(name: str, *operands: Value) -> Value:
    """Call a function of the C library, on one lane at a time."""

    def on_scalars(*scalars: Value) -> Value:
        code, element = scalars[0].code, scalars[0].element
        pure = "nounwind willreturn memory(none)"
        return code.call(name + "f" * (element == FLOAT), element, *scalars, attributes=pure)

    return _by_lanes(on_scalars, operands)


def from_library(spelling: CLibrary | CythonSpecial | UfuncLoop, *operands: Value) -> Value:
    """Call the function that a record names in the C library or in SciPy."""
    x = operands[0]
    if isinstance(spelling, CLibrary):
        found = from_c(spelling.name, *operands)
        return found if spelling.keeps is None else x.equals(spelling.keeps).pick(x, found)
    if x.element == FLOAT:
        wide = (each.cast("fpext", DOUBLE) for each in operands)
        return from_library(spelling, *wide).cast("fptrunc", FLOAT)
    return _by_lanes(partial(special.call, spelling), operands)


def _by_lanes(on_scalars: Callable[..., Value], operands: Sequence[Value]) -> Value:
    given = matched(*operands)
    lanes = range(given[0].lanes)
    return gathered([on_scalars(*(each.lane(lane) for each in given)) for lane in lanes])
