"""What an optimiser adds to its gradient, training beside PyTorch, and the large factorisations."""

import importlib.util
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import timing

import chad

EXAMPLES = Path(__file__).parent.parent / "examples"
digits, low_rank = (runpy.run_path(str(EXAMPLES / f"{name}.py")) for name in ("digits", "low_rank"))


def adam_step(rounds):
    timing.print_head("Model", "Gradient, ms", "A step of `fit` / that", "With `Adam.step` / that")
    models = {
        "digits, all rows": (
            digits["model"].loss,
            [digits[each] for each in ("start", "images", "labels")],
            1,
            500,
        )
    }
    for m, n, rank in [(128, 256, 4), (128, 256, 32), (1024, 2048, 32)]:
        models[f"low rank {m} {n} {rank}"] = (
            low_rank["loss"],
            low_rank["problem"](m, n, rank),
            2,
            4_000_000 // (m * rank) + 100,
        )
    for name, (loss, arguments, active, steps) in models.items():
        wrt = tuple(range(active))
        gradient = partial(chad.value_and_grad(loss, wrt, backend="native"), *arguments)
        calls = {
            f"{name}: gradient": gradient,
            f"{name}: fit": partial(
                chad.fit, loss, *arguments, wrt=wrt, steps=steps, lr=1e-3, progress=False
            ),
            f"{name}: Adam": partial(by_hand, chad.Adam(1e-3), tuple(arguments[:active]), gradient),
        }
        alone, fitted, stepped = times = list(timing.interleaved(calls, rounds).values())
        ratios = fitted.median() / steps / alone.median(), stepped.median() / alone.median()
        timing.print_row(name, timing.milliseconds(alone), *(f"{each:.2f}" for each in ratios))
        yield from times


def by_hand(adam, params, gradient):
    return adam.step(params, gradient()[1])


def in_torch(steps=2000):
    import torch

    images, labels = (
        torch.from_numpy(digits[each][digits["train"]]) for each in ("images", "labels")
    )
    w1, b1, w2, b2 = params = [
        torch.tensor(each, requires_grad=True) for each in digits["start"].values()
    ]
    adam, linear = torch.optim.Adam(params, 0.01, fused=True), torch.nn.functional.linear
    order = torch.cat([torch.randperm(len(labels)) for _ in range(steps * 64 // len(labels) + 1)])
    for rows in order[: steps * 64].view(steps, 64):
        adam.zero_grad()
        scores = linear(linear(images[rows], w1, b1).relu(), w2, b2)
        torch.nn.functional.cross_entropy(scores, labels[rows]).backward()
        adam.step()


def training(rounds):
    calls = {"chad": digits["trained"]}
    if importlib.util.find_spec("torch"):
        calls["PyTorch"] = in_torch
    times = timing.interleaved(calls, rounds)
    timing.print_head("Digits, 2,000 steps of 64 rows", "Time, ms")
    for name, each in times.items():
        timing.print_row(name, timing.milliseconds(each))
    return times.values()


def factorisations(rounds):
    timing.print_head("Size and rank", "Start", "Optimum", "Adam above it", "L-BFGS above it")
    loss = low_rank["loss"]
    for size in low_rank["SMALL"] + low_rank["LARGE"]:
        arguments = low_rank["problem"](*size)
        best, fit = (
            low_rank["optimum"](arguments[2], size[2]),
            partial(chad.fit, loss, *arguments, wrt=(0, 1), progress=False),
        )
        found = np.array([fit(lr=0.03, steps=1500).value, fit(optimizer="lbfgs").value]) / best - 1
        cells = [f"{each:,.0f}" for each in (loss(*arguments), best)] + [
            f"{each:.3%}" for each in found
        ]
        timing.print_row(" ".join(map(str, size)), *cells)
    return []


if __name__ == "__main__":
    timing.main("fitting", __doc__, adam_step, training, factorisations)
