"""The fitter of generalized linear models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.partition import Partition
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.criteria import ErrorKind
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fitter
from regsel_formula.models.glm.likelihood import GlmLikelihood
from regsel_formula.models.glm.scorer import GlmScorer
from regsel_formula.models.glm.subspaces import Subspaces
from regsel_formula.models.glm.totals import Totals
from regsel_formula.models.least_squares.compression import checked, compress_batch, merge
from regsel_formula.models.least_squares.fitter import LeastSquaresFitter
from regsel_formula.models.scorer import Scorer


class GlmFitter(Fitter):
    """Maximum likelihood. Ranks and bases come from the R factor of the columns, as they do for least squares."""

    def __init__(self, design: Design, family: Family, robust: str | None) -> None:
        super().__init__(design, family, robust)
        compressed, self._totals = design.frame.reduce(
            partial(_first_pass, design.encoder, family), _merge, "fitting"
        )
        self._linear = LeastSquaresFitter(design, family, None, checked(design.encoder, compressed))
        # Of the model with all the terms, and of the last other one. Each holds a copy of its columns.
        self._likelihoods: dict[bool, tuple[tuple[int, ...], GlmLikelihood]] = {}

    def solve(self, terms: Sequence[int]) -> Estimate:
        return self.likelihood(terms).estimate

    def likelihood(self, terms: Sequence[int]) -> GlmLikelihood:
        is_full, terms = len(terms) == len(self.all_terms), tuple(terms)
        if is_full not in self._likelihoods or self._likelihoods[is_full][0] != terms:
            encoder, rfactor = self._linear.only(terms)
            self._likelihoods[is_full] = (
                terms,
                GlmLikelihood(self.design, encoder, self.family, rfactor, self._totals),
            )
        return self._likelihoods[is_full][1]

    @property
    def log_likelihood(self) -> Callable[[Floats, int], Floats]:
        return partial(_log_likelihood, self.family, self._totals)

    def scorer(
        self, terms: Sequence[int], hierarchical: bool, error_kind: ErrorKind, folds: Partition | None
    ) -> Scorer:
        encoder, candidates = self._linear.candidates(terms, hierarchical, folds)
        subspaces = Subspaces(self.design, encoder, self.full[0].family, candidates, self._totals, folds)
        return GlmScorer(
            subspaces,
            replace(self.context, n_candidates=len(terms)),
            self.robust,
            partial(self.test_by_fit, terms),
        )


def _log_likelihood(family: Family, totals: Totals, deviance: Floats, n: int) -> Floats:
    found = family.distribution.log_likelihood(deviance, totals.weight, totals.constant)
    return np.asarray(found * np.nan if family.is_quasi else found)


def _first_pass(encoder: Encoder, family: Family, batch: Batch) -> tuple[Any, Totals]:
    totals = Totals.of(encoder, family, batch)
    return compress_batch(encoder, batch), totals


def _merge(a: tuple[Any, Totals], b: tuple[Any, Totals]) -> tuple[Any, Totals]:
    return merge(a[0], b[0]), merge(a[1], b[1])
