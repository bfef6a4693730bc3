"""Find the soap film on a bent wire by Newton's method: `python examples/soap_film.py [OUT.png]`

The height u of the film satisfies div(grad u / sqrt(1 + |grad u|²)) = 0. A second argument sets the
number of points along each side.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse.linalg import spsolve

import chad

POINTS = int(sys.argv[2]) if len(sys.argv) > 2 else 200
x, SPACING = np.linspace(-1.2, 1.2, POINTS, retstep=True)
SCHERK = np.log(np.cos(x)[:, None] / np.cos(x))  # an exact solution, whose edge is the wire


def with_wire(inside):
    u = SCHERK.copy()
    u[1:-1, 1:-1] = inside
    return u


def outflow(u):
    """The divergence along the first axis, from the fluxes between neighbouring points."""
    along = np.diff(u[:, 1:-1], axis=0) / SPACING
    across = (u[1:, 2:] + u[:-1, 2:] - u[1:, :-2] - u[:-1, :-2]) / (4 * SPACING)
    return np.diff(along / np.sqrt(1 + along**2 + across**2), axis=0) / SPACING


def curvature(inside):
    u = with_wire(inside)
    return outflow(u) + outflow(u.T).T


jacobian = chad.jacobian(curvature, sparse=True)

# Start from the saddle that has the wire's height in the middle of each side.
inside = (x**2 - x[:, None] ** 2)[1:-1, 1:-1] * SCHERK.max() / x[-1] ** 2
for step in range(30):
    residual = curvature(inside)
    print(f"step {step}: the largest residual is {np.abs(residual).max():.1e}")
    if np.abs(residual).max() < 1e-9:
        break
    change = spsolve(matrix := jacobian(inside), residual.ravel()).reshape(inside.shape)
    while np.linalg.norm(curvature(inside - change)) > np.linalg.norm(residual):
        change /= 2
    inside -= change

error = np.abs(with_wire(inside) - SCHERK).max()
print(f"{inside.size} unknowns, {matrix.nnz} entries; within {error:.1e} of Scherk's surface")

figure = Figure(layout="constrained")
axes = figure.add_subplot(projection="3d")
axes.plot_surface(*np.meshgrid(x, x), with_wire(inside), cmap="viridis")
picture = sys.argv[1] if len(sys.argv) > 1 else "soap_film.png"
figure.savefig(picture, dpi=150)
print(f"drew {picture}")
