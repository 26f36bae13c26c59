"""The analysis of variance or of deviance: sequential, marginal or partial."""

from functools import partial
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from regsel_formula.design.hierarchy import lower_terms
from regsel_formula.design.recoding import sum_to_zero
from regsel_formula.linalg.absorbed_solution import AbsorbedSolution
from regsel_formula.linalg.arrays import Ints, concatenate
from regsel_formula.linalg.solution import Solution
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.ftest import FTest
from regsel_formula.models.testing import Tester
from regsel_formula.quoting import backticked

TYPES = {1: "sequential", 2: "marginal", 3: "partial"}


def anova(tester: Tester, type: int) -> dict[str, list[Any]]:
    estimate, family = tester.estimate, tester.estimate.family
    tests = _tests(tester, type)
    names = [
        backticked(term.name) if term.name == "Residuals" else term.name for term in estimate.layout.terms
    ]
    gains = [*(test.SS for test in tests), estimate.deviance]
    means = [*(test.SS / test.df if test.df else np.nan for test in tests), estimate.covariance.dispersion]
    return {
        "term": [*names, "Residuals"],
        "df": [*(test.df for test in tests), estimate.df_resid],
        **({"SS": gains, "MS": means} if family.is_normal else {"deviance": gains}),
        family.statistic: [*(test.row(family)[family.statistic] for test in tests), np.nan],
        "p_value": [*(test.p_value for test in tests), np.nan],
    }


def with_higher_terms(estimate: Estimate) -> list[Ints]:
    """For each term, its coefficients and those of the terms that contain it."""
    columns = estimate.layout.coef_columns
    with_higher = [[own] for own in columns]
    for term, contained in enumerate(lower_terms(estimate.layout.terms, estimate.encoder.variables)):
        for lower in contained:
            with_higher[lower].append(columns[term])
    return list(map(concatenate, with_higher))


def _tests(tester: Tester, type: int) -> list[FTest]:
    tests = _sequential(tester) if type == 1 else _adjusted(tester, type)
    others = _tests(tester.fallback, type) if tester.fallback else tests
    return [other if np.isnan(own.F) else own for own, other in zip(tests, others, strict=True)]


def _sequential(tester: Tester) -> list[FTest]:
    """Each term's test supposes that the later terms are absent, so their effects stand above its own."""
    kept, by_term = tester.estimate.solution.kept, tester.estimate.layout.coef_columns
    if isinstance(solution := tester.estimate.solution, AbsorbedSolution):
        ends = accumulate(map(len, by_term), initial=int(tester.estimate.layout.intercept))
        return list(starmap(tester.test_nested, pairwise(solution.unspanned(np.arange(end)) for end in ends)))
    row = tester.estimate.rank - np.cumsum(kept)
    tests = tester.test_groups(tester.effects[::-1], (row[columns][kept[columns]] for columns in by_term))
    return list(map(tester.unless_unbounded, tests, by_term, strict=True))


def _adjusted(tester: Tester, type: int) -> list[FTest]:
    """In sum-to-zero coding, so that no row depends on a reference level, or on which of two values is 0."""
    estimate, effects = tester.estimate, tester.effects
    encoder = estimate.encoder
    layout = estimate.layout
    solution = estimate.reported
    columns = estimate.layout.coef_columns
    numbers = {name: encoder.summaries[name].levels for name in layout.shiftable}
    binary = {name: values for name, values in numbers.items() if values and type == 3}
    midpoints = {name: float(np.array(values).mean()) for name, values in binary.items()}
    large = encoder.large_factor if isinstance(solution, AbsorbedSolution) else None
    if midpoints or any(product.dummies for product in layout.products):
        recode = partial(sum_to_zero, layout=layout, spared=large.term if large else None)
        solution = estimate.recoded(encoder.centers | midpoints, recode)
        if isinstance(solution, Solution):
            solution, effects = solution.triangular(effects)
    # An intercept is always given, and then the coding of an absorbed factor changes nothing.
    less = None
    if isinstance(fitted := estimate.solution, AbsorbedSolution) and not layout.intercept:
        less = fitted.reference if fitted.columns.first_level else None
    tests = []
    for own, higher in zip(columns, with_higher_terms(estimate), strict=True):
        given = solution.others(higher if type == 2 else own)
        if isinstance(solution, AbsorbedSolution):
            outer = solution.unspanned(given, less)
            inner = solution.unspanned(concatenate([given, own]), less)
            test = tester.test_nested(outer, inner)
        else:
            test = tester.test_given(solution, effects, own, given)
        tests.append(tester.unless_unbounded(test, higher if type == 3 else own))
    return tests
