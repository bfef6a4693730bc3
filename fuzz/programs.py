"""Run random .ad programs every way, and report each fault at its smallest."""

import argparse
import contextlib
import faulthandler
import gc
import os
import re
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

import numpy as np
from reach import Coverage
from routes import ROUTES, Case, UndecidedError

import chad

_BATCH = 250  # cases in one process, since JAX keeps what it compiles
_HANG_SECONDS = 300
_MOST_TRIES = 150


def fault_of(case):
    """Run a case, and return what went wrong, or None if nothing did."""
    try:
        with np.errstate(all="ignore"):
            case.check()
    except UndecidedError:
        raise
    except Exception as error:
        return error
    return None


def _simpler(case):
    """Yield the text with one bracket replaced by a name, or by a bracket inside it."""
    text = case.text
    start, opened, spans = text.index("-> real {"), [], []
    for token in re.compile(r"\w*\(|\)").finditer(text, start):
        if token[0] == ")":
            spans.append((opened.pop(), token.end()))
        else:
            opened.append(token.start())
    for low, high in sorted(spans, key=lambda span: span[0] - span[1]):
        inner = [text[a:b] for a, b in spans if low < a and b < high]
        for part in ("s", "x", "y", "a", *sorted(inner, key=len)[-2:]):
            yield text[:low] + part + text[high:]


def smallest(case, fault):
    tries, pending = 0, _simpler(case)
    while tries < _MOST_TRIES and (text := next(pending, None)):
        with contextlib.suppress(UndecidedError):
            found = fault_of(smaller := replace(case, text=text))
            tries += not isinstance(found, chad.CompileError)
            if type(found) is type(fault) and (
                not isinstance(found, chad.Error) or found.message == fault.message
            ):
                case, fault, pending = smaller, found, _simpler(smaller)
    return case, fault


def run(deeper, route, seeds):
    gc.set_threshold(100_000)  # the compiler makes many objects, and few cycles
    coverage, counts = Coverage(), Counter()
    with (
        tempfile.TemporaryDirectory() as os.environ["CHAD_CACHE_DIR"],
        coverage.of_native_rewrites(),
    ):
        for seed in seeds:
            faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
            case = replace(Case.of(seed, deeper, route), trace=coverage)
            try:
                fault = fault_of(case)
            except UndecidedError:
                counts["undecided"] += 1
                continue
            counts.update(
                ["faults"] if fault else ["agreed", f"by {case.route}", case.kind.__name__]
            )
            if fault:
                case, fault = smallest(case, fault)
                report = "".join(traceback.format_exception(fault, limit=-3))
                print(f"seed {seed}:\n{case.text}{case.arguments}\n{report}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    return counts, coverage.seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--deeper", type=int, default=0, help="more levels in each program")
    parser.add_argument("--route", choices=ROUTES, help="send every program down this one")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.count)
    coverage, counts = Coverage(), Counter()
    batches = [seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH)]
    # A crash or a hang ends its process, and with it the run, in the batch after the last reported.
    with ProcessPoolExecutor(
        options.processes, get_context("spawn"), faulthandler.enable, max_tasks_per_child=1
    ) as pool:
        for batch, (own, seen) in zip(
            batches, pool.map(partial(run, options.deeper, options.route), batches), strict=True
        ):
            counts += own
            coverage.seen |= seen
            print(f"up to seed {batch[-1]}: {counts['faults']} faults", file=sys.stderr)
    print(
        *(f"{name}: {count}" for name, count in sorted(counts.items())),
        *coverage.report(),
        sep="\n",
    )
    sys.exit(bool(counts["faults"]))


if __name__ == "__main__":
    main()
