"""Split the reverse derivative of a `Flat` in two, for a framework that runs the halves apart.

Note [Running once]
A framework asks for a function's values first, and brings the cotangents later. So that the
function runs only once, the first call gives *residuals* too, which the second one takes. If the
result is one float, they are its gradient, which the second call only scales. Otherwise they are
what the backward sweep reads (`_autodiff/halves.py`).

A residual only saves time, so it has no derivative. Any further derivative of a half is that of
the whole program that it stands for. A call whose residuals do not fit is not split.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from chad._autodiff.halves import Halves, halves, parameter_like, resized
from chad._autodiff.nesting import expanded, without_rules
from chad._calling.flat import Flat, Positions, program_of
from chad._calling.footprint import Footprint
from chad._calling.thrift import budget, is_affordable
from chad.lang import ir
from chad.lang.compiling import compiling
from chad.lang.errors import CompileError
from chad.lang.ir import Atom, Var
from chad.lang.ir.linearity import dependence
from chad.lang.ir.regions import Differentiand
from chad.simplify.driver import REWRITES, simplify
from chad.simplify.fusion import fuse_loops


class Half(Flat):
    """A program that also takes or gives residuals, after the leaves of its `meaning`."""

    active: Positions = ()
    rest: Half | None = None  # the backward half for the `active` leaves, which takes its residuals
    is_linear = False  # whether it stands for tangents, and `rest` is its transpose
    is_light = False  # whether it only scales its residuals

    def __init__(self, plain: Flat, meaning: Callable[[], Flat], takes: int, gives: int) -> None:
        vars(self).update(vars(plain), _derived={})
        self._plain, self.meaning, self.takes, self.gives = plain, meaning, takes, gives
        self.float_results = tuple(at for at in plain.float_results if at < gives)

    def pushed(self, active: Positions) -> Flat:
        return self.meaning().pushed(active)

    def pulled(self, active: Positions) -> Flat:
        return self.meaning().pulled(active)

    def mapped(self, batched: Positions) -> Flat:
        def meaning() -> Flat:
            return self.meaning().mapped(tuple(at for at in batched if at < self.takes))

        if batched not in self._derived:
            found = Half(self._plain.mapped(batched), meaning, self.takes, self.gives)
            self._derived[batched], found.is_light = found, self.is_light
        return self._derived[batched]


class Split:
    """The halves of the reverse derivative of a program, by some of its leaves."""

    def __init__(self, flat: Flat, active: Positions, cut: Halves | None) -> None:
        """Without a `cut`, the residuals are the gradient."""
        self._flat, self._footprint = flat, cut and Footprint(cut.forward)
        if cut and self._footprint:
            forward = self._part("forward", self._footprint.checked(budget()))
            backward = cut.backward
        else:
            forward = flat.derived("saving", active, partial(_reverse, active, False))
            backward = _scaling(flat, active)
        self.is_light = cut is None
        self.ticketed: tuple[Half, Half] | None = None  # `tickets.py` keeps its work here
        counts = flat.takes + len(flat.float_results), len(active)
        rest = Half(self._part("backward", backward), partial(flat.pulled, active), *counts)
        self.forward = Half(forward, lambda: flat, flat.takes, flat.gives)
        self.forward.active, self.forward.rest, rest.is_light = active, rest, cut is None

    def _part(self, name: str, function: ir.Function) -> Flat:
        program = program_of(f"{self._flat}_{name}", self._flat.program.location, function)
        return Flat(replace(self._flat.recipe, module=program))

    @cached_property
    def linear(self) -> Half:
        return linear_half(self._flat, self.forward)

    @cached_property
    def is_static(self) -> bool:
        """Whether the residuals' shapes follow from the leaves' sizes, so that it can be traced."""
        if not self._footprint:
            return True
        function = self.forward.function
        sizes = tuple(size for each in function.body.results for size in each.shape)
        steps = function.body.needed_for(sizes)
        static = {*function.sizes, *(function.parameters[at] for at in self._footprint.static)}
        is_plain = ir.Block(tuple(steps), sizes).free <= static
        return self._footprint.is_known and is_plain and not any(each.loops for each in steps)

    def fits(self, leaves: Sequence[Any], known: Mapping[int, int], is_eager: bool) -> bool:
        """Tell whether to split a call. `known` has the integers that are not being traced."""
        if not self._footprint:
            return True
        if not ((is_eager or self.is_static) and known.keys() >= set(self._footprint.static)):
            return False
        return is_affordable(self._footprint.of([known.get(*pair) for pair in enumerate(leaves)]))


def linear_half(flat: Flat, forward: Half) -> Half:
    """Return the forward derivative, which holds on to the residuals until it is transposed."""
    pushed, residuals = flat.pushed(forward.active), forward.function.body.results[flat.gives :]
    holding = pushed.derived("holding", forward, partial(taking_more, residuals))
    found = Half(holding, lambda: pushed, pushed.takes, pushed.gives)
    found.active, found.rest, found.is_linear = forward.active, forward.rest, True
    return found


def taking_more(unused: Sequence[Atom], flat: Flat) -> ir.Function:
    more = (parameter_like(each, ()) for each in unused)
    return ir.Function((*flat.function.parameters, *more), flat.function.body)


def split_of(flat: Flat, active: Positions) -> Split | None:
    """Return the split for these leaves, or None if there is none. It is made once."""
    if isinstance(flat, Half) or not flat.float_results:
        return None
    if active not in flat.splits:
        flat.splits[active] = None
        # A gradient that is refused may never be asked for. If it is, the error comes then.
        with suppress(CompileError), compiling(flat.program.location):
            flat.splits[active] = _split(flat, active)
    found: Split | None = flat.splits[active]
    return found


def _split(flat: Flat, active: Positions) -> Split | None:
    body = flat.function.body
    is_scalar = [body.results[at].shape for at in flat.float_results] == [()]
    if is_scalar and not any(isinstance(each.op, ir.Ruled) for each in body.walk()):
        return Split(flat, active, None)
    # Fusion would tie the backward loops to the forward ones.
    tidy = partial(simplify, rewrites=[each for each in REWRITES if each is not fuse_loops])
    whole = without_rules(expanded(_reverse(active, True, flat), flat.recipe.inner, tidy))
    _, bent = dependence(whole.body, whole.parameters[flat.takes :])
    if is_scalar and bent.isdisjoint(whole.body.results):  # as a rule that clips would not be
        return Split(flat, active, None)
    cut = halves(tidy(whole), flat.takes, flat.gives)
    return cut and Split(flat, active, cut)


def _reverse(active: Positions, is_seeded: bool, flat: Flat) -> ir.Function:
    """Build a program that gives all results, and then the gradient for some cotangents or 1."""
    leaves, floats = flat.function.parameters, ir.floats(flat.function.body.results)
    seeds = [parameter_like(each, flat.function.sizes) for each in floats if is_seeded]
    context = flat.context([*leaves, *seeds])
    builder, inputs = context.builder, [leaves[at] for at in active]
    function = Differentiand(builder, inputs)
    with builder.inside(function.scope):
        values = flat.replayed(context, dict(zip(inputs, function.inputs, strict=True)))
        pairs = zip(seeds, ir.floats(values), strict=False)
        given = [resized(builder, seed, like.shape) for seed, like in pairs]
    given = given or [ir.constant(1, floats[0].dtype)]
    return builder.finish(function.finish(values, False, given))


def _scaling(flat: Flat, active: Positions) -> ir.Function:
    """Build the backward half for a function of one float, whose residuals are its gradient."""
    leaves, (result,) = flat.function.parameters, ir.floats(flat.function.body.results)
    seed, slopes = Var(result.dtype), [parameter_like(leaves[at], ()) for at in active]
    builder = flat.context([*leaves, seed, *slopes]).builder

    def scaled(slope: Var) -> Atom:
        factor = builder.cast(seed, slope.dtype)
        return builder.array(
            slope.shape, lambda at: builder.apply("scale", factor, builder.index(slope, at))
        )

    return builder.finish([*map(scaled, slopes)])
