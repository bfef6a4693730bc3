"""The records of the special functions, a file for each family. `rows.py` says how to add one."""

from chad.lang.ops.special import (
    bessel,
    common,
    distributions,
    elliptic,
    error,
    gamma,
    holomorphic,
    hypergeometric,
    integrals,
    noncentral,
    polynomials,
    transforms,
    waves,
)

ROWS = [
    *bessel.TABLE,
    *distributions.TABLE,
    *elliptic.TABLE,
    *error.TABLE,
    *gamma.TABLE,
    *holomorphic.TABLE,
    *hypergeometric.TABLE,
    *integrals.TABLE,
    *noncentral.TABLE,
    *polynomials.TABLE,
    *transforms.TABLE,
    *waves.TABLE,
]
TABLE = [*common.TABLE, *ROWS]
