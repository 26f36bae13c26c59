"""Exact search: the proven best models, by enumeration or by branch and bound."""

import sys
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regsel_formula import jit
from regsel_formula.errors import ModelError
from regsel_formula.models.glm.scorer import GlmScorer
from regsel_formula.models.least_squares.absorbed_scorer import AbsorbedScorer
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.models.scorer import Subsets
from regsel_formula.search import branch_and_bound, dual_tree, halves
from regsel_formula.search.budget import Budget, OverBudget
from regsel_formula.search.counting import count_models
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.gap import least_loss
from regsel_formula.search.least_squares import triangles
from regsel_formula.search.least_squares.enumeration import enumerate_models, enumeration_work
from regsel_formula.search.listing import list_all
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist
from regsel_formula.search.window import BestWindow, Window

MOST_EXACT_COLUMNS = 5000
# Up to this many residuals, about those of 16 terms, enumeration is over before numba could be imported.
_SMALL = 2**16 * 18
# Once numba has been paid for, the kernel is the quicker much sooner. Both give the same answer.
_ONCE_LOADED = 64
# The tree in NumPy gets about what loading numba would cost: for one search, and for all those of this process.
_EASY_WORK, _BEFORE_LOADING = 6e8, Budget(1.5e9)
# With more terms, it would hardly ever finish.
_MOST_EASY_TERMS = 50


@dataclass(frozen=True, eq=False)
class Ranking:
    """The models that an exact search lists.

    Attributes:
        subsets: Best first; for "subsets", by rank and then best first.
        winner: The row of the best model by the criterion and the rule for ties.
        proven: False if time ran out, or if a fit did not converge.
        gap: By how much, at most, some admissible model's loss is below that of every one listed.
    """

    subsets: Subsets
    winner: int
    proven: bool
    gap: float = 0.0


def search(
    problem: Problem, method: Literal["best", "subsets", "all"], top: int, deadline: Deadline
) -> Ranking:
    """The `top` best models overall or of each rank, or all of them."""
    bound = -np.inf
    if method == "all":
        quadratic = problem.scorer.candidates if isinstance(problem.scorer, LeastSquaresScorer) else None
        batches = enumerate_models(problem, quadratic) if quadratic else branch_and_bound.models(problem)
        subsets, proven = list_all(problem, batches, deadline)
    else:
        shortlist = Shortlist(problem, top, by_rank=method == "subsets")
        proven = _fill(shortlist, deadline)
        subsets, bound = problem.score(shortlist.leaders().members), shortlist.bound
    if not len(subsets) and not proven:
        raise ModelError("Time ran out before any model was found. Raise time_limit=.")
    if not len(subsets):
        raise ModelError(
            "No model meets all of keep=, size=, max_size= and the hierarchy, with fewer coefficients than "
            "the rows allow. Loosen one of them."
        )
    winner = int(problem.best_first(subsets)[0]) if method == "subsets" else 0
    if proven and not problem.scorer.failures:
        return Ranking(subsets, winner, True)
    if problem.scorer.failures or bound == -np.inf:  # a model whose fit failed has been passed over
        bound = least_loss(problem)
    best = float(problem.losses(subsets[winner : winner + 1])[0, 0])
    return Ranking(subsets, winner, False, best - bound if best > bound else 0.0)


def near_best(problem: Problem, distance: float, most: int, time_limit: float) -> tuple[Subsets, bool, bool]:
    """The models within this distance of the best, in order; whether that is proven; and whether they are cut short."""
    deadline, first = Deadline(time_limit), search(problem, "best", 1, Deadline(time_limit / 2))
    window = BestWindow(problem, first.subsets, distance, most)
    proven = _fill(window, Deadline(max(deadline.left, time_limit / 2))) and not problem.scorer.failures
    return window.leaders(), proven, window.is_cut


def _fill(shortlist: Shortlist, deadline: Deadline) -> bool:
    """Any scorer can be searched, but these allow much faster ways."""
    scorer = shortlist.problem.scorer
    if isinstance(scorer, LeastSquaresScorer):
        return _search_quadratic(shortlist, scorer.candidates, deadline)
    if isinstance(scorer, GlmScorer):
        return dual_tree.search(shortlist, scorer, deadline)
    if isinstance(scorer, AbsorbedScorer) and halves.can_halve(shortlist, scorer):
        return halves.search(shortlist, scorer, lambda half: _fill(half, deadline))
    return branch_and_bound.search(shortlist, deadline)


def within(problem: Problem, cutoff: float, budget: Budget, searched: Problem) -> Subsets:
    """Every least-squares model whose loss is at most this, if the budget allows.

    The kernel may serve only if it takes the kernel to find the best model of the problem that was `searched`.
    """
    assert isinstance(problem.scorer, LeastSquaresScorer)
    window, candidates = Window(problem, cutoff, budget), problem.scorer.candidates
    budget.spend(1.5e6 + 2 * candidates.matrix.size * len(candidates.matrix))
    # What is charged must not depend on whether numba happens to be loaded.
    if (
        _is_small(problem, candidates, _SMALL)
        and (work := enumeration_work(problem, candidates)) <= budget.each
    ):
        budget.spend(work)
        _search_quadratic(window, candidates, Deadline(np.inf))
    elif not (budget.trial and _is_easy(window, candidates, budget.trial.limit / 3, budget.trial)):
        if budget.trial and not _needs_kernel(searched):
            raise OverBudget
        window, budget.trial = Window(problem, cutoff, budget), None
        _branch(window, candidates, Deadline(np.inf), budget)
    return window.leaders()


def _needs_kernel(problem: Problem) -> bool:
    """By counted work alone, whatever this process has loaded or searched before."""
    assert isinstance(problem.scorer, LeastSquaresScorer)
    shortlist, candidates = Shortlist(problem, 1, by_rank=False), problem.scorer.candidates
    return not _is_small(problem, candidates, _SMALL) and not _is_easy(
        shortlist, candidates, _EASY_WORK, Budget(np.inf)
    )


def _search_quadratic(shortlist: Shortlist, candidates: CandidateColumns, deadline: Deadline) -> bool:
    problem, is_loaded = shortlist.problem, f"{__package__}.least_squares.branching" in sys.modules
    if not _is_small(problem, candidates, _SMALL // _ONCE_LOADED):
        work = min(_EASY_WORK, deadline.left * 1e9 / 4)
        if not is_loaded and _is_easy(shortlist, candidates, work, _BEFORE_LOADING):
            return True
        if is_loaded or not _is_small(problem, candidates, _SMALL):
            return _branch(shortlist, candidates, deadline, None)
    for subsets in enumerate_models(problem, candidates):
        shortlist.offer(subsets)
    return True


def _is_easy(shortlist: Shortlist, candidates: CandidateColumns, work: float, payer: Budget) -> bool:
    """Whether the tree in NumPy has finished the search within this work. It has no good bound for PRESS or CV."""
    problem, trial = shortlist.problem, Budget(min(work, payer.left))
    if problem.criterion.predicts or problem.n_terms > _MOST_EASY_TERMS:
        return False
    try:
        triangles.search(shortlist, candidates, trial)
    except OverBudget:
        if trial.left >= 0:  # it is the shortlist's own budget
            raise
    payer.spent += min(trial.spent, trial.limit)
    return trial.left >= 0


def _branch(
    shortlist: Shortlist, candidates: CandidateColumns, deadline: Deadline, budget: Budget | None
) -> bool:
    problem = shortlist.problem
    if (n_columns := sum(problem.scorer.widths)) > MOST_EXACT_COLUMNS:
        raise ModelError(
            f"An exact search takes at most {MOST_EXACT_COLUMNS:,} columns, and these terms have {n_columns:,}. "
            "Use method=forward or method=stepwise, or fewer terms."
        )
    with deadline.paused():
        is_enabled = jit.is_enabled()  # imports numba
    if not is_enabled:
        return branch_and_bound.search(shortlist, deadline, budget=budget)
    from regsel_formula.search.least_squares import branching

    return branching.search(shortlist, candidates, deadline, budget)


def _is_small(problem: Problem, candidates: CandidateColumns, most: int) -> bool:
    n_rows, n_columns = map(int, candidates.matrix.shape)
    # Terms that none needs come and go freely, which often shows without counting that there are too many.
    unneeded = problem.n_terms - len(problem.keep.union(*problem.needs))
    is_free = not problem.min_size and problem.max_size == problem.n_terms
    if problem.max_size - len(problem.keep) > 40 or (is_free and 2**unneeded * n_rows > most):
        return False
    # Few terms chosen among many leave each partial model with many columns still to come.
    carried = max(n_columns // (2 * problem.max_size), 1) if problem.max_size > 1 else 1
    scoring = {"press": max(8, problem.context.n // 50), "folds": 8}.get(problem.criterion.error_kind, 1)
    count, _ = count_models(problem.needs, problem.keep, problem.min_size, problem.max_size)
    return count * carried * n_rows * scoring <= most
