"""Marginal means, slopes and differences: what a model with interactions says, in the data's own units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from math import frexp, prod
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from regsel_formula.design.batch import check_zone
from regsel_formula.design.recoding import recenter
from regsel_formula.design.summaries import FactorSummary, NumericSummary, Summary, date_text
from regsel_formula.errors import ModelError, RegselError, listed, suggest
from regsel_formula.inference.effects_table import EffectsTable, as_sum, stacked, with_adjusted
from regsel_formula.inference.grid import Axes, ReferenceGrid
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.sparse_rows import Matrix, SparseRows, full_part, written_out
from regsel_formula.models.estimate import SCALES
from regsel_formula.models.links import IDENTITY
from regsel_formula.models.margins import Points, as_grid, check_grid
from regsel_formula.quoting import backticked
from regsel_formula.tables.dates import ISO_DATE, parse_dates
from regsel_formula.tables.model import Level, level_text, plain_level, time_text

# Values for some columns, or for the one numeric column in question.
type At = Mapping[str, Any] | Sequence[Any] | None

WEIGHTS = ("proportional", "equal")
PAIRS = ("reference", "all")
# A sum names no more of one factor's coefficients than this.
_MOST_SPELLED = 200
_OWN_LABELS = ("estimate", "se", "p_value", "p_adjusted", "lower", "upper", "combination", "versus")


@dataclass(frozen=True, slots=True)
class MarginalEffects(ReferenceGrid):
    """The tables of one estimate.

    Attributes:
        scale: "response" or "link". By default means are of the left side, and the others of the linear predictor.
    """

    scale: str | None = None

    def __post_init__(self) -> None:
        if self.weights not in (*WEIGHTS, None):
            raise RegselError(f"There is no weights={self.weights!r}. {suggest(str(self.weights), WEIGHTS)}")
        if self.scale not in (*SCALES, None):
            raise RegselError(f"There is no scale={self.scale!r}. {suggest(str(self.scale), SCALES)}")
        self.estimate.check_scale(self.scale)
        if self.weights == "proportional" and self._is_equal:
            raise ModelError(
                "This model was saved in format version 1, without the counts that proportional weights need. "
                'Fit it again, or give weights="equal".'
            )

    def means(self, columns: Sequence[str], at: At = None) -> EffectsTable:
        axes = self._axes(columns, at)
        link, title = self.estimate.link_to(self.scale), f"Means by {', '.join(axes)}" if axes else "Mean"
        table = self._table(title, axes, axes, self._rows(axes), self.scale)
        found, eta = table.columns, table.columns["estimate"]
        with np.errstate(invalid="ignore"):
            found["lower"], found["upper"] = link.interval(eta, found["upper"] - eta)
            found["estimate"], found["se"] = link.mean(eta), found["se"] * np.abs(link.derivative(eta))
            for name in ("se", "lower", "upper"):
                found[name][np.isnan(found["estimate"])] = np.nan
        if link is not IDENTITY and not self.estimate.is_shrunken:
            table.notes.append(f"Each test is of whether {self.estimate.subject('link')} is 0.")
        return table

    def mean_values(self, axes: Axes) -> Floats:
        """The estimates alone, on a grid."""
        return np.asarray(self.estimate.link_to(self.scale).mean(self._linear(self._rows(axes))))

    def linear_at(self, columns: Mapping[str, Floats]) -> Floats:
        """The linear predictor at some points, with the other columns as in `means`."""
        first = self._points({column: [0.0] for column in columns})
        points = first.take(np.zeros(len(next(iter(columns.values()))), np.intp))
        return self._linear(self._average(replace(points, columns={**points.columns, **columns}), columns))

    def value_of(self, variable: Variable, columns: Mapping[str, float]) -> float:
        point = Points(1, {column: np.array([value]) for column, value in columns.items()})
        return float(point.evaluator(self.estimate.encoder).numbers(variable.node)[0])

    def slopes(self, column: str, by: Sequence[str] = (), at: At = None) -> EffectsTable:
        """The derivative is taken by a complex step, which loses no digits."""
        if not isinstance(summary := self.summary(column), NumericSummary):
            raise ModelError(f"{column} is categorical, so it has no slope. Use differences({column}).")
        is_own = at is not None and not isinstance(at, Mapping) and not self._numeric(by)
        axes = self._axes(by, {column: at} if is_own else at)
        steps = 2.0 ** (frexp(abs(summary.mean) + summary.sd)[1] - np.array([90, 100]))
        fine, finer = (as_grid(self._rows(axes, (column, 1j * step))).imag / step for step in steps)
        # Outside a function's domain, or at its edge, the answer grows as the step shrinks: there is no slope.
        rows = np.where(np.abs(finer) <= 2 * np.abs(fine), finer, np.nan)
        title = f"Slopes of {column}" + (f" by {', '.join(axes)}" if axes else "")
        if not self._by_delta_method:
            return self._table(title, axes, [column, *axes], rows)
        link, at_rows = self.estimate.link_to(self.scale), as_grid(self._rows(axes))
        eta, slope = self._linear(at_rows), self._linear(rows)
        with np.errstate(invalid="ignore"):
            gradient = link.derivative(eta)[:, None] * (rows + (link.bend(eta) * slope)[:, None] * at_rows)
            return self._table(
                title, axes, [column, *axes], gradient, "response", link.derivative(eta) * slope
            )

    def differences(
        self, column: str, by: Sequence[str] = (), at: At = None, pairs: str = PAIRS[0]
    ) -> EffectsTable:
        if pairs not in PAIRS:
            raise RegselError(f"There is no pairs={pairs!r}. {suggest(str(pairs), PAIRS)}")
        if column in by:
            raise ModelError(f"{column} cannot be compared within its own levels. Remove it from by=.")
        if not (self.summary(column).levels or (isinstance(at, Mapping) and column in at)):
            raise ModelError(f"{column} is numeric, so it has no levels to compare. Use slopes({column}).")
        axes, encoder = dict(self._axes([column, *by], at)), self.estimate.encoder
        first = encoder.layout.levels.get(encoder.column_variables[column], [None])[0]
        reference, *others = axes[column] = sorted(axes[column], key=lambda level: level_text(level) != first)
        if not others:
            raise ModelError(
                f"{column} has only one level here, so there is nothing to compare. Give it two or more."
            )
        title = (
            f"Differences from {column} = {level_text(reference)}"
            if pairs == "reference"
            else f"Differences between all pairs of {column}"
        )
        title += f" by {', '.join(list(axes)[1:])}" if len(axes) > 1 else ""
        levels, cells = axes[column], prod(map(len, list(axes.values())[1:]))
        if pairs == "all":
            check_grid(len(levels) * len(others) // 2 * cells * encoder.layout.width)
        starts = range(len(others) if pairs == "all" else 1)
        tables = [self._from_first(title, column, axes | {column: levels[start:]}) for start in starts]
        if pairs == "all":
            return with_adjusted(
                stacked(tables, [self._shown(column, level) for level in levels]),
                self.estimate.covariance,
                cells,
                "Tukey",
            )
        return with_adjusted(tables[0], self.estimate.covariance, cells, "Holm")

    def _from_first(self, title: str, column: str, axes: dict[str, Sequence[Level]]) -> EffectsTable:
        """Each later level of the column less its first."""
        others = axes[column][1:]
        if not self._by_delta_method:
            return self._table(title, axes | {column: others}, axes, self._differences(column, axes))
        link, rows = self.estimate.link_to(self.scale), as_grid(self._rows(axes))
        eta, each = self._linear(rows), len(rows) // len(axes[column])
        later = np.arange(each, len(rows))
        means, gradients = link.inverse(eta), np.nan_to_num(link.derivative(eta))[:, None] * rows
        gaps = gradients[later] - gradients[later % each], means[later] - means[later % each]
        return self._table(title, axes | {column: others}, axes, gaps[0], "response", gaps[1])

    @property
    def _by_delta_method(self) -> bool:
        return self.scale == "response" and self.estimate.link_to(self.scale) is not IDENTITY

    def _linear(self, rows: Matrix) -> Floats:
        """The value of each row [1 X offset], or NaN where it cannot be estimated."""
        point, separation = self.estimate.point, self.estimate.separation
        is_finite = np.asarray(np.isfinite(full_part(rows)).all(axis=1))
        rows = _blanked(rows, ~is_finite)
        values = np.where(
            is_finite & point.estimable(rows), point.linear(rows) + full_part(rows)[:, -1], np.nan
        )
        return separation.limits(written_out(point.columns(rows)), values) if separation else values

    def _table(
        self,
        title: str,
        shown: Axes,
        asked: Iterable[str],
        rows: Matrix,
        scale: str | None = "link",
        values: Floats | None = None,
    ) -> EffectsTable:
        """Of the combinations of coefficients in `rows`; or of other `values`, of which those are the gradients."""
        estimate = self.estimate
        is_linear, values = values is None, self._linear(rows) if values is None else values
        rows = _blanked(rows, ~(is_known := ~np.isnan(values)))
        points = list(product(*shown.values()))
        table: dict[str, Any] = {
            backticked(c) if c in (*_OWN_LABELS, estimate.covariance.statistic) else c: [
                self._shown(c, p[i]) for p in points
            ]
            for i, c in enumerate(shown)
        }
        table |= estimate.covariance.table(values, estimate.point.columns(rows) @ estimate.solution.inverse)
        if not is_linear:  # a mean at the end of its range has no gradient, and so no limits
            has_limits = table["se"] > 0
            table |= {name: np.where(has_limits, table[name], np.nan) for name in ("se", "lower", "upper")}
        name = estimate.subject(scale)
        if not is_linear:
            return EffectsTable(
                f"{title}, of {name}", table, [*self._notes(shown, asked), "Limits are by the delta method."]
            )
        table["combination"] = np.where(
            is_known, np.array(self._sums(rows), object), "not estimable"
        ).tolist()
        return EffectsTable(f"{title}, of {name}", table, list(self._notes(shown, asked)))

    def _sums(self, rows: Matrix) -> list[str]:
        """Each row as a sum of the reported coefficients."""
        encoder, layout = self.estimate.encoder, self.estimate.layout
        change = partial(recenter, layout=layout, old=encoder.working_centers, new=encoder.centers)
        if isinstance(rows, SparseRows):
            assert encoder.apart
            mix, constant = encoder.apart.columns.split(change)
            full = rows.full @ mix + np.outer(rows.sparse.sum(axis=1), constant)
        else:
            full = change(rows).copy()
        full[np.abs(full) <= 1e-12 * np.abs(full_part(rows))] = 0
        names = np.array(layout.names, object)
        if not isinstance(rows, SparseRows) and (large := encoder.apart):
            dummies = large.columns.dummies
            is_long = np.count_nonzero(full[:, dummies], axis=1) > _MOST_SPELLED
            full[np.ix_(is_long, dummies)] = 0
        else:
            is_long = np.zeros(len(full), bool)
        rest = f" + the levels of {encoder.apart.name}, each times its share" if encoder.apart else ""
        found = rows.with_full(full).entries() if isinstance(rows, SparseRows) else csr_array(full)
        found = found[:, layout.first : -1]
        return [
            as_sum(np.append(found.data[a:b], offset), [*names[found.indices[a:b]], "offset"]) + rest * is_cut
            for (a, b), offset, is_cut in zip(
                pairwise(found.indptr), full[:, -1], is_long.tolist(), strict=True
            )
        ]

    def _shown(self, column: str, value: Any) -> Level:
        dates = self.estimate.encoder.dates
        return date_text(value, dates[column]) if column in dates else plain_level(value)

    def _numeric(self, columns: Sequence[str]) -> list[str]:
        return [column for column in columns if not self.summary(column).levels]

    def _axes(self, columns: Sequence[str], at: At) -> Axes:
        if at is not None and not isinstance(at, Mapping):
            owners = self._numeric(columns) or columns[-1:]
            if len(owners) != 1:
                raise ModelError(
                    "It is not clear which column at= is for. "
                    'Name it: at=[BMI=[20, 30]] in a formula, or at={"BMI": [20, 30]} in Python.'
                )
            at = {owners[0]: at}
        at = at or {}
        return {
            column: self.default_values(column)
            if at.get(column) is None
            else _given(column, self.summary(column), at[column])
            for column in [*columns, *at]
        }


def _blanked(rows: Matrix, is_blank: Bools) -> Matrix:
    """With zeros in the full columns of these rows."""
    full = np.where(is_blank[:, None], 0, full_part(rows))
    return rows.with_full(full) if isinstance(rows, SparseRows) else full


def _given(column: str, summary: Summary, given: Any) -> Sequence[Level]:
    values = list(given) if np.ndim(given) else [given]
    if not values:
        raise ModelError(f"at= gives no value for {column}. Give at least one.")
    if isinstance(summary, FactorSummary):
        levels = {level_text(level): level for level in summary.levels}
        for text in map(level_text, values):
            if text not in levels:
                raise ModelError(f'{column} has no level "{text}". {suggest(text, levels, "levels")}')
        return [levels[level_text(value)] for value in values]
    if summary.is_date:
        texts = [None if isinstance(value, Real) else time_text(value) for value in values]
        if wrong := [text for text in texts if text is not None and not ISO_DATE.fullmatch(text)]:
            raise ModelError(
                f'{column} holds dates, so at= needs such as "2023-03-14" for it, not "{wrong[0]}".'
            )
        dates = parse_dates([text or "" for text in texts], ["ymd"])["ymd"]
        check_zone(column, dates, summary.has_zone)
        days = dates.days()
        values = [
            value if text is None else day for value, text, day in zip(values, texts, days, strict=True)
        ]
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in values):
        raise ModelError(f"{column} is numeric, so at= needs finite numbers for it, not {listed(values)}.")
    return [float(value) for value in values]
