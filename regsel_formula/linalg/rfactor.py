"""The R factor: the rows, compressed by QR. Every sum of squares of every submodel follows from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Floats, Ints, lengths
from regsel_formula.linalg.lapack import update_factor
from regsel_formula.linalg.solution import Solution

_EPSILON = float(np.finfo(np.float64).eps)

# glibc's malloc keeps freed memory for reuse only up to twice the largest array that it has seen freed, if that is
# under 32 MB. Until then each block's pages go back to the system and are faulted in again, which can double the
# time of a pass. This array is never touched, so it costs nothing.
np.empty(30 * 2**20, dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class RFactor:
    """The triangular factor of the weighted rows [1 X y], which has the same cross-products as they have.

    Column 0 is the ones, whether or not a model uses them, and is zero below row 0: so row 0 holds the
    means and the other rows the centered columns. With fewer rows than columns, factoring would save
    nothing, and those other rows are not triangular.

    Attributes:
        spread: The length by which each column's rank is judged: that of the centered column.
    """

    r: Floats
    n_rows: int
    spread: Floats

    def __post_init__(self) -> None:
        self.r.flags.writeable = False

    @classmethod
    def of(cls, r: Floats, n_rows: int) -> RFactor:
        return cls(r, n_rows, lengths(r[1:]))

    @property
    def means(self) -> Floats:
        means: Floats = self.r[0] / self.r[0, 0]
        return means

    def scale(self, intercept: bool) -> Floats:
        """`spread`, raised where it is only the rounding of a column that is nearly constant."""
        rounding = 1e-14 if intercept else 1e-13
        scale = np.maximum(self.spread, np.abs(self.r[0]) * (rounding / RANK_TOLERANCE))
        scale[0] = abs(self.r[0, 0])
        return np.where(scale > 0, scale, 1.0)

    def total(self, intercept: bool) -> float:
        """SST: about the mean, or without an intercept about zero."""
        y = self.r[int(intercept) :, -1]
        return float(y @ y)

    @cached_property
    def floor(self) -> float:
        """The SSE at and below which a fit is exact to rounding. Never zero."""
        return float((1e-12 * self.spread[-1]) ** 2 + (8 * _EPSILON * self.r[0, -1]) ** 2 + 1e-290)

    def solve(self, columns: Ints) -> Solution:
        """Least squares on these columns, in this order. Column 0, if among them, comes first."""
        scale = self.scale(intercept=bool(len(columns) and columns[0] == 0))[columns]
        return Solution.fitted(self.r[:, np.concatenate([columns, [-1]])], scale)

    def recombined(self, change: Callable[[Floats], Floats]) -> RFactor:
        """Of other columns. `change` takes any rows of these columns to rows of those."""
        return RFactor.of(change(self.r), self.n_rows)

    def only(self, columns: Ints, change: Callable[[Floats], Floats]) -> RFactor:
        """Some of the columns after such a change. Their rank is judged as it was before."""
        return RFactor(change(self.r)[:, columns], self.n_rows, self.spread[columns])

    def expanded(self) -> RFactor:
        """Itself, so that it can stand where an AbsorbedRFactor can."""
        return self

    @property
    def pooled(self) -> RFactor:
        """Itself again."""
        return self

    @property
    def peaks(self) -> Floats:
        """Each column's largest entry, in size."""
        return np.asarray(np.maximum(self.r.max(axis=0), -self.r.min(axis=0)))

    def merge(self, other: RFactor) -> RFactor:
        """The R factor of both sets of rows."""
        mine, theirs = self.r[0, 0] ** 2, other.r[0, 0] ** 2
        gap = other.means - self.means
        first = np.sqrt(mine + theirs) * (self.means + gap * (theirs / (mine + theirs)))
        between = np.sqrt(mine / (mine + theirs) * theirs) * gap
        centered = np.vstack([self.r[1:], other.r[1:], between])
        if len(centered) >= centered.shape[1]:
            centered = update_factor(None, np.asfortranarray(centered[:, 1:]))
            centered = np.column_stack([np.zeros(len(centered)), centered])
        return RFactor.of(np.vstack([first, centered]), self.n_rows + other.n_rows)


def block_rows(width: int) -> int:
    """How many rows to handle at once: about a cache full, but enough to keep LAPACK busy."""
    return min(max(2**18 // width, 2048), 16384)


def compress(blocks: Iterable[tuple[Floats, Floats | None]]) -> RFactor:
    """The R factor of some blocks [1 X y] and their weights. The blocks, in Fortran order, are overwritten.

    X'X is never formed: that would square the condition number.
    """
    r, shift, n_rows = None, None, 0
    waiting: list[Floats] = []
    for block, weights in blocks:
        if shift is None:
            # Rounding then scales with a column's spread, not with its distance from zero.
            shift = np.add.reduce(block) / len(block)
            shift[0] = 0
        block -= shift
        if weights is not None:
            block *= np.sqrt(weights)[:, None]
        n_rows += len(block)
        if n_rows <= block.shape[1]:
            waiting.append(block)
            continue
        r = update_factor(r, np.asfortranarray(np.vstack([*waiting, block])) if waiting else block)
        waiting = []
    if r is None:
        r = _reflect_ones(np.vstack(waiting) if len(waiting) > 1 else waiting[0])
    r[0] += r[0, 0] * np.asarray(shift)
    r[0] *= np.sign(r[0, 0])
    return RFactor.of(r, n_rows)


def _reflect_ones(rows: Floats) -> Floats:
    """One Householder reflection, which moves the means into row 0."""
    normal = rows[:, 0].copy()
    normal[0] += np.linalg.norm(normal)
    rows -= np.outer(normal @ rows * (2 / (normal @ normal)), normal).T
    rows[1:, 0] = 0
    return rows
