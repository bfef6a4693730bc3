"""Read the right side of an equation once, so that a solver can emit it wherever it needs it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from chad.lang import ir
from chad.lang.arrays import coercion
from chad.lang.ir import Atom, Var, rules
from chad.lang.ir.regions import Differentiand
from chad.lang.ir.scopes import Scope
from chad.lang.python.library.arrays import atom_of
from chad.lang.python.library.scipy.callables import intrinsic
from chad.lang.python.library.scipy.integrate.initial_values.switches import Switches
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Region


class Field:
    """A function of the time and the state, with the values that it closes over.

    Those that may be differentiated are `varied`. The methods of `Switches` say what `clock`,
    `signature` and `gaps` give. Each is None if the function has no such switch.
    """

    def __init__(self, codes: Any, fixed: Any, varied: Any) -> None:
        self.codes, self.fixed, self.varied = codes, fixed, varied

    def has(self, name: Any) -> Any:
        return name in self.codes

    def run(self, name: Any, t: Any, y: Any) -> Any:
        return self.codes[name](t, y, *self.fixed, *self.varied)

    def __call__(self, t: Any, y: Any) -> Any:
        return self.run("value", t, y)[0]

    def with_varied(self, varied: Any) -> Any:
        return Field(self.codes, self.fixed, varied)


def _emitted(
    emit: Callable[[Sequence[Atom]], Sequence[Atom]], state: ReaderState, /, *operands: Object
) -> Object:
    location = state.builder.location
    found = emit([atom_of(state, each) for each in operands])
    state.builder.location = location
    return tuple(map(state.wrap, found))


def _read(state: ReaderState, function: Object, example: Object) -> ir.Function:
    """Read a function of a time and a state, into a block that is no part of the program."""
    builder, subscripts = state.builder, state.store.subscripts
    depth, earlier, location = builder.scope.depth + 1, len(subscripts), builder.location
    own = (Var(ir.F64), Var(ir.F64, atom_of(state, example).shape))
    builder.declare(own, scope := Scope(depth, depth))
    with builder.inside(scope), state.store.trying(Region()) as written:
        result = atom_of(state, state.call(function, *map(state.wrap, own)))
    del subscripts[earlier:]
    builder.location = location
    if written:
        state.fail(
            "a function that is given to a solver cannot change what is outside it, since the"
            " solver decides how often it runs; return a new array"
        )
    return ir.Function(own, scope.block([result]))


@intrinsic
def field_of(state: ReaderState, function: Object, example: Object) -> Object:
    code, builder = _read(state, function, example), state.builder
    captured = ir.in_order(code.body.free - {*code.parameters})
    varied = [each for each in captured if each.dtype.is_float and state.host.may_vary(each)]
    fixed = [each for each in captured if each not in varied]
    code = ir.Function((*code.parameters, *fixed, *varied), code.body)
    switches = Switches(builder, code, varied)
    emitters = {"value": partial(rules.inlined, builder, code)}
    if switches.timed:
        emitters["clock"] = partial(switches.clock)
    if switches.moving and state.host.is_differentiating:
        emitters |= {"signature": partial(switches.signature), "gaps": partial(switches.gaps)}
    codes = {name: Builtin(name, partial(_emitted, each)) for name, each in emitters.items()}
    values = (tuple(map(state.wrap, each)) for each in (fixed, varied))
    return state.call(Field, state.new_dict(codes), *values)


@intrinsic
def pushed(state: ReaderState, function: Object, points: Any, tangents: Any) -> Object:
    """Apply forward mode to a function that takes floats, and gives a tuple of them."""
    builder, subscripts = state.builder, state.store.subscripts
    inner, earlier = Differentiand(builder, [atom_of(state, it) for it in points]), len(subscripts)
    with builder.inside(inner.scope):
        results: Any = state.call(function, *map(state.wrap, inner.inputs))
        values = [atom_of(state, each) for each in results]
    del subscripts[earlier:]
    seeds = [
        coercion.resize(state.context, builder.cast(atom_of(state, each), own.dtype), own.shape)
        for each, own in zip(tangents, inner.inputs, strict=True)
    ]
    found = tuple(map(state.wrap, inner.finish(values, True, seeds)))
    return found[: len(values)], found[len(values) :]


@intrinsic
def may_vary(state: ReaderState, value: Object) -> Object:
    return state.host.may_vary(atom_of(state, value))


@intrinsic
def is_differentiating(state: ReaderState) -> Object:
    return state.host.is_differentiating


def arbitrary_change(value: Any, position: Any) -> Any:
    """Return a tangent for the probe. Its uneven weights keep the slopes from cancelling."""
    places = np.arange(np.size(value)).reshape(np.shape(value))
    weights = 1 + (places * 0.6180339887498949 + position * 0.4142135623730951) % 1
    return weights * np.where(np.isfinite(value), np.maximum(np.abs(value), 1.0), 0.0)


def arbitrary_changes(values: Any) -> Any:
    return tuple([arbitrary_change(each, at + 1) for at, each in enumerate(values)])
