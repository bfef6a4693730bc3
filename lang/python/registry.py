"""The tables of what can be called. The manual's list is printed from them.

Note [Signatures]
Our model of a library's function often has fewer parameters than the real one. So a call is first
bound to the real signature, and each argument then goes to our parameter of that name. Only the
parameters that the model requires, or takes by position only, are matched by position. An argument
that the model has no parameter for is refused, unless it is the real function's default.

Older versions of NumPy give no signature for their C functions. There the model's own signature
decides, so a model must list its positional parameters in the real order. A test checks that.

A parameter that is annotated with a `Literal` takes only those values.
"""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, Signature
from typing import Literal, TypeVar, get_args, get_origin

import numpy as np

from chad.lang.python.objects import Builtin, Object
from chad.lang.python.run import Run

Implementation = Callable[..., Object]
_Implementation = TypeVar("_Implementation", bound=Implementation)
_Call = tuple[list[Object], dict[str, Object]]

_OWNERS: dict[str, type] = {"list": list, "dict": dict, "array": np.ndarray}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Model:
    """Our version of one function of a library. See Note [Signatures]."""

    name: str  # like `numpy.sum`, or `array:sum` for a method
    implementation: Implementation
    is_written: bool  # in the subset itself; if not, it takes the `Run` first

    @property
    def title(self) -> str:
        return self.name.rpartition(":")[2]

    @cached_property
    def real_function(self) -> Object:
        owner, _, method = self.name.rpartition(":")
        return getattr(_OWNERS[owner], method) if owner else pkgutil.resolve_name(self.name)

    @cached_property
    def real_signature(self) -> Signature | None:
        try:
            if isinstance(function := self.real_function, np.ufunc):
                return _signature_of_ufunc(function)
            return inspect.signature(function)
        except (AttributeError, ImportError, TypeError, ValueError):
            return None

    @cached_property
    def signature(self) -> Signature:
        parameters = inspect.signature(self.implementation, eval_str=True).parameters
        return Signature(list(parameters.values())[not self.is_written :])

    @cached_property
    def slots(self) -> int:
        """How many of the first parameters are matched by position, whatever their names."""
        return sum(
            each.kind is Parameter.POSITIONAL_ONLY
            or (each.kind in _POSITIONAL and each.default is Parameter.empty)
            for each in self.signature.parameters.values()
        )

    def call(self, run: Run, /, *arguments: Object, **keywords: Object) -> Object:
        given, named = self._translated(run, list(arguments), keywords)
        try:
            bound = self.signature.bind(*given, **named)
        except TypeError as fault:
            run.fail(f"this call of `{self.title}` is not supported: {fault}")
        for name, value in bound.arguments.items():
            self._check_option(run, self.signature.parameters[name], value)
        if self.is_written:
            return run.call(self.implementation, *given, **named)
        return self.implementation(run, *given, **named)

    def _translated(self, run: Run, given: list[Object], named: dict[str, Object]) -> _Call:
        """Return the arguments of a call of the real function as the model takes them."""
        if (real := self.real_signature) is None:
            return given, named
        # A C function's signature is only a text, which can leave out a slot that it has.
        is_exact = inspect.isfunction(inspect.unwrap(self.real_function))
        own = self.signature.parameters
        if not is_exact and len(given) > sum(each.kind in _POSITIONAL for each in own.values()):
            return given, named
        try:
            bound = real.bind(*given, **named).arguments
        except TypeError as fault:
            if not is_exact:
                return given, named
            run.dead_end(f"wrong arguments for `{self.title}`: {fault}", TypeError)
        takes_any = any(each.kind is Parameter.VAR_POSITIONAL for each in own.values())
        has_rest = any(
            each.kind is Parameter.VAR_POSITIONAL and each.name in bound
            for each in real.parameters.values()
        )
        slots = max(self.slots, len(given) if takes_any or has_rest else 0)
        given, named = [], {}
        for position, each in enumerate(real.parameters.values()):
            value = bound.get(each.name, Parameter.empty)
            if value is Parameter.empty:
                continue
            if each.kind is Parameter.VAR_POSITIONAL:
                given += value
            elif each.kind is Parameter.VAR_KEYWORD:
                named |= value
            elif each.kind in _POSITIONAL and position == len(given) < slots and each.name != "out":
                given.append(value)
            elif each.name in own or not _is_default(value, each.default):
                named[each.name] = value
        if not any(each.kind is Parameter.VAR_KEYWORD for each in own.values()):
            for name in named.keys() - own.keys():
                advice = "assign the result instead" if name == "out" else "leave it out"
                run.fail(f"`{name}` of `{self.title}` is not supported; {advice}")
        return given, named

    def _check_option(self, run: Run, parameter: Parameter, value: Object) -> None:
        if get_origin(parameter.annotation) is not Literal:
            return
        options = get_args(parameter.annotation)
        if isinstance(value, str | None) and value in options:
            return
        wanted = f"`{parameter.name}` of `{self.title}` must be one of"
        wanted += f" {', '.join(map(repr, options))}"
        if isinstance(value, str):
            run.dead_end(f"{wanted}, not {value!r}", ValueError)
        run.wrong(wanted, value)


def _signature_of_ufunc(function: np.ufunc) -> Signature:
    inputs = [Parameter(f"x{k + 1}", Parameter.POSITIONAL_ONLY) for k in range(function.nin)]
    options: dict[str, Object] = {"casting": "same_kind", "order": "K", "dtype": None}
    if function.signature is None:  # unlike `matmul`, it works on single elements
        options["where"] = True
    return Signature(
        [
            *inputs,
            Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, default=None),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=options[name]) for name in options),
        ]
    )


def _is_default(value: Object, default: Object) -> bool:
    return value is default or (type(value) is type(default) and value == default)


MODELS: dict[str, Model] = {}
FUNCTIONS: dict[str, Object] = {}  # by dotted name
METHODS: dict[tuple[type, str], Object] = {}
PROPERTIES: dict[str, Callable[[Run, Object], Object]] = {}


def _enter(names: str, implementation: Implementation, is_written: bool) -> None:
    for name in names.split():
        MODELS[name] = model = Model(name, implementation, is_written)
        owner, _, method = name.rpartition(":")
        if owner:
            METHODS[_OWNERS[owner], method] = Builtin(method, model.call)
        else:
            FUNCTIONS[name] = Builtin(name, model.call)


def define(names: str, implementation: Implementation) -> None:
    """Add a function that emits IR. Each name is like `numpy.sum`, or `array:sum` for a method."""
    _enter(names, implementation, is_written=False)


def builtin(names: str) -> Callable[[_Implementation], _Implementation]:
    """Do what `define` does, as a decorator."""

    def register(implementation: _Implementation) -> _Implementation:
        define(names, implementation)
        return implementation

    return register


def written(names: str) -> Callable[[_Implementation], _Implementation]:
    """Add a function that is written in the subset itself. See Note [Written functions]."""

    def register(function: _Implementation) -> _Implementation:
        _enter(names, function, is_written=True)
        return function

    return register
