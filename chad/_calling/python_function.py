"""A Python function, or a derivative of one, that is compiled for each signature that it meets."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from chad._autodiff.cotangents import SETTINGS, Setting
from chad._autodiff.derivations import Derivation
from chad._calling import pickling
from chad._calling.function import Function, flat_function
from chad._calling.parameters import Wrt, chosen, listed
from chad._calling.pipeline import BACKENDS, Placement, Recipe, check_choice, check_threads
from chad._calling.python_results import python_assembler
from chad._calling.results import Assembler
from chad.lang import nested
from chad.lang.errors import CompileError, Error, InputError, Location, Source
from chad.lang.python import entry
from chad.lang.python.capture import argument_types, signatures, source
from chad.lang.python.capture.sizes import size_at
from chad.lang.python.entry import Reading
from chad.lang.python.library import derivatives

_VARIANTS_KEPT = 16
_VARIADIC = inspect.Parameter.VAR_POSITIONAL
_GRADIENTS = ("grad", "value_and_grad", "vjp")
# A native entry, and what must still be read from outside for it to serve: each getter and value.
_Quick = tuple[Callable[..., Any], Assembler, list[tuple[Callable[[], Any], Any]]]


@dataclass(frozen=True)
class Step:
    """One derivative. `kind` is the name of the function of the API."""

    kind: str
    wrt: Any
    has_aux: bool


@dataclass(frozen=True)
class Options:
    backend: str = "auto"
    threads: int | None = None
    setting: Setting = SETTINGS["all"]
    simplify: bool = True
    placement: Placement = field(default_factory=Placement)


@dataclass(frozen=True)
class _Variant:
    reading: Reading
    function: Function  # of the leaves

    def leaves(self, given: list[Any]) -> list[Any] | None:
        """With those from outside, if it serves this call."""
        reading = self.reading
        for each in reading.inputs:
            if not (found := each.leaves()):
                return None
            given = given + found
        serves = (
            all(size_at(given, a) == size_at(given, b) for a, b in reading.equal)
            and all(given[at] == value for at, value in reading.frozen.items())
            and all(each.holds() for each in reading.guards)
        )
        return given if serves else None


class PythonFunction(Function):
    def __init__(self, function: Any, steps: Sequence[Step], options: Options) -> None:
        check_choice("backend", options.backend, BACKENDS)
        check_threads(options.threads)
        if not callable(function):
            raise Error(f"expected a function, not a {type(function).__name__}")
        self._function, self._steps, self._options = function, tuple(steps), options
        self._backend, self._threads = options.placement.backend(options.backend), options.threads
        self._signatures: tuple[list[Any], inspect.Signature, inspect.Signature] | None = None
        self._location: Location = _location_of(function)
        self._seeds = [
            derivatives.SEEDED[each.kind] for each in steps if each.kind in derivatives.SEEDED
        ]
        self._variants: dict[object, list[_Variant]] = {}
        self._changing: set[Hashable] = set()
        self._latest: entry.Call | None = None
        self._quick: _Quick | None = None
        self.__name__ = self._title = str(getattr(function, "__name__", "function")).strip("<>")
        self.__doc__ = getattr(function, "__doc__", None)
        for step in steps:
            self.__name__ += f"_{'grad' if step.kind in _GRADIENTS else step.kind}"
        self._check_wrt()

    def __getstate__(self) -> Any:
        """Compiled code belongs to one process, so a copy reads the function again."""
        function = pickling.importable(self._function)
        return pickling.texts_of(function), function, self._steps, self._options

    def __setstate__(self, state: Any) -> None:
        texts, *arguments = state
        for filename, text in texts:
            source.remember(filename, text)
        PythonFunction.__init__(self, *arguments)

    @functools.cached_property
    def _original(self) -> FunctionType:
        """The decorated function, under a name by which `pickle` finds it here."""
        return pickling.renamed(self._function, f"{self._function.__qualname__}._original")

    def _current_signatures(self) -> tuple[inspect.Signature, inspect.Signature]:
        """Return the signature that binds a call, and the one that names its arguments."""
        function, known = self._function, self._signatures
        now = list(signatures.ingredients(function))
        if not (known and len(now) == len(known[0]) and all(map(operator.is_, now, known[0]))):
            binding, naming = signatures.binding(function), signatures.naming(function)
            is_same = list(binding.parameters) == list(naming.parameters)
            known = self._signatures = (now, binding, binding if is_same else naming)
        return known[1:]

    @property
    def _signature(self) -> inspect.Signature:
        return self._current_signatures()[1]

    @property
    def __signature__(self) -> inspect.Signature:
        if not self._seeds:
            return self._signature
        # A tangent or a cotangent is the last argument, so nothing before it has a default.
        own = self._signature.parameters.values()
        kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
        first = [each.replace(default=each.empty) for each in own if each.kind <= kind]
        if any(each.kind is each.VAR_POSITIONAL for each in own):
            kind = inspect.Parameter.KEYWORD_ONLY
        names = dict.fromkeys(
            each for each in self._seeds if each not in self._signature.parameters
        )
        seeds = [inspect.Parameter(name, kind) for name in names]
        rest = [each for each in own if each.kind > each.POSITIONAL_OR_KEYWORD]
        return inspect.Signature(sorted([*first, *seeds, *rest], key=lambda each: each.kind))

    def _check_wrt(self) -> None:
        kinds = {each.kind for each in self._signature.parameters.values()}
        if not self._steps or kinds & {
            inspect.Parameter.VAR_POSITIONAL,
            inspect.Parameter.VAR_KEYWORD,
        }:
            return
        self._chosen(
            self._steps[-1].wrt, derivatives.parameter_names(self._read_as(self._steps[:-1]))
        )

    def _chosen(self, choice: Wrt, names: Sequence[str]) -> list[int]:
        return [*map(names.index, chosen(choice, names, self._title, self._location))]

    def __repr__(self) -> str:
        names = ", ".join([*self._signature.parameters, *self._seeds])
        return f"<chad.Function {self.__name__}({names})>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _read_as(self, steps: Sequence[Step]) -> Any:
        found = self._function
        for each in steps:
            found = derivatives.derived(each.kind, found, each.wrt, each.has_aux)
        return found

    def _with_setting(self, setting: Setting) -> Function:
        return PythonFunction(self._function, self._steps, replace(self._options, setting=setting))

    def _undifferentiated(self) -> Function:
        return PythonFunction(self._function, (), self._options) if self._steps else self

    def _seed_count(self) -> int:
        return len(self._seeds)

    def _when_read(self) -> Any:
        return self._read_as(self._steps)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if (quick := self._quick) and not named:
            for get, value in quick[2]:
                if get() is not value:
                    break
            else:
                if (results := quick[0](*arguments)) is not None:
                    return quick[1](results)
        variant, leaves = self._variant(arguments, named)
        reading, function = variant.reading, variant.function
        if reading.changes_arguments and _shares(reading, leaves, (arguments, named)):
            raise InputError(derivatives.SHARED_ARGUMENTS, self._location)
        result = function(*leaves)
        plain = not (named or reading.frozen or reading.written)
        if plain and function._direct and len(leaves) == len(arguments):
            if all(a is b for a, b in zip(leaves, arguments, strict=True)) and not any(
                each.summary for each in reading.guards
            ):
                self._quick = (
                    *function._direct,
                    [(each.get, each.get()) for each in reading.guards],
                )
        return result

    def _call_of(self, arguments: Sequence[Any], named: dict[str, Any]) -> entry.Call:
        given, named = list(arguments), dict(named)
        binding, naming = self._current_signatures()
        try:
            seeds = [
                named.pop(name) if name in named and name not in naming.parameters else given.pop()
                for name in self._seeds[::-1]
            ]
            bound = binding.bind(*given, **named)
        except (TypeError, IndexError) as error:
            problem = f"wrong arguments for {self!r}: {error}"
            raise InputError(problem, self._location, TypeError) from None
        defaulted = frozenset(binding.parameters.keys() - bound.arguments.keys())
        bound.apply_defaults()
        if naming is not binding and not signatures.accepts(naming, len(given), named):
            if any(isinstance(each, str) for step in self._steps for each in listed(step.wrt)):
                raise InputError(derivatives.UNNAMED_ARGUMENTS, self._location)
            naming = binding
        values, own = [*bound.args, *seeds[::-1], *bound.kwargs.values()], list(naming.parameters)
        own = [each for each in own if naming.parameters[each].kind <= _VARIADIC]
        names = [own[k] if k < len(own) else f"{own[-1]}{k}" for k in range(len(bound.args))]
        names += [*self._seeds, *bound.kwargs]
        leaves: list[Any] = []
        try:
            found = [
                argument_types.of(value, name, self._location, leaves)
                for value, name in zip(values, names, strict=True)
            ]
        except RecursionError:
            raise InputError("an argument holds itself", self._location) from None
        return entry.Call(
            None, self._location, self.__name__, names, found, len(bound.kwargs), leaves, defaulted
        )

    def _variant(
        self, arguments: Sequence[Any], named: dict[str, Any]
    ) -> tuple[_Variant, list[Any]]:
        self._latest = call = self._call_of(arguments, named)
        variants = self._variants.setdefault((*call.forms, *call.names, call.defaulted), [])
        for variant in tuple(variants):  # another thread may add one
            if (leaves := variant.leaves(list(call.leaves))) is not None:
                return variant, leaves
        for variant in variants:
            self._changing.update(
                each.key
                for each in variant.reading.guards
                if isinstance(each.value, float) and not each.holds()
            )
        reading, options = (
            entry.read(replace(call, function=self._when_read()), set(self._changing)),
            self._options,
        )
        split = self._chosen(options.placement.shard, call.names)
        shard = tuple(reading.parameters[at] or call.names[at] for at in split)
        placement, program = replace(options.placement, shard=shard), reading.program
        recipe = Recipe(program, program.name, (), options.simplify, options.setting, placement)
        function = flat_function(
            recipe, options.backend, options.threads, python_assembler(reading.result)
        )
        made = _Variant(reading, function)
        variants[:] = [made, *variants[: _VARIANTS_KEPT - 1]]
        for oldest in list(self._variants)[: -4 * _VARIANTS_KEPT]:
            self._variants.pop(oldest, None)
        return made, [
            *call.leaves,
            *(leaf for each in reading.inputs for leaf in each.leaves()),
        ]

    def _explanation(self, arguments: Sequence[Any], named: dict[str, Any]) -> list[str]:
        variant, leaves = self._variant(arguments, named)
        return variant.function._explanation(leaves, {})

    @property
    def source(self) -> str:
        """As one .ad `def`, for the types of the latest call."""
        if self._latest is None:
            problem = f"call `{self.__name__}` once first, since its types come from its arguments"
            raise CompileError(problem, self._location)
        return self._printable(self._latest).text()

    def _printable(self, call: entry.Call) -> Recipe:
        options, last = self._options, self._steps[-1] if self._steps else None
        if last is None or last.kind not in _GRADIENTS:
            program = entry.read(replace(call, function=self._when_read()), self._changing).program
            return Recipe(program, program.name, (), options.simplify, options.setting)
        inner = PythonFunction(self._function, self._steps[:-1], options)
        names, found, leaves = list(call.names), list(call.forms), list(call.leaves)
        if last.kind == "vjp":
            at = len(names) - call.keywords - 1
            start = sum(len(argument_types.numerics(each)) for each in found[:at])
            del (
                leaves[start : start + len(argument_types.numerics(found[at]))],
                names[at],
                found[at],
            )
        call = entry.Call(
            inner._when_read(), call.location, inner.__name__, names, found, call.keywords, leaves
        )
        reading = entry.read(call, self._changing)
        wrt = tuple(reading.parameters[at] for at in self._chosen(last.wrt, names))
        derivation = Derivation(
            "record", wrt, options.setting, last.kind == "vjp", has_aux=last.has_aux
        )
        return Recipe(
            reading.program, reading.program.name, (derivation,), options.simplify, options.setting
        )


def _shares(reading: Reading, leaves: Sequence[Any], arguments: Any) -> bool:
    """Whether Python might see a write through one argument in another, or in a global."""
    outside = [each.get() for each in reading.inputs] + [each.get() for each in reading.guards]
    seen, pending = set(map(id, outside)), [arguments]
    while pending:
        value = pending.pop()
        if (parts := nested.parts_of(value)) and not isinstance(value, tuple):
            if id(value) in seen:
                return True
            seen.add(id(value))
        pending += (parts or {}).values()
    return any(
        other != at and isinstance(leaf, np.ndarray) and np.shares_memory(leaf, leaves[at])
        for at in reading.written
        for other, leaf in enumerate(leaves)
    )


def _location_of(function: Any) -> Location:
    """It also reports at once that there is no source."""
    while isinstance(function, functools.partial | MethodType):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    if not inspect.isfunction(function):
        return Location(Source(f"<{getattr(function, '__name__', type(function).__name__)}>"))
    node, file = source.read(function, None)
    return file.locate(node)
