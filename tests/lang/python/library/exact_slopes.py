"""The library's functions of each element in mpmath, and their slopes by central differences."""

import functools
import itertools
import math
import pkgutil

import mpmath as mp
import numpy as np

from chad.lang.python.library import FUNCTIONS
from chad.lang.python.values import loading


def _log_gamma(x):
    return mp.loggamma(x) if x > 0 else mp.log(abs(mp.gamma(x)))


# By the last part of the function's name.
_FORMULAS = {
    **{name: getattr(mp, name) for name in ("exp", "expm1", "log", "log10", "log1p", "sqrt")},
    **{name: getattr(mp, name) for name in ("erf", "erfc", "gamma", "digamma", "hypot")},
    **{
        f"{prefix}{name}": getattr(mp, f"{prefix[:1]}{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        for prefix in ("", "a", "arc")
    },
    "atan2 arctan2": mp.atan2,
    "abs fabs": abs,
    "conj real positive": lambda x: x,
    "negative": lambda x: -x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "radians deg2rad": mp.radians,
    "degrees rad2deg": mp.degrees,
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "sinc": mp.sincpi,
    "expit": mp.sigmoid,
    "log_expit": lambda x: -mp.log1p(mp.exp(-x)),
    "logit": lambda x: mp.log(x / (1 - x)),
    "ndtr": mp.ncdf,
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "gammaln lgamma": _log_gamma,
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x / y,
    "power pow float_power": mp.power,
    "remainder": lambda x, y: x - y * mp.floor(x / y),
    "math.remainder": lambda x, y: x - y * mp.nint(x / y),
    "fmod": lambda x, y: x - y * int(x / y),
    "maximum fmax": max,
    "minimum fmin": min,
    "copysign": lambda x, y: abs(x) * mp.sign(y),
    "heaviside": lambda x, y: (mp.sign(x) + 1) / 2,
    "logaddexp": lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y))),
    "logaddexp2": lambda x, y: max(x, y) + mp.log1p(2 ** -abs(x - y)) / mp.log(2),
    "nextafter": lambda x, y: x,
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "betaln": lambda x, y: _log_gamma(x) + _log_gamma(y) - _log_gamma(x + y),
    "floor ceil trunc fix rint round around sign spacing": lambda x: mp.mpf(0),
    "floor_divide": lambda x, y: mp.mpf(0),
}
FORMULAS = {name: formula for names, formula in _FORMULAS.items() for name in names.split()}


def short_name(name):
    if name in FORMULAS:
        return name
    return name.rpartition(".")[2]


def is_elementwise(name):
    """Tell whether this entry of the table is a function of each element, or of `math`."""
    if name.startswith("math."):
        return True
    if name.startswith("scipy.special.") and short_name(name) not in FORMULAS:
        return False  # tests/lang/ops/test_special.py has those
    try:
        function = pkgutil.resolve_name(name) if name.startswith(("numpy.", "scipy.")) else None
    except AttributeError:  # this version of NumPy lacks it
        return False
    if isinstance(function, np.ufunc):  # test_floating_point.py has those that take no two floats
        takes_floats = any(each.startswith("d" * function.nin) for each in function.types)
        return function.signature is None and function.nout == 1 and takes_floats
    return function in (np.sinc, np.fix, np.round, np.around, np.real)


loading.load_all()
ENTRIES = sorted(filter(is_elementwise, FUNCTIONS))

# How often each operand is differentiated: the slopes in each operand, and then the second slopes.
ORDERS = {1: [(1,), (2,)], 2: [(1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]}
_BELOW_FLOATS = mp.mpf("1e-325")
_WEIGHTS = {0: {0: 1}, 1: {-1: -0.5, 1: 0.5}, 2: {-1: 1, 0: -2, 1: 1}}


@functools.cache
def slopes(formula, point):
    """Return the slopes in `ORDERS`, or None if the function is not real on all sides of the point.

    The step is tiny, and the precision grows until rounding no longer shows in a float.
    """
    steps = [mp.ldexp(1, min(int(np.frexp(each)[1]), 0) - 90) for each in point]
    for bits in (450 * 4**step for step in itertools.count()):
        with mp.workprec(bits + int(np.log2(max(1, *map(abs, point))))):
            try:
                values = {
                    moves: formula(
                        *(x + k * h for x, k, h in zip(point, moves, steps, strict=True))
                    )
                    for moves in itertools.product((-1, 0, 1), repeat=len(point))
                }
            except (ZeroDivisionError, ValueError, OverflowError):
                return None
            if not all(isinstance(each, mp.mpf) and mp.isfinite(each) for each in values.values()):
                return None
            noise = mp.ldexp(max(map(abs, values.values())), 10 - bits)
            found = [_difference(values, orders, steps, noise) for orders in ORDERS[len(point)]]
        if all(error < max(abs(slope) * 1e-17, _BELOW_FLOATS) for slope, error in found):
            return [float(slope) for slope, _ in found]


def _difference(values, orders, steps, noise):
    """Return one slope, and a bound on its rounding error."""
    divisor = mp.fprod(step**order for step, order in zip(steps, orders, strict=True))
    terms = itertools.product(*(_WEIGHTS[order].items() for order in orders))
    total = mp.fdot(
        (values[moves], math.prod(weights))
        for moves, weights in (zip(*each, strict=True) for each in terms)
    )
    return total / divisor, noise / divisor
