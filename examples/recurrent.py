"""Check the gradients of a recurrent network, as a loop and unrolled: 4 steps, 5x5 weights."""

from pathlib import Path

import numpy as np

import chad

model = chad.load(Path(__file__).with_suffix(".ad"))
normal = np.random.default_rng(0).normal
cell = {"w": normal(0, 0.5, (5, 5)), "u": normal(0, 0.5, (5, 5)), "b": normal(size=5)}
arguments = cell, normal(size=5), normal(size=(4, 5))

reports = [chad.gradcheck(f, *arguments, tolerance=1e-7) for f in (model.looped, model.unrolled)]
print(*reports, sep="\n")
