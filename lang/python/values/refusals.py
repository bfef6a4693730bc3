"""Word a refusal for a user who may not have written the line that is refused."""

from __future__ import annotations

import functools
import os
import site
import sysconfig

from chad.lang.errors import Calls, CompileError, listed
from chad.lang.python.values import libraries
from chad.lang.python.values.objects import DeadEndError


@functools.cache
def _installed() -> tuple[str, ...]:
    """Return the folders of the standard library and of the installed packages."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(each, "") for each in folders)


def is_installed(filename: str) -> bool:
    return filename.startswith(_installed()) or f"{os.sep}site-packages{os.sep}" in filename


def no_derivative(title: str) -> str:
    """Return the message for a function, by its full name, that chad can neither model nor read."""
    advice = libraries.advice_for(title) or (
        "give the call a rule with `chad.custom_vjp` or `chad.custom_jvp`, or apply"
        " `chad.stop_gradient` to its operands if no slope should pass through it"
    )
    return f"a differentiated value reaches `{title}`, whose derivative is not known; {advice}"


def reworded(error: CompileError, calls: Calls) -> str:
    """Return the message. Its advice is to edit the line, so for a package's line give other."""
    if isinstance(error, DeadEndError) or not error.location:
        return error.message
    outside = [name for at, name in calls if not is_installed(at.source.name)]
    if not (outside and is_installed(error.location.source.name)):
        return error.message
    problem = error.message.rpartition("; ")[0] or error.message
    return (
        f"{problem}; this is inside `{outside[-1]}`, so wrap that in a function with a"
        " `chad.custom_vjp` or `chad.custom_jvp` rule, or pass it `chad.stop_gradient` of its"
        " arguments if no slope should pass through it"
    )


def in_one_line(error: CompileError, calls: Calls) -> str:
    """Return the message with its calls, for a check that reports the refusal at run time."""
    calls = error.calls or calls
    return reworded(error, calls) + (f" ({', '.join(listed(calls))})" if calls else "")
