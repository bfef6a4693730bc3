"""Random well-typed programs that cannot fail, and are smooth at almost every input."""

from dataclasses import dataclass, replace
from itertools import count

SIGNATURE = "s: real, x: real[n], y: real[m], a: real[n, m], at: i64[m], counts: i64[n]"
SIZES = ("n", "m", "3")
UNARY = (
    "sin({})",
    "tanh({})",
    "(-{})",
    "cos({})",
    "abs({})",
    "sigmoid({})",
    "relu({})",
    "sqrt(1 + {} ** 2)",
)
BINARY = ("({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (2 + sin({})))", "max({}, {})")


@dataclass(frozen=True)
class Scope:
    depth: int
    values: tuple = (("s", ()), ("x", ("n",)), ("y", ("m",)), ("a", ("n", "m")))
    indices: tuple = ()  # each with the size that it is below
    accumulators: tuple = ()

    def deeper(self, **more):
        added = {field: (*getattr(self, field), item) for field, item in more.items()}
        return replace(self, depth=self.depth - 1, **added)


class Generator:
    helpers, unaries, binaries = "", UNARY, BINARY

    def __init__(self, random):
        self.random = random
        self.pick = random.choice
        self.numbers = count()

    def program(self, depth):
        return f"{self.helpers}def f({SIGNATURE}) -> real {{\n  {self.scalar(Scope(depth))}\n}}\n"

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def shape(self):
        return tuple(self.pick(SIZES) for _ in range(self.pick((0, 1, 1, 2))))

    def index(self, scope, size):
        own = [name for name, below in scope.indices if below == size]
        options = ["0", f"{size} - 1", *own * 6, *(f"{size} - 1 - {name}" for name in own)]
        for name, below in scope.indices:
            options += [f"({name} + 1) % {size}", f"min({name}, {size} - 1)"]
            options += [f"at[{name}]"] * 3 * ((below, size) == ("m", "n"))
        return self.pick(options)

    def place(self, scope, name, sizes):
        return f"{name}[{', '.join(self.index(scope, size) for size in sizes)}]" if sizes else name

    def range(self, scope):
        """Return a loop's head and its body's scope. The bound may be triangular, or data."""
        name, size = self.name("i"), self.pick(SIZES)
        bounds = [size] * 3 + [each for each, below in scope.indices if below == size]
        bounds += [
            f"counts[{each}]" for each, below in scope.indices if (below, size) == ("n", "m")
        ] * 2
        return f"{name} < {self.pick([*bounds, f'{size} - 1'])}", scope.deeper(indices=(name, size))

    def condition(self, scope):
        # The odd constant keeps rounding from deciding a branch.
        options = [lambda: f"{self.scalar(scope.deeper())} > 0.137", lambda: "n > m"]
        if scope.indices:
            (i, _), (j, _) = self.pick(scope.indices), self.pick(scope.indices)
            options += [
                lambda: f"{i} % 2 == 0",
                lambda: f"{i} <= {j}",
                lambda: f"{i} > 0 and s < 0.5",
            ]
        return self.pick(options)()

    def value(self, scope, shape):
        return self.array(scope, shape) if shape else self.scalar(scope)

    def scalar(self, scope):
        if scope.depth <= 0:
            return self.place(scope, *self.pick(scope.values + scope.values[4:] * 2))
        return self.pick(self.scalar_forms())(scope, ())

    def array(self, scope, shape):
        if scope.depth <= 0:
            return self.pick((self.built, self.part, self.part))(scope, shape)
        return self.pick(self.array_forms())(scope, shape)

    def common_forms(self):
        return [
            self.unary,
            self.binary,
            self.binary,
            self.let,
            self.branch,
            self.accum,
            self.reduction,
            self.product,
            self.match,
        ]

    def scalar_forms(self):
        return [
            *self.common_forms(),
            self.total,
            self.total,
            self.total,
            self.element,
            self.stencil,
        ]

    def array_forms(self):
        return [
            *self.common_forms(),
            self.built,
            self.built,
            self.built,
            self.part,
            self.rearranged,
        ]

    def unary(self, scope, shape):
        return self.pick(self.unaries).format(self.value(scope.deeper(), shape))

    def binary(self, scope, shape):
        other = shape[self.random.randint(0, len(shape)) :]
        return self.pick(self.binaries).format(
            self.value(scope.deeper(), shape), self.value(scope.deeper(), other)
        )

    def let(self, scope, shape):
        name, own = self.name("v"), self.shape()
        bound = self.value(scope.deeper(), own)
        return (
            f"({{ let {name} = {bound}; {self.value(scope.deeper(values=(name, own)), shape)} }})"
        )

    def branch(self, scope, shape):
        test, (a, b) = self.condition(scope), (self.value(scope.deeper(), shape) for _ in "ab")
        return self.pick(
            [f"(if {test} {{ {a} }} else {{ {b} }})"] * 2 + [f"where({test}, {a}, {b})"]
        )

    def match(self, scope, shape):
        name, inner = self.name("v"), scope.deeper()
        subject = f"if {self.condition(scope)} {{ Some({self.scalar(inner)}) }} else {{ None }}"
        some = self.value(scope.deeper(values=(name, ())), shape)
        return (
            f"(match ({subject}) {{ Some({name}) => {some}, None => {self.value(inner, shape)} }})"
        )

    def total(self, scope, shape):
        head, inner = self.range(scope)
        return f"sum(for {head} {{ {self.scalar(inner)} }})"

    def element(self, scope, shape):
        sizes = self.shape()
        return self.place(scope, self.value(scope.deeper(), sizes), sizes)

    def stencil(self, scope, shape):
        i, j, size = self.name("i"), self.name("i"), self.pick(SIZES)
        vector, weight = (
            self.array(scope.deeper(), (size,)),
            self.scalar(scope.deeper(indices=(j, "3"))),
        )
        test = f"{i} + {j} >= 1 and {i} + {j} <= {size}"
        term = f"if {test} {{ {vector}[{i} + {j} - 1] * {weight} }} else {{ 0.0 }}"
        return f"sum(for {i} < {size} {{ sin(sum(for {j} < 3 {{ {term} }})) }})"

    def reduction(self, scope, shape):
        if len(shape) > 1:
            return self.built(scope, shape)
        axis, kind = (
            self.random.randint(0, len(shape)),
            self.pick(("sum", "mean", "max", "min", "prod")),
        )
        operand = self.array(scope.deeper(), (*shape[:axis], self.pick(SIZES), *shape[axis:]))
        return f"{kind}({operand}, axis={axis})"

    def product(self, scope, shape):
        inner = (self.pick(SIZES),)
        left, right = (
            self.array(scope.deeper(), shape[:1] + inner),
            self.array(scope.deeper(), inner + shape[1:]),
        )
        return f"({left} @ {right})"

    def built(self, scope, shape):
        name = self.name("i")
        element = self.value(scope.deeper(indices=(name, shape[0])), shape[1:])
        return f"(for {name} < {shape[0]} {{ {element} }})"

    def part(self, scope, shape):
        fitting = [
            (name, own[: -len(shape)]) for name, own in scope.values if own[-len(shape) :] == shape
        ]
        return self.place(scope, *self.pick(fitting)) if fitting else self.built(scope, shape)

    def rearranged(self, scope, shape):
        same, turned = (self.array(scope.deeper(), each) for each in (shape, shape[::-1]))
        name = self.name("v")
        options = [
            f"cumsum({same})",
            f"sort({same})",
            f"softmax({same})",
            f"reshape({turned}, {', '.join(shape)})",
        ]
        options += [f"({{ let {name} = {same}; concat({name}[1:], {name}[:1]) }})"]
        options += [f"transpose({turned})"] * (len(shape) == 2)
        options += [f"{self.array(scope.deeper(), ('n', *shape[1:]))}[at]"] * (shape[0] == "m")
        return self.pick(options)

    def accum(self, scope, shape):
        name, start = self.name("h"), self.value(scope.deeper(), shape)
        inner = replace(scope, accumulators=(*scope.accumulators, (name, shape)))
        body = " ".join(self.effect(inner) for _ in range(self.random.randint(1, 2)))
        return f"(accum {name} = {start} {{ {body} }})"

    def effect(self, scope):
        kind = self.pick(("add", "for", "for", "if")) if scope.depth > 0 else "add"
        if kind == "for":
            head, inner = self.range(scope)
            return f"for {head} {{ {self.effect(inner)} }};"
        if kind == "if":
            return f"if {self.condition(scope)} {{ {self.effect(scope.deeper())} }};"
        name, shape = self.pick(scope.accumulators)
        indexed = self.pick([len(shape), self.random.randint(0, len(shape))])
        term = self.value(scope.deeper(), shape[indexed:])
        return f"{self.place(scope, name, shape[:indexed])} {self.pick(('+=', '-='))} {term};"


class ProductGenerator(Generator):
    """Programs of matrix products with other work between them, by index and by arrays."""

    def shape(self):
        return tuple(self.pick("nm") for _ in range(self.pick((1, 2, 2))))

    def scalar_forms(self):
        return [self.layers] * 6 + [self.dot] * 3 + [self.binary, self.unary, self.let]

    def dot(self, scope, shape):
        name, size = self.name("i"), self.pick("nm")
        inner = scope.deeper(indices=(name, size))
        return f"sum(for {name} < {size} {{ {self.factor(inner)} * {self.factor(inner)} }})"

    def factor(self, scope):
        """Return a factor that reads the newest index and one other."""
        (new, size), (old, other) = scope.indices[-1], self.pick(scope.indices)
        reads = [f"a[{new} % n, {old} % m]"]
        for name, shape in scope.values:
            reads += [f"{name}[{new}, {old}]"] * 6 * (shape == (size, other))
            reads += [f"{name}[{old}, {new}]"] * 6 * (shape == (other, size))
            reads += [f"{name}[{new}]"] * 9 * (shape == (size,) and name.startswith("v"))
        any_scalar = self.scalar(replace(scope, depth=0))
        forms = ["{}", "{}", "{}", "sin({})", f"({{}} - {any_scalar})"]
        return self.pick(forms).format(self.pick(reads))

    def layers(self, scope, shape):
        i, j, row, outer, inner = *map(self.name, "iiv"), self.pick("nm"), self.pick("nm")
        body = scope.deeper(indices=(i, outer))
        element = self.dot(replace(body, indices=(*body.indices, (j, inner))), ())
        rest = replace(body, values=(*body.values, (row, (inner,))))
        uses = [f"sum({row} ** 2)", f"logsumexp({row})", f"{self.scalar(rest)} * {row}[0]"]
        made = f"let {row} = for {j} < {inner} {{ {self.pick(self.unaries).format(element)} }};"
        each = f"for {i} < {outer} {{ {made} {self.pick(uses)} }}"
        return self.pick([f"mean({each})", f"mean({each})", f"logsumexp({each})"])
