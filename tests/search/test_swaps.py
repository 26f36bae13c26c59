"""Swaps, which improve on the model at which a stepwise search ends."""

import numpy as np
import pytest
from search.exact.problems import brute_force, has_redundant_term, loss_of, random_case

from regsel_formula.linalg.arrays import positions
from regsel_formula.search import swaps
from regsel_formula.search.stepwise import stepwise_model

CRITERIA = ["AIC", "AICc", "BIC", "EBIC", "EBICc", "Cp", "adjR2"]


@pytest.mark.parametrize(("most_columns", "least_cured"), [(220, 0.8), (8, 0.25)])
def test_swaps_keep_to_the_rules_and_mostly_reach_the_optimum_that_stepwise_misses(
    monkeypatch, most_columns, least_cured
):
    """With factors, hierarchy, keep, size, aliasing and few rows; and with too many columns for all to move."""
    monkeypatch.setattr(swaps, "_MOST_COLUMNS", most_columns)
    n_missed = n_cured = 0
    for seed in range(200):
        case = random_case(seed, fewest_terms=6, most_terms=8, criteria=CRITERIA)
        problem, answers = case.problem, brute_force(case)
        if not len(start := stepwise_model(problem)):
            continue
        found = swaps.improve(problem, start)

        first, last = (answers[tuple(positions(model.members))] for model in (start, found))
        before, after = loss_of(problem, first), loss_of(problem, last)
        near = min(loss_of(problem, answer) for answer in answers.values()) + 1e-4
        assert found is start or (after < before and not has_redundant_term(last, answers)), seed
        n_missed, n_cured = n_missed + (before > near), n_cured + (before > near >= after)
        if found is not start and not problem.min_size:
            way = np.vstack([start.members, swaps.way_between(problem, start, found).members])
            assert all(tuple(positions(members)) in answers for members in way)
            assert (np.diff(way, axis=0).sum(axis=1) == 1).all() and (way[-1] == found.members).all()

    assert n_missed >= 15 and n_cured >= least_cured * n_missed
