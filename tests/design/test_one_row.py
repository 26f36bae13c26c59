import numpy as np
import pandas as pd
import pytest

import regsel_formula as rs

# y = 1 + 2x + 10 for b, with residuals that are orthogonal to all three columns.
DATA = pd.DataFrame({"x": [1, 2, 3] * 2, "g": list("aaabbb"), "y": [4, 3, 8, 14, 13, 18]}, list("uvwxyz"))


@pytest.mark.parametrize(
    "row",
    [DATA.loc["y"], {"x": 2, "g": "b"}, {"x": np.float32(2), "g": np.str_("b"), "notes": [1, 2]}],
)
def test_one_row_is_a_series_or_a_dict_of_single_values(row):
    result = rs.fit("y ~ x + g", DATA)

    assert result.predict(row).tolist() == pytest.approx([15])
    assert result.predict(row, interval="prediction").shape == (1, 3)
    assert result.design_matrix(row).to_numpy().tolist() == [[1, 2, 1]]
    assert rs.fit("y ~ x | by(g)", DATA).predict(row).tolist() == pytest.approx([15])


def test_the_prediction_keeps_the_rows_label():
    assert list(rs.fit("y ~ x", DATA).predict(DATA.loc["w"]).index) == ["w"]
    assert list(rs.fit("y ~ x", DATA).predict(DATA.set_index(["g", "y"]).iloc[0]).index) == [("a", 4)]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_in_the_row_gives_no_prediction(gap):
    result = rs.fit("y ~ x + g", DATA)

    assert result.predict({"x": gap, "g": "a"}).isna().all()
    assert result.predict(pd.Series({"x": 1, "g": gap})).isna().all()


def test_a_row_keeps_the_meaning_of_its_dates_codes_and_truth_values():
    data = pd.DataFrame(
        {"day": pd.date_range("2023-03-01", periods=8), "k": [1, 1, 2, 2] * 2, "t": [True, False] * 4}
    )
    data["y"] = [1.0, 4, 2, 8, 5, 7, 11, 9]
    columns = np.column_stack([np.ones(8), np.arange(8), data.k == 2, data.t])

    predicted = rs.fit("y ~ day + C(k) + t", data).predict(data.iloc[2])

    assert predicted.tolist() == pytest.approx([columns[2] @ np.linalg.lstsq(columns, data.y)[0]])


def test_a_column_is_not_taken_for_a_row():
    result, column = rs.fit("y ~ x", DATA), pd.Series([1, 2], name="x")

    with pytest.raises(rs.DataError, match=r"to_frame\(\)"):
        result.predict(column)
    assert result.predict(column.to_frame()).tolist() == pytest.approx([8, 10])


def test_a_single_value_beside_lists_is_repeated():
    result = rs.fit("y ~ x + g", DATA)

    assert result.predict({"g": "b", "x": [1, 3]}).tolist() == pytest.approx([13, 17])
    assert result.predict({"x": 2, "g": DATA.g[2:4]}).to_dict() == pytest.approx({"w": 5, "x": 15})
