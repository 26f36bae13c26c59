"""Array types, and the one rule for rank."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]

# A column adds no rank if less than this share of its scale is left once earlier columns are taken out.
RANK_TOLERANCE = 1e-7
_PANEL = 96
_BELOW = np.tri(_PANEL, _PANEL + 1, -1, dtype=bool)


def lengths(matrix: Floats) -> Floats:
    """The Euclidean length of each column."""
    squares: Floats = np.einsum("ij,ij->j", matrix, matrix)
    return np.sqrt(squares)


def concatenate(blocks: Iterable[Ints]) -> Ints:
    return np.concatenate([np.arange(0), *blocks])


def positions(mask: Any) -> list[int]:
    found: list[int] = np.flatnonzero(mask).tolist()
    return found


def upper_factor(matrix: Floats) -> Floats:
    """The R of a QR, or of each in a stack."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def invert_upper(r: Floats) -> Floats:
    return np.asarray(lapack.dtrtri(r)[0]) if len(r) else r


def echelon(matrix: Floats, scale: Floats | float, count: int) -> tuple[Floats, Bools]:
    """Rotate the rows so that the first `count` columns, less those that earlier ones span, are triangular.

    Returns the rotated copy and which of those columns add rank. Unlike a pivoted QR this keeps the
    columns' order, so that it is the later of two equal columns that is aliased, as in R.
    """
    least = np.full(count, RANK_TOLERANCE) * scale
    if 0 < count <= len(matrix) <= _PANEL and matrix.shape[1] <= count + 1:  # mostly one call is enough
        work = lapack.dgeqrf(matrix)[0]
        if (kept := np.abs(work.diagonal()[:count]) > least).all():
            work[_BELOW[: len(work), : work.shape[1]]] = 0
            return work, kept
    work = np.array(matrix, order="F")
    kept = np.zeros(count, dtype=bool)
    start = rank = _already_triangular(work, least)
    kept[:rank] = True
    while start < count and rank < len(work):
        stop = min(start + _PANEL, count)
        panel = np.arange(start, stop)
        panel = panel[lengths(work[rank:, start:stop]) > least[start:stop]]
        while len(panel):
            taken = panel[: len(work) - rank]
            factor, reflectors, _ = lapack.dgeqrt(min(32, len(taken)), work[rank:, taken], overwrite_a=True)
            weak = np.flatnonzero(np.abs(factor.diagonal()) <= least[taken])
            if not len(weak):
                rest = work[rank:, start:]
                rest[:] = lapack.dgemqrt(factor, reflectors, rest, trans="T")[0]
                work[rank:, taken] = np.triu(factor)
                kept[taken] = True
                rank += len(taken)
                break
            panel = np.delete(panel, weak[0])
        start = stop
    return work, kept


def _already_triangular(matrix: Floats, least: Floats) -> int:
    size = min(len(matrix), len(least))
    is_set = matrix[:, :size] != 0
    last_row = len(matrix) - 1 - is_set[::-1].argmax(axis=0) if size else 0
    done = (last_row == np.arange(size)) & (np.abs(matrix.diagonal()[:size]) > least[:size])
    return size if done.all() else int(done.argmin())
