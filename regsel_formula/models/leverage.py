"""What follows from a row's leverage: its leave-one-out error, and its variance in a robust covariance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regsel_formula.linalg.arrays import Floats

# A leverage this close to 1 is 1.
LEVERAGE_TOLERANCE = 1e-9

# The heteroskedasticity-consistent estimators: each squared residual's factor, from the leverages, n and p.
ROBUST: dict[str, Callable[[Floats, int, Any], Any]] = {
    "HC0": lambda h, n, p: 1.0,
    "HC1": lambda h, n, p: n / np.maximum(n - p, 1),
    "HC2": lambda h, n, p: 1 / (1 - h),
    "HC3": lambda h, n, p: 1 / (1 - h) ** 2,
}
# The one for clusters, which is HC1 where each has one row.
CLUSTERED = "CR1"


def press_terms(residuals: Floats, leverage: Floats) -> Floats:
    """Each row's squared leave-one-out error, from its weighted residual; infinite at leverage 1."""
    room = 1 - leverage
    if room.min(initial=1) > LEVERAGE_TOLERANCE:
        return np.asarray(np.square(np.divide(residuals, room, out=room), out=room))
    return np.where(
        room > LEVERAGE_TOLERANCE, (residuals / np.maximum(room, LEVERAGE_TOLERANCE)) ** 2, np.inf
    )


def robust_variances(
    kind: str, residuals: Floats, leverage: Floats, n: int, p: Any, dispersion: Any
) -> Floats:
    """Each weighted row's own variance. A row of leverage 1 has no residual to tell it, so gets the dispersion."""
    has_residual = leverage < 1 - LEVERAGE_TOLERANCE
    own = residuals**2 * ROBUST[kind](leverage * has_residual, n, p)
    return np.asarray(np.where(has_residual, own, dispersion))
