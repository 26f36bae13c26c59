"""Searches that are stopped early: the bound on what they missed, and Ctrl-C."""

import itertools
import signal
from contextlib import suppress
from functools import partialmethod
from types import SimpleNamespace

import glm_oracle
import numba
import numpy as np
import pytest
from frontends.command import regsel
from search.exact.problems import brute_force, has_redundant_term, loss_of, random_case
from search.exact.test_behaviour import TOO_HARD, table

import regsel_formula as rs
from regsel_formula import progress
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
                ranking = exact.search(problem, method, case.top, deadline.Deadline(ticks))
                found = problem.losses(ranking.subsets)[0, ranking.winner]
                if not ranking.proven and found < np.inf:
                    assert found - ranking.gap <= optimum + 1e-9 * abs(optimum), (seed, method, ticks)
                    n_stopped, n_missed = n_stopped + 1, n_missed + (found > optimum)
                    n_narrowed += ranking.gap < (found - gap.least_loss(problem)) / 2

    assert n_missed >= 10 and n_narrowed >= n_stopped / 4


def test_no_generalized_model_is_better_than_the_bound_of_a_search_that_was_stopped(monkeypatch, ticking):
    monkeypatch.setattr(deadline, "_LEAST_OVERTIME", 12)
    monkeypatch.setattr(dual_tree, "_NODE_CELLS", 0)
    monkeypatch.setattr(
        dual_tree._Tree, "_dive", lambda tree, root: tree.offer(tree.problem.score(root.fixed))
    )
    n_missed = n_narrowed = 0
    for seed in range(300, 330):
        case, name = glm_oracle.random_case(seed), ["AIC", "BIC"][seed % 2]
        result = rs.fit(f"{case.formula} | select({name}, time_limit=3)", case.data)

        optimum, found = (
            min(case.criterion(name, model)[0] for model in case.models()),
            result.subsets[name][0],
        )
        assert found - result.gap <= optimum + 2e-5, seed
        n_missed += found > optimum + 1e-3
        n_narrowed += 0 < result.gap < 2 * (found - optimum) + 1

    assert n_missed >= 5 and n_narrowed >= 3


@pytest.fixture
def ctrl_c(monkeypatch):
    """Presses Ctrl-C in the middle of the searches' rounds of these numbers."""
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)

    def press(*rounds):
        count = itertools.count(1)

        def pressing(tree, work):
            if next(count) in rounds:
                signal.raise_signal(signal.SIGINT)
            return work(tree)

        for tree, name in (branching._TreeSearch, "_begin_round"), (dual_tree._Tree, "advance"):
            monkeypatch.setattr(tree, name, partialmethod(pressing, getattr(tree, name)))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    yield press
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


ENDLESS = "select(AIC, method=best, time_limit=1e9)"


@pytest.mark.parametrize("model", ["y ~ .", "I(y > 0) ~ . | family(binomial)"])
def test_ctrl_c_keeps_the_best_model_so_far_and_leaves_out_what_would_repeat_the_search(
    ctrl_c, tmp_path, model
):
    data = TOO_HARD if model == "y ~ ." else table(1000, 70, shared=1, noise=3)
    default = rs.fit(f"{model} | select(AIC)", data)
    ctrl_c(3)

    with pytest.warns(rs.RegselWarning) as caught:
        result = rs.fit(f"{model} | {ENDLESS} | anova() | stability(5)", data)

    assert result.proven is False and result.criteria["AIC"] <= default.criteria["AIC"] + 1e-6
    assert "anova" in result.tables and result.stability is None
    said = " ".join(str(each.message) for each in caught)
    assert "stopped by Ctrl-C" in said and "stability(5) has no table" in said
    assert f"at most {result.gap:.4g} better" in " ".join(str(result).split())
    result.save(tmp_path / "model.json")
    assert 0 < rs.load(tmp_path / "model.json").gap == result.gap < np.inf


def test_the_command_prints_the_best_model_after_ctrl_c(ctrl_c, tmp_path):
    TOO_HARD.to_csv(path := tmp_path / "data.csv", index=False)
    ctrl_c(3)

    done = regsel("fit", f"y ~ . | {ENDLESS}", path)

    assert "NOT proven" in done.stdout and "Chosen model" in done.stdout


def test_a_second_ctrl_c_raises(ctrl_c):
    ctrl_c(3, 4)

    with pytest.raises(KeyboardInterrupt):
        rs.fit(f"y ~ . | {ENDLESS}", TOO_HARD)


@pytest.mark.parametrize("repeat", ["validate(folds=3)", "validate(split=0.1)", "stability(3)", "by(g)"])
def test_ctrl_c_stops_a_loop_of_searches(monkeypatch, ctrl_c, repeat):
    search, count = exact.search, itertools.count(repeat == "by(g)")

    def pressing_in_a_repeat(*args):
        if next(count) == 1:
            signal.raise_signal(signal.SIGINT)
        return search(*args)

    monkeypatch.setattr(exact, "search", pressing_in_a_repeat)

    with pytest.raises(KeyboardInterrupt):
        rs.fit(f"y ~ x0 + x1 + x2 | select(AIC) | {repeat}", TOO_HARD.assign(g=np.arange(200) % 2))


def test_the_gap_is_zero_after_a_proof_and_none_without_an_exact_search():
    searches = "select(BIC)", "select(BIC, method=swap)", "average()"

    assert [rs.fit(f"y ~ . | {search}", table(50, 6)).gap for search in searches] == [0, None, None]


@pytest.mark.parametrize(("criterion", "side"), [("BIC", "below"), ("adjR2", "above")])
def test_the_warning_names_a_value_that_the_optimum_does_not_pass(monkeypatch, criterion, side):
    data = table(100, 30, shared=1)
    optimum = rs.fit(f"y ~ . | select({criterion})", data).criteria[criterion]
    monkeypatch.setattr(exact, "_is_easy", lambda *_: False)
    monkeypatch.setattr(branching, "_SOLO_EFFORT", 0)
    monkeypatch.setattr(deadline, "_LEAST_OVERTIME", 0)
    monkeypatch.setattr(deadline, "_OVERTIME_SHARE", 0)

    with pytest.warns(rs.RegselWarning, match=f"no model has {criterion} {side}") as caught:
        result = rs.fit(f"y ~ . | select({criterion}, time_limit=1e-9)", data)

    bound, sign = float(str(caught[0].message).split(side)[1].split()[0][:-1]), 1 if side == "above" else -1
    assert bound == pytest.approx(result.criteria[criterion] + sign * result.gap, rel=1e-5)
    assert sign * bound > sign * optimum
