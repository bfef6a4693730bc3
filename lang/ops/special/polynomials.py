"""The orthogonal polynomials.

SciPy uses a recurrence if the degree is an integer, and a hypergeometric function if it is a float.
Their values differ for a negative degree, and in their rounding. So `eval_legendre` has two records:
one of that name, and `legendre_polynomial` for an integer.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.records import Primitive
from chad.lang.ops.special.rows import LACKING, row
from chad.lang.ops.special.writing import side_of, summed

Family = Callable[..., Term]  # applies a polynomial, given its short name, with this kind of degree


def name_of(short: str, is_whole: bool) -> str:
    return f"{short}_polynomial" if is_whole else f"eval_{short}"


def _lower(of: Family, short: str, n: Term, *rest: Term | float) -> Term:
    """Apply the polynomial of one degree less, which is 0 below the constant one."""
    return where(call("equal", n, 0), 0, of(short, n - 1, *rest))


def _chebyt(of: Family, n: Term, x: Term) -> Term:
    return abs(n) * _lower(of, "chebyu", abs(n), x)


def _chebyu(of: Family, n: Term, x: Term) -> Term:
    return 2 * side_of(n + 1) * _lower(of, "gegenbauer", abs(n + 1) - 1, 2, x)


def _legendre(of: Family, n: Term, x: Term) -> Term:
    return _lower(of, "gegenbauer", where(n < -0.5, -n - 1, n), 1.5, x)


def _jacobi(of: Family, n: Term, a: Term, b: Term, x: Term) -> Term:
    return (n + a + b + 1) / 2 * _lower(of, "jacobi", n, a + 1, b + 1, x)


def _shifted_jacobi(of: Family, n: Term, p: Term, q: Term, x: Term) -> Term:
    return (
        2 * _jacobi(of, n, p - q, q - 1, 2 * x - 1) / call("binomial_coefficient", 2 * n + p - 1, n)
    )


# Each one's parameters, and its slope by x.
_BY_X: dict[str, tuple[str, Callable[..., Term]]] = {
    "chebyt": ("", _chebyt),
    "chebyu": ("", _chebyu),
    "chebyc": ("", lambda of, n, x: _chebyt(of, n, x / 2)),
    "chebys": ("", lambda of, n, x: _chebyu(of, n, x / 2) / 2),
    "sh_chebyt": ("", lambda of, n, x: 2 * _chebyt(of, n, 2 * x - 1)),
    "sh_chebyu": ("", lambda of, n, x: 2 * _chebyu(of, n, 2 * x - 1)),
    "legendre": ("", _legendre),
    "sh_legendre": ("", lambda of, n, x: 2 * _legendre(of, n, 2 * x - 1)),
    "gegenbauer": ("alpha", lambda of, n, a, x: 2 * a * _lower(of, "gegenbauer", n, a + 1, x)),
    "jacobi": ("alpha beta", _jacobi),
    "sh_jacobi": ("p q", _shifted_jacobi),
    "laguerre": ("", lambda of, n, x: -_lower(of, "genlaguerre", n, 1, x)),
    "genlaguerre": ("alpha", lambda of, n, a, x: -_lower(of, "genlaguerre", n, a + 1, x)),
    "hermite": ("", lambda of, n, x: 2 * n * _lower(of, "hermite", n, x)),
    "hermitenorm": ("", lambda of, n, x: n * _lower(of, "hermitenorm", n, x)),
}
# For an integer degree, a generating function gives the slope by alpha as a sum of the lower
# polynomials. These are their weights, by the difference in degree.
_BY_ALPHA: dict[str, Callable[[Term, Term], Term]] = {
    "genlaguerre": lambda k, x: 1 / k,
    "gegenbauer": lambda k, x: 2 * call("chebyt_polynomial", k, x) / k,
}
SHORT_NAMES = list(_BY_X)


def _record(short: str, is_whole: bool) -> Primitive:
    parameters, slope = _BY_X[short]
    count = len(parameters.split())

    def of(other: str, *operands: Term | float) -> Term:
        return call(name_of(other, is_whole), *operands)

    def by_x(_: Term, n: Term, *rest: Term) -> Term:
        return slope(of, call("trunc", n) if is_whole else n, *rest)

    def by_alpha(_: Term, n: Term, a: Term, x: Term) -> Term:
        return summed(n, lambda k: _BY_ALPHA[short](call("trunc", n) - k, x) * of(short, k, a, x))

    made = partial(
        row, name_of(short, is_whole), f"n {parameters} x", of=f"eval_{short}", python=""
    )
    if not is_whole:
        return made(*[LACKING] * (count + 1), by_x)
    return made(
        None,
        *[by_alpha if short in _BY_ALPHA else LACKING] * count,
        by_x,
        types=f"l{'d' * count}d->d",
    )


TABLE = [
    *(_record(each, True) for each in _BY_X),
    *(_record(each, False) for each in _BY_X if not each.startswith("hermite")),
]
