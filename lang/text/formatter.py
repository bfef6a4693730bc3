"""Reformat a .ad source in the standard layout. This is `chad fmt`.

Only white space and needless final commas change. Comments, brackets and the spelling of numbers
are kept. `style` decides where lines break.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from lark import ParseTree, Token

from chad.lang.ad.parser import verbatim_tree
from chad.lang.compiling import compiling
from chad.lang.errors import CompileError, Error, Location, Source
from chad.lang.text import comments, style
from chad.lang.text.layout import WIDTH, Document, Remark, group, indent, render, text

_Node = Any  # a lark tree or token; the grammar says which
_Enclose = Callable[[str, Sequence[Document], Document, Sequence[Document]], Document]

_OPERATIONS = ("either", "both", "binary")
_SUFFIXES = ("call", "index", "field")
_LISTS = ("params", "types", "patterns", "indices")


def format_source(source: Source) -> str:
    """Return the source in the standard layout, after checking that its meaning is unchanged."""
    tree = verbatim_tree(source)
    with compiling(Location(source)):
        result = render(_Formatter(source.text).file(tree))
    if result != source.text and not _says_the_same(source, tree, Source(source.name, result)):
        message = "formatting would change this program, so it is left alone; this is a bug in chad"
        raise Error(message, Location(source))
    return result


def _says_the_same(source: Source, tree: ParseTree, result: Source) -> bool:
    try:
        return _content(source, tree) == _content(result, verbatim_tree(result))
    except CompileError:
        return False


def _content(source: Source, tree: ParseTree) -> list[object]:
    """Return all that formatting must preserve: the comments, the tokens and the tree's shape.

    Commas are left out, since the tree shows whatever they mean.
    """
    found: list[object] = [comment for _, comment in comments.find(source.text)]
    pending: list[_Node] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, Token):
            found.append((node.type, str(node)))
        else:
            children = _without_commas(node.children)
            found.append((str(node.data), len(children)))
            pending += children
    return found


def _rule(node: _Node) -> str:
    """Return the name of the grammar rule that made a node, or "" for a token."""
    return "" if isinstance(node, Token) else str(node.data)


def _is(node: _Node, spelling: str) -> bool:
    return isinstance(node, Token) and node == spelling


def _start(node: _Node) -> int:
    while not isinstance(node, Token):
        node = node.children[0]
    return node.start_pos or 0


def _without_commas(nodes: Sequence[_Node]) -> list[_Node]:
    return [each for each in nodes if not _is(each, ",")]


def _children(node: _Node) -> list[_Node]:
    """Return the children of a node, with each list among them replaced by its items."""
    return [
        part
        for child in node.children
        for part in (child.children if _rule(child) in _LISTS else [child])
    ]


def _chain(node: _Node, rules: Sequence[str]) -> tuple[_Node, list[_Node]]:
    """Split a chain such as `a + b + c` into its leftmost operand and the links after it.

    The caller can then loop over a long chain, and needs no recursion.
    """
    links = []
    while _rule(node) in rules:
        links.append(node)
        node = node.children[0]
    return node, links[::-1]


def _after(remarks: Sequence[Remark], document: Document) -> Document:
    return text(*remarks, document) if remarks else document


class _Formatter:
    """Turns a parse tree into a document for `layout`.

    It must visit the tokens in the order of the source, since comments are handed out in that
    order.
    """

    def __init__(self, source: str) -> None:
        self._end = len(source)
        self._comments = comments.Comments(source)

    def file(self, tree: ParseTree) -> Document:
        return style.file(*self._lines(tree.children, self._end))

    # Places for comments

    def _remarks(self, node: _Node) -> list[Remark]:
        return self._comments.before(_start(node))

    def _item(self, node: _Node) -> Document:
        """Format a node that may start a line, with the comments before it."""
        return _after(self._remarks(node), self._form(node))

    def _part(self, node: _Node) -> Document:
        """Format a node in the middle of a line. If a comment comes first, indent the next line."""
        remarks, document = self._remarks(node), self._form(node)
        return indent(*remarks, document) if remarks else document

    def _items(self, nodes: Sequence[_Node]) -> list[Document]:
        return [self._item(each) for each in _without_commas(nodes)]

    def _lines(self, nodes: Sequence[_Node], end: int) -> tuple[list[Document], list[Remark]]:
        """Format statements or top-level items. Also return the comments between them and `end`."""
        lines: list[Document] = []
        for node in nodes:
            if _is(node, ";"):
                lines[-1] = text(lines[-1], ";")
            else:
                remarks = self._comments.before_line(_start(node), first=not lines)
                lines.append(_after(remarks, self._form(node)))
        return lines, self._comments.before_line(end, first=not lines, closing=True)

    def _braces(self, block: _Node, spread: bool = False) -> Document:
        _, *inside, closing = block.children
        return style.braces(*self._lines(inside, _start(closing)), spread)

    def _list(self, nodes: Sequence[_Node], is_tuple: bool) -> tuple[list[Document], list[Remark]]:
        """Format the items between two brackets. Also return the comments after the last item."""
        rows: list[tuple[list[Remark], list[Document]]] = []
        for node in _without_commas(nodes[1:-1]):
            remarks = self._remarks(node)
            if remarks or not rows or self._comments.breaks_before(_start(node)):
                rows.append((remarks, []))
            rows[-1][1].append(self._form(node))
        if is_tuple and len(nodes) == 4:  # one item and the comma that makes it a tuple
            rows = [(remarks, [text(*items, ",")]) for remarks, items in rows]
        last = self._remarks(nodes[-1])
        # A comment refers to a line, so a list that has a comment keeps its line breaks.
        if rows and (last or any(remarks for remarks, _ in rows)):
            return [style.rows(rows)], last
        return [item for _, items in rows for item in items], last

    def _enclosed(
        self, lead: str, nodes: Sequence[_Node], enclose: _Enclose, is_tuple: bool = False
    ) -> Document:
        items, last = self._list(nodes, is_tuple)
        return enclose(lead + nodes[0], items, str(nodes[-1]), last)

    # Forms

    def _form(self, node: _Node) -> Document:
        """Format a node by its grammar rule. The caller has taken the comments before it."""
        if isinstance(node, Token):
            return str(node)
        rule, parts = _rule(node), _children(node)
        match rule:
            case "name" | "number" | "bind" | "named_type" | "effect":
                return self._form(parts[0])
            case "either" | "both" | "binary":
                return self._operations(node)
            case "call" | "index" | "field":
                return self._suffixes(node)
            case "update":
                return self._updates(node)
            case "if_":
                return self._branches(node)
            case "function" | "adjoint":
                return self._definition(parts)
            case "tuple" | "unpack" | "tuple_type":
                return self._enclosed("", parts, style.listing, is_tuple=True)
            case "array":
                return self._enclosed("", parts, style.listing)
            case "record" | "record_type":
                return self._enclosed("", parts, style.bracketed)
            case "applied_type":
                return self._enclosed(parts[0], parts[1:], style.listing)
            case "array_type":
                return text(self._form(parts[0]), style.subscript(self._items(parts[2:-1])))
            case "fn_type":
                head = self._enclosed("fn", parts[1:-2], style.listing)
                return text(head, " -> ", self._part(parts[-1]))
            case "block":
                return group(self._braces(node))
            case "lambda_" | "build" | "accum" | "fold" | "while_" | "scan":
                return style.block(self._head(rule, parts[:-1]), self._braces(parts[-1]))
            case "match":
                head = text("match ", self._part(parts[1]))
                arms = self._items(parts[3:-1])
                return style.block(head, style.arms(arms, self._remarks(parts[-1])))
            case "assert_" if len(parts) > 2:
                return text("assert ", self._part(parts[1]), style.reason(self._item(parts[3])))
        return self._words(rule, parts)

    def _words(self, rule: str, parts: Sequence[_Node]) -> Document:
        """Format a form that has no line breaks of its own, such as `let`, as a row of words."""
        spaced = rule not in ("atom", "negate", "keyword", "slice")
        words = [self._form(parts[0])]
        for before, part in pairwise(parts):
            closes_up = _is(before, "(") or any(_is(part, each) for each in "():;")
            words += [" "] * (spaced and not closes_up)
            words.append(str(part) if isinstance(part, Token) else self._part(part))
        return text(*words)

    def _head(self, rule: str, parts: Sequence[_Node]) -> Document:
        """Format what stands before the braces of a `fn`, `for`, `accum`, `loop` or `scan`."""
        if rule == "lambda_":
            return self._enclosed("fn", parts[1:], style.listing)
        if rule == "build":
            return style.ranges(self._items(parts[1:]))
        if rule == "accum":
            return style.accumulators(self._items(parts[1:]))
        keyword, pattern, _, start, word, limit = parts
        state, first = self._item(pattern), self._item(start)
        over = text(*self._remarks(limit), f"{word} ", self._form(limit))
        return style.fold(keyword, state, first, over)

    def _definition(self, parts: Sequence[_Node]) -> Document:
        keyword, name, *rest, body = parts
        has_result = _is(rest[-2], "->")
        items, last = self._list(rest[:-2] if has_result else rest, is_tuple=False)
        closing = text(") -> ", self._part(rest[-1])) if has_result else ")"
        head = style.bracketed(f"{keyword} {name}(", items, closing, last)
        # Whether a short body shares the line of its head is the author's choice.
        spread = self._comments.breaks_before(_start(body.children[1])) > 0
        return style.block(head, self._braces(body, spread))

    def _operations(self, node: _Node) -> Document:
        first, links = _chain(node, _OPERATIONS)
        parts = [self._form(first)]
        for link in links:
            _, operator, right = link.children
            symbol = str(operator.children[0] if _rule(operator) else operator)
            parts.append(style.operation(_after(self._remarks(right), symbol), self._form(right)))
        return text(*parts)

    def _suffixes(self, node: _Node) -> Document:
        first, links = _chain(node, _SUFFIXES)
        document = self._form(first)
        for link in links:
            parts = _children(link)[1:]
            # A call is laid out from its name, if it has one: `sum(` or `std.sum(`.
            name = document if isinstance(document, str) and len(document) < WIDTH else ""
            if _rule(link) == "index":
                document = text(document, style.subscript(self._items(parts[1:-1])))
            elif _rule(link) == "call":
                arguments = self._arguments(name, parts)
                document = arguments if name else text(document, arguments)
            else:
                apart = isinstance(document, str) and document.isdigit()  # `1 .0` is not `1.0`
                field = f"{' ' * apart}.{parts[1]}"
                document = name + field if name else text(document, field)
        return document

    def _arguments(self, name: str, parts: Sequence[_Node]) -> Document:
        items, last = self._list(parts, is_tuple=False)
        if not last and items and _rule(_without_commas(parts)[-2]) == "lambda_":
            return style.ending_in_function(f"{name}(", items, ")")
        return style.listing(f"{name}(", items, ")", last)

    def _updates(self, node: _Node) -> Document:
        first, links = _chain(node, ["update"])
        array, changes = self._form(first), []
        for link in links:
            _, word, _, *indices, _, _, value = _children(link)
            remarks = self._remarks(word)
            change = style.change(style.subscript(self._items(indices)), self._part(value))
            changes.append(
                indent(*remarks, change) if remarks and len(links) == 1 else _after(remarks, change)
            )
        return style.updated(array, changes)

    def _branches(self, node: _Node) -> Document:
        clauses: list[Document] = []
        before_else: list[list[Remark]] = []
        while _rule(node) == "if_":
            _, test, body, *rest = node.children
            clauses.append(style.condition(self._item(test), self._braces(body)))
            if not rest:
                return style.branches(clauses, before_else)
            before_else.append(self._remarks(rest[0]))
            node = rest[1]
        return style.branches([*clauses, self._braces(node)], before_else)
