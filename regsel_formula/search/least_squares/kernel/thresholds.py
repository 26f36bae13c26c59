"""The thresholds: for each dimension, the SSE that a model must get below to join the shortlist.

They are all that the tree knows of a criterion, of `top`, and of whether models compete only within a rank.
"""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.search.least_squares.relaxation import RoundingMargin
from regsel_formula.search.least_squares.term_columns import TermColumns
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist
from regsel_formula.search.ties import TIE


class Thresholds(NamedTuple):
    """The thresholds and what they follow from. Threads share them without a lock, as any value written is valid.

    Every criterion orders models as some *linear loss* slope * SSE + offset does. For one by likelihood,
    such as AIC, that is SSE * exp(penalty / n).

    Attributes:
        sse: By dimension, the threshold. Negative where no model can qualify.
        cutoff: By rank, the linear loss that a model must reach.
        slope, offset: By rank and number of terms. The last column holds the least of each row.
        ranks: By dimension, the least and the greatest rank that a model may have.
        incumbents: By rank, the terms of the model that sets the cutoff.
        tied_rank: By dimension, the rank whose incumbent fits exactly, and so can only be tied; or -1.
        by_rank: Whether a model competes only with those of its own rank.
        floor: The SSE at and below which a fit is exact.
    """

    sse: Floats
    cutoff: Floats
    slope: Floats
    offset: Floats
    ranks: Ints
    incumbents: Bools
    tied_rank: Ints
    by_rank: bool
    floor: float
    margin: RoundingMargin


@inlined
def _with_margin(margin: RoundingMargin, sse: float) -> float:
    root = np.sqrt(sse + margin.of_excess * max(sse - margin.full_sse, 0.0))
    root = root * (1 + margin.of_root) + margin.on_root
    return float(root * root + margin.on_square)


@compiled
def threshold_for(thresholds: Thresholds, rank: int, n_terms: int) -> float:
    """The threshold of one rank and number of terms, raised so that ties and rounding errors pass."""
    cutoff = thresholds.cutoff[rank]
    if cutoff == np.inf:
        return np.inf
    sse = (cutoff - thresholds.offset[rank, n_terms]) / thresholds.slope[rank, n_terms] * (1 + 2 * TIE)
    return _with_margin(thresholds.margin, sse) if sse >= thresholds.floor else -1.0


@compiled
def refresh_thresholds(thresholds: Thresholds) -> None:
    """Give each dimension the most lenient threshold of the ranks that it may have."""
    for dim in range(len(thresholds.sse)):
        highest = -1.0
        for rank in range(thresholds.ranks[dim, 0], thresholds.ranks[dim, 1] + 1):
            highest = max(highest, threshold_for(thresholds, rank, thresholds.slope.shape[1] - 1))
        thresholds.sse[dim] = highest


@compiled
def lower_thresholds(
    thresholds: Thresholds, best_losses: Floats, sse: float, rank: int, n_terms: int
) -> None:
    """Sort a new model's linear loss into a thread's `top` best. The last of those is a cutoff for all threads."""
    row, place = rank * thresholds.by_rank, best_losses.shape[1] - 1
    sse = max(_with_margin(thresholds.margin, sse), thresholds.floor)
    loss = thresholds.slope[rank, n_terms] * sse + thresholds.offset[rank, n_terms]
    if place < 0 or not loss < best_losses[row, place]:
        return
    for known in range(place):
        if best_losses[row, known] == loss:  # perhaps the same model again
            return
    while place and best_losses[row, place - 1] > loss:
        best_losses[row, place] = best_losses[row, place - 1]
        place -= 1
    best_losses[row, place] = loss
    for other in range(len(thresholds.cutoff)):
        if other == rank or not thresholds.by_rank:
            thresholds.cutoff[other] = min(thresholds.cutoff[other], best_losses[row, -1])
    refresh_thresholds(thresholds)


def follow_shortlist(thresholds: Thresholds, shortlist: Shortlist, unit: float) -> None:
    """Lower the cutoffs to the shortlist's. No thread may be running."""
    problem, models = shortlist.problem, shortlist.models
    intercept, n = int(problem.context.intercept), problem.context.n
    ranks = slice(intercept, intercept + len(thresholds.cutoff))
    cutoff, last = shortlist.cutoff[ranks], shortlist.last[ranks]
    if problem.criterion.by_likelihood:
        cutoff = np.exp(cutoff / n) * (n / unit)
    np.minimum(thresholds.cutoff, cutoff, out=thresholds.cutoff)
    if not (models.error <= problem.context.floor).any():
        return

    # Exact fits all tie, so no bound on SSE tells them apart. Fewer coefficients win, and then earlier terms.
    exact_loss = thresholds.slope[:, -1] * thresholds.floor * (1 + TIE / 4) + thresholds.offset[:, -1]
    can_only_tie = (last >= 0) & (cutoff <= exact_loss)
    extra_rank = np.arange(len(cutoff)) + intercept - models.rank[last]
    thresholds.cutoff[can_only_tie & (extra_rank > 0)] = -np.inf
    thresholds.incumbents[:] = models.members[last]
    for dim, (least, most) in enumerate(thresholds.ranks):
        open_ranks = least + np.flatnonzero(thresholds.cutoff[least : most + 1] > -np.inf)
        is_tied = len(open_ranks) == 1 and can_only_tie[open_ranks[0]] and not extra_rank[open_ranks[0]]
        thresholds.tied_rank[dim] = open_ranks[0] if is_tied else -1


def new_thresholds(problem: Problem, terms: TermColumns, margin: RoundingMargin, by_rank: bool) -> Thresholds:
    """Thresholds that any admissible model passes."""
    criterion, context, n_ranks = problem.criterion, problem.context, terms.max_rank + 1
    rank, n_terms = np.arange(n_ranks)[:, None], np.arange(terms.max_size + 1)
    slope, offset = np.zeros((2, n_ranks, terms.max_size + 2))
    with np.errstate(all="ignore"):
        penalty = criterion.penalty(context, rank + context.intercept, n_terms)
        if criterion.by_likelihood:
            slope[:, :-1] = np.exp(penalty / context.n)
        else:
            slope[:, :-1] = criterion.slope(context, rank + context.intercept, n_terms) * terms.unit
            offset[:, :-1] = penalty

    # For each number of terms, the least and the greatest rank.
    least = np.cumsum([0, *np.sort(terms.least_rank)[: terms.max_size]])
    most = np.cumsum([0, *_largest(terms.widths, terms.max_size)])
    most[: terms.min_size] = -1
    is_possible = (least <= rank) & (rank <= most)
    for table in slope, offset:
        table[:, -1] = table[:, :-1].min(axis=1, where=is_possible, initial=np.inf)
    # A rank that no model has would keep an infinite threshold, and then nothing could be pruned.
    is_attained = is_possible.any(axis=1)
    if np.array_equal(terms.least_rank, terms.widths):
        is_attained &= _attainable_ranks(problem, terms.widths, n_ranks)

    # Those are also the ranks of each dimension, unless a dimension is a least rank and not a number of terms.
    if np.array_equal(terms.dim, terms.least_rank):
        least = np.arange(min(terms.max_rank, int(_largest(terms.dim, terms.max_size).sum())) + 1)
        most = least + _largest(np.maximum(terms.widths - terms.least_rank, 0), terms.max_size).sum()
    return Thresholds(
        sse=np.zeros(len(least)),
        cutoff=np.where(is_attained, np.inf, -np.inf),
        slope=slope,
        offset=offset,
        ranks=np.column_stack([least, np.minimum(most, terms.max_rank)]),
        incumbents=np.zeros((n_ranks, problem.n_terms), dtype=bool),
        tied_rank=np.full(len(least), -1),
        by_rank=by_rank,
        floor=context.floor / terms.unit,
        margin=RoundingMargin(*map(float, margin)),
    )


def _largest(values: Ints, count: int) -> Ints:
    return np.sort(values)[::-1][:count]


def _attainable_ranks(problem: Problem, widths: Ints, count: int) -> Bools:
    """Which totals below `count` the terms' widths can make. Factors of three levels make no odd one."""
    is_kept = problem.members(problem.keep)[0]
    n_free, most = int((~is_kept).sum()), problem.max_size - len(problem.keep)
    is_limited = bool(widths.max(initial=0) > 1) and (problem.min_size > len(problem.keep) or most < n_free)
    # Sets of totals, as the bits of integers: one set for each number of free terms if that is limited.
    by_terms = [1 << int(widths[is_kept].sum())] + [0] * (min(most, n_free) * is_limited)
    for width in widths[~is_kept].tolist():
        grown = [bits << width for bits in by_terms]
        by_terms = [a | b for a, b in zip(by_terms, [0] * is_limited + grown, strict=False)]
    totals = reduce(or_, by_terms[max(problem.min_size - len(problem.keep), 0) * is_limited :], 0)
    return np.array([totals >> total & 1 for total in range(count)], dtype=bool)
