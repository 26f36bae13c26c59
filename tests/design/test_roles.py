"""No column leaves the candidates, and no name is read as an operation, without a word."""

import numpy as np
import pytest
from oracle import mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


@pytest.fixture
def data():
    return mixed(1)[["y", "x", "u", "h"]].assign(two=np.arange(80) % 2, k=np.arange(80) % 4)


@pytest.mark.parametrize(
    ("directive", "column"),
    [
        ("weights(u)", "u"),
        ("by(k)", "k"),
        ("validate(folds=k)", "k"),
        ("select(CV, folds=k)", "k"),
        ('validate(holdout=h == "no")', "h"),
        ("validate(holdout=two == 1)", "two"),
        ("validate(holdout=not two)", "two"),
        ("weights(u) | validate(holdout=u > 9)", "u"),
    ],
)
def test_the_dot_leaves_out_a_column_with_a_role_and_says_so(data, directive, column):
    result = rs.fit(f"y ~ . | {directive}", data)

    assert set((result[0] if "by" in directive else result).candidates) == set(data) - {"y", column}
    assert f'"." leaves out {column}, for ' in result.summary()


@pytest.mark.parametrize(
    "directive",
    ["weights(1/u^2)", "by(u > 10)", "validate(folds=u > 10)", 'validate(holdout=u > 9 and h == "no")'],
)
def test_the_formula_must_say_whether_a_column_inside_an_expression_is_a_predictor(data, directive):
    def candidates(right_side):
        result = rs.fit(f"y ~ {right_side} | {directive}", data)
        return (result[True] if "by" in directive else result).candidates

    with pytest.raises(rs.FormulaError, match=r"Write \. \+ u .* or \. - u"):
        candidates(".")
    assert "u" in candidates(". + u") and "u" not in candidates(". - u")


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("x-u", "y ~ x-u"),
        ("x - u", "y ~ x - u"),
        ("x-1", "y ~ u + x-1"),
        ("x/u", "y ~ k + x/u:h"),
        ("x*u", "y ~ x*u"),
        ("x+u", "y ~ quad(x+u)"),
        ("x-u", "x-u ~ k"),
        ("x-u", "y ~ log(x-u)"),
        ("x-u", "y ~ k | where(x-u < 0)"),
        ("log(u)-x", "y ~ log(u)-x"),
        ("pre-post", "y ~ pre-post"),
    ],
)
def test_a_column_typed_without_the_backticks_that_it_needs_is_refused(data, name, formula):
    with pytest.raises(rs.FormulaError, match="backticks") as caught:
        rs.fit(formula, data.assign(**{name: 1.0}))

    assert f"`{name}`" in str(caught.value)


def test_the_operation_can_still_be_written_and_its_formula_fitted_again(data):
    data = data.assign(**{"x-u": data.k**2, "x/u": 1.0, "x + u": 2.0, "xx-u": 3.0})

    result = rs.fit("y ~ `x-u` + I(x - u) + I(x/u) + x + u - u", data)

    assert rs.fit(result.formula, data).terms == result.terms == ["x-u", "I(x - u)", "I(x/u)", "x"]


def test_a_factor_too_large_for_memory_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 2**30}))

    with pytest.raises(rs.DataError, match=r"8,999 of them for C\(g\).*1\.1 GB is free"):
        rs.fit("y ~ C(g) | lasso()", {"y": np.arange(18_000.0), "g": np.arange(18_000) % 9000})
