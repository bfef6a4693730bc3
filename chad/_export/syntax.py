"""Turn code into Python's syntax trees, and those into lines. See Note [Text stays text]."""

from __future__ import annotations

import ast
import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from chad._export.code import Code, Form, Live, Variable

WIDTH = 100
INDENT = "    "
_HOLE = "_hole_"


def quoted(text: str) -> str:
    """Return the literal for a string, in double quotes if that needs no more escapes."""
    spelled = str.__repr__(text)
    return f'"{spelled[1:-1]}"' if spelled[0] == "'" and '"' not in text else spelled


@functools.lru_cache(1024)
def _parsed(template: str, count: int) -> ast.AST:
    (statement,) = ast.parse(template.format(*(f"{_HOLE}{k}" for k in range(count)))).body
    return statement.value if isinstance(statement, ast.Expr) else statement


class Trees:
    """Makes trees. `of_leaf` gives one for a variable or an object, `of_global` for a free name."""

    def __init__(
        self, of_leaf: Callable[[Variable | Live], ast.AST], of_global: Callable[[str], str]
    ) -> None:
        self._of_leaf, self._of_global = of_leaf, of_global

    def __call__(self, code: Code) -> ast.AST:
        if not isinstance(code, Form):
            return self._of_leaf(code)
        return self._filled(_parsed(code.template, len(code.parts)), [*map(self, code.parts)])

    def _filled(self, node: ast.AST, parts: Sequence[ast.AST]) -> ast.AST:
        if isinstance(node, ast.Name):
            if node.id.startswith(_HOLE):
                return parts[int(node.id.removeprefix(_HOLE))]
            return ast.Name(self._of_global(node.id))
        made = copy.copy(node)
        for name, child in ast.iter_fields(node):
            if isinstance(child, ast.AST):
                setattr(made, name, self._filled(child, parts))
            elif isinstance(child, list):
                own = [self._filled(it, parts) if isinstance(it, ast.AST) else it for it in child]
                setattr(made, name, own)
        return _merged(made) if isinstance(made, ast.Subscript) else made


def _items(node: ast.Subscript) -> list[ast.expr]:
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def _merged(node: ast.Subscript) -> ast.AST:
    """Write `x[1:][:, None]` as `x[1:, None]`."""
    if not isinstance(inner := node.value, ast.Subscript):
        return node
    first, second = _items(inner), _items(node)
    if not all(isinstance(each, ast.Slice) for each in first):
        return node
    if any(ast.unparse(each) not in (":", "None") for each in second):
        return node
    slices = iter(first)
    items = [next(slices, each) if isinstance(each, ast.Slice) else each for each in second]
    return ast.Subscript(inner.value, ast.Tuple([*items, *slices]))


class _DoubleQuotes(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Name(quoted(node.value)) if isinstance(node.value, str) else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return node if isinstance(node.value, ast.Constant) else self.generic_visit(node)


def text_of(node: ast.AST) -> str:
    return ast.unparse(ast.fix_missing_locations(_DoubleQuotes().visit(node)))


def filled_lines(items: Sequence[str], margin: str) -> Iterator[str]:
    """Lay out items with a comma after each, as many to a line as fit."""
    line = ""
    for item in items:
        if line and len(margin + line + item) + 1 > WIDTH:
            yield margin + line.rstrip()
            line = ""
        line += f"{item}, "
    yield margin + line.rstrip()


def _terms(node: ast.expr, margin: str) -> list[str]:
    """Lay out a sum, with as many terms to a line as fit."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)):
        return [margin + text_of(ast.BinOp(node, ast.Add(), ast.Name("_")))[:-4]]
    *lines, last = _terms(node.left, margin)
    term = text_of(ast.BinOp(ast.Name("_"), node.op, node.right))[2:]
    fits = len(last) + len(term) < WIDTH
    return [*lines, f"{last} {term}"] if fits else [*lines, last, margin + term]


def lines_of(margin: str, before: str, node: ast.AST, after: str = "") -> list[str]:
    """Write a tree between two texts. If it is too wide, break it inside its outer brackets."""
    whole = text_of(node)
    is_bare = (
        isinstance(node, ast.Tuple) and len(node.elts) > 1 and before.endswith(("= ", "return "))
    )
    if len(line := margin + before + (whole[1:-1] if is_bare else whole) + after) <= WIDTH:
        return [line]
    items: list[tuple[str, ast.AST]]
    match node:
        case ast.Call():
            opening, closing = f"{text_of(ast.Call(node.func, [], []))[:-1]}", ")"
            named = [(f"{each.arg}=" if each.arg else "**", each.value) for each in node.keywords]
            items = [*(("", each) for each in node.args), *named]
        case ast.Tuple() | ast.List():
            opening, closing, items = whole[0], whole[-1], [("", each) for each in node.elts]
        case ast.Dict():
            keys = (f"{text_of(each)}: " if each else "**" for each in node.keys)
            opening, closing, items = "{", "}", list(zip(keys, node.values, strict=True))
        case ast.BoolOp():
            word = "and " if isinstance(node.op, ast.And) else "or "
            texts = (
                text_of(ast.BoolOp(node.op, [ast.Name("_"), each]))[2:] for each in node.values
            )
            first, *rest = texts
            inside = [margin + INDENT + each for each in (first.removeprefix(word), *rest)]
            return [f"{margin}{before}(", *inside, f"{margin}){after}"]
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return [f"{margin}{before}(", *_terms(node, margin + INDENT), f"{margin}){after}"]
        case _:
            return [line]
    inner = [lines_of(margin + INDENT, lead, each, ",") for lead, each in items]
    if all(len(each) == 1 for each in inner):
        inner = [list(filled_lines([each[0].strip()[:-1] for each in inner], margin + INDENT))]
    return [margin + before + opening, *itertools.chain(*inner), margin + closing + after]
