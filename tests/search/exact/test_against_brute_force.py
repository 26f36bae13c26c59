"""Seeded problems that mix factors, hierarchy, weights, keep, size, aliasing, ties and near-collinearity."""

import numba
import numpy as np
import pandas as pd
import pytest
from search.exact.problems import Answer, assert_agrees, assert_same_order, brute_force, random_case

import regsel_formula as rs
from regsel_formula.errors import ModelError
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.search import exact
from regsel_formula.search.budget import Budget, OverBudget
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.least_squares import branching, triangles
from regsel_formula.search.shortlist import Shortlist


@pytest.fixture
def kernel_only(monkeypatch):
    monkeypatch.setattr(exact, "_is_small", lambda *_: False)


@pytest.fixture
def triangles_only(monkeypatch):
    def search(shortlist, candidates, _):
        triangles.search(shortlist, candidates, Budget(np.inf))
        return True

    monkeypatch.setattr(exact, "_search_quadratic", search)
    monkeypatch.setattr(triangles, "_BATCH_CELLS", 500)


@pytest.fixture
def many_small_tasks(monkeypatch):
    """Every node becomes a task of its own, and three threads share them."""
    monkeypatch.setattr(branching, "_SOLO_EFFORT", 0)
    monkeypatch.setattr(branching, "_BREADTH_FIRST_EFFORT", 0)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)


def check(seeds, methods, **shape):
    for seed in seeds:
        case = random_case(seed, **shape)
        answers = brute_force(case)
        for method in methods:
            try:
                if answers:
                    assert_agrees(
                        case, exact.search(case.problem, method, case.top, Deadline(60)), method, answers
                    )
                else:
                    with pytest.raises(ModelError, match="No model meets"):
                        exact.search(case.problem, method, case.top, Deadline(60))
            except AssertionError as error:
                error.add_note(f"seed {seed}, method {method}")
                raise


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_the_kernel_finds_the_optimum(kernel_only, first):
    check(range(first, first + 500), ["best", "subsets"], most_terms=7)


def test_the_kernel_finds_the_optimum_in_deeper_trees(kernel_only):
    check(range(2000, 2070), ["best", "subsets"], fewest_terms=9, most_terms=10)


def test_threads_that_share_the_tree_find_the_optimum(kernel_only, many_small_tasks):
    check(range(3000, 3150), ["best", "subsets"], fewest_terms=4, most_terms=8)


@pytest.mark.parametrize("first", [8000, 8400])
def test_the_tree_in_numpy_finds_the_optimum(triangles_only, first):
    check(range(first, first + 370), ["best", "subsets"], most_terms=7)
    check(range(first + 370, first + 400), ["best", "subsets"], fewest_terms=9, most_terms=10)


def test_the_tree_in_numpy_takes_aliased_columns_far_from_zero_without_an_intercept(triangles_only):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["a", "b", "e"])
    data = data.assign(year=1e6 + data.a, twin=1e6 + data.a, y=3 * data.b + 0.01 * data.e)

    assert rs.fit("y ~ 0 + year + twin + b | select(SSE, size=1)", data).terms == ["b"]


def test_enumeration_finds_the_optimum():
    check(range(4000, 4400), ["best", "subsets", "all"], most_terms=7)


def test_plain_branch_and_bound_finds_the_optimum(monkeypatch):
    monkeypatch.setattr(exact, "LeastSquaresScorer", type(None))  # so that ours counts as any other scorer

    check(range(7000, 7150), ["best", "subsets", "all"], most_terms=6)


def test_compiled_scoring_gives_press_and_cv(monkeypatch):
    monkeypatch.setattr(LeastSquaresScorer, "_is_long", lambda *_: True)

    check(range(5000, 5080), ["all"], most_terms=6, criteria=["PRESS", "CV"])


class FittedOnDemand(dict):
    def __init__(self, case):
        self.case = case

    def __missing__(self, terms):
        return Answer.of(self.case, terms)


@pytest.mark.parametrize("method", ["best", "subsets"])
def test_no_bound_cuts_off_a_model_that_enumeration_finds(monkeypatch, method):
    """With enough terms for the perspective bound and the scan of pairs to do most of the work."""
    for seed in range(6000, 6100):
        case = random_case(seed, fewest_terms=13, most_terms=16, criteria=["AIC", "BIC", "Cp", "EBIC", "SSE"])
        found = []
        for is_small in True, False:
            monkeypatch.setattr(exact, "_is_small", lambda *_, is_small=is_small: is_small)
            try:
                members = exact.search(case.problem, method, case.top, Deadline(60)).subsets.members
            except ModelError:
                members = []
            found.append([tuple(np.flatnonzero(row).tolist()) for row in members])
        answers = FittedOnDemand(case)
        assert_same_order(case.problem, found[1], [answers[terms] for terms in found[0]], answers)


@pytest.mark.parametrize("method", ["best", "subsets"])
def test_the_two_trees_agree_where_majorants_are_handed_down_many_levels(method):
    """The tree in NumPy has no perspective bound, and these models are too many to enumerate."""
    n_compared = 0
    for seed in range(6100, 6130):
        case = random_case(seed, fewest_terms=18, most_terms=24, criteria=["AIC", "BIC", "Cp"])
        found = [Shortlist(case.problem, case.top, method == "subsets") for _ in range(2)]
        try:
            triangles.search(found[0], case.problem.scorer.candidates, Budget(2e8))
        except OverBudget:
            continue
        n_compared += 1
        assert branching.search(found[1], case.problem.scorer.candidates, Deadline(600), None)
        expected, got = (
            [tuple(np.flatnonzero(row).tolist()) for row in own.leaders().members] for own in found
        )
        answers = FittedOnDemand(case)
        assert_same_order(case.problem, got, [answers[terms] for terms in expected], answers)

    assert n_compared >= 5
