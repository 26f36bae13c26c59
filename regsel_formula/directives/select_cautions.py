"""What a user should know about a search before trusting its choice."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from regsel_formula.design.formula import summarized_names
from regsel_formula.errors import ModelError, counted, listed
from regsel_formula.language.options import Directive
from regsel_formula.linalg.arrays import positions
from regsel_formula.models.criteria import CRITERIA, false_terms
from regsel_formula.models.fitter import Fit
from regsel_formula.search.problem import Problem

_WHY_INFINITE = {"press": "a level or cell has only one row", "folds": "a level or cell lies within one fold"}


def notes(candidates: Fit, problem: Problem, full_rank: int, select: Directive) -> Iterator[str]:
    n, count = problem.context.n, problem.n_terms
    if "criterion" not in select:
        why = ", which allows for the number of candidates" * (problem.criterion.name == "EBICc")
        yield (
            f"No criterion was given, so {problem.criterion.name} is used{why}. Of {counted(count, 'candidate')} "
            f"that were pure noise, BIC would admit about {false_terms(n, count):.2g} on {n:,} rows."
        )
    yield from of_size(candidates, problem, full_rank, select)


def of_size(candidates: Fit, problem: Problem, full_rank: int, select: Directive) -> Iterator[str]:
    n = problem.context.n
    if problem.max_rank < min(n - 1, full_rank):
        yield (
            "The full model leaves no residual degrees of freedom, so the search stops at "
            f"p = {problem.max_rank}, half the rows. max_size= sets another limit."
        )
    if full_rank > n / 2 and problem.criterion.name != "EBICc":
        stricter = "EBICc" if select.name == "select" else "lasso()"
        yield (
            f"The full model has {full_rank:,} coefficients for {n:,} rows, so selection will overfit. "
            f"{stricter} is stricter here, and validate(folds=10) measures the damage."
        )
    if select["hierarchy"] == "none" and any(len(t) > 1 or t.powers[0][1] > 1 for t in candidates.term_list):
        yield "Without hierarchy, the choice depends on the centers, and on the origins of uncentered variables."


def failures(problem: Problem) -> Iterator[str]:
    if count := problem.scorer.failures:
        yield (
            f"{counted(count, 'fit')} in the search did not converge, so a better model may have been passed over. "
            "Try fewer terms, or the logarithm of a predictor that has extreme values."
        )


def _unpredictable(problem: Problem, models: list[frozenset[int]]) -> list[bool]:
    """Which of the models have an infinite PRESS or CV."""
    return list(np.isinf(problem.score(problem.members(*models)).error))


def barred(candidates: Fit, problem: Problem, fit: Fit) -> list[str]:
    """A warning of the terms that PRESS or CV could never choose; or a refusal, if by BIC one of them belongs."""
    if not problem.criterion.predicts:
        return []
    encoder, terms = candidates.fitter.design.encoder, candidates.term_list
    chosen = positions(np.isin(candidates.terms, fit.terms))
    names = (
        summarized_names([encoder.variables[v] for v, _ in t.powers], encoder.column_variables) for t in terms
    )
    suspects = [t for t, own in enumerate(names) if t not in chosen and encoder.factors.intersection(own)]
    infinite = list(
        compress(suspects, _unpredictable(problem, [problem.closure([term]) for term in suspects]))
    )
    if not infinite:
        return []
    causes = listed(terms[term].name for term in infinite if problem.needs[term].isdisjoint(infinite))
    models = problem.scorer.fit(
        problem.members(chosen, *(problem.closure([*chosen, term]) for term in infinite))
    )
    bic = replace(problem, criterion=CRITERIA["QBIC" if candidates.fitter.family.is_quasi else "BIC"]).losses(
        models
    )[0]
    if (bic[1:] < bic[0])[models.rank[1:] <= problem.max_rank].any():
        raise ModelError(_infinite(problem, f"any model with {causes}, though by BIC such a model is better"))
    return [_infinite(problem, f"any model with {causes}, so no such model could be chosen")]


def _infinite(problem: Problem, where: str) -> str:
    why = _WHY_INFINITE[problem.criterion.error_kind]
    return f"{problem.criterion.name} is infinite for {where}: {why}. Leave such rows out with where(...), or use AIC."


def refuse_if_all_infinite(problem: Problem) -> None:
    if (
        problem.keep
        and problem.criterion.error_kind in _WHY_INFINITE
        and _unpredictable(problem, [problem.keep])[0]
    ):
        raise ModelError(_infinite(problem, "every model that holds the kept terms"))
