"""The table of families, which `family(...)` and saved files look names up in."""

import numpy as np

from regsel_formula.models.family import Family
from regsel_formula.models.least_squares.fitter import LeastSquaresFitter

GAUSSIAN = Family(
    name="gaussian",
    inverse_link=lambda eta: eta,
    derivative=lambda eta: 1.0,
    variance=lambda mean: 1.0,
    log_likelihood=lambda sse, n: -n / 2 * np.log(sse / n),
    criteria=("SSE", "MSE", "R2", "adjR2", "Cp", "AIC", "AICc", "BIC", "PRESS"),
    compared=("MSE", "R2", "adjR2"),
    fitter=LeastSquaresFitter,
)
FAMILIES = {family.name: family for family in [GAUSSIAN]}
