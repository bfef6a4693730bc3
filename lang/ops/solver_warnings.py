"""The operation by which a compiled solver warns that it has failed.

`warnings.warn` in a written model would be a step of the prologue, which would have to solve the
problem a second time at every call. This costs nothing unless it warns. As in Note [Callbacks], the
first operand is 0 in the lanes that are masked off, and an `Assert` on the result keeps the call.
"""

from __future__ import annotations

import pkgutil
import warnings
from typing import Any

import numpy as np

from chad.lang.ops.records import ArrayOperation
from chad.lang.ops.spellings import WithJax

_OF_QUAD = (
    "The maximum number of subdivisions has been achieved.",
    "The occurrence of roundoff error is detected, so the tolerance cannot be met.",
    "Extremely bad integrand behavior occurs at some points.",
    "The algorithm does not converge, because of roundoff error in the extrapolation.",
    "The integral is probably divergent, or slowly convergent.",
)
_OF_NEWTON = (
    "Derivative was zero.",
    "Tolerance reached: the secant is flat.",
    "some derivatives were zero",
    "some failed to converge",
)
# The class and the text of each warning. Its code is its position plus 1.
WARNINGS = (
    *(("scipy.integrate.IntegrationWarning", each) for each in _OF_QUAD),
    *(("builtins.RuntimeWarning", each) for each in _OF_NEWTON),
    ("scipy.integrate.ODEintWarning", "The integration has failed: its steps became too small."),
)
ZERO_SLOPE, FLAT_SECANT, SOME_FLAT, SOME_FAILED, STEPS_TOO_SMALL = range(
    len(_OF_QUAD) + 1, len(WARNINGS) + 1
)


def _warn(live: Any, code: Any) -> Any:
    """Return 1 where a filter has made the warning an error, and else 0."""
    live, code = np.broadcast_arrays(live, code)
    raised = np.zeros(code.shape, code.dtype)
    for number, (kind, text) in enumerate(WARNINGS, 1):
        if np.any(chosen := (live != 0) & (code == number)):
            try:
                warnings.warn(text, pkgutil.resolve_name(kind), stacklevel=1)
            except Warning:
                raised[chosen] = 1
    return raised


def _warn_in_jax(jax: Any, live: Any, code: Any) -> Any:
    code = jax.numpy.where(live != 0, code, 0)
    small = code.astype("int32")  # which a callback keeps, whatever JAX's settings are
    like = jax.ShapeDtypeStruct(small.shape, small.dtype)

    def call_back() -> Any:
        return jax.pure_callback(_warn, like, small, small, vmap_method="broadcast_all")

    return jax.lax.cond(code.any(), call_back, lambda: 0 * small).astype(code.dtype)


TABLE = [
    ArrayOperation(
        "solver_warning",
        "live: real, code: i64 -> raised: i64",
        _warn,
        (None,),
        work=lambda: 1,
        is_callback=True,
        jax=WithJax(_warn_in_jax),
    )
]
