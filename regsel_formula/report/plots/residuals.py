"""The four classic pictures of a fit's residuals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from regsel_formula.design.response import is_zero_or_one
from regsel_formula.directives.analysis import Analysis
from regsel_formula.inference.diagnostics import influence
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.residuals import Residuals
from regsel_formula.report.plots.panel import GREY, RED, Panel, dots, mean_label, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS, _CELLS_ACROSS = 2000, 60
_LEAST_FOR_A_TREND, _MOST_BINS = 60, 15


def residuals(analysis: Analysis) -> Iterator[Panel]:
    if analysis.residuals is None or analysis.estimate.is_exact:
        return
    rows, family = analysis.residuals.table, analysis.estimate.family
    fitted = f"fitted {mean_label(analysis.estimate)}"

    def against_fitted(axes: "Axes") -> None:
        axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
        _with_trend(axes, rows.fitted, rows.pearson)
        kind = "Pearson " if not family.is_normal else "" if rows.precision is None else "weighted "
        axes.set(xlabel=fitted, ylabel=f"{kind}residual")

    some = f" of {len(rows.fitted):,} rows, thinned" * (len(rows.fitted) > _MOST_POINTS)
    if analysis.estimate.covariance.gives != "tests":  # it has no leverages
        yield Panel(
            f"Residuals{some}",
            against_fitted,
            "Shrinkage tilts the residuals up. A curve suggests a missing term.",
        )
    elif analysis.estimate.df_resid >= 2:
        yield Panel(f"Residuals{some}", against_fitted, "A curve in the residuals suggests a missing term.")
        yield from _studentized(analysis.residuals, fitted)


def _studentized(residuals: Residuals, fitted: str) -> Iterator[Panel]:
    rows, measures = residuals.table, influence(residuals)
    # A row of leverage 1 has no studentized residual.
    studentized = np.where(np.isfinite(measures["studentized"]), measures["studentized"], np.nan)
    leverage, cooks, family = measures["leverage"], measures["cooks"], residuals.estimate.family

    def normal(axes: "Axes") -> None:
        ordered = np.sort(studentized[~np.isnan(studentized)])
        axes.axline((0, 0), slope=1, color=GREY, linewidth=1, linestyle="--")
        _thinned(axes, special.ndtri((np.arange(len(ordered)) + 0.5) / len(ordered)), ordered)
        axes.set(xlabel="normal quantile", ylabel="studentized residual")

    def spread(axes: "Axes") -> None:
        _with_trend(axes, rows.fitted, np.sqrt(np.abs(studentized)))
        axes.set(xlabel=fitted, ylabel="√|studentized residual|", ylim=(0, None))

    def influential(axes: "Axes") -> None:
        axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
        _thinned(axes, leverage, studentized)
        worst = np.argpartition(-cooks, 2)[:3]  # NaN sorts last
        axes.plot(leverage[worst], studentized[worst], "o", color=RED, markersize=4.5)
        # Each label has its own side, since such rows often coincide.
        for row, (x, y) in zip(worst, [(4, 3), (4, -8), (-4, 3)], strict=True):
            style: dict[str, Any] = {"textcoords": "offset points", "ha": "left" if x > 0 else "right"}
            at = leverage[row], studentized[row]
            axes.annotate(short(rows.index[row], 16), at, (x, y), fontsize=7.5, **style)
        axes.margins(0.1)
        axes.locator_params(axis="x", nbins=5)
        axes.set(xlabel="leverage", ylabel="studentized residual", xlim=(0, None))

    # The residuals of a response that is 0 or 1 lie on two curves, however good the model is.
    if not (family.is_binomial and is_zero_or_one(np.round(rows.fitted + rows.residuals, 9))):
        yield Panel("Normal quantiles", normal, "The quantiles of normal errors lie along the line.")
        yield Panel("Spread", spread, "A trend in the spread suggests weights() or robust().")
    yield Panel("Influence", influential, "The three rows with the largest Cook's distance are labelled.")


def _thinned(axes: "Axes", x: Floats, y: Floats) -> None:
    """Some rows at random, for the density; and one from each cell of a grid, so that no outlier is lost."""
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if len(x) > _MOST_POINTS:
        column, row = (((v - v.min()) * (_CELLS_ACROSS / (np.ptp(v) or 1))).astype(np.intp) for v in (x, y))
        tenant = np.full((_CELLS_ACROSS + 1, _CELLS_ACROSS + 1), -1)
        tenant[column, row] = np.arange(len(x))
        shown = np.union1d(tenant[tenant >= 0], np.random.default_rng(0).choice(len(x), _MOST_POINTS, False))
        x, y = x[shown], y[shown]
    dots(axes, x, y)


def _with_trend(axes: "Axes", x: Floats, y: Floats) -> None:
    """The line joins the means of bins of about equal count, over all the rows."""
    _thinned(axes, x, y)
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if len(x) >= _LEAST_FOR_A_TREND:
        count = min(_MOST_BINS, int(len(x) ** (1 / 3)))
        edges = np.quantile(x[:: -(-len(x) // _MOST_POINTS)], np.arange(1, count) / count)
        bins = np.searchsorted(edges, x)
        sizes = np.bincount(bins)
        means = [np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (x, y)]
        axes.plot(*means, color=RED, linewidth=1.3)
