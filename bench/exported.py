"""Value plus gradient from exported NumPy code, beside PyTorch's eager gradient."""

import argparse
import importlib.util
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import peers
import timing

import chad

PROGRAMS = Path(__file__).parent / "programs"
SPELLINGS = ("by_index", "by_arrays")


def exported(function):
    """Export a function, and return what its text defines."""
    space = {}
    exec(chad.export(function), space)
    return space[function.__name__]


def contenders(workload, spellings):
    """Return each call to time. Ours are first checked against PyTorch's."""
    objective, arguments, active = peers.inputs(*workload)
    calls = {"PyTorch": peers.with_torch(objective, arguments, active)}
    value, gradients = calls["PyTorch"]()
    model = chad.load(PROGRAMS / f"{workload[0]}.ad")
    for spelling in spellings:
        step = chad.value_and_grad(getattr(model, spelling), tuple(range(active)))
        calls[spelling] = partial(exported(step), *arguments)
        ours, our_gradients = calls[spelling]()
        for found, tensor in zip((ours, *our_gradients), (value, *gradients), strict=True):
            wanted = tensor.detach().numpy()
            np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-9 * np.abs(wanted).max())
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="names of workloads")
    parser.add_argument("--spellings", nargs="+", default=SPELLINGS, choices=SPELLINGS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not importlib.util.find_spec("torch"):
        print("PyTorch is not installed, so this is skipped.")
        return
    timing.print_head("Workload", "PyTorch, ms", *(f"{it} / PyTorch" for it in options.spellings))
    ratios, records = {each: [] for each in options.spellings}, []
    for workload in peers.WORKLOADS:
        if options.only and workload[0] not in options.only:
            continue
        title = " ".join(map(str, workload))
        calls = contenders(workload, options.spellings)
        named = {f"{title}: {who}": call for who, call in calls.items()}
        theirs, *ours = times = list(timing.interleaved(named, options.rounds).values())
        records += times
        for spelling, each in zip(options.spellings, ours, strict=True):
            ratios[spelling].append(each.median() / theirs.median())
        cells = (f"{each[-1]:.2f}" for each in ratios.values())
        timing.print_row(title, timing.milliseconds(theirs), *cells)
    means = (f"{statistics.geometric_mean(each):.2f}" for each in ratios.values())
    timing.print_row("Geometric mean", "", *means)
    timing.save("exported", records)


if __name__ == "__main__":
    main()
