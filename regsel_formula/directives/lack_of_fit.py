"""lack_of_fit: the pure-error F test, over rows that agree on the model's variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.design.residuals import PerRow, Residuals
from regsel_formula.directives.analysis import Finding, as_columns
from regsel_formula.directives.study import Action, Study
from regsel_formula.directives.test import TEST_COLUMNS
from regsel_formula.errors import ModelError
from regsel_formula.language.options import Directive
from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.ftest import FTest

_MOST_STREAMED_GROUPS = 1_000_000


@dataclass(frozen=True, slots=True)
class _Groups:
    """Each group's weight and mean residual, and the sum of squares within groups."""

    patterns: Any
    weights: Floats
    means: Floats
    within: float

    @classmethod
    def of(cls, patterns: Any, weights: Floats, values: Floats, within: float = 0.0) -> "_Groups":
        codes, distinct = pd.factorize(patterns)
        totals = np.bincount(codes, weights).astype(float)
        means = np.bincount(codes, weights * values) / totals
        return cls(distinct, totals, means, within + float(weights @ (values - means[codes]) ** 2))

    def merge(self, other: "_Groups") -> "_Groups":
        if len(self.means) > _MOST_STREAMED_GROUPS:
            raise ModelError(
                f"lack_of_fit cannot stream data with more than {_MOST_STREAMED_GROUPS:,} distinct rows. "
                "Load it into memory, or round the variables."
            )
        return _Groups.of(
            np.append(self.patterns, other.patterns),
            np.append(self.weights, other.weights),
            np.append(self.means, other.means),
            self.within + other.within,
        )


def _group(rows: PerRow) -> _Groups:
    return _Groups.of(
        rows.pattern, np.ones(len(rows.index)) if rows.weights is None else rows.weights, rows.residuals
    )


def lack_of_fit(residuals: Residuals) -> dict[str, Any]:
    fit, groups = residuals.model.fit, residuals.reduce(_group, _Groups.merge, "lack of fit")
    count = len(groups.means)
    if count == fit.n_rows:
        raise ModelError(
            "lack_of_fit needs replicates, and no two rows agree on the model's variables. "
            "Round them so that some do, or test higher powers instead: y ~ x^3 | order()."
        )
    if count <= fit.rank:
        raise ModelError(
            f"The model already fits each of the {count} distinct settings, so it has no lack of fit to test. "
            "Test a smaller model."
        )
    between = float(groups.weights @ groups.means**2)
    test = FTest.of(between, count - fit.rank, groups.within, fit.n_rows - count, fit.floor)
    return {"hypothesis": "no lack of fit"} | vars(test)


def _describe(study: Study, directive: Directive) -> list[Finding]:
    row = lack_of_fit(study.residuals)
    return [Finding("tests", "Lack of fit, against pure error", as_columns([row], TEST_COLUMNS))]


LACK_OF_FIT = Action(
    name="lack_of_fit",
    example="lack_of_fit()",
    help="The pure-error F test, over rows that agree on the model's variables.",
    describe=_describe,
)
