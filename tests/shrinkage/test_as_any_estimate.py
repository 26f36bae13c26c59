"""A shrunken or averaged model predicts, validates, resamples, plots and saves, and refuses the rest."""

import numpy as np
import pandas as pd
import pytest
from shrinkage_rows import FAMILIES, MAIN, rows

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
RIGHT_SIDES = [
    "x1*x2 + x3^2 + g + x4",
    "x1*g + ns(x2, 3) + x5 | weights(w)",
    "0 + g + C(k) + x1",
    "C(k)*g + x1 + offset(w/100)",
    "x1 + I(2*x1) + scale(x2) + I(0*x3)",
    "1",
]
DIRECTIVES = [
    "lasso(folds=3)",
    "average()",
    "lasso(0.05, mix=0.5, hierarchy=none)",
    "lasso(1000)",
    "lasso(folds=3, relax=true, rule=one_se)",
    "select(AIC) | lasso(0.02, mix=0)",
    "average(within=3, hierarchy=none, max_size=3)",
]


@pytest.mark.parametrize("seed", range(42))
def test_its_formula_its_file_and_its_design_matrix_all_give_its_fitted_values(seed, tmp_path):
    family = FAMILIES[seed % 7] if seed % 2 else "gaussian"
    data, directive = rows(seed, 240, family=family), DIRECTIVES[seed % 7]
    data = data[(data.g != "a") | (data.k > 0)]
    if "average" in directive and family == "poisson":
        family = "quasipoisson"
    result = rs.fit(f"y ~ {RIGHT_SIDES[seed % 6]} | family({family}) | {directive}", data)
    result.save(tmp_path / "model.json")
    loaded, again = rs.load(tmp_path / "model.json"), rs.fit(result.formula, data)
    assert str(loaded) == str(result) and loaded.penalty == result.penalty
    pd.testing.assert_series_equal(again.coef, result.coef, rtol=1e-6, atol=1e-8)
    pd.testing.assert_series_equal(loaded.raw_coef, result.raw_coef)
    np.testing.assert_allclose(loaded.predict(data), result.fitted)
    offset = data.w / 100 * ("offset" in result.formula)
    np.testing.assert_allclose(
        result.design_matrix(data) @ result.coef + offset, result.predict(data, scale="link")
    )


@pytest.mark.parametrize("directive", ["lasso(folds=3)", "average(AIC)"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_validation_repeats_it_in_each_fold(directive, family):
    data, formula = rows(1, 160, family=family), f"{MAIN} + x1^2 + g | family({family}) | {directive}"
    expected = pd.concat(rs.fit(formula, data[data.k != k]).predict(data[data.k == k]) for k in range(4))
    validation = rs.fit(f"{formula} | validate(folds=k)", data).validation
    np.testing.assert_allclose(validation.predictions.fit, expected.sort_index(), atol=1e-6)
    full = rs.fit(f"{MAIN} + x1^2 + g | family({family}) | validate(folds=k)", data).validation
    assert validation.mspr_full == pytest.approx(full.mspr)


@pytest.mark.parametrize("directive", ["lasso(0.2)", "average()"])
def test_groups_and_samples_keep_the_shrinkage_on_the_common_coding(directive):
    data = rows(2, 300).assign(site=lambda d: np.where(d.k > 1, "north", "south"))
    data["x1"] += 3 * (data.k > 1)
    grouped = rs.fit(f"y ~ scale(x1) + x2^2 + g | by(site) | {directive}", data)
    own, north = grouped["north"], data[data.k > 1]
    found = grouped.comparison.loc["north", "scale(x1)"]
    assert found == pytest.approx(own.coef["scale(x1)"] * data.x1.std() / north.x1.std())
    result = rs.fit(f"y ~ x1 + x2^2 + g | {directive} | stability(30)", data)
    table = result.stability.coef
    assert table.estimate.to_dict() == pytest.approx(result.coef.to_dict())
    assert table.lower["x1"] < result.coef["x1"] < table.upper["x1"]


def test_a_logarithm_is_smeared_and_new_rows_need_only_the_terms_that_are_in():
    data = rows(3).assign(y=lambda d: np.exp(d.y / 5))
    result = rs.fit(f"log(y) {MAIN[2:]} | lasso(0.1)", data)
    assert 0 < len(result.terms) < 6 and result.coef.index.tolist() == ["Intercept", *result.candidates]
    expected = np.exp(result.fitted) * np.exp(result.residuals).mean()
    np.testing.assert_allclose(result.predict(data[result.terms], scale="response"), expected)


def test_slopes_and_means_come_from_the_shrunken_coefficients():
    data = rows(4, 200)
    lasso, average = (
        rs.fit(f"y ~ x1*x2 + g | {directive}", data) for directive in ("lasso(0.02)", "average(AIC)")
    )
    for result in lasso, average:
        slope = result.slopes("x1", at={"x2": 7}).iloc[0]
        assert slope.estimate == pytest.approx(result.coef["x1"] + 7 * result.coef["x1:x2"]) and np.isnan(
            slope.p_value
        )
    assert lasso.differences("g")[["se", "p_adjusted"]].isna().all(axis=None)
    assert average.differences("g").se.tolist() == pytest.approx(
        average.coef_table.se.filter(like="g[").tolist()
    )


@pytest.mark.parametrize("directive", ["lasso(0.1)", "average()"])
def test_what_it_cannot_honestly_give_is_refused_with_the_reason(directive):
    data = rows(5)
    result = rs.fit(f"{MAIN} | {directive}", data)
    asks = [
        lambda: result.test("x1"),
        result.anova,
        result.selective,
        result.influence,
        result.vif,
        result.lack_of_fit,
    ]
    asks += [
        lambda after=after: rs.fit(f"{MAIN} | {directive} | {after}", data)
        for after in ("test(x1)", "anova()")
    ]
    if "lasso" in directive:
        asks += [lambda: result.coef_table, lambda: result.vcov, lambda: result.predict(data, "confidence")]
    for ask in asks:
        with pytest.raises(rs.RegselError, match=r"(?s)has no .*, as it.*validate\(split"):
            ask()
    assert "p_value" not in str(result) and np.isnan(result.criteria["AIC"])
    with pytest.raises(rs.FormulaError, match="robust"):
        rs.fit(f"{MAIN} | robust(HC3) | {directive}", data)


@pytest.mark.parametrize(
    ("directive", "message"),
    [
        ("lasso(penalty=0)", "positive number"),
        ("lasso(mix=1.5)", "from 0 to 1"),
        ("lasso(0.1, folds=5)", "folds does not apply"),
        ("lasso(0.1, rule=one_se)", "rule does not apply"),
        ("lasso(keep=x9)", "x9"),
        ("family(binomial, firth=true) | lasso()", "Firth"),
        ("average(Cp)", "no criterion"),
        ("family(quasipoisson) | average(AIC)", "QAIC"),
        ("select(BIC, rule=one_se)", "rule does not apply to BIC"),
        ("select(F, method=lasso)", "cannot drive"),
    ],
)
def test_options_that_cannot_work_are_refused(directive, message):
    with pytest.raises(rs.FormulaError, match=message):
        rs.fit(f"{MAIN} | {directive}", rows(0))


def test_a_search_after_a_lasso_chooses_among_its_terms():
    data = rows(6, 50, 80).drop(columns=["g", "w", "k"])
    screened = rs.fit("y ~ . | lasso(0.5)", data).terms
    assert 2 < len(screened) < 20
    expected = rs.fit(f"y ~ {' + '.join(screened)} | select(BIC)", data).coef
    pd.testing.assert_series_equal(rs.fit("y ~ . | lasso(0.5) | select(BIC)", data).coef, expected)


def test_the_plots_draw_the_path_the_curve_and_the_inclusion(tmp_path):
    data = rows(7, 150)
    lasso, average = rs.fit(f"{MAIN} + g | lasso()", data), rs.fit(f"{MAIN} + g | average()", data)
    (axes,), curve = lasso.plot("cv").axes, lasso.tables["lasso_cv"]
    np.testing.assert_allclose(axes.lines[0].get_xydata(), curve[["penalty", "CV"]])
    largest = (lasso.coef[1:] * lasso.design_matrix(data).std(ddof=0)[1:]).sort_values(key=abs)
    x, y = next(line for line in lasso.plot().axes[0].lines if line.get_linewidth() > 1).get_data()
    assert y[x == lasso.penalty] == pytest.approx(largest.iloc[-1], rel=1e-3)
    widths = [bar.get_width() for bar in average.plot().axes[0].patches]
    assert widths == pytest.approx(average.inclusion.sort_values(ascending=False).tolist())
    for result in lasso, average:
        result.report(tmp_path / "report.html")
        assert (tmp_path / "report.html").read_text().count("<img") >= 5
