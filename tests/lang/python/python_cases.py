"""The table of Python functions that must give what CPython gives, and arguments for them."""

import numpy as np

CASES = {}
X = np.array([0.31, -0.84, 1.57, 0.12, -0.45, 0.93])
Y = np.array([0.72, 0.45, -0.13, 1.21, 0.66, -0.38])
M = np.random.default_rng(3).normal(size=(4, 3))
PAIRS = np.array([[0, 1], [2, -1], [3, 0], [0, 1], [1, 2]])


def case(*arguments):
    def register(function):
        CASES[function.__name__] = (function, arguments)
        return function

    return register
