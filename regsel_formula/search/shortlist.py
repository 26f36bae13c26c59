"""The best models seen so far."""

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, positions
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.problem import Problem


class Shortlist:
    """The `top` best models, overall or of each rank, and those that tie with the last of them.

    What it holds in the end does not depend on the order in which models were offered.

    Attributes:
        models: In order, and none of them with a redundant term.
        cutoff: For each rank, the loss that a model must reach to join.
        last: For each rank, the row of the model that sets the cutoff, or -1.
        bound: After a search that was cut short, no model with a lower loss is still to be offered.
    """

    def __init__(self, problem: Problem, top: int, by_rank: bool) -> None:
        self.problem, self.top, self.by_rank = problem, top, by_rank
        self.models = Subsets.none(problem.n_terms)
        self.cutoff: Floats = np.full(min(problem.max_rank, sum(problem.scorer.widths) + 2) + 1, np.inf)
        self.last: Ints = np.full(len(self.cutoff), -1)
        self.bound = -np.inf

    def offer(self, models: Subsets) -> None:
        """Take admissible models whose `error` is a lower bound. Only the promising ones are scored."""
        least, count = self.problem.losses(models)[1], self.top
        waiting = np.flatnonzero(least <= self.cutoff[models.rank])
        while len(waiting):
            if len(waiting) > count:
                waiting = waiting[np.argsort(least[waiting])]
            is_next = self._places(models.rank[waiting]) < count
            chosen = models[waiting[is_next]]
            self._admit(self.problem.with_errors(chosen[~has_redundant_term(self.problem, chosen)]))
            waiting, count = waiting[~is_next], count * 3
            waiting = waiting[least[waiting] <= self.cutoff[models.rank[waiting]]]

    def leaders(self) -> Subsets:
        return self.models[self._places(self.models.rank) < self.top]

    def _admit(self, newcomers: Subsets) -> None:
        models = newcomers
        if len(self.models):
            models = Subsets.join([self.models, newcomers])
            rows = {members.tobytes(): row for row, members in enumerate(models.members)}
            models = models[np.fromiter(rows.values(), np.intp)]
        models = models[self.problem.best_first(models, self.by_rank)]
        loss, least = self.problem.losses(models)
        place = self._places(models.rank)
        group = models.rank * self.by_rank
        worst = np.full(len(self.cutoff), -np.inf)
        np.maximum.at(worst, group[place < self.top], loss[place < self.top])
        # An infinite or exact error ties with no different one, so the rest of that tie is not needed.
        is_settled = np.isinf(loss) | (models.error <= self.problem.context.floor)
        stays = (place < self.top) | ((least <= worst[group]) & ~is_settled)
        self.models = models[stays]
        for row in np.flatnonzero(place[stays] == self.top - 1):
            ranks = self.models.rank[row] if self.by_rank else slice(None)
            self.cutoff[ranks], self.last[ranks] = worst[group[stays][row]], row

    def _places(self, rank: Ints) -> Ints:
        """How many rows before each one compete with it."""
        places = np.arange(len(rank))
        if self.by_rank:
            order = np.argsort(rank, kind="stable")
            places[order] = places - np.searchsorted(rank[order], rank[order])
        return places


def has_redundant_term(problem: Problem, models: Subsets) -> Bools:
    """Whether a term could leave without loss of rank, and with the model still admissible."""
    widths = np.maximum(np.array(problem.scorer.widths, dtype=np.intp), 1)
    n_aliased = models.members @ widths + problem.context.intercept - models.rank
    is_redundant = np.zeros(len(models), dtype=bool)
    for row in np.flatnonzero(n_aliased):
        terms = frozenset(positions(models.members[row]))
        suspects = [
            term
            for term in positions(problem.removable(models.members[row, None]))
            if widths[term] <= n_aliased[row]
        ]
        if suspects and len(terms) > problem.min_size:
            is_redundant[row] = not problem.scorer.ranks_lost(terms, suspects).all()
    return is_redundant
