import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracle import matrix, mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def test_the_means_of_a_saturated_model_are_the_cell_means(patients):
    cells = patients.groupby(["F", "BP"]).PCr
    pooled = np.sqrt(((patients.PCr - cells.transform("mean")) ** 2).sum() / 296)

    table = rs.fit("PCr ~ F*BP | means(F, BP)", patients).tables["means"]

    assert list(zip(table.F, table.BP, strict=True)) == list(cells.groups)
    np.testing.assert_allclose(
        table[["estimate", "se"]], np.column_stack([cells.mean(), pooled / np.sqrt(cells.size())])
    )
    assert table.combination[3] == "Intercept + F + BP + F:BP"


def test_slopes_and_gaps_are_the_textbook_sums_of_coefficients(patients):
    fit = smf.ols("PCr ~ BMI*BP", patients).fit()
    columns = ["estimate", "se", "t", "p_value", "lower", "upper"]

    tables = rs.fit(
        "PCr ~ BMI*BP | slopes(BMI, by=BP) | differences(BP, by=BMI, at=[20, 30])", patients
    ).tables

    np.testing.assert_allclose(tables["slopes"][columns], fit.t_test("BMI, BMI + BMI:BP").summary_frame())
    np.testing.assert_allclose(
        tables["differences"][columns], fit.t_test("BP + 20*BMI:BP, BP + 30*BMI:BP").summary_frame()
    )
    assert tables["slopes"].combination.tolist() == ["BMI", "BMI + BMI:BP"]
    assert tables["differences"].combination.tolist() == ["BP + 20*BMI:BP", "BP + 30*BMI:BP"]


def test_with_equal_weights_each_cell_of_the_other_factors_counts_alike():
    data = mixed(1).assign(two=lambda d: 5.0 * (d.w > 1), k=np.resize([1, 2, 2, 7], 80))
    terms = ["g", "h", "log(u)", "two", "C(k)", "g:h", "two:h", "x", "x^2", "x:g"]
    grid = pd.MultiIndex.from_product(
        [list("abc"), ["no", "yes"], [0, 5], [1, 2, 7]], names=["g", "h", "two", "k"]
    )
    grid = grid.to_frame(index=False).assign(u=data.u.mean(), x=data.x.mean())
    coef = np.linalg.lstsq(matrix(terms, data), data.y - data.z)[0]

    means = rs.fit(f"y ~ {' + '.join(terms)} + offset(z)", data).means("g", weights="equal")

    np.testing.assert_allclose(
        means.estimate, (matrix(terms, grid) @ coef).reshape(3, -1).mean(axis=1) + data.z.mean()
    )


def test_a_slope_is_in_the_datas_own_units_through_powers_functions_and_offsets():
    data = mixed(2).assign(
        y=lambda d: 2 * d.u**2 + 3 * np.log(d.u) * d.x + d.u / d.w + abs(d.u - 10) + 7 * d.u
    )
    result = rs.fit("y ~ u^2 + log(u)*x + I(u/w) + abs(u - 10) + offset(7*u)", data)
    u = np.array([5, 12])

    slopes = result.slopes("u", at=u)

    np.testing.assert_allclose(
        slopes.estimate, 4 * u + 3 * data.x.mean() / u + 1 / data.w.mean() + np.sign(u - 10) + 7
    )
    assert result.slopes("u", at=[-1]).estimate.isna().all()


@pytest.mark.parametrize("loaded", [False, True])
def test_other_factors_are_averaged_as_the_rows_have_them(loaded):
    rng = np.random.default_rng(0)
    data = mixed(1, 200).assign(k=rng.choice([1, 2, 7], 200, p=[0.7, 0.2, 0.1]))
    data["two"] = 5.0 * (rng.random(200) < np.where(data.k == 1, 0.2, 0.7))
    result = rs.fit('y ~ g*h + two*C(k)*x + log(u) + I(two*(h == "no")) + g:two + offset(two/3)', data)
    result = pickle.loads(pickle.dumps(result)) if loaded else result

    def average(g, x):
        return result.predict(data.assign(g=g, x=x, u=data.u.mean())).mean()

    means = [average(g, data.x.mean()) for g in "abc"]
    np.testing.assert_allclose(result.means("g").estimate, means)
    np.testing.assert_allclose(result.differences("g").estimate, np.subtract(means[1:], means[0]))
    np.testing.assert_allclose(
        result.slopes("x", by="g").estimate, [average(g, 1) - average(g, 0) for g in "abc"]
    )


@pytest.mark.parametrize("terms", ["g/sub", "g + sub", "g*sub", "sub + g", "0 + g:sub", "g/sub + h/other"])
def test_a_factor_with_another_nested_in_it_has_means(terms):
    data = mixed(2, 200)
    data["sub"], data["other"] = data.g + (data.w // 1).astype(str), data.h + (data.u > 9).astype(str)
    result = rs.fit(f"y ~ {terms}", data)

    rest = data[["h", "other"]]
    expected = [
        result.predict(rows[["g", "sub"]].merge(rest, "cross")).mean() for _, rows in data.groupby("g")
    ]
    np.testing.assert_allclose(result.means("g").estimate, expected)
    assert "other" not in terms or result.means("g", "h").estimate.notna().all()


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (np.arange(81) ** 2, [400, 1600, 3600]),
        ([0] * 70 + [1, 2, 5] * 3 + [1, 9], [0, 1, 2, 5, 9]),
        ([0] * 71 + list(range(1, 11)), [2.5, 5, 7.5]),
    ],
)
def test_a_numeric_by_is_shown_at_its_quartiles_or_its_own_few_values(values, shown):
    result = rs.fit("y ~ x*z", mixed(3, 81).assign(z=values))

    for model in result, pickle.loads(pickle.dumps(result)):
        assert model.slopes("x", by="z").z.tolist() == shown


def test_differences_are_from_the_reference_level():
    data = mixed(4)
    cells = data.groupby(["h", "g"]).y.mean()

    table = rs.fit('y ~ C(g, ref="c")*h | differences(g, at=[h="yes"])', data).tables["differences"]

    assert table.set_index("g").estimate.to_dict() == pytest.approx(
        (cells["yes"][:2] - cells["yes", "c"]).to_dict()
    )


@pytest.mark.parametrize("empty", [("a", "no"), ("c", "yes")])
def test_a_cell_with_no_data_is_not_estimable(empty):
    data = mixed(5).query(f"not (g == '{empty[0]}' and h == '{empty[1]}')")
    result = rs.fit("y ~ g*h | means(g, h)", data)

    cells = result.means("g", "h").set_index(["g", "h"])

    assert cells.loc[empty].drop("combination").isna().all()
    assert cells.estimate.dropna().to_dict() == pytest.approx(data.groupby(["g", "h"]).y.mean().to_dict())
    assert result.means("g", weights="equal").estimate.isna().sum() == 1
    shares = data.h.value_counts() * cells.estimate.notna().unstack()
    expected = (cells.estimate.unstack() * shares).sum(axis=1) / shares.sum(axis=1)
    np.testing.assert_allclose(result.means("g").estimate, expected)
    assert "not estimable" in result.summary()


def test_a_factor_that_the_search_dropped_has_equal_means():
    data = mixed(6).assign(y=lambda d: d.x + np.sin(99 * d.u) / 9)

    result = rs.fit("y ~ x + g | select(BIC) | means(g)", data)

    np.testing.assert_allclose(result.tables["means"].estimate, data.y.mean())
    assert "does not use g" in result.summary()


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda r: r.means("G"), 'mean "g"'),
        (lambda r: r.slopes("g"), "differences"),
        (lambda r: r.differences("x"), "slopes"),
        (lambda r: r.differences("g", by="g"), "its own levels"),
        (lambda r: r.means("x", "z", at=[1]), "which column"),
        (lambda r: r.means("x", at={"g": "d"}), 'no level "d"'),
        (lambda r: r.means("x", at=["big"]), "finite numbers"),
    ],
)
def test_a_question_without_an_answer_is_refused(ask, words):
    with pytest.raises(rs.ModelError, match=words):
        ask(rs.fit("y ~ x*z + g", mixed(7)))


@pytest.mark.parametrize("origin", [0, 1e7, 1.7e9])
def test_an_empty_cell_stays_empty_beside_a_column_far_from_zero(origin):
    data = mixed(8).query("not (g == 'a' and h == 'no')").assign(x=lambda d: d.x + origin)

    assert rs.fit("y ~ g*h + x", data).means("g", "h").estimate.isna().tolist() == [True] + [False] * 5


@pytest.mark.parametrize("unit", [1e-65, 1, 1e65])
def test_a_slope_is_right_in_any_unit_and_missing_at_the_edge_of_a_domain(unit):
    data = mixed(9).assign(y=lambda d: 6 * np.sqrt(d.w), w=lambda d: d.w * unit)

    slopes = rs.fit("y ~ sqrt(w)", data).slopes("w", at=[0, 4 * unit])

    np.testing.assert_allclose(slopes.estimate, [np.nan, 1.5 / unit])
