"""The tables of a search: its steps, or the models that it lists."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise, repeat

import numpy as np

from regsel_formula.directives.analysis import Columns, ResultTable, as_columns
from regsel_formula.errors import counted
from regsel_formula.linalg.arrays import Bools
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fit
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.exact import Ranking
from regsel_formula.search.problem import Problem
from regsel_formula.search.swaps import way_between

_EXACT_FIT = "The fit is exact to rounding, so nothing more enters."
_NO_PROOF = "It is not proven to be the best; method=best tries for a proof."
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
    notes += [f"Swaps found no better model than stepwise did. {_NO_PROOF}"] * (
        method == "swap" and not is_exact
    )
    facts = {"criterion": criterion.name, "method": method, "start": start}
    how = "stepwise and swaps" if method == "swap" else method
    return ResultTable(
        "steps", f"Selection: {how} by {criterion.name}, {detail}", columns, notes, facts=facts
    )


def swaps_table(
    candidates: Fit, problem: Problem, method: str, path: Subsets, better: Subsets
) -> ResultTable:
    """The steps of the stepwise search, and then those that lead on to a better model."""
    way = way_between(problem, path[-1:], better)
    note = (
        f"Stepwise stopped after {counted(len(path) - 1, 'step')}, at {_value(problem, path[-1:]):.5g}. Swaps found a "
        f"better model, which is reached by the last {counted(len(way), 'step')} as a whole. {_NO_PROOF}"
    )
    return steps_table(candidates, problem, method, Subsets.join([path, way]), {}).changed(notes=[note])


def _value(problem: Problem, model: Subsets) -> float:
    return float(problem.criterion.value(problem.context, model.error, model.rank, model.members.sum())[0])


def _shortfall(problem: Problem, ranking: Ranking) -> str:
    """How much better than the best listed the optimum could be."""
    criterion, best = problem.criterion, ranking.subsets[problem.best_first(ranking.subsets)[:1]]
    if not ranking.gap:
        return f"No model has a better {criterion.name}, but others that belong in the list may be missing."
    sign, side = (1, "above") if criterion.complement else (-1, "below")
    if not np.isfinite(bound := _value(problem, best) + sign * ranking.gap):
        return "How much better the optimum could be is not known."
    return (
        f"The optimum is at most {ranking.gap:.4g} better: no model has {criterion.name} {side} {bound:.6g}."
    )


def subsets_table(
    candidates: Fit, problem: Problem, method: str, ranking: Ranking, chosen: Fit, is_interrupted: bool
) -> ResultTable:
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
        if len(listed) == 1 and "PRESS" in reported:  # from the pass that the final model makes anyway
            errors.setdefault("press", np.array([chosen.residuals.press]))
        table = {"terms": term_names(subsets.members, names), "p": subsets.rank}
        for shown in (CRITERIA[name] for name in dict.fromkeys([*reported, criterion.name])):
            if shown.error_kind not in errors:
                errors[shown.error_kind] = scorer.prediction_errors(subsets, shown.error_kind)
            table[shown.name] = shown.value(context, errors[shown.error_kind], subsets.rank, size)
        return table

    notes, warnings = [_EXACT_FIT] if listed.deviance[ranking.winner] <= context.floor else [], []
    if (
        not ranking.proven and problem.scorer.failures and not is_interrupted
    ):  # which has a warning of its own
        notes.append(_shortfall(problem, ranking))
    elif not ranking.proven:
        end, cure = (
            ("was stopped by Ctrl-C", "Let it run")
            if is_interrupted
            else ("hit its time limit", "Raise time_limit=")
        )
        warnings.append(
            f"The search {end}, so this is the best model found, not a proven optimum. "
            f"{_shortfall(problem, ranking)} {cure}, or narrow the search with max_size= or keep=."
        )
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
        "gap": ranking.gap,
        "winner": ranking.winner,
        "rows": len(listed),
        "shown": FIRST_ROWS if is_long else len(listed),
    }
    table = partial(rows, FIRST_ROWS if is_long else None)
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
