"""Heat conduction on a grid of 100 by 100 cells, with a slope by the conductivity of each."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve

SIDE = 100


def stiffness(conductivity, left, right):
    """Return the five-point matrix. Each cell also loses a little heat to its surroundings."""
    flow, cells = (conductivity[left] + conductivity[right]) / 2, np.arange(len(conductivity))
    rows = np.concatenate([left, right, left, right, cells])
    columns = np.concatenate([left, right, right, left, cells])
    entries = np.concatenate([flow, flow, -flow, -flow, np.full(len(cells), 0.01)])
    return sparse.csc_array((entries, (rows, columns)))


def loss(log_conductivity, left, right, heat, measured):
    temperature = spsolve(stiffness(np.exp(log_conductivity), left, right), heat)
    return np.sum((temperature - measured) ** 2)


def by_hand(log_conductivity, left, right, heat, measured):
    conductivity, count = np.exp(log_conductivity), len(heat)
    factors = splu(stiffness(conductivity, left, right))
    temperature = factors.solve(heat)
    error = temperature - measured
    adjoint = factors.solve(2 * error, "T")
    d_flow = (adjoint[right] - adjoint[left]) * (temperature[left] - temperature[right])
    d_conductivity = (np.bincount(left, d_flow, count) + np.bincount(right, d_flow, count)) / 2
    return error @ error, d_conductivity * conductivity


def case():
    """Return the loss, its value and gradient written by hand, and the arguments of both."""
    generator, cells = np.random.default_rng(0), np.arange(SIDE**2).reshape(SIDE, SIDE)
    left = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    right = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    log_conductivity, heat, measured = generator.normal(size=(3, SIDE**2))
    return loss, by_hand, (log_conductivity / 2, left, right, heat, measured)
