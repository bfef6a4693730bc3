"""The tables of the library functions, methods and attributes that chad has models of.

The files in `library/` fill the tables, and the list in the manual is printed from them.

Note [Signatures]
A model often has fewer parameters than the real function. So a call is first bound to the real
signature, and each argument then goes to the model's parameter of the same name. Only parameters
that the model requires, or takes by position only, are matched by position. An argument that the
model has no parameter for is refused, unless its value is the real function's default.

Older versions of NumPy give no signature for their C functions. For those the model's own signature
decides, so a model must list its positional parameters in the real order. A test checks that.

A parameter that is annotated with a `Literal` accepts only the listed values.

Some keywords, such as `out`, mean the same to many functions. Each of those has one *option*, which
takes the argument and wraps the call of the model. The models need no parameter for it.
"""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable
from functools import cached_property, partial
from inspect import BoundArguments, Parameter, Signature
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from chad.lang.frozen import frozen
from chad.lang.python.values.objects import Builtin, Object

if TYPE_CHECKING:
    from chad.lang.python.values.state import ReaderState

Implementation = Callable[..., Object]
_Implementation = TypeVar("_Implementation", bound=Implementation)
_Call = tuple[list[Object], dict[str, Object]]

_OWNERS: dict[str, type] = {"list": list, "dict": dict, "array": np.ndarray}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_NO_VALUE = vars(np)["_NoValue"]  # NumPy's own code passes this on for an argument that is missing


@frozen
class Model:
    """chad's version of one function or method of a library. See Note [Signatures]."""

    name: str  # like `numpy.sum`, or `array:sum` for a method
    implementation: Implementation
    is_written: bool  # see Note [Written functions]

    @property
    def title(self) -> str:
        """The name that error messages use, such as `numpy.sum`, or `sum` for a method."""
        return self.name.rpartition(":")[2]

    @cached_property
    def real_function(self) -> Any:
        owner, _, method = self.name.rpartition(":")
        return getattr(_OWNERS[owner], method) if owner else pkgutil.resolve_name(self.name)

    @cached_property
    def real_signature(self) -> Signature | None:
        """The signature of the real function, or None if Python cannot tell it."""
        try:
            if isinstance(function := self.real_function, np.ufunc):
                return _signature_of_ufunc(function)
            return inspect.signature(function)
        except (AttributeError, ImportError, TypeError, ValueError):
            return None

    @cached_property
    def signature(self) -> Signature:
        """The model's signature as a user sees it, without the `ReaderState`."""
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

    @property
    def options(self) -> dict[str, Implementation]:
        """The keywords that an option handles for this model. See Note [Signatures]."""
        return OPTIONS.get(self.name, {})

    def _count(self, *kinds: object) -> int:
        return sum(each.kind in kinds for each in self.signature.parameters.values())

    def call(self, state: ReaderState, /, *arguments: Object, **keywords: Object) -> Object:
        """Check the arguments of a user's call, and apply the model to them."""
        given, named = list(arguments), keywords
        if real := self._bound_to_real(state, given, named):
            given, named = self._translated(real, len(given))
        named = {name: value for name, value in named.items() if value is not _NO_VALUE}
        apply = partial(self._applied, state, given, named)
        for name, handle in self.options.items():
            if name in named:
                apply = partial(handle, state, named.pop(name), apply)
        if not (state.handled and self.name.startswith(("numpy.", "scipy.", "array:"))):
            return apply()
        with state.unsure_of_none():
            return apply()

    def _applied(self, state: ReaderState, given: list[Object], named: dict[str, Object]) -> Object:
        unknown = [name for name in named if name not in self.signature.parameters]
        if unknown and not self._count(Parameter.VAR_KEYWORD):
            advice = "assign the result instead" if unknown[0] == "out" else "leave it out"
            state.fail(f"`{unknown[0]}` of `{self.title}` is not supported; {advice}")
        try:
            bound = self.signature.bind(*given, **named)
        except TypeError as fault:
            state.fail(f"this call of `{self.title}` is not supported: {fault}")
        for name, value in bound.arguments.items():
            self._check_option(state, self.signature.parameters[name], value)
        if self.is_written:
            return state.call(self.implementation, *given, **named)
        return self.implementation(state, *given, **named)

    def _bound_to_real(
        self, state: ReaderState, given: list[Object], named: dict[str, Object]
    ) -> BoundArguments | None:
        """Bind a call to the real signature. Return None if the model's signature must decide."""
        if self.real_signature is None:
            return None
        # The signature of a C function is only documentation, and may lack some parameters.
        is_exact = inspect.isfunction(inspect.unwrap(self.real_function))
        most = self._count(*_POSITIONAL) + len(self.options)
        fits = self._count(Parameter.VAR_POSITIONAL) or len(given) <= most
        try:
            return self.real_signature.bind(*given, **named) if is_exact or fits else None
        except TypeError as fault:
            if is_exact:
                state.dead_end(f"wrong arguments for `{self.title}`: {fault}", TypeError)
            return None

    def _translated(self, real: BoundArguments, positional_count: int) -> _Call:
        """Return the arguments of a call of the real function as the model takes them."""
        parameters = real.signature.parameters
        has_rest = self._count(Parameter.VAR_POSITIONAL) or any(
            parameters[name].kind is Parameter.VAR_POSITIONAL for name in real.arguments
        )
        slots = max(self.slots, positional_count if has_rest else 0)
        given, named = list[Object](), dict[str, Object]()
        for position, (name, each) in enumerate(parameters.items()):
            if (value := real.arguments.get(name, Parameter.empty)) is Parameter.empty:
                continue
            if each.kind is Parameter.VAR_POSITIONAL:
                given += value
            elif each.kind is Parameter.VAR_KEYWORD:
                named |= value
            elif each.kind in _POSITIONAL and position == len(given) < slots and name != "out":
                given.append(value)
            elif name in self.signature.parameters or not _is_default(value, each.default):
                named[name] = value
        return given, named

    def _check_option(self, state: ReaderState, parameter: Parameter, value: Object) -> None:
        """Reject a value that is not among those in the parameter's `Literal` annotation."""
        if get_origin(parameter.annotation) is not Literal:
            return
        options = get_args(parameter.annotation)
        if isinstance(value, str | None) and value in options:
            return
        wanted = f"`{parameter.name}` of `{self.title}` must be one of"
        wanted += f" {', '.join(map(repr, options))}"
        if isinstance(value, str):
            state.dead_end(f"{wanted}, not {value!r}", ValueError)
        state.wrong(wanted, value)


def _signature_of_ufunc(function: np.ufunc) -> Signature:
    """Return the signature of a ufunc, which older versions of NumPy do not give."""
    inputs = [Parameter(f"x{k + 1}", Parameter.POSITIONAL_ONLY) for k in range(function.nin)]
    options: dict[str, Object] = {"casting": "same_kind", "order": "K", "dtype": None}
    options["subok"] = True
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


MODELS: dict[str, Model] = {}  # every function and method, by the name that `define` takes
FUNCTIONS: dict[str, Object] = {}  # by dotted name
METHODS: dict[tuple[type, str], Object] = {}
# The attributes of an array, such as `shape`. Each takes the `ReaderState` and the array.
PROPERTIES: dict[str, Callable[[ReaderState, Object], Object]] = {}
OPTIONS: dict[str, dict[str, Implementation]] = {}  # by the name of a model, and then by keyword
# Methods such as `__getitem__` of a library's own classes, such as that of `np.r_`.
SPECIAL_METHODS: dict[tuple[type, str], Object] = {}
# What is read in place of a library's methods and private functions, by the id of the real one.
REPLACEMENTS: dict[int, Object] = {}


COMPLEX_MODELS: dict[str, Builtin] = {}  # by dotted name; see Note [Complex numbers]


def _enter(names: str, implementation: Implementation, is_written: bool) -> None:
    for name in names.split():
        MODELS[name] = model = Model(name, implementation, is_written)
        owner, _, method = name.rpartition(":")
        if owner:
            METHODS[_OWNERS[owner], method] = Builtin(method, model.call)
        else:
            FUNCTIONS[name] = Builtin(name, model.call)


def define(names: str, implementation: Implementation) -> None:
    """Add a model that takes the `ReaderState` first, and emits IR.

    `names` holds one or more names with spaces between them. A function's name is like `numpy.sum`,
    and a method's is like `array:sum`, `list:append` or `dict:get`.
    """
    _enter(names, implementation, is_written=False)


def builtin(names: str) -> Callable[[_Implementation], _Implementation]:
    """Return a decorator that adds a model as `define` does."""

    def register(implementation: _Implementation) -> _Implementation:
        define(names, implementation)
        return implementation

    return register


def written(names: str) -> Callable[[_Implementation], _Implementation]:
    """Return a decorator that adds a model written as NumPy code. See Note [Written functions]."""

    def register(function: _Implementation) -> _Implementation:
        _enter(names, function, is_written=True)
        return function

    return register


def for_complex(names: str) -> Callable[[_Implementation], _Implementation]:
    """Return a decorator that adds a written model, for calls that have a complex operand."""

    def register(function: _Implementation) -> _Implementation:
        for name in names.split():
            COMPLEX_MODELS[name] = Builtin(name, Model(name, function, is_written=True).call)
        return function

    return register


def for_any(names: str) -> Callable[[_Implementation], _Implementation]:
    """Return a decorator that adds a written model, which takes real and complex operands."""
    return lambda function: for_complex(names)(written(names)(function))


def option(keyword: str, names: str) -> Callable[[_Implementation], _Implementation]:
    """Return a decorator that adds an option to these models. See Note [Signatures].

    It takes the `ReaderState`, the argument, and a function that makes the call without it.
    """

    def register(handle: _Implementation) -> _Implementation:
        for name in names.split():
            OPTIONS.setdefault(name, {})[keyword] = handle
        return handle

    return register


def special(name: str, *kinds: type) -> Callable[[_Implementation], _Implementation]:
    """Return a decorator that adds a special method, which takes the `ReaderState` first."""

    def register(implementation: _Implementation) -> _Implementation:
        for kind in kinds:
            SPECIAL_METHODS[kind, name] = Builtin(name, implementation)
        return implementation

    return register


def replaces(*functions: Object) -> Callable[[_Implementation], _Implementation]:
    """Return a decorator that has a written function read in place of some of a library's own.

    None stands for a function that the installed version lacks.
    """

    def register(model: _Implementation) -> _Implementation:
        REPLACEMENTS.update((id(each), model) for each in functions if each is not None)
        return model

    return register
