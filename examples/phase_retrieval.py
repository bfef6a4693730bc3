"""Find the aberration of a lens from three photographs of a star, taken in and out of focus.

A camera records only intensity, so the phase of the light is lost. We fit it, one value for each
pixel of the pupil, until the simulated photographs match.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import chad

SIZE = 64
Y, X = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j] * 2
PUPIL = X**2 + Y**2 < 1
DEFOCUS = np.array([-3.0, 0.0, 3.0])[:, None, None] * (X**2 + Y**2)


def photographs(phase):
    field = PUPIL * np.exp(1j * (phase + DEFOCUS))
    return np.abs(np.fft.fftshift(np.fft.fft2(field, norm="ortho"), axes=(1, 2))) ** 2


def loss(phase, measured):
    roughness = np.sum(np.diff(phase, axis=0) ** 2) + np.sum(np.diff(phase, axis=1) ** 2)
    return np.sum((np.sqrt(photographs(phase) + 1e-9) - np.sqrt(measured)) ** 2) + 1e-2 * roughness


def shown(phase):
    """A constant phase changes no photograph, so compare phases without their means."""
    return np.where(PUPIL, phase - phase[PUPIL].mean(), np.nan)


if __name__ == "__main__":
    coma, trefoil = (3 * (X**2 + Y**2) - 2) * X, (3 * X**2 - Y**2) * Y
    truth = PUPIL * (0.8 * coma + 0.6 * trefoil + 0.5 * X * Y)
    measured = np.random.default_rng(0).poisson(1e4 * photographs(truth)) / 1e4
    found = chad.fit(loss, np.zeros((SIZE, SIZE)), measured, optimizer="lbfgs", steps=200)
    error = np.nanstd(shown(found.params) - shown(truth))
    print(f"an aberration of {np.nanstd(shown(truth)):.3f} radians, found to within {error:.3f}")

    figure, middle = Figure(figsize=(10, 3.6), layout="constrained"), np.s_[14:-14, 14:-14]
    photograph, *phases = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    photograph.imshow(np.sqrt(measured[1])[middle], cmap="magma")
    photograph.set_title("The star in focus")
    for axes, title, phase in zip(phases, ("True", "Fitted"), (truth, found.params), strict=True):
        image = axes.imshow(shown(phase)[middle], cmap="RdBu", vmin=-1.5, vmax=1.5)
        axes.set_title(f"{title} phase")
    figure.colorbar(image, ax=phases, label="radians")
    figure.savefig(path := sys.argv[1] if len(sys.argv) > 1 else "phase_retrieval.png")
    print(f"drew {path}")
