"""PRESS and CV of long lists of models, in compiled code and on every core."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from regsel_formula.jit.compiling import EntryPoint, kernel_threads
from regsel_formula.jit.simd import PACKET, aligned, broadcast, dot, load, store, total
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.gram_schmidt import GramSchmidt, fit_requested, new_gram_schmidt
from regsel_formula.models.leverage import LEVERAGE_TOLERANCE
from regsel_formula.progress import progress

_ROWS_AT_ONCE = 1024
# Multiplications in one compiled call: a few hundredths of a second, which is all that Ctrl-C waits.
_WORK_AT_ONCE = 2**28


def press(candidates: CandidateColumns, masks: Bools) -> Floats:
    """The PRESS of each model, given as a mask of its columns."""
    n_errors = candidates.rfactor.n_rows * len(masks)
    with _PredictionPool(masks) as pool, progress("PRESS", n_errors, "errors") as bar:

        def of_block(block: Floats) -> Floats:
            rows, sums = candidates.standardize(block), np.zeros(len(masks))
            for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
                sums += pool.predict(candidates.matrix, part, leave_out=True)[0]
                bar.advance(len(part) * len(masks))
            return sums

        return candidates.sum_over_rows(of_block)


def errors_by_fold(candidates: CandidateColumns, masks: Bools) -> Iterator[tuple[Floats, Ints]]:
    """Each model's squared errors on a fold, and its rank on the other rows."""
    with _PredictionPool(masks) as pool:
        for fold in candidates.folds:
            training, held_out = (candidates.standardize(part.r) for part in fold)
            yield pool.predict(training, held_out, leave_out=False)


class _PredictionPool(ThreadPoolExecutor):
    """Threads that fit a list of models, sorted so that each shares its leading columns with the one before."""

    def __init__(self, masks: Bools) -> None:
        super().__init__(kernel_threads())
        self._order = np.lexsort(np.packbits(masks, axis=1).T[::-1])
        self._masks = masks.take(self._order, axis=0)
        self._most_columns = int(masks.sum(axis=1).max(initial=0))

    def predict(self, r: Floats, rows: Floats, leave_out: bool) -> tuple[Floats, Ints]:
        """Fit each model to an R factor. Returns its sum of squared errors on `rows`, and its rank.

        With `leave_out`, the rows are among those behind the R factor, and each is predicted without itself.
        """
        errors, rank = np.empty(len(self._masks)), np.empty(len(self._masks), dtype=np.intp)

        def arguments(part: slice) -> tuple[GramSchmidt, Bools, Floats, Floats, Ints]:
            qr = new_gram_schmidt(r, self._most_columns, rows)
            one_minus_h = aligned(len(qr.residual) * leave_out, qr.residual.shape[1])
            one_minus_h[:1] = 1
            return qr, self._masks[part], one_minus_h, errors[part], rank[part]

        _sum_squared_errors.prepare("the scoring of long lists of models", *arguments(slice(0)))
        step = 1 + _WORK_AT_ONCE // ((len(r) + len(rows) + 200) * (self._most_columns + 1))
        parts = (slice(start, start + step) for start in range(0, len(errors), step))
        list(self.map(lambda part: _sum_squared_errors(*arguments(part)), parts))
        errors[self._order], rank[self._order] = errors.copy(), rank.copy()
        return errors, rank


@EntryPoint
def _sum_squared_errors(
    qr: GramSchmidt, masks: Bools, one_minus_h: Floats, errors: Floats, rank: Ints
) -> None:
    """Fill in each model's rank, and its sum of squared errors on the new observations.

    For PRESS, `one_minus_h[i]` is room for one minus the leverages under the first i columns. Else it is empty.
    """
    start, stop = qr.n_fitted, qr.basis.shape[1]
    for model in range(len(masks)):
        count = 0
        for column in range(masks.shape[1]):
            qr.requested[count] = column
            count += masks[model, column]
        shared = fit_requested(qr, count)
        rank[model] = qr.rank[count]
        if not len(one_minus_h):
            errors[model] = dot(qr.residual, count, qr.residual, count, start, stop)
            continue
        for i in range(shared, count):
            for t in range(start, stop, PACKET):
                entry = load(qr.basis, i, t)
                store(one_minus_h, i + 1, t, load(one_minus_h, i, t) - entry * entry)
        sums, unpredictable = broadcast(0.0), 0
        for t in range(start, stop, PACKET):
            error = load(qr.residual, count, t) / load(one_minus_h, count, t)
            sums = sums + error * error
            unpredictable |= broadcast(LEVERAGE_TOLERANCE) > load(one_minus_h, count, t)
        errors[model] = np.inf if unpredictable else total(sums)
