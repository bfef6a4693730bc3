"""Turn a function and the arguments of one call into a flat program and a list of arrays.

Fitting, `gradcheck` and the wrappers for JAX and PyTorch work on those, whatever the front end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chad._calling.arguments import flatten, real_type, with_arrays
from chad._calling.compiling import as_function
from chad._calling.flat import Flat, Positions
from chad._calling.program_function import ProgramFunction
from chad._calling.python_function import PythonFunction
from chad._calling.python_results import python_assembler
from chad._calling.readings import Variant
from chad._calling.results import Assembler, assembler
from chad.lang import ir, nested
from chad.lang.ad import frontend
from chad.lang.arrays import types
from chad.lang.errors import InputError, Location
from chad.lang.frozen import frozen
from chad.lang.parameters import Wrt, chosen
from chad.lang.python.capture import argument_types
from chad.lang.python.capture.argument_types import Foreign
from chad.lang.python.entry import Call, Reading, Role


@frozen
class Parameter:
    places: range  # the positions of its leaves
    value: Assembler  # makes its value from those leaves
    objects: Sequence[Any] = ()  # its data that only CPython can use, such as a DataFrame


@frozen
class Bound:
    """A flat program with the leaves of one call, and the means to nest them again."""

    flat: Flat
    leaves: list[Any]
    assemble: Assembler  # makes the result from its leaves
    parameters: dict[str, Parameter]
    split: Sequence[int]  # the leaves that `shard` names
    by_name: int = 0  # how many of the last parameters can only be given by name
    reading: Reading | None = None  # only a Python function has one

    @property
    def location(self) -> Location:
        return self.flat.program.location

    def value(self, name: str, leaves: Sequence[Any]) -> Any:
        """Return the argument that these leaves stand for."""
        parameter = self.parameters[name]
        return parameter.value([leaves[at] for at in parameter.places])

    def call(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and the named arguments that these leaves stand for."""
        values = [(name, self.value(name, leaves)) for name in self.parameters]
        count = len(values) - self.by_name
        return [value for _, value in values[:count]], dict(values[count:])

    def names(self, choice: Wrt) -> list[str]:
        found = chosen(choice, list(self.parameters), str(self.flat), self.location)
        return list(dict.fromkeys(found))

    def floats(self, name: str) -> Positions:
        leaves = self.flat.function.parameters
        return tuple(at for at in self.parameters[name].places if leaves[at].dtype.is_float)

    def differentiated(self, names: Sequence[str]) -> Positions:
        for name in names:
            if not self.floats(name):
                advice = "; pass a float, such as 2.0 for 2" * bool(self.reading)
                raise InputError(f"`{name}` holds no float to differentiate{advice}", self.location)
        if not names:
            raise InputError("no parameter holds a float to differentiate", self.location)
        return tuple(at for name in names for at in self.floats(name))

    def entry_name(self, position: int, index: int) -> str:
        """Name an element of a leaf as users would write it, such as `p.w[2, 0]`."""
        name = next(name for name, each in self.parameters.items() if position in each.places)
        marked = [
            np.zeros_like(each) if at in self.floats(name) else each
            for at, each in enumerate(self.leaves)
        ]
        marked[position].flat[index] = np.nan
        tree = nested.fold(nested.take_apart(self.value(name, marked)), lambda leaf: leaf, _named)
        for path, part in nested.paths(tree):
            if np.asarray(part).dtype.kind == "f" and len(found := np.argwhere(np.isnan(part))):
                steps = [f".{each}" if isinstance(each, str) else f"[{each}]" for each in path]
                return "".join([name, *steps, str(found[0].tolist()) if np.ndim(part) else ""])
        return name


def _named(node: nested.Structure[type, Any], items: list[Any]) -> Any:
    """Label the items of a named tuple by its fields."""
    return nested.Structure(node.kind, tuple(items), getattr(node.kind, "_fields", node.labels))


def bind(
    f: Callable[..., Any],
    arguments: Sequence[Any],
    named: dict[str, Any],
    wrt: Wrt | None = (),
    is_traced: Callable[[Any], bool] | None = None,
) -> Bound:
    """Check the arguments of a call, and return them as the leaves of a flat program.

    The caller may differentiate the parameters in `wrt`, or all of them if that is None. It may
    also differentiate the leaves for which `is_traced` holds, which only stand in for values.
    """
    function = as_function(f)
    function._require_one_program()
    if isinstance(function, PythonFunction):
        call = function._call_of(arguments, named)
        names = call.names if wrt is None else chosen(wrt, call.names, call.name, call.location)
        varying = call.leaves_of([at for at, name in enumerate(call.names) if name in names])
        traced = is_traced and frozenset(at for at, it in enumerate(call.leaves) if is_traced(it))
        call = replace(call, role=Role(varying | (traced or frozenset()), traced))
        return of_variant(call, *function._variant_for(call))
    assert isinstance(function, ProgramFunction)
    arguments = with_arrays(function._in_order(arguments, named))
    declared = frontend.entry_parameters(function._definition)
    flat = _flat(function, real_type(declared, arguments[: len(declared)]))
    parameters, start = {}, 0
    for each in flat.program.parameters:
        places = range(start, start := start + len(types.leaves(each.type)))
        parameters[each.name] = Parameter(places, assembler(each.type))
    leaves = flatten(flat.program.parameters, arguments)
    return Bound(
        flat, leaves, assembler(flat.program.result), parameters, function._split(flat.program)
    )


def _flat(f: ProgramFunction, real: ir.DType) -> Flat:
    if real not in f._flats:
        f._flats[real] = Flat(f._recipe, real)
    found: Flat = f._flats[real]
    return found


def of_variant(call: Call, variant: Variant, leaves: list[Any]) -> Bound:
    parameters, start, objects = {}, 0, iter(call.objects)
    for name, form in zip(call.names, call.forms, strict=True):
        places = range(start, start := start + len(argument_types.numerics(form)))
        own = [next(objects) for each in nested.leaves(form) if isinstance(each, Foreign)]
        parameters[name] = Parameter(places, partial(argument_types.value_of, form, own), own)
    assemble = python_assembler(variant.reading.result)
    flat = _flat(variant.function, ir.F64)
    split = variant.function._split(flat.program)
    return Bound(flat, leaves, assemble, parameters, split, call.keywords, variant.reading)
