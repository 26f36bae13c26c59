"""From the options that select, average and lasso share, to the Problem that they pose."""

from collections.abc import Iterable
from dataclasses import replace

from regsel_formula.design.design import check_memory
from regsel_formula.design.hierarchy import needs
from regsel_formula.directives import select_cautions as cautions
from regsel_formula.directives.study import Study
from regsel_formula.directives.validate import read_folds
from regsel_formula.errors import ModelError, counted
from regsel_formula.language.options import Directive, Option, between, each, one_of, whole
from regsel_formula.language.plan import find_terms
from regsel_formula.language.syntax import Node
from regsel_formula.models.criteria import CRITERIA, Criterion
from regsel_formula.models.family import Family
from regsel_formula.models.least_squares.absorbed_scorer import AbsorbedScorer
from regsel_formula.resampling import draws
from regsel_formula.search.exact import MOST_EXACT_COLUMNS
from regsel_formula.search.problem import Problem

# Of columns by columns, at the peak of an exact search: 26 were measured for a factor of 4,000 levels.
_EXACT_MATRICES = 28

HIERARCHY = Option(
    "hierarchy",
    one_of("There is no hierarchy", ["strong", "none"]),
    "strong: x:z needs x and z; or none.",
    "strong",
)
KEEP = Option("keep", each, "Terms that are always in, as in keep=[x1, g].")
MAX_SIZE = Option("max_size", whole(0), "At most this many terms.")
TIME_LIMIT = Option(
    "time_limit", between(0, float("inf"), "a number of seconds"), "Seconds for an exact search.", 60
)
FOLDS = Option("folds", read_folds, "For cross-validation: a number, or a column of fold labels.", 10)
RULE = Option(
    "rule",
    one_of("There is no rule", ["min", "one_se"], {"1se": "one_se"}),
    "min takes the least cross-validated error; one_se, the simplest model within a standard error of that.",
    "min",
)


def check_seed(directive: Directive) -> None:
    if "seed" in directive and not isinstance(directive["folds"], int):
        raise directive.error("seed", "seed does not apply when a column names the folds.", "Remove it.")


def check_criterion(directive: Directive, family: Family) -> None:
    if "criterion" in directive and (nearest := family.refused.get(name := directive["criterion"])):
        why = ", which has no likelihood" * (family.is_quasi and CRITERIA[name].by_likelihood)
        cause = f"{name} does not apply to family({family.name}){why}."
        raise directive.error("criterion", cause, f"Its nearest equivalent is {nearest}.")


def full_rank(study: Study) -> int:
    """Of the model with all the current terms."""
    fitter, terms = study.fitter, study.fit.terms
    return fitter.context.full_rank if terms == fitter.all_terms else fitter.fit(terms).rank


def require_residual_df(study: Study, criterion: Criterion, is_full_needed: bool = False) -> None:
    fitter, n = study.fitter, study.design.schema.n_distinct
    if (is_full_needed and full_rank(study) == n) or (
        criterion.name in ("Cp", "QAIC", "QBIC") and fitter.context.full_rank == n
    ):
        subject = "Starting from the full model" if is_full_needed else criterion.name
        raise ModelError(
            f"{subject} needs residual degrees of freedom, "
            f"and the full model leaves none in {counted(n, 'row')}. "
            f"Use select({'F' if fitter.family.is_quasi else 'AICc'}, method=forward), or fewer terms."
        )


def check_exact_memory(study: Study, problem: Problem) -> None:
    if isinstance(problem.scorer, AbsorbedScorer):
        return
    if study.fit.terms == study.fitter.all_terms and study.design.encoder.layout.width <= MOST_EXACT_COLUMNS:
        check_memory(study.design, _EXACT_MATRICES)


def kept_names(study: Study, problem: Problem) -> frozenset[str]:
    return frozenset(study.fit.term_list[term].name for term in problem.keep)


def is_hierarchical(study: Study, directive: Directive) -> bool:
    """Whether every admissible model has all its lower terms, down to the intercept."""
    return bool(directive["hierarchy"] == "strong" and study.design.encoder.layout.intercept)


def pose(study: Study, directive: Directive, criterion: Criterion) -> Problem:
    design, strong = study.design, directive["hierarchy"] == "strong"
    layout, n = design.encoder.layout, design.schema.n_distinct
    needed = needs(study.fit.term_list, layout.levels, design.encoder.variables, strong)
    keep, min_size, max_size = size_rules(directive, needed, term_numbers(study, directive["keep"] or ()))
    folds = (
        draws.folds(design, directive["folds"], directive["seed"])
        if criterion.error_kind == "folds"
        else None
    )
    scorer = study.fitter.for_search.scorer(
        study.fit.terms, is_hierarchical(study, directive), criterion.error_kind, folds
    )
    is_capped = full_rank(study) == n and "max_size" not in directive and "size" not in directive
    max_rank = min(design.schema.n // 2, n - 1) if is_capped else n - 1
    problem = Problem(scorer, criterion, needed, keep, min_size, max_size, max_rank)
    least = least_rank(problem, ()) if keep else int(layout.intercept)
    if least >= n:
        raise ModelError(
            f"With {counted(n, 'row')}, the smallest model allowed leaves no residual degrees of freedom. "
            "Use more rows, or keep fewer terms."
        )
    if directive.name != "lasso":
        cautions.refuse_if_all_infinite(problem)
    return replace(problem, max_rank=max(max_rank, least))


def least_rank(problem: Problem, terms: Iterable[int]) -> int:
    """Of the smallest model that holds these terms."""
    return int(problem.scorer.fit(problem.members(problem.closure(terms))).rank[0])


def size_rules(
    directive: Directive, needed: tuple[frozenset[int], ...], kept: list[int]
) -> tuple[frozenset[int], int, int]:
    """The terms kept, with those that they need, and the least and most terms."""
    keep, count = frozenset(kept).union(*(needed[term] for term in kept)), len(needed)
    option = "size" if "size" in directive else "max_size"
    most = directive.given.get(option, count)
    if len(keep) > most:
        cause = (
            f"{option} is {most}, but {counted(len(keep), 'term')} must be kept, with those that they need."
        )
        raise directive.error(option, cause, "Raise it, or keep fewer.")
    if option == "size" and most > count:
        raise directive.error(
            option, f"size is {most}, but there are only {counted(count, 'candidate')}.", "Lower it."
        )
    return keep, directive.given.get("size", 0), min(most, count)


def term_numbers(study: Study, nodes: tuple[Node, ...]) -> list[int]:
    among = "among the terms left to choose from"
    return find_terms(nodes, study.fit.term_list, study.design.encoder.variables, among) if nodes else []
