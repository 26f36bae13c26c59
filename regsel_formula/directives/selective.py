"""The table of p-values and limits that allow for the search, and which method gives them."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.study import Study
from regsel_formula.inference.hypotheses import overall_test
from regsel_formula.inference.selective import Scheffe, conditional, reach, simultaneous
from regsel_formula.linalg.arrays import Floats, Ints, lengths
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.criteria import CriterionContext
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.least_squares.fitter import LeastSquaresFitter
from regsel_formula.models.leverage import CLUSTERED
from regsel_formula.models.testing import Likelihood
from regsel_formula.progress import progress
from regsel_formula.search.budget import Budget, OverBudget
from regsel_formula.search.choice_sets.lines import Lines

# About two seconds for one analysis, and for all the groups of `by` four times that.
_MOST_WORK, _MOST_IN_FULL = 2e9, 4
_LINES_AT_ONCE = 12
_OTHERS = "p_value, lower and upper ignore the search. For limits that allow for it, use selective()."
_SPLIT = "validate(split=0.3) and read its refit"
_CURED_BY_SPLIT = (
    "the full model leaves no degrees of freedom",
    "the full model has no fewer coefficients than there are clusters",
)
# With fewer rows a split is no advice, where nothing else serves and where the bound does.
_FEWEST_TO_SPLIT, _FEWEST_TO_SHARPEN = 20, 100
_TOO_DEAR = "this search cannot be repeated often enough"

# From some coefficients, their t and a reach, to the holes in each one's line.
type _Holes = Callable[[Ints, Floats, float], list[Floats]]


def selective_table(study: Study, n_groups: int) -> Callable[[], ResultTable]:
    """Makes the table when first called. Only while it may still be needed is the search kept."""
    method = _why_not_conditional(study) or partial(
        _holes, study, _MOST_WORK * min(_MOST_IN_FULL / n_groups, 1)
    )
    pending = [partial(_table, study.fit.estimate, study.fit.likelihood, study.fitter.context, method)]

    @cache
    def table() -> ResultTable:
        found = pending[0]()
        pending[0] = partial(lambda: found)
        return found

    return table


def _table(
    estimate: Estimate,
    likelihood: Likelihood | None,
    context: CriterionContext,
    holes_or_why_not: _Holes | str,
) -> ResultTable:
    se, covariance = estimate.coef_table["se"], estimate.covariance
    tested, found = np.flatnonzero(~np.isnan(estimate.coef_table["p_value"])), np.full((3, len(se)), np.nan)

    def table(method: str, note: str, overall: float = np.nan) -> ResultTable:
        limits = dict(zip(("lower", "upper"), estimate.coef + found[1:] * se, strict=True))
        columns = {"estimate": estimate.coef, "p_value": found[0], **limits}
        return ResultTable(
            "selective",
            "Allowing for the search",
            columns,
            [note],
            facts={"method": method, "overall": overall},
        )

    if lack := _lack(estimate, context):
        cure = f" For ones that do, use {_SPLIT}." * (
            lack in _CURED_BY_SPLIT and context.n >= _FEWEST_TO_SPLIT
        )
        return table("none", f"No p-value here allows for the search, as {lack}.{cure}")
    is_clustered = covariance.robust == CLUSTERED
    df = covariance.df if is_clustered or covariance.df == np.inf else context.n - context.full_rank
    is_rescaled = estimate.family.has_dispersion and not covariance.robust
    inflation = context.dispersion / covariance.dispersion if is_rescaled else 1
    se = se * np.sqrt(inflation)
    # Only the intercept's estimate is not a contrast of the rows.
    bounds = [
        Scheffe(context.full_rank - (context.intercept and j > 0), df, is_clustered) for j in range(len(se))
    ]
    test = overall_test(estimate, likelihood)
    overall = float(bounds[-1].p_value((test.F * test.df / inflation) ** 0.5)) if test else np.nan
    t, why = estimate.coef / se, holes_or_why_not
    if callable(holes_or_why_not):
        try:
            holes = holes_or_why_not(tested, t, reach(bounds[0]))
        except OverBudget:
            why = _TOO_DEAR
        else:
            for column, own in zip(tested, holes, strict=True):
                found[:, column] = conditional(t[column], own, bounds[column])
            how = (
                "it is conditional on this model's being chosen, or by Scheffé's bound where that is tighter"
            )
            return table("conditional", f"p_search allows for the search: {how}. {_OTHERS}", overall)
    for column in tested:
        found[:, column] = simultaneous(t[column], bounds[column])
    how = f"by Scheffé's bound alone, as {why}. That is cautious"
    how += f": for a sharper test, use {_SPLIT}" * (context.n >= _FEWEST_TO_SHARPEN)
    return table("simultaneous", f"p_search allows for the search, {how}. {_OTHERS}", overall)


def _lack(estimate: Estimate, context: CriterionContext) -> str | None:
    """Why there can be no such p-values."""
    if context.full_rank >= context.n:
        return _CURED_BY_SPLIT[0]
    if estimate.covariance.robust == CLUSTERED and estimate.covariance.df < context.full_rank:
        return _CURED_BY_SPLIT[1]
    if estimate.family.has_dispersion and context.full_deviance <= context.floor:
        return "the full model fits exactly, and leaves no error to judge by"
    return "no coefficient has a test" if np.isnan(estimate.coef_table["p_value"]).all() else None


def _why_not_conditional(study: Study) -> str | None:
    fitter = study.fitter
    if not fitter.family.is_normal:
        return "this is a generalized model"
    if fitter.robust:
        return "the errors are robust"
    if not study.proven:
        return "the search was cut short"
    if fitter.design.encoder.layout.borrowers:
        return "these terms change their coding as others leave"
    if isinstance(fitter, LeastSquaresFitter) and fitter.absorbs_searches:
        return _TOO_DEAR
    return None if all(study.find_holes) else _TOO_DEAR


def _holes(study: Study, work: float, columns: Ints, t: Floats, far: float) -> list[Floats]:
    """For each of these coefficients, where on its line some directive would have chosen otherwise."""
    fitter, estimate, count = study.fitter, study.fit.estimate, len(columns)
    assert isinstance(fitter, LeastSquaresFitter)
    width = fitter.design.encoder.layout.width
    budget = Budget(work, each=work / (1.5 * count), trial=Budget(0.3 * work))
    budget.spend(count * (1e6 + width * estimate.rank))
    found: list[Floats] = []
    with threads_for(width, width), progress("allowing for the search", count, "coefficients") as bar:
        directions = fitter.fitted_changes(study.fit.terms, estimate.reported.inverse[columns])
        directions *= np.sqrt(fitter.context.dispersion) / lengths(directions)
        for some in _batches(count):
            # Each gets a little more than its share of the budget, so that a hopeless job ends early.
            budget.limit = work * min(0.25 + 1.25 * (count - some.start) / count, 1)
            lines = Lines(directions[:, some], -t[columns[some]], far, budget)
            by_directive = [find(lines) for find in study.find_holes if find]
            found = [np.vstack(holes) for holes in zip(*by_directive, strict=True)] + found
            bar.advance(len(lines))
    return found


def _batches(count: int) -> Iterator[slice]:
    """From the end, as the intercept's line is the cheapest. The first batch has only one line."""
    yield slice(count - 1, count)
    yield from (slice(max(stop - _LINES_AT_ONCE, 0), stop) for stop in range(count - 1, 0, -_LINES_AT_ONCE))
