"""Python loops beside their .ad versions, and the costs of passing arrays and of a prologue."""

import importlib.util
import statistics
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import peers
import scipy.interpolate
import timing
from programs import in_python

import chad


def workloads(rounds):
    timing.print_head("Workload", ".ad, ms", "Python / .ad")
    ratios = []
    for workload in peers.WORKLOADS:
        title, (_, arguments, active) = " ".join(map(str, workload)), peers.inputs(*workload)
        model = chad.load(Path(__file__).parent / "programs" / f"{workload[0]}.ad")
        calls = {
            f"{title}: {name}": partial(
                chad.value_and_grad(f, tuple(range(active)), backend="native"), *arguments
            )
            for name, f in ((".ad", model.by_index), ("Python", getattr(in_python, workload[0])))
        }
        for wanted, found in zip(
            *(jax.tree.leaves(each()) for each in calls.values()), strict=True
        ):
            np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-9 * np.abs(wanted).max())
        written, read = times = list(timing.interleaved(calls, 2 * rounds).values())
        ratios.append(read.median() / written.median())
        timing.print_row(title, timing.milliseconds(written), f"{ratios[-1]:.2f}")
        yield from times
    print(
        f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, and at most {max(ratios):.2f}"
    )


def first(x):
    return x[0]


def doubled(x):
    return 2 * np.asarray(x)


def conversions(rounds):
    jax.config.update("jax_enable_x64", True)
    x, native = np.arange(100_000.0), partial(chad.compile, backend="native")
    calls = {
        "list in": partial(native(first), x.tolist()),
        "NumPy in": partial(native(first), x),
        "JAX in": partial(native(first), jax.numpy.asarray(x)),
        "NumPy in and out": partial(native(doubled), x),
    }
    through_jax = partial(jax.jit(chad.to_jax(native(doubled))), jax.numpy.asarray(x))
    calls["JAX in and out, by `to_jax`"] = lambda: through_jax().block_until_ready()
    if importlib.util.find_spec("torch"):
        import torch

        calls["PyTorch in"] = partial(native(first), torch.from_numpy(x))
        calls["PyTorch in and out, by `to_torch`"] = partial(
            chad.to_torch(native(doubled)), torch.from_numpy(x)
        )
    timing.print_head("100,000 floats, which are 800 kB", "Time, µs", "Allocated, kB")
    times = timing.interleaved(calls, rounds)
    for name, call in calls.items():
        timing.print_row(
            name, f"{1e6 * times[name].median():.1f}", f"{timing.peak_bytes(call) / 1000:.0f}"
        )
    return times.values()


def _draws(generator):
    return generator.normal(size=8)


def _counts(labels):
    return np.unique_counts(labels).counts


def _nodes(order):
    return np.polynomial.legendre.leggauss(order)[0]


def _columns(table):
    return (table["x"] - table.y).values


def _on_a_spline(spline):
    return spline(np.linspace(0.0, 1.0, 8))


def _given(w, x):
    return np.sum(np.tanh(w * x))


def _after(host):
    return lambda w, operand: _given(w, host(operand))


def prologues(rounds):
    """Time a gradient that runs code in CPython, beside that code and a gradient without it."""
    x = np.arange(8.0)
    cases = {
        "A random draw": (_draws, np.random.default_rng(0)),
        "`np.unique_counts` of text": (_counts, np.array(list("abcdabca"))),
        "Quadrature nodes": (_nodes, 8),
        "Two columns of a DataFrame": (_columns, pd.DataFrame({"x": x, "y": x**2})),
        "A SciPy spline, on data": (_on_a_spline, scipy.interpolate.CubicSpline(x, x**2)),
    }
    timing.print_head("Runs in CPython", "Apart, µs", "In one function, µs", "Added, µs")
    for title, (host, operand) in cases.items():
        bare, whole = (chad.grad(each, backend="native") for each in (_given, _after(host)))
        calls = {
            f"{title}: apart": lambda bare=bare, host=host, it=operand: bare(0.5, host(it)),
            f"{title}: whole": lambda whole=whole, it=operand: whole(0.5, it),
        }
        times = timing.interleaved(calls, 2 * rounds).values()
        apart, together = (1e6 * each.median() for each in times)
        timing.print_row(title, f"{apart:.1f}", f"{together:.1f}", f"{together - apart:.1f}")
        yield from times


if __name__ == "__main__":
    timing.main("from_python", __doc__, workloads, conversions, prologues)
