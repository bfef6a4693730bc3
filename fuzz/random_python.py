"""Random Python functions with loops, exits, aliases and writes, on the arguments of the others."""

from itertools import count

_SIZES = {"x": "n", "u": "n", "y": "m", "v": "m"}


class PythonGenerator:
    def __init__(self, random):
        self.random, self.pick, self.numbers = random, random.choice, count()

    def program(self, depth):
        lines = ["n, m = a.shape", "p, q, u, v, b = s, 0.5, x.copy(), np.zeros(m), a * 0.5"]
        lines += self.block(depth, (), in_loop=False)
        lines += ["return p + np.sin(q) + np.sum(u * x) + np.sum(np.cos(v + y)) + np.sum(b * a)"]
        return "import math\nimport numpy as np\n\ndef f(s, x, y, a, at, counts):\n" + "".join(
            f"    {each}\n" for each in lines
        )

    def index(self, size, indices):
        own = [name for name, below in indices if below == size]
        options = [
            "0",
            "-1",
            *own * 6,
            *(form.format(each) for each in own for form in ("{} - 1", "-1 - {}")),
        ]
        options += [f"at[{name}]" for name, below in indices if (below, size) == ("m", "n")] * 2
        return self.pick(options)

    def element(self, indices, names="xyuvab"):
        name = self.pick(names)
        return f"{name}[{', '.join(self.index(size, indices) for size in _SIZES.get(name, 'nm'))}]"

    def vector(self, size, indices):
        own = [name for name, each in _SIZES.items() if each == size]
        line = (
            f"b[:, {self.index('m', indices)}]" if size == "n" else f"b[{self.index('n', indices)}]"
        )
        other = "(b @ v)" if size == "n" else self.pick(["u[at]", "b.sum(axis=0)"])
        name = self.pick(own)
        return self.pick(
            [*own, line, other, f"{name}[::-1]", f"np.roll({name}, 1)", f"np.cumsum({name})"]
        )

    def scalar(self, depth, indices):
        if depth <= 0:
            return self.pick(
                ["p", "q", "s", "-p", "-s", "1.5", *(self.element(indices) for _ in range(5))]
            )
        a, b, size = self.scalar(depth - 1, indices), self.scalar(0, indices), self.pick("nm")
        name = f"k{next(self.numbers)}"
        term = self.scalar(depth - 1, (*indices, (name, size)))
        return self.pick(
            [
                f"math.sin({a})",
                f"np.tanh({a} * {b})",
                f"({a} - {b})",
                f"max({a}, {b} + 0.137)",
                f"({a} if {self.condition(indices)} else {b})",
                f"np.dot({self.vector(size, indices)}, {self.vector(size, indices)})",
                f"sum({term} for {name} in range({size}) if {name} != 1)",
                f"np.max({self.vector(size, indices)})",
            ]
        )

    def condition(self, indices):
        options = [
            f"{self.scalar(0, indices)} > 0.137",
            f"-0.9 < {self.scalar(0, indices)} < 0.137",
            "n > m",
        ]
        return self.pick(options + [f"{name} % 2 == 0" for name, _ in indices])

    def block(self, depth, indices, in_loop):
        return [
            line
            for _ in range(self.random.randint(1, 3))
            for line in self.statement(depth, indices, in_loop)
        ]

    def statement(self, depth, indices, in_loop):
        kind = (
            self.pick(["simple", "for", "for", "for", "if", "while", "exit"])
            if depth > 0
            else "simple"
        )
        name, size = f"i{next(self.numbers)}", self.pick("nm")

        def nested(head, inner=indices, loops=in_loop):
            return [head, *(f"    {each}" for each in self.block(depth - 1, inner, loops))]

        if kind == "for":
            ranges = [f"range({size})"] * 3 + [f"range(1, {size}, 2)", f"reversed(range({size}))"]
            ranges += [f"range({each})" for each, below in indices if below == size]
            heads = [f"for {name} in {self.pick(ranges)}:"] * 4
            heads += [f"for {name}, q in enumerate({self.vector(size, indices)}):"]
            return nested(self.pick(heads), (*indices, (name, size)), True)
        if kind == "if":
            return nested(f"if {self.condition(indices)}:") + nested("else:") * self.pick([0, 1])
        if kind == "while":
            head, *body = nested(f"while {name} < 3 and {self.condition(indices)}:", loops=True)
            return [f"{name} = 0", head, f"    {name} += 1", *body]
        if kind == "exit" or (in_loop and self.random.random() < 0.15):
            exits = ["break", "continue"] * 2 * in_loop + [f"return {self.scalar(0, indices)} + p"]
            return [f"if {self.condition(indices)}:", f"    {self.pick(exits)}"]
        return self.simple(indices)

    def simple(self, indices):
        value, size = f"math.sin({self.scalar(1, indices)})", self.pick("nm")
        array, operator = "u" if size == "n" else "v", self.pick(["=", "+=", "+=", "-=", "*="])
        whole, view = f"np.sin({self.vector(size, indices)})", f"w{next(self.numbers)}"
        first, second = (self.element(indices, "uvb") for _ in "ab")
        return self.pick(
            [
                [f"{self.pick('pq')} {operator} {value}"],
                [f"p {operator} {value}"],
                [f"p = {self.pick(['p + {}', '{} + p', '{} - p']).format(value)} - {first}"],
                [f"{first} {operator} {value}"],
                [f"{first} {operator} {value}"],
                [f"{first}, {second} = {second}, {first}"],
                [f"p, q = q, {value}"],
                [f"{array} {operator} {whole}"],
                [f"{array}[1:] {operator} {self.pick([array, whole])}[:-1]"],
                [
                    f"{view} = {self.vector(size, indices).replace('x', 'u').replace('y', 'v')}",
                    f"{view}[0] {operator} {value}",
                ],
            ]
        )
