"""What validating and resampling a model find."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.errors import ModelError
from regsel_formula.report.sections import Section, table_sections
from regsel_formula.result.boundary import frame
from regsel_formula.result.story import Printable


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Tables(Printable):
    """A result that is some tables, and no model."""

    _outcome: Sequence[ResultTable]

    def _sections(self) -> Iterable[Section]:
        return table_sections(self._outcome)

    def _shares(self, kind: str) -> pd.Series | None:
        tables = (table.columns for table in self._outcome if table.kind == kind)
        return next(
            (pd.Series(table["share"], table["term"], name="share", dtype=float) for table in tables), None
        )


class HeldOutScores(Tables):
    """The figures of a Validation."""

    __slots__ = ()

    @property
    def mspr(self) -> float:
        """The mean squared prediction error: unweighted, and pooled over the held-out rows.

        For a binary response it is the Brier score.
        """
        return float(self._outcome[0].facts["mspr"])

    @property
    def rmse(self) -> float:
        """The root of `mspr`."""
        return math.sqrt(self.mspr)

    @property
    def mae(self) -> float:
        """The mean absolute error. NaN in a file of format version 1, as is `slope`."""
        return float(self._outcome[0].facts.get("mae", math.nan))

    @property
    def r2(self) -> float:
        """1 - mspr / mspr_null. Below 0, the model predicts worse than the mean."""
        return 1 - self.mspr / self.mspr_null if self.mspr_null else math.nan

    @property
    def slope(self) -> float:
        """Of the held-out responses on their predictions; in a generalized model, on the link's scale.

        It is 1 for a calibrated model, and below 1 for one whose predictions are too extreme.
        """
        return float(self._outcome[0].facts.get("slope", math.nan))

    @property
    def predictions(self) -> pd.DataFrame:
        """`observed` and `fit` for each held-out row, on its own index. Repeats follow one another."""
        if not (predictions := self._outcome[0].predictions):
            raise ModelError("A saved result holds no rows, so it has no predictions. Validate it again.")
        return predictions()

    @property
    def mspr_full(self) -> float:
        """The same with all the candidates, and no selection."""
        return float(self._outcome[0].facts["mspr_full"])

    @property
    def mspr_null(self) -> float:
        """The same for the mean alone."""
        return float(self._outcome[0].facts["mspr_null"])

    @property
    def mspr_response(self) -> float:
        """As `mspr`, but where the left side transforms the response, in that response's own units."""
        return float(self._outcome[0].facts.get("mspr_response", self.mspr))

    @property
    def deviance(self) -> float:
        """The mean deviance of a held-out row. For least squares, that is `mspr`."""
        return float(self._outcome[0].facts.get("deviance", self.mspr))

    @property
    def deviance_full(self) -> float:
        """The same with all the candidates."""
        return float(self._outcome[0].facts.get("deviance_full", self.mspr_full))

    @property
    def deviance_null(self) -> float:
        """The same for the mean alone."""
        return float(self._outcome[0].facts.get("deviance_null", self.mspr_null))

    @property
    def auc(self) -> float | None:
        """For a binomial model, the area under the ROC curve of all the held-out probabilities together."""
        return self._outcome[0].facts.get("auc")

    @property
    def calibration(self) -> pd.DataFrame | None:
        """For a binomial model, the `predicted` and `observed` shares of events in bins of `n` trials."""
        return next((frame(table.columns) for table in self._outcome if table.kind == "calibration"), None)

    @property
    def n(self) -> int:
        """How many predictions were scored."""
        return int(self._outcome[0].facts["n"])

    @property
    def left_out(self) -> int:
        """How many of those had a level or a cell that their training part lacked. They are scored too."""
        return int(self._outcome[0].facts["left_out"])

    @property
    def terms(self) -> pd.Series | None:
        """The share of the folds that chose each term; None without folds or a search."""
        return self._shares("fold_terms")


class Stability(Tables):
    """How often each term and each model is chosen on bootstrap samples.

    >>> stability = rs.fit("y ~ x1 + x2 | select(BIC) | stability(reps=20)", cement).stability
    >>> float(stability.terms["x2"])
    1.0
    """

    __slots__ = ()

    @property
    def terms(self) -> pd.Series:
        """Each candidate's share of the samples, the largest first."""
        return self._shares("stability_terms")

    @property
    def models(self) -> pd.DataFrame:
        """Each model's `terms` and `share`, the most frequent first."""
        return frame(self._outcome[1].columns)

    @property
    def coef(self) -> pd.DataFrame:
        """Each coefficient in the `full` model and the chosen one, and its spread; the most often chosen first."""
        return self._table("stability_coef").set_index("coefficient").rename_axis(None)

    @property
    def draws(self) -> pd.DataFrame:
        """A row of coefficients for each sample, on the centers of all the rows: 0 where a term was not chosen."""
        return self._table("stability_draws")

    def _table(self, kind: str) -> pd.DataFrame:
        for table in (table for table in self._outcome if table.kind == kind):
            return frame(table.columns)
        raise ModelError("A file of format version 1 holds no coefficients of the samples. Fit it again.")
