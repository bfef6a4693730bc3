"""The accumulator settings against each other: times, operation counts and peak memory."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import peers
import timing

import chad
from chad._calling.arguments import flatten
from chad.interp.reference import Reference

PROGRAMS = Path(__file__).parent / "programs"
BACKENDS = ("reference", "numpy", "jax")
SUFFIXES = {"none": "", "let": "-let", "case": "-case", "all": "-accum"}
_MOST_COUNTED = 100_000  # inputs; the reference back end would take minutes on more


def counting(arguments):
    return [np.arange(each.size, dtype=float).reshape(each.shape) for each in arguments]


def workloads():
    """Yield a title, a file, a `def`, its arguments, and how many of those are differentiated."""
    for name, *sizes in (("neural", 30, 50), ("gmm", 10, 10, 10)):
        _, arguments, active = peers.inputs(name, *sizes)
        yield name, name, "by_index", counting(arguments), active
    for name, *sizes in (("neural", 300, 500), ("gmm", 1000, 20, 25)):
        yield f"large {name}", name, "by_index", *peers.inputs(name, *sizes)[1:]
    random = np.random.default_rng(7)
    arguments = [random.normal(size=50_000), random.integers(50_000, size=32)]
    yield "scattered", "scattered", "lookups", arguments, 1


def operations(step, arguments):
    program = step._recipe.program()
    return Reference(program.function).counted(flatten(program.parameters, arguments))[1]


def report(title, f, arguments, active, rounds):
    small = sum(each.size for each in arguments) <= _MOST_COUNTED and "large" not in title

    def derive(accum, backend):
        return chad.value_and_grad(f, tuple(range(active)), backend=backend, accum=accum)

    def whole(accum, backend):
        return derive(accum, backend)(*arguments)

    calls = {}
    for accum in SUFFIXES:
        for backend in BACKENDS[not small :]:
            calls[f"{title} {accum} {backend} whole"] = partial(whole, accum, backend)
            calls[f"{title} {accum} {backend} run"] = partial(derive(accum, backend), *arguments)
    times = timing.interleaved(calls, rounds)
    for accum, suffix in SUFFIXES.items():
        keys = [
            f"{title} {accum} {backend} {part}" for backend in BACKENDS for part in ("whole", "run")
        ]
        timing.print_row(
            title + suffix,
            *(timing.milliseconds(times[key]) if key in times else "" for key in keys),
            f"{operations(derive(accum, 'reference'), arguments):,}" if small else "",
            f"{timing.peak_bytes(partial(whole, accum, 'numpy')) / 1e6:.2f}",
        )
    return times.values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, records = parser.parse_args().rounds, []
    columns = (f"{backend} {part}, ms" for backend in BACKENDS for part in ("whole", "run"))
    timing.print_head("Benchmark", *columns, "Operations", "Peak, MB")
    for title, file, name, arguments, active in workloads():
        f = getattr(chad.load(PROGRAMS / f"{file}.ad"), name)
        records += report(title, f, arguments, active, rounds)
    timing.save("accumulators", records)


if __name__ == "__main__":
    timing.forgo_the_cache()
    main()
