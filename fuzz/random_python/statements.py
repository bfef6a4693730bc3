"""Templates of statements, by subject. `writer` explains the holes.

Each program favours a few subjects, so that their statements meet each other often.
"""

from textwrap import dedent


def templates(text):
    """Split a text into templates, at its empty lines."""
    return dedent(text).strip().split("\n\n")


# A program starts with some of these, to have variables to work on.
OPENINGS = [
    "<new float> = <float>",
    "<new float> = <0.0|1.0|0.5>",
    "<new float N> = <float N>",
    "<new float N> = <place float N>.copy()",
    "<new float N> = np.zeros(<size N>, <floats>)",
    "<new float N,M> = <place float N,M> * <0.5|2>",
    "<new float N,M> = np.zeros((<size N>, <size M>))",
    "<new int> = <int>",
    "<new int N> = np.zeros(<size N>, <integers>)",
]

# The swap has a list on its right, since CPython before 3.11.4 gets `s, s = a, b` wrong.
_NUMBERS = """
    <new float> = <float>

    <new int> = <int>

    <new bool> = <bool>

    <target float> <op> <float>

    <target float> <+=|-=> <number>

    <A=target float> = <A> <+|-> <float>

    <A=target float> = <float> + <A> - <float>

    <A=target float> = 0.5 * <A> + <float>

    <target int> <=|+=|-=> <int>

    <A=target float>, <B=target float> = [<B>, <A> + <float>]

    <target float> = <target float> = <float>
"""

_WRITES = """
    <place float> <op> <float>

    <place float> <op> <number>

    <A=place float> = <A> <+|-> <float>

    <A=place float>, <B=place float> = <B>, <A>

    <part float N> <op> <float N>

    <part float N> <op> <number>

    <part float N,M> <op> <float N,M>

    <part float N,M> <op> <number M>

    <part float N,M> <op> <float N>[:, None]

    <target float N> <op> <float N>

    <target float N,M> <+=|-=|*=> <float M>

    <target float N> /= 2 + <float N> ** 2

    <target float N> **= 2

    <place float N>[<int>:<int>] <op> <float>

    <place float N>[<int>::<2|-1|-2>] <op> <float>

    <place float N>.fill(<number>)

    np.<add|multiply|maximum>(<float N>, <float>, out=<place float N>)
"""

_VIEWS = """
    <new float N> = <place float N>

    <new float N,M> = <place float N,M>

    <new int N> = <place int N>

    <new float N> = np.<asarray|flip|array|copy>(<place float N>)

    <new float N> = <place float N>.astype(<floats><|, copy=False>)

    <new float N> = <+|1 * |0 + ><place float N>

    <A=fresh> = <place float N> if <bool> else <float N>
    <A>[<index N>] <op> <float>
    @ float N: <A>

    <new float N,1> = <place float N>[:, None]

    <A=fresh> = <place float N>
    @ float N: <A>
    <A>[<index N>] <op> <float>

    <A=fresh> = <B=place float N>
    <B>[<index N>] <op> <float>
    @ float N: <A>

    <A=fresh> = <place float N,M>
    <A> <+=|*=> <float M>

    <A=fresh> = <place float N,M>.<ravel()|reshape(-1)|flatten()>
    <target float> += <A>[<0|-1>]

    <new float> = <A=place float>
    <A> <op> <float>

    <new float N> = <place float N> + bumped(<place float N>, <float>)

    shift_in(<place float N>, <float>)
"""

_OVERLAPS = """
    <A=place float N>[1:] <op> <A>[:-1]

    <A=place float N>[:-1] <op> <A>[1:]

    <A=place float N>[1:-1] <op> 0.5 * (<A>[2:] + <A>[:-2])

    <A=place float N>[:] <op> <A>[::-1]

    <A=place float N>[:] <op> <A>[<index N>]

    <A=place float N,M>[1:] <op> <A>[:-1]

    <A=place float N,M>[:, :-1] <op> <A>[:, 1:]

    <A=place float N,M>[...] <op> <A>[<index N>]

    <A=place int N>[1:] <=|+=> <A>[:-1]

    <part float N> <op> <place float N>

    <A=part float N>, <B=part float N> = <B>, <A><|.copy()>

    <A=place float N,M>[[0, -1]] = <A>[[-1, 0]]

    <A=fresh> = np.outer(<float N>, <float N>)
    <A> <+=|-=|*=> <A>.T
    @ fixed float N: <A>[-1]
"""

_MASKS = """
    <new bool N> = <bool N>

    <place float N>[<bool N>] <op> <number>

    <A=place float N>[<A> <compare> 0.137] <op> <float>

    <A=fresh> = <bool N>
    <place float N>[<A>] <op> <float N>[<A>]

    <A=fresh> = <bool N,M>
    <place float N,M>[<A>] <op> <float N,M>[<A>]

    <place float N,M>[<bool N,M>] <op> <float>

    <place float N,M>[<bool N>] <op> <float M>

    <place float N,M>[<index N>, <bool M>] <op> <float>

    <place int N>[<bool N>] <=|+=> <int>

    <place bool N>[<index N>] = <bool>

    <A=place bool N>[<A>] = <bool>

    <target bool N> &= <bool N>

    <target float> += np.sum(<float N,M>[<bool N>] * <float M>)

    <target float> += np.cumsum(<float N>[<bool N>]).sum()
"""

_INDICES = """
    <place float N>[<indices N,M>] <op> <float M>

    <place float N>[<indices N,M>] <op> <float>

    <A=place float N>[<indices N,N>] <op> <A>

    <place float N,M>[<indices N,M>, <indices M,M>] <op> <float M>

    <place float N,M>[<indices N,3>] <op> <float M>

    <place float N,M>[:, <indices M,M>] <op> <float N,M>

    <place int N>[<indices N,M>] <=|+=> <int M>

    np.add.at(<place float N>, <indices N,M>, <float M>)

    np.add.at(<place float N>, <indices N,M>, <number>)

    np.add.at(<place float N,M>, (<indices N,N>, <indices M,N>), <float N>)

    np.add.at(<place int N>, <indices N,M>, 1)

    <A=fresh> = <place float N>[<indices N,M>]
    <A>[<index M>] <op> <float>
    @ float M: <A>
"""

_DTYPES = """
    <new float N> = <number N>.astype(<floats>)

    <new int N> = <int N>

    <new int N,M> = <int N,M>

    <new float N> = <number N> <+|*> <float>

    <new float> = <floats>(<number>)

    <place int> <=|+=|-=> <int>

    <place int> <=|+=> <float> * 2.37

    <part int N> = <float N> * 2.37

    <target int N> <+=|-=> <int N>

    <target int N> <//=|%=> <2|3|-2>

    <target float N> <+=|-=|*=> <number N>

    <part bool N> = <int N>

    <new int> = int(<bool>) + <bool>
"""

_BRANCHES = """
    if <bool>:
        <block>

    if <bool>:
        <block>
    else:
        <block>

    if <bool>:
        <statement>
    elif <bool>:
        <statement>
    else:
        <statement>

    if <bool>:
        <A=fresh> = <float N>
    else:
        <A> = <float N> * 2
    @ float N: <A>

    <A=fresh> = None
    if <bool>:
        <A> = <float>
    if <A> is not None:
        <target float> += <A>

    if <bool>:
        <exit>

    match <int>:
        case <0|1|-1>:
            <statement>
        case 2 | 3 if <bool>:
            <exit>
        case _:
            <statement>

    match bool(<bool>), <float>, [<float>, <int>]:
        case True, <A=fresh>, [*_, <0|1|2>]:
            <target float> += <A>
        case (False, _, [<A>, 1]) | (_, <A>, _) if <A> <compare> 0.137:
            <target float> <op> <A>

    match {"rate": <float>, "items": list(<float N>)}:
        case {"items": [<A=fresh>, _, _, *<B=fresh>]}:
            <target float> += <A> + sum(<B>)
        case {"rate": <A>, **<B>}:
            <target float> += <A> * len(<B>)
"""

_LOOPS = """
    for <each N>:
        <block>

    for <each N>:
        <block>

    for <each N>:
        <statement>
        if <bool>:
            <exit>
        <statement>

    for <each N>:
        if <bool>:
            <statement>
            break
    else:
        <statement>

    for <A=fresh> in range(<size N>):
        @ index N: <A>
        <name float N>[<A>] <op> <float>

    for <A=fresh> in range(1, <size N>):
        @ index N: <A>
        <B=place float N>[<A>] <op> 0.5 * <B>[<A> - 1] + <float>

    for <A=fresh> in range(<size N>):
        @ index N: <A>
        for <B=fresh> in range(<size M>):
            @ index M: <B>
            <name float N,M>[<A>, <B>] <op> <float>

    for <A=fresh> in <place float N,M>:
        @ float M: <A>
        <A> <+=|*=> <float M>

    <A=fresh> = <float>
    for <each N>:
        <A> = <float>
        @ float: <A>
        <statement>
    @ float: <A>

    <A=fresh> = 0
    while <A> < <2|3|m> and <bool>:
        <A> += 1
        <block>
    @ int: <A>

    <A=fresh> = 0
    while True:
        <A> += 1
        if <A> > 3 or <bool>:
            break
        <block>
"""

_SWAPS = """
    <A=target float N>, <B=target float N> = <B>, <A>

    <A=fresh>, <B=fresh> = <float N>.copy(), np.zeros(<size N>)
    for _ in range(<2|3|k>):
        <B>[1:] = <A>[:-1] * 0.5 + <float>
        <A>, <B> = <B>, <A>
    @ float N: <A>
    @ float N: <B>

    <A=fresh>, <B=fresh>, <C=fresh> = <float N> * 1.0, <float N> * 0.5, <float N>.copy()
    @ float N: <A>
    for <each M>:
        <C>[<index N>] <op> <A>[<index N>] + <B>[<index N>]
        if <bool>:
            <B>[<index N>] <op> <float>
        <A>, <B>, <C> = <B>, <C>, <A>
    @ float N: <B>
    @ float N: <C>

    <A=fresh> = <float N><|[:1]|[:0]> * 1.0
    for <each M>:
        <A> = np.append(<A>, np.sin(np.sum(<A>[-2:])) * <float>)
    <new float> = np.sum(<A> * np.arange(len(<A>)))

    <A=fresh> = np.zeros((<1|2>, <size N>))
    for <each M>:
        <A> = np.vstack([<A>, <A>[-1] * 0.5 + <float N>])
    <new float N> = np.sum(<A>, axis=0) + <A>[-1]

    <A=fresh>, <B=fresh> = <float N> * 1.0, <float N> * 0.5
    for <each M>:
        <A>, <B> = np.sin(<A>) - <B> * <float>, <A>
    @ float N: <A>

    <A=fresh> = <float N> * 1.0
    for _ in range(<2|3|k>):
        <B=fresh> = <A>.copy()
        <B>[<index N>] <op> <A>[<index N>] * <float>
        <A> = <B>
    @ float N: <A>

    <A=fresh> = np.zeros((2, <size N>))
    for <B=fresh> in range(<size M>):
        <A>[(<B> + 1) % 2] = <A>[<B> % 2][::-1] * 0.5 + <float N>
    @ float 2,N: <A>
"""

_CONTAINERS = """
    <new list> = [<float>, <float>]

    <A=fresh> = [<float> for <each N><| if k>]
    <new list> = [<float>] + <A>

    <new list> = <name list><||[:]|.copy()|[::-1]>

    <name list>.append(<float>)

    <name list>[<0|-1>] <op> <float>

    <A=name list>.append(<A>[-1] * 0.5 + <float>)

    <A=fresh> = [<float>]
    for <each N>:
        if <bool>:
            <A>.append(<float>)
    @ list: <A>

    <A=fresh> = []
    for <every N>:
        <A>.append(<float M> * 1.0)
    <new float N,M> = np.<array|stack>(<A>)

    <A=fresh> = [0.0] * <size N>
    for <each M>:
        <A>[<index N>] <op> <float>
    <new float N> = np.array(<A>)

    <A=fresh> = [<float N>, <place float N>]
    @ float N: <A>[0]
    @ float N: <A>[1]

    <A=fresh> = {"w": <float N>, "b": <float>}
    <B=fresh> = <A><||.copy()>
    @ float N: <A>["w"]
    @ float: <A>["b"]
    @ float: <B>["b"]

    <A=fresh> = {key: item * <float> for key, item in zip("uv", (<float N>, <float>))}
    @ float N: <A>["u"]
    @ float: <A>["v"]

    <A=fresh> = Pair(<float N>, second=<float>)
    @ fixed float N: <A><.first|[0]>
    @ fixed float: <A>.second

    <new float>, (<new float N>, <new int>) = <float>, (<float N>, <int>)

    <new float>, *<new list> = <float>, <float>, <float>

    for <A=fresh> in (<place float N>, <place float N>):
        <A> <+=|*=> <float>
"""

_CLASSES = """
    <A=fresh> = <Body|Spring|Particle>(<float N>, <float>)
    @ body N: <A>
    @ float N: <A>.position
    @ float: <A>.mass

    <A=fresh> = <Body|Spring|Particle>(<place float N><|, mass=1.5>)
    <A>.push(<float N>)
    @ body N: <A>
    @ float N: <A>.position
    @ float: <A>.mass

    <A=fresh> = <|copy.copy|copy.deepcopy>(<name body N>)
    @ body N: <A>
    @ float N: <A>.position
    @ float: <A>.mass

    <name body N>.push(<float N><|, rate=0.25>)

    <name body N>.push(<float>).drain(<float>)

    <name body N>.level <op> <float>

    <target float> += <name body N>.<energy|weight()|drain(0.5)>
"""

_FUNCTIONS = """
    <function N>
    <new float> = <float> + <name function N>(<float N>)

    <function N>
    <statement>
    <new float> = <name function N>(<place float N>)

    <function N>
    <target float> <op> <name function N>(<float N>, gain=<float>) + <float>

    <A=fresh> = [lambda t<|, j=j>: t * j for j in range(1, 4)]
    <new float> = <A>[<0|1>](<float>)

    <A=fresh> = lambda: <float>
    <statement>
    <new float> = <A>()

    <A=fresh> = running_total(<float>)
    <A>(<float>)
    <new float> = <A>(<float>)

    <new float N> = functools.partial(blend, weight=<float>)(<float N>, <float>)
"""

# CPython raises in these, at least for some arguments.
_MISTAKES = """
    <target float> += <place float N>[<int>]

    <place float N>[<int>] <op> <float>

    <place float N>[<int M>] <op> <float>

    <target float N> += <float M>

    <place float N>[<bool N>] = <float M>

    <target int N> <+=|/=> <float>

    <target float> += <float> / int(<int>)

    <target float> += <float N>[<bool N>].max()

    assert <bool>

    if <bool>:
        raise ValueError("out of range")

    if <bool>:
        <A=fresh> = <float>
    <target float> += <A>
"""

# Each subject's weight, and its templates.
SUBJECTS = {
    "numbers": (3, templates(_NUMBERS)),
    "writes": (4, templates(_WRITES)),
    "views": (3, templates(_VIEWS)),
    "overlaps": (2, templates(_OVERLAPS)),
    "masks": (1.5, templates(_MASKS)),
    "indices": (1.5, templates(_INDICES)),
    "dtypes": (2, templates(_DTYPES)),
    "branches": (3, templates(_BRANCHES)),
    "loops": (5, templates(_LOOPS)),
    "swaps": (0.7, templates(_SWAPS)),
    "containers": (2.5, templates(_CONTAINERS)),
    "classes": (2.5, templates(_CLASSES)),
    "functions": (1.5, templates(_FUNCTIONS)),
    "mistakes": (0.4, templates(_MISTAKES)),
}
