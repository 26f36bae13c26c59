"""All the models within some loss: the rivals of a chosen model, or those that are averaged."""

import numpy as np
from numpy.typing import NDArray

from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.budget import Budget
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist, has_redundant_term

_CHAINS, _SWEEPS = 200, 4


class Window(Shortlist):
    """The models whose deviance brings them within a fixed loss, in no order, and with any redundant terms."""

    def __init__(self, problem: Problem, cutoff: float, budget: Budget) -> None:
        super().__init__(problem, 2**31, by_rank=False)
        self.cutoff[:], self.budget, self._found = cutoff, budget, [self.models]

    def offer(self, models: Subsets) -> None:
        self._found.append(models[self.problem.losses(models)[1] <= self.cutoff[0]])
        self.budget.spend(1e3 * len(self._found[-1]))

    def leaders(self) -> Subsets:
        return Subsets.join(self._found)


class BestWindow(Window):
    """The models within a distance of the best, in order; or if they are too many, the best of them.

    Attributes:
        is_cut: Whether they were too many. It is known once `leaders` has been asked.
    """

    def __init__(self, problem: Problem, best: Subsets, distance: float, most: int) -> None:
        super().__init__(problem, problem.losses(best)[0].min() + distance, Budget(np.inf))
        self._distance, self._most, self.is_cut = distance, most, False
        self.offer(best)

    def offer(self, models: Subsets) -> None:
        super().offer(models)
        new = self._found[-1]
        self._found[-1] = new[~has_redundant_term(self.problem, new)]
        if sum(map(len, self._found)) > 2 * self._most:
            self.leaders()

    def leaders(self) -> Subsets:
        models = super().leaders()
        models = models[np.unique(_keys(models.members), return_index=True)[1]]
        models = models[self.problem.best_first(models)]
        loss, least = self.problem.losses(models)
        count = int(np.count_nonzero(least <= loss[0] + self._distance))
        self.is_cut = count > self._most or (self.is_cut and count == self._most)
        self.cutoff[:] = loss[self._most - 1] if self.is_cut else loss[0] + self._distance
        self._found = [models[: min(count, self._most)]]
        return self._found[0]


def _keys(members: Bools) -> NDArray[np.void]:
    """One value for each model, which can be sorted and compared."""
    packed = np.packbits(np.column_stack([members, np.ones(len(members), dtype=bool)]), axis=1)
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()


def covered_share(problem: Problem, listed: Subsets, weights: Floats, distance: float) -> float:
    """About how much of the whole window's weight the models listed have.

    Metropolis chains wander over the window, each model as often as its weight asks, and count their time on the list.
    """
    rng, losses, known = np.random.default_rng(0), problem.losses(listed)[0], np.sort(_keys(listed.members))
    start = rng.choice(len(listed), _CHAINS, p=weights)
    members, loss, visits = listed.members[start], losses[start], []
    # Each chain takes the terms in an order of its own.
    orders = [
        rng.permuted(np.tile(np.arange(problem.n_terms), (_CHAINS, 1)), axis=1).T for _ in range(_SWEEPS)
    ]
    for terms in np.vstack(orders):
        can_move = problem.removable(members) | (problem.entering(members) == 1)
        chains = np.flatnonzero(can_move[np.arange(_CHAINS), terms])
        tried = problem.score(problem.moved(members[chains], terms[chains]))
        after = problem.losses(tried)[0]
        moves = (after <= losses[0] + distance) & (
            after <= loss[chains] + 2 * rng.exponential(size=len(chains))
        )
        moves &= (tried.rank <= problem.max_rank) & (tried.members.sum(axis=1) <= problem.max_size)
        moves &= ~has_redundant_term(problem, tried)
        members[chains[moves]], loss[chains[moves]] = tried.members[moves], after[moves]
        visits.append(
            known[np.minimum(np.searchsorted(known, keys := _keys(members)), len(known) - 1)] == keys
        )
    return float(np.mean(visits[len(visits) // 2 :]))
