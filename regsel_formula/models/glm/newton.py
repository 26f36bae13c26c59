"""Newton's method for a stack of models that share their rows and differ in their columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.glm.expansion import Models, TaylorExpansion, expand
from regsel_formula.models.glm.rows import Rows

_MOST_ITERATIONS = 150
# A fit has converged when Newton's step would gain less than this, for each unit of weight and of curvature.
# Under separation the gain only falls by a constant factor, so this is also how near the limit a fit ends.
_TOLERANCE = 1e-12
# A deviance may rise by this much of itself through rounding alone.
_ROUNDING = 1e-7


class Starts(NamedTuple):
    """Where models start if their own coefficients fit worse than `deviance`: near the model without terms."""

    coef: Floats
    deviance: float


@dataclass(frozen=True, eq=False)
class Fits:
    """Fitted models, one in each row.

    Attributes:
        deviance: For the negative binomial, from the saturated Poisson model, so that it compares across thetas.
        converged: Where it is false, the other fields mean nothing.
    """

    models: Models
    deviance: Floats
    converged: Bools


@dataclass(frozen=True, eq=False)
class NewtonFits(Fits):
    """Fits that Newton's method alone found, with the `last` expansion of each, from which it was one step."""

    last: TaylorExpansion


def is_converged(rows: Rows, at: TaylorExpansion) -> Bools:
    curvature = np.maximum(at.curvature, rows.unit) if rows.family.distribution.edges else 1
    return np.asarray(at.gain <= _TOLERANCE * (rows.weight * curvature + at.deviance))


def converge(rows: Rows, models: Models, starts: Starts) -> Fits:
    """As `newton`. A fit that crawls, as the ridge swamps a faint direction, goes on in a basis where none is faint."""
    fits = newton(rows, models, starts)
    stuck = np.flatnonzero(~fits.converged & np.isfinite(fits.last.gain))
    for row in stuck[:, None]:
        own, at, free = rows, fits.last[row], np.flatnonzero(models.free[row[0]])
        basis, coef = np.asarray(np.eye(models.free.shape[1])), at.anchor
        for _ in range(6):
            values, vectors = np.linalg.eigh(at.hessian[0, : len(free), : len(free)])
            # Nothing is stretched, as the tolerance follows the largest curvature.
            values, change = np.maximum(values, 1e-14 * values[-1]), np.eye(len(basis))
            change[np.ix_(free, free)] = vectors * np.sqrt(values[0] / values)
            own = own.in_basis(change)
            basis = basis @ change
            coef = np.asarray(np.linalg.solve(change, coef.T).T)
            found = newton(own, replace(models[row], coef=coef), Starts(coef, np.inf))
            at, coef = found.last, found.last.anchor
            if found.converged[0]:
                fits.models.coef[row] = found.models.coef @ basis.T
                fits.deviance[row] = found.deviance
                fits.converged[row] = True
                break
    return Fits(fits.models, fits.deviance, fits.converged) if len(stuck) else fits


def newton(
    rows: Rows,
    models: Models,
    starts: Starts,
    enough: float = 0.0,
    negligible: float = 0.0,
    width: int | None = None,
) -> NewtonFits:
    """The maximum-likelihood fits.

    A search that wants only bounds can stop where a step gains less than `enough`, and can leave out each row
    while its loss is `negligible`. `width` is that of the expansions, if more than the models need.
    """
    count, at = len(models.coef), partial(expand, rows, width=width or models.width, negligible=negligible)
    last = at(models)
    poor = np.flatnonzero(~(last.deviance < starts.deviance) & (models.coef != starts.coef).any(axis=1))
    if len(poor):
        last.assign(poor, at(replace(models, coef=starts.coef)[poor]))
    length, converged = np.ones(count), np.asarray(~models.free.any(axis=1))
    active: Ints = np.flatnonzero(np.isfinite(last.gain))
    for _ in range(_MOST_ITERATIONS):
        converged[active] = is_done = (is_converged(rows, last) | (last.gain <= enough))[active]
        if not len(active := active[~is_done]):
            break
        # No step can gain more than the whole deviance, so one that promises more is too long.
        before = last.deviance[active]
        share = length[active] * np.minimum(before / last.gain[active], 1)
        trial = at(replace(models[active], coef=last.anchor[active] + share[:, None] * last.step[active]))
        slack = _ROUNDING * (before + rows.weight * rows.unit) + 2 * negligible * rows.weight
        is_better = (trial.deviance <= before + slack) & np.isfinite(trial.gain)
        last.assign(active[is_better], trial if is_better.all() else trial[is_better])
        length[active] = np.where(is_better, np.minimum(8 * length[active], 1), length[active] / 3)
    deviance = np.where(converged, np.maximum(last.deviance - np.nan_to_num(last.gain), 0), np.inf)
    return NewtonFits(replace(models, coef=last.anchor + last.step), deviance, converged, last)
