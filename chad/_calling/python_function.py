"""A Python function, or a derivative of one, that is compiled for each signature that it meets."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from chad._autodiff.cotangents import SETTINGS, Setting
from chad._autodiff.derivations import Derivation
from chad._calling import pickling, shortcuts
from chad._calling.function import Function
from chad._calling.options import Running, RunOptions
from chad._calling.pipeline import Recipe
from chad._calling.program_function import ProgramFunction, flat_function
from chad._calling.python_results import python_assembler
from chad._calling.shortcuts import Shortcut
from chad.lang import nested, parameters
from chad.lang.errors import CompileError, Error, InputError, Location, Source
from chad.lang.parameters import Wrt
from chad.lang.python import entry
from chad.lang.python.capture import argument_types, signatures, source
from chad.lang.python.capture.sizes import size_at
from chad.lang.python.entry import Reading
from chad.lang.python.library import derivatives

_VARIANTS_KEPT = 16  # for each combination of the arguments' types
_TYPES_KEPT = 64


@dataclass(frozen=True)
class _Variant:
    """One reading of the function, and its compiled program, which takes leaves."""

    reading: Reading
    function: ProgramFunction

    def leaves(self, given: list[Any]) -> list[Any] | None:
        """Return a call's leaves and those of the globals, or None if this cannot serve it."""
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
    """A Python function with some derivatives taken. Its types come from each call's arguments."""

    def __init__(
        self,
        function: Any,
        derivations: Sequence[Derivation],
        options: RunOptions,
        setting: Setting = SETTINGS["all"],
    ) -> None:
        if not callable(function):
            raise Error(f"expected a function, not a {type(function).__name__}")
        self._title = str(getattr(function, "__name__", "function")).strip("<>")
        super().__init__(self._title, _location_of(function), derivations)
        self._function, self._options, self._setting = function, options, setting
        self._signatures: tuple[list[Any], inspect.Signature, inspect.Signature] | None = None
        self._variants: dict[object, list[_Variant]] = {}  # by the types of the arguments
        self._changing: set[Hashable] = set()  # the global floats that have been seen to change
        self._latest_checked: entry.Call | None = None
        self.__doc__ = getattr(function, "__doc__", None)
        self._check_wrt()

    def __getstate__(self) -> Any:
        """Compiled code belongs to one process, so a copy reads the function again."""
        function = pickling.importable(self._function)
        texts = pickling.texts_of(function)
        return texts, function, self._derivations, self._options, self._setting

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
        if not self._seeds():
            return self._signature
        # A tangent or a cotangent is the last argument, so nothing before it has a default.
        own = self._signature.parameters.values()
        kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
        first = [each.replace(default=each.empty) for each in own if each.kind <= kind]
        if any(each.kind is each.VAR_POSITIONAL for each in own):
            kind = inspect.Parameter.KEYWORD_ONLY
        names = dict.fromkeys(
            each for each in self._seeds() if each not in self._signature.parameters
        )
        seeds = [inspect.Parameter(name, kind) for name in names]
        rest = [each for each in own if each.kind > each.POSITIONAL_OR_KEYWORD]
        return inspect.Signature(sorted([*first, *seeds, *rest], key=lambda each: each.kind))

    def _check_wrt(self) -> None:
        """Report a wrong `wrt` now, unless only a call can tell what the parameters are."""
        variadic = {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
        kinds = {each.kind for each in self._signature.parameters.values()}
        if self._derivations and not kinds & variadic:
            declared = derivatives.declared_parameters(self._read_as(self._derivations[:-1]))
            self._chosen(self._derivations[-1].wrt, parameters.names_in_call(declared, 0, ()))

    def _chosen(self, choice: Wrt, names: Sequence[str]) -> list[int]:
        return parameters.positions(choice, names, self._title, self._location)

    def __repr__(self) -> str:
        names = ", ".join([*self._signature.parameters, *self._seeds()])
        return f"<chad.Function {self.__name__}({names})>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _derived(self, derivation: Derivation) -> Function:
        derivations = (*self._derivations, derivation)
        return PythonFunction(self._function, derivations, self._options, derivation.setting)

    def _undifferentiated(self) -> Function:
        if not self._derivations:
            return self
        return PythonFunction(self._function, (), self._options, self._setting)

    def _with_options(self, options: Running) -> Function:
        changed = self._options.changed(options)
        return PythonFunction(self._function, self._derivations, changed, self._setting)

    def _with_setting(self, setting: Setting) -> Function:
        return PythonFunction(self._function, self._derivations, self._options, setting)

    def _when_read(self) -> Any:
        return self._read_as(self._derivations)

    def _read_as(self, derivations: Sequence[Derivation]) -> Any:
        found = self._function
        for each in derivations:
            found = derivatives.derived(each.kind, found, each.wrt, each.has_aux)
        return found

    def _checked_call(
        self, arguments: Sequence[Any], named: dict[str, Any], given: list[Any] | None
    ) -> tuple[Any, Shortcut | None]:
        call = self._call_of(arguments, named)
        variant, leaves = self._variant_for(call)
        reading, function = variant.reading, variant.function
        if reading.changes_arguments and _shares(reading, leaves, (arguments, named)):
            raise InputError(derivatives.SHARED_ARGUMENTS, self._location)
        result = function(*leaves)
        if not given or reading.changes_arguments or not shortcuts.are_same(given, leaves):
            return result, None
        if not (shortcut := function._shortcuts.get(shortcuts.outline(leaves, []))):
            return result, None
        # A native entry takes any value of an integer that the program does not size an array by,
        # but the reader may have made that one a constant.
        native = None if reading.frozen else shortcut.entry
        guards = [each.as_identity() for each in reading.guards]
        return result, replace(shortcut, entry=native, guards=guards, call=_without_data(call))

    def _call_of(self, arguments: Sequence[Any], named: dict[str, Any]) -> entry.Call:
        """Bind the arguments as Python would, and find their types and their leaves."""
        given, named, seed_names = list(arguments), dict(named), self._seeds()
        binding, naming = self._current_signatures()
        try:
            seeds = [
                named.pop(name) if name in named and name not in naming.parameters else given.pop()
                for name in seed_names[::-1]
            ]
            bound = binding.bind(*given, **named)
        except (TypeError, IndexError) as error:
            problem = f"wrong arguments for {self!r}: {error}"
            raise InputError(problem, self._location, TypeError) from None
        defaulted = frozenset(binding.parameters.keys() - bound.arguments.keys())
        bound.apply_defaults()
        if naming is not binding and not signatures.accepts(naming, len(given), named):
            chosen = (name for each in self._derivations for name in parameters.listed(each.wrt))
            if any(isinstance(each, str) for each in chosen):
                raise InputError(derivatives.UNNAMED_ARGUMENTS, self._location)
            naming = binding
        values, count = [*bound.args, *seeds[::-1], *bound.kwargs.values()], len(bound.args)
        names = parameters.names_in_call(signatures.spelled(naming), count, ())[:count]
        names += [*seed_names, *bound.kwargs]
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
        """Return the variant that serves a call, and its leaves. Read the function if none does."""
        return self._variant_for(self._call_of(arguments, named))

    def _variant_for(self, call: entry.Call) -> tuple[_Variant, list[Any]]:
        self._latest_checked = call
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
        reading = entry.read(replace(call, function=self._when_read()), set(self._changing))
        split = self._chosen(self._options.shard, call.names)
        shard = tuple(reading.parameters[at] or call.names[at] for at in split)
        recipe = replace(self._recipe_of(reading), options=replace(self._options, shard=shard))
        made = _Variant(reading, flat_function(recipe, python_assembler(reading.result)))
        variants[:] = [made, *variants[: _VARIANTS_KEPT - 1]]
        for oldest in list(self._variants)[:-_TYPES_KEPT]:
            self._variants.pop(oldest, None)
        return made, [
            *call.leaves,
            *(leaf for each in reading.inputs for leaf in each.leaves()),
        ]

    def _recipe_of(self, reading: Reading, *derivations: Derivation) -> Recipe:
        program = reading.program
        return Recipe(program, program.name, derivations, self._options, self._setting)

    def _explanation(self, arguments: Sequence[Any], named: dict[str, Any]) -> list[str]:
        variant, leaves = self._variant(arguments, named)
        return variant.function._explanation(leaves, {})

    @property
    def _latest(self) -> entry.Call | None:
        return self._latest_shortcut.call if self._latest_shortcut else self._latest_checked

    @property
    def source(self) -> str:
        """This function as one .ad `def`, for the types of the latest call."""
        if self._latest is None:
            problem = f"call `{self.__name__}` once first, since its types come from its arguments"
            raise CompileError(problem, self._location)
        return self._printable(self._latest).text()

    def _printable(self, call: entry.Call) -> Recipe:
        """Return the recipe to print. A gradient is taken of the whole program, as in .ad."""
        last = self._derivations[-1] if self._derivations else None
        if last is None or not last.is_gradient:
            call = replace(call, function=self._when_read())
            return self._recipe_of(entry.read(call, self._changing))
        inner = PythonFunction(self._function, self._derivations[:-1], self._options)
        names, found, leaves = list(call.names), list(call.forms), list(call.leaves)
        if last.seed:  # the function itself does not take the cotangent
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
        return self._recipe_of(reading, replace(last, wrt=wrt, as_record=True))


def _without_data(call: entry.Call) -> entry.Call:
    """Return a call with the same types and sizes, which keeps none of the user's arrays alive."""
    leaves = [
        np.broadcast_to(np.zeros((), each.dtype), each.shape) if np.ndim(each) else each
        for each in call.leaves
    ]
    return replace(call, leaves=leaves)


def _shares(reading: Reading, leaves: Sequence[Any], arguments: Any) -> bool:
    """Tell whether Python might see a write through one argument in another, or in a global."""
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
    """Return where a function is defined. Raise a `CompileError` if its source is not there."""
    while isinstance(function, functools.partial | MethodType):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    if not inspect.isfunction(function):
        return Location(Source(f"<{getattr(function, '__name__', type(function).__name__)}>"))
    node, file = source.read(function, None)
    return file.locate(node)
