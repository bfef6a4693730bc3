"""Plant faults in rules, rewrites and code generation, and require the fuzzer to find each."""

import contextlib
import importlib
import inspect
import os
import sys
import tempfile
import textwrap
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from programs import fault_of
from routes import Case, DisagreementError, UndecidedError

_MOST_SEEDS = 20_000

# The function, a piece of it and what replaces that, and a word or a route without which a case
# cannot show the fault. Skipping the others only saves time.
FAULTS = {
    "ties in `max` get all of the cotangent": (
        "lang.ops.primitives._winner",
        "scale(0.5, d)",
        "d",
        "max(",
    ),
    "`atan2` has a wrong slope": (
        "lang.ops.elementary._over_squares",
        ".over(length).over(length)",
        ".over(length)",
        "atan2",
    ),
    "`cumprod` pulls back the wrong prefix": (
        "lang.ops.sweeps._cumprod_pullback",
        "_shifted(y, 1)",
        "y",
        "cumprod",
    ),
    "an update leaves its old cotangent": (
        "_autodiff.reverse._Backward.simple",
        "builder.update(seed, place, op.spans, blank)",
        "seed",
        " with ",
    ),
    "`a - -b` folds to `a - b`": ("lang.ir.folding._subtract", '"add"', '"subtract"', " - -"),
    "fusion forwards any element": (
        "simplify.fusion._merge",
        " and op.indices[0] is late.index",
        "",
        "for",
    ),
    "a state that changes counts as fixed": (
        "simplify.states._drop",
        "in (state, start)",
        "in (*op.states, start)",
        "loop",
    ),
    "chunks lose the last iterations": (
        "interp.vector.loops.lower_in_chunks",
        "if count % chunk:",
        "if count % chunk > 1:",
        "chunked",
    ),
    "dead lanes add to a sum": (
        "interp.native.codegen.loops.Loops.iterate",
        "mask.pick(term, 0) if mask else term",
        "term",
        "native",
    ),
    "`scale` is a plain product in native code": (
        "interp.native.assembly.Value.scale",
        "self.equals(0) | other.equals(0)",
        "self < self",
        "native",
    ),
}


def plant(path, old, new):
    parts = path.split(".")
    depth = len(parts) - 1 - parts[-2].lstrip("_")[0].isupper()
    function = importlib.import_module(".".join(["chad", *parts[:depth]]))
    for name in parts[depth:]:
        function = getattr(function, name)
    text, names = textwrap.dedent(inspect.getsource(function)), {}
    assert text.count(old) == 1, f"{path} has changed, and so must its fault"
    exec(
        f"from __future__ import annotations\n{text.replace(old, new)}", function.__globals__, names
    )
    function.__code__ = names[function.__name__].__code__


def first_to_find(name):
    """Plant a fault and search for it. This runs in a new process, with a cache of its own."""
    *fault, needs = FAULTS[name]
    with tempfile.TemporaryDirectory() as os.environ["CHAD_CACHE_DIR"]:
        plant(*fault)
        cases = (Case.of(seed) for seed in range(_MOST_SEEDS))
        for case in (
            each
            for each in cases
            if needs == each.route or needs in each.text.partition("def f(")[2]
        ):
            with contextlib.suppress(UndecidedError):
                if isinstance(fault_of(case), DisagreementError):
                    return case.seed
    return None


def main():
    with ProcessPoolExecutor(None, get_context("spawn"), max_tasks_per_child=1) as pool:
        seeds = []
        for name, seed in zip(FAULTS, pool.map(first_to_find, FAULTS), strict=True):
            print(f"{name}: {'NOT FOUND' if seed is None else f'found at seed {seed}'}", flush=True)
            seeds.append(seed)
    sys.exit(None in seeds)


if __name__ == "__main__":
    main()
