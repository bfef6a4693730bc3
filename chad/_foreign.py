"""Take apart a call whose arguments belong to another framework, and put its result together.

The checks and the Python front end see NumPy stand-ins. Then each leaf is traced back to the
caller's own value, so that the framework can follow it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chad import _api, _arguments
from chad._flat import Flat
from chad._function import Function
from chad._nested import map_leaves
from chad._python import PythonFunction
from chad._results import Assembler, assembler, python_assembler
from chad.lang import frontend, ir, types
from chad.lang.errors import InputError, Location
from chad.lang.python import forms

_FLATS_KEPT = 64


@dataclass(frozen=True)
class Framework:
    owns: Callable[[Any], bool]
    dtype: Callable[[Any], np.dtype[Any]]
    is_known: Callable[[Any], bool]  # whether its elements can be read now
    stack: Callable[[list[Any]], Any]
    run: Callable[[Flat, list[Any]], Sequence[Any]]  # the leaves may be NumPy's, of any dtype


def wrapped(f: Callable[..., Any], framework: Framework) -> Callable[..., Any]:
    function = f if isinstance(f, Function) else _api.compile(f)
    flats: dict[Hashable, Flat] = {}

    @functools.wraps(f, assigned=("__name__", "__doc__"), updated=())
    def call(*arguments: Any, **named: Any) -> Any:
        if len(flats) > _FLATS_KEPT:
            flats.clear()
        opening = _Opening(framework, flats)
        given, by_name = map_leaves(opening.stand_in, (arguments, named))
        flat, leaves, assemble = (
            opening.python(function, given, by_name)
            if isinstance(function, PythonFunction)
            else opening.definition(function, function._in_order(given, by_name))
        )
        return assemble(framework.run(flat, leaves))

    return call


class _Opening:
    def __init__(self, framework: Framework, flats: dict[Hashable, Flat]) -> None:
        self._framework, self._flats = framework, flats
        self._originals: dict[int, tuple[Any, Any]] = {}  # each stand-in is kept, for its `id`

    def stand_in(self, value: Any) -> Any:
        framework = self._framework
        if not framework.owns(value):
            return value
        dtype = framework.dtype(value)
        # An unknown integer is 1, which the Python front end never takes for the size of an axis.
        element = (
            value.item()
            if not value.shape and dtype.kind != "f" and framework.is_known(value)
            else 1
        )
        made = np.broadcast_to(np.array(element, dtype), tuple(value.shape))
        self._originals[id(made)] = (made, value)
        return made

    def _original(self, value: Any) -> Any:
        return self._originals.get(id(value), (None, value))[1]

    def _require_known(self, value: Any, at: Location) -> None:
        if id(value) in self._originals and not self._framework.is_known(self._original(value)):
            problem = "an integer that sets a size is being traced; make it a static argument"
            raise InputError(problem, at)

    def python(
        self, f: PythonFunction, arguments: Sequence[Any], named: dict[str, Any]
    ) -> tuple[Flat, list[Any], Assembler]:
        variant, leaves = f._variant(arguments, named)
        reading, end = variant.reading, len(leaves)
        for at in reading.frozen:
            self._require_known(leaves[at], f._location)
        outside: list[Any] = []  # a tensor in a closure has a gradient too
        for each in reading.inputs:
            forms.of(map_leaves(self.stand_in, each.get()), each.name, f._location, outside)
        leaves[end - len(outside) :] = outside
        if (key := variant.function) not in self._flats:
            self._flats[key] = Flat(key._recipe, f._backend, f._threads)
        return self._flats[key], [*map(self._original, leaves)], python_assembler(reading.result)

    def definition(
        self, f: Function, arguments: Sequence[Any]
    ) -> tuple[Flat, list[Any], Assembler]:
        declared, arguments = (
            frontend.entry_parameters(f._definition),
            _arguments.with_arrays(arguments),
        )
        sizes = {name for each in declared for name in types.names_in(each.type)}
        for parameter, value in zip(declared, arguments, strict=False):
            if parameter.name in sizes:
                self._require_known(value, parameter.location)
        real: ir.DType = _arguments.real_type(declared, arguments[: len(declared)])
        if real not in self._flats:
            self._flats[real] = Flat(f._recipe, f._backend, f._threads, real)
        program = self._flats[real].program
        checked = _arguments.flatten(program.parameters, arguments)
        sources = _arguments.sources(program.parameters, arguments)
        leaves = [self._leaf(*pair) for pair in zip(sources, checked, strict=True)]
        return self._flats[real], leaves, assembler(program.result)

    def _leaf(self, source: Any, checked: Any) -> Any:
        if isinstance(source, list | tuple) and source:
            rows = [self._leaf(*pair) for pair in zip(source, checked, strict=True)]
            return self._framework.stack(rows) if any(map(self._framework.owns, rows)) else checked
        return self._original(source) if id(source) in self._originals and checked.size else checked
