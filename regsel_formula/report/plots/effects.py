"""Fitted curves and interaction plots, in the data's own units. They draw what `means` tabulates."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.evaluate import recode
from regsel_formula.design.summaries import NumericSummary, Summary, date_text
from regsel_formula.directives.analysis import Analysis
from regsel_formula.errors import ModelError, RegselError, suggest
from regsel_formula.inference.effects import MarginalEffects
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.prediction import linear_predictor
from regsel_formula.report.plots.numbers import distinct_numbers
from regsel_formula.report.plots.panel import (
    COLORS,
    Panel,
    date_axis,
    dots,
    legend,
    mean_label,
    name_columns,
    short,
)
from regsel_formula.report.plots.ranking import left_out_note, term_strengths
from regsel_formula.tables.model import Level, level_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_LEVELS, _POINTS_OF_A_CURVE = 9, 30, 61
# The column across a panel, and any that has a line for each value.
type _Pair = tuple[str, str | None]


@dataclass(frozen=True, slots=True)
class _Axis:
    """A column, and the values at which the model is shown. `omitted` counts the levels that are not."""

    column: str
    values: Sequence[Level]
    is_factor: bool
    omitted: int = 0
    is_date: bool = False

    @classmethod
    def of(cls, column: str, summary: Summary, most: int, numbers: Sequence[Level]) -> _Axis:
        levels, is_date = summary.levels, isinstance(summary, NumericSummary) and summary.is_date
        if levels is None:
            return cls(column, numbers, False, is_date=is_date)
        return cls(column, levels[:most], True, max(len(levels) - most, 0), is_date)

    @property
    def label(self) -> str:
        count = len(self.values)
        return short(self.column) + f" ({count} of {count + self.omitted:,} levels)" * (self.omitted > 0)

    @property
    def names(self) -> list[str]:
        if self.is_date:
            return [date_text(float(value)) for value in self.values]
        if self.is_factor:
            return [short(level_text(value), 22) for value in self.values]
        return distinct_numbers(map(float, self.values))

    def places(self, encoder: Encoder, batch: Batch) -> Any:
        """For each row, the position of its level (negative if not shown), or of the nearest number."""
        if self.is_factor:
            variable = encoder.variables.get(encoder.column_variables[self.column])
            column = (
                batch.evaluator(encoder.state).value(variable) if variable else batch.columns[self.column]
            )
            return recode(column, {level_text(level): at for at, level in enumerate(self.values)})
        values = batch.evaluator({}).column(self.column)
        return np.abs(np.subtract.outer(values, np.array(self.values, float))).argmin(axis=1)


def effects(
    analysis: Analysis, x: str | None = None, by: str | None = None, scale: str | None = None
) -> Iterator[Panel]:
    table = MarginalEffects(analysis.estimate, analysis.percentiles, scale=scale)
    summaries = {column: table.summary(column) for column in analysis.estimate.encoder.column_variables}
    pairs, note = (
        _pairs(analysis.estimate, summaries) if x is None and by is None else ([_asked(x, by, summaries)], "")
    )
    gives = analysis.estimate.covariance.gives
    limits = " with 95% confidence limits" * (gives != "nothing")
    caption = f"Fitted means{limits}; other numbers at their means, other factors as in the data."
    if analysis.residuals:
        is_normal = analysis.estimate.family.is_normal
        caption += " Each point is a row's " + (
            "residual, added to its line." if is_normal else "own response."
        )
    for across, within in pairs:
        horizontal = _Axis.of(across, summaries[across], _MOST_LEVELS, span_of(table, across))
        lines = None
        if within is not None:
            lines = _Axis.of(within, summaries[within], len(COLORS), table.default_values(within))
        title = f"Effect of {short(across, 20)}" + ("" if within is None else f", by {short(within, 20)}")
        yield Panel(title, partial(_draw, analysis, table, horizontal, lines), caption, notes=[note])


def _asked(x: str | None, by: str | None, summaries: Mapping[str, Summary]) -> _Pair:
    if x is None or x == by:
        raise RegselError('by= needs another column as x=, as in plot("effects", x="dose", by="sex").')
    for column in (x, by):
        if column is not None and (not isinstance(column, str) or column not in summaries):
            cure = suggest(str(column), summaries, "columns")
            raise ModelError(f'The terms do not use a column "{column}". {cure}')
    return x, by


def _pairs(estimate: Estimate, summaries: Mapping[str, Summary]) -> tuple[list[_Pair], str]:
    """Each two columns that share a term, the one with more values across; then the columns in no pair.

    Where they are too many to draw, only those of the strongest terms, with a note that says so.
    """
    encoder = estimate.encoder
    shared = [
        dict.fromkeys(c for name, _ in term.powers for c in encoder.variables[name].columns if c in summaries)
        for term in encoder.layout.terms
    ]

    def count(column: str) -> float:
        levels = summaries[column].levels
        return np.inf if levels is None else len(levels)

    pairs: dict[frozenset[str], _Pair] = {}
    for columns in shared:
        for a, b in combinations(columns, 2):
            pairs.setdefault(frozenset((a, b)), (a, b) if count(a) >= count(b) else (b, a))
    paired = frozenset().union(*pairs)
    alone = {column: (column, None) for columns in shared for column in columns if column not in paired}
    found = [*pairs.values(), *alone.values()]
    if len(found) <= _MOST_PANELS:
        return found, ""
    strengths, measure = term_strengths(estimate)
    chosen = _strongest(found, [frozenset(columns) for columns in shared], strengths)
    return chosen, left_out_note(len(chosen), len(found), "effects", measure)


def _strongest(pairs: Sequence[_Pair], columns: Sequence[frozenset[str]], strengths: Floats) -> list[_Pair]:
    """Each next panel is the one whose terms, but for those that earlier panels show, are strongest in sum."""
    terms_of: dict[frozenset[str | None], list[int]] = defaultdict(list)
    for term, own in enumerate(columns):
        for part in map(frozenset, combinations(own, 2) if len(own) > 1 else [own]):
            terms_of[part].append(term)
    shows = {
        pair: [term for part in {pair, pair[:1], pair[1:]} for term in terms_of[frozenset(part)]]
        for pair in pairs
    }
    unshown, chosen = strengths.copy(), []
    for _ in range(_MOST_PANELS):
        chosen.append(max(shows, key=lambda pair: unshown[shows[pair]].sum()))
        unshown[shows.pop(chosen[-1])] = 0
    return chosen


def span_of(table: MarginalEffects, column: str) -> Sequence[float]:
    """Across the data's range; in a loaded model, which does not know that, from the 5th to the 95th percentile."""
    if not isinstance(summary := table.summary(column), NumericSummary):
        return ()
    inner = summary.few_values or table.percentiles(column)
    low, high = (inner[0], inner[-1]) if inner and np.isnan(summary.low) else summary.span
    return list(np.linspace(low, high, _POINTS_OF_A_CURVE))


def _draw(
    analysis: Analysis, effects: MarginalEffects, across: _Axis, lines: _Axis | None, axes: Axes
) -> None:
    residuals, line_of, x_of = _rows(analysis, across, lines)
    if not across.is_factor and len(x_of):  # more points where the rows are, as log(x) bends there
        dense = np.quantile(x_of, np.linspace(0, 1, _POINTS_OF_A_CURVE), method="nearest")
        across = replace(across, values=list(np.union1d(np.array(across.values, float), dense)))
    at = {axis.column: axis.values for axis in (lines, across) if axis}
    table = effects.means(list(at), at).columns
    model = analysis.estimate
    linear = replace(effects, scale="link").mean_values(at).reshape(-1, len(across.values))
    has_points = model.family.is_normal or effects.scale != "link"
    estimate, lower, upper = (
        np.reshape(table[name], (-1, len(across.values))) for name in ("estimate", "lower", "upper")
    )
    # Levels stand at 0, 1, ..., and each line has its own slot there.
    x = np.arange(len(across.values)) if across.is_factor else np.array(across.values, float)
    slot = min(0.2 * len(x), 0.8) / len(estimate) * across.is_factor
    handles: list[Any] = []
    for line, color in enumerate(COLORS[: len(estimate)]):
        own, shift = line_of == line, slot * (line - (len(estimate) - 1) / 2)
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, own.sum()) * slot
        y = residuals[own] + (np.interp(x_of[own], x, linear[line]) if model.family.is_normal else 0)
        y = model.encoder.inverse(y) if effects.scale == "response" and model.smearing else y
        if has_points:
            dots(axes, x_of[own] + shift + jitter, y, color, among=3 * len(residuals))
        if across.is_factor:
            left, right = x + shift - 0.45 * slot, x + shift + 0.45 * slot
            axes.bar(x + shift, upper[line] - lower[line], 0.9 * slot, lower[line], color=color, alpha=0.25)
            handles.append(axes.hlines(estimate[line], left, right, color, linewidth=2, zorder=3))
            axes.plot(x + shift, estimate[line], color=color, linewidth=0.8 if lines else 0)
        else:
            axes.fill_between(x, lower[line], upper[line], color=color, alpha=0.18, linewidth=0)
            handles += axes.plot(x, estimate[line], color=color, linewidth=1.8, zorder=3)
    if np.isnan(estimate).all():
        why = "Not estimable:\nthe data cannot tell this effect\nfrom that of another term"
        axes.text(0.5, 0.5, why, ha="center", va="center", transform=axes.transAxes)
        axes.set_yticks([])
    axes.use_sticky_edges = False  # bars would pin the scale to a lower limit
    if across.is_factor:
        name_columns(axes, across.names)
    elif len(x_of) and not np.any(x_of % 1):
        axes.locator_params(axis="x", integer=True)
    if lines:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(handles) > 3 else {}
        legend(axes, handles, lines.names, title=lines.label.replace(" (", "\n("), **beside)
    axes.set(xlabel=across.label, ylabel=mean_label(model, effects.scale))
    if across.column in model.encoder.dates and not across.is_factor:
        date_axis(axes.xaxis)


def _rows(analysis: Analysis, across: _Axis, lines: _Axis | None) -> tuple[Any, Any, Any]:
    """For a sample of the rows: the residual (if generalized, the response), its line, and its place across."""
    predictor, encoder, parts = analysis.estimate.point, analysis.estimate.encoder, [np.zeros((3, 0))]
    for batch in analysis.residuals.sample if analysis.residuals else ():
        if any(axis and axis.column not in batch.columns for axis in (across, lines)):
            break  # a candidate that the model dropped
        observed = encoder.coding.values(encoder.response, batch, batch.evaluator(encoder.state))[0]
        residuals = (
            observed - linear_predictor(predictor, batch)[0] if predictor.family.is_normal else observed
        )
        line = lines.places(encoder, batch) if lines else np.zeros(len(batch))
        x = across.places(encoder, batch) if across.is_factor else batch.evaluator({}).column(across.column)
        parts.append(np.array([residuals, np.where(across.is_factor & (np.asarray(x) < 0), -1, line), x]))
    residuals, line, x = np.hstack(parts)
    return residuals, line, x
