"""A stack of stepping searches in least squares, each on its own rows: the samples, folds or groups of one formula.

Each search holds a vector for every column. For one outside the model, and for the response, that is its residual.
For one inside, it is the direction that only this column supplies. Either way a move changes SSE by the response's
part along its columns' vectors. This is the sweep operator in square-root form, so X'X is never formed.
"""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, upper_factor
from regsel_formula.models.criteria import CriterionContext
from regsel_formula.models.ftest import log_p_of_moves
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.problem import Problem
from regsel_formula.search.stack import Losses, Moves, SearchStack
from regsel_formula.search.ties import TIE

# Past this, a search by itself spends little of its time in Python.
_MOST_COLUMNS = 128
# The share of each column, and of the response, that the others must leave unexplained. Sweeps then err by less
# than a tie, and no model has an aliased column.
_LEAST_LEFT = 1e-3


def shape_of(problem: Problem) -> Hashable | None:
    """Equal for problems that differ only in their rows. None for one that cannot be stacked."""
    scorer, criterion, context = problem.scorer, problem.criterion, problem.context
    if not isinstance(scorer, LeastSquaresScorer) or criterion.predicts or not all(scorer.widths):
        return None
    count = sum(scorer.widths)
    if not 0 < count <= min(_MOST_COLUMNS, problem.max_rank - context.intercept):
        return None
    if context.full_deviance <= context.floor or (scorer.robust and criterion.error_kind == "test"):
        return None
    rules = problem.needs, problem.keep, problem.min_size, problem.max_size
    return criterion.name, rules, tuple(scorer.widths), scorer.candidates.rfactor.r.shape


def stack_up(problems: Sequence[Problem]) -> tuple[Bools, Sweeps | None]:
    """Which of these problems of one shape are far enough from collinear, and a stack of those."""
    matrices = np.array([problem.scorer.candidates.matrix for problem in problems])  # type: ignore[attr-defined]
    r = upper_factor(matrices[:, int(problems[0].context.intercept) :, 1:])
    # Every column but the response has been scaled, to a length of at least 1 unless it is only rounding.
    length = np.sqrt(np.einsum("sij,sij->sj", r, r))
    length[:, :-1] = np.maximum(length[:, :-1], 1)
    is_sound = (np.abs(r.diagonal(axis1=1, axis2=2)) > _LEAST_LEFT * length).all(axis=1)
    inverse = np.linalg.inv(r[is_sound])
    is_far = (_squares(inverse) * length[is_sound] ** 2).max(axis=1) < _LEAST_LEFT**-2
    is_sound[is_sound] = is_far
    sound = list(compress(problems, is_sound))
    return is_sound, Sweeps(sound, r[is_sound], inverse[is_far]) if sound else None


class Sweeps(SearchStack):
    """Searches whose models all have full rank. `r` holds each one's triangle of [X y], without the intercept."""

    def __init__(self, problems: Sequence[Problem], r: Floats, inverse: Floats) -> None:
        self._problem, self.context = problems[0], CriterionContext.stacked([p.context for p in problems])
        self._widths = np.array(self._problem.scorer.widths)
        self._first_column = np.cumsum(self._widths) - self._widths
        self._columns, self._inverse = np.ascontiguousarray(r.swapaxes(1, 2)), inverse

    def __len__(self) -> int:
        return len(self._columns)

    def begin(self, members: Bools) -> Subsets:
        is_nearly_full = members.mean() > 0.5
        self._inside = np.zeros(self._columns.shape[:2], dtype=bool)
        self._inside[:, :-1], self._vectors = is_nearly_full, self._columns.copy()
        if is_nearly_full:
            self._vectors[:, :-1, :-1], self._vectors[:, -1, :-1] = self._inverse[:, :-1, :-1], 0
        self._sweep_to(members)
        return Subsets(members, self._sse, self._rank, self._sse.copy())

    def go_to(self, models: Subsets) -> bool:
        self._sweep_to(models.members)
        return True

    def moves(self, allowed: Bools, adding: bool) -> Moves:
        """Of the moves of one column, only those that may tie for the best."""
        vectors, sign = self._vectors, -1 if adding else 1
        response = (vectors if adding else self._columns)[:, -1]
        change = _products(vectors, response) ** 2 / self._lengths_squared
        after = self._sse[:, None] + sign * change[:, self._first_column]
        is_simple = allowed & (self._widths == 1)
        if adding and self._problem.has_needs:
            is_simple &= self._problem.entering(self._members) == 1
        least = np.where(is_simple, after, np.inf).min(axis=1, keepdims=True)
        search, term = np.where(is_simple, after <= least * (1 + 2 * TIE), allowed).nonzero()
        size, df, deviance = np.ones(len(term), np.intp), np.ones(len(term), np.intp), after[search, term]
        if len(larger := np.flatnonzero(~is_simple[search, term])):
            before = self._members[search[larger]]
            moving = before ^ self._problem.moved(before, term[larger])
            size[larger], df[larger] = moving.sum(axis=1), moving @ self._widths
            change = self._along(search[larger], moving.repeat(self._widths, axis=1), response)
            deviance[larger] = self._sse[search[larger]] + sign * change
        return Moves(search, term, size, df, deviance)

    def errors(self, moves: Moves, adding: bool, losses: Losses) -> tuple[Floats, Floats, Floats]:
        return moves.deviance, moves.deviance, np.zeros(len(moves.term))

    def log_p_values(self, moves: Moves, adding: bool, deviances: Floats) -> Floats:
        df_resid = (self.context.n - self._rank)[moves.search]
        return log_p_of_moves(self._sse[moves.search], deviances, moves.df, df_resid, adding)

    def _along(self, search: Ints, columns: Bools, response: Floats) -> Floats:
        """For each move, the sum of squares of its search's response along its columns' vectors."""
        counts, squares = columns.sum(axis=1), np.empty(len(search))
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            own = self._vectors[search[alike, None], columns[alike].nonzero()[1].reshape(-1, count)]
            r = upper_factor(np.concatenate([own, response[search[alike], None]], axis=1).swapaxes(1, 2))
            squares[alike] = (r[:, :-1, -1] ** 2).sum(axis=1)
        return squares

    def _sweep_to(self, members: Bools) -> None:
        wanted = members.repeat(self._widths, axis=1)
        while (differs := wanted != self._inside[:, :-1]).any():
            self._sweep(differs.argmax(axis=1), np.asarray(differs.any(axis=1)))
        self._members, self._lengths_squared = members, _squares(self._vectors)
        self._sse, self._rank = (
            self._lengths_squared[:, -1].copy(),
            wanted.sum(axis=1) + self.context.intercept,
        )

    def _sweep(self, column: Ints, is_moving: Bools) -> None:
        """In each search that is moving, this column changes sides."""
        vectors, each = self._vectors, np.arange(len(column))
        own, leaves = vectors[each, column], self._inside[each, column, None]
        new = own * (is_moving / np.einsum("si,si->s", own, own))[:, None]
        across = np.where(
            leaves, -_products(self._columns, own), _products(vectors, self._columns[each, column])
        )
        vectors -= np.einsum(
            "sj,si->sji", np.where(self._inside == leaves, _products(vectors, own), across), new
        )
        vectors[each[is_moving], column[is_moving]] = new[is_moving]
        self._inside[each, column] ^= is_moving


def _products(vectors: Floats, other: Floats) -> Floats:
    """(searches, vectors): the inner product of each with its search's `other`."""
    return np.asarray(vectors @ other[:, :, None])[:, :, 0]


def _squares(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("sji,sji->sj", vectors, vectors))
