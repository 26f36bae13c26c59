"""P-values and limits that allow for a search. docs/p-values.md says what they mean.

All distances are in standard errors, and positions count from the estimate.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from regsel_formula.linalg.arrays import Floats

ALPHA = 0.05
# What the simultaneous bound gets of the level, beside the conditional test.
_BOUND_SHARE = 0.1
_GRID = np.linspace(0, 1, 65)


@dataclass(frozen=True)
class Scheffe:
    """The largest t of all the contrasts in a space: a bound that holds however one of them was picked.

    Attributes:
        df: Of the variance; infinite where it is known.
        is_multivariate: Whether a whole covariance matrix was estimated on those df, so that the bound is Hotelling's.
    """

    dimension: int
    df: float
    is_multivariate: bool = False

    @property
    def _f_form(self) -> tuple[float, float]:
        """What t squared is divided by to make an F, and that F's second degrees of freedom."""
        df = self.df - self.dimension + 1 if self.is_multivariate else self.df
        return (self.dimension * self.df / df, df) if df > 0 else (np.nan, np.nan)

    def p_value(self, t: Floats | float) -> Floats:
        if self.df == np.inf:
            return np.asarray(special.chdtrc(self.dimension, np.square(t)))
        scale, df = self._f_form
        return np.asarray(special.fdtrc(self.dimension, df, np.square(t) / scale))

    def margin(self, alpha: float) -> float:
        if self.df == np.inf:
            return float(np.sqrt(special.chdtri(self.dimension, alpha)))
        scale, df = self._f_form
        return float(np.sqrt(scale * special.fdtri(self.dimension, df, 1 - alpha)))


def simultaneous(t: float, bound: Scheffe) -> tuple[float, float, float]:
    """The p-value, and the positions of the limits, by the bound alone."""
    margin = bound.margin(ALPHA)
    return float(bound.p_value(t)), -margin, margin


def reach(bound: Scheffe) -> float:
    """How far from the estimate, or from zero, a hole can matter to `conditional`."""
    return bound.margin(_BOUND_SHARE * ALPHA) - float(special.stdtrit(bound.df, 1e-4))


def conditional(t: float, holes: Floats, bound: Scheffe) -> tuple[float, float, float]:
    """The same where the estimate could not have fallen in these holes, or by the bound wherever that is tighter."""
    below, above = (_OneSide(side, bound) for side in (holes, -holes[:, ::-1]))
    return (below if t > 0 else above).p_value(-abs(t)), below.limit(), -above.limit()


class _OneSide:
    """Tests of true values below the estimate, by Student's t cut to the positions outside the holes."""

    def __init__(self, holes: Floats, bound: Scheffe) -> None:
        holes = np.vstack([holes, [0, 0]])  # so that no stretch lies on both sides of the estimate
        holes = holes[np.lexsort(holes.T[::-1])]
        starts, ends = np.append(-np.inf, np.maximum.accumulate(holes[:, 1])), np.append(holes[:, 0], np.inf)
        self._starts, self._ends, self._bound = starts[starts < ends], ends[starts < ends], bound
        self._margin = bound.margin(_BOUND_SHARE * ALPHA)

    def _conditional(self, truths: Floats) -> Floats:
        """Twice the chance of an estimate as high as this one, over that test's share of the level."""
        starts, ends = self._starts - truths[:, None], self._ends - truths[:, None]
        flip = np.where(starts > 0, -1, 1)  # the lower tail keeps its digits
        masses = np.abs(
            special.stdtr(self._bound.df, flip * ends) - special.stdtr(self._bound.df, flip * starts)
        )
        higher, total = masses[:, self._starts >= 0].sum(axis=1), masses.sum(axis=1)
        share = np.divide(higher, total, out=np.ones(len(truths)), where=total > 1e-290)
        return np.asarray(2 * share / (1 - _BOUND_SHARE))

    def p_value(self, truth: float) -> float:
        """Of this true value or any lower one: with few df, a lower one can be the more plausible."""
        truths = truth - self._margin * _GRID
        both = np.minimum(self._conditional(truths), self._bound.p_value(truths) / _BOUND_SHARE)
        return min(float(both.max()), 1.0)

    def limit(self) -> float:
        """The lowest true value that neither test rejects, or else the estimate."""
        low, high = -self._margin, 0.0
        for _ in range(4):
            truths = low + (high - low) * _GRID
            is_plausible = self._conditional(truths) >= ALPHA
            if is_plausible[0] or not is_plausible.any():
                return low if is_plausible[0] else high
            first = int(is_plausible.argmax())
            low, high = float(truths[first - 1]), float(truths[first])
        return (low + high) / 2
