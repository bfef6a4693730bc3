"""Elaborate `accum`, `+=` and `-=` on values of any structure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from chad.lang import ir
from chad.lang.arrays import coercion, notation
from chad.lang.arrays.values import (
    Accumulator,
    Compound,
    Context,
    Site,
    Tensor,
    Value,
    atoms,
    describe,
    give_name,
    item_of,
    map_tensors,
)

Step = str | list[notation.Subscript]  # a field's name, or the subscripts in one pair of brackets


class Accumulators:
    """Opens, adds to and closes the accumulators of one elaboration."""

    def __init__(self, context: Context) -> None:
        self.context = context
        # Maps each open accumulator to the sites whose type it shares. See Note [Loose types].
        self._open: dict[ir.Atom, frozenset[Site]] = {}

    def open(self, name: str, start: Value) -> Accumulator:
        """Open one IR accumulator for each numeric leaf of `start`."""
        self._check_start(start)

        def opened(leaf: Tensor) -> Tensor:
            if leaf.dtype is ir.BOOL:  # the leaf of a ()
                return leaf
            accumulator = self.context.builder.open(leaf.atom)
            self._open[accumulator] = leaf.loose
            return Tensor(accumulator, leaf.loose)

        places = map_tensors(start, opened)
        give_name(places, name)
        return Accumulator(name, places)

    def _check_start(self, start: Value) -> None:
        if isinstance(start, Compound) and start.kind in ("tuple", "record", "unit"):
            for item in () if start.kind == "unit" else start.items:
                self._check_start(item)
        elif not isinstance(start, Tensor) or start.dtype is ir.BOOL:
            self.context.fail(f"an accumulator must hold numbers, not {describe(start)}")

    def close(self, accumulator: Accumulator) -> Value:
        """Close the accumulator, and return its final value."""

        def closed(leaf: Tensor) -> Tensor:
            if leaf.atom not in self._open:
                return leaf
            assert isinstance(leaf.atom, ir.Var)
            return Tensor(self.context.builder.close(leaf.atom), self._open.pop(leaf.atom))

        return map_tensors(accumulator.places, closed)

    def add(
        self, target: Accumulator, steps: Sequence[Step], value: Value, subtracts: bool
    ) -> None:
        """Emit `target += value` or `target -= value`, for the part that `steps` lead to."""
        place, path = target.places, []
        if any(atom.dtype is not ir.BOOL and atom not in self._open for atom in atoms(place)):
            self.context.fail(
                f"the accumulator `{target.name}` is used after its `accum` has ended"
            )
        for step in steps:
            if isinstance(step, list):
                path.append(step)
            else:
                element = replace(place, rank=0) if isinstance(place, Compound) else place
                place = item_of(self.context, element, step)
        self._add(place, path, value, subtracts)

    def _add(
        self, place: Value, path: list[list[notation.Subscript]], value: Value, subtracts: bool
    ) -> None:
        context = self.context
        if isinstance(place, Compound):
            if isinstance(value, Compound):
                pair = [replace(place, rank=0), replace(value, rank=0)]
                rows = coercion.pair_items(context, pair, "`+=`")
            else:
                rows = [(item, value) for item in place.items]
            for item, term in () if place.kind == "unit" else rows:
                self._add(item, path, term, subtracts)
            return
        assert isinstance(place, Tensor)
        term = notation.numeric(context, value, "`+=`")
        if coercion.converts(term, place.dtype):
            coercion.hint_towards(context, term, place.dtype)
            if place.loose and term.dtype is place.dtype:
                self._open[place.atom] |= term.loose
            if place.loose and term.dtype is ir.I32:
                context.hint(place, ir.I32)
        elif place.loose and term.dtype.is_float:
            context.hint(place, term.dtype)  # `accum s = 0` takes the type of what is added
        else:
            context.fail(f"cannot add {term.dtype} to an accumulator of {place.dtype}")
        notation.add_into(context, place, path, term, subtracts)
