import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import held_out_squares, matrix, mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
left_parts = st.sampled_from(
    [
        ("y ~ quad(x, z, g)", "select(AIC, method=backward)"),
        ("y ~ poly(x, z, degree=3) | weights(w)", "order() | select(BIC)"),
        ("y ~ x^2*z + g", "select(F, hierarchy=none)"),
        ("y ~ x:z + u | center(x)", "select(PRESS)"),
        ("y ~ scale(x):z + h + offset(u/9)", "select(CV, folds=4)"),
    ]
)


@settings(max_examples=25)
@given(st.integers(0, 10**6), left_parts)
def test_folds_score_as_a_loop_that_fits_each_training_part_afresh(seed, left):
    data = mixed(seed).assign(k=np.arange(80) % 4)
    data.loc[5, "x"] = np.nan
    used, errors, chosen = data.dropna(), [], []
    for k in range(4):
        train, held = used[used.k != k], used[used.k == k]
        null = "y ~ 1" + " + offset(u/9)" * ("offset" in left[0]) + " | weights(w)" * ("weights" in left[0])
        fits = [rs.fit(formula, train) for formula in (" | ".join(left), left[0], null)]
        errors.append([held.y - fit.predict(held) for fit in fits])
        chosen += fits[0].terms

    validation = rs.fit(f"{' | '.join(left)} | validate(folds=k)", data).validation

    expected = np.mean(np.hstack(errors) ** 2, axis=1)
    assert [validation.mspr, validation.mspr_full, validation.mspr_null] == pytest.approx(expected)
    assert validation.terms.to_dict() == {term: chosen.count(term) / 4 for term in validation.terms.index}


@settings(max_examples=25)
@given(st.integers(0, 10**6), left_parts, st.sampled_from(["split=0.3", "holdout=w > 2.2"]))
def test_the_held_out_response_changes_no_prediction_for_those_rows(seed, left, way):
    data, formula = mixed(seed), f"{' | '.join(left)} | validate({way})"
    before = rs.fit(formula, data).validation
    held = before.refit.fitted.index
    spoilt = data.copy()
    spoilt.loc[held, "y"] = 1e6 * data.z[held] ** 2

    after = rs.fit(formula, spoilt).validation

    assert after.model.predict(data.loc[held]).equals(before.model.predict(data.loc[held]))
    assert after.mspr == pytest.approx(np.mean((spoilt.y[held] - before.model.predict(data.loc[held])) ** 2))
    assert sorted([*held, *before.model.fitted.index]) == list(range(80))


def test_as_many_folds_as_rows_give_press():
    result = rs.fit("y ~ x^2 + g | validate(folds=80)", mixed(1))

    assert result.validation.mspr == pytest.approx(result.criteria["PRESS"] / 80)


def test_a_seed_fixes_the_folds_and_repeats_pool():
    def validation(options):
        return rs.fit(f"y ~ x + z | validate({options})", mixed(2)).validation

    assert (
        validation("folds=5").mspr == validation("folds=5, seed=0").mspr != validation("folds=5, seed=1").mspr
    )
    assert validation("folds=5, repeats=3").n == 240
    assert validation("folds=5, repeats=3").mspr != pytest.approx(validation("folds=5").mspr)
    assert validation("split=0.3").n == 24


def test_a_random_split_of_many_rows_is_exact_and_spread_over_the_table():
    held = rs.fit("y ~ x | validate(split=0.25)", mixed(3, n=200_000)).validation.refit.fitted.index

    assert len(held) == 50_000
    assert np.abs(np.bincount(held // 10_000) - 2500).max() < 200
    assert abs(np.mean(np.diff(held) == 1) - 0.25) < 0.01


def test_the_refit_is_the_held_out_rows_own_fit_with_the_training_centers():
    data = mixed(4)
    center = data.x[data.u <= 11].mean()
    theirs = smf.ols("y ~ x + I(x**2)", data[data.u > 11].assign(x=lambda d: d.x - center)).fit()

    refit = rs.fit("y ~ x^2 | validate(holdout=u > 11)", data).validation.refit

    np.testing.assert_allclose(
        refit.coef_table[["estimate", "p_value"]], np.column_stack([theirs.params, theirs.pvalues])
    )
    np.testing.assert_allclose(rs.fit(refit.formula, data[data.u > 11]).coef, theirs.params)


def test_a_fold_that_cannot_be_fitted_is_refused_since_its_rows_would_not_count():
    data = mixed(6, n=12).assign(k=[0] * 9 + [1, 2, 3])

    with pytest.raises(rs.ModelError, match=r"Fold 0 cannot be validated.*needs residual degrees of freedom"):
        rs.fit("y ~ x + z + u | select(AIC, method=backward) | validate(folds=k)", data)


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("folds=81", "more folds"),
        ("split=0.001", "no held-out rows"),
        ("holdout=x > -99", "no training rows"),
        ("holdout=gap > 0", "missing"),
        ("folds=gap", "missing"),
        ("folds=x > 99", "only one fold"),
    ],
)
def test_a_validation_that_cannot_be_done_says_why(way, words):
    with pytest.raises(rs.RegselError, match=words):
        rs.fit(f"y ~ x + g | validate({way})", mixed(7).assign(gap=lambda d: d.z.where(d.u > 9).round()))


def test_new_data_is_scored_by_the_fitted_model_and_its_rivals():
    data, new = mixed(8, n=160)[:80], mixed(8, n=160)[80:]
    result = rs.fit("y ~ x + z + u + g | select(BIC, max_size=1)", data)
    chosen, full = smf.ols(result.formula, data).fit(), smf.ols("y ~ x + z + u + g", data).fit()

    validation = result.validate(new)

    expected = [
        np.mean((new.y - guess) ** 2) for guess in (chosen.predict(new), full.predict(new), data.y.mean())
    ]
    assert [validation.mspr, validation.mspr_full, validation.mspr_null] == pytest.approx(expected)
    np.testing.assert_allclose(validation.refit.coef, smf.ols(result.formula, new).fit().params)
    assert np.isnan(result.validate(new[["y", *result.terms]]).mspr_full)
    with pytest.raises(rs.DataError, match=f'no column "{result.terms[0]}"'):
        result.validate(new.drop(columns=result.terms))


def test_where_applies_to_new_data_unless_it_is_just_what_where_kept_back():
    data = mixed(9)
    result = rs.fit("y ~ x | where(u > 10)", data)

    assert result.validate(data).n == (data.u > 10).sum()
    assert result.validate(data[data.u <= 10]).n == (data.u <= 10).sum()


def test_stability_agrees_with_a_bootstrap_written_by_hand():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 2)), columns=["sure", "shaky"])
    data["y"] = 3 * data.sure + 0.25 * data.shaky + rng.normal(size=60)
    x, y, hits = np.column_stack([np.ones(60), data.sure, data.shaky]), data.y.to_numpy(), []
    for rows in rng.integers(60, size=(4000, 60)):
        small, large = (np.linalg.lstsq(x[rows, :p], y[rows])[1][0] for p in (2, 3))
        hits.append(60 * np.log(small / large) > 2)

    stability = rs.fit("y ~ . | select(AIC, method=forward) | stability(reps=400)", data).stability

    assert 0.15 < np.mean(hits) < 0.85
    assert stability.terms.to_dict() == {"sure": 1, "shaky": pytest.approx(np.mean(hits), abs=0.075)}
    assert stability.models.set_index("terms").share.to_dict() == pytest.approx(
        {("sure", "shaky"): stability.terms["shaky"], ("sure",): 1 - stability.terms["shaky"]}
    )


def test_a_bootstrap_sample_that_loses_a_level_is_counted_and_still_runs():
    data = mixed(10)
    data.loc[0, "g"] = "rare"

    with pytest.warns(rs.RegselWarning, match=r"\d+ bootstrap samples lost a level"):
        result = rs.fit('y ~ x + C(g, ref="rare") | select(AIC) | stability(reps=20)', data)

    assert "of 20 bootstrap samples" in result.summary()


def test_by_runs_the_whole_formula_in_each_group_and_reports_those_too_small():
    data = mixed(11)
    data.loc[:2, "g"] = ["tiny", "tiny", None]

    with pytest.warns(rs.RegselWarning, match=r"1 group of g could not be fitted \(tiny\)"):
        groups = rs.fit("y ~ x^2 + z | select(AIC, method=backward) | by(g)", data)

    assert (list(groups), list(groups.skipped)) == (["a", "b", "c"], ["tiny"])
    for level, result in groups.items():
        alone = rs.fit("y ~ x^2 + z | select(AIC, method=backward)", data[data.g == level])
        pd.testing.assert_series_equal(result.fitted, alone.fitted)
        center = data.x[data.g.notna()].mean()
        at_center = alone.predict({"x": [center], "z": [0]})[0]
        assert groups.comparison.loc[level, "Intercept"] == pytest.approx(at_center)
    assert "1 row with no value of g" in groups.summary()


def test_folds_with_a_factor_of_many_levels_score_as_its_dummies_would():
    data = (
        mixed(12, n=600)
        .assign(store=np.arange(600) % 41, k=np.arange(600) % 5)
        .assign(y=lambda d: d.y + d.store)
    )
    expected = held_out_squares(matrix(["x", "C(store)"], data), data.y, data.k) / 600

    result = rs.fit("y ~ x + C(store) | select(CV, folds=k, keep=x) | validate(folds=5)", data)

    assert result.steps.CV.tolist() == [pytest.approx(expected)]
    assert rs.fit("y ~ x + C(store) | validate(folds=k)", data).validation.mspr == pytest.approx(expected)


def test_repeated_rows_do_not_lift_the_cap_on_a_saturated_search():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 41))).add_prefix("x")

    models = rs.fit("x0 ~ . | select(BIC) | stability(reps=8)", data).stability.models

    assert max(map(len, models.terms)) == 14


def test_without_the_reference_level_the_held_out_rows_estimate_no_contrast_with_it():
    data = mixed(13).assign(out=lambda d: (d.g != "a") & (d.u > 10))

    with pytest.warns(rs.RegselWarning, match="no row with g = a"):
        result = rs.fit("y ~ x + g | validate(holdout=out)", data)

    theirs = smf.ols("y ~ x + g", data[data.out]).fit().params
    np.testing.assert_allclose(result.tables["refit"].held_out, [np.nan, theirs["x"], np.nan, np.nan])
    assert result.validation.refit.coef.to_dict() == pytest.approx(theirs.to_dict())


def test_scale_makes_do_in_a_fold_where_its_variable_is_constant():
    data = mixed(14).assign(v=np.eye(80)[0])

    scaled, plain = (rs.fit(f"y ~ {v} | validate(folds=5)", data).validation for v in ("scale(v)", "v"))

    assert (scaled.n, scaled.mspr) == (80, pytest.approx(plain.mspr))


@pytest.mark.parametrize(
    "spoil", [{"u": np.nan}, {"u": 0.0}, {"u": [1.0] * 79 + [np.nan]}, {"g": "new"}, {"w": np.nan}]
)
def test_columns_that_the_chosen_model_does_not_use_cost_new_data_no_row(spoil):
    data = mixed(15).assign(y=lambda d: d.x + np.sin(99 * d.u) / 9)
    result = rs.fit("y ~ x + log(u) + g | weights(w) | select(BIC)", data)

    validation = result.validate(data.assign(**spoil))

    assert (result.terms, validation.n) == (["x"], 80)
    assert validation.mspr == pytest.approx(np.mean(result.residuals**2))
    assert np.isnan(validation.mspr_full) == ("u" in spoil)


def test_a_group_that_cannot_answer_a_directive_is_skipped_and_one_left_out_is_not_missed():
    data = mixed(16).assign(h=lambda d: d.h.where(d.g != "b", "no"))

    groups = rs.fit('y ~ x + h | test(`h[T.yes]` == 0) | by(g) | where(g != "c")', data)

    assert (list(groups), list(groups.skipped)) == (["a"], ["b"])


def test_each_of_very_many_groups_gets_its_own_rows():
    numbers = np.arange(33_000).repeat(2)
    data = pd.DataFrame(
        {"g": [f"g{number:05}" for number in numbers], "y": numbers + np.resize([-0.1, 0.1], 66_000)}
    )

    groups = rs.fit("y ~ 1 | by(g) | where(y < 0.5 or y > 32998.5)", data)

    assert groups.comparison.Intercept.to_dict() == pytest.approx({"g00000": 0, "g32999": 32_999})


def test_the_refit_shows_no_number_where_the_parts_lack_different_cells():
    data = mixed(17, n=200).query("g != 'c'")
    data = data.assign(out=((data.g == "b") & (data.h == "yes")) | ((data.u > 10) & (data.h == "no")))

    table = rs.fit("y ~ g*h | validate(holdout=out)", data).tables["refit"].set_index("coefficient")

    assert table.held_out.notna().tolist() == [True, True, False, False]


def test_the_training_error_beside_mspr_does_not_depend_on_the_weights_unit():
    data = mixed(18)

    table = rs.fit("y ~ x | weights(w) | validate()", data.assign(w=50)).tables["validation"]

    assert table.value[0] == pytest.approx(smf.ols("y ~ x", data).fit().scale)
