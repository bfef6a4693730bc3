"""Time several calls in turns, so a noisy machine treats them alike. Keeps pyperf records."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pyperf

RESULTS = Path(__file__).parent / "results"
_TURN_SECONDS = 0.1
_SETTLE_SECONDS = 0.12  # BLAS and OpenMP threads spin for about this long after their last work


def _turn(call, loops):
    """Return the median time of single calls, which a pause of the machine does not move."""
    times = []
    for _ in range(loops):
        start = pyperf.perf_counter()
        call()
        times.append(pyperf.perf_counter() - start)
    return statistics.median(times)


def interleaved(calls, rounds, between=lambda: None):
    """Return a `pyperf.Benchmark` for each named call.

    Every round runs `between`, and then gives each call a turn.
    """
    loops = {}
    for name, call in calls.items():
        slow = _turn(call, 1) > 1  # this call also compiles
        loops[name] = max(1, int(_TURN_SECONDS / _turn(call, 1 if slow else 3)))
    values = {name: [] for name in calls}
    for _ in range(rounds):
        between()
        for name, call in calls.items():
            time.sleep(_SETTLE_SECONDS)
            if loops[name] > 1:
                _turn(call, 1 + loops[name] // 4)  # brings the caches and threads back
            values[name].append(_turn(call, loops[name]))
    return {name: _record(name, own, loops[name]) for name, own in values.items()}


def once(name, call):
    """Return a `pyperf.Benchmark` of a single call, for one that is too slow to repeat."""
    return _record(name, [_turn(call, 1)], 1)


def _record(name, times, loops):
    return pyperf.Benchmark([pyperf.Run(times, metadata={"name": name, "loops": loops})])


def save(name, benchmarks):
    """Store the records where `python -m pyperf stats` and `compare_to` can read them."""
    RESULTS.mkdir(exist_ok=True)
    pyperf.BenchmarkSuite(list(benchmarks)).dump(str(RESULTS / f"{name}.json"), replace=True)


def main(name, description, *parts):
    """Run the parts. Each takes a number of rounds, prints a table and gives records."""
    named = {each.__name__: each for each in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", default=list(named), choices=named)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if found := [each for part in options.only for each in named[part](options.rounds)]:
        save(name, found)


def forgo_the_cache():
    """Have chad compile everything anew, in this process and in those that it starts."""
    os.environ["CHAD_CACHE_DIR"] = os.devnull  # which is no folder


def peak_bytes(call):
    """Return the most memory that Python and NumPy hold during a call, beyond what they held."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def python(*arguments, **options):
    """Return what a fresh interpreter prints. It can import the modules of this folder."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, check=True, capture_output=True, cwd=RESULTS.parent, **options
    ).stdout


def peak_of_process(code):
    """Return the most memory, in bytes, that a fresh interpreter holds while it runs the code."""
    if sys.platform == "linux":  # where `ru_maxrss` starts at that of the parent
        status = python("-c", f"{code}; print(open('/proc/self/status').read())")
        return 1024 * int(re.search(rb"VmHWM:\s*(\d+)", status)[1])
    return int(python("-c", f"{code}; import resource as r; print(r.getrusage(0).ru_maxrss)"))


def milliseconds(benchmark):
    value = 1000 * benchmark.median()
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
