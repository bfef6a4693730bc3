"""Native code: sequential gradients beside `lax.scan`, threads, memory, and the cost of a call."""

import os
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers
import timing

import chad

PROGRAMS = Path(__file__).parent / "programs"
LARGEST_MIXTURE = ("gmm", 1000, 64, 100)


def scan(step, start, inputs):
    import jax

    return jax.lax.scan(step, start, inputs)


def horner(xp, x):
    at = xp.tanh(x[-1])
    return scan(lambda y, each: (y * at + each, None), 0.0, x[:-1])[0]


def soft_edit(xp, x):
    def cell(left, given):
        cost, diagonal, above = given
        value = cost - peers.logsumexp(xp, -xp.stack([diagonal, above, left]))
        return value, value

    def row(before, costs):
        return xp.concatenate(
            [xp.zeros(1), scan(cell, 0.0, (costs, before[:-1], before[1:]))[1]]
        ), None

    return scan(row, xp.zeros(x.shape[1] + 1), x)[0][-1]


def pendulum(xp, p, path):
    def step(state, wanted):
        angle, speed, miss = state
        speed = speed - 0.001 * (p[0] * xp.sin(angle) + p[1] * speed)
        angle = angle + 0.001 * speed
        return (angle, speed, miss + (angle - wanted) ** 2), None

    return scan(step, (1.0, 0.0, 0.0), path)[0][2]


def kalman(xp, a, h, noise, ys):
    def step(state, y):
        x, p, cost = state
        x, p = a @ x, a @ p @ a.T + noise[0] * xp.eye(len(a))
        miss, spread = y - h @ x, h @ p @ h.T + noise[1] * xp.eye(len(h))
        gain = xp.linalg.solve(spread, h @ p).T
        cost += 0.5 * (miss @ xp.linalg.solve(spread, miss) + xp.linalg.slogdet(spread)[1])
        return (x + gain @ miss, p - gain @ h @ p, cost), None

    return scan(step, (xp.zeros(len(a)), xp.eye(len(a)), 0.0), ys)[0][2]


def sequential(rounds):
    import jax

    normal = np.random.default_rng(7).normal
    loops, models = (chad.load(PROGRAMS / f"{each}.ad") for each in ("sequential", "models"))
    system = [0.9 * np.eye(4) + normal(size=(4, 4)) / 30, normal(size=(2, 4)), np.array([0.1, 0.5])]
    titles = ("Function, ms", "Gradient / function", "JAX's gradient, ms", "JAX's / ours")
    timing.print_head("Program", *titles)
    gains = []
    for title, f, peer, arguments, active in (
        ("Horner, 10⁶ terms", loops.horner, horner, [np.append(normal(size=10**6), 9)], 1),
        ("`soft_edit`, 1000 by 1000", loops.soft_edit, soft_edit, [normal(size=(1000, 1000))], 1),
        (
            "Pendulum, 10⁵ steps",
            models.pendulum,
            pendulum,
            [np.array([9.8, 0.1]), normal(size=10**5)],
            1,
        ),
        ("Kalman filter, 10⁴ steps", models.kalman, kalman, [*system, normal(size=(10**4, 2))], 3),
    ):
        f = chad.compile(f, backend="native")
        step = partial(chad.value_and_grad(f, tuple(range(active))), *arguments)
        theirs = peers.with_jax(peer, arguments, active)
        for found, wanted in zip(*map(jax.tree.leaves, (step(), theirs())), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-9 * np.abs(wanted).max())
        calls = {"function": partial(f, *arguments), "gradient": step, "JAX": theirs}
        named = {f"{f.__name__} {name}": call for name, call in calls.items()}
        function, gradient, rival = times = list(timing.interleaved(named, rounds).values())
        gains.append(rival.median() / gradient.median())
        ratio = f"{gradient.median() / function.median():.1f}"
        timing.print_row(
            title,
            timing.milliseconds(function),
            ratio,
            timing.milliseconds(rival),
            f"{gains[-1]:.1f}",
        )
        yield from times
    print(f"\nJAX's / ours: geometric mean {statistics.geometric_mean(gains):.1f}")


def mixture(workload=LARGEST_MIXTURE, **options):
    _, arguments, active = peers.inputs(*workload)
    f = chad.load(PROGRAMS / "gmm.ad").by_index
    return partial(
        chad.value_and_grad(f, tuple(range(active)), backend="native", **options), *arguments
    )


def threads(rounds):
    calls = {f"mixture on {each}": mixture(threads=each) for each in (1, 2)}
    one, two = times = list(timing.interleaved(calls, 2 * rounds).values())
    print(f"\nTwo threads on the largest mixture: {one.median() / two.median():.2f} times one")
    # The baseline has the inputs, and has compiled and run a small mixture.
    start = "import native; step = native.mixture(); native.mixture(('gmm', 100, 3, 3))()"
    timing.python("-c", f"{start}; step()")  # so that neither process has to compile
    base, peak = (timing.peak_of_process(start + last) for last in ("", "; step()"))
    print(f"Its gradient, with its results, adds {(peak - base) / 1e6:.0f} MB to the peak")
    return times


def overheads(rounds):
    step = chad.grad(chad.parse("def f(x: f64[n]) -> f64 { sum(x * x) }").f)
    times = timing.interleaved({"trivial": partial(step, np.ones(3))}, rounds)
    print(f"\nA warm call of a trivial gradient: {1e6 * times['trivial'].median():.1f} µs")
    timing.print_head("First call in a new process", "With an empty cache, s", "From the cache, s")
    first = "import native, time; step = native.mixture({}); {};"
    first += " from time import perf_counter as now; t = now(); step(); u = now(); step()"
    first += "; print(2 * u - t - now())"  # less the time that it runs for
    for workload in (each for each in peers.WORKLOADS if each[0] == "gmm"):
        seconds = [[], []]
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                code = first.format(workload, f"native.use_cache({folder!r})")
                for found in seconds:
                    found.append(float(timing.python("-c", code)))
        medians = (f"{statistics.median(each):.3f}" for each in seconds)
        timing.print_row(" ".join(map(str, workload)), *medians)
    return times.values()


def use_cache(folder):
    os.environ["CHAD_CACHE_DIR"] = folder


if __name__ == "__main__":
    timing.main("native", __doc__, sequential, threads, overheads)
