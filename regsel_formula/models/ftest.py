"""The partial F test, and the chi-square test that it becomes where the dispersion is known."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.family import Family


@dataclass(frozen=True)
class FTest:
    """One row of a table of tests. `SS` is the extra sum of squares of the hypothesis, or its extra deviance."""

    df: int
    df_resid: float
    SS: float
    F: float
    p_value: float

    @classmethod
    def of(cls, ss: float, df: int, dispersion: float, df_resid: float, floor: float) -> FTest:
        """`dispersion` is the larger model's MSE, and `floor` the rounding of a sum of squares."""
        test, is_exact = (
            cls(df, df_resid, ss, np.nan, np.nan),
            df_resid < np.inf and dispersion * df_resid <= floor,
        )
        if not df or not df_resid or (is_exact and ss <= floor):
            return test
        return test.with_statistic(np.inf if is_exact else ss / df / dispersion)

    def with_statistic(self, f: float) -> FTest:
        """With infinite residual degrees of freedom, F times `df` is a chi-square."""
        tail = (
            special.fdtrc(self.df, self.df_resid, f)
            if self.df_resid < np.inf
            else special.chdtrc(self.df, self.df * f)
        )
        return FTest(self.df, self.df_resid, self.SS, f, float(tail))

    def row(self, family: Family) -> dict[str, float]:
        known = vars(self) | {"deviance": self.SS, "chi2": self.F * self.df}
        return {name: known[name] for name in test_columns(family)}


def test_columns(family: Family) -> tuple[str, ...]:
    """Those of a table of this family's tests."""
    if not family.has_dispersion:
        return "df", "chi2", "p_value"
    return "df", "df_resid", "SS" if family.is_normal else "deviance", "F", "p_value"


# Tests the second terms, in the model of the first. The flag says whether a choice rests on it.
type TestByFit = Callable[[Collection[int], Collection[int], bool], FTest]


def log_p_by_fits(
    test: TestByFit, terms: Collection[int], moves: Sequence[Sequence[int]], df: ArrayLike
) -> Floats:
    """Of each move from the model of these terms, in the shape that `Neighborhood.log_p_values` has."""
    tests = [test({*terms, *move}, move, True) for move in moves]
    statistics = np.nan_to_num([own.F * own.df for own in tests], posinf=1e300)
    return np.tile(log_p_value(statistics, df, np.array([own.df_resid for own in tests])), (2, 1))


def log_p_of_moves(
    now: Floats | float, after: Floats, df: Ints, df_resid: Ints | int, adding: bool
) -> Floats:
    """Of the partial F tests of moves in least squares, from the SSE now and after. `df_resid` is that of now."""
    if adding:
        return log_p_value((now - after) / after * (df_resid - df), df, df_resid - df)
    return log_p_value((after - now) / now * df_resid, df, df_resid)


def log_p_value(chi2: ArrayLike, df: ArrayLike, df_resid: ArrayLike) -> Floats:
    """The logarithm of the p-value of F = chi2 / df, right even where the p-value is too small for a float.

    Either all of `df_resid` are infinite, or none is.
    """
    chi2, df, df_resid = np.broadcast_arrays(np.maximum(chi2, 0), df, df_resid)
    is_known = np.isinf(df_resid).any()
    p = special.chdtrc(df, chi2) if is_known else special.fdtrc(df, df_resid, chi2 / df)
    far = p < 1e-280
    log_p: Floats = np.log(np.where(far, 1, p))
    if far.any() and is_known:
        log_p[far] = _log_gamma_tail(df[far] / 2, chi2[far] / 2)
    elif far.any():
        log_p[far] = _log_beta_tail(df_resid[far] / 2, df[far] / 2, chi2[far] / df_resid[far])
    return log_p


def _log_gamma_tail(a: Floats, x: Floats) -> Floats:
    """ln Q(a, x), by the continued fraction DLMF 8.9.2, quick this far out."""
    tail = x
    for m in range(24, 0, -1):
        tail = x + (m - a) / (1 + m / tail)
    return np.asarray(a * np.log(x) - x - special.gammaln(a) - np.log(tail))


def _log_beta_tail(a: Floats, b: Floats, odds: Floats) -> Floats:
    """ln I_x(a, b) at x = 1 / (1 + odds), by the continued fraction DLMF 8.17.22, quick this far out."""
    x = 1 / (1 + odds)
    tail = np.ones_like(x)
    for m in range(24, -1, -1):
        tail = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / tail
        if m:
            tail = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / tail
    return np.asarray(b * np.log(odds) - (a + b) * np.log1p(odds) - special.betaln(a, b) - np.log(a * tail))
