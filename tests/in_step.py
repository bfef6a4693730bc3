"""Call a compiled gradient and CPython side by side, on twins of the same arguments."""

import copy
import inspect

import numpy as np
from support import assert_close

import chad

W = np.array([0.7, -1.3, 2.1])
POINTS = (W, W + 0.25, -W, W[::-1] * 1.5, W)


def assert_in_step(function, *rest, points=POINTS, backend="numpy"):
    """Check the value and the gradient of each call. Both twins keep their earlier effects."""
    step, ours, theirs = (
        chad.value_and_grad(function, backend=backend),
        *map(copy.deepcopy, (rest, rest)),
    )
    for point in points:
        changes = [
            float(function(point + sign * way, *copy.deepcopy(theirs))) * sign / 2e-6
            for way in 1e-6 * np.eye(len(point))
            for sign in (1, -1)
        ]
        value, gradient = step(point.copy(), *ours)
        assert_close(value, function(point.copy(), *theirs))
        assert_close(gradient, np.reshape(changes, (-1, 2)).sum(axis=1), 2e-5)
    return ours, theirs


def cases_of(space):
    """Return a module's functions whose first parameter is `w`, to parametrise a test with."""
    functions = [
        each for name, each in space.items() if inspect.isfunction(each) and name[0] != "_"
    ]
    return [each for each in functions if each.__code__.co_varnames[:1] == ("w",)]
