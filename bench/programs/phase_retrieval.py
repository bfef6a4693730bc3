"""Fit the phase of a 256 by 256 field to the intensity of its Fourier transform."""

import jax.numpy as jnp
import numpy as np


def loss(phase, amplitude, measured):
    field = np.fft.fft2(amplitude * np.exp(1j * phase), norm="ortho")
    return np.sum((np.abs(field) ** 2 - measured) ** 2)


def jax_loss(phase, amplitude, measured):
    field = jnp.fft.fft2(amplitude * jnp.exp(1j * phase), norm="ortho")
    return jnp.sum((field.real**2 + field.imag**2 - measured) ** 2)


def case():
    return loss, jax_loss, tuple(np.random.default_rng(0).uniform(size=(3, 256, 256)))
