"""Take apart a call whose arguments belong to another framework, and put its result together.

The checks and the Python front end see NumPy stand-ins. Then each leaf is traced back to the
caller's own value, so that the framework can follow it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, ClassVar

import numpy as np

from chad._calling.arguments import sources
from chad._calling.bound import Bound, bind
from chad._calling.compiling import as_function
from chad._calling.flat import Flat
from chad._calling.function import Function
from chad._calling.program_function import ProgramFunction
from chad.lang.arrays import types
from chad.lang.errors import InputError, Location
from chad.lang.nested import map_leaves
from chad.lang.python.capture import argument_types
from chad.lang.python.capture.captures import Supplied


@dataclass(frozen=True)
class Framework:
    """What `Wrapper` needs to know about the arrays of JAX or of PyTorch."""

    owns: Callable[[Any], bool]
    dtype: Callable[[Any], np.dtype[Any]]
    is_known: Callable[[Any], bool]  # whether its elements can be read now
    stack: Callable[[list[Any]], Any]
    run: Callable[[Flat, list[Any]], Sequence[Any]]  # the leaves may be NumPy's, of any dtype


class Wrapper:
    """A function that a framework can call and differentiate. Each framework has a subclass."""

    framework: ClassVar[Framework]

    def __init__(self, f: Callable[..., Any]) -> None:
        self._compiled = as_function(f)
        self.__wrapped__ = f  # for `inspect.signature`, by which JAX finds static arguments
        self.__name__, self.__doc__ = getattr(f, "__name__", self._compiled.__name__), f.__doc__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._compiled,)

    # When this decorates a function, it takes the name by which `pickling.importable` seeks that.

    @property
    def _function(self) -> Any:
        return getattr(self._compiled, "_function", None)

    @property
    def _original(self) -> Any:
        return getattr(self._compiled, "_original", None)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        function, opening = self._compiled, _Opening(self.framework)
        given, by_name = map_leaves(opening.stand_in, (arguments, named))
        bound, leaves = (
            opening.definition(function, function._in_order(given, by_name))
            if isinstance(function, ProgramFunction)
            else opening.python(function, given, by_name)
        )
        return bound.assemble(self.framework.run(bound.flat, leaves))


class _Opening:
    """Swaps a call's arrays for NumPy stand-ins, and finds the original of each leaf again."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework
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
        self, f: Function, arguments: Sequence[Any], named: dict[str, Any]
    ) -> tuple[Bound, list[Any]]:
        bound = bind(f, arguments, named, is_traced=lambda leaf: id(leaf) in self._originals)
        assert bound.reading
        for at in bound.reading.frozen:
            self._require_known(bound.leaves[at], bound.location)
        inputs = bound.reading.inputs
        leaves = bound.leaves[: len(bound.leaves) - len(inputs)]
        for each in inputs:  # a tensor in a closure has a gradient too
            if isinstance(each, Supplied):
                leaves.append(bound.leaves[len(leaves)])
            else:
                argument_types.of(map_leaves(self.stand_in, each.get()), leaves)
        return bound, [*map(self._original, leaves)]

    def definition(self, f: ProgramFunction, arguments: Sequence[Any]) -> tuple[Bound, list[Any]]:
        declared = f._definition.parameters
        sizes = {name for each in declared for name in types.names_in(each.type)}
        for parameter, value in zip(declared, arguments, strict=False):
            if parameter.name in sizes:
                self._require_known(value, parameter.location)
        bound = bind(f, arguments, {})
        given = sources(bound.flat.program.parameters, arguments)
        return bound, [self._leaf(*pair) for pair in zip(given, bound.leaves, strict=True)]

    def _leaf(self, source: Any, checked: Any) -> Any:
        if isinstance(source, list | tuple) and source:
            rows = [self._leaf(*pair) for pair in zip(source, checked, strict=True)]
            return self._framework.stack(rows) if any(map(self._framework.owns, rows)) else checked
        return self._original(source) if id(source) in self._originals and checked.size else checked
