"""Fits by modified Gram-Schmidt on the triangle itself. Each reuses the early columns of the one before."""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, entry_point, inlined
from regsel_formula.jit.lanes import LANE, aligned, filled, load, padded, store, total
from regsel_formula.linalg.arrays import RANK_TOLERANCE, Bools, Floats, Ints
from regsel_formula.models.leverage import LEVERAGE_TOLERANCE


class Chain(NamedTuple):
    """Vectors have `n_fitted` entries that are fitted, then any number of riders that are only predicted.

    Attributes:
        columns: One in each row, the response last.
        wanted: The columns of the next fit, which the caller writes.
        held: The columns of the last fit, then -1.
        basis: The unit vector that each of them added, or zero if it added no rank.
        length: What was left of each before it was scaled.
        residual, rank: [i] is for the first i columns.
    """

    columns: Floats
    n_fitted: int
    tolerance: float
    wanted: Ints
    held: Ints
    basis: Floats
    length: Floats
    slopes: Floats
    residual: Floats
    rank: Ints


def new_chain(
    matrix: Floats, longest: int, riders: Floats | None = None, tolerance: float = RANK_TOLERANCE
) -> Chain:
    n_fitted, size = padded(len(matrix)), longest + 1
    riders = matrix[:0] if riders is None else riders
    columns = aligned(matrix.shape[1], n_fitted + len(riders))
    columns[:, : len(matrix)] = matrix.T
    columns[:, n_fitted : n_fitted + len(riders)] = riders.T
    basis, residual = aligned(2, size, columns.shape[1])
    residual[0] = columns[-1]
    wanted, rank = np.zeros((2, size), dtype=np.intp)
    length, slopes = np.zeros((2, size))
    return Chain(
        columns, n_fitted, tolerance, wanted, np.full(size, -1), basis, length, slopes, residual, rank
    )


@inlined
def dot(a: Floats, row_a: int, b: Floats, row_b: int, start: int, stop: int) -> float:
    sums = filled(0.0)
    for t in range(start, stop, LANE):
        sums = sums + load(a, row_a, t) * load(b, row_b, t)
    return float(total(sums))


@compiled
def fit_wanted(chain: Chain, count: int) -> int:
    """Fit the first `count` wanted columns. Returns how many of them were already in place."""
    basis, residual, n_fitted, shared = chain.basis, chain.residual, chain.n_fitted, 0
    while shared < count and chain.held[shared] == chain.wanted[shared]:
        shared += 1
    for i in range(shared, count):
        column = chain.held[i] = chain.wanted[i]
        chain.held[i + 1] = -1
        for t in range(0, n_fitted, LANE):
            store(basis, i, t, load(chain.columns, column, t))
        for earlier in range(i):
            slope = chain.slopes[earlier] = dot(basis, i, basis, earlier, 0, n_fitted)
            for t in range(0, n_fitted, LANE):
                store(basis, i, t, load(basis, i, t) - load(basis, earlier, t) * slope)
        length = chain.length[i] = np.sqrt(dot(basis, i, basis, i, 0, n_fitted))
        chain.rank[i + 1] = chain.rank[i] + (length > chain.tolerance)
        scale = 1 / length if length > chain.tolerance else 0.0
        effect = dot(basis, i, residual, i, 0, n_fitted) * scale
        for t in range(0, basis.shape[1], LANE):
            if t < n_fitted:
                rest = load(basis, i, t)
            else:
                rest = load(chain.columns, column, t)
                for earlier in range(i):
                    rest = rest - load(basis, earlier, t) * chain.slopes[earlier]
            store(basis, i, t, rest * scale)
            store(residual, i + 1, t, load(residual, i, t) - rest * (scale * effect))
    return shared


@entry_point("the scoring of long lists of models")
def predict_riders(chain: Chain, masks: Bools, room: Floats, errors: Floats, rank: Ints) -> None:
    """For each mask of columns, the rank and the riders' squared errors.

    With rows in `room`, the first of them ones, the riders are among the fitted rows and each is left out
    of its own prediction. Row i then gets one minus the leverages under the first i columns.
    """
    start, stop = chain.n_fitted, chain.basis.shape[1]
    for model in range(len(masks)):
        count = 0
        for column in range(masks.shape[1]):
            chain.wanted[count] = column
            count += masks[model, column]
        shared = fit_wanted(chain, count)
        rank[model] = chain.rank[count]
        if not len(room):
            errors[model] = dot(chain.residual, count, chain.residual, count, start, stop)
            continue
        for i in range(shared, count):
            for t in range(start, stop, LANE):
                store(room, i + 1, t, load(room, i, t) - load(chain.basis, i, t) * load(chain.basis, i, t))
        sums, unpredictable = filled(0.0), 0
        for t in range(start, stop, LANE):
            error = load(chain.residual, count, t) / load(room, count, t)
            sums = sums + error * error
            unpredictable |= filled(LEVERAGE_TOLERANCE) > load(room, count, t)
        errors[model] = np.inf if unpredictable else total(sums)
