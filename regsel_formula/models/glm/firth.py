"""Firth's correction for bias, which also keeps the coefficients finite under separation.

Each row's score gains half its leverage times the bend of the inverse link (Kosmidis and Firth, 2009). For the
logit, that maximizes the likelihood times the root of the information's determinant.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.family import Family
from regsel_formula.models.glm.expansion import Models, expand, hessians, solve
from regsel_formula.models.glm.newton import Fits
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted

_MOST_ITERATIONS = 1000
_TOLERANCE = 1e-19
_NUDGE = 1e-4


@np.errstate(invalid="ignore")
def fit_firth(rows: Rows, models: Models, penalized: Bools | None = None) -> tuple[Fits, Floats]:
    """The fits, and their penalized deviances.

    For a test, `penalized` marks the columns of the larger model, whose penalty the smaller one keeps.
    """
    coef, count = models.coef.copy(), len(models)
    whole = models if penalized is None else replace(models, free=penalized)
    deviance, best = np.full((2, count), np.inf)
    last_coef = coef.copy()
    converged = np.zeros(count, dtype=bool)
    active, last_step, length = np.arange(count), np.zeros(coef.shape), np.ones(count)
    for _ in range(_MOST_ITERATIONS):
        own = replace(whole, coef=coef)[active]
        at, each = expand(rows, own, expected=True), np.arange(len(active))[:, None]
        penalized_now = at.deviance - np.linalg.slogdet(at.hessian)[1]
        # Other links' roots are near the least of this too, so a step that raises it much has gone too far.
        if (is_worse := ~(penalized_now <= best[active] + 1)).any():
            back = active[is_worse]
            coef[back], length[back], last_step[back] = (3 * last_coef[back] + coef[back]) / 4, 1, 0
            continue
        best[active], last_coef[active] = penalized_now, own.coef
        is_free = models.free[active[:, None], at.columns]
        inverse = solve(at.hessian, None) * own.free[each, at.columns][:, :, None]
        added_score, added_hessian = rows.sum(partial(_adjustment, rows.family, own, at.columns, inverse))
        score = (at.score + added_score)[each, at.columns] * is_free
        hessian = np.where(
            is_free[:, :, None] & is_free[:, None], at.hessian + added_hessian, np.eye(score.shape[1])
        )
        step = np.zeros(own.coef.shape)
        step[each, at.columns] = own_step = solve(hessian, score[:, :, None])[:, :, 0]
        gain = np.einsum("mi,mi->m", score, own_step)
        converged[active] = is_done = gain <= _TOLERANCE * rows.weight
        deviance[active[is_done]] = at.deviance[is_done]
        # The steps shrink only geometrically, so each is stretched by what the last two say of the rate.
        before = last_step[active[:, None], at.columns]
        along = np.einsum("mi,mij,mj->m", before, hessian, before)
        with np.errstate(all="ignore"):
            remaining = np.where(along > 0, np.einsum("mi,mi->m", score, before) / along, 0)
            length[active] = np.clip(
                length[active] / np.maximum(1 - remaining, 0.25), 0.25, np.where(gain < 0.1, 8, 1)
            )
            share = length[active] * np.minimum((at.deviance + score.shape[1]) / gain, 1)
        goes_on = ~is_done & np.isfinite(gain)
        last_step[active] = step
        coef[active[goes_on]] += share[goes_on, None] * step[goes_on]
        if not len(active := active[goes_on]):
            break
    return Fits(replace(models, coef=coef), deviance, converged), best


def _adjustment(family: Family, models: Models, columns: Ints, inverse: Floats, block: Block) -> Sums:
    """What the correction adds to the score, and to the Hessian while the leverages stand still."""
    eta, bend = block.linear(models.coef), family.link.bend
    leverage = weighted(family.information(eta), block.training_weights(models.held_out))
    for own, own_columns, own_inverse in zip(leverage, columns, inverse, strict=True):
        x = block.x[own_columns]
        own *= np.maximum(np.einsum("ij,ij->j", own_inverse @ x, x), 0)
    eta = np.minimum(eta, 30)
    here = bend(eta)
    falling = np.maximum(here - bend(eta + _NUDGE), 0) / _NUDGE
    return (leverage * here / 2) @ block.x.T, hessians(block, leverage * falling / 2, columns)
