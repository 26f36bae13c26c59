"""The matrices from which the kernel bounds SSE, perturbed so that rounding cannot make a bound too high.

Elimination in floating point is exact for a slightly different matrix. So each matrix is moved, by more
than that difference, in the direction that lowers every bound. An ill-conditioned problem then gets
weaker bounds and takes longer, but loses no model.
"""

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
# Past this, following the null vectors would take too much memory, and there is no backward system.
_MOST_NULL_CELLS = 2**23


class LinearSystem(NamedTuple):
    """A symmetric matrix and a vector to eliminate columns from, and the SSE before any is eliminated."""

    matrix: Floats
    vector: Floats
    sse: float


class RoundingMargin(NamedTuple):
    """How far rounding may still raise a bound above the SSE s of a model that it should hold for.

    No such bound exceeds (sqrt(s + of_excess (s - full_sse)) (1 + of_root) + on_root)^2 + on_square.
    """

    full_sse: float
    of_excess: float
    of_root: float
    on_root: float
    on_square: float


class Relaxation(NamedTuple):
    """The two systems from which the kernel starts, and the margin for their rounding.

    Attributes:
        backward: (X'X)^-1 and the coefficients of the full model. Empty if far too many columns are aliased.
        null: (aliased columns, columns): the changes to those coefficients that leave the fit as it is.
        forward: X'X and X'y, for the empty model.
    """

    backward: LinearSystem
    null: Floats
    forward: LinearSystem
    margin: RoundingMargin


def relax(terms: TermColumns) -> Relaxation:
    x, y, adds_rank = terms.matrix[:, :-1], terms.matrix[:, -1], terms.adds_rank
    width, rank = len(adds_rank), int(adds_rank.sum())
    ridge = 4 * _EPSILON * (len(x) + 4)
    gram = x.T @ x
    gram.flat[:: width + 1] -= ridge  # a smaller X'X overstates what each column explains
    forward = LinearSystem(gram, y @ x, float(y @ y) * (1 - ridge))

    full_sse = float(y[rank:] @ y[rank:])
    error = 4 * _EPSILON * np.sqrt(len(x)) + lengths(x[rank:]).max(initial=0)  # of a column, at most
    # A saturated model still fits exactly until many columns are dropped, which only a hierarchy does fast.
    is_far_past_saturation = rank == len(x) and width > 1.5 * rank and not terms.is_needed.any()
    if is_far_past_saturation or (width - rank) ** 2 * width > _MOST_NULL_CELLS:
        margin = RoundingMargin(0.0, 0.0, error / RANK_TOLERANCE, error * 100, 0.0)
        return Relaxation(LinearSystem(np.zeros((0, 0)), np.zeros(0), 0.0), np.zeros((0, 0)), forward, margin)

    # To drop column j is to constrain coefficient j to zero. That coefficient is constraints[j] @ y.
    constraints, null = np.zeros((width, rank)), np.zeros((width, width - rank))
    constraints[adds_rank] = _left_inverse(x[:rank, adds_rank])
    null[adds_rank], null[~adds_rank] = -constraints[adds_rank] @ x[:rank, ~adds_rank], np.eye(width - rank)
    scale = np.maximum(lengths(constraints.T), 1)
    coef_norm = 1 + float(np.linalg.norm(constraints @ y[:rank]))
    condition = 1 + float(np.linalg.norm(scale))

    # A ridge softens each constraint, so a model that breaks one by a rounding error pays almost nothing.
    softness = max(1e-5 / condition**2, ROUNDING_RIDGE if rank == width else 1e-7)
    constraints = np.hstack([constraints / scale[:, None], np.sqrt(softness) * np.eye(width)])
    null /= scale[:, None]
    _orthonormalize_within_terms(terms, constraints, null)
    inverse = constraints @ constraints.T
    inverse.flat[:: width + 1] += ROUNDING_RIDGE  # a larger inverse understates what each drop costs
    backward = LinearSystem(inverse, constraints[:, :rank] @ y[:rank], full_sse)

    # No model's coefficients are further from the full model's than `condition` times the gap between fits.
    condition = min(condition if rank == width else np.inf, 3 / RANK_TOLERANCE)
    # What constraints that are broken by rounding still cost, per unit of the squared coefficients.
    cost = 2 * (width * _EPSILON**2 + (rank < width) * NEGLIGIBLE**2) / softness
    margin = RoundingMargin(
        full_sse, cost * condition**2, error * condition, error * coef_norm, cost * coef_norm**2
    )
    return Relaxation(backward, null.T, forward, margin)


def _orthonormalize_within_terms(terms: TermColumns, constraints: Floats, null: Floats) -> None:
    """Recombine each term's constraints, so that the fewest touch a null vector and the rest are orthonormal.

    A term's columns are dropped together, so any basis of their constraints gives the same model.
    """
    null[np.abs(null) <= NEGLIGIBLE] = 0
    for term in np.flatnonzero(terms.widths > 1):
        rows = np.arange(terms.start[term], terms.start[term + 1])
        if null[rows].any():
            rotation = np.linalg.svd(null[rows])[0].T
            rotated = rotation @ null[rows]
            constraints[rows] = rotation @ constraints[rows]
            null[rows] = rotated * (np.abs(rotated) > NEGLIGIBLE)
            rows = rows[~null[rows].any(axis=1)]
        constraints[rows] = np.linalg.qr(constraints[rows].T)[0].T


def _left_inverse(r: Floats) -> Floats:
    """The inverse, each of whose rows is exact for a matrix within rounding of the triangular `r`."""
    return np.asarray(blas.dtrsm(1.0, r, np.eye(len(r)), side=1)) if len(r) else r
