"""Find the stiffest cantilever for its weight, and draw it: `python examples/topology.py [OUT.png]`

A second argument sets the number of rows of elements.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

import chad

HEIGHT = int(sys.argv[2]) if len(sys.argv) > 2 else 40
WIDTH, VOLUME, POISSON, RADIUS = 2 * HEIGHT, 0.4, 0.3, 1.2 + HEIGHT / 50

# The stiffness of one square element in plane stress, by Gauss's rule with four points.
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
hooke = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
ELEMENT = np.zeros((8, 8))
for point in CORNERS / np.sqrt(3):
    by_x, by_y = (CORNERS * (1 + CORNERS * point)[:, ::-1] / 4).T
    strain = np.zeros((3, 8))
    strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = by_x, by_y, by_y, by_x
    ELEMENT += strain.T @ hooke @ strain

# Each node moves in x and y. The left edge is clamped, and the middle of the right one is loaded.
nodes = np.arange((HEIGHT + 1) * (WIDTH + 1)).reshape(HEIGHT + 1, WIDTH + 1)
corners = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=-1)
moves = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
ROWS, COLUMNS = np.repeat(moves, 8, axis=1).ravel(), np.tile(moves, 8).ravel()
FREE = (2 * nodes[:, 1:, None] + [0, 1]).ravel()
LOAD = np.zeros(2 * nodes.size)
LOAD[2 * nodes[HEIGHT // 2, -1] + 1] = -1

# The density is a local mean of the design, which rules out chequerboards.
centres = KDTree(np.indices((HEIGHT, WIDTH)).reshape(2, -1).T)
near = centres.sparse_distance_matrix(centres, RADIUS, output_type="ndarray")
weights = sparse.csr_array((RADIUS - near["v"], (near["i"], near["j"])))
FILTER = sparse.diags_array(1 / weights.sum(axis=1)) @ weights


def compliance(design):
    density = FILTER @ design
    modulus = 1e-6 + density**3  # the power makes grey material poor value (the SIMP method)
    entries = (modulus[:, None, None] * ELEMENT).ravel()
    stiffness = sparse.coo_array((entries, (ROWS, COLUMNS))).tocsc()
    return LOAD[FREE] @ spsolve(stiffness[FREE][:, FREE], LOAD[FREE])


def improved(design, gain):
    """Move material to where it gains most, at a price that keeps the volume."""
    low, high = 1e-9, 1e9
    while high > 1.0001 * low:
        price = np.sqrt(low * high)
        found = np.clip(design * np.sqrt(gain / price), design - 0.2, design + 0.2).clip(0, 1)
        low, high = (price, high) if np.mean(FILTER @ found) > VOLUME else (low, price)
    return found


value_and_slope = chad.value_and_grad(compliance)
design, history = np.full(HEIGHT * WIDTH, VOLUME), []
for _ in range(50):
    value, slope = value_and_slope(design)
    design = improved(design, np.maximum(-slope, 0) / FILTER.sum(axis=0))
    history.append(value)
print(f"compliance {history[0]:.1f} at first, and {history[-1]:.1f} with the same material")

figure = Figure(figsize=(6, 3.2), layout="constrained")
axes = figure.add_subplot(title="Clamped on the left, and loaded at the arrow")
axes.imshow((FILTER @ design).reshape(HEIGHT, WIDTH), cmap="gray_r", origin="lower")
axes.quiver(WIDTH, HEIGHT / 2, 0, -1, color="C3", scale=10, clip_on=False)
axes.set_axis_off()
picture = sys.argv[1] if len(sys.argv) > 1 else "topology.png"
figure.savefig(picture, dpi=150)
print(f"drew {picture}")
