"""Special functions of a complex z = x + iy. Each has two records, such as `wofz_real(x, y)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from chad.lang.ops.formulas import Term, call
from chad.lang.ops.records import Primitive
from chad.lang.ops.special.error import wofz_derivative
from chad.lang.ops.special.rows import LACKING, Derivative, row
from chad.lang.ops.special.writing import Pair

_BELL = 2 / math.sqrt(math.pi)


def _of(name: str, *operands: Term | Pair) -> Pair:
    flat = [
        it
        for each in operands
        for it in ((each.real, each.imag) if isinstance(each, Pair) else (each,))
    ]
    return Pair(call(f"{name}_real", *flat), call(f"{name}_imag", *flat))


def _parts(name: str, types: str, derivative: Callable[..., Pair], of: str = "") -> list[Primitive]:
    """Return a function's two records. Their slopes follow from the Cauchy-Riemann equations.

    `types` are those of the operands, and `derivative` takes those, with z as a `Pair`.
    """
    at = types.index("D")

    def part(turns: int, _: Term, *given: Term) -> Term:
        found = derivative(*given[:at], Pair(*given[at : at + 2]), *given[at + 2 :])
        return (found.imag, found.real, -found.imag)[turns + 1]

    def record(result: int, side: str) -> Primitive:
        before: list[Derivative] = [LACKING if each == "d" else None for each in types[:at]]
        after = [None] * len(types[at + 1 :])  # a branch and a tolerance
        slopes = (*before, partial(part, -result), partial(part, 1 - result), *after)
        operands = " ".join([*"v" * at, "x y", *"k" * len(after)])
        return row(
            f"{name}_{side}", operands, *slopes, of=of or name, types=f"{types}->D", result=result
        )

    return [record(0, "real"), record(1, "imag")]


def _lambertw(z: Pair, *options: Term) -> Pair:
    w = _of("lambertw", z, *options)
    return (w * -1).exp() * (w + 1).reciprocal()


def _neighbours(name: str, below: float, above: float, v: Term, z: Pair) -> Pair:
    return _of(name, v - 1, z) * below + _of(name, v + 1, z) * above


def _spherical(name: str, n: Term, z: Pair) -> Pair:
    n = call("trunc", n)
    below, above = _of(name, call("max", n - 1, 0), z), _of(name, n + 1, z)
    return (below * n + above * -(n + 1)) * (1 / (2 * n + 1))


_BESSEL = dict.fromkeys(("jv", "yv", "hankel1", "hankel2"), (0.5, -0.5))
_BESSEL |= {"iv": (0.5, 0.5), "kv": (-0.5, -0.5)}

TABLE = [
    *_parts("wofz", "D", partial(wofz_derivative, 1)),
    *_parts("erfcx", "D", lambda z: wofz_derivative(1, z.times_i()).times_i()),
    *_parts("erf", "D", lambda z: (z * z * -1).exp() * _BELL),
    *_parts("erfc", "D", lambda z: (z * z * -1).exp() * -_BELL),
    *_parts("erfi", "D", lambda z: (z * z).exp() * _BELL),
    *_parts("exp1", "D", lambda z: (z * -1).exp() * z.reciprocal() * -1),
    *_parts("expi", "D", lambda z: z.exp() * z.reciprocal()),
    *_parts("gamma", "D", lambda z: _of("gamma", z) * _of("psi", z)),
    *_parts("loggamma", "D", partial(_of, "psi")),
    *(
        row(f"psi_{side}", "z z", LACKING, LACKING, of="psi", types="D->D", result=at)
        for at, side in enumerate(("real", "imag"))
    ),
    *_parts("lambertw", "Dld", _lambertw, of="_lambertw"),
    *(
        record
        for name, weights in _BESSEL.items()
        for record in _parts(name, "dD", partial(_neighbours, name, *weights))
    ),
    *(
        record
        for name in ("spherical_jn", "spherical_yn")
        for record in _parts(name, "lD", partial(_spherical, name), of=f"_{name}")
    ),
]
