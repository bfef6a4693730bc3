"""Choose the model for a library's call that has a complex operand. See Note [Complex numbers]."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from chad.lang.python.host.titles import title_of
from chad.lang.python.reader.part import Part
from chad.lang.python.values import libraries, loading
from chad.lang.python.values.objects import Array, Builtin, ComplexOperandError, Number, Object
from chad.lang.python.values.registry import COMPLEX_MODELS


def numpys_name(function: Object, model: Object) -> str:
    """Return the name of a function of NumPy or SciPy, or of an array's method, and else ""."""
    if isinstance(function, Builtin):
        return f"numpy.{function.name}" if isinstance(function.owner, Array | Number) else ""
    name = model.name if isinstance(model, Builtin) else title_of(function)
    return name if libraries.library_of(name).is_run_first else ""


class _InRealModelError(Exception):
    """Carries a `ComplexOperandError` to the outermost model, past all that catches refusals."""


class ComplexCalls(Part):
    _is_in_real_model = False

    def way_to_read(
        self,
        name: str,
        function: Object,
        model: Object,
        arguments: Sequence[Object],
        keywords: Mapping[str, Object],
    ) -> Callable[[], Object] | None:
        """Return what applies the function's model for complex operands, if it has one."""
        loading.load_for("complex_numbers")
        if (found := COMPLEX_MODELS.get(name)) is None:
            return None
        owner = [model.owner] if isinstance(model, Builtin) and model.owner is not None else []

        def read() -> Object:
            with self.in_real_model(False):
                return found.call(self.state, *owner, *arguments, **keywords)

        return partial(self.state.host.or_else, read, function, *arguments, **keywords)

    @contextmanager
    def in_real_model(self, is_inside: bool) -> Iterator[None]:
        outer, self._is_in_real_model = self._is_in_real_model, is_inside
        try:
            yield
        finally:
            self._is_in_real_model = outer

    def real_or_complex(
        self, read: Callable[[], Object], other: Callable[[], Callable[[], Object] | None]
    ) -> Object:
        """Apply a real model, or `other` if that meets a complex operand.

        A real model's own calls get no such help, since it would go on as if its values were real.
        """
        location = self.builder.location
        try:
            with self.in_real_model(True):
                return read()
        except (ComplexOperandError, _InRealModelError) as error:
            self.builder.location = location
            cause = error.args[0] if isinstance(error, _InRealModelError) else error
            if self._is_in_real_model:
                raise _InRealModelError(cause) from None
            if (found := other()) is None:
                raise cause from None
        return found()
