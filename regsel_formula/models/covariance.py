"""The covariance of an estimate, from which all its standard errors, limits and tests follow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.arrow import ArrowMatrix
from regsel_formula.linalg.sparse_rows import Matrix, SparseRows, row_squares, written_out
from regsel_formula.models.leverage import CLUSTERED

type Inference = Literal["tests", "errors", "nothing"]


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of a Solution's `effects`. In that orthonormal basis, the classical one is a single number.

    Attributes:
        dispersion: The variance of a row of weight 1: for least squares, the MSE.
        df: Of the t and F distributions that go with it; infinite where the dispersion is known.
        robust, sandwich: For a robust covariance, its kind and its matrix.
        gives: An average of models has errors and limits, but no tests. A lasso has nothing.
    """

    dispersion: float
    df: float
    robust: str | None = None
    sandwich: Floats | ArrowMatrix | None = None
    gives: Inference = "tests"

    @cached_property
    def root(self) -> Floats:
        """Times its transpose, the sandwich. It is empty unless that is a dense matrix."""
        if not isinstance(self.sandwich, np.ndarray) or not np.isfinite(self.sandwich).all():
            return np.zeros((0, 0))
        values, vectors = np.linalg.eigh(self.sandwich)
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))

    def between(self, coordinates: Matrix) -> Floats:
        """The covariance matrix of the combinations of effects that the rows give."""
        columns = written_out(coordinates).T
        return coordinates @ (columns * self.dispersion if self.sandwich is None else self.sandwich @ columns)

    def variances(self, coordinates: Matrix) -> Floats:
        """Its diagonal."""
        if self.gives == "nothing":
            return np.full(len(coordinates), np.nan)
        if self.sandwich is None:
            return row_squares(coordinates) * self.dispersion
        if isinstance(self.sandwich, ArrowMatrix) and isinstance(coordinates, SparseRows):
            found = self.sandwich.forms(coordinates)
        else:
            coordinates = written_out(coordinates)
            found = np.einsum("ij,ij->i", coordinates @ self.sandwich, coordinates)
        if self.robust == CLUSTERED:
            found[found < self.least_variance * row_squares(coordinates)] = np.nan
        return np.maximum(found, 0)  # which only rounding takes below that

    @property
    def least_variance(self) -> float:
        """Below this, a clustered variance is 0 by construction, as that of one cluster's own mean is."""
        assert self.sandwich is not None
        return 1e-13 * max(self.dispersion, float(self.sandwich.trace()))

    @property
    def statistic(self) -> str:
        """The name of an estimate over its standard error."""
        return "t" if self.df < np.inf else "z"

    def quantile(self, level: float) -> float:
        """How many standard errors each side of a two-sided interval has."""
        return float(special.stdtrit(self.df, (1 + level) / 2)) if self.df else np.nan

    def table(self, estimate: Floats, coordinates: Matrix) -> dict[str, Floats]:
        """The columns of a coefficient table, for such combinations."""
        with np.errstate(all="ignore"):
            se = np.where(np.isfinite(estimate), np.sqrt(np.abs(self.variances(coordinates))), np.nan)
            t = estimate / se if self.gives == "tests" else se * np.nan
        margin = self.quantile(0.95) * se
        p_value = 2 * special.stdtr(max(self.df, 1), -np.abs(t))
        limits = {"lower": estimate - margin, "upper": estimate + margin}
        return {"estimate": estimate, "se": se, self.statistic: t, "p_value": p_value, **limits}
