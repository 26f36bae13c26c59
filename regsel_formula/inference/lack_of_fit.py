"""The test of lack of fit: the pure-error F test, over rows that are replicates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.errors import ModelError, listed
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.family import Family
from regsel_formula.models.ftest import FTest
from regsel_formula.models.residuals import Residuals, ResidualTable

_MOST_STREAMED_GROUPS = 1_000_000
# A robust variance of a group's mean would rest on its own few rows, or on none if it has one row.
NOT_ROBUST = (
    "Pure error pools the replicates' variances, so lack_of_fit takes them as equal, even under robust."
)


@dataclass(frozen=True, slots=True)
class _Replicates:
    """Groups of replicate rows: each one's weight and mean residual, and the sum of squares within them."""

    patterns: Any
    weights: Floats
    means: Floats
    within: float

    @classmethod
    def of(cls, patterns: Any, weights: Floats, values: Floats, within: float = 0.0) -> _Replicates:
        codes, distinct = pd.factorize(patterns)
        totals = np.bincount(codes, weights).astype(float)
        means = np.bincount(codes, weights * values) / totals
        return cls(distinct, totals, means, within + float(weights @ (values - means[codes]) ** 2))

    def merge(self, other: _Replicates) -> _Replicates:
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


def only_least_squares(family: Family) -> tuple[str, str]:
    """The cause and the cure."""
    return (
        f"lack_of_fit compares sums of squares, which family({family.name}) does not have.",
        "Test the terms that may be missing instead, as in y ~ x + C(x) | test(C(x)) or y ~ x^3 | order().",
    )


def lack_of_fit(residuals: Residuals, given: Sequence[Variable] = ()) -> dict[str, Any]:
    """Replicates agree on the model's variables, and on those `given`, or else on all the other candidates."""
    (estimate := residuals.estimate).require("test of lack of fit")
    if not estimate.family.is_normal:
        raise ModelError(" ".join(only_least_squares(estimate.family)))
    others = [
        variable for variable in given or residuals.dropped if variable.name not in estimate.layout.variables
    ]
    groups = residuals.reduce(_group, _Replicates.merge, "lack of fit", others)
    count = len(groups.means)
    if count == estimate.n:
        names = [*estimate.layout.variables, *(variable.name for variable in others)]
        cure = "Name fewer in lack_of_fit(...), round" if others and not given else "Round"
        raise ModelError(
            f"lack_of_fit needs replicates, and no two rows agree on {listed(names)}. "
            f"{cure} them so that some do, or test higher powers: y ~ x^3 | order()."
        )
    if count <= estimate.rank:
        raise ModelError(
            f"The model already fits each of the {count} distinct settings, so it has no lack of fit to test. "
            "Test a smaller model."
        )
    between = float(groups.weights @ groups.means**2)
    test = FTest.of(
        between,
        count - estimate.rank,
        groups.within / (estimate.n - count),
        estimate.n - count,
        estimate.floor,
    )
    return {"hypothesis": "no lack of fit"} | test.row(estimate.family) | {"pure_error": groups.within}
