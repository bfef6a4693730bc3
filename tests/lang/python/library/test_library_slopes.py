"""Each function of each element in the library's table: its values against the real function's,
and its first and second slopes against mpmath's. A new entry fails until it has a formula.
"""

import functools
import itertools
import math
import pkgutil

import jax
import numpy as np
import pytest
from exact_slopes import ENTRIES, FORMULAS, ORDERS, short_name, slopes
from support import BACKENDS

import chad

# The reference back end has NumPy's functions too, so it is spared the second type.
everywhere = pytest.mark.parametrize(
    ("dtype", "backend"),
    [(np.float64, each) for each in BACKENDS] + [(np.float32, each) for each in BACKENDS[1:]],
)

# These take no floats one by one. test_scalar_functions.py has them.
OF_MANY = {f"math.{name}" for name in ("comb", "dist", "factorial", "fsum", "prod")}
# These give no floats. The value is how many operands they take.
NO_SLOPES = {
    **dict.fromkeys(("isnan", "isinf", "isfinite", "logical_not", "signbit"), 1),
    **dict.fromkeys(("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"), 2),
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor", "isclose"), 2),
}
# These do not map floats to one float. test_library_table.py has them.
MIXED = {f"math.{name}" for name in ("frexp", "ldexp", "modf", "sumprod")}
NAMES = [each for each in ENTRIES if each not in OF_MANY | MIXED]
OF_ARRAYS = [each for each in NAMES if not each.startswith("math.")]
OF_FLOATS = [each for each in NAMES if each.startswith("math.")]


@pytest.fixture(autouse=True)
def quick_xla():
    """XLA still makes its algebraic rewrites, but spends a third of the time on machine code."""
    before = {name: on for name, on in jax.config.values.items() if "most_optimizations" in name}
    for name in before:  # not every version of JAX has the setting
        jax.config.update(name, True)
    yield
    for name, on in before.items():
        jax.config.update(name, on)


def test_every_entry_has_a_formula():
    assert {short_name(each) for each in NAMES} - FORMULAS.keys() - NO_SLOPES.keys() == set()


def arity(name):
    if short_name(name) in NO_SLOPES:
        return NO_SLOPES[short_name(name)]
    real = pkgutil.resolve_name(name)
    if isinstance(real, np.ufunc):
        return real.nin
    of_two = ("atan2", "copysign", "fmod", "hypot", "pow", "math.remainder")
    return 2 if short_name(name) in of_two else 1


function_of = functools.cache(pkgutil.resolve_name)


def both_signs(*sizes):
    return [sign * each for each in sizes for sign in (1, -1)]


def grid(dtype, *axes):
    """Return an array for each axis, which together hold each combination that fits the type."""
    limits, fitting = np.finfo(dtype), []
    for axis in axes:
        kept = [x for x in axis if not (0 < abs(x) < float(limits.tiny))]
        fitting.append([x for x in kept if not float(limits.max) < abs(x) < math.inf])
    return tuple(np.array(list(itertools.product(*fitting)), dtype).T.copy())


# Values

EDGES = [math.nan, *both_signs(0.0, math.inf, 1.0, 2.0, 0.5, 3.0, 1e-300, 1e-30, 1e18, 3e38, 1e308)]
PAIRED = [*EDGES, *both_signs(0.3, 7.0, 49.0, 123.4)]
SINGLE = [
    *PAIRED,
    *both_signs(
        1e-9, 0.499999, 1 - 1e-7, 1 + 1e-7, 1.5, 2.5, 2.01, 9.5, 20, 26, 36, 85, 171, 171.5
    ),
    *both_signs(700, 709.9, 710.4, 711, 1023, 1024, 1e5 + 0.25, 2.0**52 + 1, 1e200, 1.7e308),
]
# The sign of a zero that these choose between 0.0 and -0.0 differs between NumPy's own builds.
ANY_ZERO = ("maximum", "minimum", "fmax", "fmin")
# Near their roots and poles, SciPy's are only as exact as if the operand were off by a rounding.
ROUGH = ("digamma", "gammaln", "logit")


def all_values(functions, operands):
    return [function(*given) for function, given in zip(functions, operands, strict=True)]


def differences(name, points, found, wanted, allowed):
    """Describe the first few places where the results differ by more than is allowed."""
    with np.errstate(all="ignore"):
        close = np.isfinite(wanted) & (np.abs(found * 1.0 - wanted) <= allowed)
    same = close | (found == wanted) | (np.isnan(found) & np.isnan(wanted))
    return [
        f"{name}{tuple(float(each[k]) for each in points)}: {found[k]}, not {wanted[k]}"
        for k in np.flatnonzero(~same)[:4]
    ]


@pytest.mark.usefixtures("compiled_once")
@everywhere
def test_values_on_arrays(dtype, backend):
    grids = {1: grid(dtype, SINGLE), 2: grid(dtype, PAIRED, PAIRED)}
    functions, operands = tuple(map(function_of, OF_ARRAYS)), [grids[arity(f)] for f in OF_ARRAYS]
    results = chad.compile(all_values, backend=backend)(functions, tuple(operands))
    faults = []
    for name, function, given, found in zip(OF_ARRAYS, functions, operands, results, strict=True):
        with np.errstate(all="ignore"):
            wanted = function(*given)
            allowed = (1e-12 if dtype is np.float64 else 1e-5) * np.abs(wanted)
            if short_name(name) in ROUGH:
                allowed = np.fmax(allowed, 8 * np.abs(function(np.nextafter(*given, 0)) - wanted))
        assert found.dtype == wanted.dtype, name
        faults += differences(name, given, found, wanted, allowed + np.finfo(dtype).tiny)
        if short_name(name) not in ANY_ZERO:
            zeros = (found == 0) & (wanted == 0)
            signs = (np.signbit(each) & zeros for each in (found, wanted))
            faults += differences(f"the sign of {name}", given, *signs, 0)
    assert not faults, "\n".join(faults)


def of_floats(function, count):
    return (lambda x: function(x)) if count == 1 else (lambda x, y: function(x, y))


def outcome(function, *operands):
    try:
        return float(function(*operands))
    except (ValueError, OverflowError) as error:
        return ValueError if isinstance(error, ValueError) else OverflowError


@pytest.mark.parametrize("backend", ["reference", "native"])
def test_values_and_errors_of_math(backend):
    faults = []
    for name in OF_FLOATS:
        function = function_of(name)
        compiled = chad.compile(of_floats(function, arity(name)), backend=backend)
        for point in itertools.product(*[SINGLE] if arity(name) == 1 else [EDGES, EDGES[:13]]):
            wanted = outcome(function, *point)
            if short_name(name) in ("floor", "ceil", "trunc") and 2**63 <= abs(point[0]) < math.inf:
                with pytest.raises(chad.RunError, match="fits no 64-bit integer"):
                    compiled(float(point[0]))
                continue
            found = outcome(compiled, *map(float, point))
            if isinstance(wanted, float):
                # CPython's own `lgamma` loses digits near its roots.
                floor = 1e-14 if name == "math.lgamma" else 3e-308
                wanted = pytest.approx(wanted, rel=1e-12, abs=floor, nan_ok=True)
            if found != wanted:
                faults.append(f"{name}{point}: {found}, not {wanted}")
    assert not faults, "\n".join(faults)


# Slopes

SMOOTH = both_signs(
    1e-300, 1e-100, 1e-30, 1e-9, 3.5e-4, 0.11, 0.3, 0.49, 0.7, 0.999, 1.001, 1.3, 2.7
)
SMOOTH += both_signs(1 - 2**-23, 1 + 2**-23, 5.2, 9.4, 22.1, 40.3, 150.3, 340.3, 700.3, 1e5 + 0.25)
SMOOTH += both_signs(1e10, 1e18, 1e100, 1e300)
LEFT = [1e-80, 1e-9, 0.3, 2.7, 41.3, 1e9, 1e18, 1e80, -1e-9, -0.8, -9.4, -1e9]
RIGHT = [3e-80, 5e-9, 0.71, 4.0, 1500.1, 3e9, 3e80, -5e-9, -0.23, -3.0, -3e9]
# Where the slope of a function can be told from a float's value of its operands.
WELL_POSED = {
    "sinc": lambda x: abs(x) < 50,  # NumPy rounds pi * x, which moves the waves
    **dict.fromkeys(("gamma", "gammaln", "lgamma"), lambda x: abs(x + 1) > 1e-6),  # see ROUGH
    "fmod": lambda x, y: abs(x / y) < 1e5,
    "remainder": lambda x, y: abs(x / y) < 1e5,
    "math.remainder": lambda x, y: abs(x / y) < 1e5,
}


def slopes_of_one(function, x):
    def first(x):
        return chad.grad(lambda x: np.sum(function(x)))(x)

    return [first(x), chad.grad(lambda x: np.sum(first(x)))(x)]


def slopes_of_two(function, x, y):
    """The second slopes in x are by reverse mode, and those in y by forward mode."""

    def first(x, y):
        return chad.grad(lambda x, y: np.sum(function(x, y)), (0, 1))(x, y)

    by_x = chad.grad(lambda x, y: np.sum(first(x, y)[0]), (0, 1))(x, y)
    by_y = chad.jvp(first, 1)(x, y, np.ones_like(y))[1]
    return [*first(x, y), *by_x, *by_y]


def all_slopes(functions, operands):
    return [
        (slopes_of_one if len(given) == 1 else slopes_of_two)(function, *given)
        for function, given in zip(functions, operands, strict=True)
    ]


def one_by_one(function):
    return lambda *arrays: np.array([float(function(*each)) for each in zip(*arrays, strict=True)])


@functools.cache
def exact_slopes(name, dtype):
    """Return the points inside the function's domain, and the slopes there."""
    axes = [SMOOTH] if arity(name) == 1 else [LEFT, RIGHT]
    # With the same points for both types, mpmath has half the work.
    points = grid(
        dtype,
        *([float(np.float32(x)) if 1e-37 < abs(x) < 1e37 else x for x in axis] for axis in axes),
    )
    formula, found = FORMULAS[short_name(name)], {}
    is_well_posed = WELL_POSED.get(short_name(name), lambda *_: True)
    for point in zip(*points, strict=True):
        with np.errstate(all="ignore"):
            value = outcome(function_of(name), *point)
        point = tuple(map(float, point))
        if isinstance(value, float) and math.isfinite(value) and is_well_posed(*point):
            found[point] = slopes(formula, point)
    found = {point: exact for point, exact in found.items() if exact}
    assert len(found) > 6, name
    return tuple(np.array(list(found), dtype).T.copy()), np.array(list(found.values())).T


def check_slopes(names, functions, dtype, backend):
    operands, exact = zip(*(exact_slopes(each, dtype) for each in names), strict=True)
    results = chad.compile(all_slopes, backend=backend)(tuple(functions), operands)
    limits, faults = np.finfo(dtype), []
    for name, given, own, theirs in zip(names, operands, results, exact, strict=True):
        for orders, found, wanted in zip(ORDERS[len(given)], own, theirs, strict=True):
            assert found.dtype == dtype, name
            allowed = (1e-11 if dtype is np.float64 else 1e-4) * np.abs(wanted) + 100 * limits.tiny
            fits = np.abs(wanted) < limits.max
            faults += differences(
                f"{orders} of {name}", given, np.where(fits, found, wanted), wanted, allowed
            )
    assert not faults, "\n".join(faults)


@pytest.mark.usefixtures("compiled_once")
@everywhere
def test_slopes_on_arrays(dtype, backend):
    names = [each for each in OF_ARRAYS if short_name(each) not in NO_SLOPES]
    check_slopes(names, map(function_of, names), dtype, backend)


def test_slopes_of_math():
    """These have the primitives of the functions above, so one back end is enough."""
    names = [
        each for each in OF_FLOATS if short_name(each) not in (*NO_SLOPES, "floor", "ceil", "trunc")
    ]
    check_slopes(names, (one_by_one(function_of(each)) for each in names), np.float64, "numpy")
