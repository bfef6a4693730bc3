"""Find the AST of a live function, and make sure that it is the code that Python would run."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType

from chad.lang.errors import CompileError, Location, Source

FunctionNode = ast.FunctionDef | ast.Lambda
_TELLING = {"BINARY_OP", "COMPARE_OP", "UNARY_NEGATIVE", "UNARY_NOT"}
_NAMING = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree}


@dataclass(frozen=True, eq=False)
class File:
    source: Source
    tree: ast.Module
    codes: tuple[CodeType, ...]

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self.source.text.split("\n")

    def locate(self, node: ast.AST) -> Location:
        line, offset = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        before = self._lines[line - 1].encode()[:offset]  # Python counts bytes
        return Location(self.source, line, len(before.decode(errors="ignore")) + 1)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _codes(each)


@functools.lru_cache(32)
def _parsed(name: str, text: str) -> File:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # as a notebook does
    with warnings.catch_warnings(action="ignore"):  # Python has given them once already
        tree = ast.parse(text)
        code = compile(tree, name, "exec", flags, dont_inherit=True)
    return File(Source(name, text), tree, tuple(_codes(code)))


def _fingerprint(code: CodeType) -> list[str]:
    """What it names and computes. The rest of its bytecode depends on how its file was compiled."""
    return [
        f"{each.argval!r}" if each.opcode in _NAMING else f"{each.opname} {each.argval}"
        for part in _codes(code)
        for each in dis.get_instructions(part)
        if each.opname in _TELLING or (each.opcode in _NAMING and not _varies(each.argval))
    ]


def _varies(value: object) -> bool:
    return isinstance(value, CodeType | frozenset)


@functools.lru_cache(1024)
def _find(code: CodeType, file: File) -> FunctionNode | None:
    rewritten = any(name.startswith("@py") for each in _codes(code) for name in each.co_names)
    twins = [each for each in file.codes if each.co_firstlineno == code.co_firstlineno]
    if not (rewritten or _fingerprint(code) in map(_fingerprint, twins)):  # pytest rewrites asserts
        return None
    found: list[FunctionNode] = []
    for node in ast.walk(file.tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if (
                node.decorator_list[0] if node.decorator_list else node
            ).lineno == code.co_firstlineno:
                found.append(node)
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            if code.co_name == "<lambda>" and _holds(node.body, code):
                found.append(node)
    return found[-1] if found else None  # of nested lambdas, the innermost that holds it


def _holds(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [
        ((at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for each in dis.get_instructions(code)
        if (at := each.positions) and at.end_col_offset and not each.opname.startswith("RETURN_V")
    ]
    return all(start <= first and last <= end for first, last in spans)


def read(function: FunctionType, blamed: Location | None) -> tuple[FunctionNode, File]:
    code, name = function.__code__, function.__name__
    place = blamed or Location(Source(code.co_filename), code.co_firstlineno)
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        try:
            if text and (node := _find(code, file := _parsed(code.co_filename, text))):
                return node, file
        except (SyntaxError, ValueError):
            pass
        linecache.checkcache(code.co_filename)  # the module may have been loaded again
    if not text:
        problem = f"Python has kept no source for `{name}`; define it in a file or a notebook"
    elif inspect.iscoroutinefunction(function):
        problem = f"`{name}` is `async`; write a plain `def`"
    else:
        problem = f"the source of `{name}` has changed since it was loaded; import it again"
    raise CompileError(problem, place)
