"""Compiled least-squares fits by modified Gram-Schmidt, on an R factor in place of the rows.

A fit reuses the work for the leading columns that it shares with the fit before it.
"""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled
from regsel_formula.jit.simd import PACKET, aligned, dot, load, padded, store
from regsel_formula.linalg.arrays import RANK_TOLERANCE, Floats, Ints


class GramSchmidt(NamedTuple):
    """The factorization of the latest fit, with room for the next.

    Each vector is stored as a row. Its first `n_fitted` entries are fitted. Any further ones are new
    observations, which go through the same operations and so end with their prediction errors.

    Attributes:
        columns: The candidate columns, and the response last.
        requested: The columns of the next fit, which the caller writes.
        current: The columns of the latest fit, then -1.
        basis: The unit vector that each of those added, or zero if it added no rank.
        length: What was left of each once the earlier ones were taken out.
        slopes: Those of the latest column on the earlier unit vectors.
        residual, rank: [i] is for the fit on the first i columns.
    """

    columns: Floats
    n_fitted: int
    tolerance: float
    requested: Ints
    current: Ints
    basis: Floats
    length: Floats
    slopes: Floats
    residual: Floats
    rank: Ints


def new_gram_schmidt(
    r: Floats, most_columns: int, new_rows: Floats | None = None, tolerance: float = RANK_TOLERANCE
) -> GramSchmidt:
    n_fitted, room = padded(len(r)), most_columns + 1
    new_rows = r[:0] if new_rows is None else new_rows
    columns = aligned(r.shape[1], n_fitted + len(new_rows))
    columns[:, : len(r)] = r.T
    columns[:, n_fitted : n_fitted + len(new_rows)] = new_rows.T
    basis, residual = aligned(2, room, columns.shape[1])
    residual[0] = columns[-1]
    requested, current, rank = np.zeros(room, np.intp), np.full(room, -1), np.zeros(room, np.intp)
    length, slopes = np.zeros((2, room))
    return GramSchmidt(
        columns, n_fitted, tolerance, requested, current, basis, length, slopes, residual, rank
    )


@compiled
def fit_requested(qr: GramSchmidt, count: int) -> int:
    """Fit the first `count` requested columns. Returns how many of them were already in place."""
    basis, residual, n_fitted, shared = qr.basis, qr.residual, qr.n_fitted, 0
    while shared < count and qr.current[shared] == qr.requested[shared]:
        shared += 1
    for i in range(shared, count):
        column = qr.current[i] = qr.requested[i]
        qr.current[i + 1] = -1
        for t in range(0, n_fitted, PACKET):
            store(basis, i, t, load(qr.columns, column, t))
        for earlier in range(i):
            slope = qr.slopes[earlier] = dot(basis, i, basis, earlier, 0, n_fitted)
            for t in range(0, n_fitted, PACKET):
                store(basis, i, t, load(basis, i, t) - load(basis, earlier, t) * slope)
        length = qr.length[i] = np.sqrt(dot(basis, i, basis, i, 0, n_fitted))
        qr.rank[i + 1] = qr.rank[i] + (length > qr.tolerance)
        scale = 1 / length if length > qr.tolerance else 0.0
        effect = dot(basis, i, residual, i, 0, n_fitted) * scale
        for t in range(0, basis.shape[1], PACKET):
            if t < n_fitted:
                rest = load(basis, i, t)
            else:
                rest = load(qr.columns, column, t)
                for earlier in range(i):
                    rest = rest - load(basis, earlier, t) * qr.slopes[earlier]
            store(basis, i, t, rest * scale)
            store(residual, i + 1, t, load(residual, i, t) - rest * (scale * effect))
    return shared
