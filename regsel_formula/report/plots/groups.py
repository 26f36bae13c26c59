"""The coefficients of the groups of `by`, side by side."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regsel_formula.directives.analysis import GroupedAnalysis
from regsel_formula.report.plots.panel import BLUE, GREY, HEIGHT, Panel, height_for, name_rows, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_NAMED = 9, 30


def coefficients(grouped: GroupedAnalysis) -> Iterator[Panel]:
    names, count = list(grouped.half_widths), len(grouped.groups)
    caption = "Estimates with 95% confidence limits. A group that cannot estimate one has no point."
    notes = [
        f"These are the first {_MOST_PANELS} of {len(names):,} coefficients." * (len(names) > _MOST_PANELS)
    ]
    for name in names[:_MOST_PANELS]:
        draw = partial(_draw, grouped, name)
        yield Panel(
            short(name, 40),
            draw,
            caption,
            height=height_for(count) if count <= _MOST_NAMED else HEIGHT,
            notes=notes,
        )


def _draw(grouped: GroupedAnalysis, name: str, axes: Axes) -> None:
    estimates = np.array(grouped.comparison.columns[name], float)
    half_widths = np.array(grouped.half_widths[name])
    rows = np.column_stack([estimates, estimates - half_widths, estimates + half_widths])
    is_named = len(rows) <= _MOST_NAMED
    estimate, lower, upper = (rows if is_named else rows[np.argsort(rows[:, 0])]).T
    places = np.arange(len(rows))
    if name != "Intercept":
        axes.axvline(0, color=GREY, linewidth=1, linestyle="--")
    axes.hlines(places, lower, upper, BLUE, alpha=1 if is_named else 0.2, rasterized=not is_named)
    axes.plot(estimate, places, "o", color=BLUE, markersize=5 if is_named else 2, rasterized=not is_named)
    if is_named:
        name_rows(axes, list(grouped.groups))
    axes.set(xlabel="estimate", ylabel=short(grouped.by.name) + ", ranked by estimate" * (not is_named))
