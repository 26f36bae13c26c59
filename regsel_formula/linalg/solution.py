"""One least-squares fit, and the questions that need no rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from regsel_formula.linalg.arrays import (
    RANK_TOLERANCE,
    Bools,
    Floats,
    Ints,
    echelon,
    invert_upper,
    lengths,
    upper_factor,
)
from regsel_formula.linalg.ftest import FTest


@dataclass(frozen=True, eq=False)
class Solution:
    """A model's columns and response, in an orthonormal basis of the space that it spans.

    Attributes:
        r: (rank, columns). Its `kept` columns form an upper triangle; the others are aliased.
        effects: (rank,), the response in that basis.
        scale: What each column's rank is judged against.
        floor: The SSE at and below which the fit is exact to rounding.
    """

    r: Floats
    effects: Floats
    kept: Bools
    scale: Floats
    n_rows: int
    sse: float
    sst: float
    floor: float

    @property
    def rank(self) -> int:
        return len(self.effects)

    @property
    def df_resid(self) -> int:
        return self.n_rows - self.rank

    @property
    def mse(self) -> float:
        return self.sse / self.df_resid if self.df_resid else np.nan

    @property
    def is_exact(self) -> bool:
        return self.sse <= self.floor

    @cached_property
    def coef(self) -> Floats:
        """Zero where aliased."""
        coef = np.zeros(len(self.kept))
        if self.rank:
            coef[self.kept] = lapack.dtrtrs(self.r[:, self.kept], self.effects)[0]
        return coef

    @cached_property
    def inverse(self) -> Floats:
        """(columns, rank): takes rows of the design to the orthonormal basis. Times its transpose, (X'X)⁻¹."""
        inverse = np.zeros((len(self.kept), self.rank), order="F")
        inverse[self.kept] = invert_upper(self.r[:, self.kept])
        return inverse

    def estimable(self, rows: Floats) -> Bools:
        """Which combinations of coefficients do not depend on the choice of the aliased columns."""
        aliased = ~self.kept
        if not aliased.any():
            return np.ones(len(rows), dtype=bool)
        gaps = np.abs(rows[:, aliased] - rows @ self._aliases) / (10 * RANK_TOLERANCE * self.scale[aliased])
        # Judged against the row's length in the orthonormal basis, which no unit or origin changes.
        gap = gaps.max(axis=1)
        fine: Bools = gap <= lengths((rows @ self.inverse[:, :1]).T)
        fine[~fine] = gap[~fine] <= lengths((rows[~fine] @ self.inverse).T)
        return fine

    @cached_property
    def _aliases(self) -> Floats:
        """Each aliased column as a combination of the others."""
        return self.inverse @ self.r[:, ~self.kept]

    def extra(self, tested: Ints, given: Ints) -> FTest:
        """The F test of the columns `tested`, added to the columns `given`, against this fit's MSE."""
        if self.kept.all() and 2 * len(given) > self.rank:
            # Quicker from the other side: the directions that go when columns are dropped.
            order = np.concatenate([self.others(np.concatenate([given, tested])), tested])
            rotated = upper_factor(np.column_stack([self.inverse[order].T, self.effects]))
            gained = rotated[len(order) - len(tested) : len(order), -1]
        else:
            order = np.concatenate([given, tested])
            rotated, kept = echelon(
                np.column_stack([self.r[:, order], self.effects]), self.scale[order], len(order)
            )
            gained = rotated[kept[: len(given)].sum() : kept.sum(), -1]
        return self.f_test(float(gained @ gained), len(gained))

    def hypothesis(self, rows: Floats, targets: Floats) -> FTest | None:
        """The F test that rows @ coef equals the targets; None if they contradict each other."""
        directions, gaps = (rows @ self.inverse).T, rows @ self.coef - targets
        rotated, kept = echelon(directions, lengths(directions), len(rows))
        upper = rotated[: kept.sum()]
        z = gaps[kept] @ invert_upper(upper[:, kept])
        size = np.abs(z) @ np.abs(upper) + np.abs(targets) + np.abs(rows) @ np.abs(self.coef)
        if (np.abs(z @ upper - gaps) > RANK_TOLERANCE * size)[~kept].any():
            return None
        return self.f_test(float(z @ z), len(z))

    def others(self, columns: Ints) -> Ints:
        return np.delete(np.arange(len(self.kept)), columns)

    def recoded(self, r: Floats) -> "Solution":
        """The same fit, with other columns that span the same space."""
        rotated, kept = echelon(np.column_stack([r, self.effects]), self.scale, r.shape[1])
        return replace(self, r=rotated[: kept.sum(), :-1], effects=rotated[: kept.sum(), -1], kept=kept)

    def f_test(self, ss: float, df: int) -> FTest:
        return FTest.of(ss, df, self.sse, self.df_resid, self.floor)
