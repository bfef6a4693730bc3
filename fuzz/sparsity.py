"""Compare the sparse Jacobians and Hessians of random programs with the dense ones."""

import argparse
import contextlib
import gc
import os
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

sys.path.append(str(Path(__file__).parent.parent / "tests"))

import numpy as np
import routes
from random_edges import SingularGenerator
from random_python import cases
from support import define

import chad
from chad._sparse import compiled, patterns
from chad._sparse.jacobian import SparseJacobian
from chad.lang import nested
from chad.lang.ir.verify import verify

# The generators make a loss, whose Jacobian is one row. These have rows that differ.
_ROWS = """
def rows(s: real, x: real[n], y: real[m], a: real[n, m], at: i64[m], counts: i64[n]) {
  for k < 3 { f(s, x, y, for i < n { if i % 3 == k { a[i] } else { zeros_like(y) } }, at, counts) }
}
"""


class UndecidedError(Exception):
    """The dense derivative is refused, fails, or is not finite."""


def as_matrix(blocks, arguments):
    """Join the blocks of a dense derivative by a tuple of arguments into one matrix."""
    blocks, rows = [np.asarray(it) for it in nested.flatten(blocks) if it is not None], []
    for start in range(0, len(blocks), len(arguments)):
        pairs = zip(blocks[start:], arguments, strict=False)
        height = int(np.prod(blocks[start].shape[: blocks[start].ndim - np.ndim(arguments[0])]))
        rows.append([block.reshape(height, np.size(each)) for block, each in pairs])
    return np.block(rows)


def compare(derive, f, wrt, calls, backend, is_single):
    """Check one sparse derivative at each of some lists of arguments."""
    dense, sparse = derive(f, wrt, backend="numpy"), derive(f, wrt, sparse=True, backend=backend)
    for arguments in calls:
        try:
            wanted = as_matrix(dense(*arguments), [arguments[at] for at in wrt])
        except chad.Error:
            raise UndecidedError from None
        if not np.abs(wanted).max(initial=0) < 1e6:
            raise UndecidedError
        found = sparse(*arguments)
        found.check_format()
        tolerance = (1e-3 if is_single else 1e-8) * np.abs(wanted).max(initial=1)
        np.testing.assert_allclose(found.toarray(), wanted, rtol=0, atol=tolerance)


def _in_ad(seed, backend):
    case = routes.Case.of(seed)
    if case.kind is SingularGenerator:  # the two modes meet zeros and infinities in other orders
        raise UndecidedError
    first, other = case.arguments, replace(case, seed=seed + 1).arguments
    if first[1].dtype != other[1].dtype:
        other = first
    moved = tuple(np.roll(-each, 1).reshape(each.shape)[()] for each in first[:4])
    calls = [first, (*moved, *first[4:]), (*first[:4], *(it[::-1] for it in first[4:])), other]
    is_single = first[1].dtype == np.float32 or "f32(" in case.text
    derive, text = (chad.hessian, case.text) if seed % 3 else (chad.jacobian, case.text + _ROWS)
    with _showing(text):
        compare(derive, define(text), routes.WRT, calls, backend, is_single)


def _in_python(seed, backend):
    # A call with effects could not be made twice.
    seed = next(cases.seeds_with(range(seed, 1 << 40, 1_000_003), hosted=False, large=False))
    case = cases.Case.of(seed)
    calls = [case.arguments(0), case.arguments(1), case.arguments(len(case.calls) - 1, 1)]
    text, derive = case.text, chad.jacobian if seed % 3 else chad.hessian
    if derive is chad.hessian:
        names = ", ".join(case.parameters)
        text += f"\n\ndef loss({names}):\n    return f({names})[0]\n"
    with cases.loaded(text) as module, _showing(text):
        f = module.loss if derive is chad.hessian else module.f
        compare(derive, f, case.wrt, calls, backend, case.has_singles)


@contextlib.contextmanager
def _showing(text):
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise


def check(seed):
    """Raise an error unless the case agrees. Even seeds are in .ad, and odd ones in Python.

    The check in a random direction must never be what saves a result.
    """
    choices, made = random.Random(seed), patterns.tracer
    (backend,) = choices.choices(["numpy", "reference", "native", "jax"], [70, 15, 12, 3])

    def verified(*arguments):
        verify(function := made(*arguments))
        return function

    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(patch.object(patterns, "tracer", verified))
        missed = AssertionError("the pattern misses an entry")
        stack.enter_context(patch.object(SparseJacobian, "_without_pattern", side_effect=missed))
        if choices.random() < 0.3:
            stack.enter_context(patch.object(patterns, "_MOST_INTERPRETED", 0))
        if choices.random() < 0.01:
            stack.enter_context(patch.object(compiled, "_MOST_INTERPRETED", 0))
        (_in_python if seed % 2 else _in_ad)(seed // 2, backend)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    options, counts = parser.parse_args(), Counter()
    gc.set_threshold(100_000)  # the compiler makes many objects, and few cycles
    with tempfile.TemporaryDirectory() as os.environ["CHAD_CACHE_DIR"]:
        for seed in range(options.seed, options.seed + options.count):
            try:
                check(seed)
                counts["agreed"] += 1
            except UndecidedError:
                counts["undecided"] += 1
            except Exception:
                counts["faults"] += 1
                print(f"seed {seed}:\n{traceback.format_exc(limit=-4)}", flush=True)
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")
    sys.exit(bool(counts["faults"]))


if __name__ == "__main__":
    main()
