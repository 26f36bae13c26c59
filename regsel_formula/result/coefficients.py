"""What a result says about its coefficients."""

from typing import Any

import pandas as pd
from formulaic import ModelSpec

from regsel_formula.design.materializer import design_matrix, public_spec
from regsel_formula.directives.analysis import Analysis
from regsel_formula.errors import ModelError
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.prediction import PredictionOptions
from regsel_formula.report.comparison import ComparedModel, SideBySide
from regsel_formula.report.paper_table import PaperTable, paper_table
from regsel_formula.result.boundary import frame, labels, numbers, read_table, warn
from regsel_formula.result.comparison import Exportable, table_options
from regsel_formula.result.story import Savable
from regsel_formula.tables.model import Level


class WithCoefficients(Savable, Exportable):
    """A result of one model. After `lasso` or `average`, a term that is left out has coefficients of zero."""

    __slots__ = ()
    _outcome: Analysis

    @property
    def _estimate(self) -> Estimate:
        return self._outcome.estimate.with_zeros

    def _table(self, **options: Any) -> PaperTable:
        show = {"tests": ["se", "limits", "p"], "errors": ["se", "limits"], "nothing": []}
        chosen = table_options({"show": show[self._outcome.estimate.covariance.gives]}, options)
        overall = None if self._outcome.has_chosen else self._outcome.overall
        return paper_table(
            SideBySide({"": ComparedModel.of(self._outcome)}), chosen, spread=True, overall=overall
        )

    @property
    def centers(self) -> dict[str, float]:
        """The center of each centered variable among the candidates."""
        return dict(self._estimate.encoder.centers)

    @property
    def coef(self) -> pd.Series:
        """The coefficients, of centered variables where there are centers. NaN where aliased."""
        estimate = self._estimate
        return pd.Series(estimate.coef, labels(estimate.layout.names), name="estimate", copy=True)

    @property
    def raw_coef(self) -> pd.Series:
        """The same surface, multiplied out in the data's own units."""
        return pd.Series(self._estimate.raw_coef, name="estimate", dtype=float)

    @property
    def coef_table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `se`, `t` or `z`, `p_value`, and 95% limits `lower` and `upper`."""
        (estimate := self._estimate).require("standard errors or p-values, only coef", "errors")
        return numbers(estimate.coef_table, labels(estimate.layout.names))

    def selective(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, with a `p_value` and 95% limits `lower` and `upper` that allow for the search.

        `attrs["method"]` is "conditional", "simultaneous" or "none"; without a search it is "textbook".

        >>> rs.fit("y ~ . | select(BIC)", cement).selective().attrs["method"]
        'conditional'
        """
        (analysis := self._outcome).estimate.require("p-values")
        if not analysis.selective and analysis.has_chosen:
            raise ModelError(
                "A model saved in format version 1 has nothing that allows for its search. Fit it again."
            )
        if not analysis.selective:
            table, method = self.coef_table[["estimate", "p_value", "lower", "upper"]], "textbook"
        else:
            found = analysis.selective()
            table = numbers(found.columns, labels(analysis.estimate.layout.names))
            method = found.facts["method"]
            warn(found.notes if method == "none" else (), depth=2)
        table.attrs["method"] = method
        return table

    @property
    def ratios(self) -> pd.DataFrame:
        """Under a logit or log link, each coefficient's odds or rate `ratio`, with 95% limits `lower` and `upper`."""
        estimate = self._estimate
        if not estimate.family.ratio:
            raise ModelError(
                f"Coefficients are ratios only under a logit or log link, "
                f"and this model's is {estimate.family.link.name}. Use coef_table."
            )
        return numbers(estimate.ratios, labels(estimate.layout.names[estimate.layout.intercept :]))

    @property
    def boxcox(self) -> pd.Series | None:
        """After `boxcox(y)`, the estimated `power`, and its 95% limits `lower` and `upper`."""
        found = self._outcome.tables_of("boxcox")
        return frame(found[0].columns).iloc[0].rename("boxcox") if found else None

    @property
    def event(self) -> Level | None:
        """The class whose probability is modelled, if the response is categorical."""
        return classes[1] if (classes := self._estimate.encoder.coding.classes) else None

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients; under `robust`, the robust one."""
        (estimate := self._estimate).require("covariance", "errors")
        return pd.DataFrame(estimate.vcov, labels(estimate.layout.names), labels(estimate.layout.names))

    @property
    def model_spec(self) -> ModelSpec:
        """The final model's formulaic ModelSpec. Its `get_model_matrix` encodes raw rows."""
        return public_spec(self._estimate.encoder)

    def design_matrix(self, data: object, *, unseen: str = "error", **options: Any) -> pd.DataFrame:
        """The columns that `coef` multiplies, for any rows. Gaps and new levels are treated as in `predict`.

        >>> rs.fit("y ~ x1^2", cement).design_matrix({"x1": [10]}).round(2).to_dict("records")
        [{'Intercept': 1.0, 'x1': 2.54, 'x1^2': 6.44}]
        """
        return design_matrix(
            self._estimate.encoder, read_table(data, options), PredictionOptions(unseen=unseen).unseen
        )

    @property
    def inclusion(self) -> pd.Series | None:
        """After `average`, the summed weight of the models that have each term."""
        if not (found := self._outcome.tables_of("inclusion")):
            return None
        weights = dict(zip(found[-1].columns["term"], found[-1].columns["inclusion"], strict=True))
        return pd.Series(
            {term: weights[term] for term in self._outcome.candidates if term in weights},
            name="inclusion",
            dtype=float,
        )

    @property
    def penalty(self) -> float | None:
        """After `lasso`, the penalty used."""
        found = self._outcome.tables_of("lasso")
        return float(found[-1].facts["penalty"]) if found else None
