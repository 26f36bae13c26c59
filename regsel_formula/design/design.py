"""A Blueprint together with its rows and their RFactor: all that searching and fitting need."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from regsel_formula.design.blueprint import Blueprint, learn
from regsel_formula.design.model import Model
from regsel_formula.design.recoding import recenter
from regsel_formula.design.rows import Frame, Rows, Tally
from regsel_formula.design.survey import Survey, learn_scales, refuse_identifiers, survey_rows
from regsel_formula.errors import AllLeftOut, DataError, TooFewRows
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.absorbed import AbsorbedRFactor
from regsel_formula.linalg.arrays import Floats, concatenate
from regsel_formula.linalg.rfactor import RFactor, compress
from regsel_formula.models.criteria import CriterionContext

# Their squares must fit in a float.
_SMALLEST, _LARGEST = 1e-140, 1e140


@dataclass(frozen=True, eq=False)
class Design:
    rows: Rows
    survey: Survey
    blueprint: Blueprint
    triangle: RFactor

    def only(self, terms: Sequence[int], anchored: bool = True) -> "Design":
        """For some of the terms, in their order here, without going back to the rows."""
        old, new = self.blueprint, self.blueprint.only(terms, anchored)
        if new.layout is old.layout and new.anchors == old.anchors:
            return self
        columns = np.concatenate([[0], concatenate(old.layout.blocks[term] for term in terms), [-1]])
        r = recenter(self.triangle.r, old.layout, old.anchors, new.anchors)[:, columns]
        return replace(
            self, blueprint=new, triangle=RFactor(r, self.triangle.n_rows, self.triangle.spread[columns])
        )

    @cached_property
    def model(self) -> Model:
        """Of all its terms."""
        return Model.of(self.blueprint, self.triangle)

    @cached_property
    def context(self) -> CriterionContext:
        triangle, layout = self.triangle, self.blueprint.layout
        if layout.width > triangle.n_rows:
            rank, sse = triangle.rank_and_sse(layout.columns)
        else:
            rank, sse = self.model.fit.rank, self.model.fit.sse
        total = triangle.total(layout.intercept)
        return CriterionContext(
            triangle.n_rows,
            total,
            triangle.floor,
            layout.intercept,
            len(layout.terms),
            sse,
            rank,
            lambda sse, n: -n / 2 * np.log(sse / n),
        )

    def summing(self, copy: bool) -> Callable[[Callable[[Floats], Floats]], Floats]:
        """A pass over the weighted rows [1 X y]. With `copy`, rows in memory are encoded now, and once."""
        rows, blueprint, weight = self.rows, self.blueprint, self.rows.recipe.weight

        def weighted(frame: Frame) -> Iterator[Floats]:
            values, y, weights = _evaluate(blueprint, weight, frame)
            for part, block in blueprint.blocks(values, y):
                yield block if weights is None else block * np.sqrt(weights[part])[:, None]

        if copy and rows.scan.in_memory:
            blocks = rows.reduce(lambda frame: list(weighted(frame)), list.__add__, "encoding")
            return lambda summarize: np.asarray(sum(map(summarize, blocks)))
        return lambda summarize: rows.reduce(
            lambda frame: np.asarray(sum(map(summarize, weighted(frame)))), np.add, "PRESS"
        )


def build_part(rows: Rows) -> Design:
    """The design of a training part or a resample."""
    return compress_rows(rows, *survey_and_learn(rows, strict=False))


def survey_and_learn(rows: Rows, strict: bool = True) -> tuple[Survey, Blueprint]:
    """The first pass over the rows; `compress_rows` is the second."""
    scales = learn_scales(rows)
    survey = survey_rows(rows, scales)
    if not survey.n:
        raise no_rows(survey.tally, rows.recipe.response)
    refuse_identifiers(rows.recipe, survey, strict)
    return survey, learn(rows.recipe, survey, scales, strict)


def compress_rows(rows: Rows, survey: Survey, blueprint: Blueprint) -> Design:
    weight = rows.recipe.weight
    with np.errstate(over="ignore", invalid="ignore"):
        compressed = rows.reduce(partial(compress_frame, blueprint, weight), merge, "fitting")
        triangle: RFactor = compressed.triangle()
    peak = np.maximum(triangle.r.max(axis=0), -triangle.r.min(axis=0))
    if len(extreme := np.flatnonzero(~(peak < _LARGEST) | ((peak > 0) & (peak < _SMALLEST)))):
        layout = blueprint.layout
        name = ["The weight", *layout.names[layout.intercept :], blueprint.response.name][extreme[0]]
        raise DataError(f"{name} is too large or too small to be squared. Change its units, or use scale().")
    return Design(rows, survey, blueprint, triangle)


def compress_frame(blueprint: Blueprint, weight: Variable | None, frame: Frame) -> Any:
    """A RFactor or AbsorbedRFactor: either merges with its like, and then gives its `triangle()`."""
    values, y, weights = _evaluate(blueprint, weight, frame)
    if not (large := blueprint.large_factor):
        return compress((block, _part(weights, rows)) for rows, block in blueprint.blocks(values, y))
    codes, blocks = values[large.name], large.rest.blocks(values, y)
    return reduce(
        merge, (AbsorbedRFactor.of(large.spread, b, _part(weights, rows), codes[rows]) for rows, b in blocks)
    )


def merge(a: Any, b: Any) -> Any:
    return a.merge(b)


def _evaluate(
    blueprint: Blueprint, weight: Variable | None, frame: Frame
) -> tuple[dict[str, Any], Floats, Floats | None]:
    """The variables, the response less any offset, and the weights."""
    evaluator = frame.evaluator(blueprint.scales)
    y = evaluator.numbers(blueprint.response.node) - blueprint.offset(evaluator)
    return blueprint.values(evaluator), y, evaluator.numbers(weight.node) if weight else None


def _part(weights: Floats | None, rows: slice) -> Floats | None:
    return None if weights is None else weights[rows]


def no_rows(tally: Tally, response: Variable) -> DataError:
    if not tally.read:
        return TooFewRows("The table has no rows. Give it data, or check what filtered it.")
    cause = f"No rows are left of {tally.read:,}: {'; '.join(tally.losses)}."
    if tally.by_where == tally.read:
        return AllLeftOut(f"{cause} Check the condition's spelling, or loosen it.")
    return TooFewRows(f"{cause} {tally.cure_for_gaps(response.columns) or 'Check those columns.'}")
