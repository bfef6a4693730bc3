"""Factorise a random matrix, and compare with the SVD's optimum. `--large` adds the large sizes."""

import sys
from pathlib import Path

import numpy as np

import chad

SMALL = [(128, 256, rank) for rank in (4, 8, 16, 32)]
LARGE = [(1024, 2048, rank) for rank in (4, 32)]
loss = chad.load(Path(__file__).with_suffix(".ad")).loss


def problem(m, n, rank):
    random = np.random.default_rng(0)
    return [
        random.uniform(-1, 1, each).astype(np.float32) for each in ((m, rank), (n, rank), (m, n))
    ]


def optimum(c, rank):
    """Return the least loss: the sum of the squares of the singular values past `rank`."""
    return np.sum(np.linalg.svd(c.astype(float), compute_uv=False)[rank:] ** 2)


if __name__ == "__main__":
    for m, n, rank in SMALL + LARGE * ("--large" in sys.argv):
        a, b, c = problem(m, n, rank)
        found = chad.fit(loss, a, b, c, wrt=("a", "b"), optimizer="adam", lr=0.03, steps=1500)
        fall = f"from {loss(a, b, c):.0f} to {found.value:.0f}"
        print(f"{m}x{n} at rank {rank}: {fall}, and the optimum is {optimum(c, rank):.0f}")
