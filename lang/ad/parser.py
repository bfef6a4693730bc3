"""Parse .ad text into a syntax tree, by the grammar in grammar.lark."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import resources
from typing import Any

import lark

from chad.lang import limits
from chad.lang.ad import syntax
from chad.lang.arrays import types
from chad.lang.errors import CompileError, Location, Source
from chad.lang.ir import DType

_SCALARS = {dtype.value: types.Scalar(dtype) for dtype in DType}
_BRACKET = re.compile(r'"[^"\n]*"|#[^\n]*|(?P<opens>[(\[{])|(?P<closes>[)\]}])')
_TOKEN_WORDS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "POSITION": "a number",
}


@cache
def _parser(verbatim: bool = False) -> lark.Lark:
    grammar = resources.files("chad.lang.ad").joinpath("grammar.lark").read_text(encoding="utf-8")
    if verbatim:
        return lark.Lark(grammar, parser="lalr", keep_all_tokens=True, maybe_placeholders=False)
    return lark.Lark(grammar, parser="lalr", propagate_positions=True)


def _check_limits(source: Source) -> None:
    """Refuse a source that is too long, or whose brackets nest too deeply, before it is parsed."""
    text, depth = source.text, 0
    if len(text) > limits.SOURCE_BYTES:
        raise limits.too_long(Location(Source(source.name)))
    for found in _BRACKET.finditer(text):
        depth += (found.lastgroup == "opens") - (found.lastgroup == "closes")
        if depth > limits.NESTING:
            at = found.start()
            line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
            raise limits.too_deep(Location(source, line, column))


def _tree(parser: lark.Lark, source: Source) -> lark.ParseTree:
    _check_limits(source)
    try:
        return parser.parse(source.text)
    except lark.UnexpectedInput as fault:
        raise _syntax_error(source, fault) from None


def verbatim_tree(source: Source) -> lark.ParseTree:
    """Return lark's own tree, which keeps every token as written, even brackets and commas."""
    return _tree(_parser(verbatim=True), source)


def parse(source: Source) -> list[syntax.Node]:
    """Return the top-level items of a file: its imports, aliases, definitions and adjoints."""
    tree = _tree(_parser(), source)
    # Children come before parents here, so deep nesting takes no recursion.
    built: dict[int, Any] = {}
    for node in tree.iter_subtrees():
        items = [
            built.pop(id(each)) if isinstance(each, lark.Tree) else each for each in node.children
        ]
        at = Location(source, getattr(node.meta, "line", 1), getattr(node.meta, "column", 1))
        built[id(node)] = _RULES[node.data](at, *items)
    return list(built[id(tree)])


def _syntax_error(source: Source, fault: lark.UnexpectedInput) -> CompileError:
    """Turn lark's exception into an error that says what was found and what was expected."""
    at = Location(source, max(fault.line, 1), max(fault.column, 1))
    if not isinstance(fault, lark.UnexpectedToken):
        return CompileError(f"unexpected character `{source.text[fault.pos_in_stream or 0]}`", at)
    found = f"`{fault.token}`"
    if fault.token.type == "$END":
        found = "end of file"
        at = Location(source, fault.token.end_line or 1, fault.token.end_column or 1)
    accepted = set(fault.accepts or fault.expected) - {"$END"}
    if "NUMBER" in accepted:
        wanted = ["an expression"]
    else:
        if "PLUS" in accepted:  # any operator would do, so name only what ends the expression
            accepted &= {"SEMICOLON", "COMMA", "RPAR", "RSQB", "RBRACE", "LBRACE"}
        wanted = sorted(
            _TOKEN_WORDS.get(name) or f"`{_parser().get_terminal(name).pattern.value}`"
            for name in accepted
        )
    return CompileError(f"unexpected {found}; expected {' or '.join(wanted)}", at)


def _at_token(at: Location, token: lark.Token) -> Location:
    return Location(at.source, token.line or 1, token.column or 1)


def _distinct(items: Iterable[Any], what: str) -> tuple[Any, ...]:
    """Return the items as a tuple, or fail if two have the same name. `_` may repeat."""
    seen = {}
    for item in items:
        if item.name in seen and item.name != "_":
            raise CompileError(f"there are two {what}s named `{item.name}`", item.location)
        seen[item.name if item.name != "_" else item] = item
    return tuple(seen.values())


def _number(at: Location, text: str) -> syntax.Number:
    # Python refuses to read very long integers, and they fit no type of ours anyway.
    return syntax.Number(at, int(text) if text.isdigit() and len(text) < 100 else float(text))


def _named_type(at: Location, name: str) -> types.Type:
    return types.Anything() if name == "_" else _SCALARS.get(name) or types.Named(str(name), at)


def _applied_type(at: Location, name: str, *items: types.Type) -> types.Type:
    if name == "Maybe" and len(items) == 1:
        return types.Struct("Maybe", items)
    if name == "Either" and len(items) == 2:
        return types.Struct("Either", items)
    raise CompileError("expected `Maybe<A>` or `Either<A, B>`", at)


def _size(size: syntax.Node) -> types.Size:
    """Check that an expression is allowed as a size in a type. Return it, or None for `_`."""
    if isinstance(size, syntax.Identifier):
        return None if size.name == "_" else size
    pending = [size]
    while pending:
        match node := pending.pop():
            case syntax.Number(value=int()) | syntax.Identifier():
                pass
            case (
                syntax.Unary(operator="-")
                | syntax.Binary(operator="+" | "-" | "*" | "//" | "%" | "**")
            ):
                pending += syntax.children(node)
            case syntax.Call(function=syntax.Identifier(name="max" | "min"), arguments=[_, _]):
                pending += node.arguments
            case _:
                message = "a size is made of names, integers, `+ - * // % **`, `max` and `min`"
                raise CompileError(message, node.location)
    return size


def _record_type(at: Location, *fields: syntax.Parameter) -> types.Type:
    fields = _distinct(fields, "field")
    return types.Struct(
        "record", tuple(each.type for each in fields), tuple(each.name for each in fields)
    )


def _call(at: Location, function: syntax.Node, *arguments: syntax.Node) -> syntax.Node:
    _distinct((each for each in arguments if isinstance(each, syntax.Keyword)), "argument")
    return syntax.Call(at, function, arguments)


def _keyword(at: Location, name: str, value: syntax.Node) -> syntax.Keyword:
    return syntax.Keyword(at, str(name), value)


def _binary(
    at: Location, left: syntax.Node, operator: lark.Token, right: syntax.Node
) -> syntax.Node:
    return syntax.Binary(_at_token(at, operator), str(operator), left, right)


def _items(at: Location, *items: Any) -> tuple[Any, ...]:
    return items


def _only(at: Location, item: Any) -> Any:
    return item


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["start", "types", "patterns", "indices"], _items),
    **dict.fromkeys(["effect", "compare_op", "add_op", "mul_op", "power_op"], _only),
    **dict.fromkeys(["keyword", "entry", "range", "start_at"], _keyword),
    "import_": lambda at, path: syntax.Import(at, path[1:-1]),
    "alias": lambda at, name, type_: syntax.Alias(at, str(name), type_),
    "function": lambda at, name, *rest: syntax.Definition(_at_token(at, name), str(name), *rest),
    "params": lambda at, *parameters: _distinct(parameters, "parameter"),
    "param": lambda at, name, type_: syntax.Parameter(at, str(name), type_),
    "array_type": lambda at, element, *sizes: types.Array(element, tuple(map(_size, sizes))),
    "fn_type": lambda at, parameters, result: types.Signature(parameters, result),
    "named_type": _named_type,
    "applied_type": _applied_type,
    "tuple_type": lambda at, items: types.Struct("tuple", items) if items else types.UNIT,
    "record_type": _record_type,
    "bind": lambda at, name: syntax.Bind(at, str(name)),
    "unpack": syntax.Unpack,
    "block": lambda at, *items: syntax.Block(at, items[:-1], items[-1]),
    "let": syntax.Let,
    "assert_": lambda at, test, text: syntax.Assert(
        at, test, text[1:-1] if text else "assertion failed"
    ),
    "add_to": lambda at, target, value: syntax.AddTo(at, target, value, subtracts=False),
    "take_from": lambda at, target, value: syntax.AddTo(at, target, value, subtracts=True),
    "either": lambda at, left, right: syntax.Binary(at, "or", left, right),
    "both": lambda at, left, right: syntax.Binary(at, "and", left, right),
    "invert": lambda at, operand: syntax.Unary(at, "not", operand),
    "negate": lambda at, operand: syntax.Unary(at, "-", operand),
    "binary": _binary,
    "call": _call,
    "index": syntax.Subscript,
    "field": lambda at, owner, label: syntax.Field(_at_token(at, label), owner, str(label)),
    "slice": syntax.Slice,
    "name": lambda at, name: syntax.Identifier(at, str(name)),
    "number": _number,
    "tuple": lambda at, *items: syntax.TupleOf(at, items),
    "array": lambda at, *items: syntax.ArrayOf(at, items),
    "record": lambda at, *entries: syntax.RecordOf(at, _distinct(entries, "field")),
    "lambda_": syntax.Lambda,
    "build": lambda at, *items: syntax.For(at, items[:-1], items[-1]),
    "accum": lambda at, *items: syntax.Accum(at, _distinct(items[:-1], "accumulator"), items[-1]),
    "match": lambda at, subject, *arms: syntax.Match(at, subject, arms),
    "if_": syntax.If,
    "fold": syntax.Fold,
    "while_": syntax.Fold,
    "scan": partial(syntax.Fold, scans=True),
    "update": lambda at, array, indices, value: syntax.Update(
        at, syntax.Subscript(at, array, indices), value
    ),
    "adjoint": lambda at, name, *rest: syntax.Adjoint(_at_token(at, name), str(name), *rest),
    "arm": lambda at, name, pattern, value: syntax.Arm(at, str(name), pattern, value),
}
