"""A forest plot: each coefficient, or its odds or rate ratio, with its limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from regsel_formula.design.summaries import NumericSummary
from regsel_formula.directives.analysis import Analysis
from regsel_formula.errors import RegselError, counted, listed
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.estimate import Estimate
from regsel_formula.report.plots.numbers import interval_numbers, number
from regsel_formula.report.plots.panel import BLUE, GREY, WIDTH, Panel, name_rows, short
from regsel_formula.report.plots.ranking import coefficients_named, strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 40
# The logarithm of the largest ratio that an axis shows.
_WIDEST_LOG = 200


@dataclass(frozen=True, slots=True, eq=False)
class _Forest:
    """What is drawn, on the scale of the linear predictor.

    Attributes:
        estimates: NaN where there is none, and infinite where one runs away.
        limits: (2, rows); NaN where there are none.
        textbook: Where `limits` allow for a search, those that ignore it.
    """

    names: list[str]
    estimates: Floats
    limits: Floats
    textbook: Floats | None
    is_ratio: bool
    label: str

    def shown(self, values: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.is_ratio else values


def forest(analysis: Analysis, x: str | None = None, scale: str | None = None) -> Iterator[Panel]:
    estimate, family = analysis.estimate, analysis.estimate.family
    if scale not in (None, "link"):
        raise RegselError('The plot "forest" takes only scale="link", for coefficients in place of ratios.')
    columns, left_out = strongest(estimate, coefficients_named(estimate, x), _MOST_ROWS)
    if not (estimate.is_estimable & ~np.isnan(estimate.coef))[columns].any():
        return
    steps, table = _steps(estimate)[columns], estimate.coef_table
    selective = analysis.selective and analysis.selective()
    allowing = selective.columns if selective and selective.facts["method"] != "none" else None
    textbook, limits = (
        np.array([source["lower"], source["upper"]], float)[:, columns] * steps
        for source in (table, allowing or table)
    )
    is_ratio = bool(family.ratio) and scale != "link"
    subject = short(estimate.subject("link"), 44) if family.is_normal else f"the {family.link.name} scale"
    rows = _Forest(
        [_name(estimate, column, step) for column, step in zip(columns, steps.tolist(), strict=True)],
        np.where(estimate.is_estimable, estimate.coef, np.nan)[columns] * steps,
        limits,
        textbook if allowing else None,
        is_ratio,
        f"{family.ratio} ratio (log scale)"
        if is_ratio
        else f"change {'in' if family.is_normal else 'on'} {subject}",
    )
    title = f"{str(family.ratio).capitalize()} ratios" if is_ratio else "Coefficients"
    height = 1.1 + 0.22 * max(len(columns), 2)
    # The names and the numbers take their room, and leave the axis as much as any other has.
    width = 3.3 + 0.066 * (max(map(len, rows.names)) + max(map(len, _cells(rows))))
    notes = [*_notes(analysis, rows), _references(estimate, columns), left_out]
    panel = Panel(title, partial(_draw, rows, True), width=max(width, WIDTH), height=height, notes=notes)
    yield replace(panel, narrow=replace(panel, draw=partial(_draw, rows, False), width=WIDTH))


def _name(estimate: Estimate, column: int, step: float) -> str:
    name = estimate.layout.names[column]
    per = f", per {number(step)}" + " days" * (name in estimate.encoder.dates)
    return short(name, 30) + per * (step != 1)


def _steps(estimate: Estimate) -> Floats:
    """For each coefficient, a change in its column that is both round and usual, so that one axis serves all units.

    A number's is the power of ten nearest its standard deviation; a product's is the product of those.
    """

    def power_of_ten(name: str) -> int:
        summary = estimate.encoder.summaries.get(name)
        if not isinstance(summary, NumericSummary) or not 0 < summary.sd < math.inf:
            return 0
        return round(math.log10(summary.levels[1] - summary.levels[0] if summary.levels else summary.sd))

    layout = estimate.layout
    steps = np.ones(layout.width)
    for product in layout.products:
        power = sum(power_of_ten(name) * times for name, times in product.numeric)
        steps[product.start : product.start + product.width] = 10.0**power
    return steps[layout.first :]


def _notes(analysis: Analysis, rows: _Forest) -> Iterator[str]:
    estimate, covariance = analysis.estimate, analysis.estimate.covariance
    robust = f" ({covariance.robust})" if covariance.robust else ""
    if covariance.gives == "nothing":
        yield "A lasso's coefficients are shrunken, and have no limits."
    elif covariance.gives == "errors":
        yield "Lines are approximate 95% limits, which allow for how the averaged models disagree."
    elif rows.textbook is not None:
        yield f"Thin lines are 95% limits{robust} that allow for the search. Pale bars ignore it."
    elif not np.isnan(rows.limits).all():
        yield f"Lines are 95% confidence limits{robust}" + (
            " that ignore the search." if analysis.has_chosen else "."
        )
    if zeros := len(estimate.with_zeros.layout.terms) - len(estimate.layout.terms):
        yield f"Left out, with coefficients of 0: {counted(zeros, 'other term')}."
    centers = estimate.encoder.centers
    if centered := [
        f"{short(v, 30)} at {number(centers[v])}" for v in estimate.layout.variables if centers.get(v)
    ]:
        yield f"Centered: {listed(centered, 6)}."
    if any(len(term.powers) > 1 for term in estimate.layout.terms):
        yield "A main effect holds where what it interacts with is 0, or at its center or reference level."
    if rows.is_ratio and not estimate.layout.intercept:
        yield "With no intercept, the ratios are to 1."


def _references(estimate: Estimate, columns: list[int]) -> str:
    factors = {
        name: short(f"{name} = {level}", 40)
        for column in columns
        for name, level in estimate.layout.references[column].items()
    }
    return f"Reference level{'s' * (len(factors) > 1)}: {listed(factors.values(), 6)}." if factors else ""


def _cells(rows: _Forest) -> list[str]:
    def cell(estimate: float, limits: Floats) -> str:
        if np.isnan(estimate):
            return "not estimable"
        if np.isinf(estimate):
            return f"{number(rows.shown(estimate))} (separation)"
        values = rows.shown(np.array([estimate] if np.isnan(limits).any() else [estimate, *limits])).tolist()
        if rows.is_ratio:  # two decimals, and two digits of the least
            place = min(-2, math.floor(math.log10(np.clip(min(values), 1e-300, 1))) - 1)
        else:
            place = math.floor(math.log10(max(map(abs, values)) or 1)) - 2
        value, *ends = interval_numbers(values, place)
        return f"{value} ({' to '.join(ends)})" if ends else value

    return [cell(estimate, limits) for estimate, limits in zip(rows.estimates, rows.limits.T, strict=True)]


def _view(rows: _Forest) -> tuple[float, float]:
    """All the estimates and the null, and the limits but for those so wide that they would flatten the rest."""
    estimates, limits = (own[np.isfinite(own)] for own in (rows.estimates, rows.limits))
    usual = np.median(np.abs(limits)) if len(limits) else 0
    reach = max(2.5 * np.abs(estimates).max(initial=0), 6 * usual) or 1.0
    reach = min(reach, _WIDEST_LOG) if rows.is_ratio else reach
    textbook = np.zeros(0) if rows.textbook is None else rows.textbook[np.isfinite(rows.textbook)]
    every = np.concatenate([[0], estimates, limits, textbook]).clip(-reach, reach)
    low, high = float(every.min()), float(every.max())
    span = high - low or 4.0
    # An estimate that runs away needs some room on its side of the null.
    below, above = (0.25 if end in rows.estimates else 0.05 for end in (-np.inf, np.inf))
    return low - below * span, high + above * span


def _draw(rows: _Forest, has_numbers: bool, axes: Axes) -> None:
    places, (low, high) = np.arange(len(rows.names)), _view(rows)
    axes.set(xscale="log" if rows.is_ratio else "linear", xlim=rows.shown([low, high]), xlabel=rows.label)
    axes.axvline(rows.shown(0), color=GREY, linewidth=1, linestyle="--")
    for limits, width, alpha in (rows.limits, 1.2, 1), (rows.textbook, 6, 0.25):
        if limits is not None:
            lower, upper = rows.shown(limits.clip(low, high))
            axes.hlines(places, lower, upper, BLUE, linewidth=width, alpha=alpha)
    inside = np.where((low <= rows.estimates) & (rows.estimates <= high), rows.estimates, np.nan)
    axes.plot(rows.shown(inside), places, "o", color=BLUE, markersize=5)
    every = np.vstack([rows.estimates, rows.limits])
    for edge, is_beyond, marker in (low, every < low, "<"), (high, every > high, ">"):
        if len(cut := places[is_beyond.any(axis=0)]):
            axes.plot(
                np.full(len(cut), rows.shown(edge)), cut, marker, color=BLUE, markersize=5, clip_on=False
            )
    for place in places[1::2]:
        axes.axhspan(place - 0.5, place + 0.5, color=GREY, alpha=0.08, linewidth=0)
    name_rows(axes, rows.names, 60)
    axes.spines["left"].set_visible(False)
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center", "fontsize": 8}
    for place, cell in enumerate(_cells(rows)):
        if has_numbers:
            axes.text(1.04, place, cell, **beside)
        elif not np.isfinite(rows.estimates[place]):
            axes.text(0.5, place, cell, ha="center", **beside)
