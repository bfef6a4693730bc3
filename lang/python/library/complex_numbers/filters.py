"""SciPy's filters of complex arrays, from those of their real and imaginary parts."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from chad.lang.python.library.complex_numbers.products import expanded
from chad.lang.python.values import complexes
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import COMPLEX_MODELS, MODELS
from chad.lang.python.values.state import ReaderState

# The parameters in each of which some functions are linear. A correlation conjugates the last.
_LINEAR = {
    ("signal", "in1 in2"): "convolve correlate fftconvolve oaconvolve convolve2d correlate2d",
    ("signal", "x"): "lfilter sosfilt filtfilt sosfiltfilt",
    ("signal", "data"): "detrend",
    ("ndimage", "input weights"): "convolve correlate correlate1d",
    ("ndimage", "input"): "gaussian_filter gaussian_filter1d uniform_filter1d"
    " map_coordinates shift affine_transform zoom",
}
_NOT_LINEAR = ("cval", "fillvalue", "zi", "output")


def _by_parts(function: Any, names: Any, given: Any, is_correlation: bool) -> Any:
    arrays = [np.asarray(given[each]) for each in names]
    if is_correlation:
        arrays[-1] = np.conj(arrays[-1])
    return expanded(
        lambda *real: function(**(given | dict(zip(names, real, strict=True)))), (), tuple(arrays)
    )


def _apply(
    name: str, linear: str, state: ReaderState, /, *given: Object, **named: Object
) -> Object:
    model, names = MODELS[name], tuple(linear.split())
    assert model.real_signature
    try:
        bound = model.real_signature.bind(*given, **named).arguments
    except TypeError as fault:
        state.dead_end(f"wrong arguments for `{name}`: {fault}", TypeError)
    for key, value in bound.items():
        if key not in names and complexes.are_among([value]):
            state.fail(f"`{key}` of `{name}` cannot be complex")
        is_neutral = value is None or (isinstance(value, int | float) and value == 0)
        if key in _NOT_LINEAR and not is_neutral:
            state.fail(f"`{name}` takes no `{key}` with complex operands; filter each part")
    entries = state.new_dict(dict(bound))
    return state.call(_by_parts, model.real_function, names, entries, "correlate" in name)


for (_module, _linear), _names in _LINEAR.items():
    for _name in _names.split():
        _full = f"scipy.{_module}.{_name}"
        COMPLEX_MODELS[_full] = Builtin(_name, partial(_apply, _full, _linear))
