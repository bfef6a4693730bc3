"""NumPy's reductions, sorts and contractions, on the IR."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from chad.lang import arrays, ir
from chad.lang.ir import BOOL, I32, I64, Atom
from chad.lang.python import lists, numbers, operators
from chad.lang.python.library import ndarray
from chad.lang.python.objects import Number, Object
from chad.lang.python.registry import builtin, define
from chad.lang.python.run import Run
from chad.lang.values import Shape


def _summable(run: Run, a: Object, name: str) -> Atom:
    atom = ndarray.atom_of(run, a)
    if name in ("any", "all"):
        return run.as_bool(atom)
    return (
        run.builder.cast(atom, I64)
        if atom.dtype is I32 and name in ("sum", "prod", "cumsum", "cumprod")
        else atom
    )


def _reduce(
    name: str,
    run: Run,
    a: Object,
    /,
    axis: Object = None,
    *,
    keepdims: Object = False,
    dtype: Object = None,
) -> Object:
    if dtype is not None:
        return ndarray.copied(
            run, _reduce(name, run, ndarray.copied(run, a, dtype), axis, keepdims=keepdims), dtype
        )
    atom, keep = _summable(run, a, name), ir.constant(run.known(keepdims, "`keepdims`"), BOOL)
    name = {"max": "any", "min": "all"}.get(name, name) if atom.dtype is BOOL else name
    if axis is None:
        return run.wrap(lists.builtin(run, name, atom, keepdims=keep))
    for each in sorted(ndarray.chosen_axes(run, axis, len(atom.shape)), reverse=True):
        atom = lists.builtin(run, name, atom, axis=ir.constant(each), keepdims=keep)
    return run.wrap(atom)


def _sorting(name: str, run: Run, a: Object, /, axis: Object = -1, kind: Object = None) -> Object:
    return _along(name, run, a, axis)


def _along(name: str, run: Run, a: Object, /, axis: Object = None) -> Object:
    atom = _summable(run, ndarray.flattened(run, a) if axis is None else a, name)
    (along,) = ndarray.chosen_axes(run, -1 if axis is None else axis, len(atom.shape))
    return run.wrap(lists.builtin(run, name, atom, axis=ir.constant(along)))


@builtin("numpy.matmul")
def _matmul(run: Run, a: Object, b: Object, /) -> Object:
    return operators.matmul(run, run.numeric(a), run.numeric(b))


@builtin("numpy.einsum")
def _einsum(run: Run, subscripts: Object, /, *operands: Object, optimize: Object = False) -> Object:
    given = [Number(ndarray.atom_of(run, each)) for each in operands]
    inputs, output = _labels(run, subscripts, [len(each.atom.shape) for each in given])
    builder, dtype, sizes = run.builder, numbers.promoted(given)[0], dict[str, Atom]()
    for labels, each in zip(inputs, given, strict=True):
        for label, size in zip(labels, each.atom.shape, strict=True):
            sizes[label] = arrays.broadcast(run.context, [(sizes.get(label, size),), (size,)])[0]
    summed = [each for each in sizes if each not in output]
    if dtype is BOOL or not set(output) <= sizes.keys() or len(set(output)) < len(output):
        run.dead_end(f"`einsum` cannot give `{output}` of these operands")

    def term(at: Shape) -> Atom:
        where = dict(zip([*output, *summed], at, strict=True))
        factors = (
            builder.index(
                each.atom, arrays.stretched(each.atom.shape, tuple(map(where.__getitem__, labels)))
            )
            for labels, each in zip(inputs, given, strict=True)
        )
        return builder.fold(
            "product" if summed else "multiply", (builder.cast(each, dtype) for each in factors)
        )

    def element(outer: Shape) -> Atom:
        return builder.total([sizes[each] for each in summed], lambda inner: term(outer + inner))

    found = run.wrap(builder.array([sizes[each] for each in output], element))
    return found if summed or operands[1:] else ndarray.linked(run, found, operands[0])


def _labels(run: Run, subscripts: Object, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Digits stand for the axes of `...`."""
    if not (
        isinstance(subscripts, str) and re.fullmatch(r"[a-zA-Z., ]*(->[a-zA-Z. ]*)?", subscripts)
    ):
        run.fail("`einsum` takes its subscripts as a string, such as 'ij,j->i'")
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    inputs, widest = [], ""
    for labels, rank in zip(left.split(","), ranks, strict=False):
        rest = "9876543210"[10 - rank + len(labels) - 3 :] if "..." in labels else ""
        inputs.append(labels.replace("...", rest))
        widest = max(widest, rest, key=len)
    if list(map(len, inputs)) != list(ranks) or left.count(",") + 1 != len(ranks):
        run.dead_end(f"the subscripts `{subscripts}` do not fit the operands of `einsum`")
    once = "".join(sorted(each for each in left if each.isalpha() and left.count(each) == 1))
    return inputs, (right if arrow else f"...{once}").replace("...", widest)


for _name in ("sum", "mean", "prod", "max", "min", "argmax", "argmin", "any", "all"):
    define(f"numpy.{_name} array:{_name}", partial(_reduce, _name))
for _name in ("max", "min"):
    define(f"numpy.a{_name}", partial(_reduce, _name))
for _name in ("cumsum", "cumprod"):
    define(f"numpy.{_name} array:{_name}", partial(_along, _name))
define("numpy.sort", partial(_sorting, "sort"))
define("numpy.argsort array:argsort", partial(_sorting, "argsort"))
