import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import regsel_formula as rs


@pytest.fixture
def xy():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 3))
    return x, 1 + x[:, 0] + 2 * x[:, 1] ** 2 + rng.normal(0, 0.3, 90)


@pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
@pytest.mark.parametrize(
    ("formula", "failures"),
    [
        (".", {}),
        (". | select(BIC)", {"check_sample_weight_equivalence_on_dense_data": "n counts rows, not weights"}),
    ],
)
def test_it_passes_scikit_learns_checks(formula, failures):
    check_estimator(rs.RegselRegressor(formula), expected_failed_checks=failures, on_skip=None)
    check_dataframe_column_names_consistency("RegselRegressor", rs.RegselRegressor(formula))


@pytest.mark.parametrize(
    "formula", ["x0 + x2", "~ x0 + x2", "out ~ . - x1", "# a note\n~ x0 + x2  # and more"]
)
def test_it_is_weighted_least_squares_with_or_without_a_left_side(xy, formula):
    x, y = xy
    weights = np.arange(90) % 4
    theirs = LinearRegression().fit(x[:, [0, 2]], y, weights)

    ours = rs.RegselRegressor(formula).fit(x, y, weights)

    np.testing.assert_allclose(ours.predict(x), theirs.predict(x[:, [0, 2]]))


def test_sample_weights_are_no_predictor(xy):
    assert rs.RegselRegressor().fit(*xy, np.arange(90)).result_.terms == ["x0", "x1", "x2"]


def test_cross_validation_in_a_pipeline_agrees_with_polynomial_features(xy):
    ours = make_pipeline(StandardScaler(), rs.RegselRegressor("quad(.)"))
    theirs = make_pipeline(PolynomialFeatures(2), LinearRegression())

    np.testing.assert_allclose(cross_val_score(ours, *xy), cross_val_score(theirs, *xy))


def test_a_grid_search_over_formulas_finds_the_truth(xy):
    formulas = {"formula": [".", "quad(.) | select(BIC)"]}

    search = GridSearchCV(rs.RegselRegressor(), formulas, cv=KFold(3)).fit(*xy)

    assert search.best_estimator_.result_.terms == ["x0", "x1", "x1^2"]


def test_a_fitted_search_pickles_to_the_last_digit_and_clones_unfitted(xy):
    model = rs.RegselRegressor("quad(.) | select(BIC, method=all)").fit(*xy)

    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(xy[0]), model.predict(xy[0]))
    assert not hasattr(clone(model), "result_")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_keeps_its_names_and_categories(library):
    table = library({"g": list("aabb"), "y": [0.0, 1, 0, 1]})
    target = pd.Series([0, 2, 10, 12], index=[3, 2, 1, 0])  # taken by position

    model = rs.RegselRegressor().fit(table, target)

    assert model.result_.coef.to_dict() == pytest.approx({"Intercept": 0, "g[T.b]": 10, "y": 2})
    np.testing.assert_allclose(model.predict(library({"g": ["b"], "y": [3.0]})), [16])


def test_the_column_named_on_the_left_is_no_predictor_and_the_table_is_unchanged(cement):
    before = cement.copy()

    model = rs.RegselRegressor("y ~ .").fit(cement, -cement.y)

    assert model.result_.terms == ["x1", "x2", "x3", "x4"]
    assert (model.predict(cement) < 0).all()
    pd.testing.assert_frame_equal(cement, before)


def test_an_unseen_level_is_an_error_or_nan():
    table, new = pd.DataFrame({"g": list("aabb")}), pd.DataFrame({"g": ["c", "b"]})
    model = rs.RegselRegressor().fit(table, [1, 2, 3, 4])

    with pytest.raises(rs.DataError, match="has not seen"):
        model.predict(new)
    np.testing.assert_allclose(model.set_params(unseen="nan").predict(new), [np.nan, 3.5])


def test_by_fits_and_predicts_each_group_apart():
    table = pd.DataFrame({"g": list("ababab"), "x": [1, 1, 2, 2, 3, 3]})

    model = rs.RegselRegressor("x | by(g)").fit(table, [1, -1, 2, -2, 3, -3])

    np.testing.assert_allclose(model.predict(table.assign(x=5)), [5, -5] * 3)


def test_fit_refuses_a_bad_parameter_and_a_response_of_another_length(xy):
    x, y = xy
    with pytest.raises(ValueError, match="There is no unseen='skip'"):
        rs.RegselRegressor(unseen="skip").fit(x, y)
    with pytest.raises(ValueError, match="y has 89 values, but X has 90 rows"):
        rs.RegselRegressor().fit(x, y[1:])
