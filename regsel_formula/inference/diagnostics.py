"""Influence of rows and collinearity of terms."""

import numpy as np

from regsel_formula.linalg.arrays import Floats, Ints, lengths, upper_factor
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.leverage import press_terms
from regsel_formula.models.residuals import Residuals


def influence(residuals: Residuals) -> dict[str, Floats]:
    rows, estimate = residuals.table, residuals.estimate
    e, h, df, dispersion = rows.pearson, rows.leverage, estimate.df_resid, estimate.covariance.dispersion
    squared = press_terms(e, h)
    squared[np.isinf(squared) | estimate.is_exact] = np.nan
    # As in R, a generalized model's residual comes from the deviance that the row's removal would save.
    own = rows.deviance_residuals(estimate.family)
    with np.errstate(all="ignore"):
        left = own @ own - own**2 / (1 - h)  # only for least squares is this exact, and so never negative
        dispersion_without = (np.maximum(left, 0) if estimate.family.is_normal else left) / (df - 1 or np.nan)
        saved = np.sqrt(
            (own**2 + squared * h * (1 - h)) / (dispersion_without if estimate.family.has_dispersion else 1)
        )
        return {
            "leverage": h,
            "studentized": np.copysign(saved, e),
            "cooks": squared * h / (estimate.rank * dispersion),
        }


def vif(estimate: Estimate) -> list[float]:
    """Fox and Monette's generalized VIF: the squared volume of a term's columns, over what the others leave of it."""
    estimate.require("variance inflation factors")
    solution = estimate.reported
    centered, inverse = solution.r[estimate.layout.intercept :], solution.inverse
    singles = (lengths(centered) * lengths(inverse.T)) ** 2

    def inflation(columns: Ints) -> float:
        if estimate.is_unbounded[columns].any():
            return np.nan
        if len(columns) == 1:
            return float(singles[columns[0]])
        return float(np.exp(_log_volume(centered[:, columns]) + _log_volume(inverse[columns].T)))

    return [
        inflation(own) if estimate.is_estimable[own].all() else np.inf for own in estimate.layout.coef_columns
    ]


def _log_volume(columns: Floats) -> float:
    """ln det(A'A), without forming A'A."""
    return float(2 * np.log(np.abs(upper_factor(columns).diagonal())).sum())
