"""The GradBench problems on one thread. GRADBENCH_MANUAL names the folder of its C++ tool."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import gradbench_inputs
import timing

from chad._calling.results import to_json
from chad._gradbench.problems import PROBLEMS, functions_of
from chad._gradbench.protocol import prepared

MANUAL = os.environ.get("GRADBENCH_MANUAL")
MIDDLE = [
    ("gmm", {"d": 10, "k": 25}),
    ("gmm", {"d": 32, "k": 50}),
    ("lse", {"n": 640_000}),
    ("llsq", {"n": 8196}),
    ("kmeans", {"k": 100, "n": 10_000, "d": 16}),
    ("lstm", {"layers": 4, "c": 4096}),
    ("det", {"ell": 10}),
    ("ba", {"n": 49, "m": 7776, "p": 31_843}),
    ("ht", {"vertices": 10_000, "n": 800}),
    ("ode", {"n": 10_000, "s": 10}),
]
LARGEST = [
    ("gmm", {"d": 64, "k": 100}),
    ("lse", {"n": 1_280_000}),
    ("llsq", {"n": 16_392}),
    ("kmeans", {"k": 1000, "n": 10_000, "d": 16}),
    ("lstm", {"layers": 6, "c": 8192}),
    ("det", {"ell": 11}),
    ("ba", {"n": 1723, "m": 226_730, "p": 1_255_268}),
    ("ht", {"vertices": 10_000, "n": 100_000}),
    ("ode", {"n": 100_000, "s": 100}),
]


def calls_of(name, sizes):
    given = getattr(gradbench_inputs, name)(**sizes)
    functions = functions_of(name, "native", 1)
    return given, {each: prepared(name, function, given) for each, function in functions.items()}


def title_of(name, sizes):
    return " ".join([name, *(f"{key}={value}" for key, value in sizes.items())])


def by_hand(name, function, file):
    """Return the median of the times that the C++ tool reports, in seconds."""
    done = subprocess.run([Path(MANUAL, name), file, function], check=True, capture_output=True)
    timings = map(json.loads, done.stdout.splitlines()[1:])
    return (
        statistics.median(each["nanoseconds"] for each in timings if each["name"] == "evaluate")
        / 1e9
    )


def derivatives(rounds):
    peer = ["C++ function, ms", "C++ derivative, ms", "Ours / C++"] if MANUAL else []
    timing.print_head("Problem", "Function, ms", "Derivative, ms", "Derivative / function", *peer)
    ratios = {}
    for name, sizes in MIDDLE:
        (given, calls), title = calls_of(name, sizes), title_of(name, sizes)
        theirs = {
            each: [] for each in calls if MANUAL and name != "ode"
        }  # its `ode` is a closed form
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(to_json(given) | {"min_runs": 3, "min_seconds": 0.1}, file)
            file.flush()

            def their_turn(name=name, theirs=theirs):
                for function, times in theirs.items():
                    times.append(by_hand(name, function, file.name))

            named = {f"{title}: {each}": call for each, call in calls.items()}
            function, derivative = times = list(
                timing.interleaved(named, rounds, their_turn).values()
            )
        cells = [*map(timing.milliseconds, times), f"{derivative.median() / function.median():.1f}"]
        if medians := [statistics.median(each) for each in theirs.values()]:
            ratios.setdefault(name, []).append(derivative.median() / medians[1])
            cells += [*(f"{1000 * each:.3g}" for each in medians), f"{ratios[name][-1]:.2f}"]
        timing.print_row(title, *cells)
        yield from times
    if ratios:
        mean = statistics.geometric_mean(map(statistics.geometric_mean, ratios.values()))
        print(f"\nGeometric mean over {len(ratios)} problems: {mean:.2f}")


def nested(rounds):
    timing.print_head("Time, ms", *PROBLEMS["saddle"].functions)
    for name in ("particle", "saddle"):
        calls = {f"{name}: {each}": call for each, call in calls_of(name, {})[1].items()}
        times = timing.interleaved(calls, rounds).values()
        timing.print_row(name, *map(timing.milliseconds, times))
        yield from times


def limits(rounds):
    timing.print_head("Largest size", "`define` with an empty cache, s", "Peak memory, MiB")
    for name, sizes in [*LARGEST, ("particle", {}), ("saddle", {})]:
        with tempfile.TemporaryDirectory() as cache:
            message = json.dumps({"id": 0, "kind": "define", "module": name})
            answer = timing.python(
                "-m",
                "chad",
                "gradbench",
                input=message.encode(),
                env=os.environ | {"CHAD_CACHE_DIR": cache},
            )
        code = f"import gradbench as g; [call() for call in g.calls_of{name, sizes}[1].values()]"
        seconds = json.loads(answer)["timings"][0]["nanoseconds"] / 1e9
        timing.print_row(
            title_of(name, sizes), f"{seconds:.1f}", timing.peak_of_process(code) >> 20
        )
    return []


if __name__ == "__main__":
    timing.main("gradbench", __doc__, derivatives, nested, limits)
