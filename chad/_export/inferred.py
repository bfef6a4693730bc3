"""The interface of a Python function, whose types are those of the call that it was read for."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from chad._export import containers
from chad._export.arguments import Head, Parameter
from chad._export.code import Code, Live, Variable, attribute, call, form, is_plain_name
from chad._export.prologue import Steps, differs, is_code
from chad._export.space import literal
from chad.lang import nested
from chad.lang.errors import NOWHERE, CompileError
from chad.lang.ir import I64, Name, Var
from chad.lang.python.capture.argument_types import (
    ArgumentType,
    Foreign,
    Identity,
    Numeric,
    numerics,
)
from chad.lang.python.capture.captures import Guard, Supplied
from chad.lang.python.capture.sizes import FIXED
from chad.lang.python.entry import Call, Reading
from chad.lang.python.values import classes
from chad.lang.python.values.trees import Tree


class Interface:
    """Emits the code that gives a reading's program its leaves, and writes the result."""

    def __init__(self, head: Head, call_: Call, reading: Reading, leaves: Sequence[Var]) -> None:
        self._head, self._call, self._reading, self._leaves = head, call_, reading, leaves
        self._steps, self._remaining = Steps(head, leaves), iter(leaves)
        self._given: dict[Var, Code] = {}
        self._classes: dict[type, Code] = {}  # those of the arguments' containers

    def take_arguments(self, signature: inspect.Signature, seeds: int) -> list[Parameter]:
        head, reading, space = self._head, self._reading, self._head.space
        variables = [Variable(Name(each, True), is_given=True) for each in self._call.names]
        for variable, type_ in zip(variables, self._call.forms, strict=True):
            self._take(type_, variable, variable.name.text)
        for each in reading.reads:
            if isinstance(each, Guard):
                self._guard(each)
        self._take_inputs()
        head.convert(self._given)
        for position, value in reading.frozen.items():
            self._require_constant(self._leaves[position], value)
        self._steps.write(reading.prologue)
        space.location = NOWHERE
        head.measure([each for each in self._leaves if each in space.values])
        self._blank_unused_inputs()
        for (position, axis), (other, length) in (
            it for step in reading.prologue for it in step.ties
        ):
            if axis is None and other == FIXED:
                self._require_constant(self._leaves[position], length)
        return self._parameters(variables, signature, seeds)

    def _parameters(
        self, variables: Sequence[Variable], signature: inspect.Signature, seeds: int
    ) -> list[Parameter]:
        """Declare the parameters. Seeds come last, so those that the call left out are keywords."""
        call_, count = self._call, len(variables) - self._call.keywords
        found, needs_default = list[Parameter](), False
        for position, variable in reversed(list(enumerate(variables))):
            name, is_seed = variable.name.text, count - seeds <= position < count
            if position >= count and not is_plain_name(name):
                raise CompileError(
                    f"this cannot be exported, since `{name}` is not a plain name", call_.location
                )
            own = None if is_seed else signature.parameters.get(name)
            is_keyword = position >= count or bool(
                seeds and name in call_.defaulted and not is_seed
            )
            has_default = own and own.default is not own.empty and (is_keyword or not needs_default)
            needs_default |= not (is_keyword or has_default)
            default = Live(own.default, name, call_.location) if own and has_default else None
            found.append(Parameter(variable, is_keyword, default))
        found.reverse()
        return sorted(found, key=lambda each: each.is_keyword_only)

    # Arguments

    def _take(self, type_: ArgumentType, code: Code, name: str) -> None:
        if isinstance(type_, Numeric):
            self._given[next(self._remaining)] = code
        elif isinstance(type_, Foreign):
            self._steps.objects.append(code)
        elif isinstance(type_, Identity):
            self._take_constant(type_.value, code, name)
        else:
            names = [f"{name}_{each}" for each in type_.labels]
            for each in zip(type_.items, self._parts(type_, code, name, names), names, strict=True):
                self._take(*each)

    def _parts(
        self, type_: nested.Structure[type, Any], code: Code, name: str, names: list[str]
    ) -> Sequence[Code]:
        head, kind = self._head, type_.kind
        self._classes.setdefault(kind, own := head.let(call("type", code), kind.__name__))
        own.is_array = False
        if issubclass(kind, tuple | list) and names:
            return head.unpack(code, [Name(each, True) for each in names])
        if issubclass(kind, tuple | list | dict):
            keys = Live(set(type_.labels))
            head.require(form("set({}) != {}", code, keys), f"other keys in `{name}`")
            return [
                form("{}[{}]", code, Live(each, location=self._call.location))
                for each in type_.labels
            ]
        is_complex = issubclass(kind, complex | np.generic | np.ndarray)
        return [
            call(f"np.{it}", code) if is_complex else attribute(code, it) for it in type_.labels
        ]

    def _take_constant(self, value: object, code: Code, name: str) -> None:
        if test := differs(code, value):
            self._head.require(test, f"another value of `{name}`")
        elif is_code(value) or inspect.isroutine(value):
            title = Live(getattr(value, "__name__", None))
            self._head.require(
                form('getattr({}, "__name__", None) != {}', code, title), f"another `{name}`"
            )
        else:
            title = Live(type(value).__name__)
            self._head.require(
                form("type({}).__name__ != {}", code, title), f"another class of `{name}`"
            )
            self._steps.roots[id(value)] = code

    def _guard(self, guard: Guard) -> None:
        """Check a constant that has been found in an argument. Any other keeps its value."""
        if guard.value is classes.MISSING or not (code := self._steps.of_lookup(guard.get)):
            return
        if guard.is_outline:
            kind, keys, _ = cast(tuple[type, Sequence[object], bool], guard.value)
            if issubclass(kind, tuple | list | dict):
                self._head.require(
                    form("len({}) != {}", code, Live(len(keys))),
                    f"another length of `{guard.name}`",
                )
        elif test := differs(code, guard.value):
            self._head.require(test, f"another value of `{guard.name}`")
        elif not (is_code(guard.value) or inspect.isroutine(guard.value)):
            self._steps.roots.setdefault(id(guard.value), code)

    def _take_inputs(self) -> None:
        """Give the program the arrays from outside, as constants unless they are in an argument."""
        for each in self._reading.inputs:
            if isinstance(each, Supplied):
                next(self._remaining)
            elif code := self._steps.of_lookup(each.get):
                self._take(each.form, code, each.name)
            else:
                values = each.leaves()
                if len(values) != len(numerics(each.form)):
                    raise CompileError(
                        f"`{each.name}` has changed since the latest call; call again",
                        self._call.location,
                    )
                for value in values:
                    leaf = next(self._remaining)
                    array = np.asarray(value, leaf.dtype.numpy)
                    self._head.give(leaf, Live(array if leaf.shape else array[()], each.name))

    def _blank_unused_inputs(self) -> None:
        """An attempt to read the function may have left inputs that no step gives."""
        space = self._head.space
        for leaf in (each for each in self._leaves if each not in space.values):
            self._head.give(leaf, Live(np.zeros([2] * len(leaf.shape), leaf.dtype.numpy), "unused"))
            for size in (each for each in leaf.shape if isinstance(each, Var)):
                space.values.setdefault(size, literal(2, I64))

    def _require_constant(self, leaf: Var, value: int | None) -> None:
        if found := self._head.space.values.get(leaf):
            name = leaf.name.text if leaf.name else "an integer"
            self._head.require(form("{} != {}", found.code, Live(value)), f"`{name}` = {value}")

    # The result

    def needed(self) -> list[Code]:
        """List the classes of arguments that the result has too."""
        return [self._classes[each] for each in self._result_classes()]

    def _result_classes(self) -> Iterator[type]:
        kinds = dict.fromkeys(each.container for each in nested.nodes(self._reading.result))
        return (it for it in kinds if it in self._classes and it not in (tuple, list, dict))

    def result(self, codes: Sequence[Code]) -> Code:
        """Write the result. `codes` has the program's results, and then those of `needed`."""
        own = list(self._result_classes())
        leaves, known = iter(codes), dict(zip(own[::-1], codes[::-1], strict=False))
        at = self._call.location

        def static(node: Tree, _: list[Code]) -> Code:
            return Live(node.value, location=at)

        return containers.assembled(
            self._reading.result,
            lambda node: containers.as_lists(next(leaves), node),
            static,
            lambda kind: known.get(kind) or Live(kind, location=at),
        )
