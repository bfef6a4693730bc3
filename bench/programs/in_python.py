"""The workloads as plain Python loops, each with the meaning of its `by_index` in .ad."""

import math

import numpy as np


def layer(w, b, x):
    out = np.empty(w.shape[0])
    for i in range(w.shape[0]):
        y = b[i]
        for j in range(w.shape[1]):
            y += w[i, j] * x[j]
        out[i] = y if y > 0 else 0.0
    return out


def neural(w1, b1, w2, b2, w3, x):
    hidden, total = layer(w2, b2, layer(w1, b1, x)), 0.0
    for i in range(len(w3)):
        total += w3[i] * hidden[i]
    return total


def log_sum_exp(v):
    top, total = max(v), 0.0
    for each in v:
        total += math.exp(each - top)
    return top + math.log(total)


def factor(q, lower):
    d = len(q)
    f = np.zeros((d, d))
    for r in range(d):
        for c in range(d):
            if r == c:
                f[r, c] = math.exp(q[r])
            elif c < r:
                f[r, c] = lower[c * d - c * (c + 1) // 2 + r - c - 1]
    return f


def gmm(alpha, mu, q, lower, x):
    (n, d), k, total = x.shape, len(alpha), 0.0
    for i in range(n):
        scores = np.empty(k)
        for j in range(k):
            f, distance = factor(q[j], lower[j]), 0.0
            for r in range(d):
                z = 0.0
                for c in range(d):
                    z += f[r, c] * (x[i, c] - mu[j, c])
                distance += z * z
            scores[j] = alpha[j] + q[j].sum() - 0.5 * distance
        total += log_sum_exp(scores)
    return total - n * log_sum_exp(alpha) - 0.5 * (np.sum(np.exp(q) ** 2) + np.sum(lower**2))


def mlp(w1, b1, w2, b2, x, y):
    total = 0.0
    hidden, logits = np.zeros(len(b1)), np.zeros(len(b2))
    for s in range(len(x)):
        for i in range(len(b1)):
            z = b1[i]
            for j in range(x.shape[1]):
                z += w1[i, j] * x[s, j]
            hidden[i] = math.tanh(z)
        for c in range(len(b2)):
            logits[c] = b2[c] + sum(w2[c, i] * hidden[i] for i in range(len(hidden)))
            total -= logits[c] * y[s, c]
        total += log_sum_exp(logits)
    return total


def lowrank(a, b, c):
    total = 0.0
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            guess = 0.0
            for k in range(a.shape[1]):
                guess += a[i, k] * b[j, k]
            total += (c[i, j] - guess) ** 2
    return total


def springs(pos, src, dst):
    total = 0.0
    for s in range(len(src)):
        gap = 0.0
        for a in range(3):
            gap += (pos[src[s], a] - pos[dst[s], a]) ** 2
        total += (math.sqrt(gap + 0.01) - 1) ** 2
    return total
