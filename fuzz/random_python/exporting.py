"""Run exported code, in a module that cannot import chad."""

import builtins
import linecache

import chad


def exported(function):
    """Export a compiled function, and return what its text defines."""
    return defined_by(chad.export(function), function.__name__)


def defined_by(text, name):
    """Run a module's text, and return its function of this name. It may not import chad."""

    def importing(module, *others, **named):
        assert module.partition(".")[0] != "chad", text
        return __import__(module, *others, **named)

    file = f"<exported {hash(text)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    space = {"__builtins__": vars(builtins) | {"__import__": importing}}
    exec(compile(text, file, "exec"), space)
    return space.get(name) or space[f"{name}_"]
