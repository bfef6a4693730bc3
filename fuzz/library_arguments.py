"""Draw random arguments for the library's functions, chosen by the names of their parameters.

An argument is Python text, so a call that goes wrong can be printed and pasted. A pool is a
function that takes a `Draw` and returns an `Argument`. The pools need not give a valid call: the
caller draws again until the real function accepts one.
"""

import copy
import math
import re
from dataclasses import dataclass

import numpy as np

DTYPES = ("f8", "f8", "f8", "f4", "i8", "i4", "?")
_EXTREME = {
    "f8": (math.nan, math.inf, -math.inf, 0.0, -0.0, 1e200, -1e200, 1e-200),
    "f4": (math.nan, math.inf, -math.inf, 0.0, -0.0, 1e30, -1e30, 1e-30),
    "i8": (2**62, 2**62 + 1, -(2**62), 2**53 + 1, 2**31),
    "i4": (2**31 - 1, 2**30, -(2**31), 50_000),
}


@dataclass(frozen=True)
class Argument:
    """One argument of a call, as Python text."""

    text: str
    inline: bool = True  # whether it is written in the function's text, or passed to the function


class Draw:
    """The random choices for one call. Its arrays tend to share a shape and a dtype, so they fit.

    The `flavour` of its numbers is "smooth" (floats with no ties), "round" (ties and zeros), or
    "extreme" (NaN, infinities, huge and tiny values). Unless `mixes` is true, all its numbers have
    one type. That suits Python's own functions, since chad converts the items of a list, and the
    two sides of `max`, to a common type.
    """

    def __init__(self, random, flavour, dtype, mixes):
        self.random, self.flavour, self.dtype, self.mixes = random, flavour, dtype, mixes
        self.is_python = dtype in ("f8", "i8", "?", "c16") and self.chance(0.7)
        self.is_positive = self.chance(0.25)  # for the functions whose domain is (0, 1)
        self.shape = self.new_shape()

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *options):
        return self.random.choice(options)

    def new_shape(self, rank=None):
        rank = self.one_of(0, 1, 1, 1, 2, 2, 2, 3) if rank is None else rank
        sizes = (1, 2, 3, 3, 4) if self.flavour == "smooth" else (0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5)
        shape = [self.one_of(*sizes) for _ in range(rank)]
        if rank > 1 and self.chance(0.4):
            shape[-1] = shape[-2]
        return tuple(shape)

    def related_shape(self):
        shape = self.shape
        if self.chance(0.6):
            return shape
        stretched = tuple(self.one_of(each, 1) for each in shape)
        return self.one_of((), shape[-1:], shape[:1], shape[::-1], stretched, self.new_shape())

    def related_dtype(self):
        if self.dtype[0] == "c":
            return self.one_of(self.dtype, self.dtype, "f8")
        differs = self.mixes and self.flavour != "smooth" and self.chance(0.3)
        return self.one_of(*DTYPES) if differs else self.dtype

    def number(self, dtype):
        if dtype == "?":
            return self.chance(0.5)
        if dtype[0] == "c":
            return complex(self.number("f8"), self.number("f8"))
        if self.flavour == "extreme" and self.chance(0.3):
            return self.one_of(*_EXTREME[dtype])
        if dtype[0] == "i":
            return self.random.randint(0 if self.is_positive else -3, 5)
        if self.flavour == "round":
            return self.random.randint(0 if self.is_positive else -4, 6) / 2
        return round(self.random.uniform(*((0.05, 0.95) if self.is_positive else (-3, 3))), 5)

    def values(self, shape=None, dtype=None):
        shape = self.related_shape() if shape is None else shape
        dtype = dtype or self.related_dtype()
        return np.array([self.number(dtype) for _ in range(math.prod(shape))], dtype).reshape(shape)

    def spelled(self, values, as_array=False):
        """Return the text of an array, or sometimes of a Python number or list with its values."""
        is_python = self.chance(0.15 if values.ndim else 0.5) if self.mixes else self.is_python
        if is_python and not as_array:
            return repr(values.tolist())
        dtype = values.dtype.name.replace("bool", "bool_")
        if not values.ndim and self.chance(0.7):
            return f"np.{dtype}({values.tolist()!r})"
        if not values.size:
            return f"np.zeros({values.shape}, np.{dtype})"
        return f"np.array({values.tolist()!r}, np.{dtype})"

    def given(self, values):
        text = self.spelled(values)
        return Argument(text, inline=not text.startswith("np.") and self.chance(0.3))

    def option(self, *options):
        """Return one of these constants. It is usually written in the function's text."""
        return Argument(repr(self.one_of(*options)), inline=self.chance(0.8))


def data(draw):
    return draw.given(draw.values())


def array(draw):
    return Argument(draw.spelled(draw.values(draw.shape), as_array=True), inline=False)


def scalar(draw):
    return draw.given(draw.values(()))


def vector(draw):
    return draw.given(draw.values(draw.shape[-1:] or (3,)))


def ordered(draw):
    values = draw.values(draw.shape[-1:] or (3,))
    return draw.given(np.sort(values))


def matrix(draw):
    """Draw a square matrix or a stack of them, which is often positive definite."""
    if draw.chance(0.1):
        return data(draw)
    size = (*draw.shape, 3)[0]
    values = draw.values((*draw.one_of((), (), (), (), (1,), (2,), (2, 1)), size, size))
    if draw.chance(0.7):
        values = values + (12 * np.eye(size)).astype(values.dtype)
    return draw.given(values)


def moderate(pool):
    """Return a pool without extreme numbers, on which some of LAPACK's routines never end."""

    def drawn(draw):
        tame = copy.copy(draw)
        tame.flavour = draw.flavour.replace("extreme", "round")
        return pool(tame)

    return drawn


def tall_or_wide(draw):
    return draw.given(draw.values(((*draw.shape, 3)[0], draw.one_of(1, 2, 4))))


def bands(draw):
    """Draw three bands of a matrix, of which one is large."""
    values = draw.values((3, (*draw.shape, 3)[0]))
    values[draw.one_of(0, 1, 2)] += values.dtype.type(12)
    return draw.given(values)


def first_column(draw):
    values = draw.values(((*draw.shape, 3)[0],))
    values[:1] += values.dtype.type(12)
    return draw.given(values)


def right_side(draw):
    size = (*draw.shape, 3)[0]
    shape = draw.one_of((size,), (size,), (size, 2), (size, size), (2, size, 1), draw.new_shape())
    return draw.given(draw.values(shape))


def integers(draw, low=-3, high=3):
    shape = draw.one_of((), (), (1,), (3,), (2, 2), draw.related_shape(), draw.related_shape())
    values = [draw.random.randint(low, high) for _ in range(math.prod(shape))]
    dtype = draw.one_of("i8", "i8", "i8", "i8", "i4", "i4", "?", "f8")
    return draw.given(np.array(values, dtype).reshape(shape))


def fractions(draw):
    shape, top = draw.one_of((), (), (1,), (3,), (2, 2), (0,)), draw.one_of(1, 1, 100)
    edges = () if draw.flavour == "smooth" else (0, 0.25, 0.5, 1, 1, -0.25, 1.5, math.nan)
    values = [draw.one_of(0.3, 0.55, 0.9, *edges) * top for _ in range(math.prod(shape))]
    return draw.given(np.array(values).astype(draw.related_dtype()).reshape(shape))


def several(pool, brackets=("[]", "()")):
    """Return a pool of lists or tuples, each with up to three items from `pool`."""

    def collected(draw):
        items = [pool(draw) for _ in range(draw.one_of(0, 1, 2, 2, 2, 3, 3))]
        opening, closing = draw.one_of(*brackets)
        text = opening + "".join(f"{each.text}, " for each in items) + closing
        return Argument(text, inline=all(each.inline for each in items))

    return collected


def either(*pools):
    return lambda draw: draw.one_of(*pools)(draw)


def options(*values):
    return lambda draw: draw.option(*values)


def texts(*values):
    return lambda draw: Argument(draw.one_of(*values))


def joined(template, *pools):
    """Return a pool that fills the template with one argument from each of the pools."""
    return lambda draw: Argument(template.format(*(pool(draw).text for pool in pools)), False)


def python_list(draw):
    return Argument(repr(draw.values(draw.one_of((0,), (1,), (3,), (4,), (2, 2))).tolist()), False)


flag = options(True, True, False, False, 0, 1)
small = options(-4, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 7, 1.0, 2.5)
one_axis = options(0, 0, 1, 1, -1, -1, 2, -2, 3, -4)
axes = options(None, (), (0,), (-1,), (0, 1), (1, 0), (-1, 0), (0, 2), (1, 2, 0), (0, 0), [0, 1])
axis = either(one_axis, one_axis, axes)
shape = options(0, 3, -1, 6, (), (4,), (2, 3), (3, 3), (-1, 1), (2, -1), (-2,), (0, 2), [3, 1, 2])
dtype = texts("None", "float", "int", "bool", "np.float32", "np.float64", "np.int32", "'int64'")
key = options("a", "b", "z", 1)
entries = either(joined("{{'a': {}, 'b': {}}}", data, scalar), joined("{{1: {}}}", scalar))
unary = texts("abs", "lambda v: -v", "lambda v: v > 1", "lambda v: v * v", "np.sum", "None")
binary = texts("operator.add", "max", "lambda p, q: p * 2 - q")
function = either(unary, binary)
sequence = either(
    *(vector, python_list, python_list, several(scalar), several(scalar), data),
    *(joined("[({}, {}), ({}, {})]", *[scalar] * 4), texts("range(4)", "range(0)", "'ab'")),
)
iterator = texts("iter([1.5, 2.5])", "iter(())", "(k * k for k in range(3))", "map(abs, [-1, 2])")
iterable = either(sequence, sequence, sequence, sequence, iterator, entries)
arrays = either(several(data), several(data), several(data), data)
number = either(scalar, scalar, scalar, scalar, data)
anything = either(data, data, scalar, small, iterable, iterable, iterator, function, key)
record = joined("Point({}, {})", scalar, data)

_BY_NAME = {
    data: "a b x y m v a1 a2 x1 x2 A B f val arr ary array arys xi prototype condition values"
    " weights fill_value prepend append a_min a_max min max loc scale mu mean other element"
    " src vals ar test_elements to_begin to_end arrs c",
    scalar: "initial dx left right nan posinf neginf constant_values period end_values discont tol",
    vector: "p fp fweights aweights",
    ordered: "xp",
    integers: "indices obj repeats shift sorter",
    fractions: "q",
    arrays: "arrays tup choicelist choices keys",
    flag: "keepdims rowvar bias endpoint retstep increasing lower upper returned equal_nan sparse"
    " check_finite unit_diagonal transposed return_sign reverse strict wrap subok stable optimize"
    " return_index return_inverse return_counts invert density include_initial writeable write",
    small: "n N M k offset num ndmin ndmax ndim ddof correction decimals ndigits minlength count r"
    " repeat index mod stat_length",
    one_axis: "axis1 axis2 axisa axisb axisc",
    axis: "axis source destination",
    shape: "shape newshape new_shape reps",
    dtype: "dtype to",
    array: "dst target",
    options(1, 2, 2, 3): "edge_order",
    options("even", "odd", "odd"): "reflect_type",
    options(None, "C", "F", "W", ["C", "A"], ("O", "f"), "CF", ["?"]): "requirements",
    options(1, 2, 2, 0, -1, (2,), (2, 2), (1, 2), (2, 1, 2)): "window_shape",
    either(options(1, 2, 3, 5, 0, "auto"), ordered, ordered, vector): "bins",
    options(None, (0, 1), (-2.0, 2.5), (-1, 3.5), (1, 1), (2, 0)): "range",
    texts("None", "None", "[float]", "'d'", "[np.float32]", "[int]", "'dd'"): "otypes",
    texts("None", "None", "[0]", "('q',)"): "excluded",
    options(None): "doc signature",
    options(False, False, False, True): "cache",
    iterable: "iterable iterables sequence seq iter items",
    function: "function func func1d",
    either(axis, small, options(([0], [0]), ((0, 1), (1, 0)), (-1, 0), ([], []))): "axes",
    either(small, options([1], [1, 3], (2, 1), [-1], []), integers): "indices_or_sections",
    either(small, options((1, 2), ((1, 0), (0, 2)), [(2,)], (0, 5), ((1,), (2,)))): "pad_width",
    several(lambda draw: draw.given(draw.values(dtype=draw.one_of(*"?????", "i8")))): "condlist",
    joined("({}, {})", matrix, flag): "c_and_lower",
    either(array, options(None)): "out",
    either(lambda draw: draw.given(draw.values(dtype="?")), options(True)): "where mask",
    options(True, False, None, 1, 0): "copy",
    options(False): "overwrite_a overwrite_b overwrite_input",  # else the input is left undefined
    options(None): "like device memo",
    options("C", "C", "F", "K", "A", None): "order",
    options("same_kind", "unsafe", "safe", "no"): "casting",
    options(None, "stable", "quicksort", "mergesort", "fastest"): "kind",
    options("left", "right", "Left"): "side",
    options("L", "U", "l", "X"): "UPLO",
    options("xy", "ij", "XY"): "indexing",
    options("linear", "lower", "higher", "nearest", "midpoint", "hazen"): "method",
    options(None, "gen", "pos", "sym", "general", "her", "lower triangular", "?"): "assume_a",
    options(0, 1, 2, "N", "T", "C", "t"): "trans",
    options(None, 1, 2, 3, 0, -1, -2, 0.5, math.inf, -math.inf, "fro", "nuc"): "ord",
    options(0.0, 1e-3, 0.5, 2.0, -1.0): "rtol atol rel_tol abs_tol",
    options(
        *("raise", "clip", "wrap", "full", "same", "valid", "constant", "edge", "reflect"),
        *("symmetric", "mean", "Same", "maximum", "minimum", "median", "linear_ramp"),
    ): "mode",
    texts("float", "int", "bool", "list", "np.ndarray", "(int, float)", "np.floating", "tuple"): (
        "class_or_tuple"
    ),
}
_POOLS = {name: pool for pool, names in _BY_NAME.items() for name in names.split()}

bound = either(small, options(-1.5, 0.1, 0.3, 2.25, 5, 10))
subscripts = options(
    *("i", "ij->ji", "ii", "ii->i", "ij->", "i,i", "i,j", "ij,j", "ij,ij->i", "ij,jk", "ij,kj->ki"),
    *("...i,...i", "...ij->...ji", "i,i,i", "ijk,k->j", ",i", "i...->...", "...i->i", "ij->k"),
)
blocks = either(several(data, ["[]"]), several(several(data, ["[]"]), ["[]"]), arrays)
places = either(integers, integers, several(integers, ["()"]), texts("slice(1, None)", "..."))

ufuncs_of_two = texts(
    *(f"np.{each}" for each in ("add", "multiply", "maximum", "minimum", "logaddexp") * 2),
    *(f"np.{each}" for each in ("logical_and", "logical_or", "logical_xor", "fmax", "fmin")),
    *("np.subtract", "np.divide", "np.hypot", "np.equal", "np.logaddexp2", "scipy.special.xlogy"),
    *("np.negative", "np.matmul"),
)
ranges = texts(
    *("0:3", ":2", "1:6:2", "3:0:-1", "0:1:0.25", "-1:1:3j", "0.5:2:4j", "2:3:1j", "2:0", "1.5:4")
)
directive = texts("'0'", "'-1'", "'1'", "'0,2'", "'1,2,0'", "'0,2,0'", "'0,3,-2'", "'r'", "'x'")
subscript = either(small, integers, texts("1:", "::2", "::-1", "...", "0, ...", "None", ":, 0"))
of_two_numbers = texts(
    *("lambda p, q: p * q + 1", "lambda p, q: math.hypot(p, q)", "lambda p, q: (p + q, p > q)"),
    *("lambda p, q: p / 2 if p > q else q * 0.25", "lambda p, q: 0 if p < q else p * 1.5"),
)
piece = texts("1.5", "0", "np.exp", "lambda v: v * v", "lambda v: v - np.mean(v)", "np.sum")


def listed(*pools):
    """Return a pool of a few items with commas between them, as in a subscript."""

    def drawn(draw):
        items = [draw.one_of(*pools)(draw).text for _ in range(draw.one_of(1, 2, 2, 3))]
        return Argument(", ".join(items))

    return drawn


def inline(pool):
    return lambda draw: Argument(pool(draw).text)


def modest(draw):
    """Draw an operand of a special function. Some of SciPy's never end for huge ones, or for f32."""
    shape = draw.related_shape()
    if draw.chance(0.4):
        return draw.given(np.full(shape, draw.one_of(1, 2, 3, 5)))
    chances = [round(draw.random.uniform(0.05, 0.95), 5) for _ in range(math.prod(shape))]
    return draw.given(np.reshape(chances, shape) * draw.one_of(1, 1, 1, 5, -1))


def conditions(draw):
    masks = [draw.values(draw.shape, "?") for _ in range(draw.one_of(1, 2, 2))]
    return Argument(f"[{', '.join(draw.spelled(each, as_array=True) for each in masks)}]", False)


pieces = listed(data, data, scalar, ranges)


def of_rank(rank=None):
    """Return a pool of arrays with this many axes, or with as many as the call's other arrays."""
    return lambda draw: draw.given(draw.values(draw.new_shape(rank or len(draw.shape) or 1)))


def shaped(*shapes):
    """Return a pool of arrays. None in a shape is a length that the arrays of a call share."""

    def drawn(draw):
        shape = tuple((3, *draw.shape)[-1] if k is None else k for k in draw.one_of(*shapes))
        return draw.given(draw.values(shape))

    return drawn


def coordinates(*sizes):
    """Return a pool of finite numbers for each axis. For others, SciPy may read out of bounds."""

    def drawn(draw):
        shape = (len(draw.shape), *(len(draw.shape) if k is None else k for k in sizes))
        digits = 5 if draw.flavour == "smooth" else 0
        values = [round(draw.random.uniform(-6, 10), digits) / 2 for _ in range(math.prod(shape))]
        return draw.given(np.reshape(values, shape))

    return drawn


def image(draw):
    """Draw an array that seldom has three axes, for which a spline is slow to compile."""
    draw.shape = draw.new_shape(draw.one_of(1, 1, 1, 1, 1, 2, 2, None))
    return array(draw)


def sections(draw):
    values = draw.values((draw.one_of(1, 2), 6))
    values[:, 3] = 1
    return Argument(draw.spelled(values))


long_signal = shaped((14,), (17,), (2, 16), (14, 2))
edge = options(
    *("reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap", "grid-constant", "edge")
)
_ANY_OPERANDS = "erfc?|ndtr|gamma|gammaln|digamma|betaln|i[01]|.*(log|exp)it|xlog.*|.*softmax"

# The parameters for which `_BY_NAME` would be wrong. The first pattern that matches
# `entry/parameter` or `entry/position` is used.
_EXCEPTIONS = {
    r".*distance.[cp]dist/X.?": shaped((2, None), (3, None), (5, None)),
    r".*distance.*/metric": options(
        *("euclidean", "sqeuclidean", "cityblock", "cheb", "minkowski", "cosine", "correlation"),
        *("seuclidean", "mahalanobis", "braycurtis", "canberra"),
    ),
    r".*squareform/X": shaped((0,), (1,), (3,), (3,), (4,), (6,), (3, 3), (1, 1)),
    r".*squareform/force": options("no", "tomatrix", "ToVector"),
    r"scipy.(ndimage|signal|spatial).*/(checks|prefilter|grid_mode)": flag,
    r"scipy.(ndimage|signal).*/(cval|fillvalue|delta)": scalar,
    r"scipy.ndimage.*/input": image,
    r"scipy.ndimage.*1d/weights|scipy.signal.*/[ab]": shaped((1,), (2,), (3,), (4,)),
    r"scipy.signal.*2d/in\d": of_rank(2),
    r"scipy.ndimage.*/weights|scipy.signal.*/in\d": of_rank(),
    r"scipy.ndimage.*/axes": options(None, (0,), (-1,), (0, 1), (1, 0), (0, 0), (4,)),
    r"scipy.ndimage.*/output": texts("None", "float", "np.float32"),
    r"scipy.ndimage.*/mode": edge,
    r"scipy.ndimage.*/(origin|order|size|radius)": options(-1, 0, 1, 1, 2, 3, 5, (1, 0)),
    r"scipy.ndimage.*/(sigma|truncate|zoom)": options(0.6, 1.3, 2, 1, 0.0, (0.7, 1.2)),
    r"scipy.ndimage.*/coordinates": coordinates(4),
    r"scipy.ndimage.*/matrix": coordinates(None),
    r"scipy.ndimage.*/(shift|offset)": coordinates(),
    r"scipy.ndimage.*/output_shape": options(None, (3,), (2, 4)),
    r"scipy.signal.savgol.*/mode": options("interp", "mirror", "constant", "nearest", "wrap"),
    r"scipy.signal.*/mode": options("full", "same", "valid", "wrap"),
    r"scipy.signal.(con|cor).*/method": options("auto", "direct", "fft"),
    r"scipy.signal.*/boundary": options("fill", "wrap", "symm", "edge"),
    r"scipy.signal.*/sos": sections,
    r"scipy.signal.*(filtfilt|savgol_filter)/x": long_signal,
    r"scipy.signal.lfilter/zi": shaped((1,), (2,), (3,), (1, 2), (None, 2)),
    r"scipy.signal.sosfilt/zi": shaped((1, 2), (2, 2), (1, 3, 2)),
    r"scipy.signal.*/padtype": options("odd", "even", "constant", None),
    r"scipy.signal.*/(padlen|window_length|polyorder|deriv)": options(0, 1, 2, 3, 4, 5),
    r"scipy.signal.detrend/data": data,
    r"scipy.signal.detrend/type": options("linear", "constant", "c", "cubic"),
    r"scipy.signal.detrend/bp": options(0, 1, [2], [2, 1], 9),
    r"cmath.*/\d|builtins.complex/\d|numpy.complex\d+/0": scalar,
    r".*\.fft\..*/norm": options(None, "ortho", "forward", "backward", "none"),
    r".*\.fft\..*/s": options(None, (3,), (2, 5), [4, -1], (1, 2, 3), (0, 2)),
    r".*\.fft\..*/axes": either(axes, axes, one_axis),
    r".*\.fft\..*/type": options(1, 2, 3, 4, 5),
    r".*\.fft\..*/d": scalar,
    r".*\.fft\..*/orthogonalize": options(None, True, False),
    r".*\.fft\..*/(workers|plan)": options(None),
    r".*\.fft\..*/overwrite_x": options(False),
    r"array:searchsorted/0": lambda draw: Argument(
        draw.spelled(np.sort(draw.values((3,))), as_array=True), inline=False
    ),
    r"array:.*/0|numpy.(putmask|place|put|put_along_axis|piecewise|astype|rollaxis)/0": array,
    r"form:.*/pieces": either(pieces, pieces, inline(joined("{}, {}", directive, pieces))),
    r"form:.*/ranges": listed(ranges),
    r"form:.*/subscript": inline(subscript),
    r".*vectorize/pyfunc": of_two_numbers,
    r"numpy.ufunc.at/0": either(ufuncs_of_two, ufuncs_of_two, texts("np.exp", "np.add")),
    r"numpy.ufunc.*/0": ufuncs_of_two,
    r"numpy.ufunc.at/1": array,
    r"numpy.ufunc.at/2": places,
    r"numpy.ufunc.reduceat/2": options([0], [0, 1], [0, 2], [1, 0, 1], [0, 0, 3], [-1], []),
    r"numpy.piecewise/condlist": conditions,
    r"numpy.piecewise/funclist": several(piece, ["[]"]),
    r"numpy.(piecewise/[3-9]|broadcast(_arrays)?/\d|unwrap/0)|.*toeplitz/r": data,
    r"numpy.broadcast_shapes/\d": options((), 1, 3, (3,), (2, 1), (2, 3), (0,), (-1,), (4, 1, 1)),
    r"numpy.(result_type/\d|can_cast/0)": either(dtype, dtype, array, scalar),
    r"numpy.(put/1|choose/0)|array:put/1": integers,
    r"(numpy.(put|take|choose)|array:(put|take))/mode": options("raise", "wrap", "clip"),
    r"numpy.ldexp/1": either(integers, options(-1074, -1030, -140, 127, 1023, 2000)),
    r"numpy.(bitwise_.*|invert)/[01]": either(
        lambda draw: draw.given(draw.values(dtype="?")), data
    ),
    r"numpy.digitize/right": flag,
    r"numpy.(digitize/bins|.*compress/condition)|.*(toeplitz|circulant)/0": either(ordered, vector),
    r"numpy.rollaxis/start": one_axis,
    r".*cumulative_trapezoid/initial": options(None, 0, 0, 0.0, 1),
    r"array:view/(dtype|type)": either(dtype, texts("np.ndarray")),
    r".*block_diag/\d|numpy.linalg.(?:outer|cross|vecdot|vector_norm)/[01]": data,
    # A float would no longer be found once it is moved to take differences.
    r"list:remove/0": either(python_list, joined("[{}, 'a', {}, 'a']", scalar, scalar)),
    r"list:remove/1": either(number, options(2), options("a")),
    r"list:.*/0": python_list,
    r"dict:.*/0": entries,
    r"dict:(get|pop|setdefault)/1": key,
    r"(dict:update/1|builtins.dict/0)": either(entries, joined("[('c', {})]", scalar)),
    r"list:(append|count|index)/1|list:insert/2": number,
    r"list:index/[23]|builtins.(enumerate/1|slice/.*|range/.*|pow/1)": small,
    r"(list|builtins|bisect).*/key": unary,
    r"builtins.(sum|max|min)/(start|default)|math.prod/start": scalar,
    r"builtins.(max|min)/\d": either(iterable, scalar, scalar),
    r"builtins.(zip/\d|map/[1-9]|filter/1|iter/0|len/0)|functools.reduce/1": iterable,
    r"functools.update_wrapper/0": texts("lambda v: v * v"),
    r"builtins.(map|filter)/0|functools.*/0": function,
    r"builtins.next/0": iterator,
    r"builtins.(pow|divmod|round|abs|int|float|bool)/0|builtins.divmod/1": number,
    r"builtins.(isinstance|type|str|repr|callable)/0|copy.*/0": either(anything, record),
    r"builtins.((get|has|set|del)attr|vars)/0": either(record, record, data),
    r"inspect.*/0": either(record, data, data),
    r"inspect.*/1": options("x", "parts", "sum", "real", "__float__"),
    r"builtins.(get|has|set|del)attr/1": options("x", "y", "z", "ndim", "real", 1),
    r"builtins.[gs]etattr/2|inspect.*/2": data,
    r"builtins.super/0": texts("Swapped"),
    r"builtins.super/1": either(joined("Swapped({}, {})", scalar, data), record),
    r"builtins.format/0": number,
    r"builtins.format/1": options("", ".2f", "d", ">8", "?"),
    r"dataclasses.is_dataclass/0": either(anything, record),
    r"dataclasses.*/0": either(record, record, joined("Point([{}], {})", record, entries)),
    r"dataclasses.asdict/dict_factory": texts("dict", "list"),
    r"dataclasses.astuple/tuple_factory": texts("tuple", "list"),
    r"itertools.(product|chain|zip_longest)/\d": iterable,
    r"itertools.chain.from_iterable/0": several(sequence),
    r"itertools.starmap/0": binary,
    r"itertools.starmap/1": several(joined("({}, {})", scalar, scalar)),
    r"itertools.islice/0": iterable,
    r"itertools.islice/\d": either(small, small, options(None)),
    r"itertools.repeat/1|bisect.*/(lo|hi)|math.ldexp/1": small,
    r"itertools.(count/\d|zip_longest/fillvalue)|bisect.*/1": scalar,
    r"operator.(itemgetter/\d|getitem/1|index/0)": small,
    r"operator.attrgetter/\d": options("x", "x", "y.x", "y.y", "z"),
    r"operator.methodcaller/0": options("sum", "cumsum", "copy"),
    r"operator.methodcaller/\d": one_axis,
    r"operator.(and_|or_|xor|invert)/\d": lambda draw: draw.given(draw.values(dtype="?")),
    r"operator.is_(not)?/1": options(None),
    r"operator.contains/0": either(ordered, sequence),
    r"bisect.*/0": either(ordered, vector, several(scalar)),
    r"operator.contains/1|statistics.*/(xbar|mu)": scalar,
    r"statistics.*/\d|math.sumprod/\d": either(vector, vector, python_list, iterator),
    r"typing.cast/0": dtype,
    r"math.(factorial|comb)/.*": either(small, options(12, 20, 21, 30, 62)),
    r"math.(fsum|prod|dist)/\d": sequence,
    r"math.*/\d": number,
    r"numpy.(array/0|float\d+/0|int\d+/0)|array:fill/1": data,
    r"numpy.arange/[012]": bound,
    r"numpy.(lin|log|geom)space/(start|stop|base)": number,
    r"numpy.finfo/0": dtype,
    r"numpy.tri/[012]": options(-1, 0, 1, 2, 3, 3, 4),
    r"numpy.(eye|identity|tri[lu]_indices)/(M|m)": small,
    r"array:reshape/\d": either(shape, small),
    r"array:(transpose|item)/\d": axis,
    r"numpy.einsum/0": subscripts,
    r"numpy.(einsum|gradient)/\d": either(data, data, scalar, ordered),
    r"numpy.block/0": blocks,
    r"numpy.(ix_/\d|bincount/0|unravel_index/0)": lambda draw: integers(
        draw, draw.one_of(-1, 0, 0)
    ),
    r"numpy.searchsorted/0": ordered,
    r"numpy.(insert|delete)/1": either(places, small),
    r"numpy.insert/2": either(scalar, vector, data),
    r"numpy.apply_along_axis/0": either(unary, texts("np.cumsum", "lambda v: np.outer(v, v)")),
    r"scipy.special.spherical_.*/derivative": flag,
    r"scipy.special.lambertw/(k|tol)": options(0, 1e-8),
    r"scipy.special.(zeta/out|factorial/exact)": options(None),
    rf"scipy.special.(?!({_ANY_OPERANDS})/).*/(x\d?|[znq])": modest,
    r"scipy.special.*/where": options(True),  # with a mask, SciPy 1.17 writes out of bounds
    r".*linalg.(svd|pinv|lstsq)/0": moderate(either(matrix, matrix, tall_or_wide)),
    r".*linalg.(logm|sqrtm)/0": moderate(matrix),
    r".*linalg.(svdvals|qr|lu|matrix_rank)/0": either(matrix, matrix, tall_or_wide),
    r".*linalg.(lstsq|solve_toeplitz)/1|.*solve_banded/2": right_side,
    r".*linalg.(eigh|eigvalsh)/b|.*(sylvester|lyapunov)/[12]": matrix,
    r".*linalg.*/(rcond|cond|atol|rtol|tol)": options(None, 1e-3, 0.3, -1.0),
    r".*linalg.*/(full_matrices|compute_uv|hermitian|eigvals_only|permute_l|p_indices)": flag,
    r".*linalg.*/(return_rank|right)": flag,
    r".*linalg.*/(subset_by_index|select_range)": options(None, (0, 0), [0, 1], (1, 2), (1, 0)),
    r".*linalg.*/subset_by_value": options(None, (0.25, 12.25), (-math.inf, 11.25), (1, 0)),
    r".*linalg.*/driver": options(None, "ev", "evd", "evr", "evx", "gv", "gvd", "gvx", "?"),
    r".*linalg.*/type": options(1, 2, 3, 4),
    r".*linalg.*/select": options("a", "i", "v"),
    r".*linalg.qr/mode": options("reduced", "complete", "r", "economic", "full", "?"),
    r".*linalg.cond/p": _POOLS["ord"],
    r".*lyapunov/method": options(None, "direct", "bilinear", "?"),
    r".*_tridiagonal/0": lambda draw: draw.given(draw.values((3,))),
    r".*_tridiagonal/1": lambda draw: draw.given(draw.values((draw.one_of(2, 2, 2, 3),))),
    r".*solve_banded/0": options((1, 1), (1, 1), (2, 0), (0, 2), (1, 0)),
    r".*solve_banded/1|.*solveh_banded/0": bands,
    r".*solve_toeplitz/0": either(first_column, joined("({}, {})", first_column, first_column)),
    r".*lu_solve/0": lambda draw: Argument(
        f"({matrix(draw).text}, np.full({(*draw.shape, 3)[0]}, {(*draw.shape, 3)[0] - 1}))", False
    ),
    r"scipy.stats.*/(0|pk|qk|y|weights)": data,
    r"scipy.stats.*/(bias|fisher)": options(True, False),
    r"scipy.stats.entropy/base": options(None, 2, 0.5, 0),
    r"scipy.stats.pearsonr/alternative": options("two-sided", "less", "greater"),
    r".*linalg.(?!norm|multi_dot|cho_solve).*/0": matrix,
    r".*linalg.*solve.*/1": right_side,
}


def pool_for(entry, name, position):
    """Return the function that draws this parameter of this entry of the table."""
    for pattern, pool in _EXCEPTIONS.items():
        if any(re.fullmatch(pattern, f"{entry}/{each}") for each in (name, position)):
            return pool
    return _POOLS.get(name, anything)
