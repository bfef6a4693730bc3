"""Write the steps of a prologue as plain Python. See Note [Host values].

Where the compiled function would read the Python function again, because a step has given another
constant, the exported one raises.
"""

from __future__ import annotations

import operator
import re
import warnings
from collections.abc import Callable, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from chad._export import containers
from chad._export.arguments import Head
from chad._export.callbacks import factory_for
from chad._export.code import (
    BOUND,
    Code,
    Enter,
    Form,
    Let,
    Live,
    Variable,
    applied,
    attribute,
    call,
    form,
    list_of,
    tuple_of,
)
from chad._export.copying import Slot as Place
from chad._export.module import NameOf
from chad.lang.compiled import Compiled
from chad.lang.errors import CompileError
from chad.lang.ir import Name, Var
from chad.lang.python.capture.captures import GONE, can_vary, is_same
from chad.lang.python.host import exports, output, stages
from chad.lang.python.host.loose_ends import LooseEnds
from chad.lang.python.host.steps import (
    Applied,
    Expression,
    Given,
    Kind,
    Leaf,
    Numbers,
    Raised,
    Role,
    Same,
    Slot,
    Step,
    itself,
    own_wording,
    parts_of,
)
from chad.lang.python.values import classes, lookups
from chad.lang.python.values.lookups import Lookup

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "and_": "&",
    "or_": "|",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}
_TEMPLATES: dict[tuple[object, int], str] = {
    **{(getattr(operator, name), 2): f"{{}} {symbol} {{}}" for name, symbol in _SYMBOLS.items()},
    (operator.getitem, 2): "{}[{}]",
    (operator.neg, 1): "-{}",
    (operator.invert, 1): "~{}",
    (stages.size_of, 2): "np.int64({}.shape[{}])",
}
_LOOK_UPS = (getattr, lookups.entry, lookups.own_attribute, lookups.contents, lookups.cell_of)
_UNKNOWN = object()


def _are_known(values: Sequence[object]) -> bool:
    return all(each is not _UNKNOWN for each in values)


def is_code(value: object) -> bool:
    return (
        isinstance(value, ModuleType | Compiled)
        or classes.is_code(value)
        or (callable(value) and not hasattr(value, "__dict__"))
    )


def differs(code: Code, value: object) -> Code | None:
    """Return the test that some code does not give this constant, if there is one."""
    if value is None or value is classes.MISSING:
        return form("{} is not {}", code, Live(value, "MISSING"))
    if isinstance(value, bool):
        return form("not {}", code) if value else code
    is_constant = (
        lookups.is_plain(value) or isinstance(value, np.generic) or classes.is_label(value)
    )
    return form("{} != {}", code, Live(value)) if is_constant and value == value else None


class Steps:
    """Writes expressions of the prologue, and look-ups, in terms of the function's arguments."""

    def __init__(self, head: Head, leaves: Sequence[Var]) -> None:
        self._head, self._space, self._leaves = head, head.space, leaves
        self.objects: list[Code] = []  # the arguments that only CPython can use
        self.roots: dict[int, Code] = {}  # by `id`: the other objects that come from arguments
        self._slots: list[Code] = []
        self._known: dict[int, Any] = {}  # the values of the slots that are the same in each call
        self._found: dict[int, Any] = {}  # what those that are look-ups would find at present
        self._steps: Sequence[Step] = ()
        self._ends: Code | None = None
        self._has_acted = False  # a step has had an effect
        self._event: Callable[[Leaf], Code] | None = None  # while a message is being written

    def write(self, steps: Sequence[Step]) -> None:
        self._steps, head = steps, self._head
        if any(it is Given.LOOSE_ENDS for step in steps for it in parts_of(step.expression)):
            stack = Variable(Name("cleanup"), is_borrowed=True)
            self._space.emit(
                Enter(
                    [stack], [call("contextlib.ExitStack")], self._space.location, has_effects=True
                )
            )
            self._ends = head.let(applied(Live(LooseEnds), [], {}), "loose_ends", has_effects=True)
            self._do(form("{}.callback({}.tie_up)", stack, self._ends))
        has_effects = any(each.role is Role.EFFECT for each in steps)
        for number, step in enumerate(steps):
            self._space.location = step.location
            self._slots.append(self._step(number, step, has_effects))

    def _do(self, code: Code) -> None:
        self._space.emit(Let([], [code], self._space.location, has_effects=True))

    def _step(self, number: int, step: Step, has_effects: bool) -> Code:
        head, expected, expression = self._head, step.expected, step.expression
        if (now := self._found_now(step)) is not _UNKNOWN:
            self._found[number] = now
            if isinstance(now, CellType | FunctionType):  # whose copy has no cells
                self._known[number] = now
                return Live(now, location=step.location)
            if isinstance(expected, Same) and not self._has_acted and can_vary(now):
                self._require_unchanged(step, now, expected.value)
        self._has_acted |= step.role is Role.EFFECT
        code = self.code(expression)
        if isinstance(expected, Kind) and expected.kind is Raised:
            return head.let(
                form("raised(lambda: {}, {})", code, Live(expected.facts)), "error", True
            )
        is_pure = step.role is Role.PURE
        if is_pure and isinstance(code, Variable):
            found = code
        elif not is_pure and (
            expected is None or (isinstance(expected, Same) and expected.value is None)
        ):
            if step.role is not Role.STAGE and not self._is_used(number):
                self._do(code)
                return Form("None")
            found = head.let(code, self._name(step), has_effects=True)
        else:
            found = head.let(code, self._name(step), has_effects=not is_pure)
        if isinstance(expected, Numbers):
            leaf = self._leaves[expected.position]
            head.give(leaf, head.let(head.converted(found, leaf), self._name_of_leaf(leaf, step)))
        elif isinstance(expected, Same):
            self._expect(number, step, found, is_pure and not has_effects)
        elif isinstance(expected, Kind) and issubclass(expected.kind, tuple):
            head.require(
                form("len({}) != {}", found, Live(expected.facts)),
                f"another length of `{step.title}`",
            )
        return found

    def _found_now(self, step: Step) -> Any:
        """Return what a look-up outside the arguments finds at present, or else `_UNKNOWN`."""
        function, operands = step.expression.function, step.expression.operands
        known = [
            self._found.get(it.number, _UNKNOWN) if type(it) is Slot else self._constant(it)
            for it in operands
        ]
        if not any(function is each for each in _LOOK_UPS) or not _are_known(known):
            return _UNKNOWN
        try:
            return function(*known)
        except GONE:
            return _UNKNOWN

    def _require_unchanged(self, step: Step, now: object, before: object) -> None:
        if not is_same(now, before):
            raise CompileError(
                f"`{step.title}` was read as a constant, and has changed since; call the function"
                " once more before exporting it",
                step.location,
            )

    def _is_used(self, number: int) -> bool:
        later = (it for step in self._steps[number + 1 :] for it in parts_of(step.expression))
        return any(type(each) is Slot and each.number == number for each in later)

    def _expect(self, number: int, step: Step, found: Code, may_be_fixed: bool) -> None:
        """Check a constant, unless nothing that can change has gone into it."""
        assert isinstance(step.expected, Same)
        value, operands = step.expected.value, [*map(self._constant, parts_of(step.expression))]
        if _are_known(operands):
            self._known[number] = value
            if may_be_fixed or all(
                is_code(it) or lookups.is_plain(it) or it is classes.MISSING for it in operands
            ):
                return
        if value is not classes.MISSING and (test := differs(found, value)):
            self._head.require(test, f"another result of `{step.title}`")

    def _name_of_leaf(self, leaf: Var, step: Step) -> Name:
        """Name an input after what it is taken from, unless the user has named it."""
        first = next(
            (self._slots[it.number] for it in step.expression.operands[:1] if type(it) is Slot),
            None,
        )
        if not (leaf.name and leaf.name.is_users):
            is_part = isinstance(first, Variable) and step.role is Role.PURE
            leaf.name = (
                Name(f"{first.name.text}_values")
                if isinstance(first, Variable) and is_part
                else self._name(step)
            )
        return leaf.name

    def _name(self, step: Step) -> Name:
        at = step.location
        lead = "".join(at.source.text.split("\n")[at.line - 1 : at.line])[: at.column - 1]
        if assigned := re.fullmatch(r"\s*(\w+) = ", lead):
            return Name(assigned[1], subject=assigned[1])
        keys = (each for each in step.expression.operands[1:2] if isinstance(each, str))
        text = next(keys, step.title.rpartition(".")[2].removeprefix("a ").removeprefix("an "))
        return Name(text[:30], subject=text)

    def _constant(self, part: Expression) -> Any:
        """Return the value of an expression if it is the same in each call, and else `_UNKNOWN`."""
        if type(part) is Slot:
            return self._known.get(part.number, _UNKNOWN)
        is_given = type(part) in (Leaf, Given, Applied) or id(part) in self.roots
        return _UNKNOWN if is_given else part

    # Expressions

    def of_lookup(self, get: Lookup) -> Code | None:
        """Return the code for a look-up in an argument, or None if it looks elsewhere."""

        def expression(part: object) -> Expression:
            if not isinstance(part, Lookup):
                return part
            function = {lookups.item: operator.getitem, lookups.part: getattr}.get(
                part.function, part.function
            )
            return Applied(function, tuple(map(expression, part.operands)))

        found = expression(get)
        return self.code(found) if any(id(it) in self.roots for it in parts_of(found)) else None

    def code(self, part: Expression) -> Code:
        if type(part) is Applied:
            return self._special(part) or self._call(part)
        if type(part) is Leaf:
            return (
                self._event(part)
                if self._event
                else self._space.values[self._leaves[part.position]].code
            )
        if type(part) is Slot and not is_code(self._known.get(part.number)):
            return self._slots[part.number]
        if part is Given.LOOSE_ENDS and self._ends:
            return self._ends
        part = self._known[part.number] if type(part) is Slot else part
        hint = (
            "MISSING" if part is classes.MISSING else "shared" * (type(part) in (list, dict, set))
        )
        return self.roots.get(id(part)) or Live(part, hint, self._space.location)

    def _call(self, part: Applied) -> Code:
        function, operands = self._constant(part.function), [*map(self.code, part.operands)]
        named = {name: self.code(each) for name, each in part.keywords}
        is_hashable = isinstance(function, FunctionType | type(len))
        if not named and is_hashable and (template := _TEMPLATES.get((function, len(operands)))):
            return form(template, *operands)
        if method := self._method(part):
            return applied(method, operands[1:], named)
        return applied(self.code(part.function), operands, named)

    def _method(self, part: Applied) -> Code | None:
        """Write `table.groupby` where a step gives `table` to the function of its class."""
        if not part.operands:
            return None
        function, first = part.function, part.operands[0]
        if (
            type(function) is Slot
            and (inner := self._steps[function.number].expression).function is getattr
        ):
            if inner.operands[1] == "__func__" and type(inner.operands[0]) is Slot:
                bound = self._steps[inner.operands[0].number].expression
                if bound.function is getattr and bound.operands[0] == first:
                    return self.code(inner.operands[0])
        expected = self._steps[first.number].expected if type(first) is Slot else None
        kind = (
            expected.kind
            if isinstance(expected, Kind)
            else LooseEnds
            if first is Given.LOOSE_ENDS
            else None
        )
        function = self._constant(function)
        name = getattr(function, "__name__", "")
        return (
            attribute(self.code(first), name)
            if kind and getattr(kind, name, None) is function
            else None
        )

    def _special(self, part: Applied) -> Code | None:
        """Write the calls by which the reader makes objects and looks into them."""
        function, given, at = part.function, part.operands, self._space.location
        known = [*map(self._constant, given)]
        if function is itself or function is own_wording:
            return self.code(given[0])
        if function is operator.getitem and given[0] is Given.OBJECTS:
            return self.objects[given[1]]
        if (function is getattr or function is lookups.own_attribute) and isinstance(given[1], str):
            return self._attribute(part)
        if (function is lookups.entry or function is lookups.contents) and (
            place := _place(*known[:2])
        ):
            return Live(place, location=at)
        if function is LooseEnds.assign and (place := _place(*known[1:3])):
            operands: list[Code] = [
                call("globals"),
                Live(NameOf(place), location=at),
                self.code(given[3]),
            ]
            return applied(attribute(self.code(given[0]), "assign"), operands, {})
        if function is exports.list_of or function is output.packed:
            return (tuple_of if function is output.packed else list_of)([*map(self.code, given)])
        if function is exports.tuple_of or (
            function is exports.container_of and known[0] is dict and known[1] is not _UNKNOWN
        ):
            keys, items = ((), given[1:]) if function is exports.tuple_of else (given[1], given[2:])
            return containers.container(given[0], keys, [*map(self.code, items)])
        if function is exports.function_of:
            return self._closure(part)
        if function is output.warn_at:
            return self.code(
                Applied(
                    warnings.warn,
                    given[1:3],
                    tuple(it for it in part.keywords if it[0] != "stacklevel"),
                )
            )
        if function is output.show:
            return self._message(given[0], given[1], [*map(self.code, given[2:])])
        if function is output.show_all:
            return call("shown", *(self._messages(*each.operands) for each in given))
        return None

    def _attribute(self, part: Applied) -> Code | None:
        owner, name, *default = part.operands
        expected = self._steps[owner.number].expected if type(owner) is Slot else None
        if isinstance(expected, Kind) and expected.kind is Raised:
            return self.code(owner)
        if isinstance(module := self._constant(owner), ModuleType) and name in vars(module):
            return Live(Place(vars(module), name), location=self._space.location)
        return (
            attribute(self.code(owner), name)
            if not default or default[0] is classes.MISSING
            else None
        )

    def _closure(self, part: Applied) -> Code:
        model, *cells = part.operands
        code, variables, closure = model.__code__, dict[str, Code](), []
        for name, cell in zip(code.co_freevars, cells, strict=True):
            is_outer = cell is not None and cell.function is lookups.cell_of
            closure.append(lookups.cell_of(*cell.operands) if is_outer else CellType())
            if cell is not None and not is_outer:
                variables[name] = self.code(cell.operands[0] if cell.operands else None)
        twin, defaults = (
            FunctionType(code, model.__globals__, closure=tuple(closure)),
            dict(part.keywords),
        )
        maker = factory_for(twin, [*variables], [*defaults], self._space.location)
        return applied(maker, [*variables.values(), *map(self.code, defaults.values())], {})

    def _message(self, template: Any, objects: Applied, event: Sequence[Code]) -> Code:
        sources = [*map(self.code, objects.operands)]
        self._event = lambda leaf: (event if leaf.key == "atom" else sources)[leaf.position]
        try:
            return self.code(template.call)
        finally:
            self._event = None

    def _messages(self, template: Any, objects: Applied, *columns: Expression) -> Code:
        event = [Form(f"{BOUND}[{k}]") for k in range(len(columns) - 1)]
        show = form(f"lambda *{BOUND}: {{}}", self._message(template, objects, event))
        return tuple_of([show, *map(self.code, columns)])


def _place(home: object, name: object = "") -> Place | None:
    """Return the variable that is in a cell, or under a name in a module's dict."""
    if isinstance(home, CellType):
        return Place(home, "variable")
    is_module = isinstance(home, dict) and "__builtins__" in home and isinstance(name, str)
    return Place(home, name) if is_module else None  # type: ignore[arg-type]
