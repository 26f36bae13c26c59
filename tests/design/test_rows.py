import numpy as np
import pandas as pd
import pytest
from oracle import mixed

import regsel_formula as rs


def test_rows_go_by_where_then_by_missing_values_then_by_weight():
    data = pd.DataFrame(
        {
            "x": [1, 2, 3, 4, 100, np.nan, np.nan, 50, 60],
            "y": [2, 3, 7, 9, None, 1, 1, 1, 1],
            "w": [1, 2, 1, 5, 1, 0, 1, 0, -1],
            "use": [True] * 6 + [False, True, False],
            "unused": None,
        },
        index=list("abcdefghi"),
    )

    result = rs.fit("y ~ x^2 | weights(w) | where(use)", data)

    assert list(result.residuals.index) == list("abcd")
    assert result.centers == {"x": 2.5}
    story = " ".join(result.summary().split())
    assert "4 used of 9; 2 left out by where; 2 with missing values (y: 1, x: 1); 1 of weight 0" in story


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ('x >= 3 and not g == "b"', 'x >= 3 and g != "b"'),
        ("x > 4 or z < 0 and u > 9", "x > 4 or (z < 0 and u > 9)"),
        ("abs(x - z) < 2*w", "abs(x - z) < 2*w"),
        ("gap > 0 or x > 3", "gap > 0 or x > 3"),
        ("not gap > 0", "gap <= 0"),
        ("flag == TRUE", "flag"),
        ('g > "a"', 'g > "a"'),
        ('size >= "medium"', 'g != "a"'),
        ('day >= "2024-02-01"', 'day >= "2024-02-01"'),
    ],
)
def test_where_keeps_the_rows_for_which_it_is_known_to_hold(condition, query):
    data = mixed(1).assign(
        gap=lambda d: d.z.where(d.u > 9), flag=lambda d: d.x > 3, day=pd.date_range("2024", periods=80)
    )
    data["size"] = pd.Categorical(data.g).rename_categories(["small", "medium", "large"])

    assert rs.fit(f"y ~ u | where({condition})", data).fitted.index.equals(data.query(query).index)


def test_a_row_that_is_left_out_cannot_be_outside_a_domain():
    data = mixed(2)

    assert rs.fit("y ~ log(z) | where(z > 0)", data).criteria["n"] == (data.z > 0).sum()


def spoilt(column, value):
    data = mixed(3)
    data.loc[17, column] = value
    return data


@pytest.mark.parametrize(
    ("formula", "data", "error", "words"),
    [
        ("y ~ x + zz", mixed(3), rs.FormulaError, ['no column "zz"', 'Did you mean "z"']),
        ("y ~ . - G", mixed(3), rs.FormulaError, ['no column "G"', 'Did you mean "g"']),
        ("y ~ net", mixed(3).assign(**{"net pay": 1}), rs.FormulaError, ["`net pay`"]),
        ("~ x", mixed(3), rs.FormulaError, ["no response"]),
        ("y ~ x + y", mixed(3), rs.FormulaError, ["response is also a term"]),
        ("y ~ g^2", mixed(3), rs.FormulaError, ["g is categorical"]),
        ("y ~ x + g | center(g)", mixed(3), rs.FormulaError, ["g is categorical"]),
        ("y ~ x | center(z)", mixed(3), rs.FormulaError, ["z is not a variable"]),
        ("y ~ x^2 | center(x=1e200)", mixed(3), rs.FormulaError, ["too large"]),
        ("y ~ x", mixed(3)[:0], rs.DataError, ["no rows"]),
        ("y ~ x | where(x > 99)", mixed(3), rs.DataError, ["80 left out by where"]),
        ("y ~ x", mixed(3).assign(x=np.nan), rs.DataError, ["missing values (x: 80)"]),
        ("y ~ x", mixed(3)[["y", "x", "x"]], rs.DataError, ["x"]),
        ("g ~ x", mixed(3), rs.DataError, ["response g", "numeric"]),
        ("y ~ log(g)", mixed(3), rs.DataError, ['"g" holds text']),
        ("y ~ .", mixed(3).assign(day=pd.Timestamp("2024")), rs.DataError, ["- day"]),
        ("y ~ .", mixed(3).assign(who=[f"p{i}" for i in range(80)]), rs.DataError, ["identifier", "- who"]),
        ("y ~ .", mixed(3).assign(patient_id=range(80)), rs.DataError, ["identifier", "- patient_id"]),
        ("y ~ x", spoilt("x", np.inf), rs.DataError, ['"x" is infinite', "row 17"]),
        ("y ~ x", spoilt("y", -np.inf), rs.DataError, ['"y" is infinite', "row 17"]),
        ("y ~ I(x > 3)", spoilt("x", np.inf), rs.DataError, ['"x" is infinite', "row 17"]),
        ("y ~ log(w)", spoilt("w", 0), rs.DataError, ["log(w)", "w = 0", "row 17"]),
        ("y ~ x + offset(sqrt(w))", spoilt("w", -4), rs.DataError, ["w = -4", "row 17"]),
        ("y ~ x | weights(w)", spoilt("w", -1), rs.DataError, ["negative", "row 17"]),
        ("y ~ x^3", spoilt("x", 1e120), rs.DataError, ["too large", "units"]),
        ("y ~ x | where(z)", mixed(3), rs.DataError, ["not a condition"]),
        ('y ~ x | where(z == "a")', mixed(3), rs.DataError, ["numbers with text"]),
        ('y ~ C(g, ref="B")', mixed(3), rs.DataError, ['Did you mean "b"']),
        ("y ~ C(x):C(z):C(u)", mixed(3), rs.DataError, ["20,000"]),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_cure(formula, data, error, words):
    with pytest.raises(error) as caught:
        rs.fit(formula, data)

    assert [word for word in words if word not in str(caught.value)] == []


def test_levels_that_differ_only_in_case_get_a_warning():
    with pytest.warns(rs.RegselWarning, match='"A" and "a"'):
        rs.fit("y ~ g", spoilt("g", "A"))


def test_changing_the_data_or_a_table_afterwards_changes_nothing():
    arrays = {name: np.array(column) for name, column in mixed(4).round().items()}
    formula = "y ~ x + z + u + g + h | weights(w) | select(AIC, method=all, keep=[x])"
    untouched, result = rs.fit(formula, {k: v.copy() for k, v in arrays.items()}), rs.fit(formula, arrays)

    for array in arrays.values():
        array[:] = array[0]
    coef, fitted, influence = result.coef, result.fitted, result.influence()
    coef[:], fitted[:], influence[:] = 0, 0, 0
    result.criteria.clear()

    assert result.to_dict() == untouched.to_dict()
    assert result.fitted.equals(untouched.fitted)
    assert result.influence().equals(untouched.influence())
    assert result.subsets.equals(untouched.subsets)
    assert result.lack_of_fit().equals(untouched.lack_of_fit())


def test_losing_many_rows_to_gaps_brings_a_warning_whose_cures_work():
    data = mixed(5, n=200).assign(g=lambda d: d.g.where(d.u > 10))
    filled = data.fillna({"g": "none"})

    with pytest.warns(rs.RegselWarning, match=r'cost \d+ rows.*: - g\. .*C\(g, missing="none"\)'):
        rs.fit("y ~ .", data)
    result = rs.fit('y ~ C(g, missing="none")', data)

    means = filled.groupby("g").y.transform("mean")
    np.testing.assert_allclose(result.fitted, means)
    np.testing.assert_allclose(rs.fit(result.formula, data).predict(data), means)
    np.testing.assert_allclose(result.predict({"g": [np.nan]}), filled.y[data.g.isna()].mean())


def test_all_identifiers_are_named_at_once_and_a_row_counter_gets_a_note():
    data = mixed(6).assign(order=np.arange(80) + 1)

    with pytest.raises(rs.DataError, match=r"\. - id - rownames"):
        rs.fit("y ~ .", data.assign(id=data.order, rownames=data.order))
    assert "order only numbers the rows" in rs.fit("y ~ .", data).summary()


def test_a_centered_constant_does_not_stand_in_for_the_intercept():
    data = {"c": [0.1] * 6, "x": [1, 2, 3] * 2, "y": [5, 6, 7] * 2}

    with pytest.warns(rs.RegselWarning):
        result = rs.fit("y ~ 0 + c + x | center(c)", data)

    assert result.coef.tolist() == pytest.approx([float("nan"), (5 + 12 + 21) / (1 + 4 + 9)], nan_ok=True)
