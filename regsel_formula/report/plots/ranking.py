"""Which coefficients and terms a plot shows, where it cannot show all."""

import numpy as np

from regsel_formula.errors import ModelError, suggest
from regsel_formula.inference.anova import with_higher_terms
from regsel_formula.linalg.absorbed_solution import AbsorbedSolution
from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.solution import Solution
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.testing import Tester


def coefficients_named(estimate: Estimate, name: str | None) -> list[int]:
    """Those of the term of that name, or the one coefficient. Without a name, all but the intercept."""
    layout = estimate.layout
    columns = list(range(layout.intercept, len(layout.names)))
    if name is None:
        return columns
    known = {layout.names[column]: [column] for column in columns}
    known |= {term.name: own.tolist() for term, own in zip(layout.terms, layout.coef_columns, strict=True)}
    if not isinstance(name, str) or name not in known:
        cure = suggest(str(name), known, "terms and coefficients")
        raise ModelError(f'The model has no term or coefficient "{name}" to plot. {cure}')
    return known[name]


def coefficient_strengths(estimate: Estimate) -> tuple[Floats, str]:
    """How much each coefficient matters, and by what measure. One that runs away comes first."""
    statistic = estimate.covariance.statistic
    if estimate.is_shrunken:
        sizes = estimate.solution.coef * estimate.solution.scale
        return np.nan_to_num(np.abs(sizes)), "standardized coefficients"
    sizes = np.where(estimate.is_unbounded, np.inf, estimate.coef_table[statistic])
    return np.nan_to_num(np.abs(sizes)), f"{statistic} statistics"


def strongest(estimate: Estimate, columns: list[int], most: int) -> tuple[list[int], str]:
    """At most so many of these coefficients, in the model's order; and a note, if that leaves some out."""
    if len(columns) <= most:
        return columns, ""
    strengths, measure = coefficient_strengths(estimate)
    kept = sorted(sorted(columns, key=lambda column: -strengths[column])[:most])
    return kept, left_out_note(most, len(columns), "coefficients", measure)


def term_strengths(estimate: Estimate) -> tuple[Floats, str]:
    """Marginal sums of squares. With a generalized model's working weights, they go as the Wald statistics.

    Aliased columns are set aside, since to let them stand in for others would take a factorization for each term.
    """
    by_term = estimate.layout.coef_columns
    if estimate.is_shrunken:
        strengths, measure = coefficient_strengths(estimate)
        return np.array([strengths[columns].max(initial=0) for columns in by_term]), measure
    whole, kept = estimate.reported, estimate.solution.kept
    if isinstance(whole, AbsorbedSolution):
        pairs = zip(by_term, map(whole.others, with_higher_terms(estimate)), strict=True)
        tests = (Tester(estimate).test_given(whole, whole.effects, own, given) for own, given in pairs)
        return np.array([test.SS for test in tests]), "sums of squares"
    solution = Solution(whole.r[:, kept], whole.effects, kept[kept], whole.scale[kept], whole.sse)
    places, squares = np.cumsum(kept) - 1, np.zeros(len(by_term))
    with threads_for(len(kept), len(kept)):
        for term, both in enumerate(zip(by_term, with_higher_terms(estimate), strict=True)):
            own, higher = (places[columns[kept[columns]]] for columns in both)
            if len(own):
                effects, df = solution.rotate(solution.effects[:, None], own, solution.others(higher))
                squares[term] = np.sum(effects[len(effects) - df :] ** 2)
    squares[[estimate.is_unbounded[columns].any() for columns in by_term]] = np.inf
    return squares, "sums of squares" if estimate.family.is_normal else "Wald statistics"


def left_out_note(shown: int, count: int, things: str, measure: str) -> str:
    return f"Of {count:,} {things}, only the {shown} with the largest {measure} are shown."
