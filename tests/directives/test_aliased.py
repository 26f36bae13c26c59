"""What the rows cannot tell apart changes no answer by way of spelling, names or rounding."""

from pathlib import Path

import numpy as np
import pytest
from oracle import mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def mspr(terms, data):
    return rs.fit(f"y ~ {terms} | validate(holdout=out)", data).validation.mspr


@pytest.mark.parametrize("terms", ["x*t", "t*x", "x*t + t^2", "x*t*z - x:z - x:t:z - z - t:z"])
def test_a_number_that_is_constant_in_the_training_rows_adds_nothing(terms):
    data = mixed(1).assign(t=np.resize([2019, 2019, 2019, 2020], 80), out=lambda d: d.t == 2020)
    train, test = data[~data.out], data[data.out]

    line = np.polyval(np.polyfit(train.x, train.y, 1), test.x)
    assert mspr(terms, data) == pytest.approx(np.mean((test.y - line) ** 2))


def test_numbers_aliased_in_the_training_rows_share_their_slope(tmp_path):
    data = mixed(2).assign(out=np.arange(80) < 20, v=lambda d: np.where(d.out, d.z, 2 * d.x))
    train, test = data[~data.out], data[data.out]

    expected = np.mean((test.y - np.polyval(np.polyfit(train.x, train.y, 1), (test.x + test.v / 2) / 2)) ** 2)
    assert [mspr(terms, data) for terms in ("x + v", "v + x", "I(9*v + 1) + x")] == pytest.approx(
        [expected] * 3
    )
    rs.fit("y ~ v + x | select(AIC)", train).save(tmp_path / "m.json")
    assert rs.load(tmp_path / "m.json").validate(test).mspr_full == pytest.approx(expected)


def test_a_level_s_own_covariate_gives_one_error_in_any_order_or_coding():
    data = mixed(3).assign(s=np.resize(list("abcde"), 80), size=np.resize([1, 2, 7, 4, 3], 80))
    spellings = ["size + s", "s + size", 'size + C(s, ref="c")']

    errors = [mspr(terms, data.assign(out=data.s == "e")) for terms in spellings]
    assert errors == pytest.approx(errors[:1] * 3)


def test_renaming_a_factor_changes_no_error():
    data = mixed(4, 200).assign(k=np.resize(list("mn"), 200))
    data["out"] = ((data.g == "c") & (data.h == "no")) | ((data.g == "b") & (data.k == "m"))

    assert mspr("g*h + g*k", data) == pytest.approx(mspr("g*z2 + g*k", data.assign(z2=data.h)))


def test_crossed_levels_are_compared_in_the_cells_that_both_have():
    data = mixed(5).query("not (g == 'c' and h == 'yes')")
    cells = data.groupby(["h", "g"]).y.mean()
    apart = data.query("(g == 'a') == (h == 'yes') or g == 'b'")

    differences = rs.fit("y ~ g*h", data).differences("g").estimate
    assert differences[1] == pytest.approx(cells["no", "c"] - cells["no", "a"])
    assert rs.fit("y ~ g*h", apart).differences("g").estimate.isna().tolist() == [False, True]


def test_nested_levels_are_compared_by_their_own_cells():
    data = mixed(6).assign(s=lambda d: d.g + d.h)
    means = data.groupby("g").y.mean()

    for terms in "g/s", "g + s":
        found = rs.fit(f"y ~ {terms}", data).differences("g").estimate
        assert found.tolist() == pytest.approx((means - means["a"]).tolist()[1:])


@pytest.mark.parametrize("terms", ["g + {}", "g*{}", "g + h*{}"])
def test_a_comparison_is_averaged_like_the_same_factor_in_a_column(terms):
    data = mixed(7).assign(q=lambda d: d.x > 3.2)

    inline, stored = (rs.fit("y ~ " + terms.format(cut), data).means("g") for cut in ("I(x > 3.2)", "q"))
    np.testing.assert_allclose(inline[["estimate", "se"]], stored[["estimate", "se"]])


def test_a_broken_line_is_still_read_at_the_mean():
    data = mixed(7)
    result = rs.fit("y ~ g + x*I(x > 3.2)", data)

    at_mean = result.predict({"g": list("abc"), "x": [data.x.mean()] * 3})
    np.testing.assert_allclose(result.means("g").estimate, at_mean)


@pytest.mark.parametrize("terms", [". + x:z", ". - x:z", ".:h + x:h"])
def test_an_interaction_does_not_decide_what_the_dot_holds(terms):
    data = mixed(8)[["y", "x", "z", "h"]]

    with pytest.raises(rs.FormulaError, match=r"\. \+ x"):
        rs.fit(f"y ~ {terms} | weights(1/x^2)", data)
    assert "x:h" in rs.fit("y ~ (. + x - h):h | weights(1/x^2)", data).terms


def test_a_file_without_counts_refuses_proportional_weights():
    result = rs.load(Path(__file__).parents[1] / "report/version_1/factors.json")

    with pytest.raises(rs.ModelError, match="format version 1"):
        result.means(weights="proportional")


def test_lack_of_fit_says_that_it_is_not_robust():
    with pytest.warns(rs.RegselWarning, match="even under robust"):
        rs.fit("y ~ k | robust()", mixed(9).assign(k=np.resize([1, 2, 3, 5], 80))).lack_of_fit()
