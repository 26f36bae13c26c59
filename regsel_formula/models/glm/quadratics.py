"""Quadratic approximations of the deviance, and the lower bounds that duality makes of them.

Take any scores s, one for each row, that are orthogonal to a model's columns. By convexity, the sum over the rows
of min over eta of [loss(eta) + s eta] is then a lower bound on half the deviance of that model and of all its
submodels. The minimum of a quadratic expansion offers such scores: those that the expansion predicts there. The
bound is the expansion's value, less an *excess* that allows for the curvature fading along the way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.family import LARGEST_THETA, Family
from regsel_formula.models.glm.expansion import TaylorExpansion, pieces, solve
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted
from regsel_formula.models.glm.stack import Stack

# All the rows that bounds leave out have at most this much loss together, for weights of 1.
_LEFT_OUT = 5e-3
# A column whose variance is inflated more than this is hardly seen by the rows, as under separation.
_MOST_INFLATION = 1e8


def negligible_loss(rows: Rows) -> float:
    """A separated row's score is at the very edge of its range. As no loss is negative, a bound can leave it out."""
    return _LEFT_OUT * rows.unit / rows.weight if rows.family.distribution.edges else 0.0


@dataclass(frozen=True, eq=False)
class Minima(Stack):
    """Expansions about `anchor`, each minimized over its `free` columns, with the other coefficients at 0.

    Attributes:
        coef, value: The minimum's place, and the deviance that the expansion gives it.
        is_faint: (models, columns): those for whose removal the expansion is no guide.
        can_bound: Whether the expansion is accurate enough for a bound, and the loss allows one.
    """

    anchor: Floats
    free: Bools
    coef: Floats
    value: Floats
    is_faint: Bools
    can_bound: Bools


@dataclass(frozen=True, eq=False)
class Quadratics(Minima):
    """Minima from which more columns can be dropped.

    Attributes:
        inverse: (models, columns, columns): of the Hessian in the free columns, and 0 in the others.
    """

    inverse: Floats

    @classmethod
    def of(cls, at: TaylorExpansion, free: Bools, can_bound: Bools) -> Quadratics:
        with np.errstate(all="ignore"):
            inverse = at.inverse(free)
            variances = np.einsum("mii->mi", inverse)
            is_faint = free & ~((variances > 0) & (variances * at.curvature[:, None] < _MOST_INFLATION))
        return cls(at.anchor, free, at.anchor + at.step, at.deviance - at.gain, is_faint, can_bound, inverse)

    def minima(self, rows: Ints) -> Minima:
        return Minima(*(array[rows] for array in [*self._arrays()][:-1]))

    def costs(self, parents: Ints, dropped: Bools) -> Floats:
        """How much each parent's value rises without some of its free columns: the Wald statistic."""
        costs = np.zeros(len(parents))
        for rows, _, _, block, coef in self._blocks(parents, dropped):
            costs[rows] = np.einsum("mi,mi->m", coef, _solve(block, coef[:, :, None])[:, :, 0])
        return costs

    def minima_without(self, parents: Ints, dropped: Bools) -> Minima:
        """Each parent's expansion, minimized without some columns."""
        minima, lost = self.minima(parents), dropped & self.free[parents]
        for rows, columns, _, block, coef in self._blocks(parents, lost):
            solved = _solve(block, coef[:, :, None])[:, :, 0]
            minima.coef[rows] -= np.einsum("mi,mij->mj", solved, self.inverse[parents[rows, None], columns])
            minima.value[rows] += np.einsum("mi,mi->m", coef, solved)
        minima.can_bound[(minima.is_faint & dropped).any(axis=1)] = False
        minima.coef[lost] = minima.free[lost] = minima.is_faint[dropped] = 0
        return minima

    def of_children(self, parents: Ints, children: Minima) -> Quadratics:
        """Those minima, with their inverses."""
        inverse, lost = self.inverse[parents], self.free[parents] > children.free
        for rows, columns, is_own, block, _ in self._blocks(parents, lost):
            across = self.inverse[parents[rows, None], columns] * is_own[:, :, None]
            if columns.shape[1] == 1:
                inverse[rows] -= np.einsum("mi,mj->mij", across[:, 0], across[:, 0] / block[:, 0])
            else:
                inverse[rows] -= across.swapaxes(1, 2) @ solve(block, across)
        inverse[lost] = inverse.swapaxes(1, 2)[lost] = 0
        return Quadratics(*children._arrays(), inverse)  # type: ignore[call-arg]

    def _blocks(
        self, parents: Ints, dropped: Bools
    ) -> Iterator[tuple[Ints | slice, Ints, Bools, Floats, Floats]]:
        """Sets of about one size together: their columns, which are no fillers, and their inverses and coefficients."""
        counts = dropped.sum(axis=1)
        sizes = np.frexp(np.maximum(counts - 0.5, 0.5))[1]
        is_one_size = not len(sizes) or sizes.min() == sizes.max()
        for rows in (
            [slice(None)] if is_one_size else (np.flatnonzero(sizes == size) for size in np.unique(sizes))
        ):
            width, own = max(int(counts[rows].max(initial=0)), 1), parents[rows, None]
            columns = np.argsort(~dropped[rows], axis=1, kind="stable")[:, :width]
            is_own = np.arange(width) < counts[rows, None]
            block = self.inverse[own[:, :, None], columns[:, :, None], columns[:, None]]
            block = np.where(is_own[:, :, None] & is_own[:, None], block, np.eye(width))
            yield rows, columns, is_own, block, self.coef[own, columns] * is_own


def _solve(blocks: Floats, right: Floats) -> Floats:
    return right / blocks if blocks.shape[1] == 1 else solve(blocks, right)


def excess(rows: Rows, anchors: Floats, points: Floats) -> Floats:
    """What each bound must give up of an expansion's value; infinite where the predicted scores are out of range.

    `anchors` has each point's own, and equal ones stand together. The expansions must be of `negligible_loss`.
    """
    is_new = np.append(True, (anchors[1:] != anchors[:-1]).any(axis=1))
    owners, steps = np.cumsum(is_new) - 1, points - anchors
    (found,) = rows.sum(partial(_excess, rows.family, negligible_loss(rows), anchors[is_new], owners, steps))
    return np.where(found >= 0, found, np.inf)


def _excess(
    family: Family, negligible: float, anchors: Floats, owners: Ints, steps: Floats, block: Block
) -> Sums:
    """A row that moves by d uses up a share u of its score's range. Its excess is at most w d² (u + 2u²) / 3."""
    assert family.loss.decay
    eta, moves, found = block.linear(anchors), steps @ block.x, np.empty(len(steps))
    weights, rising, falling = np.empty((3, *eta.shape))
    for part in pieces(len(eta), block):
        loss, _, curvature = family.loss.derivatives(block.y, eta[part], LARGEST_THETA)
        weights[part] = weighted(curvature, block.weights)
        rising[part], falling[part] = family.loss.decay(block.y, eta[part])
        if negligible and loss.min() < negligible:
            is_left_out = (loss < negligible) & np.isin(block.y, family.distribution.edges)
            weights[part][is_left_out] = rising[part][is_left_out] = falling[part][is_left_out] = 0
    np.negative(falling, out=falling)
    for part in pieces(len(moves), block):
        move, own = moves[part], owners[part]
        own = own[0] if own[0] == own[-1] else own
        used = np.maximum(move * rising[own], move * falling[own])
        move *= move
        move *= weights[own]
        move *= used
        total = move.sum(axis=1) + 2 * np.einsum("ij,ij->i", move, used)
        found[part] = np.where(used.max(axis=1) <= 1, total / 3, np.inf)
    return (found,)


def bounds_toward(rows: Rows, parents: Minima, children: Minima, share: Floats) -> Floats:
    """Lower bounds on the children's deviances, from points that gain this share of the rise in value.

    Scores that go only part of the way from the parent's stay in range where the child's own would not.
    """
    if not (can_bound := children.can_bound).all():
        bounds = np.full(len(share), -np.inf)
        if can_bound.any():
            bounds[can_bound] = bounds_toward(rows, parents[can_bound], children[can_bound], share[can_bound])
        return bounds
    points = parents.coef + (1 - np.sqrt(1 - share))[:, None] * (children.coef - parents.coef)
    return np.asarray(
        parents.value + share * (children.value - parents.value) - excess(rows, children.anchor, points)
    )
