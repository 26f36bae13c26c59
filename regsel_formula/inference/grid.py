"""Rows of the design matrix at a grid of values of some columns.

Other numeric columns sit at their means, and other factors are averaged.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from regsel_formula.design.summaries import FactorSummary, NumericSummary, Summary
from regsel_formula.errors import ModelError, listed, suggest
from regsel_formula.linalg.sparse_rows import Matrix
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.margins import Points, as_grid, average_rows, average_where_estimable, check_grid
from regsel_formula.models.residuals import Percentiles
from regsel_formula.tables.model import Labels, Level

# The values that each column takes; the grid is their product, the last varying fastest.
type Axes = Mapping[str, Sequence[Level]]


@dataclass(frozen=True, slots=True)
class ReferenceGrid:
    """The settings at which one estimate's marginal means are taken.

    Attributes:
        percentiles: Of its numeric columns, from which their default values are taken.
        weights: How other factors are averaged: by their shares of the rows, which is the default, or equally.
    """

    estimate: Estimate
    percentiles: Percentiles
    weights: str | None = None

    def summary(self, column: str) -> Summary:
        encoder = self.estimate.encoder
        if not isinstance(column, str) or column not in encoder.column_variables:
            cure = suggest(str(column), encoder.column_variables, "columns")
            raise ModelError(f'The terms do not use a column "{column}". {cure}')
        return encoder.summaries[encoder.column_variables[column]]

    def default_values(self, column: str) -> Sequence[Level]:
        """A factor's levels, and a number's own values if they are few, or else its quartiles."""
        summary = self.summary(column)
        if isinstance(summary, FactorSummary):
            return summary.levels
        if summary.few_values:
            return summary.few_values
        if percentiles := self.percentiles(column):
            return sorted(
                {
                    float(round(value)) if summary.is_date and summary.sd > 9 else value
                    for value in percentiles[1:-1]
                }
            )
        return sorted(set(np.clip(summary.mean + summary.sd * np.array([-1, 0, 1]), *summary.span).tolist()))

    @property
    def _is_equal(self) -> bool:
        return self.weights == "equal" or self.estimate.encoder.cross_tables is None

    def _others(self, axes: Iterable[str]) -> dict[str, Summary]:
        """The model's columns that are not in the grid."""
        encoder = self.estimate.encoder
        used = (c for variable in encoder.inputs for c in variable.columns if c in encoder.column_variables)
        return {column: self.summary(column) for column in used if column not in axes}

    def _rows(self, axes: Axes, nudge: tuple[str, complex] | None = None) -> Matrix:
        """Rows [1 X offset], one for each point of the grid."""
        return self._average(replace(self._points(axes), nudge=nudge), axes)

    def _average(self, points: Points, given: Iterable[str]) -> Matrix:
        over = self._averaged(given)
        if self._is_equal:
            return average_rows(self.estimate.encoder, points, over, equal=True)
        return average_where_estimable(replace(self.estimate.point, is_strict=True), points, over)

    def _averaged(self, axes: Iterable[str]) -> frozenset[str]:
        """The factors that are not in the grid."""
        others, names = self._others(axes), self.estimate.encoder.column_variables
        return frozenset([*(names[c] for c, s in others.items() if s.levels), *self._cuts(others)])

    def _cuts(self, others: Mapping[str, Summary]) -> dict[str, Sequence[str]]:
        """The factors such as I(x > 5), with their columns, where the model uses x in no other way."""
        encoder = self.estimate.encoder
        as_numbers = {c for v in encoder.inputs if v.name not in encoder.layout.levels for c in v.columns}
        free = {c for c, summary in others.items() if not summary.levels and c not in as_numbers}
        cuts = (v for v in encoder.inputs if free.intersection(v.columns) and not self._is_equal)
        return {
            v.name: v.columns
            for v in cuts
            if others.keys() >= set(v.columns) and as_numbers.isdisjoint(v.columns)
        }

    def _points(self, axes: Axes) -> Points:
        encoder, shape = self.estimate.encoder, [len(values) for values in axes.values()]
        large = encoder.apart
        is_sparse = large and axes.keys() >= set(encoder.variables[large.name].columns)
        check_grid(prod(shape) * (large.rest if large and is_sparse else encoder).layout.width)
        others, size = self._others(axes), prod(shape)
        columns: dict[str, Any] = {
            column: np.full(size, s.mean) for column, s in others.items() if isinstance(s, NumericSummary)
        }
        for (column, values), codes in zip(axes.items(), np.indices(shape).reshape(-1, size), strict=True):
            is_numeric = isinstance(self.summary(column), NumericSummary)
            columns[column] = (
                np.array(values, dtype=float)[codes] if is_numeric else Labels(codes, tuple(values))
            )
        return Points(size, columns)

    def _differences(self, column: str, axes: Axes) -> Matrix:
        """Rows of each level less the first, over the cells that both have. Nested levels have their own cells."""
        rows: Any = self._rows(axes)
        later = np.arange(each := len(rows) // len(axes[column]), len(rows))
        own: Matrix = rows[later] - rows[later % each]
        if self._is_equal or not self.estimate.aliased:
            return own
        points, over, model = self._points(axes), self._averaged(axes), self.estimate.point
        shared = average_where_estimable(model, points.take(later), over, less=points.take(later % each))
        if (is_shared := model.estimable(shared) | self._is_partly_crossed(column, over)).all():
            return shared
        return np.where(is_shared[:, None], as_grid(shared), as_grid(own))

    def _is_partly_crossed(self, column: str, over: Iterable[str]) -> bool:
        """Whether it shares a term and an empty cell with one of these factors, and none is nested in it."""
        encoder = self.estimate.encoder
        name, tables = encoder.column_variables[column], (encoder.cross_tables or {}).values()
        pairs = (
            t.margin([name, other]) for other in over for t in tables if {name, other} <= t.levels.keys()
        )
        gapped = [pair.counts > 0 for pair in pairs if not pair.counts.all()]
        return bool(gapped) and all(has_rows.sum(axis=0).max() > 1 for has_rows in gapped)

    def _notes(self, axes: Axes, asked: Iterable[str]) -> Iterator[str]:
        if absent := [column for column in asked if column not in self._others(())]:
            yield f"The model does not use {listed(absent)}."
        for column, values in axes.items():
            s = self.summary(column)
            if isinstance(s, NumericSummary) and (min(values) < s.low or max(values) > s.high):  # type: ignore[operator]
                span = f"{s.shown(s.low)} to {s.shown(s.high)}"
                yield f"Some values of {column} lie outside the data, {span}. at= chooses others."
        others = self._others(axes)
        cuts = self._cuts(others)
        if averaged := [*(column for column, summary in others.items() if summary.levels), *cuts]:
            how = "with equal weights" if self._is_equal else "by their shares of the rows"
            lacking = ", leaving out empty cells" * bool(self.estimate.aliased and not self._is_equal)
            lacking += ", leaving out any that separation fits perfectly" * bool(
                self.estimate.separation and not self._is_equal
            )
            yield f"Averaged over the levels of {listed(averaged)}, {how}{lacking}."
        others = {c: s for c, s in others.items() if not any(c in columns for columns in cuts.values())}
        if held := [
            f"{c} = {s.shown(s.mean)}"
            for c, s in others.items()
            if isinstance(s, NumericSummary) and not s.levels
        ]:
            yield f"At the mean{'s' * (len(held) > 1)} {listed(held)}."
