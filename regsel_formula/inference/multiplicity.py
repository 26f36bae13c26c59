"""P-values that allow for many comparisons. Each function takes one family of them, where NaN is no comparison."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from regsel_formula.linalg.arrays import Floats

# Past this, the chance of so wide a range is below the least float.
_WIDEST = 60.0
_ROWS_AT_ONCE = 2000


def holm(p_values: Floats) -> Floats:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))  # NaN sorts last
    remaining = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(p_values))
    adjusted[order] = np.minimum(np.maximum.accumulate(remaining * p_values[order]), 1)
    return adjusted


def tukey(t: Floats, df: float) -> Floats:
    """The chance that the largest t among all the pairs exceeds each of these: Tukey and Kramer's method.

    SciPy's studentized range takes milliseconds for each value, and has no digits below 1e-13.
    """
    count = np.count_nonzero(~np.isnan(t))
    if count < 2:
        return np.asarray(2 * special.stdtr(df, -np.abs(t)))
    groups, ranges = (1 + np.sqrt(1 + 8 * count)) / 2, np.sqrt(2) * np.abs(t)
    pieces = np.array_split(ranges, 1 + len(t) // _ROWS_AT_ONCE)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        found = np.concatenate([_studentized_tail(piece, groups, df) for piece in pieces])
    return np.where(np.isinf(t), 0, np.minimum(found, 1))


def _studentized_tail(ranges: Floats, groups: float, df: float) -> Floats:
    """The range's tail, averaged over the estimated standard deviation by the trapezoidal rule in its logarithm."""
    if df == np.inf:
        return _range_tail(ranges, groups)
    # The integrand peaks between 0 and where it would for a single pair.
    spread, peak = np.sqrt(0.5 / df), -np.log1p(ranges**2 / (2 * df)) / 2
    logs, step = np.linspace(peak - max(9 * spread, 25 / df), min(9 * spread, 2.5), 600, retstep=True)
    around_zero, own_step = np.linspace(-max(9 * spread, 25 / df), min(9 * spread, 2.5), 600, retstep=True)

    def density(at: Floats) -> Floats:
        return np.asarray(np.exp(df * (at - np.expm1(2 * at) / 2)))

    total = (density(logs) * _range_tail(ranges * np.exp(logs), groups)).sum(axis=0) * step
    return np.asarray(total / (density(around_zero).sum() * own_step))


def _range_tail(widths: Floats, groups: float) -> Floats:
    """The chance that so many standard normal values span more than each width."""
    return np.asarray(np.exp(_log_range_tail(groups)(np.minimum(widths, _WIDEST))))


@lru_cache(maxsize=16)
def _log_range_tail(groups: float) -> Callable[[Floats], Floats]:
    from scipy.interpolate import CubicSpline

    widths = np.concatenate([np.arange(0, 10, 0.04), np.linspace(10, _WIDEST, 60)])[:, None]
    top, step = np.linspace(-9, 9, 145, retstep=True)
    top = top + widths / 2
    # The greatest value is `top`, and at least one of the others lies more than the width below it.
    log_below = special.log_ndtr(top)
    log_share = special.log_ndtr(top - widths) - log_below
    with np.errstate(divide="ignore"):
        log_any = np.log(-np.expm1((groups - 1) * np.log1p(-np.exp(log_share))))
    log_any = np.where(log_share < -40, log_share + np.log(groups - 1), log_any)
    logs = special.logsumexp(log_any + (groups - 1) * log_below - top**2 / 2, axis=1)
    spline: Callable[[Floats], Floats] = CubicSpline(
        widths[:, 0], logs + np.log(groups * step / np.sqrt(2 * np.pi))
    )
    return spline
