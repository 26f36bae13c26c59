"""The errors of the models one move from a model, along each line. Each is worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, concatenate, positions
from regsel_formula.linalg.updating import UpdatableQR
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.search.choice_sets.lines import ErrorsAlong, Lines
from regsel_formula.search.problem import Problem

_CELLS_KEPT = 2**21


@dataclass(frozen=True, eq=False)
class MovesAlong:
    """Some moves from one model, in *classes* that move as many terms and as much rank. In each, the least error wins.

    Attributes:
        moves: (3, moves): each one's term, count of terms and change of rank.
        sse, errors: (3, moves): quadratics in the position on one line.
    """

    moves: Ints
    classes: Ints
    class_starts: Ints
    sse: Floats
    errors: Floats

    @property
    def df(self) -> Ints:
        return np.asarray(self.moves[2])


class Surroundings:
    """Those of a least-squares problem."""

    def __init__(self, problem: Problem, lines: Lines) -> None:
        assert isinstance(problem.scorer, LeastSquaresScorer)
        self.problem, self.budget, self._lines = problem, lines.budget, lines
        self._candidates = problem.scorer.candidates
        self._along = cache(partial(ErrorsAlong, problem.scorer, problem.criterion.error_kind, lines))
        self._known: dict[bytes, dict[int, MovesAlong]] = {}
        # One factorization serves a model's removals, and then its additions.
        self._factored = lru_cache(_CELLS_KEPT // self._candidates.matrix.size)(self._factor)

    def of_model(self, line: int, members: Bools) -> tuple[Ints, Floats, Floats]:
        """As `ErrorsAlong.quadratics`, for one model."""
        if self.problem.criterion.predicts:
            return self._along(line).quadratics(members)
        qr = self._factored(members.tobytes(), (line,))
        sse = _squares(qr.work[qr.rank :, -2:]).sum(axis=2).T
        return np.array([qr.rank]), sse, sse

    def of_moves(
        self, lines: Sequence[int], members: Bools, allowed: Bools, adding: bool
    ) -> list[MovesAlong]:
        known = self._known.setdefault(members.tobytes() + allowed.tobytes(), {})
        if new := sorted(set(lines) - known.keys()):
            terms = np.flatnonzero(allowed)
            moves = self.problem.moves(terms, frozenset(positions(members)))
            if self.problem.criterion.predicts:
                df, sse, errors = self._by_fits(new, members, terms)
            else:
                df, sse, now = self._by_updates(new, members, moves, adding)
                # Where a move explains nearly all that was left, the subtraction has cancelled too many digits.
                if adding and (is_rough := sse[0, 0] < 1e-5 * now).any():
                    sse[:, :, is_rough] = self._by_fits(new, members, terms[is_rough])[1]
                errors = sse
            table = np.array([terms, list(map(len, moves)), df])
            kinds = df * self.problem.n_terms + table[1]
            order = np.argsort(kinds)
            is_first = np.diff(kinds[order], prepend=-1) > 0
            shared = table[:, order], np.cumsum(is_first) - 1, np.flatnonzero(is_first)
            for place, line in enumerate(new):
                own = sse[place][:, order]
                known[line] = MovesAlong(*shared, own, own if errors is sse else errors[place][:, order])
        return [known[line] for line in lines]

    def _by_fits(self, lines: list[int], members: Bools, terms: Ints) -> tuple[Ints, Floats, Floats]:
        models = np.vstack([self.problem.moved(np.tile(members, (len(terms), 1)), terms), members])
        rank, sse, errors = map(
            np.array, zip(*(self._along(line).quadratics(models) for line in lines), strict=True)
        )
        return np.abs(rank[0, :-1] - rank[0, -1]), sse[..., :-1], errors[..., :-1]

    def _by_updates(
        self, lines: list[int], members: Bools, moves: Sequence[Sequence[int]], adding: bool
    ) -> tuple[Ints, Floats, float]:
        """Each move's df, and (lines, 3, moves) the SSE after it; and the SSE now, at position 0."""
        qr, of, responses = (
            self._factored(members.tobytes(), tuple(lines)),
            self._candidates.term_columns,
            slice(-1 - len(lines), None),
        )
        groups = [of[move[0]] if len(move) == 1 else concatenate(of[term] for term in move) for move in moves]
        self.budget.spend(
            sum(7e2 if len(group) == 1 else 5e4 + len(group) * qr.work.size for group in groups) + 1e5
        )
        owner, effects = qr.effects(groups, adding, responses)
        changes = np.zeros((len(moves), len(lines), 3))
        np.add.at(changes, owner, _squares(effects).transpose(2, 0, 1))
        now = _squares(qr.work[qr.rank :, responses]).sum(axis=2)
        after = now - changes if adding else now + changes
        return np.bincount(owner, minlength=len(moves)), after.transpose(1, 2, 0), float(now[0, 0])

    def _factor(self, members: bytes, lines: tuple[int, ...]) -> UpdatableQR:
        """With these lines' directions just before the response."""
        matrix, columns = (
            self._candidates.matrix,
            self._candidates.columns(positions(np.frombuffer(members, bool))),
        )
        self.budget.spend(6e4 + matrix.size * (5 + min(matrix.size / 4e4, 8) + len(columns) / 12))
        return UpdatableQR(
            np.hstack([matrix[:, :-1], self._lines.directions[:, lines], matrix[:, -1:]]), columns
        )


def _squares(values: Floats) -> Floats:
    """(lines, 3, rows): the coefficients of (y + s u)^2, from (rows, lines + 1) values of each u and of y."""
    u, y = values[:, :-1].T, values[:, -1]
    squares = np.empty((len(u), 3, len(y)))
    squares[:, 0], squares[:, 1], squares[:, 2] = y * y, 2 * u * y, u * u
    return squares
