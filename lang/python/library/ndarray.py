"""NumPy's arrays on the IR: the primitives, and making, viewing and reshaping arrays."""

from __future__ import annotations

from collections import Counter
from functools import partial

import numpy as np

from chad.lang import arrays, ir
from chad.lang.ir import BOOL, F64, I32, I64, ONE, ZERO, Atom, DType
from chad.lang.primitives import PRIMITIVES
from chad.lang.python import containers, indexing, lists, numbers
from chad.lang.python.objects import Array, Axis, Box, Number, Object, number
from chad.lang.python.registry import PROPERTIES, builtin, define
from chad.lang.python.run import DTYPES, Run

_SAME = (
    "add subtract multiply divide floor_divide remainder power negative abs sign floor ceil exp"
    " expm1 log log1p sqrt sin cos tan sinh cosh tanh isnan less less_equal greater greater_equal"
    " equal not_equal"
)
_RENAMED = {
    **{f"numpy.{each}": each for each in _SAME.split()},
    **{f"numpy.arc{each}": f"a{each}" for each in ("sin", "cos", "tan", "tan2")},
    "numpy.rint": "round",
    "numpy.maximum": "max",
    "numpy.minimum": "min",
    "scipy.special.erf": "erf",
    "scipy.special.gammaln": "lgamma",
    "scipy.special.digamma": "digamma",
}


def _elementwise(name: str, run: Run, /, *operands: Object) -> Object:
    if len(operands) != PRIMITIVES[name].arity:
        run.fail(f"`{name}` takes {PRIMITIVES[name].arity} here; assign its result, with no `out`")
    if name in ("floor", "ceil") and not atom_of(run, operands[0]).dtype.is_float:
        return copied(run, operands[0])
    return numbers.elementwise(run, name, *operands)


def _logical(name: str, run: Run, a: Object, b: Object = None, /) -> Object:
    given = (a,) if name == "logical_not" else (a, b)
    return run.wrap(
        numbers.applied(run, name, *(run.as_bool(atom_of(run, each)) for each in given))
    )


def atom_of(run: Run, value: Object) -> Atom:
    return run.numeric(value, "NumPy").atom


def _view(run: Run, value: Object) -> Array:
    return (
        value
        if isinstance(value, Array) and not value.lists
        else run.new_array(atom_of(run, value))
    )


def _dtype(run: Run, dtype: Object, default: DType) -> DType:
    try:
        return default if dtype is None else DTYPES[np.dtype(dtype)]
    except (KeyError, TypeError):
        run.fail("this dtype is not supported; use float64, float32, int64, int32 or bool")


def _cast(run: Run, atom: Atom, dtype: Object) -> Atom:
    wanted = _dtype(run, dtype, atom.dtype)
    return run.as_bool(atom) if wanted is BOOL else run.builder.cast(atom, wanted)


def _several(run: Run, given: Object) -> tuple[Object, ...]:
    if isinstance(given, tuple | Box | Array):
        return containers.unrolled(run, containers.iterated(run, given), "the number of axes")
    return (given,)


def _shape(run: Run, given: Object) -> list[Atom]:
    return [run.integer(each, "a size") for each in _several(run, given)]


def _sizes(run: Run, given: Object) -> list[Atom]:
    """The IR would take a size below 0 for 0."""
    for size in (shape := _shape(run, given)):
        allowed = run.builder.apply("greater_equal", size, ZERO)
        run.builder.require(allowed, "a size cannot be negative", "it is {}", (size,))
    return shape


def chosen_axes(run: Run, given: Object, rank: int) -> list[int]:
    axes = [run.known(each, "`axis`") for each in _several(run, given)]
    if not all(-rank <= each < rank for each in axes) or len({each % rank for each in axes}) < len(
        axes
    ):
        run.dead_end(f"the axes {axes} do not fit an array with {rank}")
    return [each % rank for each in axes]


@builtin("numpy.where")
def _where(run: Run, condition: Object, /, *sides: Object) -> Object:
    test = run.as_bool(atom_of(run, condition))
    if not sides:
        return run.call(np.nonzero, condition)
    if len(sides) != 2:
        run.fail("`where` takes a condition and two values, or the condition alone")
    return run.wrap(numbers.selected(run, test, *(run.numeric(each) for each in sides)))


@builtin("numpy.flatnonzero")
def _flatnonzero(run: Run, a: Object, /) -> Object:
    return run.wrap(lists.positions(run, run.as_bool(atom_of(run, flattened(run, a)))))


# Making arrays


@builtin("numpy.array numpy.copy array:copy")
def copied(
    run: Run, a: Object, /, dtype: Object = None, *, copy: Object = True, ndmin: Object = 0
) -> Object:
    found = (
        run.wrap(_cast(run, atom_of(run, a), dtype)) if copy is True else _asarray(run, a, dtype)
    )
    missing = run.known(ndmin, "`ndmin`") - len(_view(run, found).shape) if ndmin else 0
    return _expand_dims(run, found, tuple(range(missing))) if missing > 0 else found


@builtin("numpy.asarray numpy.asanyarray")
def _asarray(run: Run, a: Object, /, dtype: Object = None) -> Object:
    is_array = isinstance(a, Array) and not a.lists
    return (
        a
        if is_array and _dtype(run, dtype, run.dtype(a)) is run.dtype(a)
        else copied(run, a, dtype)
    )


@builtin("array:astype")
def _astype(run: Run, a: Object, dtype: Object, *, copy: Object = True) -> Object:
    return copied(run, a, dtype, copy=copy)


@builtin("numpy.ascontiguousarray")
def _contiguous(run: Run, a: Object, /, dtype: Object = None) -> Object:
    """NumPy copies or not by the layout, which we do not know."""
    return linked(run, copied(run, a, dtype, ndmin=1), a)


def linked(run: Run, result: Object, a: Object) -> Object:
    """For a copy of ours where NumPy may give a view. See Note [Aliases]."""
    if isinstance(result, Array) and isinstance(a, Array) and not a.lists:
        result.cell.links.update((each, each.content) for each in (a.cell, *a.cell.links))
    return result


@builtin("numpy.full")
def _full(run: Run, shape: Object, fill_value: Object, dtype: Object = None) -> Object:
    value = _cast(run, atom_of(run, fill_value), dtype)
    if value.shape:
        return copied(run, _broadcast_to(run, run.wrap(value), shape))
    return run.wrap(run.builder.fill(_sizes(run, shape), value))


@builtin("numpy.full_like")
def _full_like(run: Run, a: Object, fill_value: Object, dtype: Object = None) -> Object:
    return _full(run, _property_shape(run, a), fill_value, dtype or _property_dtype(run, a))


def _filled(value: float, run: Run, shape: Object, dtype: Object = None) -> Object:
    return _full(run, shape, value, dtype)


def _filled_like(value: float, run: Run, a: Object, dtype: Object = None) -> Object:
    return _full_like(run, a, value, dtype)


@builtin("numpy.arange")
def _arange(
    run: Run, first: Object, stop: Object = None, step: Object = 1, dtype: Object = None
) -> Object:
    given = [
        run.scalar(each, "`arange`").atom
        for each in ((0, first) if stop is None else (first, stop))
    ]
    given.append(run.scalar(step, "`arange`").atom)
    builder, apply = run.builder, run.builder.apply
    if not any(each.dtype.is_float for each in given):
        return copied(
            run, containers.counted(run, *(builder.cast(each, I64) for each in given)), dtype
        )
    start, end, stride = (builder.cast(each, F64) for each in given)
    count = builder.cast(apply("ceil", apply("divide", apply("subtract", end, start), stride)), I64)
    values = run.build(
        [count], lambda at: apply("add", start, apply("multiply", builder.cast(at[0], F64), stride))
    )
    return run.wrap(_cast(run, values, dtype))


@builtin("numpy.finfo")
def _finfo(run: Run, dtype: Object, /) -> Object:
    if dtype not in (float, np.float64, np.float32):
        run.fail("`finfo` takes float64 or float32")
    return np.finfo(dtype)


# Shapes


def _property_shape(run: Run, a: Object) -> Object:
    return tuple(number(run.builder.length(each)) for each in _view(run, a).shape)


def _property_dtype(run: Run, a: Object) -> Object:
    return run.dtype(_view(run, a)).numpy


@builtin("numpy.transpose array:transpose")
def _transpose(run: Run, a: Object, /, *given: Object, axes: Object = None) -> Object:
    view, chosen = _view(run, a), axes or (given[0] if len(given) == 1 else given)
    rank = len(view.shape)
    order = chosen_axes(run, chosen, rank) if chosen else list(range(rank))[::-1]
    if len(order) != rank:
        run.dead_end("`transpose` must name each axis once")
    return indexing.value_of(run, indexing.transposed(run, view, order))


@builtin("numpy.moveaxis")
def _moveaxis(run: Run, a: Object, source: Object, destination: Object) -> Object:
    rank = len(_view(run, a).shape)
    moved = dict(
        zip(chosen_axes(run, destination, rank), chosen_axes(run, source, rank), strict=False)
    )
    others = (each for each in range(rank) if each not in moved.values())
    return _transpose(
        run, a, tuple(moved[each] if each in moved else next(others) for each in range(rank))
    )


@builtin("numpy.expand_dims")
def _expand_dims(run: Run, a: Object, axis: Object) -> Object:
    view = _view(run, a)
    rank = len(view.shape) + len(_several(run, axis))
    new = chosen_axes(run, axis, rank)
    return containers.get(
        run, view, tuple(None if each in new else slice(None) for each in range(rank))
    )


@builtin("numpy.squeeze array:squeeze")
def _squeeze(run: Run, a: Object, axis: Object = None) -> Object:
    view = _view(run, a)
    gone = (
        [k for k, size in enumerate(view.shape) if size is ONE]
        if axis is None
        else chosen_axes(run, axis, len(view.shape))
    )
    for k, size in enumerate(view.shape):
        if k in gone:
            run.same_size(size, ONE, "only an axis of size 1 can be squeezed")
        elif axis is None:
            message = "this axis has a size of 1 that was not known while compiling; give `axis=`"
            run.builder.require(run.builder.apply("not_equal", size, ONE), message)
    return containers.get(
        run, view, tuple(0 if k in gone else slice(None) for k in range(len(view.shape)))
    )


@builtin("numpy.reshape array:reshape")
def _reshape(run: Run, a: Object, /, *sizes: Object) -> Object:
    """NumPy gives a view if it can. See Note [Aliases]."""
    view, shape = _view(run, a), _shape(run, sizes[0] if len(sizes) == 1 else sizes)
    atom = run.elements(view)
    if not shape:
        return _item(run, a)
    atom = atom if atom.shape else run.builder.stack([atom])
    named = Counter(each for each in shape if each not in (ONE, ir.constant(-1)))
    if shape.count(ir.constant(-1)) == 1 and named <= Counter(atom.shape):
        # With no division, the size that is left keeps its name, or is known to be 1.
        left = run.builder.count(tuple((Counter(atom.shape) - named).elements()))
        shape = [left if each is ir.constant(-1) else each for each in shape]
    return linked(run, run.new_array(lists.builtin(run, "reshape", atom, *shape)), a)


@builtin("numpy.ravel array:ravel")
def flattened(run: Run, a: Object, /) -> Object:
    if isinstance(a, Array) and not a.lists and len(a.shape) == 1:
        *fixed, last = a.axes
        if last.own == 0 and last.step is ONE and all(each.own is None for each in fixed):
            return a
    return _reshape(run, a, -1)  # of a vector with gaps, NumPy makes a copy


@builtin("array:flatten")
def _flatten(run: Run, a: Object, /) -> Object:
    return copied(run, flattened(run, a))


@builtin("numpy.broadcast_to")
def _broadcast_to(run: Run, a: Object, shape: Object) -> Object:
    view, sizes = _view(run, a), _sizes(run, shape)
    if (extra := len(sizes) - len(view.shape)) < 0:
        run.dead_end("`broadcast_to` cannot drop an axis")
    arrays.require_stretches(run.context, view.shape, tuple(sizes))
    moves = [Axis(ZERO, None if size is ONE else extra + k) for k, size in enumerate(view.shape)]
    return indexing.value_of(run, indexing.viewed(run, view, moves, sizes))


@builtin("numpy.concatenate")
def _concatenate(run: Run, pieces: Object, /, axis: Object = 0) -> Object:
    content = containers.iterated(run, pieces)
    if not isinstance(content, tuple):
        return run.call(_concatenate_stacked, run.wrap(atom_of(run, content)), axis)
    given = [
        Number(atom_of(run, each if axis is not None else flattened(run, each))) for each in content
    ]
    if not given:
        run.dead_end("`concatenate` needs at least one array")
    dtype, (along,) = (
        numbers.promoted(given)[0],
        chosen_axes(run, axis or 0, len(given[0].atom.shape)),
    )
    atoms = (run.builder.cast(each.atom, dtype) for each in given)
    return run.wrap(lists.builtin(run, "concat", *atoms, axis=ir.constant(along)))


def _concatenate_stacked(stacked: Object, axis: Object) -> Object:
    if axis is None:
        return stacked.flatten()
    axis = axis % (stacked.ndim - 1)
    sizes = stacked.shape[1:]
    joined = (*sizes[:axis], len(stacked) * sizes[axis], *sizes[axis + 1 :])
    return np.moveaxis(stacked, 0, axis).reshape(joined).copy()


@builtin("array:item")
def _item(run: Run, a: Object, /) -> Object:
    atom = atom_of(run, a)
    run.same_size(run.builder.count(atom.shape), ONE, "this needs an array of one element")
    return _as_python(run, run.builder.index(atom, [ZERO] * len(atom.shape)))


@builtin("array:tolist")
def _tolist(run: Run, a: Object, /) -> Object:
    return _as_python(run, atom_of(run, a))


def _as_python(run: Run, atom: Atom) -> Object:
    atom = run.builder.cast(
        atom, F64 if atom.dtype.is_float else I64 if atom.dtype is I32 else atom.dtype
    )
    return (
        run.new_box(list, run.rows_of(run.new_array(atom, len(atom.shape), True)))
        if atom.shape
        else number(atom)
    )


for _name, _primitive in _RENAMED.items():
    define(_name, partial(_elementwise, _primitive))
for _name in ("logical_and", "logical_or", "logical_not"):
    define(f"numpy.{_name}", partial(_logical, _name))
for _name, _value in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    define(f"numpy.{_name}", partial(_filled, _value))
    define(f"numpy.{_name}_like", partial(_filled_like, _value))
for _name in ("float64", "float32", "int64", "int32"):
    define(f"numpy.{_name}", partial(_asarray, dtype=_name))
PROPERTIES.update(
    shape=_property_shape,
    dtype=_property_dtype,
    T=_transpose,
    mT=lambda run, a: _moveaxis(run, a, -1, -2),
    real=lambda run, a: a,
    ndim=lambda run, a: len(_view(run, a).shape),
    size=lambda run, a: number(run.builder.count(_view(run, a).shape)),
)
for _name in ("shape", "ndim", "size"):
    define(f"numpy.{_name}", PROPERTIES[_name])
