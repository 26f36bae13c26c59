"""Branch and bound in NumPy, for searches that are over before numba could be imported.

The terms are decided in order of importance, for a whole batch of nodes at once. Each node carries the triangular
factor of the undecided columns and the response, with its chosen columns projected out. To take a term is to cut off
the triangle's first rows and columns; to leave it out is to cut off the columns and factor the rest again. The last
cell is the residual length of the node's largest model, and so bounds all its models. Those with only one or two more
columns have a sharper bound, as all such columns and pairs can be tried at once.
"""

from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Bools, Floats, Ints, lengths, upper_factor
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.allowance import Allowance
from regsel_formula.search.budget import Budget
from regsel_formula.search.least_squares.term_columns import TermColumns, term_columns
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist

_BATCH_CELLS = 2**17
# Rounding moves a residual length by less than this share of the response's, even at the largest coefficients.
_SLACK = 100 * float(np.finfo(np.float64).eps) / RANK_TOLERANCE
# In the units of a `Budget`: a batch, a node, and a cell that is factored, scanned for pairs or fitted.
_BATCH_WORK, _NODE_WORK, _CELL_WORK, _PAIR_WORK, _FIT_WORK = 1.5e5, 1000, 10, 5, 30
# Far above the rounding of a correlation.
_BLUR = 1e-11


class _Branches(NamedTuple):
    """`members` has the terms chosen so far, and `triangles` is (nodes, columns, columns)."""

    members: Bools
    triangles: Floats

    def take(self, rows: Bools | slice) -> _Branches:
        return _Branches(self.members[rows], self.triangles[rows])


def search(shortlist: Shortlist, candidates: CandidateColumns, budget: Budget) -> None:
    """Offer the shortlist every model that could join it, unless that takes more than the budget."""
    problem, intercept = shortlist.problem, int(shortlist.problem.context.intercept)
    budget.spend(1e6 + 4 * candidates.matrix.shape[1] ** 3)
    terms, widths = (
        term_columns(problem, candidates, shortlist.by_rank),
        np.array(problem.scorer.widths, np.intp),
    )
    allowance = Allowance(shortlist, int(np.maximum(widths - terms.least_rank, 0).sum()))
    order = _by_importance(problem, terms)
    slack = _SLACK * np.sqrt(terms.unit) * lengths(terms.matrix).max(initial=1)

    is_kept = problem.members(problem.keep)

    is_full_rank = problem.context.full_rank == widths.sum() + intercept

    def is_open(members: Bools, length: Floats, to_come: Ints, more: int = 0) -> Bools:
        """Whether these models could join, with terms to come that add so much rank or more, at this length."""
        size, least_rank = members.sum(axis=1), members @ terms.least_rank + intercept + more
        limits = allowance.limits(least_rank, members @ widths + widths[to_come].sum() + intercept, size)
        is_sized = (size <= problem.max_size) & (size + len(to_come) >= problem.min_size)
        return np.asarray(is_sized & (allowance.level(np.maximum(length - slack, 0) ** 2) <= limits))

    def could_grow(nodes: _Branches, to_come: Ints) -> Bools:
        """Whether a model with more than the node's chosen terms could join. That with just those has been offered."""
        largest = np.abs(nodes.triangles[:, -1, -1])
        if not is_full_rank or not np.array_equal(terms.least_rank, widths) or not widths.all():
            return is_open(nodes.members, largest, to_come)
        could = is_open(nodes.members, largest, to_come, 3)
        rows = np.flatnonzero(is_open(nodes.members, largest, to_come, 1) > could)
        if len(rows) and len(to_come):
            budget.spend(_BATCH_WORK / 2 + _PAIR_WORK * len(rows) * nodes.triangles[0].size)
            for more, length in enumerate(_least_lengths(nodes.triangles[rows]), 1):
                could[rows] |= is_open(nodes.members[rows], np.fmax(length, largest[rows]), to_come, more)
        return could

    def offer(members: Bools, length: Floats | None = None) -> None:
        """Where some columns are aliased, only a fit gives a model's rank and SSE."""
        size, rank = members.sum(axis=1), members @ widths + intercept
        is_allowed = (
            (size >= problem.min_size) & (size <= problem.max_size) & (members >= is_kept).all(axis=1)
        )
        if not is_allowed.any():
            return
        budget.spend(_BATCH_WORK)
        if length is None or not is_full_rank:
            budget.spend(_BATCH_WORK + _FIT_WORK * len(candidates.matrix) * float(rank[is_allowed].sum()))
            models = problem.scorer.fit(members[is_allowed])
        else:
            models = Subsets(members, length**2, rank, length**2)[is_allowed]
        shortlist.offer(models[models.rank <= problem.max_rank])
        allowance.follow()

    # The first terms of the order, few or many, give every rank a first cutoff.
    nested = np.tri(len(order) + 1, len(order), -1, dtype=bool)[:, np.argsort(order)]
    offer(nested if np.isinf(shortlist.cutoff).any() else nested[:1])
    columns = np.concatenate([*(terms.columns[terms.start[t] : terms.start[t + 1]] for t in order), [-1]])
    square = np.vstack([candidates.matrix[intercept:, columns], np.zeros((len(columns), len(columns)))])
    waiting = [(0, _Branches(nested[:1], upper_factor(square[None])))]
    while waiting:
        place, nodes = waiting.pop()
        nodes = nodes.take(could_grow(nodes, order[place:]))
        if nodes.triangles.size > _BATCH_CELLS and (half := len(nodes.members) // 2):
            waiting += [(place, nodes.take(slice(half, None))), (place, nodes.take(slice(half)))]
        elif len(nodes.members) and place < len(order):
            budget.spend(_BATCH_WORK + _NODE_WORK * len(nodes.members) + _CELL_WORK * nodes.triangles.size)
            grown, without = _split(problem, nodes, int(order[place]), int(terms.widths[order[place]]))
            length = lengths(grown.triangles[:, :, -1].T)
            could_join = is_open(grown.members, length, order[:0])
            offer(grown.members[could_join], length[could_join])
            waiting.append(
                (place + 1, _Branches._make(map(np.concatenate, zip(grown, without, strict=True))))
            )


def _least_lengths(triangles: Floats) -> Floats:
    """(2, nodes): bounds on the residual length with any one more column, and with any two."""
    norms = np.sqrt(np.einsum("nij,nij->nj", triangles, triangles))
    unit = triangles / np.maximum(norms, 1e-150)[:, None]
    cosines = unit.swapaxes(1, 2) @ unit
    among, along = cosines[:, :-1, :-1], cosines[:, -1, :-1]
    np.einsum("nii->ni", among)[:] = 0
    # What column j explains once i is in. A column with itself counts for nothing.
    second = (np.abs(along[:, None] - among * along[:, :, None]) + _BLUR) ** 2
    second /= np.maximum(1 - _BLUR - among * among, 1e-100)
    np.einsum("nii->ni", second)[:] = 0
    explained = np.array([(along**2).max(axis=1), (along**2 + second.max(axis=2)).max(axis=1)])
    return np.asarray(norms[:, -1] * np.sqrt(np.maximum(1 - _BLUR - explained, 0)))


def _split(problem: Problem, nodes: _Branches, term: int, width: int) -> tuple[_Branches, _Branches]:
    """The nodes that can take the next term, with it; and those that can do without it."""
    grown = _Branches(nodes.members, nodes.triangles[:, width:, width:])
    grown = grown.take(np.asarray(nodes.members[:, list(problem.needs[term])].all(axis=1)))
    grown.members[:, term] = True
    others = nodes.take(slice(0 if term in problem.keep else None))
    return grown, _Branches(others.members, upper_factor(others.triangles[:, :, width:]))


def _by_importance(problem: Problem, terms: TermColumns) -> Ints:
    """Backward elimination, reversed, so that a term follows those it needs. A ridge lets it pass aliased columns."""
    x, y = terms.matrix[:, :-1], terms.matrix[:, -1]
    x = x / np.maximum(lengths(x), RANK_TOLERANCE)
    inverse = np.linalg.inv(x.T @ x + 1e-6 * np.eye(x.shape[1]))
    coef, present, leaving = inverse @ (y @ x), np.ones(problem.n_terms, dtype=bool), []
    is_kept = problem.members(problem.keep)[0]
    while present.any():
        costs = np.bincount(terms.owner, coef**2 / np.maximum(inverse.diagonal(), 1e-30), problem.n_terms)
        free = np.flatnonzero(present > terms.needed_by[:, present].any(axis=1))
        term = free[np.lexsort((costs[free] / np.maximum(terms.widths[free], 1), is_kept[free]))[0]]
        for column in range(terms.start[term], terms.start[term + 1]):
            row = inverse[column] / inverse[column, column]
            coef, inverse = coef - coef[column] * row, inverse - np.outer(inverse[column], row)
        present[term] = False
        leaving.append(term)
    return np.array(leaving[::-1], np.intp)
