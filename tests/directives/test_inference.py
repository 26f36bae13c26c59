import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracle import least_squares, matrix, mixed
from statsmodels.stats.outliers_influence import variance_inflation_factor

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def sse(terms, data):
    return least_squares(matrix(terms.split(), data), data.y)[1]


def test_a_partial_f_test_compares_the_two_fits():
    data = mixed(1)
    large, small = smf.ols("y ~ x + I(x**2) + z*g", data).fit(), smf.ols("y ~ x + z + g", data).fit()

    result = rs.fit("y ~ x^2 + z*g | test(x^2, g:z)", data)

    assert result.tests[["F", "p_value", "df"]].iloc[0].tolist() == pytest.approx(large.compare_f_test(small))
    assert result.test("x^2, z:g").equals(result.tests.iloc[0].rename(None))


def test_a_term_that_the_search_dropped_cannot_be_tested(cement):
    with pytest.raises(rs.FormulaError, match='"x3" is not in the current model'):
        rs.fit("y ~ . | select(BIC) | test(x3)", cement)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x == z", "x = z"),
        ("2*x - z/4 == 1 + u, Intercept == -0.5", "2*x - 0.25*z - u = 1, Intercept = -0.5"),
        ("(x + z)*3 == 0, x == -z", "x + z = 0"),
        ("`g[T.b]` == `g[T.c]`, z:h == 0", "g[T.b] = g[T.c], z:h[T.yes] = 0"),
        ("g, u == 1", "g[T.b] = 0, g[T.c] = 0, u = 1"),
        ("`g[T.b]`", "g[T.b] = 0"),
    ],
)
def test_linear_hypotheses_are_statsmodels(ours, theirs):
    data = mixed(2)
    expected = smf.wls("y ~ x + z*h + u + g", data, weights=data.w).fit().f_test(theirs)

    row = rs.fit(f"y ~ x + z*h + u + g | weights(w) | test({ours})", data).tests.iloc[0]

    assert (row.F, row.p_value, row.df) == pytest.approx((expected.fvalue, expected.pvalue, expected.df_num))


def test_a_hypothesis_that_cannot_be_tested_says_why():
    data = mixed(3).assign(s=lambda d: d.x + d.z)
    result = rs.fit("y ~ x + z + s + g", data)

    assert (
        pytest.approx(smf.ols("y ~ x + z + g", data).fit().f_test("x = z").fvalue) == result.test("x == z").F
    )
    for hypothesis, words in [
        ("x == 0", "cannot be estimated"),
        ("x == z, x == z + 1", "contradicts"),
        ("g == 0", r"`g\[T.b\]`"),
        ("xx == 0", 'mean "x"'),
    ]:
        with pytest.raises(rs.RegselError, match=words):
            result.test(hypothesis)


def test_order_goes_down_until_a_degree_is_significant():
    data = mixed(4).assign(y=lambda d: d.x * d.z + np.sin(d.u * 99))
    second = "x z x^2 z^2 x:z"
    third = f"{second} x^3 z^3 x^2:z x:z^2"

    result = rs.fit("y ~ poly(x, z, degree=3) | order(alpha=0.01)", data)

    assert result.terms == second.split()
    assert result.tests.F.tolist() == pytest.approx(
        [
            (sse(second, data) / sse(third, data) - 1) * 70 / 4,
            (sse("x z", data) / sse(second, data) - 1) * 74 / 3,
        ]
    )
    assert result.criteria["Cp"] == pytest.approx(sse(second, data) / (sse(third, data) / 70) - (80 - 12))
    assert rs.fit("u ~ x + I(x^2) + I(x^3) | order(alpha=1e-9)", data).terms == ["x"]


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("levels", ["abc", "cab"])
def test_anova_is_statsmodels_in_sum_coding_whatever_the_reference(kind, levels):
    data = mixed(5).assign(g=lambda d: pd.Categorical(d.g, list(levels)))
    fit = smf.ols("y ~ C(g, Sum)*C(h, Sum) + x + x:C(g, Sum)", data).fit()
    theirs = sm.stats.anova_lm(fit, typ=kind).drop("Intercept", errors="ignore")

    ours = rs.fit("y ~ g*h + x + x:g", data).anova(type=kind)

    if kind == 1:  # statsmodels puts g:h before x
        ours, theirs = ours.iloc[[0, 1, 4, 5]], theirs.iloc[[0, 1, 4, 5]]
    else:
        ours = ours.iloc[[0, 1, 3, 2, 4, 5]]
    np.testing.assert_allclose(ours[["df", "SS", "F", "p_value"]], theirs[["df", "sum_sq", "F", "PR(>F)"]])


def test_in_type_2_a_square_contains_its_variable_and_an_empty_cell_costs_a_degree():
    data = mixed(6).query("not (g == 'a' and h == 'no')")

    table = rs.fit("y ~ x^2 + g*h", data).anova(type=2)

    assert table.SS["x"] == pytest.approx(sse("g h g:h", data) - sse("x g h g:h", data))
    assert table.SS["g"] == pytest.approx(sse("x x^2 h", data) - sse("x x^2 g h", data))
    assert table.df["g:h"] == 1


def test_lack_of_fit_compares_the_model_with_one_mean_for_each_setting():
    data = mixed(7).assign(x=lambda d: (d.x - 3).round())  # holds both 0.0 and -0.0
    cells = smf.wls("y ~ cell", data.assign(cell=(data.x + 0.0).astype(str) + data.h), weights=data.w).fit()
    expected = cells.compare_f_test(smf.wls("y ~ x + h", data, weights=data.w).fit())

    row = rs.fit("y ~ x + h | weights(w) | lack_of_fit()", data).tests.iloc[0]

    assert (row.F, row.p_value, row.df) == pytest.approx(expected)


@pytest.mark.parametrize(("formula", "words"), [("y ~ x", "needs replicates"), ("y ~ g", "already fits")])
def test_lack_of_fit_needs_something_to_test(formula, words):
    with pytest.raises(rs.ModelError, match=words):
        rs.fit(formula, mixed(8)).lack_of_fit()


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_errors_are_statsmodels(kind):
    data = mixed(9)
    x, root = matrix(["x", "z", "h", "x:z", "z:h"], data), np.sqrt(data.w.to_numpy())
    theirs = sm.OLS(data.y * root, x * root[:, None]).fit(cov_type=kind, use_t=True)

    result = rs.fit(f"y ~ x*z + z*h | weights(w) | robust({kind})", data)

    np.testing.assert_allclose(
        result.coef_table[["se", "p_value"]], np.column_stack([theirs.bse, theirs.pvalues])
    )
    slope = result.slopes("x", at={"z": 2})
    assert slope.se[0] == pytest.approx(theirs.t_test([0, 1, 0, 0, 2, 0]).sd.item())
    assert pytest.approx(theirs.f_test(np.eye(6)[4:]).fvalue) == result.test("x:z, z:h").F
    assert result.test("x == 2*z + 1").p_value == pytest.approx(
        theirs.f_test(([0, 1, -2, 0, 0, 0], 1)).pvalue
    )
    np.testing.assert_allclose(result.vcov, theirs.cov_params())


def test_influence_is_statsmodels_on_the_weighted_rows():
    data = mixed(10)
    root = np.sqrt(data.w.to_numpy())
    theirs = sm.OLS(data.y * root, matrix(["x", "x^2", "g"], data) * root[:, None]).fit().get_influence()

    result = rs.fit("y ~ x^2 + g | weights(w)", data)

    expected = np.column_stack(
        [theirs.hat_matrix_diag, theirs.resid_studentized_external, theirs.cooks_distance[0]]
    )
    np.testing.assert_allclose(result.influence().iloc[:, :3], expected)
    assert result.criteria["PRESS"] == pytest.approx(theirs.ess_press)


def test_a_row_of_leverage_one_makes_press_infinite_and_has_no_studentized_residual():
    data = mixed(10)
    data.loc[3, "g"] = "once"

    result = rs.fit("y ~ x + g", data)

    assert result.criteria["PRESS"] == np.inf
    assert result.influence().studentized.isna().tolist() == [row == 3 for row in range(80)]


def test_vif_is_generalized_for_a_factor_and_infinite_where_aliased():
    data = mixed(11).assign(u=lambda d: d.u + 4 * (d.g == "b"), s=lambda d: d.x + d.z)
    x = matrix(["x", "z", "u", "g"], data)
    r = np.corrcoef(x[:, 1:].T)
    generalized = np.linalg.det(r[:3, :3]) * np.linalg.det(r[3:, 3:]) / np.linalg.det(r)

    expected = [*(variance_inflation_factor(x, i) for i in (1, 2, 3)), generalized]
    np.testing.assert_allclose(rs.fit("y ~ x + z + u + g", data).vif(), expected)
    np.testing.assert_allclose(
        rs.fit("y ~ x + z + u + g + s", data).vif(), [np.inf, np.inf, *expected[2:], np.inf]
    )


def test_under_robust_errors_a_level_with_one_row_is_as_uncertain_as_one_row():
    data = mixed(12)
    data.loc[0, "g"] = "once"
    reference = data.y[data.g == "a"]

    result = rs.fit("y ~ g | robust(HC0)", data)

    variance = result.criteria["MSE"] + reference.var(ddof=0) / len(reference)
    assert result.coef_table.se["g[T.once]"] == pytest.approx(np.sqrt(variance))


def test_a_factor_whose_name_looks_like_a_dummy_is_tested_as_a_term():
    data = mixed(13).rename(columns={"g": "site[id]"})

    assert rs.fit("y ~ `site[id]` + x | test(`site[id]`)", data).tests.df[0] == 2
