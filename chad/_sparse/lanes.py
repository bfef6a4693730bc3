"""Compute the entries of a coloured pattern, with a lane for each colour."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from chad._calling.flat import Flat, Positions, tensors
from chad._sparse.colouring import Colouring, rows_of
from chad._sparse.patterns import Shapes, split
from chad.lang import ir
from chad.lang.arrays import derivatives, notation
from chad.lang.arrays.values import Value, atoms
from chad.lang.ir import I32, I64, Atom, Var
from chad.lang.ir.builder import Builder, RaggedError, Shape

_ELEMENTS = 1 << 23  # that the lanes of one call give, unless there are only `_LANES`
_LANES = 16


def _program(flat: Flat, active: Positions, is_forward: bool, pads: bool) -> ir.Function:
    """Build a program that runs some lanes, and picks entries out of what they give.

    After the leaves it takes the colours of the seeds, the first colour and the number of lanes.
    Then for each array that a lane gives, it takes the length, and the places of the entries. The
    lengths are used only if it `pads`, which it must where a size depends on values.
    """
    leaves, results = flat.function.parameters, flat.function.body.results
    inputs = [leaves[at] for at in active]
    seeded, outputs = (inputs, results) if is_forward else (results, inputs)
    known = {*flat.function.sizes}

    def size_like(size: Atom) -> Atom:
        return size if size in known or isinstance(size, ir.Const) else Var(I64)

    colours = [Var(I32, tuple(map(size_like, each.shape))) for each in seeded]
    first, count, lengths = Var(I32), Var(I64), [Var(I64) for _ in outputs]
    places = [Var(I32, (Var(I64),)) for _ in outputs]
    context = flat.context([*leaves, *colours, first, count, *lengths, *places])
    builder = context.builder

    def function(x: Value) -> Value:
        return tensors(flat.replayed(context, dict(zip(inputs, atoms(x), strict=True))))

    def lane(index: Atom) -> Value:
        colour = builder.apply("add", first, builder.cast(index, I32))

        def seed(own: Atom, dtype: ir.DType, at: Shape) -> Atom:
            is_own = builder.apply("equal", builder.index(own, at), colour)
            return builder.apply("where", is_own, ir.constant(1, dtype), ir.constant(0, dtype))

        pairs = zip(colours, seeded, strict=True)
        seeds = [builder.array(own.shape, partial(seed, own, like.dtype)) for own, like in pairs]
        mode = derivatives.jvp if is_forward else derivatives.vjp
        found = atoms(mode(context, function, tensors(inputs), tensors(seeds))[1])
        return tensors([*map(partial(_padded, builder), found, lengths)] if pads else found)

    stacked = atoms(notation.build_axis(context, count, lane))
    return builder.finish([*map(partial(_picked, builder), stacked, places)])


def _as_vector(builder: Builder, array: Atom) -> Atom:
    if not array.shape:
        return builder.stack([array])
    return builder.reshape(array, (builder.count(array.shape),))


def _padded(builder: Builder, array: Atom, length: Atom) -> Atom:
    vector = _as_vector(builder, array)
    return builder.array((length,), lambda at: builder.index(vector, at))


def _picked(builder: Builder, array: Atom, places: Atom) -> Atom:
    vector = _as_vector(builder, array)

    def entry(at: Shape) -> Atom:
        return builder.index(vector, [builder.cast(builder.index(places, at), I64)])

    return builder.array(places.shape, entry)


def program(flat: Flat, active: Positions, is_forward: bool) -> Flat:
    """Return the program of `Lanes`. It raises a `CompileError` if the mode is refused."""

    def make(flat: Flat) -> ir.Function:
        body = flat.function.body
        sizes = body.needed_for(size for each in body.results for size in each.shape)
        is_plain = all(isinstance(each.op, ir.Apply) and not each.can_fail for each in sizes)
        try:
            return _program(flat, active, is_forward, is_forward and not is_plain)
        except RaggedError:
            return _program(flat, active, is_forward, True)

    return flat.derived("lanes", (active, is_forward), make)


class Lanes:
    """The calls of a `program` that compute the entries of one colouring."""

    def __init__(
        self, pattern: csr_array, colouring: Colouring, inputs: Shapes, results: Shapes
    ) -> None:
        self.is_forward, self.count = colouring.is_forward, colouring.count
        seeded, outputs = (inputs, results) if self.is_forward else (results, inputs)
        colours, entries = colouring.colours.astype(np.int32), np.flatnonzero(colouring.entries)
        ends = rows_of(pattern)[entries], pattern.indices[entries]
        places, lanes = ends[not self.is_forward], colours[ends[self.is_forward]]
        lengths = np.array([math.prod(each) for each in outputs], np.int32)
        starts = np.cumsum(lengths, dtype=np.int32) - lengths
        most = max(_ELEMENTS // max(int(lengths.sum()), 1), _LANES)
        most = min(most, np.iinfo(np.int32).max // int(lengths.max(initial=1)))
        calls = -(-self.count // most)
        width = -(-self.count // calls)
        # An entry's group is its call and its array.
        arrays = np.searchsorted(starts[1:], places, "right")
        groups = lanes // width * len(outputs) + arrays
        places = lanes % width * lengths[arrays] + places - starts[arrays]
        order = np.argsort(groups, kind="stable")
        cuts = np.cumsum(np.bincount(groups, minlength=calls * len(outputs)))[:-1]
        picks, homes = np.split(places[order], cuts), np.split(entries[order], cuts)
        self._calls = []
        for call in range(calls):
            own = slice(call * len(outputs), (call + 1) * len(outputs))
            numbers = [np.int32(call * width), width, *lengths.tolist()]
            arguments = [*split(colours, seeded), *numbers, *picks[own]]
            self._calls.append((arguments, [*map(_as_slice, homes[own])]))

    def parts(self, lanes: Flat, leaves: Sequence[Any], backend: str) -> list[tuple[Any, Any]]:
        """Return pairs of some positions among the entries, and the values there."""
        run = lanes.compiled(backend)
        return [
            part
            for arguments, homes in self._calls
            for part in zip(homes, run(*leaves, *arguments), strict=True)
        ]


def _as_slice(rising: Any) -> Any:
    if len(rising) and rising[-1] - rising[0] == len(rising) - 1:
        return slice(int(rising[0]), int(rising[-1]) + 1)
    return rising
