"""Every admissible model with its SSE, in NumPy.

The terms are decided in order, for a whole batch of partial models at once. Each carries the residuals
of the columns still to come, so taking a term is one step of modified Gram-Schmidt, and models with the
same early terms share that work.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Bools, Floats, Ints
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.counting import count_models
from regsel_formula.search.problem import Problem

_BATCH_CELLS = 2**17


class _PartialModels(NamedTuple):
    """Models whose first terms are decided. `members` also holds the later terms that are kept or needed.

    Attributes:
        rest: (models, columns, rows): the residuals of the undecided columns, and of the response.
    """

    members: Bools
    rank: Ints
    rest: Floats

    def take(self, rows: Bools | Ints | slice) -> _PartialModels:
        return _PartialModels(self.members[rows], self.rank[rows], self.rest[rows])


def enumerate_models(problem: Problem, candidates: CandidateColumns) -> Iterator[Subsets]:
    """In batches of bounded size, some of them empty. `error` is the SSE."""
    n_terms, intercept = problem.n_terms, int(problem.context.intercept)
    needs = problem.members(*problem.needs)
    columns = np.append(candidates.columns(range(n_terms))[intercept:], -1)
    rest = candidates.matrix[intercept:].T[columns]
    waiting = [(0, _PartialModels(problem.members(problem.keep), np.array([intercept]), rest[None]))]
    while waiting:
        term, batch = waiting.pop()
        if term == n_terms:
            yield _finish(problem, batch)
            continue
        if batch.rest.size > _BATCH_CELLS and (half := len(batch.rank) // 2):
            waiting += [(term, batch.take(slice(half, None))), (term, batch.take(slice(half)))]
            continue
        width = len(candidates.term_columns[term])
        without = _PartialModels(batch.members, batch.rank, batch.rest[:, width:]).take(
            ~batch.members[:, term]
        )
        grown = _add(batch, term, needs[term], width)
        if problem.max_size < n_terms:
            size = grown.members.sum(axis=1)
            is_full = (size >= problem.max_size) & ~grown.members[:, term + 1 :].any(axis=1)
            yield _finish(problem, grown.take(is_full))
            grown = grown.take(~is_full & (size <= problem.max_size))
        batch = _PartialModels._make(np.concatenate(pair) for pair in zip(grown, without, strict=True))
        if problem.min_size or problem.max_rank < len(columns):
            batch = batch.take(_can_finish(problem, batch, term + 1, needs))
        if len(batch.rank):
            waiting.append((term + 1, batch))


def enumeration_work(problem: Problem, candidates: CandidateColumns) -> float:
    """In the units of a `Budget`. Each term is added to about twice as many partial models as the one before."""
    count, _ = count_models(problem.needs, problem.keep, problem.min_size, problem.max_size)
    widths = np.array(problem.scorer.widths[::-1], dtype=float)
    cells = widths * (np.cumsum(widths) - widths / 2 + 2) * len(candidates.matrix)
    return float(count * (300 + 3 * cells @ 0.5 ** np.arange(1, len(widths) + 1)))


def _add(batch: _PartialModels, term: int, needs: Bools, width: int) -> _PartialModels:
    """Those of the models that can take this term, with it."""
    if needs[:term].any():
        batch = batch.take(np.flatnonzero(batch.members[:, np.flatnonzero(needs[:term])].all(axis=1)))
    members, rank, rest = batch
    members = members | needs
    members[:, term] = True
    for _ in range(width):
        column, rest = rest[:, 0], rest[:, 1:]
        square = np.einsum("mr,mr->m", column, column)
        adds = square > RANK_TOLERANCE**2
        slopes = np.einsum("mcr,mr->mc", rest, column) / np.where(adds, square, np.inf)[:, None]
        rank, rest = rank + adds, rest - np.einsum("mc,mr->mcr", slopes, column)
    return _PartialModels(members, rank, rest)


def _can_finish(problem: Problem, batch: _PartialModels, decided: int, needs: Bools) -> Bools:
    possible: Bools = batch.rank <= problem.max_rank
    if problem.min_size:
        chosen = batch.members[:, :decided]
        needed = np.flatnonzero(needs[decided:, :decided].any(axis=0))
        lacking = (~chosen[:, needed]).astype(np.float32) @ needs[decided:, needed].T
        possible &= chosen.sum(axis=1) + (lacking == 0).sum(axis=1) >= problem.min_size
    return possible


def _finish(problem: Problem, batch: _PartialModels) -> Subsets:
    sse = np.einsum("mr,mr->m", batch.rest[:, -1], batch.rest[:, -1])
    size = batch.members.sum(axis=1)
    fits = (batch.rank <= problem.max_rank) & (problem.min_size <= size) & (size <= problem.max_size)
    return Subsets(batch.members, sse, batch.rank, sse)[fits]
