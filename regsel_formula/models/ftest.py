"""The partial F test."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from regsel_formula.linalg.arrays import Floats


@dataclass(frozen=True)
class FTest:
    """One row of a table of tests. `SS` is the extra sum of squares of the hypothesis."""

    df: int
    df_resid: int
    SS: float
    F: float
    p_value: float

    @classmethod
    def of(cls, ss: float, df: int, sse: float, df_resid: int, floor: float) -> "FTest":
        """`ss` is the extra sum of squares, `sse` that of the larger model, `floor` their rounding."""
        if not df or not df_resid or max(ss, sse) <= floor:
            return cls(df, df_resid, ss, np.nan, np.nan)
        f = ss / df / (sse / df_resid) if sse > floor else np.inf
        return cls(df, df_resid, ss, f, float(special.fdtrc(df, df_resid, f)))

    def with_statistic(self, f: float) -> "FTest":
        """The same hypothesis, by a Wald statistic over its degrees of freedom."""
        return replace(self, F=f, p_value=float(special.fdtrc(self.df, self.df_resid, f)))


def log_p_value(ss: ArrayLike, df: ArrayLike, sse: ArrayLike, df_resid: ArrayLike) -> Floats:
    """The logarithm of the F test's p-value, right even where the p-value is too small for a float."""
    ss, df, sse, df_resid = np.broadcast_arrays(np.maximum(ss, 0), df, sse, df_resid)
    p = special.fdtrc(df, df_resid, ss / df / (sse / df_resid))
    far = p < 1e-280
    log_p: Floats = np.log(np.where(far, 1, p))
    if far.any():
        log_p[far] = _log_beta_tail(df_resid[far] / 2, df[far] / 2, ss[far] / sse[far])
    return log_p


def _log_beta_tail(a: Floats, b: Floats, odds: Floats) -> Floats:
    """ln I_x(a, b) at x = 1 / (1 + odds), by the continued fraction DLMF 8.17.22, quick this far out."""
    x = 1 / (1 + odds)
    tail = np.ones_like(x)
    for m in range(24, -1, -1):
        tail = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / tail
        if m:
            tail = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / tail
    return np.asarray(b * np.log(odds) - (a + b) * np.log1p(odds) - special.betaln(a, b) - np.log(a * tail))
