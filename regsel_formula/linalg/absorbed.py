"""Absorbing a large factor: least squares without ever writing out its dummies.

Less their level's mean, the rows are zero in every dummy. So they amount to one row for each level, and an
R factor of the other columns alone: the work for each row does not grow with the number of levels.
"""

from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import Floats, Ints, lengths, upper_factor
from regsel_formula.linalg.lapack import update_factor
from regsel_formula.linalg.rfactor import RFactor, compress


@dataclass(frozen=True, slots=True)
class AbsorbedColumns:
    """The places in [1 X y] of a factor's dummies, which are those of its last levels, and of the other columns."""

    others: Ints
    dummies: Ints
    n_levels: int

    @property
    def width(self) -> int:
        return len(self.others) + len(self.dummies)

    def by_level(self, values: Floats) -> Floats:
        """From a row of `values` for each column, one for each level: its dummy's, or zero for the reference."""
        picked = np.zeros((self.n_levels, *values.shape[1:]))
        picked[self.n_levels - len(self.dummies) :] = values[self.dummies]
        return picked


@dataclass(frozen=True, slots=True, eq=False)
class AbsorbedRFactor:
    """Rows compressed to each level's total weight and mean row, and the R factor of the rows less those means."""

    columns: AbsorbedColumns
    weights: Floats
    means: Floats
    within: Floats
    n_rows: int

    @classmethod
    def of(
        cls, columns: AbsorbedColumns, block: Floats, weights: Floats | None, codes: Ints
    ) -> "AbsorbedRFactor":
        """`block` holds the other columns, and is overwritten."""
        weights = np.ones(len(block)) if weights is None else weights
        totals, shift = np.bincount(codes, weights, columns.n_levels).astype(float), block[0].copy()
        block -= shift  # which keeps a constant column exactly constant
        means = np.empty((columns.n_levels, block.shape[1]), order="F")
        for column, mean in zip(block.T, means.T, strict=True):
            mean[:] = np.bincount(codes, weights * column, columns.n_levels) / np.where(totals, totals, 1)
            column -= mean[codes]
        block *= np.sqrt(weights)[:, None]
        return cls(columns, totals, means + shift, update_factor(None, block), len(block))

    def merge(self, other: "AbsorbedRFactor") -> "AbsorbedRFactor":
        weights = self.weights + other.weights
        share = (other.weights / np.where(weights, weights, 1))[:, None]
        gap = other.means - self.means
        between = np.sqrt(self.weights[:, None] * share) * gap
        within = update_factor(self.within.copy("F"), np.asfortranarray(np.vstack([other.within, between])))
        means = np.where(share < 1, self.means + share * gap, other.means)
        return AbsorbedRFactor(self.columns, weights, means, within, self.n_rows + other.n_rows)

    def expanded(self) -> RFactor:
        columns, present = self.columns, np.flatnonzero(self.weights)
        levels = np.zeros((columns.n_levels, columns.width), order="F")
        levels[:, columns.others] = self.means
        levels[np.arange(columns.n_levels)[-len(columns.dummies) :], columns.dummies] = 1
        within = np.zeros((len(self.within) - 1, columns.width))
        within[:, columns.others[1:]] = upper_factor(self.within[:, 1:])
        between = compress([(np.asfortranarray(levels[present]), self.weights[present])])
        return RFactor.of(np.vstack([between.r, within]), self.n_rows)


class AbsorbedProjection:
    """The map to a model's predictions and leverages, from the other columns and the levels.

    `coef` and `inverse` have a row for each column of [1 X y].
    """

    def __init__(self, columns: AbsorbedColumns, coef: Floats, inverse: Floats) -> None:
        self._coef, self._level_coef = coef[columns.others], columns.by_level(coef)
        # The other columns reach only a few directions. In all others, a row is where its level is.
        directions, self._upper = np.linalg.qr(inverse[columns.others].T)
        levels = columns.by_level(inverse)
        self._inside = levels @ directions
        self._outside = lengths((levels - self._inside @ directions.T).T) ** 2

    def __call__(self, block: Floats, codes: Ints) -> tuple[Floats, Floats]:
        coordinates = block @ self._upper.T + self._inside[codes]
        return block @ self._coef + self._level_coef[codes], lengths(coordinates.T) ** 2 + self._outside[
            codes
        ]
