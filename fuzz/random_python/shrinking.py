"""Make a faulty case smaller, for as long as it keeps the same fault."""

import ast
from dataclasses import replace

import numpy as np

from .cases import in_cpython, leaves, loaded
from .comparison import judge

_MOST_TRIES = 120
_BLOCKS = (ast.If, ast.For, ast.While, ast.Try, ast.With)


def _smaller_texts(text, skip):
    """Yield the text with one statement or one part of an expression left out, with its number.

    Statements come first, and outer nodes before inner ones. It passes over `skip` edits.
    """
    tree = ast.parse(text)
    function = next(each for each in tree.body if getattr(each, "name", "") == "f")
    statements, expressions = [], []
    for parent in ast.walk(function):
        for field, value in ast.iter_fields(parent):
            if isinstance(value, ast.expr):
                expressions += [(parent, field, each) for each in _operands(value)]
            for at, item in enumerate(value if isinstance(value, list) else ()):
                if isinstance(item, ast.stmt):
                    edits, options = statements, [[]]
                    options += [item.body] if isinstance(item, _BLOCKS) else []
                else:
                    edits, options = expressions, [[each] for each in _operands(item)]
                    options += [[]] * isinstance(parent, ast.Tuple)
                edits += [(parent, field, value[:at] + each + value[at + 1 :]) for each in options]
    for number, (parent, field, new) in list(enumerate(statements + expressions))[skip:]:
        old = getattr(parent, field)
        setattr(parent, field, new)
        yield number, ast.unparse(tree) + "\n"
        setattr(parent, field, old)


def _operands(node):
    if isinstance(node, ast.Call):
        return [*node.args, *([node.func.value] if isinstance(node.func, ast.Attribute) else [])]
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.IfExp | ast.Subscript):
        return [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    return []


def _behaviour(case):
    """Give what CPython raises in the first call, or else whether it gives a loss and numbers."""
    with loaded(case.text) as module:
        answer = in_cpython(module.f, case.arguments(0))
    if isinstance(answer, Exception):
        return type(answer)
    numeric = all(np.asarray(each).dtype.kind in "fib" for each in leaves(answer))
    return numeric and isinstance(answer, tuple) and isinstance(answer[0], float | np.floating)


def _may_not_end(text, original):
    """Tell whether an edit has changed a `while`, which could make CPython loop for ever."""

    def controls(source):
        loops = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.While)]
        leading = (
            (each.test, *each.body[: 1 + isinstance(each.test, ast.Constant)]) for each in loops
        )
        return {tuple(map(ast.dump, each)) for each in leading}

    return not controls(text) <= controls(original)


def smallest(case, verdict):
    """Give a smaller case with the same reason for its verdict, and that verdict."""
    behaviour, tries, skip, shrunk = _behaviour(case), 0, 0, False
    while tries < _MOST_TRIES:
        for number, text in _smaller_texts(case.text, skip):
            smaller = replace(case, text=text)
            try:
                if _may_not_end(text, case.text) or _behaviour(smaller) != behaviour:
                    continue
            except (SyntaxError, ValueError):  # an empty block, or a ragged list
                continue
            tries += 1
            if (found := judge(smaller)).reason == verdict.reason:
                case, verdict, skip, shrunk = smaller, found, number, True
                break
            if tries >= _MOST_TRIES:
                break
        else:
            if not shrunk:
                break
            skip, shrunk = 0, False
    return case, verdict
