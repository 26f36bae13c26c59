"""A problem's terms and columns as plain arrays, for the compiled branch and bound."""

from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Bools, Floats, Ints, echelon
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.search.problem import Problem

# Bounds count a column as aliased only if this little of it is left: a near miss may matter to some model.
EXACT_TOLERANCE = 1e-11


class TermColumns(NamedTuple):
    """The candidate terms and their columns. The intercept is taken out, and no rank counts it.

    The tree groups models by *dimension*, the sum of their terms' dimensions. It is a stand-in for the rank
    that is known without a fit, and equals it where nothing is aliased. Where only the number of terms
    matters, as for the least SSE of a given size, every term has dimension 1.

    Attributes:
        columns: Their places in the R factor, the response's last.
        matrix: Those columns in echelon form. The response is scaled so that an SSE of `unit` becomes 1.
        adds_rank: Whether each column adds rank to those before it, by EXACT_TOLERANCE.
        start, owner: Term t has the columns from start[t] to start[t + 1], and is their owner.
        needed_by: [a, b] is whether the hierarchy allows b only with a. `is_needed[a]` is whether any b does.
        must_add_rank: Whether a term is redundant in any model to which it adds no rank.
        least_rank: What each term is sure to add to a model that has no redundant term.
        least_dim, most_dim: Of the dimensions of the terms that a model may have or lack.
        is_simple: Whether a term is one column, of dimension 1.
        min_size, max_size, max_rank: As in Problem, but no more than the terms allow.
    """

    columns: Ints
    matrix: Floats
    unit: float
    adds_rank: Bools
    start: Ints
    owner: Ints
    needed_by: Bools
    is_needed: Bools
    must_add_rank: Bools
    least_rank: Ints
    dim: Ints
    least_dim: int
    most_dim: int
    is_simple: Bools
    are_all_simple: bool
    min_size: int
    max_size: int
    max_rank: int

    @property
    def widths(self) -> Ints:
        return np.diff(self.start)

    @property
    def is_always_redundant(self) -> Bools:
        return np.asarray(self.must_add_rank & (self.widths == 0))


def term_columns(problem: Problem, candidates: CandidateColumns, by_rank: bool) -> TermColumns:
    intercept, is_kept = int(problem.context.intercept), problem.members(problem.keep)[0]
    blocks = list(candidates.term_columns)
    if problem.context.full_rank < candidates.matrix.shape[1] - 2 + intercept:
        blocks = [_estimable_columns(problem, candidates, term) for term in range(len(blocks))]
    columns, widths = np.concatenate([*blocks, [-1]]), np.array(list(map(len, blocks)), np.intp)
    start = np.append(0, np.cumsum(widths))
    unit = float(max(problem.context.null_deviance, problem.context.floor))
    matrix, adds_rank = _exact_echelon(candidates.matrix[intercept:, columns])
    matrix[:, -1] /= np.sqrt(unit)

    needed_by = np.ascontiguousarray(problem.members(*problem.needs).T)
    is_needed, has_min_size = needed_by.sum(axis=1) > 0, problem.min_size > len(problem.keep)
    must_add_rank = ~is_needed & ~is_kept & (not has_min_size)
    # A column that clearly adds rank to all the earlier columns adds rank to any subset of them.
    is_clear = adds_rank.copy()
    is_clear[adds_rank] = np.abs(matrix[:, :-1][:, adds_rank].diagonal()) > 1.01 * RANK_TOLERANCE
    least_rank = np.maximum(np.diff(np.append(0, np.cumsum(is_clear))[start]), must_add_rank)

    rank_matters = by_rank or problem.criterion.penalizes
    counts_terms = not rank_matters or (has_min_size and not least_rank.all())
    dim = np.ones_like(least_rank) if counts_terms else least_rank
    optional_dims = dim[~is_kept & ~(must_add_rank & (widths == 0))]
    is_simple = (widths == 1) & (dim == 1)
    return TermColumns(
        columns=columns,
        matrix=np.ascontiguousarray(matrix),
        unit=unit,
        adds_rank=adds_rank,
        start=start,
        owner=np.repeat(np.arange(len(widths)), widths),
        needed_by=needed_by,
        is_needed=is_needed,
        must_add_rank=must_add_rank,
        least_rank=least_rank,
        dim=dim,
        least_dim=int(optional_dims.min(initial=1)),
        most_dim=int(optional_dims.max(initial=0)),
        is_simple=is_simple,
        are_all_simple=bool(is_simple.all()),
        min_size=int(problem.min_size),
        max_size=int(min(problem.max_size, len(widths))),
        max_rank=min(problem.max_rank - intercept, int(adds_rank.sum())),
    )


def _exact_echelon(matrix: Floats) -> tuple[Floats, Bools]:
    return echelon(matrix, EXACT_TOLERANCE / RANK_TOLERANCE, matrix.shape[1] - 1)


def _estimable_columns(problem: Problem, candidates: CandidateColumns, term: int) -> Ints:
    """A term's columns, less those that are aliased in every model that holds it, as for an empty cell."""
    block = candidates.term_columns[term]
    always_with = problem.needs[term] if term in problem.keep else problem.needs[term] | problem.keep
    if not always_with and len(block) < 2:
        return block
    before = candidates.columns(always_with)
    adds_rank = _exact_echelon(candidates.matrix[:, np.concatenate([before, block, [-1]])])[1]
    return block[adds_rank[len(before) :]]
