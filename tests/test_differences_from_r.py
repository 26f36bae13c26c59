"""The differences that docs/coming-from.md lists. The figures are those of R 4.2, car 3.1 and emmeans 1.8."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from statsmodels.genmod import families
from statsmodels.stats.anova import anova_lm

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


@pytest.fixture
def d():
    return pd.DataFrame(
        {
            "y": [3.1, 5.4, 4.2, 8.9, 7.3, 6.0, 11.8, 9.1, 12.6, 10.2, 16.9, 13.5, 15.0, 21.7],
            "x": [1, 2, 2, 3, 4, 4, 5, 6, 6, 7, 8, 9, 9, 10],
            "t": [0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 1],
            "w": [1, 2, 4, 1, 3, 2, 1, 5, 2, 1, 3, 2, 4, 1],
            "g": list("ababaababaabab"),
            "h": list("uuvvuuvvuvuvuv"),
        }
    )


@pytest.mark.parametrize(("unit", "extract_aic"), [(1, 32.07845021), (10, 64.3146415)])
def test_aic_under_weights_is_extract_aic_and_moves_with_their_unit(d, unit, extract_aic):
    aic = rs.fit(f"y ~ x | weights({unit}*w)", d).criteria["AIC"]
    constant = len(d) * (1 + np.log(2 * np.pi)) - np.log(unit * d.w).sum()

    assert aic == approx(extract_aic)
    assert aic + constant + 2 == approx(64.45688921)  # AIC(m)
    assert aic + constant == approx(smf.wls("y ~ x", d, weights=unit * d.w).fit().aic)


def test_the_default_search_keeps_none_of_the_noise_that_step_keeps():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 41))).add_prefix("x")

    assert len(rs.fit("x0 ~ . | select(AIC, method=backward)", noise).terms) == 14  # step(full)
    assert rs.fit("x0 ~ . | select()", noise).terms == []


def test_levels_sort_as_in_the_c_locale_and_not_as_in_english():
    table = pd.DataFrame({"g": ["a", "B", "c", "a10", "a2"] * 2, "y": np.arange(10) ** 2})
    names = [f"g[{level}]" for level in ["B", "a", "a10", "a2", "c"]]

    assert list(rs.fit("y ~ 0 + g", table).coef.index) == names
    assert list(smf.ols("y ~ 0 + g", table).fit().params.index) == names


def test_scale_is_learned_from_the_rows_that_are_fitted(d):
    gappy = d.assign(y=d.y.where(d.x < 10))
    result = rs.fit("y ~ scale(x)", gappy)
    on_complete_rows = approx([9.53846154, 3.86917341])  # lm(y ~ scale(x), na.omit(gappy))
    in_r = 10.04399494 + 4.17094978 * (d.x - d.x.mean()) / d.x.std()  # lm(y ~ scale(x), gappy)

    assert result.coef.tolist() == on_complete_rows
    assert rs.fit("y ~ scale(x) | where(x < 10)", d).coef.tolist() == on_complete_rows
    assert result.predict(d).tolist() == approx(in_r.tolist())
    assert smf.ols("y ~ scale(x)", gappy).fit().params.tolist() == approx([10.04399494, 4.01922778])


def test_an_interaction_alone_has_full_rank_and_the_fit_of_r(d):
    result = rs.fit("y ~ g:h", d)

    assert result.coef.to_dict() == approx(smf.ols("y ~ g:h", d).fit().params.to_dict())
    assert result.coef.to_dict() == approx(rs.fit("y ~ h + g:h", d).coef.to_dict())
    assert result.criteria["SSE"] == approx(279.646167)
    assert rs.fit("y ~ 0 + g:h", d).coef.tolist() == approx([9.66, 9, 7.83333333, 13.975])


def test_in_type_2_a_square_contains_its_variable(d):
    result = rs.fit("y ~ x + I(x^2)", d)
    in_car = approx(4.21478)  # Anova(m, type=2)

    assert result.anova(type=2).SS["x"] == approx(297.91929)  # anova(m)
    assert result.anova(type=3).SS["x"] == in_car
    assert anova_lm(smf.ols("y ~ x + I(x**2)", d).fit(), typ=2).sum_sq["x"] == in_car


def test_in_type_3_a_number_with_two_values_is_a_factor(d):
    """Anova(type=3) with t as a factor. With t as a number it gives 27.8756 for g."""
    squares = rs.fit("y ~ g*t", d).anova(type=3).SS

    assert squares.tolist() == approx([15.87, 22.4133, 6.1633, 290.3267], abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "in_r", "in_statsmodels"),
    [
        ("y ~ 0 + x", [0.965070613, 0.962383737], 0.965070613),
        ("y ~ 0 + g", [0.829782956, 0.801413449], 0.1071867324),
        ("y ~ g", [0.1071867324, 0.0327856268], 0.1071867324),
    ],
)
def test_r2_without_an_intercept_is_about_zero(d, formula, in_r, in_statsmodels):
    criteria = rs.fit(formula, d).criteria

    assert [criteria["R2"], criteria["adjR2"]] == approx(in_r)
    assert smf.ols(formula, d).fit().rsquared == approx(in_statsmodels)


@pytest.mark.parametrize(
    ("options", "means", "difference", "slope"),
    [
        ({}, [9.26785714, 11.92619048], 2.03186261, 1.54702007),  # weights="proportional"
        ({"weights": "equal"}, [9.65833333, 12.31666667], 1.92878932, 1.67081525),  # emmeans' default
    ],
)
def test_effects_weigh_by_the_rows_unless_told_to_weigh_equally(d, options, means, difference, slope):
    crossed = rs.fit("y ~ g*t + t*x", d)

    assert rs.fit("y ~ g + t", d).means("g", **options).estimate.tolist() == approx(means)
    assert crossed.differences("g", **options).estimate.tolist() == approx([difference])
    assert crossed.slopes("x", by="g", **options).estimate.tolist() == approx([slope, slope])


def test_the_shares_of_a_weighted_fit_are_those_of_its_rows(d):
    means = rs.fit("y ~ g + t | weights(w)", d).means("g")

    assert means.estimate.tolist() == approx([9.75630831, 11.54571325])


def test_a_mean_leaves_out_an_empty_cell_where_emmeans_has_none(d):
    rows = d[(d.g == "a") | (d.h == "u")]

    assert rs.fit("y ~ g*h", rows).means("g").estimate.tolist() == approx([9.112, rows.y[d.g == "b"].mean()])


def test_robust_tests_are_the_wald_tests_of_car_and_lmtest(d):
    robust = rs.fit("y ~ x + g + h | robust(HC3)", d)
    statistics = [robust.test("g, h").F, robust.test("`g[T.b]` == `h[T.v]`").F]
    classical = rs.fit("y ~ x + g + h", d).test("g, h").F

    assert robust.anova(type=2).F.dropna().tolist() == approx([36.09476, 3.87376, 0.38640], abs=1e-5)
    assert statistics == approx([2.84, 5.29224], abs=1e-5)  # waldtest, linearHypothesis
    assert classical == approx(2.14862, abs=1e-5)  # anova(small, large)


def test_a_prediction_interval_takes_the_new_rows_weight(d):
    result, new = rs.fit("y ~ x | weights(w)", d), pd.DataFrame({"x": [5], "w": [4]})
    own = result.predict(new, interval="prediction").iloc[0]
    unit = result.predict(new, interval="prediction", weight=1).iloc[0]

    assert own.tolist() == approx([9.26253428, 5.85201688, 12.6730517])  # predict(weights=~w)
    assert unit.tolist() == approx([9.26253428, 2.74356759, 15.781501])  # predict's default
    with pytest.raises(rs.DataError, match="weight=1"):
        result.predict(new[["x"]], interval="prediction")


def test_a_coefficient_that_cannot_be_estimated_lacks_the_test_that_r_gives(d):
    table = rs.fit("y ~ x + I(2*x) + g", d).coef_table

    assert table.estimate.tolist() == approx([0.769845261, 1.601005803, np.nan, 2.20762089], nan_ok=True)
    assert table.p_value.tolist() == approx([0.533750748, np.nan, np.nan, 0.0643735189], nan_ok=True)


def test_clustered_errors_of_a_gamma_model_are_those_of_sandwich_and_not_of_statsmodels(d):
    errors = rs.fit("y ~ x | family(gamma) | robust(cluster=w)", d).coef_table.se

    assert errors.tolist() == approx([0.054440164919, 0.007601419189])  # vcovCL(m, ~ w, type="HC1")
    # statsmodels has the observed information in the bread, where each row's weight is y/mu and not 1.
    model = smf.glm("y ~ x", d, family=families.Gamma(families.links.Log()))
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": d.w}, tol=1e-13)
    x = model.exog
    change = np.linalg.solve(x.T @ x, (x.T * (model.endog / theirs.mu)) @ x)
    assert errors.tolist() == approx(np.diag(change @ theirs.cov_params().to_numpy() @ change.T) ** 0.5)
    assert errors.tolist() != approx(theirs.bse.tolist(), rel=1e-3)
