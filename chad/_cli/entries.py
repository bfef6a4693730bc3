"""What a command works on: a `def` or a Python function, and the arguments given for it."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from chad import _api
from chad._calling.compiling import configured
from chad._calling.function import Function
from chad._calling.options import Options
from chad._calling.pipeline import Recipe
from chad._calling.program_function import ProgramFunction
from chad._data import files
from chad.lang import nested
from chad.lang.ad import frontend
from chad.lang.ad.modules import read_source
from chad.lang.arrays import types
from chad.lang.arrays.types import needs_cotangent
from chad.lang.errors import CompileError, InputError, Location, Source, suggestion
from chad.lang.parameters import check_keywords

if TYPE_CHECKING:
    from chad._calling.python_function import PythonFunction


@dataclass(frozen=True)
class Choices:
    """The options that say how to compile."""

    accum: str = "all"
    checkpoint: bool | None = None
    simplify: bool = True
    backend: str = "auto"
    threads: int | None = None
    device: str | None = None
    shard: tuple[str, ...] = ()
    tf32: bool = False


class Entry(ABC):
    """A function, and the values that the command line gives for its parameters."""

    def __init__(
        self, function: Function, choices: Choices, say: Callable[[Sequence[str]], None]
    ) -> None:
        """`say` is told of whatever is skipped in a file."""
        self.function, self.choices, self._say = function, choices, say
        self.location = function._location
        self.values: dict[str, Any] = {}
        self.adam: dict[str, Any] = {}  # its state, if the values come from a saved fit

    @abstractmethod
    def declared(self) -> dict[str, types.Type | None]:
        """Return the type of each parameter, or None where it has none."""

    @abstractmethod
    def call(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the arguments, by position wherever they can be."""

    @abstractmethod
    def result_type(self) -> types.Type: ...

    @abstractmethod
    def printed_gradient(self, wrt: tuple[str, ...]) -> Recipe: ...

    @abstractmethod
    def _with_floats(self) -> tuple[str, ...]:
        """Return the names of the parameters that hold floats."""

    def exported_gradient(self, wrt: tuple[str, ...]) -> str:
        """Return a Python module whose function gives the record that the printed one does."""
        from chad._export.driver import export

        return export(self._typed_gradient(wrt), wrt)

    def _typed_gradient(self, wrt: tuple[str, ...]) -> Function:
        return self.gradient(wrt, needs_cotangent(self.result_type()))

    def read(self, inputs: Sequence[Path], given: dict[str, str]) -> None:
        declared = self.declared()
        for path in inputs:
            wanted = {name: each for name, each in declared.items() if name not in given}
            self.values |= files.read_named(path, wanted, self.adam)
        for name, text in given.items():
            self.values[name] = self.value_of(name, text, declared.get(name))

    def value_of(self, name: str, text: str, type_: types.Type | None) -> Any:
        if not text.startswith("@"):
            return files.parse_json(Source(f"<{name}>", text))
        notes: list[str] = []
        value = files.read_value(text[1:], type_, notes)
        self._say(notes)
        return value

    def wrt(self, names: str | None) -> tuple[str, ...]:
        if names is not None:
            return tuple(dict.fromkeys(name.strip() for name in names.split(",")))
        return self._with_floats()

    def cotangent(self, text: str) -> Any:
        return self.value_of("--cotangent", text, self.result_type())

    def require_float(self, remedy: str) -> None:
        if needs_cotangent(result := self.result_type()):
            problem = f"`{self.function.__name__}` gives {result}, not a float, so {remedy}"
            raise InputError(problem, self.location)

    def gradient(self, wrt: tuple[str, ...], seeded: bool) -> Function:
        """Return a function that gives `(value, gradients)`. If `seeded`, it takes a cotangent."""
        derive = _api.vjp if seeded else _api.value_and_grad
        return derive(
            self.function, wrt, accum=self.choices.accum, checkpoint=self.choices.checkpoint
        )


class _DefinitionEntry(Entry):
    """A `def` of a .ad file."""

    function: ProgramFunction

    def declared(self) -> dict[str, types.Type | None]:
        return {each.name: each.type for each in self.function._definition.parameters}

    def call(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self.function._in_order((), self.values), {}

    def _with_floats(self) -> tuple[str, ...]:
        return tuple(
            name for name, each in self.declared().items() if each and types.holds_float(each)
        )

    def result_type(self) -> types.Type:
        return self.function._recipe.result_type()

    def printed_gradient(self, wrt: tuple[str, ...]) -> Recipe:
        step = cast(ProgramFunction, self.gradient(wrt, needs_cotangent(self.result_type())))
        return step._recipe.as_printed()


class _PythonEntry(Entry):
    """A Python function. Its types are those of its arguments."""

    function: PythonFunction

    def declared(self) -> dict[str, types.Type | None]:
        return dict.fromkeys(self.function._signature.parameters)

    def read(self, inputs: Sequence[Path], given: dict[str, str]) -> None:
        super().read(inputs, given)
        self.values = {name: _with_arrays(each) for name, each in self.values.items()}

    def call(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        declared = self.function._signature.parameters
        check_keywords(self.values, [*declared], self.function.__name__, self.location)
        arguments, named, by_name = [], {}, False
        for name, each in declared.items():
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                continue
            if name not in self.values and each.default is not each.empty:
                by_name = True  # the default is the function's to give: a decorator may change it
                continue
            if (value := self.values.get(name, each.empty)) is each.empty:
                problem = f"no value is given for `{name}`, and its type comes from its value"
                raise InputError(f"{problem}; add {name}=JSON or {name}=@FILE", self.location)
            if by_name or each.kind is each.KEYWORD_ONLY:
                named[name] = value
            else:
                arguments.append(value)
        return tuple(arguments), named

    def _with_floats(self) -> tuple[str, ...]:
        self.call()
        found = tuple(
            name
            for name in self.declared()
            if any(
                np.asarray(each).dtype.kind == "f" for each in nested.flatten(self.values.get(name))
            )
        )
        if not found:
            problem = "no argument holds a float to differentiate; pass a float, such as 2.0 for 2"
            raise InputError(problem, self.location)
        return found

    def result_type(self) -> types.Type:
        result: types.Type = self.function._variant(*self.call())[0].reading.program.result
        return result

    def cotangent(self, text: str) -> Any:
        return _with_arrays(super().cotangent(text))

    def printed_gradient(self, wrt: tuple[str, ...]) -> Recipe:
        seeded, (arguments, named) = needs_cotangent(self.result_type()), self.call()
        step: Any = self.gradient(wrt, seeded)
        recipe: Recipe = step._printable(step._call_of((*arguments, *[None] * seeded), named))
        return recipe

    def _typed_gradient(self, wrt: tuple[str, ...]) -> Function:
        step: Any = super()._typed_gradient(wrt)
        arguments, named = self.call()
        seeds = [self.function(*arguments, **named)] if step._seeds() else []  # it has their form
        step._variant((*arguments, *seeds), named)
        typed: Function = step
        return typed


def _with_arrays(value: Any) -> Any:
    """Convert the rectangular lists of numbers in a JSON value to arrays."""
    if isinstance(value, dict):
        return {label: _with_arrays(each) for label, each in value.items()}
    if not isinstance(value, list):
        return value
    with contextlib.suppress(ValueError):
        if (array := np.array(value)).dtype.kind in "bif":
            return array
    return [*map(_with_arrays, value)]


def path_and_name(file: Path) -> tuple[Path, str | None]:
    """Split an argument such as `model.py:loss` into a file and the name of a function."""
    stem, colon, name = str(file).rpartition(":")
    return (Path(stem), name) if colon and stem.endswith(".py") else (file, None)


def load(
    file: Path, name: str | None, choices: Choices, say: Callable[[Sequence[str]], None]
) -> Entry:
    file, attached = path_and_name(file)
    if file.suffix == ".py":
        found = _python_function(file, attached or name)
    else:
        module = frontend.load(file)
        homes = module.definition_homes
        name = _chosen(name, list(module.definitions), homes, "def", module.source)
        frontend.entry_parameters(homes[name].definitions[name])
        found = ProgramFunction(Recipe(homes[name], name))
    function = configured(found, cast(Options, vars(choices)))
    kind = _DefinitionEntry if isinstance(function, ProgramFunction) else _PythonEntry
    return kind(function, choices, say)


def _chosen(name: str | None, own: list[str], known: Any, kind: str, source: Source) -> str:
    name = name or ("main" if "main" in own and kind == "def" else own[-1] if own else "")
    if name not in known:
        problem = f"there is no {kind} named `{name}`{suggestion(name, known)}"
        raise CompileError(problem if name else f"this file has no {kind}", Location(source))
    return name


def _python_function(file: Path, name: str | None) -> Any:
    """Import a file, which skips its `if __name__ == "__main__"`, and return a function of it."""
    source = read_source(file)
    module_name = file.stem if file.stem not in sys.modules else f"_{file.stem}_from_file"
    specification = importlib.util.spec_from_file_location(module_name, file)
    assert specification and specification.loader
    module = sys.modules[module_name] = importlib.util.module_from_spec(specification)
    sys.path.insert(0, str(file.resolve().parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # which is for results alone
            specification.loader.exec_module(module)
    except (Exception, SystemExit) as fault:
        frames = traceback.extract_tb(fault.__traceback__)
        lines = [each.lineno for each in frames if each.filename == module.__file__]
        line, reason = lines[-1] if lines else None, str(fault)
        if isinstance(fault, SyntaxError) and not lines:
            line, reason = fault.lineno, fault.msg
        problem = f"importing this file raised {type(fault).__name__}: {reason}"
        raise CompileError(problem, Location(source, line or 1, 1)) from None
    known = {label: each for label, each in vars(module).items() if callable(each)}
    own = [
        label
        for label, each in known.items()
        if label != "main"
        and (
            isinstance(each, Function)
            or (inspect.isfunction(each) and each.__module__ == module_name)
        )
    ]
    return known[_chosen(name, own, known, "function", source)]
