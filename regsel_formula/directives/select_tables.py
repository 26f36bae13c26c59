"""The tables of a search: its steps, or the models that it lists."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, repeat

import numpy as np

from regsel_formula.directives.analysis import Columns, ResultTable, as_columns
from regsel_formula.linalg.arrays import Bools
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fit
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.exact import Ranking
from regsel_formula.search.problem import Problem

_EXACT_FIT = "The fit is exact to rounding, so nothing more enters."
# Each row's PRESS costs a pass over the data, so those of a long table wait until they are asked for.
FIRST_ROWS = 20
_TERMS_AT_ONCE = 10


def step_columns(family: Family) -> tuple[str, ...]:
    return "action", "term", "df", family.statistic, "p_value"


def steps_table(
    candidates: Fit, problem: Problem, method: str, path: Subsets, limits: Mapping[str, float]
) -> ResultTable:
    criterion, start = problem.criterion, np.nan
    values: dict[str, list[float]] = {}

    def columns() -> Columns:
        names, rows = candidates.names, []
        for before, after in pairwise(map(path.subset, range(len(path)))):
            adding = len(after.terms) > len(before.terms)
            moved = " + ".join(names[term] for term in sorted(before.terms ^ after.terms))
            test = problem.scorer.test(before, after) if adding else problem.scorer.test(after, before)
            rows.append({"action": "add" if adding else "drop", "term": moved} | test)
        return {**as_columns(rows, step_columns(candidates.fitter.family)), **values}

    if criterion.error_kind == "test":
        detail = (
            ", ".join(f"{name} at {value:g}" for name, value in limits.items())
            or f"to {problem.min_size} terms"
        )
    else:
        shown = criterion.value(problem.context, path.error, path.rank, path.members.sum(axis=1))
        start, *values[criterion.name] = shown.tolist()
        detail = f"from {start:.5g}"
    is_exact = bool(path.deviance[-1] <= problem.context.floor) and method != "backward"
    notes = ["No move qualified."] * (len(path) == 1) + [_EXACT_FIT] * is_exact
    facts = {"criterion": criterion.name, "method": method, "start": start}
    return ResultTable(
        "steps", f"Selection: {method} by {criterion.name}, {detail}", columns, notes, facts=facts
    )


def subsets_table(candidates: Fit, problem: Problem, method: str, ranking: Ranking) -> ResultTable:
    names, family = candidates.names, candidates.fitter.family
    reported = [name for name in family.criteria if name in CRITERIA and name not in family.refused]
    criterion, context, listed = problem.criterion, problem.context, ranking.subsets
    is_long = len(listed) > FIRST_ROWS and method != "subsets" and ranking.winner < FIRST_ROWS
    scorer = problem.scorer.detached() if is_long and criterion.error_kind != "press" else problem.scorer

    def rows(first: int | None) -> Columns:
        subsets = listed[:first]
        errors, size = (
            {"deviance": subsets.deviance, criterion.error_kind: subsets.error},
            subsets.members.sum(axis=1),
        )
        table = {"terms": term_names(subsets.members, names), "p": subsets.rank}
        for shown in (CRITERIA[name] for name in dict.fromkeys([*reported, criterion.name])):
            if shown.error_kind not in errors:
                errors[shown.error_kind] = scorer.prediction_errors(subsets, shown.error_kind)
            table[shown.name] = shown.value(context, errors[shown.error_kind], subsets.rank, size)
        return table

    unproven = (
        "The search hit its time limit, so this is the best model found, not a proven optimum. "
        "Raise time_limit=, or narrow the search with max_size= or keep=."
    )
    notes = [_EXACT_FIT] if listed.deviance[ranking.winner] <= context.floor else []
    state = (
        "among the models on its path"
        if method == "lasso"
        else "proven optimal"
        if ranking.proven
        else "NOT proven"
    )
    title = f"Selection: {method} by {criterion.name}, {state}"
    facts = {
        "criterion": criterion.name,
        "method": method,
        "proven": ranking.proven,
        "winner": ranking.winner,
        "rows": len(listed),
        "shown": FIRST_ROWS if is_long else len(listed),
    }
    table, warnings = (
        rows(FIRST_ROWS if is_long else None),
        [unproven] * (not ranking.proven and not problem.scorer.failures),
    )
    return ResultTable("subsets", title, table, notes, warnings, facts, longer=rows if is_long else None)


def term_names(members: Bools, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Each model's terms. For a million models, joining the few patterns of ten terms beats picking each term."""
    terms = np.fromiter(repeat((), len(members)), object, len(members))
    for start in range(0, len(names), _TERMS_AT_ONCE):
        some = members[:, start : start + _TERMS_AT_ONCE]
        codes = some @ (1 << np.arange(some.shape[1], dtype=np.int16))
        patterns = np.empty(2**_TERMS_AT_ONCE, dtype=object)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            patterns[code] = tuple(names[start + i] for i in range(_TERMS_AT_ONCE) if code >> i & 1)
        terms += patterns[codes]
    return list(terms.tolist())
