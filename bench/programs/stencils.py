"""Functions on a grid whose derivatives have five entries in a row."""

import numpy as np


def bratu(u):
    grid = np.pad(u, 1)
    around = grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]
    return around - 4 * u + 1e-4 * np.exp(u)


def bratu_in_place(u):
    found, inside = u.copy(), u[1:-1, 1:-1]
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    found[1:-1, 1:-1] = around - 4 * inside + 1e-4 * np.exp(inside)
    return found


def membrane(u):
    down, right = np.diff(u, axis=0), np.diff(u, axis=1)
    return np.sum(np.sqrt(1 + down**2)) + np.sum(np.sqrt(1 + right**2))


def misfit(u):
    return np.sum(bratu(u) ** 2)


def grid_of(unknowns):
    side = round(unknowns**0.5)
    return np.random.default_rng(0).normal(size=(side, side))
