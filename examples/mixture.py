"""Fit three Gaussians to the iris flowers, and draw them: `python examples/mixture.py [OUT.png]`"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

import chad

HERE = Path(__file__).parent
x = np.loadtxt(HERE / "iris.csv", delimiter=",", skiprows=1)
loss = chad.load(HERE / "mixture.ad").loss

# Start each Gaussian at one flower.
start = np.zeros(3), x[::50], np.zeros((3, 4))
found = chad.fit(loss, *start, x, wrt=("logits", "means", "log_scales"), optimizer="lbfgs")
logits, means, log_scales = found.params
print(f"negative log-likelihood {found.value:.2f} after {found.steps} steps")

# Colour each flower by its likeliest Gaussian, and outline each at two standard deviations.
scores = (
    logits - log_scales.sum(1) - 0.5 * (((x[:, None] - means) / np.exp(log_scales)) ** 2).sum(2)
)
figure = Figure(figsize=(6, 4), layout="constrained")
axes = figure.add_subplot(xlabel="petal length, cm", ylabel="petal width, cm")
for j in range(3):
    axes.scatter(*x[scores.argmax(1) == j, 2:].T, s=14, color=f"C{j}")
    axes.add_patch(Ellipse(means[j, 2:], *4 * np.exp(log_scales[j, 2:]), fill=False, color=f"C{j}"))
picture = sys.argv[1] if len(sys.argv) > 1 else "mixture.png"
figure.savefig(picture, dpi=150)
print(f"drew {picture}")
