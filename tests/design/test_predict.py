import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracle import mixed

import regsel_formula as rs


@pytest.mark.filterwarnings("ignore:These intervals")
@pytest.mark.parametrize(("interval", "theirs"), [("confidence", "mean_ci"), ("prediction", "obs_ci")])
def test_intervals_are_statsmodels_with_each_new_rows_own_weight(interval, theirs):
    data, new = mixed(1), mixed(2, n=9)
    fit = smf.wls("y ~ x + I(x**2) + z*g", data, weights=1 / data.w**2).fit()
    expected = fit.get_prediction(new, weights=1 / new.w**2).summary_frame(alpha=0.1)

    got = rs.fit("y ~ x^2 + z*g | weights(1/w^2)", data).predict(new, interval, level=0.9)

    np.testing.assert_allclose(got, expected[["mean", f"{theirs}_lower", f"{theirs}_upper"]])


def test_new_rows_are_scaled_and_centered_as_the_training_rows_were():
    data = mixed(3).assign(k=np.arange(80) % 3)
    result = rs.fit("log(u) ~ scale(x)^2 + C(k) + I(z > 1) + offset(w/10)", data)

    np.testing.assert_allclose(result.predict(data[5:7].astype({"k": float})), result.fitted[5:7])


def test_each_row_in_gives_a_row_out_and_only_the_chosen_columns_are_needed(cement):
    result = rs.fit("y ~ . | select(BIC)", cement)
    new = pd.DataFrame({"x1": [10, None], "x2": 50}, index=["a", "b"])

    expected = pd.Series({"a": 52.5773 + 10 * 1.46831 + 50 * 0.66225, "b": np.nan}, name="fit")
    pd.testing.assert_series_equal(result.predict(new), expected, rtol=1e-5)
    assert len(result.predict(new[:0])) == 0
    assert rs.fit("y ~ 1", cement).predict(new).tolist() == pytest.approx([cement.y.mean()] * 2)


def test_an_unseen_level_is_an_error_or_on_request_nan():
    result, new = rs.fit("y ~ g", mixed(4)), {"g": ["a", "B", None]}

    with pytest.raises(rs.DataError, match=r'g has the level "B".* row 1. Did you mean "b"'):
        result.predict(new)
    assert result.predict(new, unseen="nan").isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("new", "options", "words"),
    [
        ({"X": [1], "g": ["a"]}, {}, 'no column "x"'),
        ({"x": ["one"], "g": ["a"]}, {}, "holds text"),
        ({"x": [1], "g": [1]}, {}, 'level "1"'),
        ({"x": [-1], "g": ["a"]}, {}, "x = -1"),
        ({"x": [1], "g": ["a"]}, {"interval": "predict"}, '"prediction"'),
        ({"x": [1], "g": ["a"]}, {"level": 95}, "0.95"),
    ],
)
def test_bad_new_data_is_refused(new, options, words):
    with pytest.raises(rs.RegselError, match=words):
        rs.fit("y ~ log(x) + g", mixed(5).query("x > 0")).predict(new, **options)


def test_a_prediction_in_an_empty_cell_is_flagged():
    with pytest.warns(rs.RegselWarning, match="span"):
        result = rs.fit("y ~ g*h", mixed(6).query("not (g == 'c' and h == 'yes')"))

    with pytest.warns(rs.RegselWarning, match="1 of the new rows"):
        result.predict({"g": ["c", "c", "b"], "h": ["yes", "no", "yes"]})


def test_new_text_is_compared_in_the_order_that_the_training_rows_declared(tmp_path):
    sizes = ["small", "medium", "large"]
    data = mixed(7).assign(size=pd.Categorical(np.resize(sizes, 80), sizes))
    above = data.y[data["size"] != "small"].mean()
    expected = [data.y[data["size"] == "small"].mean(), above, above]
    result = rs.fit('y ~ I(size > "small")', data)
    result.save(tmp_path / "model.json")

    np.testing.assert_allclose(rs.load(tmp_path / "model.json").predict({"size": sizes}), expected)
    np.testing.assert_allclose(result.means("size").estimate, expected)
    assert rs.fit('y ~ x | where(size >= "medium")', data).validate(data.astype({"size": str})).n == 53
    with pytest.raises(rs.DataError, match='Did you mean "medium"'):
        rs.fit('y ~ x | where(size >= "Medium")', data)


@pytest.mark.parametrize("grouping", ["", "| by(h)"])
def test_a_prediction_interval_without_the_rows_weight_is_refused_until_one_is_given(grouping):
    data = mixed(8).query("h == 'no'")
    result, new = rs.fit(f"y ~ x | weights(w) {grouping}", data), data[["x", "h"]]
    theirs = smf.wls("y ~ x", data, weights=data.w).fit().get_prediction(new, weights=40).conf_int(obs=True)

    with pytest.raises(rs.DataError, match=r'no column "w".*weight=1'):
        result.predict(new, "prediction")
    np.testing.assert_allclose(result.predict(new, "prediction", weight=40)[["lower", "upper"]], theirs)
    assert result.predict(new, "confidence").notna().all(axis=None)


def test_a_new_rows_weight_may_be_missing_or_zero_but_not_negative():
    result = rs.fit("y ~ x | weights(w)", mixed(8))

    got = result.predict({"x": [1, 1], "w": [None, 0]}, "prediction")

    assert got.fit.notna().all() and np.isnan(got.upper[0]) and got.upper[1] == np.inf
    with pytest.raises(rs.DataError, match="negative"):
        result.predict({"x": [1], "w": [-1]}, "prediction")
    for options in {"interval": "confidence", "weight": 1}, {"interval": "prediction", "weight": 0}:
        with pytest.raises(rs.RegselError, match="weight="):
            result.predict({"x": [1]}, **options)


@pytest.mark.parametrize("right_side", ["x + g", "x:g", "x^2 + g", "g + offset(x)", "g + exp(-x)"])
def test_an_infinite_input_is_refused_and_a_missing_one_gives_nan_in_any_kind_of_term(right_side):
    result = rs.fit(f"y ~ {right_side}", mixed(9))

    assert result.predict({"x": [np.nan, 1], "g": ["a", None]}, "confidence").isna().all(axis=None)
    with pytest.raises(rs.DataError, match="row 1"):
        result.predict({"x": [1, -np.inf], "g": ["a", "a"]})


@pytest.mark.filterwarnings("error")
def test_a_far_value_is_given_with_its_bound_which_is_nearer_for_a_power():
    # The mean is 10 and the standard deviation 2, so the range rounds outward to 6 and 14.
    data = {"x": [7, 9, 10, 10, 10, 11, 13, 7, 13, 9, 11], "y": [1, 4, 2, 8, 5, 7, 3, 2, 6, 9, 4]}
    line, cubic = rs.fit("y ~ x", data), rs.fit("y ~ x^3", data)

    assert not line.predict({"x": [2.1, 17.9]}).isna().any()
    assert not cubic.predict({"x": [4.1, 15.9]}).isna().any()
    with pytest.warns(rs.RegselWarning, match="^1 .* has .* 17 is above the bound of 16, .* from 7 to 13"):
        cubic.predict({"x": [10, 17]})
    with pytest.warns(rs.RegselWarning, match="^2 .* have .* value 1 is below the bound of 2,"):
        line.predict({"x": [1, 17, 19]})
