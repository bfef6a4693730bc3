"""The rows of all the families, by name."""

from chad.lang.ops.special import (
    bessel,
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

_FAMILIES = (
    bessel,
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
ROWS = {each.name: each for family in _FAMILIES for each in family.TABLE}
