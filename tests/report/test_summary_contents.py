"""What the summary says, and what it leaves out."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from shrinkage_rows import MAIN, rows

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def told(formula, data):
    return " ".join(str(rs.fit(formula, data)).split())


@pytest.mark.parametrize(("terms", "robust"), [("x3 + g", ""), ("0 + x3 + x4", ""), ("x3 + g", "HC3")])
def test_it_has_the_overall_f_test_and_the_residual_standard_error(terms, robust):
    data = rows(0)
    peer = smf.wls(f"y ~ {terms}", data, weights=data.w).fit(cov_type=robust or "nonrobust", use_t=True)
    text = told(f"y ~ {terms} | weights(w)" + f" | robust({robust})" * bool(robust), data)
    assert (
        f"F = {peer.fvalue:.2f} on {peer.df_model:.0f} and {peer.df_resid:.0f} df, p = {peer.f_pvalue:.4f}."
        in text
    )
    assert f"Residual standard error: {peer.scale**0.5:.4g} on {peer.df_resid:.0f} df" in text


def test_after_a_search_the_overall_test_is_bounded_by_all_the_candidates():
    data = rows(3, 40)
    result, full = rs.fit(f"{MAIN} | select(AIC, max_size=1)", data), smf.ols(MAIN, data).fit()
    explained = smf.ols(result.formula, data).fit().ess
    assert f"p_search = {stats.f.sf(explained / 6 / full.scale, 6, full.df_resid):.4f}." in str(result)


def test_centered_coefficients_are_also_shown_in_the_datas_units_with_their_errors():
    data = rows(1).assign(x1=lambda d: d.x1 / 10 + 4)
    peer = smf.ols("y ~ x1*g + I(x1**2)", data).fit()
    block = str(rs.fit("y ~ x1*g + x1^2", data)).split("without centers\n")[1].split("\n\n")[0]
    found = {name: (float(b), float(se)) for name, b, se in map(str.split, block.splitlines()[1:])}
    for name in peer.params.index:
        assert found[name.replace("I(x1 ** 2)", "x1^2")] == pytest.approx(
            (peer.params[name], peer.bse[name]), rel=5e-3
        )
    assert "own units" not in told("y ~ x1*g", data)


def test_without_a_search_there_is_no_talk_of_one():
    text = told("y ~ x1 + g | validate(split=0.4)", rows(2))
    assert not re.search("search|andidates|Cp|full model|[Cc]hosen", text)
    assert "split" not in told("y ~ x1 + x2 | robust() | select(AIC)", rows(2, 14))


def test_a_large_factor_shows_only_its_first_levels():
    data = rows(3, 1500).assign(site=lambda d: (d.index % 300).astype(str))
    text = str(rs.fit("y ~ site + x1 | means(site)", data))
    assert len(text.splitlines()) < 80 and "294 more coefficients of site" in text and "\n  x1 " in text


def test_a_column_has_one_notation_and_lines_fit():
    names = {"x1": "a_very_long_name_" * 5, "x2": "another long name of a column" * 2}
    data = rows(4, 300).assign(x3=lambda d: d.x3 * 1e12, y=lambda d: d.y + d.x3 / 1e12).rename(columns=names)
    terms = f"{names['x1']} * `{names['x2']}` + x3 + x4 + g"
    directives = (
        f"select(AIC, method=subsets) | slopes({names['x1']}, by=x3) | anova() | stability(5) | influence()"
    )
    for formula in f"y ~ {terms} | {directives}", f"y ~ {terms} | by(k)":
        assert max(map(len, str(rs.fit(formula, data)).splitlines())) <= 100
    table = str(rs.fit("y ~ x3 + x4", data)).split("upper\n")[1].split("\n\n")[0]
    for column in list(zip(*map(str.split, table.splitlines()), strict=True))[1:]:
        assert len({"e" in cell for cell in column}) == 1


def test_lack_of_fit_shows_the_pure_error():
    data = rows(5).assign(x1=lambda d: d.k)
    pure = smf.ols("y ~ C(x1)", data).fit()
    assert f"Pure error: SS {pure.ssr:.5g} on 76 df, so MS {pure.scale:.5g}." in told(
        "y ~ x1 | lack_of_fit()", data
    )
    assert rs.fit("y ~ x1", data).lack_of_fit().pure_error == pytest.approx(pure.ssr)


def test_severe_collinearity_gets_a_line_but_a_product_or_a_large_factor_does_not():
    data = rows(6, 600, rho=0).assign(near=lambda d: d.x1 + d.x2 * d.x1.std() / d.x2.std() / 5)
    data["site"] = np.where(data.index < 3, "00", (data.index % 27).astype(str))
    inflation = 1 / (1 - smf.ols("near ~ x1 + x3", data).fit().rsquared)
    assert f"near ({inflation:.0f})" in told("y ~ x1 + near + x3", data)
    assert "collinearity" not in told("y ~ x1*x2 + site*x3 + x4^3", data.assign(x1=data.x1 + 1000))


def test_a_prediction_far_outside_the_data_gets_a_warning_even_from_a_saved_model(tmp_path):
    data = rows(7)
    (model := rs.fit("y ~ x1^2 + x2 + g", data)).save(tmp_path / "model.json")
    new = pd.DataFrame(
        {"x1": data.x1.max() + data.x1.std() * np.array([0.9, 2.1, np.nan]), "x2": 5.0, "g": "a"}
    )
    for own in model, rs.load(tmp_path / "model.json"):
        with pytest.warns(rs.RegselWarning, match="^1 of the new rows has a value of x1 far outside"):
            own.predict(new)
        with warnings.catch_warnings(action="error"):
            own.predict(data)
