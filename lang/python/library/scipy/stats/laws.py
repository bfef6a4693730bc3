"""Bind the arguments of a distribution's methods, and call its own. See Note [Distributions]."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter
from typing import Any, TypeVar

import numpy as np
from scipy import stats

from chad.lang.errors import CompileError
from chad.lang.limits import LimitError
from chad.lang.python.values import attributes, classes, refusals
from chad.lang.python.values.objects import Builtin, DeadEndError, Object, Symbolic
from chad.lang.python.values.registry import REPLACEMENTS, replaces
from chad.lang.python.values.state import ReaderState

_Written = TypeVar("_Written", bound=Callable[..., Any])
_OF_FORMULAS = (type(stats.norm).__module__, type(stats.poisson).__module__)


def _is_scipys(law: Object) -> bool:
    """Tell whether a law is made of SciPy's own formulas, which take operands of any shapes."""
    return type(law).__module__ in _OF_FORMULAS and type(law) is not stats.rv_histogram


def _settings(law: Any) -> str:
    return repr((law.a, law.b, law.badvalue, law.shapes))


def _attribute(state: ReaderState, law: Object, name: str) -> Object:
    with state.outside.sealed(_is_scipys(law)):
        return attributes.get(state, law, name)


def _own(state: ReaderState, law: Object, name: str, /, *given: Object, **named: Object) -> Object:
    with state.outside.sealed(_is_scipys(law)):
        return state.call(attributes.get(state, law, name), *given, **named)


def _or_in_cpython(
    state: ReaderState, model: Object, law: Object, name: str, /, *given: Object, **named: Object
) -> Object:
    """Apply a model to the standard form of a law, or else have SciPy's public method answer.

    So the slopes by `loc` and `scale` need nothing of the law itself.
    """
    read = partial(state.call, model, law, name, *given, **named)
    real = classes.member(stats.rv_discrete if _is_discrete(law) else stats.rv_continuous, name)
    return state.host.or_else(read, real, law, *given, **named)


def _is_discrete(law: Object) -> bool:
    return isinstance(law, stats.rv_discrete)


attribute: Any = Builtin("attribute", _attribute)
own: Any = Builtin("own", _own)  # `own(law, "_cdf", x)` is `law._cdf(x)`
or_in_cpython: Any = Builtin("or_in_cpython", _or_in_cpython)
# Whether nothing differentiated is among the operands, so that CPython could be given them.
is_data: Any = Builtin("is_data", lambda state, *operands: state.host.can_run(operands))
is_scipys: Any = Builtin("is_scipys", lambda state, law: _is_scipys(law))
is_discrete: Any = Builtin("is_discrete", lambda state, law: _is_discrete(law))


def _bound(
    state: ReaderState,
    signature: inspect.Signature,
    title: str,
    given: Sequence[Object],
    named: Mapping[str, Object],
) -> dict[str, Any]:
    try:
        bound = signature.bind(*given, **named)
    except TypeError as fault:
        state.dead_end(f"wrong arguments for `{title}`: {fault}", TypeError)
    bound.apply_defaults()
    return bound.arguments


def parameters(
    state: ReaderState,
    law: Any,
    given: Sequence[Object],
    named: Mapping[str, Object],
    **options: Object,
) -> tuple[Object, ...]:
    """Return a law's shapes, `loc` and `scale` as arrays, and then the values of the `options`."""
    if isinstance(law, Symbolic):
        state.fail("this distribution must be made outside the function")
    if not classes.is_generated(law._parse_args.__func__):
        state.fail(f"`{law.name}` takes its parameters in its own way, which is not supported")
    if _is_scipys(law):  # two of one class may differ in these, which are read without guards
        state.outside.fixed("law", _settings, law)
    names = str(_attribute(state, law, "shapes") or "").replace(",", " ").split()
    defaults: dict[str, Object] = {**dict.fromkeys(names, Parameter.empty), "loc": 0}
    defaults |= options if _is_discrete(law) else {"scale": 1, **options}
    kind = Parameter.POSITIONAL_OR_KEYWORD
    wanted = [Parameter(name, kind, default=each) for name, each in defaults.items()]
    found = _bound(state, inspect.Signature(wanted), law.name, given, named)
    *shapes, loc, scale = (
        state.call(np.asarray, found.get(name, 1)) for name in (*names, "loc", "scale")
    )
    return tuple(shapes), loc, scale, *(found[name] for name in options)


def _call(
    real: Any,
    model: Object,
    options: Mapping[str, Object],
    state: ReaderState,
    /,
    *given: Object,
    **named: Object,
) -> Object:
    bound = _bound(state, inspect.signature(real), real.__name__, given, named)
    law, *points, rest, rest_named = bound.values()

    def read() -> Object:
        operands = [state.call(np.asarray, each) for each in points]
        operands += parameters(state, law, rest, rest_named, **options)
        location, calls = state.builder.location, tuple(state.calls)
        try:
            return state.call(model, law, real.__name__, *operands)
        except CompileError as error:
            if _is_scipys(law) and not isinstance(error, DeadEndError | LimitError):
                error.message = refusals.no_derivative(f"scipy.stats.{law.name}.{real.__name__}")
                error.location, error.calls = location, calls
            raise

    if state.outside.is_sealed or state.host.can_run([*given, *named.values()]):
        return read()
    return state.host.without_slopes(read, real, given, named)


def public(kind: type, names: str, **options: Object) -> Callable[[_Written], _Written]:
    """Return a decorator that adds a written model of some public methods of a base class.

    It takes the law, the method's name, the points if there are any, and then the `parameters`.
    """

    def register(model: _Written) -> _Written:
        for name in names.split():
            real = getattr(kind, name)
            call = partial(_call, real, model, options)
            REPLACEMENTS[id(real)] = Builtin(f"scipy.stats.{name}", call)
        return model

    return register


def _particular(law: str, name: str) -> Object:
    """Return a method of one of SciPy's laws, or None if this version has only the generic one."""
    found = getattr(type(getattr(stats, law, None)), name, None)
    bases = (stats.rv_continuous, stats.rv_discrete)
    return None if any(found is getattr(each, name, None) for each in bases) else found


def method(names: str) -> Callable[[_Written], _Written]:
    """Return a decorator that replaces methods such as `beta._pdf` with a written function."""
    return replaces(*(_particular(*each.split(".")) for each in names.split()))
