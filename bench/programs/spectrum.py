"""A loss on the eigenvalues and the eigenvectors of a symmetric matrix.

It tunes the couplings of a network of oscillators, so that the lowest frequencies meet their
targets while the occupied modes stay away from the exposed sites.
"""

import jax.numpy as jnp
import numpy as np

SIZE, MODES = 200, 10


def loss(couplings, energies, targets, exposure):
    values, vectors = np.linalg.eigh((couplings + couplings.T) / 2 + np.diag(energies))
    weights = 1 / (1 + np.exp(values))
    density = vectors**2 @ weights
    return np.sum((values[:MODES] - targets) ** 2) + exposure @ density**2


def jax_loss(couplings, energies, targets, exposure):
    values, vectors = jnp.linalg.eigh(couplings + jnp.diag(energies))  # which symmetrises
    weights = 1 / (1 + jnp.exp(values))
    density = vectors**2 @ weights
    return jnp.sum((values[:MODES] - targets) ** 2) + exposure @ density**2


def case():
    """Return the loss, the same in JAX, and their arguments."""
    random = np.random.default_rng(0)
    couplings = random.normal(size=(SIZE, SIZE)) / np.sqrt(SIZE)
    arguments = couplings, np.linspace(-1, 1, SIZE), np.linspace(-3, -2, MODES), random.random(SIZE)
    return loss, jax_loss, arguments
