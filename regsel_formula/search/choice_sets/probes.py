"""Where a stepping search would choose otherwise: it is repeated at many positions, as one stack of searches."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.ftest import log_p_of_moves
from regsel_formula.models.scorer import Subsets
from regsel_formula.search.budget import OverBudget
from regsel_formula.search.choice_sets.lines import Lines
from regsel_formula.search.choice_sets.surroundings import Surroundings
from regsel_formula.search.problem import Problem
from regsel_formula.search.stack import Losses, Moves, SearchStack
from regsel_formula.search.stepwise import Stepping
from regsel_formula.search.ties import TIE

# Probes are 0.05 standard errors apart near the estimate, and 5% of their distance far from it. About zero, twice that.
_SPACING = 0.05
# Each edge is then placed more closely by cutting its gap into so many parts, so many times.
_PARTS, _ROUNDS = 32, 2


def probed_holes(problem: Problem, stepping: Stepping, chosen: Subsets, lines: Lines) -> list[Floats]:
    surroundings, goal = Surroundings(problem, lines), chosen.members[0]

    def can_arrive(members: Bools) -> Bools | bool:
        if problem.criterion.stalls or stepping.method == "stepwise":
            return True
        return np.asarray((members <= goal if stepping.method == "forward" else members >= goal).all(axis=1))

    def chooses_same(line: Ints, position: Floats) -> Bools:
        stack = _Probes(surroundings, line, position, can_arrive)
        return np.asarray((stepping.run(problem, stack)[-1].members == goal).all(axis=1))

    count = int(np.ceil(np.arcsinh(lines.reach) / _SPACING))
    grid = np.sinh(np.arange(-count, count + 1) * _SPACING)
    grids = [np.union1d(grid, null + grid[::2]) for null in lines.nulls]
    line, position = np.repeat(np.arange(len(lines)), list(map(len, grids))), np.concatenate(grids)
    is_same = chooses_same(line, position)
    if not is_same[
        position == 0
    ].all():  # the real choice turned on a rounding, or on what cannot be predicted
        raise OverBudget
    for _ in range(_ROUNDS):
        if not len(edges := np.flatnonzero((is_same[1:] != is_same[:-1]) & (line[1:] == line[:-1]))):
            break
        between = np.linspace(position[edges], position[edges + 1], _PARTS + 1)[1:-1].T.ravel()
        places = np.repeat(edges + 1, _PARTS - 1)
        is_same = np.insert(is_same, places, chooses_same(line[places], between))
        line, position = np.insert(line, places, line[places]), np.insert(position, places, between)
    return [_holes(position[line == own], is_same[line == own]) for own in range(len(lines))]


def _holes(position: Floats, is_same: Bools) -> Floats:
    """Each edge lies midway between two probes, and the outermost probes speak for all beyond them."""
    borders = np.concatenate([[-np.inf], (position[1:] + position[:-1]) / 2, [np.inf]])
    return borders[np.flatnonzero(np.diff(is_same, prepend=True, append=True))].reshape(-1, 2)


class _Probes(SearchStack):
    """A search for each position, in order along each line. Neighbours are mostly at one model, and share its work."""

    def __init__(
        self,
        surroundings: Surroundings,
        line: Ints,
        position: Floats,
        can_arrive: Callable[[Bools], Bools | bool],
    ) -> None:
        self._surroundings, self._line, self._can_arrive = surroundings, line, can_arrive
        self._powers, self.context = np.vander(position, 3, increasing=True), surroundings.problem.context

    def __len__(self) -> int:
        return len(self._line)

    def begin(self, members: Bools) -> Subsets:
        rank, (deviance, error) = np.empty(len(self), np.intp), np.empty((2, len(self)))
        for run in self._runs(members):
            rank[run], *quadratics = self._surroundings.of_model(
                self._line[run.start], members[run.start, None]
            )
            deviance[run], error[run] = (self._powers[run] @ own[:, 0] for own in quadratics)
        self._here = Subsets(members, deviance, rank, error)
        return self._here

    def moves(self, allowed: Bools, adding: bool) -> Moves:
        members, has_moves, runs_at = self._here.members, np.asarray(allowed.any(axis=1)), defaultdict(list)
        for run in self._runs(members, has_moves):
            if has_moves[run.start]:
                runs_at[members[run.start].tobytes()].append(run)
        found = []
        for runs in runs_at.values():
            first, lines = runs[0].start, [self._line[run.start] for run in runs]
            around = self._surroundings.of_moves(lines, members[first], allowed[first], adding)
            for run, own in zip(runs, around, strict=True):
                errors = self._powers[run] @ own.errors
                least = np.minimum.reduceat(errors, own.class_starts, axis=1)[:, own.classes]
                probe, move = ((errors <= least + 2 * TIE * np.abs(least)) | (own.df == 0)).nonzero()
                sse = errors if own.sse is own.errors else self._powers[run] @ own.sse
                found.append((probe + run.start, own.moves[:, move], sse[probe, move], errors[probe, move]))
                self._surroundings.budget.spend(2.5e4 + 4 * errors.size + 300 * len(probe))
        search, (term, count, df), sse, error = (np.hstack(parts) for parts in zip(*found, strict=True))
        self._errors = np.empty(allowed.shape)
        self._errors[search, term] = error
        return Moves(search, term, count, df, sse)

    def errors(self, moves: Moves, adding: bool, losses: Losses) -> tuple[Floats, Floats, Floats]:
        return moves.deviance, self._errors[moves.search, moves.term], np.zeros(len(moves.term))

    def log_p_values(self, moves: Moves, adding: bool, deviances: Floats) -> Floats:
        context, here = self.context, self._here
        now, rank = np.maximum(here.deviance[moves.search], context.floor), here.rank[moves.search]
        return log_p_of_moves(now, deviances, moves.df, context.n - rank, adding)

    def go_to(self, models: Subsets) -> Bools | bool:
        self._surroundings.budget.spend(2e5 + 5 * models.members.size)
        self._here = models
        return self._can_arrive(models.members)

    def _runs(self, members: Bools, marks: Bools | None = None) -> list[slice]:
        """Of probes that have one line, one model and one mark."""
        differs = (members[1:] != members[:-1]).any(axis=1) | (self._line[1:] != self._line[:-1])
        if marks is not None:
            differs |= marks[1:] != marks[:-1]
        return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(differs) + 1).tolist(), len(self)])]
