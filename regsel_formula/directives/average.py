"""average: the models near the best, each weighed by its criterion."""

from dataclasses import replace

import numpy as np

from regsel_formula.directives import posing
from regsel_formula.directives import select_cautions as cautions
from regsel_formula.directives.analysis import Columns, ResultTable
from regsel_formula.directives.select_tables import FIRST_ROWS, term_names
from regsel_formula.directives.shrunken import shrunken_fit, surface_of, written
from regsel_formula.directives.study import Procedure, Selection, Study
from regsel_formula.errors import ModelError, counted
from regsel_formula.language.options import Directive, Option, between, one_of
from regsel_formula.linalg.arrays import Bools, Floats, positions
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.criteria import ALIASES, CRITERIA
from regsel_formula.models.fitter import Fit, Fitter
from regsel_formula.models.scorer import Subsets
from regsel_formula.models.shrinkage.averaging import average, model_weights
from regsel_formula.search import exact
from regsel_formula.search.problem import Problem
from regsel_formula.search.window import covered_share

MOST_AVERAGED = 2**16
_SHOWN_MODELS, _SHOWN_TERMS = 8, 30


def _choose(study: Study, directive: Directive) -> Selection:
    name = directive["criterion"] if "criterion" in directive or not study.fitter.family.is_quasi else "QBIC"
    posing.require_residual_df(study, CRITERIA[name])
    problem, within = posing.pose(study, directive, CRITERIA[name]), directive["within"]
    posing.check_exact_memory(study, problem)
    models, proven, is_cut = exact.near_best(problem, within, MOST_AVERAGED, directive["time_limit"])
    if np.isinf(losses := problem.losses(models)[0]).all():
        raise ModelError(f"With so few rows, {name} is infinite for every model. Use more rows, or BIC.")
    weights = model_weights(losses)
    text = written(directive, name, f"within={within!r}".removesuffix(".0"))

    def tables() -> list[ResultTable]:
        table = _models_table(study, problem, models, weights, within, proven, is_cut)
        notes = [*table.notes, *cautions.of_size(study.fit, problem, posing.full_rank(study), directive)]
        inclusion = weights @ models.members
        order = np.argsort(-inclusion.round(12), kind="stable")
        columns = {"term": np.array(study.fit.names, object)[order].tolist(), "inclusion": inclusion[order]}
        shown = {"shown": min(np.count_nonzero(inclusion), _SHOWN_TERMS)}
        return [
            replace(table, notes=notes, warnings=[*table.warnings, *cautions.failures(problem)]),
            ResultTable(
                "inclusion", "The summed weight of the models that have each term", columns, facts=shown
            ),
        ]

    fit = _fit(study, directive, text, problem, models.members, weights, float(weights @ models.rank))
    return Selection(fit, tables, proven, posing.kept_names(study, problem))


def _fit(
    study: Study,
    directive: Directive,
    text: str,
    problem: Problem,
    members: Bools,
    weights: Floats,
    rank: float,
) -> Fit:
    """`rank` is the models' mean."""
    found = average(surface := surface_of(problem.scorer), members, weights)
    df = round(problem.context.n - rank) if study.fitter.family.has_dispersion else np.inf

    def again(fitter: Fitter) -> Fit:
        other = Study.start(study.source, fitter)
        posed = posing.pose(other, directive, problem.criterion)
        return _fit(other, directive, text, posed, members[:, positions(found.fit.members)], weights, rank)

    uncertainty = found.covariance, Covariance(found.dispersion, df, gives="errors")
    fit = shrunken_fit(study, directive, text, surface, found.fit, again, uncertainty)
    return replace(fit, inclusion=(weights @ members)[found.fit.members[0]].tolist())


def _models_table(
    study: Study,
    problem: Problem,
    models: Subsets,
    weights: Floats,
    within: float,
    proven: bool,
    is_cut: bool,
) -> ResultTable:
    criterion, names = problem.criterion, study.fit.names
    values = criterion.value(problem.context, models.error, models.rank, models.members.sum(axis=1))
    losses, members, ranks = problem.losses(models)[0], models.members, models.rank

    def rows(first: int | None) -> Columns:
        columns = {"p": ranks, criterion.name: values, "delta": losses - losses.min(), "weight": weights}
        return {"terms": term_names(members[:first], names)} | {
            name: own[:first] for name, own in columns.items()
        }

    state, warnings, share = "proven complete", [], 1.0
    if is_cut:
        share, state = covered_share(problem, models, weights, within), "the best of more"
        warnings.append(
            f"More than {len(models):,} models lie within {within:g} of the best. Those averaged reach to "
            f"{losses.max() - losses.min():.3g}, and hold {f'about {share:.0%}' if share >= 0.01 else 'under 1%'} of "
            "that window's weight, by a random walk over it. For a whole window, lower within=, or use BIC or lasso()."
        )
    if not proven and not problem.scorer.failures:
        warnings.append(
            "The search hit its time limit, so models that belong may be missing. "
            "Raise time_limit=, or narrow the search with within=, max_size= or keep=."
        )
    facts = {"criterion": criterion.name, "method": "average", "proven": proven and not is_cut, "winner": 0}
    facts |= {"rows": len(models), "shown": _SHOWN_MODELS, "covered": share if proven or is_cut else np.nan}
    title = (
        f"Average: {counted(len(models), 'model')} within {within:g} of the best {criterion.name}, "
        f"{state if proven else 'NOT proven complete'}"
    )
    longer = rows if len(models) > FIRST_ROWS else None
    return ResultTable("subsets", title, rows(FIRST_ROWS), (), warnings, facts, longer=longer)


AVERAGE = Procedure(
    name="average",
    example="average(BIC, within=10)",
    help="Average the coefficients of all the models near the best, each weighed by exp(-distance / 2).",
    options=(
        Option(
            "criterion",
            one_of("average has no criterion", ["BIC", "AIC", "AICc", "QBIC", "QAIC"], ALIASES),
            "BIC, AIC or AICc; for a quasi family, QBIC or QAIC.",
            "BIC",
        ),
        Option(
            "within",
            between(0, 1e6, "a positive number, such as 10"),
            "The greatest distance from the best.",
            10,
        ),
        posing.HIERARCHY,
        posing.KEEP,
        posing.MAX_SIZE,
        posing.TIME_LIMIT,
    ),
    positional=1,
    check_family=posing.check_criterion,
    mentions=lambda directive: directive["keep"] or (),
    choose=_choose,
)
