"""Value plus gradient, beside hand-vectorised JAX and PyTorch, in several spellings."""

import argparse
import importlib.util
import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path

import jax
import numpy as np
import peers
import timing

import chad

PROGRAMS = Path(__file__).parent / "programs"
SPELLINGS = [
    "by_index",
    "swapped",
    "with_dot",
    "triangular",
    "with_accum",
    "by_coordinate",
    "by_arrays",
]
RIVALS = {"auto": "the faster", "numpy": "PyTorch", "jax": "JAX"}


def finished(step, *arguments):
    return jax.block_until_ready(step(*arguments))


def contenders(workload, options, with_torch):
    """Return each call to time, by (who, spelling). Ours are first checked against JAX."""
    objective, arguments, active = peers.inputs(*workload)
    tolerance = 1e-3 if options.f32 else 1e-9
    if options.f32:
        arguments = [
            each.astype(np.float32) if each.dtype.kind == "f" else each for each in arguments
        ]
    calls = {("JAX", ""): peers.with_jax(objective, arguments, active)}
    if with_torch:
        calls["PyTorch", ""] = peers.with_torch(
            objective, arguments, active, "cuda" if options.gpu else "cpu"
        )
    expected = jax.tree.leaves(calls["JAX", ""]())
    model = chad.parse(
        (PROGRAMS / f"{workload[0]}.ad").read_text().replace("f64", "f32" if options.f32 else "f64")
    )
    # Like the peer, the jax back end starts from arrays that are on the device already.
    placed = [jax.numpy.asarray(each) for each in arguments]
    for spelling in (each for each in options.spellings if hasattr(model, each)):
        for backend in options.backends:
            step = chad.value_and_grad(
                getattr(model, spelling), tuple(range(active)), backend=backend
            )
            calls[backend, spelling] = (
                partial(finished, step, *placed) if backend == "jax" else partial(step, *arguments)
            )
            calls[backend, spelling]()  # from its second call on, `auto` runs native code
            for found, wanted in zip(
                jax.tree.leaves(calls[backend, spelling]()), expected, strict=True
            ):
                np.testing.assert_allclose(
                    found, wanted, rtol=10 * tolerance, atol=tolerance * np.abs(wanted).max()
                )
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="names of workloads")
    parser.add_argument("--spellings", nargs="+", default=SPELLINGS)
    parser.add_argument("--backends", nargs="+", default=list(RIVALS), choices=RIVALS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--gpu", action="store_true", help="larger workloads, on an NVIDIA GPU")
    parser.add_argument("--f32", action="store_true")
    options = parser.parse_args()
    if options.gpu and jax.default_backend() != "gpu":
        parser.error("JAX finds no GPU")
    print(jax.devices()[0].device_kind, "in f32" if options.f32 else "in f64")
    with_torch = importlib.util.find_spec("torch") is not None
    with_torch = with_torch and (
        not options.gpu or importlib.import_module("torch").cuda.is_available()
    )
    if not with_torch:
        print("PyTorch is not installed for this device, so it is skipped.")
    timing.print_head(
        "Workload",
        "Spelling",
        "PyTorch, ms",
        "JAX, ms",
        *(f"{each} / {RIVALS[each]}" for each in options.backends),
    )
    ratios, records = defaultdict(lambda: defaultdict(dict)), []
    for workload in (
        each
        for each in (peers.FOR_GPU if options.gpu else peers.WORKLOADS)
        if not options.only or each[0] in options.only
    ):
        title = " ".join(map(str, workload))
        calls = contenders(workload, options, with_torch)
        named = {
            f"{title}: {who} {spelling}".strip(): call for (who, spelling), call in calls.items()
        }
        times = dict(zip(calls, timing.interleaved(named, options.rounds).values(), strict=True))
        records += times.values()
        peer_times = [each for (_, spelling), each in times.items() if not spelling]
        times["the faster", ""] = min(peer_times, key=lambda each: each.median())
        for spelling in dict.fromkeys(spelling for _, spelling in calls if spelling):
            cells = [
                timing.milliseconds(times[rival, ""]) if (rival, "") in times else ""
                for rival in ("PyTorch", "JAX")
            ]
            for backend in options.backends:
                ours, theirs = times.get((backend, spelling)), times.get((RIVALS[backend], ""))
                if ours and theirs:
                    ratios[backend][title][spelling] = ours.median() / theirs.median()
                    cells.append(f"{ratios[backend][title][spelling]:.2f}")
                else:
                    cells.append(f"{timing.milliseconds(ours)} ms" if ours else "")
            timing.print_row(title, spelling, *cells)
    timing.save("against_peers", records)
    print()
    for backend, table in ratios.items():
        first = [next(iter(row.values())) for row in table.values()]
        worst = [max(row.values()) for row in table.values()]
        print(
            f"{backend} / {RIVALS[backend]}: geometric mean {statistics.geometric_mean(first):.2f};"
            f" with the slowest spelling of each, {statistics.geometric_mean(worst):.2f}"
            f" and at most {max(worst):.2f}"
        )


if __name__ == "__main__":
    main()
