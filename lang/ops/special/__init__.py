"""The records of the special functions, in a file for each family. `rows.py` says how to add one."""

from chad.lang.ops.special import (
    bessel,
    common,
    complex,
    distributions,
    elliptic,
    error,
    gamma,
    hypergeometric,
    integrals,
    noncentral,
    polynomials,
    transforms,
    waves,
)

ROWS = [
    *bessel.TABLE,
    *complex.TABLE,
    *distributions.TABLE,
    *elliptic.TABLE,
    *error.TABLE,
    *gamma.TABLE,
    *hypergeometric.TABLE,
    *integrals.TABLE,
    *noncentral.TABLE,
    *polynomials.TABLE,
    *transforms.TABLE,
    *waves.TABLE,
]
TABLE = [*common.TABLE, *ROWS]
