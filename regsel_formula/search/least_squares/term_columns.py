"""A problem's terms and columns, as the branch and bound sees them."""

from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Bools, Floats, Ints, echelon
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.search.problem import Problem

# Bounds count a column as aliased only if this little of it is left: a near miss may matter to some model.
EXACT_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class TermColumns:
    """The columns that can add rank, term by term, with the intercept taken out.

    The tree tells models apart by size: the sum of their terms' weights. That is the rank where nothing
    is aliased, or the number of terms where only this matters.

    Attributes:
        columns: Their places in the triangle, the response's last.
        matrix: Those columns in echelon form, the response scaled by `unit`.
        spans: Which columns add rank to those before them, by EXACT_TOLERANCE.
        start: Term t has the columns from start[t] to start[t + 1].
        unit: The sum of squares that is 1 here.
        least_rank: What each term is sure to add to a model that has no idle term.
        must_add: The terms that are idle wherever they add no rank.
    """

    columns: Ints
    matrix: Floats
    spans: Bools
    start: Ints
    unit: float
    needs: Bools
    least_rank: Ints
    must_add: Bools
    weight: Ints

    @property
    def widths(self) -> Ints:
        return np.diff(self.start)

    @property
    def is_idle(self) -> Bools:
        is_idle: Bools = self.must_add & (self.widths == 0)
        return is_idle


def lay_out(problem: Problem, candidates: CandidateColumns, by_rank: bool) -> TermColumns:
    intercept = int(problem.context.intercept)
    blocks = list(candidates.term_columns)
    if problem.context.full_rank < candidates.matrix.shape[1] - 2 + intercept:
        blocks = [_live_columns(problem, candidates, term) for term in range(len(blocks))]
    columns = np.concatenate([*blocks, [-1]])
    start = np.cumsum([0, *map(len, blocks)])
    unit = max(problem.context.null_deviance, problem.context.floor)
    matrix, spans = _exact_echelon(candidates.matrix[intercept:, columns])
    matrix[:, -1] /= np.sqrt(unit)

    # A column adds at least as much to some of the earlier columns as it does to all of them.
    is_sure = spans.copy()
    is_sure[spans] = np.abs(matrix[np.arange(spans.sum()), np.flatnonzero(spans)]) > 1.01 * RANK_TOLERANCE
    least_rank = np.diff(np.append(0, np.cumsum(is_sure))[start])
    needs = problem.members(*problem.needs)
    must_add = (
        ~needs.any(axis=0) & ~problem.members(problem.keep)[0] & (problem.min_size <= len(problem.keep))
    )
    least_rank = np.maximum(least_rank, must_add)

    is_sized = problem.min_size > len(problem.keep)
    by_terms = is_sized and not (least_rank.all() and (by_rank or problem.criterion.penalizes))
    by_terms |= not by_rank and not problem.criterion.penalizes
    weight = np.ones_like(least_rank) if by_terms else least_rank
    return TermColumns(columns, matrix, spans, start, unit, needs, least_rank, must_add, weight)


def _exact_echelon(matrix: Floats) -> tuple[Floats, Bools]:
    return echelon(matrix, EXACT_TOLERANCE / RANK_TOLERANCE, matrix.shape[1] - 1)


def _live_columns(problem: Problem, candidates: CandidateColumns, term: int) -> Ints:
    """A term's columns, less those that are aliased in every model that holds it, as for an empty cell."""
    block = candidates.term_columns[term]
    company = problem.needs[term] if term in problem.keep else problem.needs[term] | problem.keep
    if not company and len(block) < 2:
        return block
    before = candidates.columns(company)
    spans = _exact_echelon(candidates.matrix[:, np.concatenate([before, block, [-1]])])[1]
    return block[spans[len(before) :]]
