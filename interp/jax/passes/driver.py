"""The passes over a graph for XLA, in order.

A pass edits the graph in place, and tells whether it did. See Note [Edited graphs].
"""

from __future__ import annotations

from collections.abc import Callable

from chad.interp.jax.passes.batching import batch_products
from chad.interp.jax.passes.flattening import flatten_functions
from chad.interp.jax.passes.histories import carry_rows
from chad.interp.jax.passes.interleaving import interleave_phases
from chad.interp.jax.passes.placing import place_slices
from chad.interp.jax.passes.products import lay_out_products
from chad.interp.jax.passes.rebuilding import rebuilt
from chad.interp.jax.passes.tapes import blank_tapes, choose_tapes
from chad.interp.jax.passes.unrolling import unroll_reductions
from chad.interp.vector.graph import Region

Pass = Callable[[Region], bool]

PASSES: tuple[Pass, ...] = (
    choose_tapes,
    carry_rows,
    batch_products,
    blank_tapes,
    unroll_reductions,
    interleave_phases,
    place_slices,
)
FOR_A_CPU: tuple[Pass, ...] = (lay_out_products, flatten_functions)


def for_xla(on_cpu: bool, region: Region) -> Region:
    """Return a graph that computes the same results, in forms that XLA runs well."""
    region = rebuilt(region)
    for rewrite in (*PASSES, *FOR_A_CPU * on_cpu):
        if rewrite(region):
            region = rebuilt(region)
    return region
