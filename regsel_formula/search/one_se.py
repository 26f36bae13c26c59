"""The one-standard-error rule: the simplest model whose cross-validated error is that near the least."""

from dataclasses import replace

import numpy as np

from regsel_formula.linalg.arrays import positions
from regsel_formula.models.scorer import Subsets
from regsel_formula.search import exact
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.exact import Ranking
from regsel_formula.search.problem import Problem
from regsel_formula.search.stepwise import Stepping


def _simplest(problem: Problem, models: Subsets) -> tuple[int, str]:
    """Its row, and a note that says what the rule did."""
    best = int(problem.best_first(models)[0])
    margin = float(problem.scorer.cv_standard_errors(models.members[best, None])[0])
    near = np.flatnonzero(models.error <= models.error[best] + np.nan_to_num(margin))
    note = (
        f"The least CV is {models.error[best] / problem.context.n:.5g}, at p = {models.rank[best]}, with a standard "
        f"error of {margin / problem.context.n:.3g}. The model chosen is the smallest within that."
    )
    return int(near[problem.best_first(models[near], by_rank=True)[0]]), note


def on_path(problem: Problem, method: str, path: Subsets) -> tuple[Subsets, str]:
    """A forward search stops early. Any other goes on dropping terms."""
    first = 0
    if method != "forward":
        dropping = Stepping("backward", frozenset(positions(path.members[-1])))
        first = len(path) - 1
        path = Subsets.join([path[:-1], *dropping.run(replace(problem, max_size=len(problem.keep)))])
    row, note = _simplest(problem, path[first:])
    return path[: first + row + 1], note


def in_ranking(
    problem: Problem, method: str, ranking: Ranking, top: int, deadline: Deadline
) -> tuple[Ranking, str]:
    """After `best`, the best models of each smaller size are found too, in as much time again."""
    if method == "best":
        deadline.restart()
        smaller = exact.search(
            replace(problem, max_rank=int(ranking.subsets.rank[0])), "subsets", top, deadline
        )
        before, after = (float(problem.losses(own.subsets)[0].min()) for own in (ranking, smaller))
        gap = ranking.gap if after == before else max(ranking.gap + after - before, 0)
        ranking = replace(smaller, proven=smaller.proven and ranking.proven, gap=gap)
    row, note = _simplest(problem, ranking.subsets)
    return replace(ranking, winner=row), note
