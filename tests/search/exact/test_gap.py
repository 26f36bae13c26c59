"""Searches that are stopped early: the bound on what they missed, and Ctrl-C."""

import itertools
from contextlib import suppress
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from search.exact.problems import brute_force, has_redundant_term, loss_of, random_case

from regsel_formula.errors import ModelError
from regsel_formula.models.scorer import Subsets
from regsel_formula.search import branch_and_bound, deadline, dual_tree, exact, gap
from regsel_formula.search.least_squares import branching

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


@pytest.fixture
def ticking(monkeypatch):
    """A second passes whenever a search looks at the clock. With no good start, it stops short of the best."""
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    monkeypatch.setattr(deadline, "_LEAST_OVERTIME", 25)
    monkeypatch.setattr(gap, "_NARROWING", 0.5)
    for module in branching, dual_tree, branch_and_bound:
        monkeypatch.setattr(module, "good_model", lambda problem: Subsets.none(problem.n_terms))


@pytest.mark.parametrize("tree", ["kernel", "plain"])
def test_no_model_is_better_than_the_bound_of_a_search_that_was_stopped(monkeypatch, ticking, tree):
    monkeypatch.setattr(exact, "_is_small", lambda *_: False)
    monkeypatch.setattr(exact, "_is_easy", lambda *_: False)
    monkeypatch.setattr(branching, "_SOLO_EFFORT", 0)
    monkeypatch.setattr(branching, "_BREADTH_FIRST_EFFORT", 0)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    monkeypatch.setattr(exact.jit, "is_enabled", lambda: tree == "kernel")
    n_stopped = n_missed = n_narrowed = 0
    for seed in range(9000, 9060):
        case = random_case(seed, fewest_terms=8, most_terms=9)
        problem, answers = case.problem, brute_force(case)
        lean = (answer for answer in answers.values() if not has_redundant_term(answer, answers))
        optimum = min((loss_of(problem, a, (a.score**0.5 + 100 * a.blur) ** 2) for a in lean), default=np.inf)
        for method, ticks in itertools.product(["best", "subsets"], [4, 12, 20]):
            with suppress(ModelError):  # no model yet
                ranking = exact.search(problem, method, case.top, ticks)
                found = problem.losses(ranking.subsets)[0, ranking.winner]
                if not ranking.proven and found < np.inf:
                    assert found - ranking.gap <= optimum + 1e-9 * abs(optimum), (seed, method, ticks)
                    n_stopped, n_missed = n_stopped + 1, n_missed + (found > optimum)
                    n_narrowed += ranking.gap < (found - gap.least_loss(problem)) / 2

    assert n_missed >= 10 and n_narrowed >= n_stopped / 4
