"""Searching beside a large factor, kept or not, without its dummies.

A model that has the factor is one of the rows less their level's mean, and a model that lacks it is one of the rows
themselves. Either way its SSE follows from a small R factor.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.partition import Partition
from regsel_formula.linalg.absorbed import AbsorbedRFactor
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.linalg.rfactor import RFactor
from regsel_formula.models.criteria import CriterionContext, ErrorKind
from regsel_formula.models.ftest import TestByFit, log_p_by_fits, log_p_of_moves
from regsel_formula.models.least_squares.candidates import CandidateColumns, SumOverRows
from regsel_formula.models.least_squares.compression import by_fold, sum_over_rows
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.models.scorer import Move, Neighborhood, Scorer, Subset, Subsets


class AbsorbedScorer(Scorer):
    """Two scorers of least squares, in both of which the factor's term has no columns."""

    def __init__(
        self,
        encoder: Encoder,
        frame: ModelFrame,
        compressed: AbsorbedRFactor,
        context: CriterionContext,
        folds: Partition | None,
        test_by_fit: TestByFit | None,
        write_out: Callable[[], Scorer],
        merge_copies: bool,
    ) -> None:
        """`test_by_fit` is for robust tests, and `write_out` makes the scorer that has the dummies."""
        large = encoder.large_factor
        assert large
        self.context, self.test_by_fit, self._write_out = context, test_by_fit, write_out
        self.term, layout = large.term, large.rest.layout
        self.widths = [len(columns) for columns in encoder.layout.term_columns]
        columns = (*layout.term_columns[: large.term], np.arange(0), *layout.term_columns[large.term :])
        parts = by_fold(encoder, frame, folds) if folds else []

        def scorer(
            rfactor: RFactor, intercept: bool, pairs: Any, rows: Callable[[bool], SumOverRows]
        ) -> LeastSquaresScorer:
            candidates = CandidateColumns(rfactor, columns, intercept, rows(False), tuple(pairs))
            return LeastSquaresScorer(candidates, context, None, rows, test_by_fit)

        self._without = scorer(
            compressed.pooled,
            layout.intercept,
            ((training.pooled, own.pooled) for training, own in parts),
            partial(sum_over_rows, large.rest, frame, merge_copies),
        )
        self._with = scorer(
            compressed.demeaned(compressed),
            True,
            ((training.demeaned(training), own.demeaned(training)) for training, own in parts),
            partial(sum_over_rows, encoder, frame, merge_copies, within=compressed),
        )
        # One level is counted as the intercept of the demeaned rows.
        self._levels_rank = (present := int(np.count_nonzero(compressed.weights))) - 1
        self._levels_lacking = sum(present - int(np.count_nonzero(training.weights)) for training, _ in parts)

    @cached_property
    def written_out(self) -> Scorer:
        return self._write_out()

    def among_others(self, has_it: bool) -> tuple[LeastSquaresScorer, int]:
        """The scorer of the other terms, in the models that have the factor or lack it; and the rank that it omits."""
        whole = (self._with if has_it else self._without).candidates
        columns = whole.term_columns[: self.term] + whole.term_columns[self.term + 1 :]
        scorer = LeastSquaresScorer(replace(whole, term_columns=columns), self.context)
        ends = scorer.fit(np.repeat([[False], [True]], len(columns), axis=1))
        (null, full), rank = ends.deviance.tolist(), int(ends.rank[1])
        scorer.context = replace(
            self.context, intercept=whole.intercept, null_deviance=null, full_deviance=full, full_rank=rank
        )
        return scorer, self._levels_rank * has_it

    def _parts(self, members: Bools) -> Iterator[tuple[LeastSquaresScorer, Bools]]:
        """Each scorer with its models, if it has any."""
        has_it = members[:, self.term]
        return (
            (scorer, rows) for scorer, rows in [(self._without, ~has_it), (self._with, has_it)] if rows.any()
        )

    def fit(self, members: Bools) -> Subsets:
        sse, rank = np.empty(len(members)), members[:, self.term] * np.intp(self._levels_rank)
        for scorer, rows in self._parts(members):
            found = scorer.fit(members[rows])
            sse[rows], rank[rows] = found.deviance, rank[rows] + found.rank
        return Subsets(members, sse, rank, sse)

    def errors_and_lacks(self, subsets: Subsets, error_kind: ErrorKind) -> Floats:
        """(2, models): as `Neighborhood.prediction_errors`."""
        found, has_it = np.empty((2, len(subsets))), subsets.members[:, self.term]
        subsets = replace(subsets, rank=subsets.rank - has_it * self._levels_rank)
        for scorer, rows in self._parts(subsets.members):
            found[:, rows] = scorer.errors_and_lacks(subsets[rows], error_kind)
        if error_kind == "folds" and self._levels_lacking:
            found[:, has_it] += np.array([[np.inf], [self._levels_lacking]])
        return found

    def prediction_errors(self, subsets: Subsets, error_kind: ErrorKind) -> Floats:
        return np.asarray(self.errors_and_lacks(subsets, error_kind)[0])

    def cv_standard_errors(self, members: Bools) -> Floats:
        found = np.empty(len(members))
        for scorer, rows in self._parts(members):
            found[rows] = scorer.cv_standard_errors(members[rows])
        return found

    def detached(self) -> Scorer:
        own = copy(self)
        own._without, own._with = self._without.detached(), self._with.detached()
        return own

    def neighborhood(self, terms: Collection[int]) -> Neighborhood:
        return AbsorbedNeighborhood(self, terms)

    def test(self, smaller: Subset, larger: Subset) -> dict[str, Any]:
        return self._with.test(smaller, larger)


class AbsorbedNeighborhood(Neighborhood):
    """The models are small, so each move is a new fit."""

    def __init__(self, scorer: AbsorbedScorer, terms: Collection[int]) -> None:
        self._scorer, self._terms = scorer, set(terms)
        self.move((), True)

    @property
    def current(self) -> tuple[int, float]:
        return self._now.rank, self._now.deviance

    def _after(self, moves: Sequence[Move]) -> Subsets:
        members = np.zeros((len(moves), len(self._scorer.widths)), bool)
        for own, move in zip(members, moves, strict=True):
            own[list(self._terms.symmetric_difference(move))] = True
        return self._scorer.fit(members)

    def deviances(self, moves: Sequence[Move], adding: bool) -> tuple[Ints, Floats]:
        after = self._after(moves)
        return np.abs(after.rank - self._now.rank), after.deviance

    def move(self, move: Move, adding: bool) -> None:
        self._now = self._after([move]).subset(0)
        self._terms = set(self._now.terms)

    def log_p_values(self, moves: Sequence[Move], adding: bool, df: Ints, deviances: Floats) -> Floats:
        context, test_by_fit = self._scorer.context, self._scorer.test_by_fit
        if test_by_fit and self._now.deviance > context.floor:
            return log_p_by_fits(test_by_fit, self._terms, moves, df)
        now = max(self._now.deviance, context.floor)
        return log_p_of_moves(now, deviances, df, context.n - self._now.rank, adding)

    def prediction_errors(
        self, moves: Sequence[Move], adding: bool, ranks: Ints, error_kind: ErrorKind
    ) -> Floats:
        return self._scorer.errors_and_lacks(self._after(moves), error_kind)
