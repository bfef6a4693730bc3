"""Compare a compiled function of arrays with what CPython gives for it."""

import numpy as np
from support import assert_close, central_difference, directions_for, float_positions, inner_product

import chad


def weighed(values):
    """Return a loss to which each element matters in its own way. NaN counts as a number."""
    flat = np.ravel(values)
    return np.sum(np.where(np.isnan(flat), 3.0, np.sin(flat + np.arange(len(flat)))))


def check(function, *arguments, backend="numpy"):
    """Check the function's array, and the gradient of a loss on it by all float arguments."""

    def loss(arguments):
        values = function(*arguments)
        return weighed(values), values

    gradients, values = chad.grad(loss, has_aux=True, backend=backend)(arguments)
    assert_close(values, function(*arguments))
    directions = directions_for(arguments)
    slope = inner_product([gradients[k] for k in float_positions(arguments)], directions)
    wanted = central_difference(lambda *moved: loss(moved)[0], arguments, directions, 1e-7)
    assert_close(slope, wanted, 1e-5)
