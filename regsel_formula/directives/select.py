"""select: its options, the Problem that they pose, and which search gets it."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.directives import posing
from regsel_formula.directives import select_cautions as cautions
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.lasso import LASSO, lasso_of
from regsel_formula.directives.select_tables import steps_table, subsets_table, swaps_table
from regsel_formula.directives.study import Procedure, Selection, Study
from regsel_formula.errors import ModelError, counted
from regsel_formula.language.options import SEED, Directive, Option, between, each, one_of, switch, whole
from regsel_formula.language.syntax import Node
from regsel_formula.linalg.arrays import positions
from regsel_formula.models.criteria import ALIASES, CRITERIA, default_criterion
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fit
from regsel_formula.models.scorer import Subsets
from regsel_formula.search import exact, one_se, stepwise, swaps
from regsel_formula.search.choice_sets.lines import FindHoles
from regsel_formula.search.choice_sets.probes import probed_holes
from regsel_formula.search.choice_sets.rivals import rival_holes
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.lockstep import Job, walk
from regsel_formula.search.problem import Problem

STEPPING = ("forward", "backward", "stepwise", "swap")
EXACT = ("best", "subsets", "all")
_METHODS = (*STEPPING, *EXACT, "lasso")
_MOST_FOR_BEST = 50

_METHODS_WITH = {
    "enter": ("forward", "stepwise"),
    "remove": ("backward", "stepwise"),
    "joint": ("forward", "stepwise", "swap"),
    "start": ("stepwise", "swap"),
    "top": ("best", "subsets"),
    "size": (*EXACT, "forward", "backward"),
    "time_limit": EXACT,
}
_CRITERION_WITH = {"enter": "F", "remove": "F", "folds": "CV", "seed": "CV", "rule": "CV"}


def _check(select: Directive) -> None:
    criterion = select["criterion"]
    for option, wanted in _CRITERION_WITH.items():
        if option in select and criterion != wanted:
            cure = f"Remove it, or write select({wanted}, ...)."
            raise select.error(option, f"{option} does not apply to {criterion}.", cure)
    posing.check_seed(select)
    if select["rule"] == "one_se" and "size" in select:
        raise select.error("rule", "rule does not apply with size.", "Keep one.")
    for option in (name for name in ("max_size", "enter", "remove") if name in select and "size" in select):
        raise select.error(option, f"{option} does not apply with size.", "Keep one.")
    if (
        not CRITERIA[criterion].penalizes
        and "size" not in select
        and select["method"] not in ("subsets", "all")
    ):
        cure = "Add size=, or use method=subsets, or a criterion such as adjR2 or BIC."
        raise select.error("criterion", f"{criterion} always favours the full model.", cure)
    if "method" in select or CRITERIA[criterion].error_kind != "deviance":
        _check_method(select, select["method"] or "stepwise")


def _check_family(select: Directive, family: Family) -> None:
    posing.check_criterion(select, family)
    if select["method"] == "lasso":
        LASSO.check_family(select, family)


def _check_method(select: Directive, method: str) -> None:
    if select["criterion"] == "F" and method not in _METHODS_WITH["enter"] + _METHODS_WITH["remove"]:
        cause = f"F tests compare one move at a time, so they cannot drive method={method}."
        raise select.error("method", cause, "Use forward, backward or stepwise, or a criterion such as Cp.")
    if method == "swap" and CRITERIA[select["criterion"]].predicts:
        cause = f"Swaps are judged by a model's fit and size, so {select['criterion']} cannot drive them."
        raise select.error(
            "method", cause, "Use method=stepwise or method=best, or AIC, which is close to it."
        )
    for option, methods in _METHODS_WITH.items():
        if option in select and method not in methods:
            chosen = "" if "method" in select else ", which is the default here"
            cure = f"Remove it, or use method={' or '.join(methods)}."
            raise select.error(option, f"{option} does not apply to method={method}{chosen}.", cure)
    if "enter" in select and "remove" in select and select["enter"] > select["remove"]:
        cause = "enter is above remove, so a term could enter and leave for ever."
        raise select.error("enter", cause, "Make enter no larger than remove.")


class _Outcome(NamedTuple):
    """What one kind of search leaves: its model, what makes its table, and anything that it has to add."""

    chosen: Fit
    tabulate: Callable[[Fit, Problem, str], ResultTable]
    find_holes: FindHoles | None
    proven: bool | None = None
    note: str | None = None
    is_interrupted: bool = False


def _choose(study: Study, select: Directive) -> Job[Selection]:
    fitter, terms = study.fitter, study.fit.terms
    n, full_rank = study.design.schema.n_distinct, posing.full_rank(study)
    criterion = (
        CRITERIA[select["criterion"]]
        if "criterion" in select
        else default_criterion(n, len(terms), fitter.family.is_quasi)
    )
    usual = "best" if len(terms) <= _MOST_FOR_BEST and full_rank < n else "swap"
    method: Any = select["method"] or (usual if criterion.error_kind == "deviance" else "stepwise")
    _check_method(select, method)
    posing.require_residual_df(study, criterion, method == "backward" or _starts_full(select))
    problem = posing.pose(study, select, criterion)
    if method in STEPPING:
        found = yield from _step(study, select, problem, method)
    else:
        found = _rank(study, select, problem, method)

    def tables() -> list[ResultTable]:
        table = found.tabulate(study.fit, problem, method)
        notes = [
            *table.notes,
            *filter(None, [found.note]),
            *cautions.notes(study.fit, problem, full_rank, select),
        ]
        warnings = [
            *table.warnings,
            *cautions.barred(study.fit, problem, found.chosen),
            *cautions.failures(problem),
        ]
        return [table.changed(notes=notes, warnings=warnings)]

    # Each repeat of a search by PRESS would read a streamed table again.
    can_repeat = select["rule"] == "min" and (
        criterion.error_kind != "press" or study.design.frame.scan.in_memory
    )
    kept, find_holes = posing.kept_names(study, problem), found.find_holes if can_repeat else None
    return Selection(found.chosen, tables, found.proven, kept, find_holes, found.is_interrupted)


def _fit_of(study: Study, model: Subsets) -> Fit:
    return study.fitter.fit([study.fit.terms[term] for term in positions(model.members)])


def _rank(study: Study, select: Directive, problem: Problem, method: Any) -> _Outcome:
    top, deadline, note = select["top"], Deadline(select["time_limit"]), None
    with deadline.ended_by_ctrl_c() if study.stands_alone and method in EXACT else nullcontext():
        if method == "lasso":
            ranking = _proposed_by_lasso(problem)
        else:
            posing.check_exact_memory(study, problem)
            ranking = exact.search(problem, method, top, deadline)
        if select["rule"] == "one_se":
            ranking, note = one_se.in_ranking(problem, method, ranking, top, deadline)
    best = ranking.subsets[np.array([ranking.winner])]
    chosen = _fit_of(study, best)
    tabulate = partial(subsets_table, ranking=ranking, chosen=chosen, is_interrupted=deadline.is_interrupted)
    if method == "lasso":
        return _Outcome(chosen, tabulate, None, None, note)
    return _Outcome(
        chosen, tabulate, partial(rival_holes, problem, best), ranking.proven, note, deadline.is_interrupted
    )


def _proposed_by_lasso(problem: Problem) -> exact.Ranking:
    lasso = lasso_of(problem)
    members = np.unique(np.vstack([lasso.groups.kept, lasso.path(lasso.penalties).members]), axis=0)
    # A model of more terms than the rank allowed has a term to spare.
    models = problem.scorer.fit(
        members[members.sum(axis=1) <= min(problem.max_size, max(problem.max_rank, len(problem.keep)))]
    )
    models = problem.with_errors(models[models.rank <= problem.max_rank])
    return exact.Ranking(models[problem.best_first(models)], 0, proven=True)


def _step(study: Study, select: Directive, problem: Problem, method: str) -> Job[_Outcome]:
    enter, remove, note = select["enter"], select["remove"], None
    if method == "stepwise" and enter > remove:
        enter = remove = enter if "enter" in select else remove
    if method == "backward" or _starts_full(select):
        start = list(range(problem.n_terms))
    elif (start := posing.term_numbers(study, select["start"] or ())) and (
        posing.least_rank(problem, start) == study.design.schema.n_distinct
    ):
        raise ModelError("The terms in start= leave no residual degrees of freedom. Start from fewer.")
    stepping = stepwise.Stepping(
        "stepwise" if method == "swap" else method, problem.closure(start), enter, remove, select["joint"]
    )
    path = yield from walk(problem, stepping)
    if "size" in select and (reached := int(path.members[-1].sum())) != select["size"]:
        raise ModelError(
            f"The {method} search ends at {counted(reached, 'term')}, as no other move is allowed or adds anything. "
            f"Give size={reached}, or an exact method."
        )
    if select["rule"] == "one_se":
        path, note = one_se.on_path(problem, method, path)
    limits = {
        name: at
        for name, at in [("enter", enter), ("remove", remove)]
        if method in _METHODS_WITH[name] and "size" not in select
    }
    end = path[-1:]
    if method == "swap" and (better := swaps.improve(problem, end)) is not end:
        return _Outcome(_fit_of(study, better), partial(swaps_table, path=path, better=better), None)
    # Where swaps change nothing, p_search is that of the steps. Given in fewer samples, it errs in no more.
    tabulate, find_holes = (
        partial(steps_table, path=path, limits=limits),
        partial(probed_holes, problem, stepping, end),
    )
    return _Outcome(_fit_of(study, end), tabulate, find_holes, None, note)


def _starts_full(select: Directive) -> bool:
    return bool(select["start"] == "full")


def _read_start(node: Node) -> str | tuple[Node, ...]:
    return "full" if node.kind == "name" and node.word.casefold() == "full" else each(node)


def _mentions(select: Directive) -> list[Node]:
    return [*(select["keep"] or ()), *(() if _starts_full(select) else select["start"] or ())]


_probability = between(0, 1 + 1e-15, "a probability above 0, such as 0.05")

SELECT = Procedure(
    name="select",
    example="select(Cp, method=backward)",
    help="Choose among the current terms.",
    options=(
        Option(
            "criterion",
            one_of("select has no criterion", CRITERIA, ALIASES),
            "".join(f"\n        {c.name}: {c.help}." for c in CRITERIA.values())
            + "\n        Among many candidates the default is EBICc.\n       ",
            "BIC",
        ),
        Option(
            "method",
            one_of("select has no method", _METHODS),
            f"{', '.join(_METHODS)}. Default: best for up to {_MOST_FOR_BEST} terms, otherwise swap; "
            "for F, PRESS and CV, stepwise.",
        ),
        posing.HIERARCHY,
        posing.KEEP,
        Option("start", _read_start, "Where stepwise or swap begins: full, or a list of terms."),
        Option("joint", switch, "When stuck, also try each term together with those it needs.", True),
        Option("enter", _probability, "With F, a term enters if its p-value is below this.", stepwise.ENTER),
        Option(
            "remove", _probability, "With F, a term leaves if its p-value is above this.", stepwise.REMOVE
        ),
        Option("size", whole(0), "Exactly this many terms: for an exact method, forward or backward."),
        posing.MAX_SIZE,
        Option("top", whole(1, 10_000), "How many models best lists, or subsets lists for each p.", 1),
        posing.TIME_LIMIT,
        posing.FOLDS,
        posing.RULE,
        SEED,
    ),
    positional=1,
    check=_check,
    check_family=_check_family,
    mentions=_mentions,
    sets_aside=True,
    choose=_choose,
)
