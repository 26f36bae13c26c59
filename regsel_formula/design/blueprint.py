"""All that is learned from the rows before fitting. The same Blueprint encodes them and new data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log10
from typing import Any

import numpy as np

from regsel_formula.design.evaluate import Evaluator, Orders, Scales, recode
from regsel_formula.design.hierarchy import missing_lower, unshiftable
from regsel_formula.design.layout import Layout
from regsel_formula.design.recipe import Recipe, factor_columns
from regsel_formula.design.survey import Levels, Numbers, Summary, Survey
from regsel_formula.errors import DataError, suggest
from regsel_formula.language.terms import Term
from regsel_formula.language.variables import Variable, truth_word
from regsel_formula.linalg.absorbed import AbsorbedColumns
from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.rfactor import block_rows
from regsel_formula.tables.model import level_text

_MANY_LEVELS = 32


@dataclass(frozen=True, eq=False)
class Blueprint:
    """Attributes:
    variables: Of all the candidates, even once the layout holds fewer terms.
    centers: Those that the coefficients refer to.
    anchors: Those that the arithmetic uses. Wherever that leaves the surface alone, a variable in a
        product is anchored at its mean, so that neither rank nor precision depends on its origin.
    """

    response: Variable
    offsets: tuple[Variable, ...]
    variables: Mapping[str, Variable]
    summaries: Mapping[str, Summary]
    scales: Scales
    layout: Layout
    centers: Mapping[str, float]
    anchors: Mapping[str, float]
    orders: Orders

    def only(self, terms: Sequence[int], anchored: bool = True) -> "Blueprint":
        """For some of the terms. Without `anchored`, any of them can then be deleted."""
        layout = self.layout if len(terms) == len(self.layout.terms) else self.layout.only(terms)
        stuck = unshiftable(layout, self.anchors) if anchored else self.anchors
        anchors = {name: anchor for name, anchor in self.anchors.items() if name not in stuck}
        return replace(self, layout=layout, anchors={**self.centers, **anchors})

    @cached_property
    def large_factor(self) -> "LargeFactor | None":
        """The main effect with the most levels, if it pays to handle it level by level."""
        layout = self.layout
        mains = (run for run in layout.runs if run.dummies and len(layout.terms[run.term]) == 1)
        run = max(mains, key=lambda run: run.width, default=None)
        if run is None or run.width < _MANY_LEVELS:
            return None
        name, dummies = run.dummies[0][0], layout.blocks[run.term]
        rest = replace(
            self, layout=layout.only([term for term in range(len(layout.terms)) if term != run.term])
        )
        spread = AbsorbedColumns(
            np.delete(np.arange(layout.width + 1), dummies), dummies, len(layout.levels[name])
        )
        return LargeFactor(name, rest, spread)

    @property
    def inputs(self) -> list[Variable]:
        """What a prediction needs."""
        return [*(self.variables[name] for name in self.layout.variables), *self.offsets]

    @property
    def factor_columns(self) -> frozenset[str]:
        """The columns that new data must give as categories, even where they look like numbers."""
        own = {v.column for v in self.inputs if v.column and v.name in self.layout.levels}
        return frozenset(own | factor_columns(self.inputs))

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        return {name: {text: i for i, text in enumerate(texts)} for name, texts in self.layout.levels.items()}

    def values(self, evaluator: Evaluator) -> dict[str, Any]:
        """Each variable of the layout: numbers, or positions among its levels as `recode` gives them."""
        return {
            name: recode(evaluator.value(self.variables[name]), self._positions[name])
            if name in self._positions
            else evaluator.numbers(self.variables[name].node)
            for name in self.layout.variables
        }

    def offset(self, evaluator: Evaluator) -> Floats | float:
        return sum((evaluator.numbers(offset.node) for offset in self.offsets), 0.0)

    def blocks(self, values: Mapping[str, Any], y: Floats) -> Iterator[tuple[slice, Floats]]:
        """The matrix [1 X y], a cache full of rows at a time. Each block is new, in Fortran order."""
        width = self.layout.width + 1
        count = -(-len(y) // block_rows(width))
        for number in range(count):
            rows = slice(len(y) * number // count, len(y) * (number + 1) // count)
            block = np.empty((rows.stop - rows.start, width), order="F")
            part = values if count == 1 else {name: value[rows] for name, value in values.items()}
            with np.errstate(over="ignore", invalid="ignore"):
                self.layout.fill(block, part, self.anchors)
            block[:, -1] = y[rows]
            yield rows, block


@dataclass(frozen=True, slots=True)
class LargeFactor:
    name: str
    rest: Blueprint
    spread: AbsorbedColumns


def learn(recipe: Recipe, survey: Survey, scales: Scales, strict: bool = True) -> Blueprint:
    """A part of the rows is not `strict`: it makes do without a level or a value that it has lost."""
    summaries, intercept = survey.summaries, recipe.expansion.intercept
    numeric = {name: s for name in recipe.variables if isinstance(s := summaries[name], Numbers)}
    levels = {
        name: _reference_first(variable, summary, strict)
        for name, variable in recipe.variables.items()
        if isinstance(summary := summaries[name], Levels)
    }
    terms = [
        term
        for term, tentative in recipe.expansion.terms.items()
        if _is_wanted(term, tentative, recipe, numeric)
    ]

    powered = powered_variables(terms)
    centers = {name: numeric[name].mean for name in numeric if recipe.centers_all}
    stuck = missing_lower(terms, intercept, powered) if powered else {}
    centers |= {name: numeric[name].mean for name in powered if name not in stuck}
    for name, (node, value) in recipe.centers.items():
        if name not in numeric:
            raise node.error(f"{name} is categorical, so it has no center.", "Remove it here.")
        if value and log10(abs(value)) * max(dict(term.powers).get(name, 0) for term in terms) > 100:
            raise node.error(
                f"Powers of {name} about this center are too large for a float.",
                "Choose one nearer the data.",
            )
        centers[name] = numeric[name].mean if value is None else value
        if value == 0:
            del centers[name]
    centers = {name: centers[name] for name in numeric if name in centers}

    in_products = powered | {
        name: None for term in terms if len(term) > 1 for name, _ in term.powers if name in numeric
    }
    layout = Layout.of(terms, intercept, levels)
    fixed = unshiftable(layout, in_products) if in_products else set()
    anchors = centers | {name: numeric[name].mean for name in in_products if name not in fixed}
    return Blueprint(
        recipe.response,
        recipe.expansion.offsets,
        recipe.variables,
        summaries,
        scales,
        layout,
        centers,
        anchors,
        survey.orders,
    )


def powered_variables(terms: Sequence[Term]) -> dict[str, None]:
    return {name: None for term in terms for name, power in term.powers if power > 1}


def _is_wanted(term: Term, tentative: bool, recipe: Recipe, numeric: Mapping[str, Numbers]) -> bool:
    for name, power in term.powers:
        if power > 1 and tentative and (name not in numeric or power >= numeric[name].n_values):
            return False
        if power > 1 and name not in numeric:
            variable = recipe.variables[name]
            raise variable.node.error(
                f"{name} is categorical, so it has no powers.", f"Write {variable.text}."
            )
    return True


def _reference_first(variable: Variable, summary: Levels, strict: bool) -> tuple[str, ...]:
    node = variable.reference
    if node is None:
        return summary.texts
    truth = truth_word(node)
    reference = (
        node.word if node.kind == "text" else level_text(node.number or 0.0 if truth is None else truth)
    )
    if reference in summary.texts:
        return (reference, *(text for text in summary.texts if text != reference))
    if not strict:
        return summary.texts
    raise DataError(
        f'{variable.name} has no level "{reference}" in the rows used, so that cannot be its reference. '
        + suggest(reference, summary.texts, "levels")
    )
