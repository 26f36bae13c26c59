import numpy as np
import pandas as pd
import pytest

import regsel_formula as rs

DATA = pd.DataFrame(
    {
        "g": [*"aabbccd", None],
        "in": [1, 2, 3, -1, 2, 3, 1, 2],
        "day": pd.date_range("2023-03-01", periods=8),
        "y": 2.0 ** np.arange(8),
    }
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ('g in ["a", "c"]', [0, 1, 4, 5]),
        ("g in['b']", [2, 3]),
        ('g in ("a", "d")', [0, 1, 6]),
        ('g in ("a")', [0, 1]),
        ('g not  in ["a", "c"]', [2, 3, 6]),
        ('not g in ["a", "c"]', [2, 3, 6]),
        ('g %in% c("a","d")', [0, 1, 6]),
        ('not (g %in% ["a", "c"]) and y > 4', [3, 6]),
        ('g in ["a"] or g in ["b", "c"] and y > 8', [0, 1, 4, 5]),
        ("in in [-1, 1]", [0, 3, 6]),
        ("in + 1 not in [2, 3]", [2, 3, 5]),
        ("not in > 1", [0, 3, 6]),
        ('day in ["2023-03-02", "2023-03-08"]', [1, 7]),
    ],
)
def test_in_keeps_the_rows_whose_value_is_listed(condition, rows):
    result = rs.fit(f"y ~ 1 | where({condition})", DATA)

    assert result.coef.tolist() == pytest.approx([DATA.y[rows].mean()])
    assert list(rs.fit(result.formula, DATA).fitted.index) == rows


def test_in_stands_wherever_a_condition_can(tmp_path):
    rs.fit('y ~ I(g %in% c("a","b"))', DATA).save(tmp_path / "m.json")
    loaded, means = rs.load(tmp_path / "m.json"), [15 / 4, 112 / 3]

    assert loaded.terms == ['I(g in ["a", "b"])']
    assert loaded.predict({"g": ["b", "z"]}).tolist() == pytest.approx(means)
    assert rs.fit('y ~ 1 | by(g not in ["a", "b"])', DATA).predict(
        {"g": ["a", "c"]}
    ).tolist() == pytest.approx(means)
    assert rs.fit('y ~ 1 | validate(holdout=g in ["a", "b"])', DATA[:7]).validation.n == 4


def test_a_column_may_be_named_in():
    assert rs.parse("in ~ x").response.name == "in"
    assert rs.parse("y ~ in + log(in) + in:x + sin(x) + z %in% in").terms == [
        "in",
        "log(in)",
        "sin(x)",
        "in:x",
        "z:in",
    ]


@pytest.mark.parametrize(
    "condition", ["g in []", 'g in "a"', 'g not in "a"', "g in [1:3]", "x %in% 1:3", "g == [1, 2]"]
)
def test_another_spelling_is_shown_ours(condition):
    with pytest.raises(rs.FormulaError, match=r'g in \["a", "b"\]'):
        rs.parse(f"y ~ x | where({condition})")


def test_nested_lists_cannot_multiply_the_work():
    with pytest.raises(rs.FormulaError, match="too long"):
        rs.parse("y ~ I(" + "(" * 40 + "x" + " in [0, 1])" * 40 + ")")


RACES = pd.DataFrame({"race": ["black"] * 4 + ["other"] * 4 + ["white"] * 4, "y": np.arange(12.0) ** 2})


@pytest.mark.parametrize(
    "rest",
    [
        '1 | where(race in ["White", "black"])',
        '1 | where(race not in ["White"])',
        '1 | where("White" != race)',
        '1 | where(race != "White") | by(race)',
        'I(race in ["White", "black"])',
    ],
)
def test_a_level_that_no_row_has_brings_one_warning(rest):
    with pytest.warns(rs.RegselWarning) as caught:
        rs.fit(f"y ~ {rest}", RACES)

    assert [str(w.message) for w in caught] == [
        'No row has "White" in the column race. Did you mean "white"?'
    ]


def test_the_near_spelling_is_given_where_no_row_is_left():
    with pytest.raises(rs.DataError, match='Did you mean "white"'):
        rs.fit('y ~ 1 | where(race == "White")', RACES)


@pytest.mark.filterwarnings("error")
def test_a_level_need_not_be_in_every_group_or_chunk():
    import dask.dataframe as dd

    parts = dd.from_pandas(RACES, npartitions=3)

    assert list(rs.fit('y ~ 1 | where(race != "white") | by(race)', RACES)) == ["black", "other"]
    assert rs.fit('y ~ 1 | where(race != "white")', parts).coef.tolist() == pytest.approx([140 / 8])
    with pytest.warns(rs.RegselWarning, match='Did you mean "white"'):
        rs.fit('y ~ 1 | where(race != "whit")', parts)
