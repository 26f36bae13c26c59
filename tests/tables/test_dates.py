"""Dates compare as dates, whatever holds them and however they are spelled. pandas gives the expected rows."""

import datetime
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import regsel_formula as rs

DAYS = pd.Series(pd.date_range("2022-12-01", periods=60, freq="3D"))
MOMENTS = pd.Series(pd.date_range("2023-03-20 07:30", periods=60, freq="7h"))
PARIS = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")  # across a change to summer time


def table(day, **columns):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {"day": day, "x": random.normal(size=len(day)), "y": random.normal(size=len(day)), **columns}
    )


def kept(condition, data, **options):
    return rs.fit(f"y ~ x | where({condition})", data, **options).fitted.index.tolist()


def rows(chosen):
    return np.flatnonzero(chosen).tolist()


@pytest.fixture(params=["pandas", "categories", "Polars lazy", "Dask", "csv", "long csv", "parquet", "xlsx"])
def hold(request, tmp_path):
    if request.param == "long csv":
        request.getfixturevalue("small_pieces")

    def saved(write, suffix):
        write(tmp_path / f"data.{suffix}", index=False)
        return tmp_path / f"data.{suffix}"

    return {
        "pandas": lambda frame: frame,
        "categories": lambda frame: frame.astype({"day": "category"}),
        "Polars lazy": lambda frame: pl.from_pandas(frame).lazy(),
        "Dask": lambda frame: dd.from_pandas(frame, 20),
        "csv": lambda frame: saved(frame.to_csv, "csv"),
        "long csv": lambda frame: saved(frame.to_csv, "csv"),
        "parquet": lambda frame: saved(frame.to_parquet, "parquet"),
        "xlsx": lambda frame: saved(frame.to_excel, "xlsx"),
    }[request.param]


@pytest.mark.parametrize("spelling", [None, "%d/%m/%Y", "%m/%d/%Y %H:%M"])
def test_every_holder(hold, spelling):
    days = DAYS.mask(DAYS.index == 50)
    data = hold(table(days.dt.strftime(spelling) if spelling else days))

    assert kept('day >= "2023-03-13"', data) == rows(days >= "2023-03-13")


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d-%m-%Y",
        "%m/%d/%y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%d %B %Y",
        "%B %d, %Y",
        "%d%b%Y",
        "%a, %d %b %Y",
        "%Y年%m月%d日",
    ],
)
def test_spellings_of_a_day(spelling):
    assert kept('day < "2023-02-05"', table(DAYS.dt.strftime(spelling))) == rows(DAYS < "2023-02-05")


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"])
@pytest.mark.parametrize("symbol", ["<", "<=", "!=", ">", ">="])
def test_spellings_of_a_time(spelling, symbol):
    condition = f'day {symbol} "2023-03-26T17:30"'

    assert kept(condition, table(MOMENTS.dt.strftime(spelling))) == rows(
        pd.eval(f"a {symbol} b", local_dict={"a": MOMENTS, "b": pd.Timestamp("2023-03-26 17:30")})
    )


@pytest.mark.parametrize(
    "values",
    [
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        pa.array(DAYS.dt.date),
        DAYS.to_numpy("M8[D]"),
        list(DAYS.dt.to_pydatetime()),
    ],
)
def test_types_of_date(values):
    data = {**table(DAYS), "day": values}

    assert kept('"2023-01-03T00:00:00" >= day', data) == rows(DAYS <= "2023-01-03")


@pytest.mark.parametrize("day", [PARIS, PARIS.astype(str)], ids=["typed", "text"])
@pytest.mark.parametrize("literal", ["2023-03-26 19:00", "2023-03-26T19:00Z", "2023-03-26T12:00-05:00"])
def test_zones(day, literal):
    moment = pd.Timestamp(literal)
    moment = moment if moment.tz else moment.tz_localize("Europe/Paris")

    assert kept(f'day > "{literal}"', table(day)) == rows(moment < PARIS)


def test_a_zone_on_one_side_only_is_refused():
    for condition in ('day > "2023-03-26T19:00Z"', "day > other"):
        with pytest.raises(rs.RegselError, match="zone"):
            kept(condition, table(MOMENTS, other=PARIS))


def test_two_columns(hold):
    due = DAYS.sample(frac=1, random_state=0).reset_index(drop=True)

    assert kept("day <= due", hold(table(DAYS.dt.strftime("%d/%m/%Y"), due=due))) == rows(due >= DAYS)


def test_two_columns_in_different_zones():
    other = (PARIS + pd.to_timedelta([30, -30] * 30, "min")).dt.tz_convert("Asia/Tokyo")

    assert kept("day < other", table(PARIS, other=other)) == list(range(0, 60, 2))


@pytest.mark.parametrize(
    "literal", ['"02/03/2023"', '"2023-2-15"', '"2023-02-30"', '"March"', '"2023"', "2023", "x"]
)
def test_a_literal_is_iso_or_is_refused(literal):
    for day in (DAYS, DAYS.dt.strftime("%d/%m/%Y")):
        with pytest.raises(rs.RegselError, match="date"):
            kept(f"day >= {literal}", table(day))


@pytest.mark.parametrize(
    ("day", "symbol"),
    [
        (["spring", "summer"] * 30, ">="),
        (44900 + np.arange(60), ">="),
        (DAYS.dt.strftime("day %j of %Y"), "!="),
    ],
)
def test_what_is_not_read_as_a_date_is_not_compared_with_one(day, symbol):
    with pytest.raises(rs.RegselError, match="date"):
        kept(f'day {symbol} "2023-01-01"', table(day))


def test_empty_text_is_a_missing_date():
    assert kept('day > "2023-01-01"', table(["", "14/03/2023", "14/03/2022"] * 3)) == [1, 4, 7]


def test_codes_that_resemble_dates_are_still_codes():
    assert kept('day == "10-10-10"', table(["10-10-10", "20-10-10"] * 5)) == [0, 2, 4, 6, 8]
    assert kept('day != "unknown"', table(["unknown", "2023-01-01", "2023-01-02"] * 2)) == [1, 2, 4, 5]


def test_day_and_month_in_doubt_are_refused_until_an_option_settles_them(hold):
    pairs = [(a, b) for a in range(1, 7) for b in range(1, 5)]
    data = hold(table([f"{a:02}/{b:02}/2023" for a, b in pairs]))

    with pytest.raises(rs.DataError, match=r'"01/02/2023".*--dates dmy.*--dates mdy'):
        kept('day >= "2023-03-01"', data)
    assert kept('day >= "2023-03-01"', data, dates="dmy") == rows([b >= 3 for _, b in pairs])
    assert kept('day >= "2023-03-01"', data, dates="mdy") == rows([a >= 3 for a, _ in pairs])


def test_one_cell_at_the_end_settles_the_whole_column(hold):
    data = hold(table(["01/04/2023", "04/01/2023"] * 100 + ["13/04/2023"]))

    assert kept('day >= "2023-03-01"', data) == list(range(0, 201, 2))


@pytest.mark.parametrize("stray", ["31/02/2023", "03/14/2023", "soon"])
def test_a_cell_that_is_no_date_is_named(write, small_pieces, stray):
    path = write(table(DAYS.dt.strftime("%d/%m/%Y").mask(DAYS.index == 55, stray)).to_csv(index=False))

    with pytest.raises(rs.DataError, match=f'"{stray}" in line 57'):
        kept('day >= "2023-01-01"', path)
    assert kept('day >= "2023-01-01"', path, missing=stray) == rows(
        (DAYS >= "2023-01-01") & (DAYS.index != 55)
    )


def test_holdout_by_and_terms(hold):
    frame, late = table(DAYS.dt.strftime("%d/%m/%Y")), DAYS >= "2023-03-14"
    data, means = hold(frame), frame.y.groupby(late).mean()

    held_out = rs.fit('y ~ 1 | validate(holdout=day >= "2023-03-14")', data).validation
    assert held_out.mspr == pytest.approx(((frame.y[late] - means[False]) ** 2).mean())
    for formula in ('y ~ I(day >= "2023-03-14")', 'y ~ 1 | by(day >= "2023-03-14")'):
        result = rs.fit(formula, data)
        assert result.predict(table(DAYS)).tolist() == pytest.approx(late.map(means).tolist())
        assert result.predict({"day": ["01/04/2023"]}, dates="mdy").tolist() == pytest.approx([means[False]])
        with pytest.raises(rs.DataError, match="--dates"):
            result.predict({"day": ["01/04/2023"]})
        with pytest.raises(rs.RegselError, match="date"):
            result.predict({"day": ["soon"]})


def test_a_term_may_compare_more_moments_than_a_factor_has_levels():
    moments = pd.Series(pd.date_range("2023-01-01", periods=30_000, freq="min"))
    data, late = table(moments), moments > "2023-01-10 12:00"

    result = rs.fit('y ~ I(day > "2023-01-10 12:00")', data)

    assert result.fitted.tolist() == pytest.approx(data.y.groupby(late).transform("mean").tolist())


def test_a_compared_date_is_no_term_of_the_dot():
    with pytest.raises(rs.DataError, match=r'holds dates.*"- day"'):
        rs.fit('y ~ . | where(day >= "2023-01-01")', table(DAYS))


def test_levels_are_iso_and_in_the_order_of_the_calendar(hold):
    days = pd.Series(pd.to_datetime(["2022-12-30", "2023-01-02", "2023-02-01"] * 4))
    frame = table(days.dt.strftime("%d/%m/%Y"))
    data = hold(frame)
    if isinstance(data, pd.DataFrame) and data.day.dtype == "category":
        return  # the user's own levels

    result = rs.fit("y ~ C(day)", data)

    assert list(rs.fit("y ~ x | by(day)", data)) == ["2022-12-30", "2023-01-02", "2023-02-01"]
    assert result.coef["Intercept"] == pytest.approx(frame.y[::3].mean())
    for new, options in [
        (datetime.date(2023, 1, 2), {}),
        ("2 Jan 2023", {}),
        ("02/01/2023", {"dates": "dmy"}),
    ]:
        assert result.predict({"day": [new]}, **options).tolist() == pytest.approx([frame.y[1::3].mean()])


def test_levels_in_doubt_keep_their_spelling():
    data = table(["01/02/2023", "02/01/2023", "03/03/2023"] * 4)

    predicted = rs.fit("y ~ C(day)", data).predict({"day": ["03/03/2023"]})

    assert predicted.tolist() == pytest.approx([data.y[2::3].mean()])


def test_a_version_1_model_keeps_its_spelling_of_dates(write):
    """Release 0.1.0 wrote the file, from these rows: y ~ C(day) + I(end == "14/03/2023")."""
    path = write("day,end,y\n14/03/2023,14/03/2023,11\n14/03/2023,15/03/2023,1\n01/02/2023,15/03/2023,2\n")

    model = rs.load(Path(__file__).with_name("version_1_dates.json"))

    assert model.predict(path).tolist() == pytest.approx([11, 1, 2])


def test_times_of_day_compare_as_times():
    text, typed = (
        ["9:30", "10:00", "1:15 PM"] * 3,
        [datetime.time(9, 30), datetime.time(10), datetime.time(13, 15)] * 3,
    )

    for times in (text, typed):
        assert kept('day <= "10:00"', table(times)) == [0, 1, 3, 4, 6, 7]


def test_durations_are_not_compared_as_text(write):
    data = table(pd.to_timedelta([2, 10, 30] * 3, "D"))

    for holder in (data, write(data.astype({"day": object}).to_csv(index=False))):
        with pytest.raises(rs.DataError, match="durations"):
            kept('day > "5 days"', holder)
