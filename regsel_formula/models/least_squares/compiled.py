"""PRESS and CV of long lists of models, in compiled code and on every core."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from regsel_formula.jit.compiling import thread_count
from regsel_formula.jit.lanes import aligned
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.chain import new_chain, predict_riders
from regsel_formula.progress import progress

_ROWS_AT_ONCE = 1024
# Multiplications in one call of the kernel: a few hundredths of a second, which is all that Ctrl-C waits.
_WORK_AT_ONCE = 2**28


def press(candidates: CandidateColumns, masks: Bools) -> Floats:
    """The PRESS of each model, given as a mask of its columns."""
    n_errors = candidates.rfactor.n_rows * len(masks)
    with _Predictor(masks) as predictor, progress("PRESS", n_errors, "errors") as bar:

        def of_block(block: Floats) -> Floats:
            rows, total = candidates.standardize(block), np.zeros(len(masks))
            for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
                total += predictor.predict(candidates.matrix, part, leave_out=True)[0]
                bar.advance(len(part) * len(masks))
            return total

        return candidates.sum_over_rows(of_block)


def errors_by_fold(candidates: CandidateColumns, masks: Bools) -> Iterator[tuple[Floats, Ints]]:
    """Each model's squared errors on a fold, and its rank on the other rows."""
    with _Predictor(masks) as predictor:
        for fold in candidates.folds:
            training, held_out = (candidates.standardize(part.r) for part in fold)
            yield predictor.predict(training, held_out, leave_out=False)


class _Predictor(ThreadPoolExecutor):
    """Holds the models sorted by their columns, so that each shares as many as it can with the one before."""

    def __init__(self, masks: Bools) -> None:
        super().__init__(thread_count())
        self._order = np.lexsort(np.packbits(masks, axis=1).T[::-1])
        self._masks = masks.take(self._order, axis=0)
        self._longest = int(masks.sum(axis=1).max(initial=0))

    def predict(self, fitted: Floats, riders: Floats, leave_out: bool) -> tuple[Floats, Ints]:
        """Each model's squared errors on `riders`, and its rank on `fitted`."""
        errors, rank = np.empty(len(self._masks)), np.empty(len(self._masks), dtype=np.intp)

        def run(part: slice) -> None:
            chain = new_chain(fitted, self._longest, riders)
            room = aligned(len(chain.residual) * leave_out, chain.residual.shape[1])
            room[:1] = 1
            predict_riders(chain, self._masks[part], room, errors[part], rank[part])

        step = 1 + _WORK_AT_ONCE // ((len(fitted) + len(riders) + 200) * (self._longest + 1))
        run(slice(0))  # any compiling happens here, where Ctrl-C reaches it
        list(self.map(run, (slice(start, start + step) for start in range(0, len(errors), step))))
        errors[self._order], rank[self._order] = errors.copy(), rank.copy()
        return errors, rank
