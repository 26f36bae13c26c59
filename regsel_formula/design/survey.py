"""What the rows say about each variable. Surveys of separate rows merge into that of all."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import isclose, isfinite, sqrt

import numpy as np

from regsel_formula.design.evaluate import Orders, Scales, check_level_count
from regsel_formula.design.recipe import Recipe
from regsel_formula.design.rows import Frame, FrameKey, Rows, Tally
from regsel_formula.errors import DataError, TooFewRows, listed
from regsel_formula.language.limits import MOST_POWER
from regsel_formula.language.syntax import Node, spell
from regsel_formula.language.variables import Variable, scale_calls
from regsel_formula.linalg.arrays import Floats
from regsel_formula.tables.model import Column, Labels, Level, level_text

_ENOUGH_VALUES = MOST_POWER + 1
_IDENTIFIER = re.compile(r"(?i:(?:^|[_. ])id|^row[_.]?names)$|[a-z](?:ID|Id)$")


@dataclass(frozen=True, slots=True)
class Numbers:
    """Attributes:
    squares: The sum of squares about the mean.
    low, high: NaN in a loaded model.
    values: The distinct values, or None if there are more than any power could need.
    """

    n: int
    mean: float
    squares: float
    low: float
    high: float
    values: frozenset[float] | None

    @classmethod
    def of(cls, column: Floats, low: float, high: float) -> "Numbers":
        mean = float(np.add.reduce(column)) / len(column)
        centered = column - mean
        return cls(
            len(column),
            mean,
            float(np.einsum("i,i", centered, centered)),
            low,
            high,
            _few_values(column, low, high),
        )

    def merge(self, other: "Numbers") -> "Numbers":
        n, gap = self.n + other.n, other.mean - self.mean
        values = self.values and other.values and self.values | other.values
        return Numbers(
            n,
            self.mean + gap * other.n / n,
            self.squares + other.squares + gap * gap * self.n * other.n / n,
            min(self.low, other.low),
            max(self.high, other.high),
            values if values and len(values) < _ENOUGH_VALUES else None,
        )

    @property
    def deviation(self) -> float:
        return sqrt(self.squares / max(self.n - 1, 1))

    @property
    def span(self) -> tuple[float, float]:
        """The range, or without one a stretch about the mean."""
        reach = 1.5 * self.deviation
        return (self.low, self.high) if isfinite(self.low) else (self.mean - reach, self.mean + reach)

    @property
    def counts_rows(self) -> bool:
        """Whether it has the range and the spread of 1, 2, ..., n."""
        spread = self.n * (self.n**2 - 1) / 12
        return (
            self.low in (0, 1) and self.high - self.low + 1 == self.n > 50 and isclose(self.squares, spread)
        )

    @property
    def n_values(self) -> int:
        return len(self.values) if self.values else _ENOUGH_VALUES


def _few_values(column: Floats, low: float, high: float) -> frozenset[float] | None:
    values = {low, high, *column[:32].tolist()}
    if len(column) > 32 and len(values) < _ENOUGH_VALUES:
        unseen = np.ones(len(column), dtype=bool)
        for value in values:
            unseen &= column != value
        values.update(np.unique(column[unseen])[:_ENOUGH_VALUES].tolist())
    return frozenset(values) if len(values) < _ENOUGH_VALUES else None


@dataclass(frozen=True)
class Levels:
    """The levels that have rows, and the user's own order of levels, if any."""

    present: frozenset[Level]
    declared: tuple[Level, ...] = ()

    @classmethod
    def of(cls, column: Labels) -> "Levels":
        present = frozenset(
            column.levels[code] for code in np.flatnonzero(np.bincount(column.codes)).tolist()
        )
        return cls(present, column.levels if column.declared else ())

    def merge(self, other: "Levels") -> "Levels":
        declared = self.declared
        if declared != other.declared:
            declared = ()  # parts that disagree, as files' own dictionaries do, declare nothing
        return Levels(self.present | other.present, declared)

    @cached_property
    def ordered(self) -> tuple[Level, ...]:
        if self.declared:
            return tuple(level for level in self.declared if level in self.present)
        return tuple(sorted(self.present, key=lambda level: (isinstance(level, str), level)))

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(level_text, self.ordered)))


Summary = Numbers | Levels


@dataclass(frozen=True, slots=True)
class Survey:
    """Attributes:
    sizes: How many rows each frame has, from which any row's position among all follows.
    """

    tally: Tally
    sizes: Mapping[FrameKey, int]
    summaries: Mapping[str, Summary]
    orders: Orders = field(default_factory=dict)

    @property
    def n(self) -> int:
        return sum(self.sizes.values())

    def merge(self, other: "Survey") -> "Survey":
        sizes = {**self.sizes, **{key: size + self.sizes.get(key, 0) for key, size in other.sizes.items()}}
        summaries = {**self.summaries}
        for name, summary in other.summaries.items():
            summaries[name] = summaries[name].merge(summary) if name in summaries else summary  # type: ignore[arg-type]
            if isinstance(merged := summaries[name], Levels):
                check_level_count(name, len(merged.present))
        return Survey(self.tally + other.tally, sizes, summaries, {**self.orders, **other.orders})


def survey_rows(rows: Rows, scales: Scales) -> Survey:
    recipe = rows.recipe
    return rows.reduce_all(lambda frame: survey_frame(recipe, scales, frame), Survey.merge, "reading")


def survey_frame(recipe: Recipe, scales: Scales, frame: Frame) -> Survey:
    """Also refuses infinite values, and those outside a function's domain."""
    if not len(frame):
        return Survey(frame.tally, {}, {})
    values = frame.evaluator(scales)
    _check_response(recipe.response, values.value(recipe.response))
    with np.errstate(all="ignore"):
        summaries = {name: _summarize(v, values.value(v), frame) for name, v in recipe.surveyed.items()}
    for variable in (recipe.response, *recipe.expansion.offsets):
        frame.check_finite(variable, values.numbers(variable.node))
    compared = {name: frame.columns.get(name) for name in recipe.compared}
    orders = {
        name: column.levels
        for name, column in compared.items()
        if isinstance(column, Labels) and column.declared
    }
    return Survey(frame.tally, {frame.key: len(frame)}, summaries, orders)


def _summarize(variable: Variable, column: Column, frame: Frame) -> Summary:
    if isinstance(column, Labels):
        if column.codes.min() < 0:
            frame.check_finite(variable, np.where(column.codes < 0, np.nan, 0))
        levels = Levels.of(column)
        check_level_count(variable.name, len(levels.present))
        return levels
    low, high = float(np.minimum.reduce(column)), float(np.maximum.reduce(column))
    if not (isfinite(low) and isfinite(high)):
        frame.check_finite(variable, column)
    return Numbers.of(column, low, high)


def _check_response(response: Variable, column: Column) -> None:
    if response.as_factor or (isinstance(column, Labels) and any(isinstance(v, str) for v in column.levels)):
        example = f' For two classes, I({response.node.place.text} == "...") gives 0 and 1.'
        raise DataError(
            f"The response {response.name} is text or categories, and least squares needs numbers. "
            f"Choose a numeric column.{example}"
        )


def refuse_identifiers(recipe: Recipe, survey: Survey, all_rows: bool) -> None:
    """`.` must not make a predictor of a column that only tells rows apart."""
    suspects = {}
    for name, variable in recipe.variables.items():
        if variable.column not in recipe.expansion.from_dot:
            continue
        summary, n = survey.summaries[name], survey.n
        if isinstance(summary, Levels):
            if all_rows and len(summary.present) > max(3, 0.9 * n):
                suspects[variable.text] = f"{len(summary.present):,} different values in {n:,} rows"
        elif summary.n_values > 2 and summary.low % 1 == summary.high % 1 == 0 and _IDENTIFIER.search(name):
            suspects[variable.text] = "whole numbers, and that name"
    if suspects:
        raise DataError(
            f'"." brings in what looks like an identifier: {listed(f"{s} ({why})" for s, why in suspects.items())}. '
            f"Write . - {' - '.join(suspects)} to leave that out, or name a predictor among the terms."
        )


def learn_scales(rows: Rows) -> Scales:
    """One pass for each depth at which scale() stands, innermost first."""
    calls = {spell(c): c for v in rows.recipe.modelled if v.node.parts for c in scale_calls(v.node)}
    scales: dict[str, tuple[float, float]] = {}
    for depth in sorted({call.depth for call in calls.values()}):
        found = _survey_arguments(rows, dict(scales), (c for c in calls.values() if c.depth == depth))
        for text, numbers in found.summaries.items():
            assert isinstance(numbers, Numbers)
            if numbers.low == numbers.high:
                raise TooFewRows(
                    f"{text} would divide by zero: it has one value in the rows used. Remove it."
                )
            scales[text] = numbers.mean, numbers.deviation
    return scales


def _survey_arguments(rows: Rows, scales: Scales, calls: Iterable[Node]) -> Survey:
    arguments = {spell(call): Variable(spell(call.parts[0]), call.parts[0]) for call in calls}

    def summarize(frame: Frame) -> Survey:
        values, wanted = frame.evaluator(scales), arguments.items() if len(frame) else ()
        return Survey(
            frame.tally, {}, {text: _summarize(v, values.numbers(v.node), frame) for text, v in wanted}
        )

    return rows.reduce_all(summarize, Survey.merge, "scaling")
