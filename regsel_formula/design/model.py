"""A fitted model: its coefficients, and any combination of them with its uncertainty."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from regsel_formula.design.blueprint import Blueprint
from regsel_formula.design.recoding import multiply_out, recenter
from regsel_formula.linalg.absorbed import AbsorbedProjection
from regsel_formula.linalg.arrays import Floats, Ints, positions
from regsel_formula.linalg.lapack import times_upper
from regsel_formula.linalg.rfactor import RFactor
from regsel_formula.linalg.solution import Solution


@dataclass(frozen=True, eq=False)
class Model:
    """It holds no rows.

    Attributes:
        fit: Of the columns centered at the blueprint's anchors.
        mean: Of the response less any offset: what predicts without any term.
        sandwich: For robust errors, the covariance of `fit.effects`.
    """

    blueprint: Blueprint
    fit: Solution
    mean: float
    mean_weight: float
    sandwich: Floats | None = None

    @classmethod
    def of(cls, blueprint: Blueprint, triangle: RFactor) -> "Model":
        mean_weight = float(triangle.r[0, 0] ** 2 / triangle.n_rows)
        return cls(blueprint, triangle.fit(blueprint.layout.columns), float(triangle.means[-1]), mean_weight)

    @cached_property
    def reported(self) -> Solution:
        """The fit of the columns that the coefficients belong to."""
        blueprint = self.blueprint
        if blueprint.anchors == blueprint.centers:
            return self.fit
        r = recenter(self.padded(self.fit.r), blueprint.layout, blueprint.anchors, blueprint.centers)
        return replace(self.fit, r=r[:, blueprint.layout.first :])

    def padded(self, r: Floats) -> Floats:
        """With a column 0 even if there is no intercept, as the layout counts."""
        return r if self.blueprint.layout.intercept else np.column_stack([np.zeros(len(r)), r])

    @cached_property
    def blocks(self) -> list[Ints]:
        """Each term's positions among the coefficients."""
        layout = self.blueprint.layout
        return [block - layout.first for block in layout.blocks]

    @cached_property
    def coef(self) -> Floats:
        return np.where(self.fit.kept, self.reported.coef, np.nan)

    @property
    def aliased(self) -> list[str]:
        """The names of the coefficients that are NaN."""
        return [self.blueprint.layout.names[column] for column in positions(~self.fit.kept)]

    @property
    def raw_coef(self) -> dict[str, float]:
        return multiply_out(self.coef, self.blueprint.layout, self.blueprint.centers)

    @cached_property
    def coef_table(self) -> dict[str, Floats]:
        return self.inference(self.coef, self.reported.inverse)

    def predict(self, block: Floats) -> Floats:
        """For rows [1 X y] as the blueprint encodes them; without the offset."""
        return block[:, self.blueprint.layout.first : -1] @ self.fit.coef

    def coordinates(self, block: Floats) -> Floats:
        """Such rows in the fit's orthonormal basis. The block may be overwritten."""
        x, fit = block[:, self.blueprint.layout.first : -1], self.fit
        if fit.rank and fit.rank == x.shape[1]:
            return times_upper(x, fit.inverse)
        return x @ fit.inverse

    @cached_property
    def grouped(self) -> AbsorbedProjection:
        """For a blueprint with a large factor."""
        assert self.blueprint.large_factor
        ends = self.blueprint.layout.first, 1
        coef, inverse = np.pad(self.fit.coef, ends), np.pad(self.fit.inverse, [ends, (0, 0)])
        return AbsorbedProjection(self.blueprint.large_factor.spread, coef, inverse)

    def variance(self, coordinates: Floats) -> Floats:
        if self.sandwich is None:
            return np.asarray(np.einsum("ij,ij->i", coordinates, coordinates) * self.fit.mse)
        return np.asarray(np.einsum("ij,ij->i", coordinates @ self.sandwich, coordinates))

    def quantile(self, level: float) -> float:
        """Of Student's t, for a two-sided interval."""
        return float(special.stdtrit(self.fit.df_resid, (1 + level) / 2)) if self.fit.df_resid else np.nan

    def inference(self, estimate: Floats, coordinates: Floats) -> dict[str, Floats]:
        """The columns of a coefficient table."""
        with np.errstate(all="ignore"):
            se = np.where(np.isnan(estimate), np.nan, np.sqrt(np.abs(self.variance(coordinates))))
            t = estimate / se
        margin = self.quantile(0.95) * se
        p_value = 2 * special.stdtr(max(self.fit.df_resid, 1), -np.abs(t))
        limits = {"lower": estimate - margin, "upper": estimate + margin}
        return {"estimate": estimate, "se": se, "t": t, "p_value": p_value, **limits}
