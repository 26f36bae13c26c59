"""The test of lack of fit: the pure-error F test, over rows that agree on the model's variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.ftest import FTest
from regsel_formula.models.residuals import Residuals, ResidualTable

_MOST_STREAMED_GROUPS = 1_000_000


@dataclass(frozen=True, slots=True)
class _Replicates:
    """Groups of replicate rows: each one's weight and mean residual, and the sum of squares within them."""

    patterns: Any
    weights: Floats
    means: Floats
    within: float

    @classmethod
    def of(cls, patterns: Any, weights: Floats, values: Floats, within: float = 0.0) -> "_Replicates":
        codes, distinct = pd.factorize(patterns)
        totals = np.bincount(codes, weights).astype(float)
        means = np.bincount(codes, weights * values) / totals
        return cls(distinct, totals, means, within + float(weights @ (values - means[codes]) ** 2))

    def merge(self, other: "_Replicates") -> "_Replicates":
        if len(self.means) > _MOST_STREAMED_GROUPS:
            raise ModelError(
                f"lack_of_fit cannot stream data with more than {_MOST_STREAMED_GROUPS:,} distinct rows. "
                "Load it into memory, or round the variables."
            )
        return _Replicates.of(
            np.append(self.patterns, other.patterns),
            np.append(self.weights, other.weights),
            np.append(self.means, other.means),
            self.within + other.within,
        )


def _group(rows: ResidualTable) -> _Replicates:
    return _Replicates.of(
        rows.pattern, np.ones(len(rows.index)) if rows.precision is None else rows.precision, rows.residuals
    )


def lack_of_fit(residuals: Residuals) -> dict[str, Any]:
    estimate, groups = residuals.estimate, residuals.reduce(_group, _Replicates.merge, "lack of fit")
    count = len(groups.means)
    if count == estimate.n:
        raise ModelError(
            "lack_of_fit needs replicates, and no two rows agree on the model's variables. "
            "Round them so that some do, or test higher powers instead: y ~ x^3 | order()."
        )
    if count <= estimate.rank:
        raise ModelError(
            f"The model already fits each of the {count} distinct settings, so it has no lack of fit to test. "
            "Test a smaller model."
        )
    between = float(groups.weights @ groups.means**2)
    test = FTest.of(between, count - estimate.rank, groups.within, estimate.n - count, estimate.floor)
    return {"hypothesis": "no lack of fit"} | vars(test)
