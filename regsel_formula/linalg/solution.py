"""The solution of one least-squares problem, and the questions about it that need no rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, pinv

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
from regsel_formula.linalg.sparse_rows import Matrix

# So many random combinations of any number of vectors tell a row's length along them, to within a small factor.
_SKETCH = 8


class NullSpace(NamedTuple):
    """The changes to the coefficients that leave the fitted values as they are, in a few numbers a column.

    Attributes:
        vectors: Such changes, divided by the tolerance for rank. There are none if no column is aliased.
        metric: Gives a row's length in an orthonormal basis of the fit, which no unit or origin changes.
    """

    vectors: Floats
    metric: Floats

    @classmethod
    def empty(cls, n_columns: int) -> NullSpace:
        return cls(np.zeros((n_columns, 0)), np.zeros((n_columns, 0)))

    @classmethod
    def of(cls, r: Matrix, kept: Bools, scale: Floats, solve: Callable[[Floats], Floats]) -> NullSpace:
        """From those members of a solution that has aliased columns."""
        rank = len(r)
        weights = _sketch(len(kept) - rank) / (10 * RANK_TOLERANCE * scale[~kept, None])
        vectors = np.zeros((len(kept), weights.shape[1]))
        vectors[~kept] = weights
        return cls(vectors - solve(r @ vectors), solve(_sketch(rank)))

    def estimable(self, rows: Matrix) -> Bools:
        """Which combinations of coefficients do not depend on the choice of the aliased columns."""
        if not self.vectors.size:
            return np.ones(len(rows), dtype=bool)
        return np.asarray(np.abs(rows @ self.vectors).max(axis=1) <= lengths((rows @ self.metric).T))

    def estimable_coefficients(self) -> Bools:
        """The same of each coefficient by itself."""
        return np.asarray(np.abs(self.vectors).max(axis=1, initial=0) <= lengths(self.metric.T))


@dataclass(frozen=True, eq=False)
class Solution:
    """A model's columns and response, in an orthonormal basis of the space that the columns span.

    Attributes:
        r: (rank, columns). Its `kept` columns form an upper triangle; the others are aliased.
        effects: (rank,), the response in that basis: R's `effects`, or Q'y.
        scale: What each column's rank is judged against.
        sse: The sum of squares of the rest of the response.
    """

    r: Floats
    effects: Floats
    kept: Bools
    scale: Floats
    sse: float

    @classmethod
    def fitted(cls, rows: Floats, scale: Floats) -> Solution:
        """Of the last column on the others."""
        rotated, kept = echelon(rows, scale, len(scale))
        rank = int(kept.sum())
        residual = rotated[rank:, -1]
        return cls(
            rotated[:rank, :-1].copy(), rotated[:rank, -1].copy(), kept, scale, float(residual @ residual)
        )

    @property
    def rank(self) -> int:
        return len(self.effects)

    @cached_property
    def coef(self) -> Floats:
        """Zero where aliased."""
        return self.solve(self.effects)

    def solve(self, right: Floats) -> Floats:
        """The coefficients that give these effects."""
        solved = np.zeros((len(self.kept), *right.shape[1:]))
        if right.size:
            solved[self.kept] = lapack.dtrtrs(self.r[:, self.kept], right)[0]
        return solved

    @cached_property
    def inverse(self) -> Floats:
        """(columns, rank): takes rows of the design to the orthonormal basis. Times its transpose, (X'X)⁻¹."""
        inverse = np.zeros((len(self.kept), self.rank), order="F")
        inverse[self.kept] = invert_upper(self.r[:, self.kept])
        return inverse

    @cached_property
    def null_space(self) -> NullSpace:
        if self.rank == len(self.kept):
            return NullSpace.empty(self.rank)
        return NullSpace.of(self.r, self.kept, self.scale, self.solve)

    def recombined(self, change: Callable[[Floats], Floats]) -> Solution:
        """For other columns of the same span. `change` takes any rows of these columns to rows of those."""
        return replace(self, r=change(self.r))

    def balanced(self, groups: Sequence[Ints], intercept: bool) -> Floats:
        """Of all the coefficients that fit alike, those for which the groups of columns vary least in sum.

        Aliased groups then share what they explain, whatever their order, units or coding.
        """
        r = (self.r / self.scale)[int(intercept) :]
        squares = np.einsum("ij,ij->j", r, r)
        # Each group gets the projection of one common vector, for which their sum is the fit.
        inverses = (r / np.where(squares > RANK_TOLERANCE**2, squares, np.inf)).T
        for columns in (columns for columns in groups if len(columns) > 1 and len(r)):
            inverses[columns] = pinv(r[:, columns], atol=RANK_TOLERANCE, rtol=0)
        common = np.linalg.lstsq(r @ inverses, self.effects[int(intercept) :], rcond=None)[0]
        coef = inverses @ common / self.scale
        return coef + self.solve(self.effects - self.r @ coef)  # the intercept, and what rounding lost

    def triangular(self, carried: Floats) -> tuple[Solution, Floats]:
        """Where `r` has other columns of the same span, the solution made triangular again.

        `carried` has the effects as its first column, and is rotated alike.
        """
        width = len(self.kept)
        rotated, kept = echelon(np.hstack([self.r, carried]), self.scale, width)
        r, carried = np.hsplit(rotated[: kept.sum()], [width])
        return Solution(r, carried[:, 0], kept, self.scale, self.sse), carried

    def rotate(self, carried: Floats, tested: Ints, given: Ints) -> tuple[Floats, int]:
        """The rows of `carried`, which are like `effects`, in the directions that `given` does not span.

        The directions that the columns `tested` add to those given come last; their count is returned too.
        """
        if self.kept.all() and 2 * len(given) > self.rank:
            # Quicker from the other side: the directions that go when columns are dropped.
            order = np.concatenate([self.others(np.concatenate([given, tested])), tested])
            rotated = upper_factor(np.column_stack([self.inverse[order].T, carried]))
            return rotated[: len(order), len(order) :], len(tested)
        order = np.concatenate([given, tested])
        rotated, kept = echelon(np.column_stack([self.r[:, order], carried]), self.scale[order], len(order))
        before = int(kept[: len(given)].sum())
        return rotated[before:, len(order) :][::-1], int(kept.sum()) - before

    def others(self, columns: Ints) -> Ints:
        return np.delete(np.arange(len(self.kept)), columns)


@dataclass(frozen=True, eq=False)
class GivenSolution(Solution):
    """Coefficients that solve no triangular system, as shrunken ones. `r` and `effects` are empty.

    Attributes:
        root: Stands for `inverse`: times its transpose and the dispersion, it is their covariance.
    """

    values: Floats
    root: Floats
    idle: NullSpace

    @classmethod
    def of(cls, values: Floats, root: Floats, idle: NullSpace, scale: Floats, sse: float) -> GivenSolution:
        count = len(values)
        return cls(np.zeros((0, count)), np.zeros(0), np.ones(count, bool), scale, sse, values, root, idle)

    def mapped(self, change: Callable[[Floats], Floats]) -> GivenSolution:
        """For other columns. `change` takes any coefficients of these, along its first axis, to theirs."""
        return self.of(
            change(self.values),
            change(self.root),
            NullSpace(*map(change, self.idle)),
            change(self.scale),
            self.sse,
        )

    @cached_property
    def coef(self) -> Floats:
        return self.values

    @cached_property
    def inverse(self) -> Floats:
        return self.root

    @cached_property
    def null_space(self) -> NullSpace:
        return self.idle


def _sketch(count: int) -> Floats:
    """(count, a few): random combinations that about keep a length, or the identity if there are only a few."""
    if count <= _SKETCH:
        return np.eye(count)
    return np.random.default_rng(0).normal(0, _SKETCH**-0.5, (count, _SKETCH))
