"""The analysis of variance: sequential, marginal or partial sums of squares."""

from dataclasses import replace
from typing import Any

import numpy as np

from regsel_formula.design.hierarchy import lower_terms
from regsel_formula.design.recoding import recenter, sum_to_zero
from regsel_formula.inference.wald import effects_with_errors, test_columns, test_groups
from regsel_formula.linalg.arrays import concatenate
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.ftest import FTest
from regsel_formula.quoting import backticked

TYPES = {1: "sequential", 2: "marginal", 3: "partial"}


def anova(estimate: Estimate, type: int) -> dict[str, list[Any]]:
    tests = _sequential(estimate) if type == 1 else _adjusted(estimate, type)
    names = [
        backticked(term.name) if term.name == "Residuals" else term.name for term in estimate.layout.terms
    ]
    return {
        "term": [*names, "Residuals"],
        "df": [*(test.df for test in tests), estimate.df_resid],
        "SS": [*(test.SS for test in tests), estimate.deviance],
        "MS": [*(test.SS / test.df if test.df else np.nan for test in tests), estimate.covariance.dispersion],
        "F": [*(test.F for test in tests), np.nan],
        "p_value": [*(test.p_value for test in tests), np.nan],
    }


def _sequential(estimate: Estimate) -> list[FTest]:
    """Each term's test supposes that the later terms are absent, so their effects stand above its own."""
    kept = estimate.solution.kept
    row = estimate.rank - np.cumsum(kept)
    groups = (row[columns][kept[columns]] for columns in estimate.layout.coef_columns)
    return test_groups(estimate, effects_with_errors(estimate)[::-1], groups)


def _adjusted(estimate: Estimate, type: int) -> list[FTest]:
    """In sum-to-zero coding, so that no row depends on a reference level, or on which of two values is 0."""
    encoder, layout, solution, columns = (
        estimate.encoder,
        estimate.layout,
        estimate.reported,
        estimate.layout.coef_columns,
    )
    effects = effects_with_errors(estimate)
    numbers = {name: encoder.summaries[name].levels for name in layout.variables if name not in layout.levels}
    binary = {
        name: values for name, values in numbers.items() if values and type == 3 and name in layout.shiftable
    }
    midpoints = {name: float(np.array(values).mean()) for name, values in binary.items()}
    if midpoints or any(product.dummies for product in layout.products):
        r = recenter(
            estimate.padded(estimate.solution.r), layout, encoder.working_centers, encoder.centers | midpoints
        )
        solution, effects = replace(solution, r=sum_to_zero(r, layout)[:, layout.first :]).triangular(effects)
    left_out = [[own] for own in columns]
    if type == 2:
        for term, contained in enumerate(lower_terms(layout.terms, estimate.encoder.variables)):
            for lower in contained:
                left_out[lower].append(columns[term])
    return [
        test_columns(estimate, solution, out[0], solution.others(concatenate(out)), effects)
        for out in left_out
    ]
