"""The weighted average of some models' coefficients, and a covariance that allows for how they disagree."""

from dataclasses import dataclass

import numpy as np

from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.models.shrinkage.surface import Coefficients, Surface
from regsel_formula.progress import progress


@dataclass(frozen=True, eq=False)
class Average:
    """Its `fit` has one row, with every term that any of the models has."""

    fit: Coefficients
    covariance: Floats
    dispersion: float


def model_weights(losses: Floats) -> Floats:
    weights = np.exp((losses.min() - losses) / 2)
    return np.asarray(weights / weights.sum())


def average(surface: Surface, members: Bools, weights: Floats) -> Average:
    """The covariance is the sum of w (V + d d'), where d is a model's distance from the average."""
    center, width = None, surface.candidates.matrix.shape[1] - 1
    mean, covariance, dispersion, per_theta = np.zeros(width), np.zeros((width, width)), 0.0, 0.0
    with progress("averaging", len(weights), "models") as bar:
        for some in surface.moments(members, weights):
            if np.isnan(some.fits.coef).any():
                raise ModelError(
                    "A model among those to average fits some rows perfectly, so its coefficients and the average run "
                    "away. Use lasso(), or merge the level that has no events, or for a binomial model add firth=true."
                )
            # Distances from one of the models keep their digits, as the coefficients' own squares would not.
            center = some.fits.coef[0] if center is None else center
            distances = some.fits.coef - center
            mean += some.weights @ distances
            covariance += some.covariance + (distances.T * some.weights) @ distances
            dispersion += some.dispersion
            per_theta += float(some.weights @ (1 / some.fits.theta))
            bar.advance(len(distances))
    fit = Coefficients(
        np.asarray(members.any(axis=0))[None], (center + mean)[None], np.array([1 / per_theta])
    )
    return Average(fit, covariance - np.outer(mean, mean), float(dispersion))
