"""The fitter of the normal linear model. It compresses the rows once, and fits from their R factor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.design import MATRICES, Design, check_memory, learn_design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import Sampler
from regsel_formula.design.partition import Partition, all_but_each
from regsel_formula.design.recoding import recenter
from regsel_formula.design.schema import Schema, summarize_batch
from regsel_formula.linalg.absorbed import AbsorbedRFactor
from regsel_formula.linalg.arrays import Floats, concatenate
from regsel_formula.linalg.rfactor import RFactor
from regsel_formula.linalg.solution import NullSpace
from regsel_formula.linalg.sparse_rows import Matrix, written_out
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.criteria import CriterionContext, ErrorKind
from regsel_formula.models.estimate import Estimate, PointEstimate
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fitter
from regsel_formula.models.least_squares.absorbed_scorer import AbsorbedScorer
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.compression import (
    Compressed,
    compress_batch,
    compress_folds,
    compress_frame,
    merge,
    solvable,
    sum_over_rows,
)
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.models.leverage import CLUSTERED, ROBUST
from regsel_formula.models.scorer import Scorer

# PRESS and robust tests pass over the rows again and again, so up to this size they are encoded only once.
_MOST_CELLS_KEPT = 2**25
_MOST_CANCELLED = 1e-3
# With fewer dummies, a search that has them written out gains from the compiled kernel, and has conditional p-values.
_TOO_MANY_TO_SEARCH = 1000


class LeastSquaresFitter(Fitter):
    """Least squares, from the R factor of all the design's columns. R factors of separate rows merge."""

    def __init__(
        self, design: Design, family: Family, robust: str | None, compressed: Compressed | None = None
    ) -> None:
        super().__init__(design, family, robust)
        self.compressed = compressed or compress_frame(design.encoder, design.frame)

    @cached_property
    def rfactor(self) -> RFactor:
        """With the dummies of a large factor written out."""
        if not isinstance(self.compressed, RFactor):
            check_memory(self.design, MATRICES)
        return self.compressed.expanded()

    @property
    def absorbs_searches(self) -> bool:
        """Whether a factor is so large that searches do without its dummies, where they can."""
        compressed = self.compressed
        return (
            isinstance(compressed, AbsorbedRFactor) and len(compressed.columns.dummies) >= _TOO_MANY_TO_SEARCH
        )

    def solve(self, terms: Sequence[int]) -> Estimate:
        if len(terms) == len(self.all_terms):
            return self._with_all_terms
        return self._estimate(*self._only(self.compressed, terms))

    @cached_property
    def _with_all_terms(self) -> Estimate:
        return self._estimate(self.design.encoder, self.compressed)

    def _estimate(self, encoder: Encoder, compressed: Compressed) -> Estimate:
        solution, rfactor, n = compressed.solve(encoder.layout.columns), compressed.pooled, compressed.n_rows
        df = n - solution.rank
        return Estimate(
            encoder=encoder,
            family=self.family,
            solution=solution,
            covariance=Covariance(solution.sse / df if df else np.nan, df),
            n=n,
            deviance=solution.sse,
            null_deviance=rfactor.total(encoder.layout.intercept),
            floor=rfactor.floor,
            null_intercept=float(rfactor.means[-1]),
            mean_weight=float(rfactor.r[0, 0] ** 2 / n),
        )

    def only(self, terms: Sequence[int], keep_working_centers: bool = True) -> tuple[Encoder, RFactor]:
        """The encoder and the R factor of some of the terms, without going back to the rows."""
        large = self.design.encoder.apart
        is_spared = self.absorbs_searches and large and large.term not in terms
        encoder, rfactor = self._only(
            self.compressed if is_spared else self.rfactor, terms, keep_working_centers
        )
        return encoder, rfactor.expanded()

    def _only(
        self, compressed: Compressed, terms: Sequence[int], keep_working_centers: bool = True
    ) -> tuple[Encoder, Compressed]:
        old = self.design.encoder
        if (new := old.only(terms, keep_working_centers)) is old:
            return old, compressed
        columns = np.concatenate([[0], concatenate(old.layout.term_columns[term] for term in terms), [-1]])
        return new, compressed.only(columns, _recentering(old, new))

    def fitted_changes(self, terms: Sequence[int], coordinates: Matrix) -> Floats:
        """(rows of the R factor, changes): how the model's fitted values move if its effects move by each row."""
        encoder, rfactor = self.only(terms)
        changes = self.solve(terms).solution.inverse @ written_out(coordinates).T
        return np.asarray(rfactor.r[:, encoder.layout.columns] @ changes)

    @cached_property
    def full(self) -> tuple[PointEstimate, CriterionContext]:
        """Where the first columns already fit every row, the thousands behind them are not factored."""
        encoder, rfactor, n = self.design.encoder, self.compressed, self.compressed.n_rows
        columns, intercept = encoder.layout.columns, encoder.layout.intercept
        if (
            len(columns) <= n + 8
            or not isinstance(rfactor, RFactor)
            or (leading := rfactor.solve(columns[: n + 8])).rank < n
        ):
            return super().full
        coef = np.pad(leading.coef, (0, len(columns) - n - 8))
        point = PointEstimate(
            encoder, self.family, coef, NullSpace.empty(len(coef)), float(rfactor.means[-1])
        )
        facts = n, rfactor.total(intercept), rfactor.floor, intercept, len(self.all_terms), leading.sse, n
        return point, CriterionContext(*facts, self.log_likelihood)

    @property
    def log_likelihood(self) -> Callable[[Floats, int], Floats]:
        distribution = self.family.distribution
        return lambda deviance, n: np.asarray(distribution.log_likelihood(deviance, n, 0.0))

    def candidates(
        self, terms: Sequence[int], hierarchical: bool, folds: Partition | None
    ) -> tuple[Encoder, CandidateColumns]:
        """The columns of a search among these terms, without their rows."""
        encoder, rfactor = self.only(terms, keep_working_centers=hierarchical)
        layout, frame = encoder.layout, self.design.frame
        by_fold = compress_folds(encoder, frame, folds, rfactor.n_rows) if folds else ()
        return encoder, CandidateColumns(rfactor, layout.term_columns, layout.intercept, folds=by_fold)

    def scorer(
        self, terms: Sequence[int], hierarchical: bool, error_kind: ErrorKind, folds: Partition | None
    ) -> Scorer:
        write_out = partial(self._scorer_with_dummies, terms, hierarchical, error_kind, folds)
        if self.absorbs_searches:
            encoder, compressed = self._only(self.compressed, terms, hierarchical)
            if isinstance(compressed, AbsorbedRFactor) and encoder.apart:
                context = replace(self.context, n_candidates=len(terms))
                test_by_fit = partial(self.test_by_fit, terms) if self.robust else None
                return AbsorbedScorer(
                    encoder,
                    self.design.frame,
                    compressed,
                    context,
                    folds,
                    test_by_fit,
                    write_out,
                    error_kind == "press",
                )
        return write_out()

    def _scorer_with_dummies(
        self, terms: Sequence[int], hierarchical: bool, error_kind: ErrorKind, folds: Partition | None
    ) -> Scorer:
        encoder, candidates = self.candidates(terms, hierarchical, folds)
        rows = partial(sum_over_rows, encoder, self.design.frame, error_kind == "press")
        is_small = self.compressed.n_rows * encoder.layout.width <= _MOST_CELLS_KEPT
        candidates = replace(
            candidates, sum_over_rows=rows(is_small and (error_kind == "press" or self.robust in ROBUST))
        )
        return LeastSquaresScorer(
            candidates,
            replace(self.context, n_candidates=len(terms)),
            self.robust,
            rows,
            partial(self.test_by_fit, terms) if self.robust == CLUSTERED else None,
        )

    def training(self, partition: Partition) -> Iterator[tuple[int, Callable[[], Fitter]]]:
        """One pass summarizes and compresses every part; a training part is then a merger of the others."""
        frame, encoder = self.design.frame, self.design.encoder
        formula, state = frame.formula, self.design.schema.state

        def summarize(_: int, batch: Batch) -> tuple[Schema, Any]:
            return summarize_batch(formula, state, batch), compress_batch(encoder, batch)

        def merge_both(a: tuple[Schema, Any], b: tuple[Schema, Any]) -> tuple[Schema, Any]:
            return merge(a[0], b[0]), merge(a[1], b[1])

        parts = partition.reduce(frame, summarize, merge_both, "folds")
        for part, others in zip(parts, all_but_each(list(parts.values()), merge_both), strict=True):
            if part in partition.held_out:
                yield part, partial(self._from_merged, partition.outside(part), *others)

    def _from_merged(self, sampler: Sampler, schema: Schema, compressed: Any) -> Fitter:
        design = learn_design(self.design.frame.sample(sampler), is_part=True, known=schema)
        whole, own = self.design.encoder, design.encoder
        moved = {name for name, _ in whole.working_centers.items() ^ own.working_centers.items()}
        is_alike = design.schema is schema and own.layout is whole.layout and own.learned == whole.learned
        if not is_alike or not own.layout.can_shift(moved):
            return self.on(design)
        # Only centers differ, so the training rows' own columns are combinations of those compressed.
        merged = solvable(own, compressed)
        moved_rows = merged.recombined(_recentering(whole, own))
        # What is left of a column may be only rounding, as of x:t where t is constant.
        if (moved_rows.pooled.spread < _MOST_CANCELLED * merged.pooled.spread).any():
            return self.on(design)
        return LeastSquaresFitter(design, self.family, self.robust, moved_rows)


def _recentering(old: Encoder, new: Encoder) -> Callable[[Floats], Floats]:
    return partial(recenter, layout=old.layout, old=old.working_centers, new=new.working_centers)
