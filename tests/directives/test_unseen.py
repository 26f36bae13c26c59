"""Held-out rows with a level or a cell that the training rows lack are scored, however the model is spelled."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


@pytest.mark.parametrize("terms", ["x + g", "x*g + h", "g*h + x", "0 + g + g:x"])
def test_a_new_level_gets_the_average_over_the_training_rows_levels(terms):
    train, new = mixed(1).query("g != 'a' or w > 2"), mixed(2, 5).assign(g="new")
    theirs = smf.ols(f"y ~ {terms}", train).fit()
    predicted = [theirs.predict(train.assign(x=row.x, h=row.h)).mean() for row in new.itertuples()]
    both = pd.concat([train.assign(out=0), new.assign(out=1)], ignore_index=True)

    for validation in (
        rs.fit(f"y ~ {terms}", train).validate(new),
        rs.fit(f"y ~ {terms} | validate(holdout=out)", both).validation,
    ):
        assert (validation.n, validation.left_out, validation.refit.criteria["n"]) == (5, 5, 5)
        assert validation.mspr == validation.mspr_full == pytest.approx(np.mean((new.y - predicted) ** 2))


@pytest.mark.parametrize("terms", ["g*h", "0 + g:h", "h/g", 'C(g, ref="c")*h'])
@pytest.mark.parametrize("cell", ["g == 'a' and h == 'no'", "g == 'c' and h == 'yes'"])
def test_an_empty_cell_gets_the_average_over_the_cells_that_exist(terms, cell):
    train, new = mixed(3).query(f"not ({cell})"), mixed(3).query(cell)
    slope = smf.ols("y ~ x + g:h", train).fit().params["x"]
    expected = train.y.mean() + slope * (new.x - train.x.mean())
    result = rs.fit(f"y ~ x + {terms}", train)

    with pytest.warns(rs.RegselWarning, match="no information"):
        predicted = result.predict(new, "confidence")

    np.testing.assert_allclose(predicted.fit, expected)
    assert predicted.lower.isna().all()
    assert result.validate(new).mspr == pytest.approx(np.mean((new.y - expected) ** 2))


@pytest.mark.parametrize("terms", ["g/sub", "g + sub", "0 + sub + g"])
def test_a_new_level_of_a_nested_factor_gets_the_mean_of_its_own_group(terms):
    train = mixed(4).assign(sub=lambda d: d.g + d.h)
    new = mixed(5, 6).assign(sub="new")

    validation = rs.fit(f"y ~ {terms}", train).validate(new)

    assert validation.mspr == pytest.approx(np.mean((new.y - new.g.map(train.groupby("g").y.mean())) ** 2))


def test_a_new_level_of_an_expression_gets_the_average_too():
    train, new = mixed(6).assign(a=np.arange(80) % 2, b=np.arange(80) % 3), mixed(7, 4).assign(a=5, b=1)

    assert rs.fit("y ~ C(a + b)", train).validate(new).mspr == pytest.approx(
        np.mean((new.y - train.y.mean()) ** 2)
    )


SPELLINGS = [
    ["a*b + x", "x + 0 + b:a", "b/a + x", 'C(a, ref="q")*C(b, ref="v") + x'],
    ["a*b + b*c", "0 + c:b + a:b", "b/(c + a)"],
    ["a*b*c", "0 + a:b:c", "c/b/a"],
    ["x*a + c", "0 + c + a + a:x", 'c + C(a, ref="r")/x'],
    ["(a + b + c)^2", "b:c + a:c + a:b"],
]


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(SPELLINGS))
def test_all_spellings_of_a_model_validate_alike_on_sparse_data(seed, spellings):
    rng, n = np.random.default_rng(seed), 45
    levels = {"a": list("pqrs"), "b": list("uvw"), "c": list("mn")}
    data = pd.DataFrame(
        {name: rng.choice(own, n, p=rng.dirichlet([2] * len(own))) for name, own in levels.items()}
    )
    data = data.assign(x=rng.normal(size=n), y=rng.normal(size=n))
    data.loc[:1, ["a", "b"]] = [["q", "v"], ["r", "v"]]

    first, *others = (rs.fit(f"y ~ {terms} | validate(folds=3)", data).validation for terms in spellings)

    for other in others:
        assert (other.n, other.left_out, other.mspr) == (n, first.left_out, pytest.approx(first.mspr))


def test_a_rare_level_of_a_factor_that_was_never_chosen_costs_no_row():
    data = mixed(8).assign(y=lambda d: 9 * d.x + d.w, batch=["a", "b"] * 38 + list("cdef"))

    searched = rs.fit("y ~ x + batch | select(BIC, max_size=1) | validate(folds=80)", data).validation

    assert (searched.n, searched.left_out) == (80, 4)
    assert searched.mspr == pytest.approx(smf.ols("y ~ x", data).fit().get_influence().ess_press / 80)


@pytest.mark.parametrize("rows", [80, 9])
def test_new_data_gets_one_answer_from_a_live_and_a_loaded_model(rows):
    train, new = mixed(9, rows).query("g != 'a' or h != 'no'"), mixed(10, 30)
    new.loc[:3, "g"] = "new"
    result = rs.fit("y ~ g*h*x*z*u | select(BIC, method=forward, max_size=2)", train)

    live, loaded = (model.validate(new) for model in (result, pickle.loads(pickle.dumps(result))))

    assert live.n == 30 and np.isfinite(live.mspr_full)
    assert loaded.summary() == live.summary() and loaded.refit.summary() == live.refit.summary()


def rare_levels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=64), "g": [*"abcd" * 15, *"eeff"]})
    return data.assign(y=3 * data.x + rng.normal(size=64))


def test_new_rows_need_not_have_a_merged_factor_that_the_search_dropped():
    data = rare_levels()
    result = rs.fit("y ~ x + g | levels(min=5) | select(BIC)", data)

    validation = result.validate(data[["x", "y"]])

    assert result.terms == ["x"]
    assert validation.mspr == pytest.approx(np.polyfit(data.x, data.y, 1, full=True)[1][0] / 64)


def test_a_refit_counts_the_rare_levels_among_its_own_rows():
    data = rare_levels()

    refit = rs.fit("y ~ x + g | levels(min=5)", data).validate(data[data.g.isin([*"abe"])]).refit

    assert "g (1 of 3)" in refit.summary()
