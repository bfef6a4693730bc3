"""Random programs that also have loops, updates, derivatives, adjoints and linear algebra."""

from dataclasses import replace

from random_programs import SIZES, Generator

HELPERS = """
def wave(x: _, by: real) { sin(x) * by }
adjoint wave(x, by, out, ct) { (ct * wave(x + pi / 2, by), sum(ct * sin(x))) }
def well_posed(b: real[n, n]) { tanh(b) / (2 * n) + eye(n) }
"""


class LoopGenerator(Generator):
    helpers = HELPERS

    def common_forms(self):
        loops = [self.fold, self.fold, self.until, self.reduce, self.pair]
        derivatives = [self.gradient, self.directional, self.ruled]
        return [*super().common_forms(), *loops, *derivatives]

    def scalar_forms(self):
        return [*super().scalar_forms(), *[self.weighted] * 12, self.determinant]

    def array_forms(self):
        updates = [self.updated, *[self.in_place] * 8]
        return [*super().array_forms(), *updates, self.scan, self.solved, self.matrix_derivative]

    def weighted(self, scope, shape):
        """Return a scalar that uses every element of an array, so that none is dead."""
        sizes = self.shape() or ("n",)
        return f"sum(sin({self.array(scope, sizes)} + s))"

    # Loops

    def step(self, scope, name, shape):
        """Return a loop's next state. It is bounded, so that finite differences stay good."""
        term = self.value(replace(scope, values=(*scope.values, (name, shape))), shape)
        return self.pick([f"sin({name} + {term})", f"tanh({name} * {term})", f"sin({term})"])

    def fold(self, scope, shape):
        name, (head, inner) = self.name("v"), self.range(scope)
        start = self.value(scope.deeper(), shape)
        return f"(loop {name} = {start} for {head} {{ {self.step(inner, name, shape)} }})"

    def pair(self, scope, shape):
        a, b, (head, inner) = self.name("v"), self.name("v"), self.range(scope)
        starts = ", ".join(self.value(scope.deeper(), shape) for _ in "ab")
        step = self.step(replace(inner, values=(*inner.values, (b, shape))), a, shape)
        return f"(loop ({a}, {b}) = ({starts}) for {head} {{ ({b}, {step}) }}).{self.pick('01')}"

    def counted_while(self, scope, name, shape, start, step):
        count = self.name("i")
        inner = scope.deeper(indices=(count, "3"))
        test = self.condition(replace(inner, depth=1, values=(*inner.values, (name, shape))))
        head = f"({count}, {name}) = (0, {start}) while {count} < 3 and ({count} == 0 or {test})"
        return f"(loop {head} {{ ({count} + 1, {step(inner)}) }}).1"

    def until(self, scope, shape):
        name, start = self.name("v"), self.value(scope.deeper(), shape)
        return self.counted_while(scope, name, shape, start, lambda at: self.step(at, name, shape))

    def scan(self, scope, shape):
        name, index, rest = self.name("v"), self.name("i"), shape[1:]
        start, inner = self.value(scope.deeper(), rest), scope.deeper(indices=(index, shape[0]))
        body = ", ".join(self.step(inner, name, rest) for _ in "ab")
        return f"(scan {name} = {start} for {index} < {shape[0]} {{ ({body}) }}).1"

    def reduce(self, scope, shape):
        if len(shape) > 1:
            return self.fold(scope, shape)
        items = self.array(scope.deeper(), (self.pick(SIZES), *shape))
        start = self.value(scope.deeper(), shape)
        return f"reduce(fn(p, q) {{ p + q + p * q }}, {start}, sin({items}))"

    def effect(self, scope):
        if scope.depth <= 0 or self.random.random() < 0.8:
            return super().effect(scope)
        name, (head, inner) = self.name("v"), self.range(scope)
        added = self.effect(replace(inner, values=(*inner.values, (name, ()))))
        return f"loop {name} = s for {head} {{ {added} {self.step(inner, name, ())} }};"

    # Updates

    def write(self, scope, name, shape):
        scope = replace(scope, values=(*scope.values, *[(name, shape)] * 3)).deeper()
        at, size, rest = self.index(scope, shape[0]), shape[0], shape[1:]
        options = [
            (self.place(scope, "", shape), ()),
            (self.place(scope, "", shape), ()),
            (f"[{at}]", rest),
            (f"[{at}:]", rest),
            (f"[:{at}]", ()),
        ]
        options += [(f"[:, {self.index(scope, rest[0])}]", (size,))] if rest else []
        options += [("[at]", ("m", *rest))] * (size == "n")
        place, part = self.pick(options)
        reads = [self.place(scope, name, shape), f"{name}{place}", f"mean({name} * {name})"]
        return f"{name} with {place} = sin({self.value(scope, part)} + {self.pick(reads)})"

    def updated(self, scope, shape):
        name, start = self.name("v"), self.array(scope.deeper(), shape)
        return f"({{ let {name} = {start}; {self.write(scope, name, shape)} }})"

    def in_place(self, scope, shape):
        name, (head, inner) = self.name("v"), self.range(scope)
        start = self.array(replace(scope, depth=1), shape)
        return f"(loop {name} = {start} for {head} {{ {self.changed(inner, name, shape, 2)} }})"

    def changed(self, scope, name, shape, levels):
        """Return the array after some writes, which may be under loops and branches."""
        kinds = ("write", "twice", "loop", "loop", "if", "if", "while", "swap", "accum")
        kinds += ("replace", "adds")
        kind, seeing = self.pick(kinds), replace(scope, values=(*scope.values, (name, shape)))

        def below(inner=scope):
            return self.changed(inner, name, shape, levels - 1)

        if kind == "write" or not levels:
            return self.write(scope, name, shape)
        if kind == "twice":
            return f"({{ let {name} = {below()}; {below()} }})"
        if kind == "loop":
            head, inner = self.range(scope)
            return f"(loop {name} = {name} for {head} {{ {below(inner)} }})"
        if kind == "if":
            other = self.pick([name, name, below()])
            return f"(if {self.condition(seeing)} {{ {below()} }} else {{ {other} }})"
        if kind == "while":
            return self.counted_while(scope, name, shape, name, below)
        if kind == "replace":
            sides = [self.step(scope.deeper(), name, shape), self.pick([name, name, below()])]
            self.random.shuffle(sides)
            return f"(if {self.condition(seeing)} {{ {sides[0]} }} else {{ {sides[1]} }})"
        if kind == "adds":
            (reads, reading), (adds, adding) = self.range(scope), self.range(scope)
            term = f"let t = sum(for {reads} {{ sin({self.place(reading, name, shape)}) }});"
            added = f"for {adds} {{ {self.place(adding, 'h', shape)} += sin(t); }};"
            return f"({{ {term} accum h = {name} {{ {added} }} }})"
        i, j = (self.index(scope, shape[0]) for _ in "ij")
        if kind == "swap":
            return f"({{ let t = {name}[{i}]; {name} with [{i}] = {name}[{j}] with [{j}] = t }})"
        term = f"let t = sin({self.scalar(seeing.deeper())});"
        return f"({{ {term} accum h = {name} {{ {self.place(scope, 'h', shape)} += t; }} }})"

    # Derivatives

    def function(self, scope, takes, gives):
        name = self.name("v")
        inner = replace(scope.deeper(values=(name, takes)), accumulators=())
        return f"fn({name}) {{ sin({self.value(inner, gives)} * mean({name})) }}"

    def gradient(self, scope, shape):
        return f"grad({self.function(scope, shape, ())}, {self.value(scope.deeper(), shape)})"

    def directional(self, scope, shape):
        other, forward = self.shape(), self.random.random() < 0.6
        takes, gives = (other, shape) if forward else (shape, other)
        x, seed = (self.value(replace(scope, depth=0), each) for each in (takes, other))
        return f"{'jvp' if forward else 'vjp'}({self.function(scope, takes, gives)}, {x}, {seed}).1"

    def matrix_derivative(self, scope, shape):
        x, gives = self.array(replace(scope, depth=0), shape[-1:]), shape[:-1]
        if gives == shape[-1:] and self.random.random() < 0.5:
            return f"hessian({self.function(scope, gives, ())}, {x})"
        return f"jacobian({self.function(scope, shape[-1:], gives)}, {x})"

    def ruled(self, scope, shape):
        x = self.value(scope.deeper(), shape)
        if self.random.random() < 0.7:
            return f"wave({x}, {self.scalar(scope.deeper())})"
        return f"fixed_point(fn(p, z) {{ 0.1 * cos(z + p) }}, {x}, zeros_like({x}))"

    # Linear algebra

    def matrix(self, scope, size):
        return f"well_posed({self.array(scope.deeper(), (size, size))})"

    def determinant(self, scope, shape):
        matrix = self.matrix(scope, self.pick(SIZES))
        if not scope.indices or self.random.random() < 0.5:
            return f"logdet({matrix})"
        index, size = self.pick(scope.indices)
        corner = f"{self.matrix(scope, size)}[:{index}, :{index}]"
        return self.pick([f"logdet({corner})", f"sum(cholesky({corner}))"])

    def solved(self, scope, shape):
        kind, matrix = (
            self.pick(("solve", "solve_lower", "solve_upper")),
            self.matrix(scope, shape[0]),
        )
        matrix = self.pick([matrix, f"cholesky({matrix})", f"transpose({matrix})"])
        return f"{kind}({matrix}, {self.array(scope.deeper(), shape)})"
