"""Absorbing a large factor: least squares without ever writing out its dummies.

Less their level's mean, the rows are zero in every dummy. So they amount to one row for each level, and an
R factor of the other columns alone: the work for each row does not grow with the number of levels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regsel_formula.linalg.absorbed_solution import AbsorbedColumns, AbsorbedSolution, Change
from regsel_formula.linalg.arrays import Bools, Floats, Ints, echelon, lengths, upper_factor
from regsel_formula.linalg.lapack import update_factor
from regsel_formula.linalg.rfactor import RFactor, compress
from regsel_formula.linalg.solution import Solution


@dataclass(frozen=True, eq=False)
class AbsorbedRFactor:
    """Rows compressed to each level's total weight and mean row, and the R factor of the rows less those means.

    It stands for an RFactor of [1 X y].

    Attributes:
        judged: The other columns' `spread`, where it is not their own.
    """

    columns: AbsorbedColumns
    weights: Floats
    means: Floats
    within: Floats
    n_rows: int
    judged: Floats | None = None

    @classmethod
    def of(
        cls, columns: AbsorbedColumns, block: Floats, weights: Floats | None, codes: Ints
    ) -> AbsorbedRFactor:
        """`block` holds the other columns, and is overwritten."""
        totals, shift = np.bincount(codes, weights, columns.n_levels).astype(float), block[0].copy()
        block -= shift  # which keeps a constant column exactly constant
        means, divisors = np.zeros((columns.n_levels, block.shape[1]), order="F"), np.where(totals, totals, 1)
        for column, mean in zip(block.T[1:], means.T[1:], strict=True):
            mean[:] = (
                np.bincount(codes, column if weights is None else weights * column, len(mean)) / divisors
            )
            column -= mean[codes]
        if weights is not None:
            block *= np.sqrt(weights)[:, None]
        return cls(columns, totals, means + shift, update_factor(None, block), len(block))

    def merge(self, other: AbsorbedRFactor) -> AbsorbedRFactor:
        weights = self.weights + other.weights
        share = (other.weights / np.where(weights, weights, 1))[:, None]
        gap = other.means - self.means
        between = np.sqrt(self.weights[:, None] * share) * gap
        within = update_factor(self.within.copy("F"), np.asfortranarray(np.vstack([other.within, between])))
        means = np.where(share < 1, self.means + share * gap, other.means)
        return AbsorbedRFactor(self.columns, weights, means, within, self.n_rows + other.n_rows)

    @cached_property
    def pooled(self) -> RFactor:
        """Of the other columns alone."""
        present = np.flatnonzero(self.weights)
        between = compress([(np.asfortranarray(self.means[present]), self.weights[present])])
        own = RFactor.of(np.vstack([between.r, self.within]), self.n_rows)
        return own if self.judged is None else replace(own, spread=self.judged)

    def demeaned(self, fitted: AbsorbedRFactor) -> RFactor:
        """Of the other columns less the level means of some `fitted` rows. The ones stand for all the dummies."""
        gaps = np.sqrt(self.weights)[:, None] * (self.means - fitted.means)
        rows = self.within if fitted is self else upper_factor(np.vstack([self.within[:, 1:], gaps[:, 1:]]))
        r = np.zeros((len(rows) + 1, len(self.columns.others)))
        r[0, 0], r[1:, -rows.shape[1] :] = np.sqrt(self.weights.sum()), rows
        return RFactor(r, self.n_rows, self.pooled.scale(intercept=True))

    def demean(self, block: Floats, codes: Ints) -> Floats:
        """Some of its own rows, as `demeaned` has them. Column 0 then gives each the leverage due to its level."""
        block -= self.means[codes]
        block[:, 0] = np.sqrt(self.weights.sum() / self.weights[codes])
        return block

    @property
    def peaks(self) -> Floats:
        """As `RFactor.peaks`, but 1 for a dummy."""
        peaks = np.ones(self.columns.width)
        peaks[self.columns.others] = self.pooled.peaks
        return peaks

    def recombined(self, change: Change) -> AbsorbedRFactor:
        """Of other columns, by a change that is as `AbsorbedColumns.split` asks. It can no longer merge."""
        mix, constant = self.columns.split(change)
        means = self.means @ mix
        means[self.columns.first_level :] += constant
        return AbsorbedRFactor(self.columns, self.weights, means, self.within @ mix, self.n_rows)

    def only(self, columns: Ints, change: Change) -> RFactor | AbsorbedRFactor:
        """As `RFactor.only`, for columns in order, with all the dummies or none."""
        old, changed = self.columns, self.recombined(change)
        is_dummy = np.isin(columns, old.dummies)
        places = old.others.searchsorted(columns[~is_dummy] % old.width)
        own = AbsorbedRFactor(
            AbsorbedColumns(np.flatnonzero(~is_dummy), np.flatnonzero(is_dummy), old.n_levels),
            self.weights,
            changed.means[:, places],
            changed.within[:, places],
            self.n_rows,
            self.pooled.spread[places],
        )
        return own if is_dummy.any() else own.pooled

    def solve(self, columns: Ints) -> AbsorbedSolution:
        """Least squares on all of X, and on the ones if `columns` starts with them.

        The same columns are aliased as if the dummies were written out in their place.
        """
        first = int(columns[0])
        own, weights = self.columns.of_coefficients(first), self.weights[self.columns.first_level :]
        kept, scale, total = np.empty(own.width, bool), np.empty(own.width), self.weights.sum()
        spread = np.sqrt(weights * (1 - weights / total))
        scale[own.dummies] = np.where(spread > 0, spread, np.sqrt(weights) + (weights == 0))
        scale[own.others] = self.pooled.scale(not first)[first:-1]
        kept[own.others], kept[own.dummies] = self._kept(first, scale[own.others])
        # The levels that have no dummy of their own stay among the rows.
        spare = own.first_level + np.flatnonzero(~kept[own.dummies])
        present = np.flatnonzero(self.weights[spare])
        rows = self.rows_left(np.concatenate([spare[present], np.arange(own.first_level)]))[:, first:]
        dummies = np.zeros((len(rows), len(spare)))
        dummies[np.arange(len(present)), present] = np.sqrt(self.weights[spare[present]])
        rows = np.hstack([rows[:, :-1], dummies, rows[:, -1:]])
        is_kept = np.concatenate([kept[own.others], np.zeros(len(spare), bool)])
        rank = int(is_kept.sum())
        rotated = echelon(np.hstack([rows[:, :-1][:, is_kept], rows]), 0.0, rank)[0][:, rank:]
        r, sse = rotated[:rank, :-1].copy(), float(rotated[rank:, -1] @ rotated[rank:, -1])
        r[:, is_kept] = np.triu(r[:, is_kept])
        lower = Solution(r, rotated[:rank, -1].copy(), is_kept, np.ones(len(is_kept)), sse)
        return AbsorbedSolution(own, self.weights, self.means[:, first:], lower, kept, scale)

    def rows_left(self, levels: Ints) -> Floats:
        """What the dummies of all levels but these leave of the other columns."""
        return np.vstack([np.sqrt(self.weights[levels, None]) * self.means[levels], self.within])

    def _kept(self, first: int, scale: Floats) -> tuple[Bools, Bools]:
        """Which of the other columns from `first` on add rank, and which dummies."""
        columns, is_early = self.columns, self.columns.others[first:-1] < self.columns.dummies[0]
        rows, kept = self.rows_left(np.arange(columns.first_level))[:, first:], np.ones(len(scale), bool)
        kept[is_early] = self.pooled.solve(first + np.flatnonzero(is_early)).kept
        beside_dummies = kept.copy()
        beside_dummies[kept] = echelon(rows[:, :-1][:, kept], scale[kept], int(kept.sum()))[1]
        kept[~is_early] = beside_dummies[~is_early]
        has_rank = self.weights[columns.first_level :] > 0
        if (beside_dummies < kept).any():
            # Some combinations of the early columns are constant in each level, and 0 in the reference. Each takes
            # the place of one dummy: going back from the last, of each level at which they show something new.
            early = np.flatnonzero(kept & is_early)
            within = Solution.fitted(rows[:, [*early, -1]], scale[early])
            constant = (np.eye(len(early)) - within.solve(within.r))[:, ~within.kept]
            present = np.flatnonzero(has_rank)[::-1]
            shares = np.sqrt(self.weights[columns.first_level + present] / self.weights.sum())
            values = shares[:, None] * (
                self.means[columns.first_level + present][:, first + early] @ constant
            )
            has_rank[present] = ~echelon(np.linalg.qr(values)[0].T, shares, len(present))[1]
        return kept, has_rank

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
