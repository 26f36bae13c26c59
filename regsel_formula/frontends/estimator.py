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
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.families import FAMILIES
from regsel_formula.models.prediction import PredictionOptions
from regsel_formula.result import GroupResults
from regsel_formula.tables.columns import array_of

require("sklearn", "sklearn", "A scikit-learn estimator")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402


class _FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share: from X and y to a table and a formula."""

    def __init__(self, formula: str = ".", *, unseen: str = "error") -> None:
        self.formula = formula
        self.unseen = unseen

    def _outcome(self, y: Any, plan: Plan) -> tuple[Any, str]:
        """The response as numbers, and any directive that the formula needs for it."""
        return y, ""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows with a missing value in a candidate are left out. `sample_weight` is as `weights()`."""
        PredictionOptions(unseen=self.unseen)  # scikit-learn expects fit to refuse a bad parameter
        text = self.formula
        plan = api.parse(f"~ {text}" if isinstance(text, str) and "~" not in text else text)
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. Call fit(X, y)."
            )
        table, text = self._table(X, reset=True), plan.text
        columns = list(table.columns)
        response = _response(plan) or _unused("y", columns)
        if plan.response is None:
            text = f"{response} {text}"
        y, directive = self._outcome(y, plan)
        added, text = {response: _vector(y, "y", table)}, f"{text}\n{directive}"  # past any comment
        if sample_weight is not None:
            weights = _unused("sample_weight", [*columns, response])
            added[weights] = _vector(sample_weight, "sample_weight", table)
            if not added[weights].any():
                raise DataError(
                    "Every sample weight is zero, so there is nothing to fit. Give some rows weight."
                )
            text += f"| weights({weights})"
        if isinstance(table, pd.DataFrame):
            table = table.copy(deep=False)
            for name, values in added.items():
                table[name] = values
        else:
            backend = table.implementation
            table = table.with_columns(narwhals.new_series(n, v, backend=backend) for n, v in added.items())
        self.result_ = api.fit(text.rstrip(), narwhals.to_native(table, pass_through=True))
        for estimate in self._estimates():
            estimate.check_scale("response")
        return self

    def _estimates(self) -> list[Estimate]:
        results = self.result_.values() if isinstance(self.result_, GroupResults) else [self.result_]
        return [result._outcome.estimate for result in results]

    def _predict(self, X: Any) -> Floats:
        """In y's own units."""
        validation.check_is_fitted(self, "result_")
        table = narwhals.to_native(self._table(X, reset=False), pass_through=True)
        return np.array(self.result_.predict(table, unseen=self.unseen, scale="response"))

    def _table(self, X: Any, reset: bool) -> Any:
        """A pandas or narwhals table. Another library's is not converted, which would change its categories."""
        known = getattr(self, "feature_names_in_", None)
        if not reset and isinstance(X, pd.DataFrame) and known is not None and X.columns.tolist() == [*known]:
            return X  # scikit-learn's own check of the names takes as long as a small prediction
        table = X
        if not isinstance(X, pd.DataFrame | np.ndarray):
            table = narwhals.from_native(X, eager_only=True, pass_through=True)
        if isinstance(table, pd.DataFrame | narwhals.DataFrame):
            header = table if table is X else pd.DataFrame(columns=table.columns, index=[0])
            validation.validate_data(self, header, reset=reset, skip_check_array=True)
        else:
            finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
            rules = {"ensure_all_finite": finite, "ensure_min_samples": 2 if reset else 1}
            table = pd.DataFrame(validation.validate_data(self, X, reset=reset, **rules), copy=False)
        names = list(getattr(self, "feature_names_in_", [f"x{at}" for at in range(table.shape[1])]))
        if list(table.columns) == names:
            return table
        if isinstance(table, pd.DataFrame):
            return table.set_axis(names, axis=1)
        return table.rename(dict(zip(table.columns, names, strict=True)))


class RegselRegressor(RegressorMixin, _FormulaEstimator):  # type: ignore[misc]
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

    def predict(self, X: Any) -> Floats:
        """NaN where an input is missing. For intervals, call `result_.predict`."""
        return self._predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class RegselClassifier(ClassifierMixin, _FormulaEstimator):  # type: ignore[misc]
    """As `RegselRegressor`, for two classes. The model is logistic, unless the formula gives another link.

    A table may have gaps, but an array may not.

    Attributes:
        classes_: Sorted. The second is the event, which `result_` knows as 1.

    >>> model = rs.RegselClassifier("x2 | family(binomial, firth=true)").fit(cement, cement.y > 100)
    >>> model.predict(cement[:3]).tolist()
    [False, False, True]
    """

    def _outcome(self, y: Any, plan: Plan) -> tuple[Any, str]:
        for family in plan.named("family"):
            if not FAMILIES[family["name"]].is_binomial or "trials" in family:
                cure = "Write family(binomial), without trials, or use RegselRegressor."
                raise family.error(None, "RegselClassifier models one of two classes for each row.", cure)
        y = validation.column_or_1d(
            validation.check_array(y, dtype=None, ensure_2d=False, input_name="y"), warn=True
        )
        multiclass.check_classification_targets(y)
        self.classes_, events = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            count = "one class" if len(self.classes_) == 1 else f"{len(self.classes_):,} classes"
            cure = "For more than two, wrap the estimator in OneVsRestClassifier."
            raise DataError(f"Only binary classification is supported. y has {count}. {cure}")
        return events, "" if plan.named("family") else "| family(binomial)"

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`; NaN where an input is missing."""
        event = self._predict(X)
        return np.column_stack([1 - event, event])

    def predict(self, X: Any) -> Any:
        """The more probable class. A row with a missing input has none, and is refused."""
        event = self._predict(X)
        if len(unknown := np.flatnonzero(np.isnan(event))):
            raise DataError(
                f"Row {unknown[0]} has a missing value (NaN) or an unseen level, so it has no class. "
                "Fill it in, or call predict_proba, which gives NaN there."
            )
        return self.classes_[(event > 0.5).astype(np.intp)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _response(plan: Plan) -> str | None:
    """The name on the left side, which stands for y."""
    if plan.response and len(plan.response.columns) > 1:
        raise plan.response.node.error(
            "scikit-learn scores predictions against y, so the left side can use no other column.",
            "Work it out beforehand, and pass that as y.",
        )
    return plan.response.columns[0] if plan.response else None


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _vector(values: Any, name: str, table: Any) -> Floats:
    """By position, as scikit-learn has it, whatever the index of a Series."""
    values = array_of(values) if isinstance(values, pd.Series) else values  # which is far quicker to check
    vector = validation.column_or_1d(values, dtype=float, warn=True)
    validation.assert_all_finite(vector, input_name=name)
    if len(vector) != len(table):
        raise DataError(
            f"{name} has {len(vector):,} values, but X has {len(table):,} rows. Give one for each row."
        )
    return np.asarray(vector)
