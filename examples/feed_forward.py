"""One network's gradient three ways: unsimplified, simplified, and by JAX from its own version."""

from pathlib import Path

import jax
import numpy as np

import chad


def in_jax(w1, b1, w2, x, y):
    return ((jax.numpy.tanh(x @ w1 + b1) @ w2.T - y) ** 2).mean()


loss, wrt = chad.load(Path(__file__).with_suffix(".ad")).loss, (0, 1, 2)
ours = [chad.grad(loss, wrt, simplify=False), chad.grad(loss, wrt)]
normal = np.random.default_rng(0).normal

gaps = []
for batch in (1, 7):
    arguments = [normal(size=each) for each in ((3, 4), 4, (2, 4), (batch, 3), (batch, 2))]
    with jax.enable_x64(True):
        wanted = jax.device_get(jax.grad(in_jax, wrt)(*arguments))
    for gradient in ours:
        gaps += [np.abs(a - b).max() for a, b in zip(gradient(*arguments), wanted, strict=True)]
print(f"the largest gap from JAX is {max(gaps):.0e}")
