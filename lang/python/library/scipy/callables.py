"""What the models of solvers share: they read a user's callback once. See Note [Solvers]."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any, TypeVar

from chad.lang import ir
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, rules
from chad.lang.ir.regions import ruled
from chad.lang.ir.routines import Routine
from chad.lang.python.values.objects import Builtin, Object, number
from chad.lang.python.values.registry import FUNCTIONS, MODELS, written
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.store import Region

_Function = TypeVar("_Function", bound=Callable[..., Any])


def intrinsic(implementation: Callable[..., Object]) -> Any:
    """Let written models call a function that takes the `ReaderState` first."""
    return Builtin(implementation.__name__, implementation)


def solver(name: str) -> Callable[[_Function], _Function]:
    """Return a decorator like `written`. CPython still makes a call that has no slope to lose."""

    def call(state: ReaderState, /, *arguments: Object, **keywords: Object) -> Object:
        model = MODELS[name]
        if state.host.can_run([model.real_function, *arguments, *keywords.values()]):
            return state.host.call(model.real_function, arguments, keywords)
        return model.call(state, *arguments, **keywords)

    def register(function: _Function) -> _Function:
        written(name)(function)
        FUNCTIONS[name] = Builtin(name, call)
        return function

    return register


@frozen(eq=False)
class Traced(Builtin):
    """A callback that has been read. A call of it emits its code again."""

    routine: Routine = field(kw_only=True)


def floats_of(state: ReaderState, value: Object) -> Atom:
    return state.builder.cast(state.numeric(value, "a solver").atom, ir.F64)


@intrinsic
def traced(state: ReaderState, function: Object, like: Object) -> Object:
    """Read a function of one number or array `like` this one. It takes and gives f64."""
    store, example = state.store, state.numeric(like, "a solver")
    earlier = len(store.subscripts)

    def read(point: Atom) -> list[Atom]:
        with store.trying(Region()) as changed:
            found = floats_of(state, state.call(function, state.wrap(point, example.weak)))
        if changed:
            state.fail(
                "a function that is given to a solver cannot print or change what is outside"
            )
        if store.has_stand_ins:  # which cannot be emitted again; see Note [Surveys]
            found = state.builder.fill(found.shape, ir.Var(ir.F64))
        return [found]

    try:
        routine = Routine.of(state.builder, example.atom, read)
    finally:
        del store.subscripts[earlier:]
    return Traced("callback", partial(_called, routine), routine=routine)


def _called(routine: Routine, state: ReaderState, point: Object) -> Object:
    return state.wrap(routine.at(state.builder, floats_of(state, point), checks=True)[0])


@intrinsic
def shape_of(state: ReaderState, function: Traced) -> Object:
    """Return the shape of a callback's values, which may not depend on its point."""
    shape = function.routine.body.results[0].shape
    if not all(map(state.builder.visible, shape)):
        state.fail("a function that is given to a solver must always give as many numbers")
    return tuple(number(state.builder.length(each)) for each in shape)


@intrinsic
def mapped(state: ReaderState, function: Object, points: Object) -> Object:
    """Return the vector of a function's values at each of the points."""
    builder, atom = state.builder, floats_of(state, points)

    def value(at: tuple[Atom, ...]) -> Atom:
        return floats_of(state, state.call(function, state.wrap(builder.index(atom, at))))

    return state.wrap(builder.array(atom.shape, value))


@intrinsic
def slopeless(state: ReaderState, value: Object, source: Object, what: str) -> Object:
    """Return floats that depend on a solver's path. A slope of them by `source` is refused."""
    builder, found = state.builder, state.numeric(value, "a solver")
    problem = f"{what} depends on the solver's steps, so it has no slope; use `chad.stop_gradient`"
    refusal = rules.refused(problem, builder.location)
    rule = ir.Rule(what, refusal, refusal)
    (marked,) = ruled(builder, [found.atom], [floats_of(state, source)], [], rule)
    return state.wrap(marked, found.weak)


@intrinsic
def warn(state: ReaderState, code: Object, kind: type[Warning]) -> Object:
    """Give the warning of `solver_warnings.py` that has this code. `kind` is its class."""
    builder, live = state.builder, ir.constant(1, ir.F64)
    (raised,) = builder.call("solver_warning", live, state.integer(code, "the code of a warning"))
    problem = "the solver has failed, and a filter makes its warning an error"
    builder.require(builder.apply("equal", raised, ir.ZERO), problem, raises=kind)
    return None


def packed(args: Any) -> Any:
    return args if isinstance(args, tuple) else (args,)
