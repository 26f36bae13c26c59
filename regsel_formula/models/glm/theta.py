"""The negative binomial's theta, fitted by turns with the coefficients, as MASS's glm.nb does."""

from dataclasses import replace
from functools import partial

import numpy as np

from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.distributions import stirling
from regsel_formula.models.family import LARGEST_THETA
from regsel_formula.models.glm.expansion import Models
from regsel_formula.models.glm.newton import Fits, Starts, is_converged, newton
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted

_MOST_TURNS, _TOLERANCE = 150, 1e-14


def fit_with_theta(rows: Rows, models: Models, starts: Starts) -> Fits:
    """The likelihood can peak both at some theta and at infinity, which is the Poisson model. The higher peak wins."""
    fits = newton(rows, replace(models, theta=np.full(len(models), LARGEST_THETA)), starts)
    inner = _climb(
        rows, replace(models, theta=np.where(models.theta < LARGEST_THETA, models.theta, 1)), starts
    )
    is_better = inner.deviance < fits.deviance - 1e-9 * rows.weight
    fits.models.assign(is_better, inner.models[is_better])
    converged = inner.converged & (is_better | fits.converged)
    return Fits(
        fits.models,
        np.where(converged, np.where(is_better, inner.deviance, fits.deviance), np.inf),
        converged,
    )


def _climb(rows: Rows, models: Models, starts: Starts) -> Fits:
    """To the nearest peak, or until theta is as good as infinite."""
    models, count = models[np.arange(len(models))], len(models)
    deviance, has_ended = np.full(count, np.inf), np.zeros(count, dtype=bool)
    active, longest, last_step = np.arange(count), np.full(count, 1.5), np.zeros(count)
    for turn in range(_MOST_TURNS):
        own = newton(
            rows, models[active], Starts(starts.coef[active], np.inf if turn else starts.deviance), 1.0
        )
        score, curvature, spread = rows.sum(partial(_in_log_theta, own.models))
        with np.errstate(all="ignore"):
            step = np.where(curvature > 0, score / curvature, np.copysign(np.inf, score))
        step = np.clip(np.nan_to_num(step), -longest[active], longest[active])
        # Where a long step turns back, shorten the next, or theta could swing for ever.
        turns_back = step * last_step[active] < -(longest[active] ** 2) / 4
        longest[active[turns_back]] /= 2
        is_peak = (np.abs(score * step) < _TOLERANCE * rows.weight) & is_converged(rows, own.last)
        has_ended[active] = is_done = own.converged & (
            is_peak | ((score > 0) & (spread < 1e-9 * rows.weight))
        )
        models.coef[active], deviance[active], last_step[active] = own.models.coef, own.deviance, step
        if not len(active := active[own.converged & ~is_done]):
            break
        models.theta[active] *= np.exp(last_step[active])
    (added,) = rows.sum(partial(_added_deviance, models))
    return Fits(models, deviance + added, has_ended)


def added_deviance(block: Block, theta: Floats) -> Floats:
    """(models, rows): the deviance from the saturated model at each theta to the saturated Poisson model."""
    (counts, places), theta = block.distinct, theta[:, None]
    return np.asarray(
        (np.log1p(counts / theta) - 2 * (stirling(counts + theta) - stirling(theta)))[:, places]
    )


def _added_deviance(models: Models, block: Block) -> Sums:
    return _totals(models, block, added_deviance(block, models.theta))


def _in_log_theta(models: Models, block: Block) -> Sums:
    """The score and the curvature, with their digits at any theta; and how far from Poisson the variance is."""
    (counts, places), theta, mean = block.distinct, models.theta[:, None], np.exp(block.linear(models.coef))
    shifted, ratio = counts + theta, (block.y - mean) / (mean + theta)
    first = stirling(shifted, 1) - stirling(theta, 1) + counts / (2 * theta * shifted)
    second = (
        stirling(shifted, 2) - stirling(theta, 2) - counts * (shifted + theta) / (2 * (theta * shifted) ** 2)
    )
    score = theta * (first[:, places] + np.log1p(block.y / theta) - np.log1p(mean / theta) - ratio)
    curvature = -score - theta**2 * (second[:, places] + ratio**2 / (block.y + theta))
    return _totals(models, block, score, curvature, (mean / theta) ** 2)


def _totals(models: Models, block: Block, *values: Floats) -> Sums:
    weights = block.training_weights(models.held_out)
    return tuple(weighted(each, weights).sum(axis=1) for each in values)
