"""select: its options, the Problem that they pose, and which search gets it."""

from dataclasses import replace
from typing import Any

from regsel_formula.design import partition
from regsel_formula.design.design import Design
from regsel_formula.design.hierarchy import needs
from regsel_formula.directives import select_cautions as cautions
from regsel_formula.directives.analysis import Finding
from regsel_formula.directives.select_tables import ranking_finding, steps_finding
from regsel_formula.directives.study import Action, Choice, Study
from regsel_formula.directives.validate import read_folds
from regsel_formula.errors import ModelError, counted
from regsel_formula.language.options import SEED, Directive, Option, between, each, one_of, switch, whole
from regsel_formula.language.plan import find_terms
from regsel_formula.language.syntax import Node
from regsel_formula.linalg.rfactor import RFactor
from regsel_formula.models.criteria import ALIASES, CRITERIA
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.search import exact, stepwise
from regsel_formula.search.problem import Problem

STEPPING = ("forward", "backward", "stepwise")
EXACT = ("best", "subsets", "all")
_MOST_FOR_BEST = 50
# PRESS passes over the rows again and again, so up to this size they are encoded only once.
_MOST_CELLS_KEPT = 2**25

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
    if "method" in select or CRITERIA[criterion].source != "deviance":
        _check_method(select, select["method"] or "stepwise")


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


def _choose(study: Study, select: Directive) -> Choice:
    strong, criterion = select["hierarchy"] == "strong", CRITERIA[select["criterion"]]
    # Only then does every admissible model keep the lower terms that its anchors rely on.
    design = study.design.only(study.terms, anchored=strong and study.design.blueprint.layout.intercept)
    n, full_rank = study.distinct_rows or design.survey.n, design.context.full_rank
    suits_best = len(study.terms) <= _MOST_FOR_BEST and full_rank < n and criterion.source == "deviance"
    method: Any = select["method"] or ("best" if suits_best else "stepwise")
    _check_method(select, method)
    needs_full = method == "backward" or _starts_full(select)
    if (needs_full and full_rank == n) or (criterion.name == "Cp" and study.design.context.full_rank == n):
        raise ModelError(
            f"{'Starting from the full model' if needs_full else 'Cp'} needs residual degrees of freedom, and the "
            f"full model leaves none in {counted(n, 'row')}. Use select(AICc, method=forward), or fewer terms."
        )
    problem = _pose(design, select, study.design, n)

    def told(finding: Finding) -> list[Finding]:
        notes = [*finding.notes, *cautions.notes(design, problem, select)]
        warnings = [*finding.warnings, *cautions.barred(design, problem)]
        return [replace(finding, notes=notes, warnings=warnings)]

    if method in EXACT:
        ranking = exact.search(problem, method, select["top"], select["time_limit"])
        chosen = tuple(
            t for t, is_in in zip(study.terms, ranking.subsets.members[ranking.winner], strict=True) if is_in
        )
        return Choice(
            chosen,
            lambda: told(
                ranking_finding(
                    study.names(study.terms),
                    problem,
                    ranking,
                    method,
                    lambda: _scorer(design, problem.context, True),
                )
            ),
            ranking.proven,
        )

    enter, remove = select["enter"], select["remove"]
    if method == "stepwise" and enter > remove:
        enter = remove = enter if "enter" in select else remove
    start = range(len(study.terms)) if _starts_full(select) else _numbers(design, select["start"] or ())
    if start and problem.scorer.fit(problem.members(problem.closure(start))).rank[0] == n:
        raise ModelError("The terms in start= leave no residual degrees of freedom. Start from fewer.")
    path = stepwise.step(problem, method, start, enter, remove, select["joint"])
    limits = {
        name: value for name, value in [("enter", enter), ("remove", remove)] if method in _METHODS_WITH[name]
    }
    chosen = tuple(study.terms[term] for term in sorted(path[-1].subset.terms))
    return Choice(
        chosen, lambda: told(steps_finding(study.names(study.terms), problem, path, method, limits))
    )


def _pose(design: Design, select: Directive, whole_design: Design, n: int) -> Problem:
    """`n` counts the distinct rows."""
    layout, criterion = design.blueprint.layout, CRITERIA[select["criterion"]]
    count, strong = len(layout.terms), select["hierarchy"] == "strong"
    needed = needs(layout.terms, layout.intercept, layout.levels, design.blueprint.variables, strong)
    keep, min_size, max_size = size_rules(select, needed, _numbers(design, select["keep"] or ()))
    is_capped = design.context.full_rank == n and "max_size" not in select and "size" not in select
    problem = Problem(
        scorer=_scorer(
            design,
            replace(whole_design.context, n_candidates=count),
            criterion.source == "press" and n * layout.width <= _MOST_CELLS_KEPT,
            _fold_triangles(design, select) if criterion.source == "folds" else (),
        ),
        needs=needed,
        criterion=criterion,
        keep=keep,
        min_size=min_size,
        max_size=max_size,
        max_rank=min(design.survey.n // 2, n - 1) if is_capped else n - 1,
    )
    least = int(problem.scorer.fit(problem.members(keep)).rank[0]) if keep else int(layout.intercept)
    if least >= n:
        raise ModelError(
            f"With {counted(n, 'row')}, the smallest model allowed leaves no residual degrees of freedom. "
            "Use more rows, or keep fewer terms."
        )
    cautions.refuse_if_all_infinite(problem)
    return replace(problem, max_rank=max(problem.max_rank, least))


def _scorer(design: Design, context: Any, copy: bool, folds: Any = ()) -> LeastSquaresScorer:
    layout = design.blueprint.layout
    return LeastSquaresScorer(
        CandidateColumns(design.triangle, layout.blocks, layout.intercept, design.summing(copy), folds),
        context,
    )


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


def _numbers(design: Design, nodes: tuple[Node, ...]) -> list[int]:
    blueprint = design.blueprint
    return (
        find_terms(nodes, blueprint.layout.terms, blueprint.variables, "among the terms left to choose from")
        if nodes
        else []
    )


def _starts_full(select: Directive) -> bool:
    return bool(select["start"] == "full")


def _read_start(node: Node) -> str | tuple[Node, ...]:
    return "full" if node.kind == "name" and node.word.casefold() == "full" else each(node)


def _mentions(select: Directive) -> list[Node]:
    return [*(select["keep"] or ()), *(() if _starts_full(select) else select["start"] or ())]


def _fold_triangles(design: Design, select: Directive) -> tuple[tuple[RFactor, RFactor], ...]:
    return partition.fold_triangles(design, partition.folds(design, select["folds"], select["seed"]))


_probability = between(0, 1 + 1e-15, "a probability above 0, such as 0.05")

SELECT = Action(
    name="select",
    example="select(Cp, method=backward)",
    help="Choose among the current terms.",
    options=(
        Option(
            "criterion",
            one_of("select has no criterion", CRITERIA, ALIASES),
            "".join(f"\n        {c.name}: {c.help}." for c in CRITERIA.values()) + "\n       ",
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
    mentions=_mentions,
    sets_aside=True,
    choose=_choose,
)
