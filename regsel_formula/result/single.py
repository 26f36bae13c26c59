"""The result of one analysis."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from regsel_formula.directives import new_data
from regsel_formula.directives.analysis import Analysis
from regsel_formula.directives.select_tables import step_columns
from regsel_formula.errors import DataError, ModelError, RegselError, RegselWarning, suggest
from regsel_formula.inference import anova, diagnostics, hypotheses, lack_of_fit
from regsel_formula.language.equations import read_hypothesis
from regsel_formula.language.parser import parse_arguments
from regsel_formula.models.ftest import test_columns
from regsel_formula.models.prediction import PredictionOptions, predict
from regsel_formula.models.residuals import Residuals
from regsel_formula.models.testing import Tester
from regsel_formula.report.outline import outline
from regsel_formula.report.sections import Section
from regsel_formula.result.boundary import (
    frame,
    joined,
    labels,
    numbers,
    on_one_blas_thread,
    read_table,
    row,
    warn,
)
from regsel_formula.result.coefficients import WithCoefficients
from regsel_formula.result.held_out import HeldOutScores, Stability
from regsel_formula.result.margins import WithMargins
from regsel_formula.tables.model import Table


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Result(WithCoefficients, WithMargins):
    """A chosen and fitted model, and the record of how it was chosen.

    >>> result = rs.fit("y ~ (x1+x2+x3)^2 | select(Cp, method=backward)", cement)
    >>> result.formula
    'y ~ x1 + x2'
    """

    _outcome: Analysis

    def _sections(self) -> Iterable[Section]:
        return outline(self._outcome)

    @property
    def formula(self) -> str:
        """The final model. Fitted to the same rows, it gives the same coefficients."""
        return self._outcome.formula

    @property
    def terms(self) -> list[str]:
        """The final model's terms, without the intercept."""
        return self._outcome.terms

    @property
    def candidates(self) -> list[str]:
        """All the formula's terms."""
        return list(self._outcome.candidates)

    @property
    def criteria(self) -> dict[str, float]:
        """n, p, SSE, MSE, R2, adjR2, Cp, AIC, AICc, BIC and PRESS.

        For a generalized model: n, p, deviance, null_deviance, loglik, AIC, AICc, BIC, and any theta or dispersion.
        """
        return dict(self._outcome.criteria)

    @property
    def fitted(self) -> pd.Series:
        """The fitted values, on the index of the rows used."""
        rows = self._rows("fitted").table
        return pd.Series(rows.fitted, rows.index, name="fitted", copy=True)

    @property
    def residuals(self) -> pd.Series:
        """Observed less fitted, unweighted, on the index of the rows used."""
        rows = self._rows("residuals").table
        return pd.Series(rows.residuals, rows.index, name="residuals", copy=True)

    @property
    def steps(self) -> pd.DataFrame:
        """Each move of a stepping search, its partial F or likelihood-ratio test, and the criterion after it."""
        return self._stacked("steps", step_columns(self._outcome.estimate.family))

    @property
    def subsets(self) -> pd.DataFrame:
        """The models that the last exact search listed: `terms`, and every criterion."""
        found = self._outcome.tables_of("subsets")
        return frame(found[-1].in_full() if found else {"terms": []})

    @property
    def proven(self) -> bool | None:
        """Whether the exact search finished in time; None if there was none."""
        found = self._outcome.tables_of("subsets")
        exact = [table for table in found if table.facts["method"] != "lasso"]
        return all(table.facts["proven"] for table in exact) if exact else None

    @property
    def gap(self) -> float | None:
        """By how much, at most, the optimum beats the best model that the last exact `select` found.

        It is in the criterion's units: 0 for a proven search, and None if there was none.
        """
        found = [table.facts for table in self._outcome.tables_of("subsets")]
        exact = [facts for facts in found if facts["method"] not in ("lasso", "average")]
        # Format version 1 has no gap.
        return float(exact[-1].get("gap", 0 if exact[-1]["proven"] else "nan")) if exact else None

    @property
    def tests(self) -> pd.DataFrame:
        """The tests that `test`, `order` and `lack_of_fit` made."""
        return self._stacked("tests", ["hypothesis", *test_columns(self._outcome.estimate.family)])

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that the formula's directives made, by kind; a second of one kind is `kind_2`."""
        return {name: frame(table.in_full()) for name, table in self._outcome.named_tables.items()}

    @property
    def validation(self) -> Validation | None:
        """What the `validate` directive found, or the validation file of a command; otherwise None."""
        found = self._outcome.tables_of("validation", "calibration", "refit", "fold_terms")
        starts = [at for at, table in enumerate(found) if table.kind == "validation"]
        return Validation(found[starts[-1] :]) if starts else None

    @property
    def stability(self) -> Stability | None:
        """What the `stability` directive found; None without one."""
        found = self._outcome.tables_of(
            "stability_terms", "stability_models", "stability_coef", "stability_draws"
        )
        return Stability(found) if found else None

    @on_one_blas_thread
    def test(self, hypothesis: str) -> pd.Series:
        """The F or likelihood-ratio test that these terms are zero, or of these equations in the coefficients.

        >>> result = rs.fit("y ~ .", cement)
        >>> result.test("x3, x4").df, result.test("x1 == 2*x2").df
        (2, 1)
        """
        return row(
            hypotheses.test(self._tester(), [read_hypothesis(node) for node in parse_arguments(hypothesis)])
        )

    @on_one_blas_thread
    def lack_of_fit(self, *variables: str) -> pd.Series:
        """The pure-error F test. Replicates agree on all the formula's variables, or on these and the model's.

        >>> rs.fit("y ~ x1", cement).lack_of_fit().df_resid
        6
        """
        known = self._outcome.estimate.encoder.variables
        by_name = {variable.column: variable for variable in known.values()} | dict(known)
        for name in (name for name in variables if name not in by_name):
            cure = "For another column, ask in the formula: ... | lack_of_fit(column)."
            raise ModelError(
                f'"{name}" is not a variable of the formula. {suggest(str(name), known, "variables")} {cure}'
            )
        if self._outcome.estimate.covariance.robust:
            warnings.warn(lack_of_fit.NOT_ROBUST, RegselWarning, stacklevel=3)
        return row(lack_of_fit.lack_of_fit(self._rows("lack_of_fit"), [by_name[name] for name in variables]))

    @on_one_blas_thread
    def anova(self, type: int = 1) -> pd.DataFrame:
        """Sequential (1), marginal (2) or partial (3) sums of squares, or deviances.

        >>> rs.fit("y ~ x1 + x2", cement).anova().SS.round(1).to_dict()
        {'x1': 1450.1, 'x2': 1207.8, 'Residuals': 57.9}
        """
        if type not in tuple(anova.TYPES):
            raise RegselError(f"There is no anova of type {type!r}. Give 1, 2 or 3.")
        table = dict(anova.anova(self._tester(), type))
        return pd.DataFrame(index=pd.Index(table.pop("term"), name="term"), data=table)

    @on_one_blas_thread
    def influence(self, dfbetas: bool | None = None) -> pd.DataFrame:
        """Each row's `leverage`, `studentized` deleted residual, Cook's distance `cooks`, and `dffits`.

        A column such as `dfbetas_x` follows for each coefficient, unless those are too many to give unasked.

        >>> int(rs.fit("y ~ x1 + x2", cement).influence().leverage.idxmax())
        9
        """
        (estimate := self._outcome.estimate).require("leverages")
        rows, names = self._rows("influence"), estimate.layout.names
        table = diagnostics.influence(rows)
        if dfbetas or (dfbetas is None and len(names) <= 200 and len(names) * estimate.n <= 2**24):
            try:
                table |= dict(
                    zip((f"dfbetas_{name}" for name in names), diagnostics.dfbetas(rows).T, strict=True)
                )
            except DataError as error:
                if dfbetas:
                    raise
                warn([f"DFBETAS is left out. {error}"], depth=3)
        return numbers(table, rows.table.index)

    @on_one_blas_thread
    def breusch_pagan(self, studentize: bool = True) -> pd.Series:
        """The test that the variance does not change with the model's terms: Koenker's form, or else the original.

        >>> rs.fit("y ~ x1 + x2", cement).breusch_pagan().df
        2
        """
        return row(diagnostics.breusch_pagan(self._rows("breusch_pagan"), studentize))

    @on_one_blas_thread
    def vif(self) -> pd.Series:
        """Each term's variance inflation factor. Of several columns it is the GVIF, which grows with their count.

        >>> rs.fit("y ~ .", cement).vif().round().tolist()
        [38.0, 254.0, 47.0, 283.0]
        """
        estimate = self._outcome.estimate
        name = "GVIF" if any(len(own) > 1 for own in estimate.layout.coef_columns) else "VIF"
        return pd.Series(diagnostics.vif(estimate), labels(self.terms), name=name, dtype=float)

    def predict(
        self,
        data: object,
        interval: str | None = None,
        level: float = 0.95,
        *,
        unseen: str = "error",
        weight: float | None = None,
        scale: str | None = None,
        **options: Any,
    ) -> pd.Series | pd.DataFrame:
        """One prediction for each row, NaN where an input is missing. One row may be a Series or a dict of values.

        With `interval="confidence"` or `"prediction"`, the columns `fit`, `lower` and `upper`. A level that
        the model has not seen is an error, or NaN with `unseen="nan"`. After `weights()`, a prediction
        interval uses each row's own weight, or the one `weight` given. A generalized model gives probabilities
        or rates, or with `scale="link"` the linear predictor. After `log(y)` and the like, `scale="response"`
        gives the mean of y itself. `options` are those of `rs.fit`.

        >>> rs.fit("y ~ x1 + x2", cement).predict({"x1": [10], "x2": [50]}).round(1).tolist()
        [100.4]
        """
        chosen = PredictionOptions(interval, level, unseen, weight, scale)
        return joined(self._predictions(read_table(data, options), chosen), self._scale(scale))

    def _predictions(self, table: Table, options: PredictionOptions) -> Iterator[pd.DataFrame]:
        return predict(self._outcome.estimate, table, options)

    @on_one_blas_thread
    def validate(self, data: object, **options: Any) -> Validation:
        """Score the model on newly collected data, and fit its terms to that data alone.

        >>> rs.fit("y ~ x1 + x2", cement[:8]).validate(cement[8:]).n
        5
        """
        tables = new_data.validate_on(self._outcome, read_table(data, options))
        warn((text for table in tables for text in table.warnings), depth=2)
        return Validation(tables)

    def _tester(self) -> Tester:
        (estimate := self._outcome.estimate).require("tests")
        if not (self._outcome.likelihood or estimate.family.is_normal or estimate.covariance.robust):
            warn(
                [
                    "A saved model holds no rows to fit again, so this is a Wald test. For one by the "
                    "likelihood ratio, put test(...) or anova() in the formula."
                ],
                depth=3,
            )
        return Tester.of(estimate, self._outcome.likelihood)

    def _rows(self, wanted: str) -> Residuals:
        if self._outcome.residuals is None:
            raise ModelError(
                f"A saved model holds no rows, so it has no {wanted}. Use predict(data), or fit it again."
            )
        return self._outcome.residuals

    def _stacked(self, kind: str, columns: Sequence[str]) -> pd.DataFrame:
        tables = [frame(table.columns) for table in self._outcome.tables_of(kind)]
        filled = [table for table in tables if len(table)] or tables or [pd.DataFrame(columns=list(columns))]
        return pd.concat(filled, ignore_index=True) if len(filled) > 1 else filled[0]


class Validation(HeldOutScores):
    """How well a model predicts rows that had no part in choosing or fitting it.

    >>> validation = rs.fit("y ~ . | select(BIC) | validate(folds=5)", cement).validation
    >>> validation.mspr < validation.mspr_null
    True
    """

    __slots__ = ()

    @property
    def model(self) -> Result | None:
        """For a single split, the result on the training rows."""
        return Result(models["model"]) if (models := self._outcome[0].models) else None

    @property
    def refit(self) -> Result | None:
        """For a single split, the same terms fitted to the held-out rows: its p-values allow for the search."""
        return Result(models["refit"]) if (models := self._outcome[0].models) else None
