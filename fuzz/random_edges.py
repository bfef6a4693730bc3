"""Random programs with every primitive, and programs whose arithmetic is exact."""

from random_loops import LoopGenerator
from random_programs import BINARY, SIZES, UNARY

# Each keeps its operand inside the domain. The odd constants keep rounding from making a step.
_BOUNDED = (
    *(
        f"{name}(0.9 * sin({{}}))"
        for name in (
            "exp",
            "expm1",
            "log1p",
            "tan",
            "asin",
            "acos",
            "sinh",
            "cosh",
            "exp2",
            "atanh",
        )
    ),
    *(
        f"{name}(2 + sin({{}}))"
        for name in ("log", "log2", "log10", "cbrt", "gamma", "lgamma", "digamma")
    ),
    *(
        f"{name}({{}})"
        for name in ("atan", "asinh", "erf", "erfc", "ndtr", "expit", "sech2", "softplus")
    ),
    *(f"{name}({{}} + 0.137)" for name in ("floor", "ceil", "round", "trunc", "sign")),
    "acosh(2.5 + sin({}))",
    "logit(0.5 + 0.4 * sin({}))",
    "fmod({} + 0.137, 1.7)",
    "polygamma(1, 2 + sin({}))",
    "(({} + 0.137) % 1.7)",
    "(({} + 0.137) // 1.7)",
    "(tanh({}) ** 3)",
)
_PAIRED = (
    *(f"{name}({{}}, {{}})" for name in ("min", "scale", "logaddexp")),
    *(f"{name}({{}}, 2 + sin({{}}))" for name in ("atan2", "hypot", "xlogy", "xlog1py")),
    "((2 + sin({})) ** sin({}))",
    "copysign(2 + sin({}), {} + 0.137)",
    "betaln(2 + sin({}), 2 + sin({}))",
)

# These shadow the library, so that small whole numbers stay so.
_EXACT = """
def sin(x: _) { min(max(x, -2), 2) }
def tanh(x: _) { max(min(x, 1), -1) }
def mean(x: _) { max(x) }
def softmax(x: _) { x - max(x, axis=-1, keepdims=true) }
"""


class WideGenerator(LoopGenerator):
    unaries, binaries = UNARY + _BOUNDED, BINARY + _PAIRED

    def common_forms(self):
        return [
            *super().common_forms(),
            *[self.unary] * 8,
            *[self.binary] * 3,
            self.either,
            self.guarded,
        ]

    def scalar_forms(self):
        return [
            *super().scalar_forms(),
            self.selected,
            self.selected,
            self.polynomial,
            self.nearest,
        ]

    def array_forms(self):
        return [*super().array_forms(), *[self.running, self.listed, self.joined] * 2]

    def condition(self, scope):
        if self.random.random() < 0.7:
            return super().condition(scope)
        vector = self.array(scope.deeper().deeper(), (self.pick(SIZES),))
        return self.pick(
            [
                f"any({vector} >= 0.137)",
                f"not all({vector} <= 0.137)",
                f"any(isnan({vector})) or i32(n) ** 2 != 4",
                "i64(s + 0.137) == m // 2",
            ]
        )

    def either(self, scope, shape):
        a, b, inner = self.name("v"), self.name("v"), scope.deeper()
        record = f"{{p: {self.array(inner, ('m',))}, q: n}}"
        sides = f"{{ Left({self.scalar(inner)}) }} else {{ Right({record}) }}"
        left, right = (
            self.value(scope.deeper(values=each), shape) for each in ((a, ()), (f"{b}.p", ("m",)))
        )
        arms = f"Left({a}) => {left}, Right({b}) => {right}"
        return f"(match (if {self.condition(scope)} {sides}) {{ {arms} }})"

    def guarded(self, scope, shape):
        return f'({{ assert s < 2.137, "s is large"; {self.value(scope.deeper(), shape)} }})'

    def selected(self, scope, shape):
        size = self.pick(SIZES)
        keys, values = (
            self.pick(["x[:1] * x", "x"]) if size == "n" else "y",
            self.array(scope.deeper(), (size,)),
        )
        position = self.pick(["argmax({})", "argmin({})", "argsort({})[0]"]).format(keys)
        return f"{values}[{position} % {size}]"

    def polynomial(self, scope, shape):
        name, size = self.name("i"), self.pick(SIZES)
        base, factor = self.scalar(scope.deeper()), self.scalar(scope.deeper(indices=(name, size)))
        power, t = self.pick([name, f"(2 * {name} + 1)"]), self.name("v")
        total = f"sum(for {name} < {size} {{ {factor} * {t} ** {power} }})"
        return f"({{ let {t} = tanh({base}); {total} }})"

    def nearest(self, scope, shape):
        i, j, k = (self.name("i") for _ in "ijk")
        other = self.scalar(scope.deeper(indices=(j, "m")).deeper(indices=(k, "n")))
        distances = f"for {k} < n {{ sum(for {j} < m {{ (a[{i}, {j}] - {other}) ** 2 }}) }}"
        return f"sum(for {i} < n {{ sin(min({distances})) }})"

    def running(self, scope, shape):
        a, b = (f"tanh({self.array(scope.deeper(), shape)})" for _ in "ab")
        return (
            f"recurrence({a}, {b})"
            if len(shape) == 1 and self.random.random() < 0.5
            else f"cumprod({a})"
        )

    def listed(self, scope, shape):
        name, items = (
            self.name("i"),
            ", ".join(self.value(scope.deeper(), shape[1:]) for _ in "abc"),
        )
        return (
            f"[{items}]"
            if shape[0] == "3"
            else f"(for {name} < {shape[0]} {{ [{items}][{name} % 3] }})"
        )

    def joined(self, scope, shape):
        first, second = self.array(scope.deeper(), ("n", "m")), self.array(scope.deeper(), shape)
        whole = f"concat(reshape({first}, -1), reshape({second}, -1))"
        return f"reshape(cumsum({whole})[1:{' * '.join(shape)} + 1], {', '.join(shape)})"


class ExactGenerator(WideGenerator):
    """Programs on small whole numbers, where every route has the same ties and zeros."""

    helpers = _EXACT
    unaries = (
        "sin({})",
        "(-{})",
        "abs({})",
        "relu({})",
        "sign({})",
        "round({} / 2)",
        "({} ** 2)",
        "stop_gradient({})",
        "real(f32({}))",
        "real(f64({}))",
    )
    binaries = (
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "max({}, {})",
        "min({}, {})",
        "scale({}, {})",
    )

    def _exact(self, forms):
        rounding = (self.ruled, self.determinant, self.solved)
        return [each for each in forms if each not in rounding]

    def scalar_forms(self):
        return self._exact(super().scalar_forms())

    def array_forms(self):
        return self._exact(super().array_forms())

    def reduction(self, scope, shape):
        return super().reduction(scope, shape).replace("mean(", "sum(", 1)

    def condition(self, scope):
        return super().condition(scope).replace("> 0.137", self.pick([">= 0", "== 1", "> 0"]))


class SingularGenerator(ExactGenerator):
    """Programs with infinite slopes and NaN, many of which a branch or a zero discards."""

    unaries = (
        *ExactGenerator.unaries[:4],
        "sqrt(abs(sign({})))",
        "(1 / sign({}))",
        "log(sign({}))",
    )
