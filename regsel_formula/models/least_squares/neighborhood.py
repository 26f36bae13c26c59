"""Stepwise moves in least squares. Each is an update of a QR factorization, not a new fit."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from regsel_formula.linalg.arrays import Floats, Ints, concatenate
from regsel_formula.linalg.updating import UpdatableQR
from regsel_formula.models.criteria import CriterionContext, Source
from regsel_formula.models.ftest import log_p_value
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.prediction_errors import (
    RowMaps,
    cross_validate,
    press,
    squared_errors,
)
from regsel_formula.models.scorer import Move, Neighborhood


class LeastSquaresNeighborhood(Neighborhood):
    """The current model's factorization; for CV, also one for each training part, moving in step with it."""

    def __init__(
        self, candidates: CandidateColumns, context: CriterionContext, terms: Collection[int]
    ) -> None:
        self._candidates, self._context = candidates, context
        columns, standardize = candidates.columns(terms), candidates.standardize
        self._qr = UpdatableQR(candidates.matrix, columns)
        self._training = [UpdatableQR(standardize(training.r), columns) for training, _ in candidates.folds]

    @property
    def current(self) -> tuple[int, float]:
        return self._qr.rank, self._qr.sse

    def deviances(self, moves: Sequence[Move], adding: bool) -> tuple[Ints, Floats]:
        return (self._qr.additions if adding else self._qr.removals)(self._columns(moves))

    def move(self, move: Move, adding: bool) -> None:
        for qr in [self._qr, *self._training]:
            (qr.add if adding else qr.remove)(*self._columns([move]))

    def log_p_values(self, moves: Sequence[Move], adding: bool, df: Ints, deviances: Floats) -> Floats:
        now, df_resid = max(self._qr.sse, self._context.floor), self._context.n - self._qr.rank
        if adding:
            return log_p_value(now - deviances, df, deviances, df_resid - df)
        return log_p_value(deviances - now, df, now, df_resid)

    def prediction_errors(self, moves: Sequence[Move], adding: bool, ranks: Ints, source: Source) -> Floats:
        groups = self._columns(moves)
        if source == "press":
            return press(self._candidates, _row_maps(self._qr, groups, adding), self._qr.basis)
        return cross_validate(self._by_fold(groups, adding), ranks)

    def _by_fold(self, groups: Sequence[Ints], adding: bool) -> Iterator[tuple[Floats, Ints]]:
        for qr, held_out in zip(self._training, self._held_out, strict=True):
            coefs, ranks = qr.coefs_after(groups, adding)
            yield squared_errors(coefs, held_out), ranks

    @cached_property
    def _held_out(self) -> list[Floats]:
        return [self._candidates.standardize(held_out.r) for _, held_out in self._candidates.folds]

    def _columns(self, moves: Sequence[Move]) -> list[Ints]:
        of = self._candidates.term_columns
        return [of[move[0]] if len(move) == 1 else concatenate(of[term] for term in move) for move in moves]


def _row_maps(qr: UpdatableQR, groups: Sequence[Ints], adding: bool) -> list[RowMaps]:
    """Those of the models after each move, in batches that change the rank alike."""
    sign, coef = 1 if adding else -1, qr.coef
    alike: dict[int, dict[int, Floats]] = defaultdict(dict)
    for number, group in enumerate(groups):
        directions, effects = qr.change(group, adding)
        alike[len(effects)][number] = np.vstack([coef + directions @ (sign * effects), directions.T])
    return [RowMaps(np.array(list(maps)), np.array(list(maps.values())), sign) for maps in alike.values()]
