"""Sequential programs: growth with length, checkpoints, and two models beside hand-written JAX."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import peers
import timing
from against_peers import finished
from programs import stepping

import chad

PROGRAMS = Path(__file__).parent / "programs"
RANDOM = np.random.default_rng(7)
LENGTHS = {"numpy": 1000, "jax": 20_000, "native": 20_000}
WIDTHS = {
    "soft_edit": (8,),
    "under_for": (64,),
    "triangular": (8,),
    "pivoting": (8,),
    "insertion": (),
    "columns": (8,),
}


def growth(rounds):
    model = chad.load(PROGRAMS / "sequential.ad")
    titles = ("Function at 10n / n", "Gradient at 10n / n", "Gradient / function at 10n")
    timing.print_head("Program", "Back end", "n", "Function at n, ms", *titles)
    for name in ("horner", "recurrence", "until", *WIDTHS):
        for backend, n in LENGTHS.items():
            f, calls = chad.compile(getattr(model, name), backend=backend), {}
            for length in (n, 10 * n):
                x = RANDOM.normal(size=(length, *WIDTHS.get(name, ())))
                calls[f"{name} {backend} {length}"] = partial(f, x)
                calls[f"{name} {backend} {length} gradient"] = partial(chad.value_and_grad(f), x)
            times = list(timing.interleaved(calls, rounds).values())
            short, short_gradient, long, long_gradient = (each.median() for each in times)
            ratios = (long / short, long_gradient / short_gradient, long_gradient / long)
            cells = (f"{each:.1f}" for each in ratios)
            timing.print_row(name, backend, f"{n:,}", timing.milliseconds(times[0]), *cells)
            yield from times


def recurrent(xp, start, inputs, weight):
    return jax.lax.scan(lambda h, x: (jnp.tanh(h @ weight + x), None), start, inputs)[0].sum()


def process(xp, p, x, y):
    k = jnp.exp(p[0] - 0.5 * ((x[:, None] - x) / p[1]) ** 2) + jnp.exp(p[2]) * jnp.eye(len(x))
    factor = jnp.linalg.cholesky(k)
    z = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
    return 0.5 * z @ z + jnp.log(jnp.diag(factor)).sum()


def against_jax(rounds):
    model, normal = chad.load(PROGRAMS / "models.ad"), RANDOM.normal
    network = [normal(size=(64, 64)), normal(size=(512, 64, 64)), normal(size=(64, 64)) / 8]
    points = [np.array([0.1, 0.7, -2.0]), normal(size=1000), normal(size=1000)]
    timing.print_head("Value and gradient", "JAX, ms", "native / JAX", "numpy / JAX", "jax / JAX")
    for name, peer, arguments, active in (
        ("recurrent", recurrent, network, 3),
        ("process_by_cholesky", process, points, 1),
        ("process_by_solve", process, points, 1),
    ):
        calls = {f"{name} JAX": peers.with_jax(peer, arguments, active)}
        wanted = jax.tree.leaves(calls[f"{name} JAX"]())
        for backend, place in (("native", np.asarray), ("numpy", np.asarray), ("jax", jnp.asarray)):
            step = chad.value_and_grad(getattr(model, name), tuple(range(active)), backend=backend)
            call = calls[f"{name} {backend}"] = partial(finished, step, *map(place, arguments))
            for pair in zip(jax.tree.leaves(call()), wanted, strict=True):
                np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-9)
        theirs, *ours = timing.interleaved(calls, rounds).values()
        ratios = (f"{each.median() / theirs.median():.2f}" for each in ours)
        timing.print_row(name, timing.milliseconds(theirs), *ratios)
        yield from (theirs, *ours)


def ring(backend, checkpoint, steps=10_000):
    f = chad.load(PROGRAMS / "models.ad").ring
    step = chad.value_and_grad(f, (0, 1), backend=backend, checkpoint=checkpoint)
    return partial(step, np.random.default_rng(7).normal(size=10_000), 0.01, steps)


def checkpoints(rounds):
    timing.print_head("10,000 steps of 10,000 floats", "Added memory, MB", "Time, ms", "Ratio")
    for backend in LENGTHS:
        calls = {f"ring {backend} {each}": ring(backend, each) for each in (False, True)}
        times = list(timing.interleaved(calls, min(rounds, 3)).values())
        for checkpoint, benchmark in zip((False, True), times, strict=True):
            ring(backend, checkpoint, 100)()  # fills the cache of native code
            # The baseline is the same program at 100 steps, so that compiling is not counted.
            base, peak = (
                timing.peak_of_process(f"import loops; loops.ring{(backend, checkpoint, steps)}()")
                for steps in (100, 10_000)
            )
            timing.print_row(
                backend + ", checkpoint" * checkpoint,
                f"{(peak - base) / 1e6:.0f}",
                timing.milliseconds(benchmark),
                f"{benchmark.median() / times[0].median():.2f}",
            )
        yield from times


def budget(rounds):
    titles = ("10³ steps, µs a step", "10⁵ steps, µs a step", "Ratio", "Peak at 10⁵, MB")
    timing.print_head("10,000 floats under a cap of 2 GB", *titles)
    for name in (each.__name__ for each in stepping.LOOPS):
        code = f"import programs.stepping as it; it.print_time_per_step(it.{name}, %d)"
        runs = [
            [timing.python("-c", code % steps).split() for steps in (1000, 100_000)]
            for _ in range(rounds)
        ]
        (short, _), (long, peak) = np.median(np.array(runs, float), axis=0)
        cells = (f"{1e6 * each:.1f}" for each in (short, long))
        timing.print_row(name, *cells, f"{long / short:.2f}", f"{peak / 1e6:.0f}")
    return ()


if __name__ == "__main__":
    timing.main("loops", __doc__, growth, against_jax, checkpoints, budget)
