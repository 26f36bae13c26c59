"""Stepwise moves in least squares. Each is an update of a QR factorization, not a new fit."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from regsel_formula.linalg.arrays import Floats, Ints, concatenate
from regsel_formula.linalg.updating import UpdatableQR
from regsel_formula.models.criteria import CriterionContext, ErrorKind
from regsel_formula.models.ftest import TestByFit, log_p_by_fits, log_p_of_moves, log_p_value
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.prediction_errors import (
    RowMaps,
    cross_validate,
    leverage_in,
    press,
    squared_errors,
)
from regsel_formula.models.leverage import robust_variances
from regsel_formula.models.scorer import Move, Neighborhood


class LeastSquaresNeighborhood(Neighborhood):
    """The current model's factorization; for CV, also one for each training part, moving in step with it."""

    def __init__(
        self,
        candidates: CandidateColumns,
        context: CriterionContext,
        robust: str | None,
        terms: Collection[int],
        test_by_fit: TestByFit | None = None,
    ) -> None:
        self._terms, self._test_by_fit = set(terms), test_by_fit
        self._candidates, self._context, self._robust = candidates, context, robust
        columns, standardize = candidates.columns(terms), candidates.standardize
        self._qr = UpdatableQR(candidates.matrix, columns)
        self._training = [UpdatableQR(standardize(training.r), columns) for training, _ in candidates.folds]

    @property
    def current(self) -> tuple[int, float]:
        return self._qr.rank, self._qr.sse

    def deviances(self, moves: Sequence[Move], adding: bool) -> tuple[Ints, Floats]:
        return (self._qr.additions if adding else self._qr.removals)(self._columns(moves))

    def move(self, move: Move, adding: bool) -> None:
        self._terms ^= set(move)
        for qr in [self._qr, *self._training]:
            (qr.add if adding else qr.remove)(*self._columns([move]))

    def log_p_values(self, moves: Sequence[Move], adding: bool, df: Ints, deviances: Floats) -> Floats:
        now, df_resid = max(self._qr.sse, self._context.floor), self._context.n - self._qr.rank
        if self._test_by_fit and now > self._context.floor:
            return log_p_by_fits(self._test_by_fit, self._terms, moves, df)
        if self._robust and now > self._context.floor:
            df_resid_of = df_resid - df * adding
            statistics = self.wald(moves, adding, deviances[0] if adding else np.full(len(moves), now))
            # The rounding of each SSE carries over to its statistic, so that ties are found alike.
            rounding = (deviances / deviances[0]) ** (-1 if adding else 1)
            return log_p_value(statistics * rounding, df, df_resid_of)
        return log_p_of_moves(now, deviances, df, df_resid, adding)

    def wald(self, moves: Sequence[Move], adding: bool, sse: Floats) -> Floats:
        """The Wald statistic of each move, on the robust covariance of its larger model, which has this SSE."""
        qr, candidates, n, robust = self._qr, self._candidates, self._context.n, self._robust
        stacks, effects = _row_maps(qr, self._columns(moves), adding, after=adding)
        basis, statistics = qr.basis, np.zeros(len(moves))
        assert robust

        def sandwiches(block: Floats) -> Floats:
            rows, found = candidates.standardize(block), []
            shared = leverage_in(basis, rows)
            for stack in stacks:
                rank, total = qr.rank + stack.sign * (stack.maps.shape[1] - 1), np.zeros(())
                dispersion = sse[stack.models, None] / (n - rank)
                for values, leverage in stack.apply(rows, shared):
                    variances = robust_variances(robust, values[:, 0], leverage, n, rank, dispersion)
                    total = total + (values[:, 1:] * variances[:, None]) @ values[:, 1:].swapaxes(1, 2)
                found.append(total.ravel())
            return np.concatenate(found)

        flat = candidates.sum_over_rows(sandwiches)
        for stack in stacks:
            count, df = len(stack.models), stack.maps.shape[1] - 1
            own, flat = np.split(flat, [count * df * df])
            z = np.array([effects[model] for model in stack.models])[:, :, None]
            # The ridge is only for rows that have no variance at all, as a group of equal responses has.
            ridge = (1e-14 * sse[stack.models] / n)[:, None, None] * np.eye(df)
            statistics[stack.models] = (z * np.linalg.solve(own.reshape(count, df, df) + ridge, z)).sum(
                axis=(1, 2)
            )
        return statistics

    def prediction_errors(
        self, moves: Sequence[Move], adding: bool, ranks: Ints, error_kind: ErrorKind
    ) -> Floats:
        groups = self._columns(moves)
        if error_kind == "press":
            return press(self._candidates, _row_maps(self._qr, groups, adding)[0], self._qr.basis)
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


def _row_maps(
    qr: UpdatableQR, groups: Sequence[Ints], adding: bool, after: bool = True
) -> tuple[list[RowMaps], list[Floats]]:
    """Those of the models `after` each move, or else before it, in stacks that change the rank alike.

    Also gives the response's part along each of a move's directions.
    """
    sign, coef = (1 if adding else -1) * after, qr.coef
    alike: dict[int, dict[int, Floats]] = defaultdict(dict)
    changes = [qr.change(group, adding) for group in groups]
    for number, (directions, effects) in enumerate(changes):
        alike[len(effects)][number] = np.vstack([coef + directions @ (sign * effects), directions.T])
    stacks = [RowMaps(np.array(list(maps)), np.array(list(maps.values())), sign) for maps in alike.values()]
    return stacks, [effects for _, effects in changes]
