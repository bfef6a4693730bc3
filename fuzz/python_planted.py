"""Plant faults in the Python front end, and require the random Python programs to find each.

A fault is a wrapper around one function of the front end. It gets that function first, and then
the function's own arguments.
"""

import gc
import os
import pkgutil
import re
import sys
import tempfile
from dataclasses import replace
from types import FunctionType
from unittest import mock

from random_python.cases import Case
from random_python.comparison import judge

from chad.lang import ir
from chad.lang.python.values.objects import Array

_MOST_SEEDS = 10_000
FAULTS = {}


def fault(description, target, needs=""):
    """Register a fault. Only programs that match `needs` are tried, which merely saves time."""

    def register(wrapper):
        FAULTS[description] = (f"chad.lang.python.{target}", wrapper, needs)

    return register


@fault("a slice is a copy", "values.indexing.read")
def _(read, state, part):
    found = read(state, part)
    return (
        state.wrap(state.elements(found)) if isinstance(found, Array) and not found.lists else found
    )


@fault("`+=` makes a new array", "reader.assignments.Assignments._changed")
def _(changed, reader, old, change):
    return changed(reader, old, replace(change, in_place=not isinstance(old, Array)))


@fault(
    "in a loop, `+=` adds once for each repeat of an index",
    "values.indexing.can_add",
    r"\n {8}.*(at|\))\] [+-]=",
)
def _(can_add, state, part, term):
    return can_add(state, replace(part, selection=None), term)


@fault("a mask selects in reverse order", "values.lists.positions", r"cumsum\(.*\)\.sum")
def _(positions, state, mask):
    found, builder = positions(state, mask), state.builder
    last = builder.apply("subtract", found.shape[0], ir.ONE)
    return state.build(
        found.shape, lambda at: builder.index(found, [builder.apply("subtract", last, at[0])])
    )


@fault(
    "an alias is forgotten after a branch or a loop",
    "values.trees.Unflattener.link",
    r"v\d+ = [^(]* if ",
)
def _(link, unflattener, shared):
    return None


@fault("a Python float widens a float32", "values.state.ReaderState.numeric", "single|float32")
def _(numeric, state, value, *rest):
    found = numeric(state, value, *rest)
    return replace(found, weak=False) if type(value) is float else found


@fault("a parallel loop's rows start at 0", "values.loops._Attempt._put_rows", r"range\(1, ")
def _(put_rows, attempt, cell, rows):
    attempt.loop.modes[cell].offset = ir.ZERO
    return put_rows(attempt, cell, rows)


@fault("`break` acts as `continue`", "reader.iteration._may_stop", r"for .*:\n(.|\n)*break")
def _(may_stop, *arguments):
    return False


@fault(
    "a list or a dict outside may change its length", "capture.captures.Guard.holds", "def change"
)
def _(holds, guard):
    return guard.is_outline or holds(guard)


@fault(
    "a base class's method wins over its override",
    "values.state.ReaderState.member",
    "Spring|SETTINGS",
)
def _(member, state, kind, name):
    inherited = [vars(each).get(name) for each in kind.__mro__]
    methods = [each for each in inherited if isinstance(each, FunctionType)]
    return methods[-1] if methods and name != "__init__" else member(state, kind, name)


@fault(
    "a loop gets its draws in reverse order", "host.draws._Drawing.tapes", r"for .*\n.*generator"
)
def _(tapes, drawing, counts):
    return [each[::-1].copy() for each in tapes(drawing, counts)]


@fault("what a compiled loop or branch prints is lost", "host.output.show_all", r"\n {8}print")
def _(show_all, *sites):
    return None


@fault(
    "the last handler is tried first",
    "reader.exceptions._Attempt.handler_of",
    r"except (ValueError|LookupError|Rejected):\n(.*\n)+ *except Exception",
)
def _(handler_of, attempt, raises):
    return handler_of(attempt, raises) and attempt.handlers[-1]


@fault("two Series are combined by position", "library.stand_ins.labels.aligned", r"pd\.Series")
def _(aligned, left, right):
    return None if len(left) == len(right) else aligned(left, right)


def planted(description):
    """Return a context in which the fault is planted. It raises if the target no longer exists."""
    target, wrapper, _ = FAULTS[description]
    original = pkgutil.resolve_name(target)
    return mock.patch(target, lambda *given, **named: wrapper(original, *given, **named))


def first_to_find(description):
    """Return the first seed whose program is wrong with the fault, and not without it."""
    context, needs = planted(description), FAULTS[description][2]
    for seed in range(_MOST_SEEDS):
        case = Case.of(seed, "numpy")
        if re.search(needs, case.text.partition("def f(")[2]):
            with context:
                verdict = judge(case)
            # A crash does not count, since it could come from a wrapper that is out of date.
            if verdict.reason.startswith("another") and judge(case).outcome != "fault":
                return seed
    return None


def main():
    gc.set_threshold(100_000)  # the compiler makes many objects, and few cycles
    seeds = []
    for description in FAULTS:
        with tempfile.TemporaryDirectory() as os.environ["CHAD_CACHE_DIR"]:
            seeds.append(seed := first_to_find(description))
        outcome = "NOT FOUND" if seed is None else f"found at seed {seed}"
        print(f"{description}: {outcome}", flush=True)
    sys.exit(None in seeds)


if __name__ == "__main__":
    main()
