"""method=all: every admissible model, best first."""

import math
from collections.abc import Iterable

import numpy as np

from regsel_formula.errors import ModelError
from regsel_formula.models.scorer import Subsets
from regsel_formula.progress import progress
from regsel_formula.search.counting import count_models
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import has_redundant_term
from regsel_formula.search.swaps import good_model

MOST_LISTED = 2**20


def list_all(problem: Problem, batches: Iterable[Subsets], deadline: Deadline) -> tuple[Subsets, bool]:
    """The models of `batches`, which has them all, in order; and whether there was time for all of them."""
    most_terms = problem.max_size
    if problem.context.full_rank > problem.max_rank:  # only redundant terms take a model past this
        most_terms = min(most_terms, problem.max_rank - problem.context.intercept)
    expected, _ = count_models(problem.needs, problem.keep, problem.min_size, most_terms)
    if expected > MOST_LISTED:
        raise _too_many(
            f"up to {expected:,}" if expected < 10**15 else f"up to 10^{math.log10(expected):.0f}"
        )

    # Each scoring is a pass over the rows, so batches are gathered, but not for longer than about a second.
    at_once = min(2**15, 2**30 // problem.context.n)
    parts, waiting, listed, is_complete = (
        [Subsets.none(problem.n_terms)],
        [Subsets.none(problem.n_terms)],
        0,
        True,
    )
    with progress("all models", total=expected, unit="models") as bar:
        for batch in batches:
            if (len(parts) > 1 or (listed and not problem.criterion.predicts)) and not deadline.left:
                is_complete = False
                break
            if (listed := listed + len(batch)) > MOST_LISTED:
                raise _too_many("more")
            waiting.append(batch)
            if sum(map(len, waiting)) >= at_once:
                parts.append(problem.with_errors(Subsets.join(waiting)))
                waiting = [Subsets.none(problem.n_terms)]
            bar.advance(len(batch))
    models = Subsets.join([*parts, problem.with_errors(Subsets.join(waiting))])
    if not is_complete:
        fallback = good_model(problem)
        if len(fallback) and not (models.members == fallback.members).all(axis=1).any():
            models = Subsets.join([models, fallback])
    return _in_order(problem, models), is_complete


def _in_order(problem: Problem, models: Subsets) -> Subsets:
    """A model with a redundant term is listed, but it never leads."""
    order = problem.best_first(models)
    for place in range(len(order)):
        if not has_redundant_term(problem, models[order[place : place + 1]])[0]:
            order[: place + 1] = np.roll(order[: place + 1], 1)
            break
    return models[order]


def _too_many(count: str) -> ModelError:
    return ModelError(
        f"method=all lists at most {MOST_LISTED:,} models, and these terms make {count}. "
        "Use method=best with top=, or method=subsets, or set max_size=."
    )
