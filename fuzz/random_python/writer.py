"""Write a random program by filling in the holes of templates.

A value has a kind (float, int or bool) and a shape, such as ("n", "m - 1"). Its exact dtype is left
to chance. In a template, N and M stand for two sizes, and S for the shape of the whole expression.

    <float N>        an expression of that kind and shape; a `number` is of any kind
    <place float N>  a variable, or a view or an element of one
    <part float N>   the same, but always with a subscript, so that it can be assigned to
    <name float N>   a variable as it is; other kinds are `list`, `body`, `function` and so on
    <target float N> a variable that may be assigned to
    <new float N>    a new variable, which later lines may use
    <index N>        a valid index, perhaps negative; <indices N,M> gives M of them
    <each N>         the head of a loop, as in `i in range(n)`; <every N> takes exactly N steps
    <a|b>            one of these texts
    <A=...>          any hole, whose text is used again wherever <A> stands

The other holes are the methods of `Writer` whose names start with `hole_`. A line such as
`@ float N: text` writes nothing, and declares `text` as a variable.
"""

import contextlib
import itertools
import re
from dataclasses import dataclass, replace
from textwrap import indent

from . import expressions, hosted, statements, surroundings

_HOLE = re.compile(r"<(?:([A-Z])=)?([^<>\s][^<>]*)>")
_NUMERIC = ("float", "int", "bool")
_MOST_NESTING = 2
_RESULTS = "__results__"


@dataclass(frozen=True)
class Variable:
    """A name or a path such as `d["w"]`, with its type. A `fixed` one may not be assigned to."""

    text: str
    kind: str
    shape: tuple = ()
    fixed: bool = False


PARAMETERS = [
    Variable("s", "float"),
    Variable("x", "float", ("n",)),
    Variable("y", "float", ("m",)),
    Variable("a", "float", ("n", "m")),
    Variable("single", "float", ("n",)),
    Variable("k", "int", fixed=True),
    Variable("at", "int", ("m",)),
    Variable("counts", "int", ("n",)),
    Variable("keep", "bool", ("n",)),
]


class UnfitError(Exception):
    """The template cannot be used here, as when it needs a variable that does not exist."""


def _slices(whole, part):
    """Give the slices that take `part` elements from an axis of the size `whole`."""
    if part == whole:
        return [":"] * 5 + ["::-1"]
    if part == f"{whole} - 1":
        return ["1:", ":-1", "1:", ":-1", ":0:-1", "-2::-1"]
    if part == f"({whole} + 1) // 2":
        # Not `n // 2:` too. Against its manual, NumPy does not copy the source of an assignment
        # between overlapping vectors with different strides.
        return ["::2", "::-2"]
    return []


def _declarations(lines):
    return ["global CALLS"] * any("CALLS" in each for each in lines)


def _definition(head, lines):
    return f"def {head}:\n" + indent("\n".join([*_declarations(lines), *lines]), "    ")


class Writer:
    """Writes one program. If it is `large`, n is in the thousands, so no part may take n * n."""

    def __init__(self, random, large, is_hosted=False):
        self.random, self.pick, self.large = random, random.choice, large
        self.floats = ["float", "np.float64"] + ["np.float32"] * 3 * self.chance(0.2)
        self.integers = ["int", "np.int64", "np.int32"]
        self.variables = [
            each for each in PARAMETERS if each.text != "single" or "np.float32" in self.floats
        ]
        self.templates = statements.SUBJECTS | (hosted.SUBJECTS if is_hosted else {})
        self.subjects = {
            name: weight * self.pick([0.2, 1, 1, 5]) for name, (weight, _) in self.templates.items()
        }
        self.hosted_share = self.pick([0, 0.03, 0.15]) if is_hosted else 0  # of the expressions
        self.numbers = itertools.count()
        self.depth = 0  # how many more levels an expression may have
        self.nesting = 0  # of the blocks around this statement
        self.loops = ()  # the sizes of the loops around it
        self.exits = ("result",)  # the ways to leave from here
        self.sizes, self.shape = {}, ()  # what N, M and S stand for
        self.declared = []  # the variables that become usable after this line
        self.touched = set()  # the variables that may have been written
        self.outermost = []  # the variables that are outside of all blocks
        self.returnable = None  # those of them that existed at the first early return
        self.changes = [] if self.chance(0.16) else None  # to the state outside the function

    def chance(self, probability):
        return self.random.random() < probability

    @contextlib.contextmanager
    def having(self, **values):
        """Set some attributes for the length of a `with` block."""
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def program(self, longer=0):
        """Give the text of a module with `f`, and with `change` if `f` reads outside state."""
        lines = [self.any_of(statements.OPENINGS) for _ in range(self.random.randint(1, 2))]
        if self.changes is not None:
            lines.append(self.lines("<new float> = <float> * <outside>"))
        for _ in range(self.random.randint(2, 3) + longer):
            self.outermost = self.variables
            lines.append(self.hole_statement())
        results = self.results(self.variables)
        terms = [each for each in results if each.kind == "float"]
        terms = self.random.sample(terms, min(len(terms), 2))
        loss = [f"np.sum({each.text} ** 2)" if each.shape else each.text for each in terms]
        lines.append(f"return {' + '.join(['s', *loss])}, {_RESULTS}")
        returned = results if self.returnable is None else self.results(self.returnable)
        body = "\n".join([*_declarations(lines), "n, m = a.shape", *lines]).replace(
            _RESULTS, f"({''.join(f'{each.text}, ' for each in returned)})"
        )
        used = surroundings.words_of(body)
        names = ", ".join(each.text for each in PARAMETERS if each.text in used)
        text = f"def f({names}):\n{indent(body, '    ')}\n"
        if self.changes:
            text += f"\ndef change():\n    {self.pick(self.changes)}\n"
        return "\n".join([*surroundings.needed_by(text), "", text])

    def results(self, variables):
        """Choose what to return. Some variables are left out, so that dead code occurs too."""
        return [
            each
            for each in variables
            if each.kind in (*_NUMERIC, "list")
            and (each not in PARAMETERS or each.text in self.touched)
            and self.chance(0.9)
        ]

    # Templates

    def any_of(self, templates):
        """Fill in the first template of statements that fits, in a random order."""
        for template in self.random.sample(templates, len(templates)):
            if ":\n" not in template or self.nesting < _MOST_NESTING:
                before = list(self.variables)
                try:
                    return self.lines(template)
                except UnfitError:
                    self.variables = before
        raise UnfitError

    def bound_sizes(self, shape=()):
        """Choose N and M, where the shape does not give them. They are of different axes."""
        first = shape[0] if shape else self.size(self.pick("nm"))
        second = shape[1] if shape[1:] else self.size("m" if "n" in first else "n")
        return {"N": first, "M": second}

    def size(self, axis):
        return self.pick([axis] * 12 + [f"{axis} - 1", f"({axis} + 1) // 2"])

    def lines(self, template):
        """Fill in statements. What an indented block declares is forgotten at its end."""
        written, named, blocks = [], {}, []
        with contextlib.ExitStack() as whole:
            whole.enter_context(self.having(sizes=self.bound_sizes(), declared=[]))
            for line in template.split("\n"):
                text = line.lstrip()
                level = (len(line) - len(text)) // 4
                while len(blocks) > level:
                    blocks.pop().close()
                if text.endswith(":"):
                    blocks.append(whole.enter_context(contextlib.ExitStack()))
                    blocks[-1].enter_context(self.block_under(text))
                if text.startswith("@"):
                    self.declare(text, named)
                    continue
                with self.having(depth=self.pick([0, 0, 0, 1, 1, 1, 2]) - (self.nesting > 1)):
                    written.append(indent(self.filled(text, named), "    " * level))
                self.variables, self.declared = self.variables + self.declared, []
        return "\n".join(written)

    def block_under(self, head):
        is_loop = head.startswith(("for", "while"))
        counted = re.search(r"range\(.*<size (\w)>", head)
        return self.having(
            variables=self.variables,
            nesting=self.nesting + 1,
            loops=self.loops + ((self.sizes[counted[1]],) if counted else ()),
            exits=self.exits + ("break", "continue") * 2 * is_loop,
        )

    def declare(self, line, named):
        description, _, text = line[2:].partition(": ")
        kind, *shape = description.removeprefix("fixed ").split()
        fixed = description.startswith("fixed")
        variable = Variable(self.filled(text, named), kind, self.shape_of(*shape), fixed)
        self.variables = [*self.variables, variable]

    def shape_of(self, letters=""):
        if letters == "S":
            return self.shape
        return tuple(self.sizes.get(each, each) for each in letters.split(",") if each)

    def filled(self, text, named):
        """Fill in one line. The head of a loop comes first, since the other holes may use it."""

        def fill(match):
            label, hole = match.groups()
            if hole in named:
                return named[hole]
            if "|" in hole:
                return self.pick(hole.split("|"))
            name, *words = hole.split()
            if name in (*_NUMERIC, "number"):
                name, words = "value", [name, *words]
            elif name in hosted.LOOKALIKES:
                name, words = "lookalike", [name, *words]
            named[label] = getattr(self, f"hole_{name}")(*words)
            return named[label]

        head = re.search(r"<(each|every) \w>", text)
        if not head:
            return _HOLE.sub(fill, text)
        with contextlib.ExitStack() as scope:
            if not text.startswith("for"):
                scope.enter_context(self.having(variables=self.variables, loops=self.loops))
            loop = _HOLE.sub(fill, head[0])
            return loop.join(_HOLE.sub(fill, each) for each in text.split(head[0]))

    # Expressions

    def afford(self, shape):
        sizes = [*shape, *self.loops]
        if len(sizes) > 3 or (self.large and sum("n" in each for each in sizes) > 1):
            raise UnfitError

    def expression(self, kind, shape):
        self.afford(shape)
        if self.hosted_share and self.chance(self.hosted_share):
            with contextlib.suppress(UnfitError):
                return self.first_to_fit(hosted.EXPRESSIONS.get((kind, len(shape)), ()), shape)
        if self.depth <= 0 and self.chance(0.9 if shape or kind == "float" else 0.6):
            with contextlib.suppress(UnfitError):
                return self.stored(kind, shape)[1]
        templates = expressions.CONSTANTS[kind][len(shape)]
        if self.depth > 0:
            own = (expressions.SCALARS, expressions.VECTORS, expressions.MATRICES)[len(shape)]
            templates = self.pick([own, expressions.ELEMENTWISE])[kind]
        return self.first_to_fit(templates, shape)

    def first_to_fit(self, templates, shape):
        for template in self.random.sample(templates, len(templates)):
            below = self.pick([0, self.depth - 1])
            sizes = self.bound_sizes(shape)
            with (
                contextlib.suppress(UnfitError),
                self.having(depth=below, sizes=sizes, shape=shape),
            ):
                return self.filled(template, {})
        raise UnfitError

    def favourite(self, variables):
        """Pick one, and more often a recent one, so that statements depend on each other."""
        if not variables:
            raise UnfitError
        weights = [1 if each in PARAMETERS else 4 for each in variables]
        return self.random.choices(variables, weights)[0]

    def stored(self, kind, shape, least_rank=0):
        """Give a variable, and the text of a view or an element of it that has this shape."""
        self.afford(shape)
        if kind == "int" and not shape and not least_rank and self.chance(0.5):
            with contextlib.suppress(UnfitError):
                counter = self.favourite([each for each in self.variables if each.kind == "index"])
                return counter, counter.text
        layouts = {
            each: axes
            for each in self.variables
            if each.kind == kind and len(each.shape) >= least_rank
            for axes in itertools.permutations(range(len(each.shape)), len(shape))
            if all(_slices(each.shape[axis], size) for axis, size in zip(axes, shape, strict=True))
        }
        variable = self.favourite(list(layouts))
        axes = layouts[variable]
        keys = [
            self.pick(_slices(size, shape[axes.index(axis)])) if axis in axes else self.index(size)
            for axis, size in enumerate(variable.shape)
        ]
        while keys and keys[-1] == ":" and self.chance(0.9):
            keys.pop()
        separator = "][" if keys and 0 not in axes and self.chance(0.25) else ", "
        subscript = f"[{separator.join(keys)}]" if keys else ""
        return variable, variable.text + subscript + ".T" * (axes == (1, 0))

    def index(self, size):
        own = [
            each.text for each in self.variables if each.kind == "index" and each.shape == (size,)
        ]
        size = size if size.isalnum() else f"({size})"
        if own and self.chance(0.85):
            return self.pick(["{}"] * 6 + ["{} - 1", "-1 - {}", "{} // 2"]).format(self.pick(own))
        if self.chance(0.3):
            with self.having(depth=0):
                return f"{self.expression('int', ())} % {size}"
        return self.pick(["0", "-1", "0", "-1", f"{size} // 2"])

    # Holes

    def hole_value(self, kind, letters=""):
        if kind == "number":
            kind = self.pick(["float", "float", "int", "int", "bool"])
        return self.expression(kind, self.shape_of(letters))

    def hole_lookalike(self, kind, letters=""):
        simple, composed = hosted.LOOKALIKES[kind]
        templates = composed if self.depth > 0 and self.chance(0.8) else simple
        return self.first_to_fit(templates, self.shape_of(letters))

    def hole_risk(self):
        return self.any_of(hosted.RISKS)

    def hole_caught(self):
        return self.pick(hosted.CAUGHT)

    def hole_place(self, kind, letters=""):
        variable, text = self.stored(kind, self.shape_of(letters), least_rank=1)
        self.touched.add(variable.text)
        return text

    def hole_part(self, kind, letters):
        text = self.hole_place(kind, letters)
        return text if text.endswith(":]") else text + self.pick(["[:]", "[...]"])

    def hole_name(self, kind, letters="", assigned=False):
        shape = self.shape_of(letters)
        if kind not in _NUMERIC:
            self.afford(["n"])  # a list may be long, and a function may loop
        fitting = [each for each in self.variables if (each.kind, each.shape) == (kind, shape)]
        text = self.favourite([each for each in fitting if not (assigned and each.fixed)]).text
        self.touched.add(text)
        return text

    def hole_target(self, kind, letters=""):
        self.afford(self.shape_of(letters))
        return self.hole_name(kind, letters, assigned=True)

    def hole_fresh(self):
        return f"v{next(self.numbers)}"

    def hole_new(self, kind, letters=""):
        self.afford(self.shape_of(letters))
        self.declared.append(Variable(self.hole_fresh(), kind, self.shape_of(letters)))
        return self.declared[-1].text

    def hole_size(self, letter):
        (size,) = self.shape_of(letter)
        self.afford([size])
        return size if size.isalnum() else f"({size})"

    def hole_index(self, letter):
        return self.index(*self.shape_of(letter))

    def hole_indices(self, letters):
        size, count = self.shape_of(letters)
        if count == "3":
            return f"[{', '.join(self.index(size) for _ in range(3))}]"
        if (size, count) == ("n", "m") and self.chance(0.6):
            return "at"
        return f"({self.expression('int', (count,))} % ({size}){self.pick(['', ' - 1'])})"

    def hole_every(self, letter):
        return self.hole_each(letter, whole=True)

    def hole_each(self, letter, whole=False):
        (size,), index, item = self.shape_of(letter), self.hole_fresh(), self.hole_fresh()
        bound, other = self.hole_size(letter), self.bound_sizes((size,))["M"]
        ranges = [f"range({bound})"] * 4 + [f"reversed(range({bound}))"]
        ranges += [f"range({bound} - 1, -1, -1)"]
        if not whole:
            ranges += [f"range(1, {bound})", f"range(0, {bound}, 2)"]
            ranges += [f"range({self.index(size)} + 1)", f"range(min({bound}, 3))"]
        counter = Variable(index, "index", (size,))
        style = self.pick(["range"] * 6 + ["items", "enumerate", "zip", "rows"])
        with self.having(depth=self.pick([0, 0, 1])):
            items = self.expression("float", (size, other) if style == "rows" else (size,))
        element = Variable(item, "float", (other,) * (style == "rows"))
        head, declared = {
            "range": (f"{index} in {self.pick(ranges)}", [counter]),
            "items": (f"{item} in {items}", [element]),
            "enumerate": (f"{index}, {item} in enumerate({items})", [counter, element]),
            "zip": (f"{item}, {index} in zip({items}, range({bound}))", [counter, element]),
            "rows": (f"{index}, {item} in enumerate({items})", [counter, element]),
        }[style]
        self.variables, self.loops = self.variables + declared, (*self.loops, size)
        return head

    def hole_op(self):
        return self.pick(["=", "=", "=", "+=", "+=", "-=", "*="])

    def hole_compare(self):
        return self.pick(["<", ">", "<=", ">="])

    def hole_floats(self):
        return self.pick(self.floats)

    def hole_integers(self):
        return self.pick(self.integers)

    def hole_outside(self):
        template = self.pick(list(surroundings.OUTSIDE))
        if self.changes is not None:
            self.changes += surroundings.OUTSIDE[template]
        return self.filled(template, {})

    def hole_statement(self):
        while True:
            (subject,) = self.random.choices(list(self.subjects), list(self.subjects.values()))
            with contextlib.suppress(UnfitError):
                return self.any_of(self.templates[subject][1])

    def hole_block(self):
        return "\n".join(self.hole_statement() for _ in range(self.pick([1, 1, 2])))

    def hole_exit(self):
        way = self.pick(self.exits)
        if way == "return":
            return f"return {self.expression('float', ())}"
        if way == "stop":
            return "return"
        if way != "result":
            return way
        if self.returnable is None:
            self.returnable = self.outermost
        return f"return s + {self.expression('float', ())}, {_RESULTS}"

    def closure_scope(self):
        """Give the lines that begin a closure, and the variables as it sees them."""
        if self.nesting:
            raise UnfitError
        names = [each for each in self.variables if each.text.isidentifier() and not each.fixed]
        shared = self.pick(names) if self.chance(0.5) else None
        visible = [
            replace(each, fixed=True) if each in names and each is not shared else each
            for each in self.variables
        ]
        return [f"nonlocal {shared.text}"] if shared else [], visible

    def hole_function(self, letter):
        """Define a closure that takes a vector and gives a float. It may write to what it sees."""
        body, visible = self.closure_scope()
        name, vector, shape = self.hole_fresh(), self.hole_fresh(), self.shape_of(letter)
        visible += [Variable(vector, "float", shape), Variable("gain", "float")]
        default = self.expression("float", ())
        with self.having(variables=visible, exits=("return",), nesting=1):
            body += [self.hole_block(), f"return gain * {self.expression('float', ())}"]
        self.declared.append(Variable(name, "function", shape))
        return _definition(f"{name}({vector}, gain={default})", body)

    def hole_generator(self):
        """Define a closure that yields floats. It may write to what it sees."""
        (body, visible), name = self.closure_scope(), self.hole_fresh()
        with self.having(variables=visible, exits=("stop",), nesting=1):
            body.append(self.any_of(hosted.GENERATOR_BODIES))
        self.declared.append(Variable(name, "generator"))
        return _definition(f"{name}()", body)
