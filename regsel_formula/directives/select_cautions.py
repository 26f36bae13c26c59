"""What a user should know about a search before trusting its choice."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from regsel_formula.errors import ModelError, counted, listed
from regsel_formula.language.options import Directive
from regsel_formula.models.criteria import false_terms
from regsel_formula.models.fitter import Fit
from regsel_formula.search.problem import Problem

_WHY_INFINITE = {"press": "a level or cell has only one row", "folds": "a level or cell lies within one fold"}


def notes(candidates: Fit, problem: Problem, full_rank: int, select: Directive) -> Iterator[str]:
    n, count = problem.context.n, problem.n_terms
    if "criterion" not in select:
        why = ", which allows for the number of candidates" * (problem.criterion.name != "BIC")
        yield (
            f"No criterion was given, so {problem.criterion.name} is used{why}. Of {counted(count, 'candidate')} "
            f"that were pure noise, BIC would admit about {false_terms(n, count):.2g} on {n:,} rows."
        )
    if problem.max_rank < min(n - 1, full_rank):
        yield (
            "The full model leaves no residual degrees of freedom, so the search stops at "
            f"p = {problem.max_rank}, half the rows. max_size= sets another limit."
        )
    if full_rank > n / 2 and problem.criterion.name != "EBIC":
        yield (
            f"The full model has {full_rank:,} coefficients for {n:,} rows, so selection will overfit. "
            "AICc is stricter here, and validate(folds=10) measures the damage."
        )
    if select["hierarchy"] == "none" and any(len(t) > 1 or t.powers[0][1] > 1 for t in candidates.term_list):
        yield "Without hierarchy, the choice depends on the centers, and on the origins of uncentered variables."


def _unpredictable(problem: Problem, models: list[frozenset[int]]) -> list[bool]:
    """Which of the models have an infinite PRESS or CV."""
    return list(np.isinf(problem.score(problem.members(*models)).error))


def barred(candidates: Fit, problem: Problem) -> list[str]:
    """A warning of the factors that PRESS or CV could never choose."""
    terms, factors = candidates.term_list, candidates.fitter.design.encoder.layout.levels
    suspects = [t for t, term in enumerate(terms) if any(name in factors for name, _ in term.powers)]
    if problem.criterion.source not in _WHY_INFINITE or not suspects:
        return []
    infinite = set(
        compress(suspects, _unpredictable(problem, [problem.closure([term]) for term in suspects]))
    )
    names = [terms[term].name for term in sorted(infinite) if not problem.needs[term] & infinite]
    return [_infinite(problem, f"any model with {listed(names)}, so no such model could be chosen")] * bool(
        names
    )


def _infinite(problem: Problem, where: str) -> str:
    why = _WHY_INFINITE[problem.criterion.source]
    return f"{problem.criterion.name} is infinite for {where}: {why}. Leave such rows out with where(...), or use AIC."


def refuse_if_all_infinite(problem: Problem) -> None:
    if (
        problem.keep
        and problem.criterion.source in _WHY_INFINITE
        and _unpredictable(problem, [problem.keep])[0]
    ):
        raise ModelError(_infinite(problem, "every model that holds the kept terms"))
