"""One pass over the rows: the deviance of each model in a stack, with its score and its Hessian."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.family import Family
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted
from regsel_formula.models.glm.stack import Stack, slices

# Rows times models: so many stay in the cache while their losses are worked out.
_CELLS_AT_ONCE = 2**13
_MOST_PRODUCTS = 2**22
# Each column's curvature gains so much of itself, and of the largest, so that even a separated Hessian can be solved.
_RIDGE, _LEAST_RIDGE = 1e-14, 1e-18
_products: WeakKeyDictionary[Block, Floats] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Models(Stack):
    """Models of the same rows.

    Attributes:
        free: (models, columns): the coefficients to be fitted. The others keep their values, which are mostly 0.
        theta: For the negative binomial.
        held_out: For cross-validation, the fold that each model leaves out.
    """

    free: Bools
    coef: Floats
    theta: Floats
    held_out: Ints | None = None

    @property
    def width(self) -> int:
        return int(self.free.sum(axis=1).max(initial=0))


@dataclass(frozen=True, eq=False)
class TaylorExpansion(Stack):
    """The second-order expansion of each model's deviance, about the coefficients `anchor`.

    Attributes:
        columns: (models, width): each model's free columns, and then others to fill the row.
        hessian: (models, width, width): of half the deviance in those columns; the identity in the fillers.
        curvature: The largest number on its diagonal.
        step, gain: Newton's step, and the deviance that it would save if the expansion were exact.
    """

    anchor: Floats
    deviance: Floats
    score: Floats
    columns: Ints
    hessian: Floats
    curvature: Floats
    step: Floats
    gain: Floats

    def inverse(self, free: Bools) -> Floats:
        """(models, columns, columns): the inverse of each Hessian, with zeros for the columns that are not free."""
        count, size = free.shape
        is_own = np.take_along_axis(free, self.columns, axis=1)
        inverse = np.zeros((count, size * size))
        places = self.columns[:, :, None] * size + self.columns[:, None]
        compact = solve(self.hessian, None) * is_own[:, :, None]
        np.put_along_axis(inverse, places.reshape(count, -1), compact.reshape(count, -1), axis=1)
        return inverse.reshape(count, size, size)


def expand(
    rows: Rows, models: Models, width: int | None = None, negligible: float = 0.0, expected: bool = False
) -> TaylorExpansion:
    """With `expected`, the Hessian is Fisher's information. A row whose loss is `negligible` is left out."""
    columns = np.argsort(~models.free, axis=1, kind="stable")[:, : models.width if width is None else width]
    each = np.arange(len(columns))[:, None]
    is_own = models.free[each, columns]
    summarize = partial(_of_block, rows.family, models, columns, negligible, expected)
    deviance, score, hessian = rows.sum(summarize)
    diagonal = np.einsum("mii->mi", hessian)
    with np.errstate(all="ignore"):
        if not is_own.all():
            hessian *= is_own[:, :, None] & is_own[:, None]
        curvature = diagonal.max(axis=1, initial=0)
        diagonal += np.where(is_own, _RIDGE * diagonal + _LEAST_RIDGE * curvature[:, None] + 1e-290, 1)
        own_score, step = score[each, columns] * is_own, np.zeros(score.shape)
        step[each, columns] = own_step = solve(hessian, own_score[:, :, None])[:, :, 0]
        gain = np.where(np.isfinite(deviance), np.abs(np.einsum("mi,mi->m", own_score, own_step)), np.nan)
    return TaylorExpansion(models.coef.copy(), deviance, score, columns, hessian, curvature, step, gain)


def deviances_and_scores(rows: Rows, models: Models) -> tuple[Floats, Floats]:
    """A pass that makes no Hessian."""
    no_columns = np.empty((len(models), 0), np.intp)
    deviance, score, _ = rows.sum(partial(_of_block, rows.family, models, no_columns, 0.0, False))
    return deviance, score


def solve(matrices: Floats, right: Floats | None) -> Floats:
    """Of each system in a stack, or with no right side each inverse. NaN for one that is singular."""
    try:
        return np.asarray(np.linalg.inv(matrices) if right is None else np.linalg.solve(matrices, right))
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full((matrices if right is None else right).shape, np.nan)
        each = (slice(i, i + 1) for i in range(len(matrices)))
        return np.concatenate([solve(matrices[i], None if right is None else right[i]) for i in each])


def pieces(count: int, block: Block) -> Iterator[slice]:
    """So many models, in runs whose values on a block fit in the cache."""
    return slices(count, max(_CELLS_AT_ONCE // len(block.y), 4))


def _of_block(
    family: Family, models: Models, columns: Ints, negligible: float, expected: bool, block: Block
) -> Sums:
    count, alike = len(columns), _start_alike(models)
    distinct = models[:1] if alike else models
    eta, deviance = block.linear(distinct.coef), np.empty(len(distinct.coef))
    curvatures = np.empty_like(eta)
    for part in pieces(len(eta), block):
        theta = distinct.theta[part, None]
        loss, score, curvature = family.loss.derivatives(block.y, eta[part], theta)
        if expected:
            curvature = family.information(eta[part], theta)
        if np.ndim(block.least_loss):
            loss -= block.least_loss
        weights = block.training_weights(None if models.held_out is None else distinct[part].held_out)
        if negligible and loss.min() < negligible:
            is_counted = ~(loss < negligible) | ~np.isin(block.y, family.distribution.edges)
            weights = np.asarray(is_counted * (1.0 if weights is None else weights))
        deviance[part] = 2 * weighted(loss, weights).sum(axis=1)
        eta[part] = weighted(score, weights)
        if columns.size:
            curvatures[part] = weighted(curvature, weights)
    scores = eta @ block.x.T
    if not columns.size:
        return (
            deviance.repeat(count // len(eta)),
            scores.repeat(count // len(eta), axis=0),
            np.zeros((count, 0, 0)),
        )
    if alike:
        return deviance.repeat(count), scores.repeat(count, axis=0), _shared(block, curvatures[0], columns)
    return deviance, scores, hessians(block, curvatures, columns)


def _start_alike(models: Models) -> bool:
    arrays = models.coef, models.theta, models.held_out
    return len(models.coef) > 1 and all(
        a is None or ((a[-1] == a[0]).all() and (a == a[0]).all()) for a in arrays
    )


def _shared(block: Block, curvature: Floats, columns: Ints) -> Floats:
    """Where the models weigh the rows alike, each Hessian is a part of one."""
    used, places = np.unique(columns, return_inverse=True)
    if len(used) ** 2 > columns.size * columns.shape[1] and len(columns) > 2:
        return np.concatenate([_shared(block, curvature, half) for half in np.array_split(columns, 2)])
    places = places.reshape(columns.shape)
    return np.asarray(hessians(block, curvature[None], used[None])[0][places[:, :, None], places[:, None]])


def hessians(block: Block, curvatures: Floats, columns: Ints) -> Floats:
    """X'WX in each model's columns, for the weights W in its row of `curvatures`."""
    (count, width), (size, n) = columns.shape, block.x.shape
    n_pairs = size * (size + 1) // 2
    # One matrix product serves all the models, given the product of each pair of columns.
    own_cost = count * (width + 8) * (width + 8 + 4000 / n)
    making_cost = 0 if block in _products else 30 * n_pairs
    if 0 < n * n_pairs <= _MOST_PRODUCTS and (count + 8) * n_pairs + making_cost < own_cost:
        if block not in _products:
            _products[block] = np.concatenate([block.x[: i + 1] * row for i, row in enumerate(block.x)])
        high = np.maximum(columns[:, :, None], columns[:, None])
        low = np.minimum(columns[:, :, None], columns[:, None])
        places = high * (high + 1) // 2 + low + np.arange(0, count * n_pairs, n_pairs)[:, None, None]
        return np.asarray((curvatures @ _products[block].T).take(places))
    found, is_all = np.empty((count, width, width)), width == size and (columns == np.arange(size)).all()
    for own, roots, out in zip(columns, np.sqrt(curvatures), found, strict=True):
        scaled = (block.x if is_all else block.x[own]) * roots
        np.matmul(scaled, scaled.T, out=out)
    return found
