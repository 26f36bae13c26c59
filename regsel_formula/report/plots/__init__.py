"""The kinds of plot, and which of them a result has. Only `canvas` and `ticks` need matplotlib."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from regsel_formula.directives.analysis import Analysis, GroupedAnalysis
from regsel_formula.errors import ModelError, RegselError, listed, require, suggest
from regsel_formula.report.abridging import abridged
from regsel_formula.report.plots import (
    added,
    effects,
    forest,
    form,
    groups,
    resampling,
    residuals,
    selection,
    shrinkage,
)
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
        options: Those of x, by and scale that `panels` also takes.
        is_reported: Whether a report has it, given what `panels` is.
        is_default: Whether `plot` may draw it when no kind is named.
    """

    section: str
    panels: Callable[..., Iterable[Panel]]
    needs: str
    options: tuple[str, ...] = ()
    is_reported: Callable[[Any], bool] = lambda source: True
    is_default: bool = True


_OPTIONS = ("x", "by", "scale")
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
    "forest": PlotKind(
        "criteria",
        forest.forest,
        "one model with a term whose coefficient can be estimated",
        ("x", "scale"),
        is_reported=lambda analysis: len(analysis.estimate.coef) - analysis.estimate.layout.intercept > 1,
        is_default=False,
    ),
    "effects": PlotKind("criteria", effects.effects, "one model with a term", _OPTIONS),
    "contour": PlotKind(
        "criteria",
        form.contour,
        "a second-order surface in two columns, or x= and by=",
        _OPTIONS,
        is_reported=lambda analysis: bool(analysis.tables_of("optimum")),
    ),
    "boxcox": PlotKind("boxcox", form.boxcox, "one model whose left side is boxcox(y)"),
    "residuals": PlotKind(
        "criteria", residuals.residuals, "one inexact fit and its rows, which a saved model does not hold"
    ),
    "added": PlotKind(
        "criteria",
        added.added,
        "a finite coefficient that is not shrunken or averaged, and the rows, which a saved model does not hold",
        ("x",),
        is_reported=lambda analysis: False,
        is_default=False,
    ),
    "validation": PlotKind("validation", resampling.validation, "validate() in the formula"),
    "calibration": PlotKind("calibration", resampling.calibration, "validate() of a binomial model"),
    "stability": PlotKind("stability_terms", resampling.stability, "stability() in the formula"),
    "draws": PlotKind(
        "stability_coef",
        resampling.coefficient_draws,
        "stability() of one model, and standard errors with all the candidates",
        is_default=False,
    ),
    "coefficients": PlotKind("comparison", groups.coefficients, "by() in the formula"),
}
_DEFAULTS = [name for name, kind in KINDS.items() if kind.is_default]


def sources(outcome: Outcome) -> list[tuple[str, Any]]:
    """What can be drawn, each with the kind of its Section; the most telling first."""
    if isinstance(outcome, GroupedAnalysis):
        return [("comparison", outcome)]
    if isinstance(outcome, Analysis):
        return [*sources(abridged(outcome).tables), ("criteria", outcome)]
    return [(table.kind, table) for table in reversed(outcome)]


def plot(
    outcome: Outcome, kind: str | None, x: str | None = None, by: str | None = None, scale: str | None = None
) -> Figure:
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
    options = {key: value for key, value in zip(_OPTIONS, (x, by, scale), strict=True) if value is not None}
    if options:
        _check_options(outcome, name or "effects", options)
        panels = list(KINDS[name or "effects"].panels(outcome, **options))
    else:
        panels = next((panels for _, panels in _plots(outcome, [name] if name else _DEFAULTS)), [])
    if not panels:
        others = dict.fromkeys(f'"{other}"' for other, _ in _plots(outcome, KINDS))
        cause = f'The plot "{name}" needs {KINDS[name].needs}.' if name else "There is nothing to plot."
        raise ModelError(f"{cause} This result has {listed(others) or 'no plot'}.")
    require_matplotlib()
    from regsel_formula.report.plots.canvas import figure

    return figure(panels)


def _check_options(outcome: Outcome, name: str, options: dict[str, str]) -> None:
    for option in options:
        if option not in KINDS[name].options or not isinstance(outcome, Analysis):
            takers = listed(f'"{other}"' for other, kind in KINDS.items() if option in kind.options)
            raise RegselError(
                f"{option}= can apply only to these plots of one model: {takers}. Leave it out."
            )


def require_matplotlib() -> None:
    require("matplotlib", "plot", "Plotting")


def _plots(outcome: Outcome, names: Container[str]) -> Iterator[tuple[str, list[Panel]]]:
    for section, source in sources(outcome):
        for name, kind in KINDS.items():
            if kind.section == section and name in names and (panels := list(kind.panels(source))):
                yield name, panels
