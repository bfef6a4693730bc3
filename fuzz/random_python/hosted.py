"""Templates for what runs in CPython or has effects, and for exceptions, managers and generators.

Half of the programs are *hosted*, and mix these with the other templates. `writer` explains the
holes. An `int` serves as data, since no slope passes through it.
"""

from .statements import templates

# Each of these raises for some data, or for all.
RISKS = templates("""
    <target float> <op> math.<log|sqrt|acos>(<float>)

    <new float> = <float> + math.<log|sqrt>(<float>) * <float>

    <target float> += float(<float>) / int(<int>)

    <target float> += int(<int>) <//|%|**> int(<int>)

    <target float> += <place float N>[<int>]

    <place float N>[<int>] <op> <float>

    <target float> += (0.5, 1.5)[<int>]

    <target float> += {0: 0.5, 1: <float>}[int(<int>)]

    <target float> += <float N>[<bool N>].max()

    <target float> += np.sum(<float N>[<bool N>] * <float N>)

    <target float> += np.linalg.cholesky(np.array([[1.0, 0.25], [0.25, <float>]])).sum()

    <target float> <op> checked(<float>)

    <target float> += int("<3|three>") + [1, 2].index(<int>)

    <target float> += next(each for each in <float N> if each <compare> 0.137)

    assert <bool>, "not so"

    raise <ValueError|ZeroDivisionError("certain")|Rejected(0.5)>

    if <bool>: raise <ValueError("out of range")|IndexError|Rejected(1.5)>
""")

_EXCEPTIONS = """
    try:
        <risk>
    except <caught>:
        <statement>

    try:
        <statement>
        <risk>
        <statement>
    except <caught>:
        <statement>

    try:
        <risk>
        <risk>
    except <ValueError|LookupError|Rejected>:
        <statement>
    except Exception:
        <statement>
    else:
        <statement>

    try:
        <risk>
        <statement>
    except <caught>:
        <exit>
    finally:
        <statement>

    try:
        <block>
    finally:
        <statement>

    try:
        try:
            <risk>
        finally:
            <statement>
    except Exception:
        <statement>

    try:
        try:
            <risk>
        except <caught>:
            <statement>
            raise<| Rejected(0.25)| KeyError from None>
    except Exception:
        <statement>

    try:
        <A=fresh> = <checked|math.log|math.sqrt>(<float>)
    except <caught>:
        <A> = <float>
    @ float: <A>

    try:
        <target float> <op> checked(<float>)
    except Rejected as <A=fresh>:
        <target float> += <A>.<amount|args[0]>

    try:
        <risk>
    except Exception as <A=fresh>:
        <target float> += <float> * isinstance(<A>, <caught>)

    for <each N>:
        try:
            <risk>
        except Exception:
            <exit>
        <statement>

    try:
        for <each N>:
            <risk>
    except Exception:
        <statement>
"""

_MANAGERS = """
    with np.errstate(<all|divide|invalid>="ignore"):
        <block>

    with contextlib.suppress(<caught>):
        <statement>
        <risk>
        <statement>

    with contextlib.nullcontext(<float>) as <A=fresh>:
        @ float: <A>
        <block>

    with Scaling(<place float N>, <0.5|2.0>) as <A=fresh>:
        @ float: <A>
        <block>

    with Forgiving(<caught>) as <A=fresh>:
        <risk>
        <statement>
    <new int> = <A>.failures

    with shifted(<place float N>, <float>) as <A=fresh>:
        @ float: <A>
        <block>

    with contextlib.suppress(Exception), <counted()|shifted(x, 0.5)>:
        <risk>
        <statement>

    with counted():
        <block>
"""

GENERATOR_BODIES = templates("""
    yield <float>
    <statement>
    yield <float>

    for <each N>:
        <statement>
        yield <float>

    for <each N>:
        if <bool>:
            yield <float>
        <statement>

    yield <float>
    yield from <float N>
    <statement>

    yield from <running_means|noted>(<float N>)

    yield <float>
    try:
        yield <float>
        <statement>
    finally:
        <statement>
""")

_GENERATORS = """
    <generator>
    <new float> = sum(<name generator>(), 0.0)

    <generator>
    for <A=fresh> in <name generator>():
        @ float: <A>
        <statement>
        if <bool>:
            <exit>

    <generator>
    <new list> = [0.5, *<name generator>()]

    <generator>
    <new float> = next(<name generator>(), 0.5)

    <target float> += sum(<running_means|noted>(<float N>))

    <target float> += sum(itertools.islice(<running_means|noted>(<float N>), <1|2|k>))

    <new float N> = np.array(list(<running_means|noted>(<float N>)))

    <new bool> = <any|all>(each > 0.137 for each in <running_means|noted>(<float N>))

    <new float N> = sum(<|list>(decaying(<float N>, <2|3>)))

    for <A=fresh>, <B=fresh> in <enumerate(|zip(range(3), ><running_means|noted>(<float N>)):
        @ fixed int: <A>
        @ float: <B>
        <block>

    for <A=fresh> in decaying(<float N>, <2|k>):
        @ float N: <A>
        <statement>
        if <bool>:
            break
"""

_SETS = """
    <new set> = {<int>, <int>, 1}

    <new set> = set(<int N>.tolist())

    <new set> = {each % 3 for each in range(<size N>)} <-|&|^> <name set>

    <name set>.<add|discard>(int(<int>))

    <A=fresh> = <name set>
    <A> <-=|^=> {0, 1}

    <target float> += <float> * (len(<name set>) + (<int> in <name set>))

    <target float> += sum(<float> * each for each in sorted(<name set>))

    VISITED.add(int(<int>))
    <new int> = len(VISITED)
"""

_IMPORTS = """
    import <math|numpy> as <A=fresh>
    <target float> <op> <A>.<sin|tanh>(<float>)

    from <math|numpy> import <cos|tanh> as <A=fresh>
    <new float> = <A>(<float>)

    try:
        from <math|a_missing_package> import <sin|a_missing_name> as <A=fresh>
    except ImportError:
        <A> = np.cos
    <target float> += <A>(<float>)
"""

_OUTPUT = """
    print("<here|there>"<|, end=";">)

    print(<number>, <int><|, sep=" / ">)

    print(f"loss {<float>:.9e} after {<int>}")

    print("%d and %.9e" % (<int>, <float>))

    print(<number N>[:3])

    print(METER.count, len(HISTORY), CALLS)
"""

_OBJECTS = """
    <A=fresh> = <Slotted|Doubling|Described|Tagged>(<float>)
    @ float: <A>.amount

    <A=fresh> = <Slotted|Doubling|Described|Tagged>(<float>)
    <A>.amount <op> <float>
    <new float> = getattr(<A>, "<amount|spare|tag>", <float>)

    <A=fresh> = <Slotted|Doubling|Tagged>(<float>)
    if <bool>:
        setattr(<A>, "spare", <float>)
    <new float> = <A>.spare if hasattr(<A>, "spare") else <A>.amount

    <A=fresh> = <Slotted|Doubling>(<float>)
    try:
        <A>.other = <float>
        del <A>.amount
    except AttributeError:
        <statement>
    <new int> = hasattr(<A>, "amount") + 2 * hasattr(<A>, "other")

    <new bool> = hasattr(<number N><|[0]|.tolist()>, "<shape|__len__|append|absent>")

    <target float> += getattr(<name body N>, "<mass|energy|rest|absent>", 0.25)
"""

_OUTSIDE = """
    CALLS <+=|-=|=> <int> % 5

    METER.count <+=|-=|=> <int> % 5

    METER.count += 1
    @ int: METER.count

    METER.level = <float>
    @ float: METER.level

    METER.values = <float N><| * 1.0>
    @ float N: METER.values

    METER.bins[<index 3>] <+=|=> <int> % 5

    METER.buffer[:] = <float>
    @ float 3: METER.buffer

    <A=fresh> = METER.bins<|[1:]|[::-1]>
    <statement>
    <A>[0] += 1
    METER.rotate()
    <new int> = <A>[-1]

    <target float> += METER.record(<float>)

    METER.<tick|rotate>()

    HISTORY.append(<number>)

    HISTORY.append(<float>)
    <new float> = HISTORY.<pop()|__getitem__(-1)>

    NOTES["<a|b>"] = <number>

    NOTES["count"] = NOTES.get("count", 0) + 1
    <new int> = NOTES["count"]

    <A=fresh>, METER.count = METER.count, <int>
    try:
        <statement>
    finally:
        METER.count = <A>
"""

_DRAWS = """
    <target float> += <float> * generator.<normal|uniform>()

    <target float N> += <float> * generator.normal(size=<size N>)

    <new float N> = <float N>[generator.permutation(<size N>)]

    if generator.random() <compare> 0.5:
        <block>

    for <each N>:
        <target float> += <float> * generator.normal()
        <statement>

    if <bool>:
        <target float> <op> generator.normal()

    <A=fresh> = np.random.default_rng(<0|k>)
    <new float> = <float> * <A>.normal() + <A>.uniform()

    <A=fresh> = 0
    while <A> < 3 and generator.normal() <compare> <float>:
        <A> += 1
        <statement>
"""

_UNMODELLED = """
    <A=fresh>, <B=fresh> = np.unique(<int N>, return_counts=True)
    <new float> = np.sum(<float M>[<A> % <size M>] * <B>)

    <new float N> = np.polyval(np.polyfit(np.arange(3), <int N>[[0, -1, 0]], 1), <float N>)

    generator.shuffle(<place int N>)

    <A=fresh> = np.arange(<size N>) * 0.5
    <B=fresh> = <A><|[1:]|[::-1]>
    generator.shuffle(<B>)
    @ float N: <A>

    <A=fresh> = [<int>, <int>, 2]
    <generator.shuffle|heapq.heapify>(<A>)
    <A>.append(<int>)
    <new int> = <A>[0] - <A>[-2]

    <A=fresh> = <int N>.copy()
    <A>.partition(0)
    <new int> = <A>[0]

    <new int> = collections.Counter(<int N>.tolist())[<0|1>]

    <new int> = len(str(int(<int>) * 7))
"""

_RECURSION = """
    <new float> = nested(<float>, <2|k|m % 4>)

    <target float> <op> nested(<float>, <int> % 3)

    <target float> += shrunk(np.tanh(<float>) * 3)

    <target float> += tree_sum(<float N>[:5])

    <A=fresh> = <float N>[:1] * 1.0
    while len(<A>) < <3|4> and <bool>:
        <A> = np.append(<A>, <float>)
    <new float> = np.sum(<A> * np.arange(1, len(<A>) + 1))

    <A=fresh> = np.ones(1)
    while len(<A>) < 5 and np.sum(<A>) <compare> <float>:
        <A> = np.concatenate([<A>, np.sin(<A>) * <float>])
        <statement>
    <new float> = np.sum(<A>) + <A>[-1]
"""

_PANDAS = """
    <new series> = <series>

    <A=fresh> = <series>
    <A> <+=|-=|*=> <series>
    @ series: <A>

    <A=fresh> = <name series><|.copy()>
    <A> <+=|*=> <float>
    @ series: <A>

    <A=name series>[<A> <compare> 0.137] = <float>

    <name series>.iloc[<0|-1|:2>] = <float>

    <target float> += <series>.<sum|mean|max|median|count>()

    <new float> = np.<sum|mean|std>(<series>)

    <new float> = <series>.fillna(<float>).iloc[<0|-1>]

    <new float N> = <series>.reindex(range(<size N>)).fillna(0.25).to_numpy(copy=True)

    <new float> = (<frame>.<sum|mean|max>(axis=<0|1>) ** 2).sum()

    <A=fresh> = table(<size N>)
    <A>["fit"] = <A>.reading * <float> + <series>
    <B=fresh> = <A>.groupby("site")<["fit"]|.fit|[["fit", "reading"]]>.<sum|mean>()
    <new float> = (<B> ** 2).sum().sum()

    <new float> = <frame>.<cov|corr>().fillna(0.0).iloc[0, -1]
"""

_MASKED = """
    <new float> = <masked N>.filled(<float>).sum()

    <target float> += <masked N>.<sum|mean|max|var|count>()

    <new float N> = <masked N>.filled(0.25)

    <new float> = np.ma.concatenate([<masked N>, <masked M>]).filled(0.5).cumsum().sum()

    <new float> = np.sum(<masked N>.compressed() ** 2)

    <A=fresh> = <masked N>
    <B=fresh> = <A><|[::-1]|.copy()>
    <B> <+=|*=> <masked N>
    <new float N> = <A>.filled(0.5) + <B>.filled(0.25)
"""

_NARROW = """
    <new float N> = <float N> * (<narrow N> <+|-|*> <narrow N>) / 256

    <target float> += <float> * (<narrow N>[<index N>] * <2|3> // 100)

    <target float> += <float N> @ <narrow N> / 256

    <new float> = <float N>[<narrow N>[<index N>] % 1]

    <new float N> = np.where(<bool N>, <narrow N>, <narrow N>) * <float> / 256

    <new int N> = (<narrow N> + 100).astype(int) % 7
"""

SUBJECTS = {
    "exceptions": (5, templates(_EXCEPTIONS)),
    "managers": (2.5, templates(_MANAGERS)),
    "generators": (3, templates(_GENERATORS)),
    "sets": (1, templates(_SETS)),
    "imports": (0.5, templates(_IMPORTS)),
    "output": (3, templates(_OUTPUT)),
    "objects": (1.5, templates(_OBJECTS)),
    "outside": (4, templates(_OUTSIDE)),
    "draws": (3, templates(_DRAWS)),
    "unmodelled": (2, templates(_UNMODELLED)),
    "recursion": (1, templates(_RECURSION)),
    "pandas": (2, templates(_PANDAS)),
    "masked": (1, templates(_MASKED)),
    "narrow": (1, templates(_NARROW)),
}

CAUGHT = ["Exception"] * 4 + ["ValueError", "(ValueError, LookupError)", "ArithmeticError"]

# Expressions, by their kind and their rank.
EXPRESSIONS = {
    ("float", 0): ["generator.<normal|random>()", "METER.record(<float>)", "shown(<float>)"],
    ("float", 1): ["generator.normal(size=<size N>)"],
    ("float", 2): ["generator.random((<size N>, <size M>))"],
    ("int", 0): [
        "generator.integers(4)",
        "len(np.unique(<int N>))",
        "(<METER.count|METER.tick()|METER.bins[0]|CALLS|len(HISTORY)> % 5)",
    ],
    ("int", 1): ["generator.integers(-2, 3, <size N>)"],
    ("bool", 0): ["(generator.random() <compare> 0.5)"],
}

# Expressions that give objects like arrays. The first of each pair need no other such object.
LOOKALIKES = {
    "series": (
        [
            "pd.Series(<float N> * 1.0, <shuffled|range>(<size N>))",
            "(table(<size N>).reading * <float>)",
            'table(<size N>).site.map({"a": <float>, "b": <float>})',
            "<name series>.copy()",
        ],
        [
            "(<series> <+|-|*> <series>)",
            "(<series> <+|-|*> table(<size N>).reading)",
            "<series>.<add|rsub|mul>(<series>, fill_value=0.5)",
            "np.<sin|tanh|abs>(<series>)",
            "<series>.<cumsum|diff|shift|sort_index|ffill|cummax>()",
            "<series>.clip(<float>, <float>)",
            "<series>.<where|mask>(<series> <compare> 0.137, <float>)",
            "<series>.<rolling(2)|expanding()>.<sum|mean>()",
            "<series>.groupby(lambda label: label % 2).transform('<sum|mean>')",
        ],
    ),
    "frame": (
        [
            "pd.DataFrame(<float N,M>[:, :3] * 1.0, shuffled(<size N>))",
            'pd.DataFrame({"p": <series>, "q": <series>})',
        ],
        [
            "(<frame> <+|*> <float>)",
            "<frame>.<mul|sub>(<series>, axis=0)",
            "(<A=frame> - <A>.mean())",
            "<frame>.<cumsum()|diff()|abs()|sort_index()|fillna(0.5)>",
        ],
    ),
    "masked": (
        [
            "np.ma.array(<float N> * 1.0, mask=<bool N>)",
            "np.ma.masked_where(<bool N>, <float N>)",
            "(np.ma.masked_invalid(table(<size N>).reading.to_numpy()) * <float>)",
        ],
        [
            "(<masked N> <+|-|*> <masked N>)",
            "(<float N> <+|*> <masked N>)",
            "np.<sin|ma.log|ma.sqrt|abs>(<masked N>)",
            "<masked N><[::-1]|.cumsum()>",
        ],
    ),
    "narrow": (
        [
            "levels(<size N>, np.<uint8|uint8|int16>)",
            "(counts[:1].repeat(<size N>) * 50).astype(np.uint8)",
        ],
        ["(<narrow N> <+|-|*> <3|100>)", "<narrow N>[::-1]", "<narrow M>[<indices M,N>]"],
    ),
}
