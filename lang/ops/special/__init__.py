"""The records of the special functions, in a file for each family. `rows.py` says how to add one."""

from chad.lang.ops.special import (
    bessel,
    common,
    distributions,
    elliptic,
    error,
    gamma,
    hypergeometric,
    integrals,
    noncentral,
    polynomials,
    transforms,
)

ROWS = [
    *bessel.TABLE,
    *distributions.TABLE,
    *elliptic.TABLE,
    *error.TABLE,
    *gamma.TABLE,
    *hypergeometric.TABLE,
    *integrals.TABLE,
    *noncentral.TABLE,
    *polynomials.TABLE,
    *transforms.TABLE,
]
TABLE = [*common.TABLE, *ROWS]
