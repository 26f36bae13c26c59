"""Searches that take their steps together, so that Python's cost for a step is paid once for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, positions
from regsel_formula.models.criteria import CriterionContext
from regsel_formula.models.scorer import Move, Subsets
from regsel_formula.search.problem import Problem

# From the deviances of some moves to (2, moves): each loss, and the least that rounding could make it.
type Losses = Callable[[Floats], Floats]


class Moves(NamedTuple):
    """Moves of a stack's searches, one in each place. A term that enters brings those that it needs.

    Attributes:
        search: Which search could make the move.
        size, df: How many terms move, and how much rank.
        deviance: After the move, or at least a lower bound on that.
    """

    search: Ints
    term: Ints
    size: Ints
    df: Ints
    deviance: Floats

    def take(self, rows: Bools | Ints) -> Moves:
        return Moves._make([field[rows] for field in self])


class SearchStack(ABC):
    """The current models of some searches among the same terms, and the scores of their moves."""

    context: CriterionContext

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def begin(self, members: Bools) -> Subsets:
        """Put each search at its model."""

    @abstractmethod
    def moves(self, allowed: Bools, adding: bool) -> Moves:
        """Those that `allowed` marks, by search and term. Any that cannot be its search's best may be left out."""

    @abstractmethod
    def errors(self, moves: Moves, adding: bool, losses: Losses) -> tuple[Floats, Floats, Floats]:
        """Each move's deviance, its error, and where that is infinite, how much cannot be predicted."""

    @abstractmethod
    def log_p_values(self, moves: Moves, adding: bool, deviances: Floats) -> Floats:
        """As `Neighborhood.log_p_values`."""

    @abstractmethod
    def go_to(self, models: Subsets) -> Bools | bool:
        """Put each search at this model, at most one move away. Gives which of them are worth going on with."""


class SingleSearch(SearchStack):
    """A stack of one: the search on the problem's own data, which any scorer can serve."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self.context = problem, problem.context

    def __len__(self) -> int:
        return 1

    def begin(self, members: Bools) -> Subsets:
        self._terms, criterion = frozenset(positions(members)), self._problem.criterion
        self._neighborhood = self._problem.scorer.neighborhood(self._terms)
        rank, deviance = (np.array([value]) for value in self._neighborhood.current)
        self._rank, error = rank, deviance
        if criterion.predicts:
            error = self._neighborhood.prediction_errors([()], True, rank, criterion.error_kind)[0]
        return Subsets(members, deviance, rank, error)

    def moves(self, allowed: Bools, adding: bool) -> Moves:
        search, terms = allowed.nonzero()
        moves = self._listed(terms)
        counts = np.fromiter(map(len, moves), np.intp, len(moves))
        return Moves(search, terms, counts, *self._neighborhood.deviances(moves, adding))

    def errors(self, moves: Moves, adding: bool, losses: Losses) -> tuple[Floats, Floats, Floats]:
        criterion, around, listed = self._problem.criterion, self._neighborhood, self._listed(moves.term)
        by_test = criterion.error_kind == "test"
        is_bounded = around.tests_follow_deviance(adding) if by_test else not criterion.predicts
        deviance = around.settle(listed, adding, moves.deviance, losses if is_bounded else None)
        if not criterion.predicts:
            return deviance, deviance, np.zeros(len(deviance))
        ranks = self._rank + (moves.df if adding else -moves.df)
        error, unpredictable = around.prediction_errors(listed, adding, ranks, criterion.error_kind)
        return deviance, error, unpredictable

    def log_p_values(self, moves: Moves, adding: bool, deviances: Floats) -> Floats:
        return self._neighborhood.log_p_values(self._listed(moves.term), adding, moves.df, deviances)

    def go_to(self, models: Subsets) -> bool:
        before, self._terms, self._rank = self._terms, frozenset(positions(models.members)), models.rank
        self._neighborhood.move(tuple(sorted(before ^ self._terms)), len(self._terms) > len(before))
        return True

    def _listed(self, terms: Ints) -> list[Move]:
        return self._problem.moves(terms, self._terms)
