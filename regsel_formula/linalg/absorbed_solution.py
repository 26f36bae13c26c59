"""The solution of least squares with a large factor, in space that is linear in its levels.

With the dummies taken first, the R factor is [[D, B], [0, W]]. D is diagonal, with the root of each level's weight;
B is D times the levels' means of the other columns; and W is small.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, vstack

from regsel_formula.linalg.arrays import (
    RANK_TOLERANCE,
    Bools,
    Floats,
    Ints,
    echelon,
    invert_upper,
    upper_factor,
)
from regsel_formula.linalg.solution import NullSpace, Solution
from regsel_formula.linalg.sparse_rows import SparseRows, one_in_each_row
from regsel_formula.linalg.subspace import Subspace

# Takes rows with some columns to the same rows with other columns, which are combinations of those.
type Change = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class AbsorbedColumns:
    """The places of a factor's dummies, which are those of its last levels, and of the other columns."""

    others: Ints
    dummies: Ints
    n_levels: int

    @property
    def width(self) -> int:
        return len(self.others) + len(self.dummies)

    @property
    def first_level(self) -> int:
        """The first that has a dummy."""
        return self.n_levels - len(self.dummies)

    def by_level(self, values: Floats) -> Floats:
        """From a row of `values` for each column, one for each level: its dummy's, or zero for the reference."""
        picked = np.zeros((self.n_levels, *values.shape[1:]))
        picked[self.first_level :] = values[self.dummies]
        return picked

    def of_coefficients(self, first: int) -> AbsorbedColumns:
        """From places in [1 X y] to those among the coefficients, which start at the column `first`."""
        return AbsorbedColumns(self.others[first:-1] - first, self.dummies - first, self.n_levels)

    def rows(self, others: Floats, codes: Ints) -> SparseRows:
        """With these other columns, and these levels. A negative code has no dummy."""
        places = np.maximum(codes, self.first_level) + (self.dummies[0] - self.first_level)
        sparse = one_in_each_row(places, (codes >= self.first_level).astype(float), self.width)
        return SparseRows(sparse, others, self.others)

    def split(self, change: Change) -> tuple[Floats, Floats]:
        """For a change that leaves the dummies alone, and adds them only all together, to make a constant.

        The other columns become their product with the first result, plus the dummies' sum times the second.
        """
        count = len(self.others)
        probe = np.zeros((count + 1, self.width), order="F")
        probe[np.arange(count + 1), [*self.others, self.dummies[0]]] = 1
        changed = change(probe)[:, self.others]
        return changed[:-1], changed[-1]


@dataclass(frozen=True, eq=False)
class AbsorbedSolution:
    """Stands for a Solution. The basis starts with the kept dummies, so `r` is not triangular in the columns' order.

    Attributes:
        weights, means: Of each level; the means are of the other columns, and then of the response.
        lower: W, as the solution of what the kept dummies leave: of the other columns, then the aliased dummies.
    """

    columns: AbsorbedColumns
    weights: Floats
    means: Floats
    lower: Solution
    kept: Bools
    scale: Floats

    @property
    def sse(self) -> float:
        return self.lower.sse

    @property
    def rank(self) -> int:
        return len(self._own) + self.lower.rank

    @cached_property
    def _own(self) -> Ints:
        """The kept dummies."""
        return self.columns.dummies[self.kept[self.columns.dummies]]

    @cached_property
    def _spare(self) -> Ints:
        """The aliased dummies."""
        return self.columns.dummies[~self.kept[self.columns.dummies]]

    @cached_property
    def _upper(self) -> tuple[Floats, Floats]:
        """D's diagonal, and the means of those levels."""
        levels = self.columns.first_level + np.flatnonzero(self.kept[self.columns.dummies])
        return np.sqrt(self.weights[levels]), self.means[levels]

    @cached_property
    def effects(self) -> Floats:
        roots, means = self._upper
        return np.concatenate([roots * means[:, -1], self.lower.effects])

    @cached_property
    def r(self) -> SparseRows:
        (roots, means), width = self._upper, len(self.kept)
        others, spare = np.hsplit(self.lower.r, [len(self.columns.others)])
        spare = csr_array(spare) @ one_in_each_row(self._spare, np.ones(len(self._spare)), width)
        sparse = vstack([one_in_each_row(self._own, roots, width), spare], format="csr")
        return SparseRows(sparse, np.vstack([roots[:, None] * means[:, :-1], others]), self.columns.others)

    def solve(self, right: Floats) -> Floats:
        """The coefficients that give these effects."""
        (top, bottom), (roots, means) = np.split(right, [len(self._own)]), self._upper
        coef = np.zeros((len(self.kept), *right.shape[1:]))
        coef[self.columns.others] = others = self.lower.solve(bottom)[: len(self.columns.others)]
        coef[self._own] = (top.T / roots).T - means[:, :-1] @ others
        return coef

    @cached_property
    def coef(self) -> Floats:
        return self.solve(self.effects)

    @cached_property
    def inverse(self) -> SparseRows:
        places, values = np.full(len(self.kept), -1), np.zeros(len(self.kept))
        places[self._own], values[self._own] = np.arange(len(self._own)), 1 / self._upper[0]
        sparse = one_in_each_row(places, values, self.rank)
        others, lower, full = (
            self.columns.others,
            self.lower,
            np.zeros((len(self.kept), self.lower.rank), order="F"),
        )
        full[others] = lower.inverse[: len(others)]
        if full.size and len(self._own):
            # By substitution: to multiply by W's inverse would square the loss from columns far from zero.
            means = self._upper[1][:, np.flatnonzero(lower.kept)]
            full[self._own] = -lapack.dtrtrs(lower.r[:, lower.kept], means.T, trans=1)[0].T
        return SparseRows(sparse, full, np.arange(len(self._own), self.rank))

    @cached_property
    def null_space(self) -> NullSpace:
        if self.rank == len(self.kept):
            return NullSpace.empty(self.rank)
        return NullSpace.of(self.r, self.kept, self.scale, self.solve)

    def others(self, columns: Ints) -> Ints:
        return np.delete(np.arange(len(self.kept)), columns)

    def recombined(self, change: Change) -> AbsorbedSolution:
        """For other columns of the same span. The change is as `AbsorbedColumns.split` asks."""
        mix, constant = self.columns.split(change)
        means = np.column_stack([self.means[:, :-1] @ mix, self.means[:, -1]])
        means[self.columns.first_level :, :-1] += constant
        others, spare = np.hsplit(self.lower.r, [len(mix)])
        r = np.hstack([others @ mix + np.outer(spare.sum(axis=1), constant), spare])
        return replace(self, means=means, lower=replace(self.lower, r=r))

    def centered(self, columns: Floats) -> Floats:
        """Columns in its basis, less their part along the first of its own: the intercept."""
        ones = self.r.full[:, 0] / np.linalg.norm(self.r.full[:, 0])
        return columns - np.outer(ones, ones @ columns)

    def balanced(self, groups: Sequence[Ints], intercept: bool) -> Floats:
        """As `Solution.balanced`: by least squares over the changes that leave the fit alone."""
        is_free, first = ~self.kept, int(intercept)
        is_free[self.columns.dummies] &= self.weights[self.columns.first_level :] > 0
        if not len(free := np.flatnonzero(is_free)):
            return self.coef
        changes = -self.solve(self.r.columns(free))
        changes[free, np.arange(len(free))] = 1
        changes = changes @ invert_upper(upper_factor((self.scale[:, None] * changes)[first:]))
        both, parts = np.column_stack([changes, self.coef]), []
        for columns in groups:
            own = np.zeros(both.shape)
            own[columns] = both[columns]
            parts.append(upper_factor(self.centered(self.r @ own) if intercept else self.r @ own))
        stacked = np.vstack(parts)
        left, values, right = np.linalg.svd(stacked[:, :-1], full_matrices=False)
        is_seen = values > RANK_TOLERANCE
        coef = self.coef - changes @ (stacked[:, -1] @ left[:, is_seen] / values[is_seen] @ right[is_seen])
        # What changes no group's share goes to make the standardized coefficients shortest.
        idle = changes @ right[~is_seen].T
        return np.asarray(coef - idle @ ((self.scale**2 * coef)[first:] @ idle[first:]))

    @property
    def reference(self) -> Floats:
        """The dummy that the reference level would have, in the basis. The columns must span it."""
        lower = self.weights[0] * self.means[0, :-1] @ self.lower.inverse[: len(self.columns.others)]
        return np.concatenate([np.zeros(len(self._own)), lower])

    def unspanned(self, columns: Ints, less: Floats | None = None) -> Subspace:
        """What these columns leave of the basis. They have all the dummies or none; and each `less` that vector."""
        others, count = columns[np.isin(columns, self.columns.others)], len(self._own)
        full = self.r.full[:, self.columns.others.searchsorted(others)]
        if len(others) == len(columns):
            kept = echelon(full, self.scale[others], len(others))[1]
            return Subspace(np.linalg.qr(full[:, kept])[0], is_rest=True)
        # The kept dummies leave only the rows of W; or if each is less a vector, one more direction beside those.
        extra = np.zeros((count, 0)) if less is None or not count else 1 / self._upper[0][:, None]
        size, added = np.linalg.norm(extra), extra.shape[1]
        extra /= size or 1
        dummies = np.pad(self.lower.r[:, len(self.columns.others) :], [(added, 0), (added, 0)])
        dummies[:added, :added] = 1 / (size or 1)
        dummies[added:] -= 0 if less is None else less[count:, None]
        seen = np.hstack([dummies, np.vstack([extra.T @ full[:count], full[count:]])])
        scale = self.scale[np.concatenate([self._own[:added], self._spare, others])]
        rotated, kept = echelon(np.hstack([seen, np.eye(len(seen))]), scale, len(scale))
        left = rotated[kept.sum() :, len(scale) :].T
        return Subspace(np.vstack([extra @ left[:added], left[added:]]))


type AnySolution = Solution | AbsorbedSolution
