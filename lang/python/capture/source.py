"""Find the syntax tree of a live function, and prove that it is the code that Python would run.

A file can change after it was imported, so its text proves nothing by itself. We compile the text,
and accept it only if that gives the function's own bytecode.
"""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import linecache
import os
import re
import sys
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import field
from types import CodeType, FunctionType
from typing import Any

from chad.lang.errors import CompileError, Location, Source
from chad.lang.frozen import frozen
from chad.lang.python.capture import bytecode, prompts

FunctionNode = ast.FunctionDef | ast.Lambda

_TEXTS_KEPT = 256
_FUTURE_FLAGS = sum(
    getattr(__future__, each).compiler_flag for each in __future__.all_feature_names
)
_NAME_FIELDS: dict[type, str] = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.MatchMapping: "rest",
    **dict.fromkeys((ast.FunctionDef, ast.MatchAs, ast.MatchStar), "name"),
}
_LONG_TEXT = 50_000
_IMPORT = re.compile(r"(?m)^((?:from [\w.]+ )?import (?:\([^)]*\)|.*))")
_MOVED = 1 << 24  # a line that is past the end of any file

# Python has already given a text's warnings once. A filter for a file name of our own silences them
# without `catch_warnings`, which is not safe on several threads.
_QUIET_NAME = "<source read by chad>"

# The names and texts of the files in which functions have been found, with the latest last. A
# function outlives its text when its file is edited, or when it is sent to another process.
_KEPT: dict[tuple[str, str], None] = {}


@frozen(eq=False)
class File:
    source: Source
    tree: ast.Module
    _locations: dict[tuple[int, int], Location] = field(default_factory=dict)

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self.source.text.split("\n")

    def locate(self, node: ast.AST) -> Location:
        line, offset = place = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        if place not in self._locations:
            before = self._lines[line - 1].encode()[:offset]  # Python counts bytes
            column = len(before.decode(errors="ignore")) + 1
            self._locations[place] = Location(self.source, line, column)
        return self._locations[place]


def read(function: FunctionType, blamed: Location | None) -> tuple[FunctionNode, File]:
    """Return the function's node and its file, or raise an error at `blamed`."""
    code, name, has_text = function.__code__, function.__name__, False
    place = blamed or Location(Source(code.co_filename), code.co_firstlineno)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise CompileError(f"`{name}` is `async`; write a plain `def`", place)
    is_rewritten = any("@pytest_ar" in each.co_names for each in codes_in(code))
    loader = function.__globals__.get("__loader__") if is_rewritten else None
    for filename, text in _possible_texts(function):
        has_text |= bool(text) and filename == code.co_filename and not filename.startswith("<")
        if found := _find(code, filename, text, getattr(loader, "config", None)):
            remember(filename, text)
            return found
    for text in bytecode.texts_of(function):
        if found := _find(code, f"<the bytecode of {name}>", text, None):
            return found
    if has_text:
        problem = f"the source of `{name}` has changed since it was loaded; import it again"
    else:
        problem = prompts.why_none(code, name)
    raise CompileError(problem, place)


@functools.cache
def read_trusted(function: FunctionType, text: str) -> tuple[FunctionNode, File]:
    """Return the node of a top-level `def`, given the very text that it was compiled from.

    That needs no proof, so only the function's own lines are parsed.
    """
    rest = text.split("\n", function.__code__.co_firstlineno - 1)[-1]
    own = re.match(r"(?s).*?^def [^\n]*\n(?:[ )][^\n]*\n|\n)*", rest, re.MULTILINE)
    assert own
    tree = _parse(own[0])
    assert isinstance(tree.body[0], ast.FunctionDef)
    return tree.body[0], File(Source(function.__code__.co_filename, own[0]), tree)


def remember(filename: str, text: str) -> None:
    """Keep a text, so that its functions can be read after Python has lost it."""
    _KEPT.pop((filename, text), None)
    _KEPT[filename, text] = None
    for oldest in list(_KEPT)[:-_TEXTS_KEPT]:
        _KEPT.pop(oldest, None)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object and all that are nested in it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from codes_in(each)


def _possible_texts(function: FunctionType) -> Iterator[tuple[str, str]]:
    filename, kept = function.__code__.co_filename, list(_KEPT)[::-1]
    yield from (each for each in kept if each[0] == filename)
    yield filename, "".join(linecache.getlines(filename, function.__globals__))
    if os.path.isfile(filename):  # the module may have been loaded again since its lines were read
        yield filename, "".join(linecache.updatecache(filename, function.__globals__))
    else:
        yield from ((filename, text) for text in prompts.texts_of(function.__code__))
        # A function that was pickled by value may have lost its file's name.
        yield from (each for each in kept if not os.path.isfile(each[0]))


@functools.lru_cache(1024)
def _find(
    code: CodeType, filename: str, text: str, pytest_config: object
) -> tuple[FunctionNode, File] | None:
    if len(text) > _LONG_TEXT and len(part := _excerpt(text, code.co_firstlineno)) <= len(text) / 2:
        if found := _find(code, filename, part, pytest_config):
            return found
    flags, wanted = code.co_flags & _FUTURE_FLAGS, _without_lines(code)
    try:
        file = _parsed(filename, text)
        candidates = _functions_at(file.tree, code.co_firstlineno, code.co_name == "<lambda>")
        # The innermost comes first, since a lambda's code is also found in those around it.
        for position, node in reversed(list(enumerate(candidates))):
            # To tell the lambdas on one line apart, the one that is tried moves to other lines.
            moved = (code.co_firstlineno, position) if len(candidates) > 1 else None
            line = code.co_firstlineno + _MOVED * bool(moved)
            for apart in (False, True):
                made = _compiled(text, flags, apart, moved, pytest_config)
                if any(_without_lines(each) == wanted for each in made.get(line, ())):
                    return node, file
    except (SyntaxError, ValueError):
        pass
    return None


def _excerpt(text: str, line: int) -> str:
    """Blank all but the imports and the top-level definition around a line, which is a guess.

    SciPy has files that take half a second to parse. The imports affect a function's bytecode.
    """
    kept, first = [], 1
    for part, count, imports in _definitions(text):
        kept.append(part if first <= line < first + count else imports)
        first += count
    return "".join(kept)


@functools.lru_cache(32)
def _definitions(text: str) -> list[tuple[str, int, str]]:
    """Split a text at its definitions. Return each part, its count of lines, and its imports."""
    found = []
    for part in re.split(r"(?<=\n\n)(?=def |class |@)", text):
        pieces = _IMPORT.split(part)
        pieces[::2] = ["\n" * each.count("\n") for each in pieces[::2]]
        found.append((part, part.count("\n"), "".join(pieces)))
    return found


def _functions_at(tree: ast.Module, line: int, lambdas: bool) -> list[FunctionNode]:
    """List the lambdas or the `def`s that start at a line, with outer ones before inner ones."""
    around: list[ast.AST] = [tree]
    for node in around:
        children = ast.iter_child_nodes(node)
        around += [
            it for it in children if _first_line(it) <= line <= getattr(it, "end_lineno", line)
        ]
    return [
        each
        for each in around
        if isinstance(each, FunctionNode)
        and isinstance(each, ast.Lambda) == lambdas
        and _first_line(each) == line
    ]


def _first_line(node: ast.AST) -> int:
    return getattr((*getattr(node, "decorator_list", ()), node)[0], "lineno", 0)


def _without_lines(code: CodeType) -> CodeType:
    """Return the code without its positions, which spaces and comments may change."""
    constants = [_without_lines(it) if isinstance(it, CodeType) else it for it in code.co_consts]
    return code.replace(co_firstlineno=1, co_linetable=b"", co_consts=tuple(constants))


def _quietly_compiled(given: str | ast.Module, flags: int) -> Any:
    if not any(getattr(each[3], "pattern", "") == _QUIET_NAME for each in warnings.filters[:1]):
        warnings.filterwarnings("ignore", module=_QUIET_NAME)  # which shows old warnings again
    return compile(given, _QUIET_NAME, "exec", flags, dont_inherit=True)


def _parse(text: str) -> ast.Module:
    tree: ast.Module = _quietly_compiled(text, ast.PyCF_ONLY_AST)
    return tree


@functools.lru_cache(32)
def _compiled(
    text: str, flags: int, apart: bool, moved: tuple[int, int] | None, pytest_config: object
) -> dict[int, list[CodeType]]:
    """Compile a text, and return its code objects by their first line.

    With `apart`, each statement is compiled alone, as a notebook does. That gives other bytecode.
    """
    parts = _parts(text, apart, moved, pytest_config) if apart or moved or pytest_config else [text]
    found: dict[int, list[CodeType]] = {}
    for part in parts:
        for code in codes_in(_quietly_compiled(part, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
            found.setdefault(code.co_firstlineno, []).append(code)
    return found


def _parts(
    text: str, apart: bool, moved: tuple[int, int] | None, pytest_config: object
) -> Sequence[ast.Module | str]:
    """Return the trees to compile, where the text cannot be compiled as it stands."""
    tree = _parse(text)
    if pytest_config:  # its `assert`s were rewritten as the module was imported
        rewrite = sys.modules["_pytest.assertion.rewrite"].rewrite_asserts
        rewrite(tree, text.encode(), _QUIET_NAME, pytest_config)
    if moved:
        for node in _functions_at(tree, moved[0], lambdas=True)[moved[1] :][:1]:
            ast.increment_lineno(node, _MOVED)
    return [ast.Module([each], []) for each in tree.body] if apart else [tree]


@functools.lru_cache(32)
def _parsed(filename: str, text: str) -> File:
    tree = _parse(text)
    if re.search(r"\b__(?!\w*__\b)", unicodedata.normalize("NFKC", text)):  # as Python reads names
        _mangle_private_names(tree)
    return File(Source(filename, text), tree)


def _mangle_private_names(tree: ast.Module) -> None:
    """Inside `class Box`, rename `__size` to `_Box__size`, as Python's compiler does."""

    def mangled(name: str, owner: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if is_private else name

    pending: list[tuple[ast.AST, str]] = [(tree, "")]
    while pending:
        node, owner = pending.pop()
        if owner and (held := _NAME_FIELDS.get(type(node))) and getattr(node, held):
            setattr(node, held, mangled(getattr(node, held), owner))
        elif owner and isinstance(node, ast.Nonlocal):
            node.names = [mangled(each, owner) for each in node.names]
        inner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else owner
        pending += [(each, inner) for each in ast.iter_child_nodes(node)]
