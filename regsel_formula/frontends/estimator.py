"""A formula as a scikit-learn estimator."""

from collections.abc import Container
from typing import Any, Self

import narwhals
import numpy as np
import pandas as pd

from regsel_formula import api
from regsel_formula.errors import DataError, require
from regsel_formula.language.plan import Plan
from regsel_formula.linalg.arrays import Floats

require("sklearn", "sklearn", "RegselRegressor")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils import validation  # noqa: E402


class RegselRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Chooses and fits a model in every `fit`, so cross-validation allows for the search.

    Parameters:
        formula: As for `rs.fit`, but the left side, and the ~, may be omitted: the response is `y`. The
            columns of an array are x0, x1, ...; a table keeps its names and its categories.
        unseen: What a level that `fit` did not see predicts: "error" or "nan".

    Attributes:
        result_: The Result, with the chosen terms, coefficients, summary and plots.

    >>> model = rs.RegselRegressor("(x1+x2+x3)^2 | select(Cp, method=backward)")
    >>> model.fit(cement.drop(columns="y"), cement.y).result_.formula
    'y ~ x1 + x2'
    """

    def __init__(self, formula: str = ".", *, unseen: str = "error") -> None:
        self.formula = formula
        self.unseen = unseen

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows with a missing value in a candidate are left out. `sample_weight` is as `weights()`."""
        text = self.formula
        plan = api.parse(f"~ {text}" if isinstance(text, str) and "~" not in text else text)
        if y is None:
            raise DataError(
                "RegselRegressor requires y to be passed, but the target y is None. Call fit(X, y)."
            )
        table, text = self._table(X, reset=True), plan.text
        columns = list(table.columns)
        response = _response(plan) or _unused("y", columns)
        if plan.response is None:
            text = f"{response} {text}"
        added = {response: _vector(y, "y", table)}
        if sample_weight is not None:
            weights = _unused("sample_weight", [*columns, response])
            added[weights] = _vector(sample_weight, "sample_weight", table)
            if not added[weights].any():
                raise DataError(
                    "Every sample weight is zero, so there is nothing to fit. Give some rows weight."
                )
            text += f"\n| weights({weights})"  # on a line of its own, past any comment
        if isinstance(table, pd.DataFrame):
            table = table.copy(deep=False)
            for name, values in added.items():
                table[name] = values
        else:
            backend = table.implementation
            table = table.with_columns(narwhals.new_series(n, v, backend=backend) for n, v in added.items())
        self.result_ = api.fit(text, narwhals.to_native(table, pass_through=True))
        return self

    def predict(self, X: Any) -> Floats:
        """NaN where an input is missing. For intervals, call `result_.predict`."""
        validation.check_is_fitted(self, "result_")
        table = narwhals.to_native(self._table(X, reset=False), pass_through=True)
        return np.array(self.result_.predict(table, unseen=self.unseen))

    def _table(self, X: Any, reset: bool) -> Any:
        """A pandas or narwhals table. Another library's is not converted, which would change its categories."""
        table = X
        if not isinstance(X, pd.DataFrame | np.ndarray):
            table = narwhals.from_native(X, eager_only=True, pass_through=True)
        if isinstance(table, pd.DataFrame | narwhals.DataFrame):
            header = table if table is X else pd.DataFrame(columns=table.columns, index=[0])
            validation.validate_data(self, header, reset=reset, skip_check_array=True)
        else:
            rules = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
            table = pd.DataFrame(validation.validate_data(self, X, reset=reset, **rules), copy=False)
        names = list(getattr(self, "feature_names_in_", [f"x{at}" for at in range(table.shape[1])]))
        if list(table.columns) == names:
            return table
        if isinstance(table, pd.DataFrame):
            return table.set_axis(names, axis=1)
        return table.rename(dict(zip(table.columns, names, strict=True)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _response(plan: Plan) -> str | None:
    if plan.response and not plan.response.column:
        raise plan.response.node.error(
            "scikit-learn scores predictions against y as it is, so the left side cannot transform it.",
            "Leave it out, and use TransformedTargetRegressor.",
        )
    return plan.response.column if plan.response else None


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _vector(values: Any, name: str, table: Any) -> Floats:
    """By position, as scikit-learn has it, whatever the index of a Series."""
    array = validation.check_array(values, dtype=float, ensure_2d=False, input_name=name)
    vector = validation.column_or_1d(array, warn=True)
    validation.check_consistent_length(range(len(table)), vector)
    return np.asarray(vector)
