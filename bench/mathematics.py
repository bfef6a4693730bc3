"""Losses that use SciPy's mathematics, beside an expert's JAX or an adjoint written by hand."""

from functools import partial

import jax
import numpy as np
import timing
from programs import phase_retrieval, sparse_solve, spectrum, student_t

import chad
from chad.lang.ops.superlu import FACTORS

WITH_JAX = {
    "Phase retrieval, 256 by 256": phase_retrieval,
    "A loss on `eigh`": spectrum,
    "A Student-t regression": student_t,
}


def _compared(title, ours, theirs, rounds):
    for found, wanted in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-9 * np.abs(wanted).max())
    times = timing.interleaved({f"{title}: chad": ours, f"{title}: peer": theirs}, 2 * rounds)
    own, other = times.values()
    ratio = f"{own.median() / other.median():.2f}"
    timing.print_row(title, timing.milliseconds(own), timing.milliseconds(other), ratio)
    return own, other


def _awaited(function, *arguments):
    return jax.block_until_ready(function(*arguments))


def against_jax(rounds):
    jax.config.update("jax_enable_x64", True)
    timing.print_head("Value and gradient", "chad, ms", "JAX, ms", "Ratio")
    for title, module in WITH_JAX.items():
        loss, jax_loss, arguments = module.case()
        theirs = partial(
            _awaited, jax.jit(jax.value_and_grad(jax_loss)), *jax.device_put(arguments)
        )
        yield from _compared(title, partial(chad.value_and_grad(loss), *arguments), theirs, rounds)


def against_an_adjoint(rounds):
    timing.print_head("Value and gradient", "chad, ms", "By hand, ms", "Ratio")
    loss, by_hand, arguments = sparse_solve.case()
    gradient = chad.value_and_grad(loss)

    def afresh():
        FACTORS.clear()  # an optimiser never gives the same matrix twice
        return gradient(*arguments)

    return _compared("`spsolve` with 10,000 unknowns", afresh, partial(by_hand, *arguments), rounds)


if __name__ == "__main__":
    timing.main("mathematics", __doc__, against_jax, against_an_adjoint)
