"""A robust regression with Student's t, in SciPy and in an expert's JAX."""

import jax
import jax.numpy as jnp
import jax.scipy.stats
import numpy as np
import scipy.stats

jax.config.update("jax_enable_x64", True)


def loss(theta, features, observed):
    scale, df = np.exp(theta[-2]), np.exp(theta[-1])
    return -scipy.stats.t.logpdf(observed, df, features @ theta[:-2], scale).sum()


def jax_loss(theta, features, observed):
    scale, df = jnp.exp(theta[-2]), jnp.exp(theta[-1])
    return -jax.scipy.stats.t.logpdf(observed, df, features @ theta[:-2], scale).sum()


def case(rows=10_000, columns=10):
    """Return both losses, and their arguments. `theta` ends with the log scale and the log `df`."""
    generator = np.random.default_rng(0)
    features, truth = generator.normal(size=(rows, columns)), generator.normal(size=columns)
    observed = features @ truth + 0.5 * generator.standard_t(4, rows)
    theta = np.append(0.9 * truth, np.log([0.7, 5.0]))
    return loss, jax_loss, (theta, features, observed)
