"""Other natural ways to write the workloads of `natural.py`. SPELLINGS lists them by workload."""

import numpy as np
from programs.natural import HEAT_STEPS, NBODY_STEPS, NEG, make_convnet
from scipy import ndimage, signal
from scipy.special import logsumexp

INSIDE = np.s_[1:-1, 1:-1]


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[INSIDE]


def in_place(kappa, start, target):
    u = start.copy()
    for _ in range(HEAT_STEPS):
        u[INSIDE] += kappa[INSIDE] * laplacian(u)
    return np.mean((u - target) ** 2)


def with_a_history(kappa, start, target):
    u = np.empty((HEAT_STEPS + 1, *start.shape))
    u[:] = start
    for t in range(HEAT_STEPS):
        u[t + 1, 1:-1, 1:-1] = u[t][INSIDE] + kappa[INSIDE] * laplacian(u[t])
    return np.mean((u[-1] - target) ** 2)


def with_time_last(kappa, start, target):
    u = np.empty((*start.shape, HEAT_STEPS + 1))
    u[:] = start[..., None]
    for t in range(HEAT_STEPS):
        u[1:-1, 1:-1, t + 1] = u[1:-1, 1:-1, t] + kappa[INSIDE] * laplacian(u[..., t])
    return np.mean((u[..., -1] - target) ** 2)


def with_a_list(kappa, start, target):
    states = [start]
    for _ in range(HEAT_STEPS):
        states.append(states[-1] + kappa * np.pad(laplacian(states[-1]), 1))
    return np.mean((states[-1] - target) ** 2)


def stepping(change):
    def loss(kappa, u, target):
        for _ in range(HEAT_STEPS):
            u = u + kappa * change(u)
        return np.mean((u - target) ** 2)

    return loss


def by_convolution(u):
    return np.pad(signal.convolve2d(u, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], "valid"), 1)


def by_joining(u):
    rows = np.concatenate([u[1:], u[:1]]) + np.concatenate([u[-1:], u[:-1]])
    return rows + np.hstack([u[:, 1:], u[:, :1]]) + np.hstack([u[:, -1:], u[:, :-1]]) - 4 * u


def by_indices(u):
    ahead, behind = (np.arange(len(u)) + 1) % len(u), np.arange(len(u)) - 1
    return u[ahead] + u[behind] + u[:, ahead] + u[:, behind] - 4 * u


def leapfrog(gravity):
    def loss(v, x, mass, target):
        a = gravity(x, mass)
        for _ in range(NBODY_STEPS):
            v = v + 0.005 * a
            x = x + 0.01 * v
            a = gravity(x, mass)
            v = v + 0.005 * a
        return np.sum((x - target) ** 2)

    return loss


def by_pairs(x, mass):
    a = np.zeros_like(x)
    for i in range(len(x)):
        for j in range(len(x)):
            d = x[j] - x[i]
            a[i] += mass[j] * d / (d @ d + 0.05) ** 1.5
    return a


def by_einsum(x, mass):
    d = x[None] - x[:, None]
    return np.einsum("ijk,ij->ik", d, mass / np.sqrt(np.einsum("ijk,ijk->ij", d, d) + 0.05) ** 3)


def whole_batch(logits, labels):
    logp = logits - logsumexp(logits, axis=-1, keepdims=True)
    symbols = np.zeros((len(labels), 2 * labels.shape[1] + 1), int)
    symbols[:, 1::2] = labels
    alpha, skips = np.full(symbols.shape, NEG), symbols[:, 2:] != symbols[:, :-2]
    alpha[:, :2] = np.take_along_axis(logp[:, 0], symbols[:, :2], 1)
    for t in range(1, logits.shape[1]):
        new = alpha.copy()
        new[:, 1:] = np.logaddexp(new[:, 1:], alpha[:, :-1])
        new[:, 2:] = np.where(skips, np.logaddexp(new[:, 2:], alpha[:, :-2]), new[:, 2:])
        alpha = new + np.take_along_axis(logp[:, t], symbols, 1)
    return -np.mean(np.logaddexp(alpha[:, -1], alpha[:, -2]))


def padded(x):
    return np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))


def by_shifts(x, w):
    (_, height, width, _), wide = x.shape, padded(x)
    out = np.zeros((*x.shape[:-1], w.shape[-1]), x.dtype)
    for i in range(3):
        for j in range(3):
            out += wide[:, i : i + height, j : j + width] @ w[i, j]
    return out


def by_columns(x, w):
    (_, height, width, channels), wide = x.shape, padded(x)
    shifts = [wide[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    columns = np.concatenate(shifts, -1).reshape(-1, 9 * channels)
    return (columns @ w.reshape(9 * channels, -1)).reshape(*x.shape[:-1], -1)


def by_tensordot(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(padded(x), (3, 3), axis=(1, 2))
    return np.tensordot(windows, w, ([4, 5, 3], [0, 1, 2]))


SPELLINGS = {
    "heat": {
        "slices in place": in_place,
        "a history": with_a_history,
        "time last": with_time_last,
        "a list": with_a_list,
        "convolve2d": stepping(by_convolution),
    },
    "heat_roll": {
        "pad": stepping(lambda u: laplacian(np.pad(u, 1, "wrap"))),
        "concatenate": stepping(by_joining),
        "index arrays": stepping(by_indices),
        "ndimage": stepping(lambda u: ndimage.laplace(u, mode="wrap")),
    },
    "nbody": {"loops": leapfrog(by_pairs), "einsum": leapfrog(by_einsum)},
    "ctc": {"whole batch": whole_batch},
    "convnet": {
        "shifts": make_convnet(by_shifts),
        "columns": make_convnet(by_columns),
        "tensordot": make_convnet(by_tensordot),
    },
}
