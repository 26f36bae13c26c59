"""How high a deviance a model of each rank and size can have, and still join the shortlist."""

from collections.abc import Sequence

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.search.shortlist import Shortlist


class Allowance:
    """For a criterion that is a *level*, which depends on the deviance alone, plus a penalty.

    Attributes:
        penalties: (ranks, sizes), and NaN where no admissible model has that pair.
    """

    def __init__(self, shortlist: Shortlist, nullity: int) -> None:
        """At most `nullity` of a model's columns are aliased."""
        self._shortlist, problem = shortlist, shortlist.problem
        self._unpenalized = problem.criterion.unpenalized
        is_possible = _possible(problem.scorer.widths, problem.context.intercept, nullity)
        is_possible[problem.max_rank + 1 :] = is_possible[:, problem.max_size + 1 :] = False
        is_possible[:, : problem.min_size] = False
        with np.errstate(all="ignore"):
            ranks, sizes = np.arange(len(is_possible))[:, None], np.arange(problem.n_terms + 1)
            penalties = problem.criterion.penalty(problem.context, ranks, sizes)
        self.penalties = np.where(is_possible, penalties, np.nan)
        self._cutoff = np.zeros(0)
        self.follow()

    def level(self, deviance: Floats) -> Floats:
        return self._unpenalized.loss(self._shortlist.problem.context, deviance, 1, 0)

    def follow(self) -> None:
        """Take up the shortlist's present cutoffs."""
        if np.array_equal(self._cutoff, self._shortlist.cutoff):
            return
        self._cutoff, count = self._shortlist.cutoff.copy(), len(self.penalties)
        cutoff = np.resize(self._cutoff, count)[:, None]
        room = np.where(
            np.isnan(self.penalties), -np.inf, cutoff - np.where(cutoff == np.inf, 0, self.penalties)
        )
        self._from = np.maximum.accumulate(np.maximum.accumulate(room[::-1, ::-1], axis=0), axis=1)[
            ::-1, ::-1
        ]
        self._between = np.maximum.accumulate(
            np.where(np.tri(count, dtype=bool).T, room.max(axis=1), -np.inf), axis=1
        )

    def from_rank(self, lowest: Ints) -> Floats:
        """The highest level that any model of at least this rank can afford."""
        return np.asarray(self._from[np.minimum(lowest, len(self._from) - 1), 0])

    def limits(self, lowest: Ints, highest: Ints, fewest: Ints) -> Floats:
        """The same for the models between these ranks that have at least so many terms."""
        lowest, fewest = np.minimum(lowest, len(self._from) - 1), np.minimum(fewest, self._from.shape[1] - 1)
        return np.asarray(np.minimum(self._from[lowest, fewest], self._between[lowest, highest]))


def _possible(widths: Sequence[int], intercept: bool, nullity: int) -> Bools:
    """(ranks, sizes): whether some set of the terms could have both, hierarchy apart."""
    table = np.zeros((sum(widths) + intercept + 1, len(widths) + 1), dtype=bool)
    table[int(intercept), 0] = True
    for width in widths:
        table[width:, 1:] |= table[: len(table) - width, :-1].copy()
    for _ in range(nullity):
        table[:-1] |= table[1:].copy()
    return table
