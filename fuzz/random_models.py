"""Random programs that are shaped like models: several steps that share values, and rich types."""

from dataclasses import replace

from random_edges import WideGenerator
from random_programs import SIGNATURE, SIZES, Scope


class ModelGenerator(WideGenerator):
    def program(self, depth):
        """Return steps that may each read any earlier one, to test fusion and ownership."""
        scope, lines, terms = Scope(depth), [], []
        for _ in range(self.random.randint(2, 4)):
            name, shape = self.name("v"), self.shape()
            lines.append(f"let {name} = {self.value(scope, shape)};")
            scope = replace(scope, values=(*scope.values, *[(name, shape)] * 2))
            terms += [f"sum(sin({name}))"] * (not terms or self.random.random() < 0.6)
        body = "\n  ".join([*lines, " + ".join([*terms, self.scalar(scope)])])
        return f"{self.helpers}def f({SIGNATURE}) -> real {{\n  {body}\n}}\n"

    def common_forms(self):
        own = [self.records, self.options, self.descent, self.totals, self.applied]
        own += [self.composed, self.tracked, self.stacked]
        return [*super().common_forms(), *own * 3]

    def scalar_forms(self):
        own = [self.interpolated, self.window, self.either_size, self.newton]
        return [*super().scalar_forms(), *own * 3]

    def array_forms(self):
        return [*super().array_forms(), *[self.stretched, self.gathered, self.widened] * 4]

    def each(self, scope):
        """Return the index of a loop over a whole size, that size, and its body's scope."""
        name, size = self.name("i"), self.pick(SIZES)
        return name, size, scope.deeper(indices=(name, size))

    # Records, tuples, options and functions

    def records(self, scope, shape):
        (i, size, inner), name = self.each(scope), self.name("v")
        rows = f"for {i} < {size} {{ {{p: {self.scalar(inner)}, q: {self.value(inner, shape)}}} }}"
        first, second = (f"{name}[{self.index(scope, size)}]" for _ in "ab")
        change = self.pick(["", f"let {name} = {name} with [0] = {second};"])
        return f"({{ let {name} = {rows}; {change} {first}.q * {second}.p }})"

    def options(self, scope, shape):
        (i, size, inner), name, item = self.each(scope), self.name("v"), self.name("v")
        some = f"if {self.condition(inner)} {{ Some({self.value(inner, shape)}) }} else {{ None }}"
        arms = f"Some({item}) => sin({item}), None => {self.value(inner, shape)}"
        terms = f"for {i} < {size} {{ match {name}[{size} - 1 - {i}] {{ {arms} }} }}"
        return f"({{ let {name} = for {i} < {size} {{ {some} }}; sum({terms}, axis=0) }})"

    def descent(self, scope, shape):
        name, inner = self.name("v"), replace(scope.deeper(), accumulators=())
        start = f"{{p: {self.value(inner, shape)}, q: {self.scalar(inner)}}}"
        values = (*inner.values, (f"{name}.p", shape), (f"{name}.q", ()))
        loss = f"sum(sin({name}.p * {self.scalar(replace(inner, values=values))}))"
        step = f"{name} - 0.1 * grad(fn({name}) {{ {loss} }}, {name})"
        return f"(loop {name} = {start} for {self.range(scope)[0]} {{ {step} }}).p"

    def totals(self, scope, shape):
        pair, other, inner = self.name("h"), self.name("h"), scope.deeper()
        starts = f"{pair} = ({self.value(inner, shape)}, s), {other} = {self.array(inner, ('n',))}"
        targets = ((f"{pair}.0", shape), (f"{pair}.1", ()), (other, ("n",)))
        head, body = self.range(replace(scope, accumulators=(*scope.accumulators, *targets)))
        adds = " ".join(self.effect(body) for _ in "abc")
        made = f"let (p, q) = accum {starts} {{ for {head} {{ {adds} }}; }};"
        return f"({{ {made} p.0 * sin(p.1 + sum(q)) }})"

    def applied(self, scope, shape):
        function = self.function(scope, shape, shape)
        twice = "let twice = fn(g, p) { g(g(p)) };"
        return f"({{ {twice} twice({function}, {self.value(scope.deeper(), shape)}) }})"

    def composed(self, scope, shape):
        i, size, inner = self.each(scope)
        maps = f"for {i} < {size} {{ (sin({self.scalar(inner)}), {self.value(inner, shape)}) }}"
        nothing = f"(1.0, zeros_like({self.value(scope.deeper(), shape)}))"
        return f"reduce(fn(p, q) {{ (p.0 * q.0, q.0 * p.1 + q.1) }}, {nothing}, {maps}).1"

    def tracked(self, scope, shape):
        """Return the result of a loop whose state is a `Maybe`."""
        name, item, (head, inner) = self.name("v"), self.name("v"), self.range(scope)
        arms = f"Some({item}) => Some({self.step(inner, item, shape)})"
        first = f"if {self.condition(inner)} {{ Some({self.value(inner, shape)}) }} else {{ None }}"
        start = f"if n > m {{ Some({self.value(scope.deeper(), shape)}) }} else {{ None }}"
        last = f"loop {name} = {start} for {head} {{ match {name} {{ {arms}, None => {first} }} }}"
        otherwise = self.value(scope.deeper(), shape)
        return f"(match ({last}) {{ Some({item}) => {item}, None => {otherwise} }})"

    # Axes and indices

    def stacked(self, scope, shape):
        """Return a value that is computed through an array of three axes."""
        (i, size, inner), last = self.each(scope), self.pick(SIZES)
        rows, columns = (*shape, "3", "3")[:2]
        block = f"(for {i} < {size} {{ {self.array(inner, (rows, last))} }})"
        product = f"{block} @ {self.array(scope.deeper(), (last, columns))}"
        reduced = f"{self.pick(('sum', 'max'))}(transpose({product}, 1, 0, 2), axis=1)"
        return reduced + ("[0, 0]", "[:, 2]", "")[len(shape)]

    def stretched(self, scope, shape):
        inner, name = scope.deeper(), self.name("v")
        if len(shape) == 2 and self.random.random() < 0.5:
            return f"({self.array(inner, shape[:1])}[:, None] * {self.array(inner, shape[1:])})"
        centre = self.pick(("mean", "max")) + f"({name}, axis={self.pick((0, -1))}, keepdims=true)"
        return f"({{ let {name} = {self.array(inner, shape)}; {name} - {centre} }})"

    def gathered(self, scope, shape):
        rows = f"(arange({shape[0]}) * 2) % m"
        rows = self.pick([f"at[{rows}]", f"i32(at[{rows}])"])
        columns = "" if shape[1:] else f", arange({shape[0]}) % 3"
        return f"{self.array(scope.deeper(), ('n', *(shape[1:] or ('3',))))}[{rows}{columns}]"

    def widened(self, scope, shape):
        size, whole = self.pick(SIZES), ":, " * (len(shape) - 1)
        first, second = (self.array(scope.deeper(), each) for each in ((*shape[:-1], size), shape))
        joined = f"cumsum(concat({first}, {second}, axis=-1), axis=-1)"
        return f"{joined}[{whole}{size}:{size} + {shape[-1]}]"

    def interpolated(self, scope, shape):
        size, t = self.pick(SIZES), self.name("v")
        place = f"(tanh({self.scalar(scope.deeper())}) + 1.137) * {size} / 2.3"
        table = self.array(scope.deeper(), (size,))
        return f"({{ let {t} = {place}; {table}[i64({t})] * ({t} - i64({t})) }})"

    def window(self, scope, shape):
        i = self.name("i")
        size, part = self.pick(
            [("m", f":counts[{i}]"), ("n", f"{i}:min({i} + 2, n)"), ("n", f"{i}:")]
        )
        vector = self.array(scope.deeper(indices=(i, "n")), (size,))
        use = self.pick(("sum({})", "prod({})", "sum(cumsum({}))", "sum(softmax({}) ** 2)"))
        return f"sum(for {i} < n {{ sin({use.format(f'{vector}[{part}]')}) }})"

    def either_size(self, scope, shape):
        first, second = (self.array(scope.deeper(), (each,)) for each in "nm")
        return f"sum(sin(cumsum(if n > m {{ {first} }} else {{ {second} }})))"

    def newton(self, scope, shape):
        square, root = self.name("v"), self.name("v")
        head = f"{root} = {square} while abs({root} ** 2 - {square}) > 0.0137"
        start = f"let {square} = 5 + 4 * sin({self.scalar(scope.deeper())});"
        return f"({{ {start} loop {head} {{ ({root} + {square} / {root}) / 2 }} }})"
