"""Swaps, which improve on the model at which a stepwise search ends."""

from functools import reduce
from operator import xor

import numpy as np
import pandas as pd
import pytest
from search.exact.problems import brute_force, has_redundant_term, loss_of, random_case

import regsel_formula as rs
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
        near = min(loss_of(problem, a) for a in answers.values() if not has_redundant_term(a, answers)) + 1e-4
        assert found is start or (after < before and not has_redundant_term(last, answers)), seed
        n_missed, n_cured = n_missed + (before > near), n_cured + (before > near >= after)
        if found is not start and not problem.min_size:
            way = np.vstack([start.members, swaps.way_between(problem, start, found).members])
            assert all(tuple(positions(members)) in answers for members in way)
            assert (np.diff(way, axis=0).sum(axis=1) == 1).all() and (way[-1] == found.members).all()

    assert n_missed >= 15 and n_cured >= least_cured * n_missed


def hidden_pair(n=300, p=60, seed=1):
    """Only the difference of x1 and x2 matters, so neither helps alone. x0 and g matter too, and the rest is noise."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x").assign(g=rng.choice(list("abc"), n))
    data["x2"] = data.x1 + 0.01 * rng.normal(size=n)
    return data.assign(y=data.x0 + 150 * (data.x2 - data.x1) + 2 * (data.g == "a") + rng.normal(size=n) - 0.7)


@pytest.mark.parametrize("model", ["y ~ .", "I(y > 0) ~ . | family(binomial)"])
def test_past_fifty_terms_the_default_finds_a_pair_that_stepwise_cannot(model):
    data = hidden_pair()
    stepwise = rs.fit(f"{model} | select(BIC, method=stepwise)", data)

    result = rs.fit(f"{model} | select(BIC)", data)

    assert not {"x1", "x2"} <= set(stepwise.terms) and {"x0", "x1", "x2", "g"} <= set(result.terms)
    assert result.proven is None and "stepwise and swaps" in str(result)
    assert result.selective().attrs["method"] == "simultaneous"
    pd.testing.assert_frame_equal(result.steps[: len(stepwise.steps)], stepwise.steps)
    assert reduce(xor, ({term} for term in result.steps.term)) == set(result.terms)
    assert result.steps.BIC.iloc[-1] == pytest.approx(result.criteria["BIC"])


def test_swaps_honour_keep_and_max_size():
    result = rs.fit("y ~ . | select(BIC, keep=x9, max_size=3)", hidden_pair())

    assert result.terms == [
        "x1",
        "x2",
        "x9",
    ]  # the pair explains a variance of 2.25, and x0 and g together 1.9


def test_where_swaps_change_nothing_the_p_values_are_those_of_stepwise():
    data = hidden_pair().drop(columns="x2")
    stepwise, result = (rs.fit(f"y ~ . | select(EBIC{own})", data) for own in (", method=stepwise", ""))

    assert result.selective().attrs["method"] == "conditional"
    pd.testing.assert_frame_equal(result.selective(), stepwise.selective())


@pytest.mark.parametrize("criterion", ["F", "PRESS", "CV"])
def test_swaps_refuse_a_criterion_that_does_not_follow_from_fit_and_size(criterion):
    with pytest.raises(rs.FormulaError, match="cannot drive"):
        rs.parse(f"y ~ . | select({criterion}, method=swap)")


def test_a_factor_of_one_level_may_be_the_only_term_that_can_move():
    data = {"x": [1, 2, 3, 4, 5], "one": ["a"] * 5, "y": [2, 1, 4, 3, 7]}

    with pytest.warns(rs.RegselWarning, match="only one level"):
        result = rs.fit("y ~ x + one | select(method=swap, keep=[x])", data)

    assert result.coef.to_dict() == pytest.approx({"Intercept": -0.2, "x": 1.2})


@pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
@pytest.mark.parametrize("seed", range(6))
def test_constant_columns_without_an_intercept_leave_the_swaps_solvable(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(3, size=60), "g": rng.choice([*"abc"], 60), "one": "a", "c": 2.0})
    data["y"] = 5 + 2 * data.x + 3 * (data.g == "b") + rng.normal(size=60)

    result = rs.fit("y ~ 0 + x*one + g*one + c | select(BIC, method=swap, hierarchy=none)", data)

    columns = np.c_[pd.get_dummies(data.g), data.x].astype(float)
    assert result.criteria["SSE"] == pytest.approx(np.linalg.lstsq(columns, data.y, rcond=None)[1][0])


@pytest.mark.parametrize("seed", range(300, 320))
def test_the_neighbours_of_a_model_are_admissible_and_include_all_that_differ_by_one_term(seed):
    case = random_case(seed, fewest_terms=4, most_terms=7, criteria=["AIC"])
    problem, admissible = case.problem, set(map(frozenset, brute_force(case)))

    for model in list(admissible)[:5]:
        near = swaps.neighbours(problem, problem.score(problem.members(model)))
        found = {frozenset(positions(row)) for row in near.members}
        assert {other for other in admissible if len(other ^ model) == 1} <= found <= admissible
