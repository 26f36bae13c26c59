"""Rows with the dummies of one large factor, compressed without ever writing those dummies out.

Less their level's mean, the rows are zero in every dummy. So they amount to one row for each level, and a
triangle of the other columns alone: the work for each row does not grow with the number of levels.
"""

from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import Floats, Ints, lengths, upper_factor
from regsel_formula.linalg.lapack import update_factor
from regsel_formula.linalg.rfactor import RFactor, compress


@dataclass(frozen=True, slots=True)
class AbsorbedColumns:
    """Where the narrow columns [1 others y], and the dummies of the last so many levels, are in [1 X y]."""

    narrow: Ints
    dummies: Ints
    n_levels: int

    @property
    def width(self) -> int:
        return len(self.narrow) + len(self.dummies)

    def by_level(self, values: Floats) -> Floats:
        """Of one row of `values` for each column, the dummies'; zero for a level that has none."""
        picked = np.zeros((self.n_levels, *values.shape[1:]))
        picked[self.n_levels - len(self.dummies) :] = values[self.dummies]
        return picked


@dataclass(frozen=True, slots=True, eq=False)
class AbsorbedRFactor:
    """Each level's total weight and mean row, and the triangular factor of the rows less those means."""

    spread: AbsorbedColumns
    weights: Floats
    means: Floats
    within: Floats
    n_rows: int

    @classmethod
    def of(
        cls, spread: AbsorbedColumns, block: Floats, weights: Floats | None, codes: Ints
    ) -> "AbsorbedRFactor":
        """`block` holds the narrow columns, and is overwritten."""
        weights = np.ones(len(block)) if weights is None else weights
        totals, shift = np.bincount(codes, weights, spread.n_levels).astype(float), block[0].copy()
        block -= shift  # which keeps a constant column exactly constant
        means = np.empty((spread.n_levels, block.shape[1]), order="F")
        for column, mean in zip(block.T, means.T, strict=True):
            mean[:] = np.bincount(codes, weights * column, spread.n_levels) / np.where(totals, totals, 1)
            column -= mean[codes]
        block *= np.sqrt(weights)[:, None]
        return cls(spread, totals, means + shift, update_factor(None, block), len(block))

    def merge(self, other: "AbsorbedRFactor") -> "AbsorbedRFactor":
        weights = self.weights + other.weights
        share = (other.weights / np.where(weights, weights, 1))[:, None]
        gap = other.means - self.means
        between = np.sqrt(self.weights[:, None] * share) * gap
        within = update_factor(self.within.copy("F"), np.asfortranarray(np.vstack([other.within, between])))
        means = np.where(share < 1, self.means + share * gap, other.means)
        return AbsorbedRFactor(self.spread, weights, means, within, self.n_rows + other.n_rows)

    def triangle(self) -> RFactor:
        spread, present = self.spread, np.flatnonzero(self.weights)
        levels = np.zeros((spread.n_levels, spread.width), order="F")
        levels[:, spread.narrow] = self.means
        levels[np.arange(spread.n_levels)[-len(spread.dummies) :], spread.dummies] = 1
        within = np.zeros((len(self.within) - 1, spread.width))
        within[:, spread.narrow[1:]] = upper_factor(self.within[:, 1:])
        between = compress([(np.asfortranarray(levels[present]), self.weights[present])])
        return RFactor.of(np.vstack([between.r, within]), self.n_rows)


class AbsorbedProjection:
    """A fit's values and leverages, from the narrow columns and the levels.

    `coef` and `inverse` have a row for each column of [1 X y].
    """

    def __init__(self, spread: AbsorbedColumns, coef: Floats, inverse: Floats) -> None:
        self._coef, self._level_coef = coef[spread.narrow], spread.by_level(coef)
        # The narrow columns reach only a few directions. In all others, a row is where its level is.
        directions, self._upper = np.linalg.qr(inverse[spread.narrow].T)
        levels = spread.by_level(inverse)
        self._inside = levels @ directions
        self._outside = lengths((levels - self._inside @ directions.T).T) ** 2

    def __call__(self, block: Floats, codes: Ints) -> tuple[Floats, Floats]:
        coordinates = block @ self._upper.T + self._inside[codes]
        return block @ self._coef + self._level_coef[codes], lengths(coordinates.T) ** 2 + self._outside[
            codes
        ]
