"""Load .ad files and their imports, resolve top-level names, and check that every name is bound.

A module sees its own definitions first, then those of the files that it imports directly, then
the library. These checks need no types, so they also cover functions that are never called.
"""

from __future__ import annotations

import graphlib
import itertools
from collections import ChainMap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from chad.lang import limits
from chad.lang.ad import syntax
from chad.lang.arrays import types
from chad.lang.arrays.values import Value
from chad.lang.decoding import text_of
from chad.lang.errors import CompileError, Location, Source, counted, suggestion
from chad.lang.ir import DType
from chad.lang.ir.builder import Builder

_Item = TypeVar("_Item", syntax.Definition, syntax.Alias, syntax.Adjoint)


@dataclass(eq=False)
class Module:
    """One .ad file: its definitions, type aliases and adjoints, and the names that it can see."""

    source: Source
    definitions: dict[str, syntax.Definition] = field(default_factory=dict)
    aliases: dict[str, syntax.Alias] = field(default_factory=dict)
    adjoints: dict[str, syntax.Adjoint] = field(default_factory=dict)
    # Map each visible definition and alias to the module that defines it.
    definition_homes: dict[str, Module] = field(default_factory=dict)
    alias_homes: dict[str, Module] = field(default_factory=dict)
    # The number of syntax nodes in each definition's body, once its calls are inlined.
    inlined_sizes: dict[str, int] = field(default_factory=dict)
    # What checking each definition has made. It is compiled only once, since the passes rename it.
    checked: dict[str, tuple[Builder, Value]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "checked": {}}

    def texts(self) -> tuple[tuple[str, str], ...]:
        """Return the name and the text of this file, and of all that it can reach."""
        modules: dict[Module, None] = {}
        pending = [self]
        while pending:
            if (module := pending.pop()) not in modules:
                modules[module] = None
                pending += [*module.definition_homes.values(), *module.alias_homes.values()]
        return tuple((each.source.name, each.source.text) for each in modules)

    def expand(self, type_: types.Type, location: Location) -> types.Type:
        """Return the type with each alias replaced by the type that it stands for."""
        count = itertools.count(1)

        def expanded(
            module: Module, type_: types.Type, around: tuple[syntax.Alias, ...], depth: int
        ) -> types.Type:
            def inner(part: types.Type) -> types.Type:
                return expanded(module, part, around, depth + 1)

            limits.check_parts(next(count), depth, location)
            match type_:
                case types.Named(name, at):
                    home = module.alias_homes.get(name)
                    if home is None:
                        known = [*module.alias_homes, *(dtype.value for dtype in DType)]
                        raise CompileError(f"unknown type `{name}`{suggestion(name, known)}", at)
                    alias = home.aliases[name]
                    if alias in around:
                        raise CompileError(f"the type `{name}` is recursive", at)
                    return expanded(home, alias.type, (*around, alias), depth + 1)
                case types.Array():
                    array = types.array_of(inner(type_.element), type_.sizes)
                    if isinstance(array, types.Array) and len(array.sizes) > limits.AXES:
                        raise limits.too_many_axes(location)
                    return array
                case types.Struct():
                    return replace(type_, items=tuple(map(inner, type_.items)))
                case types.Signature():
                    return types.Signature(tuple(map(inner, type_.parameters)), inner(type_.result))
            return type_

        return expanded(self, type_, (), 0)

    def _with_types_expanded(self, definition: syntax.Definition) -> syntax.Definition:
        parameters = tuple(
            replace(each, type=self.expand(each.type, each.location))
            for each in definition.parameters
        )
        result = definition.result and self.expand(definition.result, definition.location)
        return replace(definition, parameters=parameters, result=result)


def read_source(path: Path, blamed: Location | None = None) -> Source:
    """Read a .ad file as text. A failure is reported at `blamed`, such as the file's import."""
    whole = Location(Source(str(path)))
    try:
        data = limits.read_up_to(path, limits.SOURCE_BYTES)
    except (OSError, ValueError) as fault:
        reason = getattr(fault, "strerror", None) or fault
        raise CompileError(f"cannot read {path}: {reason}", blamed or whole) from None
    if data is None:
        raise limits.too_long(whole)
    return Source(str(path), text_of(data))


class Loader:
    """Loads files and their imports. Each is loaded once, however many paths lead to it."""

    def __init__(self, library: Collection[str]) -> None:
        self._library = library
        self._loaded: dict[Path, Module] = {}
        # The chain of imports in progress, from each resolved path to the path as it was written.
        self._loading: dict[Path, Path] = {}
        self._nodes = 0  # the number of syntax nodes in the bodies of all definitions
        self.modules: list[Module] = []  # each comes after those that it imports

    def load(self, path: Path, blamed: Location | None = None) -> Module:
        source = read_source(path, blamed)
        key = path.resolve()
        if key in self._loading:
            cycle = [*list(self._loading.values())[list(self._loading).index(key) :], path]
            message = f"the imports form a cycle: {' imports '.join(map(str, cycle))}"
            raise CompileError(message, blamed)
        if key not in self._loaded:
            if len(self._loading) > limits.IMPORT_DEPTH:
                message = f"imports nest over the limit of {limits.IMPORT_DEPTH} deep"
                raise limits.LimitError(message, blamed)
            if len(self._loaded) + len(self._loading) > limits.IMPORTED_FILES:
                message = f"this is over the limit of {limits.IMPORTED_FILES:,} imported files"
                raise limits.LimitError(message, blamed)
            self._loading[key] = path
            self._loaded[key] = self.read(source, path.parent)
            del self._loading[key]
        return self._loaded[key]

    def read(self, source: Source, folder: Path) -> Module:
        """Parse a source, load its imports relative to `folder`, and check its names."""
        module, imports = Module(source), []
        from chad.lang.ad.parser import parse  # a Python function never needs lark

        for item in parse(source):
            if isinstance(item, syntax.Import):
                imports.append(item)
            elif isinstance(item, syntax.Definition):
                _declare(module.definitions, item)
            elif isinstance(item, syntax.Alias):
                _declare(module.aliases, item)
            elif isinstance(item, syntax.Adjoint):
                _declare(module.adjoints, item)
        for item in imports:
            other = self.load(folder / item.path, item.location)
            _take_names(module.definition_homes, other.definitions, other, item)
            _take_names(module.alias_homes, other.aliases, other, item)
        module.definition_homes.update(dict.fromkeys(module.definitions, module))
        module.alias_homes.update(dict.fromkeys(module.aliases, module))
        for alias in module.aliases.values():
            module.expand(types.Named(alias.name, alias.location), alias.location)
        for name, definition in module.definitions.items():
            module.definitions[name] = module._with_types_expanded(definition)
        self._check_names(module)
        self.modules.append(module)
        return module

    def _check_names(self, module: Module) -> None:
        """Refuse unknown names, recursion, and definitions that are too large when inlined."""
        mentions = {
            name: list(_Names(module, self._library).of(definition))
            for name, definition in module.definitions.items()
        }
        uses = {name: {use.name: use for use in own} for name, own in mentions.items()}
        for adjoint in module.adjoints.values():  # an adjoint may call anything, even its own def
            _Names(module, self._library).check_adjoint(adjoint)
        try:
            order = list(graphlib.TopologicalSorter(uses).static_order())
        except graphlib.CycleError as fault:
            cycle = fault.args[1][::-1]
            message = f"recursion is not allowed: {' calls '.join(f'`{name}`' for name in cycle)}"
            raise CompileError(message, uses[cycle[0]][cycle[1]].location) from None
        for name in filter(module.definitions.__contains__, order):
            self._check_growth(module, module.definitions[name], mentions[name])

    def _check_growth(
        self, module: Module, definition: syntax.Definition, uses: list[syntax.Identifier]
    ) -> None:
        """Refuse a definition whose inlined calls would be over the limit on growth.

        The elaborator checks the same limit exactly, but only after it has done all the work that
        the limit allows. This estimate fails at once.
        """
        size, pending = 0, list[syntax.Node]([definition.body])
        while pending:
            size += 1
            pending += syntax.children(pending.pop())
        self._nodes += size
        size += sum(module.definition_homes[use.name].inlined_sizes[use.name] for use in uses)
        module.inlined_sizes[definition.name] = size
        limits.check_growth(size - self._nodes, self._nodes, definition.location)


def _declare(table: dict[str, _Item], item: _Item) -> None:
    if item.name in table:
        line = table[item.name].location.line
        raise CompileError(f"`{item.name}` is already defined on line {line}", item.location)
    table[item.name] = item


def _take_names(
    homes: dict[str, Module], names: Collection[str], home: Module, at: syntax.Import
) -> None:
    """Record that the names come from the module `home`. Fail if another import defines one too."""
    for name in names:
        if homes.setdefault(name, home) is not home:
            files = f"{homes[name].source.name} and {home.source.name}"
            raise CompileError(f"imports clash: `{name}` is defined in both {files}", at.location)


def free_names(module: Module, node: syntax.Node) -> list[str]:
    """Return the names that an expression may read from the scopes around it."""
    return [each.name for each in _Names(module, (), everything=True)._walk(node, ChainMap())]


_Scope = ChainMap[str, None]


@dataclass
class _Names:
    """Finds where a definition uses other definitions, and refuses unknown names."""

    module: Module
    library: Collection[str]
    everything: bool = False  # find every name that is not bound inside, and refuse none

    def of(self, definition: syntax.Definition) -> Iterator[syntax.Identifier]:
        """Yield each use of a top-level definition in the body of this one."""
        scope: _Scope = ChainMap(dict.fromkeys(each.name for each in definition.parameters))
        self._bind_sizes([each.type for each in definition.parameters], scope)
        if definition.result:
            self._bind_sizes([definition.result], scope.new_child())
        return self._walk(definition.body, scope)

    def check_adjoint(self, adjoint: syntax.Adjoint) -> None:
        name, known = adjoint.name, self.module.definitions
        if name not in known:
            message = f"this `adjoint` needs a def `{name}` in its file{suggestion(name, known)}"
            raise CompileError(message, adjoint.location)
        parameters = known[name].parameters
        if len(adjoint.patterns) != len(parameters) + 2:
            message = (
                f"the `adjoint` of `{name}` must name its {counted(len(parameters), 'parameter')},"
                " then the result and the result's cotangent"
            )
            raise CompileError(message, adjoint.location)
        names = [name for each in parameters for name in types.size_names(each.type)]
        names += [name for each in adjoint.patterns for name in syntax.pattern_names(each)]
        list(self._under(names, adjoint.body, ChainMap()))

    def _bind_sizes(self, annotations: list[types.Type], scope: _Scope) -> None:
        """Add the size names that the types bind to `scope`, and refuse a size that is unknown."""
        scope.update(dict.fromkeys(name for each in annotations for name in types.size_names(each)))
        pending = [size for each in annotations for size in types.sizes_in(each)]
        while pending:
            node = pending.pop()
            if isinstance(node, syntax.Identifier) and node.name not in scope:
                hint = suggestion(node.name, scope) or (
                    "; bind it as the whole size of some axis, or as an i64 parameter"
                )
                raise CompileError(f"unknown size `{node.name}`{hint}", node.location)
            pending += node.arguments if isinstance(node, syntax.Call) else syntax.children(node)

    def _walk(self, root: syntax.Node, outer: _Scope) -> Iterator[syntax.Identifier]:
        pending = [root]
        while pending:
            node = pending.pop()
            scope = outer
            match node:
                case syntax.Identifier(name=name) if name not in scope:
                    if self.everything or name in self.module.definition_homes:
                        yield node
                    elif name not in self.library:
                        known = [*scope, *self.module.definition_homes, *self.library]
                        raise CompileError(
                            f"unknown name `{name}`{suggestion(name, known)}", node.location
                        )
                case syntax.Field(owner=syntax.Identifier(name="std"), label=name) if (
                    "std" not in scope
                ):
                    if name not in self.library and not self.everything:
                        message = f"the library has no `{name}`{suggestion(name, self.library)}"
                        raise CompileError(message, node.location)
                case syntax.Block():
                    scope = scope.new_child()
                    for statement in syntax.children(node):
                        yield from self._walk(statement, scope)
                        if isinstance(statement, syntax.Let):
                            at = statement.location
                            type_ = statement.type and self.module.expand(statement.type, at)
                            if type_ and self.everything:
                                yield from (syntax.Identifier(at, n) for n in types.names_in(type_))
                            elif type_:
                                self._bind_sizes([type_], scope)
                            scope.update(dict.fromkeys(syntax.pattern_names(statement.pattern)))
                case syntax.For():
                    scope = scope.new_child()
                    for each in node.ranges:
                        yield from self._walk(each.value, scope)
                        scope[each.name] = None
                    yield from self._walk(node.body, scope)
                case syntax.Fold():
                    names = syntax.pattern_names(node.pattern)
                    pending.append(node.start)
                    if isinstance(node.over, syntax.Keyword):
                        pending.append(node.over)
                        names.append(node.over.name)
                    else:
                        yield from self._under(names, node.over, scope)
                    yield from self._under(names, node.body, scope)
                case syntax.Accum():
                    pending += node.starts
                    yield from self._under([each.name for each in node.starts], node.body, scope)
                case syntax.Lambda():
                    names = [name for each in node.patterns for name in syntax.pattern_names(each)]
                    yield from self._under(names, node.body, scope)
                case syntax.Arm():
                    yield from self._under(syntax.pattern_names(node.pattern), node.value, scope)
                case _:
                    pending += reversed(syntax.children(node))

    def _under(
        self, names: list[str], node: syntax.Node, scope: _Scope
    ) -> Iterator[syntax.Identifier]:
        """Walk a node in a new scope that binds `names`."""
        return self._walk(node, scope.new_child(dict.fromkeys(names)))
