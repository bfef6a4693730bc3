"""Compare random Python programs with CPython, and print each fault at its smallest."""

import argparse
import faulthandler
import gc
import os
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from unittest import mock

from random_python.cases import BACKENDS, Case, seeds_with
from random_python.comparison import Verdict, judge
from random_python.shrinking import smallest

from chad.interp.native import kernel

_BATCH = 500  # cases in one process, since JAX keeps what it compiles
_SILENT_SECONDS = 900  # after which a process is taken to hang in machine code


@dataclass(frozen=True)
class Result:
    backend: str
    verdict: Verdict
    seconds: float = 0.0  # of CPU time, without shrinking
    threaded: bool = False


def report(case, verdict):
    print(
        f"seed {case.seed} on {case.backend}: {verdict.reason}\n{case.text}{verdict.details}\n",
        flush=True,
    )


def result_of(seed, options):
    started, schedules, write = time.process_time(), [], kernel.write_kernel

    def watched(plan):
        made = write(plan)
        schedules.append(made.schedule)
        return made

    case = Case.of(seed, options.backend, options.longer)
    with mock.patch.object(kernel, "write_kernel", watched):
        verdict = judge(case)
    seconds = time.process_time() - started
    if verdict.outcome == "fault" or (options.show and re.search(options.show, verdict.reason)):
        shrinks = options.shrink and verdict.reason != "hang"
        report(*(smallest(case, verdict) if shrinks else (case, verdict)))
    return Result(case.backend, verdict, seconds, any(each.threaded for each in schedules))


def work(seeds, options, pipe):
    faulthandler.enable()
    gc.freeze()
    gc.set_threshold(100_000)  # the compiler makes many objects, and few cycles
    for seed in seeds:
        pipe.send(result_of(seed, options))


def run_batch(options, seeds):
    """Run seeds in another process. If it dies or hangs, that is a fault, and a new one goes on."""
    results, context = [], get_context("spawn")
    while left := seeds[len(results) :]:
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(left, options, sender), daemon=True)
        process.start()
        sender.close()
        try:
            while len(results) < len(seeds):
                if not receiver.poll(_SILENT_SECONDS):
                    raise EOFError
                results.append(receiver.recv())
        except EOFError:
            case = Case.of(seeds[len(results)], options.backend, options.longer)
            results.append(Result(case.backend, Verdict("fault", "the process died or hung")))
            report(case, results[-1].verdict)
        finally:
            process.kill()
            process.join()
    return results


def summary(results):
    for backend in (*BACKENDS, "all"):
        own = [each for each in results if backend in (each.backend, "all")]
        counts = Counter(each.verdict.outcome for each in own)
        seconds = sum(each.seconds for each in own) / max(len(own), 1)
        yield (
            f"{backend}: {counts['agreed']} agreed, {counts['fault']} faults,"
            f" {counts['undecided']} undecided; {seconds:.3f} s of CPU time each"
        )
    threaded = sum(each.threaded and each.verdict.outcome == "agreed" for each in results)
    yield f"{threaded} of those that agreed had loops on threads"
    reasons = Counter(
        (each.verdict.outcome, re.sub(r"\bv?\d+", "_", each.verdict.reason))
        for each in results
        if each.verdict.reason
    )
    for (outcome, reason), count in reasons.most_common():
        yield f"{count:6} {outcome}: {reason}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_500)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--backend", choices=BACKENDS, help="run every program on this one")
    parser.add_argument(
        "--show", metavar="REGEX", help="also print cases undecided for this reason"
    )
    parser.add_argument("--longer", type=int, default=0, help="more statements in each program")
    parser.add_argument("--hosted", action="store_true", help="skip the programs that are not")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    seeds, results = range(options.seed, options.seed + options.count), []
    if options.hosted:
        seeds = list(seeds_with(seeds, hosted=True))
    size = min(_BATCH, -(-len(seeds) // options.processes))
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    with (
        tempfile.TemporaryDirectory() as os.environ["CHAD_CACHE_DIR"],
        ThreadPoolExecutor(options.processes) as pool,
    ):
        for found in pool.map(partial(run_batch, options), batches):
            results += found
            faults = sum(each.verdict.outcome == "fault" for each in results)
            print(f"{len(results)} programs: {faults} faults", file=sys.stderr)
    print(*summary(results), sep="\n")
    sys.exit(any(each.verdict.outcome == "fault" for each in results))


if __name__ == "__main__":
    main()
