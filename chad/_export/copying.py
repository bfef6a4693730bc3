"""Copy the source of functions and classes, for code that exported modules cannot import.

What a function reads from its module or its closure becomes a variable of the exported module. So
it is renamed if that name is taken.
"""

from __future__ import annotations

import ast
import collections
import copy
import dataclasses
import dis
import enum
import functools
import sys
import textwrap
from abc import ABCMeta
from collections.abc import Callable, Mapping, Sequence
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple, NoReturn, Protocol

from chad._export.code import Code, Live, applied, attribute, dict_of, is_plain_name, named
from chad._export.namespace import Namespace, is_installed
from chad._export.syntax import INDENT, text_of
from chad.lang.python.capture import source

_GLOBAL_USES = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
_SPECIAL_DATA = ("__array_ufunc__", "__array_priority__", "__hash__")
_FIELD_OPTIONS = ("default", "default_factory")
Text = Callable[[], str]  # writes a definition, once the names in its bodies may be looked up


class Slot(NamedTuple):
    """A variable of the user's program: an entry of a module's dict, or a cell of a closure."""

    home: dict[str, Any] | CellType
    name: str


class Owner(Protocol):
    """What copying needs of the module that is being written."""

    namespace: Namespace

    def tree(self, code: Code) -> ast.expr: ...
    def variable(self, slot: Slot) -> str: ...
    def define(self, name: str, value: Code) -> None: ...
    def refuse(self, problem: str) -> NoReturn: ...


def function_text(
    owner: Owner,
    function: FunctionType,
    name: str,
    defaults: Mapping[str, ast.expr] | None = None,
    own_cells: Sequence[str] = ("__class__",),
) -> Text:
    """Return a `def`. The variables `own_cells` of its closure are bound around it."""
    original, file = source.read(function, None)
    node = copy.deepcopy(original)
    body: list[ast.stmt] = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    given = node.args
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    if defaults is None:
        values = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        values |= function.__kwdefaults__ or {}
        defaults = {key: owner.tree(Live(value, key)) for key, value in values.items()}
    given.defaults = [defaults[each] for each in positional if each in defaults]
    given.kw_defaults = [defaults.get(each.arg) for each in given.kwonlyargs]
    head = f"def {name}({text_of(_Unannotated().visit(given))}):"

    def text() -> str:
        whole = _Renamer(owner, function, own_cells).visit(
            _Unannotated().visit(ast.Module(body, []))
        )
        if isinstance(original, ast.FunctionDef) and original.body[0].lineno > original.lineno:
            lines = file.source.text.split("\n")[original.body[0].lineno - 1 : original.end_lineno]
            written = f"{head}\n{textwrap.indent(textwrap.dedent(chr(10).join(lines)), INDENT)}"
            if _has_body(written, whole):  # so its comments and its layout are kept
                return written
        whole = ast.fix_missing_locations(ast.If(ast.Name("_"), whole.body, []))
        return head + text_of(whole).removeprefix("if _:")

    return text


def _has_body(definition: str, body: ast.Module) -> bool:
    try:
        (found,) = ast.parse(definition).body
    except (SyntaxError, ValueError):
        return False
    return isinstance(found, ast.FunctionDef) and [*map(ast.dump, found.body)] == [
        *map(ast.dump, body.body)
    ]


class _Unannotated(ast.NodeTransformer):
    """Drops the annotations, which may name what only a type checker has."""

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for each in node.body:  # a dataclass has its fields there
            if isinstance(each, ast.AnnAssign):
                each.annotation = ast.Constant(None)
            else:
                self.visit(each)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.Assign([node.target], node.value) if node.value else ast.Pass()


class _Renamer(ast.NodeTransformer):
    """Gives what a function reads from outside the names that it has in the exported module."""

    def __init__(self, owner: Owner, function: FunctionType, own_cells: Sequence[str]) -> None:
        codes = list(source.codes_in(function.__code__))
        uses = (it for code in codes for it in dis.get_instructions(code))
        self._slots = {
            it.argval: Slot(function.__globals__, it.argval)
            for it in uses
            if it.opname in _GLOBAL_USES
        }
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._slots |= {name: Slot(cell, name) for name, cell in cells if name not in own_cells}
        self._locals = {name for code in codes for name in (*code.co_varnames, *code.co_cellvars)}
        self._locals.update(own_cells)
        self._owner, self._title = owner, function.__name__
        self._names: dict[str, str] = {}

    def _renamed(self, name: str) -> str:
        if name in self._slots and name not in self._names:
            own = self._owner.variable(self._slots[name])
            self._names[name] = own if own == name else self._visible(own)
        return self._names.get(name, name)

    def _visible(self, name: str) -> str:
        """Return a name for a variable of the module that none of the function's own hides."""
        while name in self._locals:
            hidden, name = name, self._owner.namespace.fresh(name)
            self._owner.define(name, named(hidden))
        return name

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self._renamed(node.id), node.ctx)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(self._renamed(node.arg))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name = self._renamed(node.name)
        return self.generic_visit(node)

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Global([*map(self._renamed, node.names)])

    def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
        outer = [self._renamed(each) for each in node.names if each in self._slots]
        inner = [each for each in node.names if each not in self._slots]
        return [*[ast.Global(outer)] * bool(outer), *[ast.Nonlocal(inner)] * bool(inner)]

    def _value(self, node: ast.expr) -> object:
        """Return the module that a dotted name leads to, or the attribute of one, or else None."""
        if isinstance(node, ast.Attribute):
            inner = self._value(node.value)
            return getattr(inner, node.attr, None) if isinstance(inner, ModuleType) else None
        slot = self._slots.get(node.id) if isinstance(node, ast.Name) else None
        found = value_of(slot, None) if slot and slot.name not in self._locals else None
        return found if isinstance(found, ModuleType) else None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module, found = self._value(node.value), self._value(node)
        if isinstance(module, ModuleType) and not is_installed(module.__name__):
            getattr(module, node.attr, None)  # which may load it
            name = self._owner.variable(Slot(vars(module), node.attr))
            return ast.Name(self._visible(name), node.ctx)
        if isinstance(found, ModuleType) and found.__name__ == ast.unparse(node):
            if not self._owner.namespace.load(found):
                return ast.Name(
                    self._visible(self._owner.namespace.module(found.__name__)), node.ctx
                )
        return self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        is_from = isinstance(node, ast.ImportFrom)
        modules = (
            [node.module or "."]
            if isinstance(node, ast.ImportFrom)
            else [it.name for it in node.names]
        )
        for each in modules:
            is_known = each.partition(".")[0] in sys.modules
            if (is_from and vars(node)["level"]) or (is_known and not is_installed(each)):
                self._owner.refuse(
                    f"`{self._title}` imports `{each}`; do that at the top of its file"
                )
        return node

    visit_ImportFrom = visit_Import


def value_of(slot: Slot, absent: object) -> Any:
    if isinstance(slot.home, dict):
        return slot.home.get(slot.name, absent)
    try:
        return slot.home.cell_contents
    except ValueError:
        return absent


def class_text(owner: Owner, kind: Any, name: str) -> Text:
    """Return a `class` statement, from the bases and the members that a class has now."""
    if issubclass(kind, enum.Enum):
        members = dict_of(
            kind.__members__, [Live(each.value) for each in kind.__members__.values()]
        )
        made = text_of(
            owner.tree(applied(Live(kind.__bases__[-1]), [Live(kind.__name__), members], {}))
        )
        return lambda: f"{name} = {made}"
    if type(kind) not in (type, ABCMeta):
        owner.refuse(f"the class `{kind.__name__}` has a metaclass")
    bases: list[Code] = [
        Live(each) for each in kind.__bases__ if each.__module__ != "typing" and each is not object
    ]
    lines: list[str | Text] = []
    fields, decorator = vars(kind).get("_fields", ()), ""
    if fields and issubclass(kind, tuple):
        defaults = {"defaults": Live(tuple(vars(kind)["_field_defaults"].values()))}
        bases = [
            applied(Live(collections.namedtuple), [Live(kind.__name__), Live(fields)], defaults)
        ]
    elif "__dataclass_fields__" in vars(kind):
        options = {
            it: Live(getattr(vars(kind)["__dataclass_params__"], it))
            for it in ("eq", "order", "frozen")
        }
        decorator = f"@{text_of(owner.tree(applied(Live(dataclasses.dataclass), [], options)))}\n"
        fields = [each.name for each in dataclasses.fields(kind)]
        lines += [_field(owner, each) for each in dataclasses.fields(kind)]
    for key, member in vars(kind).items():
        if key not in fields and is_plain_name(key):
            lines += _member(owner, key, member, is_tuple=issubclass(kind, tuple))
    head = (
        f"{decorator}class {name}"
        + f"({', '.join(text_of(owner.tree(it)) for it in bases)})" * bool(bases)
    )

    def text() -> str:
        parts = [each if isinstance(each, str) else f"\n{each()}" for each in lines] or ["pass"]
        body = "\n".join(parts).lstrip()
        return _indented(f"{head}:", body)

    return text


def _indented(head: str, body: str) -> str:
    """Put statements under a head, without changing any string of several lines in them."""
    tree = ast.parse(body)
    written = f"{head}\n{textwrap.indent(body, INDENT)}"
    if [*map(ast.dump, ast.parse(written).body[0].body)] == [*map(ast.dump, tree.body)]:  # type: ignore[attr-defined]
        return written
    return head + ast.unparse(ast.If(ast.Name("_"), tree.body, [])).removeprefix("if _:")


def _field(owner: Owner, field: dataclasses.Field[Any]) -> str:
    options = {
        it: getattr(field, it)
        for it in _FIELD_OPTIONS
        if getattr(field, it) is not dataclasses.MISSING
    }
    options |= (
        {"init": False} if not field.init else {"kw_only": True} if field.kw_only is True else {}
    )
    value = applied(Live(dataclasses.field), [], {key: Live(each) for key, each in options.items()})
    return f"{field.name}: object" + f" = {text_of(owner.tree(value))}" * bool(options)


def _member(owner: Owner, key: str, member: object, is_tuple: bool) -> list[str | Text]:
    def method(function: object, decorator: Code | None = None) -> list[str | Text]:
        if not isinstance(function, FunctionType):
            owner.refuse(f"the member `{key}` is not written in Python")
        if function.__code__.co_filename.startswith("<string") or is_installed(
            str(function.__globals__.get("__name__"))
        ):
            return []  # a decorator or a base has made it, and will do so again
        text = function_text(owner, function, key)
        mark = f"@{text_of(owner.tree(decorator))}\n" if decorator else ""
        return [lambda: mark + text()]

    if isinstance(member, FunctionType):
        return method(member)
    if isinstance(member, staticmethod | classmethod):
        return method(member.__func__, Live(type(member)))
    if isinstance(member, functools.cached_property):
        return method(member.func, Live(type(member)))
    if isinstance(member, property):
        setter = attribute(named(key), "setter")
        return [
            *method(member.fget, Live(property)),
            *(method(member.fset, setter) if member.fset else ()),
        ]
    is_made = key.startswith("__" if not is_tuple else "_") or key == "_abc_impl"
    if isinstance(member, MemberDescriptorType) or (is_made and key not in _SPECIAL_DATA):
        return []
    return [f"{key} = {text_of(owner.tree(Live(member, key)))}"]


def factory_text(
    owner: Owner, model: FunctionType, name: str, variables: Sequence[str], defaults: Sequence[str]
) -> Text:
    """Return a function that makes a nested one, from its variables and then its defaults."""
    given = {each: ast.Name(f"default_{k}") for k, each in enumerate(defaults)}
    own = model.__name__ if is_plain_name(model.__name__) else "function"
    inner = function_text(owner, model, own, given, [*variables, own])
    head = f"def {name}({', '.join([*variables, *(each.id for each in given.values())])}):"
    return lambda: _indented(head, f"{inner()}\n\nreturn {own}")
