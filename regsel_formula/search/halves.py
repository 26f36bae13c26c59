"""An exact search beside a large factor is two ordinary ones: among the models that have it, and those that do not."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from regsel_formula.models.criteria import BySize
from regsel_formula.models.least_squares.absorbed_scorer import AbsorbedScorer
from regsel_formula.search.gap import least_loss
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist


def can_halve(shortlist: Shortlist, scorer: AbsorbedScorer) -> bool:
    problem = shortlist.problem
    is_free = not problem.needs[scorer.term] and not any(scorer.term in own for own in problem.needs)
    return type(shortlist) is Shortlist and is_free and not problem.criterion.predicts and problem.n_terms > 1


def search(shortlist: Shortlist, scorer: AbsorbedScorer, fill: Callable[[Shortlist], bool]) -> bool:
    """`fill` searches one half, and says whether that is proven."""
    bounds = []
    for has_it, half in sorted(_halves(shortlist.problem, scorer), key=lambda own: least_loss(own[1])):
        if (least := least_loss(half)) > shortlist.cutoff.max() + 1e-6 * abs(least) and np.isfinite(least):
            continue
        if not fill(own := Shortlist(half, shortlist.top, shortlist.by_rank)):
            bounds.append(max(own.bound, least))
        shortlist.offer(scorer.fit(np.insert(own.models.members, scorer.term, has_it, axis=1)))
    shortlist.bound = min(bounds, default=-np.inf)
    return not bounds


def _halves(problem: Problem, scorer: AbsorbedScorer) -> Iterator[tuple[bool, Problem]]:
    """Those that have admissible models, as problems among the other terms, in which each model keeps its loss."""
    term, criterion, count = scorer.term, problem.criterion, problem.n_terms - 1

    def renumbered(terms: frozenset[int]) -> frozenset[int]:
        return frozenset(own - (own > term) for own in terms - {term})

    def shifted(function: BySize, rank: int, size: int) -> BySize:
        def of_whole(_: Any, p: Any, k: Any) -> Any:
            return function(problem.context, p + rank, k + size)

        return of_whole

    for has_it in [True] if term in problem.keep else [True, False]:
        own, rank = scorer.among_others(has_it)
        half = Problem(
            own,
            replace(
                criterion,
                slope=shifted(criterion.slope, rank, has_it),
                penalty=shifted(criterion.penalty, rank, has_it),
            ),
            tuple(renumbered(needs) for number, needs in enumerate(problem.needs) if number != term),
            renumbered(problem.keep),
            max(problem.min_size - has_it, 0),
            min(problem.max_size - has_it, count),
            problem.max_rank - rank,
        )
        least_rank = own.fit(half.members(half.keep)).rank[0]
        if max(half.min_size, len(half.keep)) <= half.max_size and least_rank <= half.max_rank:
            yield has_it, half
