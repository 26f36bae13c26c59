"""SSE, rank, PRESS and CV of given sets of terms, from the R factor of all the candidates.

A short list of models is factored with LAPACK. A long one goes to compiled code, in which models with the
same early columns share their work.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from regsel_formula import jit
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.linalg.updating import UpdatableQR
from regsel_formula.models.criteria import CriterionContext, ErrorKind
from regsel_formula.models.ftest import FTest, TestByFit
from regsel_formula.models.least_squares.candidates import CandidateColumns, SumOverRows
from regsel_formula.models.least_squares.factoring import factor_models
from regsel_formula.models.least_squares.neighborhood import LeastSquaresNeighborhood
from regsel_formula.models.least_squares.prediction_errors import (
    cross_validate,
    press,
    squared_errors,
)
from regsel_formula.models.scorer import Neighborhood, Scorer, Subset, Subsets


class LeastSquaresScorer(Scorer):
    """The scorer of the normal linear model. Only PRESS and robust tests need the rows."""

    def __init__(
        self,
        candidates: CandidateColumns,
        context: CriterionContext,
        robust: str | None = None,
        rows: Callable[[bool], SumOverRows] | None = None,
        test_by_fit: TestByFit | None = None,
    ) -> None:
        """`rows` gives a pass over the rows, on request over a copy of them. Clustered tests need `test_by_fit`."""
        self._test_by_fit = test_by_fit
        self.candidates, self.context, self.robust, self._rows = candidates, context, robust, rows
        self.widths = [len(columns) for columns in candidates.term_columns]

    def fit(self, members: Bools) -> Subsets:
        sse, rank = np.empty(len(members)), np.empty(len(members), dtype=np.intp)
        for stack in factor_models(self.candidates, self.candidates.matrix, members):
            sse[stack.models], rank[stack.models] = stack.r[:, -1, -1] ** 2, stack.rank
        return Subsets(members, sse, rank, sse)

    def detached(self) -> LeastSquaresScorer:
        rows = self._rows(True) if self._rows else self.candidates.sum_over_rows
        return LeastSquaresScorer(
            replace(self.candidates, sum_over_rows=rows), self.context, self.robust, None, self._test_by_fit
        )

    def neighborhood(self, terms: Collection[int]) -> Neighborhood:
        return LeastSquaresNeighborhood(self.candidates, self.context, self.robust, terms, self._test_by_fit)

    def test(self, smaller: Subset, larger: Subset) -> dict[str, Any]:
        df, context = larger.rank - smaller.rank, self.context
        ss = max(smaller.deviance - larger.deviance, 0) if df else 0.0
        df_resid = context.n - larger.rank
        test = FTest.of(ss, df, larger.deviance / max(df_resid, 1), df_resid, context.floor)
        if self._test_by_fit and np.isfinite(test.F):
            test = self._test_by_fit(larger.terms, larger.terms - smaller.terms, False)
        elif self.robust and np.isfinite(test.F):
            around = LeastSquaresNeighborhood(self.candidates, context, self.robust, larger.terms)
            move = tuple(sorted(larger.terms - smaller.terms))
            test = test.with_statistic(float(around.wald([move], False, np.array([larger.deviance]))[0]) / df)
        return {"df": df, "F": test.F, "p_value": test.p_value}

    def ranks_lost(self, terms: Collection[int], leaving: Sequence[int]) -> Ints:
        return ranks_lost(self.candidates, terms, leaving)

    def prediction_errors(self, subsets: Subsets, error_kind: ErrorKind) -> Floats:
        candidates, members = self.candidates, subsets.members
        n_rows = self.context.n if error_kind == "press" else 200 * len(candidates.folds)
        if self._is_long(members, n_rows) and jit.is_enabled():
            from regsel_formula.models.least_squares import compiled_errors  # imports numba

            masks = candidates.column_masks(members)
            if error_kind == "press":
                return compiled_errors.press(candidates, masks)
            by_fold = compiled_errors.errors_by_fold(candidates, masks)
            return np.asarray(cross_validate(by_fold, subsets.rank)[0])
        return np.asarray(self.errors_and_lacks(subsets, error_kind)[0])

    def errors_and_lacks(self, subsets: Subsets, error_kind: ErrorKind) -> Floats:
        """(2, models): as `Neighborhood.prediction_errors`."""
        candidates, members = self.candidates, subsets.members
        if error_kind == "press":
            stacks = [stack.row_maps() for stack in factor_models(candidates, candidates.matrix, members)]
            return press(candidates, stacks, np.zeros((candidates.matrix.shape[1], 0)))
        return cross_validate(self._errors_by_fold(members), subsets.rank)

    def cv_standard_errors(self, members: Bools) -> Floats:
        return self.candidates.standard_errors(
            np.array([errors for errors, _ in self._errors_by_fold(members)])
        )

    def _is_long(self, members: Bools, n_rows: int) -> bool:
        """Whether NumPy would take longer than importing numba does."""
        width = self.candidates.matrix.shape[1]
        return len(members) >= 1024 and len(members) * max(n_rows, 200) * width > 2**27

    def _errors_by_fold(self, members: Bools) -> Iterator[tuple[Floats, Ints]]:
        for fold in self.candidates.folds:
            training, held_out = (self.candidates.standardize(part.r) for part in fold)
            errors, ranks = np.empty(len(members)), np.empty(len(members), dtype=np.intp)
            for stack in factor_models(self.candidates, training, members):
                errors[stack.models] = squared_errors(stack.row_maps().maps[:, 0], held_out)
                ranks[stack.models] = stack.rank
            yield errors, ranks


def ranks_lost(candidates: CandidateColumns, terms: Collection[int], leaving: Sequence[int]) -> Ints:
    """From the model's own columns alone, which is quicker where the candidates are many."""
    columns = candidates.columns(terms)
    place = np.empty(candidates.matrix.shape[1], dtype=np.intp)
    place[columns] = np.arange(len(columns))
    qr = UpdatableQR(candidates.matrix[:, np.append(columns, -1)], place[columns])
    return qr.removals([place[candidates.term_columns[term]] for term in leaving])[0]
