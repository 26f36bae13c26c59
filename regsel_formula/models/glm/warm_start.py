"""A start for a fit of very many rows, which spares it all but one of its Hessians."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.family import Family
from regsel_formula.models.glm.expansion import Models
from regsel_formula.models.glm.newton import Starts, newton
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted

# The sample has about so many rows for each column, and is worth drawing if that is a small part of them all.
_ROWS_FOR_A_COLUMN, _LEAST_STRIDE = 1500, 5
_NEAR_ENOUGH = 1e-13


def warm_start(rows: Rows, model: Models) -> Floats:
    """Fit every so many rows. Then step by the scores of them all and that fit's Hessian, while that pays."""
    stride = rows.n // (_ROWS_FOR_A_COLUMN * max(model.width, 4))
    if stride < _LEAST_STRIDE or not rows.blocks or not model.width:
        return model.coef
    sample = rows.standing_in(_every(stride, rows.blocks))
    fit = newton(sample, model, Starts(model.coef, np.inf), enough=stride * rows.unit * rows.weight / rows.n)
    best, coef, least, gain_before = model.coef, fit.models.coef, np.inf, np.inf
    values, vectors = np.linalg.eigh(np.nan_to_num(fit.last.hessian[0]))
    # What the sample hardly sees, such as a rare level, is taken to be like the rest.
    inverse = vectors / np.where(values > 0.01 * np.median(values), values, values.max()) @ vectors.T
    while fit.converged[0] and values.max() < 1e6 * np.median(values):
        deviance, score = rows.sum(partial(_score, rows.family, replace(model, coef=coef)))
        step = score @ inverse
        if not deviance <= least * (1 + 1e-12):
            break
        if not (gain := float(np.vdot(score, step))) < gain_before / 30:
            return coef
        best, coef, least, gain_before = coef, np.asarray(coef + step), deviance, gain
        if gain < _NEAR_ENOUGH * rows.weight * rows.unit:
            return coef
    return best


def _every(stride: int, blocks: Sequence[Block]) -> Block:
    """One block of them, weighted to stand for all. Runs of 8 rows are quick to copy."""
    picks = [np.flatnonzero(np.arange(len(block.y)) // 8 % stride == 0) for block in blocks]

    def gathered(name: str, default: float) -> Floats:
        columns = (getattr(block, name) for block in blocks)
        pairs = zip(columns, picks, strict=True)
        return np.hstack([c[..., own] if np.ndim(c) else np.full(len(own), default) for c, own in pairs])

    share = sum(map(len, picks)) / sum(len(block.y) for block in blocks)
    x, y, offset = (gathered(name, 0.0) for name in ("x", "y", "offset"))
    return Block(
        np.ascontiguousarray(x), y, offset, gathered("weights", 1.0) / share, gathered("least_loss", 0.0)
    )


def _score(family: Family, model: Models, block: Block) -> Sums:
    loss, score, _ = family.loss.derivatives(block.y, block.linear(model.coef), model.theta[:, None])
    return weighted(loss - block.least_loss, block.weights).sum(), weighted(score, block.weights) @ block.x.T
