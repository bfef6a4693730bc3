"""Variables, and the functions that close over them."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import TYPE_CHECKING

from chad.lang.frozen import frozen
from chad.lang.python.values import libraries
from chad.lang.python.values.objects import UNBOUND, Cell, DeadEndError, Object, Symbolic

if TYPE_CHECKING:
    from chad.lang.python.capture.source import File, FunctionNode

_OWN_SCOPE = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.AsyncFunctionDef)


@frozen
class Consumer:
    """What a generator does at each `yield`."""

    visit: Callable[[Object], object]
    stops: Sequence[Cell] = ()  # once one of these flags is set, it wants no more items
    is_outside: bool = False  # `visit` reads other code, whose exceptions the generator never sees


@dataclass(eq=False)
class Frame:
    """The variables of a call or a comprehension. Any other name is a global of `home`."""

    home: FunctionType
    file: File
    parent: Frame | None
    variables: dict[str, Cell]
    result: Cell = field(default_factory=lambda: Cell(UNBOUND, "the result"))
    # Whether the function has returned, and then for each loop whether it is left or skips a step.
    exits: list[Cell] = field(default_factory=list)
    shared: frozenset[str] = frozenset()  # the names that it declares `global`
    consumer: Consumer | None = None  # only a generator has one
    tries: int = 0  # how many `try`s with handlers are open in it
    handling: list[DeadEndError] = field(default_factory=list)  # for a bare `raise`

    @property
    def is_model(self) -> bool:
        """Whether this is a call of one of chad's own models, and not of the user's code."""
        return libraries.is_written_model(self.home)

    def find(self, name: str) -> Cell | None:
        frame: Frame | None = self
        while frame and name not in frame.variables and name not in frame.shared:
            frame = frame.parent
        return frame.variables.get(name) if frame else None


@dataclass(frozen=True, eq=False)  # with `frozen`, mypy would take `home` for a method
class Closure(Symbolic):
    """A Python function that is being read, with the frame that it was defined in."""

    node: FunctionNode
    home: FunctionType
    file: File
    parent: Frame | None
    defaults: dict[str, Object]
    attributes: Cell = field(default_factory=lambda: Cell({}))  # as in `event.terminal = True`

    def code(self) -> CodeType:
        """Compile a nested function for CPython. The variables around it become free ones."""
        used = {each.id for each in ast.walk(self.node) if isinstance(each, ast.Name)}
        outer, frame = self.home.__code__.co_freevars, self.parent
        around = sorted(each for each in used if each in outer or (frame and frame.find(each)))
        return _nested_code(self.node, self.file.source.name, tuple(around))


@functools.lru_cache(256)
def _nested_code(node: FunctionNode, filename: str, around: tuple[str, ...]) -> CodeType:
    module, node = ast.parse(f"def outer({', '.join(around)}): pass"), copy.copy(node)
    (outer,) = module.body
    assert isinstance(outer, ast.FunctionDef)
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = []
        outer.body = [node] if node.name in around else [ast.Global([node.name]), node]
    else:
        outer.body = [ast.Expr(node)]
    code = compile(ast.fix_missing_locations(module), filename, "exec", dont_inherit=True)
    for _ in range(2):  # any lambda among the default values is compiled first
        *_, code = (each for each in code.co_consts if isinstance(each, CodeType))
    return code


def cells_for(names: Iterable[str]) -> dict[str, Cell]:
    return {name: Cell(UNBOUND, name) for name in names}


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes under these roots that are not inside another function or class."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _OWN_SCOPE):
            pending += ast.iter_child_nodes(node)


def assigned(roots: Iterable[ast.AST]) -> list[str]:
    """Return the names that these statements assign to, which are the local variables."""
    names, shared = [], set()
    for node in own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            names.append(node.name)
        elif isinstance(node, ast.MatchAs | ast.MatchStar | ast.MatchMapping):
            names += filter(None, [node.rest if isinstance(node, ast.MatchMapping) else node.name])
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Nonlocal | ast.Global):
            shared.update(node.names)
    return [each for each in names if each not in shared]
