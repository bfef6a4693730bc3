"""Write live objects into a module: as literals, imports, or copies of their source or state."""

from __future__ import annotations

import ast
import base64
import builtins
import copyreg
import dataclasses
import enum
import functools
import importlib
import itertools
import math
import operator
from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from types import (
    BuiltinMethodType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple, NoReturn

import numpy as np

from chad._export import copying, helpers
from chad._export.code import (
    Code,
    Form,
    Live,
    Ready,
    Variable,
    applied,
    attribute,
    call,
    dict_of,
    form,
    list_of,
    named,
    tuple_of,
)
from chad._export.copying import Slot, Text
from chad._export.namespace import Namespace, is_installed, public_path
from chad._export.syntax import INDENT, Trees, lines_of, quoted
from chad.lang import nested
from chad.lang.compiled import Compiled
from chad.lang.custom import CustomFunction
from chad.lang.errors import NOWHERE, CompileError, Location
from chad.lang.memo import Memo

_MODULES = {"np": "numpy", "special": "scipy.special"}
_STANDARD = ("functools", "contextlib", "warnings", "base64")
_LONGEST_LITERAL = 2000  # a longer array is written as its bytes
_ROW = 88
_ABSENT = object()


class Factory(NamedTuple):
    """Stands for a function that makes functions like `model`. See `copying.factory_text`."""

    model: FunctionType
    variables: tuple[str, ...]
    defaults: tuple[str, ...]


class NameOf(NamedTuple):
    """Stands for the text of the name that a variable has in the exported module."""

    slot: Slot


class Module:
    """`of_compiled` writes the `def` of a compiled function, under a name."""

    def __init__(
        self, reserved: Collection[str], of_compiled: Callable[[Module, Any, str], str]
    ) -> None:
        self.namespace, self._of_compiled = Namespace(reserved), of_compiled
        self._definitions: list[str] = []  # each comes after those that it needs when it is run
        self._unwritten: deque[tuple[int, Text, Location]] = deque()
        self._names: dict[Hashable, str] = {}
        self._kept: list[object] = []  # so that no `id` among the keys is used again
        self._open: set[int] = set()  # the objects whose parts are being written
        self._location = NOWHERE
        self.tree: Callable[[Code], Any] = self.trees({})

    def trees(self, names: dict[Variable, str]) -> Trees:
        """Return the maker of trees for a function whose variables have these names."""
        return Trees(
            lambda it: (
                ast.Name(names.get(it, "_")) if isinstance(it, Variable) else self._of_live(it)
            ),
            self._global,
        )

    def _of_live(self, live: Live) -> ast.AST:
        if isinstance(live.value, Ready):
            return live.value.tree
        before = self._location
        self._location = before if live.location is NOWHERE else live.location
        try:
            found: ast.AST = self.tree(self._code(live.value, live.hint))
        finally:
            self._location = before
        return found

    def _global(self, name: str) -> str:
        """Return what a name in a template is called here."""
        if name in _MODULES or name in _STANDARD:
            return self.namespace.module(importlib.import_module(_MODULES.get(name, name)).__name__)
        if getattr(found := vars(helpers).get(name), "__module__", None) == helpers.__name__:
            return self._name_of(found, name)
        return self.namespace.builtin(name) if name in vars(builtins) else name

    def refuse(self, problem: str) -> NoReturn:
        raise CompileError(f"this cannot be exported, since {problem}", self._location)

    # Definitions

    def _statement(self, before: str, code: Code) -> None:
        self._definitions.append("\n".join(lines_of("", before, self.tree(code))))

    def define(self, name: str, value: Code) -> None:
        self._statement(f"{name} = ", value)

    def _later(self, text: Text) -> None:
        self._unwritten.append((len(self._definitions), text, self._location))
        self._definitions.append("")

    @property
    def has_definitions(self) -> bool:
        return bool(self._definitions)

    def definitions(self) -> str:
        """Finish the definitions, and return their text."""
        while self._unwritten:
            position, text, self._location = self._unwritten.popleft()
            self._definitions[position] = text()
        are_blocks = [each.startswith(("def ", "class ", "@")) for each in self._definitions]
        gaps = ("\n\n\n" if a or b else "\n" for a, b in itertools.pairwise(are_blocks))
        return "".join(map(operator.add, itertools.chain([""], gaps), self._definitions))

    def variable(self, slot: Slot) -> str:
        """Name a variable of the user's program, which starts with its present value."""
        key = (id(slot.home), slot.name * isinstance(slot.home, dict))
        if key in self._names:
            return self._names[key]
        self._kept.append(slot.home)
        if (value := copying.value_of(slot, _ABSENT)) is _ABSENT and slot.name in vars(builtins):
            return self.namespace.builtin(slot.name)
        is_code = isinstance(value, ModuleType | FunctionType | type)
        if is_code and isinstance(found := self.tree(Live(value, slot.name)), ast.Name):
            return self._names.setdefault(key, found.id)
        is_own = id(value) not in self._names and _has_identity(value) and not public_path(value)
        name = self._names[key] = self.namespace.fresh(slot.name)
        if is_own:
            self._define_object(value, name)
        elif value is not _ABSENT:
            self.define(name, Live(value, slot.name))
        return name

    def _name_of(self, value: Any, hint: str) -> str:
        if id(value) in self._open:
            self.refuse(f"`{self._names.get(id(value), hint)}` is needed to make itself")
        if id(value) not in self._names:
            is_code = isinstance(value, FunctionType | type) and value.__name__.isidentifier()
            wish = value.__name__ if is_code else hint or type(value).__name__.lower()
            self._define_object(value, self.namespace.fresh(wish))
        return self._names[id(value)]

    def _define_object(self, value: Any, name: str) -> None:
        self._names[id(value)] = name
        self._kept.append(value)
        self._open.add(id(value))
        afterwards: Sequence[Code] = ()
        if isinstance(value, FunctionType):
            self._later(self._checked(copying.function_text, value, name))
            own = ((k, v) for k, v in vars(value).items() if not k.startswith("__"))
            afterwards = [call("setattr", named(name), Live(k), Live(v, k)) for k, v in own]
        elif isinstance(value, type):
            self._later(self._checked(copying.class_text, value, name))
        elif isinstance(value, Compiled):
            self._later(functools.partial(self._of_compiled, self, value, name))
        elif (
            type(value) is np.ndarray
            and value.size > _LONGEST_LITERAL
            and value.dtype.kind in "biufc"
        ):
            self._definitions.append(f"{name} = {self._as_bytes(value)}")
        else:
            made, afterwards = self._made(value, named(name))
            self.define(name, made)
        self._open.remove(id(value))
        for each in afterwards:
            self._statement("", each)

    def _checked(self, writer: Callable[..., Text], value: Any, *others: Any) -> Text:
        try:
            return writer(self, value, *others)
        except CompileError as error:
            if error.location is self._location:
                raise
            self.refuse(f"`{value.__name__}` cannot be copied: {error.message}")

    def _as_bytes(self, array: Any) -> str:
        encoded = base64.b64encode(array.tobytes()).decode()
        rows = (encoded[at : at + _ROW] for at in range(0, len(encoded), _ROW))
        text = "".join(f'\n{INDENT}"{each}"' for each in rows)
        decoded = f"{self._global('base64')}.b64decode({text}\n)"
        flat = f"{self._global('np')}.frombuffer({decoded}, {quoted(array.dtype.str)})"
        return f"{flat}.reshape({array.shape}).copy()"

    # Values

    def _code(self, value: Any, hint: str) -> Code:
        if isinstance(value, Slot | NameOf):
            name = self.variable(value.slot if isinstance(value, NameOf) else value)
            return Live(name) if isinstance(value, NameOf) else named(name)
        if isinstance(value, Factory):
            if (key := (value.model.__code__, *value[1:])) not in self._names:
                name = self._names[key] = self.namespace.fresh(
                    f"make_{value.model.__name__.strip('<>')}"
                )
                self._later(self._checked(copying.factory_text, value.model, name, *value[1:]))
            return named(self._names[key])
        if found := _literal(value):
            return found
        if isinstance(value, ModuleType):
            if not is_installed(value.__name__):
                self.refuse(f"the module `{value.__name__}` is used as a value; name its members")
            return named(self.namespace.module(value.__name__))
        if id(value) not in self._names and (path := public_path(value)):
            home, names = path
            if home.startswith("numpy.") and "._" not in home:
                home, names = "numpy", [*home.split(".")[1:], *names]
            first = (
                self.namespace.builtin(names.pop(0))
                if home == "builtins"
                else self.namespace.module(home)
            )
            return functools.reduce(attribute, names, named(first))  # type: ignore[arg-type]
        if isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
            if getattr(value.__self__, value.__name__, None) != value:
                return applied(Live(MethodType), [Live(value.__func__), Live(value.__self__)], {})
        if isinstance(value, GetSetDescriptorType | MemberDescriptorType):
            return form("vars({})[{}]", Live(value.__objclass__), Live(value.__name__))
        if isinstance(value, MethodType | BuiltinMethodType):
            return attribute(Live(value.__self__), value.__name__)
        if isinstance(value, FunctionType) and "__class__" in value.__code__.co_freevars:
            cell = (value.__closure__ or ())[value.__code__.co_freevars.index("__class__")]
            return attribute(Live(cell.cell_contents), value.__name__)
        if type(value) in (list, dict, set) and not hint and id(value) not in self._names:
            return self._made(value, Form("None"))[0]
        return named(self._name_of(value, hint))

    def _made(self, value: Any, name: Code) -> tuple[Code, list[Code]]:
        """Return what makes an object, and the statements that then fill it in under its `name`."""
        kind = type(value)
        if kind in (list, set, frozenset):
            items = list_of([*map(Live, value if kind is list else sorted(value, key=repr))])
            return items if kind is list else call(kind.__name__, items), []
        if kind is dict:
            return dict_of(value, [*map(Live, value.values())]), []
        if kind is np.ndarray:
            made = call("np.array", Live(value.tolist()), Live(value.dtype))
            is_shaped = value.size and value.dtype.kind != "O"
            return made if is_shaped else form("{}.reshape({})", made, Live(value.shape)), []
        if kind is object:
            return call("object"), []
        if isinstance(value, Memo):  # what it remembers would only save time
            return call("NoMemo"), []
        if isinstance(value, CustomFunction):
            fields = {
                k: Live(v) for k, v in vars(value).items() if not k.startswith(("_", "result"))
            }
            return applied(Form("WithRule"), [], fields), []
        if hasattr(value, "cache_parameters"):
            options = {key: Live(each) for key, each in value.cache_parameters().items()}
            return applied(
                applied(Live(functools.lru_cache), [], options), [Live(value.__wrapped__)], {}
            ), []
        return self._as_pickled(value, name)

    def _as_pickled(self, value: Any, name: Code) -> tuple[Code, list[Code]]:
        try:
            reduced = copyreg.dispatch_table.get(type(value), lambda it: it.__reduce_ex__(2))(value)
            assert isinstance(reduced, tuple)
        except Exception:
            self.refuse(f"it needs a `{type(value).__name__}`, which cannot be written as text")
        if dataclasses.is_dataclass(
            value
        ):  # whose copy has no slots, and so needs no `__setstate__`
            reduced = (copyreg.__newobj__, (type(value),), (nested.parts_of(value), None))  # type: ignore[attr-defined]
        maker, operands, state, items, entries = [*reduced, *[None] * 3][:5]
        assert operands is not None
        made, steps = applied(Live(maker), [*map(Live, operands)], {}), list[Code]()
        if getattr(maker, "__name__", "") == "__newobj__":
            made = applied(attribute(Live(operands[0]), "__new__"), [*map(Live, operands)], {})
        steps += [form("{}.extend({})", name, Live(list(items)))] if items else []
        steps += [form("{}.update({})", name, Live(dict(entries)))] if entries else []
        if (
            state is not None
            and hasattr(value, "__setstate__")
            and not dataclasses.is_dataclass(value)
        ):
            return made, [*steps, form("{}.__setstate__({})", name, Live(state))]
        for part in state if isinstance(state, tuple) else [state]:
            for key, each in (part or {}).items():
                steps.append(
                    form("object.__setattr__({}, {}, {})", name, Live(key), Live(each, key))
                )
        return made, steps


def _has_identity(value: object) -> bool:
    is_plain = isinstance(value, ModuleType | MethodType | BuiltinMethodType) or value is _ABSENT
    return not is_plain and _literal(value) is None


def _literal(value: Any) -> Code | None:
    """Return the code for a value that cannot change, or else None."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return Form("np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf")
    if kind in (type(None), bool, int, float):
        return Form(repr(value))
    if kind in (str, bytes) or value is ...:
        return Live(Ready(ast.Constant(value)))
    if kind is tuple:
        return tuple_of([*map(Live, value)])
    if kind in (slice, range):
        return call(kind.__name__, *map(Live, (value.start, value.stop, value.step)))
    if kind is complex:
        return call("complex", Live(value.real), Live(value.imag))
    if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.timedelta64):
        return form(
            "{}({})", Live(kind), Live(str(value) if kind is np.longdouble else value.item())
        )
    if isinstance(value, np.dtype) and value.kind in "biufcUSOMm":
        return call("np.dtype", Live(str(value)))
    if isinstance(value, enum.Enum):
        return form("{}({})", Live(kind), Live(value.value))
    if kind is functools.partial:
        keywords = {key: Live(each) for key, each in value.keywords.items()}
        return applied(Form("functools.partial"), [*map(Live, (value.func, *value.args))], keywords)
    return None
