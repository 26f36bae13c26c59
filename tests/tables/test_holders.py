"""One table gives one model, whatever holds it."""

import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import regsel_formula as rs

ORDER = ["low", "mid", "high"]


def random_table(seed):
    """A column of each kind, with gaps, and an index that is no predictor."""
    random = np.random.default_rng(seed)
    size = int(random.integers(150, 250))

    def pick(values, dtype):
        column = pd.Series([values[at] for at in random.integers(len(values), size=size)], dtype=dtype)
        return column.mask(random.random(size) < 0.02)

    return pd.DataFrame(
        {
            "y": random.normal(size=size),
            "x": pick(random.normal(size=size).round(6), float),
            "count": pick(range(9), "Int16"),
            "dose": pick([0.1, 0.3, 0.7], "float32"),
            "price": pick([decimal.Decimal(text) for text in ("0.10", "0.35", "0.70")], object).replace(
                np.nan, None
            ),
            "flag": pick([True, False], "boolean"),
            "code": pick(["1E2", "10E1", "007"], "string"),
            "grade": pick(ORDER, pd.CategoricalDtype(ORDER)),
            "day": pick(pd.date_range("2023-01-01", periods=90), "datetime64[us]"),
        }
    ).set_axis(pd.Index(random.permutation(size), name="subject"))


def holders(frame, folder):
    """Each with whether it has types of its own."""
    frame.to_parquet(folder / "all.parquet", row_group_size=60)
    text = frame.assign(day=frame.day.dt.strftime("%d/%m/%Y"))
    for at, half in enumerate([slice(70), slice(70, None)]):
        text.iloc[half, :: 1 - 2 * at].to_csv(folder / f"{at}.csv", index=False)
        frame.iloc[half, :: 1 - 2 * at].to_parquet(folder / f"part{at}.parquet")
    frame.assign(dose=frame.dose.astype(str).astype(float)).to_excel(folder / "all.xlsx", index=False)
    polars = pl.from_pandas(frame).with_columns(pl.col("grade").cast(pl.String).cast(pl.Enum(ORDER)))
    return {
        "pandas": (frame, True),
        "dict": (dict(frame.items()), True),
        "Arrow": (pa.table(frame), True),
        "Polars": (polars, True),
        "Polars lazy": (polars.lazy(), True),
        "Parquet": (folder / "all.parquet", True),
        "Parquet glob": (folder / "part*.parquet", True),
        "Dask": (dd.read_parquet(folder / "all.parquet", split_row_groups=True), True),
        "CSV glob": (folder / "*.csv", False),
        "workbook": (folder / "all.xlsx", False),
    }


@pytest.mark.parametrize("seed", range(4))
def test_a_random_table_gives_one_model_in_every_holder(seed, tmp_path, request):
    if seed % 2:
        request.getfixturevalue("small_pieces")
    frame = random_table(seed)
    used = frame.dropna()
    used = used[used.price <= decimal.Decimal("0.35")]
    dummies = {
        "flag[T.True]": used.flag,
        "C(dose)[T.0.3]": used.dose == np.float32(0.3),
        "C(dose)[T.0.7]": used.dose == np.float32(0.7),
        "C(code)[T.10E1]": used.code == "10E1",
        "C(code)[T.1E2]": used.code == "1E2",
        "grade[T.mid]": used.grade == "mid",
        "grade[T.high]": used.grade == "high",
        'I(day >= "2023-02-14")[T.True]': used.day >= "2023-02-14",
    }
    x = pd.DataFrame({"Intercept": 1, "x": used.x, "count": used["count"], **dummies}).astype(float)
    coef = np.linalg.lstsq(x, used.y, rcond=None)[0]
    formula = 'y ~ . - dose - code - day - price + C(dose) + C(code) + I(day >= "2023-02-14") | where(price <= 0.35)'
    positions = frame.index.get_indexer(used.index)
    first = rs.fit(formula, frame)

    for name, (data, is_typed) in holders(frame, tmp_path).items():
        found, predicted = rs.fit(formula, data), first.predict(data).to_numpy()
        assert found.fitted.tolist() == pytest.approx((x @ coef).tolist()), name
        assert len(predicted) == len(frame), name
        assert predicted[positions] == pytest.approx(x.to_numpy() @ coef), name
        if is_typed:  # text has no order of levels, so its reference differs
            assert found.coef.to_dict() == pytest.approx(dict(zip(x, coef, strict=True))), name


def table(size, **columns):
    return pd.DataFrame({"y": np.random.default_rng(0).normal(size=size), **columns})


def test_integer_categories_and_the_index_in_parquet(tmp_path):
    frame = table(30, k=pd.Categorical([5, 1, 2] * 10)).set_axis(pd.Index(np.arange(30) ** 2, name="year"))
    frame.to_parquet(tmp_path / "d.parquet", row_group_size=2)

    for data in (frame, pa.table(frame), tmp_path / "d.parquet"):
        assert rs.fit("y ~ .", data).coef.index.tolist() == ["Intercept", "k[T.2]", "k[T.5]"]
    for data in (frame, pa.table(frame), tmp_path / "d.parquet", dd.from_pandas(frame, 2)):
        assert rs.fit("y ~ year", data).coef["year"] == pytest.approx(np.polyfit(frame.index, frame.y, 1)[0])


@pytest.mark.parametrize(("kind", "reference"), [(pl.Categorical, "high"), (pl.Enum(ORDER), "low")])
def test_the_estimator_has_the_reference_level_of_its_table(kind, reference):
    frame = table(30, g=["mid", "low", "high"] * 10)
    polars = pl.DataFrame({"g": frame.g.tolist()}, {"g": kind})

    for inputs in (polars, polars.to_arrow()):
        model = rs.RegselRegressor("g").fit(inputs, frame.y)
        assert model.result_.coef["Intercept"] == pytest.approx(frame.y[frame.g == reference].mean())
        assert model.predict(inputs) == pytest.approx(frame.y.groupby(frame.g).transform("mean"))


def test_an_order_of_levels_holds_in_dask_and_against_unseen_levels(tmp_path):
    frame = table(
        90, g=pd.Categorical(np.repeat(ORDER, 30), ORDER, ordered=True), h=["mid", "low", "high"] * 30
    )
    frame.to_parquet(tmp_path / "d.parquet", row_group_size=20)

    assert (
        rs.fit(
            'y ~ 1 | where(g <= "mid")', dd.read_parquet(tmp_path / "d.parquet", split_row_groups=True)
        ).criteria["n"]
        == 60
    )
    for formula in ('y ~ I(g >= "mid")', "y ~ I(g >= h)"):
        result = rs.fit(formula, frame)
        assert result.predict(frame.astype({"g": str})).tolist() == pytest.approx(result.fitted.tolist())
        with pytest.raises(rs.DataError, match='"Low"'):
            result.predict({"g": ["Low"], "h": ["low"]})
        assert np.isnan(result.predict({"g": ["Low", "low"], "h": ["low"] * 2}, unseen="nan")).tolist() == [
            True,
            False,
        ]
    assert np.isfinite(rs.fit('y ~ I(g == "mid")', frame).predict({"g": ["other"]})).all()


@pytest.mark.parametrize("formula", ["y ~ C(v)", "y ~ 1 | by(v)"])
@pytest.mark.parametrize(
    ("levels", "cell"),
    [
        ([False, True], "1"),
        ([False, True], "true"),
        ([0, 1], "TRUE"),
        ([3, 7], "7.0"),
        (["1.1", "1.10"], "1.10"),
        (["100", "1E2"], "1E2"),
        (["a", "7"], "7"),
        (["ZA", "NA"], "NA"),
        ([2**60, 2**60 + 1], str(2**60 + 1)),
        ([0.5, float(np.float32(0.3))], "0.3"),
    ],
)
def test_new_data_is_read_by_the_models_levels(write, formula, levels, cell):
    frame = table(10, v=levels * 5)

    assert rs.fit(formula, frame).predict(write(f"v\n{cell}\n")).tolist() == pytest.approx(
        [frame.y[1::2].mean()]
    )


def test_booleans_predict_from_zero_and_one():
    frame = table(20, b=[True, False] * 10)
    result = rs.fit("y ~ b", frame)

    assert result.predict({"b": [1, 0]}).tolist() == pytest.approx(
        [frame.y[::2].mean(), frame.y[1::2].mean()]
    )
    with pytest.raises(rs.DataError, match='level "2"'):
        result.predict({"b": [2]})


def test_a_large_float32_table_compares_with_literals():
    dose = np.tile(np.float32([0.1, 0.3, 0.4]), 700_000)

    assert (
        rs.fit("y ~ dose | where(dose <= 0.3)", {"y": dose[::-1] + 1, "dose": dose}).criteria["n"]
        == 1_400_000
    )


def test_whole_numbers_past_a_float_are_compared_exactly_or_refused(write):
    ids = [2**53, 2**53 + 1, 2**53 + 2] * 3
    frame = table(9, n=ids, m=ids[::-1])

    for data in (frame, pl.from_pandas(frame), write(frame.to_csv(index=False))):
        for condition, count in [
            (f"n == {2**53 + 1}", 3),
            (f"n > {2**53}", 6),
            (f"{2**53 + 1} != n", 6),
            ("n > 5", 9),
        ]:
            assert rs.fit(f"y ~ 1 | where({condition})", data).criteria["n"] == count
        for condition in ("n == m", f"n - {2**53} == 1", "n - m > 0"):
            with pytest.raises(rs.DataError, match=r"2\^53"):
                rs.fit(f"y ~ 1 | where({condition})", data)
    assert rs.fit("y ~ 1 | where(v != 1e30)", table(4, v=[1e30, 1, 2, 3])).criteria["n"] == 3
