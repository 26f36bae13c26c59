"""The two systems that bound SSE from below, nudged so that rounding cannot make a bound too high.

Elimination in floating point is exact for a slightly different matrix. So each matrix is moved, by more
than that difference, in the direction that lowers every bound. An ill-conditioned problem then gets
weaker bounds and takes longer, but loses no model.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Floats, lengths
from regsel_formula.search.least_squares.term_columns import TermColumns

_EPSILON = float(np.finfo(np.float64).eps)
# On a unit diagonal, well above the rounding of a few thousand eliminations.
ROUNDING_RIDGE = 1e-12
# An entry of a null vector that is taken for zero.
NEGLIGIBLE = 1e-13
# Past this, following the null vectors would take too much memory, and the upper side is given up.
_MOST_NULL_CELLS = 2**23


class System(NamedTuple):
    matrix: Floats
    vector: Floats
    sse: float


class Margin(NamedTuple):
    """A model with SSE s has no bound above (sqrt(s + drift (s - least)) (1 + stretch) + blur)^2 + slack."""

    least: float
    drift: float
    stretch: float
    blur: float
    slack: float


@dataclass(frozen=True, eq=False)
class Relaxation:
    """Where the kernel's eliminations start.

    Attributes:
        upper: From the full model down. It has no columns if far too many are aliased.
        null: (aliased columns, columns): the changes to `upper.vector` that leave the fit as it is.
        lower: From the empty model up.
    """

    upper: System
    null: Floats
    lower: System
    margin: Margin


def relax(layout: TermColumns) -> Relaxation:
    x, y, spans = layout.matrix[:, :-1], layout.matrix[:, -1], layout.spans
    width, rank = len(spans), int(spans.sum())
    ridge = 4 * _EPSILON * (len(x) + 4)
    gram = x.T @ x
    gram.flat[:: width + 1] -= ridge
    lower = System(gram, y @ x, float(y @ y) * (1 - ridge))

    least = float(y[rank:] @ y[rank:])
    error = 4 * _EPSILON * np.sqrt(len(x)) + lengths(x[rank:]).max(initial=0)
    # Where the columns fill the rows, all bounds are zero until many are dropped, which only a hierarchy does fast.
    is_blind = rank == len(x) and width > 1.5 * rank and not layout.needs.any()
    if is_blind or (width - rank) ** 2 * width > _MOST_NULL_CELLS:
        margin = Margin(0.0, 0.0, error / RANK_TOLERANCE, error * 100, 0.0)
        return Relaxation(System(np.zeros((0, 0)), np.zeros(0), 0.0), np.zeros((0, 0)), lower, margin)

    # Row j of `dual` takes the fitted values to coefficient j, so dropping column j is one constraint.
    dual, null = np.zeros((width, rank)), np.zeros((width, width - rank))
    dual[spans] = _left_inverse(x[:rank, spans])
    null[spans], null[~spans] = -dual[spans] @ x[:rank, ~spans], np.eye(width - rank)
    scale = np.maximum(lengths(dual.T), 1)
    coefficients = 1 + float(np.linalg.norm(dual @ y[:rank]))
    condition = 1 + float(np.linalg.norm(scale))

    # A ridge softens each constraint, so a model that breaks one by a rounding error pays almost nothing.
    softness = max(1e-5 / condition**2, ROUNDING_RIDGE if rank == width else 1e-7)
    dual = np.hstack([dual / scale[:, None], np.sqrt(softness) * np.eye(width)])
    null /= scale[:, None]
    _whiten_terms(layout, dual, null)
    inverse = dual @ dual.T
    inverse.flat[:: width + 1] += ROUNDING_RIDGE
    upper = System(inverse, dual[:, :rank] @ y[:rank], least)

    # No model's coefficients are further from the full model's than `condition` times the gap between fits.
    condition = min(condition if rank == width else np.inf, 3 / RANK_TOLERANCE)
    breach = 2 * (width * _EPSILON**2 + (rank < width) * NEGLIGIBLE**2) / softness
    margin = Margin(
        least, breach * condition**2, error * condition, error * coefficients, breach * coefficients**2
    )
    return Relaxation(upper, null.T, lower, margin)


def _whiten_terms(layout: TermColumns, dual: Floats, null: Floats) -> None:
    """Recombine each term's constraints: as few as can be touch a null vector, and the rest are orthonormal."""
    null[np.abs(null) <= NEGLIGIBLE] = 0
    for term in np.flatnonzero(layout.widths > 1):
        rows = np.arange(layout.start[term], layout.start[term + 1])
        if null[rows].any():
            rotation = np.linalg.svd(null[rows])[0].T
            rotated = rotation @ null[rows]
            dual[rows], null[rows] = rotation @ dual[rows], rotated * (np.abs(rotated) > NEGLIGIBLE)
            rows = rows[~null[rows].any(axis=1)]
        dual[rows] = np.linalg.qr(dual[rows].T)[0].T


def _left_inverse(r: Floats) -> Floats:
    """The inverse, each of whose rows is exact for a triangle within rounding of `r`."""
    return np.asarray(blas.dtrsm(1.0, r, np.eye(len(r)), side=1)) if len(r) else r
