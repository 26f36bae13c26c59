"""Pictures of a model's form: the profile of a Box-Cox power, and the contours of a surface."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from regsel_formula.design.boxcox import DROP
from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.errors import ModelError, RegselError, listed
from regsel_formula.inference.effects import MarginalEffects
from regsel_formula.inference.optimum import stationary_point, surface
from regsel_formula.report.plots.effects import span_of
from regsel_formula.report.plots.numbers import distinct_numbers, number
from regsel_formula.report.plots.panel import BLUE, GREY, RED, Panel, date_axis, mean_label, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def boxcox(table: ResultTable) -> Iterator[Panel]:
    powers, heights = (np.array(table.facts[name], float) for name in ("powers", "heights"))
    power, lower, upper = (table.columns[name][0] for name in ("power", "lower", "upper"))

    def draw(axes: Axes) -> None:
        reach = min(upper - lower, 6)
        is_shown = np.abs(powers - power) <= 1.5 * reach
        axes.plot(powers[is_shown], heights[is_shown], color=BLUE, linewidth=1.8)
        axes.axhline(-DROP, color=GREY, linewidth=1, linestyle="--")
        axes.axvspan(max(lower, powers[0]), min(upper, powers[-1]), color=BLUE, alpha=0.12, linewidth=0)
        axes.axvline(power, color=RED, linewidth=1)
        axes.set(xlabel="power", ylabel="log-likelihood, less its peak")

    yield Panel(
        "Box-Cox profile", draw, "The shaded powers are within the 95% limits. A power of 0 is the logarithm."
    )


def contour(
    analysis: Analysis, x: str | None = None, by: str | None = None, scale: str | None = None
) -> Iterator[Panel]:
    """Of the two columns asked for, or else of the first two of a second-order surface."""
    effects = MarginalEffects(analysis.estimate, analysis.percentiles, scale=scale)
    point = {}
    columns = list[str]()
    with contextlib.suppress(ModelError):
        columns = list(surface(analysis.estimate))
        found = stationary_point(effects, analysis.residuals.sample if analysis.residuals else None)
        point = found.point if found.inside is not False or len(columns) == 2 else {}
    asked = [column for column in (x, by) if column is not None]
    others = [column for column in columns if column not in asked]
    across, up = x or (others and others.pop(0)), by or (others and others.pop(0))
    if asked and (not across or not up or across == up or any(effects.summary(c).levels for c in asked)):
        raise RegselError(
            'A contour plot needs two numeric columns, as in plot("contour", x="time", by="heat").'
        )
    if not across or not up:
        return
    held = {column: [point[column]] for column in others if point}

    def draw(axes: Axes) -> None:
        assert isinstance(across, str) and isinstance(up, str)
        xs, ys = span_of(effects, across), span_of(effects, up)
        heights = np.reshape(effects.mean_values({up: ys, across: xs} | held), (len(ys), len(xs)))
        if np.isfinite(heights).any() and np.ptp(heights[np.isfinite(heights)]) > 0:
            filled = axes.contourf(xs, ys, heights, 10, cmap="Blues", alpha=0.55)
            lines = axes.contour(
                xs, ys, heights, filled.levels, colors=BLUE, linewidths=0.7, negative_linestyles="solid"
            )
            texts = dict(zip(lines.levels, distinct_numbers(lines.levels, 5), strict=True))
            axes.clabel(lines, fontsize=7.5, fmt=texts, colors="#222222")
        for batch in analysis.residuals.sample if analysis.residuals else ():
            if {across, up} <= batch.columns.keys():
                rows = batch.evaluator({})
                axes.plot(
                    rows.column(across), rows.column(up), ".", color="#555555", markersize=3, clip_on=False
                )
        if {across, up} <= point.keys() and xs[0] <= point[across] <= xs[-1] and ys[0] <= point[up] <= ys[-1]:
            axes.plot(point[across], point[up], "X", color=RED, markersize=9)
        for column, axis in (across, axes.xaxis), (up, axes.yaxis):
            if column in analysis.estimate.encoder.dates:
                date_axis(axis)
        axes.set(xlabel=short(across), ylabel=short(up))

    at = (
        f" It is drawn at {listed(f'{column} = {number(value[0])}' for column, value in held.items())}."
        * bool(held)
    )
    caption = (
        f"Dots are rows, and a cross is the stationary point, if that is in view.{at} "
        "Other numbers are at their means."
    )
    yield Panel(f"Fitted {mean_label(analysis.estimate, scale)}", draw, caption)
