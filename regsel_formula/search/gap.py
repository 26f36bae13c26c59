"""How much better than the best model found the optimum could be, once an exact search has run out of time.

The nodes that are still open are searched again, for only those models that beat the best by a wide margin. Far more
is then pruned, and a search that ends proves that there are none. The margin narrows for as long as there is time.
"""

from collections.abc import Callable

import numpy as np

from regsel_formula.models.glm.scorer import GlmScorer
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist

_NARROWING, _MOST_TRIES = 0.85, 60


def least_loss(problem: Problem) -> float:
    """The bound that needs no search: the full model's deviance, with the smallest model's penalty."""
    context, scorer = problem.context, problem.scorer
    is_minimum = not (isinstance(scorer, GlmScorer) and scorer.family.firth)
    deviance = context.full_deviance if is_minimum and np.isfinite(context.full_deviance) else 0.0
    rank = scorer.fit(problem.members(problem.keep)).rank
    sizes = np.arange(max(problem.min_size, len(problem.keep)), problem.max_size + 1)
    return float(np.min(problem.criterion.loss(context, deviance, rank, sizes)))


def narrow_gap(shortlist: Shortlist, deadline: Deadline, search_again: Callable[[], bool]) -> None:
    """Raise `shortlist.bound`. `search_again` goes through the open nodes by the present cutoffs, if there is time."""
    problem = shortlist.problem
    # Nothing fits better than exactly, and there the trees take a low cutoff for a matter of ties.
    if not len(shortlist.models) or (shortlist.models.error <= problem.context.floor).any():
        return
    deadline.extend()
    shortlist.bound = least_loss(problem)
    for _ in range(_MOST_TRIES):
        best = float(problem.losses(shortlist.models)[0].min())
        if not deadline.left or not -np.inf < shortlist.bound < best < np.inf:
            return
        shortlist.cutoff[:] = target = best - _NARROWING * (best - shortlist.bound)
        if not search_again():
            return
        shortlist.bound = target
