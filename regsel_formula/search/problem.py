"""What a search is given: a scorer, a criterion, and the rules that say which models are admissible."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.criteria import Criterion, CriterionContext
from regsel_formula.models.scorer import Move, Scorer, Subsets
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

    def moves(self, terms: Ints, model: frozenset[int]) -> list[Move]:
        """For each of these terms, all that enter or leave this model with it."""
        needs = self.needs
        return [(t,) if needs[t] <= model else tuple(sorted(needs[t] - model | {t})) for t in terms.tolist()]

    @cached_property
    def _hierarchy(self) -> Ints:
        """(2, pairs): each term, beside each that it needs."""
        pairs = [(term, needed) for term, needs in enumerate(self.needs) for needed in needs]
        return np.array(pairs, np.intp).reshape(-1, 2).T

    @cached_property
    def _is_kept(self) -> Bools:
        return self.members(self.keep)

    @property
    def has_needs(self) -> bool:
        return bool(self._hierarchy.size)

    def removable(self, members: Bools) -> Bools:
        """Which terms of each model are neither kept nor needed by another."""
        is_free = members > self._is_kept
        if self.has_needs:
            model, pair = members[:, self._hierarchy[0]].nonzero()
            is_free[model, self._hierarchy[1, pair]] = False
        return is_free

    def entering(self, members: Bools) -> Ints:
        """How many terms would enter each model with each term; 0 for those that are in."""
        counts = (~members).astype(np.intp)
        if self.has_needs:
            model, pair = counts[:, self._hierarchy[1]].nonzero()
            np.add.at(counts, (model, self._hierarchy[0, pair]), 1)
        return counts

    def moved(self, members: Bools, terms: Ints) -> Bools:
        """Each model after its term has left, or has entered with those that it needs."""
        after = members.copy()
        after[np.arange(len(terms)), terms] ^= True
        if self.has_needs:
            model, pair = (terms[:, None] == self._hierarchy[0]).nonzero()
            after[model, self._hierarchy[1, pair]] = True
        return after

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

    def losses(self, subsets: Subsets, context: CriterionContext | None = None) -> Floats:
        """(2, models): each loss, and the least that rounding could make it. A stack brings its own `context`."""
        size = subsets.members.sum(axis=1)
        return self.criterion.loss(
            context or self.context, ties.with_rounding(subsets.error), subsets.rank, size
        )

    def best_first(self, subsets: Subsets, by_rank: bool = False) -> Ints:
        return ties.best_first(self.losses(subsets), subsets.rank, subsets.members, by_rank)
