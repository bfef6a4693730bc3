"""One step of each integrator. It gives the new state, and an estimate of its error.

This is NumPy code that chad compiles. The stages are loops, so that each step has one copy of the
right side.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.integrate import DOP853

from chad.lang.python.library import intrinsics
from chad.lang.python.library.scipy.integrate.initial_values.fields import pushed


def _square(*rows: Any) -> Any:
    """Pad the rows of a triangle with zeros."""
    return tuple((*map(float, each), *[0.0] * (len(rows) - len(each))) for each in rows)


# Dormand and Prince's method of order 8. Its embedded formula of order 5 gives the error.
_POINTS = _square(*DOP853.A)
_NODES, _WEIGHTS, _ERRORS = (tuple(map(float, it[:12])) for it in (DOP853.C, DOP853.B, DOP853.E5))

# Rodas5P, a Rosenbrock method of order 5, from Steinebach, BIT 63 (2023), article 27.
_GAMMA = 0.21193756319429014
_LAST = (
    *(-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256),
    *(0.030198172008377946, 1.0, 1.0, 1.0),
)
_STIFF_POINTS = _square(
    (),
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    *(_LAST[:count] for count in (5, 6, 7)),
)
_COUPLINGS = _square(
    (),
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (
        *(24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125),
        -0.6610691825249471,
    ),
    (
        *(30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783),
        *(-19.097331116725623, -28.087943162872662),
    ),
    (
        *(37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047),
        *(-40.06618937091002, -54.66780262877968, -9.48861652309627),
    ),
)
_STIFF_NODES = (
    *(0.0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664),
    *(1.0, 1.0, 1.0),
)
_DRIFTS = (
    *(_GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069),
    *(0.0, 0.0, 0.0),
)


def _between(start: Any, end: Any, share: Any) -> Any:
    """Return a stage's time. Rounding must not take it past the end, where a table may stop."""
    return end if share == 1 else start + share * (end - start)


def _explicit_step(field: Any, start: Any, end: Any, y: Any) -> Any:
    size, points, nodes = end - start, np.array(_POINTS), np.array(_NODES)
    rates = np.zeros((len(nodes), len(y)))
    for stage in range(len(nodes)):
        point = y + size * (points[stage] @ rates)
        rates[stage] = field(_between(start, end, nodes[stage]), point)
    return y + size * (np.array(_WEIGHTS) @ rates), size * (np.array(_ERRORS) @ rates)


def _stiff_step(field: Any, start: Any, end: Any, y: Any) -> Any:
    def slope(by_time: Any, by_state: Any) -> Any:
        found = pushed(lambda t, z: (field(t, z),), (start, y), (by_time, by_state))[1][0]
        return np.where(np.isfinite(found), found, 0.0)  # as for a square root at 0

    size, identity = end - start, np.eye(len(y))
    columns, drift = np.array([slope(0.0, each) for each in identity]), slope(1.0, 0 * y)
    inverse = intrinsics.solve(identity / _GAMMA - size * columns.T, identity)
    points, couplings = np.array(_STIFF_POINTS), np.array(_COUPLINGS)
    nodes, drifts = np.array(_STIFF_NODES), np.array(_DRIFTS)
    rates = np.zeros((len(nodes), len(y)))
    for stage in range(len(nodes)):
        rate = field(_between(start, end, nodes[stage]), y + size * (points[stage] @ rates))
        rates[stage] = inverse @ (rate + couplings[stage] @ rates + size * drifts[stage] * drift)
    return y + size * (np.array(_LAST) @ rates), size * rates[-1]


def step(field: Any, start: Any, end: Any, y: Any, is_stiff: Any) -> Any:
    if is_stiff:
        return _stiff_step(field, start, end, y)
    return _explicit_step(field, start, end, y)
