"""A Python function, or a derivative of one, that is compiled for each signature that it meets."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from chad._autodiff.cotangents import SETTINGS, Setting
from chad._autodiff.derivations import Derivation
from chad._calling import pickling, python_shortcuts, shortcuts
from chad._calling.function import Function
from chad._calling.options import Running, RunOptions
from chad._calling.pipeline import Recipe
from chad._calling.program_function import ProgramFunction, flat_function
from chad._calling.prologue import DivergedError, Prologue, StageCompiler
from chad._calling.python_results import python_assembler
from chad._calling.python_shortcuts import MISS, PythonShortcut
from chad._calling.readings import Readings, Variant
from chad.lang import nested, parameters
from chad.lang.errors import CompileError, Error, InputError, Location, Source
from chad.lang.parameters import Wrt
from chad.lang.python import entry
from chad.lang.python.capture import argument_types, signatures, source
from chad.lang.python.capture.captures import Guard
from chad.lang.python.entry import Reading
from chad.lang.python.host.journal import Journal
from chad.lang.python.library import derivatives


class _Signatures(NamedTuple):
    guards: list[Guard]  # of what the two depend on
    binding: inspect.Signature  # binds a call
    naming: inspect.Signature  # names its arguments


class _Arguments(NamedTuple):
    """The arguments of a call, in the order of the program's parameters."""

    values: list[Any]
    names: list[str]
    keywords: int  # how many of the last ones are given by name
    defaulted: frozenset[str]


class _Served(NamedTuple):
    """A call, and the variant that serves it, unless it was refused."""

    call: entry.Call
    variant: Variant | None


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
        self._signatures: _Signatures | None = None
        self._readings = Readings()
        self._stages = StageCompiler(options)
        self._shortcuts: list[tuple[PythonShortcut, _Served]] = []  # the newest first
        self._latest: _Served | None = None  # the call that `source` is printed for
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

    def _current_signatures(self) -> _Signatures:
        function, known = self._function, self._signatures
        if not (known and all(each.get() is each.value for each in known.guards)):
            found = signatures.ingredients(function)
            guards = [Guard("the signature", self._location, get, get()) for get in found]
            binding, naming = signatures.binding(function), signatures.naming(function)
            is_same = list(binding.parameters) == list(naming.parameters)
            known = self._signatures = _Signatures(guards, binding, binding if is_same else naming)
        return known

    @property
    def _signature(self) -> inspect.Signature:
        return self._current_signatures().naming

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

    def _ingredients(self) -> tuple[object, ...]:
        return self._function, repr(self._derivations)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        journal = None
        try:
            try:
                for shortcut, served in self._shortcuts:
                    if (result := shortcut(arguments, named)) is not MISS:
                        self._latest = served
                        return result
            except DivergedError as error:
                journal = error.journal
            return self._checked_call(arguments, named, journal)
        except Error:
            if not self._readings.keep_integers_constant():
                raise
        self._shortcuts = []
        return self(*arguments, **named)

    def _checked_call(
        self, arguments: Sequence[Any], named: dict[str, Any], journal: Journal | None
    ) -> Any:
        """Check the arguments, compile if need be, and run. Leave a shortcut for later calls.

        The `journal` has the steps that a shortcut has taken before it gave up.
        """
        call = self._call_of(arguments, named)
        variant, leaves = self._variant_for(call, journal)
        is_shared = functools.partial(_shares, reading := variant.reading)
        if reading.changes_arguments and is_shared(leaves, (arguments, named)):
            raise InputError(derivatives.SHARED_ARGUMENTS, self._location)
        result = variant.function(*leaves)
        self._latest = _Served(_without_data(call), variant)
        if journal and (own := [it for it in self._shortcuts if it[1].variant is variant]):
            self._shortcuts = [
                *own,
                *(it for it in self._shortcuts if it[1].variant is not variant),
            ]
            return result
        writer = python_shortcuts.Writer(len(arguments), list(named))
        places = self._bound(*python_shortcuts.placeholders(len(arguments), named)).values
        for argument in zip(places, self._bound(arguments, named).values, call.forms, strict=True):
            writer.argument(*argument)
        for guard in self._current_signatures().guards:
            writer.unchanged(guard)
        made = (writer.finish(variant, is_shared), self._latest)
        self._shortcuts = [made, *self._shortcuts[: shortcuts.KEPT - 1]]
        return result

    def _bound(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> _Arguments:
        """Bind the arguments as Python would."""
        given, named, seed_names = list(arguments), dict(named), self._seeds()
        _, binding, naming = self._current_signatures()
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
        return _Arguments(values, names, len(bound.kwargs), defaulted)

    def _call_of(self, arguments: Sequence[Any], named: dict[str, Any]) -> entry.Call:
        """Bind the arguments, and find their types and their leaves."""
        values, names, keywords, defaulted = self._bound(arguments, named)
        leaves, objects = list[Any](), list[Any]()
        try:
            found = [argument_types.of(value, leaves, objects) for value in values]
        except RecursionError:
            raise InputError("an argument holds itself", self._location) from None
        return entry.Call(
            None, self._location, self.__name__, names, found, keywords, leaves, defaulted, objects
        )

    def _variant(
        self, arguments: Sequence[Any], named: dict[str, Any]
    ) -> tuple[Variant, list[Any]]:
        """Return the variant that serves a call, and its leaves. Read the function if none does."""
        return self._variant_for(self._call_of(arguments, named))

    def _variant_for(
        self, call: entry.Call, journal: Journal | None = None
    ) -> tuple[Variant, list[Any]]:
        self._latest = _Served(call, None)
        with journal or Journal(call.objects, self._stages) as journal:
            found = self._readings.find(call, journal) or self._new_variant(call, journal)
        self._latest = _Served(call, found[0])
        return found

    def _new_variant(self, call: entry.Call, journal: Journal) -> tuple[Variant, list[Any]]:
        may_be_stored = self._options.backend != "reference"
        start = self._ingredients() if may_be_stored else None
        reading, leaves = self._readings.read(
            replace(call, function=self._when_read()), start, journal
        )
        split = self._chosen(self._options.shard, call.names)
        shard = tuple(reading.parameters[at] or call.names[at] for at in split)
        recipe = replace(self._recipe_of(reading), options=replace(self._options, shard=shard))
        function = flat_function(recipe, python_assembler(reading.result))
        made = Variant(reading, function, Prologue(reading.prologue, self._stages))
        self._readings.keep(call, made := replace(made, function=self._runner(call, made, leaves)))
        return made, leaves

    def _runner(self, call: entry.Call, made: Variant, leaves: list[Any]) -> ProgramFunction:
        """Return what runs the calls that a new variant serves. A sparse derivative has its own."""
        return made.function

    def _reading_of(self, call: entry.Call) -> Reading:
        with Journal(call.objects, self._stages) as journal:
            return entry.read(call, self._readings.changing, journal)[0]

    def _recipe_of(self, reading: Reading, *derivations: Derivation) -> Recipe:
        program = reading.program
        return Recipe(program, program.name, derivations, self._options, self._setting)

    def _explanation(self, arguments: Sequence[Any], named: dict[str, Any]) -> list[str]:
        variant, leaves = self._variant(arguments, named)
        notes = self._readings.notes(variant.reading, self._call_of(arguments, named))
        return notes + variant.function._explanation(leaves, {})

    @property
    def source(self) -> str:
        """This function as one .ad `def`, for the types of the latest call."""
        if self._latest is None:
            problem = f"call `{self.__name__}` once first, since its types come from its arguments"
            raise CompileError(problem, self._location)
        call, variant = self._latest
        if variant and variant.reading.prologue:  # to read it again would run that again
            return self._recipe_of(variant.reading).text()
        return self._printable(call).text()

    def _printable(self, call: entry.Call) -> Recipe:
        """Return the recipe to print. A gradient is taken of the whole program, as in .ad."""
        last = self._derivations[-1] if self._derivations else None
        if last is None or not last.is_gradient:
            call = replace(call, function=self._when_read())
            return self._recipe_of(self._reading_of(call))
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
        chosen, function = self._chosen(last.wrt, names), inner._when_read()
        call = entry.Call(
            function,
            call.location,
            inner.__name__,
            names,
            found,
            call.keywords,
            leaves,
            frozenset(),
            call.objects,
            has_data=call.has_data,
        )
        reading = self._reading_of(replace(call, role=entry.Role(call.leaves_of(chosen))))
        wrt = tuple(reading.parameters[at] for at in chosen)
        return self._recipe_of(reading, replace(last, wrt=wrt, as_record=True))


def _without_data(call: entry.Call) -> entry.Call:
    """Return a call with the same types and sizes, which keeps none of the user's arrays alive."""
    leaves = [
        np.broadcast_to(np.zeros((), each.dtype), each.shape) if np.ndim(each) else each
        for each in call.leaves
    ]
    return replace(call, leaves=leaves, objects=(), has_data=False)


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
