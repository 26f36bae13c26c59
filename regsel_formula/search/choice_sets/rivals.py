"""Where an exact search would choose otherwise: wherever some rival's error dips far enough.

A line lies in the span of the chosen model, whose error therefore stays as it is. Let every other model slide along
the line, at a price that is small within a stretch of it and steep outside. One search of that problem lists all the
models that could win in the stretch, and each one's hole is then exact.
"""

from dataclasses import replace

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.models.scorer import Subsets
from regsel_formula.search import exact
from regsel_formula.search.budget import Budget
from regsel_formula.search.choice_sets.lines import ErrorsAlong, Lines, below
from regsel_formula.search.problem import Problem


def rival_holes(problem: Problem, chosen: Subsets, lines: Lines) -> list[Floats]:
    return [_holes(problem, chosen, lines, line) for line in range(len(lines))]


def _holes(problem: Problem, chosen: Subsets, lines: Lines, line: int) -> Floats:
    scorer, criterion, context = problem.scorer, problem.criterion, problem.context
    assert isinstance(scorer, LeastSquaresScorer)
    loss, error = float(problem.losses(chosen)[0, 0]), float(chosen.error[0])
    if np.isinf(error):  # then so is every model's, whatever the response
        return np.zeros((0, 2))
    direction, stretches = lines.directions[:, line], lines.stretches(line)
    rivals = np.vstack([_rivals(problem, scorer, loss, direction, *ends, lines.budget) for ends in stretches])
    rank, _, errors = ErrorsAlong(scorer, criterion.error_kind, lines, line).quadratics(rivals)
    size = rivals.sum(axis=1)
    gap = loss - criterion.loss(context, error, rank, size)
    if criterion.by_likelihood:
        levels = error * np.exp(gap / context.n)
    else:
        levels = error + gap / criterion.slope(context, rank, size)
    return below(errors, np.where(rank <= problem.max_rank, levels, -np.inf))


def _rivals(
    problem: Problem,
    scorer: LeastSquaresScorer,
    loss: float,
    direction: Floats,
    low: float,
    high: float,
    budget: Budget,
) -> Bools:
    """They include every model that reaches this loss between these positions."""
    context = problem.context
    price = context.dispersion / 2  # in SSE, of sliding from the middle to either end
    sliding = scorer.candidates.moved(direction * (low + high) / 2).with_ridge(
        direction * (high - low) / 2, price
    )
    # PRESS and CV are never below the SSE, so by the SSE no rival is missed.
    criterion = replace(problem.criterion, error_kind="deviance")
    # That price raises no model's loss by more than it does the full model's.
    before, after = criterion.unpenalized.loss(
        context, context.full_deviance + np.array([0, price]), context.full_rank, 0
    )
    relaxed = replace(problem, scorer=LeastSquaresScorer(sliding, context), criterion=criterion)
    return exact.within(relaxed, loss + after - before, budget, problem).members
