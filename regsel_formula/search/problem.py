"""What a search is given: a scorer, a criterion, and the rules that say which models are admissible."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.criteria import Criterion, CriterionContext
from regsel_formula.models.scorer import Scorer, Subsets
from regsel_formula.search import ties


@dataclass(frozen=True, eq=False)
class Problem:
    """Candidate terms, numbered from 0, and the rules for choosing among them.

    A model is admissible if it holds `keep`, each term's `needs`, between `min_size` and `max_size`
    terms, and at most `max_rank` coefficients.

    Attributes:
        needs: For each term, all that it needs, directly or not. There are no cycles.
        keep: Includes what the kept terms need.
        max_rank: The intercept counts. Always below the number of rows.
    """

    scorer: Scorer
    criterion: Criterion
    needs: tuple[frozenset[int], ...]
    keep: frozenset[int]
    min_size: int
    max_size: int
    max_rank: int

    @property
    def context(self) -> CriterionContext:
        return self.scorer.context

    @property
    def n_terms(self) -> int:
        return len(self.needs)

    def closure(self, terms: Iterable[int]) -> frozenset[int]:
        """The smallest model that holds these terms, those kept, and all that they need."""
        return self.keep.union(*({term, *self.needs[term]} for term in terms))

    def removable(self, terms: frozenset[int]) -> list[int]:
        """Those of a model's terms that are neither kept nor needed by another."""
        return sorted(terms - self.keep.union(*(self.needs[term] for term in terms)))

    def members(self, *models: Collection[int]) -> Bools:
        """(models, terms): whether each of these sets holds each term."""
        members = np.zeros((len(models), self.n_terms), dtype=bool)
        for row, terms in enumerate(models):
            if terms:
                members[row, list(terms)] = True
        return members

    def score(self, members: Bools) -> Subsets:
        return self.with_errors(self.scorer.fit(members))

    def with_errors(self, subsets: Subsets) -> Subsets:
        """The models with the error that the criterion asks for, where that is not their deviance."""
        if not self.criterion.predicts or not len(subsets):
            return subsets
        return replace(subsets, error=self.scorer.prediction_errors(subsets, self.criterion.error_kind))

    def losses(self, subsets: Subsets) -> Floats:
        """(2, models): each loss, and the least that rounding could make it."""
        size = subsets.members.sum(axis=1)
        return self.criterion.loss(self.context, ties.with_rounding(subsets.error), subsets.rank, size)

    def best_first(self, subsets: Subsets, by_rank: bool = False) -> Ints:
        return ties.best_first(self.losses(subsets), subsets.rank, subsets.members, by_rank)
