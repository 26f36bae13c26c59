"""The candidate columns of a least-squares search, in the units in which it works."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, lengths
from regsel_formula.linalg.rfactor import RFactor

# One pass over the rows: sums a function of each block [1 X y], already times the root of its weights.
type SumOverRows = Callable[[Callable[[Floats], Floats]], Floats]


def _no_rows(summarize: Callable[[Floats], Floats]) -> Floats:
    raise AssertionError("these candidates were made without their rows")


@dataclass(frozen=True, eq=False)
class CandidateColumns:
    """The R factor of all the candidates, and the rows behind it for what it cannot answer.

    Attributes:
        term_columns: Each term's columns in the R factor.
        sum_over_rows: For PRESS. Rows in memory are cheap to pass over again; a file's are not.
        folds: For CV: the R factors of each fold's training rows and held-out rows.
        is_unit: Whether no column is left longer than 1. Rank is then not judged as a fit judges it.
    """

    rfactor: RFactor
    term_columns: tuple[Ints, ...]
    intercept: bool
    sum_over_rows: SumOverRows = _no_rows
    folds: tuple[tuple[RFactor, RFactor], ...] = ()
    is_unit: bool = False

    def columns(self, terms: Iterable[int]) -> Ints:
        """A model's columns, the intercept's too."""
        base = np.arange(int(self.intercept))
        return np.concatenate([base, *(self.term_columns[term] for term in sorted(terms))])

    def column_masks(self, members: Bools) -> Bools:
        """(models, columns): the same for many models. The response's column is false."""
        owner = np.full(self.matrix.shape[1], -1)
        owner[0] = -1 - self.intercept
        for term, columns in enumerate(self.term_columns):
            owner[columns] = term
        always_and_never = np.broadcast_to([True, False], (len(members), 2))
        return np.take(np.hstack([members, always_and_never]), owner, axis=1)

    def standard_errors(self, by_fold: Floats) -> Floats:
        """Of some sums of held-out errors, from (folds, sums) their parts."""
        weights = np.array([held_out.r[0, 0] ** 2 for _, held_out in self.folds])
        with np.errstate(all="ignore"):
            totals = np.maximum(by_fold.sum(axis=0), 1e-300)
            gaps = by_fold / totals * (weights.sum() / weights[:, None]) - by_fold.sum(axis=0) / totals
            return np.asarray(
                totals * np.sqrt(np.average(gaps**2, axis=0, weights=weights) / (len(weights) - 1))
            )

    def moved(self, change: Floats, alone: bool = False) -> CandidateColumns:
        """With this added to the response, or `alone` in its place.

        It is a combination of the R factor's columns, so any rows can follow.
        """

        @cache
        def combination() -> Floats:
            return np.asarray(np.linalg.lstsq(self.matrix[:, :-1], change, rcond=1e-10)[0])

        def follow(rows: Floats, own: Floats | None = None) -> Floats:
            rows = rows.copy()
            rows[:, -1] *= not alone
            rows[:, -1] += self.standardize(rows)[:, :-1] @ combination() if own is None else own
            return rows

        return replace(
            self,
            rfactor=replace(self.rfactor, r=follow(self.rfactor.r, change)),
            sum_over_rows=lambda summarize: self.sum_over_rows(lambda block: summarize(follow(block))),
            folds=tuple((replace(a, r=follow(a.r)), replace(b, r=follow(b.r))) for a, b in self.folds),
        )

    def with_ridge(self, direction: Floats, cost: float) -> CandidateColumns:
        """As if any model could add t times this direction in the R factor's rows, and pay cost * t^2 in SSE."""
        r, first = self.rfactor.r.copy(), int(self.intercept)
        own = direction[first:]
        # The rows shrink along the direction, to sqrt(cost / total) of their length.
        total = cost + own @ own
        r[first:, 1:] -= np.outer(own / total / (1 + np.sqrt(cost / total)), own @ r[first:, 1:])
        return CandidateColumns(replace(self.rfactor, r=r), self.term_columns, self.intercept)

    def standardize(self, rows: Floats) -> Floats:
        """Weighted rows [1 X y], or an R factor of them, with X centered and of about unit length.

        In those units a column adds no rank if less than RANK_TOLERANCE of it is left. y is not scaled.
        """
        shift, scale = self._shift_and_scale
        standard = np.outer(-shift, rows[:, 0]).T
        standard += rows
        standard /= scale
        return standard

    def unstandardize(self, coef: Floats) -> Floats:
        """From coefficients of the standardized columns, along the last axis, to those of the columns as they were."""
        shift, scale = self._shift_and_scale
        raw = coef / scale[:-1]
        raw[..., 0] -= raw @ shift[:-1]
        return raw

    @property
    def unit(self) -> CandidateColumns:
        """For work with cross products, in which a long column would swamp the others.

        A column is long if it is far from zero without an intercept, or is a product of such variables uncentered.
        """
        return replace(self, is_unit=True) if lengths(self.matrix[:, :-1]).max() > 2 else self

    @property
    def scale(self) -> Floats:
        return self._shift_and_scale[1]

    @cached_property
    def _shift_and_scale(self) -> tuple[Floats, Floats]:
        shift, scale = self.rfactor.means * self.intercept, self.rfactor.scale(self.intercept)
        if self.is_unit:
            scale = np.maximum(scale, lengths(self.rfactor.r[int(self.intercept) :]))
        shift[0], scale[-1] = 0, 1
        return shift, scale

    @cached_property
    def matrix(self) -> Floats:
        """The standardized R factor. With an intercept, `matrix[1:, 1:]` is the problem without it."""
        matrix = self.standardize(self.rfactor.r)
        if self.intercept:
            matrix[0, 1:] = 0
        return matrix
