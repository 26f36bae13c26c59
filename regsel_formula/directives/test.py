"""test: the partial F test of terms, or of linear hypotheses on the coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regsel_formula.design.model import Model
from regsel_formula.directives.analysis import Finding, as_columns
from regsel_formula.directives.study import Action, Study
from regsel_formula.errors import FormulaError, ModelError, listed, suggest
from regsel_formula.language.expand import named_terms
from regsel_formula.language.options import Directive
from regsel_formula.language.plan import find_terms
from regsel_formula.language.syntax import Node, spell
from regsel_formula.linalg.arrays import Floats, concatenate

TEST_COLUMNS = ("hypothesis", "df", "df_resid", "SS", "F", "p_value")


def test(model: Model, nodes: Sequence[Node]) -> dict[str, Any]:
    """One row of the table. Each node is a term, a coefficient, or an equation."""
    require_error_estimate(model, "An F test")
    if not any(node.is_chain("==") or _is_coefficient(model, node) for node in nodes):
        return test_terms(model, _terms(model, nodes))
    equations = np.vstack([_equations(model, node) for node in nodes])
    rows, targets = equations[:, :-1], -equations[:, -1]
    hypothesis, fit = (
        ", ".join(spell(node) + ("" if node.is_chain("==") else " == 0") for node in nodes),
        model.reported,
    )
    if not fit.estimable(rows).all():
        raise ModelError(
            f"The hypothesis {hypothesis} cannot be estimated: it depends on what is aliased "
            f"({listed(model.aliased)}). Drop the aliased terms from the formula, or test whole terms."
        )
    found = fit.hypothesis(rows, targets)
    if found is None or not found.df:
        raise ModelError(f"The hypothesis {hypothesis} is empty or contradicts itself. Check its equations.")
    return {"hypothesis": hypothesis} | vars(found)


def test_terms(model: Model, terms: Sequence[int]) -> dict[str, Any]:
    tested, fit = concatenate(model.blocks[term] for term in terms), model.reported
    names = " = ".join(model.blueprint.layout.terms[term].name for term in terms)
    return {"hypothesis": f"{names} = 0"} | vars(fit.extra(tested, fit.others(tested)))


def require_error_estimate(model: Model, what: str) -> None:
    if not model.fit.df_resid:
        raise ModelError(
            f"{what} needs residual degrees of freedom, and this model has as many coefficients as rows. "
            "Use fewer terms, or first choose some with select(AICc, method=forward)."
        )


def read_item(node: Node) -> Node:
    if node.kind == "keyword" or node.is_chain("!=", "<", "<=", ">", ">="):
        raise node.error("A hypothesis is a term or an equation.", 'Write it with "==": test(x1 == x2).')
    if node.is_chain("=="):
        for side in node.parts:
            _linear_parts(side)
    else:
        named_terms(node)
    return node


def _terms(model: Model, nodes: Sequence[Node]) -> list[int]:
    return find_terms(nodes, model.blueprint.layout.terms, model.blueprint.variables, "in the current model")


def _is_coefficient(model: Model, node: Node) -> bool:
    is_column = any(variable.column == node.word for variable in model.blueprint.inputs)
    return _is_dummy(node) and (node.word == "Intercept" or not is_column)


def _is_dummy(node: Node) -> bool:
    """Whether it looks like the name of a coefficient that is no term."""
    return node.kind == "name" and (
        (node.word == "Intercept" and node.place.text == node.word) or "]" in node.word
    )


def _equations(model: Model, node: Node) -> Floats:
    """Rows of multipliers, then a constant, that add up to zero."""
    names = model.blueprint.layout.names
    if node.is_chain("=="):
        row = np.zeros((1, len(names) + 1))
        for sign, side in zip((1, -1), node.parts, strict=True):
            for factor, coefficient in _linear_parts(side):
                row[0, _position(model, coefficient) if coefficient else -1] += sign * factor
        return row
    columns = (
        [_position(model, node)]
        if _is_coefficient(model, node)
        else concatenate(model.blocks[t] for t in _terms(model, [node]))
    )
    return np.equal.outer(columns, np.arange(len(names) + 1)).astype(float)


def _linear_parts(node: Node) -> list[tuple[float, Node | None]]:
    """Summands: a number times a coefficient, or times None for a constant."""
    if node.number is not None:
        return [(node.number, None)]
    if node.is_chain("+", "-") or (node.kind == "prefix" and node.word != "not"):
        signs = ("+", *node.operators) if node.operators else (node.word,)
        signed = zip(signs, map(_linear_parts, node.parts), strict=True)
        return [(-k if sign == "-" else k, name) for sign, parts in signed for k, name in parts]
    if not node.is_chain("*", "/"):
        named_terms(node)
        return [(1.0, node)]
    total = _linear_parts(node.parts[0])
    for operator, part in zip(node.operators, map(_linear_parts, node.parts[1:]), strict=True):
        if operator == "*" and any(name for _, name in part):
            total, part = part, total
        factor = sum(k for k, _ in part)
        if any(name for _, name in part) or (operator == "/" and not factor):
            raise node.error(
                "A hypothesis must be linear in the coefficients.", "For an interaction's, write a:b."
            )
        total = [(k * factor if operator == "*" else k / factor, name) for k, name in total]
    return total


def _position(model: Model, node: Node) -> int:
    names = model.blueprint.layout.names
    if node.kind == "name":
        for spelling in (node.place.text, node.word):
            if spelling in names:
                return names.index(spelling)
    try:
        columns = concatenate(model.blocks[term] for term in _terms(model, [node]))
    except FormulaError:
        name = node.word if node.kind == "name" else spell(node)
        raise node.error(
            f'The model has no coefficient "{name}".', suggest(name, names, "coefficients")
        ) from None
    if len(columns) != 1:
        cure = f"Name one in backticks: {listed(f'`{names[column]}`' for column in columns)}."
        raise node.error(f"{spell(node)} has {len(columns)} coefficients.", cure)
    return int(columns[0])


def _describe(study: Study, directive: Directive) -> list[Finding]:
    title = "Partial F test" + (", classical" if study.robust else "")
    return [Finding("tests", title, as_columns([test(study.model, directive.items)], TEST_COLUMNS))]


TEST = Action(
    name="test",
    example="test(x1^2, x1:x2)",
    help="The F test that these terms are all zero, given the rest; "
    "or of linear hypotheses on the coefficients, as in test(x1 == x2, x3 == 0.5).",
    items=read_item,
    keyword_items=True,
    mentions=lambda directive: [n for n in directive.items if not n.is_chain("==") and not _is_dummy(n)],
    describe=_describe,
)
