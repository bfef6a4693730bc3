"""Find the dtypes that a program's results have on other paths through it.

A compiled result has one dtype. If `total` is a float32 on one side of an `if` and a float64 on the
other, chad gives a float64 on both, which changes the number by no more than rounding.
"""

import ast
import itertools
import random

import numpy as np

from .cases import in_cpython, leaves, loaded

_TRIES = 300


class _TossingCoins(ast.NodeTransformer):
    """Lets chance decide each condition, each pick from a tuple, and the steps of each loop."""

    def generic_visit(self, node):
        super().generic_visit(node)
        if isinstance(node, ast.If | ast.IfExp | ast.While):
            node.test = ast.Call(ast.Name("coin"), [node.test], [])
        elif isinstance(node, ast.For | ast.comprehension):
            node.iter = ast.Call(ast.Name("some_of"), [node.iter], [])
        elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Tuple):
            return ast.Call(ast.Name("any_one"), [node.value], [])
        if isinstance(node, ast.comprehension):
            node.ifs = [ast.Call(ast.Name("coin"), [each], []) for each in node.ifs]
        if isinstance(node, ast.Assign | ast.AugAssign):  # a path has dtypes even if an index fails
            handler = ast.ExceptHandler(ast.Name("IndexError"), None, [ast.Pass()])
            return ast.Try([node], [handler], [], [])
        return node


def dtypes_on_any_path(case, position):
    """Give pairs of a result's position and a dtype that CPython may give it in this call."""
    choices, found = random.Random(case.seed), set()
    tree = ast.parse(case.text)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            _TossingCoins().visit(node)
    text = ast.unparse(tree)
    with loaded(text) as module:

        def some_of(items):
            steps = choices.choice([0, 1, 2, None, None, None])
            return itertools.islice(items, steps)

        def any_one(*items, **default):
            items = list(items[0]) if len(items) == 1 else items
            return choices.choice(items or [*default.values()])

        vars(module).update(some_of=some_of, any_one=any_one, max=any_one, min=any_one)
        module.coin = lambda _: choices.random() < 0.5
        if any(each.changed for each in case.calls[: position + 1]):
            module.change()
        for _ in range(_TRIES):
            answer = in_cpython(module.f, case.arguments(position, choices.getrandbits(32)))
            if not isinstance(answer, Exception):
                found.update(enumerate(np.asarray(each).dtype for each in leaves(answer)))
    return found
