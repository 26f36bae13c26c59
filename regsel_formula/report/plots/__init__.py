"""The kinds of plot, and which of them a result has. Only `canvas` needs matplotlib."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from regsel_formula.directives.analysis import Analysis, GroupedAnalysis
from regsel_formula.errors import ModelError, RegselError, listed, require, suggest
from regsel_formula.report.abridging import abridged
from regsel_formula.report.plots import effects, form, groups, resampling, residuals, selection, shrinkage
from regsel_formula.report.plots.panel import Panel
from regsel_formula.report.saving import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, slots=True)
class PlotKind:
    """One kind of plot, and where in a report it goes.

    Attributes:
        section: The kind of Section that it illustrates.
        panels: Of that section's ResultTable, or else of the whole outcome. There may be none.
        needs: What a result that has no such plot lacks.
        takes_options: Whether `panels` also takes x, by and scale.
        asked_by: A report has it only with a table of this kind, if one is named.
    """

    section: str
    panels: Callable[..., Iterable[Panel]]
    needs: str
    takes_options: bool = False
    asked_by: str | None = None


_SEVERAL_MODELS = "a search that lists several models: select(..., method=subsets), method=all or top=10"
KINDS = {
    "steps": PlotKind(
        "steps", selection.steps, "a move by select(..., method=forward), backward or stepwise"
    ),
    "subsets": PlotKind("subsets", selection.subsets, _SEVERAL_MODELS),
    "terms": PlotKind("subsets", selection.terms, _SEVERAL_MODELS),
    "inclusion": PlotKind("inclusion", shrinkage.inclusion, "average() in the formula"),
    "path": PlotKind("criteria", shrinkage.path, "a lasso() in which some term comes in"),
    "cv": PlotKind("criteria", shrinkage.cv, "a lasso() whose penalty is cross-validated"),
    "effects": PlotKind("criteria", effects.effects, "one model with a term", True),
    "contour": PlotKind(
        "criteria", form.contour, "a second-order surface in two columns, or x= and by=", True, "optimum"
    ),
    "boxcox": PlotKind("boxcox", form.boxcox, "one model whose left side is boxcox(y)"),
    "residuals": PlotKind(
        "criteria", residuals.residuals, "one inexact fit and its rows, which a saved model does not hold"
    ),
    "validation": PlotKind("validation", resampling.validation, "validate() in the formula"),
    "calibration": PlotKind("calibration", resampling.calibration, "validate() of a binomial model"),
    "stability": PlotKind("stability_terms", resampling.stability, "stability() in the formula"),
    "draws": PlotKind(
        "stability_coef",
        resampling.coefficient_draws,
        "stability() of one model, and standard errors with all the candidates",
    ),
    "coefficients": PlotKind("comparison", groups.coefficients, "by() in the formula"),
}


def sources(outcome: Outcome) -> list[tuple[str, Any]]:
    """What can be drawn, each with the kind of its Section; the most telling first."""
    if isinstance(outcome, GroupedAnalysis):
        return [("comparison", outcome)]
    if isinstance(outcome, Analysis):
        return [*sources(abridged(outcome).tables), ("criteria", outcome)]
    return [(table.kind, table) for table in reversed(outcome)]


def plot(
    outcome: Outcome, kind: str | None, x: str | None = None, by: str | None = None, scale: str | None = None
) -> "Figure":
    name = None if kind is None else str(kind).casefold()
    if name is not None and name not in KINDS:
        raise RegselError(f'There is no plot "{kind}". {suggest(name, KINDS, "plots")}')
    if (
        name is None
        and isinstance(outcome, Analysis)
        and outcome.tables
        and outcome.tables[-1].kind == "optimum"
    ):
        name = "contour" if len(outcome.tables[-1].columns["point"]) > 1 else "effects"
    if x is None and by is None and scale is None:
        # The draws only add to the plot of stability, which is the one to show unasked.
        panels = next((panels for own, panels in _plots(outcome, name) if name or own != "draws"), None)
    elif KINDS[name or "effects"].takes_options and isinstance(outcome, Analysis):
        panels = list(KINDS[name or "effects"].panels(outcome, x, by, scale))
    else:
        raise RegselError(
            'x=, by= and scale= apply only to the plots "effects" and "contour" of one model. Leave them out.'
        )
    if not panels:
        others = dict.fromkeys(f'"{other}"' for other, _ in _plots(outcome, None))
        cause = f'The plot "{name}" needs {KINDS[name].needs}.' if name else "There is nothing to plot."
        raise ModelError(f"{cause} This result has {listed(others) or 'no plot'}.")
    require_matplotlib()
    from regsel_formula.report.plots.canvas import figure

    return figure(panels)


def require_matplotlib() -> None:
    require("matplotlib", "plot", "Plotting")


def _plots(outcome: Outcome, only: str | None) -> Iterator[tuple[str, list[Panel]]]:
    for section, source in sources(outcome):
        for name, kind in KINDS.items():
            if kind.section == section and only in (None, name) and (panels := list(kind.panels(source))):
                yield name, panels
