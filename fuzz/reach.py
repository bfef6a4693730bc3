"""Which forms, primitives and rewrites the random programs have reached."""

import contextlib
import typing
from unittest import mock

from chad.interp.native import kernel
from chad.interp.native.passes import lowering
from chad.lang import ir
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import PRIMITIVES
from chad.lang.ops.sweeps import SWEEPS
from chad.simplify import driver, presentation

_NATIVE = [
    *(
        (kernel, each)
        for each in ("tabulate_powers", "isolate_products", "split_into_pieces", "compute_ahead")
    ),
    *((kernel, each) for each in ("merge_adds", "copy_reused_rows")),
    (lowering, "fuse_repeats"),
]
_PRINTING = (presentation.distribute_loops, presentation.swap_adding_loops)
EVERYTHING = {
    # A `Copy` is only in drafts, which no pass hands on.
    "forms": {each.__name__ for each in typing.get_args(ir.Operation)} - {"Copy"},
    "primitives": {*PRIMITIVES, *SWEEPS, *OPERATIONS},
    "rewrites": {each.__name__ for each in (*driver.REWRITES, *_PRINTING)}
    | {name for _, name in _NATIVE},
}


class Coverage:
    def __init__(self):
        self.seen = set()

    def __call__(self, stage, function):
        self.seen.add(stage)
        for statement in function.body.walk():
            op = statement.op
            names = (getattr(op, field, "") for field in ("primitive", "kind", "name"))
            self.seen.update([type(op).__name__, *names])

    @contextlib.contextmanager
    def of_native_rewrites(self):
        def watched(name, rewrite):
            def call(before, *others):
                if (after := rewrite(before, *others)) is not before:
                    self.seen.add(name)
                return after

            return call

        with contextlib.ExitStack() as stack:
            for module, name in _NATIVE:
                stack.enter_context(
                    mock.patch.object(module, name, watched(name, getattr(module, name)))
                )
            yield

    def report(self):
        for title, names in EVERYTHING.items():
            missing = ", ".join(sorted(names - self.seen))
            yield f"{title}: {len(names & self.seen)} of {len(names)}" + f" (not {missing})" * bool(
                missing
            )
