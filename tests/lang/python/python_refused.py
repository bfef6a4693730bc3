"""Python functions that must be refused, at the line that is marked, with those words."""

import math

import numpy as np
import scipy.linalg

REFUSED = []
MANY = 10_000  # too many steps to unroll, so CPython cannot decide anything in them


def refused(words):
    def register(function):
        REFUSED.append((function, words))
        return function

    return register


@refused("reaches `scipy.linalg.schur`.*custom_vjp")
def unknown_function(x):
    return scipy.linalg.schur(np.outer(x, x))[0][0]  # here


@refused("`cumsun`.*did you mean `cumsum`")
def unknown_method(x):
    return x.cumsun()[0]  # here


@refused("`order` of .* is not supported")
def unknown_option(x):
    return np.sort(x, order="x")[0]  # here


@refused("a result must be numbers and arrays")
def generates(x):  # here
    yield x[0]


@refused("set")
def sets(x):
    return sum({x[0], x[1]})  # here


@refused("recursion as a loop")
def recurses(x):
    return x[0] if x[0] > 900 else recurses(x + 1)  # here


@refused("neither true nor false.*np.where")
def tests_an_array(x):
    if x > 0:  # here
        return x[0]
    return 0.0


@refused("index must be an integer.*//")
def halves(x):
    return x[len(x) / 2]  # here


@refused("`y` is not the same kind of value on both sides")
def changes_rank(x):
    total = 0.0
    for _ in range(MANY):
        y = x
        if total > 2:
            y = x[0]
        total += np.sum(y)  # here
    return total


@refused("share memory.*copy")
def alias_by_branch(x):
    a, b = x + 1, x + 2
    c = a if x[0] > 0 else b
    c[0] = 5
    return a[0]  # here


@refused("share memory.*copy")
def alias_by_reshape(x):
    a = x + 1
    b = a.reshape(2, 3)
    a[0] = 5
    return b[0, 0]  # here


@refused("share memory.*copy")
def alias_by_loop(x):
    old = new = x + 1
    for v in x:
        old = new = new * v
    new[0] = 5
    return old[0]  # here


@refused("append a `.copy")
def keeps_a_changing_array(x):
    state, path = x.copy(), []
    for k in range(MANY):  # here
        state += k
        path.append(state)
    return np.sum(np.array(path))


@refused("changes what it runs over")
def changes_under_a_generator(x):
    a = x.copy()
    for i, v in enumerate(a[j] for j in range(len(a) - 1)):  # here
        a[i + 1] += v
    return a[-1]


@refused("right side changes the array")
def changes_its_own_target(x):
    def bumped():
        x[0] += 1
        return 2.0

    x[0] += bumped()  # here
    return x[0]


@refused("share memory")
def changes_under_a_diagonal(x):
    a = np.outer(x, x)
    diagonal = np.diag(a)
    a[0, 0] = 7
    return diagonal[0]  # here


@refused("only compare numbers")
def sorts_pairs(x):
    return sorted(zip(x, -x, strict=True))[0][1]  # here


@refused("no 64-bit integer")
def truncates_a_huge_float(x):
    return x[0] * int(1e30 * x[0])  # here


@refused("used up.*list")
def reads_a_generator_twice(x):
    squares = (v * v for v in x)
    return max(squares) + sum(squares)  # here


@refused("no arithmetic.*np.array")
def subtracts_lists(x):
    return sum([x[0]] - [x[1]])  # here


@refused("bits.*//")
def shifts(x):
    return sum(x[k % 4 ^ 1] for k in range(MANY))  # here


@refused("int64.*make it with floats")
def adds_floats_to_integers(x):
    total = np.zeros(len(x), int)
    total += x  # here
    return total.sum()


@refused("does not fit 64 bits")
def overflows(x):
    product = 1
    for k in range(1, 5 * len(x)):
        product *= k  # here
    return x[0] / product


@refused("changes size")
def grows(x):
    for _ in range(MANY):  # here
        x = np.diff(x, prepend=x[:2])
    return x.sum()


@refused("`later` is read before")
def unassigned(x):
    if x[0] > 9:
        later = 1.0
    return x[0] * later  # here


@refused("`maths` is not defined; did you mean `math`")
def misspelled(x):
    return math.sin(x[0]) + maths.cos(x[0])  # noqa: F821  # here


@refused("out of bounds")
def beyond_a_slice(x):
    return x[:3][4]  # here


@refused("ValueError.*too small")
def raises(x):
    if x[0] < 9:
        raise ValueError("too small")  # here
    return x[0]


@refused("a size cannot be negative")
def negative_size(x):
    return x[0] + np.ones(len(x) - 7).sum()  # here


@refused("may share memory")
def writes_through_either_name(x):
    b = x * 2
    a = b if x[0] > -9 else x * 3
    if x[1] > 9:
        a[0] = 1.0
    else:
        b[0] = 7.0
    return a[0]  # here
