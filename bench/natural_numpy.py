"""Gradients of simulations and networks in plain NumPy, beside an expert's rewrites for JAX."""

import statistics
from functools import partial

import jax
import numpy as np
import timing
from programs.natural import WORK
from programs.spellings import SPELLINGS

import chad


def _finished(step, arguments):
    return jax.block_until_ready(step(*arguments))


def _timed(name, functions, rounds):
    """Time JAX's version of a workload, and ours of each (function, back end). All must agree."""
    _, expert, make = WORK[name]
    arguments = make()
    placed = jax.device_put(arguments)
    calls = {"JAX": partial(_finished, jax.jit(jax.value_and_grad(expert)), placed)}
    for title, (function, backend) in functions.items():
        step = chad.value_and_grad(function, backend=backend)
        calls[title] = partial(_finished, step, placed if backend == "jax" else arguments)
        answers = (jax.tree.leaves(calls[each]()) for each in (title, "JAX"))
        for ours, theirs in zip(*answers, strict=True):
            np.testing.assert_allclose(ours, theirs, 0, 1e-3 * float(np.max(np.abs(theirs))))
    return list(timing.interleaved({f"{name}: {k}": v for k, v in calls.items()}, rounds).values())


def workloads(rounds):
    timing.print_head("Workload", "JAX, ms", "native / JAX", "jax / JAX")
    rows = []
    for name, (natural, _, _) in WORK.items():
        theirs, *ours = _timed(name, {each: (natural, each) for each in ("native", "jax")}, rounds)
        rows.append([each.median() / theirs.median() for each in ours])
        timing.print_row(name, timing.milliseconds(theirs), *(f"{each:.2f}" for each in rows[-1]))
        yield from (theirs, *ours)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    timing.print_row("Geometric mean", "", *(f"{each:.2f}" for each in means))


def spellings(rounds):
    timing.print_head("Workload", "Other spellings, native / JAX")
    for name, written in SPELLINGS.items():
        theirs, *ours = _timed(name, {k: (v, "native") for k, v in written.items()}, rounds)
        pairs = zip(written, ours, strict=True)
        timing.print_row(
            name, ", ".join(f"{k} {v.median() / theirs.median():.2f}" for k, v in pairs)
        )
        yield from ours


if __name__ == "__main__":
    timing.main("natural_numpy", __doc__, workloads, spellings)
