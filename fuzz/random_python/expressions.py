"""Templates of expressions, by the kind of their result. `writer` explains the holes.

Each is an atom or is in brackets, so that it can stand anywhere. Thresholds are odd numbers such as
0.137, which rounding is unlikely to cross.
"""

# For a result of any shape S.
ELEMENTWISE = {
    "float": [
        "(<float S> <+|-|*> <float S>)",
        "(<float S> <+|-|*> <float S>)",
        "(<float S> <+|-|*> <number>)",
        "(<number S> <+|-|*> <float>)",
        "(<number S> * <float S>)",
        "(<number S> / (2 + <float S> ** 2))",
        "(<int S> / <2|4|-3>)",
        "(<int S> * <0.5|-0.25>)",
        "(-<float S>)",
        "(<float S> ** <2|3>)",
        "(<float S> <%|//> <0.731|-1.37>)",
        "np.<sin|cos|tanh>(<float S>)",
        "abs(<float S>)",
        "np.<maximum|minimum>(<float S>, <number> + 0.137)",
        "np.where(<bool S>, <float S>, <number>)",
        "np.clip(<float S>, -0.613, 0.719)",
        "blend(<float S>, <float><|, 0.25|, weight=0.75|, shift=1|, shift=-0.5, weight=2>)",
        "(<float S> * <outside>)",
    ],
    "int": [
        "(<int S> <+|-> <int S>)",
        "(<int S> <+|-> <int>)",
        "(<int S> * <int> % 7)",
        "(<int S> <//|%> <2|3|-2>)",
        "(<int S> <+|*> <bool S>)",
        "abs(<int S>)",
        "(-<int S>)",
        "np.<maximum|minimum>(<int S>, <int>)",
        "np.where(<bool S>, <int S>, <int>)",
    ],
    "bool": [
        "(<float S> <compare> <0.137|-0.291>)",
        "(<float S> <compare> <float> + 0.137)",
        "(<int S> <==|!=> <int>)",
        "(<int S> % 2 == 0)",
        "(<bool S> & <bool S>)",
        "(<bool S> | <bool S>)",
        "np.logical_not(<bool S>)",
    ],
}

SCALARS = {
    "float": [
        "math.<sin|cos|tanh>(<float>)",
        "float(<number>)",
        "<max|min>(<float>, <float> + 0.137)",
        "(<float> if <bool> else <float>)",
        "np.<sum|mean|max|min>(<float N>)",
        "<float N>.<sum|mean|max>()",
        "<float N,M>.<sum|mean>()",
        "np.mean(<int N>)",
        "(<float N> @ <number N>)",
        "<float N>[<index N>]",
        "<float N>[<bool N>].sum()",
        "<place float N>[<int>:<int>].sum()",
        "<place float N>[<int>:<int>:<2|-1|-2>].sum()",
        "sum(<float> for <each N>)",
        "sum((<float> for <each N> if <bool>), 0.0)",
        "max([<float> for <each N>], default=0.5)",
        "(<float>, <float>, <float>)[<index 3>]",
        "(lambda t, by=<float>: t * by)(<float>)",
        "first_above(<float N>, <0.137|limit=-0.291>)",
        "halved(<float>)",
        *["<name function N>(<float N><|, 0.25|, gain=-1.5>)"] * 4,
        *["<name list>[<0|-1>]", "sum(<name list>)"] * 2,
        *["<name body N>.<energy|weight()>", "<name body N>.drain(<float>)"] * 2,
    ],
    "int": [
        "int(<float> * 2.37)",
        "int(<bool>)",
        "<max|min>(<int>, <int>)",
        "(<int> if <bool> else <int>)",
        "len(<float N>[<bool N>])",
        "len(<place float N>[<int>:<int>])",
        "<int N>.<sum|max|min>()",
        "<bool N>.sum()",
        "np.<argmax|argmin>(<place float N>)",
        "sum(1 for <each N> if <bool>)",
        "len(<name list>)",
    ],
    "bool": [
        "(<float> <compare> 0.137)",
        "(-0.913 < <float> < 0.437)",
        "(<int> <compare> <int>)",
        "(<bool> <and|or> <bool>)",
        "(not <bool>)",
        "<bool N>.<any|all>()",
        "<any|all>(<bool> for <each N>)",
        "(<int> in (0, 2, -1))",
    ],
}

# For a result of the shape N.
VECTORS = {
    "float": [
        "<float N>.copy()",
        "<number N>.astype(<floats>)",
        "np.cumsum(<float N>)",
        "np.sort(<place float N>)",
        "np.roll(<float N>, <1|-1|2>)",
        "<float M>[<indices M,N>]",
        "<place float M,N>[<indices M,N>, np.arange(<size N>)]",
        "(<float N,M> @ <float M>)",
        "(<float M> @ <float M,N>)",
        "<float N,M>.<sum|mean|max>(axis=<1|-1>)",
        "<float M,N>.<sum|min>(<0|axis=0>)",
        "np.concatenate([<float N>[1:], <float N>[:1]])",
        "np.array([<float> for <every N>])",
        "np.full(<size N>, <float>)",
        "np.bincount(<indices N,M> % <size N>, <float M>, <size N>)",
        "<name body N>.force()",
        "(<name body N> + <name body N>).position",
    ],
    "int": [
        "<int N>.astype(<integers>)",
        "<bool N>.astype(<integers>)",
        "(<float N> * 2.37).astype(<integers>)",
        "np.cumsum(<int N>)",
        "<int M>[<indices M,N>]",
        "<bool N,M>.sum(axis=1)",
    ],
    "bool": ["(~<bool N>)", "<bool N,M>.<any|all>(axis=1)", "<int N>.astype(bool)"],
}

# For a result of the shape N,M.
MATRICES = {
    "float": [
        "(<float N,M> <+|-|*> <number M>)",
        "(<float N>[:, None] <+|-|*> <number M>)",
        "(<float N,M> * <number N>.reshape(-1, 1))",
        "(<A=float N,M> - <A>.mean(axis=<0|1>, keepdims=True))",
        "np.outer(<float N>, <float M>)",
        "np.cumsum(<float N,M>, axis=<0|1>)",
        "<float M,N>.T",
        "<float N,M>.copy()",
        "<float N,M>[<indices N,N>]",
        "<float N,M>[:, <indices M,M>]",
        "<float M,N>.reshape(<size N>, <size M>).copy()",
        "np.array([<float M> for <every N>])",
    ],
    "int": ["(<int N>[:, None] <+|-> <int M>)", "(<float N,M> * 2.37).astype(<integers>)"],
    "bool": ["(<float N>[:, None] <compare> <float M> + 0.137)"],
}

# These need no variable. The list at each position is for that rank.
CONSTANTS = {
    "float": [
        ["<0.5|1.5|0.25|(-0.75)|2.0>"],
        ["np.linspace(-0.8, 1.1, <size N>)", "np.ones(<size N>)"],
        ["np.full((<size N>, <size M>), 0.5)"],
    ],
    "int": [
        ["<0|1|2|3|(-1)|(-2)|n|m>"],
        ["np.arange(<size N>)", "(np.arange(<size N>) % 3)"],
        ["np.ones((<size N>, <size M>), <integers>)"],
    ],
    "bool": [
        ["(<float> <compare> 0.137)", "(<int> % 2 == 0)"],
        ["(<float N> <compare> 0.137)"],
        ["(<float N,M> <compare> 0.137)"],
    ],
}
