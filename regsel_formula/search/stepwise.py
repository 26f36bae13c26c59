"""Forward, backward and stepwise search: one move at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Floats, Ints, positions
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.scorer import Move, Subset, Subsets
from regsel_formula.progress import progress
from regsel_formula.search import ties
from regsel_formula.search.problem import Problem

ENTER, REMOVE = 0.10, 0.15


class ScoredModel(NamedTuple):
    """A model that the search has reached, or could reach by one move.

    Attributes:
        error: What the criterion is a function of.
        loss: What is compared; for F, the move's log p-value, negated for a removal.
        least_loss: The least that rounding could make the loss.
        unpredictable: How much PRESS or CV cannot predict, which tells infinite losses apart.
    """

    subset: Subset
    error: float
    loss: float = np.nan
    least_loss: float = np.nan
    unpredictable: float = 0


def errors_and_sizes(path: Sequence[ScoredModel]) -> Floats:
    """(3, models): what a criterion takes, which is each model's error, rank and count of terms."""
    return np.array([(model.error, model.subset.rank, len(model.subset.terms)) for model in path]).T


def step(
    problem: Problem,
    method: str,
    start: Iterable[int] = (),
    enter: float = ENTER,
    remove: float = REMOVE,
    joint: bool = True,
) -> list[ScoredModel]:
    """The models passed through, from `start` until no move qualifies."""
    search = _Stepwise(problem, start, enter, remove)
    path = {search.here.subset.terms: search.here}
    with progress(f"{method} search", unit="steps") as bar:
        while (best := search.next_model(method, joint)) and best.subset.terms not in path:
            search.move_to(best)
            path[best.subset.terms] = best
            bar.advance()
    return list(path.values())


def step_past_stall(problem: Problem, method: str, start: Sequence[int], joint: bool) -> list[ScoredModel]:
    """As `step`; but when stuck, go on in the same direction, and resume from the best model on that way.

    A strict criterion can block the first of many real terms, and nearly as many noise terms as rows prop each
    other up. So the way forward is BIC's, and the way back leads to the smallest model.
    """
    path = step(problem, method, start, joint=joint)
    if len(start) == problem.n_terms:
        way = step(replace(problem, max_size=len(problem.keep)), "backward", path[-1].subset.terms)
    else:
        way = step(replace(problem, criterion=CRITERIA["BIC"]), "forward", path[-1].subset.terms, joint=joint)
    if not (best := int(problem.criterion.loss(problem.context, *errors_and_sizes(way)).argmin())):
        return path
    return path[:-1] + way[:best] + step(problem, method, way[best].subset.terms, joint=joint)


def stepwise_model(problem: Problem) -> Subsets:
    """The model that an exact search is never worse than, grown to `min_size`. No row if it is not admissible."""
    terms = step(problem, "stepwise")[-1].subset.terms
    if len(terms) < problem.min_size:
        greedy = replace(problem, criterion=CRITERIA["SSE"], max_size=problem.min_size)
        terms = step(greedy, "forward", terms)[-1].subset.terms
    model = problem.score(problem.members(terms))
    return model[(model.rank <= problem.max_rank) & (problem.min_size <= len(terms) <= problem.max_size)]


class _Stepwise:
    """A search under way: the current model, and the rules for leaving it."""

    def __init__(self, problem: Problem, start: Iterable[int], enter: float, remove: float) -> None:
        self.problem, self.log_enter, self.log_remove = problem, np.log(enter), np.log(remove)
        self.by_test = problem.criterion.error_kind == "test"
        self.terms = [(term, (term,), needs) for term, needs in enumerate(problem.needs)]
        terms = problem.closure(start)
        self.neighborhood = problem.scorer.neighborhood(terms)
        subset = Subset(terms, *self.neighborhood.current)
        self.here = ScoredModel(subset, subset.deviance)
        if not self.by_test:
            self.here = self._leaders([()], True, np.array([0]), np.array([subset.deviance]))[0]

    def next_model(self, method: str, joint: bool) -> ScoredModel | None:
        (model, rank, deviance), problem = self.here.subset, self.problem
        removals = self._removals() if method != "forward" else []
        if removals and (len(model) > problem.max_size or removals[0].subset.rank == rank):
            return self._best(removals)
        removals = [option for option in removals if self._qualifies(option)]
        if method == "backward" or (removals and self.by_test) or deviance <= problem.context.floor:
            return self._best(removals)
        absent = [item for item in self.terms if item[0] not in model]
        best = self._best(removals + self._additions([alone for _, alone, needs in absent if needs <= model]))
        if best or not joint:
            return best
        together = [tuple(sorted(needs - model | {term})) for term, _, needs in absent if not needs <= model]
        return self._best(self._additions(together))

    def move_to(self, model: ScoredModel) -> None:
        before, after = self.here.subset.terms, model.subset.terms
        self.neighborhood.move(tuple(sorted(before ^ after)), adding=len(after) > len(before))
        self.here = model

    def _qualifies(self, option: ScoredModel) -> bool:
        adding = option.subset.rank > self.here.subset.rank
        if self.by_test:
            return bool(option.loss < self.log_enter if adding else -option.loss > self.log_remove)
        return option.loss < self.here.least_loss if adding else option.least_loss <= self.here.loss

    def _removals(self) -> list[ScoredModel]:
        """The best models with one term less. A term that adds no rank goes before any other."""
        subset = self.here.subset
        moves = [(term,) for term in self.problem.removable(subset.terms)]
        if not moves:
            return []
        df, deviance = self.neighborhood.deviances(moves, adding=False)
        if not df.all():
            redundant = moves[np.flatnonzero(df == 0)[-1]]
            return [self.here._replace(subset=subset._replace(terms=subset.terms.difference(redundant)))]
        return self._leaders(moves, False, df, deviance)

    def _additions(self, moves: Sequence[Move]) -> list[ScoredModel]:
        """The best models that these moves lead to, if they qualify."""
        problem, here = self.problem, self.here
        room = problem.max_size - len(here.subset.terms)
        moves = [move for move in moves if len(move) <= room]
        if not moves:
            return []
        df, deviance = self.neighborhood.deviances(moves, adding=True)
        allowed = (df > 0) & (here.subset.rank + df <= problem.max_rank)
        if problem.criterion.predicts:
            allowed &= deviance < here.error  # prediction errors are never below the deviance
        if not allowed.any():
            return []
        options = self._leaders([moves[i] for i in positions(allowed)], True, df[allowed], deviance[allowed])
        return [option for option in options if self._qualifies(option)]

    def _leaders(self, moves: Sequence[Move], adding: bool, df: Ints, deviance: Floats) -> list[ScoredModel]:
        """Score the moves together, and give the models that may tie for the best."""
        criterion, context, here = self.problem.criterion, self.problem.context, self.here.subset
        sign = 1 if adding else -1
        rank, size = (
            here.rank + sign * df,
            len(here.terms) + sign * np.fromiter(map(len, moves), np.intp, len(moves)),
        )

        def losses(error: Floats) -> Floats:
            errors = np.maximum(ties.with_rounding(error), context.floor)
            if self.by_test:
                return sign * self.neighborhood.log_p_values(moves, adding, df, errors)
            return criterion.loss(context, errors, rank, size)

        if moves[0]:
            is_bounded = (
                self.neighborhood.tests_follow_deviance(adding) if self.by_test else not criterion.predicts
            )
            deviance = self.neighborhood.settle(moves, adding, deviance, losses if is_bounded else None)
        error, unpredictable = deviance, np.zeros(len(moves))
        if criterion.predicts:
            error, unpredictable = self.neighborhood.prediction_errors(
                moves, adding, rank, criterion.error_kind
            )
        loss, least = losses(error)
        least = np.minimum(least, loss)
        return [
            ScoredModel(
                Subset(here.terms.symmetric_difference(moves[i]), int(rank[i]), deviance[i]),
                *(values[i] for values in (error, loss, least, unpredictable)),
            )
            for i in positions(least <= loss.min())
        ]

    def _best(self, options: Sequence[ScoredModel]) -> ScoredModel | None:
        if options and min(option.loss for option in options) == np.inf:
            # Head for a model that can predict every row.
            nearest = min((option.unpredictable, option.subset.deviance) for option in options)
            options = [o for o in options if (o.unpredictable, o.subset.deviance) == nearest]
        if len(options) < 2:
            return options[0] if options else None
        terms, rank, _ = zip(*(option.subset for option in options), strict=True)
        losses = np.array([(option.loss, option.least_loss) for option in options]).T
        return options[int(ties.best_first(losses, np.array(rank), self.problem.members(*terms))[0])]
