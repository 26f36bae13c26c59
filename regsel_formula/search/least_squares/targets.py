"""Turns a criterion and a shortlist into the kernel's bars."""

from functools import reduce
from operator import or_

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.search.least_squares.kernel.bars import Bars
from regsel_formula.search.least_squares.relaxation import Margin
from regsel_formula.search.least_squares.term_columns import TermColumns
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist
from regsel_formula.search.ties import TIE


def new_bars(problem: Problem, layout: TermColumns, margin: Margin, by_rank: bool) -> Bars:
    """With nothing to beat yet."""
    criterion, context, intercept = problem.criterion, problem.context, int(problem.context.intercept)
    most_terms = min(problem.max_size, len(layout.weight))
    n_ranks = min(problem.max_rank - intercept, int(layout.spans.sum())) + 1
    ranks = _ranks_by_size(problem, layout, n_ranks - 1)

    rank, n_terms = np.arange(n_ranks)[:, None], np.arange(most_terms + 1)
    slope, offset = np.zeros((2, n_ranks, most_terms + 2))
    with np.errstate(all="ignore"):
        penalty = criterion.penalty(context, rank + intercept, n_terms)
        if criterion.by_likelihood:
            slope[:, :-1] = np.exp(penalty / context.n)
        else:
            slope[:, :-1] = criterion.slope(context, rank + intercept, n_terms) * layout.unit
            offset[:, :-1] = penalty
    least, most = _totals(layout.least_rank, most_terms)[0], _totals(layout.widths, most_terms)[1]
    is_possible = (least <= rank) & (rank <= most) & (n_terms >= problem.min_size)
    for table in slope, offset:
        table[:, -1] = table[:, :-1].min(axis=1, where=is_possible, initial=np.inf)

    is_reached = is_possible.any(axis=1)
    if np.array_equal(layout.least_rank, layout.widths):
        is_reached &= _sums(problem, layout.widths, n_ranks)
    return Bars(
        bar=np.zeros(len(ranks)),
        limit=np.where(is_reached, np.inf, -np.inf),
        slope=slope,
        offset=offset,
        ranks=ranks,
        rival=np.full(len(ranks), -1),
        rivals=np.zeros((n_ranks, len(layout.weight)), dtype=bool),
        by_rank=by_rank,
        floor=context.floor / layout.unit,
        margin=Margin(*map(float, margin)),
    )


def follow(bars: Bars, shortlist: Shortlist, unit: float) -> None:
    """Lower the limits to the shortlist's cutoffs. No thread may be running."""
    problem, models = shortlist.problem, shortlist.models
    intercept, n = int(problem.context.intercept), problem.context.n
    ranks = slice(intercept, intercept + len(bars.limit))
    cutoff, last = shortlist.cutoff[ranks], shortlist.last[ranks]
    limit: Floats = np.exp(cutoff / n) * (n / unit) if problem.criterion.by_likelihood else cutoff
    np.minimum(bars.limit, limit, out=bars.limit)
    if not (models.error <= problem.context.floor).any():
        return

    # Exact fits all tie, so they must be told apart by the rules for ties: no bound on SSE can.
    can_only_tie = (last >= 0) & (
        limit <= bars.slope[:, -1] * bars.floor * (1 + TIE / 4) + bars.offset[:, -1]
    )
    excess = np.arange(len(limit)) + intercept - models.rank[last]
    bars.limit[can_only_tie & (excess > 0)] = -np.inf
    bars.rivals[:] = models.members[last]
    for size, (least, most) in enumerate(bars.ranks):
        alive = least + np.flatnonzero(bars.limit[least : most + 1] > -np.inf)
        has_rival = len(alive) == 1 and can_only_tie[alive[0]] and not excess[alive[0]]
        bars.rival[size] = alive[0] if has_rival else -1


def _ranks_by_size(problem: Problem, layout: TermColumns, max_rank: int) -> Ints:
    most_terms = min(problem.max_size, len(layout.weight))
    if np.array_equal(layout.weight, layout.least_rank):
        least = np.arange(min(max_rank, _totals(layout.weight, most_terms)[1][-1]) + 1)
        most = least + _totals(np.maximum(layout.widths - layout.least_rank, 0), most_terms)[1][-1]
    else:
        least, most = _totals(layout.least_rank, most_terms)[0], _totals(layout.widths, most_terms)[1]
        most[: problem.min_size] = -1
    return np.column_stack([least, np.minimum(most, max_rank)])


def _totals(values: Ints, most_terms: int) -> tuple[Ints, Ints]:
    """For each number of terms, the least and the greatest sum of their values."""
    rising = np.sort(values)
    return np.append(0, np.cumsum(rising[:most_terms])), np.append(0, np.cumsum(rising[::-1][:most_terms]))


def _sums(problem: Problem, widths: Ints, count: int) -> Bools:
    """Which totals below `count` the widths can make. Factors of three levels make no odd one."""
    is_kept = problem.members(problem.keep)[0]
    n_free, most = int((~is_kept).sum()), problem.max_size - len(problem.keep)
    is_limited = bool(widths.max(initial=0) > 1) and (problem.min_size > len(problem.keep) or most < n_free)
    by_terms = [1 << int(widths[is_kept].sum())] + [0] * (min(most, n_free) * is_limited)
    for width in widths[~is_kept].tolist():
        grown = [bits << width for bits in by_terms]
        by_terms = [a | b for a, b in zip(by_terms, [0] * is_limited + grown, strict=False)]
    sums = reduce(or_, by_terms[max(problem.min_size - len(problem.keep), 0) * is_limited :], 0)
    return np.array([sums >> total & 1 for total in range(count)], dtype=bool)
