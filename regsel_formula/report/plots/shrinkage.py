"""Pictures of a lasso's path and its cross-validation, and of an average's terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.report.plots.numbers import number
from regsel_formula.report.plots.panel import (
    BLUE,
    COLORS,
    GREY,
    HEIGHT,
    WIDTH,
    Panel,
    height_for,
    legend,
    share_bars,
    short,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS = 30


def _chosen(penalty: float) -> str:
    return f"The dashed line is the penalty used, {number(penalty, 3)}."


def _across_penalties(axes: Axes, penalty: float) -> None:
    """The larger penalty is on the left, so that terms come in toward the right."""
    axes.axvline(penalty, color=GREY, linewidth=1, linestyle="--")
    axes.set(xscale="log", xlabel="penalty")
    axes.invert_xaxis()


def path(analysis: Analysis) -> Iterator[Panel]:
    if not (found := analysis.tables_of("lasso_path")):
        return
    columns, facts = found[-1].columns, found[-1].facts
    names = list(dict.fromkeys(columns["coefficient"]))

    def draw(is_narrow: bool, axes: Axes) -> None:
        penalties, values = (
            np.reshape(columns[name], (len(names), -1)) for name in ("penalty", "standardized")
        )
        count = len(COLORS)
        axes.plot(penalties[count:].T, values[count:].T, color=GREY, linewidth=0.6, alpha=0.6)
        lines = [
            axes.plot(x, y, color=color, linewidth=1.4)[0]
            for x, y, color in zip(penalties, values, COLORS, strict=False)
        ]
        _across_penalties(axes, facts["penalty"])
        axes.set_ylabel("standardized coefficient")
        # In the order in which the lines end, so that the eye can match them.
        order = np.argsort(-values[:count, -1])
        below = {"loc": "upper center", "bbox_to_anchor": (0.45, -0.18), "ncols": 2, "columnspacing": 1}
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        labels = [short(names[line], 24) for line in order]
        legend(
            axes,
            [lines[line] for line in order],
            labels,
            handlelength=1.2,
            **(below if is_narrow else beside),
        )

    if names:
        some = f"{len(names)} of {facts['coefficients']:,}" if len(names) < facts["coefficients"] else "the"
        named = "The coefficients that are largest there are named, and the others are grey."
        notes = [_chosen(facts["penalty"]), named * (len(names) > len(COLORS))]
        panel = Panel(f"Paths of {some} coefficients", partial(draw, False), width=1.35 * WIDTH, notes=notes)
        yield replace(
            panel, narrow=replace(panel, draw=partial(draw, True), width=WIDTH, height=1.2 * HEIGHT)
        )


def cv(analysis: Analysis) -> Iterator[Panel]:
    if not (found := analysis.tables_of("lasso_cv")):
        return
    columns = {name: np.array(values, float) for name, values in found[-1].columns.items()}
    facts = found[-1].facts
    blends = columns.get("relax", np.zeros(len(columns["CV"])))

    def draw(axes: Axes) -> None:
        lines = {}
        for blend, color in zip(np.unique(blends), COLORS, strict=False):
            own = (blends == blend) & np.isfinite(columns["CV"])
            penalty, error, se = (columns[name][own] for name in ("penalty", "CV", "se"))
            lines[f"{blend:.0%} relaxed"] = axes.plot(penalty, error, color=color, linewidth=1.4)[0]
            if blend == facts["relax"]:
                axes.fill_between(penalty, error - se, error + se, color=color, alpha=0.15, linewidth=0)
                axes.plot(facts["penalty"], error[penalty == facts["penalty"]], "o", color="black", zorder=3)
        _across_penalties(axes, facts["penalty"])
        # An error that explodes at the smallest penalties would flatten the rest.
        low, (bottom, top) = np.min(columns["CV"]), axes.get_ylim()
        if top > (limit := 2 * (columns["CV"][0] + columns["se"][0]) - low):
            axes.set_ylim(max(bottom, low - (limit - low) / 3), limit)
        axes.set_ylabel("mean squared error" if analysis.estimate.family.is_normal else "mean deviance")
        if len(lines) > 1:
            legend(axes, list(lines.values()), lines)

    chosen = " of the chosen curve" * (len(np.unique(blends)) > 1)
    notes = [f"The band is one standard error to each side{chosen}.", _chosen(facts["penalty"])]
    yield Panel("Cross-validated error", draw, notes=notes)


def inclusion(table: ResultTable) -> Iterator[Panel]:
    names, weights = (table.columns[name][:_MOST_TERMS] for name in ("term", "inclusion"))

    def draw(axes: Axes) -> None:
        share_bars(axes, names, weights, BLUE)
        axes.set_xlabel("summed weight of the models with the term")

    if names:
        which = f"the top {len(names)} terms" if len(names) < len(table.columns["term"]) else "each term"
        yield Panel(f"Inclusion of {which}", draw, height=height_for(len(names)))
