"""select: its options, the Problem that they pose, and which search gets it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from regsel_formula.design.design import check_memory
from regsel_formula.design.hierarchy import needs
from regsel_formula.directives import select_cautions as cautions
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.select_tables import steps_table, subsets_table
from regsel_formula.directives.study import Procedure, Selection, Study
from regsel_formula.directives.validate import read_folds
from regsel_formula.errors import ModelError, counted
from regsel_formula.language.options import SEED, Directive, Option, between, each, one_of, switch, whole
from regsel_formula.language.plan import find_terms
from regsel_formula.language.syntax import Node
from regsel_formula.linalg.arrays import positions
from regsel_formula.models.criteria import ALIASES, CRITERIA, Criterion, default_criterion
from regsel_formula.models.family import Family
from regsel_formula.models.scorer import Subsets
from regsel_formula.resampling import draws
from regsel_formula.search import exact, stepwise
from regsel_formula.search.choice_sets.probes import probed_holes
from regsel_formula.search.choice_sets.rivals import rival_holes
from regsel_formula.search.problem import Problem

STEPPING = ("forward", "backward", "stepwise")
EXACT = ("best", "subsets", "all")
_MOST_FOR_BEST = 50
# Of columns by columns, at the peak of an exact search: 26 were measured for a factor of 4,000 levels.
_EXACT_MATRICES = 28

_METHODS_WITH = {
    "enter": ("forward", "stepwise"),
    "remove": ("backward", "stepwise"),
    "joint": ("forward", "stepwise"),
    "start": ("stepwise",),
    "top": ("best", "subsets"),
    "size": EXACT,
    "time_limit": EXACT,
}
_CRITERION_WITH = {"enter": "F", "remove": "F", "folds": "CV", "seed": "CV"}


def _check(select: Directive) -> None:
    criterion = select["criterion"]
    for option, wanted in _CRITERION_WITH.items():
        if option in select and criterion != wanted:
            cure = f"Remove it, or write select({wanted}, ...)."
            raise select.error(option, f"{option} does not apply to {criterion}.", cure)
    if "seed" in select and not isinstance(select["folds"], int):
        raise select.error("seed", "seed does not apply when a column names the folds.", "Remove it.")
    if "size" in select and "max_size" in select:
        raise select.error("max_size", "max_size does not apply with size.", "Keep one.")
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
    if "criterion" in select and (nearest := family.refused.get(name := select["criterion"])):
        why = ", which has no likelihood" * (family.is_quasi and CRITERIA[name].by_likelihood)
        raise select.error(
            "criterion",
            f"{name} does not apply to family({family.name}){why}.",
            f"Its nearest equivalent is {nearest}.",
        )


def _check_method(select: Directive, method: str) -> None:
    if select["criterion"] == "F" and method in EXACT:
        cause = f"F tests compare one move at a time, so they cannot drive method={method}."
        raise select.error("method", cause, "Use forward, backward or stepwise, or a criterion such as Cp.")
    for option, methods in _METHODS_WITH.items():
        if option in select and method not in methods:
            chosen = "" if "method" in select else ", which is the default here"
            cure = f"Remove it, or use method={' or '.join(methods)}."
            raise select.error(option, f"{option} does not apply to method={method}{chosen}.", cure)
    if "enter" in select and "remove" in select and select["enter"] > select["remove"]:
        cause = "enter is above remove, so a term could enter and leave for ever."
        raise select.error("enter", cause, "Make enter no larger than remove.")


def _choose(study: Study, select: Directive) -> Selection:
    fitter, terms = study.fitter, study.fit.terms
    n, context = study.design.schema.n_distinct, fitter.context
    full_rank = context.full_rank if terms == fitter.all_terms else study.fit.rank
    criterion = (
        CRITERIA[select["criterion"]]
        if "criterion" in select
        else default_criterion(n, len(terms), fitter.family.is_quasi)
    )
    suits_best = len(terms) <= _MOST_FOR_BEST and full_rank < n and criterion.error_kind == "deviance"
    method: Any = select["method"] or ("best" if suits_best else "stepwise")
    _check_method(select, method)
    needs_full = method == "backward" or _starts_full(select)
    if (needs_full and full_rank == n) or (
        criterion.name in ("Cp", "QAIC", "QBIC") and context.full_rank == n
    ):
        raise ModelError(
            f"{'Starting from the full model' if needs_full else criterion.name} needs residual degrees of freedom, "
            f"and the full model leaves none in {counted(n, 'row')}. "
            f"Use select({'F' if fitter.family.is_quasi else 'AICc'}, method=forward), or fewer terms."
        )
    problem, proven = _pose(study, select, criterion, is_saturated=full_rank == n), None
    if method in EXACT:
        if terms == fitter.all_terms and study.design.encoder.layout.width <= exact.MOST_EXACT_COLUMNS:
            check_memory(study.design, _EXACT_MATRICES)
        ranking = exact.search(problem, method, select["top"], select["time_limit"])
        best, proven = ranking.subsets[np.array([ranking.winner])], ranking.proven
        tabulate, find_holes = partial(subsets_table, ranking=ranking), partial(rival_holes, problem, best)
    else:
        enter, remove = select["enter"], select["remove"]
        if method == "stepwise" and enter > remove:
            enter = remove = enter if "enter" in select else remove
        start = range(len(terms)) if needs_full else _numbers(study, select["start"] or ())
        if start and not needs_full and _rank(problem, start) == n:
            raise ModelError("The terms in start= leave no residual degrees of freedom. Start from fewer.")
        stepping = stepwise.Stepping(method, problem.closure(start), enter, remove, select["joint"])
        path = Subsets.join(stepping.run(problem))
        limits = {
            name: at for name, at in [("enter", enter), ("remove", remove)] if method in _METHODS_WITH[name]
        }
        best, tabulate = path[-1:], partial(steps_table, path=path, limits=limits)
        find_holes = partial(probed_holes, problem, stepping, best)
    chosen = positions(best.members)

    def tables() -> list[ResultTable]:
        table = tabulate(study.fit, problem, method)
        notes = [*table.notes, *cautions.notes(study.fit, problem, full_rank, select)]
        return [
            replace(
                table,
                notes=notes,
                warnings=[
                    *table.warnings,
                    *cautions.barred(study.fit, problem, chosen),
                    *cautions.failures(problem),
                ],
            )
        ]

    kept = frozenset(study.fit.term_list[term].name for term in problem.keep)
    # Each repeat of a search by PRESS would read a streamed table again.
    can_repeat = criterion.error_kind != "press" or study.design.frame.scan.in_memory
    fit = fitter.fit([terms[term] for term in chosen])
    return Selection(fit, tables, proven, kept, find_holes if can_repeat else None)


def _pose(study: Study, select: Directive, criterion: Criterion, is_saturated: bool) -> Problem:
    design, strong = study.design, select["hierarchy"] == "strong"
    layout, n = design.encoder.layout, design.schema.n_distinct
    needed = needs(study.fit.term_list, layout.levels, design.encoder.variables, strong)
    keep, min_size, max_size = size_rules(select, needed, _numbers(study, select["keep"] or ()))
    folds = draws.folds(design, select["folds"], select["seed"]) if criterion.error_kind == "folds" else None
    scorer = study.fitter.for_search.scorer(
        study.fit.terms, strong and layout.intercept, criterion.error_kind, folds
    )
    is_capped = is_saturated and "max_size" not in select and "size" not in select
    max_rank = min(design.schema.n // 2, n - 1) if is_capped else n - 1
    problem = Problem(scorer, criterion, needed, keep, min_size, max_size, max_rank)
    least = _rank(problem, ()) if keep else int(layout.intercept)
    if least >= n:
        raise ModelError(
            f"With {counted(n, 'row')}, the smallest model allowed leaves no residual degrees of freedom. "
            "Use more rows, or keep fewer terms."
        )
    cautions.refuse_if_all_infinite(problem)
    return replace(problem, max_rank=max(max_rank, least))


def _rank(problem: Problem, terms: Iterable[int]) -> int:
    """Of the smallest model that holds these terms."""
    return int(problem.scorer.fit(problem.members(problem.closure(terms))).rank[0])


def size_rules(
    select: Directive, needed: tuple[frozenset[int], ...], kept: list[int]
) -> tuple[frozenset[int], int, int]:
    """The terms kept, with those that they need, and the least and most terms."""
    keep, count = frozenset(kept).union(*(needed[term] for term in kept)), len(needed)
    option = "size" if "size" in select else "max_size"
    most = select.given.get(option, count)
    if len(keep) > most:
        cause = (
            f"{option} is {most}, but {counted(len(keep), 'term')} must be kept, with those that they need."
        )
        raise select.error(option, cause, "Raise it, or keep fewer.")
    if option == "size" and most > count:
        raise select.error(
            option, f"size is {most}, but there are only {counted(count, 'candidate')}.", "Lower it."
        )
    return keep, select["size"] or 0, min(most, count)


def _numbers(study: Study, nodes: tuple[Node, ...]) -> list[int]:
    among = "among the terms left to choose from"
    return find_terms(nodes, study.fit.term_list, study.design.encoder.variables, among) if nodes else []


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
            one_of("select has no method", STEPPING + EXACT),
            f"{', '.join(STEPPING + EXACT)}. Default: best for up to {_MOST_FOR_BEST} terms, otherwise stepwise.",
        ),
        Option(
            "hierarchy",
            one_of("There is no hierarchy", ["strong", "none"]),
            "strong: x:z needs x and z; or none.",
            "strong",
        ),
        Option("keep", each, "Terms that are always in, as in keep=[x1, g]."),
        Option("start", _read_start, "Where stepwise begins: full, or a list of terms."),
        Option("joint", switch, "When stuck, also try each term together with those it needs.", True),
        Option("enter", _probability, "With F, a term enters if its p-value is below this.", stepwise.ENTER),
        Option(
            "remove", _probability, "With F, a term leaves if its p-value is above this.", stepwise.REMOVE
        ),
        Option("size", whole(0), "Exactly this many terms, for an exact method."),
        Option("max_size", whole(0), "At most this many terms."),
        Option("top", whole(1, 10_000), "How many models best lists, or subsets lists for each p.", 1),
        Option(
            "time_limit", between(0, float("inf"), "a number of seconds"), "Seconds for an exact search.", 60
        ),
        Option("folds", read_folds, "With CV: a number, or a column of fold labels.", 10),
        SEED,
    ),
    positional=1,
    check=_check,
    check_family=_check_family,
    mentions=_mentions,
    sets_aside=True,
    choose=_choose,
)
