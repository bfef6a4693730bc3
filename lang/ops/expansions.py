"""Primitives as formulas in simpler ones, which native code and XLA run on whole vectors.

The formulas are put in after differentiating, so only their values matter. Each is as exact as the
library's function. The first argument applies a primitive, given its name.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Call = Callable[..., Any]


def _decay(call: Call, x: Any) -> Any:
    """Return exp(-|x|), which cannot overflow. A function and its slope share it."""
    return call("exp", -call("abs", x))


def expit(call: Call, x: Any) -> Any:
    decay = _decay(call, x)
    return call("where", x > 0, 1.0, decay) / (1 + decay)


def sech2(call: Call, x: Any) -> Any:
    decay = _decay(call, call("scale", 2.0, x))
    return 4 * decay / ((1 + decay) * (1 + decay))


def logaddexp(call: Call, a: Any, b: Any) -> Any:
    rest = call("log1p", _decay(call, a - b))
    # The difference of equal infinities is NaN.
    return call("where", a > b, a, b) + call("where", call("equal", a, b), math.log(2), rest)


def logarithm_times(name: str, call: Call, x: Any, y: Any) -> Any:
    vanishes = call("logical_and", call("equal", x, 0.0), call("equal", y, y))
    return call("where", vanishes, 0.0, x * call(name, y))


def hypot(call: Call, a: Any, b: Any) -> Any:
    """Scale very long and very short sides by a power of two first, which rounds nothing."""
    limit = 2.0 ** (np.finfo(a.dtype).maxexp // 4)
    total, factor = call("abs", a) + call("abs", b), limit**2.75
    one = call("sign", total)  # in the type of the sides; a total of 0 counts as short
    unit = call("where", total < 1 / limit, factor, call("where", total > limit, 1 / factor, one))
    x, y = call("multiply", a, unit), call("multiply", b, unit)
    infinite = call("logical_or", *(call("equal", call("abs", each), math.inf) for each in (a, b)))
    return call("where", infinite, math.inf, call("sqrt", x * x + y * y) / unit)


def entr(call: Call, x: Any) -> Any:
    return call(
        "where", x < 0, -math.inf, call("where", call("equal", x, 0.0), 0.0, -x * call("log", x))
    )


def _divergence(call: Call, x: Any, y: Any, inside: Any, at_zero: Any) -> Any:
    """Return `inside` if both are positive, and else the limit at x = 0, infinity or NaN."""
    outside = call("where", call("equal", x, 0.0) & (y >= 0), at_zero, math.inf)
    found = call("where", (x > 0) & (y > 0), inside, outside)
    return call("where", call("isnan", x) | call("isnan", y), math.nan, found)


def kl_div(call: Call, x: Any, y: Any) -> Any:
    return _divergence(call, x, y, x * call("log", call("divide", x, y)) - x + y, y)


def rel_entr(call: Call, x: Any, y: Any) -> Any:
    ratio, limits = call("divide", x, y), np.finfo(x.dtype)
    fits = (ratio > float(limits.tiny)) & (ratio < math.inf)
    far = call("log", call("where", fits, ratio, x)) - call("where", fits, 0.0, call("log", y))
    near = call("log1p", call("divide", x - y, y))
    return _divergence(
        call, x, y, x * call("where", (ratio > 0.5) & (ratio < 2), near, far), call("abs", x)
    )


def huber(call: Call, delta: Any, r: Any) -> Any:
    size = call("abs", r)
    found = call("where", size <= delta, 0.5 * r * r, delta * (size - 0.5 * delta))
    return call("where", delta < 0, math.inf, found)


def exprel(call: Call, x: Any) -> Any:
    found = call("where", x > 717, math.inf, call("divide", call("expm1", x), x))
    return call("where", call("abs", x) < 1e-16, 1.0, found)


def cosm1(call: Call, x: Any) -> Any:
    sine = call("sin", 0.5 * x)
    return call("where", call("abs", x) < math.pi / 4, -2 * sine * sine, call("cos", x) - 1)


def box_cox(name: str, call: Call, x: Any, power: Any) -> Any:
    logarithm = call(name, x)
    product, size = power * logarithm, call("abs", power)
    huge = call("copysign", call("exp", product - call("log", size)), power) - 1 / power
    is_huge = product > math.log(float(np.finfo(x.dtype).max))
    found = call("where", is_huge, huge, call("divide", call("expm1", product), power))
    return call("where", (size < 1e-19) | (call("abs", product) < 1e-17), logarithm, found)
