import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st
from oracle import least_squares, matrix, mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
terms = st.lists(st.sampled_from(["x", "z", "g", "h"]), min_size=1, max_size=3, unique=True).map(":".join)


@given(st.lists(terms, min_size=1, max_size=5, unique_by=lambda t: frozenset(t.split(":"))), st.booleans())
def test_columns_and_their_names_are_those_of_formulaics_own_matrix(terms, intercept):
    data, formula = mixed(1), f"{int(intercept)} + {' + '.join(terms)}"
    theirs = model_matrix(formula, data)

    result = rs.fit(f"y ~ {formula}", data)

    assert list(result.coef.index) == list(theirs.columns)
    np.testing.assert_allclose(result.coef, least_squares(theirs.to_numpy(float), data.y)[0], rtol=1e-7)


def test_a_weighted_fit_with_an_offset_is_statsmodels_fit_of_the_rest():
    data = mixed(2)
    theirs = smf.wls("I(y - 2*u) ~ x*g + z", data, weights=data.w).fit()

    result = rs.fit("y ~ x*g + z + offset(2*u) | weights(w)", data)

    table = result.coef_table.loc[theirs.params.index]
    expected = np.column_stack([theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()])
    np.testing.assert_allclose(table, expected, rtol=1e-8)
    np.testing.assert_allclose(result.fitted, theirs.fittedvalues + 2 * data.u)
    np.testing.assert_allclose(result.residuals, theirs.resid)
    assert (result.criteria["R2"], result.criteria["adjR2"]) == pytest.approx(
        (theirs.rsquared, theirs.rsquared_adj)
    )


def test_without_an_intercept_r2_is_about_zero():
    data = mixed(3)
    theirs = smf.ols("y ~ 0 + x + z", data).fit()

    criteria = rs.fit("y ~ 0 + x + z", data).criteria

    assert (criteria["R2"], criteria["adjR2"]) == pytest.approx((theirs.rsquared, theirs.rsquared_adj))


@pytest.mark.parametrize(
    ("right_side", "centered"),
    [
        ("x^2 + z", "x"),
        ("x^2*z", "x"),
        ("quad(x, z, g)", "x z"),
        ("g + g:x^3", "x"),
        ("0 + g/x^2", "x"),
        ("g:h + g:h:x^2", "x"),
        ("0 + x^2", ""),
        ("x^2 + x:z", ""),
        ("x^2:g", ""),
        ("x^3 - x^2", ""),
    ],
)
def test_automatic_centering_never_changes_the_surface(right_side, centered):
    data = mixed(4)

    result = rs.fit(f"y ~ {right_side}", data)

    assert result.centers == pytest.approx({name: data[name].mean() for name in centered.split()})
    assert centered or "x is not centered" in result.summary()
    x = matrix(result.terms, data, "0 +" not in right_side)
    coef = least_squares(x, data.y)[0]
    np.testing.assert_allclose(result.fitted, x @ coef, atol=1e-8)
    np.testing.assert_allclose(result.raw_coef, coef, rtol=1e-6)


def test_coefficients_belong_to_the_centered_variables():
    data = mixed(5)
    x, z = np.log(data.u) - np.log(data.u).mean(), data.z - 30

    result = rs.fit("y ~ log(u)^2 + log(u)*z | center(z=30)", data)

    np.testing.assert_allclose(
        result.coef, least_squares(np.column_stack([x**0, x, x**2, z, x * z]), data.y)[0]
    )


def test_multiplying_out_a_lone_centered_square_adds_the_linear_term():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3, 9]}).assign(y=lambda d: 1 + 2 * (d.x - 3) ** 2)

    raw = rs.fit("y ~ x^2 - x | center(x)", data).raw_coef

    assert raw.to_dict() == pytest.approx({"Intercept": 19, "x^2": 2, "x": -12})


def test_a_center_of_zero_turns_centering_off():
    assert rs.fit("y ~ x^2 + z | center(., x=0)", mixed(5)).centers.keys() == {"z"}


def test_poly_gives_no_power_that_the_values_cannot_carry():
    data = mixed(6).assign(two=np.arange(80) % 2, three=np.arange(80) % 3)

    terms = rs.fit("y ~ poly(two, three, g, degree=3)", data).terms

    assert [term for term in terms if ":" not in term] == ["two", "three", "g", "three^2"]


def test_a_rare_third_value_late_in_a_column_earns_its_square():
    data = mixed(6).assign(k=np.where(np.arange(80) == 70, 0.5, np.arange(80) % 2))

    assert rs.fit("y ~ quad(k)", data).terms == ["k", "k^2"]


def test_levels_keep_a_categoricals_order_and_lose_those_without_rows():
    data = mixed(7).assign(
        g=lambda d: pd.Categorical(d.g, ["z", "c", "a", "b"]), k=np.resize([10, 9, 100], 80)
    )

    result = rs.fit("y ~ g + C(k) + C(h, ref='yes') + I(x > 3)", data)

    assert list(result.coef.index[1:]) == [
        "g[T.a]",
        "g[T.b]",
        "C(k)[T.10]",
        "C(k)[T.100]",
        "C(h)[T.no]",
        "I(x > 3)[T.True]",
    ]


def test_functions_are_numpys_and_the_caret_is_a_power():
    data = mixed(8).assign(k=np.arange(80))
    columns = [
        np.ones(80),
        (data.x - data.x.mean()) / data.x.std(),
        data.k**2,
        np.abs(data.z),
        -(data.w**2) / 2,
    ]

    result = rs.fit("sqrt(u) ~ scale(x) + I(k^2) + abs(z) + I(-w^2/2)", data)

    np.testing.assert_allclose(result.coef, least_squares(np.column_stack(columns), np.sqrt(data.u))[0])


def test_an_aliased_column_gets_nan_and_a_warning_that_names_it():
    data = mixed(9).assign(s=lambda d: d.x + d.z, c=0.1, one="a")

    with pytest.warns(rs.RegselWarning) as caught:
        result = rs.fit("y ~ x + c + z + s + one + s:u + u", data)

    assert result.coef.index[result.coef.isna()].tolist() == ["c", "s"]
    assert result.criteria["p"] == 5
    assert [str(w.message)[:33] for w in caught] == [
        "In the rows used there is only on",
        "x, z, Intercept cannot be estimat",
    ]
    x = np.column_stack([np.ones(80), data.x, data.z, data.u, data.s * data.u])
    np.testing.assert_allclose(result.coef.dropna(), least_squares(x, data.y)[0])


def test_with_more_columns_than_rows_the_first_ones_fit_exactly():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 10))).add_prefix("x")

    result = rs.fit("x9 ~ .", data)

    expected = np.linalg.solve(np.column_stack([np.ones(6), data.iloc[:, :5]]), data.x9)
    np.testing.assert_allclose(result.coef, [*expected, *[np.nan] * 4])
    assert result.coef_table.se.isna().all()


def test_rank_does_not_depend_on_an_origin_even_in_a_product():
    data = mixed(10).round(3)
    far = data.assign(x=data.x + 1e9, z=data.z + 1e9)

    near, result = rs.fit("y ~ x*z*g", data), rs.fit("y ~ x*z*g", far)

    assert result.criteria["p"] == 12
    np.testing.assert_allclose(result.fitted, near.fitted, atol=1e-5)
    np.testing.assert_allclose(result.coef_table.loc["x:z"], near.coef_table.loc["x:z"], rtol=1e-4)


def test_many_rows_in_many_frames_give_the_plain_answer():
    data = mixed(11, n=300_000)
    data.loc[::7, "x"] = np.nan
    used = data.dropna().query("u > 5")
    x = matrix(["x", "x^2", "g", "x:g"], used)
    coef, sse, _ = least_squares(x, used.y, used.w)

    result = rs.fit("y ~ x^2 + x*g | weights(w) | where(u > 5)", data)

    assert result.criteria["SSE"] == pytest.approx(sse)
    assert result.fitted.index.equals(used.index)
    np.testing.assert_allclose(result.fitted, x @ coef, atol=1e-8)


def test_columns_named_like_our_labels_stay_apart_from_them():
    data = mixed(12).rename(columns={"x": "Intercept", "z": "Residuals", "h": "se"})

    result = rs.fit("y ~ Intercept + Residuals + se", data)

    assert list(result.coef.index) == ["Intercept", "`Intercept`", "Residuals", "se[T.yes]"]
    assert list(result.anova().index) == ["Intercept", "`Residuals`", "se", "Residuals"]
    assert list(result.means("se").columns[:3]) == ["`se`", "estimate", "se"]
    assert pytest.approx(result.coef_table.t["`Intercept`"] ** 2) == result.test("`Intercept` == 0").F


@pytest.mark.parametrize(
    "right_side", ["x + store + z", "0 + store + x*h", "store + size + c + x^2", "store*h", "store"]
)
@pytest.mark.parametrize("n", [90, 40_000])
def test_a_factor_with_many_levels_gives_what_its_dummies_would(right_side, n):
    data = mixed(13, n)
    codes = np.sort(np.random.default_rng(0).integers(50, size=n))
    data = data.assign(
        store=[f"s{code:02}" for code in codes], size=np.sin(codes), c=0.1, y=data.y + codes % 7
    )

    result = rs.fit(f"y ~ {right_side} | weights(w)", data)

    x = matrix(result.terms, data, "0 +" not in right_side)
    coef, sse, rank = least_squares(x, data.y, data.w)
    directions = np.linalg.svd(x * np.sqrt(data.w.to_numpy())[:, None], full_matrices=False)[0][:, :rank]
    assert (result.criteria["p"], result.criteria["SSE"]) == (rank, pytest.approx(sse))
    np.testing.assert_allclose(result.fitted, x @ coef, atol=1e-8)
    np.testing.assert_allclose(result.influence().leverage, np.sum(directions**2, axis=1), atol=1e-9)


def test_dummies_that_span_the_constant_keep_rank_from_depending_on_an_origin():
    data = mixed(14).round(3)

    result = rs.fit("y ~ 0 + g + x^2", data.assign(x=data.x + 1e9))

    assert result.criteria["SSE"] == pytest.approx(
        least_squares(matrix(["g", "x", "x^2"], data), data.y)[1], rel=1e-5
    )
