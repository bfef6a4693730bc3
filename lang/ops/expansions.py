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
