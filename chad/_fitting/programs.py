"""The programs that a fit derives from a function: a sum of squares, and a dense Jacobian."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from chad._calling.bound import Bound
from chad._calling.flat import Flat, Positions, tensors
from chad.lang import ir
from chad.lang.arrays import derivatives, notation, types
from chad.lang.arrays.values import Value, atoms
from chad.lang.errors import InputError, RunError
from chad.lang.ir import F64, I64, Atom, Var
from chad.lang.ir.builder import Builder

# The lengths of each program's results in its latest fit, which the next one is likely to share.
_LENGTHS = weakref.WeakKeyDictionary[Flat, list[int]]()


def residuals_of(bound: Bound, has_aux: bool) -> Positions:
    """Return the results that are residuals. There are none if the function gives a loss."""
    result = types.differentiated_part(bound.flat.program.result, has_aux)
    if not types.needs_cotangent(result):
        return ()
    leaves = bound.flat.function.body.results[: len(types.leaves(result))]
    form = bound.reading.result if bound.reading else None
    form = form.items[0] if form and has_aux and form.items else form
    # A number in a tuple or a dict is more likely a loss with extras than a residual.
    is_list = form is not None and form.container is list
    if leaves and all(each.dtype.is_float and (each.shape or is_list) for each in leaves):
        return tuple(range(len(leaves)))
    problem = f"`{bound.flat}` gives {result}, and only a float or arrays of residuals can be"
    raise InputError(f"{problem} minimised; for a loss with extras, use `has_aux`", bound.location)


def sum_of_squares(flat: Flat, results: Positions) -> Flat:
    def make(flat: Flat) -> ir.Function:
        context = flat.context(flat.function.parameters)
        builder, found = context.builder, flat.replayed(context, {})

        def squares(array: Atom) -> Atom:
            def square(at: tuple[Atom, ...]) -> Atom:
                return builder.apply("multiply", *[builder.index(array, at)] * 2)

            return builder.cast(builder.total(array.shape, square), F64)

        return builder.finish([builder.fold("add", [squares(found[at]) for at in results])])

    return flat.derived("squares", results, make)


def _padded(builder: Builder, array: Atom, length: Atom) -> Atom:
    """Emit the elements of an array as a vector of the given length."""
    count, zero = builder.count(array.shape), ir.constant(0, array.dtype)
    vector = builder.reshape(array, (count,)) if array.shape else builder.stack([array])

    def element(at: tuple[Atom, ...]) -> Atom:
        def side(is_inside: bool) -> list[Atom]:
            return [builder.index(vector, at) if is_inside else zero]

        return builder.branch(builder.apply("less", at[0], count), side)[0]

    return builder.array((length,), element)


def _forward(flat: Flat, active: Positions, results: Positions) -> ir.Function:
    """Build a program that gives, for each direction, the results' lengths, values and tangents.

    The function is in it only once, since an ODE solver takes long to compile. The caller says how
    long the results should be, since a loop cannot stack arrays whose length depends on values.
    """
    leaves, count = flat.function.parameters, Var(I64)
    seeds = [Var(leaves[at].dtype, (count, *leaves[at].shape)) for at in active]
    lengths = [Var(I64) for _ in results]
    context = flat.context([*leaves, *seeds, *lengths])
    builder, inputs = context.builder, [leaves[at] for at in active]

    def function(x: Value) -> Value:
        found = flat.replayed(context, dict(zip(inputs, atoms(x), strict=True)))
        return tensors([found[at] for at in results])

    def along(index: Atom) -> Value:
        direction = tensors([builder.index(each, [index]) for each in seeds])
        values, changes = map(atoms, derivatives.jvp(context, function, tensors(inputs), direction))
        vectors = zip([*values, *changes], lengths * 2, strict=True)
        counts = [builder.count(each.shape) for each in values]
        return tensors([*counts, *(_padded(builder, *each) for each in vectors)])

    return builder.finish(atoms(notation.build_axis(context, count, along)))


class Jacobian:
    """Computes some results of a program as one vector, with its dense Jacobian."""

    def __init__(self, active: Positions, results: Positions, start: Sequence[Any]) -> None:
        self._active, self._results = active, results
        ends = np.cumsum([each.size for each in start])
        columns = np.split(np.eye(ends[-1]), ends[:-1], axis=1)
        self._seeds = [
            np.ascontiguousarray(part.reshape(len(part), *like.shape), like.dtype)
            for part, like in zip(columns, start, strict=True)
        ]
        self._lengths: list[int] | None = None  # at the first point

    def __call__(self, flat: Flat, leaves: Sequence[Any], backend: str) -> tuple[Any, Any]:
        active, results = self._active, self._results
        program = flat.derived(
            "jacobian", (active, results), lambda it: _forward(it, active, results)
        )
        run, size = program.compiled(backend), len(results)
        lengths = self._lengths or _LENGTHS.get(flat) or lengths_of(flat, leaves, results)
        found = [*map(np.asarray, run(*leaves, *self._seeds, *lengths))]
        if self._lengths is None:
            self._lengths = _LENGTHS[flat] = [int(each[0]) for each in found[:size]]
            if self._lengths != lengths:
                return self(flat, leaves, backend)
        if any((a != b).any() for a, b in zip(found, lengths, strict=False)):
            problem = "the number of residuals is not what it was at the start"
            raise RunError(problem, flat.program.location)
        values = np.concatenate([each[0] for each in found[size:-size]], dtype=float)
        return values, np.concatenate(found[-size:], axis=1, dtype=float).T

    def backwards(self, flat: Flat, leaves: Sequence[Any], backend: str) -> tuple[Any, Any]:
        """Compute the same a row at a time, for a function that has no forward mode."""
        found = [*map(np.asarray, flat.compiled(backend)(*leaves))]
        pull = flat.pulled(self._active).compiled(backend)
        seeds, rows = [np.zeros(found[at].shape, found[at].dtype) for at in flat.float_results], []
        for seed in seeds[: len(self._results)]:
            for index in np.ndindex(seed.shape):
                seed[index] = 1
                rows.append(joined(pull(*leaves, *seeds)))
                seed[index] = 0
        return joined([found[at] for at in self._results]), np.array(rows)


def lengths_of(flat: Flat, leaves: Sequence[Any], results: Positions) -> list[int]:
    """Count the elements of some results. The counts are 0 if only a call can tell them."""
    body = flat.function.body
    sizes = body.needed_for(size for at in results for size in body.results[at].shape)
    if not any(each.loops for each in sizes):
        with contextlib.suppress(InputError):
            shapes = flat.result_shapes([np.shape(each) for each in leaves], {})
            return [math.prod(shapes[at]) for at in results]
    return [0] * len(results)


def joined(arrays: Sequence[Any]) -> Any:
    return np.concatenate([np.ravel(each) for each in arrays], dtype=float)
