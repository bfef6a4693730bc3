"""Check the gradients of attention, and of its last step alone, at two sequence lengths."""

from pathlib import Path

import numpy as np

import chad

BATCH, ENCODER, DECODER, ATTENTION = 10, 20, 25, 30
model = chad.load(Path(__file__).with_suffix(".ad"))
normal = np.random.default_rng(0).normal
weights = [normal(0, 0.2, (ATTENTION, *rest)) for rest in ([ENCODER], [DECODER], [])]

reports = []
for length in (17, 40):  # one gradient program serves both
    encoded, decoder = normal(size=(BATCH, length, ENCODER)), normal(size=(BATCH, DECODER))
    # The results are arrays, so each check draws a random cotangent.
    reports += [
        chad.gradcheck(model.attention, *weights, encoded, decoder, tolerance=1e-7),
        chad.gradcheck(model.reduction, normal(size=(BATCH, length)), encoded, tolerance=1e-7),
    ]
print(*reports, sep="\n")
