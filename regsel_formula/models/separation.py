"""Separation: some rows can be fitted perfectly, but only as some coefficients grow without limit."""

from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import Floats, lengths
from regsel_formula.linalg.solution import NullSpace


@dataclass(frozen=True, eq=False)
class Separation:
    """How a fit runs away. Its coefficients are stored as they were once the deviance had reached its limit.

    Attributes:
        n_rows: How many rows are fitted perfectly in the limit.
        unbounded: The changes to the coefficients that the other rows do not see.
        drift: The direction in which the fit was still moving, as a combination of those changes.
    """

    n_rows: int
    unbounded: NullSpace
    drift: Floats

    def limits(self, rows: Floats, values: Floats) -> Floats:
        """Where these combinations of the coefficients end, which now have these values.

        NaN for one that the data leave open, such as the difference of two levels that both have no event.
        """
        along = rows @ self.unbounded.vectors
        speed, most = along @ self.drift, lengths(along.T) * np.linalg.norm(self.drift)
        ends = np.where(np.abs(speed) > 1e-6 * most, np.copysign(np.inf, speed), np.nan)
        return np.where(self.unbounded.estimable(rows) | np.isnan(values), values, ends)
