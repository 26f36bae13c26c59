"""Covers: a second way to split a node, for one that can afford only a few more terms.

Deal the free terms into j + 1 groups. A model with j of them lacks some whole group. So the node's models of that
size are covered by j + 1 children that each drop a whole group, which costs far more than dropping one term.
"""

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints

# Covers serve models with up to so many of the free terms.
MOST_COVERED = 5
# For each group, the j of its cover.
EXTRA = np.repeat(np.arange(MOST_COVERED + 1), np.arange(MOST_COVERED + 1) + 1)
_FIRST = np.searchsorted(EXTRA, np.arange(MOST_COVERED + 1))


class Groups:
    """The groups of all the covers. Terms are dealt by their places in order of cost, forth and back."""

    def __init__(self, n_terms: int) -> None:
        last, number = EXTRA[:, None], (np.arange(len(EXTRA)) - _FIRST[EXTRA])[:, None]
        turn = np.arange(n_terms) % (2 * last + 2)
        self._has_place = np.minimum(turn, 2 * last + 1 - turn) == number

    def cheapest(self, costs: Floats) -> Floats:
        """(nodes, j): the least sum of the costs in a group. `costs` is by place."""
        return np.asarray(np.minimum.reduceat(costs @ self._has_place.T, _FIRST, axis=1))

    def members(self, groups: Ints, places: Ints) -> Bools:
        """The terms of each group, given a row of their places for each. A term that is not free has -1."""
        return np.asarray(self._has_place[groups[:, None], places] & (places >= 0))
