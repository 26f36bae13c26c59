"""Plain branch and bound, for any scorer.

A node of the tree has decided the first few terms. No model below it fits better than the one that has all
the undecided terms too, or is smaller than the one that has none of them. Together those bound its loss.
"""

from collections.abc import Callable, Iterator

import numpy as np

from regsel_formula.linalg.arrays import Bools
from regsel_formula.models.scorer import Subsets
from regsel_formula.search import ties
from regsel_formula.search.budget import Budget
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.gap import narrow_gap
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist
from regsel_formula.search.swaps import good_model

# Without pruning, so many models are fitted together.
_AT_ONCE = 128
# While a term of more columns than this is undecided, hardly any bound prunes. So it is decided first.
_HUGE = 500

# Each one's smallest model and its largest.
type _OpenNodes = list[tuple[Bools, Bools]]


def search(
    shortlist: Shortlist, deadline: Deadline, prunes: bool = True, budget: Budget | None = None
) -> bool:
    """Offer the shortlist every model that could join it. False if the time runs out first.

    Pruning supposes that no model fits better than one that contains it.
    """
    problem = shortlist.problem

    def is_promising(smallest: Bools, largest: Bools) -> bool:
        ends = problem.scorer.fit(np.array([smallest, largest]))
        ranks = np.arange(ends.rank[0], min(ends.rank[1], problem.max_rank) + 1)[:, None]
        sizes = np.arange(smallest.sum(), largest.sum() + 1)
        bound = problem.criterion.loss(
            problem.context, ties.with_rounding(ends.deviance[1:])[1], ranks, sizes
        )
        return bool((bound <= shortlist.cutoff[ranks]).any())

    def finishes(nodes: _OpenNodes) -> bool:
        for subsets in _below(problem, nodes, is_promising if prunes else None):
            if budget:
                budget.spend(3e5)
            shortlist.offer(subsets)
            if nodes and not deadline.left:
                return False
        return True

    shortlist.offer(good_model(problem))
    is_proven = finishes(nodes := _root(problem))
    if prunes and not is_proven:
        narrow_gap(shortlist, deadline, lambda: finishes(nodes.copy()))
    return is_proven


def models(problem: Problem) -> Iterator[Subsets]:
    """The admissible models, a few at a time."""
    return _below(problem, _root(problem), None)


def _root(problem: Problem) -> _OpenNodes:
    return [(problem.members(problem.keep)[0], np.ones(problem.n_terms, dtype=bool))]


def _below(
    problem: Problem, nodes: _OpenNodes, is_promising: Callable[[Bools, Bools], bool] | None
) -> Iterator[Subsets]:
    """Their models, a few or none at a time, after which `nodes` holds the rest. Only promising nodes are split."""
    needs = problem.members(*problem.needs) | np.eye(problem.n_terms, dtype=bool)
    leaves: list[Bools] = []
    is_huge = np.array(problem.scorer.widths) > _HUGE
    while nodes or leaves:
        if not nodes or len(leaves) >= (1 if is_promising else _AT_ONCE):
            fitted, leaves = problem.scorer.fit(np.array(leaves)), []
            yield fitted[fitted.rank <= problem.max_rank]
            continue
        smallest, largest = nodes.pop()
        if smallest.sum() > problem.max_size or largest.sum() < problem.min_size:
            continue
        if not len(undecided := np.flatnonzero(largest & ~smallest)) or smallest.sum() == problem.max_size:
            leaves.append(smallest)
            continue
        if is_promising is None or is_promising(smallest, largest):
            term = undecided[is_huge[undecided].argmax()]
            nodes += [(smallest, largest & ~needs[:, term]), (smallest | needs[term], largest)]
        if is_promising:
            yield Subsets.none(problem.n_terms)
