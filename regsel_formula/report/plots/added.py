"""Added-variable plots: the rows behind each coefficient."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regsel_formula.directives.analysis import Analysis
from regsel_formula.errors import listed
from regsel_formula.inference.added_variables import extreme_rows, sampled_rows
from regsel_formula.report.plots.numbers import number
from regsel_formula.report.plots.panel import BLUE, RED, Panel, dots, short
from regsel_formula.report.plots.ranking import coefficients_named, strongest
from regsel_formula.report.plots.row_labels import label_points, largest, row_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _LABELLED = 9, 2


def added(analysis: Analysis, x: str | None = None) -> Iterator[Panel]:
    estimate, residuals = analysis.estimate, analysis.residuals
    if residuals is None or estimate.is_shrunken:
        return
    asked = coefficients_named(estimate, x)
    has_slope = estimate.is_estimable & ~estimate.is_unbounded
    usable = [column for column in asked if has_slope[column]]
    columns, left_out = strongest(estimate, usable, _MOST_PANELS)
    if not columns:
        return
    sample = sampled_rows(residuals, columns)
    is_whole = len(sample.x) == estimate.n
    extremes = sample if is_whole else extreme_rows(residuals, columns)
    points = sample if is_whole or extremes is None else sample + extremes
    marked: list[list[int]] = [[] for _ in columns]
    if extremes is not None and not estimate.is_exact:
        start = len(points.x) - len(extremes.x)
        marked = [[start + row for row in largest(pulls, _LABELLED)] for pulls in extremes.pulls.T]
    names, file = row_names(residuals, points.index, (row for rows in marked for row in rows))
    slopes, is_weighted = estimate.coef[columns], bool(np.ptp(points.weights))
    scaled = "" if estimate.family.is_normal else ", weighted"
    response = "working " * (not estimate.family.is_normal) + short(estimate.encoder.response.name, 20)

    def draw(place: int, axes: Axes) -> None:
        across, rows = points.x[:, place], marked[place]
        up = points.residuals + slopes[place] * across
        if is_weighted:
            areas = np.clip(min(24, 200 / len(up) ** 0.5) * points.weights / sample.weights.mean(), 4, 300)
            axes.scatter(across, up, areas, BLUE, alpha=0.45, linewidths=0, rasterized=len(up) > 600)
        else:
            dots(axes, across, up)
        ends = np.array([across.min(), across.max()])
        axes.plot(ends, slopes[place] * ends, color=RED, linewidth=1.3)
        label_points(axes, across[rows], up[rows], [names[row] for row in rows])
        name = short(estimate.layout.names[columns[place]])
        axes.set(xlabel=f"{name} | others{scaled}", ylabel=f"{response} | others{scaled}")

    lacking = [short(estimate.layout.names[column]) for column in asked if not has_slope[column]]
    also = ", and the most extreme" * (extremes is not None)
    notes = [
        left_out,
        f"Left out, with no finite estimate: {listed(lacking, 3)}." * bool(lacking),
        "" if is_whole else f"Points are a random {len(sample.x):,} of {estimate.n:,} rows{also}.",
        "A point's area shows its weight." * is_weighted,
        "The labelled rows pull hardest on the slope." * bool(names),
        file,
    ]
    for place, column in enumerate(columns):
        title = f"{short(estimate.layout.names[column])}: slope {number(slopes[place], 3, zeros=True)}"
        yield Panel(title, partial(draw, place), notes=notes)
