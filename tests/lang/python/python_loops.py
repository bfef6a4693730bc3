"""Python functions with loops and branches, as people write them. Each comes with its arguments."""

import functools
import math
from math import sqrt

import numpy as np
from python_cases import PAIRS, M, X, Y, case


@case(X, Y)
def dot_product(x, y):
    total = 0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@case(M, PAIRS)
def pair_energy(pos, pairs):
    total = 0.0
    for k in range(len(pairs)):
        total += np.sum((pos[pairs[k, 0]] - pos[pairs[k, 1]]) ** 2)
    return total


@case(M)
def lennard_jones(pos):
    n, energy = pos.shape[0], 0.0
    for i in range(n):
        for j in range(i + 1, n):
            r = sqrt(sum((pos[i, a] - pos[j, a]) ** 2 for a in range(3)))
            energy = energy + 4 * (r**-12 - r**-6)
    return energy


@case(X)
def rosenbrock(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


@case(X, 0.7)
def horner(coefficients, t):
    y = 0.0
    for c in reversed(coefficients):
        y = y * t + c
    return y


@case(2.0)
def newton(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = 0.5 * (x + a / x)
    return x


@case(0.8)
def series_with_break(x):
    term = total = 1.0
    for k in range(1, 1_000_000):
        term *= x / k
        total += term
        if abs(term) < 1e-14:
            break
    return total


@case(X)
def skips(x):
    total = 0.0
    for i, v in enumerate(x, start=1):
        if v < 0:
            continue
        root = math.sqrt(v)
        total += root / i
    return total


@case(X)
def first_negative(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] * x[j] < -0.1:
                return x[i] ** 2 * x[j]
    return x[0]


@case(X)
def loop_else(x):
    for v in x:
        if v > 100:
            found = v
            break
    else:
        found = x.sum()
    return found**2


@case(1.3)
def while_true(x):
    steps = 0
    while True:
        x = math.cos(x)
        steps += 1
        if steps >= 7:
            return x * steps


@case(X)
def huber(residuals, delta=0.5):
    loss = 0.0
    for r in residuals:
        if abs(r) <= delta:
            loss += 0.5 * r**2
        elif r > 0:
            loss += delta * (r - 0.5 * delta)
        else:
            loss -= delta * (r + 0.5 * delta)
    return loss / len(residuals)


@case(X, Y)
def zipped(x, y):
    return sum([a * math.exp(b) for a, b in zip(x, y, strict=True) if -1 < a < 1])


@case(X)
def strides(x):
    total = 0.0
    for i in range(len(x) - 1, 0, -2):
        total += x[i] * x[i - 1] * x[-1]
    for i in range(0, len(x), 3):
        total += x[i - 1] ** 3
    return total


@case(M, X[:3])
def matvec(a, x):
    out = np.empty(a.shape[0])
    for i in range(a.shape[0]):
        out[i] = 0.0
        for j in range(a.shape[1]):
            out[i] += a[i][j] * x[j]
    return np.tanh(out).sum()


@case(M)
def table_and_scratch(a):
    n, m = a.shape
    table, row = np.zeros((m, n)), np.ones(m)
    for i in range(n):
        for j in range(m):
            row[j] = math.sin(a[i, j])
        for j in range(m):
            if i != j:
                table[j, i] = row[j] * row.sum()
    return (table * np.arange(n)).sum() + row[0]


@case(X, np.array([0, 2, 2, 1, 0, 2]))
def histogram(weights, bins):
    counts = np.zeros(3)
    for w, b in zip(weights, bins, strict=False):
        counts[b] += w
    return counts @ counts


@case(X)
def heat(u0):
    u, new = u0.copy(), u0.copy()
    for _ in range(5):
        for i in range(1, len(u) - 1):
            new[i] = u[i] + 0.2 * math.sin(u[i - 1] - 2 * u[i] + u[i + 1])
        u, new = new, u
    return np.sum(u**2)


@case(X, Y)
def soft_alignment(a, b):
    cost = [[0.0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            before = min(cost[i - 1][j] + 0.3, cost[i][j - 1] + 0.7, cost[i - 1][j - 1])
            cost[i][j] = (a[i - 1] - b[j - 1]) ** 2 + before
    return cost[-1][-1]


@case(X)
def insertion_sort(x):
    y = list(x)
    for i in range(1, len(y)):
        j = i
        while j > 0 and y[j - 1] > y[j]:
            y[j - 1], y[j] = y[j], y[j - 1]
            j -= 1
    return sum(k * v**2 for k, v in enumerate(y))


@case(np.array([1.1, 0.4, 0.3]), 12)
def predators(p, steps):
    def slope(state):
        prey, hunters = state
        return np.array([p[0] * prey - p[1] * prey * hunters, p[2] * prey * hunters - hunters])

    state, path = np.array([2.0, 1.0]), []
    for _ in range(steps):
        state = state + 0.1 * slope(state + 0.05 * slope(state))
        path.append(state)
    return np.mean(np.array(path) ** 2)


@case(3.2, 9)
def logistic_map(r, steps):
    xs = [0.3]
    for _ in range(steps):
        xs.append(r * xs[-1] * (1 - xs[-1]))
    return sum(xs) / len(xs)


@case(4.0)
def bouncing(height):
    heights, speed = [], 0.0
    while height > 0:
        speed -= 0.98
        height += 0.1 * speed
        heights.append(height * height)
    return max(heights) + heights[-2]


@case(M[0], M[1])
def verlet(x, v):
    x, v = x.copy(), v.copy()
    for _ in range(20):
        v -= 0.1 * np.sin(x)
        x += 0.1 * v
    return x @ x


@case(X)
def filtered_list(x):
    kept = []
    for v in x:
        if v > 0:
            kept.append(v * v)
    return sum(kept) / len(kept) + kept[0] + np.prod([v for v in x if v < 0])


@case(M)
def flattened(a):
    items = [v * i for i, row in enumerate(a) for v in row]
    pairs = [(v, v * v) for v in items]
    return sum(p * q for p, q in pairs) + items[4]


@case(X)
def running_best(x):
    best, previous = -math.inf, None
    for v in x:
        if previous is not None and v * previous > best:
            best = v * previous
        previous = v
    return best


@case(X)
def last_of_a_loop(x):
    for i in range(len(x)):
        square = x[i] ** 2
    return square * i


@case(M)
def nearest(points):
    centre = points.mean(0)
    closest = min(range(len(points)), key=lambda k: np.linalg.norm(points[k] - centre))
    return points[closest] @ centre


@case(M.T @ M + np.eye(3), X[:3])
def elimination(a, b):
    a, b, n = a.copy(), b.copy(), len(b)
    for k in range(n):
        for i in range(k + 1, n):
            ratio = a[i, k] / a[k, k]
            a[i, k:] -= ratio * a[k, k:]
            b[i] -= ratio * b[k]
    x = np.zeros_like(b)
    for i in reversed(range(n)):
        x[i] = (b[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x.sum()


@case(X)
def moving_average(x, width=3):
    return sum(x[i : i + width].mean() ** 2 for i in range(len(x) - width + 1))


@case(M)
def small_totals(a):
    totals = [0, 0, 0]
    for row in a:
        for k in range(len(row)):
            totals[k] += row[k] ** 2
    return totals[0] * totals[1] - totals[2]


@case(X)
def statistics_in_a_dict(x):
    seen = {"count": 0, "mean": 0.0}
    for v in x:
        seen["count"] += 1
        seen["mean"] += (v - seen["mean"]) / seen["count"]
    return seen["mean"] ** 2


@case(0.9)
def checked(x):
    assert x > 0, "x must be positive"
    if x > 10:
        raise ValueError("too large")
    return math.log(x, 2) * math.factorial(4) + divmod(7 * x, 2)[1] + math.hypot(x, 2)


@case(1.1, 5)
def recursive(x, n):
    return 1.0 if n == 0 else x * recursive(x, n - 1)


@case(X)
def functional(x):
    squares = map(lambda v: v * v, x)  # noqa: C417
    bounded = all(abs(v) < 9 for v in x) and not any(v == 0 for v in x)
    return functools.reduce(lambda a, b: a / 2 + b, squares) * bounded + sorted(x)[1]


@case(X)
def counter_in_a_closure(x):
    total = 0.0

    def add(v, weight=2.0):
        nonlocal total
        total += weight * v**2

    for v in x:
        add(v)
    add(x[0], weight=-1)
    return total


@case(X)
def aliases(x):
    a = x * 2
    b, view = a, a[1:4]
    b[0] = 1
    view *= x[0]
    view[::-1][0] = x[5] ** 2
    return a @ a


def _scale_in_place(values, by):
    for i in range(len(values)):
        values[i] *= by


@case(X)
def changes_its_argument(x):
    _scale_in_place(x, x[1])
    return x.sum()


@case(X)
def long_loop_appends(x):
    path = x[:1]
    for t in range(40):
        path = np.append(path, np.sin(path[-1] + x[t % len(x)]))
    return np.sum(path)


@case(X)
def long_loop_concatenates(x):
    path, level = np.array([]), 0.0
    for t in range(30):
        path = np.concatenate([x[:2] * level, path, x / (t + 1)])
        level = np.tanh(np.mean(path))
    return np.sum(path**2)


@case(X)
def long_loop_stacks_rows(x):
    rows = y = x[:3]
    for t in range(40):
        y = np.sin(y) + x[t % len(x)]
        rows = np.vstack([rows, y])
    return np.sum(rows**2)


@case(X)
def long_loop_stacks_columns(x):
    table = np.ones((len(x), 2))
    for _ in range(40):
        table = np.column_stack((table, np.cos(table[:, -1] * x + table[:, -2])))
    return np.sum(table**2)


@case(X)
def array_that_doubles(x):
    y = x[:2]
    for _ in range(3):
        y = np.concatenate((y, np.sin(y)))
    return np.sum(y**2)


@case(X)
def argument_that_doubles(x):
    for scale in x[:3]:
        x = np.concatenate((x, scale * np.sin(x)))
    return np.sum(x**2)


@case(X)
def argument_that_halves(x):
    total = 0.0
    while len(x) > 1:
        x = np.sin(x[:-1:2] + x[1::2])
        total += np.sum(x)
    return total


@case(X)
def doubling_that_is_never_reached(x):
    if x[0] > 100:
        for _ in range(2000 * len(x)):
            x = np.concatenate((x, x))
    return np.sum(x**2)


@case(X)
def long_loop_convolves(x):
    polynomial = x
    for _ in range(12):
        polynomial = np.tanh(np.convolve(polynomial, x / 3))
    return np.sum(polynomial)


@case(X)
def long_loop_swaps(x):
    u, v, n = x.copy(), x * 2, len(x)
    for t in range(50):
        v[t % n] = np.sin(u[(t - 1) % n] + v[t % n])
        u, v = v, u
    return np.sum(u * v)


@case(X)
def long_loop_rotates(x):
    old, now, new = x.copy(), x / 2, np.zeros(len(x))
    for t in range(50):
        new[1:-1] = now[1:-1] - 0.9 * old[1:-1] + 0.1 * x[1:-1] * (now[2:] + now[:-2])
        if t % 2:
            new[0] = now[1]
        else:
            old[0] = new[2]
        old, now, new = now, new, old
    old[0] = 3
    return np.sum(old * now + new)


@case(X)
def swaps_a_buffer_that_has_another_name(x):
    a, b = x.copy(), x * 2
    first = a
    for t in range(5):
        b[t] = a[0] + first[1]
        a, b = b, a
    return np.sum(a * b * first)


@case(X)
def keeps_the_last_two(x):
    older = old = None
    total = 0.0
    for value in x:
        if older is not None:
            total += older * value
        older, old = old, value
    return total
