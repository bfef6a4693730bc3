"""The wait for a first answer beside JAX's, and what the checks of a warm call cost."""

import json
import os
import statistics
import tempfile
import time
from functools import partial

import jax
import numpy as np
import scipy.stats
import timing
from programs.natural import WORK

import chad


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(name, who):
    """Print the time of a steady call, and how much longer the first one took."""
    natural, expert, make = WORK[name]
    if who == "chad":
        step, arguments = chad.value_and_grad(natural, backend="native"), make()
    else:
        step, arguments = jax.jit(jax.value_and_grad(expert)), jax.device_put(make())
    first, *later = (seconds(lambda: jax.block_until_ready(step(*arguments))) for _ in range(11))
    print(json.dumps([first - min(later), min(later)]))


def in_a_new_process(name, who, cache):
    code = f"import starting; starting.measure({name!r}, {who!r})"
    return json.loads(timing.python("-c", code, env=os.environ | {"CHAD_CACHE_DIR": cache}))


def first_calls(rounds):
    titles = ("Empty cache, s", "JAX, s", "Ours / JAX", "From the cache / empty", "Steady / JAX")
    timing.print_head("Workload", *titles)
    rows = []
    for name in WORK:
        runs = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as cache:
                runs.append([in_a_new_process(name, who, cache) for who in ("chad", "chad", "JAX")])
        (cold, steady), (warm, _), (theirs, their_steady) = np.median(runs, axis=0)
        rows.append([cold, theirs, cold / theirs, warm / cold, steady / their_steady])
        timing.print_row(name, *(f"{each:.2f}" for each in rows[-1]))
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    timing.print_row("Geometric mean", *(f"{each:.2f}" for each in means))
    return []


class Model:
    rate = 2.0

    def term(self, x, power=2):
        return self.rate * x**power


MODEL, WEIGHTS = Model(), np.ones(3)


def bare(x):
    return np.sum(x * x)


def with_everything(x, width=2.0):
    return np.sum(MODEL.term(x) + scipy.stats.norm.logpdf(x, 0, width))


def with_a_global(x):
    return np.sum(x * x * WEIGHTS)


def with_add_at(x):
    totals = np.zeros(2)
    np.add.at(totals, np.array([0, 1, 1]), x)
    return np.sum(totals * totals)


def of_a_dict(model):
    return np.sum(model["x"]) * model["gain"]


def warm_calls(rounds):
    x = np.ones(3)
    calls = {
        "bare": partial(chad.grad(bare), x),
        "defaults, a method and `scipy.stats.norm`": partial(chad.grad(with_everything), x),
        "a global array": partial(chad.grad(with_a_global), x),
        "`np.add.at`": partial(chad.grad(with_add_at), x),
        "an argument by name": partial(chad.grad(bare), x=x),
        "a dict of parameters": partial(chad.grad(of_a_dict), {"x": x, "gain": 2.0}),
    }
    times = timing.interleaved(calls, rounds)
    timing.print_head("A tiny gradient", "Time, µs", "Ratio to bare")
    for name, each in times.items():
        ratio = each.median() / times["bare"].median()
        timing.print_row(name, f"{1e6 * each.median():.2f}", f"{ratio:.1f}")
    return times.values()


if __name__ == "__main__":
    timing.main("starting", __doc__, first_calls, warm_calls)
