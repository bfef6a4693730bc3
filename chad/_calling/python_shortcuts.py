"""Write a Python function that recognises the calls which one reading serves, and runs them.

A checked call binds its arguments, finds their types and asks each guard, in tens of microseconds.
The function that is written here makes the same tests in straight-line code, for calls that pass
their arguments in the same way. For `loss(w, x, rate=0.1)`, called as `loss(w, x)`, it is like:

    if len(arguments) != 2 or named: return MISS
    v1 = arguments[0]; v2 = arguments[1]
    if not (c1.__defaults__ is c2): return MISS
    if not (c3.get(c4, c5) is c6 or c7()): return MISS     # `np` is still NumPy
    ...
    return function(v1, v2, c8)

Every value and every name of the user's is a constant `c`, and never part of the text.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from chad._calling.readings import Variant
from chad.lang import nested
from chad.lang.errors import Error
from chad.lang.python.capture import argument_types, captures
from chad.lang.python.capture.argument_types import ArgumentType, Foreign, Identity, Numeric
from chad.lang.python.capture.captures import Guard, Supplied
from chad.lang.python.capture.sizes import FIXED, Place
from chad.lang.python.values import classes, lookups
from chad.lang.python.values.lookups import Lookup

MISS = object()  # what a shortcut gives for a call that it does not serve
PythonShortcut = Callable[[Sequence[Any], dict[str, Any]], Any]

# These are read with a dot, which is twice as fast as `getattr`.
_OF_FUNCTIONS = ("__code__", "__defaults__", "__kwdefaults__")


class Given(str):
    """The expression for one of a call's own arguments, which is bound in place of its value."""


def placeholders(count: int, names: Iterable[str]) -> tuple[list[Given], dict[str, Given]]:
    """Return arguments to bind, which show where each argument of a call goes."""
    named = {name: Given(f"named[keys[{at}]]") for at, name in enumerate(names)}
    return [Given(f"arguments[{at}]") for at in range(count)], named


class Writer:
    """Writes one shortcut. Call `argument` for each in the program's order, and then `finish`."""

    def __init__(self, count: int, names: Sequence[str]) -> None:
        self._constants: dict[str, Any] = {"MISS": MISS, "keys": tuple(names)}
        self._names: dict[int, str] = {}  # of the constants, by `id`
        self._variables: dict[str, str] = {}  # by their expressions
        self._lines: dict[str, None] = {}
        self._identical: set[Lookup] = set()
        self._leaves: list[str] = []
        self._objects: list[str] = []
        self._leaf_tests: list[str] = []  # a native entry makes these itself
        has_names = "tuple(named) == keys" if names else "not named"
        self._require(f"len(arguments) == {count} and {has_names}")

    def _constant(self, value: object) -> str:
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self._constants[name] = value
        return name

    def _variable(self, expression: str) -> str:
        name = self._variables.setdefault(expression, f"v{len(self._variables)}")
        self._lines[f"{name} = {expression}"] = None
        return name

    def _require(self, test: str) -> None:
        self._lines[f"if not ({test}): return MISS"] = None

    def _call(self, function: Callable[..., object], *operands: object) -> str:
        return f"{self._constant(function)}({', '.join(map(self._constant, operands))})"

    # Arguments and inputs

    def argument(self, placeholder: object, value: object, form: ArgumentType) -> None:
        """Add an argument, whose `placeholder` is the value itself if that is a default."""
        is_given = isinstance(placeholder, Given)
        self._match(
            self._variable(str(placeholder)) if is_given else self._constant(value), value, form
        )

    def _match(self, variable: str, value: Any, form: ArgumentType) -> None:
        """Require a variable to have the type that its present value has, and note its leaves."""
        constant = self._constant
        if isinstance(form, Identity):
            other = f"{constant(Identity)}({variable}) == {constant(form)}"
            self._require(f"{variable} is {constant(form.value)} or {other}")
        elif isinstance(form, Foreign):
            self._require(f"type({variable}) is {constant(form.kind)}")
            if issubclass(form.kind, np.ndarray | np.generic | list):  # its elements decide
                self._require(f"{constant(argument_types.is_foreign)}({variable})")
            self._objects.append(variable)
        elif isinstance(form, Numeric):
            self._match_leaf(variable, value, form)
        else:
            parts = self._parts(variable, form.kind, form.labels)
            values = (nested.parts_of(value) or {}).values()
            for label, part, item in zip(form.labels, values, form.items, strict=True):
                self._match(self._variable(f"{parts}[{constant(label)}]"), part, item)

    def _parts(self, variable: str, kind: type, labels: Sequence[object]) -> str:
        """Require a container of this class with these keys. Return what to index for its items."""
        self._require(f"type({variable}) is {self._constant(kind)}")
        if kind in (tuple, list) or (issubclass(kind, tuple) and not kind.__dictoffset__):
            if classes.member(kind, "__getitem__") in (tuple.__getitem__, list.__getitem__):
                self._require(f"len({variable}) == {len(labels)}")
                return variable
        if kind is not dict:
            variable = self._variable(f"{self._constant(nested.parts_of)}({variable})")
        self._require(f"tuple({variable}) == {self._constant(tuple(labels))}")
        return variable

    def _match_leaf(self, variable: str, value: Any, form: Numeric) -> None:
        is_scalar = type(value) in (float, int) or isinstance(value, np.generic)
        is_array = (type(value) is np.ndarray and form.sizes) or hasattr(type(value), "aval")
        if not (is_scalar or is_array):
            variable = self._variable(
                f"{self._constant(_converted)}({variable}, {self._constant(form)})"
            )
            self._require(f"{variable} is not None")
        else:
            self._leaf_tests.append(f"type({variable}) is {self._constant(type(value))}")
        if is_array:
            # A JAX array's own `shape` and `dtype` are slow.
            own = variable if type(value) is np.ndarray else f"{variable}.aval"
            self._leaf_tests += [
                f"{own}.dtype == {self._constant(value.dtype)}",
                f"len(shape := {own}.shape) == {len(form.sizes)}",
                *(f"shape[{k}] {'>=' if it > 1 else '=='} {it}" for k, it in enumerate(form.sizes)),
            ]
        self._leaves.append(variable)

    # Guards

    def _looked_up(self, get: Lookup) -> str:
        """Return an expression that gives what the look-up does, or else raises."""
        function, operands = get.function, get.operands
        if function is lookups.item:
            container = self._variable(self._looked_up(operands[0]))
            return f"{container}[{self._constant(operands[1])}]"
        if function is lookups.entry:
            return "{}.get({}, {})".format(*map(self._constant, operands))
        if function is lookups.own_attribute:
            return "{}.__dict__.get({}, {})".format(*map(self._constant, operands))
        if function is getattr and inspect.isfunction(operands[0]) and operands[1] in _OF_FUNCTIONS:
            return f"{self._constant(operands[0])}.{operands[1]}"
        return self._call(function, *operands)

    def unchanged(self, guard: Guard) -> None:
        """Require the very same object, where an equal one will not do."""
        self._require(f"{self._looked_up(guard.get)} is {self._constant(guard.value)}")
        self._identical.add(guard.get)

    def _guard(self, guard: Guard) -> None:
        get, value = guard.get, guard.value
        if guard.is_outline:
            assert isinstance(value, tuple)
            self._parts(self._variable(self._looked_up(get)), *value[:2])
        elif get.function is classes.member and get() is value:
            self._member(*get.operands)
        elif get not in self._identical:
            is_same = f"{self._looked_up(get)} is {self._constant(value)}"
            self._require(f"{is_same} or {self._call(guard.holds)}")

    def _member(self, kind: type, name: str) -> None:
        """Look in each class that could have the member, up to the one that has it."""
        key, tests = self._constant(name), []
        self._require(f"{self._constant(kind)}.__mro__ is {self._constant(kind.__mro__)}")
        for base in kind.__mro__:
            members = vars(base)
            if not base.__flags__ & classes.IMMUTABLE_CLASS:
                held = self._constant(members)
                has = f"{held}[{key}] is {self._constant(members[name])}" if name in members else ""
                tests.append(has or f"{key} not in {held}")
            if name in members:
                break
        self._require(" and ".join(tests) or "True")

    # The call

    def finish(self, variant: Variant, is_shared: Callable[..., bool]) -> PythonShortcut:
        """Return the shortcut. `is_shared(leaves, arguments)` finds the calls that are refused."""
        reading = variant.reading
        for each in reading.inputs:
            if isinstance(each, Supplied):
                self._leaves.append(self._constant(each.sample))
            else:
                self._match(self._variable(self._looked_up(each.get)), each.get(), each.form)
        for guard in reading.guards:
            self._guard(guard)
        for position, value in reading.frozen.items():
            leaf = self._leaves[position]  # an array in its place must not raise
            self._require(f"not getattr({leaf}, 'ndim', 0) and {leaf} == {value}")
        leaves = "".join(f"{each}, " for each in self._leaves)
        if reading.changes_arguments:
            self._require(f"not {self._constant(is_shared)}([{leaves}], (arguments, named))")
        tests = [
            *self._leaf_tests,
            *(f"{self._size(a)} == {self._size(b)}" for a, b in reading.equal),
        ]
        text = (_CHECKS + (_WITH_PROLOGUE if reading.prologue else _DIRECT)).format(
            lines="\n        ".join(self._lines),
            leaves=leaves,
            objects=", ".join(self._objects),
            tests=" and ".join(tests) or "True",
        )
        names = {**self._constants, "function": variant.function, "prologue": variant.prologue}
        names["GONE"] = (*captures.GONE, Error)
        exec(compile(text, "<shortcut of chad>", "exec"), names)
        shortcut: PythonShortcut = names["shortcut"]
        return shortcut

    def _size(self, place: Place) -> str:
        position, axis = place
        if position == FIXED:
            return str(axis or 0)
        return self._leaves[position] + ("" if axis is None else f".shape[{axis}]")


_CHECKS = """
def shortcut(arguments, named):
    try:
        {lines}
    except GONE:
        return MISS
"""
_WITH_PROLOGUE = """
    return function(*prologue([{leaves}], [{objects}])) if {tests} else MISS
"""
# The latest entry was made for leaves that passed the tests, and takes only leaves just like them.
_DIRECT = """
    if (latest := function._latest_shortcut) and (entry := latest.entry):
        if (results := entry({leaves})) is not None:
            return latest.assemble(results)
    return function({leaves}) if {tests} else MISS
"""


def _converted(value: object, form: Numeric) -> Any:
    """Return the array for a list or a tensor, or None if the value has another type."""
    leaves: list[Any] = []
    return leaves[0] if argument_types.of(value, leaves) == form else None
