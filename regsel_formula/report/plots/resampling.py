"""Pictures of validation and stability."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.report.plots.numbers import number
from regsel_formula.report.plots.panel import BLUE, GREY, RED, Panel, dots, height_for, name_rows, share_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS = 30


def validation(table: ResultTable) -> Iterator[Panel]:
    facts, points = table.facts, table.points
    rivals = {"this model": "mspr", "full model": "mspr_full", "mean alone": "mspr_null"}
    errors = {name: facts[key] for name, key in rivals.items() if np.isfinite(facts[key])}

    def scatter(axes: Axes) -> None:
        assert points
        x, y = points["predicted"], points["observed"]
        ends = [min(x.min(), y.min()), max(x.max(), y.max())]
        axes.plot(ends, ends, "--", color=GREY, linewidth=1)
        dots(axes, x, y)
        axes.set(xlabel="predicted", ylabel="observed")

    def bars(axes: Axes) -> None:
        drawn = axes.barh(range(len(errors)), list(errors.values()), 0.5, color=[BLUE, GREY, GREY])
        axes.bar_label(drawn, fmt=number, padding=3, fontsize=8)
        name_rows(axes, list(errors))
        axes.margins(x=0.2)
        axes.set_xlabel("mean squared prediction error")

    if points:
        shown = len(points["observed"])
        count = f"{shown:,} of {facts['n']:,}" if shown < facts["n"] else f"{shown:,}"
        yield Panel(f"{count} held-out predictions", scatter, "Perfect predictions would lie on the line.")
    yield Panel("Error on the held-out rows", bars)


def calibration(table: ResultTable) -> Iterator[Panel]:
    n, predicted, observed = (
        np.asarray(table.columns[name], float) for name in ("n", "predicted", "observed")
    )
    # Wilson's interval, which stays between 0 and 1 even for a bin without events.
    pull = 1.96**2 / np.maximum(n, 1)
    middle = (observed + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)

    def draw(axes: Axes) -> None:
        top = min(1.05 * max(predicted.max(), (middle + margin).max()), 1)
        axes.plot([0, top], [0, top], "--", color=GREY, linewidth=1)
        axes.vlines(predicted, middle - margin, middle + margin, BLUE, alpha=0.4)
        axes.plot(predicted, observed, "o-", color=BLUE, markersize=4.5, linewidth=1)
        axes.set(xlabel="predicted probability", ylabel="observed share of events")

    caption = (
        "Each point is a bin of held-out rows, with 95% limits. Right probabilities would lie on the line."
    )
    yield Panel("Calibration", draw, caption)


def stability(table: ResultTable) -> Iterator[Panel]:
    names, shares, chosen = (table.columns[name][:_MOST_TERMS] for name in ("term", "share", "chosen"))

    def draw(axes: Axes) -> None:
        share_bars(axes, names, shares, [BLUE if is_in else GREY for is_in in chosen])
        axes.set_xlabel(f"share of {table.facts['runs']:,} samples")

    if names:
        which = f"the top {len(names)} terms are" if len(names) < len(table.columns["term"]) else "terms are"
        note = "Blue terms are in the model chosen on all rows."
        yield Panel(f"How often {which} chosen", draw, height=height_for(len(names)), notes=[note])


def coefficient_draws(table: ResultTable) -> Iterator[Panel]:
    """Each is in its own standard errors, so that one axis serves all units."""
    names, se = table.columns["coefficient"], np.array(table.columns["full_se"], float)
    rows = [row for row, name in enumerate(names) if name != "Intercept" and se[row] > 0][:_MOST_TERMS]
    full, estimate, median, lower, upper = (
        np.array(table.columns[name], float)[rows] / se[rows]
        for name in ("full", "estimate", "median", "lower", "upper")
    )

    def draw(axes: Axes) -> None:
        places, every = np.arange(len(rows)), np.array([full, estimate, lower, upper])
        reach = 1.1 * np.abs(every[np.isfinite(every)]).max()
        axes.axvline(0, color=GREY, linewidth=1, linestyle="--")
        axes.hlines(places, lower.clip(-reach, reach), upper.clip(-reach, reach), BLUE, alpha=0.5)
        axes.plot(median, places, "o", color=BLUE, markersize=4.5)
        axes.plot(full, places, "x", color=GREY, markersize=5)
        axes.plot(estimate, places, "|", color=RED, markersize=10)
        name_rows(axes, [names[row] for row in rows])
        axes.set_xlabel("coefficient, in standard errors of the full model")

    if rows:
        note = (
            "Lines hold 95% of the samples, and dots are their medians. "
            "Crosses are the full model, and red bars the chosen one."
        )
        yield Panel("Coefficients in the samples", draw, height=height_for(len(rows)), notes=[note])
