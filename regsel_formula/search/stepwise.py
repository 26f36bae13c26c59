"""Forward, backward and stepwise search: one move at a time, for each search of a stack."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, positions
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.scorer import Subsets
from regsel_formula.progress import progress
from regsel_formula.search import ties
from regsel_formula.search.problem import Problem
from regsel_formula.search.stack import Moves, SearchStack, SingleSearch

ENTER, REMOVE = 0.10, 0.15

# Before the first step and after each, the model of every search. One that has ended stays at its last.
type Path = list[Subsets]


@dataclass(frozen=True)
class Stepping:
    """The rules of a stepping search. `start` holds all that it needs, and the terms kept."""

    method: str
    start: frozenset[int]
    enter: float = ENTER
    remove: float = REMOVE
    joint: bool = True

    def run(self, problem: Problem, stack: SearchStack | None = None) -> Path:
        """Step until no move qualifies. Without a stack, there is one search."""
        stack = stack or SingleSearch(problem)
        path = self._walk(problem, stack, problem.members(self.start).repeat(len(stack), axis=0))
        return (
            self._past_stall(problem, stack, path)
            if problem.criterion.stalls and not problem.min_size
            else path
        )

    def _walk(self, problem: Problem, stack: SearchStack, start: Bools) -> Path:
        search = _Search(problem, self, stack, start)
        with progress(f"{self.method} search", unit="steps") as bar:
            while search.advance():
                bar.advance()
        return search.path

    def _past_stall(self, problem: Problem, stack: SearchStack, path: Path) -> Path:
        """Go on in the same direction, and resume from the best model on that way.

        A strict criterion can block the first of many real terms, and nearly as many noise terms as rows prop each
        other up. So the way forward is BIC's, and the way back leads to the smallest model.
        """
        if len(self.start) == problem.n_terms:
            method, looser = "backward", replace(problem, max_size=len(problem.keep))
        else:
            method, looser = "forward", replace(problem, criterion=CRITERIA["BIC"])
        way = replace(self, method=method)._walk(looser, stack, path[-1].members)
        best = np.argmin([problem.losses(models, stack.context)[0] for models in way], axis=0)
        if not best.any():
            return path
        joined, searches = Subsets.join(way), np.arange(len(stack))
        way = [joined[np.minimum(step, best) * len(stack) + searches] for step in range(best.max() + 1)]
        return path[:-1] + way[:-1] + self._walk(problem, stack, way[-1].members)


def stepwise_model(problem: Problem) -> Subsets:
    """The model that an exact search is never worse than, grown to `min_size`. No row if it is not admissible."""
    members = Stepping("stepwise", problem.keep).run(replace(problem, min_size=0))[-1].members
    if members.sum() < problem.min_size:
        greedy = replace(problem, criterion=CRITERIA["SSE"], min_size=0, max_size=problem.min_size)
        members = Stepping("forward", frozenset(positions(members))).run(greedy)[-1].members
    model = problem.score(members)
    return model[(model.rank <= problem.max_rank) & (problem.min_size <= members.sum() <= problem.max_size)]


class _Options(NamedTuple):
    """Scored moves, and the models that they lead to.

    Attributes:
        loss: What is compared; for F, the move's log p-value, negated for a removal.
        least_loss: The least that rounding could make the loss.
        unpredictable: How much PRESS or CV cannot predict, which tells infinite losses apart.
    """

    search: Ints
    term: Ints
    rank: Ints
    deviance: Floats
    error: Floats
    loss: Floats
    least_loss: Floats
    unpredictable: Floats

    def take(self, rows: Bools | Ints) -> _Options:
        return _Options._make([field[rows] for field in self])

    def join(self, other: _Options) -> _Options:
        if not len(self.search) or not len(other.search):
            return self if len(self.search) else other
        return _Options._make(map(np.concatenate, zip(self, other, strict=True)))


_NO_OPTIONS = _Options._make([np.zeros(0, np.intp)] * len(_Options._fields))


class _Search:
    """The searches of a stack under way: their current models, and the rules for leaving them."""

    def __init__(self, problem: Problem, rules: Stepping, stack: SearchStack, start: Bools) -> None:
        self.problem, self.rules, self.stack = problem, rules, stack
        self.by_test = problem.criterion.error_kind == "test"
        self.path = [stack.begin(start)]
        self.size, self.losses = start.sum(axis=1), problem.losses(self.here, stack.context)
        self.is_going, self.has_moved = np.ones(len(start), dtype=bool), np.zeros_like(start)

    @property
    def here(self) -> Subsets:
        return self.path[-1]

    def advance(self) -> bool:
        """Make each search's best move. False if none has one."""
        best, here = self._choose(), self.here
        if not len(best.search):
            return False
        members = self.problem.moved(here.members[best.search], best.term)
        if self.has_moved[best.search, best.term].any():
            is_new = np.all(
                [(seen.members[best.search] != members).any(axis=1) for seen in self.path], axis=0
            )
            if not is_new.any():
                return False
            best, members = best.take(is_new), members[is_new]
        after, moving = here[np.arange(len(here))], best.search
        after.members[moving], after.rank[moving] = members, best.rank
        after.deviance[moving], after.error[moving] = best.deviance, best.error
        self.losses[:, moving], self.size = (best.loss, best.least_loss), after.members.sum(axis=1)
        self.has_moved |= after.members ^ here.members
        self.path.append(after)
        self.is_going = np.zeros(len(after), dtype=bool)
        self.is_going[moving] = True
        self.is_going &= self.stack.go_to(after)
        return True

    def _choose(self) -> _Options:
        problem, members, method = self.problem, self.here.members, self.rules.method
        options, may_add = _NO_OPTIONS, self.is_going & (self.here.deviance > self.stack.context.floor)
        if method != "forward":
            options = self._removals(
                problem.removable(members) & (self.is_going & (self.size > problem.min_size))[:, None]
            )
            if method == "backward":
                return self._best(options)
            is_redundant = options.rank == self.here.rank[options.search]
            is_due = is_redundant | (self.size[options.search] > problem.max_size) | self.by_test
            may_add[options.search[is_due]] = False
        counts = problem.entering(members)
        fits = may_add[:, None] & (counts <= problem.max_size - self.size[:, None])
        options = options.join(self._additions(fits & (counts == 1)))
        if self.rules.joint and problem.has_needs:
            fits[options.search] = False
            options = options.join(self._additions(fits & (counts > 1)))
        return self._best(options)

    def _removals(self, allowed: Bools) -> _Options:
        """The best that qualify. A term that adds no rank goes before any other, the last such term first."""
        if not allowed.any():
            return _NO_OPTIONS
        moves, redundant = self.stack.moves(allowed, adding=False), _NO_OPTIONS
        if not moves.df.all():
            last = np.full(len(allowed), -1)
            np.maximum.at(last, moves.search[moves.df == 0], moves.term[moves.df == 0])
            search, moves = np.flatnonzero(last >= 0), moves.take(last[moves.search] < 0)
            same, (loss, least) = self.here[search], self.losses[:, search]
            redundant = _Options(
                search, last[search], same.rank, same.deviance, same.error, loss, least, np.zeros(len(search))
            )
        options = self._leaders(moves, adding=False)
        if self.by_test:
            qualifies = -options.loss > np.log(self.rules.remove)
        else:
            qualifies = options.least_loss <= self.losses[0, options.search]
        return redundant.join(options.take(qualifies | (self.size[options.search] > self.problem.max_size)))

    def _additions(self, allowed: Bools) -> _Options:
        """The best that qualify."""
        if not allowed.any():
            return _NO_OPTIONS
        moves, is_short = self.stack.moves(allowed, adding=True), self.size < self.problem.min_size
        is_open = (moves.df > 0) & (self.here.rank[moves.search] + moves.df <= self.problem.max_rank)
        if self.problem.criterion.predicts:  # prediction errors are never below the deviance
            is_open &= (moves.deviance < self.here.error[moves.search]) | is_short[moves.search]
        options = self._leaders(moves if is_open.all() else moves.take(is_open), adding=True)
        limit = np.log(self.rules.enter) if self.by_test else self.losses[1, options.search]
        return options.take((options.loss < limit) | is_short[options.search])

    def _leaders(self, moves: Moves, adding: bool) -> _Options:
        """Score the moves together, and give those that may tie for their search's best."""
        if not len(moves.search):
            return _NO_OPTIONS
        criterion, context, sign = (
            self.problem.criterion,
            self.stack.context.of(moves.search),
            1 if adding else -1,
        )
        rank = self.here.rank[moves.search] + sign * moves.df
        size = self.size[moves.search] + sign * moves.size

        def losses(error: Floats) -> Floats:
            errors = np.maximum(ties.with_rounding(error), context.floor)
            if self.by_test:
                return sign * self.stack.log_p_values(moves, adding, errors)
            return criterion.loss(context, errors, rank, size)

        deviance, error, unpredictable = self.stack.errors(moves, adding, losses)
        loss, least = losses(error)
        least = np.minimum(least, loss)
        options = _Options(moves.search, moves.term, rank, deviance, error, loss, least, unpredictable)
        return options.take(least <= self._least(moves.search, loss))

    def _least(self, search: Ints, values: Floats) -> Floats:
        """For each value, the least of its search's."""
        least = np.full(len(self.size), np.inf)
        np.minimum.at(least, search, values)
        return least[search]

    def _best(self, options: _Options) -> _Options:
        """One for each search that has any, by the rule for ties."""
        if len(options.search) < 2:
            return options
        best = self._least(options.search, options.loss)
        options, is_lost = options.take(leads := options.least_loss <= best), best[leads] == np.inf
        if np.bincount(options.search).max() == 1:
            return options
        # Where every loss is infinite, head for a model that can predict every row.
        nearness = [np.where(is_lost, values, 0) for values in (options.deviance, options.unpredictable)]
        members = self.problem.moved(self.here.members[options.search], options.term)
        order = np.lexsort((*ties.preference(options.rank, members), *nearness, options.search))
        return options.take(order[np.unique(options.search[order], return_index=True)[1]])
