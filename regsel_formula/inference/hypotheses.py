"""Testing terms, or linear hypotheses on the coefficients, as a formula spells them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regsel_formula.errors import FormulaError, ModelError, listed, suggest
from regsel_formula.language.equations import linear_parts, looks_like_coefficient
from regsel_formula.language.plan import find_terms
from regsel_formula.language.syntax import Node, spell
from regsel_formula.linalg.arrays import Floats, concatenate
from regsel_formula.linalg.memory import require_memory
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.ftest import FTest
from regsel_formula.models.testing import Likelihood, Tester
from regsel_formula.quoting import backticked


def test(tester: Tester, nodes: Sequence[Node]) -> dict[str, Any]:
    """One row of a table of tests. Each node is a term, a coefficient, or an equation."""
    require_residual_df(estimate := tester.estimate, "An F test")
    if not any(node.is_chain("==") or _is_coefficient(estimate, node) for node in nodes):
        return test_terms(tester, _terms(estimate, nodes))
    equations = np.vstack([_equations(estimate, node) for node in nodes])
    rows, targets = equations[:, :-1], -equations[:, -1]
    hypothesis = ", ".join(spell(node) + ("" if node.is_chain("==") else " == 0") for node in nodes)
    if not estimate.reported.null_space.estimable(rows).all():
        raise ModelError(
            f"The hypothesis {hypothesis} cannot be estimated: it depends on what is aliased "
            f"({listed(estimate.aliased)}). Drop the aliased terms from the formula, or test whole terms."
        )
    found = tester.test_equations(rows, targets)
    if found is None or not found.df:
        raise ModelError(f"The hypothesis {hypothesis} is empty or contradicts itself. Check its equations.")
    return {"hypothesis": hypothesis} | found.row(estimate.family)


def test_terms(tester: Tester, terms: Sequence[int]) -> dict[str, Any]:
    layout = tester.estimate.layout
    found = tester.test_columns(concatenate(layout.coef_columns[term] for term in terms))
    names = " = ".join(layout.terms[term].name for term in terms)
    return {"hypothesis": f"{names} = 0"} | found.row(tester.estimate.family)


def overall_test(estimate: Estimate, likelihood: Likelihood | None) -> FTest | None:
    """That all the terms are zero; None if there is no such test."""
    covariance, family, first = estimate.covariance, estimate.family, int(estimate.layout.intercept)
    if covariance.gives != "tests" or estimate.rank <= first or not covariance.df:
        return None
    if covariance.robust or family.firth or family.has_theta:  # the null deviance does not serve these
        test = Tester.of(estimate, likelihood).test_columns(np.arange(first, len(estimate.coef)))
    else:
        gain = max(estimate.null_deviance - estimate.deviance, 0)
        test = FTest.of(gain, estimate.rank - first, covariance.dispersion, covariance.df, estimate.floor)
    return None if np.isnan(test.F) else test


def require_residual_df(estimate: Estimate, what: str) -> None:
    if not estimate.covariance.df:
        raise ModelError(
            f"{what} needs residual degrees of freedom, and this model has as many coefficients as rows. "
            "Use fewer terms, or first choose some with select(AICc, method=forward)."
        )


def _terms(estimate: Estimate, nodes: Sequence[Node]) -> list[int]:
    return find_terms(nodes, estimate.layout.terms, estimate.encoder.variables, "in the current model")


def _is_coefficient(estimate: Estimate, node: Node) -> bool:
    is_column = any(variable.column == node.word for variable in estimate.encoder.inputs)
    return looks_like_coefficient(node) and (node.word == "Intercept" or not is_column)


def _equations(estimate: Estimate, node: Node) -> Floats:
    """Rows of multipliers, then a constant, that add up to zero."""
    names = estimate.layout.names
    if node.is_chain("=="):
        row = np.zeros((1, len(names) + 1))
        for sign, side in zip((1, -1), node.parts, strict=True):
            for factor, coefficient in linear_parts(side):
                row[0, _position(estimate, coefficient) if coefficient else -1] += sign * factor
        return row
    columns = (
        [_position(estimate, node)]
        if _is_coefficient(estimate, node)
        else concatenate(estimate.layout.coef_columns[t] for t in _terms(estimate, [node]))
    )
    cure = f"Test the term without equations or single coefficients: test({spell(node)})."
    require_memory(8 * len(columns) * len(names), f"An equation for each coefficient of {spell(node)}", cure)
    return np.equal.outer(columns, np.arange(len(names) + 1)).astype(float)


def _position(estimate: Estimate, node: Node) -> int:
    names = estimate.layout.names
    if node.kind == "name":
        for spelling in (node.place.text, node.word):
            if spelling in names:
                return names.index(spelling)
    try:
        columns = concatenate(estimate.layout.coef_columns[term] for term in _terms(estimate, [node]))
    except FormulaError:
        name = node.word if node.kind == "name" else spell(node)
        raise node.error(
            f'The model has no coefficient "{name}".', suggest(name, names, "coefficients")
        ) from None
    if len(columns) != 1:
        cure = f"Name one in backticks: {listed(backticked(names[column]) for column in columns)}."
        raise node.error(f"{spell(node)} has {len(columns)} coefficients.", cure)
    return int(columns[0])
