"""What a search asks of a kind of model: the deviance of any set of terms, and of its neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, positions
from regsel_formula.models.criteria import CriterionContext, ErrorKind

# The terms, by number, that enter or leave in one step.
type Move = tuple[int, ...]


class Subset(NamedTuple):
    """One fitted set of terms. Its rank counts the intercept."""

    terms: frozenset[int]
    rank: int
    deviance: float


@dataclass(frozen=True, eq=False)
class Subsets:
    """Fitted sets of terms, one in each row.

    Attributes:
        members: (models, terms): whether each model has each term.
        rank: The intercept counts.
        error: What the criterion is a function of: the deviance, or the sum of prediction errors.
    """

    members: Bools
    deviance: Floats
    rank: Ints
    error: Floats

    def __len__(self) -> int:
        return len(self.rank)

    def __getitem__(self, rows: Ints | Bools | slice) -> Subsets:
        return Subsets(self.members[rows], self.deviance[rows], self.rank[rows], self.error[rows])

    def subset(self, row: int) -> Subset:
        return Subset(frozenset(positions(self.members[row])), int(self.rank[row]), float(self.deviance[row]))

    @staticmethod
    def none(n_terms: int) -> Subsets:
        return Subsets(np.zeros((0, n_terms), bool), np.zeros(0), np.zeros(0, np.intp), np.zeros(0))

    @staticmethod
    def join(parts: Sequence[Subsets]) -> Subsets:
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((part.members, part.deviance, part.rank, part.error) for part in parts), strict=True)
        return Subsets(*map(np.concatenate, fields))


class Neighborhood(ABC):
    """The current model of a stepwise search, which scores the models one move away, and moves to one."""

    @property
    @abstractmethod
    def current(self) -> tuple[int, float]:
        """The current model's rank and deviance."""

    @abstractmethod
    def deviances(self, moves: Sequence[Move], adding: bool) -> tuple[Ints, Floats]:
        """The rank that each move gains or loses, and the deviance after it, or at least a lower bound on that."""

    def settle(
        self, moves: Sequence[Move], adding: bool, bounds: Floats, losses: Callable[[Floats], Floats] | None
    ) -> Floats:
        """Those bounds, made exact for every move that could be the best by these losses, or without them for all.

        `losses` rises with each deviance, and gives (2, moves): each loss, and the least that rounding could make it.
        """
        return bounds

    def tests_follow_deviance(self, adding: bool) -> bool:
        """Whether a lower bound on a move's deviance also bounds its p-value."""
        return False

    @abstractmethod
    def prediction_errors(
        self, moves: Sequence[Move], adding: bool, ranks: Ints, error_kind: ErrorKind
    ) -> Floats:
        """(2, moves): the error after each move, and where it is infinite, how much cannot be predicted."""

    @abstractmethod
    def log_p_values(self, moves: Sequence[Move], adding: bool, df: Ints, deviances: Floats) -> Floats:
        """Of each move's test. `deviances` has a row for each end of their rounding, and so has the answer."""

    @abstractmethod
    def move(self, move: Move, adding: bool) -> None: ...


class Scorer(ABC):
    """The fits of any subsets of the candidate terms, which are numbered from 0.

    Attributes:
        widths: How many columns each term has. There may be none.
        failures: How many of its fits have not converged so far.
    """

    context: CriterionContext
    widths: Sequence[int]
    failures = 0

    @abstractmethod
    def fit(self, members: Bools) -> Subsets:
        """The models that these rows mark, with their deviance as their error."""

    @abstractmethod
    def prediction_errors(self, subsets: Subsets, error_kind: ErrorKind) -> Floats:
        """Each model's PRESS or cross-validated error: infinite if some row cannot be predicted."""

    @abstractmethod
    def neighborhood(self, terms: Collection[int]) -> Neighborhood: ...

    @abstractmethod
    def test(self, smaller: Subset, larger: Subset) -> dict[str, Any]:
        """The test of what the larger model adds, as a row of a table."""

    def cv_standard_errors(self, members: Bools) -> Floats:
        """Of each model's cross-validated error, from how that varies over the folds."""
        raise NotImplementedError

    def detached(self) -> Scorer:
        """One that can be asked later, even if the user has changed the table by then."""
        return self

    def ranks_lost(self, terms: Collection[int], leaving: Sequence[int]) -> Ints:
        """The rank that this model would lose with each of some of its terms."""
        return self.neighborhood(terms).deviances([(term,) for term in leaving], adding=False)[0]
