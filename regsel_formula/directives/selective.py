"""The table of p-values and limits that allow for the search, and which method gives them."""

import numpy as np

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.study import Study
from regsel_formula.inference.selective import Scheffe, conditional, reach, simultaneous
from regsel_formula.linalg.arrays import Floats, Ints, lengths
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.least_squares.fitter import LeastSquaresFitter
from regsel_formula.models.leverage import CLUSTERED
from regsel_formula.progress import progress
from regsel_formula.search.budget import Budget, OverBudget
from regsel_formula.search.choice_sets.lines import Lines

# About two seconds for one analysis, and for all the groups of `by` four times that.
_MOST_WORK, _MOST_IN_FULL = 2e9, 4
_LINES_AT_ONCE = 12
_TITLE = "Allowing for the search"
_OTHERS = "The other p-values and limits take the model as chosen in advance"
_SPLIT = "validate(split=0.3) and read its refit"


def selective_table(study: Study, n_groups: int) -> ResultTable:
    estimate, context = study.fit.estimate, study.fitter.context
    textbook, covariance = estimate.coef_table, estimate.covariance
    df = min(covariance.df, context.n - context.full_rank) if covariance.df < np.inf else np.inf
    # Only the intercept's estimate is not a contrast of the rows.
    is_contrast = (np.arange(len(estimate.coef)) > 0) & context.intercept
    bounds = [
        Scheffe(context.full_rank - int(own), df, covariance.robust == CLUSTERED) for own in is_contrast
    ]
    se, tested = textbook["se"], np.flatnonzero(~np.isnan(textbook["p_value"]))
    found = np.full((3, len(se)), np.nan)

    def table(method: str, note: str) -> ResultTable:
        limits = dict(zip(("lower", "upper"), estimate.coef + found[1:] * se, strict=True))
        columns = {"estimate": estimate.coef, "p_value": found[0], **limits}
        return ResultTable("selective", _TITLE, columns, [note], facts={"method": method})

    if lack := _lack(study) or "no coefficient has a test." * (not len(tested)):
        return table("none", f"No p-value here allows for the search, as {lack}")
    if estimate.family.has_dispersion and not covariance.robust:
        se = se * np.sqrt(max(context.dispersion, context.floor / df) / covariance.dispersion)
    t, why = estimate.coef / se, _why_not_conditional(study)
    if not why:
        try:
            holes = _holes(study, tested, t, reach(bounds[0]), _MOST_WORK * min(_MOST_IN_FULL / n_groups, 1))
        except OverBudget:
            why = "to repeat this search would take too long"
        else:
            for column, own in zip(tested, holes, strict=True):
                found[:, column] = conditional(t[column], own, bounds[column])
            return table(
                "conditional",
                "p_search allows for the search: it is conditional on this model's being chosen, or by Scheffé's bound "
                f"where that is tighter. {_OTHERS}; selective() has limits that do not.",
            )
    for column in tested:
        found[:, column] = simultaneous(t[column], bounds[column])
    return table(
        "simultaneous",
        f"p_search allows for any search, by Scheffé's bound alone, as {why}. That is cautious. "
        f"For a sharper test, use {_SPLIT}. {_OTHERS}.",
    )


def _lack(study: Study) -> str | None:
    """Why there can be no such p-values, and what to do instead."""
    estimate, context = study.fit.estimate, study.fitter.context
    if context.full_rank >= context.n:
        return f"the full model leaves no degrees of freedom. For ones that do, use {_SPLIT}."
    if estimate.covariance.robust == CLUSTERED and estimate.covariance.df < context.full_rank:
        return f"the full model has no fewer coefficients than there are clusters. For ones that do, use {_SPLIT}."
    if estimate.is_exact and estimate.family.has_dispersion:
        return "the fit is exact."
    return None


def _why_not_conditional(study: Study) -> str | None:
    fitter = study.fitter
    if not fitter.family.is_normal:
        return "this is a generalized model"
    if fitter.robust:
        return "the errors are robust"
    if not study.proven:
        return "the search ran out of time"
    if fitter.context.full_deviance <= fitter.context.floor:
        return "the full model fits exactly"
    if fitter.design.encoder.layout.borrowers:
        return "these terms change their coding as others leave"
    return None if all(study.find_holes) else "to repeat this search would take too long"


def _holes(study: Study, columns: Ints, t: Floats, far: float, work: float) -> list[Floats]:
    """For each of these coefficients, where on its line some directive would have chosen otherwise."""
    fitter, estimate, budget = study.fitter, study.fit.estimate, Budget(work)
    assert isinstance(fitter, LeastSquaresFitter)
    width = fitter.design.encoder.layout.width
    budget.spend(len(columns) * (1e6 + width * estimate.rank))
    found: list[Floats] = []
    with threads_for(width, width), progress("allowing for the search", len(columns), "coefficients") as bar:
        directions = fitter.fitted_changes(study.fit.terms, estimate.reported.inverse[columns])
        directions *= np.sqrt(fitter.context.dispersion) / lengths(directions)
        # The last line goes first and alone, on its share of the budget, so that a hopeless job ends early.
        stop, spent = len(columns), budget.spent
        while stop:
            start = max(stop - (_LINES_AT_ONCE if found else 1), 0)
            budget.limit = min(spent + work * max(1.5 * (1 - start / len(columns)), 0.25), work)
            lines = Lines(directions[:, start:stop], -t[columns[start:stop]], far, budget)
            by_directive = [find(lines) for find in study.find_holes if find]
            found[:0], stop = map(np.vstack, zip(*by_directive, strict=True)), start
            bar.advance(len(lines))
    return found
