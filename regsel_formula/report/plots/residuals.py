"""The four classic pictures of a fit's residuals."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from regsel_formula.design.response import is_zero_or_one
from regsel_formula.directives.analysis import Analysis
from regsel_formula.errors import counted
from regsel_formula.inference.diagnostics import influence
from regsel_formula.linalg.arrays import Floats
from regsel_formula.report.plots.numbers import number
from regsel_formula.report.plots.panel import GREY, RED, Panel, dots, mean_label
from regsel_formula.report.plots.row_labels import label_points, largest, row_names
from regsel_formula.report.plots.trend import trend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS, _CELLS_ACROSS = 2000, 60
_LEAST_FOR_A_TREND, _LABELLED = 20, 3


def residuals(analysis: Analysis) -> Iterator[Panel]:
    estimate, family = analysis.estimate, analysis.estimate.family
    has_leverages = not estimate.is_shrunken
    if analysis.residuals is None or estimate.is_exact or (has_leverages and estimate.df_resid < 2):
        return
    rows, fitted = analysis.residuals.table, f"fitted {mean_label(estimate)}"
    measures = influence(analysis.residuals) if has_leverages else {}
    # A row of leverage 1 has no studentized residual.
    studentized = measures.get("studentized", rows.pearson)
    studentized = np.where(np.isfinite(studentized), studentized, np.nan)
    outliers = largest(np.abs(studentized), _LABELLED)
    influential = largest(measures["cooks"], _LABELLED) if measures else []
    names, file = row_names(analysis.residuals, rows.index, [*outliers, *influential])

    def label(axes: Axes, x: Floats, y: Floats, marked: list[int] = outliers) -> None:
        label_points(axes, x[marked], y[marked], [names[row] for row in marked])

    def against_fitted(axes: Axes) -> None:
        axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
        _with_trend(axes, rows.fitted, rows.pearson)
        kind = "Pearson " if not family.is_normal else "" if rows.precision is None else "weighted "
        axes.set(xlabel=fitted, ylabel=f"{kind}residual")
        label(axes, rows.fitted, rows.pearson)

    def normal(axes: Axes) -> None:
        count, quantiles = np.count_nonzero(~np.isnan(studentized)), np.full(len(studentized), np.nan)
        order = np.argsort(studentized)[:count]
        quantiles[order] = special.ndtri((np.arange(count) + 0.5) / count)
        axes.axline((0, 0), slope=1, color=GREY, linewidth=1, linestyle="--")
        _thinned(axes, quantiles[order], studentized[order])
        axes.set(xlabel="normal quantile", ylabel="studentized residual")
        label(axes, quantiles, studentized)

    def spread(axes: Axes) -> None:
        roots = np.sqrt(np.abs(studentized))
        _with_trend(axes, rows.fitted, roots)
        axes.set(xlabel=fitted, ylabel="√|studentized residual|", ylim=(0, None))
        label(axes, rows.fitted, roots)

    def against_leverage(axes: Axes) -> None:
        leverage, cooks = measures["leverage"], measures["cooks"]
        # Cook's distance is a function of the leverage and of this residual, though not of the studentized one.
        variances = estimate.covariance.dispersion * np.where(np.isnan(cooks), np.nan, 1 - leverage)
        standardized = rows.pearson / np.sqrt(variances)
        axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
        _thinned(axes, leverage, standardized)
        axes.margins(y=0.1)
        right = min(1.1 * leverage[~np.isnan(cooks)].max(initial=0), 1.03) or 1
        kind = "" if family.is_normal else "Pearson "
        axes.set(xlabel="leverage", ylabel=f"standardized {kind}residual", xlim=(0, right))
        _cooks_contours(axes, estimate.rank, float(cooks[influential].max(initial=0)))
        label(axes, leverage, standardized, influential)

    title = "Residuals" + f" of {len(rows.fitted):,} rows, thinned" * (len(rows.fitted) > _MOST_POINTS)
    caption = "A curve in the residuals suggests a missing term."
    if not has_leverages:
        notes = ["The largest residuals are labelled.", file]
        yield Panel(title, against_fitted, f"Shrinkage tilts the residuals up. {caption}", notes=notes)
        return
    yield Panel(title, against_fitted, caption)
    # The residuals of a response that is 0 or 1 lie on two curves, however good the model is.
    if not (family.is_binomial and is_zero_or_one(np.round(rows.fitted + rows.residuals, 9))):
        yield Panel("Normal quantiles", normal, "The quantiles of normal errors lie along the line.")
        yield Panel("Spread", spread, "A trend in the spread suggests weights() or robust().")
    notes = [
        "Labels mark the largest studentized residuals, and under Influence the largest Cook's distances, D.",
        file,
    ]
    if pinned := np.count_nonzero(np.isnan(measures["cooks"])):
        notes.append(f"Only the first panel shows the {counted(int(pinned), 'row')} of leverage 1.")
    yield Panel("Influence", against_leverage, notes=notes)


def _cooks_contours(axes: Axes, rank: int, greatest: float) -> None:
    """At the usual 0.5 and 1. Where no row comes near those, also at a round distance that some row passes."""
    levels = [0.5, 1.0]
    if 0 < greatest < 0.2:
        unit = 10.0 ** math.floor(math.log10(greatest))
        levels.append(
            max(leading * unit for leading in (1, 2, 5) if leading == 1 or leading * unit <= greatest)
        )
    (_, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    axes.set_ylim(bottom, top)
    leverage = np.linspace(0, min(right, 0.99), 201)[1:]
    for level in levels if rank else ():
        heights = np.sqrt(level * rank * (1 - leverage) / leverage)
        seen = [side for side, edge in ((1, top), (-1, -bottom)) if heights[-1] < edge]
        for side in seen:
            axes.plot(leverage, side * heights, ":", color="#555555", linewidth=1)
        if not seen:
            continue
        side, at, offset = seen[0], -1, (2, 0)
        if right > 0.8:  # toward a leverage of 1 the contours meet, so they are named halfway up
            at = int(np.abs(heights - (top if side > 0 else -bottom) / 2).argmin())
            offset = (3, 4 * side) if level == 1 else (-3, -4 * side)
        axes.annotate(
            f"D = {number(level)}",
            (leverage[at], side * heights[at]),
            offset,
            textcoords="offset points",
            ha="left" if offset[0] > 0 else "right",
            va="center",
            fontsize=7.5,
            color="#555555",
        )


def _thinned(axes: Axes, x: Floats, y: Floats) -> None:
    """Some rows at random, for the density; and one from each cell of a grid, so that no outlier is lost."""
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if len(x) > _MOST_POINTS:
        column, row = (((v - v.min()) * (_CELLS_ACROSS / (np.ptp(v) or 1))).astype(np.intp) for v in (x, y))
        tenant = np.full((_CELLS_ACROSS + 1, _CELLS_ACROSS + 1), -1)
        tenant[column, row] = np.arange(len(x))
        shown = np.union1d(tenant[tenant >= 0], np.random.default_rng(0).choice(len(x), _MOST_POINTS, False))
        x, y = x[shown], y[shown]
    dots(axes, x, y)


def _with_trend(axes: Axes, x: Floats, y: Floats) -> None:
    _thinned(axes, x, y)
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if len(x) >= _LEAST_FOR_A_TREND:
        axes.plot(*trend(x, y), color=RED, linewidth=1.3)
