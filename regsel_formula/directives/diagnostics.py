"""Influence of rows and collinearity of terms."""

import numpy as np

from regsel_formula.design.model import Model
from regsel_formula.design.residuals import Residuals
from regsel_formula.directives.analysis import Columns
from regsel_formula.linalg.arrays import Floats, Ints, lengths, upper_factor
from regsel_formula.models.leverage import press_terms


def influence(residuals: Residuals) -> Columns:
    rows, fit = residuals.whole, residuals.model.fit
    e, h = rows.weighted, rows.leverage
    squared = press_terms(e, h)
    squared[np.isinf(squared) | fit.is_exact] = np.nan
    with np.errstate(all="ignore"):
        mse_without = np.maximum(fit.sse - squared * (1 - h), 0) / (fit.df_resid - 1 or np.nan)
        return {
            "leverage": h,
            "studentized": e / np.sqrt(mse_without * (1 - h)),
            "cooks": squared * h / (fit.rank * fit.mse),
        }


def vif(model: Model) -> list[float]:
    """Fox and Monette's generalized VIF: the squared volume of a term's columns, over what the others leave of it."""
    fit, intercept = model.reported, model.blueprint.layout.intercept
    is_free = fit.kept & fit.estimable(np.eye(len(fit.kept)))
    singles = (lengths(fit.r[intercept:]) * lengths(fit.inverse.T)) ** 2

    def inflation(block: Ints) -> float:
        if len(block) == 1:
            return float(singles[block[0]])
        return float(np.exp(_log_volume(fit.r[intercept:, block]) + _log_volume(fit.inverse[block].T)))

    return [inflation(block) if is_free[block].all() else np.inf for block in model.blocks]


def _log_volume(columns: Floats) -> float:
    """ln det(A'A), without forming A'A."""
    return float(2 * np.log(np.abs(upper_factor(columns).diagonal())).sum())
