"""pandas objects, masked arrays and small dtypes keep their meaning in a derivative."""

import warnings

import numpy as np
import pandas as pd
import pytest
from in_step import POINTS, W, assert_in_step
from support import assert_close

import chad

TABLE = pd.DataFrame(
    {
        "x": [0.5, np.nan, 1.5, -2.0, 0.25, 3.0],
        "y": [1.0, 2.0, np.nan, 4.0, -1.0, 0.5],
        "z": [2.0, 1.0, 3.0, 0.5, 1.5, -1.0],
        "count": np.array([1, 2, 3, 250, 5, 6], np.uint8),
        "site": list("abacba"),
        "day": pd.date_range("2020-01-01", periods=6),
    },
    index=[10, 4, 7, 3, 8, 1],
)
MASKED = np.ma.masked_invalid(TABLE[["x", "y", "z"]].to_numpy())
BYTES = np.array([[200, 100, 3], [1, 2, 255]], np.uint8)


def _with_a_new_column(w, t):
    t = t.copy()
    t["error"] = t.z * w[0] - t.y
    t.loc[t.site == "a", "error"] = w[1]
    t["error"] **= 2
    return (
        t.groupby("site")["error"].mean().sum() + t[t.z > 1].error.max() + t.dropna()["error"].sum()
    )


def _in_place(w, t):
    residuals = same = t["z"].copy()
    residuals -= w[0] * t["x"].iloc[1:]
    residuals[residuals > 1] = w[1]
    return (same**2).sum()


def _row_by_row(w, t):
    total = sum((row.z * w[0] - row["count"]) ** 2 for _, row in t.iterrows())
    for k, row in enumerate(t.itertuples()):
        total += row.z * w[k % 3] ** 2
    for k in range(len(t)):
        total += t["z"].iloc[k] * w[1] + (t.z * w[2]).iloc[k]
    return total


def _through_other_names(w, t):
    series = same = t.z * w[0]
    array = series.to_numpy()
    series.iloc[:2] = pd.Series([1.0, 2.0], [4, 10])  # by position, although it has labels
    series[[7, 3]] = pd.Series([5.0, 6.0], [3, 7])
    series %= 3.7
    series.index = [5, 4, 3, 2, 1, 0]
    return (same * t.z).sum() * w[1] + array @ np.arange(6) * w[2]


def _changes_a_frame(w, t):
    frame = t[["x", "y", "z"]] * w[0]
    frame += t[["y", "z", "count"]]
    frame.x = w[1]
    frame[frame > 3] = w[2]
    frame.columns = ["z", "x", "y"]
    frame[["u", "v"]] = frame[["x", "y"]] ** 2
    del frame["y"]
    return frame.sum() @ np.arange(4.0)


def _fitted(w, t):
    return t.assign(fit=t.z * w[0] + t.x * w[1] ** 2)


def _adds_a_label(w, t):
    series = pd.Series({"a": w[0], "b": 2.0})
    series["c"] = w[1] ** 2
    return 0.0 if series.empty else series.prod() + series.c


ON_TABLES = [
    _adds_a_label,
    lambda w, t: ((t["y"] - w[0] - w[1] * t.x) ** 2).sum(),
    lambda w, t: np.mean((t.y - np.exp(w[0] * t.x)) ** 2) + np.std(w[1] * t.x) + (w[2] * t.x).std(),
    lambda w, t: ((w[0] * t.z)[1:] - (w[1] ** 2 * t.z)[:-1]).abs().sum(),
    lambda w, t: (w[0] * t.x.sort_values() * t.y.dropna() ** 2).mean() + (w[0] * t.y).var(ddof=0),
    lambda w, t: np.sum((t[["x", "y", "z"]].fillna(0).values @ w) ** 2),
    lambda w, t: ((t[["x", "y", "z"]] @ w) ** 2).sum() + t[["z", "x", "y"]].dot(w).max(),
    lambda w, t: (
        ((t[["x", "y", "z"]] * w).sum(axis=1) ** 2).sum() + (t[["x", "z"]] - w[1:]).std().prod()
    ),
    lambda w, t: (t[["x", "y"]].mul(t.z * w[0], axis=0) ** 2).mean().sum(),
    lambda w, t: np.sum(w[t["site"].astype("category").cat.codes] ** 2 * t["count"]),
    lambda w, t: np.sum(np.exp(w[0] * (t.day - t.day.min()).dt.days / 9) * (t.site == "a")),
    lambda w, t: (
        (t.z * w[0]).groupby(t.site).transform("sum") * t.z.groupby(t.site).size().iloc[0]
    ).var(),
    lambda w, t: (t.x * w[0]).cumsum().diff().shift(-1).fillna(w[1]).clip(-1, 1).pow(2).sum(),
    lambda w, t: (
        (t.z * w[0]).rolling(3).mean().prod() + (t.z * w[1] ** 2).loc[7] + (t.z * w[2]).median()
    ),
    lambda w, t: (t.z * w[0]).where(t.y > 0, w[1]).sum() ** 2 + (t.x * w[0] + t.z).corr(t.y),
    lambda w, t: np.sum(np.where(t.z > 1, t.z * w[0], w[1]) ** 2) + np.dot(t.z, t.z * w[2]),
    lambda w, t: (
        (pd.Series(w, index=[7, 3, 99]) * t.z).sum() ** 2 + t.z.add(t.x * w[0], fill_value=1).sum()
    ),
    lambda w, t: t.assign(fit=lambda d: d.z * w[0] ** 2).groupby("site").fit.var().sum(),
    lambda w, t: pd.DataFrame({"a": w**2, "b": [1, 2, 3]}).prod(axis=1).sum(),
    lambda w, t: t.z.apply(lambda v: v**2 * w[0] if v > 1 else w[1] ** 2).sum(),
    lambda w, t: t.apply(lambda row: (row["z"] - w[0]) ** 2, axis=1).sum(),
    lambda w, t: float(
        np.maximum(t.z * w[0], t.y).sum() + np.column_stack([t.z, t.z * w[1]]).prod()
    ),
    _with_a_new_column,
    _in_place,
    _row_by_row,
    _through_other_names,
    _changes_a_frame,
    lambda w, t: (t.z * w[0]).clip(2, w[1]).sum() + (t.z * w[0]).clip(t.x, t.y).sum(),
    lambda w, t: (t[["x", "y"]] * w[0]).apply(lambda column: column**2).iloc[0].sum(),
    lambda w, t: (t[["x", "y"]] * w[0]).where(t[["y", "x"]] > 0).fillna({"x": w[1]}).prod().sum(),
    lambda w, t: pd.DataFrame({0: w, 1: [1, w[0], w[1]]}).prod().sum(),
    lambda w, t: pd.concat([t.z * w[0], t.y.iloc[:3]], axis=1).sum(axis=1, min_count=2).prod(),
    lambda w, t: _fitted(w, t)[["fit", "y", "z"]].cov().iloc[0].sum(),
    lambda w, t: _fitted(w, t).loc[:, ["fit", "y"]].corr().loc["y", "fit"],
    lambda w, t: pd.Series([(t.x * w[0]).cov(t.y.where(t.y > 9))]).fillna(w[1]).sum(),
    lambda w, t: _fitted(w, t).groupby("site")[["fit", "y"]].mean().prod().sum(),
    lambda w, t: _fitted(w, t).groupby("site").agg({"fit": "prod", "y": "max"}).prod().sum(),
    lambda w, t: _fitted(w, t).groupby("site").fit.cumsum().prod(),
    lambda w, t: _fitted(w, t).sort_values("fit").head(3).set_index("day").z.iloc[0] * w[0],
    lambda w, t: _fitted(w, t).sort_values("z").reset_index().rename(columns={"fit": "u"}).u[1],
    lambda w, t: (t.site.map({"a": w[0], "b": w[1] ** 2}) * t.z).sum(),
    lambda w, t: (t.site.map(pd.Series(w, list("cab"))) * t["count"].map({1: w[0], 3: w[2]})).sum(),
    lambda w, t: t.site.map(lambda site: w[0] if site == "a" else w[1] ** 2) @ t.z,
    lambda w, t: (t.x * w[0]).ffill().cummax().sum() + (t.y * w[1]).bfill().nlargest(2).sem(),
    lambda w, t: (t.x * w[0]).idxmax() * w[1] + (t.x * w[0]).between(0, 1).sum() * w[2],
    lambda w, t: (t.x * w[0]).rolling(4, 2, center=True).mean().expanding().std().sum(),
    lambda w, t: (
        t.x.ewm(alpha=1 / (1 + np.exp(w[0]))).mean() * (t.z * w[1]).ewm(span=3, adjust=False).mean()
    ).sum(),
]


@pytest.mark.parametrize("function", ON_TABLES)
def test_tables(function):
    assert_in_step(function, TABLE, points=POINTS[1:4])


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.flip(TABLE.z * w[0])[1],
        lambda w: (TABLE.z * w[0] > 0).diff().sum() * w[0],
        lambda w: (TABLE["count"].where(TABLE.z * w[0] > 0, 0) * 2).sum() * w[0],
        lambda w: (~(TABLE.y.astype("Float64") * w[0] > 1)).sum() * w[0],
        lambda w: pd.DataFrame([TABLE.z * w[0], TABLE.y.sort_index()]).sum().iloc[0],
        lambda w: pd.DataFrame(TABLE[["x", "y"]] * w[0], columns=["y", "x"]).iloc[0, 0],
        lambda w: np.sum(~np.ma.array(w).mask) * w[0],
    ],
)
def test_what_an_array_would_get_wrong_is_refused(function):
    assert np.isfinite(function(W))
    with pytest.raises(chad.CompileError):
        chad.grad(function)(W)


def test_nan_does_not_become_an_integer():
    with pytest.raises(ValueError, match="cannot hold NaN"):
        chad.grad(lambda w: (TABLE.x * w[0]).astype(int).sum() * w[0])(W)


def test_a_global_table_can_be_changed_and_replaced_without_a_new_reading():
    space = {"table": TABLE.copy()}

    def loss(w):
        return ((space["table"].z - w[0]) ** 2).sum()

    slope = chad.grad(loss)
    for table in (TABLE.copy(), TABLE.iloc[2:].assign(z=1.0), TABLE.assign(z=TABLE.x)):
        space["table"] = table
        assert_close(slope(W)[0], 2 * (W[0] - table.z).sum())
    assert sum(map(len, slope._readings._variants.values())) == 1


def test_a_series_can_be_differentiated():
    point = pd.Series(W, list("abc"))
    assert_close(chad.grad(lambda p: p["b"] ** 2 + p.c + p.sum())(point), [1, 1 + 2 * W[1], 2])


def test_fit_takes_batches_of_a_table():
    table = pd.DataFrame({"x": np.linspace(0, 1, 40), "site": "a"}).assign(y=lambda t: 2 * t.x)
    found = chad.fit(
        lambda a, t: ((a * t.x - t.y) ** 2).mean(), 0.0, table, batch=8, over="t", lr=0.1, steps=150
    )
    assert abs(found.params - 2) < 0.02


def _through_views(w, m):
    numbers = w * 2
    masked, product = np.ma.array(numbers, mask=[0, 1, 0]), m * w
    numbers[0] = w[1]
    masked += w**2
    row = product[0]
    row *= w
    return masked.sum() * numbers.sum() + product.sum()


def _assigns_to_items(w, m):
    product = m * w
    product[1], product[0, 0] = w**2, np.ma.masked
    return product.sum()


@pytest.mark.parametrize(
    "function",
    [
        _through_views,
        _assigns_to_items,
        lambda w, m: w[0] * np.any(np.ma.getmask((m * w)[0])) + w[1] * (m * w)[1].mask.any(),
        lambda w, m: np.ma.concatenate([m * w, m]).var() + np.ma.stack([m * w, m]).mean(),
        lambda w, m: np.ma.where(m > 1, m * w, 0).sum() + np.ma.dot(m, w**2).sum(),
        lambda w, m: np.ma.average(m * w, weights=m**2) + np.ma.masked_less(w, 0).prod(),
        lambda w, m: np.sum((m - w) ** 2) + np.mean(np.exp(m * w), axis=0).prod(),
        lambda w, m: np.log(m * w).sum() + (w[0] / m).max() + (m * w).std(),
        lambda w, m: np.ma.sum(np.ma.sqrt(w * m)[1:, :2]) + (m**2 * w).filled(1.0).prod(),
        lambda w, m: np.ma.masked_where(w < 0, w**3).mean() + np.ma.array(w, mask=[0, 1, 0]).var(),
        lambda w, m: np.sum((m * w).compressed() ** 2) + np.ma.masked_invalid(np.log(w)).sum(),
    ],
)
def test_masked_arrays(function):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_in_step(function, MASKED, points=POINTS[1:4])


def _in_a_loop(w, small):
    total = 0.0
    for k in range(len(w)):
        total += w[k] ** 2 * (small[0, k] + small[1, k] * 2) + w[small[1, k] % 3]
    return total


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint32, np.uint64, np.float16])
@pytest.mark.parametrize(
    "function",
    [
        lambda w, small: (
            np.sum((small @ w) ** 2) + np.sum((small + small) * w) + np.dot(small[0], w)
        ),
        lambda w, small: (
            np.sum(np.where(small > 2, w, small / 2) ** 2) + np.sum(small.astype(float) * w)
        ),
    ],
)
def test_small_dtypes(function, dtype):
    assert_in_step(function, BYTES.astype(dtype), points=POINTS[:2])


def test_small_integers_wrap_and_index_in_a_compiled_loop():
    with np.errstate(over="ignore"):
        assert_in_step(_in_a_loop, BYTES, points=POINTS[:2])


def test_bytes_leave_float32_as_it_is():
    assert (
        chad.compile(chad.value_and_grad(lambda w: np.sum(w * BYTES)))(W.astype(np.float32))[
            0
        ].dtype
        == np.float32
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.polynomial.polynomial.polyval(TABLE.z.values, w).sum(),
        lambda w: (
            np.polynomial.chebyshev.chebval(0.3, w) ** 2
            + np.polynomial.legendre.legval(w, [1, 2, 3]).sum()
        ),
        lambda w: np.polynomial.Polynomial(w)(TABLE.z.values).sum(),
        lambda w: np.polynomial.Chebyshev([1.0, 2, 3], domain=[0, 2])(w).sum(),
        lambda w: np.polynomial.Polynomial(w).deriv()(2.0) ** 2 + np.poly1d([1.0, 2, 3])(w).sum(),
        lambda w: (
            np.polyval(np.polyder(w), 2.0) ** 2 + np.polynomial.hermite.hermvander(w, 3).sum()
        ),
    ],
)
def test_numpys_own_python_is_read(function):
    assert_in_step(function, points=POINTS[:3])
