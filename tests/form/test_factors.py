"""Merged levels, gaps as a level, contrasts, and dates as trends."""

import datetime
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from formulaic import model_matrix
from oracle import least_squares, matrix, mixed

import regsel_formula as rs
from regsel_formula.tables import parts

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
close = partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-9)
DATA = mixed(4, 100).assign(
    town=np.random.default_rng(0).permutation(np.repeat([*"pqrstu"], [20, 50, 12, 9, 6, 3])),
    k=np.arange(100) % 4,
)


def by_hand(column, counted, least):
    return column.where(column.map(counted.value_counts()) >= least, "zz")


@pytest.mark.parametrize(
    "terms", ["x*town | levels(min=10)", "x*C(town, min=10)", "x*C(town, min=10) | levels(min=30)"]
)
def test_rare_and_unseen_levels_are_other(terms):
    other = smf.ols("y ~ x*town", DATA.assign(town=by_hand(DATA.town, DATA.town, 10))).fit()
    new = pd.DataFrame({"x": 2, "town": ["q", "u", "elsewhere"]})

    result = rs.fit(f"y ~ {terms}", DATA)

    for model in result, pickle.loads(pickle.dumps(result)), rs.fit(result.formula, DATA):
        close(model.predict(new), other.predict(new.assign(town=["q", "zz", "zz"])))
        assert model.means("town").town.tolist() == ["p", "q", "r", "other"]
    assert "(3 of 6)" in result.summary() and result.plot("effects").axes


def test_numbers_as_levels_merge_and_keep_their_meaning_in_a_file(tmp_path):
    data = DATA.assign(zone=DATA.town.map(ord))
    (tmp_path / "new.csv").write_text("zone\n113.0\n5\n")

    result = rs.fit("y ~ C(zone, min=10)", data)

    close(
        result.predict(tmp_path / "new.csv"),
        [data.y[data.zone == 113].mean(), data.y[data.zone > 114].mean()],
    )


def test_each_fold_merges_by_its_own_counts(monkeypatch, tmp_path):
    squares = 0
    for held in (DATA.k == k for k in range(4)):
        x = matrix(["x", "town"], DATA.assign(town=by_hand(DATA.town, DATA.town[~held], 8)))
        squares += ((DATA.y - x @ least_squares(x[~held], DATA.y[~held])[0])[held] ** 2).sum()
    DATA.sort_values("town").to_parquet(tmp_path / "d.parquet", row_group_size=30)
    monkeypatch.setattr(parts, "MEMORY_CELLS", 9)
    monkeypatch.setattr(parts, "CHUNK_CELLS", 120)

    for data in DATA, tmp_path / "d.parquet":
        close(rs.fit("y ~ x + town | levels(min=8) | validate(folds=k)", data).validation.mspr, squares / 100)


def test_gaps_become_a_level_of_every_factor_and_of_no_number(tmp_path):
    data = DATA.assign(
        g=DATA.g.where(DATA.k > 0), h=DATA.h.where(DATA.index > 9), x=DATA.x.where(DATA.index != 50)
    )
    other = smf.ols("y ~ x + g + h", data.fillna({"g": "none", "h": "none"})).fit()
    data.to_csv(tmp_path / "d.csv", index=False)

    for holder in data, tmp_path / "d.csv":
        result = rs.fit('y ~ x + g + h | levels(missing="none")', holder)
        close(result.coef[other.params.index], other.params)
    loaded = pickle.loads(pickle.dumps(result))
    close(loaded.predict(data).dropna(), other.fittedvalues)
    close(loaded.predict(data[:1].assign(g=np.nan, h=np.nan)), other.fittedvalues[:1])
    close(loaded.validate(data).mspr, other.ssr / 99)


def test_the_commonest_level_can_be_the_reference():
    means = DATA.groupby("town").y.mean()

    for terms in "town | levels(ref=largest)", "C(town, ref=largest)":
        close(rs.fit(f"y ~ {terms}", DATA).coef, [means.q, *(means.drop("q") - means.q)])
    close(rs.fit('y ~ C(town, ref="u") | levels(ref=largest, min=10)', DATA).coef.iloc[0], means.u)


@pytest.mark.parametrize("contrast", ["sum", "helmert", "poly", "diff", "SAS", "treatment"])
@pytest.mark.parametrize("terms", ["F", "x*F", "F*h + z", "F/x", "0 + F + x + x:F", "h + h:F"])
def test_contrasts_are_formulaics(contrast, terms):
    x = model_matrix(terms.replace("F", f"C(g, contr.{contrast})"), DATA)
    names = [name.replace(f", contr.{contrast}", "") for name in x.columns]
    formula, plain = (f"y ~ {terms.replace('F', own)}" for own in (f"C(g, contrast={contrast})", "C(g)"))

    result, centered = rs.fit(formula, DATA), rs.fit(f"{formula} | center(.)", DATA)

    close(result.coef[names], least_squares(x.to_numpy(), DATA.y)[0])
    close(centered.raw_coef[names], result.coef[names])
    close(pickle.loads(pickle.dumps(result)).predict(DATA), rs.fit(plain, DATA).fitted)
    close(result.anova(3).F, rs.fit(plain, DATA).anova(3).F)
    close(result.means("g").se, rs.fit(plain, DATA).means("g").se)


def test_groups_that_lack_a_level_have_no_sum_contrasts_to_compare():
    data = DATA[(DATA.k < 2) & ~((DATA.k == 0) & (DATA.g == "c"))]
    means = data[data.k == 1].groupby("g").y.mean()

    table = rs.fit("y ~ C(g, contrast=sum) | by(k)", data).comparison["C(g)[S.a]"]

    close(table, [np.nan, means.a - means.mean()])


DAYS = pd.date_range("2023-01-20", periods=100, freq="3D")
SINCE_1970 = np.array([(day.date() - datetime.date(1970, 1, 1)).days for day in DAYS])


@pytest.mark.parametrize("spelling", [None, "objects", "%Y-%m-%d", "%d/%m/%Y", "%d-%b-%Y"])
def test_a_date_is_a_trend_in_days_however_it_is_held(spelling, tmp_path):
    day = DAYS if spelling is None else DAYS.date if spelling == "objects" else DAYS.strftime(spelling)
    data = DATA[["y", "x"]].assign(day=day)
    data.to_csv(tmp_path / "d.csv", index=False, sep=";")
    coef = least_squares(np.column_stack([np.ones(100), SINCE_1970, DATA.x]), DATA.y)[0]

    for holder in data, pl.from_pandas(data), tmp_path / "d.csv":
        result = rs.fit("y ~ day + x", holder)
        close(result.coef, coef)
        close(
            pickle.loads(pickle.dumps(result)).predict({"day": ["1970-01-11 12:00"], "x": [0]}),
            coef[:2] @ [1, 10.5],
        )


def test_a_trend_goes_with_curves_breaks_means_and_plots():
    data = DATA.assign(day=DAYS, n=SINCE_1970)
    numbers = rs.fit("y ~ ns(n, 3) + I(n >= 19500)", data)

    dates = rs.fit('y ~ ns(day, 3) + I(day >= "2023-05-23") | validate(folds=k)', data)

    close(dates.fitted, numbers.fitted)
    means = dates.means("day", at=["2023-05-22", datetime.date(2023, 5, 23)])
    close(means.estimate, numbers.means("n", at=[19499, 19500]).estimate)
    assert means.day.tolist() == ["2023-05-22", "2023-05-23"]
    close(
        dates.slopes("day").estimate,
        numbers.slopes("n").estimate,
    )
    assert f"ns(day, 3) at {DAYS[33]:%Y-%m-%d}" in " ".join(dates.summary().split())
    assert "Date" in type(dates.plot("effects").axes[0].xaxis.get_major_formatter()).__name__
    close(
        rs.fit("y ~ I(day - first)", data.assign(first=DAYS[0])).coef,
        np.polyfit(3 * data.index, data.y, 1)[::-1],
    )


def test_dates_and_numbers_do_not_stand_for_each_other():
    dated, numbered = (DATA.assign(day=day) for day in (DAYS, SINCE_1970))

    for fitted, new in (dated, numbered), (numbered, dated):
        result = rs.fit("y ~ day", fitted)
        for use in result.predict, result.validate:
            with pytest.raises(rs.DataError, match="dates"):
                use(new)
    with pytest.raises(rs.DataError, match="name it for a trend"):
        rs.fit("y ~ .", dated[["y", "day"]])


def test_the_summary_says_how_many_rows_the_chosen_formula_could_use():
    data = DATA.assign(
        y=DATA.y + 9 * DATA.x, noise=DATA.w.where(DATA.index >= 30), x=DATA.x.where(DATA.index != 3)
    )

    assert "could use 99 rows, not only these 70" in " ".join(
        rs.fit("y ~ x + noise | select(BIC)", data).summary().split()
    )
    assert "could use" not in rs.fit("y ~ x + noise | select(BIC, keep=noise)", data).summary()


def test_merging_does_not_hide_a_misspelled_level():
    data = DATA.assign(town=DATA.town.mask(DATA.index == 0, "Q"))

    with pytest.warns(rs.RegselWarning, match='"Q" and "q"|"q" and "Q"'):
        rs.fit("y ~ town | levels(min=10)", data)


def test_instants_and_clock_times_do_not_stand_for_each_other():
    data = DATA.assign(day=DAYS.tz_localize("America/New_York"))
    zoned, plain = (
        pickle.loads(pickle.dumps(rs.fit("y ~ ns(day, 3)", data))),
        rs.fit("y ~ day", DATA.assign(day=DAYS)),
    )

    means = zoned.means("day", at=["2023-01-20 00:00-05:00"])

    assert means.day[0] == "2023-01-20 05:00:00+00:00"
    close([means.estimate[0], *zoned.predict({"day": means.day})], zoned.predict(data)[0])
    for ask in (
        lambda: zoned.means("day", at=["2023-01-20"]),
        lambda: zoned.predict({"day": DAYS}),
        lambda: zoned.validate(data.assign(day=DAYS)),
        lambda: plain.predict(data),
    ):
        with pytest.raises(rs.DataError, match="time zone"):
            ask()


def test_levels_that_another_term_tells_apart_are_not_merged():
    data = DATA.assign(count=np.minimum(DATA.index, 3))
    for terms in "town + I(town == 'u')", "C(count) + offset(count)":
        with pytest.raises(rs.DataError, match="tells them apart"):
            rs.fit(f"y ~ {terms} | levels(min=10)", data)
    for terms in "town + x:I(town == 'q')", "ns(., 3)":
        assert "town[T.other]" in rs.fit(f"y ~ {terms} | levels(min=10)", data[["y", "x", "town"]]).coef
