"""What averaging and the lasso ask of a kind of model: its deviance as a function of the coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.models.glm.stack import Stack
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.shrinkage.groups import GroupBases, PenalizedGroups


@dataclass(frozen=True, eq=False)
class Coefficients(Stack):
    """Those of some fits, one in each row, for the columns of `CandidateColumns.matrix`.

    Attributes:
        members: (fits, terms): the terms that are in.
        coef: (fits, columns). NaN for a fit that has none, as under separation.
        theta: For the negative binomial.
    """

    members: Bools
    coef: Floats
    theta: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Some of the models that are averaged, with sums over them, each times its weight.

    Attributes:
        covariance: The sum of their own covariance matrices, and `dispersion` that of their dispersions.
    """

    weights: Floats
    fits: Coefficients
    covariance: Floats
    dispersion: float


class Surface(ABC):
    """The deviance of a search's candidate columns. A *part* is the rows outside one fold, or for None all the rows."""

    def __init__(self, candidates: CandidateColumns) -> None:
        self.candidates = candidates
        self._known: dict[tuple[Any, ...], Any] = {}

    def once[T](self, method: Callable[..., T], *arguments: Any) -> T:
        """What one of its methods gives. A cache around a bound method would be a cycle, which keeps the rows."""
        if (key := (method.__name__, *arguments)) not in self._known:
            self._known[key] = method(*arguments)
        return self._known[key]  # type: ignore[no-any-return]

    @property
    def folds(self) -> range:
        return range(len(self.candidates.folds))

    def matrix(self, part: int | None) -> Floats:
        """The standardized R factor of those rows."""
        candidates = self.candidates
        return candidates.matrix if part is None else candidates.standardize(candidates.folds[part][0].r)

    def held_out_matrix(self, fold: int) -> Floats:
        return self.candidates.standardize(self.candidates.folds[fold][1].r)

    def weight(self, part: int | None) -> float:
        """The sum of those rows' weights."""
        return float(
            (self.candidates.rfactor if part is None else self.candidates.folds[part][0]).r[0, 0] ** 2
        )

    def bases(self, groups: PenalizedGroups, part: int | None, matrix: Floats) -> GroupBases:
        return groups.bases(matrix, None if part is None else self.held_out_matrix(part))

    def cross_validate(self, fits: Sequence[Coefficients]) -> tuple[Floats, Floats]:
        """From each training part's fits: the mean held-out deviance of each, and its standard error over the folds."""
        totals = np.array([self.deviances(own, fold) for fold, own in enumerate(fits)])
        means, spread = np.array([totals.sum(axis=0), self.candidates.standard_errors(totals)]) / self.weight(
            None
        )
        return np.where(np.isnan(means), np.inf, means), spread

    @abstractmethod
    def fit(self, members: Bools, part: int | None) -> Coefficients:
        """The models that these rows mark, without any penalty."""

    @abstractmethod
    def moments(self, members: Bools, weights: Floats) -> Iterator[Moments]:
        """Of those models on all the rows, a stack at a time."""

    @abstractmethod
    def deviances(self, fits: Coefficients, fold: int | None) -> Floats:
        """On a fold's own rows, or on all the rows."""

    @abstractmethod
    def largest_penalty(self, groups: PenalizedGroups) -> float:
        """The least at which the lasso has no group in, on all the rows."""

    @abstractmethod
    def lasso(
        self,
        groups: PenalizedGroups,
        penalties: Floats,
        mix: float,
        parts: Sequence[int | None],
        is_final: bool,
    ) -> list[Coefficients]:
        """For each part, its fits at these falling penalties. If it `is_final`, the last is exact to rounding.

        Any other path has NaN from where it fails to converge.
        """

    def raw(self, coef: Floats) -> Floats:
        """One fit's coefficients, for the columns as the encoder makes them."""
        return self.candidates.unstandardize(coef)


def penalty_pairs(penalties: Floats, mix: float, weight: float, unit: float = 1.0) -> Floats:
    """(penalties, 2): those of the lasso and the ridge, for half the whole deviance and columns of length 1.

    As in glmnet, the ridge's is divided by the coefficients' `unit`, so that a mix means the same in any units.
    """
    return np.outer(penalties, [mix * np.sqrt(weight), (1 - mix) / unit])
